"""The likelihood of a problem with noise in the dynamics or constants that vary, with the states integrated out.

The filter gives it by Laplace's approximation. Gauss-Newton lowers only the squared residuals, and so misses how the
parameters change the innovations' spread. A quasi-Newton method on the whole deviance removes that bias.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize

from eqdisc.data.inputs import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.measurement.noise import PRECISION
from eqdisc.parallel import mapped

_REACH = 3.0  # in the logarithm of a variance, or in standard errors, from one linearisation
_LEAST_NOISE = 30 * PRECISION  # of a channel's variation
_FAINT_SPREAD, _FAINT_NOISE = 0.05, 0.2  # the second as a share of the variance of a forecast one sample ahead
_ROUNDS = 8
_PROBE = 0.02  # the step of the second differences, in those units


class Marginal:
    """−2 log likelihood near a `fit`, as a function of one vector that is 0 there.

    Its entries change the diffusions, the variances between runs and each unknown noise; and, if the parameters are
    `free`, then those, in standard errors. Each is the logarithm of a factor on its variance plus a faint one, so that
    a variance near 0 still has a slope.
    """

    def __init__(self, fit: Fit, *, free: bool):
        problem, samples = fit.problem, fit.problem.samples
        self.fit, self.states = fit, np.flatnonzero(0 if problem.diffusion is None else problem.diffusion)
        self.channels = np.flatnonzero(samples.measured & ~samples.counted & np.isnan(samples.errors).all(axis=0))
        self.cuts = np.cumsum([len(self.states), len(fit.field.varying), len(self.channels)])
        noise, shown = problem.noise.variance.mean(axis=0), fit.by_sample(fit.spread)[:, self.channels] ** 2
        self.variances = np.r_[
            [] if problem.diffusion is None else problem.diffusion[self.states],
            [] if problem.between_runs is None else problem.between_runs,
            noise[self.channels],
        ]
        faint = np.r_[
            noise[self.states] / (samples.step * samples.longest),
            np.full(len(fit.field.varying), _FAINT_SPREAD**2),
            _FAINT_NOISE * np.nanmedian(shown, axis=0),
        ]
        least = np.r_[1e-4 * faint[: self.cuts[1]], (_LEAST_NOISE * problem.channel_scale[self.channels]) ** 2]
        self._faint, self._least = faint / self.variances, np.minimum(least / self.variances, 1)
        self.axes, self.limits = np.zeros((fit.size, 0)), fit.field.step_limits() or (-np.inf, np.inf)
        if free:  # a direction that the data hardly see is still walked in steps that the field allows
            reach = np.minimum(np.maximum(-self.limits[0], self.limits[1]), 1e100) * np.ones(len(self.axes))
            self.axes = np.linalg.inv(
                np.linalg.qr(np.vstack([fit.root[:-1, :-1], np.diag(_REACH / (reach + 1e-100))]), mode="r")
            )
        self.size = self.cuts[-1] + self.axes.shape[1]
        self.low = np.r_[np.log((self._least + self._faint) / (1 + self._faint)), np.full(self.axes.shape[1], -np.inf)]
        moves = [fit.moves(step) for step in (np.zeros(len(self.axes)), *self.axes.T)] if free else []
        self._moves = [np.array(part) for part in zip(*moves, strict=True)]

    def factors(self, vector: Array) -> Array:
        """By which each variance is multiplied."""
        return np.maximum((1 + self._faint) * np.exp(vector[: self.cuts[-1]]) - self._faint, self._least)

    def at(self, vector: Array) -> Estimate:
        fit, problem = self.fit, self.fit.problem
        noisy, between, levels, _ = np.split(self.factors(vector), self.cuts)
        factors = np.ones(len(problem.channel_scale))
        factors[self.channels] = levels
        problem = replace(problem, noise=problem.noise.times(factors))
        if problem.diffusion is not None:
            problem = replace(problem, diffusion=problem.diffusion * np.bincount(self.states, noisy, problem.dim))
        if problem.between_runs is not None:
            problem = replace(problem, between_runs=problem.between_runs * between)
        if not self._moves:
            return Estimate(problem, fit.field, fit.x)
        steps = vector[self.cuts[-1] :]
        x, effects = (np.tensordot(np.r_[1 - steps.sum(), steps], part, 1) for part in self._moves)
        field = fit.field.moved(np.clip(self.axes @ steps, *self.limits))
        return fit.at(field, (x, effects))._replace(problem=problem)

    def __call__(self, vector: Array) -> float:
        fit = Fit.if_finite(*self.at(vector), free=False, step=None if self._moves else self.fit.step)
        return fit.rss + fit.log_determinant if fit else 1e12

    def _each(self, function: Callable[[Array], float], vectors: Iterable[Array]) -> list[float]:
        return mapped(function, vectors, threads=self.fit.suits_threads)

    def lowest(self) -> tuple[Array, float]:
        """The best vector within reach, and how much it gains."""
        before = self(np.zeros(self.size))
        found = minimize(
            lambda vector: self(vector) - before, np.zeros(self.size), method="L-BFGS-B",
            bounds=[(max(end, -_REACH), _REACH) for end in self.low],
            options={"eps": 1e-5, "gtol": 0.02, "ftol": 1e-4 if self._moves else 3e-3, "maxiter": 30,
                     "workers": self._each},
        )  # fmt: skip
        return found.x, -found.fun

    def covariance(self) -> Array:
        """Of the vector, from second differences. No direction is taken as less certain than the reach allows."""
        probes, middle = _PROBE * np.eye(self.size), np.maximum(self.low + _PROBE, 0)
        here, pairs = self(middle), list(combinations(range(self.size), 2))
        ways = [*probes, *(probes[i] + probes[j] for i, j in pairs)]
        found = self._each(lambda way: self(middle + way) + self(middle - way) - 2 * here, ways)
        bends = np.diag(found[: self.size])
        for (i, j), both in zip(pairs, found[self.size :], strict=True):
            bends[i, j] = bends[j, i] = (both - bends[i, i] - bends[j, j]) / 2
        curvatures, axes = np.linalg.eigh(bends / (2 * _PROBE**2))
        return axes / np.maximum(curvatures, 0.02) @ axes.T


def with_fitted_variances(fit: Fit) -> Problem:
    """The problem with the variances that suit the fit's parameters."""
    marginal = Marginal(fit, free=False)
    return marginal.at(marginal.lowest()[0]).problem


