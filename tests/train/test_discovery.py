"""The default fit finds known equations, whatever the noise, the units and the order of the data."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import eqdisc
from systems import LORENZ, PREDATION, assert_recovers, curves, numbers, observed

T = np.linspace(0, 15, 150)
STARTS = [[4, 1], [1.5, 2.5]]
MONOMIALS = eqdisc.Sindy(degree=3, functions=[])


@pytest.mark.parametrize(
    ("equations", "starts"),
    [
        (PREDATION, STARTS),
        ({"x": "y", "y": "-3.5*sin(x) - 0.2*y"}, [[2.6, 0], [-1, 2]]),
        ({"x": "-0.9*x/(0.8 + x)"}, [[9], [3]]),
        ({"x": "-0.4*x**1.6"}, [[5], [1]]),
        ({"x": "0.3 - 0.2*exp(0.9*x)"}, [[3], [-3]]),
        ({"x": "0.9*x - 0.35*x*log(x)"}, [[0.2], [25]]),
        ({"x": "y", "y": "-2*x - 0.3*y*Abs(y)"}, [[3, 0], [0, 2]]),
        ({"x": "y", "y": "-2*sin(3.1*x + 0.6) - 0.2*y"}, [[0.5, 0], [0, 2]]),
        ({"x": "1 - 0.7*sin(x - y)", "y": "2.5 + 0.4*sin(x - y)"}, [[0, 1], [3, 0]]),
        ({"x": "0.3*y - 0.3*x", "y": "0.2*x - 0.2*y"}, [[1, 0.2], [0.3, 1.4]]),
    ],
    ids=lambda value: "; ".join(value.values()) if isinstance(value, dict) else "",
)
def test_the_default_library_finds_the_true_terms(equations, starts):
    assert_recovers(eqdisc.fit(observed(equations, starts, T, 0.003)), equations, 0.05)


def test_a_hill_term_is_found_with_its_exponent():
    hill = {"x": "2*(y/1.4)**3.3/(1 + (y/1.4)**3.3) - 0.6*x", "y": "-0.3*y"}

    constants = eqdisc.fit(observed(hill, [[0, 4], [2, 2.5]], T)).constants

    assert sorted(constants.value) == pytest.approx([-0.6, -0.3, 1.4, 2, 3.3], rel=0.04)


def test_the_users_own_term_is_fitted_with_its_constant():
    equations = {"x": "1 - 2*x*exp(-0.7*y**2)", "y": "x - 0.5*y"}

    result = eqdisc.fit(observed(equations, [[0, 0], [3, -1]], T), eqdisc.Sindy(terms=["x*exp(-k*y^2)"]))

    assert_recovers(result, equations, 0.05)


def test_forcing_is_found_with_its_frequency_and_phase():
    equations = {"x": "-0.5*x + 2*sin(2.3*t + 0.7)"}

    assert_recovers(eqdisc.fit(observed(equations, [[3], [-2]], T), eqdisc.Sindy(time=True)), equations, 0.03)


def test_clean_data_give_the_coefficients_to_six_digits():
    assert_recovers(eqdisc.fit(observed(PREDATION, STARTS, T, 0)), PREDATION, 1e-6)


def test_lorenz_is_found_under_thirty_percent_noise():
    data = observed(LORENZ, [[-8, 8, 27]], np.arange(1001) / 100, 0.3)

    assert numbers(eqdisc.fit(data, eqdisc.Sindy(degree=2, functions=[])).equations).keys() == numbers(LORENZ).keys()


def test_coefficients_are_those_of_least_squares_on_the_true_terms():
    data = observed(PREDATION, STARTS[:1], T, 0.05)

    def residuals(p):
        model = {"x": f"{p[0]}*x + {p[1]}*x*y", "y": f"{p[2]}*x*y + {p[3]}*y"}
        return (curves(model, [p[4:]], T)[0] - data.x[0]).ravel()

    best = least_squares(residuals, [1, -0.5, 0.3, -0.8, 4, 1], diff_step=1e-6)
    errors = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)) * 2 * best.cost / (300 - 6))[:4]
    table = eqdisc.fit(data, MONOMIALS, noise="equal").constants.sort_values(["equation", "name"])

    np.testing.assert_allclose(table.value, best.x[:4], rtol=2e-4)
    np.testing.assert_allclose(table.error, errors, rtol=0.03)


@pytest.mark.parametrize("kind", ["proportional", "by state", "correlated", "outliers"])
def test_any_ordinary_noise_leaves_the_terms(kind):
    rng, x = np.random.default_rng(1), curves(PREDATION, STARTS, T)
    white = 0.05 * rng.standard_normal(x.shape)
    noise = {
        "proportional": white * x,
        "by state": white * [3, 0.1],
        "correlated": lfilter([0.7], [1, -0.7], white, axis=1),
        "outliers": white + (rng.random(x.shape) < 0.02) * rng.uniform(2, 6, x.shape),
    }[kind]

    assert_recovers(eqdisc.fit(eqdisc.Trajectories(T, x + noise, ["x", "y"]), MONOMIALS), PREDATION, 0.05)


@pytest.mark.parametrize("value", [-999, 1e20])
@pytest.mark.parametrize("row", [0, 40])
def test_a_loggers_fill_value_is_left_out_and_counted(value, row):
    x = observed({"x": "-x/2"}, [[3]], T).x[0].copy()
    x[row] = value

    result = eqdisc.fit(eqdisc.Trajectories(T, x, ["x"]))

    assert_recovers(result, {"x": "-x/2"}, 0.02)
    assert "outliers: 1 of the 150" in result.findings[-1].evidence


@pytest.mark.parametrize("room", [293.0, 1e5, 1e9])
def test_a_state_far_from_zero_keeps_its_simple_law(room):
    excess = observed({"x": "-x/2"}, [[3]], T, 0.005).x[0]

    result = eqdisc.fit(eqdisc.Trajectories(T, room + excess, ["x"]))

    assert_recovers(result, {"x": f"{room / 2} - x/2"}, 0.02)


@pytest.mark.parametrize("seed", range(4))
def test_units_order_and_the_origin_of_time_do_not_change_the_equations(seed):
    rng = np.random.default_rng(seed)
    equations = {"x": "1.5*x - 0.15*x**2 - 0.6*x*y", "y": "0.35*x*y - 0.9*y"}
    data = observed(equations, rng.uniform(0.5, 6, (3, 2)), T, 0.03, seed=seed)
    (a, b, second), origin = 10.0 ** rng.choice([-6, -3, 3, 6], 3), rng.uniform(-1e4, 1e4)
    changed = eqdisc.Trajectories((T + origin) * second, [(x * [a, b])[:, ::-1] for x in data.x[::-1]], ["y", "x"])

    plain, other = (numbers(eqdisc.fit(d).equations) for d in (data, changed))

    assert plain.keys() == other.keys() == numbers(equations).keys()
    unit = {"x": a, "y": b, "x**2": a * a, "x*y": a * b}
    for state, term in plain:
        rescaled = other[state, term][0] * second * unit[term] / unit[state]
        assert rescaled == pytest.approx(plain[state, term][0], rel=1e-3)


def test_the_same_seed_gives_the_same_answer():
    data = observed(PREDATION, STARTS, T, 0.1)

    assert eqdisc.fit(data, seed=3).equations == eqdisc.fit(data, seed=3).equations


def test_a_size_can_be_picked_from_the_best_of_each():
    data = observed({"x": "y", "y": "-2*x - 0.9*x**3 - 0.01*y"}, [[1.5, 0], [0.5, 0]], T)

    listed, picked = eqdisc.fit(data, MONOMIALS).by_size[3], eqdisc.fit(data, eqdisc.Sindy(functions=[], size=3))

    assert (
        numbers(listed.equations).keys() == numbers(picked.equations).keys() == {("x", "y"), ("y", "x"), ("y", "x**3")}
    )
