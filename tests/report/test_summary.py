"""What is printed about a result."""

import numpy as np
import pytest

import eqdisc
from eqdisc.expressions.digits import rounded
from eqdisc.report.terminal import show
from eqdisc.solve.systems import observe
from handmade import handmade


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.23456, 0.003, "1.235"),
        (-64.0372, 0.02, "-64.04"),
        (0.99996, 0.002, "1.000"),
        (0.99996, 0.0004, "1.0000"),
        (1234.5, 30, "1230"),
        (3.21e-9, 4e-11, "3.21e-9"),
        (6.02214e23, 3e20, "6.022e23"),
        (0.000123, 5.0, "0.00012"),
        (0.5, 0.0, "0.5000000"),
        (0.0, 0.1, "0"),
    ],
)
def test_a_number_is_cut_at_the_leading_digit_of_its_error(value, error, text):
    assert rounded(value, error) == text


def test_rounding_never_gives_zero_and_costs_at_most_half_the_error():
    rng = np.random.default_rng(0)
    for value, share in zip(
        rng.normal(size=2000) * 10 ** rng.uniform(-30, 30, 2000), np.logspace(-6, 3, 2000), strict=True
    ):
        printed = float(rounded(value, abs(value) * share))
        assert abs(printed - value) <= abs(value) * min(share / 2, 0.05) * (1 + 1e-9)


def test_the_summary_gives_each_constant_its_own_digits_and_interval():
    result = handmade({"x": "a*x - x/(b + x^2)"}, {"a": -2.3456e-7, "b": 1.23456}, errors=[1e-9, 0.02])

    lines = [" ".join(line.split()) for line in str(result).splitlines()]

    assert "dx/dt = -2.35e-7*x - x/(1.23 + x^2)" in lines
    assert {"x a -2.35e-7 -2.37e-7 to -2.33e-7", "x b 1.23 1.20 to 1.27"} <= set(lines)


def test_constants_that_differ_by_run_get_a_row_for_each_run():
    result = handmade({"x": "a - k*x + c"}, {"a": [1, 2], "k": [3, 4], "c": 5}, runs=["Ann", "Bo"])

    lines = [" ".join(line.split()) for line in str(result).splitlines()]

    assert {"x c 5.000 4.998 to 5.002", "Bo 2.000 (1.998 to 2.002) 4.000 (3.998 to 4.002)"} <= set(lines)


def test_the_terminal_ends_with_the_reports_path_and_obeys_no_name(capsys):
    result = handmade({"[bold]a": "1", "b\x1b[2J": "2"})

    show(result, "runs/[red]/report.html")

    out = capsys.readouterr().out
    assert "d`[bold]a`/dt = 1" in out and "\x1b" not in out
    assert out.startswith("Verdict: supported") and out.endswith("Report: runs/[red]/report.html\n")


def test_a_notebook_gets_typeset_equations_and_a_figure(decay):
    from matplotlib import pyplot

    result = eqdisc.fit(decay, eqdisc.Linear())

    figure = result.plot()
    pyplot.close(figure)

    assert "<mfrac>" in result._repr_html_()
    curve = max((line for line in figure.axes[0].lines if line.get_linestyle() == "-"), key=lambda c: c.get_ydata()[0])
    t, x = curve.get_xydata()[:-1].T
    np.testing.assert_allclose(x, 3 * np.exp(-t / 2), atol=0.01)


def test_the_best_model_of_a_size_can_be_seen_and_picked():
    equations = {"x": "v", "v": "-x - 0.1*v"}
    data = observe(equations, [[1, 0], [0, 2]], np.linspace(0, 8, 60), noise=0.01, noise_kind="gaussian")

    sizes = eqdisc.fit(data, eqdisc.Sindy(degree=2, functions=[])).by_size
    picked = eqdisc.fit(data, eqdisc.Sindy(degree=2, functions=[], size=2))

    assert "3 (chosen)" in repr(sizes) and sizes[2].misfit > 5
    for model in (sizes[2], picked):
        assert [str(side.as_coeff_Mul()[1]) for side in model.equations.values()] == ["v", "x"]
    assert picked.verdict != "supported"
