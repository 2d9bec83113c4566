"""Formulas as text, to and from expressions. The text is never evaluated.

Every name is swapped for a placeholder before Python's grammar sees it, so `lambda` and `flow (L/s)` are names like
any other. Only arithmetic and calls from a closed table are taken from the syntax tree.
"""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eqdisc.errors import InputError
from eqdisc.expressions.tree import (
    FUNCTIONS,
    ONE,
    ZERO,
    Expr,
    add,
    div,
    evaluate,
    mul,
    neg,
    nodes_of,
    num,
    power,
    step,
    var,
    variables,
)

MAX_LENGTH = 20_000
MAX_OPERATORS = 2_000
MAX_NESTING = 50
MAX_EXPONENT = 100
# Expressions are processed by recursion, and a derivative can be several times as deep as its source.
_MAX_DEPTH = 100
_MAX_NODES = 20_000
_LONGEST_CHAIN = 64


def _spread(a: Expr, b: Expr) -> Expr:
    return ("abs", add(a, neg(b)))


_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "ln": lambda a: ("log", a),
    "Abs": lambda a: ("abs", a),
    "atan": lambda a: ("arctan", a),
    "log10": lambda a: div(("log", a), num(math.log(10))),
    "sinh": lambda a: div(add(("exp", a), neg(("exp", neg(a)))), num(2)),
    "cosh": lambda a: div(add(("exp", a), ("exp", neg(a))), num(2)),
    "cot": lambda a: div(ONE, ("tan", a)),
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "min": lambda a, b: div(add(a, b, neg(_spread(a, b))), num(2)),
    "max": lambda a, b: div(add(a, b, _spread(a, b)), num(2)),
}
_CALLS = (*FUNCTIONS, *_UNARY, *_BINARY)
_PI = ("pi", "π")

_NAME = r"[^\W\d]\w*"
_QUOTED = re.compile(r"(`(?:[^`]|``)+`)")
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<name>{_NAME})"
    r"|(?P<operator>\*\*|[-+*/(),])|(?P<other>\S)"
)
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SYMBOLS = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/", "^": "**"})
_ADVICE = {
    "=": "Write only the right-hand side.",
    "'": "Write only the right-hand side; the velocity of x is called x_dot.",
    "`": "Put one backtick on each side of the name.",
    ".": "Write functions without a prefix, as in sin(x).",
    "|": "Write abs(x).",
    "√": "Write sqrt(x).",
    **dict.fromkeys("[]{}", "Group with round brackets."),
}


class _Token(NamedTuple):
    kind: str
    text: str


class _Refusal(Exception):
    """What is wrong with a formula; `parse` adds which formula it is."""


