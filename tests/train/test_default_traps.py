"""Ordinary data on which a careless fit is confidently wrong. The defaults are right, or name the cause."""

import re

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.signal import lsim

import eqdisc
from eqdisc import Formula, Sindy, Trajectories
from systems import PREDATION, assert_recovers, curves, numbers, observed

SPRING = {"x": "v", "v": "-6*x - 0.5*v"}
DECAY = Formula({"x": "-k*x"})


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def kinds(result):
    return [finding.kind for finding in result.findings]


def single(t, x):
    return Trajectories(t, x, ["x"])


def driven(t, signal, rate=1.5):
    """x' = rate·(signal(t) − x), from rest."""
    return solve_ivp(lambda s, x: rate * (signal(s) - x), t[[0, -1]], [0], t_eval=t, rtol=1e-9, max_step=0.05).y[0]


def waves(t):
    return np.sin(1.3 * t) + 0.6 * np.cos(2.9 * t)


def test_a_smooth_input_is_followed_by_a_spline_in_the_fit_and_in_simulation(rng, tmp_path):
    t = np.arange(0, 30, 0.3)
    x = driven(t, waves)

    eqdisc.fit(Trajectories(t, x + rng.normal(0, 0.005, len(t)), ["x"], inputs={"u": waves(t)})).save(tmp_path)
    result = eqdisc.load(tmp_path)

    assert_recovers(result, {"x": "1.5*u - 1.5*x"}, 0.01)
    assert result.between == {"u": "cubic"} and "u follows a cubic spline" in str(result)
    assert np.abs(result.simulate([0], t, {"u": waves(t)}).x[:, 0] - x).max() < 0.01


@pytest.mark.parametrize("rule", ["hold", "linear"])
@pytest.mark.parametrize("shape", ["smooth", "random"])
def test_the_evidence_overrules_an_inputs_shape(rng, rule, shape):
    t = np.arange(0, 40, 0.4)
    u = waves(t) if shape == "smooth" else rng.uniform(-1, 1, len(t))
    x = lsim((-1.5, 1.5, 1, 0), u, t, interp=rule == "linear")[1] + rng.normal(0, 0.002, len(t))

    result = eqdisc.fit(Trajectories(t, x, ["x"], inputs={"u": u}))

    assert result.between == {"u": rule}
    assert_recovers(result, {"x": "1.5*u - 1.5*x"}, 0.01)


@pytest.mark.parametrize("model", [Sindy(), eqdisc.ReluMLP()], ids=type)
def test_each_input_gets_its_own_rule(model):
    t, rng = np.arange(0, 60, 0.3), np.random.default_rng(0)
    valve, ramp = rng.uniform(0, 2, len(t)), rng.uniform(-2, 2, len(t))
    x = sum(lsim((-1.5, 1.5, 1, 0), u, t, interp=u is ramp)[1] for u in (valve, ramp)) + driven(t, waves)
    data = Trajectories(t, x + rng.normal(0, 0.002, len(t)), ["x"], inputs={"a": valve, "b": ramp, "c": waves(t)})

    rules = eqdisc.fit(data, model).between

    assert (rules["a"], rules["b"]) == ("hold", "linear") and rules["c"] != "hold"


def test_a_rule_that_the_data_cannot_settle_is_ambiguous_until_it_is_stated():
    t = np.arange(0, 40, 0.1)
    x = (np.sin(t) - np.cos(t)) / 2 + np.random.default_rng(0).normal(0, 0.005, len(t))  # x' = u − x, settled
    model, inputs = Formula({"x": "g*u - k*x"}), {"u": np.sin(t)}

    left_open, stated = (
        eqdisc.fit(Trajectories(t, x, ["x"], inputs=inputs, between=b), model) for b in ("auto", "cubic")
    )

    assert left_open.verdict == "ambiguous" and "between" in kinds(left_open)
    assert stated.verdict == "supported" and list(stated.constants.value) == pytest.approx([1, 1], rel=0.01)


