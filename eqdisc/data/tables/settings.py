"""What the settings above a table say of it: the start and the step of time, and the names of its columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from eqdisc.data.tables import names
from eqdisc.data.tables.numerals import TWO_READINGS, numeral
from eqdisc.data.tables.table import Row, Sampling

_SAMPLE = r"(?:sampl(?:e|ing)|scan|log(?:ging)?|acquisition|frame)"
_KEYS = {
    "step": rf"delta ?[xt]|d ?t|(?:[xt] ?|time ?)?incr(?:ement)?|[xt] ?inc|time ?step|"
    rf"{_SAMPLE} ?(?:interval|period|time)|interval",
    "rate": rf"{_SAMPLE} ?(?:rate|freq(?:uency)?)|fs",
    "start": r"[xt] ?(?:0|zero|origin|start)|start",
}
_SETTING = re.compile(
    r"[#%/; ]*(?P<key>[a-z][a-z _]*?0?) ?(?:[(\[](?P<unit>[^)\]]*)[)\]])?[ :=]+"
    r"(?P<value>[-+]?[\d.,]*\d(?:e[-+]?\d+)?) ?(?P<after>[^\d ]*)(?: .*)?",
    re.IGNORECASE,
)
_LEGEND = re.compile(r"[#%; ]*(?:sig|signal|col|column) ?(\d{1,4})[ :=]+(\S.*)", re.IGNORECASE)
_HERTZ = {"": 1, "hz": 1, "khz": 1e3, "MHz": 1e6, "GHz": 1e9, "sa/s": 1, "s/s": 1, "sps": 1, "fps": 1, "1/s": 1}


def sampling(above: Sequence[Row], decimal: str | None) -> Sampling | None:
    """What these rows say, in a value that follows its name or stands under it. Steps that disagree say nothing."""
    steps, start, start_unit = {}, 0.0, ""
    for line, text in _phrases(above):
        if not (match := _SETTING.fullmatch(" ".join(text.split())[:200])):
            continue
        key, unit, digits = match["key"].replace("_", " ").lower(), match["unit"] or match["after"], match["value"]
        kind = next((kind for kind, words in _KEYS.items() if re.fullmatch(words, key)), "")
        if not kind or (not decimal and "," in digits and TWO_READINGS.fullmatch(digits)):
            continue
        value = float(numeral(digits, decimal or ("," if "," in digits and "." not in digits else ".")) or "nan")
        if not abs(value) < 1e100:
            continue
        if kind == "start":
            start, start_unit = value, unit
        elif kind == "step" and value > 0 and (not unit or names.is_time_unit(unit)):
            steps[value] = line, names.time_unit("", unit)
        elif kind == "rate" and value > 1e-100 and (scale := _HERTZ.get(unit) or _HERTZ.get(unit.lower())):
            steps[1 / (value * scale)] = line, "s" if unit else ""
    if not steps or max(steps) > 1.001 * min(steps):
        return None
    step, (line, unit) = next(iter(steps.items()))
    # A start that dwarfs the step is a date or an epoch, and would only round the times.
    usable = abs(start) < 1e7 * step and (not start_unit or names.time_unit("", start_unit) == unit != "")
    return Sampling(start if usable else 0, step, unit, line)


def legend(above: Sequence[Row], width: int) -> Row | None:
    """A header, with the line that ends it, from lines such as `Column 2: mass` that name every column."""
    found = [(line, match) for line, cells in above if (match := _LEGEND.fullmatch(" ".join(cells).strip()))]
    if width < 2 or [int(match[1]) for _, match in found] not in ([*range(width)], [*range(1, width + 1)]):
        return None
    return found[-1][0], [match[2] for _, match in found]


def _phrases(rows: Sequence[Row]) -> Iterator[tuple[int, str]]:
    for line, cells in rows:
        yield line, " ".join(cells)
        if sum("=" in cell or ":" in cell for cell in cells) > 1:
            yield from ((line, cell) for cell in cells)
    for (_, titles), (line, cells) in pairwise(rows):
        yield from ((line, f"{title} {cell}") for title, cell in zip(titles, cells, strict=False) if title and cell)
