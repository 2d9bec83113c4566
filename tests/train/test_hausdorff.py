"""The last stage: the residuals choose the exponent of the Hausdorff loss."""

import numpy as np
import pytest

import eqdisc
from eqdisc.solve.systems import NOISE_KINDS, true_curves

MATRIX = np.array([[-0.1, 1.0], [-2.0, -0.2]])
TIMES, SIZE = np.linspace(0, 6, 200), 0.02
CURVES = true_curves({"x": "-0.1*x + y", "y": "-2*x - 0.2*y"}, [[1, 0], [0, 2], [-2, 1]], TIMES)


def noisy(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "blurred":
        return CURVES + SIZE * (rng.uniform(-1, 1, CURVES.shape) + 0.2 * rng.normal(size=CURVES.shape))
    if kind == "outliers":
        return noisy("gaussian", seed) + SIZE * 50 * (np.random.default_rng(seed + 100).random(CURVES.shape) < 0.02)
    shift = rng.random(2)  # so that rounding differs by seed
    return NOISE_KINDS[kind](CURVES + shift, SIZE, rng) - shift


def error_and_powers(kind, p=None, seeds=6):
    results = [
        eqdisc.fit(eqdisc.Trajectories(TIMES, noisy(kind, seed)), eqdisc.Linear(), training=eqdisc.Shooting(p=p))
        for seed in range(seeds)
    ]
    slopes = [result.source.jacobian(result.points[:1])[1][0] for result in results]
    return np.linalg.norm(slopes - MATRIX), [result.settings["p"] for result in results]


@pytest.mark.parametrize(("kind", "share"), [("bounded", 0.5), ("quantised", 0.5), ("blurred", 1.0)])
def test_noise_with_an_edge_is_fitted_better_than_by_least_squares(kind, share):
    assert error_and_powers(kind)[0] < share * error_and_powers(kind, p=2)[0]


def test_gaussian_noise_and_outliers_keep_least_squares():
    (clean, powers), (spoilt, more) = error_and_powers("gaussian"), error_and_powers("outliers")
    assert set(powers + more) == {2}
    assert spoilt < 2 * clean


def test_an_exponent_that_is_given_is_used_even_where_it_harms():
    forced, powers = error_and_powers("gaussian", p=32, seeds=3)
    assert set(powers) == {32}
    assert forced > 1.5 * error_and_powers("gaussian", seeds=3)[0]


def test_a_network_gets_the_last_stage_too():
    data = eqdisc.Trajectories(TIMES, noisy("bounded", 0))
    chosen, plain = (eqdisc.fit(data, eqdisc.ReluMLP(), training=eqdisc.Shooting(p=p)) for p in (None, 2))
    assert chosen.settings["p"] > 2
    assert np.linalg.norm(chosen.fitted - CURVES) < np.linalg.norm(plain.fitted - CURVES)