@pytest.mark.parametrize("fast", [8, 300, 1e5])
def test_a_fast_first_phase_counts_against_a_formula_without_it(rng, fast):
    t = np.arange(0, 45, 1.5)
    x = fast * np.exp(-9 * t) + 6 * np.exp(-0.1 * t) + rng.normal(0, 0.05, len(t))

    result = eqdisc.fit(single(t, x), DECAY)

    assert result.verdict in ("poor_fit", "approximate") and kinds(result)[0] in ("unexplained", "structure")
    assert "outlier" not in result.left_out.reason[result.left_out.time == 0].tolist()


def test_spikes_inside_a_run_are_left_out_and_listed(rng):
    t = np.arange(60) / 4
    x = 6 * np.exp(-0.3 * t) + rng.normal(0, 0.03, len(t))
    x[[12, 41]] += 2

    result = eqdisc.fit(single(t, x), DECAY)

    assert result.verdict == "supported" and "t = 3, t = 10.25" in result.findings[-1].evidence
    assert result.left_out[["time", "reason"]].values.tolist() == [[3, "outlier"], [10.25, "outlier"]]


@pytest.mark.parametrize(
    ("truth", "start", "model"),
    [
        ({"x": "0.07*(98000 - x)"}, [98040], Formula({"x": "a - k*x"})),
        ({"x": "0.3*(293 - x)"}, [298], Sindy()),
        ({"x": "v", "v": "-31.7*x"}, [1, 0], eqdisc.Linear()),
        (PREDATION, [4, 1], Sindy()),
    ],
)
def test_the_printed_equations_simulate_as_the_fit_does(rng, truth, start, model):
    t = np.linspace(0, 40, 400)
    result = eqdisc.fit(observed(truth, [start], t, 0.005, seed=rng.integers(99)), model)

    printed = dict(re.findall(r"d(\w+)/dt = (.*)", str(result).split("\n\n")[1].replace("^", "**")))

    gaps = curves(printed, [result.fitted[0][0]], t)[0] - result.simulate(result.fitted[0][0], t).x
    assert (np.abs(gaps) < 0.3 * result.noise).all()
    assert all(number in result.to_latex() for side in printed.values() for number in re.findall(r"\d+\.\d+", side))


@pytest.mark.parametrize("code", [-9999, -999, -127, 65535, 0, -3.4e12])
@pytest.mark.parametrize("rows", [slice(30, 36), slice(-15, None), slice(20, 70)], ids=str)
def test_a_stretch_of_a_code_is_left_out(code, rows):
    t = np.linspace(0, 20, 90)
    x = 21 + 60 * np.exp(-0.25 * t) + np.random.default_rng(0).normal(0, 0.05, len(t))
    x[rows] = code

    result = eqdisc.fit(single(t, x), Formula({"x": "k*(room - x)"}))

    assert list(result.constants.value) == pytest.approx([0.25, 21], rel=0.01)
    assert result.left_out.time.tolist() == t[rows].tolist()
    assert result.verdict == "supported" and len(result.findings) == 2


def test_a_code_in_an_input_is_filled_in():
    t = np.arange(0, 30, 0.1)
    u, x = waves(t), driven(t, waves) + np.random.default_rng(0).normal(0, 0.005, len(t))
    u[50:53] = -999

    result = eqdisc.fit(Trajectories(t, x, ["x"], inputs={"u": u}))

    assert_recovers(result, {"x": "1.5*u - 1.5*x"}, 0.01)
    assert "(-999): 3 value(s) of u" in result.findings[-1].evidence


