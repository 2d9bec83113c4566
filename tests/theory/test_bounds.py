import math
import subprocess
import sys

import numpy as np
import pytest

from eqdisc import theory
from eqdisc.errors import InputError
from eqdisc.experiments.validity import CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_no_bound_is_violated_on_random_members(name):
    ratios = [CHECKS[name](np.random.default_rng(seed)) for seed in range(16)]
    assert not [(seed, key) for seed, found in enumerate(ratios) for key, ratio in found.items() if not ratio <= 1]


@pytest.mark.parametrize("seed", range(5))
def test_random_members_belong_to_their_classes(seed):
    rng, x = np.random.default_rng(seed), np.linspace(-2, 2, 201)[:, None]
    assert np.linalg.norm(theory.LinearClass(2, d=3, m=2).draw(rng).coefficients, 2, axis=(1, 2)).max() <= 2

    a, b = rng.normal(size=(2, 500, 4))
    for smooth in (True, False):
        f = theory.LipschitzClass(2, 0.5, d=2, m=2).draw(rng, smooth=smooth).f
        assert (np.linalg.norm(f(a) - f(b), axis=1) <= 2 * np.linalg.norm(a - b, axis=1)).all()
        assert np.linalg.norm(f(np.zeros(4))) <= 0.5

    # A central difference is a mean of the derivative, so it has the same Hölder constant.
    f = theory.HolderClass(1, 0.5, L=2, K=0.3).draw(rng).f
    slope = (f(x + 1e-5) - f(x - 1e-5)) / 2e-5
    assert (np.abs(slope - slope.T) <= 2 * np.abs(x - x.T) ** 0.5).all()
    assert max(abs(f(x)[100, 0]), abs(slope[100, 0])) <= 0.3

    fitted = np.polyfit(x[:, 0], theory.PolynomialClass(3, 0.5).draw(rng).f(x)[:, 0], 3)
    assert fitted[0] == pytest.approx(1)
    assert np.abs(fitted[1:]).max() <= 0.5

    values = theory.CompactClass(2, 0.5, 1).draw(rng).f(x)
    assert not values[np.abs(x) >= 1].any()
    assert np.abs(np.diff(values[:, 0])).max() <= 2 * 0.02 * (1 + 1e-12)


def test_an_equation_of_second_order_is_simulated_with_its_derivative():
    t = np.linspace(0, 3, 7)
    curve = theory.linear_equation([[[-4.0]], [[0.0]]]).simulate([[1, 0]], t)[0]
    assert curve == pytest.approx(np.column_stack([np.cos(2 * t), -2 * np.sin(2 * t)]), abs=1e-8)


def test_overflow_gives_useless_bounds_and_never_nan():
    bounds = theory.lipschitz_bounds(d=2, D=1, L=1000, K=0, T=10)
    assert (bounds.psi(1), bounds.phi(0), bounds.phi_plus(0)) == (0, 0, 0)
    assert bounds.phi(1) == bounds.phi_plus(1) == bounds.C3 == theory.linear_ball(K=1000, T=10, D=1).upper == math.inf
    assert theory.holder_sublinear(1, alpha=0.9999, L=1e4, K=1, T=1, D=1).lower == 0
    assert theory.entropy_lipschitz(0.1, L=1000, K=1, T=10, D=1) == (0, math.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.linear_ball(K=1, T=0, D=1), "T > 0"),
        (lambda: theory.linear_frame([[1, 1], [2, 2]], K=1, T=1), "Lemma 4.3 assumes starts that span"),
        (lambda: theory.linear_witness(np.eye(2), K=1), "Lemma 4.4 assumes starts that do not span"),
        (lambda: theory.lipschitz_bounds(d=1, D=1, L=math.nan, K=1, T=1), "L >= 0"),
        (lambda: theory.lipschitz_witness([0], [1], delta=3, L=1, K=1), "delta <= 2K"),
        (lambda: theory.holder_sublinear(1, alpha=1, L=1, K=1, T=1, D=1), "alpha < 1"),
        (lambda: theory.holder_superlinear(k=1, alpha=1, L=2, K=1, T=1, D=1), "T < T_max"),
        (lambda: theory.vandermonde_norm([1, 1]), "distinct"),
        (lambda: theory.LinearClass(1, d=1.5), "whole number d"),
        (lambda: theory.Equation(np.square).simulate([[1]], [0, 2]), "blows up"),
    ],
)
def test_a_violated_hypothesis_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_theory_needs_no_heavy_package():
    script = "import sys, eqdisc.theory, eqdisc.distance.exact; print({'torch', 'sympy', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"