def parse(text: str, names: Sequence[str] = (), *, time: Collection[str] = (), changes: bool = False) -> Expr:
    """The expression that `text` spells.

    Args:
        text: A formula of numbers, names, `+ - * / ** ^`, brackets and functions.
        names: Declared names. They may be any text, written in backticks where needed (double a backtick inside one),
            and come back in their declared spelling. Other names become variables too; `pi` is 3.14... unless declared.
        time: The names of the time, if a declared name may be read at an earlier one, as in x(t - lag).
        changes: Whether change(...) may be used.
    """
    if not isinstance(text, str):
        raise InputError(f"A formula must be text, not {type(text).__name__}. Put it in quotes, as in '-k*x'.")
    try:
        if len(text) > MAX_LENGTH:
            raise _Refusal(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
        _check_backticks(text, names)
        tokens = list(_tokens(text))
        _check_tokens(tokens)
        return _bounded(_Builder(tokens, names, time, changes).build(_syntax(tokens), 0))
    except _Refusal as refusal:
        raise InputError(f"Formula {_short(text)!r}: {refusal}") from None


def names_in(text: str) -> set[str]:
    """The names that a formula holds, of functions too."""
    return {token.text for token in _tokens(text) if token.kind in ("name", "quoted")}


def _short(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _tokens(text: str) -> Iterator[_Token]:
    for position, part in enumerate(_QUOTED.split(text)):
        if position % 2:
            yield _Token("quoted", part[1:-1].replace("``", "`"))
        else:
            # Superscripts go first, because normalising turns x² into x2.
            plain = _normal(_SUPERSCRIPT.sub(r"**(\g<0>)", part)).translate(_SYMBOLS)
            yield from (_Token(str(match.lastgroup), match[0]) for match in _TOKEN.finditer(plain))


def _check_backticks(text: str, names: Sequence[str]) -> None:
    """A column called `flow/area` would otherwise be read as the ratio of two constants."""
    bare = " ".join(_QUOTED.split(text)[::2])
    declared = {_normal(name) for name in names}
    for name in names:
        if name in bare and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", bare):
            parts = list(_tokens(name))
            if len(parts) > 1 and any(part.kind == "name" and part.text not in declared for part in parts):
                raise _Refusal(f"the name {name!r} is not a single word. Write it in backticks: {_spell(name)!r}.")


def _check_tokens(tokens: list[_Token]) -> None:
    if not tokens:
        raise _Refusal("it is empty. Write 0 for a state that does not change.")
    for kind, text in tokens:
        if kind == "other":
            raise _Refusal(f"{text!r} is not allowed. " + _ADVICE.get(text, "Put a name that holds it in backticks."))
    operators = [text for kind, text in tokens if kind == "operator"]
    if (count := sum(text not in "()" for text in operators)) > MAX_OPERATORS:
        raise _Refusal(f"it has {count:,} operators, and the limit is {MAX_OPERATORS:,}. Shorten it.")
    if operators.count("(") != operators.count(")"):
        raise _Refusal(f"it has {operators.count('(')} '(' and {operators.count(')')} ')'. Balance the brackets.")
    for left, right in pairwise(tokens):
        ends = left.kind != "operator" or left.text == ")"
        begins = right.kind != "operator" or (right.text == "(" and left.kind not in ("name", "quoted"))
        if ends and begins:
            a, b = (_short(_spell(text) if kind == "quoted" else text) for kind, text in (left, right))
            fixed = f"{a}({b})" if a in _CALLS else f"{a}*{b}"
            raise _Refusal(f"there is no operator between {a!r} and {b!r}. Write {fixed!r}.")


def _syntax(tokens: list[_Token]) -> ast.expr:
    source = " ".join(text if kind == "operator" else f"_{k}" for k, (kind, text) in enumerate(tokens))
    try:
        return ast.parse(source, mode="eval").body
    except RecursionError, MemoryError:
        raise _too_deep() from None
    except SyntaxError as error:
        if "nested" in error.msg:
            raise _too_deep() from None
        raise _Refusal(
            "an operator or bracket has nothing to act on. Give each operator a value on both sides."
        ) from None


def _too_deep() -> _Refusal:
    return _Refusal(f"it is nested too deeply (the limit is {MAX_NESTING} levels). Simplify it.")


def _bounded(expr: Expr) -> Expr:
    """`expr`, if it is small enough. Functions such as `max` repeat their arguments, so short text can grow large."""
    level, nodes = [expr], 0
    for _ in range(_MAX_DEPTH):
        nodes += len(level)
        if nodes > _MAX_NODES:
            raise _Refusal(f"written out, it has more than {_MAX_NODES:,} parts. Simplify it.")
        level = [child for node in level if node[0] not in ("num", "var") for child in node[1:]]
        if not level:
            return expr
    raise _too_deep()


def _folded(expr: Expr, *operands: Expr) -> Expr:
    """`expr`, as one number if it was made of numbers."""
    if any(operand[0] != "num" for operand in operands):
        return expr
    with np.errstate(all="ignore"):
        value = float(evaluate(expr, {}))
    # `evaluate` forgives a root of a negative state, but in a written number that is a mistake.
    root = expr[0] == "sqrt" or (expr[0] == "pow" and expr[2][1] % 1)
    if not math.isfinite(value) or (root and expr[1][1] < 0):
        raise _Refusal(f"{_short(unparse(expr))} is not a finite real number. Correct it.")
    return num(value)


def _sum(terms: Sequence[Expr]) -> Expr:
    """Left to right, as written; a long sum is added in pairs, which keeps its tree shallow."""
    while len(terms) > _LONGEST_CHAIN:
        terms = [_sum(terms[k : k + 2]) for k in range(0, len(terms), 2)]
    total = terms[0]
    for term in terms[1:]:
        total = _folded(add(total, term), total, term)
    return total


class _Builder:
    """Turns the syntax tree of placeholders into an expression."""

    def __init__(self, tokens: list[_Token], names: Sequence[str], time: Collection[str], changes: bool):
        self.tokens, self.time, self.changes = tokens, time, changes
        self.declared = {_normal(name): name for name in names} | {name: name for name in names}

    def build(self, node: ast.expr, depth: int) -> Expr:
        if depth > MAX_NESTING:
            raise _too_deep()
        match node:
            case ast.Name(placeholder):
                return self._leaf(self.tokens[int(placeholder[1:])])
            case ast.UnaryOp(ast.USub(), operand):
                return neg(self.build(operand, depth + 1))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.build(operand, depth + 1)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = []
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                    term = self.build(node.right, depth + 1)
                    terms.append(neg(term) if isinstance(node.op, ast.Sub) else term)
                    node = node.left
                return _sum([self.build(node, depth + 1), *reversed(terms)])
            case ast.BinOp(left, ast.Mult() | ast.Div() | ast.Pow() as op, right):
                return self._operation(op, self.build(left, depth + 1), self.build(right, depth + 1))
            case ast.Call(ast.Name(placeholder), arguments, []):
                name = self.tokens[int(placeholder[1:])].text
                return self._call(name, [self.build(argument, depth + 1) for argument in arguments])
            case ast.Tuple(elts=[_, *_]):
                raise _Refusal("a comma is allowed only inside min and max. " + self._comma_advice("Remove it."))
        raise _Refusal("an operator or bracket has nothing to act on. Give each operator a value on both sides.")

    def _leaf(self, token: _Token) -> Expr:
        kind, text = token
        if kind == "number":
            if math.isinf(float(text)):
                raise _Refusal(f"{_short(text)} is too large for a floating-point number. Rescale the equation.")
            return num(float(text))
        for spelling in (text, _normal(text)):
            if spelling in self.declared:
                return var(self.declared[spelling])
        if kind == "name" and text in _CALLS:
            raise _Refusal(f"{text} is a function. Write {text}(...), or put a name that is spelled so in backticks.")
        return num(math.pi) if kind == "name" and text in _PI else var(text)

    def _operation(self, op: ast.operator, a: Expr, b: Expr) -> Expr:
        if isinstance(op, ast.Mult):
            return _folded(mul(a, b), a, b)
        if isinstance(op, ast.Div):
            if b == ZERO:
                raise _Refusal("it divides by zero. Correct the denominator.")
            return _folded(div(a, b), a, b)
        if a[0] != "num" and b[0] == "num" and abs(b[1]) > MAX_EXPONENT:
            raise _Refusal(f"the exponent {b[1]:g} is beyond the limit of ±{MAX_EXPONENT}. Use a smaller one.")
        return _folded(power(a, b), a, b)

    def _call(self, name: str, arguments: list[Expr]) -> Expr:
        if len(arguments) == 1 and name in self.declared and set(self.time) & set(variables(arguments[0])):
            return ("at", var(self.declared[name]), arguments[0])
        if len(arguments) == 1 and name == "step":
            return _folded(step(arguments[0]), *arguments)
        if len(arguments) == 1 and name == "change":
            if not self.changes or nodes_of("change", arguments):
                raise _Refusal("change(...) describes a reading. Use it only in measured=, and not inside another.")
            return ("change", arguments[0])
        if name not in _CALLS:
            name = _short(name)
            raise _Refusal(
                f"{name} is not a function. Write {name}*(...) to multiply, or use {', '.join(_CALLS)}, step."
            )
        if len(arguments) != (2 if name in _BINARY else 1):
            wanted = "two arguments" if name in _BINARY else "one argument"
            raise _Refusal(f"{name} takes {wanted}, not {len(arguments)}. " + self._comma_advice(f"Give it {wanted}."))
        if name in _BINARY:
            expr = _BINARY[name](*arguments)
        else:
            expr = _UNARY[name](*arguments) if name in _UNARY else (name, *arguments)
        return _folded(_bounded(expr), *arguments)

    def _comma_advice(self, otherwise: str) -> str:
        for a, comma, b in zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False):
            if a.text.isdigit() and comma.text == "," and b.kind == "number":
                return f"For a decimal number, write {_short(a.text + '.' + b.text)}."
        return otherwise


_SUM, _PRODUCT, _POWER, _ATOM = range(4)


def unparse(expr: Expr) -> str:
    """Text that `parse` reads back to the same values, bit for bit (to rounding, for a sum of over 64 terms).

    Floating-point arithmetic is not associative, so the brackets in a + (b + c) and a*(b*c) are kept.
    """
    return _text(expr, _SUM)


def _spell(name: str) -> str:
    plain = re.fullmatch(_NAME, name) and name == _normal(name) and name not in (*_CALLS, *_PI)
    return name if plain else "`" + name.replace("`", "``") + "`"


def _text(expr: Expr, context: int) -> str:
    """`expr` as an operand that must bind at least as tightly as `context`."""
    negative, text, strength = _signed(expr)
    if negative:
        text, strength = "-" + (f"({text})" if strength == _SUM else text), _PRODUCT
    return f"({text})" if strength < context else text


def _signed(expr: Expr) -> tuple[bool, str, int]:
    """Whether a minus sign leads `expr`, the text after that sign, and how tightly the text binds."""
    kind = expr[0]
    if kind == "num":
        return expr[1] < 0, repr(abs(float(expr[1]))).removesuffix(".0"), _ATOM
    if kind == "var":
        return False, _spell(expr[1]), _ATOM
    if kind == "add":
        tail = []
        while expr[0] == "add":
            negative, text, strength = _signed(expr[2])
            tail.append((" - " if negative else " + ") + (f"({text})" if strength == _SUM else text))
            expr = expr[1]
        return False, _text(expr, _SUM) + "".join(reversed(tail)), _SUM
    if kind == "pow":
        return False, f"{_text(expr[1], _ATOM)}**{_text(expr[2], _POWER)}", _POWER
    if kind == "at":
        return False, f"{_text(expr[1], _ATOM)}({_text(expr[2], _SUM)})", _ATOM
    if kind not in ("mul", "div"):
        return False, f"{kind}({_text(expr[1], _SUM)})", _ATOM
    # A sign moves through a product or quotient without rounding.
    (minus_a, a, strength_a), (minus_b, b, strength_b) = _signed(expr[1]), _signed(expr[2])
    if kind == "mul" and a == "1":
        return minus_a != minus_b, b, strength_b
    a, b = f"({a})" if strength_a < _PRODUCT else a, f"({b})" if strength_b < _POWER else b
    return minus_a != minus_b, a + ("*" if kind == "mul" else "/") + b, _PRODUCT
