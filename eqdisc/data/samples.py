"""All runs laid end to end, which is how training sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.ndimage import median_filter

from eqdisc.data.artefacts import Flag, screen
from eqdisc.data.inputs import Inputs
from eqdisc.data.trajectories import Array, Trajectories

TIME, RUN = -2, -1  # their places in a point, after the states and the inputs
_DECADES = 30.0  # the ratio of the longest usual step to the shortest
_GAP, _BESIDE = 5, 8  # usual steps in a gap, and samples on either side of it
_LOST = 2.0  # how far a state may move in a gap, in units of its variation


@dataclass(frozen=True)
class Samples:
    """One row for each sample.

    Attributes:
        t: Times, (n,).
        y: Readings of the states and then of any outputs, (n, channels); NaN where missing, as for a hidden state.
            A value that is stated to be censored stands at its limit, until the samples are `screened`.
        dim: The number of states.
        flags: Why a value that was given is missing from `y`, as a `Flag`, (n, dim).
        limits: For a censored value, the level that it is known to lie beyond, (n, dim); NaN elsewhere.
        errors: The stated standard deviation of each reading, (n, channels); NaN where there is none.
        counted, lognormal: Whether each channel is a Poisson count, and whether its noise is stated to be log-normal.
        run: The index of each sample's run, (n,).
        first: Whether a trajectory starts here, (n,): a run, or a piece that was cut from one.
        rows: Each sample's index among all the samples, of which these may be an excerpt, (n,).
    """

    t: Array
    y: Array
    flags: Array
    limits: Array
    inputs: Inputs
    run: Array
    first: Array
    dim: int
    rows: Array
    errors: Array
    counted: Array
    lognormal: Array

    @classmethod
    def of(cls, data: Trajectories, states: Sequence[str], inputs: Sequence[str], outputs: Sequence[str] = ()) -> Self:
        columns = {*data.names, *data.input_names} - {*outputs}
        places = [k for k, name in enumerate((*states, *outputs)) if name in columns or k >= len(states)]
        measured = [(*states, *outputs)[k] for k in places]
        data = data.select(measured, inputs)
        run = np.repeat(np.arange(len(data)), [len(t) for t in data.t])
        y = np.full((len(run), len(states) + len(outputs)), np.nan)
        y[:, places] = np.vstack(data.x)
        first = np.diff(run, prepend=-1) != 0
        t, errors, sides = np.concatenate(data.t), np.full_like(y, np.nan), np.zeros(y.shape, dtype=np.int8)
        counted, lognormal = np.zeros((2, y.shape[1]), dtype=bool)
        for k, name in zip(places, measured, strict=True):
            counted[k], lognormal[k] = name in data.counts, name in data.lognormal
            for table, stated in ((errors, data.errors), (sides, data.censored)):
                if name in stated:
                    table[~np.isnan(y[:, k]), k] = np.concatenate(stated[name])[~np.isnan(y[:, k])]
        flags = np.array([Flag.USED, Flag.CEILING, Flag.FLOOR], dtype=np.int8)[sides]
        known = Inputs.of(t, np.vstack(data.u), data.rules(inputs), first)
        limits, rows = np.where(sides, y, np.nan), np.arange(len(t))
        return cls(t, y, flags, limits, known, run, first, len(states), rows, errors, counted, lognormal)

    @classmethod
    def course(cls, t: Array, inputs: Inputs, dim: int, run: int = 0) -> Self:
        """One run without readings, to be simulated."""
        nothing, rows, none = np.empty((len(t), 0)), np.arange(len(t)), np.zeros(0, dtype=bool)
        return cls(
            t, nothing, nothing, nothing, inputs, np.full(len(t), run), rows == 0, dim, rows, nothing, none, none
        )

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows, of which the first starts a trajectory."""
        arrays = {
            name: getattr(self, name)[rows] for name in ("t", "y", "flags", "limits", "errors", "inputs", "run", "rows")
        }
        return replace(self, **arrays, first=np.r_[True, self.first[rows][1:]])

    @property
    def u(self) -> Array:
        """The inputs at the samples, (n, inputs)."""
        return self.inputs.values

    def points(self, x: Array, rows: Any = slice(None)) -> Array:
        """The points (n, width) that have the states `x` (n, dim), and the inputs, times and runs of some `rows`."""
        return np.column_stack([x, self.u[rows], self.t[rows], self.run[rows]])

    def points_between(self, i: Array, fractions: Array) -> Array:
        """The points (intervals, k, width) at `fractions` (intervals, k) of the intervals `i`; their states are 0."""
        z = np.zeros((*fractions.shape, self.dim + self.u.shape[1] + 2))
        if self.u.size:
            z[..., self.dim : TIME] = self.inputs.at(i, self.h[i], fractions)
        z[..., TIME], z[..., RUN] = self.t[i, None] + fractions * self.h[i, None], self.run[i, None]
        return z

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)

    @cached_property
    def censored(self) -> Array:
        return ~np.isnan(self.limits)

    @cached_property
    def is_censored(self) -> bool:
        return bool(self.censored.any())

    @cached_property
    def measured(self) -> Array:
        """Whether each channel has any reading, (channels,)."""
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
    def clock(self) -> Array:
        """The time, (n,), counted on from one trajectory to the next."""
        return np.r_[0, np.cumsum(np.where(self.first[1:], self.h.max(initial=0) or 1.0, self.h))]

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

    def screened(self, *, censoring: bool) -> Self:
        """The samples without the artefacts of their recording."""
        flags, limits = self.flags.copy(), self.limits.copy()
        for k in np.flatnonzero(self.measured & ~self.counted):
            rows = np.flatnonzero(~self.censored[:, k])
            guess = censoring and len(rows) == len(self)
            flags[rows, k], limits[rows, k] = screen(self.y[rows, k], self.run[rows], censoring=guess)
        return replace(self.without(flags != Flag.USED), flags=flags, limits=limits)

    def following(self, data: Trajectories, inputs: Sequence[str]) -> Self:
        """The same rows with the `inputs` of `data`, which differ from theirs only between samples."""
        whole = Samples.of(data, [name for name in data.names if name not in inputs], inputs)
        return replace(self, inputs=whole.inputs[self.rows])

    def cut_at_gaps(self) -> Self:
        """The samples with a new trajectory after each gap in which the states move too far to be interpolated."""
        rows = np.flatnonzero(self.seen.any(axis=1))
        first, axis = self.first.copy(), self.axis[rows]
        steps, y = np.diff(axis), self.y[rows][:, self.measured] / self.scale[self.measured]
        for i in 1 + np.flatnonzero(steps > _GAP * np.median(steps[steps > 0] if steps.any() else 0)):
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
        return replace(self[keep], first=first)
