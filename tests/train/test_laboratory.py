"""Records that are not a full, evenly sampled state, and what the user already knows."""

import numpy as np
import pytest
import sympy

import eqdisc
from systems import PREDATION, assert_recovers, curves, numbers, observed

T = np.linspace(0, 15, 150)


def values(result):
    return dict(zip(result.constants.name, result.constants.value, strict=True))


def test_a_second_order_equation_is_found_from_position_alone():
    data = observed({"x": "v", "v": "1.5*v - 1.5*x**2*v - x"}, [[0.1, 0]], np.linspace(0, 30, 400), 0.02, states=1)

    result = eqdisc.fit(data, eqdisc.Sindy(order=2))

    assert_recovers(result, {"x": "x_dot", "x_dot": "1.5*x_dot - 1.5*x**2*x_dot - x"}, 0.03)


def test_a_third_order_linear_equation_is_fitted():
    data = observed({"x": "v", "v": "a", "a": "-2*x - 3*v - 1.2*a"}, [[1, 0, 0], [0, 2, -3]], T, 0.003, states=1)

    result = eqdisc.fit(data, eqdisc.Linear(order=3))

    assert values(result) == pytest.approx({"x": -2, "x_dot": -3, "x_dot_dot": -1.2}, rel=0.01)


def test_runs_of_three_samples_are_enough():
    starts = np.random.default_rng(0).uniform(0.5, 5, (30, 2))

    assert_recovers(eqdisc.fit(observed(PREDATION, starts, np.array([0, 0.4, 0.8]))), PREDATION, 0.03)


@pytest.mark.parametrize("seed", range(3))
def test_states_may_be_sampled_at_different_times_and_across_a_long_gap(seed):
    t = np.linspace(0, 40, 300)
    x = observed(PREDATION, [[4, 1]], t, 0.02, seed=seed).x[0].copy()
    x[::2, 0] = x[1::2, 1] = np.nan
    kept = (t < 12) | (t > 26)

    result = eqdisc.fit(eqdisc.Trajectories(t[kept], x[kept], ["x", "y"]))

    assert_recovers(result, PREDATION, 0.03)
    np.testing.assert_allclose(result.fitted[0], curves(PREDATION, [[4, 1]], t)[0, kept], rtol=0.03)


@pytest.mark.parametrize("between", ["hold", "linear"])
def test_an_input_acts_between_samples_as_stated(between):
    rng, t = np.random.default_rng(0), np.arange(120.0)
    u, x, decay = rng.uniform(0, 2, len(t)), np.zeros(len(t)), np.exp(-0.3)
    for i in range(len(t) - 1):  # x' = 0.8 u − 0.3 x, solved exactly
        slope = (u[i + 1] - u[i]) * (between == "linear")
        x[i + 1] = decay * x[i] + 0.8 / 0.3 * ((u[i] - slope / 0.3) * (1 - decay) + slope)
    x += 0.01 * rng.standard_normal(len(t))
    data = eqdisc.Trajectories(t, x[:, None], ["x"], inputs={"u": u}, between=between)

    assert_recovers(eqdisc.fit(data), {"x": "0.8*u - 0.3*x"}, 0.02)


def test_a_formula_needs_no_guess_for_a_hidden_state():
    data = observed(PREDATION, [[4, 1]], T, states=1)

    result = eqdisc.fit(data, eqdisc.Formula({"x": "a*x - x*y", "y": "d*x*y - c*y"}))

    assert values(result) == pytest.approx({"a": 1, "d": 0.3, "c": 0.8}, rel=0.05)
    np.testing.assert_allclose(result.fitted[0][:, 1], 0.5 * curves(PREDATION, [[4, 1]], T)[0, :, 1], rtol=0.05)


