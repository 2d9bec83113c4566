"""The steps of the default recipe. Each maps the progress so far to the next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from eqdisc.errors import FitError, InputError
from eqdisc.fields.library import Library
from eqdisc.solve import collocation
from eqdisc.train import residuals
from eqdisc.train.candidate import Candidate
from eqdisc.train.gauss_newton import refine
from eqdisc.train.mesh import Mesh
from eqdisc.train.polish import polish
from eqdisc.train.problem import DivergedError, Linearisation, Problem
from eqdisc.train.recipe import Alternative, Snapshot
from eqdisc.train.search import MARGIN, Search
from eqdisc.train.task import Task

LOOSE, MIDDLE, FIRM = 3.0, 0.3, 0.02  # slacks
_MESH_TOLERANCE = 0.05  # of a noise deviation, in each interval
_INDEPENDENT = 100  # the most residuals that count as independent when the model is plainly not exact


@dataclass(frozen=True)
class Progress:
    """The fits that are still in the running, best first, and what the last steps add to the winner."""

    candidates: tuple[Candidate, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    power: float = 2.0

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


Step = Callable[[Task, Progress], Progress]


def steps(task: Task, power: float | None) -> list[tuple[str, Step]]:
    return [
        ("start", start),
        *(("shoot", step) for step in (*_DESCENT, restart, widen, weigh, choose)),
        ("roll out", tighten),
        ("roll out", partial(roll_out, power=power)),
    ]


def _ranked(candidates: Iterable[Candidate], keep: int) -> Progress:
    """The best few that are not the same fit twice."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.score):
        if len(kept) < keep and (not kept or candidate.score > kept[-1].score + 0.5):
            kept.append(candidate)
    if not kept:
        raise FitError(
            "The model is not finite on the data from any start. Check its domain, or give guesses or bounds."
        )
    return Progress(tuple(kept))


def refit(task: Task, candidate: Candidate, problem: Problem, *, tolerance: float = 0.3, steps: int = 15) -> Candidate:
    """The candidate fitted to a changed problem, on a mesh that suits it; unchanged if that fails."""
    field = candidate.fit.field
    problem, x = problem.refined(field, candidate.fit.x, _MESH_TOLERANCE)
    fit = refine(problem, field, x, steps=steps, tolerance=tolerance, constrain=task.constrain)
    return replace(candidate, fit=fit) if fit else candidate


def _renoised(task: Task, fit: Linearisation) -> Problem:
    return residuals.renoised(fit) if task.weighted else fit.problem


def _climb(candidate: Candidate, tier: int = 2) -> Candidate:
    return Search(candidate, tier=tier).climb() if candidate.library else candidate


def start(task: Task, progress: Progress, outline: str = "smoothed") -> Progress:
    """Regress each step of the data on the integral of the field along an outline of the curves."""
    task, found = task.excerpt, []
    library, mesh = task.library(outline), Mesh.even(task.samples, 1 if outline == "smoothed" else 2)
    hidden = np.isnan(task.states(task.outline(outline), mesh.position[:1])).any()
    for attempt, (field, typical) in enumerate(islice(task.starts(outline), max(8, int(1e5 / mesh.y.size)))):
        problem, x = task.problem(task.outline(outline), mesh, typical, (LOOSE, MIDDLE)[attempt % 2])
        fit = refine(problem, field, x, free=False, steps=4) if hidden else None
        fit = refine(problem, task.constrain(field), fit.x if fit else x, steps=20, constrain=task.constrain)
        if library and fit and not hidden:
            step = collocation.linearise(fit.field, x, mesh.h, mesh.context)
            step.points[:, 1, : x.shape[1]] = task.states(
                task.outline(outline), mesh.position[1:] - np.diff(mesh.position) / 2
            )
            try:
                fit = Linearisation(problem, fit.field, x, step=step)
            except DivergedError:
                continue
        if fit:
            found.append(Candidate(fit, library, (), outline))
    if len(found) > 1:
        found = [refit(task, c, replace(c.fit.problem, slack=MIDDLE), steps=8) if not library else c for c in found]
    if not library:
        return _ranked(found, 6)
    opened = Search(_ranked(found, 1).best, tier=1).open()
    return Progress((_climb(refit(task, opened, opened.fit.problem), tier=1),))


def shoot(task: Task, progress: Progress, *, slack: float, keep: int, renoise: bool) -> Progress:
    """Lower the slack, and choose the terms again."""

    def one(candidate: Candidate) -> Candidate:
        problem = _renoised(task, candidate.fit) if renoise else candidate.fit.problem
        return _climb(refit(task, candidate, replace(problem, slack=slack)))

    return _ranked(map(one, progress.candidates), keep)


def probe(task: Task, progress: Progress) -> Progress:
    best = refit(task, progress.best, _renoised(task, progress.best.fit))
    return Progress((Search(_climb(best)).probe() if best.library else best,))


_DESCENT: list[Step] = [
    partial(shoot, slack=MIDDLE, keep=4, renoise=False),
    partial(shoot, slack=FIRM, keep=1, renoise=True),
    probe,
]


