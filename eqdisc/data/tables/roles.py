"""Which column of a table is the time, which label the runs, and which are states and inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import SECONDS, Times, is_date, is_moment, read_times, with_partner
from eqdisc.data.tables.counters import flags, is_counter
from eqdisc.data.tables.labels import (
    Runs,
    between_breaks,
    can_label,
    check_are_runs,
    first_fall,
    label_columns,
    labelled,
    may_label,
    named_runs,
    without_slips,
)
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.readings import error_columns, readings, without_copies
from eqdisc.data.tables.stacking import filled, taken
from eqdisc.data.tables.table import Options, Roles, Sampling, Table, listed, quoted
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

_ROUNDED = 0.05  # the share by which rounding may change a step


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
    doses: list[str]


def assign(table: Table, roles: Roles, options: Options) -> Record:
    numerals, notes = Numerals(table, options.decimal), list(table.notes)
    inputs = {name: table.find(column, "inputs") for name, column in roles.inputs.items()}
    inputs |= {name: name for name in table.doses}
    states = {name: table.find(column, "states") for name, column in (roles.states or {}).items()}
    run = [table.find(column, "run") for column in roles.run or ()]
    time = [] if roles.time is None else [table.find(roles.time, "time")]
    given = {*inputs.values(), *states.values(), *run, *time, *(table.find(name, "ignore") for name in roles.ignore)}
    free = [name for name in table.columns if name not in given]

    if roles.run is None:
        run = list(dict.fromkeys([*named_runs(table, free), *table.labels]))
    runs = labelled(table, run)
    free = [name for name in free if name not in run]
    stated = None if time or roles.step else _stated_times(table, free, runs, numerals)
    if roles.step is None and stated is None:
        time = with_partner(table, time[0] if time else _time_column(table, free, runs, numerals), free)
        times = read_times(table, time, numerals, options)
        if (order := _better_order(table, times, runs, notes)) is not None:
            return assign(replace(taken(table, order), notes=notes, unordered=False), roles, options)
        free = [name for name in free if name not in time]
        if roles.run is None and first_fall(times, runs) is not None:
            run += label_columns(table, free, run, times, numerals)
            runs = labelled(table, run)
            runs = runs if run else between_breaks(table, times)
        runs = without_slips(table, runs, times)
        others = [name for name in free if name not in run and roles.run is None]
        _check_order(table, time[-1], times, runs, lambda: may_label(table, others, run, times))
        table.notes += [f"Time is {' with '.join(map(quoted, time))}.", *_clock_changes(table, time[-1], times, runs)]
    else:
        used = (*table.columns, *states, *inputs)
        time = [next((name for name in ("t", "time", "elapsed time") if name not in used), "time from step")]
        runs = without_slips(table, runs, None)
        sampling, counter = stated or (Sampling(0, roles.step or 1, "", 0), None)
        times = Times(np.zeros(len(table.lines)), unit=sampling.unit)
        for rows in runs.values():
            counts = numerals.values(counter)[rows] if counter else np.arange(len(rows))
            times.values[rows] = sampling.start + sampling.step * (counts - counts[0])
        free = [name for name in free if name != counter]
        source = f", as {table.row_word} {sampling.line} says. Set step= if that is wrong" if stated else ""
        table.notes.append(f"Time advances by {sampling.step:g} in each row{source}.")
    if run:
        table.notes.append(f"{listed(run)} labels {len(runs):,} run(s).")
    free = [name for name in free if name not in run]
    bars = error_columns(table, free, free if roles.states is None else list(states.values()), numerals)
    if roles.states is None:
        free = [name for name in free if name not in bars.values()]
        states = {name: name for name in free if name in roles.counts or _is_state(table, name, times, numerals)}
        if found := flags(table, [name for name in states if name not in roles.counts], numerals):
            table.notes.append(f"Left out {listed(found)}, as flags or counters. Name them in states= to keep them.")
            states = {name: name for name in states if name not in found}
    if not states:
        raise InputError(
            f"{table.source}: no column of numbers is left as a state, among {listed(table.columns)}. "
            "Give the time and at least one state; set separator= if the cells were not split."
        )
    if roles.run is None and roles.states is None and len(states) == 1 and not inputs:
        check_are_runs(table, run, next(iter(states)), times, numerals)
    x, u = readings(table, states, bars, numerals), {name: numerals.values(column) for name, column in inputs.items()}
    runs = without_copies(table, runs, times, [*x.values.values(), *u.values()])
    return Record(table.source, time[0], times, runs, x.values, u, table.notes, x.errors, x.censored, list(table.doses))


def _stated_times(table: Table, free: list[str], runs: Runs, numerals: Numerals) -> tuple[Sampling, str | None] | None:
    """The sampling that the settings state, and any column that counts its steps; unless a column may be the time."""
    if table.sampling is None:
        return None
    present = [name for name in free if filled(table.columns[name]).any()]
    if not present or any(names.time_rank(name) >= 2 or is_moment(str(table.columns[name][0])) for name in present):
        return None
    counter = None
    for name in present:
        unit = table.units.get(name, "")
        if numerals.is_text(name) or first_fall(Times(numerals.readings(name)[0]), runs) is not None:
            continue
        if (names.is_counter_name(name) or names.is_counter_name(unit) or name in table.unnamed) and is_counter(
            table, name
        ):
            counter = counter or name
        elif names.hints_at_time(name, unit) or (
            (name == free[0] or (free[0] in present and _is_even(np.diff(numerals.readings(name)[0]))))
            and not names.has_other_unit(name, unit)
        ):
            return None
    return table.sampling, counter


def _better_order(table: Table, times: Times, runs: Runs, notes: list[str]) -> np.ndarray | None:
    """The rows by time if they were joined in no order, and backwards if the newest is first."""
    if first_fall(times, runs, ties=True) is None:
        return None
    if table.unordered and not (times.kind == "clock" and np.ptp(times.values) > SECONDS["day"] / 2):
        return np.argsort(times.values, kind="stable")
    steps = np.concatenate([np.diff(times.values[rows]) for rows in runs.values()])
    if (steps < 0).sum() < max(2, 3 * int((steps > 0).sum())):
        return None
    notes.append("Time falls from row to row, so the rows were read from the last to the first.")
    return np.arange(len(table.lines))[::-1]


def _time_column(table: Table, free: list[str], runs: Runs, numerals: Numerals) -> str:
    """By name; else the first column of dates; else the only one that rises in even steps, as no measurement does."""
    named = max(free, key=names.time_rank, default="")
    if names.time_rank(named) >= 3:
        return named
    dated = [name for name in free if is_moment(str(table.columns[name][0]))]
    if dated or names.time_rank(named) == 2:
        return dated[0] if dated else named
    numeric = [name for name in free if not numerals.is_text(name)]
    labellings = [runs, *(labelled(table, [name]) for name in free if name not in numeric and can_label(table, name))]
    steps = {
        name: np.concatenate([np.diff(numerals.values(name)[rows]) for rows in way.values()])
        for name in numeric
        for way in reversed(labellings)
        if first_fall(Times(numerals.values(name)), way) is None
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
        if even[:1] == numeric[:1] and not (len(even) > 1 and is_counter(table, even[0]))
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


def _check_order(table: Table, name: str, times: Times, runs: Runs, may_be_runs: Callable[[], bool]) -> None:
    """Rows of one time are replicates, unless they may be other runs, or a clock too coarse for its samples."""
    if (fall := first_fall(times, runs)) is None:
        return
    if (times.kind == "number" or is_date(str(table.columns[name][0]))) and not may_be_runs():
        fall = first_fall(times, runs, ties=True)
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
    elif is_counter(table, name):
        reason = "numbers the rows"
    elif name in table.aside:
        reason = table.aside[name]
    elif name in table.unnamed:
        reason = "has no name"
    elif names.is_second_time(name, beside_dates=times.kind == "date") or (
        names.mentions_time(name) and np.array_equal(numerals.readings(name)[0], times.values)
    ):
        reason = "is a second time column"
    else:
        return True
    table.notes.append(f"Left out column {quoted(name)}, which {reason}.")
    return False
