"""A time column to numbers: plain, epoch, dates and clock times. The origin is taken off before any rounding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.table import Table, quoted
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "day": 86_400, "week": 604_800, "year": 31_557_600}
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
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d)?)?")
# Dates are matched after every mark between their fields has become a space.
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CERTAIN = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")


@dataclass(frozen=True)
class Times:
    """A column's times, as `origin + values`.

    Attributes:
        kind: "number"; or "date" or "clock", which are in seconds.
        unit: The unit of numbers, where the source states it.
        start: The cell that `origin` stands for, if one was taken off.
    """

    values: Array
    kind: str = "number"
    unit: str = ""
    origin: Decimal = Decimal(0)
    start: str = ""

    def of(self, rows: np.ndarray) -> Array:
        """The times of one run. A clock that falls back by over half a day has passed midnight."""
        t = self.values[rows]
        if self.kind == "clock" and t.max() - t.min() < _DAY:
            t[1:] += _DAY * np.cumsum(np.diff(t) < -_DAY / 2)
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


def read_times(table: Table, columns: Sequence[str], numerals: Numerals, day_first: bool | None) -> Times:
    """The times in one column, or in a column of dates followed by one of clock times."""
    name = columns[0]
    first = str(table.columns[name][0]).strip()
    if is_moment(first):
        parts = zip(*(table.columns[column].tolist() for column in columns), strict=True)
        return _moments(table, name, [_plain(" ".join(cells)) for cells in parts], day_first)
    if numerals.is_text(name):
        raise _not_a_time(table, 0, name)
    values = numerals.values(name)
    if np.isnan(values).any():
        raise _not_a_time(table, int(np.isnan(values).argmax()), name)
    unit = names.time_unit(name, table.units.get(name, ""))
    lowest, highest = float(values.min()), float(values.max())
    if lowest > 1e7 and highest < 2.5 * lowest and (cells := _compact_dates(name, values)):
        return _moments(table, name, cells, day_first)
    like_days = names.time_rank(name) == 3 and not unit and 20_000 < lowest <= highest < 80_000
    if like_days and not names.is_day_name(name):
        table.notes.append(
            f"Kept {quoted(name)} as plain numbers. If they are a spreadsheet's dates, rates are per day."
        )
    elif like_days:
        table.notes.append(f"Took {quoted(name)} as a spreadsheet's day numbers.")
        moments = [_SPREADSHEET_EPOCH + timedelta(milliseconds=round(day * _DAY * 1000)) for day in values.tolist()]
        return _moments(table, name, [str(moment) for moment in moments], day_first)
    if lowest < 1e8 or highest > 1.1 * lowest:
        return Times(values, unit=unit)
    exact = [Decimal(text) for text in numerals.exact(name)]
    origin = min(exact)
    epochs = {"s": 1e9, "ms": 1e12, "µs": 1e15, "ns": 1e18}
    if not unit and (unit := next((key for key, size in epochs.items() if size <= lowest < 2.5 * size), "")):
        table.notes.append(f"Took {quoted(name)} as Unix time in {unit}, from its size.")
    return Times(np.array([float(time - origin) for time in exact]), "number", unit, origin, f"{origin:f}")


def _compact_dates(name: str, values: Array) -> list[str]:
    """Numbers such as 20240131 as ISO dates, if all are so. As numbers they would jump at the end of each month."""
    cells = []
    for value in values:
        match = _COMPACT.fullmatch(f"{value:.15g}")
        if not match or names.time_unit(name):
            return []
        cells.append("{}-{}-{} {}:{}:{}".format(*match.groups("00")))
    return cells


def _not_a_time(table: Table, row: int, name: str) -> InputError:
    if is_missing(str(table.columns[name][row])):
        return InputError(f"{table.place(row, name)}: the time is missing. Fill it in, or delete the row.")
    return InputError(
        f"{table.place(row, name)}: {table.cell(row, name)} cannot be read as a time. Write all times alike, as "
        "numbers, as 2024-01-31 14:30:00 or as 14:30:00; or name another column with time=."
    )


def _moments(table: Table, name: str, cells: list[str], day_first: bool | None) -> Times:
    dates, seconds, fractions = [], np.zeros(len(cells), dtype=np.int64), np.zeros(len(cells))
    first = _MOMENT.fullmatch(cells[0])
    if not first:
        raise _not_a_time(table, 0, name)
    # Two fields are hours and minutes, unless the header or a fraction says minutes and seconds.
    two_fields = not first[1] and not any(cell.count(":") > 1 for cell in cells)
    stated = re.search(r"(?<![:m])(mm?|min):s", f"{name} {table.units.get(name, '')}".lower())
    stopwatch = two_fields and bool(stated or any("." in cell or "," in cell for cell in cells))
    if two_fields:
        table.notes.append(f"Read {table.cell(0, name)} as {'minutes:seconds' if stopwatch else 'hours:minutes'}.")
    for row, cell in enumerate(cells):
        match = _MOMENT.fullmatch(cell)
        if not match or bool(match[1]) != bool(first[1]) or bool(match[7]) != bool(first[7]):
            raise _not_a_time(table, row, name)
        date, hour, minute, second, fraction, half, zone = match.groups()
        dates.append(date)
        if hour is None:
            continue
        if stopwatch:
            hour, minute, second = "0", hour, minute
        if (fraction and not second) or (date and int(hour) > 24) or (half and int(hour) > 12):
            raise _not_a_time(table, row, name)
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        seconds[row] = 3600 * hours + 60 * int(minute) + int(second or 0) - (_offset(zone) if zone else 0)
        if fraction:
            fractions[row] = float("0." + fraction)
    if first[1]:
        days = _days(table, name, dates, day_first)
        seconds += _DAY * np.array([days[date] for date in dates])
    origin = Decimal(int(seconds[0])) + Decimal(fractions[0])
    values = (seconds - seconds[0]) + (fractions - fractions[0])
    return Times(values, "date" if first[1] else "clock", "s", origin, cells[0])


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
    days = []
    for date in dates:
        try:
            days.append(datetime.strptime(re.sub(r"[-/., ]+", " ", date), order).toordinal())
        except ValueError:
            break
    return days


def natural_unit(runs: Sequence[Array]) -> str:
    """The largest of s, min, h and day that the usual step between samples, given in seconds, nearly fills."""
    steps = np.concatenate([np.diff(t) for t in runs])
    step = np.median(steps) if steps.size else 0
    return next((unit for unit in ("day", "h", "min") if step >= 0.9 * SECONDS[unit]), "s")
