"""Which column of a table is the time, which label the runs, and which are states and inputs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import Times, is_clock, is_date, is_moment, read_times
from eqdisc.data.tables.numerals import Numerals, is_missing
from eqdisc.data.tables.readings import error_columns, readings, without_copies
from eqdisc.data.tables.table import Options, Table, listed, quoted, tidy
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

Runs = dict[str, np.ndarray]
_LONG_COUNT = 10  # rows
_ROUNDED = 0.05  # the share by which rounding may change a step


@dataclass(frozen=True)
class Roles:
    """The roles that the user has given. `states` maps names to columns; None leaves a role to be inferred."""

    time: str | None
    step: float | None
    run: Sequence[str] | None
    states: Mapping[str, str] | None
    inputs: Mapping[str, str]
    ignore: Sequence[str]
    counts: Sequence[str] = ()


@dataclass(frozen=True)
class Record:
    """One table with its roles settled. `runs` holds the rows of each run, under the label "" if there is only one."""

    source: str
    time_name: str
    times: Times
    runs: Runs
    states: dict[str, Array]
    inputs: dict[str, Array]
    notes: list[str]
    errors: dict[str, Array]
    censored: dict[str, Array]


def assign(table: Table, roles: Roles, options: Options) -> Record:
    numerals = Numerals(table, options.decimal)
    inputs = {name: table.find(column, "inputs") for name, column in roles.inputs.items()}
    states = {name: table.find(column, "states") for name, column in (roles.states or {}).items()}
    run = [table.find(column, "run") for column in roles.run or ()]
    time = [] if roles.time is None else [table.find(roles.time, "time")]
    taken = {*inputs.values(), *states.values(), *run, *time, *(table.find(name, "ignore") for name in roles.ignore)}
    free = [name for name in table.columns if name not in taken]

    if roles.run is None:
        run = _named_runs(table, free)
    runs = _runs(table, run)
    free = [name for name in free if name not in run]
    if roles.step is None:
        time = _with_partner(table, time[0] if time else _time_column(table, free, runs, numerals), free)
        times = read_times(table, time, numerals, options)
        free = [name for name in free if name not in time]
        if roles.run is None and _first_fall(times, runs) is not None:
            run += _label_column(table, free, run, times, numerals)
            runs = _runs(table, run)
        others = [name for name in free if name not in run and roles.run is None]
        _check_order(table, time[-1], times, runs, lambda: _may_label(table, others, run, times))
        table.notes += [f"Time is {' with '.join(map(quoted, time))}.", *_clock_changes(table, time[-1], times, runs)]
    else:
        time = [next(name for name in ("t", "time", "elapsed time") if name not in (*table.columns, *states, *inputs))]
        times = Times(np.zeros(len(table.lines)))
        for rows in runs.values():
            times.values[rows] = roles.step * np.arange(len(rows))
        table.notes.append(f"Time advances by {roles.step:g} in each row.")
    if run:
        table.notes.append(f"{listed(run)} labels {len(runs):,} run(s).")
        if lone := [label for label, rows in runs.items() if len(rows) == 1]:
            table.notes.append(f"Only one row has the label {listed(lone)}. Check for a mistyped label.")
    free = [name for name in free if name not in run]
    bars = error_columns(table, free, free if roles.states is None else list(states.values()), numerals)
    if roles.states is None:
        free = [name for name in free if name not in bars.values()]
        states = {name: name for name in free if name in roles.counts or _is_state(table, name, times, numerals)}
    if not states:
        raise InputError(
            f"{table.source}: no column of numbers is left as a state, among {listed(table.columns)}. "
            "Give the time and at least one state; set separator= if the cells were not split."
        )
    x, u = readings(table, states, bars, numerals), {name: numerals.values(column) for name, column in inputs.items()}
    runs = without_copies(table, runs, times, [*x.values.values(), *u.values()])
    return Record(table.source, time[0], times, runs, x.values, u, table.notes, x.errors, x.censored)


def _named_runs(table: Table, free: list[str]) -> list[str]:
    """Columns named like run labels, but for an empty one and one that differs on every row."""
    return [
        name
        for name in free
        if names.is_run_name(name)
        and not all(is_missing(str(cell)) for cell in table.columns[name])
        and not len(set(table.columns[name].tolist())) == len(table.lines) > 1
    ]


def _runs(table: Table, columns: list[str]) -> Runs:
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


def _is_counter(table: Table, name: str) -> bool:
    """Whether a column numbers the rows: by its name and distinct whole numbers, or by many that count up in ones."""
    named = name in table.unnamed or names.is_counter_name(name) or names.is_run_name(name)
    if not (named or len(table.lines) >= _LONG_COUNT):
        return False
    cells = []
    for cell in table.columns[name]:
        cells.append(str(cell).strip().removesuffix(".0"))
        if not cells[-1].isdecimal() or not (named or cells[-1] == str(int(cells[0][:18]) + len(cells) - 1)):
            return False
    return len(set(cells)) == len(cells)


def _time_column(table: Table, free: list[str], runs: Runs, numerals: Numerals) -> str:
    """By name; else the first column of dates; else the only one that rises in even steps, as no measurement does."""
    named = max(free, key=names.time_rank, default="")
    if names.time_rank(named) >= 3:
        return named
    dated = [name for name in free if is_moment(str(table.columns[name][0]))]
    if dated or names.time_rank(named) == 2:
        return dated[0] if dated else named
    numeric = [name for name in free if not numerals.is_text(name)]
    labellings = [runs, *(_runs(table, [name]) for name in free if name not in numeric and _can_label(table, name))]
    steps = {
        name: np.concatenate([np.diff(numerals.values(name)[rows]) for rows in way.values()])
        for name in numeric
        for way in reversed(labellings)
        if _first_fall(Times(numerals.values(name)), way) is None
    }
    hinted = [name for name in steps if names.hints_at_time(name, table.units.get(name, ""))]
    even = [
        name for name in steps if _is_even(steps[name]) and not names.has_other_unit(name, table.units.get(name, ""))
    ]
    # A counter is the time only if nothing else could be.
    counted = any(names.is_counter_name(name) or name in table.unnamed for name in even) and len(steps) > 1
    found = hinted or (
        []
        if counted
        else even[:1]
        if even[:1] == numeric[:1] and not (len(even) > 1 and _is_counter(table, even[0]))
        else even
    )
    if len(found) == 1:
        reason = "its name says so" if hinted else "it rises in even steps"
        table.notes.append(f"Took {quoted(found[0])} as time, since {reason}. Set time= or step= if that is wrong.")
        return found[0]
    if len(steps) > 1:
        cause = f"any of {listed(steps)} could be"
    elif steps:
        cause = f"{listed(steps)} rises, but as a measurement might"
    else:
        cause = f"none of {listed(table.columns)} is named so or increases"
    raise InputError(
        f"{table.source}: the time column is not clear, as {cause}. Name it with time=; "
        "if there is none, give the time between rows with step=."
    )


def _is_even(steps: Array) -> bool:
    """Whether the steps are one length but for rounding, or a few of them whole multiples of it."""
    if not len(steps):
        return True
    multiples = steps / np.median(steps)
    return bool(np.abs(multiples - np.round(multiples).clip(1)).max() < _ROUNDED and np.mean(multiples < 1.5) > 0.8)


def _with_partner(table: Table, name: str, free: list[str]) -> list[str]:
    """Loggers often split a moment into a column of dates and one of clock times."""
    first = {column: str(table.columns[column][0]) for column in (name, *free)}
    dates = [column for column, cell in first.items() if is_date(cell)]
    clocks = [column for column, cell in first.items() if is_clock(cell)]
    return [dates[0], clocks[0]] if dates and clocks and name in (dates[0], clocks[0]) else [name]


def _can_label(table: Table, name: str) -> bool:
    labels = {tidy(str(cell)) for cell in set(table.columns[name].tolist())}
    return "" not in labels and 2 * len(labels) <= len(table.lines)


def _label_column(table: Table, free: list[str], run: list[str], times: Times, numerals: Numerals) -> list[str]:
    """A column of text, if there is one, that splits the rows into runs whose times increase."""
    for name in free:
        if (
            numerals.is_text(name)
            and _can_label(table, name)
            and _first_fall(times, _runs(table, [*run, name])) is None
        ):
            if names.is_variable_name(name):
                raise InputError(
                    f"{table.source}: column {quoted(name)} seems to say which quantity each row holds. "
                    f"Give each quantity its own column, or set run={quoted(name)} if these are runs."
                )
            return [name]
    return []


def _may_label(table: Table, free: list[str], run: list[str], times: Times) -> bool:
    """Whether a column with a few values tells all the rows of one time apart, so that they may be other runs."""
    few = (name for name in free if 4 * len(set(table.columns[name].tolist())) <= len(table.lines))
    return any(
        _can_label(table, name)
        and "nan" not in map(str, table.columns[name])
        and _first_fall(times, _runs(table, [*run, name])) is None
        for name in few
    )


def _first_fall(times: Times, runs: Runs, *, ties: bool = False) -> tuple[int, int] | None:
    """The first two successive rows of a run between which time falls, or stands still unless `ties` are allowed."""
    for rows in runs.values():
        t = times.of(rows)
        if not (rises := t[1:] >= t[:-1] if ties else t[1:] > t[:-1]).all():
            return rows[rises.argmin()], rows[rises.argmin() + 1]
    return None


def _check_order(table: Table, name: str, times: Times, runs: Runs, may_be_runs: Callable[[], bool]) -> None:
    """Rows of one time are replicates, unless they may be other runs, or a clock too coarse for its samples."""
    if (fall := _first_fall(times, runs)) is None:
        return
    if (times.kind == "number" or is_date(str(table.columns[name][0]))) and not may_be_runs():
        fall = _first_fall(times, runs, ties=True)
    if fall is None:
        return
    before, row = fall
    found = f"goes back from {table.cell(before, name)} to {table.cell(row, name)}"
    remedy = "Sort the rows by time"
    if times.values[before] == times.values[row]:
        found, remedy = (
            f"repeats {table.cell(row, name)}",
            "Write finer times, or set run=[] with times as numbers for replicates",
        )
    raise InputError(
        f"{table.place(row, name)}: time {found} ({table.row_word} {table.lines[before]}), but must increase. "
        f"{remedy}; if this is another run, add a column that labels the runs, or name it with run=."
    )


def _clock_changes(table: Table, name: str, times: Times, runs: Runs) -> Iterator[str]:
    for rows in runs.values() if times.changes else ():
        shifts = np.diff(times.values[rows] - times.of(rows))
        for i in np.flatnonzero(np.abs(shifts) > 60):
            yield (
                f"The clocks went {'forward' if shifts[i] > 0 else 'back'} before {table.cell(rows[i + 1], name)}, and "
                "time allows for that. Set timezone='UTC' if they did not."
            )


def _is_state(table: Table, name: str, times: Times, numerals: Numerals) -> bool:
    if numerals.is_text(name):
        numerals.check_no_units(name)
        reason = "holds text"
    elif _is_counter(table, name):
        reason = "numbers the rows"
    elif name in table.unnamed:
        reason = "has no name"
    elif names.is_second_time(name, beside_dates=times.kind == "date"):
        reason = "is a second time column"
    else:
        return True
    table.notes.append(f"Left out column {quoted(name)}, which {reason}.")
    return False
