"""A result as Python, SymPy, LaTeX and CSV."""

import ast
import csv
import io

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import eqdisc
from eqdisc.errors import InputError
from handmade import handmade

TIMES = np.linspace(0, 3, 31)


def exported(result, x0, *inputs, **options):
    """The solution of the exported function, which may import only NumPy."""
    source, names = result.to_python(**options), {}
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", None) or node.names[0].name for node in imports} == {"numpy"}
    exec(source, names)
    return solve_ivp(names["f"], TIMES[[0, -1]], x0, t_eval=TIMES, args=inputs, rtol=1e-10, atol=1e-12).y.T


@pytest.mark.parametrize(
    "equations",
    [
        {"x": "v", "v": "-k*sin(x) - v*abs(v)/(2 + x^2) + cos(2*t)"},
        {"level": "-3*k*sqrt(level)", "below": "level^1.5 - exp(below)"},
        {"a": "-k*a^k", "b": "tanh(a) - arctan(b) + log(2 + a) - (a - b)/(-3)"},
        {"lambda": "-k*`lambda` + np", "np": "-np"},
        {"a'); 1/0 #": "-k*`a'); 1/0 #`", "v1": "`a'); 1/0 #` - v1"},
    ],
    ids=["forced", "roots of an emptied tank", "a fitted power", "reserved names", "code as a name"],
)
def test_the_exported_function_agrees_with_simulate(equations):
    result = handmade(equations, {"k": 0.7})

    np.testing.assert_allclose(exported(result, [0.2, 0.5]), result.simulate([0.2, 0.5], TIMES).x, atol=1e-6)


def test_the_exported_function_takes_inputs_and_one_runs_constants():
    result = handmade({"x": "u*w - k*x"}, {"k": [1, 3]}, inputs=["u", "w"], between="linear", runs=["a", "b"])

    expected = result.simulate([1], TIMES, {"u": TIMES / 2, "w": 1.5}, run="b").x

    np.testing.assert_allclose(exported(result, [1], lambda t: t / 2, 1.5, run="b"), expected, atol=1e-7)
    with pytest.raises(InputError, match="Say which run"):
        result.to_python()


@pytest.mark.parametrize("stated", [{}, {"lipschitz": 0.6}], ids=["free", "held to its class"])
def test_a_network_is_exported_as_python_but_not_as_latex(decay, stated):
    result = eqdisc.fit(decay, eqdisc.ReluMLP(width=4), **stated)

    np.testing.assert_allclose(exported(result, [5]), result.simulate([5], TIMES).x, atol=1e-6)
    with pytest.raises(InputError, match="no equations"):
        result.to_latex()


def test_sympy_gets_every_digit_and_names_that_it_would_otherwise_take_for_its_own():
    result = handmade({"S": "-k*S*I", "I": "k*S*I - I/4"}, {"k": 0.123456789012})

    at = {
        sympy.Symbol(symbol.name, **symbol.assumptions0): {"S": 2, "I": 3}[symbol.name]
        for symbol in result.equations["S"].free_symbols
    }

    assert float(result.equations["I"].subs(at)) == pytest.approx(6 * 0.123456789012 - 0.75, rel=1e-14)


def test_latex_has_the_supported_digits_and_escapes_names():
    result = handmade(
        {"theta2": "a*theta2/(1 + `50% $x_$`^2)", "50% $x_$": "-sqrt(theta2)"}, {"a": 1.2345e-6}, errors=[2e-8]
    )

    name = r"\text{50\% \$x\_\$}"
    assert result.to_latex().splitlines() == [
        r"\begin{aligned}",
        r"\frac{d\,\theta_{2}}{d\,t} &= "
        rf"\frac{{1.23 \times 10^{{-6}} \cdot \theta_{{2}}}}{{1 + {{{name}}}^{{2}}}} \\",
        rf"\frac{{d\,{name}}}{{d\,t}} &= -\sqrt{{\theta_{{2}}}}",
        r"\end{aligned}",
    ]


def test_latex_spells_out_greek_and_breaks_a_long_equation():
    lines = handmade({"ΔT": "1 + ΔT + ΔT^2 + ΔT^3 - ΔT^4"}).to_latex().splitlines()

    assert lines[2] == r"&\quad {} - {\text{\ensuremath{\Delta}T}}^{4}"


def test_csv_keeps_numbers_whole_and_gives_a_spreadsheet_no_formula():
    result = handmade({"=1+1": "k*`=1+1`"}, {"k": [-1 / 3, -2]}, runs=["@SUM(A1)", "-2+3"], time="+t")
    run, constants, curve = result.simulate([1], TIMES, run="-2+3"), io.StringIO(), io.StringIO()

    result.constants_to_csv(constants)
    run.to_csv(curve, band=True)

    rows = list(csv.DictReader(io.StringIO(constants.getvalue())))
    assert [(row["equation"], row["run"], float(row["value"])) for row in rows] == [
        ("'=1+1", "'@SUM(A1)", -1 / 3),
        ("'=1+1", "'-2+3", -2),
    ]
    header, *numbers = csv.reader(io.StringIO(curve.getvalue()))
    assert header == ["'+t", "'=1+1", "'=1+1_low", "'=1+1_high"]
    np.testing.assert_array_equal(np.array(numbers, dtype=float), np.column_stack([TIMES, run.x, *run.band]))
