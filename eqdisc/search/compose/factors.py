"""The factors that laws are composed of: the library's families, and templates that no edit of those leads to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from eqdisc.expressions.tree import ONE, Expr, add, div, mul, neg, num, power, step, var
from eqdisc.fields.symbolic import Constant
from eqdisc.fields.terms import FAMILIES, PHASE, TWO, K, Term, Variable, scale
from eqdisc.search.compose.law import Law

W = var("w§")


def ratio(value: float) -> tuple[Constant, float]:
    """The weight of one more summand, which keeps its sign."""
    return scale(value)[0]._replace(name=W[1]), value


def _place(v: Variable, share: float) -> tuple[Constant, float]:
    return Constant(PHASE[1], stride=v.span / 4), float(v.values.min() + share * v.span)


def _of_one(v: Variable) -> Iterator[Term]:
    x, top = v.x, float(v.values.max())
    for share in np.linspace(0.1, 0.9, 9):
        yield Term(("abs", add(x, neg(PHASE))), 0, (_place(v, share),))
        for k in (-40 / v.span, 40 / v.span):
            yield Term(div(ONE, add(ONE, ("exp", mul(K, add(PHASE, neg(x)))))), 0, (scale(k), _place(v, share)))
    for k in np.array([1, 3]) / v.span:
        yield Term(("exp", neg(mul(K, power(x, TWO)))), 0, (scale(k / v.size),))
    if not v.is_amount:
        yield from (Term(step(x), 0), Term(step(neg(x)), 0))
        for limit in v.size * np.array([0.15, 0.3, 0.5, 0.75]):  # a value that is clipped on both sides
            yield Term(add(("abs", add(x, K)), neg(("abs", add(x, neg(K))))), 0, (scale(limit),))
        return
    for k in v.size * np.array([0.003, 0.008]):
        yield Term(div(x, add(K, x)), 0, (scale(k),))
    # A share of a fixed total leaves a remainder, in which a rate may saturate too.
    for k in np.array([0.01, 0.05, 0.25]) if 0.3 < top < 1.02 else ():
        yield Term(div(left := add(ONE, neg(x)), add(K, left)), 0, (scale(k),))
    yield from [Term(add(ONE, neg(x)), 0)] * (0.3 < top < 1.02)
    for gap in np.array([0.03, 0.15, 0.6]) * v.span:
        yield Term(div(ONE, add(PHASE, neg(x))), 0, ((Constant(PHASE[1], top + v.span / 200, stride=gap), top + gap),))


def _of_two(u: Variable, v: Variable) -> Iterator[Term]:
    x, y, even = u.x, v.x, u.size / v.size
    if "rate" in (u.role, v.role):
        yield from [Term(("sqrt", add(power(x, TWO), power(y, TWO))), 0)] * (u.role == v.role)  # a speed, for drag
        return
    if u.is_amount and v.is_amount:
        for w in even * np.array([0.1, 0.3, 1, 3, 10]):
            yield Term(div(ONE, add(x, mul(W, y))), 0, (ratio(w),))
        for w, k in product(even * np.array([0.25, 1, 4]), u.size * np.array([0.1, 0.6])):
            yield Term(div(ONE, add(K, x, mul(W, y))), 0, (scale(k), ratio(w)))
    elif 0.1 < even < 10:
        for n in (-1.5, -1, -0.5, 0.5):
            yield Term(power(add(power(x, TWO), power(y, TWO)), num(n)), 0)
    for k in np.array([-6, -2, 2, 6]) / np.abs(u.values * v.values).max():
        yield Term(("exp", mul(K, x, y)), 0, (scale(k),))
    for w in np.array([-1, 1]) * u.span / v.span:
        total = Variable("", u.values + w * v.values)
        yield Term(("tanh", mul(K, add(x, mul(W, y)))), 0, (scale(4 / total.size), ratio(w)))
        for k, share in product(np.array([-10, 10]) / total.span, (0.3, 0.7)):
            inner = add(PHASE, neg(x), mul(W, y))
            yield Term(div(ONE, add(ONE, ("exp", mul(K, inner)))), 0, (scale(k), _place(total, share), ratio(-w)))


def _may_turn(v: Variable) -> bool:
    """An angle changes its sign, or swings about the half turn, or goes round."""
    return v.is_angle and (not v.is_amount or abs(np.median(v.values) - np.pi) < 0.3 or v.span > 2 * np.pi)


def _angles(variables: Sequence[Variable]) -> list[Expr]:
    """The positions that have a speed and may be angles, and the differences between them."""
    angles = [v for v in variables if v.role == "position" and _may_turn(v)][:4]
    return [*(v.x for v in angles), *(add(u.x, neg(v.x)) for u, v in combinations(angles, 2))]


def factors(variables: Sequence[Variable]) -> Iterator[Term]:
    """Each at some starting values of its constants. They are priced where they are used."""
    for v in variables:
        yield from (Term(v.x, 0), Term(power(v.x, TWO), 0))
        if len(np.unique(v.values)) >= 5:
            unlikely = ("polar", "wave", "difference", *(() if _may_turn(v) else ("sin", "cos")))
            own = replace(v, others=[other for other in variables if other is not v and other.role == "position"])
            if v.role == "rate":
                unlikely = tuple(set(FAMILIES) - {"abs", "sign", "sigmoid"})
            yield from (term for name, family in FAMILIES.items() if name not in unlikely for term in family(own))
            yield from _of_one(v)
            yield from [Term(power(v.x, num(-3)), 0)] if v.is_positive else ()
    for u, v in combinations(variables, 2):
        yield from _of_two(u, v)
    for angle, kind in product(_angles(variables), ("sin", "cos")):
        yield Term((kind, angle), 0)
    # The inertia of linked bodies depends on the angles between them.
    for angle, kind, k in product(_angles(variables), ("sin", "cos"), (0.3, 1.5)):
        yield Term(div(ONE, add(K, power((kind, angle), TWO))), 0, (scale(k),))


def mechanical(variables: Sequence[Variable]) -> Iterator[Term]:
    """The terms of Lagrange's equations: a sine, perhaps with a cosine, and perhaps with the square of a speed."""
    angles, speeds = _angles(variables), [v.x for v in variables if v.role == "rate"]
    squares = [ONE, *(power(speed, TWO) for speed in speeds)]
    for angle, cosine, square in product(angles, [ONE, *(("cos", angle) for angle in angles)], squares):
        yield Term(mul(square, ("sin", angle), cosine), 0)


def lagrangians(variables: Sequence[Variable]) -> Iterator[Law]:
    """The acceleration of one of two linked bodies whose inertia depends on an angle, with all its terms."""
    positions = [angle for angle in _angles(variables) if angle[0] == "var"]
    speeds = [v.x for v in variables if v.role == "rate"]
    for angle in _angles(variables) if len(speeds) <= 3 else ():
        forces = [*(("sin", x) for x in positions), *(mul(power(w, TWO), ("sin", angle)) for w in speeds)]
        terms = [*forces, *(mul(force, ("cos", angle)) for force in forces), *speeds]
        yield Law.of([div(term, add(K, power(("sin", angle), TWO))) for term in terms], {K[1]: scale(1.0)})
