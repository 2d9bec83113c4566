"""Choosing a model when none is exact, as with most precise measurements.

Every flaw is then significant, so the size is chosen on a few residuals' worth of evidence, and by how well the
model forecasts over the longest horizon that it can follow. Weak effects that add up, like friction, show only there.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from eqdisc.train import residuals
from eqdisc.train.candidate import Candidate
from eqdisc.train.gauss_newton import refine
from eqdisc.train.problem import Linearisation
from eqdisc.train.refitting import INEXACT, refit, renoised
from eqdisc.train.screen import Screen
from eqdisc.train.search import Search
from eqdisc.train.subsets import Support
from eqdisc.train.task import Task

_PER_CONSTANT = 4  # residuals that count, at least
# Constants that are fitted to one whole record also fit its drift, so it is forecast in stretches. Each counts once.
_STRETCHES = 12
_LEAST_HORIZON = 300  # samples


def judge(task: Task, fit: Linearisation, *, structured: bool = False) -> Linearisation:
    """The fit with its noise estimated and, if its residuals are correlated, with fewer of them counted."""
    problem = renoised(task, fit)
    if structured or residuals.is_structured(fit):
        redundancy = max(min(problem.length / INEXACT, problem.rows / (_PER_CONSTANT * fit.a.shape[1] + 1)), 1.01)
        problem = replace(problem, redundancy=redundancy)
    return Linearisation(problem, fit.field, fit.x, free=fit.free)


def lengthened(task: Task, candidate: Candidate) -> Candidate:
    """The candidate refitted with ever less slack, which is a longer horizon, for as long as it follows the data."""
    limit = np.maximum(0.25, 2 * residuals.unexplained(candidate.fit))
    horizon = max(candidate.fit.problem.length / _STRETCHES, _LEAST_HORIZON)
    longest = candidate.fit.problem.mesh.samples.longest
    least = 1 / horizon if task.weighted and horizon < longest else 0.03 / longest
    while candidate.fit.problem.slack > least:
        problem = replace(renoised(task, candidate.fit), slack=max(candidate.fit.problem.slack / 5, least))
        longer = refit(task, candidate, problem, tolerance=0.01, steps=25)
        if longer is candidate or (residuals.unexplained(longer.fit) > limit).any():
            break
        candidate = longer
    return refit(task, candidate, renoised(task, candidate.fit), tolerance=1e-3, steps=25)


def by_forecast(task: Task, search: Search) -> list[tuple[float, Candidate]]:
    """The models of a search and their neighbours, refitted to forecast and with that added to their scores."""
    leader = lengthened(task, search.best)
    reference, screen = leader.fit, search.screen()
    scored: dict[Support, tuple[float, Candidate]] = {}
    for _ in range(3):
        taken, size = Counter[int](), len(leader.support)
        for support, _ in Screen(leader, search.library, tier=1).proposals(6, size + 2):
            taken[len(support)] += 1
            if size - 1 <= len(support) <= size + 2 and taken[len(support)] <= 4:
                search.refit(screen, [support], patient=True)
        scored |= {c.support: _forecasting(c, reference) for c in search.fits() if c.support not in scored}
        previous, leader = leader, min(scored.values(), key=lambda entry: entry[0])[1]
        if leader.support == previous.support:
            break
    return sorted((entry for entry in scored.values() if entry[0] < np.inf), key=lambda entry: entry[0])


def _forecasting(short: Candidate, reference: Linearisation) -> tuple[float, Candidate]:
    """The candidate refitted to the long horizon of the `reference`, and the score of those constants on both."""
    long = refine(reference.problem, short.field, reference.x, steps=12, tolerance=0.01)
    near = long and refine(short.fit.problem, long.field, short.fit.x, steps=2, free=False)
    if not (long and near):
        return np.inf, short
    growth = np.log(long.rss / reference.problem.rows + reference.problem.floor)
    return near.deviance() + short.penalty + _STRETCHES * growth, replace(short, fit=long)
