"""Scoring every choice of terms on one linearisation, without integrating any of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.normal_equations import gram_matrix, square_root, triangular_factor
from eqdisc.fields.library import Library
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.parallel import blocks, mapped
from eqdisc.search.beam import Support, best_subsets
from eqdisc.search.score import Candidate, size_cost

_PLAUSIBLE = 30.0  # times `Library.prior`: larger weights than this are shrunk
_TALL = 100  # rows for each column, beyond which a square matrix with the same products stands in for the regression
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
        self._deviation = np.sqrt(mean_square or fit.mean_square)
        size, self._own, count = len(current.support), len(library.base.slots), len(self._columns)
        # The library's columns, those of the constants, and the target.
        whole, (points, transfer) = (
            np.empty((len(fit.b), count + fit.size - size + 1)),
            (fit.step.points, fit.step.transfer),
        )

        def fill(part: slice) -> None:
            a = fit.whiten(library.sensitivity(self._columns[part], points, transfer, self._tuned))
            a[:, ~np.isfinite(np.einsum("ij,ij->j", a, a))] = 0.0
            np.multiply(a, self._prior[part] / self._deviation, out=whole[:, part])

        mapped(fill, blocks(count, fit.x.size // 2, least=2))
        whole[:, count:-1] = fit.a[:, size:] / self._deviation
        whole[:, -1] = (fit.b + fit.a[:, :size] @ current.field.weights) / self._deviation
        if len(whole) > _TALL * whole.shape[1]:
            whole = square_root(gram_matrix(whole))
        self._a, self._constants, self._b = whole[:, :count], whole[:, count : count + self._own], whole[:, -1]
        # The base's constants are in every model. Those inside the current terms may move too, free of charge.
        self._base = np.linalg.qr(self._constants)[0] if self._own else self._constants
        self._tangents = whole[:, count + self._own : -1] * current.field.strides[self._own :]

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

    def start(self, support: Support, *, keep_nodes: bool = False) -> tuple[SymbolicField, Array]:
        """The field and the nodes from which to refit a support."""
        current, library, places = self.current, self.library, self._places(support)
        fit, a, size = current.fit, self._a[:, places], len(current.support)
        both = np.column_stack([self._beyond_base(a), self._b])
        root = triangular_factor(both.T @ both, np.ones(len(places) + 1), lambda: both)
        scaled = np.linalg.solve(root[:-1, :-1], root[:-1, -1])
        scaled[scaled * library.sign_of[list(support)] < 0] = 0.0
        field = library.field(support, scaled * self._prior[places], self._tuned, current.field.values[: self._own])
        moved, shift, own = field, np.zeros(0), slice(size, size + self._own)
        if self._own:
            base = library.base.with_parameters(current.field.values[: self._own])
            shift = np.linalg.lstsq(self._constants, self._b - a @ scaled)[0].clip(*(base.step_limits() or (0, 0)))
            moved = library.field(support, field.weights, self._tuned, base.moved(shift).values)
        if keep_nodes:
            return moved, fit.x
        push = _push(fit, field)
        left = fit.b - fit.whiten(push[:, :, None])[:, 0]
        if self._own:
            push, left = push + fit.columns[:, :, own] @ shift, left - fit.a[:, own] @ shift
        return moved, fit.nodes_after(push, left)


def _push(fit: Fit, field: SymbolicField) -> Array:
    """What each step of a fit would gain from another `field`, to first order, (nodes - 1, dim)."""
    points, transfer = (fit.step.points, fit.step.transfer)

    def part(rows: slice) -> Array:
        z = points[rows].reshape(-1, points.shape[2])
        change = (field.rates(z) - fit.field.rates(z)).reshape(*points[rows].shape[:2], -1)
        return np.einsum("nsrc,nsc->nr", transfer[rows], change)

    return np.concatenate(mapped(part, blocks(len(points), 2 * points[0].size)))
