"""Which rows belong to which run."""

import re
from itertools import combinations, pairwise, product

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import Times
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.table import Table, folded, listed, quoted, tidy
from eqdisc.errors import InputError

Runs = dict[str, np.ndarray]
_COMBINED = 6  # columns of text that are tried together as labels


def named_runs(table: Table, free: list[str]) -> list[str]:
    """Columns named like run labels, but for an empty one and one that differs on every row."""
    return [
        name
        for name in free
        if names.is_run_name(name)
        and not all(is_missing(str(cell)) for cell in table.columns[name])
        and not len(set(table.columns[name].tolist())) == len(table.lines) > 1
    ]


def labelled(table: Table, columns: list[str]) -> Runs:
    """The rows of each run, in order of first appearance. Runs may be interleaved."""
    if not columns:
        return {"": np.arange(len(table.lines))}
    rows: dict[str, list[int]] = {}
    for row, labels in enumerate(zip(*(_labels(table, name) for name in columns), strict=True)):
        rows.setdefault(" / ".join(labels), []).append(row)
    return {label: np.array(found) for label, found in rows.items()}


def _labels(table: Table, name: str) -> list[str]:
    cells = table.columns[name].tolist()
    if table.columns[name].dtype.kind != "T":
        cells = [str(cell) for cell in cells]
    # 1, 1.0 and 1.00e+00 are one label, but 1.1 and 1.10 are two.
    labels = {cell: re.sub(r"^(\d+)[.,]0+(e\+00)?$", r"\1", tidy(cell)) for cell in dict.fromkeys(cells)}
    for cell, label in labels.items():
        if label in ("", "nan"):
            raise InputError(
                f"{table.place(cells.index(cell), name)}: the run's label is missing. "
                "Label every row, or leave the column out with ignore=."
            )
    return [labels[cell] for cell in cells]


def can_label(table: Table, name: str) -> bool:
    labels = {tidy(str(cell)) for cell in set(table.columns[name].tolist())}
    return "" not in labels and 2 * len(labels) <= len(table.lines)


def label_columns(table: Table, free: list[str], run: list[str], times: Times, numerals: Numerals) -> list[str]:
    """The fewest columns of text, if there are any, that split the rows into runs whose times increase."""
    texts = [name for name in free if numerals.is_text(name) and can_label(table, name)]
    ways = [*combinations(texts, 1), *(way for n in (2, 3) for way in combinations(texts[:_COMBINED], n))]
    # Runs may have replicates, if time falls without the label and so shows that there are several.
    falls = first_fall(times, labelled(table, run), ties=True) is not None
    for ties, columns in product((False, True) if falls else (False,), ways):
        runs = labelled(table, [*run, *columns])
        if first_fall(times, runs, ties=ties) is None and (len(columns) == 1 or 2 * len(runs) <= len(table.lines)):
            if name := next((name for name in columns if names.quantity_rank(name) == 2), ""):
                raise InputError(
                    f"{table.source}: column {quoted(name)} seems to say which quantity each row holds, but not which "
                    f"column has the values. Leave the others out with ignore=, or set run={quoted(name)} for runs."
                )
            return list(columns)
    return []


def between_breaks(table: Table, times: Times) -> Runs:
    """A run for each stretch of rows, if time starts again after every empty line or remark and nowhere else."""
    stretches = np.split(np.arange(len(table.lines)), np.flatnonzero(np.diff(table.lines) > 1) + 1)
    runs = {str(k + 1): rows for k, rows in enumerate(stretches)}
    restarts = all(times.values[b[0]] < times.values[a[-1]] for a, b in pairwise(stretches))
    if table.unordered or len(runs) < 2 or not restarts or first_fall(times, runs) or min(map(len, stretches)) < 3:
        return labelled(table, [])
    table.notes.append(f"Time starts again after each break, so these are {len(runs):,} runs.")
    return runs


def may_label(table: Table, free: list[str], run: list[str], times: Times) -> bool:
    """Whether a column with a few values tells all the rows of one time apart, so that they may be other runs."""
    few = (name for name in free if 4 * len(set(table.columns[name].tolist())) <= len(table.lines))
    return any(
        can_label(table, name)
        and "nan" not in map(str, table.columns[name])
        and first_fall(times, labelled(table, [*run, name])) is None
        for name in few
    )


def first_fall(times: Times, runs: Runs, *, ties: bool = False) -> tuple[int, int] | None:
    """The first two successive rows of a run between which time falls, or stands still unless `ties` are allowed."""
    for rows in runs.values():
        t = times.of(rows)
        if not (rises := t[1:] >= t[:-1] if ties else t[1:] > t[:-1]).all():
            return rows[rises.argmin()], rows[rises.argmin() + 1]
    return None


def loosely(label: str) -> str:
    """A label without what a slip of the hand changes: case, and a full stop at its end."""
    return " / ".join(folded(one).rstrip(". ") for one in label.split(" / "))


def without_slips(table: Table, runs: Runs, times: Times | None) -> Runs:
    """The runs, with those merged whose labels differ by a slip. `Aa` and `aa` stay two if their times overlap."""
    spellings: dict[str, list[str]] = {}
    for label in runs:
        spellings.setdefault(loosely(label), []).append(label)
    merged = {}
    for labels in spellings.values():
        usual = max(labels, key=lambda label: len(runs[label]))
        rows = np.sort(np.concatenate([runs[label] for label in labels]))
        rare = 2 * (len(rows) - len(runs[usual])) <= len(runs[usual])
        if len(labels) > 1 and (rare if times is None else first_fall(times, {"": rows}, ties=rare) is None):
            table.notes.append(f"Took the labels {listed(labels)} as one run.")
            merged[usual] = rows
        else:
            merged |= {label: runs[label] for label in labels}
    return dict(sorted(merged.items(), key=lambda run: run[1][0]))
