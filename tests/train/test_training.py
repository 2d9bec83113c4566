"""The recipes: Adam for every model, seeds, and resuming."""

import subprocess
import sys

import numpy as np
import pytest
from lightning import Callback

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.solve.systems import observe
from eqdisc.train import trainer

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
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    whole, rest = Steps(), Steps()
    expected = eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[whole])
    with pytest.raises(KeyboardInterrupt):
        eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[Steps(2)], out=tmp_path)
    resumed = eqdisc.fit(spirals, MODELS[name], training=training, callbacks=[rest], out=tmp_path)
    assert rest.taken == whole.taken - 2
    assert resumed.source.parameters == pytest.approx(expected.source.parameters, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("count", [25, 40], ids=["shuffled", "more"])
def test_adam_trains_from_starts_that_are_not_those_of_the_data(spirals, count):
    rng = np.random.default_rng(0)
    starts = STARTS[rng.permutation(count) % len(STARTS)] + rng.normal(0, 0.1, (count, 2))
    result = eqdisc.fit(spirals, eqdisc.ReluMLP(width=16), training=eqdisc.Adam(steps=150, lr=0.03, starts=starts))
    assert error(result) < 0.05


def test_starts_of_the_wrong_length_are_refused(spirals):
    with pytest.raises(eqdisc.InputError, match="2 columns"):
        eqdisc.fit(spirals, eqdisc.Linear(), training=eqdisc.Adam(starts=[[1, 2, 3]]))


def test_adam_ends_in_the_stated_class(spirals):
    result = eqdisc.fit(spirals, eqdisc.ReluMLP(width=16), training=eqdisc.Adam(steps=30, lr=0.03), lipschitz=0.5)
    z = result.source.signature.points(np.random.default_rng(0).normal(0, 2, (2000, 2)))
    assert 0.3 < np.linalg.norm(result.source.jacobian(z)[1], 2, axis=(1, 2)).max() <= 0.5


def test_two_processes_give_the_loss_and_the_model_of_one(command, tmp_path):
    # At p = 8 the mean of each shard's loss would be far from the loss over all. 25 runs do not split evenly.
    line = "train starts.steps=2 system.samples=6 model.width=8 training=adam training.steps=20 training.p=8"
    assert command(f"{line} hydra.run.dir=one").status == 0
    shared = [*line.split(), "hydra.run.dir=two", "trainer.devices=2", "trainer.strategy=ddp"]
    subprocess.run([sys.executable, "-m", "eqdisc", *shared], check=True, timeout=300)
    one, two = (eqdisc.load(tmp_path / name) for name in ("one", "two"))
    assert two.source.parameters == pytest.approx(one.source.parameters, abs=1e-9)
    assert two.distance == pytest.approx(one.distance, rel=1e-9)
