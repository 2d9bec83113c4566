"""The numerical parts of the default recipe, each against an independent calculation."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag

import eqdisc
from eqdisc.data.samples import Samples
from eqdisc.estimate.kalman import Filter
from eqdisc.expressions.parser import unparse
from eqdisc.measurement.smoothing import smooth
from eqdisc.search.beam import best_subsets
from eqdisc.solve import collocation
from systems import PREDATION, curves, observed

MODELS = [
    eqdisc.Sindy(),
    eqdisc.Linear(constant=True),
    eqdisc.Formula({"x": "a*x - b*x*y/(1 + h*x)", "y": "d*x*y - c*y^n"}),
    eqdisc.ReluMLP(width=6, activation="tanh"),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def result(request):
    return eqdisc.fit(observed(PREDATION, [[4, 1]], np.linspace(0, 8, 60)), request.param)


def differences(function, at, step=1e-6):
    return np.stack([(function(at + d) - function(at - d)) / (2 * step) for d in step * np.eye(len(at))], axis=-1)


def test_every_field_agrees_with_finite_differences_and_with_torch(result):
    field, z = result.source, result.points[:9]
    transfer = np.random.default_rng(0).standard_normal((3, 3, 2, 2))

    by_state = differences(lambda shift: field.rates(z + np.r_[shift, 0, 0]), np.zeros(2))
    by_parameter = differences(lambda p: field.with_parameters(p).rates(z), field.parameters)

    np.testing.assert_allclose(field.jacobian(z)[1], by_state, atol=1e-6)
    expected = np.einsum("nsrc,nscp->nrp", transfer, by_parameter.reshape(3, 3, 2, -1))
    np.testing.assert_allclose(field.sensitivity(z.reshape(3, 3, -1), transfer), expected, atol=1e-5)
    np.testing.assert_allclose(result.field(torch.tensor(0.0), torch.tensor(z[:, :2])).detach(), field.rates(z))


def test_a_step_is_of_order_four_and_estimates_its_own_error():
    field = eqdisc.fit(observed(PREDATION, [[4, 1]], np.linspace(0, 8, 60), 0)).source
    equations, misses = {state: unparse(expr) for state, expr in field.equations().items()}, []
    for h in (0.2, 0.1):
        step = collocation.linearise(field, curves(equations, [[4, 1]], [0, h])[0], np.array([h]), np.zeros((1, 3, 4)))
        misses.append(np.linalg.norm(step.miss))
        assert 0.7 < np.linalg.norm(collocation.local_error(field, step, np.array([h]))) / misses[-1] < 2.5

    assert np.log2(misses[0] / misses[1]) == pytest.approx(5, abs=0.3)


def test_the_filter_is_generalised_least_squares():
    rng, n, dim = np.random.default_rng(0), 7, 2
    transition, columns = rng.standard_normal((n - 1, dim, dim)), rng.standard_normal((n - 1, dim, 3))
    process, variance = rng.uniform(0.1, 1, (n, dim, 1)) * np.eye(dim), rng.uniform(0.1, 1, (n, dim))
    variance[[1, 2, 5], [0, 1, 1]] = np.inf
    seen, first = (variance < np.inf).ravel(), np.isin(np.arange(n), [0, 4])
    links = np.zeros((n * dim, n * dim))
    links[dim:, :-dim] = block_diag(*(transition * ~first[1:, None, None]))
    response = np.linalg.inv(np.eye(n * dim) - links)[seen]
    design = response[:, dim:] @ (columns * ~first[1:, None, None]).reshape(-1, 3)
    covariance = response @ block_diag(*process) @ response.T + np.diag(variance.ravel()[seen])

    kalman = Filter(transition, process, variance, first)

    np.testing.assert_allclose(kalman.whiten(columns), np.linalg.solve(np.linalg.cholesky(covariance), design))
    assert 2 * np.log(kalman.spread).sum() == pytest.approx(np.linalg.slogdet(covariance)[1])


@pytest.mark.parametrize("seed", range(3))
def test_the_beam_finds_the_subset_that_trying_all_of_them_does(seed):
    rng = np.random.default_rng(seed)
    a = 30 * (rng.standard_normal((40, 10)) + 2 * rng.standard_normal((40, 1)))
    b = a[:, :3] @ [0.2, -0.3, 0.1] + rng.standard_normal(40)

    def score(support):
        stacked, target = np.vstack([a[:, support], np.eye(len(support))]), np.r_[b, np.zeros(len(support))]
        return 40 * np.log(np.linalg.lstsq(stacked, target)[1][0]) + 5 * len(support)

    best = min((list(s) for size in range(1, 7) for s in combinations(range(10), size)), key=score)
    found = best_subsets(
        a, b, terms=np.arange(10), column_cost=np.full(10, 5.0), term_cost=np.zeros(10), size_cost=np.zeros(8),
        weight=40.0, floor=0.0, seed=(), width=6,
    )  # fmt: skip

    assert found[0] == (pytest.approx(score(best)), tuple(best))


def test_the_smoother_finds_the_size_of_the_noise():
    t = np.sort(np.random.default_rng(0).uniform(0, 10, 600))
    x = np.sin(t) + np.random.default_rng(1).normal(0, 0.1, len(t))

    values, residual = smooth(Samples.of(eqdisc.Trajectories(t, x[:, None], ["x"]), ["x"], []))

    assert residual.std() == pytest.approx(0.1, rel=0.1)
    assert np.std(values[:, 0] - np.sin(t)) < 0.02