@pytest.mark.parametrize(("every", "decimals"), [(2, 9), (5, 9), (2.5, 9), (4, 2)])
def test_a_channel_that_repeats_each_reading_counts_each_once(rng, every, decimals):
    t = np.linspace(0, 12, 400)
    x = np.round(observed(SPRING, [[1, 0]], t, seed=rng.integers(99)).x[0], decimals)
    x[:, 1] = x[np.ceil(np.arange(400) // every * every).astype(int), 1]

    result = eqdisc.fit(Trajectories(t, x, ["x", "v"]))

    assert_recovers(result, SPRING, 0.02)
    assert "repeats" in kinds(result)


@pytest.mark.parametrize("noise", [0, 0.03, 0.1])
def test_rounding_is_not_taken_for_repeats_or_a_floor(rng, noise):
    t = np.linspace(0, 30, 300)
    x = np.round(21 + 8 * np.exp(-0.25 * t) + rng.normal(0, noise, len(t)), 1)

    assert set(eqdisc.fit(single(t, x), Formula({"x": "k*(room - x)"})).left_out.reason) <= {"outlier"}


@pytest.mark.parametrize("limit", [0, 0.3, 1.5])
def test_readings_floored_at_zero_give_the_true_rate(rng, limit):
    t = np.linspace(0, 20, 80)
    x = 7 * np.exp(-0.4 * t) + rng.normal(0, 0.08, len(t))

    result = eqdisc.fit(single(t, np.where(x < limit, 0, x)))

    assert_recovers(result, {"x": "-0.4*x"}, 0.03)
    assert result.verdict != "poor_fit" and "censored" in kinds(result)
    assert result.noise[0] == pytest.approx(0.08, rel=0.6)


def test_a_saturated_sensor_gives_the_true_equations(rng):
    t = np.linspace(0, 12, 200)
    x = observed(SPRING, [[1, 0]], t, seed=rng.integers(99)).x[0]

    result = eqdisc.fit(Trajectories(t, x.clip(None, [9, 0.9]), ["x", "v"]))

    assert_recovers(result, SPRING, 0.02)


@pytest.mark.parametrize("change", ["faster", "slower", "starts"])
def test_a_change_of_regime_is_found_and_no_steep_term_stands_in_for_it(rng, change):
    t = np.linspace(0, 16, 110)
    after = np.maximum(t - 6, 0)
    x = {
        "faster": 9 * np.exp(-0.1 * t - 0.25 * after),
        "slower": 9 * np.exp(-0.2 * t + 0.12 * after),
        "starts": 4 - 4 * np.exp(-0.7 * after),
    }[change]

    data = single(t, x + rng.normal(0, 0.02, len(t)))

    plain, (switch,) = eqdisc.fit(data, Sindy(order=1)), eqdisc.fit(data).equations["x"].atoms(sympy.sign)

    assert plain.verdict in ("poor_fit", "approximate") or "regime" in kinds(plain)
    assert sympy.solve(switch.args[0]) == pytest.approx([6], abs=0.3)


def test_a_steep_hill_term_that_several_runs_cross_is_found():
    truth = {"x": "3/(1 + (x/2)**8) - 0.1*x"}

    result = eqdisc.fit(observed(truth, [[0], [1], [1.6], [8]], np.linspace(0, 6, 80), 0.002))

    assert "regime" not in kinds(result) and len(numbers(result.equations)) == 2


@pytest.mark.parametrize("late", [1, 2])
def test_a_late_channel_is_named(rng, late):
    t = np.arange(300) * 0.03
    x = observed(SPRING, [[1, 0]], t, seed=rng.integers(99)).x[0]

    result = eqdisc.fit(Trajectories(t[late:], np.c_[x[late:, 0], x[:-late, 1]], ["x", "v"]))

    assert result.verdict != "supported"
    assert any(re.search(rf"v was recorded ({late}\.[01]|{late - 1}\.9) .* late", f.evidence) for f in result.findings)


@pytest.mark.parametrize("square", [30, 60])
def test_an_alias_is_named(rng, square):
    data = observed({"x": "v", "v": f"-{square}*x - 0.08*v"}, [[1, 0]], np.arange(70.0), 0.005, seed=rng.integers(99))

    result = eqdisc.fit(data)

    assert result.verdict == "ambiguous"
    assert any(f"period {2 * np.pi / square**0.5:.2f}"[:-1] in f.evidence for f in result.findings if f.kind == "alias")


def test_noise_in_the_dynamics_does_not_leave_tight_intervals_supported():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(40):
        x = [8.0]
        for _ in range(19):
            x.append(x[-1] * np.exp(-0.3 * 0.5) + rng.normal(0, 0.08))
        result = eqdisc.fit(single(np.arange(20) / 2, x), DECAY)
        wrong += result.verdict == "supported" and not result.constants.low[0] < 0.3 < result.constants.high[0]

    assert wrong <= 6  # half of the intervals miss


@pytest.mark.parametrize("course", ["oral", "doses", "cycle", "coarse cycle"])
def test_data_that_move_are_not_said_to_be_still(rng, course):
    t = {"oral": np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 9, 12, 18, 24]), "doses": np.arange(90) / 3}.get(
        course, np.arange(40.0)
    )
    x = {
        "oral": 9 * (np.exp(-0.15 * t) - np.exp(-1.1 * t)),
        "doses": 5 * np.exp(-0.6 * (t % 7)),
        "cycle": np.exp(1.5 * np.sin(2 * np.pi * t / 9.6)),
        "coarse cycle": np.exp(np.sin(2 * np.pi * t / 3.9)),
    }[course]

    result = eqdisc.fit(single(t, x * rng.normal(1, 0.03, len(t))), Sindy(order=1))

    assert result.verdict != "supported" and "do not move" not in str(result)
    assert course != "doses" or "jumps at t = 7" in " ".join(map(str, result.findings))


