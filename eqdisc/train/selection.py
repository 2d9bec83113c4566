"""The last stages of a scored model: the kind of its residuals, its final terms, and the fit of whole rollouts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.errors import InputError
from eqdisc.estimate import residuals
from eqdisc.search.score import Alternative, Candidate
from eqdisc.search.search import Search
from eqdisc.train.hausdorff import minimise_hausdorff
from eqdisc.train.misspecified import fitted_for_forecasts, ranked_by_forecast, with_slack
from eqdisc.train.refit import climb, is_short, refit, wants_many_terms
from eqdisc.train.state import State
from eqdisc.train.task import Task

_LARGE = 200_000  # nodes times states


def explain_correlation(task: Task, state: State) -> State:
    """Take correlated residuals as noise with memory if that explains them, and else as the misses of the model."""
    best = other = state.best
    if best.fit.problem.is_random or not residuals.is_structured(best.fit):
        return state
    plain = task.transition.is_flow and not (task.signature.outputs or best.fit.problem.noise.family.any())
    plain &= (
        len(best.fit.x) < best.fit.problem.footprint(best.fit.field)._replace(size=2 * task.signature.dim).most_nodes
    )
    for _ in range(3 * (task.weighted and not is_short(best) and plain)):
        problem = residuals.with_memory(other.fit)
        if problem.noise.memory.max() > thresholds.LONGEST_MEMORY:
            other = best
            break
        other = refit(task, other, problem)
        other = climb(refit(task, other, residuals.with_fitted_noise(other.fit)))
        if wants_many_terms(other):
            break
    likelier = other.counting(1.0).score < best.counting(1.0).score
    if likelier and not (residuals.is_structured(other.fit) or wants_many_terms(other)):
        return State((other,))
    return State((with_slack(task, best),))


def select_terms(task: Task, state: State) -> State:
    """Choose the terms at the final slack, and keep the runners-up. For a formula, keep the fits that tie."""
    best, exact = state.best, state.best.fit.problem.exact
    if not best.library:
        best, *others = sorted([best, *_ties(task, state)], key=_convention(best))
        return State((best,), alternatives=tuple(Alternative(c.field, 0.0, 1.0) for c in others), memo=state.memo)
    slack = min(best.fit.problem.slack, 1 / best.fit.problem.samples.longest)
    frugal = exact and task.model.size is None
    search = Search(refit(task, best, replace(best.fit.problem, slack=slack)) if exact else best, frugal=frugal)
    search.climb(leaders=6 if best.fit.x.size < _LARGE else 3)
    search.survey(task.model.size)
    # The score of a short record is its whole likelihood, forecasts included.
    whole = exact or is_short(best)
    fits = [(c.score, c) for c in search.fits()] if whole else ranked_by_forecast(task, search)
    sizes = [len(c.support) for _, c in fits]
    if task.model.size not in (None, *sizes):
        raise InputError(f"No model of size {task.model.size} could be fitted. Ask for one nearer to {sizes[0]}.")
    lead, chosen = fits[0 if task.model.size is None else sizes.index(task.model.size)]
    alternatives = [
        Alternative(c.field, score - lead, np.sqrt(c.fit.rss / (chosen.fit.rss + 1e-300)))
        for i, (score, c) in enumerate(fits)
        if c is not chosen and (sizes.index(sizes[i]) == i or score < fits[0][0] + thresholds.SEARCH_MARGIN)
    ]
    return State((chosen,), alternatives=tuple(alternatives), memo=state.memo)


def _ties(task: Task, state: State) -> list[Candidate]:
    """The other fits of a formula that are as good as the best, under its noise."""
    best = state.best.fit
    formulas = (c for c in state.candidates[1:] if best.field.equations())
    others = (refit(task, c, replace(best.problem, mesh=c.fit.problem.mesh)) for c in formulas)
    return [c for c in others if c.fit.deviance() < best.deviance() + thresholds.TIE]


def _convention(best: Candidate) -> Callable[[Candidate], float]:
    """The order of tied fits. Of twins that no data could tell apart, that whose hidden states are the faster leads."""
    hidden = ~best.fit.problem.samples.measured[: best.fit.problem.dim]

    def rank(candidate: Candidate) -> float:
        if candidate is best or abs(candidate.score - best.score) > thresholds.DEVIANCE_TOLERANCE:
            return float(candidate is not best)
        rates = [
            np.abs(c.fit.field.jacobian(c.fit.points)[1].diagonal(axis1=1, axis2=2)[:, hidden]).sum()
            for c in (candidate, best)
        ]
        return -1.0 if rates[0] > 1.2 * rates[1] else 1.0

    return rank


def remove_slack(task: Task, state: State) -> State:
    """Take the slack away, so that the fit is that of whole rollouts, as far as the model can follow the data."""
    best = state.best
    if not best.fit.problem.exact:
        return replace(state, candidates=(fitted_for_forecasts(task, best),))
    limit = np.maximum(0.25, 2 * residuals.relative_error(best.fit))
    least = (0.03 if task.weighted and not best.fit.problem.least_scale else 0.001) / best.fit.problem.samples.longest
    while best.fit.problem.slack > least:
        problem = replace(best.fit.problem, slack=max(best.fit.problem.slack / 100, least))
        tolerance = 0.01 if task.weighted else 1e-5
        tighter = refit(task, best, problem, tolerance=tolerance, steps=50, accuracy=tolerance**0.5 / 30)
        if tighter is best or (residuals.relative_error(tighter.fit) > limit).any():
            break
        best = tighter
    return replace(state, candidates=(best,))


def raise_power(task: Task, state: State, *, power: float | None) -> State:
    """Lower the soft Hausdorff distance at an exponent above 2, where the residuals or the user ask for one."""
    if not task.weighted and power is None:
        return state
    fit, power = minimise_hausdorff(state.best.fit, power)
    if not np.array_equal(task.constrain(fit.field).parameters, fit.field.parameters):
        return state
    return replace(state, candidates=(replace(state.best, fit=fit),), power=power)
