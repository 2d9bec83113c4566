"""Damped Gauss-Newton for a network, under a Gaussian prior whose strengths the evidence sets (MacKay, 1992)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from eqdisc.data.trajectories import Array
from eqdisc.fields.network_field import NetworkField
from eqdisc.train.mesh import Mesh
from eqdisc.train.network_class import Fence
from eqdisc.train.problem import DivergedError, Linearisation, Problem

_ENTRIES = 2e7  # of the regression's matrix that are held at once
_FIXED = np.array([0.0, 0.25, 0.04])  # precisions of a formula's constants, and of the hidden and the output biases
_NO_STEP = np.zeros(0)


def groups(field: NetworkField) -> Array:
    """Which parameters share a precision: after the fixed ones, those from each variable, and two for each output."""
    reads, outputs = len(field.inner) - 1, np.arange(len(field.outer))[:, None]
    inner = np.repeat(np.r_[3 + np.arange(reads), 1], field.width)
    first = 3 + reads + 2 * outputs
    outer = np.hstack([first.repeat(field.width, axis=1), (first + 1).repeat(reads, axis=1), 2 + 0 * outputs])
    return np.r_[np.zeros(len(field.known.parameters), dtype=int), inner, outer.ravel()]


def first_precision(field: NetworkField) -> Array:
    reads = len(field.inner) - 1
    return np.r_[_FIXED, np.full(reads, reads / 2), np.ones(2 * len(field.outer))]


@dataclass(frozen=True)
class Estimate:
    """A network, its nodes `x`, the `precision` of each group of its weights, and the damping of its next step."""

    problem: Problem
    field: NetworkField
    x: Array
    precision: Array
    damping: float = 10.0

    @cached_property
    def fit(self) -> Linearisation:
        return Linearisation(self.problem, self.field, self.x, free=False)

    @cached_property
    def prior(self) -> Array:
        """The precision of each parameter."""
        return self.precision[groups(self.field)]

    def settled(self) -> "Estimate":
        """With the nodes moved towards the best for this field."""
        move = self.fit.nodes(_NO_STEP) - self.x
        for length in (1, 0.25):
            moved = replace(self, x=self.x + length * move)
            if moved.rss < 1.5 * self.rss:
                return moved
        return self

    @property
    def rss(self) -> float:
        try:
            return self.fit.rss
        except DivergedError:
            return np.inf


class Posterior:
    """The normal equations at an estimate, and Laplace's approximation around it.

    Attributes:
        variance: That of a whitened residual.
        used: For each parameter, how far the data and not the prior determine it, from 0 to 1.
        score: An estimate of −2 log likelihood on new data, up to a constant.
    """

    def __init__(self, estimate: Estimate, fence: Fence | None = None):
        self.estimate, self.fence = estimate, fence
        problem, field, fit = estimate.problem, estimate.field, estimate.fit
        size = len(field.parameters)
        parts = int(np.ceil(estimate.x.size * size / _ENTRIES))
        self._a: Array | None = None
        if parts == 1:
            self._a = fit.whiten(field.sensitivity(fit.step.points, fit.step.transfer))
            gram, pull = self._a.T @ self._a, self._a.T @ fit.b
        else:
            gram, pull = np.zeros((size, size)), np.zeros(size)
            for rows in np.array_split(np.arange(len(problem.mesh.samples)), parts):
                part, x = _stretch(problem, estimate.x, rows[0], rows[-1])
                here = Linearisation(part, field, x)
                gram += here.a.T @ here.a
                pull += here.a.T @ here.b
        # A formula's constants have the user's units, so their own curvature is their yardstick.
        self._yardstick = np.where(estimate.prior > 0, 1.0, 1e-6 * gram.diagonal() + 1e-300)
        self.variance = fit.rss / problem.rows + problem.floor
        self._gram, self._pull = gram, pull
        self.used = 1 - estimate.prior * (self.root**2).sum(axis=0)
        self.variance *= problem.rows / max(problem.rows - self.used.sum() - _free_starts(problem), 1)
        self.variance *= problem.redundancy

    def factor(self, diagonal: Array, extra: Array | float = 0.0) -> Array:
        hessian = self._gram / self.variance + extra
        floor = 1e-13 * hessian.diagonal()
        for jitter in (1, 1e3, 1e6):
            factor, failed = dpotrf(hessian + np.diag(diagonal + jitter * floor + 1e-300), lower=True)
            if not failed:
                return factor
        raise DivergedError

    @cached_property
    def root(self) -> Array:
        """The parameters' covariance is rootᵀ @ root."""
        return dtrtri(self.factor(self.estimate.prior), lower=True)[0]

    @property
    def score(self) -> float:
        fit, used = self.estimate.fit, self.used.sum()
        rows = fit.problem.rows / fit.problem.redundancy
        return fit.deviance() + 2 * used * rows / max(rows - used - _free_starts(fit.problem) - 1, 1)

    def promised_score(self) -> float:
        """The score after a lightly damped step, to first order."""
        estimate = self.estimate
        pull = self._pull / self.variance - estimate.prior * estimate.field.parameters
        step = dpotrs(self.factor(estimate.prior + self._yardstick), pull, lower=True)[0]
        rss = max(estimate.rss - 2 * step @ self._pull + step @ self._gram @ step, 0.0)
        return self.score - estimate.fit.deviance() + estimate.fit.deviance(rss)

    def precision(self) -> Array:
        """Each group's precision, moved halfway to where the evidence is stationary."""
        estimate, group = self.estimate, groups(self.estimate.field)
        used, squares = (np.bincount(group, values) for values in (self.used, estimate.field.parameters**2))
        # One weight's worth of a unit prior keeps a group that the data do not see from drifting.
        wanted = np.sqrt(estimate.precision * (used + 0.1) / (squares + 1e-3))
        return np.r_[_FIXED, np.clip(wanted, 1e-3, 1e4)[len(_FIXED) :]]

    def stepped(self, precision: Array) -> tuple[Estimate, float]:
        """The estimate after one Levenberg-Marquardt step, and what that gained in −2 log posterior."""
        here, fence = self.estimate, self.fence
        prior, damping = precision[groups(here.field)], here.damping
        push, stiffness = fence.normal_equations(here.field) if fence else (0.0, 0.0)

        def cost(trial: Estimate) -> float:
            outside = fence.cost(trial.field) if fence else 0.0
            return trial.rss / self.variance + prior @ trial.field.parameters**2 + outside

        def after(start: Estimate, pull: Array) -> Estimate:
            step = dpotrs(factor, pull / self.variance - prior * start.field.parameters, lower=True)[0]
            return replace(start, field=start.field.moved(step))

        before = cost(here)
        for _ in range(10):
            factor = self.factor(prior + damping * self._yardstick, stiffness)
            trials = [after(here, self._pull + push * self.variance)]
            # Good networks lie along curved valleys. The same equations, solved again, lead back to the floor.
            while self._a is not None and len(trials) < 3 and trials[-1].rss < np.inf:
                again = fence.normal_equations(trials[-1].field)[0] if fence else 0.0
                trials.append(after(trials[-1], self._a.T @ trials[-1].fit.b + again * self.variance))
                if not cost(trials[-1]) < cost(trials[-2]) - 0.3 * abs(before - cost(trials[-2])):
                    break
            best = min(trials, key=cost)
            if (gain := before - cost(best)) > 0:
                return replace(best.settled(), precision=precision, damping=max(damping / 3, 1e-3)), gain
            damping *= 6
        return here, 0.0


