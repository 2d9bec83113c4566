"""The verdict names the cause, and the intervals mean what they say."""

import numpy as np
import pytest
from scipy.signal import lfilter

import eqdisc
from systems import PREDATION, curves, observed

T = np.linspace(0, 15, 150)
STARTS = [[4, 1], [1.5, 2.5]]
DECAY = eqdisc.Formula({"x": "-k*x"})


def said(result):
    return result.verdict, result.findings[0].kind


def test_a_right_model_with_no_rival_is_supported():
    result = eqdisc.fit(observed(PREDATION, STARTS, T))

    assert said(result) == ("supported", "fit")
    assert (result.constants.support > 0.99).all()


@pytest.mark.parametrize("model", [eqdisc.Sindy(), eqdisc.Linear(), eqdisc.Formula({"x": "a - k*x"})], ids=type)
@pytest.mark.parametrize("noise", [0, 1])
def test_noise_and_rest_are_uninformative(model, noise):
    x = 7 + noise * np.random.default_rng(0).standard_normal((len(T), 1))

    result = eqdisc.fit(eqdisc.Trajectories(T, x, ["x"]), model)

    assert said(result) == ("uninformative", "no_motion")
    assert "dx/dt" not in repr(result)


def test_five_samples_are_too_few_to_discover_from():
    assert said(eqdisc.fit(observed({"x": "-x"}, [[1]], T[:5]))) == ("uninformative", "too_few")


@pytest.mark.parametrize("model", [eqdisc.Sindy(), eqdisc.Linear()], ids=type)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_starts_that_do_not_span_are_ambiguous_along_the_missing_direction(model, noise):
    """The paper's Example 3.2."""
    t = np.linspace(0, 1, 20)
    x = curves({"x": "x", "y": "x + y"}, [[0, 1], [0, 2], [0, -1]], t)
    x += noise * np.random.default_rng(0).standard_normal(x.shape)

    result = eqdisc.fit(eqdisc.Trajectories(t, x, ["x", "y"]), model)

    assert said(result) == ("ambiguous", "span")
    assert "missing direction is (x: 1.0)" in result.findings[0].evidence


def test_a_weighted_sum_that_never_changes_is_given():
    result = eqdisc.fit(observed({"x": "-0.6*x**2", "y": "0.3*x**2"}, [[3, 0.5]], T, 0.002))

    assert said(result) == ("ambiguous", "relation")
    assert "x + 2.00*y stays at 4.00" in result.findings[0].evidence


def test_one_closed_orbit_is_ambiguous_and_a_second_settles_it():
    spring = {"x": "y", "y": "-2*x"}

    assert said(eqdisc.fit(observed(spring, [[1, 0]], T))) == ("ambiguous", "one_orbit")
    assert eqdisc.fit(observed(spring, [[1, 0], [3, 0]], T)).verdict == "supported"


def test_a_rival_is_shown_with_the_experiment_that_tells_them_apart():
    result = eqdisc.fit(observed({"x": "y", "y": "-4*sin(x) - 0.3*y"}, [[0.6, 0]], T, 0.05))

    assert result.verdict == "ambiguous"
    assert any("sin(x)" in str(result.equations) + f.evidence and "start a run" in f.remedy for f in result.findings)


def test_constants_that_trade_off_are_named():
    result = eqdisc.fit(observed({"x": "-x/2"}, [[3]], T), eqdisc.Formula({"x": "-a*b*x"}))

    assert said(result) == ("ambiguous", "trade_off")
    assert "a and b" in result.findings[0].evidence


def test_two_rates_that_can_be_swapped_are_ambiguous():
    data = observed({"x": "3*g - 0.2*x", "g": "-1.5*g"}, [[0, 1]], T, states=1)
    model = eqdisc.Formula({"x": "b*g - ke*x", "g": "-ka*g"}, start={"x": 0, "g": 1})

    assert said(eqdisc.fit(data, model)) == ("ambiguous", "twin")


def test_a_wrong_formula_is_a_poor_fit_in_the_state_that_it_misses():
    data = observed({"x": "-0.4*x", "y": "-0.3*y**2"}, [[2, 4]], T)

    result = eqdisc.fit(data, eqdisc.Formula({"x": "-a*x", "y": "-b*y"}))

    assert said(result) == ("poor_fit", "structure")
    assert "The residuals of y have" in result.findings[0].evidence
    error = (result.simulate(result.fitted[0][0], T).x - data.x[0]) / data.x[0].std(axis=0)
    in_sample = np.sqrt(np.mean(error[:, 1] ** 2)) * data.x[0][:, 1].std()
    assert in_sample < result.held_out["y"] < 2 * in_sample
    assert f"y by {result.held_out['y']:.2g}" in result.findings[1].evidence


def test_stand_ins_for_a_term_that_was_left_out_are_not_supported():
    data = observed({"x": "0.8*x - 0.1*x**2"}, [[0.5], [11]], T, 0.1)

    result = eqdisc.fit(data, eqdisc.Sindy(degree=3, functions=[], forbidden=["x**2"]))

    assert result.verdict != "supported"
    assert any(f.kind == "left_out" and "x^2" in f.evidence for f in result.findings)


@pytest.mark.parametrize("memory", [0.0, 0.7])
def test_intervals_hold_the_truth_about_nineteen_times_in_twenty(memory):
    rng, held = np.random.default_rng(0), 0
    for _ in range(100):
        noise = lfilter([1], [1, -memory], rng.normal(0, 0.03, len(T) + 20))[20:]
        row = eqdisc.fit(eqdisc.Trajectories(T, (3 * np.exp(-T / 4) + noise)[:, None], ["x"]), DECAY).constants.iloc[0]
        held += row.low <= 0.25 <= row.high

    assert 88 <= held <= 99  # a binomial count leaves this range once in 130 times
