"""Choosing terms: screen every subset on one linearisation, refit the best few, and linearise again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.fields.library import Library
from eqdisc.parallel import in_advance
from eqdisc.search.beam import Support
from eqdisc.search.inner_constants import tuned_to
from eqdisc.search.score import Candidate
from eqdisc.search.screen import Proposal, Screen
from eqdisc.solve.collocation import Collocation

_WIDTH, _LEADERS, _MOST_GUESSES, _MOST_TUNED = 6, 3, 10, 6
_ROUGH = 0.01  # of how far a model is behind
_DAMPING = 2.0  # per usual time step


class Search:
    """The models tried on one problem, and the best of them.

    Args:
        tier: The highest tier of terms to consider.
        frugal: Whether to keep only the score and the field of a model that loses.
    """

    def __init__(self, current: Candidate, *, tier: int = 2, frugal: bool = False):
        assert current.library is not None
        self.library: Library = current.library
        self.best, self.tier, self._frugal = current, tier, frugal
        self.tried: dict[Support, Candidate | None] = {current.support: current}
        self._screen: Screen | None = None

    def screen(self) -> Screen:
        if self._screen is None or self._screen.current is not self.best:
            self._screen = None  # so that two are never in memory
            self._screen = Screen(self.best, self.library, tier=self.tier)
        return self._screen

    def fits(self) -> list[Candidate]:
        """Every model that was fitted, best first."""
        return sorted(filter(None, self.tried.values()), key=lambda candidate: candidate.score)

    def open(self) -> Candidate:
        """The first round, from a linearisation that is no fit: the curve there is trusted more than the screen."""
        screen = Screen(self.best, self.library, tier=self.tier, mean_square=1.0)
        self.refit(screen, self._shortlist(screen.proposals(_WIDTH), _LEADERS), keep_nodes=True)
        return self.best

    def climb(self, rounds: int = 6, leaders: int = _LEADERS) -> Candidate:
        """Go on until a round brings nothing better."""
        for _ in range(rounds):
            before = self.best
            self.refit(self.screen(), self._shortlist(self.screen().proposals(_WIDTH), leaders))
            if self.best is before:
                break
        return self.best

    def add_fast_decay(self) -> Candidate:
        """Look for fast decay, which a linearisation at a model without it cannot see.

        An unlikely equation is the sign: many terms mimic a state that is tied to the others. So each such state is
        linearised once more with strong damping in place of its terms.
        """
        current, fit, mesh = self.best, self.best.fit, self.best.fit.problem.mesh
        entries = self.library.direction_of[list(current.support)] != 0
        costs = self.library.column_cost[list(current.support)] @ entries
        for k in [k for k in np.argsort(-costs)[:2] if entries[:, k].sum() > 1 and fit.problem.transition.is_flow]:
            damping = _DAMPING / mesh.samples.step * (np.arange(len(costs)) == k)
            field = current.field.with_parameters(np.r_[current.field.weights * ~entries[:, k], current.field.values])
            other = Fit.if_finite(fit.problem, field, fit.x, step=Collocation(damping).linearise(field, fit.x, mesh))
            if other is None:
                continue
            damped = replace(current, fit=other)
            screen = Screen(damped, self.library, tier=min(self.tier, 1), mean_square=fit.mean_square)
            self.refit(screen, self._shortlist(screen.proposals(_WIDTH), _LEADERS))
        return self.best

    def tune_inner_constants(self) -> Candidate:
        """Look for one term with well-tuned inner constants in place of several, or of a wrong one."""
        current, library = self.best, self.library
        columns = list(current.support)
        weights = 1 + 2 * (library.tier_of[columns] > 0)
        suspect = np.flatnonzero(weights @ (library.direction_of[columns] != 0) > 3)
        if len(suspect) and library.inner.any():
            screen = Screen(current, library, tier=self.tier, hints=tuned_to(current, library, suspect[:_MOST_TUNED]))
            self.refit(screen, self._shortlist(screen.proposals(_WIDTH), _LEADERS))
        return self.best

    def survey(self, size: int | None) -> None:
        """Also fit the best model of each size near the best one's, and of the given `size`."""
        screen = self.screen()
        reach = min(len(self.best.support), max(2, int(3e5 / self.best.fit.x.size / (len(self.best.support) + 1))))
        wanted = {len(self.best.support) + k: 1 for k in range(-reach, 3)} | ({} if size is None else {size: _LEADERS})
        supports = {}
        for support, behind in screen.proposals(_WIDTH, size or 0):
            if wanted.get(len(support), 0) > 0:
                wanted[len(support)] -= 1
                # A model that is far behind need not be fitted as closely, unless it was asked for.
                supports[support] = 0.0 if len(support) == size else _ROUGH * behind
        for support in supports:
            earlier = self.tried.get(support)
            if (
                earlier is None or earlier.score > self.best.score + thresholds.SEARCH_MARGIN
            ):  # it was given up on, perhaps unconverged
                self.tried.pop(support, None)
        self.refit(screen, supports, patient=True, tolerances=supports)

    def _shortlist(self, proposals: list[Proposal], leaders: int) -> list[Support]:
        """The leaders, and the best of each smaller size whose inner constants are still only guesses."""
        library, forms, any_inner = self.library, set(), self.library.inner.any()
        first: list[Support] = []
        guessed: defaultdict[int, list[Proposal]] = defaultdict(list)
        for support, behind in proposals:
            if len(first) == leaders and not any_inner:
                break
            form, size = tuple(sorted(library.form_of[list(support)])), len(support)
            if form in forms:
                continue
            forms.add(form)
            if len(first) < leaders and behind < thresholds.SEARCH_MARGIN:
                first.append(support)
            elif library.inner[library.term_of[list(support)]].any() and size <= len(proposals[0].support):
                guessed[size].append(Proposal(support, behind))
        guesses = sorted((guess for same in guessed.values() for guess in same[:leaders]), key=lambda g: g.behind)
        return [*first, *(guess.support for guess in guesses[:_MOST_GUESSES])]

    def refit(
        self,
        screen: Screen,
        supports: Iterable[Support],
        *,
        keep_nodes: bool = False,
        patient: bool = False,
        tolerances: Mapping[Support, float] = frozendict(),
    ) -> None:
        current, new = screen.current, [support for support in dict.fromkeys(supports) if support not in self.tried]

        def attempt(support: Support) -> tuple[Candidate | None, list[tuple[float, bool]]]:
            """The fit; and at each of its steps the score that it might still reach, and whether it was given up."""
            cost, hopes = self.library.cost(support), []

            def abandon(fit: Fit, promised: float) -> bool:
                converging = promised < thresholds.CONVERGING * fit.rss and fit.size > len(support)
                hope = -np.inf if converging else fit.deviance(0.8 * promised) + cost + 2 * fit.size
                hopes.append((hope, self._is_hopeless(hope)))
                return hopes[-1][1]

            field, x = screen.start(support, keep_nodes=keep_nodes)
            fit = minimise(
                current.fit.problem,
                field,
                x,
                steps=8 if patient else 12,
                abandon=None if patient else abandon,
                tolerance=max(tolerances.get(support, 0), thresholds.DEVIANCE_TOLERANCE),
            )
            return replace(current, fit=fit, support=support) if fit else None, hopes

        attempts = in_advance(attempt, new, threads=current.fit.suits_threads and len(new) > 1)
        for support, (candidate, hopes) in zip(new, attempts, strict=True):
            if any(self._is_hopeless(hope) != gave_up for hope, gave_up in hopes):  # it ran ahead of a better model
                candidate = attempt(support)[0]
            if candidate and candidate.score < self.best.score:
                self.best = candidate
            elif candidate and self._frugal:
                candidate.fit.release()
            self.tried[support] = candidate

    def _is_hopeless(self, score: float) -> bool:
        return bool(score - self.best.score > thresholds.SEARCH_MARGIN)
