"""Choosing a model when none is exact, as with most precise measurements.

Every flaw is then significant, so the size is chosen at a small effective sample size, and by how well the model
forecasts over the longest horizon that it can follow. Weak effects that add up, like friction, show only there.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from eqdisc import thresholds
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.fields.field import Field
from eqdisc.parallel import mapped
from eqdisc.search.beam import Support
from eqdisc.search.score import Candidate
from eqdisc.search.screen import Screen
from eqdisc.search.search import Search
from eqdisc.train.refit import is_short, refit, with_fitted_noise
from eqdisc.train.task import Task

_PER_CONSTANT = 4  # residuals that count, at least
_MUCH = 4.0  # the factor by which a model should cut the squared residuals
_FAR = 5.0  # times the usual shift


def redundancy_of(fit: Fit, *, structured: bool = False) -> float:
    """How many residuals count as one: 1, unless they are correlated or known to be `structured`."""
    if not (structured or residuals.is_structured(fit)):
        return 1.0
    problem = fit.problem
    most = problem.rows / (_PER_CONSTANT * fit.size + 1)
    return max(min(problem.length / thresholds.EFFECTIVE_SIZE_IF_INEXACT, most), 1.01)


def with_redundancy(task: Task, fit: Fit, *, structured: bool = False, shaped: bool = True) -> Fit:
    """The fit with its noise estimated and, if its residuals are correlated, with fewer of them counted."""
    problem, redundancy = with_fitted_noise(task, fit, shaped=shaped), redundancy_of(fit, structured=structured)
    problem = problem if redundancy == 1 else replace(problem, redundancy=redundancy)
    return Fit.if_finite(problem, fit.field, fit.x, free=fit.free) or fit.counting(problem.redundancy)


def with_slack(task: Task, candidate: Candidate) -> Candidate:
    """The candidate with slack, and its terms chosen again.

    A short record cannot be thinned to independent residuals. Its slack is taken for noise in the dynamics instead,
    and the evidence chooses how much there is.
    """

    def at(slack: float) -> Candidate:
        best = refit(task, candidate, replace(candidate.fit.problem, slack=slack))
        for _ in range(2):
            best = refit(task, best, with_redundancy(task, best.fit, structured=True).problem)
            best = Search(best).climb() if best.library else best
        return best

    if candidate.fit.problem.slack <= thresholds.NO_SLACK:
        return at(candidate.fit.problem.slack)
    if is_short(candidate):
        return min(at(thresholds.MIDDLE), at(thresholds.LOOSE / 2), key=lambda best: best.score)
    if not candidate.library:
        return at(thresholds.FIRM)
    for slack in (thresholds.MIDDLE, thresholds.MIDDLE / 4, thresholds.FIRM):
        best = at(slack)
        # The horizon must be long enough for the terms to stand out from the flaws of the sensors.
        unfitted = best.fit.b + best.fit.a[:, : len(best.support)] @ best.field.weights
        if unfitted @ unfitted > _MUCH * best.fit.rss:
            break
    return best


def with_longest_horizon(task: Task, candidate: Candidate, *, whole: bool = False) -> Candidate:
    """The candidate refitted with ever less slack, which is a longer horizon, for as long as it follows the data.

    Args:
        whole: Whether to go on to whole runs, however long they are.
    """
    limit = np.inf if is_short(candidate) else np.maximum(0.25, 2 * residuals.relative_error(candidate.fit))
    horizon = max(candidate.fit.problem.length / thresholds.FORECAST_STRETCHES, thresholds.LEAST_HORIZON)
    longest = candidate.fit.problem.samples.longest
    least = 1 / horizon if task.weighted and horizon < longest and not whole else 0.03 / longest
    while candidate.fit.problem.slack > least:
        # These residuals are the model's misses. A variance that grew with the state would excuse them.
        problem = with_fitted_noise(task, candidate.fit, shaped=False)
        problem = replace(problem, slack=max(problem.slack / 5, least))
        longer = refit(task, candidate, problem, tolerance=0.01, steps=25)
        if longer is candidate or (residuals.relative_error(longer.fit) > limit).any():
            break
        candidate = longer
    return refit(task, candidate, with_fitted_noise(task, candidate.fit, shaped=False), tolerance=1e-3, steps=25)


def fitted_for_forecasts(task: Task, candidate: Candidate) -> Candidate:
    """The candidate fitted over the longest forecast horizon that it can follow, with ramps for its jumps."""
    problem, field, x = candidate.fit.problem, candidate.fit.field, candidate.fit.x
    soft = _with_ramps(candidate.fit)
    fit = None if soft is field else minimise(problem, soft, x)
    long = _with_free_or_fixed_starts(task, replace(candidate, fit=fit or candidate.fit))
    if not fit:
        return long
    field = field.with_parameters(long.fit.field.parameters)
    return replace(long, fit=Fit(long.fit.problem, field, long.fit.x, step=long.fit.step))


def _with_ramps(fit: Fit) -> Field:
    """The field with ramps for its jumps. A jump has no slope, so Gauss-Newton cannot see its later effect."""
    return fit.field.softened(fit.step.points[:, 0], thresholds.RAMP_WIDTH)


def _with_free_or_fixed_starts(task: Task, candidate: Candidate) -> Candidate:
    """The candidate fitted over its longest horizon, with its starts free or fixed at their present values.

    A model that drifts gains by starting far from where the data do. Its starts are then fixed, so that the constants
    suit a simulation from there. So are those of a short record, if that costs little.
    """
    free, mesh = with_longest_horizon(task, candidate), candidate.fit.problem.mesh
    x = candidate.fit.x[mesh.at_samples]
    shifts = (free.fit.x[free.fit.problem.mesh.at_samples] - x) ** 2
    drifts = (shifts[mesh.samples.first].mean(axis=0) > _FAR**2 * shifts.mean(axis=0)).any()
    if not (task.weighted and task.transition.is_flow and (drifts or is_short(candidate))):
        return free
    problem = replace(candidate.fit.problem, pinned=np.where(mesh.samples.first[:, None], x, np.nan))
    fixed = with_longest_horizon(task, refit(task, candidate, problem), whole=True)
    price = np.nanmean(residuals.relative_error(fixed.fit) / residuals.relative_error(free.fit))
    return fixed if price < (thresholds.DRIFTING_START_PRICE if drifts else thresholds.FIXED_START_PRICE) else free


def ranked_by_forecast(task: Task, search: Search) -> list[tuple[float, Candidate]]:
    """The models of a search and their neighbours, each with its score raised for how badly it forecasts."""
    leader = with_longest_horizon(task, search.best)
    reference, screen = leader.fit, search.screen()
    scored: dict[Support, tuple[float, Candidate]] = {}
    for _ in range(3):
        taken, size, near = Counter[int](), len(leader.support), []
        for support, _ in Screen(leader, search.library, tier=1).proposals(6, size + 2):
            taken[len(support)] += 1
            if size - 1 <= len(support) <= size + 2 and taken[len(support)] <= 4:
                near.append(support)
        search.refit(screen, near, patient=True)
        new = [c for c in search.fits() if c.support not in scored]
        scores = mapped(partial(_forecast_score, reference=reference), new, threads=reference.suits_threads)
        scored |= {c.support: (score, c) for score, c in scores}
        best = min(scored.values(), key=lambda entry: entry[0])[1]
        if best.support == leader.support:
            break
        leader = with_longest_horizon(task, best)
    return sorted((entry for entry in scored.values() if entry[0] < np.inf), key=lambda entry: entry[0])


def _forecast_score(short: Candidate, reference: Fit) -> tuple[float, Candidate]:
    """The candidate, with its score raised for its residuals over the long horizon of the `reference`."""
    long = minimise(reference.problem, _with_ramps(short.fit), reference.x, steps=12, tolerance=0.01)
    growth = np.log(long.rss / reference.problem.rows + reference.problem.floor) if long else np.inf
    return short.score + thresholds.FORECAST_STRETCHES * growth, short
