"""A time column to numbers: plain, epoch, dates and clock times. The origin is taken off before any rounding."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise, takewhile

import numpy as np
lazy import pandas as pd

from eqdisc.data.tables import daylight, names, numbered
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.stacking import filled
from eqdisc.data.tables.table import Options, Roles, Table, folded, quoted
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

SECONDS = {
    "ms": 1e-3,
    "s": 1,
    "min": 60,
    "h": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_629_800,
    "year": 31_557_600,
}
TIME_FORMATS = ("hh:mm", "mm:ss", "hh:mm:ss", "yyyymm", "number")
_EARLIEST = 180  # minutes past midnight, from which two fields are taken for a time of day
_DAY = SECONDS["day"]
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)

_DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}[-/]\d\d|\d{8}(?=T)"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} (?:\d\d?,? )?\d{4}"
)
_CLOCK = (
    r"(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d{1,18}))?\s?([AaPp][Mm])?"
    r"\s?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
)
_MOMENT = re.compile(rf"(?=\S)({_DATE})?(?:(?:^|T|,?\s+){_CLOCK})?", re.ASCII)
# Dates are matched after every mark between their fields has become a space.
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CERTAIN = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")


@dataclass(frozen=True)
class Times:
    """A column's times, as `origin + values`.

    Attributes:
        kind: "number"; or "date" or "clock", which are in seconds.
        unit: The unit of numbers, where the source states it. For dates, "month" if they count months.
        start: The cell that `origin` stands for, if one was taken off.
        changes: For dates on a local clock, a function that gives the changes of that clock in each step of a run.
    """

    values: Array
    kind: str = "number"
    unit: str = ""
    origin: Decimal = Decimal(0)
    start: str = ""
    changes: Callable[[Array], Array] | None = None

    def of(self, rows: np.ndarray) -> Array:
        """The elapsed times of one run. A clock that falls back by over half a day has passed midnight."""
        t = self.values[rows]
        if self.kind == "clock" and t.max() - t.min() < _DAY:
            t[1:] += _DAY * np.cumsum(np.diff(t) < -_DAY / 2)
        elif self.changes:
            t[1:] -= np.cumsum(self.changes(t + float(self.origin)))
        return t


def is_moment(cell: str) -> bool:
    """Whether `cell` is written like a date, a clock time, or both."""
    return bool(_MOMENT.fullmatch(_plain(cell)))


def is_date(cell: str) -> bool:
    match = _MOMENT.fullmatch(_plain(cell))
    return bool(match and match[1] and not match[2])


def is_clock(cell: str) -> bool:
    match = _MOMENT.fullmatch(_plain(cell))
    return bool(match and not match[1])


def _plain(cell: str) -> str:
    return " ".join(cell.split())


def with_partner(table: Table, name: str, free: list[str]) -> list[str]:
    """Loggers often split a moment into a column of dates and one of clock times."""
    first = {column: str(table.columns[column][0]) for column in (name, *free)}
    dates = [column for column, cell in first.items() if is_date(cell)]
    clocks = [column for column, cell in first.items() if is_clock(cell)]
    return [dates[0], clocks[0]] if dates and clocks and name in (dates[0], clocks[0]) else [name]


def clock_columns(table: Table, roles: Roles) -> list[str]:
    """The columns that are stated, named or written as times, the likeliest first."""
    stated = [name for name in table.columns if folded(name) == folded(str(roles.time))]
    dated = [name for name, column in table.columns.items() if is_moment(str(column[0]))]
    best = max(table.columns, key=names.time_rank, default="")
    found = stated or ([best] if names.time_rank(best) >= 2 else [])
    return list(dict.fromkeys(found + dated)) or [name for name in table.columns if names.hints_at_time(name)][:1]


def quiet_times(table: Table, clocks: list[str], options: Options) -> Times:
    """The times under the first of the `clocks`, read without a note."""
    quiet = replace(table, notes=[])
    return read_times(quiet, with_partner(table, clocks[0], clocks), Numerals(quiet, options.decimal), options)


def rough_times(table: Table, roles: Roles, options: Options) -> Array:
    """A time for each row, before the roles are settled: its number, if no column is plainly the time."""
    rows = np.arange(len(table.lines))
    clocks = [name for name in clock_columns(table, roles) if filled(table.columns[name]).all()]
    return quiet_times(table, clocks, options).of(rows) if clocks else rows.astype(float)


def read_times(table: Table, columns: Sequence[str], numerals: Numerals, options: Options) -> Times:
    """The times in one column, or in a column of dates followed by one of clock times."""
    name = columns[0]
    first = str(table.columns[name][0]).strip()
    if is_moment(first):
        parts = zip(*(table.columns[column].tolist() for column in columns), strict=True)
        return _moments(table, name, [_plain(" ".join(cells)) for cells in parts], options)
    if numerals.is_text(name):
        raise _not_a_time(table, 0, name)
    values = numerals.values(name)
    if np.isnan(values).any():
        raise _not_a_time(table, int(np.isnan(values).argmax()), name)
    unit = names.time_unit(name, table.units.get(name, ""))
    lowest, highest = float(values.min()), float(values.max())
    if options.time_format == "number":
        return Times(values, unit=unit)
    if not unit and highest < 2.5 * lowest and (cells := numbered.compact_dates(values)):
        return _moments(table, name, cells, options)
    if times := _numbered(table, name, values, unit, options):
        return times
    like_days = names.time_rank(name) == 3 and not unit and 20_000 < lowest <= highest < 80_000
    if like_days and not names.is_day_name(name):
        table.notes.append(
            f"Kept {quoted(name)} as plain numbers. If they are a spreadsheet's dates, rates are per day."
        )
    elif like_days:
        table.notes.append(f"Took {quoted(name)} as a spreadsheet's day numbers.")
        moments = [_SPREADSHEET_EPOCH + timedelta(milliseconds=round(day * _DAY * 1000)) for day in values.tolist()]
        return _moments(table, name, [str(moment) for moment in moments], options)
    if lowest < 1e8 or highest > 1.1 * lowest:
        return Times(values, unit=unit)
    exact = [Decimal(text) for text in numerals.exact(name)]
    origin = min(exact)
    epochs = {"s": 1e9, "ms": 1e12, "µs": 1e15, "ns": 1e18}
    if not unit and (unit := next((key for key, size in epochs.items() if size <= lowest < 2.5 * size), "")):
        table.notes.append(f"Took {quoted(name)} as Unix time in {unit}, from its size.")
    return Times(np.array([float(time - origin) for time in exact]), "number", unit, origin, f"{origin:f}")


def _numbered(table: Table, name: str, values: Array, unit: str, options: Options) -> Times | None:
    """The times, if the numbers are the digits of a clock or a calendar. One that may be is refused."""
    numbers, stated = numbered.digits(values), options.time_format
    if numbers is None:
        if stated:
            raise InputError(f"{table.place(0, name)}: the times are not written as {stated}. Leave out time_format=.")
        return None
    months = numbered.months(numbers)
    if months is not None and (
        stated == "yyyymm"
        or (not stated and (numbered.carries(numbers).any() or unit == "month" or names.time_rank(name) == 3))
    ):
        table.notes.append(f"Read {table.cell(0, name)} as a year and a month.")
        seconds = (months - months[0]) * SECONDS["month"]
        return Times(seconds, "date", "month", Decimal(int(months[0] * SECONDS["month"])), str(table.columns[name][0]))
    if (
        not stated
        and names.time_rank(name) == 3
        and numbers.min() > 10_000
        and not 20_000 < values.min() < 80_000
        and (cells := numbered.short_dates(numbers))
    ):
        table.notes.append(f"Read {table.cell(0, name)} as {cells[0]}.")
        return _moments(table, name, cells, options)
    fields = stated.count(":") + 1 if stated else 2 + (numbers.max() >= 10_000)
    decoded, cells = numbered.clocks(numbers, fields) or (None, [])
    padded = any(re.fullmatch(r"0\d{3}(\d\d)?", str(cell).strip()) for cell in table.columns[name][:500])
    if decoded is not None and stated != "yyyymm":
        even = numbered.is_evener(decoded, numbers)
        if stated or (even and (padded or numbered.carries(numbers).sum() > 1)):
            return _moments(table, name, cells, options)
        if (
            even
            or numbered.shuns_sixty(numbers)
            or (padded and numbered.carries(numbers).any() and numbers.max() <= 24 * 100 ** (fields - 1) and not unit)
        ):
            row, spelling = int(numbered.carries(numbers).argmax()) + 1, "hh:mm" if fields == 2 else "hh:mm:ss"
            raise InputError(
                f"{table.place(row, name)}: {table.cell(row, name)} could be a plain number or the clock time "
                f"{cells[row]}. Set time_format='number' or time_format='{spelling}'."
            )
    if stated:
        raise InputError(f"{table.place(0, name)}: the times are not all written as {stated}. Correct time_format=.")
    if (gap := numbered.first_false_gap(numbers)) is not None:
        raise InputError(
            f"{table.place(gap, name)}: time jumps from {table.cell(gap - 1, name)} to {table.cell(gap, name)}, like a "
            "year with its week, day or quarter. Write dates, or set time_format='number' if the gap is real."
        )
    return None


def _is_stopwatch(table: Table, name: str, cells: list[str], stated: str | None) -> bool:
    """Whether clock times of two fields are minutes and seconds, and not hours and minutes."""
    header, unit = f"{name} {table.units.get(name, '')}".lower(), names.time_unit(name, table.units.get(name, ""))
    if stated or re.search(r"h:?m", header):
        return stated == "mm:ss"
    if (re.search(r"(?<![:m])(mm?|min)[:.]?s(s|ec|\b)", header) and ":" in header) or "mmss" in header:
        return True
    if any("." in cell or "," in cell for cell in cells) or unit in ("min", "s"):
        return True
    fields = np.array([re.findall(r"\d+", cell)[:2] for cell in cells if is_clock(cell)], dtype=int)
    ticks = fields @ [60, 1]
    steps = np.diff(ticks)
    passes_midnight = (
        (steps < 0)
        & (fields[:-1, 0] == 23)
        & (fields[1:, 0] == 0)
        & (len(np.unique(ticks[np.r_[True, steps < 0]])) > 1)
    )
    # A stopwatch starts near zero and may pass 24. A time of day seldom does either.
    late = (
        ticks[0] >= max(_EARLIEST, 5 * np.median(np.r_[np.abs(steps), 0][: max(len(steps), 1)]))
        and ticks.max() <= 24 * 60
    )
    if unit == "h" or late or passes_midnight.any() or re.search("[A-Za-z+]", cells[0]) or len(cells) < 2:
        return False
    row = int(np.argmax(ticks > 0))
    raise InputError(
        f"{table.place(row, name)}: {table.cell(row, name)} could be hours:minutes or minutes:seconds. "
        "Set time_format='hh:mm' or time_format='mm:ss'."
    )


def _not_a_time(table: Table, row: int, name: str) -> InputError:
    if is_missing(str(table.columns[name][row])):
        return InputError(f"{table.place(row, name)}: the time is missing. Fill it in, or delete the row.")
    return InputError(
        f"{table.place(row, name)}: {table.cell(row, name)} cannot be read as a time. Write all times alike, as "
        "numbers, as 2024-01-31 14:30:00 or as 14:30:00; or name another column with time=."
    )


def _moments(table: Table, name: str, cells: list[str], options: Options) -> Times:
    parts = pd.Series(cells, dtype=object).str.extract(f"^{_MOMENT.pattern}$", re.ASCII)
    date, hour, minute, second, fraction, half, zone = (parts[k] for k in parts)
    dated, zoned, timed = date.notna(), zone.notna(), hour.notna()
    if not (dated[0] or timed[0]):
        raise _not_a_time(table, 0, name)
    if not dated[0] and second.isna().all():
        stopwatch = _is_stopwatch(table, name, cells, options.time_format)
        table.notes.append(f"Read {table.cell(0, name)} as {'minutes:seconds' if stopwatch else 'hours:minutes'}.")
        hour, minute, second = (second, hour, minute) if stopwatch else (hour, minute, second)
    wrong = ~(dated | timed) | (dated != dated[0]) | (zoned != zoned[0]) | (fraction.notna() & second.isna())
    hours, minutes, seconds = (field.astype(float).fillna(0).to_numpy(np.int64) for field in (hour, minute, second))
    if (wrong := wrong | (dated & (hours > 24)) | (half.notna() & (hours > 12))).any():
        raise _not_a_time(table, int(wrong.argmax()), name)
    hours = np.where(half.notna(), hours % 12 + 12 * half.isin(["pm", "PM", "Pm", "pM"]), hours)
    seconds = seconds + 60 * minutes + 3600 * hours - (zone.map(_offset).to_numpy(np.int64) if zoned[0] else 0)
    if dated[0]:
        seconds += _DAY * date.map(_days(table, name, date.tolist(), options.day_first)).to_numpy(np.int64)
    fractions = ("0." + fraction.fillna("0")).to_numpy(float)
    origin, values = Decimal(int(seconds[0])) + Decimal(fractions[0]), seconds - seconds[0] + (fractions - fractions[0])
    if not dated[0]:
        return Times(values, "clock", "s", origin, cells[0])
    changes = partial(daylight.stated_changes, zone=options.timezone) if options.timezone else daylight.inferred_changes
    return Times(values, "date", "s", origin, cells[0], None if zoned[0] or not (seconds % _DAY).any() else changes)


def _offset(zone: str) -> int:
    digits = zone[1:].replace(":", "")
    return int(zone[0] + "1") * (3600 * int(digits[:2]) + 60 * int(digits[2:] or 0)) if zone[0] in "+-" else 0


def _days(table: Table, name: str, dates: list[str], day_first: bool | None) -> dict[str, int]:
    """The day number of each date, under the one order of day, month and year that suits them all."""
    distinct = list(dict.fromkeys(dates))
    if day_first is not None:
        orders = list(_DAY_FIRST if day_first else _MONTH_FIRST)
    else:
        # No country that writes dates with points puts the month first.
        orders = list(_DAY_FIRST) if "." in dates[0] else [*_DAY_FIRST, *_MONTH_FIRST, "%y %m %d"]
    readings = {order: _day_numbers(distinct, order) for order in (*_CERTAIN, "%Y%m%d", *orders)}
    order = max(readings, key=lambda order: len(readings[order]))
    days = readings[order]
    if len(days) < len(distinct):
        raise _not_a_time(table, dates.index(distinct[len(days)]), name)
    steps = [b - a for a, b in pairwise(days)]
    for other in readings.values():
        if len(other) == len(days) and [b - a for a, b in pairwise(other)] != steps:
            k = next(k for k in range(len(days)) if days[k] != other[k])
            one, two = (datetime.fromordinal(day).strftime("%d %B %Y") for day in (days[k], other[k]))
            raise InputError(
                f"{table.place(dates.index(distinct[k]), name)}: {quoted(distinct[k])} could be {one} or {two}. "
                "Set day_first=True or day_first=False, or write dates as 2024-01-31."
            )
    if order in orders:
        table.notes.append(f"Read {quoted(dates[0])} as {datetime.fromordinal(days[0]):%d %B %Y}.")
    return dict(zip(distinct, days, strict=True))


def _day_numbers(dates: list[str], order: str) -> list[int]:
    """Day numbers, as far as the first date that does not suit `order`."""
    days = pd.to_datetime([re.sub(r"[-/., ]+", " ", date) for date in dates], format=order, errors="coerce")
    return [day.toordinal() for day in takewhile(pd.notna, days)]


def natural_unit(runs: Sequence[Array]) -> str:
    """The largest of s, min, h and day that the usual step between samples, given in seconds, nearly fills."""
    steps = np.concatenate([np.diff(t) for t in runs])
    step = np.median(steps) if steps.size else 0
    return next((unit for unit in ("day", "h", "min") if step >= 0.9 * SECONDS[unit]), "s")
