"""What a table says of its readings besides their values: error bars, limits and replicates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.tables import names
from eqdisc.data.tables.clock import Times
from eqdisc.data.tables.numerals import Numerals
from eqdisc.data.tables.table import Table, quoted


class Readings(NamedTuple):
    """Columns by the name of their state, as `Trajectories` takes them."""

    values: dict[str, Array]
    errors: dict[str, Array]
    censored: dict[str, Array]


def error_columns(table: Table, free: Sequence[str], measured: Sequence[str], numerals: Numerals) -> dict[str, str]:
    """{a measured column: the free one that is named as its error bar}. One with negative values is something else."""
    owners = {name: names.error_bar_of(name, measured) for name in free}
    return {
        owner: name
        for name, owner in owners.items()
        if owner and not numerals.is_text(name) and np.nanmin(np.r_[numerals.values(name), np.inf]) >= 0
    }


def readings(table: Table, states: Mapping[str, str], bars: Mapping[str, str], numerals: Numerals) -> Readings:
    found = Readings({}, {}, {})
    for name, column in states.items():
        found.values[name], sides, errors = numerals.readings(column)
        if sides is not None:
            found.censored[name] = sides
            table.notes.append(f"{np.count_nonzero(sides):,} value(s) of {quoted(column)} lie beyond a limit.")
        errors = numerals.values(bars[column]) if column in bars else errors
        if errors is None or not (errors > 0).any():
            continue
        table.notes.append(f"Read the error bars of {quoted(column)} from {quoted(bars.get(column, column))}.")
        if (~(errors > 0) & ~np.isnan(found.values[name])).any():
            table.notes.append(f"An empty error bar of {quoted(column)} counts as the median, and a 0 as the least.")
        known = errors[errors > 0]
        found.errors[name] = np.where(np.isnan(errors), np.median(known), np.where(errors == 0, known.min(), errors))
    return found


def without_copies(table: Table, runs: dict[str, Array], times: Times, columns: Sequence[Array]) -> dict[str, Array]:
    """The runs with their replicates; or without them, if each is only the row before it written again."""
    tied = {label: np.diff(times.of(rows), prepend=-np.inf) == 0 for label, rows in runs.items()}
    if not (count := sum(int(ties.sum()) for ties in tied.values())):
        return runs
    later, earlier = (np.concatenate([np.roll(runs[label], k)[tied[label]] for label in runs]) for k in (0, 1))
    if all(np.array_equal(column[later], column[earlier], equal_nan=True) for column in columns):
        table.notes.append(f"Left out {count:,} row(s) that only copy the row before.")
        return {label: rows[~tied[label]] for label, rows in runs.items()}
    table.notes.append(f"{count:,} row(s) repeat a time, and are taken as replicates.")
    return runs
