"""A table of any shape to one with a row for each sample and a column for each quantity."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.abreast import side_by_side
from eqdisc.data.tables.clock import read_times
from eqdisc.data.tables.dates import with_dates
from eqdisc.data.tables.events import with_doses
from eqdisc.data.tables.long import by_quantity
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.stacking import joined, part, stacked, without
from eqdisc.data.tables.table import Options, Roles, Table, check_names, folded, listed, quoted
from eqdisc.data.tables.wells import by_well
from eqdisc.errors import InputError

_SAME_CYCLE = 0.25  # of a step


def reshaped(table: Table, roles: Roles, options: Options) -> tuple[Table, Roles]:
    """The table in that shape, and the roles that are left to be given in it."""
    blocks = [table, *table.blocks]
    ignored = {folded(name) for name in roles.ignore}
    known = {folded(name) for block in blocks for name in block.columns}
    blocks = [without(block, [name for name in block.columns if folded(name) in ignored]) for block in blocks]
    if not all(block.columns for block in blocks):
        return table, roles
    shaped = [_shaped(block, roles, options) for block in blocks]
    if len(blocks) == 1 and shaped[0] is blocks[0]:
        return table, roles
    whole = shaped[0] if len(blocks) == 1 else _combined(shaped, options)
    return whole, replace(roles, ignore=[name for name in roles.ignore if folded(name) not in known])


def _shaped(table: Table, roles: Roles, options: Options) -> Table:
    steps: list[Callable[[Table, Numerals], Table]] = [with_dates]
    if roles.run != []:
        steps += [
            lambda table, numerals: side_by_side(table, roles, numerals, options),
            lambda table, numerals: by_well(table, roles, numerals, options),
        ]
    steps += [
        lambda table, numerals: with_doses(table, roles, numerals),
        lambda table, numerals: by_quantity(table, roles, numerals, options),
    ]
    named = set(map(folded, roles.named))
    for step in steps:
        new = step(table, Numerals(table, options.decimal))
        # Whoever names a column means the table as it is written.
        if new.columns and named & set(map(folded, table.columns)) <= set(map(folded, new.columns)):
            table = new
    if table.headings and roles.run != [] and not any(above for above, _ in table.headings.values()):
        check_names(table.source, [title for _, title in table.headings.values()])
    return table


def _combined(blocks: list[Table], options: Options) -> Table:
    """Blocks of the same columns are runs. Blocks of other columns hold further quantities of the same runs."""
    first = blocks[0]
    if all(block.columns.keys() == first.columns.keys() for block in blocks):
        labels = [block.title for block in blocks]
        if not all(labels) or len(set(labels)) < len(labels):
            labels = [str(k + 1) for k in range(len(blocks))]
        whole = stacked(dict(zip(labels, blocks, strict=True)), "block")
        whole.notes.append(f"Took the {len(blocks)} blocks as runs.")
        return whole
    clocks = [max(block.columns, key=names.time_rank) for block in blocks]
    units = {names.time_unit(name, block.units.get(name, "")) for name, block in zip(clocks, blocks, strict=True)}
    if len(units) > 1 or any(block.labels != first.labels for block in blocks):
        lines = ", ".join(str(block.lines[0]) for block in blocks)
        raise InputError(
            f"{first.source}: the blocks from {first.row_word}s {lines} differ in their runs or units of time. "
            "Save each as a file."
        )
    keys, seen, parts, notes = [clocks[0], *first.labels], set(), [], []
    for k, (block, clock) in enumerate(zip(blocks, clocks, strict=True)):
        own = [name for name in block.columns if name not in (clock, *first.labels)]
        called = {
            f"{block.title or k + 1}: {name}" if name in seen else name: name
            for name in own
            if name not in seen or name not in block.aside
        }
        seen |= set(own)
        one = part(block, {clocks[0]: clock} | {name: name for name in first.labels} | called)
        if k and (lag := _lag(first, one, clocks[0], options)):
            one.columns[clocks[0]] = first.columns[clocks[0]]
            notes.append(
                f"Gave {quoted(block.title or str(k + 1))} the first block's times, up to {lag:.0%} of a step off."
            )
        parts.append(one)
    whole = joined(parts, keys)
    whole.notes += [f"Joined the blocks {listed(b.title or str(k + 1) for k, b in enumerate(blocks))}.", *notes]
    return whole


def _lag(first: Table, other: Table, clock: str, options: Options) -> float:
    """By what share of a step the times of `other` differ, if they are readings of the same cycles; else 0."""
    if len(first.lines) != len(other.lines):
        return 0
    a, b = (
        read_times(replace(table, notes=[]), [clock], Numerals(table, options.decimal), options)
        for table in (first, other)
    )
    steps = np.diff(a.values)
    if not (steps > 0).any():
        return 0
    lag = float(np.abs(b.values + float(b.origin - a.origin) - a.values).max() / np.median(steps[steps > 0]))
    return lag if lag < _SAME_CYCLE else 0
