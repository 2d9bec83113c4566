import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from scipy.integrate import solve_ivp

from eqdisc import InputError, Trajectories
from eqdisc.data.inputs import Inputs
from eqdisc.data.samples import Samples
from eqdisc.solve import adaptive
from handmade import handmade

Z = 1.959964  # standard errors in half a 95% interval


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
def test_an_oscillator_follows_its_closed_form_at_any_size(size):
    t = np.linspace(0, 20, 77)

    run = handmade({"x": "v", "v": "-4*x"}).simulate({"v": 0, "x": size}, t)

    assert run.status == "ok"
    np.testing.assert_allclose(run.x / size, np.c_[np.cos(2 * t), -2 * np.sin(2 * t)], atol=1e-6)


@pytest.mark.parametrize("between", ["hold", "linear"])
@pytest.mark.parametrize("rate", [0.7, 30.0, 1e5])
def test_sampled_inputs_act_as_they_did_in_the_data(between, rate):
    t, u = np.linspace(0, 5, 101), np.random.default_rng(0).uniform(-1, 1, 101)
    u[40:70] = 0.5
    result = handmade({"x": "k*(u - x)"}, {"k": rate}, inputs=["u"], between=between)

    run = result.simulate([0.3], t, {"u": u})

    _, expected, _ = signal.lsim((-rate, rate, 1, 0), u, t, X0=0.3, interp=between == "linear")
    np.testing.assert_allclose(run.x[:, 0], expected, atol=1e-7)


def test_a_pulse_of_one_sample_is_not_stepped_over():
    t = np.arange(1001.0)

    run = handmade({"x": "u"}, inputs=["u"]).simulate([0], t, {"u": t == 600})

    np.testing.assert_allclose(run.x[:, 0], t > 600, atol=1e-9)


def test_the_equations_read_the_time_itself():
    t = np.linspace(100, 105, 11)

    run = handmade({"x": "cos(t)"}).simulate([0], t)

    np.testing.assert_allclose(run.x[:, 0], np.sin(t) - np.sin(100), atol=1e-7)


def test_timestamps_cost_no_accuracy():
    run = handmade({"x": "-x"}).simulate([1], 1.7e9 + np.arange(4.0))

    np.testing.assert_allclose(run.x[:, 0], np.exp(-np.arange(4)), rtol=1e-7)


def test_a_divergence_among_timestamps_is_told_to_the_second():
    run = handmade({"x": "x^2"}).simulate([1 / 123], 1.7e9 + np.arange(200))

    assert "diverged at time 1700000123;" in run.notes[-1]


def test_each_run_has_its_own_constants():
    result = handmade({"x": "-k*x"}, {"k": [1.0, 3.0]}, runs=["slow", "fast"])

    assert result.simulate([1], [0, 1], run="fast").x[-1, 0] == pytest.approx(np.exp(-3), rel=1e-7)
    with pytest.raises(InputError, match="slow, fast"):
        result.simulate([1], [0, 1])


