"""Equations for people to read, as text, LaTeX or MathML. A name is only ever shown as text.

It rounds and regroups. What is saved or exported goes through `unparse`, which must give back the very same tree.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.tree import ONE, ZERO, Expr, add, mul, neg, num, substitute, summands, var
from eqdisc.fields.symbolic import SymbolicField

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_MOST_DIGITS = 12
_GREEK = {
    case(unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")): letter
    for case, letters in ((str.lower, "αβγδεζηθικλμνξπρστυφχψω"), (str.title, "ΓΔΘΛΞΠΣΦΨΩ"))
    for letter in letters
}
_LATEX_ESCAPES = str.maketrans(
    {c: "\\" + c for c in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {letter: rf"\ensuremath{{\{name}}}" for name, letter in _GREEK.items()}
)


def printable(text: str) -> str:
    """`text` on one line, without the control characters that would command a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


class Notation(NamedTuple):
    """How each piece of an expression is written. The texts are templates for `str.format`."""

    name: Callable[[str], str]
    number: Callable[[str], str]
    call: Callable[[str, str], str]
    brackets: str
    plus: str
    minus: str
    negative: str
    times: str
    comma: str
    quotient: str
    power: str
    rate: str
    at: str  # a variable at some time
    stacked: bool  # whether a fraction and an exponent stand clear without brackets


def _name(plain: Callable[[str], str], letter: Callable[[str], str], indexed: str) -> Callable[[str], str]:
    """Single and Greek letters as symbols, with any digits as an index, and every other name as upright text."""

    def write(name: str) -> str:
        match = re.fullmatch("([A-Za-z]+)([0-9]*)", name)
        if not match or (len(match[1]) > 1 and match[1] not in _GREEK):
            return plain(printable(name))
        return indexed.format(letter(match[1]), match[2]) if match[2] else letter(match[1])

    return write


def _number(plain: str, scientific: str, minus: str = "-") -> Callable[[str], str]:
    return lambda text: scientific.format(*text.replace("-", minus).split("e")) if "e" in text else plain.format(text)


def _call(general: str, **special: str) -> Callable[[str, str], str]:
    return lambda function, argument: special.get(function, general).format(function, argument)


TEXT = Notation(
    name=lambda name: name if name.isidentifier() else f"`{printable(name)}`",
    number=str,
    call=_call("{}({})"),
    brackets="({})", plus=" + ", minus=" - ", negative="-", times="*", comma=", ",
    quotient="{}/{}", power="{}^{}", rate="d{}/d{}", at="{}({})", stacked=False,
)  # fmt: skip
LATEX = Notation(
    name=_name(lambda s: rf"\text{{{s.translate(_LATEX_ESCAPES)}}}", lambda s: "\\" * (len(s) > 1) + s, "{}_{{{}}}"),
    number=_number("{}", r"{} \times 10^{{{}}}"),
    call=_call(r"\operatorname{{{}}}\left({}\right)", sqrt=r"\sqrt{{{1}}}", abs=r"\left|{1}\right|"),
    brackets=r"\left({}\right)", plus=" + ", minus=" - ", negative="-", times=r" \cdot ", comma=", ",
    quotient=r"\frac{{{}}}{{{}}}", power="{{{}}}^{{{}}}", rate=r"\frac{{d\,{}}}{{d\,{}}}",
    at=r"{}\left({}\right)", stacked=True,
)  # fmt: skip
MATHML = Notation(
    name=_name(
        lambda s: f"<mtext>{escape(s)}</mtext>", lambda s: f"<mi>{_GREEK.get(s, s)}</mi>", "<msub>{}<mn>{}</mn></msub>"
    ),
    number=_number("<mn>{}</mn>", "<mn>{}</mn><mo>×</mo><msup><mn>10</mn><mn>{}</mn></msup>", minus="−"),
    call=_call(
        "<mi>{}</mi><mrow><mo>(</mo>{}<mo>)</mo></mrow>",
        sqrt="<msqrt>{1}</msqrt>", abs="<mrow><mo>|</mo>{1}<mo>|</mo></mrow>",
    ),
    brackets="<mrow><mo>(</mo>{}<mo>)</mo></mrow>",
    plus='<mo form="infix">+</mo>', minus='<mo form="infix">−</mo>', negative='<mo form="prefix">−</mo>',
    times='<mo lspace="0.12em" rspace="0.12em">·</mo>', comma="<mo>,</mo>",
    quotient="<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>", power="<msup><mrow>{}</mrow><mrow>{}</mrow></msup>",
    rate="<mfrac>" + '<mrow><mi>d</mi><mspace width="0.15em"/>{}</mrow>' * 2 + "</mfrac>",
    at="{}<mrow><mo>(</mo>{}<mo>)</mo></mrow>", stacked=True,
)  # fmt: skip


class Written(NamedTuple):
    """One equation: its left side, and the terms of its right side, each with its sign."""

    left: str
    terms: list[str]

    def __str__(self) -> str:
        return f"{self.left} = {''.join(self.terms)}"


