"""The equation in weak form, which is what the start stage fits a network to.

In each window, the samples are a polynomial for the start plus the integral of the field along the smooth curve. Their
first few orthogonal moments carry nearly all that they say about the field, and need it at only a few points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from eqdisc.data.trajectories import Array
from eqdisc.estimate.windows import padded
from eqdisc.fields.neural import NeuralField
from eqdisc.train.task import Task

_POINTS, _MOMENTS = 8, 4  # in each window
_TRAVEL, _FINE_TRAVEL = 1.7, 0.8  # how far the states move in a window, in spreads
WINDOWS, _ENTRIES = 2000, 4_000_000  # the most in use, unless they are fewer than this over the weights
_LONGEST = 2000  # samples in a window
_MOST_FINE = 200_000


@dataclass(frozen=True)
class Moments:
    """target = weights @ f(points) + noise, in each window.

    Attributes:
        points: (window, point, width).
        weights: (window, moment, point).
        target: In units of each output's gain, (window · moment, outputs).
        noise: The variance that the noise alone would leave, (outputs,).
        counts: How many of each window's rows are not padding, (window,).
        first: The sample at which each window starts, (window,).
    """

    points: Array
    weights: Array
    target: Array
    noise: Array
    counts: Array
    first: Array

    @classmethod
    def of(cls, task: Task, field: NeuralField, most: int, travel: float) -> Moments | None:
        """What is left for the network of `field` to explain. None if a state is hidden, or every run too short.

        Args:
            most: The number of windows beyond which some are left out.
        """
        samples, guess, signature = task.samples, task.smoothed, task.signature
        measured = samples.measured[: signature.dim].reshape(signature.order, -1)
        if not (measured.all(axis=1).any() and task.transition.is_flow):
            return None
        block = int(np.flatnonzero(measured.all(axis=1))[-1])  # the highest derivative that was measured
        states, order = np.arange(signature.dim).reshape(measured.shape)[block], signature.order - block
        first = _window_starts(task, travel, 2 * order + 2)
        last = np.r_[first[1:], len(samples)] - 1
        chosen = np.flatnonzero(last - first >= order)
        chosen = np.sort(np.random.default_rng(task.seed).permutation(chosen)[:most])
        if not len(chosen):
            return None
        first, last = first[chosen], last[chosen]
        rows, padding = padded(first, last)

        half = (samples.t[last] - samples.t[first])[:, None] / 2
        clock = (samples.t[rows] - samples.t[first, None]) / half - 1
        nodes = legendre.leggauss(_POINTS)[0]
        # Column j holds the coefficients of the integral of the polynomial that is 1 at node j and 0 at the others.
        integrals = legendre.legint(np.linalg.inv(legendre.legvander(nodes, _POINTS - 1)), order)
        basis = legendre.legvander(clock, len(integrals) - 1) * ~padding[..., None]
        tests = np.linalg.qr(basis[..., : order + _MOMENTS]).Q[..., order:].transpose(0, 2, 1)
        real = order + np.arange(tests.shape[1]) <= (last - first)[:, None]
        variance = guess.noise.variance[rows][..., states].mean(axis=1)
        tests *= real[..., None] / np.sqrt((variance / variance.mean(axis=0)).mean(axis=1))[:, None, None]

        y = samples.y[rows][..., states]
        doubtful = np.isnan(y) | (guess.noise.excess[rows][..., states] > 0)
        if doubtful.any():
            y = np.where(doubtful, guess.curve(rows.ravel())[:, states].reshape(y.shape), y)
        position = np.concatenate([np.interp(nodes, *pair) for pair in zip(clock, rows, strict=True)])
        before = position.astype(int)
        z = samples.points_between(before, (position - before)[:, None])[:, 0]
        z[:, : signature.dim] = task.states(guess, position)
        rule = tests @ basis @ integrals * half[..., None] ** order
        known = field.known.rates(z)[:, field.driven].reshape(len(first), _POINTS, -1)
        target = (tests @ y - rule @ known).reshape(-1, len(states)) / field.gain
        if not np.isfinite(target).all():
            return None
        noise = variance.mean(axis=0) / field.gain**2
        return cls(z.reshape(len(first), _POINTS, -1), rule, target, noise, real.sum(axis=1), first)

    def __getitem__(self, kept: Array) -> Moments:
        """The windows that are `kept`, (window,); or all, if that would leave none."""
        if not kept.any():
            return self
        target = self.target.reshape(len(kept), -1, len(self.noise))[kept].reshape(-1, len(self.noise))
        return Moments(self.points[kept], self.weights[kept], target, self.noise, self.counts[kept], self.first[kept])

    @cached_property
    def rows(self) -> int:
        return int(self.counts.sum())

    def squares(self, field: NeuralField) -> Array:
        """The mean square that a `field` leaves in each output, (outputs,)."""
        own = (field.rates(self.z) - field.known.rates(self.z))[:, field.driven] / field.gain
        return ((self.target - self.of_values(own)) ** 2).sum(axis=0) / self.rows

    @property
    def z(self) -> Array:
        """All the points, (window · point, width)."""
        return self.points.reshape(-1, self.points.shape[2])

    def of_values(self, values: Array) -> Array:
        """The rows (window · moment, columns) that `values` (window · point, columns) at the points give."""
        return (self.weights @ values.reshape(*self.points.shape[:2], -1)).reshape(len(self.target), -1)


def _window_starts(task: Task, travel: float, fewest: int) -> Array:
    """Each stretch cut into windows of at least `fewest` samples, in which the states move about equally far."""
    samples = task.stretches
    x = task.states(task.smoothed, np.arange(len(samples), dtype=float))
    moves = np.sqrt(np.mean((np.diff(x, axis=0, prepend=x[:1]) / (x.std(axis=0) + 1e-300)) ** 2, axis=1)) / travel
    moves, piece = (
        np.clip(moves * ~samples.first, 1 / np.clip(len(x) / 300, 24, _LONGEST), 1 / fewest),
        np.cumsum(samples.first) - 1,
    )
    totals = np.bincount(piece, moves)
    done = (np.cumsum(moves) - moves - (np.cumsum(totals) - totals)[piece]) * (np.ceil(totals) / totals)[piece]
    return np.flatnonzero(samples.first | (np.diff(np.floor(done + 1e-6), prepend=0) > 0))


def weak_form(task: Task, field: NeuralField, *, fine: bool = False) -> Moments | None:
    """The windows that are not held out. `fine` ones are shorter and more, for a network that can follow detail."""
    if (key := ("weak form", task.samples.inputs.rules, fine)) not in task.made:
        most = max(WINDOWS, _ENTRIES // len(field.parameters))
        moments = Moments.of(task, field, *((_MOST_FINE, _FINE_TRAVEL) if fine else (most, _TRAVEL)))
        task.made[key] = moments and moments[~task.held_out[moments.first]]
    return task.made[key]
