"""What the stages are made of: fit again, estimate the noise again, choose the terms again."""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.estimate import marginal, residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Problem
from eqdisc.measurement.noise import Family
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.train.task import Task

_FEW = 3  # terms


def refit(
    task: Task,
    candidate: Candidate,
    problem: Problem,
    *,
    tolerance: float = 0.3,
    steps: int = 15,
    accuracy: float = thresholds.MESH_TOLERANCE,
) -> Candidate:
    """The candidate fitted to a changed problem, on a mesh that suits it; unchanged if that fails."""
    field = candidate.fit.field
    problem, x = problem.refined(field, candidate.fit.x, accuracy)
    fit = minimise(problem, field, x, steps=steps, tolerance=tolerance, constrain=task.constrain)
    return replace(candidate, fit=fit) if fit else candidate


def with_fitted_noise(task: Task, fit: Fit, *, shaped: bool = True) -> Problem:
    problem, samples = fit.problem, fit.problem.samples
    if task.weighted and problem.diffusion is None:
        problem = residuals.with_fitted_noise(fit, shaped=shaped)
    if (
        (stated := samples.counted * Family.POISSON + samples.lognormal * Family.LOGNORMAL) > problem.noise.family
    ).any():
        problem = residuals.with_families(problem, fit, np.maximum(stated, problem.noise.family))
    if problem.is_random and (other := Fit.if_finite(problem, fit.field, fit.x, step=fit.step)):
        problem = marginal.with_fitted_variances(other)
    return problem


def is_short(candidate: Candidate) -> bool:
    """Whether the record is too short to be thinned to independent residuals."""
    return candidate.fit.problem.length <= thresholds.EFFECTIVE_SIZE_IF_INEXACT


def with_effective_size(candidate: Candidate) -> Candidate:
    """The candidate with its residuals counted at their effective sample size, if they are correlated.

    A term must then explain a fair share of them. Otherwise every small flaw of a long and precise record would be
    worth one more.
    """
    problem = candidate.fit.problem
    long = problem.length > thresholds.EFFECTIVE_SIZE_IF_CORRELATED
    correlated = long and (problem.noise.memory.any() or residuals.is_structured(candidate.fit, 0.1))
    return candidate.counting(problem.length / thresholds.EFFECTIVE_SIZE_IF_CORRELATED if correlated else 1.0)


def wants_many_terms(candidate: Candidate, tier: int = 2) -> bool:
    """Whether a long record would, with every residual counted, still take many more terms."""
    if not candidate.library or candidate.fit.problem.length <= thresholds.EFFECTIVE_SIZE_IF_CORRELATED:
        return False
    size = len(candidate.support)
    wanted = Search(candidate.counting(1.0), tier=tier).screen().proposals(2)[0].support
    return len(wanted) > size + max(_FEW, size // 3)


def climb(candidate: Candidate, tier: int = 2) -> Candidate:
    """Choose the terms again, if there are any to choose."""
    if not candidate.library:
        return candidate
    candidate = with_effective_size(candidate)
    if candidate.composed:
        return candidate
    if candidate.fit.problem.exact:
        return Search(candidate, tier=tier).climb()
    candidate = Search(candidate, tier=tier).climb(rounds=2)
    if residuals.is_structured(candidate.fit, 0.1) or wants_many_terms(candidate, tier):
        return (
            Search(candidate.counting(candidate.fit.problem.length / thresholds.EFFECTIVE_SIZE_IF_INEXACT), tier=tier)
            .climb(3)
            .counting(1.0)
        )
    return Search(candidate.counting(1.0), tier=tier).climb()
