"""Continuation in the slack: the stages that take a first fit to one that follows the data over long horizons."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from eqdisc import thresholds
from eqdisc.errors import FitError
from eqdisc.estimate import residuals
from eqdisc.estimate.optimiser import minimise
from eqdisc.parallel import mapped
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.train.refit import climb, refit, with_effective_size, with_fitted_noise
from eqdisc.train.start import start
from eqdisc.train.state import State, ranked
from eqdisc.train.task import Task


def lower_slack(task: Task, state: State, *, slack: float, keep: int, renoise: bool) -> State:
    """Lower the slack, and choose the terms again."""

    def one(candidate: Candidate) -> Candidate:
        problem = with_fitted_noise(task, candidate.fit) if renoise else candidate.fit.problem
        return climb(refit(task, candidate, replace(problem, slack=min(slack, problem.slack))))

    return ranked(mapped(one, state.candidates, threads=state.best.fit.suits_threads), keep)


def update_noise(task: Task, state: State) -> State:
    """Estimate the noise once more. The terms are chosen again only if that changes it."""

    def one(candidate: Candidate) -> Candidate:
        before, problem = candidate.fit.problem.noise, with_fitted_noise(task, candidate.fit)
        ratio = (problem.noise.variance + problem.noise.excess) / (before.variance + before.excess)
        candidate = refit(task, candidate, problem)
        return (
            climb(candidate) if ratio.max() > thresholds.WEIGHT_SHIFT * ratio.min() else with_effective_size(candidate)
        )

    return ranked(mapped(one, state.candidates, threads=state.best.fit.suits_threads), len(state.candidates))


def try_move(task: Task, state: State, *, move: Callable[[Search], Candidate]) -> State:
    """Try a move that reaches models which the usual screen cannot see."""
    best = state.best
    if not best.library or best.composed or len(best.support) < 2:
        return state
    other = move(Search(with_effective_size(best)))
    return State((best if other.support == best.support else climb(other),))


CONTINUATION: list[Callable[[Task, State], State]] = [
    partial(lower_slack, slack=thresholds.MIDDLE, keep=4, renoise=False),
    partial(lower_slack, slack=thresholds.FIRM, keep=3, renoise=True),
    update_noise,
    partial(try_move, move=Search.add_fast_decay),
    partial(try_move, move=Search.tune_inner_constants),
]


def restart(task: Task, state: State) -> State:
    """If the fit leaves much unexplained, the smoother may have taken fast motion for noise: start again without it."""
    best = state.best
    coarse = np.nanmax(task.excerpt.smoothed.noise.variance.mean(axis=0) / task.samples.scale**2) > 0.12**2
    rough = best.library is not None and (best.fit.problem.noise.excess > 0).mean() > 0.01
    close = best.fit.problem.length > 1000 and np.nanmax(residuals.relative_error(best.fit)) < 0.02
    if best.library is None and not residuals.is_structured(best.fit):  # a formula has had many starts already
        return state
    if task.model.is_open and task.samples.u.size and not (coarse or rough):  # other structures are the likelier cure
        return state
    if (
        close
        or best.composed
        or not (coarse or rough or (residuals.is_structured(best.fit) and best.fit.problem.floor < 1e-3))
    ):
        return state
    try:
        other = from_the_start(task, "interpolated")
    except FitError:
        return state
    redundancy = with_effective_size(best).fit.problem.redundancy
    return min(state, other, key=lambda attempt: attempt.best.counting(redundancy).score)


def from_the_start(task: Task, guess: str) -> State:
    state = start(task, State(), guess)
    for step in CONTINUATION:
        state = step(task, state)
    return state


def use_all_data(task: Task, state: State) -> State:
    """Refit on all the data what was found on an excerpt."""
    best = state.best
    if task.excerpt is task:
        return state
    problem, x = task.problem(task.guess(best.guess), task.mesh(), best.fit.problem.scale, thresholds.MIDDLE)
    problem, x = problem.refined(best.fit.field, x, thresholds.MESH_TOLERANCE)
    fit = minimise(problem, best.fit.field, x, steps=3, constrain=task.constrain)
    if fit is None:
        raise FitError("The model found on an excerpt is not finite on all the data. Leave out the runs that differ.")
    return State((refit(task, replace(best, fit=fit), replace(with_fitted_noise(task, fit), slack=thresholds.FIRM)),))


def review_outliers(task: Task, state: State) -> State:
    """Judge the outliers again, since some were set aside by a model that has since improved."""
    best = state.best
    if not best.fit.problem.noise.excess.any():
        return state
    best = refit(task, best, with_fitted_noise(task, best.fit))
    return replace(state, candidates=(best, *state.candidates[1:]))
