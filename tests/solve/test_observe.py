import numpy as np
import pytest

from eqdisc.data.starts import grid
from eqdisc.errors import InputError
from eqdisc.solve import systems
from eqdisc.solve.systems import observe, true_curves

ROTATION = {"x": "-y", "y": "x"}
STARTS, T = grid(2, 8), np.linspace(0, 10, 41)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_curves_match_the_closed_form_at_any_scale(scale):
    z = (STARTS @ [1, 1j])[:, None] * np.exp(1j * T)

    curves = true_curves(ROTATION, scale * STARTS, T)

    np.testing.assert_allclose(curves / scale, np.stack([z.real, z.imag], axis=-1), rtol=0, atol=1e-10)


def test_constant_and_time_dependent_sides():
    np.testing.assert_allclose(true_curves({"a": "2", "b": "2*t"}, [0, 0], [1, 3]), [[[0, 0], [4, 8]]])


def errors(kind, seed=0):
    data = observe(ROTATION, STARTS, T, noise=0.1, noise_kind=kind, seed=seed)
    return np.array(data.x) - true_curves(ROTATION, STARTS, T)


def test_bounded_noise_fills_the_ball_evenly():
    radii = np.linalg.norm(errors("bounded"), axis=-1)

    assert 0.0999 < radii.max() <= 0.1
    assert np.mean(radii < 0.05) == pytest.approx(1 / 4, abs=4 * np.sqrt(3 / 16 / radii.size))


def test_quantised_noise_reaches_but_keeps_the_bound():
    assert 0.095 < np.linalg.norm(errors("quantised"), axis=-1).max() <= 0.1


def test_gaussian_noise_has_the_stated_deviation_and_follows_the_seed():
    noise = errors("gaussian")

    assert noise.std() == pytest.approx(0.1, rel=4 / np.sqrt(2 * noise.size))
    assert np.array_equal(noise, errors("gaussian"))
    assert not np.array_equal(noise, errors("gaussian", seed=1))


@pytest.mark.parametrize(
    ("side", "options", "message"),
    [
        ("x**2", {}, "by t = 1: a solution blows up"),
        ("log(x - 2)", {}, "not defined at the start"),
        ("-sign(x)", {}, "discontinuous"),
        ("-k*x", {}, "uses 'k'"),
        ("-x", {"noise_kind": "pink"}, "bounded, gaussian, quantised"),
        ("-x", {"noise": -1}, "0 or more"),
    ],
)
def test_failures_are_input_errors(side, options, message, monkeypatch):
    monkeypatch.setattr(systems, "_MAX_CALLS", 15_000)
    with pytest.raises(InputError, match=message):
        observe({"x": side}, [[1]], [0, 2], **({"noise": 0} | options))
