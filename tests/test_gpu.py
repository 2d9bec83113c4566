import numpy as np
import pytest
import torch
from lightning import Callback
from torch import nn

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.solve.systems import observe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = {"accelerator": "gpu"}


@pytest.fixture(scope="module")
def pendulum():
    return observe({"x": "y", "y": "-sin(x)"}, grid(2, 8, half_width=2), np.linspace(0, 1, 21), noise=0.01)


def error(result):
    x = np.random.default_rng(0).uniform(-1.8, 1.8, (500, 2))
    truth = np.c_[x[:, 1], -np.sin(x[:, 0])]
    return np.linalg.norm(result.field(0.0, torch.tensor(x)).detach().numpy() - truth) / np.linalg.norm(truth)


class Watch(Callback):
    def __init__(self):
        self.seen = set()

    def on_train_batch_end(self, trainer, module, *_):
        if "descent" in module.state.memo:
            self.seen |= {(weights.device.type, weights.dtype) for weights in module.parameters()}


class Hamiltonian(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, x):
        x = x if x.requires_grad else x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.energy(x).sum(), x, create_graph=True)
        return torch.stack([slope[:, 1], -slope[:, 0]], dim=1)


@pytest.mark.parametrize(
    ("model", "training"),
    [
        (eqdisc.ReluMLP, None),
        (lambda: eqdisc.ReluMLP(depth=3), None),
        (lambda: nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2)), None),
        (Hamiltonian, None),
        (eqdisc.ReluMLP, eqdisc.Adam()),
        (eqdisc.ReluMLP, eqdisc.Adam(steps=1000, warmup=0.995, solver="dopri5", adjoint=True)),
        (eqdisc.ReluMLP, eqdisc.Adam(starts=grid(2, 8, half_width=1.9))),
        (lambda: eqdisc.Formula({"x": "y", "y": "-k*x"}, remainder=eqdisc.ReluMLP(depth=2)), None),
    ],
)
def test_networks_train_on_the_gpu_in_single_precision(pendulum, model, training):
    watch = Watch()

    result = eqdisc.fit(pendulum, model(), training=training, trainer=GPU, callbacks=[watch])

    assert watch.seen == {("cuda", torch.float32)}
    assert error(result) < 0.02


def test_a_formulas_constant_is_trained_on_the_gpu(pendulum):
    model = eqdisc.Formula({"x": "y", "y": "-k*sin(x)"})

    result = eqdisc.fit(pendulum, model, training=eqdisc.Adam(steps=20), trainer=GPU)

    assert result.constants.value.item() == pytest.approx(1, abs=0.01)


def test_a_run_interrupted_on_the_gpu_resumes_there(pendulum, tmp_path, monkeypatch):
    class Interrupt(Callback):
        def on_train_batch_start(self, trainer, module, *_):
            if module.steps == 20:
                raise KeyboardInterrupt

    monkeypatch.setattr("eqdisc.train.trainer.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        eqdisc.fit(pendulum, eqdisc.ReluMLP(depth=2), trainer=GPU, out=tmp_path, callbacks=[Interrupt()])

    eqdisc.fit(pendulum, eqdisc.ReluMLP(depth=2), trainer=GPU, out=tmp_path)

    assert error(eqdisc.load(tmp_path)) < 0.02
