"""A member of each of the paper's classes, simulated and then fitted."""

import numpy as np
import pytest

import eqdisc
from eqdisc import theory
from eqdisc.data.starts import sobol

CASES = {
    "linear, order 3": (theory.LinearClass(K=1, d=1, m=3), eqdisc.Linear(order=3)),
    "Lipschitz, order 2": (theory.LipschitzClass(L=1, K=0.5, d=1, m=2), eqdisc.ReluMLP(order=2, width=16)),
    "polynomial": (theory.PolynomialClass(q=3, K=1), eqdisc.Sindy(degree=3, functions=[])),
    "sublinear Hölder": (theory.HolderClass(k=0, alpha=0.5, L=1, K=1), eqdisc.ReluMLP(width=32)),
    "superlinear Hölder": (theory.HolderClass(k=1, alpha=0.5, L=1, K=1), eqdisc.ReluMLP(width=16)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fitted_field_is_near_the_true_one(name):
    (equations, model), rng = CASES[name], np.random.default_rng(0)
    truth, t = equations.draw(rng), np.linspace(0, 0.2, 11)
    dim = truth.d * truth.m
    x = truth.simulate(sobol(dim, 32, half_width=0.8), t)
    data = eqdisc.Trajectories(t, x + rng.normal(0, 1e-4, x.shape), ["x", "x_dot", "x_dot_dot"][:dim])

    result = eqdisc.fit(data, model)

    points = sobol(dim, 128, half_width=0.6)
    highest = result.source.rates(result.source.signature.points(points))[:, -truth.d :]
    assert np.linalg.norm(highest - truth.f(points)) < 0.03 * np.linalg.norm(truth.f(points))
