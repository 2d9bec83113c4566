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

_DECADES = 30.0  # the ratio of the longest usual step to the shortest
_GAP, _BESIDE = 5, 8  # usual steps in a gap, and samples on either side of it
_LOST = 2.0  # how far a state may move in a gap, in units of its variation


@dataclass(frozen=True)
class Samples:
    """One row for each sample.

    Attributes:
        t: Times, (n,).
        y: Measurements, (n, dim); NaN where missing, and throughout for a hidden state.
        flags: Why a value that was given is missing from `y`, as a `Flag`, (n, dim).
        limits: For a censored value, the level that it is known to lie beyond, (n, dim); NaN elsewhere.
        run: The index of each sample's run, (n,).
        first: Whether a trajectory starts here, (n,): a run, or a piece that was cut from one.
        whole: Whether these are all the samples, and not an excerpt.
    """

    t: Array
    y: Array
    flags: Array
    limits: Array
    inputs: Inputs
    run: Array
    first: Array
    whole: bool = True

    @classmethod
    def of(cls, data: Trajectories, states: Sequence[str], inputs: Sequence[str]) -> Self:
        measured = [name for name in states if name in (*data.names, *data.input_names)]
        data = data.select(measured, inputs)
        run = np.repeat(np.arange(len(data)), [len(t) for t in data.t])
        y = np.full((len(run), len(states)), np.nan)
        y[:, [states.index(name) for name in measured]] = np.vstack(data.x)
        first = np.diff(run, prepend=-1) != 0
        t, flags, limits = np.concatenate(data.t), np.zeros(y.shape, dtype=np.int8), np.full_like(y, np.nan)
        return cls(t, y, flags, limits, Inputs.of(t, np.vstack(data.u), data.rules(inputs), first), run, first)

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows, of which the first starts a trajectory."""
        arrays = {name: getattr(self, name)[rows] for name in ("t", "y", "flags", "limits", "inputs", "run")}
        return replace(self, **arrays, first=np.r_[True, self.first[rows][1:]])

    @property
    def u(self) -> Array:
        """The inputs at the samples, (n, inputs)."""
        return self.inputs.values

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)

    @cached_property
    def censored(self) -> Array:
        return ~np.isnan(self.limits)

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

    def screened(self, *, censoring: bool) -> Self:
        """The samples without the artefacts of their recording."""
        flags, limits = self.flags.copy(), self.limits.copy()
        for k in np.flatnonzero(self.measured):
            flags[:, k], limits[:, k] = screen(self.y[:, k], self.run, censoring=censoring)
        return replace(self.without(flags != Flag.USED), flags=flags, limits=limits)

    def following(self, data: Trajectories, inputs: Sequence[str]) -> Self:
        """The same rows with the `inputs` of `data`, which differ from theirs only between samples."""
        whole = Samples.of(data, [name for name in data.names if name not in inputs], inputs)
        rows = (whole.run + 1j * whole.t).searchsorted(self.run + 1j * self.t)
        return replace(self, inputs=whole.inputs[rows])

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
        return replace(self[keep], first=first, whole=False)
