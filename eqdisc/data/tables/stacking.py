"""Tables put together: one under another as runs, or beside one another as quantities."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqdisc.data.tables import names
from eqdisc.data.tables.numerals import is_missing, numeral
from eqdisc.data.tables.table import TEXT, Table, check_names, check_size


def filled(column: NDArray[Any]) -> NDArray[Any]:
    """Whether each cell holds anything."""
    if column.dtype.kind != "T":
        return np.asarray(~np.isnan(column))
    cells = column.tolist()
    gaps = {cell for cell in set(cells) if is_missing(cell)}
    return np.array([cell not in gaps for cell in cells], dtype=bool)


def blank(like: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.full(rows, "", dtype=TEXT) if like.dtype.kind == "T" else np.full(rows, np.nan)


def part(table: Table, columns: Mapping[str, str], rows: Any = slice(None)) -> Table:
    """Some rows of some columns, which are given as {new name: column}."""
    return replace(
        table,
        columns={name: table.columns[old][rows] for name, old in columns.items()},
        lines=table.lines[rows],
        own_lines={name: table.own_lines[old][rows] for name, old in columns.items() if old in table.own_lines},
        units={name: table.units[old] for name, old in columns.items() if old in table.units},
        notes=list(table.notes),
    )


def taken(table: Table, rows: Any) -> Table:
    return part(table, {name: name for name in table.columns}, rows)


def without(table: Table, columns: Sequence[str]) -> Table:
    return part(table, {name: name for name in table.columns if name not in columns})


def _end_to_end(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    mixed = len({piece.dtype.kind == "T" for piece in pieces}) > 1
    return np.concatenate([piece.astype(TEXT) for piece in pieces] if mixed else pieces)


def stacked(parts: Mapping[str, Table], label: str) -> Table:
    """The `parts` as runs, with their labels in a new column. A column that one of them lacks is empty there."""
    tables = list(parts.values())
    kinds = {name: column for table in tables for name, column in table.columns.items()}
    lengths = [len(table.lines) for table in tables]
    check_size(tables[0].source, sum(lengths), len(kinds))
    while label in kinds:
        label += " label"
    columns = {
        name: _end_to_end([table.columns.get(name, blank(like, len(table.lines))) for table in tables])
        for name, like in kinds.items()
    }
    return replace(
        tables[0],
        columns=columns | {label: np.array(np.repeat(list(parts), lengths).tolist(), dtype=TEXT)},
        lines=np.concatenate([table.lines for table in tables]),
        own_lines={},
        labels=[*tables[0].labels, label],
        headings={},
    )


def _comparable(table: Table, name: str) -> list[Any]:
    """The cells of a key. As times, 1.5 and 1.50 are one; as labels, they are two."""
    cells: list[Any] = table.columns[name].tolist()
    if table.columns[name].dtype.kind != "T" or not names.time_rank(name):
        return cells
    numbers = {cell: numeral(cell, ".") for cell in set(cells) if "," not in cell and len(cell) < 20}
    exact = {cell: Decimal(text) for cell, text in numbers.items() if text and text != "nan"}
    return [exact.get(cell, cell) for cell in cells]


def joined(parts: Sequence[Table], keys: Sequence[str]) -> Table:
    """One row for the rows of the `parts` that agree in the `keys`. Replicates are paired in their order."""
    places: dict[tuple[Any, ...], int] = {}
    targets = []
    for table in parts:
        seen: Counter[tuple[Any, ...]] = Counter()
        rows = []
        for key in zip(table.lines * 0, *(_comparable(table, name) for name in keys), strict=True):
            seen[key] += 1
            rows.append(places.setdefault((key, seen[key]), len(places)))
        targets.append(np.array(rows, dtype=int))
    others = [name for table in parts for name in table.columns if name not in keys]
    check_names(parts[0].source, others)
    check_size(parts[0].source, len(places), len(others))
    first = np.unique(np.concatenate(targets), return_index=True)[1]
    lines = np.concatenate([table.lines for table in parts])[first]
    columns = {name: _end_to_end([table.columns[name] for table in parts])[first] for name in keys}
    own_lines = {}
    for table, target in zip(parts, targets, strict=True):
        for name in (name for name in table.columns if name not in keys):
            columns[name], own_lines[name] = blank(table.columns[name], len(places)), lines.copy()
            columns[name][target], own_lines[name][target] = table.columns[name], table.lines
    return replace(
        parts[0],
        columns=columns,
        lines=lines,
        own_lines=own_lines,
        units={name: unit for table in reversed(parts) for name, unit in table.units.items()},
        aside={name: reason for table in parts for name, reason in table.aside.items()},
        headings={},
        unordered=True,
    )
