"""All runs laid end to end, which is how training sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import median_filter

from eqdisc.data.trajectories import Array, Trajectories

_DECADES = 30.0  # the ratio of the longest usual step to the shortest
_GAP, _BESIDE = 5, 8  # usual steps in a gap, and samples on either side of it
_LOST = 2.0  # how far a state may move in a gap, in units of its variation
_ABSURD = 200.0  # times the range of the other values


@dataclass(frozen=True)
class Samples:
    """One row for each sample.

    Attributes:
        t: Times, (n,).
        y: Measurements, (n, dim); NaN where missing, and throughout for a hidden state.
        u: Inputs, (n, inputs).
        run: The index of each sample's run, (n,).
        first: Whether a trajectory starts here, (n,): a run, or a piece that was cut from one.
        hold: Whether inputs hold their value until the next sample. If not, they are interpolated.
        whole: Whether these are all the samples, and not an excerpt.
    """

    t: Array
    y: Array
    u: Array
    run: Array
    first: Array
    hold: bool
    whole: bool = True

    @classmethod
    def of(cls, data: Trajectories, states: Sequence[str], inputs: Sequence[str]) -> Self:
        measured = [name for name in states if name in (*data.names, *data.input_names)]
        data = data.select(measured, inputs)
        run = np.repeat(np.arange(len(data)), [len(t) for t in data.t])
        y = np.full((len(run), len(states)), np.nan)
        y[:, [states.index(name) for name in measured]] = np.vstack(data.x)
        first = np.diff(run, prepend=-1) != 0
        for column in y.T:
            column[_absurd(column)] = np.nan
        return cls(np.concatenate(data.t), y, np.vstack(data.u), run, first, data.between == "hold")

    def __len__(self) -> int:
        return len(self.t)

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)

    @cached_property
    def measured(self) -> Array:
        """Whether each state has any measurement, (dim,)."""
        return self.seen.sum(axis=0) > 0

    @cached_property
    def h(self) -> Array:
        """The time to the next sample, (n - 1,); 0 where that starts a new trajectory."""
        return np.where(self.first[1:], 0.0, np.diff(self.t))

    @cached_property
    def step(self) -> float:
        """The usual time between samples."""
        return float(np.median(self.h[self.h > 0]))

    @cached_property
    def pace(self) -> Array:
        """The usual step around each interval, (n - 1,). It varies only where sampling spans decades of time."""
        real = np.flatnonzero(self.h > 0)
        local = median_filter(self.h[real], 7, mode="nearest")
        if local.max() < _DECADES * local.min():
            return np.full(len(self.h), self.step)
        return np.interp(np.arange(len(self.h)), real, local)

    @cached_property
    def axis(self) -> Array:
        """The time in usual steps, (n,), with the trajectories far apart."""
        return np.r_[0, np.cumsum(np.where(self.first[1:], 1e3, self.h / self.pace))]

    @cached_property
    def place(self) -> Array:
        """Each sample's index within its trajectory, (n,)."""
        index = np.arange(len(self))
        return index - np.maximum.accumulate(np.where(self.first, index, 0))

    @cached_property
    def longest(self) -> int:
        """The most samples in one trajectory."""
        return int(np.diff(np.flatnonzero(np.r_[self.first, True])).max())

    @cached_property
    def scale(self) -> Array:
        """How much each state varies, or its size if it does not, (dim,); NaN for a hidden state."""
        scale = np.full(self.y.shape[1], np.nan)
        y = self.y[:, self.measured]
        spread, size = np.nanstd(y, axis=0), np.nanmax(np.abs(y), axis=0)
        scale[self.measured] = np.where(spread > 1e-13 * size, spread, np.where(size > 0, size, 1.0))
        return scale

    def without(self, values: Array) -> Self:
        """The samples with the marked `values` (n, dim) missing."""
        return replace(self, y=np.where(values, np.nan, self.y))

    def cut_at_gaps(self) -> Self:
        """The samples with a new trajectory after each gap in which the states move too far to be interpolated."""
        rows = np.flatnonzero(self.seen.any(axis=1))
        first, axis = self.first.copy(), self.axis[rows]
        steps, y = np.diff(axis), self.y[rows][:, self.measured] / self.scale[self.measured]
        for i in 1 + np.flatnonzero(steps > _GAP * np.median(steps)):
            sides = slice(i - _BESIDE, i), slice(i, i + _BESIDE)
            if (
                _BESIDE <= i <= len(rows) - _BESIDE
                and not first[rows[i - _BESIDE] + 1 : rows[i + _BESIDE - 1] + 1].any()
            ):
                speeds = [(np.fmax.reduce(y[side]) - np.fmin.reduce(y[side])) / np.ptp(axis[side]) for side in sides]
                first[rows[i]] = (np.array(speeds) * steps[i - 1] > _LOST).any()
        return replace(self, first=first)

    def take(self, keep: Array, cuts: Array | None = None) -> Self:
        """The samples where `keep` is true, with a new trajectory starting at each of the `cuts` (a mask)."""
        piece = np.cumsum(self.first if cuts is None else self.first | cuts)[keep]
        first = np.diff(piece, prepend=-1) != 0
        return replace(
            self, t=self.t[keep], y=self.y[keep], u=self.u[keep], run=self.run[keep], first=first, whole=False
        )


def _absurd(column: Array) -> Array:
    """The lone values, like a logger's 1e20 for "no reading", that would set every scale if they were kept."""
    rows = np.flatnonzero(~np.isnan(column))
    if len(rows) < 20:
        return rows[:0]
    trend = median_filter(column[rows], 5, mode="mirror")
    gaps = np.abs(column[rows] - trend)
    return rows[gaps > _ABSURD * (np.ptp(trend) or np.inf)]