def test_constants_may_differ_by_run():
    rates = [0.2, 0.5, 0.9]
    x = 3 * np.exp(-np.outer(rates, T))[:, :, None] + np.random.default_rng(0).normal(0, 0.005, (3, len(T), 1))

    result = eqdisc.fit(eqdisc.Trajectories(T, x, ["x"]), eqdisc.Formula({"x": "-k*x"}, by_run=["k"]))

    assert list(result.constants.value) == pytest.approx(rates, rel=0.01)


def test_bounds_and_known_starts_are_kept():
    data = observed({"x": "-x/2"}, [[3]], T)

    result = eqdisc.fit(data, eqdisc.Formula({"x": "-k*x"}, bounds={"k": (0, 0.4)}, start={"x": 2.5}))

    assert values(result)["k"] == pytest.approx(0.4)
    assert result.fitted[0][0, 0] == 2.5


def test_stiff_kinetics_are_fitted_on_times_that_span_nine_decades():
    kinetics = {"x": "-a*x + b*y*z", "y": "a*x - b*y*z - c*y**2", "z": "c*y**2"}
    true = {"a": 0.04, "b": 1e4, "c": 3e7}
    equations = {state: sympy.sympify(text).subs(true) for state, text in kinetics.items()}
    data = observed(equations, [[1, 0, 0]], np.r_[0, np.geomspace(1e-5, 1e4, 80)])

    assert values(eqdisc.fit(data, eqdisc.Formula(kinetics))) == pytest.approx(true, rel=0.03)


def test_a_stiff_equation_is_discovered():
    equations = {"x": "-0.3*x", "y": "500*x - 500*y"}
    data = observed(equations, [[1, 0], [0.5, 2]], np.r_[0, np.geomspace(2e-4, 10, 80)])

    assert_recovers(eqdisc.fit(data), equations, 0.03)


def test_a_remainder_finds_what_the_formula_lacks():
    model = eqdisc.Formula({"x": "a*x", "y": "-c*y"}, remainder=eqdisc.Sindy())

    assert_recovers(eqdisc.fit(observed(PREDATION, [[4, 1]], T), model), PREDATION, 0.02)


def test_forbidden_terms_and_signs_are_respected_even_against_the_data():
    data = observed(PREDATION, [[4, 1]], T)
    model = eqdisc.Sindy(degree=2, functions=[], forbidden={"x": ["x*y"]}, signs={"y": {"y": "+"}})

    found = numbers(eqdisc.fit(data, model).equations)

    assert ("x", "x*y") not in found
    assert found.get(("y", "y"), [0])[0] >= 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: eqdisc.Sindy(functions=["sine"]), "sine"),
        (lambda: eqdisc.Sindy(known={"z": "-z"}), "'z'"),
        (lambda: eqdisc.Sindy(conserved=["x*y"]), "not a weighted sum"),
        (lambda: eqdisc.Sindy(known={"x": "-x", "y": "-x"}, conserved=["x + y"]), "changes a conserved sum"),
        (lambda: eqdisc.Formula({"p": "-k*p"}), "No state of the formula"),
        (lambda: eqdisc.Formula({"x": "-k*x"}, guesses={"q": 1}), "'q'"),
        (lambda: eqdisc.Formula({"x": "-k*x"}, bounds={"k": (2, 1)}), "low < high"),
    ],
)
def test_knowledge_that_cannot_hold_is_refused_by_name(model, message):
    with pytest.raises(eqdisc.InputError, match=message):
        eqdisc.fit(observed(PREDATION, [[4, 1]], T), model())


def test_a_linear_model_refuses_a_column_that_is_there_twice():
    x = observed({"x": "-x/2"}, [[3]], T).x[0]

    with pytest.raises(eqdisc.InputError, match="x and y hold the same values"):
        eqdisc.fit(eqdisc.Trajectories(T, np.c_[x, x], ["x", "y"]), eqdisc.Linear())


def test_runs_of_one_sample_are_too_few():
    with pytest.raises(eqdisc.InputError, match="too few"):
        eqdisc.fit(eqdisc.Trajectories([[0.0], [0.0]], [[[1.0]], [[2.0]]]))
