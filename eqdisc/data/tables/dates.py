"""A moment whose year, month, day and clock fields each have a column."""

import re
from datetime import datetime, timedelta

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import is_clock, is_moment
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.stacking import without
from eqdisc.data.tables.table import TEXT, Table, folded, listed
from eqdisc.errors import InputError

_FIELDS = {
    "year": "year|yr|yyyy|yy|jahr",
    "month": "month|mon?|mm|monat",
    "day": "day|dy|dd|tag",
    "ordinal": "doy|day[ _]of[ _]year|yday|jday",
    "hour": "hour|hr|hh|stunde",
    "minute": "minute|min|mn|mi|mm",
    "second": "second|sec|ss",
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}


def with_dates(table: Table, numerals: Numerals) -> Table:
    """The table with one column, `date`, in place of the fields."""
    found: dict[str, str] = {}
    for name, column in table.columns.items():
        if (names.time_rank(name) >= 3 or is_moment(str(column[0]))) and not is_clock(str(column[0])):
            return table
        fields = (field for field, words in _FIELDS.items() if re.fullmatch(words, folded(name)))
        if (field := next((field for field in fields if field not in found), "")) and not numerals.is_text(name):
            found[field] = name
    order = ["year", *(["month", "day"] if "month" in found else ["ordinal"]), *_SECONDS]
    used = order[: next((k for k, field in enumerate(order) if field not in found), len(order))]
    if len(used) < 2 or "date" in table.columns:
        return table
    columns = [found[field] for field in used]
    rows = np.column_stack([numerals.values(name) for name in columns])
    # Months may count from the start of the record, and one row a year needs none; `mm` alone may be rain.
    if "month" in used and not np.isin(np.nan_to_num(rows[:, 1], nan=1), range(1, 13)).all():
        return table
    if len(used) == 2 and len(np.unique(rows[:, 0])) == len(rows):
        return table
    cells = []
    for row, numbers in enumerate(rows.tolist()):
        try:
            cells.append(_written(dict(zip(used, numbers, strict=True))))
        except ValueError, OverflowError:
            raise InputError(
                f"{table.place(row, columns[0])}: {listed(columns)} give no date. Correct them, or set time=."
            ) from None
    whole = without(table, columns)
    whole.columns = {"date": np.array(cells, dtype=TEXT)} | whole.columns
    whole.notes.append(f"Made 'date' from {listed(columns)}.")
    return whole


def _written(fields: dict[str, float]) -> str:
    year = int(fields["year"])
    year += 0 if year > 99 else 1900 if year > 68 else 2000
    moment = datetime(year, int(fields.get("month", 1)), int(fields.get("day", 1)))
    if fields.keys() == {"year", "month"}:
        return f"{moment:%Y%m}"
    seconds = sum(fields.get(field, 0) * size for field, size in _SECONDS.items())
    moment += timedelta(days=fields.get("ordinal", 1) - 1, seconds=seconds)
    if fields.get("hour", 0) > 24:
        raise ValueError
    return moment.isoformat(" ") if "hour" in fields or moment.hour else moment.date().isoformat()
