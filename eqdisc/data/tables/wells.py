"""Plates: a column for each well, and each well a run."""

import re

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.stacking import filled, part, stacked
from eqdisc.data.tables.table import Table

WELL = "well"
_TEMPERATURE = re.compile(r"temp|t ?°", re.IGNORECASE)
_PLATE, _ROW = 12, 6  # so many columns are too many to be numbered states, in several rows of a plate or in one
_ALIKE = 0.9  # the correlation of replicates


def by_well(table: Table, numerals: Numerals, *, asked: bool) -> Table:
    """The table with its wells one under another. What they measure is named by the table's title."""
    wells = [name for name in table.columns if names.is_well_name(name)]
    used = [name for name in wells if filled(table.columns[name]).any()]
    if not used or not (asked or _is_plate(table, wells, used, numerals)):
        return table
    shared = {name: name for name in table.columns if name not in wells}
    quantity = table.title if table.title and table.title not in shared else "reading"
    # A read that was stopped early leaves rows of times without readings.
    rows = np.any([filled(table.columns[name]) for name in used], axis=0)
    whole = stacked({name: part(table, shared | {quantity: name}, rows) for name in used}, WELL)
    whole.aside = whole.aside | dict.fromkeys(shared, "belongs to no one well")
    whole.notes.append(f"Took {len(used)} wells as runs. Set run=[] if they are states.")
    return whole


def _is_plate(table: Table, wells: list[str], used: list[str], numerals: Numerals) -> bool:
    """Names such as A1 and C2 are also those of compartments, so a few of them need another sign."""
    letters = sorted({ord(name[0]) for name in wells})
    if len(wells) >= _PLATE and 1 < len(letters) == letters[-1] - letters[0] + 1:
        return True
    if len(wells) < 3 or any(map(numerals.is_text, used)):
        return False
    if all(len(name) == 3 for name in wells) and any(name[1] == "0" for name in wells):
        return True
    if len(wells) < _ROW and letters[0] != ord("A") and len(letters) == 1:
        return False
    if table.title and any(_TEMPERATURE.match(name) for name in table.columns):
        return True
    curves = np.array([numerals.readings(name)[0] for name in used])
    curves = curves[:, np.isfinite(curves).all(axis=0)]
    if len(curves) < 2 or curves.shape[1] < 3:
        return False
    with np.errstate(all="ignore"):
        likeness = np.nan_to_num(np.corrcoef(curves)[np.triu_indices(len(used), 1)])
    return bool((likeness.min() if len(used) < _ROW else np.median(likeness)) > _ALIKE)
