"""Scoring every choice of terms on one linearisation, without integrating any of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.fields.library import Library
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.search.beam import Support, best_subsets
from eqdisc.search.score import Candidate, size_cost

_PLAUSIBLE = 30.0  # times `Library.prior`: larger weights than this are shrunk
_MOST_ENTRIES = 2e7  # in the regression; beyond it the dearest columns are left out


class Proposal(NamedTuple):
    """A support, and how far its score on the linearised problem is behind the best one's."""

    support: Support
    behind: float


class Screen:
    """The regression of the data on the library's columns, linearised at the `current` candidate.

    Args:
        tier: The highest tier of terms to consider.
        mean_square: The variance of a whitened residual, if the current fit is no guide to it.
        hints: Values for inner constants, in place of the grid's.
    """

    def __init__(
        self,
        current: Candidate,
        library: Library,
        *,
        tier: int,
        mean_square: float | None = None,
        hints: Mapping[str, float] | None = None,
    ):
        self.current, self.library, fit = current, library, current.fit
        self._proposals: dict[tuple[int, int], list[Proposal]] = {}
        self._tuned = {**(hints or {}), **current.tuned}
        allowed = np.flatnonzero(library.tier_of <= tier)
        cheapest = allowed[np.argsort(library.column_cost[allowed], kind="stable")[: int(_MOST_ENTRIES / fit.x.size)]]
        self._columns = np.union1d(cheapest, current.support).astype(np.int64)
        self._prior = _PLAUSIBLE * library.prior(self._columns, self._tuned)
        self._sensitivity = library.sensitivity(self._columns, fit.step.points, fit.step.transfer, self._tuned)
        self._deviation = np.sqrt(mean_square or fit.mean_square)
        self._a = fit.whiten(self._sensitivity)
        self._a *= self._prior / self._deviation
        self._a[:, ~np.isfinite(np.einsum("ij,ij->j", self._a, self._a))] = 0.0

        size, self._own = len(current.support), len(library.base.slots)
        self._b = (fit.b + fit.a[:, :size] @ current.field.weights) / self._deviation
        # The base's constants are in every model. Those inside the current terms may move too, free of charge.
        self._base = np.linalg.qr(fit.a[:, size : size + self._own])[0]
        self._tangents = fit.a[:, size + self._own :] * current.field.strides[self._own :] / self._deviation

    def _beyond_base(self, a: Array) -> Array:
        return a - self._base @ (self._base.T @ a) if self._own else a

    def proposals(self, width: int, least: int = 0) -> list[Proposal]:
        """The `width` best supports of each size, best first, up to a few terms beyond the best one or `least`."""
        if (width, least) not in self._proposals:
            self._proposals[width, least] = self._proposed(width, least)
        return self._proposals[width, least]

    def _proposed(self, width: int, least: int) -> list[Proposal]:
        current, library, columns = self.current, self.library, self._columns
        problem, inner = current.fit.problem, current.field.slots[self._own :]
        most = min(max(2 * len(current.support), 8 * len(problem.scale) + 6, least), len(columns), problem.rows)
        found = best_subsets(
            self._beyond_base(np.hstack([self._a, self._tangents]) if inner else self._a),
            self._beyond_base(self._b),
            terms=np.r_[library.term_of[columns], [library.owner[c.name] for c in inner]].astype(np.int64),
            column_cost=np.r_[library.column_cost[columns] + thresholds.EXPECTED_WEIGHT_COST, np.zeros(len(inner))],
            term_cost=library.term_cost + thresholds.EXPECTED_WEIGHT_COST * library.inner,
            size_cost=size_cost(problem, np.arange(most + len(inner) + 1)),
            weight=problem.rows / problem.redundancy,
            floor=problem.floor * problem.rows / self._deviation**2,
            seed=tuple(self._places(current.support).tolist()),
            width=width,
            least=least,
        )
        scores: dict[Support, float] = {}
        names = columns.tolist()
        for score, places in found:
            scores.setdefault(tuple(names[j] for j in places if j < len(names)), score)
        return [Proposal(support, score - found[0][0]) for support, score in scores.items()]

    def _places(self, support: Support) -> Array:
        return np.searchsorted(self._columns, support)

    def start(self, support: Support) -> tuple[SymbolicField, Array]:
        """The field and the nodes from which to refit a support."""
        current, library, places = self.current, self.library, self._places(support)
        a = self._a[:, places]
        stacked = np.vstack([self._beyond_base(a), np.eye(len(places))])
        scaled = np.linalg.lstsq(stacked, np.r_[self._b, np.zeros(len(places))], rcond=1e-14)[0]
        scaled[scaled * library.sign_of[list(support)] < 0] = 0.0
        weights, left = scaled * self._prior[places], (self._b - a @ scaled) * self._deviation
        size = len(current.support)
        own = slice(size, size + self._own)
        shift = np.linalg.lstsq(current.fit.a[:, own], left)[0] if self._own else np.zeros(0)
        base = library.base.with_parameters(current.field.values[: self._own])
        shift = np.clip(shift, *(base.step_limits() or (0, 0)))
        push = self._sensitivity[:, :, places] @ weights + current.fit.columns[:, :, own] @ shift
        push -= current.fit.columns[:, :, :size] @ current.field.weights
        field = library.field(support, weights, self._tuned, base.moved(shift).values)
        return field, current.fit.nodes_after(push, left - current.fit.a[:, own] @ shift)
