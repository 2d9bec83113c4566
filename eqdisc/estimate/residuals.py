"""What the residuals of a fit say: about the noise, and about what the model leaves out."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from eqdisc import thresholds
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Problem
from eqdisc.measurement import censoring
from eqdisc.measurement.noise import PRECISION, Family, fit_variance, outlying, widening
from eqdisc.parallel import mapped


def with_fitted_noise(fit: Fit, *, shaped: bool = True) -> Problem:
    """The problem with its noise model fitted to the residuals.

    Args:
        shaped: Whether the variance may grow with the state.
    """
    problem = fit.problem
    samples, x, gaps = problem.samples, fit.predicted, np.nan_to_num(fit.gaps)
    squares, weights = fit.leave_one_out()
    overfit = 1 + fit.size / max(weights.sum() - fit.size, 1)
    squares *= overfit
    if samples.censored.any():
        z, deviation = problem.beyond_limits(fit.predicted)
        ratios, weights[samples.censored] = censoring.evidence_of_variance(z)
        squares[samples.censored] = ratios * deviation**2
    wild, size = problem.noise.excess > 0, x if shaped else np.ones_like(x)
    variance = fit_variance(samples, size, squares, weights * ~wild)
    if problem.noise.family.any():
        problem, variance = _with_dispersions(fit, squares, weights * ~wild, variance)
    found = outlying(
        squares / np.where(problem.noise.family, fit.problem.noise.variance, variance),
        samples.seen & ~samples.counted,
        overfit**4,
    )
    if found.any():  # a stretch that the model misses is no outlier
        found &= np.abs(median_filter(gaps, size=(5, 1), mode="mirror")) < 0.4 * np.abs(gaps)
    if (found != wild).any():
        variance = np.where(problem.noise.family, variance, fit_variance(samples, size, squares, weights * ~found))
    problem = problem.with_noise(
        replace(problem.noise, variance=variance).with_outliers(found, np.maximum(gaps**2, squares * ~wild))
    )
    return replace(
        problem, censored_rows=round(np.sum(censoring.signed_root(problem.beyond_limits(fit.predicted)[0])[0] ** 2))
    )


def with_families(problem: Problem, fit: Fit, family: Array) -> Problem:
    """The `problem` with each channel's noise of this `Family`, and a first estimate of any log-normal spread."""
    noise, y = problem.noise, problem.samples.y
    variance, dispersion = noise.variance.copy(), noise.dispersion.copy()
    for k in np.flatnonzero((family == Family.LOGNORMAL) & (noise.family != family)):
        median = np.fmax(fit.predicted[:, k], np.nanmin(y[:, k]))
        dispersion[k] = np.nanmean(np.log(y[:, k] / median) ** 2) + PRECISION**2
        variance[:, k] = dispersion[k] * median**2
    excess = noise.excess * (family == noise.family)
    return replace(
        problem, noise=replace(noise, variance=variance, excess=excess, family=family, dispersion=dispersion)
    )


def _with_dispersions(fit: Fit, squares: Array, weights: Array, variance: Array) -> tuple[Problem, Array]:
    """The problem with the dispersion of each channel that is not Gaussian, and the `variance` that stands for it."""
    noise, variance, dispersion = fit.problem.noise, variance.copy(), fit.problem.noise.dispersion.copy()
    for k in np.flatnonzero(noise.family):
        mean, weight = np.nan_to_num(fit.predicted[:, k]), weights[:, k]
        if noise.family[k] == Family.POISSON:
            # Pearson's statistic, where enough is expected for it to be near χ².
            telling = weight * (mean > 0.5)
            pearson = np.sum(np.nan_to_num(fit.gaps[:, k]) ** 2 / np.maximum(mean, 0.5) * (telling > 0))
            dispersion[k] = widening(pearson, telling.sum() - fit.size / fit.problem.samples.measured.sum())
            variance[:, k] = dispersion[k] * np.maximum(mean, 0.5)
        else:
            dispersion[k] *= weight @ (squares[:, k] / noise.variance[:, k]) / weight.sum() + PRECISION**2
            variance[:, k] = dispersion[k] * np.maximum(mean, np.nanmin(fit.problem.samples.y[:, k])) ** 2
    return replace(fit.problem, noise=replace(noise, dispersion=dispersion)), variance