def restart(task: Task, progress: Progress) -> Progress:
    """If the fit leaves much unexplained, the smoother may have taken fast motion for noise: start again without it."""
    best = progress.best
    coarse = np.nanmax(task.excerpt.smoothed.noise.variance.mean(axis=0) / task.samples.scale**2) > 0.12**2
    rough = best.library is not None and (best.fit.problem.noise.excess > 0).mean() > 0.01
    if not (coarse or rough or (residuals.is_structured(best.fit) and best.fit.problem.floor < 1e-3)):
        return progress
    try:
        other = start(task, progress, "interpolated")
        for step in _DESCENT:
            other = step(task, other)
    except FitError:
        return progress
    return _ranked([best, other.best], 1)


def widen(task: Task, progress: Progress) -> Progress:
    """From the excerpt to all the data."""
    best = progress.best
    if task.excerpt is task:
        return progress
    problem, x = task.problem(task.outline(best.outline), Mesh.even(task.samples), best.fit.problem.scale, MIDDLE)
    problem, x = problem.refined(best.fit.field, x, _MESH_TOLERANCE)
    fit = refine(problem, best.fit.field, x, steps=3, constrain=task.constrain)
    if fit is None:
        raise FitError("The model found on an excerpt is not finite on all the data. Leave out the runs that differ.")
    return Progress((refit(task, replace(best, fit=fit), replace(_renoised(task, fit), slack=FIRM)),))


def weigh(task: Task, progress: Progress) -> Progress:
    """Correlated residuals are either noise with memory, or the sign of a model that is not exact."""
    best = progress.best
    if not residuals.is_structured(best.fit):
        return progress
    if task.weighted:
        other = best
        for _ in range(3):
            other = _climb(refit(task, other, residuals.with_memory(other.fit)))
            other = refit(task, other, residuals.renoised(other.fit))
        if not residuals.is_structured(other.fit) and other.fit.problem.noise.memory.max() < 0.95:
            return Progress((other,))
    best = replace(best, fit=judge(task, best.fit))
    for _ in range(3):
        best = _climb(best)
        best = refit(task, best, _renoised(task, best.fit))
    return Progress((best,))


def judge(task: Task, fit: Linearisation) -> Linearisation:
    """The fit with its noise estimated and, if its residuals are correlated, with fewer of them counted."""
    problem = _renoised(task, fit)
    if residuals.is_structured(fit):
        rho = np.clip(residuals.correlation(problem.mesh.samples, residuals.innovations(fit))[0].max(), 0, 0.99)
        least = min(problem.rows, max(40, 8 * fit.a.shape[1]))
        problem = replace(
            problem, redundancy=max(problem.rows / _INDEPENDENT, min((1 + rho) / (1 - rho), problem.rows / least))
        )
    return Linearisation(problem, fit.field, fit.x, free=fit.free)


def choose(task: Task, progress: Progress) -> Progress:
    """The last word on the terms, with the runners-up and the best model of each size."""
    best = progress.best
    if not best.library:
        return progress
    slack = min(best.fit.problem.slack, 1 / best.fit.problem.mesh.samples.longest)
    search = Search(
        refit(task, best, replace(best.fit.problem, slack=slack)) if best.fit.problem.redundancy == 1 else best
    )
    search.climb(leaders=6)
    fits = search.survey(task.model.size)
    chosen = next((c for c in fits if task.model.size in (None, len(c.support))), None)
    if chosen is None:
        raise InputError(
            f"No model of size {task.model.size} could be fitted. Ask for one nearer to {len(best.support)}."
        )
    sizes = [len(c.support) for c in fits]
    others = [
        c
        for i, c in enumerate(fits)
        if c is not chosen and (sizes.index(sizes[i]) == i or c.score < fits[0].score + MARGIN)
    ]
    alternatives = [
        Alternative(c.field, c.score - chosen.score, np.sqrt(c.fit.rss / (chosen.fit.rss + 1e-300))) for c in others
    ]
    return Progress((chosen,), tuple(alternatives))


def tighten(task: Task, progress: Progress) -> Progress:
    """Take the slack away, so that the fit is that of whole rollouts, as far as the model can follow the data."""
    best = progress.best
    limit = np.maximum(0.25, 2 * residuals.unexplained(best.fit))
    least = 0.03 / best.fit.problem.mesh.samples.longest
    exact = best.fit.problem.redundancy == 1
    while best.fit.problem.slack > least:
        slack = max(best.fit.problem.slack / (100 if exact else 5), least)
        tighter = refit(task, best, replace(best.fit.problem, slack=slack), tolerance=0.01, steps=25)
        if tighter is best or (residuals.unexplained(tighter.fit) > limit).any():
            break
        best = tighter
    if not exact:
        best = refit(task, best, _renoised(task, best.fit), tolerance=1e-3, steps=25)
    elif not task.weighted:
        best = refit(task, best, replace(best.fit.problem, slack=least / 30), tolerance=1e-5, steps=50)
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
    best = widen(task, start(task, Progress())).best
    return Snapshot(best.fit.problem, best.fit.field, best.fit.x), best.library