def test_robertsons_stiff_reactions_need_no_choice_of_solver():
    def rates(t, y):
        return [-0.04 * y[0] + 1e4 * y[1] * y[2], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

    t = np.r_[0, np.logspace(-4, 6, 11)]
    result = handmade({"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"})

    run = result.simulate([1, 0, 0], t)

    expected = solve_ivp(rates, t[[0, -1]], [1, 0, 0], "Radau", t, rtol=1e-8, atol=1e-14).y.T
    np.testing.assert_allclose(run.x, expected, rtol=1e-5, atol=1e-9)


def test_a_block_with_dry_friction_loses_the_same_amplitude_each_swing_and_sticks():
    t = np.pi * np.arange(31)

    run = handmade({"x": "v", "v": "-x - 0.2*sign(v)"}).simulate([1.7, 0], t)

    assert run.status == "ok"
    np.testing.assert_allclose(run.x[:5, 0], [1.7, -1.3, 0.9, -0.5, 0.1], atol=1e-3)
    # The steep slope that stands for the jump lets it creep, at under 1e-5 of the data's speed.
    np.testing.assert_allclose(run.x[5:, 0], 0.1, atol=2e-5 * t[-1])


def test_a_relay_that_chatters_ever_faster_settles_and_is_not_called_diverged():
    run = handmade({"x": "v", "v": "-sign(x) - v"}).simulate([1, 0], np.linspace(0, 1000, 11))

    assert run.status == "ok" and np.abs(run.x[-1]).max() < 1e-6


def test_a_tank_drains_and_stays_empty():
    t = np.linspace(0, 5, 21)

    run = handmade({"h": "-sqrt(h)"}).simulate([1], t)

    np.testing.assert_allclose(run.x[:, 0], np.maximum(1 - t / 2, 0) ** 2, atol=1e-7)


@pytest.mark.parametrize(
    ("side", "end", "exact"),
    [("x^2", 1.0, lambda t: 1 / (1 - t)), ("-1/x", 0.5, lambda t: np.sqrt(1 - 2 * t))],
)
def test_a_diverging_run_says_when_and_keeps_the_part_before(side, end, exact):
    t = np.linspace(0, 2, 30)

    run = handmade({"x": side}).simulate([1], t)

    assert run.status == "diverged"
    assert run.diverged_at == pytest.approx(end, abs=1e-4)
    np.testing.assert_allclose(run.x[t < end, 0], exact(t[t < end]), rtol=1e-5)
    assert np.isnan(run.x[t > end]).all()
    assert np.isnan(run.band[0][t > end]).all()
    assert "diverged at time" in run.notes[-1]


def test_an_oscillation_that_grows_ever_faster_is_given_up_after_bounded_work():
    field = handmade({"x": "v", "v": "0.3*v - x^3"}).source

    course = Samples.course(np.linspace(0, 1000, 11), Inputs.of(np.arange(11), np.empty((11, 0)), ()), 2, 0)

    solution = adaptive.solve(field, np.array([1.0, 0]), course, np.ones(2))

    assert solution.diverged_at < 100
    assert solution.calls < 300_000


def test_a_field_that_is_undefined_at_the_start_diverges_there():
    run = handmade({"x": "log(x)"}).simulate([-1], [2, 3])

    assert (run.status, run.diverged_at, run.x[0, 0]) == ("diverged", 2, -1)


def test_a_span_of_too_many_swings_is_refused_with_one_that_will_do():
    with pytest.raises(InputError, match="Simulate up to time"):
        handmade({"x": "v", "v": "-x"}).simulate([1, 0], [0, 1e12])


def test_the_band_is_the_constants_uncertainty_carried_along_the_solution():
    t, a, k = np.linspace(0, 4, 9), 2.0, 0.5
    covariance = np.array([[4e-4, 1e-4], [1e-4, 1e-4]])
    result = handmade({"x": "a*u - k*x"}, {"a": a, "k": k}, inputs=["u"], covariance=covariance)

    run = result.simulate([0], t, {"u": 1})

    rise = 1 - np.exp(-k * t)
    slopes = np.c_[rise / k, a * (t * np.exp(-k * t) / k - rise / k**2)]
    half = Z * np.sqrt(np.einsum("ti,ij,tj->t", slopes, covariance, slopes))
    np.testing.assert_allclose(np.hstack(run.band), run.x + np.c_[-half, half], atol=1e-6)


def test_the_band_follows_an_input_that_changes_at_every_sample():
    t, u = np.linspace(0, 3, 61), np.random.default_rng(0).uniform(0, 1, 61)

    run = handmade({"x": "a*u - x"}, {"a": 2.0}, errors=[0.1], inputs=["u"]).simulate([0], t, {"u": u})

    np.testing.assert_allclose(run.band[1] - run.x, Z * 0.1 * run.x / 2, rtol=1e-5)  # x is proportional to a


def test_it_says_when_a_state_or_an_input_leaves_the_range_of_the_data():
    result, t = handmade({"x": "u"}, inputs=["u"]), np.linspace(0, 5, 501)

    assert result.simulate([0], t, {"u": 0.1}).notes == ()
    assert result.simulate([0], t, {"u": 1}).left_data_at == pytest.approx(2.4, abs=0.03)  # 2, and a tenth of the range
    assert result.simulate([0], t, {"u": 9.0 * (t == 1)}).left_data_at == 1


def test_the_hole_in_a_ring_of_data_is_not_covered():
    t = np.linspace(0, 7, 200)
    ring = np.c_[np.cos(t), -np.sin(t)]
    result = replace(handmade({"x": "v", "v": "-x"}), data=Trajectories(t, ring, ["x", "v"]), fitted=(ring,))

    assert result.simulate([0, 1], t).left_data_at is None
    assert result.simulate([0, 0.1], t).left_data_at == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [1]}, "one finite number for each of: x, v"),
        ({"x0": [1, np.nan]}, "one finite number"),
        ({"x0": "1,0"}, "one finite number"),
        ({"x0": {"x": 1}}, "no value for 'v'"),
        ({"x0": {"x": 1, "v": 0, "w": 2}}, "'w', which is not a state"),
        ({"t": 10}, "not a list of times"),
        ({"t": np.array(10.0)}, "not a list of times"),
        ({"t": "soon"}, "not a list of times"),
        ({"t": []}, "not a list of times"),
        ({"t": [[0, 1], [0, 1]]}, "not a list of times"),
        ({"t": [0, 2, 1]}, "must increase"),
        ({"t": [0, np.inf, 3]}, "finite time"),
        ({"inputs": None}, "needs the input 'u'"),
        ({"inputs": [1, 2, 3]}, "Give a mapping"),
        ({"inputs": {"u": 1, "w": 1}}, "'w', which is not an input"),
        ({"inputs": {"u": [1, 2]}}, "'u'"),
        ({"run": "other"}, "not the label of a run"),
    ],
)
def test_a_bad_argument_gets_one_line(change, message):
    result = handmade({"x": "v", "v": "u - x"}, inputs=["u"])

    with pytest.raises(InputError, match=message) as error:
        result.simulate(**{"x0": [1, 0], "t": [0, 1, 2], "inputs": {"u": 1}} | change)

    assert "\n" not in str(error.value)


def test_one_time_gives_the_start():
    run = handmade({"x": "-k*x"}, {"k": 1.0}).simulate([2], [5])

    assert run.x.tolist() == run.band[0].tolist() == [[2]]


def test_loading_and_simulating_import_no_training_or_plotting_library(tmp_path):
    handmade({"x": "-k*x"}, {"k": 1.0}).save(tmp_path / "run")
    code = (
        "import sys, eqdisc; result = eqdisc.load(sys.argv[1]); result.simulate([1], [0, 1]).band;"
        "print(sorted({'torch', 'lightning', 'matplotlib', 'sympy', 'pandas'} & set(sys.modules)))"
    )

    done = subprocess.run([sys.executable, "-c", code, tmp_path / "run"], capture_output=True, text=True, check=True)

    assert done.stdout.strip() == "[]"
