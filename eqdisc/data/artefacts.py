"""What a recorder writes in place of a reading: a code, a stale copy, or the end of its range.

Each function takes one column without its missing values, and `first`, which marks the value that starts each run.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import partial

import numpy as np
from scipy.ndimage import median_filter

from eqdisc.data.trajectories import Array, Trajectories

# −99, −999.9, 9999 and their like, and the ends of the integer types.
_CODE = re.compile(r"-99+(\.9+)?|9999+(\.9+)?|999?\.9+|-12[78]|-?3276[78]|65535|-?214748364[78]|4294967295")
_ABRUPT = 5.0  # times the 90th percentile of a column's steps
_REMOTE = 3.0  # times the range of the other values: this far from them, any repeated value is a code
_ABSURD = 200.0  # and a lone one this far is an outlier, or a code at the square of this
_STALE_SHARE = 0.15  # of the samples. Noise repeats at most about 4% of them between steps of several quanta.
_FEWEST = 8  # values, or stretches of equal ones, from which a column's habits can be told


class Flag(IntEnum):
    """Why a value did not count as an ordinary reading. Saved results hold these numbers."""

    USED = 0
    CODE = 1
    REPEAT = 2
    FLOOR = 3
    CEILING = 4
    OUTLIER = 5
    UNEXPLAINED = 6


def screen(column: Array, run: Array, *, censoring: bool) -> tuple[Array, Array]:
    """Each value's `Flag`, and the limit that it lies beyond if it is at a floor or a ceiling (else NaN).

    Args:
        censoring: Whether to look for a floor and a ceiling.
    """
    flags, limits = np.zeros(len(column), dtype=np.int8), np.full(len(column), np.nan)

    def remaining() -> tuple[Array, Array, Array]:
        rows = np.flatnonzero(~np.isnan(column) & (flags == Flag.USED))
        return rows, column[rows], np.diff(run[rows], prepend=-1) != 0

    for flag, find in (
        (Flag.CODE, codes),
        (Flag.CODE, _dropouts),
        (Flag.CODE, partial(_absurd, _ABSURD**2)),
        (Flag.OUTLIER, partial(_absurd, _ABSURD)),
    ):
        rows, y, first = remaining()
        flags[rows[find(y, first)]] = flag
    for flag, sign in ((Flag.FLOOR, 1), (Flag.CEILING, -1)) if censoring else ():
        rows, y, first = remaining()
        piled, limit = _floor(sign * y, first)
        flags[rows[piled]], limits[rows[piled]] = flag, sign * limit
    rows, y, first = remaining()
    flags[rows[_repeats(y, first)]] = Flag.REPEAT
    return flags, limits


def codes(y: Array, first: Array, *, customary_only: bool = False) -> Array:
    """Which values stand for "no reading": a customary code that the signal jumps to, or any remote, repeated value."""
    found = np.zeros(len(y), dtype=bool)
    levels, counts = np.unique(y, return_counts=True)
    written = levels[(np.abs(levels) >= 99) & (np.round(levels, 3) == levels)]
    likely = written[np.isin(np.abs(written) % 100 // 1, (99, 27, 28, 67, 68, 35, 47, 48, 95))]
    customary = [value for value in likely if _CODE.fullmatch(f"{value:.12g}")]
    for value in dict.fromkeys([*customary, *([] if customary_only else levels[[0, -1]][counts[[0, -1]] > 1])]):
        here, rest = y == value, ~np.isin(y, [value, *customary])
        if rest.sum() < 3:
            continue
        gap, span = np.abs(y[rest] - value).min(), np.ptp(y[rest])
        if value not in customary:
            found |= here & (gap > _REMOTE * span) & (here[1:] & here[:-1] & ~first[1:]).any() & _is_noisy(y[rest])
        elif value < 0 or (here & ~first).any():  # a run may well start from 9999
            edges = np.abs(np.diff(y))[(here[1:] != here[:-1]) & ~first[1:]]
            abrupt = len(edges) and edges.min() > _ABRUPT * _usual_step(y[rest]) and not customary_only
            found |= here & (gap > span / 2 or abrupt)
    return found


def _is_noisy(y: Array) -> bool:
    """Whether there are enough distinct values for an exact repeat to be no accident."""
    return len(np.unique(y)) >= _FEWEST


def _usual_step(y: Array) -> float:
    steps = np.abs(np.diff(y))
    return float(np.quantile(steps[steps > 0], 0.9)) if steps.any() else np.inf


def _stretches(y: Array, first: Array) -> tuple[Array, Array, Array, Array]:
    """Of each stretch of equal values: its first index, its length, and the steps into and out of it (or NaN)."""
    starts = np.flatnonzero(first | (np.diff(y, prepend=np.nan) != 0))
    into = np.where(first[starts], np.nan, np.abs(np.diff(y[starts], prepend=np.nan)))
    return starts, np.diff(starts, append=len(y)), into, np.r_[into[1:], np.nan]


def _dropouts(y: Array, first: Array) -> Array:
    """Which zeros the signal falls to from far above, as when a sensor is disconnected.

    Zeros that alternate with the lowest readings are those of a detection limit instead.
    """
    rest = y[y != 0]
    if len(rest) == len(y) or not _is_noisy(rest):
        return np.zeros(len(y), dtype=bool)
    starts, lengths, into, out = _stretches(y, first)
    fall = np.where(np.isnan(into) | (y[starts] != 0), 0, np.fmin(into, out))
    least = np.abs(rest).min() * (np.count_nonzero(fall) > 2 * first.sum())
    return np.repeat(fall > least + _ABRUPT * _usual_step(rest), lengths)


def _absurd(ratio: float, y: Array, first: Array) -> Array:
    """The lone values, like a logger's 1e20, that would set every scale if they were kept."""
    del first
    if len(y) < 20:
        return np.zeros(len(y), dtype=bool)
    trend = median_filter(y, 5, mode="mirror")
    return np.abs(y - trend) > ratio * (np.ptp(trend) or np.inf)


