"""Expressions as nested tuples: hashable, cheap to build, and plain data when saved.

    ("num", 2.0)    ("var", "prey")    ("add" | "mul" | "div" | "pow", a, b)    (function, a)

Formulas for experiments add ("at", variable, time), its value at an earlier time, and ("change", a), since the row
before. Only a transition or an observation can follow those. Elsewhere a variable's past counts as its present.

SymPy is too slow for the term search, so it is used only to show the outcome.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
lazy import sympy

Expr = tuple[Any, ...]

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
}
# NumPy and torch both know these by the same names.
FUNCTIONS = ("sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "abs", "sign", "arctan")


def num(value: float) -> Expr:
    return ("num", float(value))


def var(name: str) -> Expr:
    return ("var", name)


ZERO, ONE = num(0), num(1)


def add(*parts: Expr) -> Expr:
    kept = [part for part in parts if part != ZERO]
    return reduce(lambda a, b: ("add", a, b), kept) if kept else ZERO


def mul(*parts: Expr) -> Expr:
    if ZERO in parts:
        return ZERO
    kept = [part for part in parts if part != ONE]
    return reduce(lambda a, b: ("mul", a, b), kept) if kept else ONE


def neg(a: Expr) -> Expr:
    return num(-a[1]) if a[0] == "num" else mul(num(-1), a)


def div(a: Expr, b: Expr) -> Expr:
    return a if a == ZERO or b == ONE else ("div", a, b)


def power(a: Expr, b: Expr) -> Expr:
    return ONE if b == ZERO else a if b == ONE else ("pow", a, b)


def step(a: Expr) -> Expr:
    """0 where `a` is negative, and 1 where it is positive."""
    return ("div", ("add", ONE, ("sign", a)), num(2))


def rewritten(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """`expr` with whole parts of it replaced."""
    if expr in replacements or expr[0] in ("num", "var"):
        return replacements.get(expr, expr)
    return (expr[0], *(rewritten(child, replacements) for child in expr[1:]))


def nodes_of(kind: str, exprs: Iterable[Expr]) -> tuple[Expr, ...]:
    """The distinct nodes of one kind, in order of first appearance."""
    return tuple(dict.fromkeys(node for expr in exprs for node in walk(expr) if node[0] == kind))


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, children before their parent."""
    if expr[0] not in ("num", "var"):
        for child in expr[1:]:
            yield from walk(child)
    yield expr


def variables(expr: Expr) -> tuple[str, ...]:
    """The names in `expr`, in order of first appearance."""
    return tuple(dict.fromkeys(node[1] for node in walk(expr) if node[0] == "var"))


def summands(expr: Expr) -> list[Expr]:
    return [*summands(expr[1]), *summands(expr[2])] if expr[0] == "add" else [expr]


@lru_cache(maxsize=20_000)
def factorise(expr: Expr) -> tuple[float, frozenset[tuple[Expr, float]]]:
    """A product's number, and its other factors with their exponents: the same however the product is written."""
    number, exponents = 1.0, dict[Expr, float]()
    todo = [(expr, 1.0)]
    for node, exponent in todo:
        if node[0] == "num":
            number *= node[1] ** exponent
        elif node[0] in ("mul", "div"):
            todo += [(node[1], exponent), (node[2], exponent if node[0] == "mul" else -exponent)]
        elif node[0] == "pow" and node[2][0] == "num" and node[2][1] % 1 == 0:
            todo.append((node[1], exponent * node[2][1]))
        else:
            exponents[node] = exponents.get(node, 0) + exponent
    return number, frozenset(exponents.items())


def is_monomial(expr: Expr) -> bool:
    return all(base[0] == "var" and exponent > 0 for base, exponent in factorise(expr)[1])


def without_number(expr: Expr) -> Expr:
    """A product without its numerical factors, its others in their order."""
    if expr[0] in ("mul", "div"):
        return (mul if expr[0] == "mul" else div)(without_number(expr[1]), without_number(expr[2]))
    return ONE if expr[0] == "num" else expr


def substitute(expr: Expr, replacements: Mapping[str, Expr]) -> Expr:
    if expr[0] == "var":
        return replacements.get(expr[1], expr)
    if expr[0] == "num":
        return expr
    return (expr[0], *(substitute(child, replacements) for child in expr[1:]))


