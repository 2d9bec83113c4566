"""The LightningModule and its data under the user's own Trainer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn

import eqdisc
from eqdisc.data.starts import sobol
from eqdisc.train import losses
from systems import observed

pytestmark = pytest.mark.filterwarnings("ignore:::lightning.*")
DATA = observed({"x": "y", "y": "-sin(x)"}, sobol(2, 40, half_width=2), np.linspace(0, 1, 11), 0.005)
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))


def trained(module, folder, **options):
    trainer = Trainer(**QUIET | {"logger": False, "default_root_dir": folder} | options)
    trainer.fit(module, eqdisc.TrajectoryData(DATA))
    return trainer


def test_the_users_module_is_trained_in_place_and_any_logger_gets_the_curves(tmp_path):
    own = network()
    module = eqdisc.FieldModule(own)

    trained(module, tmp_path, logger=(logger := CSVLogger(tmp_path)), log_every_n_steps=1)

    assert list(map(id, module.parameters())) == list(map(id, own.parameters()))
    np.testing.assert_allclose(own(torch.tensor([1.0, 0.5])).detach(), [0.5, -np.sin(1)], atol=0.02)
    table = pd.read_csv(Path(logger.log_dir) / "metrics.csv")
    assert {"train/loss", *(f"budget/E_{term}" for term in ("sampling", "num", "meas", "train"))} < set(table)
    errors = table["error/held_out"].dropna()
    assert errors.iloc[-1] < 3 < 20 < errors.iloc[0]


@pytest.mark.parametrize("model", [eqdisc.Sindy, eqdisc.ReluMLP, network])
@pytest.mark.parametrize("limit", [{"max_steps": 4}, {"max_time": {"microseconds": 1}}])
def test_a_run_that_is_stopped_early_returns_a_model_and_says_so(model, limit):
    result = eqdisc.fit(DATA, model(), trainer=limit)

    assert result.findings[0].kind == "stopped" and result.verdict != "supported"
    assert result.simulate([1, 0], [0, 0.1]).status == "ok"


def test_early_stopping_and_checkpoints_follow_the_held_out_error(tmp_path):
    module, best = eqdisc.FieldModule(network(), training=eqdisc.Adam()), ModelCheckpoint(monitor="error/held_out")

    trainer = trained(module, tmp_path, callbacks=[best, EarlyStopping("error/held_out", min_delta=1, patience=3)])

    assert trainer.global_step < 1000 and module.result.findings[0].kind == "stopped"
    loaded, x = eqdisc.FieldModule.load_from_checkpoint(best.best_model_path, model=network()), torch.ones(1, 2)
    np.testing.assert_allclose(loaded(0.0, x).detach(), [[1, -np.sin(1)]], atol=0.15)


@pytest.mark.parametrize(("precision", "dtype"), [(32, torch.float32), (64, torch.float64)])
def test_precision_is_honoured(precision, dtype, monkeypatch):
    seen, real = [], losses.soft_hausdorff
    monkeypatch.setattr(
        losses, "soft_hausdorff", lambda x, *rest, **more: seen.append(x.dtype) or real(x, *rest, **more)
    )

    eqdisc.fit(DATA, eqdisc.ReluMLP(), trainer={"precision": precision})

    assert set(seen) == {dtype}


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "dopri5"},
        {"solver": "dopri5", "adjoint": True},
        {"adjoint": True},
        {"solver": "midpoint", "window": 4},
        {"optimizer": torch.optim.AdamW, "scheduler": torch.optim.lr_scheduler.CosineAnnealingLR},
    ],
    ids=["dopri5", "dopri5 adjoint", "rk4 adjoint", "midpoint", "adamw"],
)
def test_each_gradient_recipe_finds_a_linear_field(options):
    data = observed({"x": "-x"}, [[k] for k in range(-8, 8)], np.linspace(0, 1, 6), 0.001)
    nn.init.zeros_((layer := nn.Linear(1, 1, bias=False)).weight)

    result = eqdisc.fit(data, layer, training=eqdisc.Adam(steps=50, lr=0.1, warmup=0, **options))

    assert result.source.parameters == pytest.approx([-1], abs=0.05)
