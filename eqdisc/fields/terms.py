"""Candidate terms: monomials, and the families of functions that science commonly uses.

A term's cost is −2 log of its prior probability, relative to the constant term: the price of saying which it is.
A family is a function from one variable to its terms; `FAMILIES` lists them. Inner constants start from a grid that
follows the variable's range, so that no family depends on the units.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import ONE, Expr, add, div, mul, neg, num, power, var
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import Constant


class Term(NamedTuple):
    """An expression, and starting values for the constants in it.

    Attributes:
        scalable: Whether it is also tried times each variable.
        tier: 0 for monomials up to degree 2, 1 for other terms that have no constants, 2 for the rest.
        friction: Whether it is a law of friction, which is expected to oppose the motion.
    """

    expr: Expr
    cost: float
    constants: tuple[tuple[Constant, float], ...] = ()
    scalable: bool = True
    tier: int = 2
    friction: bool = False


@dataclass(frozen=True)
class Variable:
    """A state or input with its `values` in the data, and the `others` beside it.

    Attributes:
        role: "state", "input", "rate" for the derivative of a state, or "position" for a state known to have one.
        origin: What has been taken from the values, and is taken from the variable in every term.
    """

    name: str
    values: Array
    others: Sequence[Variable] = ()
    role: str = "state"
    origin: float = 0.0

    def centred(self) -> Variable:
        """Counted from a round number nearby, if it is so far from zero that its powers could not be told apart."""
        if not 1e-13 * self.size < self.span < self.size / _FAR:
            return self
        origin = round(float(np.median(self.values)), -math.ceil(math.log10(self.span)))
        return replace(self, values=self.values - origin, origin=origin)

    @cached_property
    def x(self) -> Expr:
        return add(var(self.name), num(-self.origin)) if self.origin else var(self.name)

    @cached_property
    def size(self) -> float:
        return float(np.abs(self.values).max())

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.values))

    @property
    def moves(self) -> bool:
        return self.span > 1e-9 * self.size

    @cached_property
    def is_amount(self) -> bool:
        """Never negative, but for noise."""
        return self.values.min() > -0.03 * self.size

    @cached_property
    def is_positive(self) -> bool:
        return self.values.min() > 1e-3 * self.size

    @cached_property
    def is_plain(self) -> bool:
        """Likely to act linearly: an input, or a variable that covers too narrow a range for a curve to show."""
        return self.role == "input" or self.span < 0.1 * self.size

    @cached_property
    def is_angle(self) -> bool:
        """Plausibly in radians."""
        return self.role != "rate" and 0.3 < self.span < 300 and self.size < 1e3

    @cached_property
    def angle_cost(self) -> float:
        """An angle is seldom positive throughout, least of all a small one, and seldom swings over several turns."""
        swings = np.abs(np.diff(self.values)).sum() > 4 * self.span
        turns = swings * math.log(max(self.span / (2 * math.pi), 1))
        return 2.0 * self.is_amount + thresholds.UNLIKE_ANGLE_COST * (
            self.is_amount * (self.size < math.pi / 2) + turns
        )


def variables_of(region: Region) -> list[Variable]:
    """The states and inputs that terms are made of."""
    signature = region.signature
    roles = (
        ["state"] * signature.block + ["rate"] * (signature.dim - signature.block) + ["input"] * len(signature.inputs)
    )
    return [
        Variable(name, values, role=role).centred()
        for name, values, role in zip(signature.variables, region.points.T, roles, strict=False)
        if name not in signature.doses
    ]


# Placeholders, which the library renames apart. The mark keeps them from clashing with a column's name.
K, N, PHASE = var("k§"), var("n§"), var("c§")
TWO = num(2)
_TWO_TERMS = 16.0
_FAR = 200.0  # times its own range


def scale(value: float) -> tuple[Constant, float]:
    """The constant K, which keeps its sign, and where it starts."""
    low, high = sorted((value / 300, value * 300))
    return Constant(K[1], low, high, stride=0.0, relative=True), value


def _exponent(value: float, low: float, high: float) -> tuple[Constant, float]:
    return Constant(N[1], low, high, stride=0.5 * max(abs(value), 1)), value


def monomials(variables: Sequence[Variable], degree: int) -> Iterator[Term]:
    plain = {v.name for v in variables if v.is_plain}
    bases = {v.name: v.x for v in variables}
    amounts = {v.name for v in variables if v.is_amount}
    for k in range(degree + 1):
        cost = 2 * math.log(math.comb(len(variables) + k - 1, k)) + k
        for factors in combinations_with_replacement([v.name for v in variables], k):
            expr = mul(*(power(bases[n], num(factors.count(n))) for n in dict.fromkeys(factors)))
            bent = sum(factors.count(name) > 1 for name in plain)
            high = max(k - 2, 0) * amounts.issuperset(factors)
            yield Term(
                expr, cost + thresholds.UNUSUAL_COST * bent + thresholds.HIGH_DEGREE_COST * high, tier=int(k > 2)
            )


def _sin(v: Variable) -> Iterator[Term]:
    if v.is_angle:
        yield Term(("sin", v.x), 2 + v.angle_cost)
        yield Term(mul(("sin", v.x), ("cos", v.x)), 6 + v.angle_cost, scalable=False)
        for other in (o for o in v.others if o.is_angle):
            yield Term(mul(("sin", v.x), ("cos", other.x)), 8 + v.angle_cost + other.angle_cost, scalable=False)


def _cos(v: Variable) -> Iterator[Term]:
    if v.is_angle:
        yield Term(("cos", v.x), 3 + v.angle_cost)


def _polar(v: Variable) -> Iterator[Term]:
    """How a fixed push turns an angle, in polar coordinates or in amplitude and phase."""
    for radius in (o for o in v.others if v.is_angle and o.is_positive):
        for function in ("sin", "cos"):
            yield Term(div((function, v.x), radius.x), 7 + v.angle_cost, scalable=False)


def _difference(v: Variable) -> Iterator[Term]:
    for other in (o for o in v.others if v.name < o.name and "rate" not in (v.role, o.role)):
        gap = Variable("", v.values - other.values)
        if gap.is_angle:
            # Over small angles, a sine would only be a cheap way to write the two terms of a linear coupling.
            cost = _TWO_TERMS if gap.size < math.pi / 2 else gap.angle_cost - 2 * gap.is_amount
            yield Term(("sin", add(v.x, neg(other.x))), 4 + cost, scalable=False)
            yield Term(("cos", add(v.x, neg(other.x))), 8 + cost, scalable=False)


def waves(v: Variable, frequencies: Sequence[float], cost: float) -> Iterator[Term]:
    """sin(kx), cos(kx) and sin(kx + φ) at each frequency k."""
    for k in frequencies:
        rate = (Constant(K[1], stride=1 / max(v.span, v.size / 2)), k)
        yield Term(("sin", mul(K, v.x)), cost, (rate,), scalable=False)
        yield Term(("cos", mul(K, v.x)), cost + 1, (rate,), scalable=False)
        for phase in np.pi * np.array([0.25, 0.75]):
            both = ((Constant(K[1], stride=2 / v.span), k), (Constant(PHASE[1], stride=1 + 2 * v.size / v.span), phase))
            yield Term(("sin", add(mul(K, v.x), PHASE)), cost + 2, both, scalable=False)


def _wave(v: Variable) -> Iterator[Term]:
    yield from waves(v, list(np.array([2, 3, 4.5, 6, 8, 10, 12.5, 15]) / v.span), 9)


def _saturation(v: Variable) -> Iterator[Term]:
    for k in v.size * np.geomspace(0.02, 2, 7) if v.is_amount else ():
        if k + v.values.min() > 0.5 * k:
            yield Term(div(v.x, add(K, v.x)), 3, (scale(k),))
            yield Term(div(ONE, add(K, v.x)), 7, (scale(k),))


def _hill(v: Variable) -> Iterator[Term]:
    below = add(power(K, TWO), power(v.x, TWO))
    for k in v.size * np.geomspace(0.04, 1, 6) if v.role != "rate" else ():
        yield Term(div(power(v.x, TWO), below), 5, (scale(k),))
        yield Term(div(ONE, below), 6, (scale(k),))
        yield Term(div(v.x, below), 7, (scale(k),))
    for k in v.values.min() + v.span * np.array([0.1, 0.25, 0.5, 0.75]) if v.is_amount else ():
        ratio, constants = power(div(v.x, K), N), (scale(k), _exponent(4, 0.5, 20))
        if k > 0:
            yield Term(div(ratio, add(ONE, ratio)), 6, constants)
            yield Term(div(ONE, add(ONE, ratio)), 6, constants)


def _exp(v: Variable) -> Iterator[Term]:
    if v.is_angle and v.size < 20:
        yield Term(("exp", neg(v.x)), 7)
        yield Term(("exp", v.x), 8)
    for k in np.array([-8, -4, -2, -1, 1, 2, 4, 8]) / v.span:
        yield Term(("exp", mul(K, v.x)), 6, (scale(k),))
    for k in v.size**2 / v.span * np.array([1.5, 4]) if v.is_positive else ():
        yield Term(("exp", neg(div(K, v.x))), 10, (scale(k),))  # Arrhenius


def _sigmoid(v: Variable) -> Iterator[Term]:
    for k in np.array([2, 5, 12]) / v.size:
        # A steeper one is a sign, whose jump no mesh resolves.
        slope = scale(k)[0]._replace(high=100 / v.size)
        yield Term(("tanh", mul(K, v.x)), 7, ((slope, k),), scalable=False)
    for k, place in product(np.array([-12, -5, 5, 12]) / v.span, (0.2, 0.5, 0.8)):
        middle = (Constant(PHASE[1], stride=v.span / 4), v.values.min() + place * v.span)
        yield Term(div(ONE, add(ONE, ("exp", mul(K, add(PHASE, neg(v.x)))))), 6, (scale(k), middle), scalable=False)


def _power(v: Variable) -> Iterator[Term]:
    if v.is_amount:
        yield Term(("sqrt", v.x), 5)
        for n in (0.35, 0.7, 1.3, 1.7, 2.5):
            yield Term(power(v.x, N), 7, (_exponent(n, 0.05, 12),))
    if v.is_positive:
        yield Term(div(ONE, v.x), 6)
        yield Term(power(v.x, num(-2)), 8)


def _log(v: Variable) -> Iterator[Term]:
    if v.is_positive:
        yield Term(("log", v.x), 7)
        yield Term(mul(v.x, ("log", v.x)), 5, scalable=False)


def _abs(v: Variable) -> Iterator[Term]:
    if not (v.is_amount or Variable("", -v.values).is_amount):
        yield Term(("abs", v.x), 7)
        yield Term(mul(v.x, ("abs", v.x)), 4, scalable=False, friction=v.role == "rate")


def _sign(v: Variable) -> Iterator[Term]:
    if not (v.is_amount or Variable("", -v.values).is_amount):
        yield Term(("sign", v.x), 4, friction=v.role == "rate")


FAMILIES: dict[str, Callable[[Variable], Iterator[Term]]] = {
    "sin": _sin,
    "cos": _cos,
    "polar": _polar,
    "difference": _difference,
    "wave": _wave,
    "saturation": _saturation,
    "hill": _hill,
    "exp": _exp,
    "sigmoid": _sigmoid,
    "power": _power,
    "log": _log,
    "abs": _abs,
    "sign": _sign,
}


def functions(variables: Sequence[Variable], families: Sequence[str], tier: int = 2) -> Iterator[Term]:
    """Each family's terms up to a `tier` in each variable, alone and times a variable."""
    moving = [v for v in variables if v.moves]
    # Between a handful of values, as with a switch or a setting, no curve can be told from another.
    curved = [v for v in moving if len(np.unique(v.values)) >= 5]
    which = 2 * math.log(len(variables))
    for v, family in product(curved, families):
        unusual = v.is_plain or (v.role == "rate" and family not in ("abs", "sign"))
        for term in FAMILIES[family](replace(v, others=[o for o in moving if o is not v])):
            if term.constants and tier < 2:
                continue
            cost = term.cost + thresholds.FUNCTION_COST + which + thresholds.UNUSUAL_COST * unusual
            term = term._replace(tier=1 + bool(term.constants))
            yield term._replace(cost=cost)
            for factor in variables if term.scalable else ():
                if factor is not v or family in ("sin", "cos", "exp"):
                    # One amount checks another through a denominator far more often than through an exponential.
                    rare = thresholds.UNUSUAL_COST * (family == "exp" and v.is_amount and factor is not v)
                    dearer = cost + thresholds.FACTOR_COST + which + rare
                    yield term._replace(expr=mul(factor.x, term.expr), cost=dearer, friction=False)
