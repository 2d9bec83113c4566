import numpy as np
import pytest

from eqdisc.data.trajectories import Trajectories
from eqdisc.distance.exact import hausdorff
from eqdisc.errors import InputError
from eqdisc.theory import (
    RATES,
    Assumption,
    HolderClass,
    LinearClass,
    LipschitzClass,
    certify,
    error_budget,
    linear_equation,
    plan,
)

SQUARE = [[-1, 1], [-1, 1]]
CORNERS = np.array([[1.0, 1], [1, -1]])


def measure(truth, design, rng):
    """Every sample is off by all that is allowed, to alternating sides."""
    y = truth.simulate(design.points(), design.times(), tolerance=1e-13)
    away = rng.normal(size=(len(y), 1, y.shape[2]))
    away *= 0.999 * design.noise_bound / np.linalg.norm(away, axis=2, keepdims=True)
    return y + away * (-1.0) ** np.arange(design.samples)[:, None]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["Theorem A", "Theorem B"])
def test_prescribed_data_pin_a_lipschitz_field_down_to_the_accuracy(method, seed):
    rng, equations = np.random.default_rng(seed), LipschitzClass(L=1.5, K=1, d=2 - seed % 2, m=1 + seed % 2)
    truth = equations.draw(rng)
    design = plan(equations, SQUARE, 0.1, curvature=truth.curvature)[method]
    certificate = certify(
        Trajectories(design.times(), measure(truth, design, rng)),
        truth,
        noise_bound=design.noise_bound,
        lipschitz=np.hypot(1.5, truth.m - 1),
        curvature=truth.curvature if method == "Theorem B" else None,
    )
    z = np.vstack([rng.uniform(-1, 1, size=(300, 2)), CORNERS, -CORNERS])
    centre, radius = certificate.ball(z)
    assert (np.linalg.norm(centre - truth(0, z), axis=1) <= radius).all()
    assert 0.1 / 4 < radius.max() <= 0.1


@pytest.mark.parametrize("seed", range(4))
def test_prescribed_chords_give_a_linear_field_to_the_accuracy(seed):
    rng, equations = np.random.default_rng(seed), LinearClass(K=2, d=2)
    truth, design = equations.draw(rng), plan(equations, SQUARE, 0.01)["Chords"]
    before, after = measure(truth, design, rng).transpose(1, 0, 2)
    fitted = np.linalg.solve((before + after) / 2, (after - before) / design.step)
    assert 0.001 < np.linalg.norm(CORNERS @ fitted - truth.f(CORNERS), axis=1).max() <= 0.01


def test_every_matrix_that_fits_data_prescribed_by_lemma_5_5_has_the_accuracy():
    rng, equations = np.random.default_rng(0), LinearClass(K=2, d=2)
    truth, design = equations.draw(rng), plan(equations, SQUARE, 0.01)["Lemma 5.5"]
    y, fitting = measure(truth, design, rng), []
    for share in np.geomspace(1e-5, 1e-1, 60):
        model = truth.towards(equations.draw(rng), share)
        if hausdorff(y, model.simulate(design.points(), design.times())) <= design.fit_error:
            fitting.append(np.linalg.norm(model.f(CORNERS) - truth.f(CORNERS), axis=1).max())
    assert 0 < len(fitting) < 60
    assert max(fitting) <= 0.01


def test_data_prescribed_by_lemma_5_4_give_a_budget_within_the_accuracy():
    truth, design = linear_equation([[[-1.0]]]), plan(LipschitzClass(L=1, K=0), [[-1, 1]], 0.5)["Lemma 5.4"]
    y = measure(truth, design, np.random.default_rng(0))
    budget = error_budget(
        np.broadcast_to(design.times(), y.shape[:2]), y, distance=design.fit_error, solver_error=0,
        lipschitz=Assumption(1, "stated"), offset=Assumption(0, "stated"),
        noise_bound=Assumption(design.noise_bound, "stated"),
        model_lipschitz=1, model_offset=0, field_size=1, region=np.linspace(-1, 1, 999)[:, None],
    )  # fmt: skip
    assert budget.bound <= 0.5


@pytest.mark.parametrize("equations", [LinearClass(1), LipschitzClass(1, 1)])
def test_designs_shrink_at_the_stated_rates(equations):
    coarse, fine = (plan(equations, [[-1, 1]], accuracy, curvature=1) for accuracy in (1e-5, 1e-7))
    for a in coarse.designs:
        b = fine[a.method]
        ratios = {"gap": b.starts / a.starts, "step": a.step / b.step, "noise": a.noise_bound / b.noise_bound}
        assert {name: np.log10(r) / 2 for name, r in ratios.items()} == pytest.approx(RATES[a.method], abs=0.02)


def test_a_plan_reads_as_advice_and_refuses_what_it_cannot_do():
    advice = plan(LipschitzClass(1, 0, d=2), SQUARE, 0.01, curvature=1)
    assert advice.best.method == "Theorem B"
    assert f"Theorem B: {advice.best.starts} starts" in str(advice)
    with pytest.raises(InputError, match="too many to list"):
        advice["Lemma 5.4"].points()
    with pytest.raises(InputError, match="HolderClass"):
        plan(HolderClass(0, 0.5, 1, 1), [[0, 1]], 0.1)
    with pytest.raises(InputError, match="for each state"):
        plan(LinearClass(1, d=3), SQUARE, 0.1)
    with pytest.raises(InputError, match="accuracy"):
        plan(LinearClass(1, d=2), SQUARE, 0)
