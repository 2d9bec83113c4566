import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.solve.systems import NOISE_KINDS
from eqdisc.theory import Equation, certify, gaussian_noise_bound, linear_equation
from eqdisc.theory.enclosure import enclose
from eqdisc.theory.polytope import coordinate_ranges
from eqdisc.theory.windows import Steps, Windows
from handmade import handmade

PENDULUM = Equation(lambda z: np.stack([z[..., 1], -np.sin(z[..., 0])], axis=-1), d=2)
SMALL_ANGLES = linear_equation([[[0, 1], [-1, 0]]])
STATED = {"noise_bound": 1e-3, "lipschitz": 1, "curvature": 1}
T, NAMES, POINTS = np.linspace(0, 1, 21), ("x", "y"), grid(2, 10, half_width=2)
ERROR = np.abs(POINTS[:, 0] - np.sin(POINTS[:, 0]))


@pytest.fixture(scope="module")
def curves():
    return PENDULUM.simulate(grid(2, 8, half_width=2), T, tolerance=1e-13)


@pytest.fixture(scope="module")
def data(curves):
    return Trajectories(T, NOISE_KINDS["bounded"](curves, 1e-3, np.random.default_rng(0)), NAMES)


@pytest.fixture(scope="module")
def few(data):
    return Trajectories(T, list(data.x[::12]), NAMES)


def test_a_wrong_model_is_proved_wrong_and_a_right_one_is_certified_closely(data):
    lower, upper = certify(data, SMALL_ANGLES, **STATED).bounds(POINTS)
    assert (lower <= ERROR).all()
    assert (upper >= ERROR).all()
    assert lower.max() > 0.9 * ERROR.max()
    assert certify(data, PENDULUM, **STATED).bounds(POINTS)[1].max() <= 0.105


def test_a_curve_at_rest_does_not_crowd_out_its_neighbours(curves):
    certificate = certify(Trajectories(T, curves), PENDULUM, **STATED | {"noise_bound": 1e-9})
    assert certificate.ball(grid(2, 8, half_width=0.25))[1].max() <= 0.021


def test_the_bound_over_a_box_brackets_the_largest_error(data):
    model = linear_equation([[[0, 1], [-1, 0]]])
    certificate, box = certify(data, model, **STATED), [[-2, 2], [-2, 2]]
    lower, upper = certificate.over_region(box, model_lipschitz=1, evaluations=600)
    assert 0.9 * ERROR.max() < lower <= ERROR.max() <= upper < 1.2 * ERROR.max()
    with pytest.raises(InputError, match="model_lipschitz"):
        certificate.over_region(box)


class Batched(torch.nn.Module):
    lipschitz = 1.0

    def forward(self, t, x):
        return torch.stack([x[..., 1], -x[..., 0]], dim=-1)


class Single(torch.nn.Module):
    def forward(self, t, x):
        return torch.stack([x[1], -x[0]])


@pytest.mark.parametrize(
    "field",
    [
        Batched(),
        Single(),
        handmade({"x": "y", "y": "-x"}),
        handmade({"x": "y", "y": "-x"}).field,
        lambda t, x: [x[1], -x[0]],
        lambda t, x: np.column_stack([x[:, 1], -x[:, 0]]),
        lambda t, x: torch.stack([x[..., 1], -x[..., 0]], dim=-1),
    ],
)
def test_a_field_may_be_written_in_any_usual_style(few, field):
    expected = certify(few, SMALL_ANGLES, noise_bound=1e-3, lipschitz=1).bounds(POINTS[:2])
    assert np.allclose(certify(few, field, noise_bound=1e-3, lipschitz=1).bounds(POINTS[:2]), expected)


def test_a_result_supplies_its_library_and_its_field_the_lipschitz_constant(few):
    result = handmade({"x": "y", "y": "-x"}, library=(parse("y", NAMES), parse("sin(x)", NAMES)))
    certificate = certify(few, result, **STATED)
    assert certificate.coefficients().present.tolist() == [[True, False], [False, True]]
    assert certificate.over_region([[-1, 1], [0, 0]], evaluations=8)[1] >= 1 - np.sin(1)


def test_missing_samples_leave_the_bounds_valid(data):
    y = np.array(data.x)
    y[np.random.default_rng(0).random(y.shape) < 0.3] = np.nan
    lower, upper = certify(Trajectories(T, y), SMALL_ANGLES, **STATED).bounds(POINTS)
    assert ((lower <= ERROR) & (upper >= ERROR)).all()


@pytest.mark.parametrize("wrong", [{"noise_bound": 1e-5}, {"lipschitz": 0.3}, {"curvature": 0.01}])
def test_data_refute_constants_that_are_too_small(data, wrong):
    certificate = certify(data, PENDULUM, **STATED | wrong)
    assert certificate.refuted
    with pytest.warns(UserWarning, match="refute"):
        certificate.bounds([0, 0])


def test_one_outlier_refutes_the_noise_bound(data):
    y = np.array(data.x)
    y[100, 7, 0] += 0.02
    assert certify(Trajectories(T, y), PENDULUM, **STATED).refuted


