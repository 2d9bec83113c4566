"""What a column's name says about its role and its unit."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from eqdisc.data.tables.table import folded

_SPELLINGS = {
    "ps": "ps picoseconds",
    "ns": "ns nanoseconds",
    "µs": "us μs usec micros microseconds",
    "ms": "ms msec millis milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "day": "d day days",
    "week": "wk week weeks",
    "month": "month months",
    "year": "yr yrs year years",
}
TIME_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}

_TIME = r"time|elapsed(?: ?time)?|time ?point|zeit|temps|tiempo|tempo|tijd"
_DATE = r"time ?stamp|date ?time|date time|date|datum|fecha|unix ?time"
_RUN = r"run|trajectory|traj|experiment|trial|subject|patient|replicate|rep|batch|series|episode"
_ERROR = r"sd|std|stdev|std dev|stddev|se|sem|stderr|std err|err|error|sigma|σ|unc|uncertainty"
_QUANTITY = r"variable|var|quantity|signal|channel|state|species|measure|observable|analyte|metric"
_SOURCE = r"sensor|name|key|tag|param(?:eter)?|field|type|measurement|compound|indicator|element|item|property"
_GROUP = re.compile(
    r"(?<![^\W\d_])(?:run|traj(?:ectory)?|exp(?:eriment)?|trial|test|subject|patient|participant|volunteer|donor|person"
    r"|rep(?:licate|eat|etition)?|batch|lot|episode|data ?set|sample|specimen|well|flask|dish|plate|tube|culture|mouse"
    r"|rat|plant|individual|strain|genotype|clone|isolate|condition|treatment|group|cohort|arm|dose|medium|diet|case"
    r"|scenario|site|plot|location|station|country|city|pond|lake|file|seed|control|ctrl|(?:un)?treated|placebo|vehicle"
    r"|wt|wild ?type|mutant|blank|versuch|probe|essai)s?(?![^\W\d_])"
)
_SETTING = (
    r"title|name|file(?: ?name)?|project|experiment|run|trial|test|sample|subject|operator|user|author|instrument"
    r"|device|comment|note|description|source|data"
)
_SPAN = (
    r"age|duration|delay|lag|period|interval|tau|τ|instant|dauer|alter|durée|duración|czas|čas|tid|aika|время|時間|时间"
)
_FLAG = (
    r"(?:.+ )?(?:flags?|status|qc|changes|counter(?: inc)?)|(?:\w )?range|mode|error(?: code)?|quality"
    r"|(?:cycle|step|loop|sweep|segment) ?(?:number|index|no|nr|#)|cycle"
)
_WITH_UNIT = re.compile(r"(.+?) ?(?:[(\[](.*)[)\]]|/ ?(\w+))")
_OTHER_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–—1]?|[^(\[]*[/%°^].*|"
    r"[kmμnpcdg]?(?:m|g|l|mol|v|a|w|n|pa|hz|j|k|c|bar|rad)[23]?|deg ?[cf]?|rpm|ppm|a\.u\.|"
    r"(?:second|volt|ampere|amp|watt|ohm)s?"
)


def _parts(name: str) -> tuple[str, str]:
    """A name without its unit, and that unit: `Time (s)`, `time/s` and `time_s` all give `time` and `s`."""
    words = " ".join(re.sub(r"[_.-]", " ", folded(name[:100])).split())
    if match := _WITH_UNIT.fullmatch(words):
        return match[1], match[2] or match[3] or ""
    stem, _, last = words.rpartition(" ")
    return (stem.removesuffix(" in"), last) if stem and last in TIME_UNITS else (words, "")


@lru_cache(maxsize=1024)
def time_rank(name: str) -> int:
    """How surely a column so named is the time: 3 or more is certain, and 0 is no sign at all."""
    stem, unit = _parts(name)
    if re.fullmatch(_TIME, stem):
        return 5
    if stem == "t" and (name.startswith("t") or unit in TIME_UNITS):
        return 4
    if re.fullmatch(_DATE, stem):
        return 3
    # Short spellings such as s, h and min are as likely to be states, and a bare T is often a temperature.
    if stem in TIME_UNITS and (len(stem) > 3 or stem in ("day", "sec")):
        return 2
    return int(stem == "t" and not unit)


def hints_at_time(name: str, stated: str = "") -> bool:
    """Whether a name that could also be a state's, such as `ms` or `age (days)`, is that of a time if it rises."""
    stem, unit = _parts(name)
    timed = (
        unit in TIME_UNITS
        or stated.strip("()[] ").replace("Sec", "sec") in TIME_UNITS
        or (stem in TIME_UNITS and len(stem) > 1)
    )
    return timed or bool(re.search(rf"{_TIME}|clock|^x (?:value|axis)$", stem))


def has_other_unit(name: str, stated: str = "") -> bool:
    return any(unit and unit not in TIME_UNITS for unit in (_parts(name)[1], stated.strip("()[]-– ")))


def is_second_time(name: str, *, beside_dates: bool) -> bool:
    """Whether a column that was not chosen as the time is one all the same. Beside `time`, a `t` is a state."""
    return time_rank(name) in (3, 5) or (beside_dates and time_rank(name) == 2)


