"""The laws that are one edit away from a fitted one. Those that add something are screened as regression columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.expressions.program import Program
from eqdisc.expressions.tree import (
    ONE,
    Expr,
    add,
    div,
    folded,
    mul,
    num,
    power,
    rewritten,
    substitute,
    summands,
    var,
    walk,
)
from eqdisc.fields.symbolic import Constant
from eqdisc.fields.terms import TWO, K, N, Term, Variable, scale
from eqdisc.search.compose import factors
from eqdisc.search.compose.law import Law, Prices, factors_of, form_of, is_constant, names_in, written
from eqdisc.search.compose.regression import Regression, Solution

Steering = Callable[[Array], Array]  # what a residual sum of squares counts for, beside a price
_PROBE, _EXPONENT = "probe§", Constant(N[1], 0.5, 20, stride=1.0)
_EACH, _SCREENED = 4, 36  # forms from one screen, and from all


class Pool:
    """Terms at the points, each alone and times each of some `multipliers`."""

    def __init__(
        self, terms: Sequence[Term], multipliers: Sequence[Expr], prices: Prices, points: Array, names: Sequence[str]
    ):
        own = [Law.of([term.expr], {c.name: (c, x) for c, x in term.constants}, 4 * j) for j, term in enumerate(terms)]
        constants = {name: x for law in own for name, (_, x) in law.constants.items()}
        program = Program(
            [*(law.terms[0] for law in own), *multipliers],
            names,
            {name: (j, False) for j, name in enumerate(constants)},
        )
        values = program.values(points, np.array(list(constants.values())))
        sizes = np.abs(values[:, : len(own)]).max(axis=0)
        kept = np.flatnonzero((sizes > 1e-100) & (sizes < 1e100))
        self.terms, self.multipliers = [terms[j] for j in kept.tolist()], [ONE, *multipliers]
        self.values, self.scaled = values[:, kept] / sizes[kept], np.c_[np.ones(len(points)), values[:, len(own) :]]
        forms: dict[Expr, int] = {}
        self.forms = np.array([forms.setdefault(term.expr, len(forms)) for term in self.terms], dtype=int)
        self.costs = np.array(
            [prices.term(t.expr) + thresholds.LAW_CONSTANT_COST * len(t.constants) for t in self.terms]
        )
        self.divides = np.array([all(n < 0 for _, n in factors_of(term.expr)) for term in self.terms], dtype=bool)


class Editor:
    """Edits for one equation.

    Args:
        factors, plain: What a term may be multiplied by; and the whole terms that have no constants.
        elsewhere: The terms of the other equations.
    """

    def __init__(
        self, regression: Regression, variables: Sequence[Variable], factors: Pool, plain: Pool, elsewhere: Pool
    ):
        self.regression, self.variables, self.factors, self.plain = regression, variables, factors, plain
        which = thresholds.FACTOR_COST + 2 * np.log(len(variables))
        self._additions = [
            (
                pool,
                multiplier,
                (regression.matrix * scaled) @ pool.values,
                share * pool.costs + which * (multiplier != ONE),
            )
            for pool, share in ((factors, 1.0), (plain, 1.0), (elsewhere, 0.2))
            for multiplier, scaled in zip(pool.multipliers, pool.scaled.T, strict=True)
        ]
        self._sizes = [np.einsum("ij,ij->j", columns, columns) for _, _, columns, _ in self._additions]

    def neighbours(self, solution: Solution, steering: Steering) -> Iterator[Law]:
        found = sorted(self._screened(solution, steering), key=lambda entry: entry[0])
        yield from (make() for _, make in found[:_SCREENED])
        yield from self._extended(solution)
        yield from _simpler(solution.law)
        yield from _freed(solution.law)
        yield from _common(solution.law)
        yield from _saturated(solution)

    def _screened(self, solution: Solution, steering: Steering) -> Iterator[tuple[float, Callable[[], Law]]]:
        """Each edit with its estimated score, less a charge for its rank, so that every kind gets a turn."""
        law, regression, pool = solution.law, self.regression, self.factors
        terms, one_more = law.terms, thresholds.COLUMN_COST + thresholds.LAW_CONSTANT_COST

        def screen(basis: Array, columns: Array, sizes: Array | None = None) -> Array:
            left = regression.target - basis @ (basis.T @ regression.target)
            sizes, inside = np.einsum("ij,ij->j", columns, columns) if sizes is None else sizes, basis.T @ columns
            gains = (left @ columns) ** 2 / (sizes * (1 + 1e-10) - np.einsum("ij,ij->j", inside, inside) + 1e-300)
            return steering(np.nan_to_num(left @ left - gains, nan=np.inf).clip(0))

        def times(values: Array, pool: Pool) -> Array:
            return (regression.matrix * (values / np.abs(values).max())) @ pool.values

        def best(scores: Array, pool: Pool, kept: Sequence[Expr], changed: Sequence[Expr], count: int = _EACH) -> list:
            order = np.argsort(scores)[:60]
            firsts = order[np.sort(np.unique(pool.forms[order], return_index=True)[1])[:count]]
            return [(scores[j], partial(_multiplied, law, kept, changed, pool.terms[j])) for j in firsts]

        def ranked(entries: list, count: int = _EACH) -> list:
            return [
                (rank + 1e-4 * score, make)
                for rank, (score, make) in enumerate(sorted(entries, key=lambda e: e[0])[:count])
            ]

        def additions(basis: Array, kept: Sequence[Expr]) -> list:
            return [
                entry
                for (own, multiplier, columns, costs), sizes in zip(self._additions, self._sizes, strict=True)
                for entry in best(screen(basis, columns, sizes) + costs, own, kept, [multiplier])
            ]

        whole = _basis(solution.a, solution.tangents)
        yield from ((rank / 2, make) for rank, make in ranked(additions(whole, terms), 12))
        if not terms:
            return
        scores = screen(whole, times(solution.values @ solution.weights, pool)) + pool.costs
        yield from ranked(best(np.where(pool.divides, scores, np.inf), pool, (), terms, 2))
        shapes = dict.fromkeys(written(tuple(f for f in factors_of(term) if f[0][0] != "var")) for term in terms)
        below = dict.fromkeys(written(tuple(f for f in factors_of(term) if f[1] < 0)) for term in terms)
        stubs = [[written(tuple(g for g in factors_of(t) if g not in gone)) for gone in _groups(t)] for t in terms]
        exprs = [*shapes, *below, *(stub for own in stubs for stub in own)]
        at_points = dict(
            zip(exprs, self._program(law, exprs).values(regression.points, solution.constants).T, strict=True)
        )
        yield from ranked(
            [
                entry
                for shape in shapes | below
                if shape != ONE
                for entry in best(
                    screen(whole, times(at_points[shape], self.plain)) + self.plain.costs, self.plain, terms, [shape]
                )
            ]
        )
        swaps, products = [], []
        for j, term in enumerate(terms):
            kept, a = [*terms[:j], *terms[j + 1 :]], np.delete(solution.a, j, axis=1)
            held = {name for other in kept for name in names_in(other)}
            basis = _basis(a, solution.tangents[:, [name in held for name in law.constants]])
            swaps += additions(basis, kept)
            columns = times(solution.values[:, j], pool)
            products += best(screen(_basis(a, solution.tangents), columns) + pool.costs, pool, kept, [term], 3)
            products += best(screen(whole, columns) + pool.costs + one_more, pool, kept, [term], 1)
            for stub in (stub for stub in dict.fromkeys(stubs[j]) if stub != ONE):
                swaps += best(screen(basis, times(at_points[stub], pool)) + pool.costs, pool, kept, [stub], 2)
        yield from ((rank / 3, make) for rank, make in ranked(swaps, 14))
        yield from ((rank / 3, make) for rank, make in ranked(products, 14))

    def _program(self, law: Law, exprs: Sequence[Expr], extra: Sequence[str] = ()) -> Program:
        names = [*extra, *law.constants]
        return Program(exprs, self.regression.names, {name: (j, False) for j, name in enumerate(names)})

    def _extended(self, solution: Solution) -> Iterator[Law]:
        """One more summand in a denominator, or in the argument of a function. At weight 0 it would change nothing."""
        law, regression, found = solution.law, self.regression, []
        basis = _basis(solution.a, solution.tangents)
        for socket, positive in _sockets(law).items():
            probed = [rewritten(term, {socket: add(socket, var(_PROBE))}) for term in law.terms]
            weights = np.c_[np.r_[solution.weights, 0], np.eye(len(probed) + 1)[-1]]
            program = self._program(law, [*probed, socket], [_PROBE])
            _, values, _, slopes = program.run(regression.points, np.r_[0, solution.constants], weights, tangents=1)
            atoms = {ONE: np.ones(len(values))}
            for v in self.variables:
                x = regression.points[:, regression.names.index(v.name)] - v.origin
                atoms |= {v.x: x} if v.is_amount or not positive else {}
                atoms |= {power(v.x, TWO): x**2} if positive else {}
            there = {written(factors_of(summand)) for summand in summands(socket)}
            for atom, x in ((atom, x) for atom, x in atoms.items() if atom not in there):
                column = regression.matrix @ (slopes[:, 0, 0] * x)
                column -= basis @ (basis.T @ column)
                w, natural = column @ solution.residual / (column @ column), np.std(values[:, 1]) / np.abs(x).max()
                if np.isfinite(w * natural) and natural > 0 and (w > 0 or not positive):
                    start = float(np.sign(w) * np.clip(abs(w), 0.02 * natural, 2 * natural))
                    found.append((w * (column @ solution.residual), socket, atom, start))
        for _, socket, atom, start in sorted(found, key=lambda entry: -entry[0])[:_EACH]:
            weight = K if atom == ONE else factors.W
            longer = {socket: add(socket, mul(weight, atom))}
            yield Law.of([rewritten(term, longer) for term in law.terms], {**law.constants, weight[1]: scale(start)})


def _basis(*columns: Array) -> Array:
    a = np.hstack(columns)
    return np.linalg.qr(a / (np.linalg.norm(a, axis=0) + 1e-300))[0]


def _multiplied(law: Law, kept: Sequence[Expr], changed: Sequence[Expr], factor: Term) -> Law:
    """The `kept` terms, and the `changed` ones times a factor whose constants are new."""
    names = {c.name: f"{c.name}§new" for c, _ in factor.constants}
    expr = substitute(factor.expr, {old: var(new) for old, new in names.items()})
    constants = {**law.constants, **{names[c.name]: (c, value) for c, value in factor.constants}}
    return Law.of([*kept, *(mul(term, expr) for term in changed)], constants)


def _groups(term: Expr) -> list[list[tuple[Expr, float]]]:
    """What may be taken from a term at once: one factor, or all the factors in one variable."""
    product = factors_of(term)
    alone = [
        [f for f in product if {name} == {n for n in names_in(f[0]) if not is_constant(n)}] for name in names_in(term)
    ]
    return [*([f] for f in product), *(group for group in alone if len(group) > 1)]


def _sockets(law: Law) -> dict[Expr, bool]:
    """The places that may take one more summand, and whether they have to stay positive."""
    found = {}
    for base, n in (f for term in law.terms for f in factors_of(term)):
        arguments = [node[1] for node in walk(base) if node[0] in ("exp", "tanh")]
        for argument in arguments:
            found[argument[2] if argument[0] == "mul" and argument[2][0] == "add" else argument] = False
        inner = base[1] if base[0] == "pow" else base
        if (
            not (arguments or any(node[0] in ("sin", "cos", "abs") for node in walk(base)))
            and inner[0] == "add"
            and (n < 0 or base[0] == "pow")
        ):
            found[inner] = True
    return found


def _simpler(law: Law) -> Iterator[Law]:
    """Without a term, a factor or a summand, or with a constant at a round value."""
    terms, constants = law
    for j, term in enumerate(terms):
        kept = [*terms[:j], *terms[j + 1 :]]
        yield Law.of(kept, constants)
        for base, n in factors_of(term):
            yield Law.of([*kept, mul(term, power(base, num(-np.sign(n))))], constants)
    for socket in _sockets(law):
        parts = summands(socket)
        for j in range(len(parts) * (len(parts) > 1)):
            shorter = {socket: add(*parts[:j], *parts[j + 1 :])}
            yield Law.of([rewritten(term, shorter) for term in terms], constants)
    for name, (_, value) in constants.items():
        whole = max(round(2 * value) / 2 if value < 2 else round(value), 0.5) if name[0] == "n" else np.sign(value)
        if name[0] in "nw" and abs(value / whole - 1) < 0.25:
            yield Law.of([folded(substitute(term, {name: num(whole)})) for term in terms], constants)


def _freed(law: Law) -> Iterator[Law]:
    """With each saturating factor of one variable as a Hill function, whose exponent is fitted; or one summand."""
    for socket in (socket for socket, positive in _sockets(law).items() if positive):
        for summand in summands(socket):
            if summand[0] == "mul" and summand[1][0] == "var" and summand[1][1] in law.constants:
                for v, degree in (f for f in factors_of(summand[2]) if f[0][0] == "var"):
                    raised = {summand: mul(summand[1], power(v, N))}
                    yield Law.of(
                        [rewritten(t, raised) for t in law.terms], {**law.constants, N[1]: (_EXPONENT, degree)}
                    )
    for j, term in enumerate(law.terms):
        for base, n in factors_of(term):
            parts = summands(base)
            if n != -1 or len(parts) != 2 or len(names := names_in(base)) != 2 or names[0] not in law.constants:
                continue
            k, x = var(names[0]), var(names[1])
            for degree in (d for d in (1, 2) if parts == [power(k, num(d)), power(x, num(d))]):
                ratio, rising = power(div(x, k), N), (x, degree) in factors_of(term)
                rest = mul(term, base, power(x, num(-degree * rising)), ratio if rising else ONE)
                changed = div(rest, add(ONE, ratio))
                yield Law.of(
                    [*law.terms[:j], changed, *law.terms[j + 1 :]], {**law.constants, N[1]: (_EXPONENT, degree + 0.5)}
                )


def _common(law: Law) -> Iterator[Law]:
    """With one term's denominator under all, in place of any of the same form; or under none."""
    below = dict.fromkeys(base for term in law.terms for base, n in factors_of(term) if n == -1 and base[0] == "add")
    for shared in below:
        others = [written(tuple(f for f in factors_of(t) if form_of(f[0]) != form_of(shared))) for t in law.terms]
        yield Law.of([div(term, shared) for term in others], law.constants)
        yield Law.of([written(tuple(f for f in factors_of(t) if f[0] != shared)) for t in law.terms], law.constants)
        pairs = zip(law.terms, others, strict=True)
        yield Law.of(
            [t if len(factors_of(t)) == len(factors_of(o)) else div(o, shared) for t, o in pairs], law.constants
        )


def _saturated(solution: Solution) -> Iterator[Law]:
    """With the largest linear terms inside one sigmoid, as the inputs of a neuron are."""
    law, sizes = solution.law, np.abs(solution.weights) * solution.values.std(axis=0)
    linear = [j for j in np.argsort(-sizes) if law.terms[j][0] == "var"]
    for first, *others in (linear[:count] for count in (3, 4) if len(linear) >= count):
        ratios = {f"w§{j}+": factors.ratio(solution.weights[j] / solution.weights[first]) for j in others}
        inner = add(law.terms[first], *(mul(var(name), law.terms[j]) for name, j in zip(ratios, others, strict=True)))
        spread = np.std(solution.values[:, [first, *others]] @ solution.weights[[first, *others]]) / abs(
            solution.weights[first]
        )
        rest = [term for j, term in enumerate(law.terms) if j not in (first, *others)]
        yield Law.of([*rest, ("tanh", mul(K, inner))], {**law.constants, **ratios, K[1]: scale(1.5 / spread)})
