"""The steps of the default recipe. Each maps the progress so far to the next."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from eqdisc.errors import FitError, InputError
from eqdisc.fields.library import Library
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.train import residuals
from eqdisc.train.candidate import Candidate
from eqdisc.train.gauss_newton import refine
from eqdisc.train.inexact import by_forecast, for_forecasts, loosened
from eqdisc.train.mesh import Mesh
from eqdisc.train.opening import start
from eqdisc.train.polish import polish
from eqdisc.train.recipe import Alternative, Snapshot
from eqdisc.train.refitting import (
    FIRM,
    MESH_TOLERANCE,
    MIDDLE,
    Progress,
    climb,
    doubted,
    is_open_ended,
    is_short,
    ranked,
    refit,
    renoised,
)
from eqdisc.train.search import MARGIN, Search
from eqdisc.train.task import Task

Step = Callable[[Task, Progress], Progress]
_SHIFT = 1.3  # the factor by which two weights must shift against each other to matter
_TIE = 3.0  # in −2 log likelihood
_LONGEST_MEMORY = 0.95  # noise that is more correlated than this cannot be told from the model's own error


def steps(task: Task, power: float | None) -> list[tuple[str, Step]]:
    return [
        ("start", start),
        *(("shoot", step) for step in (*_DESCENT, restart, interpolate, rebalance, widen, readmit, weigh, choose)),
        ("roll out", tighten),
        ("roll out", partial(roll_out, power=power)),
    ]


def advanced(task: Task, progress: Progress, step: Step) -> Progress:
    """The progress after a `step`, under the rules for the inputs that were chosen so far."""
    return step(task.under(progress.best.fit.problem.rules) if progress.candidates else task, progress)


def shoot(task: Task, progress: Progress, *, slack: float, keep: int, renoise: bool) -> Progress:
    """Lower the slack, and choose the terms again."""

    def one(candidate: Candidate) -> Candidate:
        problem = renoised(task, candidate.fit) if renoise else candidate.fit.problem
        return climb(refit(task, candidate, replace(problem, slack=min(slack, problem.slack))))

    return ranked(map(one, progress.candidates), keep)


def settle(task: Task, progress: Progress) -> Progress:
    """Estimate the noise once more. The terms are chosen again only if that changes it."""

    def one(candidate: Candidate) -> Candidate:
        before, problem = candidate.fit.problem.noise, renoised(task, candidate.fit)
        ratio = (problem.noise.variance + problem.noise.excess) / (before.variance + before.excess)
        candidate = refit(task, candidate, problem)
        return climb(candidate) if ratio.max() > _SHIFT * ratio.min() else doubted(candidate)

    return ranked(map(one, progress.candidates), len(progress.candidates))


def explore(task: Task, progress: Progress, *, move: Callable[[Search], Candidate]) -> Progress:
    """Try a move that reaches models which the usual screen cannot see."""
    best = progress.best
    if not best.library or len(best.support) < 2:
        return progress
    other = move(Search(doubted(best)))
    return Progress((best if other.support == best.support else climb(other),))


_DESCENT: list[Step] = [
    partial(shoot, slack=MIDDLE, keep=4, renoise=False),
    partial(shoot, slack=FIRM, keep=3, renoise=True),
    settle,
    partial(explore, move=Search.probe),
    partial(explore, move=Search.sharpen),
]


def restart(task: Task, progress: Progress) -> Progress:
    """If the fit leaves much unexplained, the smoother may have taken fast motion for noise: start again without it."""
    best = progress.best
    coarse = np.nanmax(task.excerpt.smoothed.noise.variance.mean(axis=0) / task.samples.scale**2) > 0.12**2
    rough = best.library is not None and (best.fit.problem.noise.excess > 0).mean() > 0.01
    close = best.fit.problem.length > 1000 and np.nanmax(residuals.unexplained(best.fit)) < 0.02
    if close or not (coarse or rough or (residuals.is_structured(best.fit) and best.fit.problem.floor < 1e-3)):
        return progress
    try:
        other = _afresh(task, "interpolated")
    except FitError:
        return progress
    redundancy = doubted(best).fit.problem.redundancy
    return min(progress, other, key=lambda attempt: attempt.best.counting(redundancy).score)


def _afresh(task: Task, outline: str) -> Progress:
    progress = start(task, Progress(), outline)
    for step in _DESCENT:
        progress = step(task, progress)
    return progress


def interpolate(task: Task, progress: Progress) -> Progress:
    """Choose what each input does between samples, by its shape and by the score of the fit under each rule."""
    redundancy = doubted(progress.best).fit.problem.redundancy

    def score(candidate: Candidate) -> float:
        return candidate.counting(redundancy).score + task.rule_cost(candidate.fit.problem.rules)

    best = progress.best
    for _ in task.signature.inputs:
        before = best
        for rules in task.other_rules(before.fit.problem.rules):
            other = refit(task, before, before.fit.problem.on(task.excerpt.under(rules).samples))
            if other is not before and score(other) < score(before) + 2 * MARGIN:  # it may now need fewer terms
                best = min(best, climb(other), key=score)
        if best is before:
            break
    if best is progress.best:
        return progress
    # The noise, and perhaps the terms, had made up for the wrong rule.
    attempts = [settle(task, settle(task, Progress((best,))))]
    with suppress(FitError):
        attempts.append(_afresh(task.under(best.fit.problem.rules), best.outline))
    return min(attempts, key=lambda attempt: score(attempt.best))


def rebalance(task: Task, progress: Progress) -> Progress:
    """Choose the equations that make up for a known term, where a conserved sum leaves a choice."""
    best = progress.best
    for place, ways in enumerate(task.model.fixed_parts(task.signature)):
        for part in ways if len(ways) > 1 and best.library else ():
            old = best.field
            if part != old.parts[place] and best.library:
                parts = [*old.parts[:place], part, *old.parts[place + 1 :]]
                field = SymbolicField(old.signature, parts, old.constants, old.parameters)
                if fit := refine(best.fit.problem, field, best.fit.x):
                    other = climb(replace(best, fit=fit, library=best.library.under(field)))
                    best = min(best, other.counting(best.fit.problem.redundancy), key=lambda candidate: candidate.score)
    return progress if best is progress.best else Progress((best,))


def widen(task: Task, progress: Progress) -> Progress:
    """From the excerpt to all the data."""
    best = progress.best
    if task.excerpt is task:
        return progress
    problem, x = task.problem(task.outline(best.outline), Mesh.even(task.samples), best.fit.problem.scale, MIDDLE)
    problem, x = problem.refined(best.fit.field, x, MESH_TOLERANCE)
    fit = refine(problem, best.fit.field, x, steps=3, constrain=task.constrain)
    if fit is None:
        raise FitError("The model found on an excerpt is not finite on all the data. Leave out the runs that differ.")
    return Progress((refit(task, replace(best, fit=fit), replace(renoised(task, fit), slack=FIRM)),))


def readmit(task: Task, progress: Progress) -> Progress:
    """Judge the outliers again, since some were set aside by a model that has since improved."""
    best = progress.best
    if best.fit.problem.noise.excess.any():
        best = refit(task, best, renoised(task, best.fit))
    return replace(progress, candidates=(best, *progress.candidates[1:]))


def weigh(task: Task, progress: Progress) -> Progress:
    """Correlated residuals are either noise with memory, or the sign of a model that is not exact."""
    best = other = progress.best
    if not residuals.is_structured(best.fit):
        return progress
    for _ in range(3 * (task.weighted and not is_short(best))):
        problem = residuals.with_memory(other.fit)
        if problem.noise.memory.max() > _LONGEST_MEMORY:
            other = best
            break
        other = refit(task, other, problem)
        other = climb(refit(task, other, residuals.renoised(other.fit)))
        if is_open_ended(other):
            break
    likelier = other.counting(1.0).score < best.counting(1.0).score
    if likelier and not (residuals.is_structured(other.fit) or is_open_ended(other)):
        return Progress((other,))
    return Progress((loosened(task, best),))


def choose(task: Task, progress: Progress) -> Progress:
    """The last word on the terms, with the runners-up and the best model of each size; for a formula, its ties."""
    best, exact = progress.best, progress.best.fit.problem.exact
    if not best.library:
        return Progress((best,), _ties(task, progress))
    slack = min(best.fit.problem.slack, 1 / best.fit.problem.mesh.samples.longest)
    search = Search(refit(task, best, replace(best.fit.problem, slack=slack)) if exact else best)
    search.climb(leaders=6)
    search.survey(task.model.size)
    # The score of a short record is its whole likelihood, forecasts included.
    whole = exact or is_short(best)
    fits = [(c.score, c) for c in search.fits()] if whole else by_forecast(task, search)
    sizes = [len(c.support) for _, c in fits]
    if task.model.size not in (None, *sizes):
        raise InputError(f"No model of size {task.model.size} could be fitted. Ask for one nearer to {sizes[0]}.")
    lead, chosen = fits[0 if task.model.size is None else sizes.index(task.model.size)]
    alternatives = [
        Alternative(c.field, score - lead, np.sqrt(c.fit.rss / (chosen.fit.rss + 1e-300)))
        for i, (score, c) in enumerate(fits)
        if c is not chosen and (sizes.index(sizes[i]) == i or score < fits[0][0] + MARGIN)
    ]
    return Progress((chosen,), tuple(alternatives))


def _ties(task: Task, progress: Progress) -> tuple[Alternative, ...]:
    """The other fits of a formula that are as good as the best, under its noise."""
    best = progress.best.fit
    others = (refit(task, c, replace(c.fit.problem, noise=best.problem.noise)).fit for c in progress.candidates[1:])
    return tuple(Alternative(fit.field, 0.0, 1.0) for fit in others if fit.deviance() < best.deviance() + _TIE)


def tighten(task: Task, progress: Progress) -> Progress:
    """Take the slack away, so that the fit is that of whole rollouts, as far as the model can follow the data."""
    best = progress.best
    if not best.fit.problem.exact:
        return replace(progress, candidates=(for_forecasts(task, best),))
    limit = np.maximum(0.25, 2 * residuals.unexplained(best.fit))
    least = (0.03 if task.weighted else 0.001) / best.fit.problem.mesh.samples.longest
    while best.fit.problem.slack > least:
        problem = replace(best.fit.problem, slack=max(best.fit.problem.slack / 100, least))
        tolerance = 0.01 if task.weighted else 1e-5
        tighter = refit(task, best, problem, tolerance=tolerance, steps=50, accuracy=tolerance**0.5 / 30)
        if tighter is best or (residuals.unexplained(tighter.fit) > limit).any():
            break
        best = tighter
    return replace(progress, candidates=(best,))


def roll_out(task: Task, progress: Progress, *, power: float | None) -> Progress:
    if not task.weighted and power is None:
        return progress
    fit, power = polish(progress.best.fit, power)
    if not np.array_equal(task.constrain(fit.field).parameters, fit.field.parameters):
        return progress
    return replace(progress, candidates=(replace(progress.best, fit=fit),), power=power)


def first_snapshot(task: Task) -> tuple[Snapshot, Library | None]:
    """Where gradient descent begins: after the start stage, or at random weights for a field that is no formula."""
    progress = rebalance(task, interpolate(task, start(task, Progress())))
    best = advanced(task, progress, widen).best
    return Snapshot(best.fit.problem, best.fit.field, best.fit.x), best.library
