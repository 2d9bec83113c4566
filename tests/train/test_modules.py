"""A user's own torch module as the model, and deep networks."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import eqdisc
from eqdisc.data.starts import sobol
from systems import observed

DATA = observed({"x": "y", "y": "-sin(x)"}, sobol(2, 80, half_width=2), np.linspace(0, 1, 15), 0.005)
POINTS = sobol(2, 200, half_width=1.8, seed=1)


def tanh_network(outputs=2, width=16):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, outputs))


class Hamiltonian(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = tanh_network(outputs=1, width=32)

    def forward(self, t, x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.energy(x).sum(), x, create_graph=True)
        return torch.stack([slope[:, 1], -slope[:, 0]], dim=1)


class Forced(nn.Module):
    def __init__(self):
        super().__init__()
        self.constants = nn.Parameter(torch.tensor([0.5, 0.5]))

    def forward(self, t, x):
        return -self.constants[0] * x + self.constants[1] * torch.sin(t)


def error(result):
    true = np.c_[POINTS[:, 1], -np.sin(POINTS[:, 0])]
    return np.linalg.norm(result.field(0.0, torch.tensor(POINTS)).detach().numpy() - true) / np.linalg.norm(true)


@pytest.fixture(scope="module")
def fitted():
    return eqdisc.fit(DATA, tanh_network())


def test_a_module_is_trained_and_judged(fitted):
    assert error(fitted) < 0.01
    assert fitted.verdict == "supported" and "held-out runs" in fitted.findings[0].evidence
    assert np.isfinite(fitted.budget.E_total)


def test_a_module_that_differentiates_itself_is_trained_and_the_original_is_left_alone():
    module = Hamiltonian()
    before = deepcopy(module.state_dict())

    assert error(eqdisc.fit(DATA, module)) < 0.015
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_training_starts_from_the_users_weights():
    module = tanh_network()

    result = eqdisc.fit(DATA, module, training=eqdisc.Adam(steps=3, lr=0))

    torch.testing.assert_close(result.field.module.float().state_dict(), module.state_dict(), rtol=0, atol=0)


def test_a_module_reads_the_time_of_each_point():
    result = eqdisc.fit(observed({"x": "-0.7*x + 2*sin(t)"}, [[1], [-2]], np.linspace(0, 12, 100)), Forced())

    assert result.source.parameters == pytest.approx([0.7, 2], rel=0.02)


def test_a_module_takes_inputs_missing_values_and_an_order():
    t, rng = np.linspace(0, 40, 400), np.random.default_rng(0)
    x = observed({"x": "v", "v": "-2*x - 0.3*v + sin(t) + cos(2.3*t)"}, [[1, 0]], t, 0.005).x[0][:, 0].copy()
    x[rng.random(len(t)) < 0.1] = np.nan
    data = eqdisc.Trajectories(t, x, ["x"], inputs={"u": np.sin(t) + np.cos(2.3 * t)})

    result = eqdisc.fit(data, eqdisc.Network(nn.Linear(3, 1, bias=False), order=2))

    assert result.source.parameters == pytest.approx([-2, -0.3, 1], rel=0.02)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.Linear(3, 2), r"must map \(n, 2\)"),
        (nn.Linear(2, 3), "returns shape"),
        (nn.Tanh(), "no weights"),
        (nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)), "each row by itself"),
    ],
)
def test_a_module_of_the_wrong_shape_gets_one_line(module, words):
    with pytest.raises(eqdisc.InputError, match=words) as refusal:
        eqdisc.fit(DATA, module)
    assert "\n" not in str(refusal.value)


def test_a_module_is_saved_as_weights(fitted, tmp_path):
    fitted.save(tmp_path)

    assert error(eqdisc.load(tmp_path, module=tanh_network())) == error(fitted)
    with pytest.raises(eqdisc.InputError, match="module="):
        eqdisc.load(tmp_path)
    with pytest.raises(eqdisc.InputError, match="differs"):
        eqdisc.load(tmp_path, module=tanh_network(width=8))


def test_hydra_builds_a_module_from_its_target(command, tmp_path):
    layer = "model.module._target_=torch.nn.Linear +model.module.in_features=2 +model.module.out_features=2"

    assert command(f"train system=linear starts.steps=2 model=module {layer} --out run").status == 0

    weight = eqdisc.load(tmp_path / "run", module=nn.Linear(2, 2)).field.module.weight.detach()
    np.testing.assert_allclose(weight, [[-0.5, 2], [-2, -0.5]], atol=0.02)


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr("eqdisc.train.network.descent._FULL", 600)


def test_a_deep_network_is_bounded_and_survives_saving_and_export(briefly, tmp_path):
    result = eqdisc.fit(DATA, eqdisc.ReluMLP(depth=3, width=16))
    result.save(tmp_path)
    exec(result.to_python(), exported := {})

    assert error(result) < 0.02 and error(eqdisc.load(tmp_path)) == error(result)
    assert result.field(0.0, 1e6 * torch.tensor(POINTS)).abs().max() < 10
    np.testing.assert_allclose(exported["f"](0, POINTS[0]), result.field(0.0, torch.tensor(POINTS[0])).detach())


def test_the_default_goes_deep_only_where_one_layer_is_not_enough(briefly):
    hard = {f"x{k}": "*".join(f"tanh(2*x{(k + j) % 4})" for j in (1, 2, 3)) + f"*2 - x{k}/3" for k in range(4)}
    data = observed(hard, sobol(4, 100, half_width=2), np.linspace(0, 1, 15), 0.005)

    assert eqdisc.fit(data, eqdisc.ReluMLP()).source.kind == "deep"
    assert eqdisc.fit(DATA, eqdisc.ReluMLP()).source.kind == "network"


def test_a_network_on_one_orbit_is_not_supported():
    one = observed({"x": "y", "y": "-x - x**3"}, [[1.5, 0]], np.linspace(0, 15, 300), 0.005)

    result = eqdisc.fit(one, eqdisc.ReluMLP(width=10))

    assert (result.verdict, result.findings[0].kind) == ("ambiguous", "extrapolation")
