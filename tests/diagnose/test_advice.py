"""What a finished fit says of its own error, and of what to measure next."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.errors import InputError
from eqdisc.report.portraits import certificate_map
from eqdisc.solve.systems import observe
from eqdisc.theory.models import largest_slope

TIMES = np.linspace(0, 1, 21)
STATED = {"noise_bound": 1e-3, "lipschitz": 1.0, "curvature": 1.0}


@pytest.fixture(scope="module")
def swings():
    return observe({"x": "v", "v": "-sin(x)"}, grid(2, 3, half_width=2), TIMES, noise=1e-3)


def test_a_fits_certificate_brackets_its_true_error_and_the_map_marks_only_real_errors(swings):
    region = grid(2, 10, half_width=2)
    result = eqdisc.fit(swings, eqdisc.Formula({"x": "v", "v": "-k*x"}), region=region, **STATED)
    k, figure = result.constants.value[0], Figure()

    certificate_map(figure, result)

    error = np.abs(k * region[:, 0] - np.sin(region[:, 0])).max()
    assert error / 2 < result.certificate["lower"] <= error <= result.certificate["upper"] < 1.5 * error
    assert "proved to be at least" in " ".join(str(result).split())
    marked = figure.axes[0].lines[-1].get_xdata()
    assert len(marked) > 100 and np.abs(k * marked - np.sin(marked)).min() > 1e-3


@pytest.mark.parametrize(
    "model", [eqdisc.Formula({"x": "v", "v": "a*x + b*x^3"}), eqdisc.ReluMLP(width=8)], ids=["formula", "network"]
)
def test_a_fitted_fields_slope_is_bounded_on_a_box_far_beyond_the_data(swings, model):
    result, points = eqdisc.fit(swings, model), grid(2, 30, half_width=8)

    bound = largest_slope(result.field, np.array([[-8.0, 8], [-8, 8]]))

    slopes = result.source.jacobian(result.source.signature.points(points))[1]
    steepest = np.linalg.norm(slopes, 2, axis=(1, 2)).max()
    assert steepest <= bound < 1.5 * steepest


def test_a_fit_says_why_it_has_no_certificate(swings):
    model = eqdisc.Formula({"x": "v", "v": "-k*sin(x)"})

    plain, refuted = eqdisc.fit(swings, model), eqdisc.fit(swings, model, noise_bound=1e-3, lipschitz=0.1)

    assert plain.certificate is None and not plain.certify(**STATED).refuted
    with pytest.raises(InputError, match="noise_bound and lipschitz"):
        plain.certify()
    assert refuted.certificate["refuted"] and refuted.certificate["upper"] is None


@pytest.fixture(scope="module")
def along_an_axis():
    data = observe({"x": "-x", "y": "-2*y"}, [[1, 0.02], [-1, -0.01]], TIMES, noise=0.003, noise_kind="gaussian")
    return eqdisc.fit(data, eqdisc.Formula({"x": "a*x + b*y", "y": "c*x + d*y"}))


def test_the_next_starts_go_far_along_the_direction_that_the_data_miss(along_an_axis):
    starts = along_an_axis.next_starts(2, region=[[-1, 1], [-1, 3]])

    assert starts.shape == (2, 2) and np.abs(starts[:, 0]).max() <= 1
    assert starts[0, 1] == pytest.approx(3) and not np.array_equal(*starts)


def test_an_amount_that_is_never_negative_is_not_started_below_zero():
    amount = np.maximum(1 - np.exp(-4 * (TIMES - 0.06)), 0)
    result = eqdisc.fit(eqdisc.Trajectories(TIMES, amount, ["x"]), eqdisc.Formula({"x": "a - k*x"}), noise="equal")

    assert result.fitted[0].min() < 0 == result.next_starts(1).item()


@pytest.mark.parametrize(
    ("count", "region", "message"), [(0, None, "count"), (1, [[1, 1], [2, 2]], "single point"), (1, [[0, 1]], "each")]
)
def test_next_starts_refuse_a_bad_request(along_an_axis, count, region, message):
    with pytest.raises(InputError, match=message):
        along_an_axis.next_starts(count, region=region)
