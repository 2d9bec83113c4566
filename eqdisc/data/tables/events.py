"""Records of doses and observations, in the columns that pharmacometrics uses: AMT, DV, MDV, EVID and their like."""

import numpy as np

from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.stacking import blank, filled, without
from eqdisc.data.tables.table import TEXT, Roles, Table, check_size, folded, listed, quoted
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

_OBSERVED = ("dv", "y", "conc", "observation", "obs")
_KINDS = ("dvid", "ytype", "cmt")
_UNREAD = {
    **dict.fromkeys(("rate", "tinf", "dur"), "an infusion. Write its rate as an input"),
    "addl": "further doses. Write each dose in its own row",
    "ss": "a steady state. Write the doses that led to it",
    **dict.fromkeys(("blq", "bql"), "a reading under a limit. Write the limit, as in <1.5"),
}


def with_doses(table: Table, roles: Roles, numerals: Numerals) -> Table:
    """The table with its amounts marked as doses, and without the readings that its flags say are none."""
    found = {folded(name): name for name in table.columns if not numerals.is_text(name)}
    subjects = any(folded(name) == "id" for name in table.columns)
    if not (found.keys() & {"mdv", "evid"} or ("amt" in found and (subjects or "dv" in found))):
        return table
    named = set(map(folded, roles.named))

    def numbers(role: str) -> Array:
        return np.nan_to_num(numerals.values(found[role])) if role in found else np.zeros(len(table.lines))

    def refuse(role: str, rows: Array, meaning: str) -> None:
        if rows.any() and role not in named:
            row, name = int(rows.argmax()), found[role]
            raise InputError(
                f"{table.place(row, name)}: {table.cell(row, name)} stands for {meaning}, "
                "or leave the column out with ignore=."
            )

    dosed, unobserved = numbers("amt") != 0, (numbers("mdv") != 0) | (numbers("evid") != 0)
    if dosed.all() and not found.keys() & {"mdv", "evid", "dv"}:
        return table
    for role, meaning in _UNREAD.items():
        refuse(role, (numbers(role) != 0) & (~unobserved if role in ("blq", "bql") else dosed), meaning)
    who = table.columns[next((name for name in table.columns if folded(name) == "id"), next(iter(table.columns)))]
    later = np.r_[False, (who[1:] == who[:-1]) | (not subjects)]
    refuse("evid", (numbers("evid") >= 3) & later, "a reset. Label what follows as another run")
    route = numbers("cmt")
    refuse("cmt", dosed & (route != route[dosed.argmax()]), "a second place of dosing. Give each a column of doses")

    flags = [found[role] for role in ("mdv", "evid", "cens", "ii", *_UNREAD) if role in found.keys() - named]
    kinds = [name for role in _KINDS if role not in named for name in table.columns if folded(name) == role]
    flags += kinds
    whole = without(table, flags)
    if flags:
        whole.notes.append(f"Took {listed(flags)} as flags.")
    if "amt" in found.keys() - named:
        whole.doses = [found["amt"]]
        whole.notes.append(f"Took {quoted(found['amt'])} as doses.")
    measured = [found[role] for role in _OBSERVED if role in found][:1]
    others = [name for role, name in found.items() if role not in ("id", "time", "amt") and name not in flags]
    for name in others:
        own = table.columns[name]
        if name not in measured and (own[1:] == own[:-1])[later[1:]].all() and filled(own).all():
            whole.aside = whole.aside | {name: "is constant for each subject"}
        elif found.get("dv", name) != name:
            whole.aside = whole.aside | {name: "is not the dependent variable"}
    for name in measured or [name for name in others if name not in whole.aside and folded(name) not in named][:1]:
        column = table.columns[name].astype(TEXT)
        if not found.keys() & {"mdv", "evid"}:
            unobserved = dosed & (numerals.readings(name)[0] == 0)
        for side, mark in ((1, "<"), (-1, ">")):
            rows = (numbers("cens") == side) & filled(column)
            column[rows] = [mark + cell.lstrip("<>") for cell in column[rows].tolist()]
        if count := int((unobserved & filled(column)).sum()):
            whole.notes.append(f"{count:,} value(s) of {quoted(name)} are on rows without an observation.")
        column[unobserved] = ""
        whole.columns[name] = column
        _split_by_kind(whole, name, [table.columns[kind] for kind in kinds])
    return whole


def _split_by_kind(table: Table, name: str, markers: list[Array]) -> None:
    """Give each kind of observation a column, by the first of the `markers` that shows several."""
    column = table.columns[name]
    for marker in markers:
        cells = np.array([str(cell).strip().removesuffix(".0") for cell in marker.tolist()])
        if len(kinds := np.unique(cells[filled(column)])) > 1:
            check_size(table.source, len(column), len(kinds))
            del table.columns[name]
            table.columns |= {f"{name} {kind}": np.where(cells == kind, column, blank(column, 1)) for kind in kinds}
            return
