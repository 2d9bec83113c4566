"""Smooth curves through the samples, from which training starts."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg.lapack import dpbtrf, dpbtrs

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array

_STRENGTHS = np.logspace(-2, 11, 21)
_ENOUGH, _STRETCH = 20_000, 2500  # samples, to choose a strength


def smooth(samples: Samples) -> tuple[Array, Array]:
    """Whittaker-smooth each state, at the strength with the highest marginal likelihood.

    Returns:
        The smoothed values, and the residuals scaled to the size of the noise. Both are (n, dim), NaN where missing.
    """
    values, residual = samples.y.copy(), np.full_like(samples.y, np.nan)
    piece = np.cumsum(samples.first)
    for k in np.flatnonzero(samples.measured):
        rows = samples.seen[:, k]
        t, y = samples.axis[rows], (samples.y[rows, k] - samples.y[rows, k].mean()) / samples.scale[k]
        t, one, means, moment = _averaged(t, y)
        left, deviation = _whittaker(t, means, piece[rows][one])
        if len(t) < len(y):  # replicates show the noise directly
            left, deviation = (
                left[moment] + y - means[moment],
                np.sqrt(np.sum((y - means[moment]) ** 2) / (len(y) - len(t))),
            )
        values[rows, k] -= left * samples.scale[k]
        size = np.sqrt(np.mean(left**2))
        residual[rows, k] = samples.scale[k] * deviation * (left / size if size > 0 else 1.0)
    return values, residual


def _averaged(t: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct times, the first sample and the mean of `y` at each, and each sample's place among them."""
    new = np.diff(t, prepend=-np.inf) > 0
    moment = np.cumsum(new) - 1
    return t[new], np.flatnonzero(new), np.bincount(moment, y) / np.bincount(moment), moment


def _whittaker(t: Array, y: Array, piece: Array) -> tuple[Array, float]:
    """What smoothing removes from `y`, and the standard deviation of the noise."""
    order = min(3, int(np.bincount(piece).max()) - 1)
    if order < 2:  # nothing tells noise from motion; the fit itself will
        return np.zeros_like(y), 0.01
    strengths, stretch = _STRENGTHS, np.arange(len(y)) // _STRETCH
    if (every := len(y) // _ENOUGH) > 1:  # the strength is chosen on evenly spread stretches
        some = stretch % every == 0
        likeliest = _smoothed(t[some], y[some], (piece + stretch)[some], order, strengths)[2]
        strengths = strengths[strengths <= likeliest][[0, -1]]  # with the weakest, in case that one fails on the rest
    return _smoothed(t, y, piece, order, strengths)[:2]


def _smoothed(t: Array, y: Array, piece: Array, order: int, strengths: Iterable[float]) -> tuple[Array, float, float]:
    """The same for a penalty on differences of this `order`, and the likeliest of the `strengths`."""
    # Row i of the difference operator: the divided difference over samples i ... i + order.
    rows, near = np.flatnonzero(piece[order:] == piece[:-order]), range(order + 1)
    stencil = np.array([1 / math.prod(t[rows + j] - t[rows + k] for k in near if k != j) for j in near])
    stencil /= np.median(np.abs(stencil[0]))
    band = np.zeros((order + 1, len(rows)), order="F")
    for lag in range(min(order + 1, len(rows))):
        end = len(rows) - lag
        overlap = np.einsum("ji,ji->i", stencil[lag:, :end], stencil[: order + 1 - lag, lag:])
        band[lag, :end] = overlap * (rows[lag:] - rows[:end] == lag)
    rough = sum(stencil[j] * y[rows + j] for j in near)

    best = (np.inf, np.zeros(len(rows)), 0.0, _STRENGTHS[0])
    for strength in strengths:
        factor, failed = dpbtrf(band + np.eye(order + 1, 1) / strength, lower=True, overwrite_ab=True)
        if failed:
            break
        pull = dpbtrs(factor, rough, lower=True)[0]
        variance = max(rough @ pull / len(rows), 1e-30)
        score = len(rows) * np.log(variance) + 2 * np.log(factor[0]).sum()
        if score < best[0]:
            best = (score, pull, variance, strength)
    removed = np.sum([np.bincount(rows + j, stencil[j] * best[1], len(y)) for j in near], axis=0)
    return removed, float(np.sqrt(best[2])), best[3]


class Curve:
    """A spline through `values` (n, dim), which skips NaN. A *position* is a sample's index plus a fraction."""

    def __init__(self, samples: Samples, values: Array):
        self._axis, self._pace, self._splines = samples.axis, np.r_[samples.pace, samples.pace[-1]], {}
        low, high, least = np.fmin.reduce(values), np.fmax.reduce(values), np.fmin.reduce(samples.y)
        least[samples.censored.any(axis=0)] = 0
        self._dim, self._limits = (
            values.shape[1],
            (np.fmax(1.3 * low - 0.3 * high, np.where(least > 0, least / 2, -np.inf)), 1.3 * high - 0.3 * low),
        )
        for k in np.flatnonzero(samples.measured):
            rows = ~np.isnan(values[:, k])
            axis, _, y, _ = _averaged(self._axis[rows], values[rows, k])
            if len(y) == 1:
                axis, y = np.r_[axis, axis + 1], np.r_[y, y]
            self._splines[k] = CubicSpline(axis, y)

    def at_samples(self) -> Array:
        return self(np.arange(len(self._axis)))

    def __call__(self, position: Array, derivative: int = 0) -> Array:
        """The curve or a derivative in time, (positions, dim); NaN for a hidden state."""
        where = np.interp(position, np.arange(len(self._axis)), self._axis)
        out = np.full((len(position), self._dim), np.nan)
        for k, spline in self._splines.items():
            out[:, k] = spline(where, derivative) / self._pace[position.astype(int)] ** derivative
        # Across a long gap, a spline can swing far beyond the data. An amount stays positive.
        return out if derivative else np.clip(out, *self._limits)
