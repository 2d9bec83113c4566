"""A rate law as a sum of products of factors, and its price in −2 log prior odds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from eqdisc import thresholds
from eqdisc.expressions.tree import (
    Expr,
    add,
    div,
    factorise,
    mul,
    num,
    power,
    substitute,
    summands,
    var,
    variables,
    walk,
)
from eqdisc.fields.symbolic import Constant
from eqdisc.fields.terms import Term, Variable

Product = tuple[tuple[Expr, float], ...]  # factors, with their exponents
Constants = Mapping[str, tuple[Constant, float]]

# Beyond that of a plain denominator. These follow the costs of the library's families.
_KIND_COSTS = {"cos": 1.0, "exp": 4.0, "tanh": 5.0, "abs": 4.0, "sign": 2.0, "log": 5.0, "sqrt": 3.0}


def is_constant(name: str) -> bool:
    return "§" in name


@lru_cache(maxsize=50_000)
def names_in(expr: Expr) -> tuple[str, ...]:
    return variables(expr)


@lru_cache(maxsize=50_000)
def form_of(expr: Expr) -> str:
    """What an expression has in common with those that differ only in their constants."""
    return repr(substitute(expr, {name: var("") for name in names_in(expr) if is_constant(name)}))


def _in_order(base: Expr) -> Expr:
    """A sum with its constant first, then its summands of weight 1, and then the others."""

    def place(summand: Expr) -> tuple[bool, bool, str]:
        constant = list(map(is_constant, names_in(summand)))
        return not all(constant), any(constant), form_of(summand)

    return add(*sorted(summands(base), key=place)) if len(summands(base)) > 2 else base


@lru_cache(maxsize=50_000)
def factors_of(expr: Expr) -> Product:
    """The factors that hold a variable, with the bare variables first."""
    kept = [(_in_order(base), n) for base, n in factorise(expr)[1] if n and not all(map(is_constant, names_in(base)))]
    return tuple(sorted(kept, key=lambda f: (f[0][0] != "var", form_of(f[0]), f[1], repr(f[0]))))


@lru_cache(maxsize=50_000)
def written(product: Product) -> Expr:
    above, below = (mul(*(power(base, num(side * n)) for base, n in product if side * n > 0)) for side in (1, -1))
    return div(above, below)


@lru_cache(maxsize=50_000)
def term_form(expr: Expr) -> str:
    return form_of(written(factors_of(expr)))


@lru_cache(maxsize=50_000)
def _is_flat(term: Expr) -> bool:
    bare = [abs(n) for base, n in factors_of(term) if base[0] == "var"]
    others = [(base, n) for base, n in factors_of(term) if base[0] != "var"]
    # A Hill function counts once, and a variable has either a whole exponent or a fitted one.
    count = sum(abs(n) for base, n in others if base[0] != "pow" or base[1][0] != "div")
    raised = {base[1] for base, _ in others if base[0] in ("pow", "sqrt")}
    return sum(bare) <= 5 and count <= 4 and not raised & {base for base, _ in factors_of(term)}


class Law(NamedTuple):
    """The terms of one equation, without their weights. Terms may share constants."""

    terms: tuple[Expr, ...]
    constants: Constants

    @classmethod
    def of(cls, terms: Iterable[Expr], constants: Constants, first: int = 0) -> Law:
        """Simplified, and in a fixed order."""
        return cls(tuple(sorted({written(factors_of(t)): None for t in terms}, key=form_of)), constants).renumbered(
            first
        )

    @property
    def is_flat(self) -> bool:
        """Whether each term is as short as one that people write."""
        return all(map(_is_flat, self.terms))

    def renumbered(self, first: int) -> Law:
        """With only the constants that it uses, numbered from `first`."""
        terms, constants = self
        used = dict.fromkeys(name for term in terms for name in names_in(term) if name in constants)
        names = {name: f"{name.partition('§')[0]}§{i}" for i, name in enumerate(used, first)}
        changed = {old: var(new) for old, new in names.items() if old != new}
        return Law(
            tuple(substitute(term, changed) if changed.keys() & names_in(term) else term for term in terms),
            {new: (constants[old][0]._replace(name=new), constants[old][1]) for old, new in names.items()},
        )


class Prices:
    """What a term costs: as in the library if that has its form, and otherwise by its factors."""

    def __init__(self, known: Iterable[Term], variables: Sequence[Variable]):
        self._known = {term_form(term.expr): term.cost for term in known}
        self._variables, self._bare = {v.name: v for v in variables}, {v.x for v in variables}
        self._which = 2 * math.log(len(variables))

    def term(self, expr: Expr) -> float:
        if (form := term_form(expr)) not in self._known:
            product = factors_of(expr)
            inside = {name for base, _ in product if base not in self._bare for name in names_in(base)}
            self._known[form] = sum(self._factor(base, n, inside) for base, n in product)
        return self._known[form]

    def _factor(self, base: Expr, exponent: float, inside: set[str]) -> float:
        degree = thresholds.HIGH_DEGREE_COST * (abs(exponent) - 1)
        if base in self._bare:
            first = 1.0 if inside & set(names_in(base)) else thresholds.FACTOR_COST + self._which
            return first + degree + 2 * thresholds.FACTOR_COST * (exponent < 0)
        nodes = list(walk(base))
        kinds = {node[0] for node in nodes}
        uses = [self._variables[node[1]] for node in nodes if node[0] == "var" and node[1] in self._variables]
        own = {v.name: v for v in uses}.values()
        powers = sum(node[0] == "pow" and not all(map(is_constant, names_in(node))) for node in nodes)
        angles = max((v.angle_cost for v in own), default=0) * bool(kinds & {"sin", "cos"})
        return (
            thresholds.FUNCTION_COST
            + sum(thresholds.FACTOR_COST + self._which + thresholds.UNUSUAL_COST * v.is_plain for v in own)
            + thresholds.HIGH_DEGREE_COST * (len(uses) - len(own) + powers)
            + sum(_KIND_COSTS.get(kind, 0.0) for kind in kinds)
            + thresholds.FUNCTION_COST * (base[0] == "pow")
            + thresholds.FACTOR_COST * max(sum(node[0] == "add" for node in nodes) - 1, 0)
            + sum(name.startswith("w§") for name in names_in(base))
            + thresholds.UNUSUAL_COST * (base[0] == "exp" and all(v.is_amount for v in own))
            + angles
            + degree
        )

    def law(self, law: Law, elsewhere: set[str]) -> float:
        """With a charge for each constant. A term of a form that is used `elsewhere` is taken for the same flux."""
        total, fitted, seen = 0.0, set[str](), set[Expr]()
        for term in law.terms:
            shared, factors = term_form(term) in elsewhere, {f for f in factors_of(term) if f[0] not in self._bare}
            again = sum(self._factor(base, n, set()) for base, n in factors if base in seen)
            total += max(self.term(term) - thresholds.REUSE_SHARE * again, 0) * (1 - thresholds.REUSE_SHARE * shared)
            fitted.update(() if shared else filter(is_constant, names_in(term)))
            seen.update(base for base, _ in factors)
        return (
            total
            + thresholds.COLUMN_COST * len(law.terms)
            + thresholds.LAW_CONSTANT_COST * (len(law.terms) + len(fitted))
        )
