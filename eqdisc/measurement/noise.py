"""The noise model: a variance a² + b²x² for each state, perhaps for each run, with outliers and memory."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy.special import chdtrc

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.measurement import families

# No measurement is trusted beyond this share of its state's range. Without a limit, clean data would make the
# integrator's own error significant.
PRECISION = 2e-5
_MEDIAN_EFFICIENCY = 0.37  # of the median absolute residual, as an estimate of a Gaussian's scale
_BY_CHANCE = 0.05
_FEW = 30  # degrees of freedom
_PROPORTIONAL_SHARES = 1 - np.array([1, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-4, 1e-5])


class Family(IntEnum):
    GAUSSIAN = 0
    POISSON = 1
    LOGNORMAL = 2


@dataclass(frozen=True)
class Noise:
    """How far each sample may be from the truth.

    Attributes:
        variance: At every sample, measured or not, (n, dim). For a hidden state it only sets the slack's scale.
        excess: Variance added to the samples that are outliers, (n, dim).
        memory: Each state's correlation from one usual step to the next, (dim,).
        family: Each channel's distribution, as a `Family`. Unless that is Gaussian, `variance` only approximates it.
        dispersion: For counts, their variance over their mean; for log-normal noise, the variance of its logarithm.
    """

    variance: Array
    excess: Array
    memory: Array
    family: Array
    dispersion: Array

    @classmethod
    def white(cls, variance: Array) -> Noise:
        channels = variance.shape[1]
        return cls(
            variance, np.zeros_like(variance), np.zeros(channels), np.zeros(channels, dtype=int), np.ones(channels)
        )

    def standardised(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        """Each reading's deviance as a signed root, and by how much the prediction must move to change that by 1."""
        deviation = np.sqrt(self.variance)
        z = (y - predicted) / deviation
        for k in np.flatnonzero(self.family):
            root = families.poisson if self.family[k] == Family.POISSON else families.lognormal
            z[:, k], deviation[:, k] = root(y[:, k], predicted[:, k])
            z[:, k] /= np.sqrt(self.dispersion[k])
            deviation[:, k] *= np.sqrt(self.dispersion[k])
        return z, deviation

    def log_scale(self, y: Array) -> Array:
        """What a reading that is not Gaussian adds to −2 log likelihood, besides its deviance."""
        return np.log(self.dispersion * np.where(self.family == Family.POISSON, y + 0.2, y**2))

    def times(self, factors: Array | float) -> Noise:
        """The noise with each channel's variance multiplied."""
        return replace(
            self, variance=self.variance * factors, excess=self.excess * factors, dispersion=self.dispersion * factors
        )

    def with_outliers(self, wild: Array, squares: Array) -> Noise:
        """The samples marked `wild` get a variance so far above their `squares` that they no longer pull."""
        return replace(self, excess=np.where(wild, 30 * squares, 0.0))

    def levelled(self) -> Noise:
        """One variance for everything, as in unweighted least squares."""
        return Noise.white(np.where(np.isnan(self.variance), np.nan, np.nanmean(self.variance)))


def fit_variance(samples: Samples, x: Array, squares: Array, weights: Array) -> Array:
    """The variance (n, dim) of the measured states, in the simplest form that the residuals allow.

    Args:
        x: The best estimate of the true states, (n, dim).
        squares: Squared residuals, scaled so that each estimates its own variance, (n, dim).
        weights: How much of a degree of freedom each one is; 0 where there is none.
    """
    variance = np.full_like(x, np.nan)
    runs = int(samples.run.max()) + 1
    for k in np.flatnonzero(samples.measured):
        floor = (PRECISION * samples.scale[k]) ** 2
        weight, square = weights[:, k], np.where(weights[:, k] > 0, squares[:, k], 0.0) + floor
        if np.isfinite(stated := samples.errors[:, k] ** 2).any():
            stated = np.where(np.isnan(stated), np.nanmedian(stated), stated)
            variance[:, k] = stated * widening(weight @ (square / stated), weight.sum())
            continue
        if samples.counted[k]:
            stated = np.maximum(x[:, k], 0.5)
            variance[:, k] = stated * widening(weight @ (square / stated), weight.sum())
            continue
        size = x[:, k] ** 2 / (np.mean(x[:, k] ** 2) + floor)
        # In a short record, a few values near zero would set the variance near zero, and then rule the fit.
        shares = _PROPORTIONAL_SHARES[: None if weight.sum() > _FEW else 4]
        shapes = 1 + shares[:, None] * (size - 1)
        price, best = np.log(weight.sum() + 8), np.inf
        variance[:, k] = square.mean()
        for group in (np.zeros_like(samples.run), samples.run)[: 1 + (runs > 1)]:
            counts = np.bincount(group, weight)
            if counts.min() < (8 if len(counts) > 1 else 1e-6):
                continue
            for j, shape in enumerate(shapes):
                trial = (np.bincount(group, weight * square / shape) / counts)[group] * shape
                score = weight @ np.log(trial) + price * (len(counts) + (j > 0))
                if score < best:
                    best, variance[:, k] = score, np.maximum(trial, floor)
    return variance


def widening(squares: float, freedom: float) -> float:
    """The factor on a known variance: 1, unless the standardised `squares` sum to clearly more than it allows."""
    return squares / freedom if freedom > 0 and chdtrc(freedom, squares) < _BY_CHANCE else 1.0


def outlying(ratios: Array, seen: Array, caution: float = 1.0) -> Array:
    """Which of the squared, standardised residuals (n, dim) are too large to be Gaussian, judged by their median.

    Args:
        caution: A factor on the threshold. With many constants the fit follows most samples, and the median is too low.
    """
    found = np.zeros_like(seen)
    for k in np.flatnonzero(seen.sum(axis=0) >= 20):
        column = ratios[seen[:, k], k]
        typical = max(np.median(column) / 0.455, 0.05)
        # The median of few values is itself uncertain, which gives the ratio the tails of Student's t.
        freedom = _MEDIAN_EFFICIENCY * len(column)
        found[seen[:, k], k] = column > caution * typical * freedom * np.expm1((2 * np.log(len(column)) + 6) / freedom)
    return found
