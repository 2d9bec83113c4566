"""Measured records, held to the published fits."""

import pytest
import sympy

import records
from systems import numbers

pytestmark = pytest.mark.usefixtures("shared")


def test_lynx_and_hare_give_the_lotka_volterra_terms():
    result, figures = records.lynx()

    assert set(numbers(result.equations)) == {
        ("hare", "hare"),
        ("hare", "hare*lynx"),
        ("lynx", "lynx"),
        ("lynx", "hare*lynx"),
    }
    assert figures["rmse"] < 6


def test_the_pendulum_stays_simple():
    found = numbers(records.pendulum()[0].equations)

    assert len(found) <= 6
    assert found["velocity", "sin(angle)"][0] == pytest.approx(64.0, rel=0.01)


def test_the_pendulums_angle_alone_forecasts_as_well_as_the_published_model():
    result, figures = records.angle()

    assert len(numbers(result.equations)) <= 5
    assert figures["rmse"] <= 0.023


def test_the_positioning_system_has_force_and_both_frictions():
    result, figures = records.emps()
    side, (force, speed) = result.equations["position_dot"], sympy.symbols("force position_dot")

    assert side.coeff(force) == pytest.approx(1 / 95.1, rel=0.15)
    assert side.coeff(speed) == pytest.approx(-203.5 / 95.1, rel=0.15)
    assert side.has(sympy.sign, sympy.tanh)
    assert figures["rmse"] <= 0.0083


def test_influenza_is_fitted_with_the_susceptible_boys_hidden():
    assert records.influenza()[1] == pytest.approx({"beta": 1.67, "gamma": 0.444}, rel=0.1)


@pytest.mark.parametrize(
    ("record", "most"),
    [("pinene", 19.88), ("pinene_discovered", 19.88), ("theophylline", 0.65), ("gause", 773.1), ("tanks", 0.33)],
)
def test_a_record_is_fitted_as_well_as_in_the_literature(record, most):
    (figure,) = getattr(records, record)()[1].values()

    assert figure <= most