def folded(expr: Expr) -> Expr:
    """`expr` with the parts that hold no name worked out, and without factors of 1 and summands of 0."""
    if expr[0] in ("num", "var"):
        return expr
    children = [folded(child) for child in expr[1:]]
    if all(child[0] == "num" for child in children):
        with np.errstate(all="ignore"):
            value = evaluate((expr[0], *children), {})
        return num(value) if np.isfinite(value) else (expr[0], *children)
    makers: dict[str, Callable[..., Expr]] = {"add": add, "mul": mul, "div": div, "pow": power}
    return makers[expr[0]](*children) if expr[0] in makers else (expr[0], *children)


def evaluate(expr: Expr, values: Mapping[str, Any], xp: Any = np) -> Any:
    """The value of `expr`, with functions taken from `xp` (NumPy or torch). A constant comes back as a scalar."""
    kind = expr[0]
    if kind == "num":
        return np.float64(expr[1]) if xp is np else xp.asarray(expr[1], dtype=xp.float64)
    if kind == "var":
        return values[expr[1]]
    if kind == "at":
        return evaluate(expr[1], values, xp)
    arguments = [evaluate(child, values, xp) for child in expr[1:]]
    if kind == "sqrt" or (kind == "pow" and not (expr[2][0] == "num" and expr[2][1] % 1 == 0)):
        return _real_power(arguments[0], arguments[1] if kind == "pow" else evaluate(num(0.5), {}, xp), xp)
    return OPERATORS[kind](*arguments) if kind in OPERATORS else getattr(xp, kind)(*arguments)


def _real_power(base: Any, exponent: Any, xp: Any) -> Any:
    """A power in which an amount that has fallen below zero counts as zero, so that a drained tank stays empty.

    Each branch reads only the bases that it is finite on, or torch would pass NaN back through the other.
    """
    positive, fixed = ~(base <= 0), exponent if xp is np else exponent.detach()
    signed = xp.where(positive, 1.0, xp.where((base < 0) & (fixed % 1 == 0), base, 0.0)) ** fixed
    return xp.where(positive, xp.where(positive, base, 1.0) ** exponent, signed)


_SLOPES: dict[str, Callable[[Expr], Expr]] = {
    "sin": lambda a: ("cos", a),
    "cos": lambda a: neg(("sin", a)),
    "tan": lambda a: power(("cos", a), num(-2)),
    "exp": lambda a: ("exp", a),
    "log": lambda a: div(ONE, a),
    "sqrt": lambda a: div(num(0.5), ("sqrt", a)),
    "tanh": lambda a: add(ONE, neg(power(("tanh", a), num(2)))),
    "abs": lambda a: ("sign", a),
    "sign": lambda a: ZERO,
    "arctan": lambda a: div(ONE, add(ONE, power(a, num(2)))),
}


def derivative(expr: Expr, name: str) -> Expr:
    """∂expr/∂name, wherever it exists: the jump of sign is left out."""
    kind, a = expr[:2]
    if kind in ("num", "var"):
        return ONE if expr == var(name) else ZERO
    da = derivative(a, name)
    if kind in ("at", "change"):
        return da
    if kind in _SLOPES:
        return mul(_SLOPES[kind](a), da)
    b = expr[2]
    db = derivative(b, name)
    if kind == "add":
        return add(da, db)
    if kind == "mul":
        return add(mul(da, b), mul(a, db))
    if kind == "div":
        return div(add(da, neg(mul(expr, db))), b)
    lowered = num(b[1] - 1) if b[0] == "num" else add(b, num(-1))
    return add(mul(b, power(a, lowered), da), mul(expr, ("log", a), db))


def to_sympy(expr: Expr) -> Any:
    """The same expression in SymPy. Whole numbers become integers, so that x**2 prints as such."""
    kind = expr[0]
    if kind == "num":
        return sympy.Integer(int(expr[1])) if expr[1] % 1 == 0 and abs(expr[1]) < 1e6 else sympy.Float(repr(expr[1]))
    if kind == "var":
        return sympy.Symbol(expr[1])
    arguments = [to_sympy(child) for child in expr[1:]]
    if kind in OPERATORS:
        return OPERATORS[kind](*arguments)
    if kind in ("at", "change"):
        return sympy.Function(expr[1][1] if kind == "at" else kind)(arguments[-1])
    return getattr(sympy, {"abs": "Abs", "arctan": "atan"}.get(kind) or kind)(*arguments)