def _free_starts(problem: Problem) -> int:
    return int(np.isnan(problem.pinned[problem.mesh.samples.first]).sum())


def _stretch(problem: Problem, x: Array, first: int, last: int) -> tuple[Problem, Array]:
    """The problem and its nodes from one sample to another."""
    mesh, noise, rows = problem.mesh, problem.noise, slice(first, last + 1)
    keep = np.zeros(len(mesh.samples), dtype=bool)
    keep[rows] = True
    part = replace(
        problem,
        mesh=Mesh(mesh.samples.take(keep), mesh.pieces[first:last]),
        noise=replace(noise, variance=noise.variance[rows], excess=noise.excess[rows]),
        pinned=problem.pinned[rows],
    )
    return part, x[mesh.at_samples[first] : mesh.at_samples[last] + 1]


def descend(posterior: Posterior, steps: int) -> Posterior:
    """Take up to `steps` steps, until they gain little beside the number of weights in use."""
    slow = 0
    for count in range(steps):
        # New units have no output yet, so the first step keeps the precisions that the old ones earned.
        estimate, gain = posterior.stepped(posterior.precision() if count else posterior.estimate.precision)
        if gain > 0:
            posterior = Posterior(estimate, posterior.fence)
        slow = slow + 1 if gain < 0.02 * posterior.used.sum() else 0
        if gain == 0 or slow == 2:
            break
    return posterior
