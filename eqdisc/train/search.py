"""Choosing terms: score every subset on one linearisation, refit the best few, and linearise again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.library import Library
from eqdisc.fields.symbolic import SymbolicField, spread
from eqdisc.train.gauss_newton import refine
from eqdisc.train.problem import Linearisation, Problem
from eqdisc.train.subsets import Support, best_subsets

_PRIOR_WIDTH = 2.0  # a weight's prior deviation, in units of `Library.prior`
_GRID_COST = 4.0  # what an inner constant is expected to cost once it is fitted
MARGIN = 12.0  # a model that scores within this of the best is worth refitting


@dataclass(frozen=True)
class Candidate:
    """A choice of the library's columns, fitted."""

    library: Library
    support: Support
    fit: Linearisation

    @property
    def field(self) -> SymbolicField:
        assert isinstance(self.fit.field, SymbolicField)
        return self.fit.field

    @cached_property
    def tuned(self) -> dict[str, float]:
        return {c.name: value for c, value in zip(self.field.slots, self.field.values, strict=True)}

    @cached_property
    def penalty(self) -> float:
        """−2 log of the prior, and of the share of it that the data leave standing (Laplace's approximation)."""
        field, fit, library = self.field, self.fit, self.library
        prior = _PRIOR_WIDTH * library.prior_of(self.support, field)
        strides = 2 * np.where(field.strides < np.inf, field.strides, np.abs(field.values))
        a = fit.a * np.r_[prior, strides] / np.sqrt(fit.mean_square)
        narrowing = 2 * np.log(np.abs(np.linalg.qr(np.vstack([a, np.eye(a.shape[1])]), mode="r").diagonal())).sum()
        unusual = 4 * np.log1p((field.weights / prior) ** 2 / 3).sum()
        total = narrowing + unusual + library.cost(self.support) + _size_cost(fit.problem, a.shape[1])
        return float(total) if np.isfinite(total) else np.inf

    @cached_property
    def score(self) -> float:
        """−2 log of the model's posterior probability, up to a constant."""
        return self.fit.deviance() + self.penalty


def _size_cost(problem: Problem, size: Array | int) -> Array:
    """Hurvich and Tsai's small-sample correction, with the starting states counted as fitted."""
    starts = int(problem.mesh.first.sum()) * len(problem.scale)
    spare = (problem.rows - starts) / problem.redundancy - size - 1
    return np.where(spare > 0, 2 * size * (size + 1) / np.maximum(spare, 1e-9), 1e9 * size)


@dataclass(frozen=True)
class Proposal:
    """A support with its score on the linearised problem, relative to the model that was linearised."""

    support: Support
    gain: float
    weights: Array


