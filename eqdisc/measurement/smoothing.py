"""Smooth curves through the samples, from which training starts."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg.lapack import dpbtrf, dpbtrs

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array

_STRENGTHS = np.logspace(-2, 11, 21)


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
    # Row i of the difference operator: the divided difference over samples i ... i + order.
    rows = np.flatnonzero(piece[order:] == piece[:-order])
    near = rows[:, None] + np.arange(order + 1)
    gaps = t[near][:, :, None] - t[near][:, None, :] + np.eye(order + 1)
    stencil = 1 / gaps.prod(axis=2)
    stencil /= np.median(np.abs(stencil[:, 0]))
    band = np.zeros((order + 1, len(rows)))
    for lag in range(min(order + 1, len(rows))):
        end = len(rows) - lag
        overlap = (stencil[:end, lag:] * stencil[lag:, : order + 1 - lag]).sum(axis=1)
        band[lag, :end] = overlap * (rows[lag:] - rows[:end] == lag)
    rough = (stencil * y[near]).sum(axis=1)

    best = (np.inf, np.zeros_like(rough), 0.0)
    for strength in _STRENGTHS:
        factor, failed = dpbtrf(band + np.eye(order + 1, 1) / strength, lower=True)
        if failed:
            break
        pull = dpbtrs(factor, rough, lower=True)[0]
        variance = max(rough @ pull / len(rows), 1e-30)
        score = len(rows) * np.log(variance) + 2 * np.log(factor[0]).sum()
        if score < best[0]:
            best = (score, pull, variance)
    return np.bincount(near.ravel(), (stencil * best[1][:, None]).ravel(), len(y)), float(np.sqrt(best[2]))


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
