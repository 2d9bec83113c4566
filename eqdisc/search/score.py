"""A fitted field with its score: the evidence for it, with no threshold and no units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.normal_equations import triangular_factor
from eqdisc.estimate.problem import Problem
from eqdisc.expressions.tree import is_monomial, to_sympy
from eqdisc.fields.library import Library
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.search.beam import Support

_NORMALISER = 2 * np.log(2 * np.log(2 * thresholds.LARGE_WEIGHT / thresholds.SMALL_WEIGHT) - 2) - np.log(2 * np.pi)


@dataclass(frozen=True)
class Candidate:
    """A fitted field: the `support` among the columns of a `library`, or a field of fixed form if there is none.

    Attributes:
        guess: The name of the first guess that it was started from.
        composed: Whether its terms come from the search for composed laws, which the library's own cannot improve on.
    """

    fit: Fit
    library: Library | None = None
    support: Support = ()
    guess: str = "smoothed"
    composed: bool = False

    @property
    def field(self) -> SymbolicField:
        assert isinstance(self.fit.field, SymbolicField)
        return self.fit.field

    def counting(self, redundancy: float) -> Candidate:
        return self if redundancy == self.fit.problem.redundancy else replace(self, fit=self.fit.counting(redundancy))

    def repeats(self, other: Candidate) -> bool:
        """Whether this is the `other` fit once more."""
        same = self.support == other.support and np.allclose(
            self.fit.field.parameters, other.fit.field.parameters, 0.2, 0
        )
        return same and self.score < other.score + 0.5

    def curved(self, least: float) -> Array:
        """The equations whose nonlinear terms count for at least so many: a monomial 1, and another term 1.5 or 2."""
        library = self.library
        assert library
        terms = [library.terms[j] for j in library.term_of[list(self.support)]]
        counts = [
            0 if t.expr[0] in ("num", "var") else 2 if t.constants else 1 if is_monomial(t.expr) else 1.5 for t in terms
        ]
        return np.flatnonzero(np.array(counts) @ (library.direction_of[list(self.support)] != 0) >= least)

    @cached_property
    def tuned(self) -> dict[str, float]:
        return {c.name: value for c, value in zip(self.field.slots, self.field.values, strict=True)}

    @cached_property
    def penalty(self) -> float:
        """−2 log of the prior, and of the share of it that the data leave standing (Laplace's approximation)."""
        if self.library is None:
            return self._formula_penalty()
        field, fit, library = self.field, self.fit, self.library
        prior = library.prior_of(self.support, field)
        strides = 2 * np.where(field.strides < np.inf, field.strides, np.abs(field.values))
        sizes = np.concatenate([thresholds.LARGE_WEIGHT * prior, strides]) / np.sqrt(fit.mean_square)
        root = triangular_factor(fit.gram[:-1, :-1] * sizes * sizes[:, None], np.ones(fit.size), lambda: fit.a * sizes)
        if not np.isfinite(root).all():
            return np.inf
        narrowing = 2 * np.log(np.abs(np.diag(root))).sum()
        # A weight's logarithm is about uniform between the small and the large multiple of its prior size.
        square = (field.weights / prior / thresholds.LARGE_WEIGHT) ** 2
        blur = (np.linalg.inv(root)[: len(prior)] ** 2).sum(axis=1)
        unusual = np.sum(
            np.log(square + blur + (thresholds.SMALL_WEIGHT / thresholds.LARGE_WEIGHT) ** 2)
            + 2 * np.log1p(square)
            + _NORMALISER
        )
        unusual += thresholds.PUSHING_FRICTION_COST * np.sum(
            library.friction_of[list(self.support)] & (field.weights > 0)
        )
        total = narrowing + unusual + library.cost(self.support) + size_cost(fit.problem, fit.size)
        return float(total) if np.isfinite(total) else np.inf

    def _formula_penalty(self) -> float:
        """Whoever writes a formula puts the signs in it, and expects positive constants that are alike in all runs."""
        field = self.fit.field
        if not isinstance(field, SymbolicField):
            return 0.0
        by_run = [field.values[[slot is c for slot in field.slots]] for c in field.constants if c.by_run]
        spread = sum(np.log1p(np.log(np.abs(values) + 1e-300).var()) * len(values) for values in by_run)
        return float(thresholds.WRONG_SIGN_COST * (field.values < 0).sum() + spread)

    @cached_property
    def score(self) -> float:
        """−2 log of the model's posterior probability, up to a constant."""
        return self.fit.deviance() + self.penalty


@dataclass(frozen=True)
class Alternative:
    """A model that was fitted beside the chosen one, or that one itself.

    Attributes:
        score: −2 log of its posterior odds against the chosen model, which has 0.
        misfit: Its rms residual, as a multiple of the chosen model's.
    """

    source: SymbolicField
    score: float
    misfit: float

    @property
    def size(self) -> int:
        """The number of terms that were chosen for it."""
        return len(self.source.free)

    @property
    def equations(self) -> dict[str, Any]:
        return {state: to_sympy(expr) for state, expr in self.source.equations().items()}


def size_cost(problem: Problem, size: Array | int) -> Array:
    """Hurvich and Tsai's small-sample correction, with the starting states counted as fitted."""
    starts = int(problem.mesh.first.sum()) * len(problem.scale)
    spare = (problem.rows - starts) / problem.redundancy - size - 1
    return np.where(spare > 0, 2 * size * (size + 1) / np.maximum(spare, 1e-9), 1e9 * size)
