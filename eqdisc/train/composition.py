"""The stage that composes rate laws, for equations that the library's terms only approximate."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.data.samples import TIME
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.expressions.tree import ONE, Expr
from eqdisc.fields.library import Library
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import Part, SymbolicField, axis
from eqdisc.fields.terms import Term, monomials, variables_of
from eqdisc.measurement.noise import PRECISION
from eqdisc.search.beam import Support
from eqdisc.search.compose import factors
from eqdisc.search.compose.edits import Editor, Pool
from eqdisc.search.compose.growth import Growth
from eqdisc.search.compose.law import Law, Prices, is_constant, names_in, term_form
from eqdisc.search.compose.regression import Cells, Regression, Solution
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.train.refit import climb, refit, with_fitted_noise
from eqdisc.train.state import State
from eqdisc.train.task import Task

_ROUNDS, _TRIED, _MOST_VARIABLES = 5, 3, 10
_EXPANSIONS, _BUDGET = 32, 1400  # for one equation in one round; and in all, times the variables that each costs
_REACH = 6.0  # behind the front, within which laws are expanded; each further search of an equation adds as much
_LARGE = 1000  # readings
_LOOSER = 4.0  # the factor between the slacks that an equation may be given


def compose_laws(task: Task, state: State, *, early: bool) -> State:
    """Search each doubtful equation for a composed law, refit, and linearise again.

    Args:
        early: Whether only the first fit has been made. On large data the library's own search is slow to find that it
            lacks a term, so laws are composed before it. On small data they are composed after it.
    """
    first, signature = state.best, task.signature
    if not (first.library and task.model.composes and task.transition.is_flow and task.weighted):
        return state
    if signature.width + TIME > _MOST_VARIABLES or early != (first.fit.problem.rows > _LARGE):
        return state
    if not (early or len(first.curved(thresholds.UNUSUAL_EQUATION)) or residuals.is_structured(first.fit)):
        return state
    problem = first.fit.problem
    at_floor = problem.noise.variance.mean(axis=0) < 10 * (PRECISION * problem.channel_scale) ** 2
    if at_floor[problem.samples.measured].all():  # as close as the solver can tell
        return state
    if signature.dim == len(task.data) == 1 and not signature.inputs:  # on one curve, some law mimics any other cause
        return state
    if (best := Composer(task, first).run()) is None:
        return state
    if early:
        return State((best,))
    best = climb(refit(task, best, with_fitted_noise(task, best.fit)))
    old = refit(task, first, replace(first.fit.problem, noise=best.fit.problem.noise))
    better = best.score < old.counting(best.fit.problem.redundancy).score
    return State((best,)) if better else state


def _looseness(fit: Fit) -> Array:
    assert fit.problem.looseness is not None
    return fit.problem.looseness


def _in_order(library: Library, columns: Support, weights: Array, like: Candidate) -> tuple[Support, SymbolicField]:
    """The columns sorted, as the search keeps them, and their field with the constants of the candidate `like`."""
    order = np.argsort(columns)
    support = tuple(columns[j] for j in order)
    return support, library.field(support, weights[order], like.tuned, like.field.values[: len(library.base.slots)])


def _mechanical_roles(region: Region) -> dict[str, str]:
    """Each "rate", which changes its sign and is in proportion to the slope of another state, and that "position"."""
    states = region.signature.states
    x, slopes = (a / np.linalg.norm(a, axis=0) for a in (region.points[:, : len(states)], region.velocities))
    alike = np.abs(x.T @ slopes) * (1 - np.eye(len(states))) * ((x.min(axis=0) < 0) & (x.max(axis=0) > 0))[:, None]
    # In a harmonic motion each of the two is the slope of the other. The closer match leads.
    pairs = np.argwhere((alike > 0.97) & (alike > alike.T) & (alike == alike.max(axis=0)))
    return {states[j]: "position" for _, j in pairs} | {states[i]: "rate" for i, _ in pairs}


class Composer:
    """While it works, each equation has the slack that the evidence gives it, so that no miss spreads to the others."""

    def __init__(self, task: Task, first: Candidate):
        assert first.library
        self.task, self.library, self.best = task, first.library, first.counting(1.0)
        roles = _mechanical_roles(self.library.region)
        self.variables = [
            replace(v, role=roles.get(v.name, v.role)) for v in variables_of(self.library.region) if v.moves
        ]
        self.prices = Prices(self.library.terms, self.variables)
        self._count = 100 * len(self.library.terms) + 100_000  # the next constant's number
        self._open = np.flatnonzero(self.library.direction_of.any(axis=0)).tolist()
        self._fronts: dict[int, list[Law]] = {}
        self._expanded: dict[int, set[tuple[Expr, ...]]] = {}
        self._searches = Counter[int]()
        self._rivals: dict[int, list[Law]] = {}
        self._budget = int(_BUDGET / (len(self.variables) + 2) / max(first.fit.x.size / 8000, 1))

    @property
    def _may_go_on(self) -> bool:
        return self._budget > 0 and time.monotonic() < self.task.hardware.deadline

    def run(self) -> Candidate | None:
        """The fit with composed laws, under its first slack; None if it found none that is better."""
        changed, settled = False, set[int]()
        problem = self.best.fit.problem
        looseness = np.full(problem.dim, 1.0 if problem.slack <= thresholds.FIRM else _LOOSER**2)
        self.best = refit(self.task, self.best, replace(problem, slack=thresholds.FIRM, looseness=looseness), steps=4)
        if self.best.fit.problem.looseness is None:  # the first fit is too wild to linearise at
            return None
        for turn in range(_ROUNDS):
            self.best = self._loosened(self.best, self._open, thorough=True)
            looseness, gained = _looseness(self.best.fit), False
            most = 1 if turn or problem.slack <= thresholds.FIRM else _LOOSER
            curved = self.best.curved(thresholds.UNUSUAL_EQUATION)
            doubtful = [k for k in self._open if looseness[k] > most or k in curved]
            if doubtful := [k for k in doubtful if k not in settled and self._may_go_on]:
                self._prepare()
            for k in takewhile(lambda _: self._may_go_on, sorted(doubtful, key=lambda k: looseness[k])):
                before = self.best
                self._improve(k)
                if self.best.score < before.score - thresholds.CLOSE_RIVAL:
                    gained, settled = True, set()
                elif looseness[k] <= _LOOSER and (self._searches[k] > 1 or not self._is_intricate(k)):
                    settled.add(k)
                changed |= self.best is not before
            if not doubtful:
                break
            if not gained:
                continue
            self.best = Search(self._in_library(self.best)).climb(rounds=2 if len(self.best.support) < 16 else 1)
            self.best = refit(self.task, self.best, with_fitted_noise(self.task, self.best.fit))
        if not changed:
            return None
        best = self._in_library(self.best, [law for laws in self._rivals.values() for law in laws])
        slack = min(problem.slack, thresholds.FIRM * _looseness(best.fit).max())
        best = replace(best, composed=slack <= _LOOSER * thresholds.FIRM or problem.dim > 3)
        return refit(self.task, best, replace(best.fit.problem, slack=slack, looseness=None))

    def _loosened(self, candidate: Candidate, equations: Sequence[int], *, thorough: bool = False) -> Candidate:
        """The candidate under the slacks that make it the most probable."""
        fit = candidate.fit

        def deviance(looseness: Array) -> float:
            other = Fit.if_finite(replace(fit.problem, looseness=looseness), fit.field, fit.x, step=fit.step)
            return other.deviance(float(other.root[-1, -1] ** 2)) if other else np.inf

        looseness = _looseness(fit)
        least = deviance(looseness) - thresholds.VERY_CLOSE_RIVAL
        for _ in range(4):
            before = looseness
            for k in equations:
                for factor in (1 / _LOOSER, _LOOSER)[: 1 + thorough]:
                    other = looseness * factor ** np.equal(range(len(looseness)), k)
                    if 1 <= other[k] <= _LOOSER**4 and (found := deviance(other)) < least:
                        looseness, least = other, found - 1
                        break
            if looseness is before:
                break
        if looseness is fit.problem.looseness:
            return candidate
        moved = minimise(replace(fit.problem, looseness=looseness), fit.field, fit.x, steps=6)
        return replace(candidate, fit=moved) if moved else candidate

    def _prepare(self) -> None:
        self._points = Cells.of(self.best.fit, self.task.signature.width + TIME)
        pool = partial(Pool, prices=self.prices, points=self._points.points, names=self.task.signature.variables)
        self._factors = pool(list(factors.factors(self.variables)), [v.x for v in self.variables])
        fixed = [term for term in self._factors.terms if term.expr[0] in ("sin", "cos", "sign")]
        degree = 3 if len(self.variables) < 7 else 2
        self._plain = pool([*monomials(self.variables, degree), *factors.mechanical(self.variables), *fixed], [])
        self._pool = pool

    def _law(self, k: int) -> Law:
        field = self.best.field
        constants = {
            c.name: (c, float(x)) for c, x in zip(field.slots, field.values, strict=True) if is_constant(c.name)
        }
        return Law.of([part.expr for part in field.free if part.direction[k]], constants)

    def _improve(self, k: int) -> None:
        """Grow laws for equation k, and fit the leaders to the data."""
        fit, field, cells = self.best.fit, self.best.field, self._points
        mine = np.array([part.direction[k] != 0 for part in field.free], dtype=bool)
        theirs = {name for part in field.parts if not (part.free and part.direction[k]) for name in names_in(part.expr)}
        regression = Regression(
            fit,
            cells,
            k,
            field.free_values(cells.points)[:, mine] @ field.weights[mine],
            np.r_[~mine, [c.name in theirs for c in field.slots]].astype(bool),
            np.hstack(
                [self._plain.values, *(self._factors.values * x[:, None] for x in self._factors.scaled.T[[0, -1]])]
            ),
        )
        others = [term for j in self._open if j != k for term in self._terms(self._law(j)) if term.tier]
        editor = Editor(regression, self.variables, self._factors, self._plain, self._pool(others, []))
        price = partial(self.prices.law, elsewhere={term_form(term.expr) for term in others})
        few = len(self.variables) <= 3
        linear = [ONE, *(v.x for v in self.variables if few or v.name == field.signature.states[k])]
        growth = Growth(
            editor,
            price,
            [
                now := self._law(k),
                Law.of([v.x for v in self.variables], {}),
                *self._fronts.get(k, ()),
                *factors.lagrangians(self.variables),
            ],
            linear,
        )
        # What was tried in an earlier round is not tried again, but for the leaders.
        growth.expanded = self._expanded.get(k, set()) - {solution.terms for solution in growth.ranked()[:3]}
        loose = _looseness(fit)[k] > _LOOSER
        most = min(_EXPANSIONS if loose or k in self.best.curved(thresholds.UNUSUAL_EQUATION) else 4, self._budget)
        self._budget -= growth.grow(most, _REACH * (1 + self._searches[k]))
        self._searches[k] += 1
        ranked = growth.ranked()
        leaders = dict.fromkeys([*ranked[: _TRIED - 1], *(growth.ranked(n)[0] for n in (70, 30))])
        self._fronts[k] = [s.law for s in (*leaders, *(s for behind, s in growth.front() if behind < 3))]
        self._expanded[k], before = growth.expanded, self.best
        bar = growth.score(growth.fitted[now.terms][0]) + 3 if now.terms in growth.fitted else np.inf
        close = growth.score(ranked[0]) + thresholds.SEARCH_MARGIN
        self._rivals[k] = [s.law for s in ranked[:5] if growth.score(s) < close]
        for solution in (s for s in leaders if s.terms != now.terms and growth.score(s) < bar):
            if other := self._with_law(before, k, solution):
                self.best = min(self.best, other, key=lambda candidate: candidate.score)
        if self.best.fit.step.points.shape[:2] != cells.nearest.shape:
            self._prepare()

    def _numbered(self, law: Law) -> Law:
        """With names for its constants that no other term has."""
        self._count += len(law.constants)
        return law.renumbered(self._count - len(law.constants))

    def _is_intricate(self, k: int) -> bool:
        return self.prices.law(self._law(k), set()) > thresholds.INTRICATE_LAW

    def _terms(self, law: Law) -> list[Term]:
        terms = []
        for expr in law.terms:
            constants = tuple(law.constants[name] for name in names_in(expr) if name in law.constants)
            plain = expr[0] in ("num", "var")
            terms.append(Term(expr, self.prices.term(expr), constants, tier=0 if plain else 1 + bool(constants)))
        return terms

    def _with_law(self, old: Candidate, k: int, solution: Solution) -> Candidate | None:
        """The candidate with this law in equation k, fitted to the data."""
        law, field = self._numbered(solution.law), old.field
        kept = [(part, w) for part, w in zip(field.free, field.weights, strict=True) if not part.direction[k]]
        assert old.library
        held = {term.expr: term for term in old.library.terms}
        new = [self.library.same_as(term) for term in self._terms(law)]
        terms = {term.expr: term for term in (*(held[part.expr] for part, _ in kept), *new)}
        linear = [term for term in self.library.terms if term.expr[0] == "var"]
        library = self.library.with_terms((terms | {term.expr: term for term in linear}).values())
        parts = [*(part for part, _ in kept), *(Part(term.expr, axis(k, field.signature.dim)) for term in new)]
        if (support := library.columns_of(parts)) is None:
            return None
        weights = np.r_[[w for _, w in kept], solution.weights]
        support, start = _in_order(library, support, weights, old)
        fit = minimise(old.fit.problem, start, old.fit.x, steps=10)
        return self._loosened(Candidate(fit, library, support, old.guess), [k]) if fit else None

    def _in_library(self, candidate: Candidate, rivals: Sequence[Law] = ()) -> Candidate:
        """The candidate as a choice among the whole library and the composed terms that it and its `rivals` use."""
        assert candidate.library
        known, field = {term.expr for term in self.library.terms}, candidate.field
        used = (candidate.library.terms[j] for j in dict.fromkeys(candidate.library.term_of[list(candidate.support)]))
        tuned = [
            term._replace(constants=tuple((c, float(candidate.tuned[c.name])) for c, _ in term.constants))
            for term in used
            if term.expr not in known
        ]
        forms = {term_form(term.expr) for term in (*self.library.terms, *tuned) if term in tuned or not term.constants}
        for law in rivals:
            tuned += [term for term in self._terms(self._numbered(law)) if term_form(term.expr) not in forms]
            forms.update(map(term_form, law.terms))
        library = self.library.extended(tuned) if tuned else self.library
        support, same = _in_order(library, library.support_of(field), field.weights, candidate)
        return Candidate(Fit(candidate.fit.problem, same, candidate.fit.x), library, support, candidate.guess)
