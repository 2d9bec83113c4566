import math
import random

import numpy as np
import pytest

from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import FUNCTIONS, derivative, evaluate, num, var, variables, walk

X, Y = 0.7, -1.9
VALUES = {"x": np.float64(X), "y": np.float64(Y)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2+1", 2 * X**2 + 1),
        ("-x**2 - -y", -(X**2) + Y),
        ("x - y - 1", X - Y - 1),
        ("x/y/2", X / Y / 2),
        ("2^x^2", 2 ** (X**2)),
        ("3·x² − y⁻¹ × 2", 3 * X**2 - 2 / Y),
        ("007*x + .5e-1\n + 1.", 7 * X + 1.05),
        ("sin(pi*x) + π", math.sin(math.pi * X) + math.pi),
        ("ln(x) + log10(x) + Abs(y) + atan(y)", math.log(X) + math.log10(X) + abs(Y) + math.atan(Y)),
        ("sinh(y) + 2*cosh(y) + cot(x)", math.sinh(Y) + 2 * math.cosh(Y) + 1 / math.tan(X)),
        ("min(x, y) + 10*max(1,5*x)", Y + 50 * X),
    ],
)
def test_formulas_mean_what_python_computes(text, expected):
    assert evaluate(parse(text), VALUES) == pytest.approx(expected, rel=1e-14)


def test_numbers_are_folded():
    assert parse("x**(1/2 - 2)*sqrt(4)") == ("mul", ("pow", var("x"), num(-1.5)), num(2))


@pytest.mark.parametrize("name", ["lambda", "E", "I", "pi", "exp", "flow (L/s)", "<script>", "x²", "a`b", "1", "温度"])
def test_any_declared_name_can_be_written(name):
    assert parse(unparse(var(name)), [name, "x2"]) == var(name)


def test_names_come_back_as_declared():
    micro, mu = "\u00b5", "\u03bc"
    assert variables(parse(f"{mu}*lambda*pi + x1", [micro, "pi", "x₁"])) == (micro, "lambda", "pi", "x₁")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", "Write '2*x'"),
        ("(x)(y)", "Write ')*('"),
        ("1,5*x", "write 1.5"),
        ("sin x", "Write 'sin(x)'"),
        ("k(x + 1)", "k*(...)"),
        ("2*flow/area", "`flow/area`"),
        ("x' = y", "right-hand side"),
        ("np.sin(x)", "without a prefix"),
        ("__import__('os')", "not allowed"),
        ("x if y else 1", "no operator"),
        ("sin(*x)", "nothing to act on"),
        ("sin(**x)", "nothing to act on"),
        ("x // y", "nothing to act on"),
        ("max(x)", "two arguments"),
        ("sin*x", "is a function"),
        ("(x", "Balance"),
        (" ", "empty"),
        ("x/(1 - 1)", "divides by zero"),
        ("9**9**9", "not a finite"),
        ("sqrt(-1)", "not a finite"),
        ("1e999", "too large"),
        ("x**1000", "exponent"),
        pytest.param("x" * 20_001, "characters", id="long"),
        pytest.param("x+" * 3000 + "x", "operators", id="many"),
        pytest.param("(" * 900 + "x" + ")" * 900, "nested", id="brackets"),
        pytest.param("-" * 1900 + "x", "nested", id="signs"),
        pytest.param("x**" * 1900 + "x", "nested", id="tower"),
        pytest.param("max(y," * 40 + "x" + ")" * 40, "Simplify", id="doubling"),
        (3.0, "must be text"),
    ],
)
def test_refusals_name_the_remedy(text, message):
    with pytest.raises(InputError) as error:
        parse(text, ["flow/area"])
    assert message in str(error.value)


def test_a_long_sum_can_be_evaluated_differentiated_and_reread():
    expr = parse("+".join(f"{k}*x" for k in range(1, 1001)))

    assert evaluate(derivative(expr, "x"), VALUES) == 500_500
    assert evaluate(parse(unparse(expr)), VALUES) == pytest.approx(500_500 * X)


@pytest.mark.parametrize("terms", [65, 127, 128])
def test_a_regrouped_sum_is_reread_to_rounding(terms):
    expr = parse("+".join("x" * terms))
    assert evaluate(parse(unparse(expr)), VALUES) == pytest.approx(terms * X, rel=terms * 2**-53)


@pytest.mark.parametrize(
    "text", ["-0.3*x - y/2", "x - (y + 1)", "(-x)**2 - x**2", "-(x + y)*x", "x/(2*y)", "(x**y)**2"]
)
def test_readable_text_is_written_back_unchanged(text):
    assert unparse(parse(text)) == text


def random_expression(rng, depth):
    if not depth:
        return rng.choice([var("x"), var("y"), var("x"), num(-1), num(2), num(rng.gauss(0, 3))])
    kind = rng.choice(["add", "mul", "div", "add", "mul", "pow", rng.choice(FUNCTIONS)])
    return (kind, *(random_expression(rng, rng.randrange(depth)) for _ in range(1 if kind in FUNCTIONS else 2)))


def is_root_of_negative(node):
    return node[0] in ("sqrt", "pow") and evaluate(node[1], VALUES) < 0 and (node[0] == "sqrt" or node[2] != num(2))


def test_writing_and_rereading_keeps_every_bit():
    rng, compared = random.Random(0), 0
    for _ in range(1000):
        expr = random_expression(rng, 5)
        try:
            with np.errstate(all="raise"):
                value = evaluate(expr, VALUES)
        except FloatingPointError:
            continue
        if any(is_root_of_negative(node) for node in walk(expr)):
            continue
        compared += 1
        assert evaluate(parse(unparse(expr)), VALUES) == value, unparse(expr)
    assert compared > 500
