"""The first stage: from an outline of the curves to the first fits."""

from dataclasses import replace
from itertools import islice

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.solve import collocation
from eqdisc.train.candidate import Candidate
from eqdisc.train.gauss_newton import refine
from eqdisc.train.mesh import Mesh
from eqdisc.train.problem import DivergedError, Linearisation, Problem
from eqdisc.train.refitting import FIRM, LOOSE, MIDDLE, Progress, climb, ranked, refit
from eqdisc.train.search import Search
from eqdisc.train.task import Task


def start(task: Task, progress: Progress, outline: str = "smoothed") -> Progress:
    """Regress each step of the data on the integral of the field along an outline of the curves."""
    task, found = task.excerpt, []
    library, mesh = task.library(outline), Mesh.even(task.samples, 1 if outline == "smoothed" else 2)
    halfway = task.states(task.outline(outline), mesh.position[1:] - np.diff(mesh.position) / 2)
    hidden = bool(np.isnan(halfway).any())
    # With much slack, a hidden state follows whatever the formula lacks, and any constants will do.
    slacks = (MIDDLE, FIRM, FIRM / 10) if hidden else (LOOSE, MIDDLE)
    for attempt, (field, typical) in enumerate(islice(task.starts(outline), max(12, int(1e5 / mesh.y.size)))):
        problem, x = task.problem(task.outline(outline), mesh, typical, slacks[attempt % len(slacks)])
        if attempt % 4 < 2 and isinstance(field, SymbolicField) and any(c.by_run for c in field.constants):
            # All runs together settle what one run alone may not.
            pooled = _first_fit(task, problem, field.pooled(), x, hidden)
            field, x = (field.starting_from(pooled.field), pooled.x) if pooled else (field, x)
        fit = _first_fit(task, problem, field, x, hidden)
        if library and fit and not hidden:
            fit = _along_the_outline(problem, fit.field, x, halfway)
        if fit:
            found.append(Candidate(fit, library, (), outline))
    if not library:
        if len(found) > 1:
            found = [refit(task, c, replace(c.fit.problem, slack=slacks[1]), steps=8) for c in found]
        return ranked(found, 6)
    # Between coarse samples the outline is poor, and only the plainest terms are safe to open with.
    tier = int(outline == "smoothed")
    opened = Search(ranked(found, 1).best, tier=tier).open()
    return Progress((climb(refit(task, opened, opened.fit.problem), tier=tier),))


def _first_fit(task: Task, problem: Problem, field: Field, x: Array, hidden: bool) -> Linearisation | None:
    settled = refine(problem, field, x, free=False, steps=4) if hidden else None
    return refine(problem, task.constrain(field), settled.x if settled else x, steps=20, constrain=task.constrain)


def _along_the_outline(problem: Problem, field: Field, x: Array, halfway: Array) -> Linearisation | None:
    """The linearisation in which each step reads the field on the outline, for a field that is still far off."""
    step = collocation.linearise(field, x, problem.mesh.h, problem.mesh.context)
    step.points[:, 1, : x.shape[1]] = halfway
    try:
        return Linearisation(problem, field, x, step=step)
    except DivergedError:
        return None
