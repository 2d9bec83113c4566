"""Laws that the library lacks are composed. SciPy makes the data, from systems that no benchmark holds."""

import numpy as np
import pytest
import sympy

import eqdisc
from eqdisc.expressions.parser import parse
from eqdisc.fields.symbolic import Constant
from eqdisc.search.compose.law import Law
from kinds import fitted
from systems import observed

INHIBITED = {"s": "-2*s/(0.8 + s + 1.5*p)", "p": "2*s/(0.8 + s + 1.5*p) - 0.1*p"}
CASES = {
    "competitive inhibition": (INHIBITED, [[6, 0], [2, 3], [4, 1], [0.8, 0.1]], np.linspace(0, 12, 130)),
    "attraction": (
        {"x": "u", "y": "v", "u": "-3*x/(x**2 + y**2)**1.5", "v": "-3*y/(x**2 + y**2)**1.5"},
        [[2, 0, 0, 1], [0, 1.5, 1.6, 0.2]],
        np.linspace(0, 14, 160),
    ),
    "sigmoid of a sum": (
        {"a": "-a + 2/(1 + exp(3 - 4*a + 3*b))", "b": "0.4*a - 0.3*b"},
        [[2, 0], [0.2, 1.5], [1.2, 0.2], [0.6, -0.6]],
        np.linspace(0, 12, 130),
    ),
}


def largest_gap(result, truth, points):
    names = sympy.symbols(list(truth))
    ours, true = (
        np.array(sympy.lambdify(names, [sympy.sympify(str(sides[x])) for x in truth if truth[x] != "0"])(*points.T))
        for sides in (result.equations, truth)
    )
    return np.max(np.linalg.norm(ours - true, axis=1) / np.linalg.norm(true, axis=1))


@pytest.mark.parametrize("name", CASES)
def test_a_law_is_right_well_beyond_its_data_and_is_short(name):
    truth, starts, t = CASES[name]
    data = observed(truth, starts, t, 0.005)

    result = eqdisc.fit(data)

    assert largest_gap(result, truth, 1.6 * np.abs(np.vstack(data.x)) + 0.05) < 0.02
    assert len(result.source.free) <= 4


def test_a_flux_in_two_equations_has_one_set_of_constants():
    assert sorted(fitted("composed").source.values) == pytest.approx([0.8, 1.5], rel=0.05)


def test_a_polynomial_that_only_approximates_a_saturation_is_not_supported():
    data = observed({"s": "-1.5*s/(2 + s)"}, [[6], [3]], np.linspace(0, 9, 120), 0.002)

    assert eqdisc.fit(data, eqdisc.Sindy(degree=4, functions=[])).verdict != "supported"


def test_a_law_cancels_factors_and_drops_those_that_are_constant():
    names, k = ["x", "y", "k§"], (Constant("k§"), 2.0)

    law = Law.of([parse("x*y/(`k§`*x)", names), parse("y", names)], {"k§": k})

    assert law == Law((("var", "y"),), {})


def test_a_law_is_composed_beside_a_state_that_never_moves():
    truth, starts, t = CASES["competitive inhibition"]
    data = observed(truth, starts, t, 0.005)

    result = eqdisc.fit(
        eqdisc.Trajectories(t, np.pad(data.x, [(0, 0), (0, 0), (0, 1)], constant_values=1), [*truth, "c"])
    )

    assert largest_gap(result, truth | {"c": "0"}, np.vstack(result.fitted) * [1.6, 1.6, 1]) < 0.02
