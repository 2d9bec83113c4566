"""Columns that an instrument keeps about itself: counters and flags."""

from collections.abc import Sequence

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.table import Table

_LONG_COUNT = 10  # rows
_CODES = 8  # the most values that a flag takes


def is_counter(table: Table, name: str) -> bool:
    """Whether a column numbers the rows: by its name and distinct whole numbers, or by many that count up in ones."""
    named = name in table.unnamed or names.is_counter_name(name) or names.is_run_name(name)
    named = named or names.is_counter_name(table.units.get(name, ""))
    if not (named or len(table.lines) >= _LONG_COUNT):
        return False
    cells = []
    for cell in table.columns[name]:
        cells.append(str(cell).strip().removesuffix(".0"))
        if not cells[-1].isdecimal() or not (named or cells[-1] == str(int(cells[0][:18]) + len(cells) - 1)):
            return False
    return len(set(cells)) == len(cells)


def flags(table: Table, columns: Sequence[str], numerals: Numerals) -> list[str]:
    """Those named as flags or counts that hold a few codes or count up. Among several, so is any of 0s and 1s."""

    def codes(name: str) -> np.ndarray:
        values = numerals.readings(name)[0]
        values = values[~np.isnan(values)]
        return values if (values == np.round(values)).all() else values[:0]

    found = [
        name
        for name in columns
        if names.is_flag_name(name)
        and len(own := codes(name))
        and (len(np.unique(own)) <= min(_CODES, len(own) / 2) or set(np.diff(own)) <= {0, 1})
    ]
    if len(found) > 2:
        found += [name for name in columns if name not in found and set(codes(name)) == {0, 1}]
    return found if len(found) < len(columns) else []
