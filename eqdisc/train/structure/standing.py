"""One score for fits of any structure: the errors of free-running forecasts, in and out of sample, and a price."""

from typing import NamedTuple, Self

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import Fit
from eqdisc.measurement.noise import PRECISION
from eqdisc.search.linear_structure import effective_size
from eqdisc.search.score import Candidate
from eqdisc.solve.signals import Signals
from eqdisc.train.cross_validation import cross_validated, runs_away
from eqdisc.train.misspecified import fitted_for_forecasts
from eqdisc.train.task import Task


class Standing(NamedTuple):
    """What structures are compared by.

    Attributes:
        misfit: The mean logarithm of the forecasts' mean squared errors.
        share: The worst column's held-out error, as a share of its variation.
        size, rows: How many residuals count as independent, and how many there are.
        constants: With the starts of one run.
        price: In −2 log prior odds, of what is unusual in it.
    """

    misfit: float
    share: float
    size: float
    rows: int
    constants: float
    price: float
    exact: bool

    @classmethod
    def of(cls, task: Task, candidate: Candidate, price: float = 0.0) -> Self:
        if candidate.library and not candidate.fit.problem.exact:
            candidate = fitted_for_forecasts(task, candidate)
        fit, problem, samples = candidate.fit, candidate.fit.problem, candidate.fit.problem.samples
        errors, measured = cross_validated(fit), np.flatnonzero(samples.measured)
        floor = floors(task)[measured] ** 2
        held_out, fitted = errors.held_out[:, measured], np.nanmean(errors.fitted[:, measured], axis=0)
        rates = np.abs(
            np.linalg.eigvals(np.nan_to_num(fit.field.jacobian(fit.points)[1].mean(axis=0), posinf=0, neginf=0))
        )
        unsettled = np.sum(rates * samples.step * samples.longest < 1) if problem.dim > len(measured) else 0
        price += (
            unusual(candidate)
            + thresholds.HIDDEN_STATE_COST * max(problem.dim - len(measured), 0)
            + thresholds.UNSETTLED_COST * unsettled
            + thresholds.ADDED_SWITCH_COST * len(Signals.of(candidate.field).switches)
            + thresholds.RUNAWAY_COST * runs_away(fit)
        )
        return cls(
            misfit=float(np.nanmean(np.log(held_out + floor)) + np.log(fitted + floor).mean()) / 2,
            share=float(np.max(errors.rms[measured] / samples.scale[measured])),
            size=independent_residuals(fit),
            rows=problem.rows,
            constants=len(fit.field.parameters) + problem.free_starts / int(samples.first.sum()),
            price=float(price),
            exact=is_exact(fit),
        )

    def lead_over(self, old: Standing) -> float:
        """By how much, in −2 log odds, this is ahead of the structure that stands."""
        size = min(self, old, key=lambda standing: standing.misfit).size

        def score(own: Standing) -> float:
            few = 2 * own.constants * (own.constants + 1) / max(own.rows - own.constants - 1, 1)
            return (
                size * own.misfit
                + np.log(size) * own.constants
                + few
                + own.price
                - thresholds.EXACT_ADVANTAGE * own.exact
            )

        return float(score(old) - score(self) - thresholds.EXACT_ADVANTAGE * old.exact)


def independent_residuals(fit: Fit) -> float:
    return sum(effective_size(column[~np.isnan(column)]) for column in fit.kept_gaps.T[fit.problem.samples.measured])


def is_exact(fit: Fit) -> bool:
    problem = fit.problem
    return problem.exact and not (problem.noise.memory.any() or residuals.is_structured(fit))


def unusual(candidate: Candidate) -> float:
    """What the candidate's terms cost beyond a linear one."""
    if not (library := candidate.library):
        return 0.0
    linear = 2 * np.log(len(library.base.signature.variables) - 1) + 1
    return sum(max(library.terms[j].cost - linear, 0) for j in set(library.term_of[list(candidate.support)]))


def floors(task: Task) -> Array:
    """The error in each channel under which one forecast is no better than another."""
    scatter = np.sqrt(task.smoothed.noise.variance.mean(axis=0))
    return np.clip(
        thresholds.FLAWS_OVER_NOISE * scatter,
        PRECISION * task.samples.scale,
        thresholds.USUAL_FLAWS * task.samples.scale,
    )
