"""The default finds hidden states, dead times and direct terms, and forecasts with them. SciPy makes the data."""

import json

import numpy as np
import pytest
from scipy.signal import lsim

import eqdisc
from eqdisc.errors import InputError

T = np.arange(240.0)
NOISE = 0.01


def driven(seed, below, *, lag=0, direct=0.0, rest=True):
    rng = np.random.default_rng(seed)
    u = np.repeat(np.r_[0, rng.uniform(0, 1, 11)], 25)
    y = lsim(([1], below), np.r_[np.zeros(lag), u][:300], np.arange(300.0), interp=False)[1] + direct * u
    part = slice(0, 240) if rest else slice(60, 300)
    return eqdisc.Trajectories(T, 3 + y[part] + rng.normal(0, NOISE, 240), ["y"], inputs={"u": u[part]})


def rates(result):
    return np.sort_complex(np.linalg.eigvals(result.source.jacobian(result.points[:1])[1][0]))


def added(result):
    return "".join(finding.evidence for finding in result.findings if finding.kind == "added")


SPRING = [9, 1.5, 1]


@pytest.fixture(scope="module")
def spring():
    return eqdisc.fit(driven(0, SPRING))


def test_a_driven_spring_gets_its_hidden_velocity(spring):
    assert rates(spring) == pytest.approx(np.sort_complex(np.roots(SPRING)), abs=0.005)
    assert "y_dot" in added(spring)


def test_a_start_needs_only_the_measured_columns(spring):
    y = spring.simulate({"y": 3}, T, {"u": 1}).x[:, 0]
    assert y == pytest.approx(3 + lsim(([1], SPRING), np.ones(240), T)[1], abs=0.02)


def test_the_warm_up_finds_the_hidden_state_of_a_run_that_is_under_way(spring):
    forecast = spring.forecast(driven(1, SPRING, rest=False), warmup=8)
    assert forecast.error["y"] < 1.25 * NOISE
    assert 0.88 < forecast.coverage["y"] < 0.995


def test_without_a_warm_up_the_fitted_start_is_used(spring):
    assert spring.forecast(driven(2, SPRING), warmup=0).error["y"] < 1.25 * NOISE


def test_a_forecast_reads_nothing_after_the_warm_up(spring):
    data = driven(1, SPRING)
    spoilt = eqdisc.Trajectories(T, data.x[0] + 5 * (T >= 10)[:, None], ["y"], inputs={"u": data.column("u")})
    assert np.array_equal(spring.forecast(data, warmup=10).x, spring.forecast(spoilt, warmup=10).x)


def test_data_without_the_input_are_refused(spring):
    with pytest.raises(InputError, match="lack the input 'u'"):
        spring.forecast(eqdisc.Trajectories(T, np.sin(T), ["y"]))


def test_a_dead_time_is_found_and_survives_saving(tmp_path):
    eqdisc.fit(driven(3, [8, 1], lag=5)).save(tmp_path)
    result = eqdisc.load(tmp_path)
    assert "dead time of 5.0" in added(result) or "dead time of 4.9" in added(result)
    assert result.forecast(driven(4, [8, 1], lag=5)).error["y"] < 1.25 * NOISE


def test_a_direct_term_is_found():
    result = eqdisc.fit(driven(5, [8, 1], direct=0.4))
    assert "direct effect of u" in added(result)
    assert rates(result) == pytest.approx([-1 / 8], rel=0.05)


def test_nothing_is_added_to_a_plain_decay():
    result = eqdisc.fit(driven(6, [8, 1]))
    assert (result.states, added(result)) == (("y",), "")


def test_a_stated_order_is_kept():
    assert eqdisc.fit(driven(0, SPRING), eqdisc.Sindy(order=1, degree=1, functions=[])).states == ("y",)


def test_a_model_that_is_slightly_wrong_is_approximate_and_states_its_error():
    result = eqdisc.fit(driven(0, [12, 5, 1]), eqdisc.Formula({"y": "a + b*u - k*y"}))
    assert result.verdict == "approximate"
    assert 0.5 < result.held_out["y"] / result.forecast(driven(1, [12, 5, 1])).error["y"] < 2


def test_both_commands_validate_with_the_names_of_the_fit(command, tmp_path):
    for seed in (0, 1):
        data = driven(seed, [8, 1])
        table = np.c_[T, data.x[0], data.column("u")[0]]
        np.savetxt(f"{seed}.csv", table, delimiter=",", header="t,probe,valve", comments="")
    status, out, _ = command("fit 0.csv --states y=probe --inputs u=valve --validate 1.csv --warmup 5 --out run")
    assert status == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["validation/y"] == pytest.approx(NOISE, rel=0.2)
    line = next(line for line in out.splitlines() if "misses by" in line)
    assert line in command("validate run 1.csv --warmup 5").out
    for name in ("report.html", "validation.html"):
        assert "Forecast of other data" in (tmp_path / "run" / name).read_text("utf-8")
    assert "warmup" in command("validate run 1.csv --warmup 999").err
