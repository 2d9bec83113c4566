import math
import tracemalloc

import numpy as np
import pytest
import torch

from eqdisc.distance.exact import hausdorff, one_sided
from eqdisc.distance.soft import partners, soft_hausdorff
from eqdisc.errors import InputError


def all_pairs(a, b, order=1):
    squares = np.nan_to_num(a[:, None] - b[None]) ** 2
    return sum(np.sqrt(part.sum(axis=-1)).max(axis=-1) for part in np.split(squares, order, axis=-1))


def by_definition(a, b, order=1):
    table = all_pairs(a, b, order)
    return max(table.min(axis=0).max(), table.min(axis=1).max())


def two_sets(kind, rng):
    n, m = rng.integers(1, 120, size=2)
    dim = 12 if kind == "wide" else 2
    a, b = (rng.normal(size=(count, 7, dim)).cumsum(axis=1) for count in (n, m))
    if kind == "near":
        b = rng.permutation(a + 0.2 * rng.normal(size=a.shape))
    if kind == "equal ends":
        a[:, [0, -1]] = b[:, [0, -1]] = 0
    if kind == "gaps":
        b[rng.random(b.shape) < 0.3] = np.nan
    if kind == "hidden":
        b[..., 1] = np.nan
    return a, b


KINDS = ["unrelated", "near", "equal ends", "gaps", "hidden", "wide"]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_pruning_gives_the_distance_of_the_definition(kind, order):
    rng = np.random.default_rng(0)
    for _ in range(8):
        a, b = two_sets(kind, rng)
        assert hausdorff(a, torch.tensor(b), order=order) == pytest.approx(by_definition(a, b, order), rel=1e-12)
        assert one_sided(a, b, order=order) == pytest.approx(all_pairs(a, b, order).min(axis=1).max(), rel=1e-12)


def test_memory_stays_bounded_when_nothing_can_be_pruned():
    a, b = np.random.default_rng(0).normal(size=(2, 1500, 12, 2))
    a[:, [0, -1]] = b[:, [0, -1]] = 0
    tracemalloc.start()
    hausdorff(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(a) * len(b) * 8 / 2


def test_a_wholly_missing_curve_is_no_partner_and_a_diverged_one_is_infinitely_far():
    a, b = np.zeros((1, 3, 1)), np.ones((2, 3, 1))
    b[1] = np.nan
    assert one_sided(a, b) == 1
    assert soft_hausdorff(torch.tensor(a), torch.tensor(b), p=2, q=8).item() == pytest.approx(1)
    a[0, 2] = np.inf
    assert hausdorff(a, b) == math.inf
    assert not soft_hausdorff(torch.tensor(a), torch.tensor(b), p=2, q=8).isfinite()


@pytest.mark.parametrize(
    ("b", "order", "message"),
    [
        (np.zeros((3, 2)), 1, "trajectory, time, dim"),
        (np.zeros((0, 3, 2)), 1, "non-empty"),
        (np.zeros((2, 4, 2)), 1, "same times"),
        (np.zeros((2, 3, 2)), 3, "does not divide"),
        (np.full((2, 3, 2), np.nan), 1, "only NaN"),
        ([[[0, 0]], [[0, 0], [1, 1]]], 1, "Pad with NaN"),
    ],
)
def test_unusable_curves_are_refused(b, order, message):
    with pytest.raises(InputError, match=message):
        hausdorff(np.zeros((2, 3, 2)), b, order=order)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_the_soft_distance_tends_to_the_exact_one(kind, order):
    a, b = two_sets(kind, np.random.default_rng(1))
    model = torch.tensor(a, requires_grad=True)
    loss = soft_hausdorff(model, torch.tensor(b), p=5000, q=5000, order=order)
    loss.backward()
    # A power mean of n numbers is within a factor n^(1/p) of their maximum.
    assert loss.item() == pytest.approx(by_definition(a, b, order), rel=math.log(4 * a.size + 4 * b.size) / 5000)
    assert model.grad.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("p", [1, 2, 3000])
def test_a_perfect_fit_is_zero_with_a_zero_gradient(p, dtype):
    data = torch.tensor(np.random.default_rng(0).normal(size=(20, 5, 2)), dtype=dtype)
    model = data.flip(0).requires_grad_()
    loss = soft_hausdorff(model, data, p=p, q=p)
    loss.backward()
    assert loss.item() == 0
    assert loss.dtype == dtype
    assert not model.grad.any()


def test_well_paired_curves_give_least_squares_over_the_observed_samples():
    rng = np.random.default_rng(0)
    model = np.arange(30.0)[:, None, None] + np.zeros((30, 9, 2))
    data = model + 0.01 * rng.normal(size=model.shape)
    data[::3, 5:] = np.nan
    rms = np.sqrt(np.nanmean(((model - data) ** 2).sum(axis=-1)))
    loss = soft_hausdorff(torch.tensor(model), torch.tensor(rng.permutation(data)), p=2, q=8)
    assert loss.item() == pytest.approx(rms, rel=1e-9)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    model, data = torch.tensor(rng.normal(size=(6, 3, 2)), requires_grad=True), torch.tensor(rng.normal(size=(5, 3, 2)))
    data[0, 1, 0] = torch.nan
    assert torch.autograd.gradcheck(lambda x: soft_hausdorff(x, data, p=5, q=3, order=2), model)


def test_partners_are_distinct_and_include_the_shuffled_twin():
    rng = np.random.default_rng(0)
    model, shuffle = torch.tensor(rng.normal(size=(200, 5, 2))), rng.permutation(200)
    _, to_model = partners(model, model[shuffle] + 1e-3, 3)
    assert to_model[:, 0].tolist() == shuffle.tolist()
    assert all(len(set(row)) == 3 for row in to_model.tolist())
