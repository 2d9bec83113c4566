"""The recipes: Adam for every model, seeds, and resuming."""

import numpy as np
import pytest
from lightning import Callback

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.solve.systems import observe
from eqdisc.train import module

SPIRAL, MATRIX = {"x": "y - 0.2*x", "y": "-x"}, np.array([[-0.2, 1], [-1, 0]])
STARTS = grid(2, 2, half_width=2)
MODELS = {
    "relu_mlp": eqdisc.ReluMLP(),
    "sindy": eqdisc.Sindy(degree=2, functions=[]),
    "linear": eqdisc.Linear(),
    "formula": eqdisc.Formula({"x": "a*y - b*x", "y": "-c*x"}),
    "remainder": eqdisc.Formula({"x": "a*y", "y": "-x"}, remainder=eqdisc.ReluMLP(width=8)),
}


@pytest.fixture(scope="module")
def spirals():
    return observe(SPIRAL, STARTS, np.linspace(0, 1, 7), noise=0.01)


def error(result):
    field, truth = result.source, STARTS @ MATRIX.T
    return np.linalg.norm(field.rates(field.signature.points(STARTS)) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("name", MODELS)
def test_adam_trains_every_model(spirals, name):
    assert error(eqdisc.fit(spirals, MODELS[name], training=eqdisc.Adam(steps=100))) < 0.05


@pytest.mark.parametrize("training", [eqdisc.Shooting(), eqdisc.Adam(steps=5, batch=8)], ids=["shooting", "adam"])
def test_a_seed_reproduces_and_another_differs(spirals, training):
    a, b, c = (eqdisc.fit(spirals, eqdisc.ReluMLP(), training=training, seed=s).source.parameters for s in (0, 0, 1))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


class Steps(Callback):
    """Counts the steps taken, and interrupts before one of them."""

    def __init__(self, most=np.inf):
        self.taken, self.most = 0, most

    def on_train_batch_start(self, *_):
        if self.taken == self.most:
            raise KeyboardInterrupt
        self.taken += 1


@pytest.mark.parametrize(
    ("name", "training"),
    [("relu_mlp", eqdisc.Shooting()), ("remainder", eqdisc.Shooting()), ("relu_mlp", eqdisc.Adam(steps=6, batch=8))],
    ids=["network", "remainder", "adam"],
)
def test_an_interrupted_run_resumes_to_the_same_result(spirals, tmp_path, monkeypatch, name, training):
    monkeypatch.setattr(module, "CHECKPOINT_SECONDS", 0)
    whole, rest = Steps(), Steps()
    expected = eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[whole])
    with pytest.raises(KeyboardInterrupt):
        eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[Steps(2)], out=tmp_path)
    resumed = eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[rest], out=tmp_path)
    assert rest.taken == whole.taken - 2
    assert resumed.source.parameters == pytest.approx(expected.source.parameters, rel=1e-9, abs=1e-12)
