"""Plates: a column for each well, and each well a run."""

import re

import numpy as np

from eqdisc.data.tables import likeness, names
from eqdisc.data.tables.clock import rough_times
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.stacking import filled, part, stacked
from eqdisc.data.tables.table import Options, Roles, Table, listed
from eqdisc.errors import InputError

WELL = "well"
_TEMPERATURE = re.compile(r"temp|t ?°", re.IGNORECASE)
_PLATE, _ROW = 12, 6  # so many columns are too many to be numbered states, in several rows of a plate or in one


def by_well(table: Table, roles: Roles, numerals: Numerals, options: Options) -> Table:
    """The table with its wells one under another. What they measure is named by the table's title."""
    wells = [name for name in table.columns if names.is_well_name(name)]
    used = [name for name in wells if filled(table.columns[name]).any()]
    if not used or not (roles.asks_for(WELL, table) or _is_plate(table, wells, used, roles, numerals, options)):
        return table
    shared = {name: name for name in table.columns if name not in wells}
    quantity = table.title if table.title and table.title not in shared else "reading"
    # A read that was stopped early leaves rows of times without readings.
    rows = np.any([filled(table.columns[name]) for name in used], axis=0)
    whole = stacked({name: part(table, shared | {quantity: name}, rows) for name in used}, WELL)
    whole.aside = whole.aside | dict.fromkeys(shared, "belongs to no one well")
    whole.notes.append(f"Took {len(used)} wells as runs.")
    return whole


def _is_plate(
    table: Table, wells: list[str], used: list[str], roles: Roles, numerals: Numerals, options: Options
) -> bool:
    """Names such as A1 and C2 are also those of compartments, so a few of them need another sign."""
    letters = sorted({ord(name[0].upper()) for name in wells})
    adjacent = len(letters) == letters[-1] - letters[0] + 1
    if len(wells) < 3 or len({name[0].isupper() for name in wells}) > 1 or roles.names_any(wells):
        return False
    if any(name not in wells and re.fullmatch(r"[Q-Zq-z]\d\d?", name) for name in table.columns):
        return False  # as in S1, I1, R1
    if len(wells) >= _PLATE and adjacent and len(letters) > 1:
        return True
    if any(map(numerals.is_text, used)):
        return False
    padded = all(len(name) == 3 for name in wells) and any(name[1] == "0" for name in wells)
    if padded and (wells[0].isupper() or wells[0][0] == "a" or len(letters) > 1):
        return True
    if _are_numbered(wells) if len(letters) == 1 else not adjacent and len(wells) < _ROW:
        return False
    if table.title and any(_TEMPERATURE.match(name) for name in table.columns):
        return True
    if roles.run or any(map(names.is_run_name, table.columns)):
        return False
    t = rough_times(table, roles, options)
    curves = likeness.moving((t, numerals.readings(name)[0][:, None]) for name in used)
    if likeness.are_runs(curves):
        return True
    if likeness.move_together(curves) or (len(letters) > 1 and len(used) >= _ROW and adjacent):
        raise InputError(
            f"{table.source}: {listed(used)} could be the wells of a plate or numbered states. "
            "Set run='well' for wells, or run=[] for states."
        )
    return False


def _are_numbered(wells: list[str]) -> bool:
    """Whether names of one letter count from 1, as c1, c2, c3 do, under a letter that starts no plate."""
    letter = wells[0][0]
    counted = min(int(name[1:]) for name in wells) == 1
    return letter not in "Aa" and (letter not in "BCDEFGH" or (counted and len(wells) < _ROW))