def is_day_name(name: str) -> bool:
    """Whether numbers in such a column count days. Those under `timestamp` may count anything."""
    return time_rank(name) == 3 and not re.search("stamp|unix", folded(name))


def time_unit(name: str, stated: str = "") -> str:
    """The unit of a time column, from its name or from its cell in a row of units."""
    stem, unit = _parts(name)
    bare = stem if time_rank(name) == 2 else ""
    return TIME_UNITS.get(unit or folded(stated).strip("()[] ") or bare, "")


def is_run_name(name: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_RUN}) ?(?:id|no|number|name|label|#)?|id", _parts(name)[0].strip("[]")))


def is_counter_name(name: str) -> bool:
    counted = (
        r"(?:index|idx|id|row|rownames|sample|scan|record|frame|point|sequence) ?(?:no|nr|number|#)?|#|no|unnamed: 0"
    )
    return bool(re.fullmatch(counted, _parts(name)[0]))


def error_bar_of(name: str, others: Iterable[str]) -> str | None:
    """The column among the `others` whose error bars a column so named holds, as `glow_sd` does for `glow (lx)`."""
    match = re.fullmatch(rf"(.+) (?:{_ERROR})|(?:{_ERROR}) (?:of )?(.+)", _parts(name)[0])
    owners = [other for other in others if match and _parts(other)[0] == (match[1] or match[2])]
    owners = [other for other in owners if len(owners) == 1 or other in name]
    return owners[0] if len(owners) == 1 else None


def quantity_rank(name: str) -> int:
    """Whether a column says which quantity a row holds: 2 if it surely does, 1 if it does beside a plain `value`."""
    stem = re.sub(r" ?(?:id|name|code|type)$", "", _parts(name)[0]) or _parts(name)[0]
    return 2 if re.fullmatch(_QUANTITY, stem) else int(bool(re.fullmatch(_SOURCE, stem)))


def is_value_name(name: str) -> bool:
    return bool(
        re.fullmatch(r"(?:measure(?:d|ment)? ?|result ?)?val(?:ue)?|measurement|reading|result|wert", _parts(name)[0])
    )


def is_measure_name(name: str) -> bool:
    """Whether a name says only what kind of number a column holds, and so could serve several quantities."""
    kinds = r"conc|concentration|counts?|n|number|amount|abundance|population|density|level|fraction|intensity|signal|y"
    return is_value_name(name) or bool(re.fullmatch(kinds, _parts(name)[0]))


def is_error_name(name: str) -> bool:
    return bool(re.fullmatch(_ERROR, _parts(name)[0]))


def is_unit_name(name: str) -> bool:
    return folded(name) in ("unit", "units", "uom", "einheit")


def is_subject_name(name: str) -> bool:
    """Whether the rows under this corner of a table are each a run."""
    return is_run_name(name) or bool(
        re.fullmatch(r"(?:well|sample|animal|mouse|plant|flask) ?(?:id|no)?", _parts(name)[0])
    )


def run_mark(name: str) -> str:
    """The part of a name that numbers a run, as in `Run 2: x` and `x_rep2`."""
    match = re.search(rf"(?<![a-z])(?!series)(?:{_RUN}|data ?set)[ _#.]*\d+", name, re.IGNORECASE)
    return match[0] if match else ""


def mentions_time(name: str) -> bool:
    return bool(re.search(rf"(?<![^\W\d_])(?:(?i:{_TIME}|{_DATE})|t)(?![^\W\d_])", name))


def is_flag_name(name: str) -> bool:
    stem, unit = _parts(name)
    return not unit and bool(re.fullmatch(_FLAG, stem))


def is_well_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Pa-p](?:0?[1-9]|1\d|2[0-4])", name))


def is_group_name(name: str) -> bool:
    """Whether a name holds a word for a run, or for what is varied between runs: `mouse 3`, `Strain`, `control`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100])
    return _parts(name)[0] == "id" or bool(_GROUP.search(folded(words)))


def are_run_labels(labels: Collection[str]) -> bool:
    """Whether labels such as `rep1`, `control`, `#2`, `B07` or `10 mM` show that they are those of runs."""
    level = re.compile(r"(?:\w+ ?= ?|#)?[-+]?\d[\d.,]*(?: ?[%°/\w]{1,6})?|[A-Pa-p]0\d")
    return any(map(is_group_name, labels)) or all(level.fullmatch(label.strip()) for label in labels)


def are_quantity_labels(labels: Collection[str]) -> bool:
    """Whether labels have units, or are coordinates."""
    return all(_parts(label)[1] or re.fullmatch(r"[va]? ?[xyz]|v", _parts(label)[0]) for label in labels)


def is_setting_name(name: str) -> bool:
    return name.endswith(":") or bool(re.fullmatch(_SETTING, _parts(name)[0]))


def may_name_time(name: str) -> bool:
    """Whether a name, above a unit of time, is a word for time or a symbol."""
    return bool(time_rank(name) or hints_at_time(name) or re.fullmatch(rf"{_SPAN}|\w\w?", _parts(name)[0]))


def is_time_unit(text: str) -> bool:
    return folded(text).strip("()[] ") in TIME_UNITS


def is_unit(text: str) -> bool:
    return text.strip() in TIME_UNITS or bool(_OTHER_UNIT.fullmatch(folded(text[:100])))
