"""SBML's mathematics, to and from expressions. Only what the tables here list is taken, and nothing is executed."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

lazy import libsbml

from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import FUNCTIONS, ONE, ZERO, Expr, add, div, mul, neg, num, power, substitute, var

TIME = "time"


def _template(text: str) -> Callable[..., Expr]:
    return lambda a, b=ZERO: substitute(parse(text), {"a": a, "b": b})


def _greater(a: Expr, b: Expr) -> Expr:
    side = ("sign", add(a, neg(b)))
    return div(add(side, ("abs", side)), num(2))


def _not(a: Expr) -> Expr:
    return add(ONE, neg(a))


def chosen(*parts: Expr) -> Expr:
    """A piecewise function, of values and their conditions in turn, and perhaps a last value."""
    if len(parts) < 2:
        return parts[0] if parts else ZERO
    return add(mul(parts[1], parts[0]), mul(_not(parts[1]), chosen(*parts[2:])))


_OPERATORS: dict[str, Callable[..., Expr]] = {
    "plus": add,
    "times": mul,
    "minus": lambda a, b=None: neg(a) if b is None else add(a, neg(b)),
    "divide": div,
    "power": power,
    "root": lambda degree, a=None: ("sqrt", degree) if a is None else power(a, div(ONE, degree)),
    "ln": lambda a: ("log", a),
    "log": lambda base, a=None: div(("log", base), ("log", num(10))) if a is None else div(("log", a), ("log", base)),
    **{
        name: _template(f"{name}(a)")
        for name in ("exp", "abs", "sin", "cos", "tan", "tanh", "sinh", "cosh", "cot", "arctan")
    },
    "min": lambda *parts: reduce(_template("min(a, b)"), parts),
    "max": lambda *parts: reduce(_template("max(a, b)"), parts),
    "piecewise": chosen,
    "gt": _greater,
    "lt": lambda a, b: _greater(b, a),
    "geq": lambda a, b: _not(_greater(b, a)),
    "leq": lambda a, b: _not(_greater(a, b)),
    "neq": _template("abs(sign(a - b))"),
    "eq": _template("1 - abs(sign(a - b))"),
    "and": mul,
    "or": lambda *parts: _not(mul(*map(_not, parts))),
    "not": _not,
    "true": lambda: ONE,
    "false": lambda: ZERO,
    "pi": lambda: num(math.pi),
    "exponentiale": lambda: num(math.e),
}


def kind_of(node: Any) -> str:
    """An operator's name in MathML."""
    spelt_otherwise = {
        libsbml.AST_POWER: "power",
        libsbml.AST_FUNCTION_POWER: "power",
        libsbml.AST_FUNCTION_ROOT: "root",
        libsbml.AST_FUNCTION_LOG: "log",
        libsbml.AST_FUNCTION_LN: "ln",
        libsbml.AST_FUNCTION_ARCTAN: "arctan",
        libsbml.AST_FUNCTION_DELAY: "delay",
    }
    return spelt_otherwise.get(node.getType()) or node.getOperatorName() or node.getName()


def from_mathml(node: Any, place: str) -> Expr:
    if node is None:
        raise InputError(f"{place} has no formula that can be read. Correct it.")
    if node.isNumber() or node.getType() == libsbml.AST_NAME_AVOGADRO:
        return num(node.getValue())
    if node.isName():
        return var(TIME if node.getType() == libsbml.AST_NAME_TIME else node.getName())
    if (kind := kind_of(node)) not in _OPERATORS:
        raise InputError(f"{place} uses {kind!r}, which is not supported.")
    parts = [from_mathml(node.getChild(i), place) for i in range(node.getNumChildren())]
    try:
        return _OPERATORS[kind](*parts)
    except TypeError:
        raise InputError(f"{place} uses {kind!r} of {len(parts)} values, which is not supported.") from None


def from_text(text: str, place: str) -> Expr:
    """A formula of a PEtab table."""
    settings = libsbml.L3ParserSettings()
    settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
    settings.setComparisonCaseSensitivity(True)
    return from_mathml(libsbml.parseL3FormulaWithSettings(text.replace("**", "^"), settings), place)


def to_mathml(expr: Expr, ids: Mapping[str, str]) -> str:
    """With the identifier of each name. A name that has none is the time."""
    kind = expr[0]
    if kind == "num":
        mantissa, _, exponent = repr(float(expr[1])).partition("e")
        return f'<cn type="e-notation">{mantissa}<sep/>{int(exponent or 0)}</cn>'
    if kind == "var":
        time = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">time</csymbol>'
        return f"<ci>{ids[expr[1]]}</ci>" if expr[1] in ids else time
    parts = [to_mathml(child, ids) for child in expr[1:]]
    if kind == "sign":
        pieces = (
            f"<piece><cn>{side}</cn><apply><{test}/>{parts[0]}<cn>0</cn></apply></piece>"
            for side, test in ((1, "gt"), (-1, "lt"))
        )
        return f"<piecewise>{''.join(pieces)}<otherwise><cn>0</cn></otherwise></piecewise>"
    if kind == "sqrt" or (kind == "pow" and not (expr[2][0] == "num" and expr[2][1] % 1 == 0)):
        parts[0] = f"<apply><max/>{parts[0]}<cn>0</cn></apply>"  # an amount under zero counts as zero
    names = {"add": "plus", "mul": "times", "div": "divide", "pow": "power", "log": "ln", "sqrt": "root"}
    if kind not in (*names, *FUNCTIONS):
        raise InputError(
            "A model with a delay, or one that measures a change, cannot be written as SBML. Use to_python()."
        )
    return f"<apply><{names.get(kind, kind)}/>{''.join(parts)}</apply>"
