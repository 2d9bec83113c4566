"""What every step of the default recipe is made of: fit again, estimate the noise again, choose the terms again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from eqdisc.errors import FitError
from eqdisc.train import residuals
from eqdisc.train.candidate import Candidate
from eqdisc.train.gauss_newton import refine
from eqdisc.train.problem import Linearisation, Problem
from eqdisc.train.recipe import Alternative
from eqdisc.train.search import Search
from eqdisc.train.task import Task

LOOSE, MIDDLE, FIRM = 3.0, 0.3, 0.02  # slacks
MESH_TOLERANCE = 0.05  # of a noise deviation, in each interval
# How many of a state's residuals count as independent while they are correlated, and once no model seems exact.
_DOUBTED, INEXACT = 300, 50
_FEW = 3  # terms


@dataclass(frozen=True)
class Progress:
    """The fits that are still in the running, best first, and what the last steps add to the winner."""

    candidates: tuple[Candidate, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    power: float = 2.0

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


def ranked(candidates: Iterable[Candidate], keep: int) -> Progress:
    """The best few that are not the same fit twice."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.score):
        if len(kept) < keep and not any(_is_same(candidate, other) for other in kept):
            kept.append(candidate)
    if not kept:
        raise FitError(
            "The model is not finite on the data from any start. Check its domain, or give guesses or bounds."
        )
    return Progress(tuple(kept))


def _is_same(one: Candidate, other: Candidate) -> bool:
    close = one.support == other.support and np.allclose(one.fit.field.parameters, other.fit.field.parameters, 0.2, 0)
    return close and one.score < other.score + 0.5


def refit(
    task: Task,
    candidate: Candidate,
    problem: Problem,
    *,
    tolerance: float = 0.3,
    steps: int = 15,
    accuracy: float = MESH_TOLERANCE,
) -> Candidate:
    """The candidate fitted to a changed problem, on a mesh that suits it; unchanged if that fails."""
    field = candidate.fit.field
    problem, x = problem.refined(field, candidate.fit.x, accuracy)
    fit = refine(problem, field, x, steps=steps, tolerance=tolerance, constrain=task.constrain)
    return replace(candidate, fit=fit) if fit else candidate


def renoised(task: Task, fit: Linearisation, *, shaped: bool = True) -> Problem:
    return residuals.renoised(fit, shaped=shaped) if task.weighted else fit.problem


def is_short(candidate: Candidate) -> bool:
    """Whether the record is too short to be thinned to independent residuals."""
    return candidate.fit.problem.length <= INEXACT


def doubted(candidate: Candidate) -> Candidate:
    """The candidate with few of its residuals counted, if they are correlated.

    A term must then explain a fair share of them. Otherwise every small flaw of a long and precise record would be
    worth one more.
    """
    problem = candidate.fit.problem
    long = problem.length > _DOUBTED
    doubt = long and (problem.noise.memory.any() or residuals.is_structured(candidate.fit, 0.1))
    return candidate.counting(problem.length / _DOUBTED if doubt else 1.0)


def is_open_ended(candidate: Candidate, tier: int = 2) -> bool:
    """Whether a long record would, with every residual counted, still take many more terms."""
    if not candidate.library or candidate.fit.problem.length <= _DOUBTED:
        return False
    size = len(candidate.support)
    wanted = Search(candidate.counting(1.0), tier=tier).screen().proposals(2)[0].support
    return len(wanted) > size + max(_FEW, size // 3)


def climb(candidate: Candidate, tier: int = 2) -> Candidate:
    """Choose the terms again, if there are any to choose."""
    if not candidate.library:
        return candidate
    candidate = doubted(candidate)
    if candidate.fit.problem.exact:
        return Search(candidate, tier=tier).climb()
    candidate = Search(candidate, tier=tier).climb(rounds=2)
    if residuals.is_structured(candidate.fit, 0.1) or is_open_ended(candidate, tier):
        return Search(candidate.counting(candidate.fit.problem.length / INEXACT), tier=tier).climb(3).counting(1.0)
    return Search(candidate.counting(1.0), tier=tier).climb()