def test_intervals_hold_the_true_coefficients_and_bound_the_error_far_from_the_data(data):
    certificate = certify(data, SMALL_ANGLES, **STATED)
    found, truth = certificate.coefficients(["1", "x", "y", "sin(x)"]), np.array([[0, 0], [0, 0], [1, 0], [0, -1]])
    assert ((found.low <= truth) & (truth <= found.high)).all()
    assert (found.present == (truth != 0)).all()
    (lower,), (upper,) = certificate.bounds([[10, 0]], intervals=found)
    assert 10 < lower <= 10 - np.sin(10) <= upper < 11
    assert certificate.coefficients(["x", "y"]).refuted


def test_starts_on_one_axis_leave_a_column_of_the_matrix_unbounded():
    truth = linear_equation([[[1, 0], [1, 1]]])
    data = Trajectories(T, truth.simulate([[0, 1], [0, -2]], T), NAMES)
    found = certify(data, truth, noise_bound=1e-6, lipschitz=2).coefficients(NAMES)
    assert np.isinf([found.low[0], found.high[0]]).all()
    assert 0.99 < found.low[1, 1] < 1 < found.high[1, 1] < 1.01


def test_what_is_not_covered_is_refused_by_name(few):
    staggered = np.array(few.x)
    staggered[:, ::2, 0] = staggered[:, 1::2, 1] = np.nan
    cases = {
        "without inputs, but the data have heater": (Trajectories(T, few.x[0], inputs={"heater": T}), PENDULUM, {}),
        "every state is measured twice": (Trajectories(T, staggered), PENDULUM, {}),
        "time step < 2": (few, PENDULUM, {"lipschitz": 50}),
        "noise_bound >= 0": (few, PENDULUM, {"noise_bound": -1}),
        "changes with t": (few, lambda t, x: t * x, {}),
        "returned shape": (few, lambda t, x: x[..., :1], {}),
        "x, x_dot": (few, handmade({"x": "x_dot", "x_dot": "-x"}), {}),
    }
    for message, (data, field, options) in cases.items():
        with pytest.raises(InputError, match=message):
            certify(data, field, **STATED | options)
    for message, library in {"needs a library": None, "not finite": ["log(x)"], "one text": "x"}.items():
        with pytest.raises(InputError, match=message):
            certify(few, PENDULUM, **STATED).coefficients(library)


@pytest.mark.parametrize(
    "text",
    ["sin(3*x)*cos(x*y)", "x^2 - y^3", "tan(x)", "1/x", "x^-2", "abs(x)^1.5", "2^x", "sign(x)*exp(y)", "log(1 + x^2)"],
)
def test_an_enclosure_holds_every_value_in_its_box(text):
    rng, expr = np.random.default_rng(0), parse(text, NAMES)
    ends = np.sort(rng.uniform(-3, 3, size=(2, 2, 200)), axis=1)
    low, high = enclose(expr, dict(zip(NAMES, map(tuple, ends), strict=True)))
    values = evaluate(expr, {name: rng.uniform(a, b, (100, 200)) for name, (a, b) in zip(NAMES, ends, strict=True)})
    assert ((low <= values) & (values <= high)).all()
    assert np.isfinite(high).any()


def test_adding_constraints_as_needed_agrees_with_the_whole_programme():
    rng = np.random.default_rng(0)
    A, width = rng.normal(size=(400, 4)), rng.uniform(0.5, 2, size=400)
    b = A @ rng.normal(size=4) + 0.5 * width * rng.uniform(-1, 1, size=400)
    whole = {"A_ub": np.vstack([A, -A]), "b_ub": np.concatenate([b + width, width - b]), "bounds": (None, None)}
    expected = [[sign * linprog(sign * axis, **whole).fun for sign in (1, -1)] for axis in np.eye(4)]
    assert coordinate_ranges(A, b, width) == pytest.approx(np.array(expected), abs=1e-5)
    assert coordinate_ranges(A, b, width / 4) is None


def test_the_gaussian_noise_bound_has_the_closed_form_of_the_plane():
    assert gaussian_noise_bound(2, samples=100, dim=2, risk=0.01) == pytest.approx(2 * np.sqrt(2 * np.log(1e4)))


@pytest.mark.parametrize("t", [[0, 0.1], [0, 0.1, 0.2], [0, 0.02, 0.2, 0.3]])
def test_a_windows_offset_covers_the_worst_noise_and_little_more(t):
    t, eta, L = np.array(t), 1e-3, 3.0
    steps = Steps.of(Trajectories(t, np.zeros((len(t), 2))), noise_bound=eta, lipschitz=L)
    in_slope = np.r_[-1, np.zeros(len(t) - 2), 1] / t[-1]
    in_mean = np.trapezoid(np.eye(len(t)), t) / t[-1]

    # The error along u is greatest when each sample's noise follows the row that multiplies it.
    u, turns = np.array([1, 0]), L * np.exp(1j * np.linspace(0, np.pi, 181))
    rows = in_slope[:, None] * u - in_mean[:, None] * np.c_[turns.real, turns.imag][:, None]
    worst = eta * np.linalg.norm(rows, axis=2).sum(axis=1).max()

    assert worst <= Windows(steps, np.array([0]), np.array([len(t) - 1])).offset[0] < 1.06 * worst
