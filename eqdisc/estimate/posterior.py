"""Levenberg-Marquardt steps for a field with a Gaussian prior, whose precisions the evidence adapts."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.chunks import ChunkedFit
from eqdisc.estimate.descent import Damping, Descent, descend
from eqdisc.estimate.normal_equations import adapted_precision, overfitting, root, solve
from eqdisc.fields.field import Field, GaussianPrior

MARQUARDT = Damping(least=1e-3, most=1e7, rise=6, fall=4)
_POINTS = 1500  # at which a step's effect is kept linear


class Penalty(Protocol):
    """A sum of squares that is added to the objective, from the field at the points `z`."""

    z: Array

    def cost(self, field: Field) -> float: ...

    def normal_equations(self, field: Field) -> tuple[Array | float, Array | float]: ...


class Posterior:
    """An `Iterate`: the normal equations at a fit, and Laplace's approximation around it.

    Args:
        precision: Of each group of parameters.

    Attributes:
        variance: That of a whitened residual.
        used: For each parameter, how far the data and not the prior determine it, from 0 to 1.
        score: An estimate of −2 log likelihood on new data, up to a constant.
    """

    def __init__(self, fit: ChunkedFit, precision: Array, penalty: Penalty | None = None):
        self.fit, self.precision, self.penalty, problem = fit, precision, penalty, fit.problem
        self._taken, self._slow, self._patience, self._tolerance = 0, 0, 1, np.inf
        self._diagonal = precision[self._prior.groups]
        gram: Any = sum(fit.of_parts(lambda part: part.gram, free=True))
        self.gram, self.pull = gram[:-1, :-1], gram[-1, :-1]
        variance, spare = fit.rss / problem.rows + problem.floor, problem.rows - problem.free_starts
        self.used = 1 - self._diagonal * (root(self.gram / variance, self._diagonal) ** 2).sum(axis=0)
        self.variance = variance * problem.rows / max(spare - self.used.sum(), 1)
        self.score = fit.deviance() + overfitting(self.used.sum(), spare) * problem.rows / max(spare, 1)

    @cached_property
    def _prior(self) -> GaussianPrior:
        prior = self.fit.field.prior()
        assert prior is not None
        return prior

    def determined(self) -> Array:
        """The directions (parameters, k) in which the data say much more than the prior."""
        deviation = self._diagonal**-0.5
        ratios, directions = np.linalg.eigh(self.gram / self.variance * np.outer(deviation, deviation))
        return deviation[:, None] * directions[:, ratios >= min(100, ratios[-1])]

    @cached_property
    def promised(self) -> float:
        """The residual sum of squares after a lightly damped step, to first order."""
        pull = self.pull / self.variance - self._diagonal * self.fit.field.parameters
        step = solve(self.gram / self.variance, self._diagonal + 1, pull)
        return max(self.fit.rss - 2 * step @ self.pull + step @ self.gram @ step, 0.0)

    @property
    def promised_score(self) -> float:
        return self.score - self.fit.deviance() + self.fit.deviance(self.promised)

    def maximised(
        self, steps: int, *, damping: float = 1.0, patience: int = 2, tolerance: float = np.inf
    ) -> Descent[Posterior]:
        """Step until `patience` steps in a row gain under the `tolerance`, and little for each parameter in use."""
        self._taken, self._slow, self._patience, self._tolerance = 0, 0, patience, tolerance
        return descend(self, MARQUARDT, steps=steps, damping=damping)

    @property
    def is_final(self) -> bool:
        return self._slow == self._patience

    @cached_property
    def _model(self) -> tuple[Array, Array, Array, Array]:
        """The next step's precisions, its normal equations, and the points at which it is kept linear."""
        field, z = self.fit.field, self.fit.estimate.points(_POINTS)
        # New units have no output yet, so the first step keeps the precisions that the old ones earned.
        precision = adapted_precision(self._prior, field.parameters, self.precision, self.used, 0.5 * (self._taken > 0))
        push, stiffness = self.penalty.normal_equations(field) if self.penalty else (0.0, 0.0)
        pull = self.pull / self.variance - precision[self._prior.groups] * field.parameters + push
        return (
            precision,
            self.gram / self.variance + stiffness,
            pull,
            np.vstack([z, self.penalty.z]) if self.penalty else z,
        )

    def trial(self, damping: float) -> Posterior | None:
        (precision, hessian, pull, z), here = self._model, self.fit
        diagonal = precision[self._prior.groups]

        def cost(fit: ChunkedFit) -> float:
            charge = self.penalty.cost(fit.field) if self.penalty else 0.0
            return fit.rss / self.variance + diagonal @ fit.field.parameters**2 + charge

        fit = ChunkedFit.if_finite(here.problem, here.field.moved(solve(hessian, diagonal + damping, pull), z), here.x)
        if not (fit and (gain := cost(here) - cost(fit)) > 0):
            return None
        other = Posterior(fit.settled(), precision, self.penalty)
        slow = gain < min(thresholds.SLOW_GAIN * other.used.sum(), self._tolerance)
        other._taken, other._slow = self._taken + 1, (self._slow + 1) * slow
        other._patience, other._tolerance = self._patience, self._tolerance
        return other
