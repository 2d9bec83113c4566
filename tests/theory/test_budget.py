import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from scipy.linalg import expm

from eqdisc.distance.exact import hausdorff
from eqdisc.errors import InputError
from eqdisc.theory.budget import Assumption, Budget, error_budget
from eqdisc.theory.sampling import budget_lipschitz, budget_starts

ROTATION = np.array([[0.0, 1.0], [-1.0, 0.0]])


def square(n):
    return np.stack(np.meshgrid(*[np.linspace(-2, 2, n)] * 2), axis=-1).reshape(-1, 2)


def curves(A, starts, t):
    return np.einsum("tij,nj->nti", expm(t[:, None, None] * A), starts)


def budget(model=ROTATION, *, starts=None, t=None, eta=0.0, source="stated", spoil=None, **options):
    starts = square(17) if starts is None else starts
    t = np.linspace(0, 1, 21) if t is None else t
    y = curves(ROTATION, starts, t)
    y += eta * np.random.default_rng(0).choice([-1, 1], size=y.shape) / math.sqrt(2)
    if spoil:
        y[spoil] = np.nan
    arguments = {
        "distance": hausdorff(y, curves(model, starts, t)),
        "solver_error": 0.0,
        "lipschitz": Assumption(1, source),
        "offset": Assumption(0, "stated"),
        "noise_bound": Assumption(eta, "stated"),
        "model_lipschitz": np.linalg.norm(model, 2),
        "model_offset": 0.0,
        "field_size": math.sqrt(8),
        "region": square(33),
    }
    return error_budget(np.broadcast_to(t, y.shape[:2]), y, **(arguments | options))


def test_on_the_papers_grid_the_terms_are_those_of_lemma_5_4_and_the_bound_is_better():
    design = {"d": 2, "D": 2, "L": 1, "K": 0, "T": 1, "N_x": 8, "N_t": 20, "E_meas": 0, "H": 0, "E_solver": 0}
    lemma, got = budget_lipschitz(**design), budget(exact_starts=True)
    for name in ("E_sampling", "E_num", "E_train", "E_total"):
        assert getattr(got, name) == pytest.approx(getattr(lemma, name))
    assert got.bound < budget_starts(**design, L_model=1).bound < lemma.bound
    assert got.proved
    assert not got.vacuous
    assert f"at most {got.bound:.3g}" in got.statement


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_covers_the_true_error(seed, linear):
    rng = np.random.default_rng(seed)
    model = ROTATION + 10 ** rng.uniform(-2, 0) * rng.normal(size=(2, 2))
    starts = rng.uniform(-2, 2, size=(rng.integers(2, 200), 2))
    got = budget(model, starts=starts, eta=10 ** rng.uniform(-4, -1), linear=linear)
    assert np.linalg.norm(square(33) @ (model - ROTATION).T, axis=1).max() <= got.bound < math.inf


def test_two_spanning_starts_suffice_for_a_linear_equation_and_parallel_ones_do_not():
    spanning = budget(starts=np.eye(2), linear=True)
    assert spanning.E_sampling == 0
    assert spanning.bound < 0.1
    parallel = budget(starts=np.array([[1.0, 0], [2, 0]]), linear=True)
    assert parallel.vacuous
    assert "says nothing" in parallel.statement
    assert "region too thinly" in parallel.statement


@pytest.mark.parametrize(
    ("options", "reason"), [({"source": "estimated"}, "was estimated"), ({"model": 1.01 * ROTATION}, "outside")]
)
def test_only_stated_assumptions_that_the_model_meets_give_a_proof(options, reason):
    got = budget(**options)
    assert not got.proved
    assert reason in got.statement


def test_missing_samples_lengthen_the_step_and_padding_changes_nothing():
    t = np.linspace(0, 1, 21)
    assert budget(spoil=np.s_[:, 1::2, 0]).E_num == pytest.approx(budget(t=t[::2]).E_num)
    assert budget(t=np.append(t, [1, 1])) == budget(t=t)


@pytest.mark.parametrize(
    "options", [{"spoil": np.s_[..., 1]}, {"distance": math.nan}, {"model_lipschitz": 1e6}, {"model_offset": math.inf}]
)
def test_a_hopeless_budget_says_so_and_survives_json(options):
    got = budget(**options)
    assert got.vacuous
    assert "says nothing" in got.statement
    assert Budget.from_dict(json.loads(json.dumps(asdict(got)))) == got


def test_a_negative_stated_assumption_is_refused():
    with pytest.raises(InputError, match="noise_bound"):
        budget(noise_bound=Assumption(-1, "stated"))