def written(
    field: SymbolicField,
    notation: Notation,
    errors: Array | None = None,
    statements: Sequence[tuple[str, str, Expr]] = (),
) -> list[Written]:
    """The field's equations, each fitted number down to the leading digit of its entry in `errors`, or with three.

    Args:
        statements: Further formulas to write after them, as in `FittedModel.statements`.
    """
    signature = field.signature
    errors = np.full(len(field.parameters), np.nan) if errors is None else errors
    values = {
        constant.name: _fitted(value, error)
        for constant, value, error in zip(field.slots, field.values, errors[len(field.free) :], strict=True)
        if not constant.by_run
    }
    rows: list[dict[Expr, tuple[float, float | None]]] = [{} for _ in signature.states]
    fitted = zip(field.weights, errors, strict=False)
    for part in field.parts:
        weight, error = next(fitted) if part.free else (1.0, None)
        for row, share in zip(rows, part.direction, strict=True):
            if share:
                total, spread = row.get(part.expr, (0.0, None))
                spread = spread if error is None else min(abs(error * share), spread or math.inf)
                row[part.expr] = total + weight * share, spread
    time = notation.name(signature.time)
    later = _operand(add(var(signature.time), num(signature.interval)), _SUM, notation)
    lefts = [
        notation.at.format(name, later) if signature.interval else notation.rate.format(name, time)
        for name in map(notation.name, signature.states)
    ]
    for kind, name, expr in statements:
        own = notation.name(name)
        lefts.append(own if kind == "measured" and name not in signature.states else notation.call(kind, own))
        rows.append({expr: (1.0, None)})
    return [Written(left, _terms(row, values, notation)) for left, row in zip(lefts, rows, strict=True)]


def as_text(expr: Expr) -> str:
    return _operand(expr, _SUM, TEXT)


def _fitted(value: float, error: float) -> Expr:
    return ("num", float(value), rounded(value, error, most=_MOST_DIGITS))


def _terms(row: Mapping[Expr, tuple[float, float | None]], values: Mapping[str, Expr], notation: Notation) -> list[str]:
    products = [
        mul(("num", weight) if error is None else _fitted(weight, error), substitute(expr, values))
        for expr, (weight, error) in row.items()
    ]
    return _joined([term for product in products for term in summands(product)] or [("num", 0.0)], notation)


def _joined(terms: list[Expr], notation: Notation) -> list[str]:
    pieces: list[str] = []
    for negative, text, strength in (_signed(term, notation) for term in terms):
        sign = (notation.minus if negative else notation.plus) if pieces else notation.negative * negative
        pieces.append(sign + _bound(text, strength, _PRODUCT, notation))
    return pieces


def _bound(text: str, strength: int, needed: int, notation: Notation) -> str:
    return notation.brackets.format(text) if strength < needed else text


def _operand(expr: Expr, needed: int, notation: Notation) -> str:
    negative, text, strength = _signed(expr, notation)
    if negative:
        text, strength = notation.negative + _bound(text, strength, _PRODUCT, notation), _SUM
    return _bound(text, strength, needed, notation)


def _as_typed(expr: Expr) -> Expr | None:
    """The call of step, min or max that the parser wrote out as this expression, if there was one."""
    match expr:
        case ("div", ("add", ("num", 1.0), ("sign", a)), ("num", 2.0)):
            return ("step", a)
        case ("div", ("add", total, ("abs", _) | ("mul", ("num", -1.0), ("abs", _)) as gap), ("num", 2.0)):
            name, inside = ("max", gap[1]) if gap[0] == "abs" else ("min", gap[2][1])
            if inside == total or neg(total) == inside:  # the other argument was 0
                return (name, total, ZERO)
            if (
                total[0] == inside[0] == "add"
                and inside[1] == total[1]
                and inside[2] in (neg(total[2]), ("mul", ("num", -1.0), total[2]))
            ):
                return (name, *total[1:])
    return None


def _signed(expr: Expr, notation: Notation) -> tuple[bool, str, int]:
    """Whether a minus sign leads `expr`, what follows that sign, and how tightly that binds."""
    kind = expr[0]
    if kind == "num":
        text = (expr[2] if len(expr) > 2 else re.sub("e[+]?(-?)0*", r"e\1", f"{expr[1]:.12g}")).removeprefix("-")
        return expr[1] < 0, notation.number(text), _PRODUCT if "e" in text and notation.stacked else _ATOM
    if kind == "var":
        return False, notation.name(expr[1]), _ATOM
    if kind == "at":
        return False, notation.at.format(*(_operand(part, _SUM, notation) for part in expr[1:])), _ATOM
    if shorter := _as_typed(expr):
        return (
            False,
            notation.call(shorter[0], notation.comma.join(_operand(a, _SUM, notation) for a in shorter[1:])),
            _ATOM,
        )
    if kind == "add":
        return False, "".join(_joined(summands(expr), notation)), _SUM
    if kind == "pow":
        exponent = _operand(expr[2], _SUM if notation.stacked else _ATOM, notation)
        return False, notation.power.format(_operand(expr[1], _ATOM, notation), exponent), _POWER
    if kind not in ("mul", "div"):
        return False, notation.call(kind, _operand(expr[1], _SUM, notation)), _ATOM
    if kind == "mul" and expr[2][0] == "div" and not _as_typed(expr[2]):
        return _signed(("div", mul(expr[1], expr[2][1]), expr[2][2]), notation)
    (minus_a, a, strength_a), (minus_b, b, strength_b) = _signed(expr[1], notation), _signed(expr[2], notation)
    negative = minus_a != minus_b
    if kind == "div" and notation.stacked:
        return negative, notation.quotient.format(a, b), _POWER
    if kind == "mul" and expr[1] in (ONE, ("num", -1.0)):
        return negative, b, strength_b
    a, b = _bound(a, strength_a, _PRODUCT, notation), _bound(b, strength_b, _PRODUCT + (kind == "div"), notation)
    return negative, notation.quotient.format(a, b) if kind == "div" else a + notation.times + b, _PRODUCT
