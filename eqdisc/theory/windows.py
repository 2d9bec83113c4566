"""What short stretches of noisy samples prove about the true curves, given a noise bound η and a Lipschitz constant."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.theory.hypotheses import nonnegative, positive

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Steps:
    """Every pair of consecutive complete samples that are less than 2/L apart, run after run.

    Attributes:
        before, after: The two samples, (step, dim).
        h: The time between them, (step,).
        stretches: The lengths of the unbroken sequences of steps.
    """

    before: Array
    after: Array
    h: Array
    stretches: Indices
    noise_bound: float
    lipschitz: float

    @classmethod
    def of(cls, data: Trajectories, *, noise_bound: float, lipschitz: float) -> Steps:
        nonnegative("A certificate", noise_bound=noise_bound)
        positive("A certificate", lipschitz=lipschitz)
        if noise_bound == np.inf:
            raise InputError("A certificate assumes bounded noise, but noise_bound = inf.")
        if data.input_names:
            raise InputError(
                f"A certificate assumes an equation without inputs, but the data have {', '.join(data.input_names)}."
            )
        t, y = np.concatenate(data.t), np.concatenate(data.x)
        run = np.repeat(np.arange(len(data)), [len(times) for times in data.t])
        complete = np.isfinite(y).all(axis=1)
        t, y, run = t[complete], y[complete], run[complete]
        h, within = np.diff(t), np.diff(run) == 0
        if not within.any():
            raise InputError("A certificate needs a run in which every state is measured twice, and there is none.")
        kept = np.flatnonzero(within & (h > 0) & (lipschitz * h < 2))
        if not len(kept):
            raise InputError(
                f"A certificate assumes lipschitz × time step < 2, but the shortest step is {h[within].min():.3g} and "
                f"lipschitz = {lipschitz:.3g}. Sample more often."
            )
        breaks = np.flatnonzero(np.diff(kept) > 1) + 1
        stretches = np.diff([0, *breaks, len(kept)])
        return cls(y[kept], y[kept + 1], h[kept], stretches, float(noise_bound), float(lipschitz))

    def speed(self, lipschitz: float | Array | None = None) -> Array:
        """V: a bound on ‖x'‖ during each step. `lipschitz` may give a smaller constant that holds near each step."""
        L = self.lipschitz if lipschitz is None else lipschitz
        chords = np.linalg.norm(self.after - self.before, axis=1)
        return (chords + 2 * self.noise_bound) / (self.h * (1 - L * self.h / 2))


class Windows:
    """Runs of consecutive steps. Window w holds `count[w]` steps, from step `first[w]` on.

    Attributes:
        duration: τ, (window,).
        slope, slope_noise: s, the chord's velocity, (window, dim), and ν, the most that noise adds to it.
        mean, variance: m and σ², the mean position and the spread of the polyline through the samples.
        stray: p, a bound on the rms distance between that polyline and the true curve.
        offset: For any ‖J‖ <= L, a bound on the noise in s plus J times the gap between their mean positions.
            It is less than ν + L·p.
    """

    def __init__(self, steps: Steps, first: Indices, count: Indices):
        self.steps, self.first, self.count = steps, first, count
        # Summed member by member: differences of prefix sums would lose the small σ² of a short window.
        self._offsets = np.cumsum(count) - count
        self._members = np.repeat(first - self._offsets, count) + np.arange(count.sum())
        h, eta = steps.h, steps.noise_bound
        middles, chords = (steps.before + steps.after) / 2, steps.after - steps.before

        self.duration = self.total(h)
        self.slope = (steps.after[first + count - 1] - steps.before[first]) / self.duration[:, None]
        self.slope_noise = 2 * eta / self.duration
        self.mean = self.total(h[:, None] * middles) / self.duration[:, None]
        apart = ((middles[self._members] - np.repeat(self.mean, count, axis=0)) ** 2).sum(axis=1)
        between = np.add.reduceat(h[self._members] * apart, self._offsets)
        self.variance = (between + self.total(h * (chords**2).sum(axis=1) / 12)) / self.duration
        sag = steps.lipschitz * steps.speed() * h**2
        self.stray = eta + np.sqrt(self.total(h * sag**2 / 120) / self.duration)
        # The mean weighs x'' most in mid-step, where the speed is nearer to the chord's than V allows for.
        bow = self.total(h * sag * (1 - steps.lipschitz * h / 5) / 12) / self.duration
        # The end samples' noise enters as (I/τ ± end·J)·w. By the parallelogram law it cannot be worst in both.
        end, L = np.minimum(h[first], h[first + count - 1]) / (2 * self.duration), steps.lipschitz
        self.offset = np.hypot(self.slope_noise, 2 * end * L * eta) + L * ((1 - 2 * end) * eta + bow)

    @classmethod
    def of(cls, steps: Steps, *, fine: bool = False) -> Windows:
        """Windows of 1, 2, 4, ... steps that overlap by half. `fine` adds lengths 3, 6, 12, ... and flush ends."""
        longest = int(steps.stretches.max())
        lengths = [base << k for base in ((1, 3) if fine else (1,)) for k in range(longest.bit_length())]
        size = np.repeat(steps.stretches, steps.stretches)
        place = np.arange(len(size)) - np.repeat(np.cumsum(steps.stretches) - steps.stretches, steps.stretches)
        firsts = [
            np.flatnonzero(((place % max(1, w // 2) == 0) & (place + w <= size)) | (fine & (place + w == size)))
            for w in lengths
        ]
        return cls(steps, np.concatenate(firsts), np.repeat(lengths, [len(first) for first in firsts]))

    def __len__(self) -> int:
        return len(self.first)

    def total(self, values: Array) -> Array:
        """The sum over each window of `values`, (step, ...)."""
        return np.add.reduceat(values[self._members], self._offsets, axis=0)

    def floor(self, which: Indices, *, sharp: bool) -> Array:
        """ν + L·p, or with `sharp` the `offset`: the part of a window's cost that is the same wherever it is used."""
        return self.offset[which] if sharp else self.slope_noise[which] + self.steps.lipschitz * self.stray[which]

    def reach(self, z: Array, which: Indices) -> Array:
        """R: a bound on the rms distance from each point z (point, dim) to the curves of its windows (point, k)."""
        offsets = self.mean[which] - z[:, None]
        return np.sqrt(np.einsum("nkd,nkd->nk", offsets, offsets) + self.variance[which]) + self.stray[which]