class Screen:
    """The regression of the data on every column of the library, linearised at one candidate."""

    def __init__(self, current: Candidate, *, mean_square: float | None = None):
        self.current, library, fit = current, current.library, current.fit
        self._prior = _PRIOR_WIDTH * library.prior(current.tuned)
        self._sensitivity = library.sensitivity(fit.step.points, fit.step.transfer, current.tuned)
        self._a = fit.whiten(self._sensitivity)
        self._usable = np.isfinite(np.einsum("ij,ij->j", self._a, self._a) * self._prior**2)
        self._a[:, ~self._usable], self._prior[~self._usable] = 0.0, 0.0
        self._size = len(current.support)
        self._b = fit.b + fit.a[:, : self._size] @ current.field.weights
        self._deviation = np.sqrt(mean_square or fit.mean_square)

    def proposals(self, width: int, seeds: tuple[Support, ...] = ()) -> list[Proposal]:
        """The best supports of each size, best first."""
        current, library, problem = self.current, self.current.library, self.current.fit.problem
        own = len(library.base.slots)
        # The constants inside the current terms may move too: each is one more column, free of charge.
        inner = current.field.slots[own:]
        strides = current.field.strides[own:]
        a = np.hstack([self._a * self._prior, current.fit.a[:, self._size + own :] * strides]) / self._deviation
        b = self._b / self._deviation
        if own:
            basis = np.linalg.qr(current.fit.a[:, self._size : self._size + own])[0]
            a, b = a - basis @ (basis.T @ a), b - basis @ (basis.T @ b)
        most = min(max(2 * self._size, 8 * len(problem.scale) + 6), len(library), problem.rows)
        found = best_subsets(
            a,
            b,
            terms=np.r_[library.term_of, [int(c.name.rpartition("`")[2]) for c in inner]].astype(np.int64),
            column_cost=np.r_[library.column_cost, np.zeros(len(inner))],
            term_cost=library.term_cost + _GRID_COST * library.inner,
            size_cost=_size_cost(problem, np.arange(most + len(inner) + 1)),
            weight=problem.rows / problem.redundancy,
            floor=problem.floor * problem.rows / self._deviation**2,
            seeds=(current.support, *seeds),
            width=width,
        )
        scores: dict[Support, float] = {}
        for score, support in found:
            scores.setdefault(tuple(j for j in support if j < len(library)), score)
        here = scores.get(current.support, np.inf)
        best = next(iter(scores.values()))
        self._system = (a, b)
        return [Proposal(support, score - best, here - best) for support, score in scores.items()]

    def start(self, support: Support) -> tuple[SymbolicField, Array] | None:
        """The field and the nodes from which to refit a support. None if a weight has the wrong sign."""
        current, library, columns = self.current, self.current.library, list(support)
        a, b = self._system
        stacked = np.vstack([a[:, columns], np.eye(len(columns))])
        weights = np.linalg.lstsq(stacked, np.r_[b, np.zeros(len(columns))], rcond=1e-14)[0] * self._prior[columns]
        if (weights * library.sign_of[columns] < 0).any():
            return None
        field = library.field(support, weights, current.tuned, current.field.values[: len(library.base.slots)])
        push = self._sensitivity[:, :, columns] @ weights
        push -= self._sensitivity[:, :, list(current.support)] @ current.field.weights
        return field, current.fit.nodes_after(push, self._b - self._a[:, columns] @ weights)


def shortlist(library: Library, proposals: list[Proposal], count: int) -> Iterator[Support]:
    """What to refit: the leaders, and the best of each smaller size whose inner constants are still only guesses."""
    forms: set[tuple] = set()
    by_size: dict[int, int] = {}
    taken = 0
    for proposal in proposals:
        terms = library.term_of[list(proposal.support)]
        form = tuple(sorted(library.form_of[list(proposal.support)]))
        if form in forms:
            continue
        forms.add(form)
        size = len(proposal.support)
        if taken < count and proposal.gain < MARGIN:
            taken += 1
            yield proposal.support
        elif library.inner[terms].any() and size <= len(proposals[0].support) and by_size.get(size, 0) < count:
            by_size[size] = by_size.get(size, 0) + 1
            yield proposal.support


def improve(
    current: Candidate,
    tried: dict[Support, Candidate | None],
    *,
    width: int = 6,
    count: int = 3,
    mean_square: float | None = None,
    keep_nodes: bool = False,
) -> Candidate:
    """One round of the search. Every refit is added to `tried`; the best of them and `current` is returned."""
    library, problem, best = current.library, current.fit.problem, current
    screen = Screen(current, mean_square=mean_square)
    tried[current.support] = current
    for support in shortlist(library, screen.proposals(width), count):
        if support in tried:
            continue
        start = screen.start(support)

        def hopeless(fit: Linearisation, promised: float, support: Support = support) -> bool:
            return fit.deviance(0.8 * promised) + library.cost(support) + 4 * fit.a.shape[1] > best.score + MARGIN

        fit = start and refine(problem, start[0], current.fit.x if keep_nodes else start[1], hopeless=hopeless)
        tried[support] = candidate = Candidate(library, support, fit) if fit else None
        if candidate and candidate.score < best.score:
            best = candidate
    return best
