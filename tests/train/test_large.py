"""The paths that large problems take, with their limits lowered so that small ones take them."""

import numpy as np
import pytest
from scipy.signal import lsim

import eqdisc
from eqdisc import thresholds
from eqdisc.data.starts import sobol
from eqdisc.estimate import chunks
from eqdisc.solve.systems import observe
from eqdisc.train.network import newton, shallow, start
from systems import assert_recovers, observed

STARTS = sobol(2, 40, half_width=1.5)


def oscillations(runs, samples, step=0.05):
    return observe(
        {"x": "y", "y": "-x^3"}, STARTS[:runs], step * np.arange(samples), noise=0.005, noise_kind="gaussian"
    )


def error(result):
    z = result.points
    truth = np.c_[z[:, 1], -(z[:, 0] ** 3)]
    return np.linalg.norm(result.source.rates(z) - truth) / np.linalg.norm(truth)


def test_stretches_that_end_with_runs_change_nothing(monkeypatch):
    data, model = oscillations(40, 15), eqdisc.ReluMLP(activation="softplus")
    whole = eqdisc.fit(data, model)
    monkeypatch.setattr(chunks, "_VALUES", 200)
    cut = eqdisc.fit(data, model)
    assert cut.source.rates(whole.points) == pytest.approx(whole.source.rates(whole.points), abs=1e-5)


def test_long_runs_are_cut_into_stretches(monkeypatch):
    monkeypatch.setattr(chunks, "_VALUES", 200)
    result = eqdisc.fit(oscillations(3, 400), eqdisc.ReluMLP())
    assert error(result) < 0.01
    assert result.noise == pytest.approx(0.005, rel=0.1)


def test_data_join_by_stages_where_the_start_does_not_suffice(monkeypatch):
    monkeypatch.setattr(start, "_FIRST_SAMPLES", 200)
    monkeypatch.setattr(thresholds, "EXPLAINED", 0)
    result = eqdisc.fit(oscillations(20, 120), eqdisc.ReluMLP())
    assert result.settings["values_used"] == 20 * 120 * 2
    assert error(result) < 0.01


def test_a_network_too_large_to_shoot_with_is_fitted_to_the_weak_form(monkeypatch):
    monkeypatch.setattr(newton, "MOST_WEIGHTS", 0)
    result = eqdisc.fit(oscillations(40, 15), eqdisc.ReluMLP())
    assert error(result) < 0.015


def test_units_beyond_the_normal_equations_are_trained_too(monkeypatch):
    monkeypatch.setattr(shallow, "MOST_HIDDEN_WEIGHTS", 3)  # one unit, which cannot bend both ways
    data = oscillations(40, 15)
    narrow, wide = (eqdisc.fit(data, eqdisc.ReluMLP(width=width)) for width in (1, 100))
    assert wide.source.width >= 100
    assert error(wide) < error(narrow) / 4


def test_many_states_are_discovered_from_a_long_chaotic_run():
    names = [f"x{k}" for k in range(20)]
    truth = {
        x: f"{names[k - 1]}*{names[(k + 1) % 20]} - {names[k - 1]}*{names[k - 2]} - {x} + 8"
        for k, x in enumerate(names)
    }
    start = 2 + 3 * np.random.default_rng(0).normal(size=20)

    result = eqdisc.fit(observed(truth, [start], np.arange(1000) * 0.03))

    assert_recovers(result, truth, 0.02)
    assert result.verdict == "supported"


@pytest.mark.parametrize("rows", [3000, 7000])
def test_a_formula_whose_states_are_all_hidden_is_fitted_to_a_long_record(rows):
    t, rng = np.arange(rows), np.random.default_rng(1)
    u = np.repeat(rng.uniform(0, 1, rows // 20), 20)
    y = 2 + lsim(([0.1], [1, 0.2, 0.1]), u, t, interp=False)[1] + rng.normal(0, 0.01, rows)
    model = eqdisc.Formula({"x": "v", "v": "k*(u - x) - c*v"}, measured={"y": "x + offset"})

    result = eqdisc.fit(eqdisc.Trajectories(t, y, ["y"], inputs={"u": u}, between="hold"), model)

    assert result.constants.set_index("name").value.to_dict() == pytest.approx(
        {"k": 0.1, "c": 0.2, "offset": 2}, rel=0.01
    )
