"""Which rows belong to which run."""

import difflib
import re
from collections.abc import Mapping
from itertools import combinations, pairwise, product

import numpy as np

from eqdisc.data.tables import likeness, names
from eqdisc.data.tables.clock import Times
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.table import Table, folded, listed, quoted, tidy
from eqdisc.errors import InputError

Runs = dict[str, np.ndarray]
_COMBINED = 6  # columns of text that are tried together as labels
_USUAL = 4  # rows of a label, beside which a single row of a similar one is a slip
_SLIPS = 20  # single rows; more are runs of one sample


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


def check_are_runs(table: Table, run: list[str], state: str, times: Times, numerals: Numerals) -> None:
    """Beside a single column of values, a label under an unfamiliar header may as well name each row's quantity."""
    for name in run:
        if name in table.labels or names.is_group_name(name) or not numerals.is_text(name):
            continue
        labels = np.array(_labels(table, name))
        rows = max(labelled(table, [other for other in run if other != name]).values(), key=len)
        found = list(dict.fromkeys(labels[rows].tolist()))
        if len(found) < 2 or names.are_run_labels(found):
            continue
        values = numerals.readings(state)[0][:, None]
        own = [rows[labels[rows] == label] for label in found]
        curves = likeness.moving((times.of(one), values[one]) for one in own)
        # Quantities are measured together, and a header such as `count` leaves them to be named elsewhere.
        together = max(times.values[one].min() for one in own) < min(times.values[one].max() for one in own)
        alike = not names.is_measure_name(state) and (len(curves) < 2 or likeness.move_together(curves))
        if not together or alike or likeness.are_runs(curves):
            continue
        raise InputError(
            f"{table.source}: {listed(found)} in column {quoted(name)} could be runs or quantities. Set "
            f"run={run if run[1:] else name!r} for runs, or states=[{listed(found)}] for quantities."
        )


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


def mistyped(counts: Mapping[str, int]) -> dict[str, str]:
    """{a label of one row: the only usual label that it is but for a letter or two}. Numbers are never slips."""
    lone = [label for label, count in counts.items() if count == 1]
    found = {}
    for label in lone if len(lone) <= _SLIPS else ():
        usual = [other for other, count in counts.items() if count >= _USUAL and _is_slip(label, other)]
        if len(usual) == 1:
            found[label] = usual[0]
    return found


def _is_slip(typed: str, meant: str) -> bool:
    a, b = (re.findall(r"[^\W\d_]+|\d+", loosely(label)[:100]) for label in (typed, meant))
    changed = [(one, other) for one, other in zip(a, b, strict=False) if one != other]
    if not changed:
        return 0 < len(b) <= len(a) and not any(map(str.isdecimal, a[len(b) :]))  # a mark or a remark after it
    if len(a) != len(b) or len(changed) > 1:
        return False
    one, other = changed[0]
    similar = sorted(one) == sorted(other) or difflib.SequenceMatcher(None, one, other).ratio() >= 0.75
    return similar and other.isalpha() and len(other) > 2


def without_slips(table: Table, runs: Runs, times: Times | None) -> Runs:
    """The runs, with those merged whose labels differ by a slip. `Aa` and `aa` stay two if their times overlap."""
    spellings: dict[str, list[str]] = {}
    meant = {
        typed: usual
        for typed, usual in mistyped({label: len(rows) for label, rows in runs.items()}).items()
        if times is None or first_fall(times, {"": np.sort(np.r_[runs[typed], runs[usual]])}) is None
    }
    for label in runs:
        spellings.setdefault(loosely(meant.get(label, label)), []).append(label)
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
