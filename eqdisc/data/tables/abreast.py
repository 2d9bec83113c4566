"""Runs, or channels with their own clocks, that stand side by side."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, takewhile

import numpy as np

from eqdisc.data.tables import likeness, names, tiers
from eqdisc.data.tables.clock import is_moment, rough_times
from eqdisc.data.tables.numerals import Numerals, is_number
from eqdisc.data.tables.stacking import filled, joined, part, stacked
from eqdisc.data.tables.table import Options, Roles, Table, folded, listed
from eqdisc.errors import InputError

GROUP = "group"
_Groups = dict[str, dict[str, str]]  # {run: {quantity: column}}
_Curves = Callable[[_Groups], list[likeness.Curve]]
_TOKEN = re.compile(r"[^\W\d_]+|\d+|.")
_EDGES = " _.:,-#|/"


def side_by_side(table: Table, roles: Roles, numerals: Numerals, options: Options) -> Table:
    """The table with one column of times, and its runs one under another."""
    if roles.names_any(name for name, (_, title) in table.headings.items() if name != title):
        return table
    label = GROUP if roles.asks_for(GROUP, table) else "run"
    curves = partial(_curves, table, roles, numerals, options)
    whole = _with_own_clocks(table, label, numerals, curves) or _with_one_clock(table, label, roles, numerals, curves)
    return whole or table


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


def _with_own_clocks(table: Table, label: str, numerals: Numerals, curves: _Curves) -> Table | None:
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
    for run, group, own in zip(labels, groups, bare, strict=True):
        rows = np.any([filled(table.columns[name]) for name in group], axis=0)
        called = own if alike else [time, *(_title(table, name) for name in group[1:])]
        parts[run] = part(table, (shared if alike or not parts else {}) | dict(zip(called, group, strict=True)), rows)
    if alike:
        # Objects that are tracked together may each get a copy of the clock.
        copied = all(np.array_equal(table.columns[group[0]], table.columns[groups[0][0]]) for group in groups)
        if copied and label != GROUP and len(bare[0]) > 2 and names.are_quantity_labels(bare[0][1:3]):
            objects = {
                run: dict(zip(b[1:], g[1:], strict=True)) for run, b, g in zip(labels, bare, groups, strict=True)
            }
            tests = (likeness.are_uncoupled, likeness.are_runs)
            if not (names.are_run_labels(labels) or any(test(curves(objects)) for test in tests)):
                raise _in_doubt(table, objects)
        return _as_runs(parts, label)
    whole = joined(list(parts.values()), [time])
    whole.notes.append(f"Merged {len(parts)} groups of columns that each have their own times.")
    return whole


def _with_one_clock(table: Table, label: str, roles: Roles, numerals: Numerals, curves: _Curves) -> Table | None:
    """Columns that are named for their runs, or that repeat for each run in a header of two rows."""
    groups: _Groups = {}
    shared, above = {}, ""
    for k, name in enumerate(table.columns):
        heading, title = table.headings.get(name, ("", name))
        above = heading or above
        mark = above or names.run_mark(title)
        if not mark or (name == title and (names.time_rank(title) >= 2 or numerals.is_text(name) or (above and not k))):
            shared[title] = name
        else:
            quantity = title if above else "value" if title == mark else _bare(title, mark)
            groups.setdefault(mark, {})[quantity] = name
    if not tiers.is_grid([(run, folded(quantity)) for run, own in groups.items() for quantity in own]):
        return None
    members = [name for own in groups.values() for name in own.values()]
    if len(shared) + len(members) < len(table.columns) or roles.names_any(members):
        return None
    if above:
        groups = _oriented(table, groups, curves, asked=label == GROUP)
    if len(groups) < 2:
        return None
    rows = {run: np.any([filled(table.columns[name]) for name in own.values()], axis=0) for run, own in groups.items()}
    if not all(own.any() for own in rows.values()):
        return None
    whole = _as_runs({run: part(table, shared | own, rows[run]) for run, own in groups.items()}, label)
    whole.aside = whole.aside | dict.fromkeys(shared, "belongs to no one run")
    return whole


def _curves(table: Table, roles: Roles, numerals: Numerals, options: Options, groups: _Groups) -> list[likeness.Curve]:
    t = rough_times(table, roles, options)
    columns = ([own[key] for key in sorted(own, key=folded)] for own in groups.values())
    measured = ([name for name in own if not numerals.is_text(name)] for own in columns)
    tables = [np.column_stack([numerals.readings(name)[0] for name in own]) for own in measured if own]
    return likeness.moving((t, x) for x in tables if x.shape == tables[0].shape)


def _oriented(table: Table, groups: _Groups, curves: _Curves, *, asked: bool) -> _Groups:
    """The columns of each run. Runs are named in the upper row of the header, unless names or values say otherwise."""
    mirrored: _Groups = {}
    spellings: dict[str, str] = {}
    for upper, own in groups.items():
        for lower, name in own.items():
            mirrored.setdefault(spellings.setdefault(folded(lower), lower), {})[upper] = name
    ways = [way for way in (groups, mirrored) if len(way) > 1]
    if named := [way for way in ways if names.are_run_labels(way)]:
        return named[0]
    ways = [way for way in ways if not names.are_quantity_labels(way)] or ways[: len(groups) > 1 or asked]
    tests = [likeness.are_runs, likeness.are_uncoupled] if min(len(groups), len(mirrored)) > 1 else [likeness.are_runs]
    for test in tests:
        if found := [way for way in ways if test(curves(way))]:
            return max(found, key=lambda way: likeness.resemblance(curves(way)))
    if not ways or asked:
        return ways[0] if ways else groups
    if len(groups) == 1 and names.is_measure_name(*groups) and not likeness.move_together(curves(mirrored)):
        return groups  # several states, under the word for what they all measure
    raise _in_doubt(table, ways[0])


def _in_doubt(table: Table, groups: _Groups) -> InputError:
    return InputError(
        f"{table.source}: the columns of {listed(groups)} could be separate runs, or parts of one system. "
        f"Set run={GROUP!r} for runs, or run=[] for one system."
    )


def _as_runs(parts: dict[str, Table], label: str) -> Table:
    whole = stacked(parts, label)
    whole.notes.append(f"Took the columns of {listed(parts)} as runs side by side.")
    return whole
