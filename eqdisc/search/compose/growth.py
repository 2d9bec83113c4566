"""The search for one equation's law: the front of misfit against price is grown from its cheap end."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.expressions.tree import Expr
from eqdisc.search.compose.edits import Editor
from eqdisc.search.compose.law import Law
from eqdisc.search.compose.regression import Solution

_COUNT = 40  # as how many the residuals count while a law is still far off
_REFINED, _STEPS, _MOST_TERMS = 12, 10, 8
_FAR = 3.0  # times the least squared residuals


class Growth:
    """The laws that were fitted to one regression.

    Args:
        linear: Terms that a law which is still far off is given before it is edited, since no flux shows without them.

    Attributes:
        fitted: Each form's best solution, and its price.
    """

    def __init__(self, editor: Editor, price: Callable[[Law], float], seeds: Sequence[Law], linear: Sequence[Expr]):
        self._editor, self._linear, self.regression = editor, linear, editor.regression
        self._price = cache(lambda terms: price(Law(terms, {})))
        self.fitted: dict[tuple[Expr, ...], tuple[Solution, float]] = {}
        self.expanded: set[tuple[Expr, ...]] = set()
        for law in (*seeds, Law((), {})):
            self._keep_pruned(self.regression.started(law).refined(_STEPS))

    def _misfit(self, rss: Array | float) -> Array:
        return _COUNT * np.log(rss + self.regression.floor + 5)

    def _keep(self, solution: Solution) -> None:
        old = self.fitted.get(terms := solution.terms)
        if solution.rss < (old[0].rss if old else np.inf):
            self.fitted[terms] = solution, self._price(terms)
            if old and solution.rss < 0.7 * old[0].rss:
                self.expanded.discard(terms)

    def _keep_pruned(self, solution: Solution) -> None:
        self._keep(solution)
        if solution.rss < np.inf and (spare := solution.spare(np.exp(thresholds.LAW_CONSTANT_COST / _COUNT))):
            law = Law.of([term for j, term in enumerate(solution.terms) if j not in spare], solution.law.constants)
            self._keep(self.regression.started(law).refined(3))

    def ranked(self, count: float | None = None) -> list[Solution]:
        """The solutions by their scores, with the residuals counted as they are, or as so many."""
        solutions, prices = zip(*self.fitted.values(), strict=True)
        rss = np.array([solution.rss for solution in solutions])
        misfit = self.regression.deviance(rss) if count is None else self._misfit(rss) * count / _COUNT
        return [solutions[j] for j in np.argsort(misfit + prices)]

    def score(self, solution: Solution) -> float:
        return float(self.regression.deviance(solution.rss)) + self.fitted[solution.terms][1]

    def front(self) -> list[tuple[float, Solution]]:
        """The laws that cost no more than the best, cheapest first, each with how far a cheaper one is ahead of it."""
        limit = self.fitted[self.ranked()[0].terms][1]
        cheaper = sorted((entry for entry in self.fitted.values() if entry[1] <= limit), key=lambda entry: entry[1])
        scores = np.array([self._misfit(solution.rss) + price for solution, price in cheaper])
        return list(zip(scores - np.minimum.accumulate(scores), (solution for solution, _ in cheaper), strict=True))

    def grow(self, most: int, reach: float) -> int:
        """Expand up to `most` laws: mostly the cheapest that is on the front, and in between the best.

        Args:
            reach: How far behind the front a law may be.

        Returns:
            How many were expanded.
        """
        for turn in range(most):
            waiting = [entry for entry in self.front() if entry[1].terms not in self.expanded and entry[0] < reach]
            chosen = None
            if turn % 4 == 3 or turn > most - 5 or not waiting:
                chosen = self._first_new(s for leader in self.ranked()[:2] for s in (leader, self._fuller(leader)))
            if chosen is None and waiting:
                parent = min(waiting, key=lambda entry: entry[0])[1]
                far = parent.rss > _FAR * min(solution.rss for solution, _ in self.fitted.values())
                chosen = (self._first_new([self._fuller(parent)]) if far else None) or parent
                if len(parent.terms) != 2:  # a flux and a loss may well be all, so they get a turn of their own
                    self.expanded.add(parent.terms)
            if chosen is None:
                return turn
            self._expand(chosen)
        return most

    def _first_new(self, solutions: Iterable[Solution]) -> Solution | None:
        return next((s for s in solutions if s.rss < np.inf and s.terms not in self.expanded), None)

    def _fuller(self, solution: Solution) -> Solution:
        return self.regression.started(Law.of([*solution.terms, *self._linear], solution.law.constants)).refined(3)

    def _expand(self, parent: Solution) -> None:
        self.expanded.add(parent.terms)
        laws = {law.terms: law for law in reversed(list(self._editor.neighbours(parent, self._misfit)))}
        tried = [
            (self.regression.started(law), self._price(terms))
            for terms, law in laws.items()
            if len(terms) <= max(_MOST_TERMS, len(parent.terms) - 1) and terms not in self.expanded and law.is_flat
        ]
        tried.sort(key=lambda entry: self._misfit(entry[0].promised) + entry[1])
        refined = 0.0
        for solution, _ in tried:
            old = self.fitted.get(solution.terms)
            if refined < _REFINED and not (old and old[0].rss < 1.01 * solution.promised):
                refined += 1 if not solution.is_final else 0.25
                self._keep_pruned(solution.refined(_STEPS))
            else:
                self._keep(solution)