def maximised(fit: Fit) -> Fit:
    """The fit at the parameters and variances of the highest likelihood."""
    for _ in range(_ROUNDS):
        marginal = Marginal(fit, free=True)
        vector, gain = marginal.lowest()
        settled = minimise(*marginal.at(vector), free=False, tolerance=1e-3)
        if not (settled and (better := Fit.if_finite(*settled.estimate))):
            break
        fit = better
        if gain < 0.05:
            break
    return fit


class Uncertainty(NamedTuple):
    """The parameters' covariance with its degrees of freedom, and (value, low, high) of each deviation by name."""

    covariance: Array
    freedom: float
    process_noise: dict[str, list[float]]
    spread: dict[str, list[float]]


def uncertainty(fit: Fit) -> Uncertainty:
    """With that of the variances allowed for. A variance's interval is where its profile is within 95%."""
    marginal, problem, field = Marginal(fit, free=True), fit.problem, fit.field
    whole, (known, freedom), first = marginal.covariance(), fit.covariance(), marginal.cuts[-1]
    covariance = marginal.axes @ whole[first:, first:] @ marginal.axes.T
    if (np.sqrt(known.diagonal()) > np.abs(field.parameters)).any():  # the reach, and not the data, held some
        covariance = known
    runs = int(problem.samples.first.sum())
    if field.varying:
        freedom, covariance = min(freedom, runs - 1), covariance * runs / (runs - 1)

    def deviation(j: int) -> list[float]:
        def along(shift: float) -> Array:
            vector = whole[j] / whole[j, j] * np.clip(shift, -1.5, 1.5)
            vector[j] = shift
            return vector

        def excess(shift: float) -> float:
            return marginal(along(shift)) - lowest - 3.84

        ends = [
            marginal.factors(along(brentq(excess, 0, end, xtol=0.003)))[j] if excess(end) > 0 else beyond
            for end, beyond in ((marginal.low[j], 0.0), (12.0, np.inf))
        ]
        return np.sqrt(marginal.variances[j] * np.array([1, *ends])).tolist()

    lowest, names = marginal(np.zeros(marginal.size)), np.array(field.signature.states)[marginal.states].tolist()
    found = [deviation(j) for j in range(marginal.cuts[1])]
    return Uncertainty(
        covariance,
        freedom,
        dict(zip(names, found, strict=False)),
        dict(zip(field.varying, found[len(names) :], strict=True)),
    )
