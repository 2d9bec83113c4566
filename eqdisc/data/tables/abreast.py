"""Runs, or channels with their own clocks, that stand side by side."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import is_moment
from eqdisc.data.tables.numerals import Numerals, is_number
from eqdisc.data.tables.stacking import filled, joined, part, stacked
from eqdisc.data.tables.table import Table, folded, listed

_TOKEN = re.compile(r"[^\W\d_]+|\d+|.")
_EDGES = " _.:,-#|/"


def side_by_side(table: Table, numerals: Numerals) -> Table:
    """The table with one column of times, and its runs one under another."""
    return _with_own_clocks(table, numerals) or _with_one_clock(table, numerals) or table


def _title(table: Table, name: str) -> str:
    return table.headings.get(name, ("", name))[1]


def _is_clock(table: Table, name: str, numerals: Numerals) -> bool:
    cells = table.columns[name][filled(table.columns[name])]
    if len(cells) < 2 or is_moment(str(cells[0])):
        return len(cells) > 1
    if cells.dtype.kind == "T" and not all(map(is_number, cells.tolist())):
        return False
    values = numerals.values(name)
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps >= 0).all() and steps.any())


def _shared(lists: Sequence[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def _markers(titles: Sequence[str]) -> list[str]:
    """What sets each title apart, once the words that all start and end with are taken off."""
    tokens = [_TOKEN.findall(title) for title in titles]
    start = _shared(tokens)
    end = _shared([own[start:][::-1] for own in tokens])
    return ["".join(own[start : len(own) - end]).strip(_EDGES) for own in tokens]


def _bare(title: str, marker: str) -> str:
    """A title without the mark of its run."""
    if not marker:
        return title
    if (found := names.run_mark(title)) and found.endswith(marker):
        marker = found
    before, after = (r"(?<!\d)", r"(?!\d)") if marker.isdecimal() else (r"(?<![^\W\d_])", r"(?![^\W\d_])")
    places = list(re.finditer(rf"[ _.#-]*{before}{re.escape(marker)}{after}", title))
    rest = title[: places[-1].start()] + title[places[-1].end() :] if places else title
    return re.sub(r" ?(\(\)|\[\])", "", rest).strip(_EDGES) or title


def _with_own_clocks(table: Table, numerals: Numerals) -> Table | None:
    columns = [name for name in table.columns if name not in table.unnamed]
    titles = [_title(table, name) for name in columns]
    starts = [k for k, title in enumerate(titles) if names.mentions_time(title)]
    if len(starts) < 2:
        starts = [k for k, title in enumerate(titles) if title == titles[0]]
    groups = [columns[a:b] for a, b in pairwise([*starts, len(columns)])]
    if len(groups) < 2 or min(map(len, groups)) < 2 or not all(_is_clock(table, g[0], numerals) for g in groups):
        return None
    markers = _markers([titles[k] for k in starts])
    bare = [[_bare(_title(table, name), mark) for name in group] for group, mark in zip(groups, markers, strict=True)]
    time = bare[0][0]
    if any(own[0] != time or len(set(own)) < len(own) for own in bare) or any(map(names.is_time_unit, markers)):
        return None
    if any(markers) and names.time_rank(time) < 3:
        return None
    alike = all(set(own[1:]) & set(bare[0][1:]) for own in bare)
    if not alike and any(markers) and not all(markers):
        return None
    labels = [
        next(filter(None, (table.headings.get(name, ("",))[0] for name in group)), "")
        or names.run_mark(group[0])
        or marker
        for group, marker in zip(groups, markers, strict=True)
    ]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [str(k + 1) for k in range(len(groups))]
    shared = {name: name for name in columns[: starts[0]]}
    parts: dict[str, Table] = {}
    for label, group, own in zip(labels, groups, bare, strict=True):
        rows = np.any([filled(table.columns[name]) for name in group], axis=0)
        called = own if alike else [time, *(_title(table, name) for name in group[1:])]
        parts[label] = part(table, (shared if alike or not parts else {}) | dict(zip(called, group, strict=True)), rows)
    if alike:
        return _as_runs(parts)
    whole = joined(list(parts.values()), [time])
    whole.notes.append(f"Merged {len(parts)} groups of columns that each have their own times.")
    return whole


def _with_one_clock(table: Table, numerals: Numerals) -> Table | None:
    """Columns that are named for their runs, or that stand under their runs' names and repeat for each."""
    groups: dict[str, dict[str, str]] = {}
    shared, above = {}, ""
    for k, name in enumerate(table.columns):
        heading, title = table.headings.get(name, ("", name))
        above = heading or above
        label = above or names.run_mark(title)
        if not label or (
            name == title and (names.time_rank(title) >= 2 or numerals.is_text(name) or (above and not k))
        ):
            shared[title] = name
        else:
            quantity = title if above else "value" if title == label else _bare(title, label)
            groups.setdefault(label, {})[quantity] = name
    if len(groups) < 2 or len({frozenset(map(folded, own)) for own in groups.values()}) > 1:
        return None
    if len(shared) + sum(map(len, groups.values())) < len(table.columns):
        return None
    rows = {
        label: np.any([filled(table.columns[name]) for name in own.values()], axis=0) for label, own in groups.items()
    }
    if not all(own.any() for own in rows.values()):
        return None
    whole = _as_runs({label: part(table, shared | own, rows[label]) for label, own in groups.items()})
    whole.aside = whole.aside | dict.fromkeys(shared, "belongs to no one run")
    return whole


def _as_runs(parts: dict[str, Table]) -> Table:
    whole = stacked(parts, "run")
    whole.notes.append(f"Took the columns of {listed(parts)} as runs side by side. Set run=[] if they are states.")
    return whole
