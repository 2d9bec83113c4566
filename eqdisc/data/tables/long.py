"""Long tables: one value to a row, beside the name of its quantity."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import clock_columns, quiet_times
from eqdisc.data.tables.labels import can_label, labelled, loosely, mistyped, named_runs
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.stacking import filled, joined, part, taken
from eqdisc.data.tables.table import TEXT, Options, Roles, Table, folded, listed, quoted, tidy
from eqdisc.errors import InputError


def by_quantity(table: Table, roles: Roles, numerals: Numerals, options: Options) -> Table:
    """The table with a column for each quantity."""
    named = {folded(name) for name in roles.named}
    run = [name for name in table.columns if folded(name) in map(folded, roles.run or ())]
    wanted = named - set(map(folded, table.columns))
    if roles.run is None:
        run = [name for name in named_runs(table, list(table.columns)) if not _holds(table, name, wanted)]
    clocks = clock_columns(table, roles)
    free = [name for name in table.columns if name not in (*run, *clocks)]
    values = [name for name in free if names.is_value_name(name) and not numerals.is_text(name)]
    values = [name for name in values if filled(table.columns[name]).any()]
    plain = len(values) == 1
    keys = [name for name in free if folded(name) not in named and name not in values]
    keys = [name for name in keys if _is_key(table, name, wanted, numerals, plain=plain)]
    if not keys or not (clocks or roles.step):
        return table
    key = max(keys, key=lambda name: (len(set(table.columns[name].tolist())) > 1, names.quantity_rank(name)))
    if not plain:
        values = [name for name in free if name != key and folded(name) not in named and not numerals.is_text(name)]
        values = [name for name in values if not names.is_error_name(name) and name not in table.unnamed]
    if len(values) != 1:
        return table
    quantities = _retyped(table, _respelled(table, key), [*clocks, *run])
    if len(set(quantities)) < 2 and not wanted:
        return table
    # A column that says what the system is doing changes seldom, while time goes on.
    alternates = plain and numerals.is_text(key) and 4 * sum(a != b for a, b in pairwise(quantities)) >= len(quantities)
    if not (wanted or alternates or (_returns(table, clocks, run, options) if clocks else plain)):
        return table
    if "" in quantities:
        raise InputError(f"{table.place(quantities.index(''), key)}: the quantity's name is missing. Name it.")
    whole = _spread(table, quantities, values[0], clocks, run, [n for n in free if n not in (key, *values)], numerals)
    whole.notes.append(
        f"Took {quoted(key)} as the name of each row's quantity. Set run={quoted(key)} if it labels runs."
    )
    return whole


def _returns(table: Table, clocks: list[str], run: list[str], options: Options) -> bool:
    """Whether time stands still or falls within a run, but for falling throughout."""
    times = quiet_times(table, clocks, options)
    steps = np.concatenate([np.diff(times.of(rows)) for rows in labelled(table, run).values()])
    return not ((steps > 0).all() or (steps < 0).all())


def _is_key(table: Table, name: str, wanted: set[str], numerals: Numerals, *, plain: bool) -> bool:
    """By its name; by holding the states that were asked for; or by deciding which unit a row has."""
    if _holds(table, name, wanted) and numerals.is_text(name):
        return True
    if names.quantity_rank(name) + plain >= 2:
        if numerals.is_text(name) and all(map(names.is_group_name, set(table.columns[name].tolist()))):
            return False
        codes = (str(cell).strip().removesuffix(".0").isdecimal() for cell in table.columns[name])
        return numerals.is_text(name) or (plain and all(codes) and can_label(table, name))
    if wanted or not plain or names.is_unit_name(name) or not numerals.is_text(name):
        return False
    cells = table.columns[name].tolist()
    units = (column.tolist() for title, column in table.columns.items() if names.is_unit_name(title))
    return can_label(table, name) and any(len(set(own)) > 1 and _decides(cells, own) for own in units)


def _holds(table: Table, name: str, wanted: set[str]) -> bool:
    return bool(wanted) and wanted <= {folded(str(cell)) for cell in set(table.columns[name].tolist())}


def _decides(cause: Sequence[object], effect: Sequence[object]) -> bool:
    return len(set(zip(cause, effect, strict=True))) == len(set(cause))


def _respelled(table: Table, name: str) -> list[str]:
    """The cells, with a rare spelling of a name replaced by the usual one. `S` and `s` in equal numbers are two."""
    cells = table.columns[name].astype(TEXT).tolist()
    counts = Counter(cells)
    usual: dict[str, str] = {}
    spelled = {}
    for cell, count in counts.most_common():
        main = usual.setdefault(loosely(tidy(cell)), cell)
        spelled[cell] = tidy(main if 2 * count <= counts[main] else cell) if cell != "nan" else ""
    return [spelled[cell] for cell in cells]


def _retyped(table: Table, quantities: list[str], keys: list[str]) -> list[str]:
    """The names, with a mistyped one corrected where the name that it resembles lacks a value in that sample."""
    for typed, meant in mistyped(Counter(quantities)).items():
        samples = list(zip(table.lines * 0, *(table.columns[name].tolist() for name in keys), strict=True))
        row = quantities.index(typed)
        if (samples[row], meant) not in zip(samples, quantities, strict=True):
            table.notes.append(f"Took {quoted(typed)} on {table.row_word} {table.lines[row]} as {quoted(meant)}.")
            quantities[row] = meant
    return quantities


def _spread(
    table: Table,
    quantities: list[str],
    value: str,
    clocks: list[str],
    run: list[str],
    others: list[str],
    numerals: Numerals,
) -> Table:
    bar = next((name for name in others if names.is_error_name(name) or names.error_bar_of(name, [value])), None)
    cells = {name: table.columns[name].astype(TEXT).tolist() for name in (*clocks, *run, *others) if name != bar}

    def distinct(columns: Sequence[str]) -> int:
        return len(set(zip(quantities, *(cells[name] for name in columns), strict=True)))

    # A column that tells apart rows of one time and one quantity says which run they are of.
    keys, labels = [*clocks, *run], []
    for name in sorted(
        cells.keys() & others, key=lambda name: ("condition" not in folded(name), len(set(cells[name])), name)
    ):
        complete = can_label(table, name) and not any(map(is_missing, set(cells[name])))
        if complete and clocks and distinct([*keys, name]) > distinct(keys):
            keys.append(name)
            labels += [name] if numerals.is_text(name) else []
    samples = list(zip(table.lines * 0, *(cells[name] for name in keys), strict=True))
    rest = [name for name in others if name in cells and name not in keys]
    kept = [name for name in rest if _decides(samples, cells[name])]
    table = taken(table, slice(None))
    if dropped := [name for name in rest if name not in kept]:
        table.notes.append(f"Left out {listed(dropped)}, which describe single values.")
    for name in (*run, *labels):
        table.columns[name] = np.array(_respelled(table, name), dtype=TEXT)
    rows: dict[str, list[int]] = {}
    for row, quantity in enumerate(quantities):
        rows.setdefault(quantity, []).append(row)
    shared = {name: name for name in (*keys, *kept)}
    if clash := [name for name in rows if name in shared]:
        raise InputError(f"{table.source}: {quoted(clash[0])} is both a quantity and a column. Rename one of them.")
    parts = [part(table, shared | {q: value} | ({f"{q} sd": bar} if bar else {}), own) for q, own in rows.items()]
    for one in parts:
        for name in (name for name in kept if one.columns[name].dtype.kind == "f"):
            one.columns[name] = one.columns[name].astype(TEXT)  # NaN equals nothing, and so would match no row
    whole = joined(parts, list(shared))
    whole.labels = [*table.labels, *labels]
    whole.aside = whole.aside | dict.fromkeys((*kept, *keys), "is not among the quantities")
    return whole
