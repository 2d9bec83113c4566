"""The first stage: from a first guess of the curves to the first fits."""

from dataclasses import replace
from itertools import islice

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.train.refit import climb, refit
from eqdisc.train.state import State, ranked
from eqdisc.train.task import Task


def start(task: Task, state: State, guess: str = "smoothed") -> State:
    """Regress each step of the data on the integral of the field along a first guess of the curves."""
    task, found = task.excerpt, []
    library, mesh = task.library(guess), task.mesh(1 if guess == "smoothed" else 2)
    halfway = task.states(task.guess(guess), mesh.position[1:] - np.diff(mesh.position) / 2)
    hidden = bool(np.isnan(halfway).any())
    # With much slack, a hidden state follows whatever the formula lacks, and any constants will do.
    slacks = (
        (thresholds.MIDDLE, thresholds.FIRM, thresholds.FIRM / 10) if hidden else (thresholds.LOOSE, thresholds.MIDDLE)
    )
    for attempt, (field, typical) in enumerate(
        islice(task.starts(guess), max(12, int(1e5 / len(mesh) / task.signature.dim)))
    ):
        problem, x = task.problem(task.guess(guess), mesh, typical, slacks[attempt % len(slacks)])
        if attempt % 4 < 2 and isinstance(field, SymbolicField) and field.differs_by_run:
            # All runs together settle what one run alone may not.
            pooled = _first_fit(task, problem, field.pooled(), x, hidden)
            field, x = (field.starting_from(pooled.field), pooled.x) if pooled else (field, x)
        fit = _first_fit(task, problem, field, x, hidden)
        if library and fit and not hidden:
            fit = _along_the_guess(problem, fit.field, x, halfway)
        if fit:
            found.append(Candidate(fit, library, (), guess))
    if not library:
        if len(found) > 1:
            found = [refit(task, c, replace(c.fit.problem, slack=slacks[1]), steps=8) for c in found]
        return ranked(found, 6)
    # Between coarse samples the guess is poor, and only the plainest terms are safe to open with.
    tier = int(guess == "smoothed")
    opened = Search(ranked(found, 1).best, tier=tier).open()
    return State((climb(refit(task, opened, opened.fit.problem), tier=tier),))


def _first_fit(task: Task, problem: Problem, field: Field, x: Array, hidden: bool) -> Fit | None:
    settled = minimise(problem, field, x, free=False, steps=4) if hidden else None
    return minimise(problem, task.constrain(field), settled.x if settled else x, steps=20, constrain=task.constrain)


def _along_the_guess(problem: Problem, field: Field, x: Array, halfway: Array) -> Fit | None:
    """The linearisation in which each step reads the field on the guess, for a field that is still far off."""
    step = problem.transition.linearise(field, x, problem.mesh)
    if problem.transition.divisible:
        step.points[:, 1, : x.shape[1]] = halfway
    return Fit.if_finite(problem, field, x, step=step)
