"""Experiments that are written down as a `Formula`, against draws that SciPy or a closed form made."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.stats import multivariate_normal, norm, poisson
from scipy.stats import t as student

import designs
import eqdisc
from eqdisc import Formula, InputError, Trajectories
from eqdisc.report.page import page
from laboratory import CASES, fitted, table

T = np.linspace(0, 10, 41)


def values(result):
    return designs.constants(result).value


@pytest.mark.parametrize("name", CASES)
def test_the_constants_are_found_without_guesses(name):
    result = fitted(name)

    truth = pd.Series(CASES[name][2])
    found = designs.constants(result).loc[truth.index]
    assert (abs(found.value - truth) < 3.5 * found.error).all() and (found.error < 0.3 * truth).all()
    assert result.verdict in ("supported", "ambiguous")


@pytest.mark.parametrize("name", CASES)
def test_a_result_is_saved_simulated_and_reported(name, tmp_path):
    result = fitted(name)
    result.save(tmp_path)
    loaded, data = eqdisc.load(tmp_path), result.data
    inputs = {name: data.column(name)[0][:12] for name in result.source.signature.inputs}

    before, after = (r.simulate(result.fitted[0][0], data.t[0][:12], inputs) for r in (result, loaded))

    np.testing.assert_array_equal(before.x, after.x)
    np.testing.assert_array_equal(before.band, after.band)
    assert (after.band[1] > after.band[0])[-1, -1]
    assert repr(loaded) == repr(result) and loaded.to_latex() == result.to_latex()
    assert "<svg" not in page(loaded) and "Verdict" in page(loaded)


@pytest.mark.parametrize("name", designs.DESIGNS)
def test_the_evaluation_cases_meet_their_tolerances(name, shared):
    data, truth, case = designs.load(name)

    assert max(designs.shares_of_tolerance(designs.DESIGNS[name].fit(data), truth, case)) < 1


def test_values_under_a_limit_get_tobits_optimum():
    data = table("faint_residue")
    under, y = data.residue.str.startswith("<"), data.residue.str.lstrip("<").astype(float)

    def deviance(p):
        reading = norm(data.applied * np.exp(-p[0] * data.time), p[1])
        return -np.where(under, reading.logcdf(y), reading.logpdf(y)).sum()

    assert values(fitted("faint_residue"))["k"] == pytest.approx(minimize(deviance, [0.2, 0.5]).x[0], rel=0.005)


def test_counts_get_the_poisson_optimum_and_widen_only_if_they_scatter_more():
    rng, model = np.random.default_rng(0), Formula({"n": "-k*n"})
    mean = 12 * np.exp(-0.4 * T)
    counts, wide = rng.poisson(mean), rng.poisson(10 * mean * rng.gamma(5, 0.2, 41))

    result, other = (eqdisc.fit(Trajectories(T, y, ["n"], counts=["n"]), model) for y in (counts, wide))

    best = minimize(lambda p: -poisson.logpmf(counts, np.exp(p[0] - p[1] * T)).sum(), [2, 0.3]).x
    assert values(result)["k"] == pytest.approx(best[1], rel=2e-3)
    assert result.settings["poisson"]["n"] == 1 and other.settings["poisson"]["n"] > 3
    assert "noise" in [finding.kind for finding in other.findings]


@pytest.mark.parametrize("stated", [[], ["x"]])
def test_lognormal_noise_is_least_squares_in_the_logarithm(stated):
    y = 100 * np.exp(-0.9 * T + np.random.default_rng(0).normal(0, 0.5, 41))

    result = eqdisc.fit(Trajectories(T, y, ["x"], lognormal=stated), Formula({"x": "-k*x"}))

    assert values(result)["k"] == pytest.approx(-np.polyfit(T, np.log(y), 1)[0], rel=2e-3)


def test_error_bars_are_weights_and_set_the_interval():
    sd = np.where(np.arange(41) % 2, 0.05, 2.0)
    y = 1 + 0.7 * T + np.random.default_rng(0).normal(0, sd)

    found = eqdisc.fit(Trajectories(T, y, ["x"], errors={"x": sd}), Formula({"x": "a"})).constants

    (slope, _), covariance = np.polyfit(T, y, 1, w=1 / sd, cov="unscaled")
    assert (found.value[0], found.error[0]) == pytest.approx((slope, covariance[0, 0] ** 0.5), rel=2e-3)


def test_noise_in_the_dynamics_gets_the_optimum_of_the_exact_likelihood():
    level = table("wandering_level").level.to_numpy()

    def deviance(p):
        pull, usual, kick, sd = p
        covariance = toeplitz(kick**2 / (2 * pull) * np.exp(-pull * np.arange(600) / 2)) + sd**2 * np.eye(600)
        root = np.linalg.cholesky(covariance)
        return np.sum(np.linalg.solve(root, level - usual) ** 2) + 2 * np.log(root.diagonal()).sum()

    found = designs.constants(fitted("wandering_level")).loc[["pull", "usual", "kick"]]
    ours = np.r_[found.value, fitted("wandering_level").noise[0]]
    assert deviance(ours) - minimize(deviance, ours, method="L-BFGS-B", options={"maxiter": 5}).fun < 0.3


def test_the_band_under_process_noise_has_the_stationary_width():
    result = fitted("wandering_level")

    run = result.simulate([3], np.arange(0, 20, 4.0))

    deviation = result.process_noise["level"] / np.sqrt(2 * values(result)["pull"])
    assert np.diff(run.band, axis=0)[0, 2:].mean() == pytest.approx(2 * 1.96 * deviation, rel=0.08)
    assert run.paths(5).shape == (5, 5, 1) and np.ptp(run.paths(5)[:, -1]) > 0


def test_the_drift_of_a_double_well_is_discovered():
    rng, x = np.random.default_rng(0), [1.0]
    for kick in rng.normal(0, 0.8 * 0.01**0.5, 30_000):
        x.append(x[-1] + 0.01 * (x[-1] - x[-1] ** 3) + kick)
    data = Trajectories(np.arange(3001) / 10, x[::10] + rng.normal(0, 0.03, 3001), ["x"])

    result = eqdisc.fit(data, eqdisc.Sindy(process_noise=True))

    assert dict(values(result)) == pytest.approx({"x": 1, "x**3": -1, "kick": 0.8}, rel=0.2)


def test_a_chaotic_map_is_discovered_across_a_missing_row():
    x = [0.3]
    for _ in range(79):
        x.append(3.8 * x[-1] * (1 - x[-1]))
    kept = np.arange(80) != 40
    data = Trajectories(np.arange(80)[kept], (x + np.random.default_rng(0).normal(0, 0.003, 80))[kept], ["x"])

    result = eqdisc.fit(data, eqdisc.Sindy(discrete=True))

    assert dict(values(result)) == pytest.approx({"x": 3.8, "x**2": -3.8}, rel=0.01)
    assert "x(t + 1) =" in repr(result)
    with pytest.raises(InputError, match="between two steps"):
        result.simulate([0.3], [0, 0.5])


def test_a_volume_that_varies_has_the_likelihood_of_a_random_intercept():
    rng, t = np.random.default_rng(0), np.array([0.0, 1, 2, 4])
    logs = np.log(50 / 5) - 0.3 * t + rng.normal(0, 0.3, (40, 1)) + rng.normal(0, 0.1, (40, 4))
    data = Trajectories(t, np.exp(logs)[..., None], ["c"], doses={"dose": [50, 0, 0, 0]}, lognormal=["c"])
    model = Formula({"a": "-k*a"}, measured={"c": "a/vol"}, jumps={"a": "dose"}, start={"a": 0}, varies=["vol"])

    result = eqdisc.fit(data, model)

    def deviance(p):
        return -multivariate_normal(np.log(50 / p[0]) - p[1] * t, p[2] ** 2 + p[3] ** 2 * np.eye(4)).logpdf(logs).sum()

    vol, k, spread, _ = minimize(deviance, [5, 0.3, 0.3, 0.1], method="Nelder-Mead").x
    assert (values(result)["vol"], values(result)["k"], result.spread["vol"]) == pytest.approx(
        (vol, k, spread), rel=0.01
    )
    assert np.corrcoef(np.log(result.subjects.value), logs.mean(axis=1))[0, 1] < -0.999
    new, own = (np.log(result.simulate([0], t, {"dose": 50}, run=run).band)[:, -1, 1] for run in (None, "1"))
    assert np.ptp(new) == pytest.approx(2 * 1.96 * spread, rel=0.1) and np.ptp(own) < np.ptp(new) / 3


def test_a_start_is_a_formula_of_an_input_and_holds_before_the_first_sample():
    seeded, t = np.array([2.0, 5, 9]), T[4:]
    y = 0.6 * seeded[:, None] * np.exp(0.2 * t) + np.random.default_rng(0).normal(0, 0.05, (3, 37))
    data = Trajectories(t, y[..., None], ["x"], inputs={"seeded": seeded})

    result = eqdisc.fit(data, Formula({"x": "r*x"}, start={"x": "f*seeded"}, begins=0))

    assert dict(values(result)) == pytest.approx({"r": 0.2, "f": 0.6}, rel=0.005)


def test_a_reset_and_a_clipped_sensor_combine():
    since = T % 2.5
    y = np.minimum(8 - 7 * np.exp(-0.9 * since) + np.random.default_rng(0).normal(0, 0.03, 41), 6.5)
    cells = [">6.5" if value == 6.5 else str(value) for value in y]
    data = eqdisc.read(pd.DataFrame({"t": T, "x": cells, "flush": since == 0}).astype({"flush": int}), doses="flush")

    result = eqdisc.fit(data, Formula({"x": "k*(top - x)"}, jumps={"x": "low - x"}))

    assert dict(values(result)) == pytest.approx({"k": 0.9, "top": 8, "low": 1}, rel=0.03)


def test_an_interval_follows_the_profile_where_that_is_skewed():
    t = T[:9]
    y = 10 * -np.expm1(-0.25 * t) + np.random.default_rng(1).normal(0, 0.08, 9)

    found = designs.constants(eqdisc.fit(Trajectories(t, y, ["x"]), Formula({"x": "k*(top - x)"}, start={"x": 0})))

    def least(top):
        return minimize_scalar(
            lambda k: np.sum((y + top * np.expm1(-k * t)) ** 2), bounds=(0, 2), options={"xatol": 1e-9}
        ).fun

    level = least(best := found.value["top"]) * (1 + student.ppf(0.975, 7) ** 2 / 7)
    ends = [brentq(lambda top: least(top) - level, best, far) for far in (3, 500)]
    assert ends[1] - best > 1.5 * (best - ends[0])
    assert (found.low["top"], found.high["top"]) == pytest.approx(ends, rel=0.03)


def test_a_constant_that_the_data_do_not_see_has_no_vast_interval():
    data = Trajectories(T, np.exp(-T / 2) + np.random.default_rng(0).normal(0, 0.01, 41), ["x"])

    result = eqdisc.fit(data, Formula({"x": "-(k + d*step(t - 50))*x"}))

    assert (designs.constants(result).low["d"], designs.constants(result).high["d"]) == (-np.inf, np.inf)
    assert result.verdict == "ambiguous" and not re.search(r"\de\+?\d\d", repr(result))


def test_the_exported_module_holds_the_whole_experiment():
    pipe, tablets, notes = ({}, {}, {})
    for module, name in ((pipe, "long_pipe"), (tablets, "tablet_course"), (notes, "daily_sick_notes")):
        exec(fitted(name).to_python(), module)

    gain, tau, lag = values(fitted("long_pipe"))[["gain", "tau", "lag"]]
    assert pipe["f"](5.0, [1.0], np.sin) == pytest.approx([(gain * np.sin(5 - lag) - 1) / tau])
    assert tablets["jump"](0.0, [1.0, 2.0], 30.0).tolist() == [30, 0]
    change = notes["changing"](1.0, [890, 9]) - notes["changing"](0.0, [896, 4])
    assert notes["measured"](1.0, [890, 9], change).tolist() == [6]


def test_the_command_takes_an_experiment(command):
    table("tablet_course").to_csv("a.csv", index=False)
    equations = '--equation "gut=-ka*gut" --equation "amount=ka*gut - ke*amount" --measured "plasma=amount/vol"'

    status, out, _ = command(f"fit a.csv --doses dose {equations} --jump gut=dose --start gut=0,amount=0 --out run")

    assert status == 0 and "jump(gut) = dose" in out and "plasma = amount/" in out
    assert json.loads(Path("run/result.json").read_text())["format"] == 2
    lines = command("simulate run --start gut=0,amount=0 --set dose=60 --until 4 --samples 3").out.splitlines()
    assert lines[0] == "time,gut,amount,plasma" and lines[1].startswith("0.0,60")


@pytest.mark.parametrize(
    ("equation", "options", "message"),
    [
        ("-k*x", {"jumps": {"y": "dose"}}, "jumps names 'y', which is not a state"),
        ("-k*x", {}, "The dose 'dose' enters no state"),
        ("dose - k*x", {}, "names the dose 'dose'"),
        ("-k*x(t + 2)", {"jumps": {"x": "dose"}}, "negative lag"),
        ("-k*x(t - lag)", {"jumps": {"x": "dose"}, "guesses": {"lag": -1}}, "'lag' cannot be negative"),
        ("-k*x(2*t)", {"jumps": {"x": "dose"}}, "is no delay"),
        ("-k*x(1 - x)", {}, r"Write x\*\(...\) to multiply"),
        ("change(x)", {}, "only in measured="),
        ("-k*x", {"measured": {"z": "2*x"}}, "measured names 'z', which is not a column"),
        ("-k*x", {"jumps": {"x": "dose"}, "begins": 3}, "after a sample at 0"),
        ("-k*x", {"jumps": {"x": "dose"}, "by_run": ["k"], "varies": ["k"]}, "both by_run and varies"),
        ("-k*x", {"jumps": {"x": "dose"}, "varies": ["k"]}, "at least 3 runs"),
        ("-k*x", {"jumps": {"x": "dose"}, "process_noise": ["q"]}, "process_noise names 'q'"),
        ("-k*x", {"jumps": {"x": "dose"}, "start": {"x": "2*x"}}, "names the state 'x'"),
    ],
)
def test_a_wrong_experiment_gets_one_line(equation, options, message):
    data = Trajectories(T, np.exp(-T), ["x"], doses={"dose": 1.0 * (T == 5)})

    with pytest.raises(InputError, match=message) as refusal:
        eqdisc.fit(data, Formula({"x": equation}, **options))

    assert "\n" not in str(refusal.value)


def test_the_budget_and_the_certificate_claim_nothing():
    result = fitted("long_pipe")

    assert result.budget.vacuous and "says nothing here" in result.budget.statement
    with pytest.raises(InputError, match="plain differential equation"):
        result.certify(noise_bound=1, lipschitz=1)