def _floor(y: Array, first: Array) -> tuple[Array, float]:
    """Which values are piled up at the column's least, and the level under which their true readings lay.

    A pile at 0 may hold all that was under a detection limit, which is at most the least of the other values.
    """
    levels, counts = np.unique(y, return_counts=True)
    none, piled = (np.zeros(len(y), dtype=bool), np.nan), y == levels[0]
    run = np.cumsum(first) - 1
    piled &= ~first | np.r_[piled[1:], False]  # a lone first value was set, not read
    piled &= (np.bincount(run, piled) < np.bincount(run))[run]  # and so was a run at rest
    if len(levels) < _FEWEST or piled.sum() < 2:
        return none
    gap, quantum = levels[1] - levels[0], np.diff(levels[1:]).min()
    if levels[0] == 0:
        return piled, gap / 2 if np.isclose(gap, quantum) else gap
    # Rounding also piles values up, at a plateau or a turning point, but then at the next levels too.
    abrupt = piled.sum() > 4 * counts[1:4].max() and counts[1:4].mean() < 2 and (piled[1:] & piled[:-1]).any()
    return (piled, levels[0]) if abrupt else none


def _repeats(y: Array, first: Array) -> Array:
    """Which values copy the one before, in a channel that is read less often than the rows are written.

    Rounding repeats values too, but only where the signal moves by a quantum or two, and in stretches of any length.
    """
    starts, lengths, into, out = _stretches(y, first)
    found = np.zeros(len(y), dtype=bool)
    if len(starts) < _FEWEST or len(starts) == len(y) or not _is_noisy(y):
        return found
    stale = np.fmin(into, out) > 3 * np.diff(np.unique(y)).min()
    inner = lengths[~np.isnan(into + out)]
    regular = len(inner) >= _FEWEST and np.gcd.reduce(inner) > 1 and np.nanmax(into) > 1.5 * np.nanmin(into)
    if regular or ((lengths - 1) @ stale > _STALE_SHARE * len(y) and (stale & (lengths > 1)).sum() >= _FEWEST / 2):
        found[:] = True
        found[starts] = False
    return found


def without_input_codes(data: Trajectories, inputs: Sequence[str]) -> Trajectories:
    """The data with each code among the `inputs` made a missing value. Inputs may well jump, so few qualify."""
    columns, changed = {name: data.column(name) for name in (*data.names, *data.input_names)}, False
    for name in (name for name in inputs if name not in data.doses):
        u, ends = np.concatenate(columns[name]), np.cumsum([len(t) for t in data.t])[:-1]
        known = np.flatnonzero(~np.isnan(u))
        found = known[codes(u[known], np.isin(known, [0, *ends]), customary_only=True)]
        u[found] = np.nan
        if len(found) and not any(np.isnan(run).all() for run in np.split(u, ends)):
            columns[name], changed = np.split(u, ends), True
    if not changed:
        return data
    x = [np.column_stack(run) for run in zip(*(columns[name] for name in data.names), strict=True)]
    return data.replaced(x=x, inputs={name: columns[name] for name in data.input_names})
