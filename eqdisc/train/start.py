"""The first stage: from a first guess of the curves to the first fits."""

from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, pairwise

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.errors import FitError
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import BUSY, Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.models.formula import Formula
from eqdisc.parallel import in_advance
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.train.refit import climb, refit
from eqdisc.train.state import State, ranked
from eqdisc.train.task import Task

_RUNS_ROLLED = 100  # with more runs, no start is made from simulations
_FEWEST, _AGREEING, _AGREEING_IF_INEXACT = 4, 2, 5  # starts, and those of them that must end at the best fit


def start(task: Task, state: State, guess: str = "smoothed") -> State:
    """Regress each step of the data on the integral of the field along a first guess of the curves.

    A formula is started from many guesses of its constants, until several agree on a fit.
    """
    task, found, whole = task.excerpt, list[Candidate](), list[Candidate]()
    library, mesh = task.library(guess), task.mesh(1 if guess == "smoothed" else 2)
    halfway = task.states(task.guess(guess), mesh.position[1:] - np.diff(mesh.position) / 2)
    hidden = bool(np.isnan(halfway).any())
    # With much slack, a hidden state follows whatever the formula lacks, and any constants will do.
    slacks = (
        (thresholds.MIDDLE, thresholds.FIRM, thresholds.FIRM / 10) if hidden else (thresholds.LOOSE, thresholds.MIDDLE)
    )
    pilots = [] if library else _pilots(task, guess)
    starts = chain(pilots, islice(task.starts(guess), max(12, int(1e5 / len(mesh) / task.signature.dim))))

    def fitted(numbered: tuple[int, tuple[Field, Array]]) -> tuple[list[Candidate], list[Candidate]]:
        """What one start gives, with slack and over whole runs."""
        attempt, (field, typical) = numbered
        problem, x = task.problem(task.guess(guess), mesh, typical, slacks[attempt % len(slacks)])
        if attempt % 4 < 2 and isinstance(field, SymbolicField) and field.differs_by_run:
            # All runs together settle what one run alone may not.
            pooled = _first_fit(task, problem, field.pooled(), x, hidden)
            field, x = (field.starting_from(pooled.field), pooled.x) if pooled else (field, x)
        elif attempt % 4 == 3 and not library:
            problem, x = replace(problem, slack=thresholds.FIRM / 10), simulated(problem, field, x)
        fit = _first_fit(task, problem, field, x, hidden)
        if library and fit and not hidden:
            fit = _along_the_guess(problem, fit.field, x, halfway)
        if not fit or library or fit.field.prior():
            return [Candidate(fit, library, (), guess)] if fit else [], []
        first = refit(task, Candidate(fit, None, (), guess), replace(fit.problem, slack=slacks[1]), steps=8)
        return [first], _over_whole_runs(task, first) if hidden and not fit.problem.is_random else []

    threads = isinstance(task.model, Formula) and halfway.size >= BUSY
    with closing(in_advance(fitted, enumerate(starts), threads=threads)) as attempts:
        for count, (loose, firm) in enumerate(attempts, 1):
            found, whole = found + loose, whole + firm
            if loose and not (library or loose[0].fit.field.prior()) and _is_settled(whole or found):
                break
            if count == len(pilots) and found and _confirms(whole or found, pilots[0][0]):
                break
    if not library:
        return ranked(whole or found, 6)
    # Between coarse samples the guess is poor, and only the plainest terms are safe to open with.
    tier = int(guess == "smoothed")
    opened = Search(ranked(found, 1).best, tier=tier).open()
    return State((climb(refit(task, opened, opened.fit.problem), tier=tier),))


def _pilots(task: Task, guess: str) -> list[tuple[Field, Array]]:
    """For a long record, the best fits of a formula to its beginning, where many starts cost little."""
    if not isinstance(task.model, Formula) or task.model.by_run or task.model.varies or not task.head:
        return []
    try:
        found = start(task.head, State(), guess).candidates
    except FitError:
        return []
    close = (c.fit for c in found if c.score < found[0].score + thresholds.SEARCH_MARGIN)
    return [(fit.field, fit.problem.scale) for fit in islice(close, 3)]


def _confirms(found: list[Candidate], pilot: Field) -> bool:
    """Whether the best fit to the whole record is near the pilot's, and leaves nothing unexplained."""
    fit = min(found, key=lambda candidate: candidate.score).fit
    near = np.allclose(fit.field.parameters, pilot.parameters, rtol=0.2, atol=0)
    return near and fit.converged and not residuals.is_structured(fit)


def _over_whole_runs(task: Task, candidate: Candidate) -> list[Candidate]:
    """The candidate without slack, if it still follows the data.

    A formula can magnify a hidden state, and so turn any slack into noise that drives the readings. Such a fit scores
    well and simulates badly.
    """
    for slack in (thresholds.FIRM / 100, thresholds.NO_SLACK):
        candidate = refit(task, candidate, replace(candidate.fit.problem, slack=slack), steps=12)
        if (
            candidate.fit.problem.slack > slack
            or np.nanmax(residuals.relative_error(candidate.fit)) > 2 * thresholds.FOLLOWING
        ):
            return []
    return [candidate] if np.nanmax(residuals.relative_error(candidate.fit)) < thresholds.FOLLOWING else []


def _is_settled(found: list[Candidate]) -> bool:
    """Whether enough starts agree on the best fit. One that leaves structure or a constant open needs more."""
    best = min(found, key=lambda candidate: candidate.score)
    agreeing, fit = sum(c.score < best.score + 1 for c in found), best.fit
    if len(found) < _FEWEST or agreeing < _AGREEING or not fit.converged:
        return False
    determined = (fit.covariance()[0].diagonal() < fit.field.parameters**2).all()
    return bool(determined and (agreeing >= _AGREEING_IF_INEXACT or not residuals.is_structured(fit)))


def simulated(problem: Problem, field: Field, x: Array) -> Array:
    """The nodes of a simulation of each run from its first node, where that stays within reach of the data."""
    mesh, samples, x = problem.mesh, problem.samples, x.copy()
    if opening := problem.transition.opening(field, x, mesh, problem.pinned[samples.first]):
        x[mesh.first] += opening.miss
    opens = np.flatnonzero(np.r_[samples.first, True])
    for first, end in pairwise(opens if len(opens) <= _RUNS_ROLLED and isinstance(field, SymbolicField) else ()):
        nodes = x[mesh.at_samples[first] : mesh.at_samples[end - 1] + 1]
        if len(nodes) > 1 and np.isfinite(nodes[0]).all():
            course = Mesh(samples[first:end], mesh.pieces[first : end - 1]).as_course()
            curve = problem.transition.solve(field, nodes[0].copy(), course, problem.scale, 10.0 * len(nodes) + 200).x
            if (np.abs(curve - nodes) < 100 * problem.scale).all():
                nodes[:] = curve
    return x


def _first_fit(task: Task, problem: Problem, field: Field, x: Array, hidden: bool) -> Fit | None:
    settled = minimise(problem, field, x, free=False, steps=4) if hidden else None
    return minimise(problem, task.constrain(field), settled.x if settled else x, steps=20, constrain=task.constrain)


def _along_the_guess(problem: Problem, field: Field, x: Array, halfway: Array) -> Fit | None:
    """The linearisation in which each step reads the field on the guess, for a field that is still far off."""
    step = problem.transition.linearise(field, x, problem.mesh)
    if problem.transition.divisible:
        step.points[:, 1, : x.shape[1]] = halfway
    return Fit.if_finite(problem, field, x, step=step)