def innovations(fit: Fit) -> Array:
    """Each sample's error when forecast from those before it, in units of its deviation: (samples, dim), or NaN."""
    samples = fit.problem.samples
    out = fit.by_sample(fit.b)
    # The score of a censored value makes up for the bias of the values that just passed the limit.
    # Well beyond the limit it is next to 0, and counting it would overstate the evidence of a correlation.
    z = fit.problem.beyond_limits(fit.predicted)[0]
    out[samples.censored] *= np.where(z < 1.5, censoring.signed_root(z)[1], np.nan)
    out[samples.first] = np.nan
    return out


def correlation(samples: Samples, residual: Array, lags: int = 1) -> tuple[Array, Array]:
    """Each state's mean autocorrelation over the first `lags`, and that in units of its standard error. Both (dim,)."""
    rho, z, piece = np.zeros(residual.shape[1]), np.zeros(residual.shape[1]), np.cumsum(samples.first)
    for k, column in enumerate(residual.T):
        kept = ~np.isnan(column)
        r, run = column[kept], piece[kept]
        pairs = np.concatenate([(r[lag:] * r[:-lag])[run[lag:] == run[:-lag]] for lag in range(1, lags + 1)])
        if len(pairs) and r.any():
            rho[k] = pairs.mean() / np.mean(r**2)
            z[k] = rho[k] * np.sqrt(len(pairs))
    return rho, z


def structure(fit: Fit, least: float = 0.03) -> Array:
    """For each state, how far its residuals are from independent, in standard errors.

    It is 0 where they are negligible, or where their correlation is below `least`.
    """
    samples, errors = fit.problem.samples, innovations(fit)
    rho, z = np.max([correlation(samples, errors, lags) for lags in (1, 6)], axis=0)
    size = np.sqrt(np.mean(np.nan_to_num(errors) ** 2 * fit.problem.noise.variance, axis=0)) / fit.problem.channel_scale
    return np.where((size > PRECISION) & (rho > least), z, 0.0)


def is_structured(fit: Fit, least: float = 0.03) -> bool:
    z = structure(fit, least)
    # A short record can hardly reach the usual bar, and fitting biases its correlation low.
    bar = thresholds.CORRELATED_IF_SHORT if fit.problem.length < thresholds.SHORT_RECORD else thresholds.CORRELATED
    return bool(z.max() > thresholds.CORRELATED or z.sum() / np.sqrt(fit.problem.samples.measured.sum()) > bar)


def relative_error(fit: Fit) -> Array:
    """Each channel's rms distance from the fitted curves, as a share of its variation; NaN for a hidden state."""
    gaps = fit.kept_gaps
    return (
        np.sqrt(np.nansum(gaps**2, axis=0) / np.maximum(np.isfinite(gaps).sum(axis=0), 1)) / fit.problem.samples.scale
    )


def with_memory(fit: Fit) -> Problem:
    """The problem with noise that is correlated in time as the residuals are."""
    problem, samples = fit.problem, fit.problem.samples
    rho = correlation(samples, fit.kept_gaps / np.sqrt(problem.noise.variance))[0]
    counts = np.maximum(samples.seen.sum(axis=0), 1)
    # Fitting takes the slowest part out of the residuals, which biases their correlation low.
    rho += (1 + 3 * rho) * (samples.first.sum() + fit.size / len(rho)) / counts * (rho > 0.1)
    memory = np.clip(rho, 0, 0.99) ** (counts / len(samples))
    return replace(problem, noise=replace(problem.noise, memory=memory))


def held_out(fit: Fit, folds: int) -> Array:
    """The mean squared error on each of `folds` stretches, in noise units, if the parameters had not been fitted to it.

    Each stretch is forecast with the parameters that the others give, to first order.
    """
    norms = np.sqrt(fit.gram.diagonal()[:-1]) + 1e-300
    gram = fit.gram[:-1, :-1] / norms / norms[:, None] + (1e-6 if fit.field.prior() else 1e-10) * np.eye(fit.size)

    def error(fold: tuple[Array, Array]) -> float:
        rows, target = fold[0] / norms, fold[1]
        step = np.linalg.solve(gram - rows.T @ rows, fit.gram[-1, :-1] / norms - rows.T @ target)
        return float(np.mean((target - rows @ step) ** 2))

    parts = zip(*(np.array_split(part, min(folds, len(fit.b))) for part in (fit.a, fit.b)), strict=True)
    return np.array(mapped(error, parts, threads=fit.is_large))