@pytest.mark.parametrize("known", [{"r": "0.25*i"}, {"i": "-0.25*i"}, {"s": "0.15*r"}, {"r": "0.4*s*i"}], ids=str)
def test_a_known_flux_within_a_conserved_sum_adds_no_term(rng, known):
    truth = {"s": "-0.9*s*i + 0.15*r", "i": "0.5*s*i - 0.25*i", "r": "0.4*s*i + 0.25*i - 0.15*r"}
    starts = [[2, 0.1, 0], [0.5, 1, 0.2], [0.1, 0.3, 2]]
    data = observed(truth, starts, np.linspace(0, 25, 60), seed=rng.integers(99))

    result = eqdisc.fit(data, Sindy(known=known, conserved=["s + i + r"], degree=2, functions=[]))

    found, true = numbers(result.equations), numbers(truth)
    assert all(found[key] == pytest.approx(values, rel=0.03) for key, values in true.items())
    # One draw has a weak term by chance, with or without the knowledge.
    assert found.keys() == true.keys() or result.verdict == "ambiguous"
    assert {term for _, term in found.keys() - true.keys()}.isdisjoint({"i", "r", "i*s"})
    assert abs(sum(result.equations.values()).subs({"s": 1, "i": 2, "r": 3})) < 1e-12


@pytest.mark.parametrize(
    ("name", "truth", "options"),
    [
        ("sine_input", {"x": "2*u - 2*x"}, {"inputs": "u"}),
        ("sine_input_fine", {"x": "2*u - 2*x"}, {"inputs": "u"}),
        ("forced_oscillator", {"x": "v", "v": "-4*x - 0.3*v + u"}, {"inputs": "u"}),
        ("house", {"T": "0.2*out - 0.2*T"}, {"inputs": "out"}),
        ("hold_one_channel", {"x": "v", "v": "-4*x - 0.3*v"}, {}),
        *((name, {"x": "-0.5*x"}, {}) for name in ("code_three", "code_tail", "blq_zero")),
        ("sample_ms", {"x": "-0.0005*x"}, {}),
        ("mmss", {"temp": "-0.5*temp"}, {"time_format": "mm:ss", "time_unit": "min"}),
        ("hhmm_int", {"temp": "-0.025*temp"}, {}),
        ("yyyymm", {"x": "-0.125*x"}, {}),
        ("dst", {"x": "-0.1*x"}, {}),
    ],
)
def test_the_evaluation_files_give_their_equations(shared, name, truth, options):
    assert_recovers(eqdisc.fit(eqdisc.read(shared / "faults" / f"{name}.csv", **options)), truth, 0.02)


@pytest.mark.parametrize(
    ("name", "model", "kind"),
    [
        ("two_compartment", DECAY, "unexplained"),
        ("ou", DECAY, "process_noise"),
        ("channel_lag", None, "lag"),
        ("aliased", None, "alias"),
    ],
)
def test_the_evaluation_files_that_cannot_be_settled_get_their_cause(shared, name, model, kind):
    result = eqdisc.fit(eqdisc.read(shared / "faults" / f"{name}.csv"), model)

    assert result.verdict != "supported" and kind in kinds(result)


@pytest.mark.parametrize(
    ("name", "addition"),
    [("baseline_then_step", "a switch"), ("regime", "a switch"), ("oral", "hidden compartment"), ("doses", "a jump")],
)
def test_the_evaluation_files_that_need_more_structure_get_it(shared, name, addition):
    result = eqdisc.fit(eqdisc.read(shared / "faults" / f"{name}.csv"))

    assert result.verdict in ("supported", "ambiguous") and addition in result.findings[-1].evidence
