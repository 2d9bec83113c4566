"""A first guess of the true curves and of the noise around them, before any model."""

from typing import NamedTuple

import numpy as np

from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.measurement.noise import PRECISION, Noise, fit_variance, outlying
from eqdisc.measurement.smoothing import Curve, smooth


class FirstGuess(NamedTuple):
    curve: Curve
    noise: Noise


def smoothed(samples: Samples) -> FirstGuess:
    """Smoothing splines, with gross outliers left out."""
    values, residual = smooth(samples)
    noise = _noise(samples, values, residual**2)
    wild = outlying(residual**2 / noise.variance / 2, samples.seen)
    # The smoother also misses fast transients and spikes. Those span several samples, or open a run.
    inside = ~(samples.first | np.roll(samples.first, -1))[:, None]
    size = np.nan_to_num(np.abs(residual))
    wild &= inside & (size > 1.5 * np.maximum(np.roll(size, 1, axis=0), np.roll(size, -1, axis=0)))
    if wild.any():
        values, left = smooth(samples.without(wild))
        values = Curve(samples, values).at_samples()
        noise = _noise(samples, values, left**2).with_outliers(wild, (samples.y - values) ** 2)
    if samples.is_censored:
        values = _within_limits(samples, Curve(samples, values).at_samples())
    return FirstGuess(Curve(samples, values), noise)


def interpolated(samples: Samples, smoothed: FirstGuess) -> FirstGuess:
    """The other extreme: the samples are right, and what the smoother took for noise is fast motion."""
    share = np.nanmin(smoothed.noise.variance.mean(axis=0) / samples.scale**2)
    variance = np.tile(max(min(share, 0.03**2), PRECISION**2) * samples.scale**2, (len(samples), 1))
    return FirstGuess(Curve(samples, _within_limits(samples, samples.y)), Noise.white(variance))


def of_map(samples: Samples) -> FirstGuess:
    """A map need not be smooth in time, so the samples are taken as they are."""
    return interpolated(samples, smoothed(samples))


def _noise(samples: Samples, values: Array, squares: Array) -> Noise:
    return Noise.white(fit_variance(samples, Curve(samples, values).at_samples(), squares, 0.5 * ~np.isnan(squares)))


def _within_limits(samples: Samples, values: Array) -> Array:
    """`values` (n, dim) with each censored one beyond its limit. Under a detection limit, an amount stays positive."""
    limits, floored = samples.limits, samples.flags == Flag.FLOOR
    below = np.fmax(np.fmin(values, limits), np.where(limits >= 0, 0, limits))
    return np.where(floored, below, np.where(samples.censored, np.fmax(values, limits), values))
