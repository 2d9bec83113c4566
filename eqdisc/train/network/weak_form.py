"""The equation in weak form, which is what the start stage fits a network to.

In each window, the samples are a polynomial for the start plus the integral of the field along the smooth curve. Their
first few orthogonal moments carry nearly all that they say about the field, and need it at only a few points.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from eqdisc.data.trajectories import Array
from eqdisc.estimate.windows import even_cuts, padded
from eqdisc.fields.network import NetworkField
from eqdisc.train.task import Task

_POINTS, _MOMENTS = 8, 4  # in each window
_TRAVEL = 2.1  # the farthest that a state usually moves in a window, in units of its spread
WINDOWS, _ENTRIES = 2000, 2_000_000  # the most in use, unless they are fewer than this over the hidden weights


@dataclass(frozen=True)
class Moments:
    """target = weights @ f(points) + noise, in each window.

    Attributes:
        points: (window, point, width).
        weights: (window, moment, point).
        target: In units of each output's gain, (window · moment, outputs).
        noise: The variance that the noise alone would leave, (outputs,).
        rows: How many of the target's rows are not padding.
    """

    points: Array
    weights: Array
    target: Array
    noise: Array
    rows: int

    @classmethod
    def of(cls, task: Task, field: NetworkField, weights: int) -> "Moments | None":
        """What is left for the network of `field` to explain. None if a state is hidden, or every run too short.

        Args:
            weights: How many the hidden layer has.
        """
        samples, guess, signature = task.samples, task.smoothed, task.signature
        measured = samples.measured[: signature.dim].reshape(signature.order, -1)
        if not (measured.all(axis=1).any() and task.transition.is_flow):
            return None
        block = int(np.flatnonzero(measured.all(axis=1))[-1])  # the highest derivative that was measured
        states, order = np.arange(signature.dim).reshape(measured.shape)[block], signature.order - block
        region = task.region(guess)
        pace = np.max(region.rates / (region.points[:, : signature.dim].std(axis=0) + 1e-300)) * samples.step
        first = np.flatnonzero(even_cuts(samples, int(np.clip(_TRAVEL / pace, 2 * order + 2, 2000))))
        last = np.r_[first[1:], len(samples)] - 1
        chosen = np.flatnonzero(last - first >= order)
        chosen = np.sort(np.random.default_rng(task.seed).permutation(chosen)[: max(WINDOWS, _ENTRIES // weights)])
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
        target = (tests @ y - rule @ known).reshape(-1, len(states)) / field.frame.gain
        if not np.isfinite(target).all():
            return None
        noise = variance.mean(axis=0) / field.frame.gain**2
        return cls(z.reshape(len(first), _POINTS, -1), rule, target, noise, int(real.sum()))

    @property
    def z(self) -> Array:
        """All the points, (window · point, width)."""
        return self.points.reshape(-1, self.points.shape[2])

    def of_values(self, values: Array) -> Array:
        """The rows (window · moment, columns) that `values` (window · point, columns) at the points give."""
        return (self.weights @ values.reshape(*self.points.shape[:2], -1)).reshape(len(self.target), -1)
