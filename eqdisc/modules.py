"""The LightningModule and the LightningDataModule through which every fit runs."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule, LightningModule
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.callbacks import Timer
from torch import Tensor, nn
from torch.optim import Optimizer

from eqdisc import options
from eqdisc.data.trajectories import BY_NAME, BY_VALUE, Array, Trajectories
from eqdisc.diagnose.assemble import assemble
from eqdisc.errors import InputError
from eqdisc.fields import kinds
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.module import VectorField
from eqdisc.fitted.storage import plain
from eqdisc.models.formula import Formula
from eqdisc.models.module import Network
from eqdisc.models.sindy import Sindy
from eqdisc.parallel import sharing_cores
from eqdisc.report.metrics import Metrics
from eqdisc.report.page import flattened
from eqdisc.result import Result
from eqdisc.train import checkpoint
from eqdisc.train.gradient import GradientDescent
from eqdisc.train.network.start import network_of
from eqdisc.train.shooting import Shooting
from eqdisc.train.size import check_rows
from eqdisc.train.state import Recipe, State, advanced, closed, share_done
from eqdisc.train.task import Hardware, Stated, Task

STEPS_IN_AN_EPOCH = 10
_MEASUREMENTS = 50  # of a stage with many steps, besides those that callbacks ask for


class TrajectoryData(LightningDataModule):
    """Trajectories for a `FieldModule`. A batch is only a number: each stage of training picks its own data."""

    def __init__(self, data: Trajectories):
        super().__init__()
        options.check_type("data", data, Trajectories, "eqdisc.read(path) or eqdisc.Trajectories(t, x)")
        self.data = data

    def train_dataloader(self) -> range:
        return range(STEPS_IN_AN_EPOCH)

    def val_dataloader(self) -> range:
        return range(1)

    @property
    def digest(self) -> str:
        data = self.data
        digest = hashlib.sha256(
            repr((data.names, data.input_names, data.labels, data.time_name, data.between)).encode()
        )
        digest.update(repr([list(getattr(data, kind)) for kind in (*BY_VALUE, *BY_NAME)]).encode())
        stated = (array for kind in BY_VALUE for runs in getattr(data, kind).values() for array in runs)
        for array in (*data.t, *data.x, *data.u, *stated):
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()


class _Counter(Optimizer):
    """Counts a recipe's steps for Lightning. Each stage has its own way to move the weights."""

    def step(self, closure: Any = None) -> Any:
        return closure and closure()

    def load_state_dict(self, state_dict: Any) -> None:
        """There is none, and the field may have changed its shape."""


class FieldModule(LightningModule):
    """Trains a field by stepping through the stages of a recipe. The arguments are those of `fit`.

    A torch module is trained in place. Training stops by itself when the recipe ends.

    Attributes:
        field: The field as it now is, as a module with forward(t, x). Its parameters are this module's.
    """

    def __init__(
        self, model: Model | nn.Module | None = None, *, training: Recipe | None = None, seed: int = 0,
        noise: str = "auto", lipschitz: float | None = None, offset: float | None = None,
        noise_bound: float | None = None, curvature: float | None = None, region: Array | None = None,
        truth: Mapping[str, str] | None = None,
    ):  # fmt: skip
        super().__init__()
        self.model, self.recipe = as_model(model), Shooting() if training is None else training
        options.check_type("training", self.recipe, Recipe, "eqdisc.Adam()")
        options.check_whole("seed", seed, 0, 2**63 - 1)
        options.check_among("noise", [noise], ("auto", "equal"), "a way to weigh residuals")
        self.stated, self.region, self.truth = Stated(lipschitz, offset, noise_bound, curvature), region, truth
        self.settings = {
            "model": _described(self.model),
            "training": _described(self.recipe),
            "seed": seed,
            "noise": noise,
        }
        self.settings |= vars(self.stated)
        own = self.model.remainder if isinstance(self.model, Formula) else self.model
        self.hardware = Hardware(module=own.module if isinstance(own, Network) else None)
        self.field: nn.Module = nn.Identity() if self.hardware.module is None else self.hardware.module
        self.state, self.steps, self.automatic_optimization, self.chooses_precision = State(), 0, False, False
        self._data: TrajectoryData | None = None
        self._saved: dict[str, Any] | None = None
        self._result: tuple[State, State, Result] | None = None

    def forward(self, t: Tensor | float, x: Tensor) -> Tensor:
        return self.field(t, x)

    @property
    def share(self) -> float:
        """How much of the recipe is done, from 0 to 1."""
        return share_done(self.stages, self.state)

    @property
    def stage(self) -> str:
        return self.stages[min(self.state.stage, len(self.stages) - 1)].name

    @property
    def result(self) -> Result:
        """The result of training. If that was stopped early, it holds the best model so far, and says so."""
        return self.outcome[1]

    @property
    def outcome(self) -> tuple[State, Result]:
        """The state behind the `result`, and that."""
        if self._data is None:
            raise InputError("There is no result yet. Call Trainer(...).fit(module, eqdisc.TrajectoryData(data)).")
        if self._result is None or self._result[0] is not self.state:
            with np.errstate(all="ignore"), sharing_cores():
                state = closed(self.task, self.stages, self.state)
                model = assemble(self.task, state, self.region, self.settings, stopped=self.share < 1)
            self._result = (
                self.state,
                state,
                Result(**{entry.name: getattr(model, entry.name) for entry in fields(model)}),
            )
        return self._result[1:]

    def attach(self, data: TrajectoryData) -> None:
        """Prepare for these data, as a `Trainer` does. Training starts afresh if they are not those of before."""
        if self._data is not None and self._data.data is data.data:
            return
        check_rows(data.data, self.model)
        seed, weighted = self.settings["seed"], self.settings["noise"] == "auto"
        with np.errstate(all="ignore"), sharing_cores():
            self.task = Task(
                data.data, self.model, seed=seed, weighted=weighted, stated=self.stated, hardware=self.hardware
            )
            self.stages, self.metrics = self.recipe.stages(self.task), Metrics(self.task, self.truth, self.region)
            self._data, self.state, self.steps = data, State(), 0
            if self._saved:
                self._resume(self._saved)
            elif self.model is network_of(self.task) or self.hardware.module is None:
                self._hold(next(self.task.excerpt.starts("smoothed"))[0])

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        if not isinstance(trainer.datamodule, TrajectoryData):
            raise InputError("A FieldModule trains on eqdisc.TrajectoryData(data). Give that to the Trainer.")
        if isinstance(trainer.accelerator, MPSAccelerator):
            raise InputError("An Apple GPU has no double precision, which training needs. Use accelerator='cpu'.")
        if trainer.precision not in ("32-true", "64-true"):
            raise InputError(f"precision={trainer.precision!r} is too coarse for a solver's steps. Use 32 or 64.")
        own = self.hardware.module
        double = trainer.precision == "64-true" or (own is not None and next(own.parameters()).dtype == torch.float64)
        self.hardware.double = double or (None if self.chooses_precision else False)
        self.attach(trainer.datamodule)

    def configure_optimizers(self) -> Optimizer:
        return _Counter([{"params": list(self.parameters())}], {})

    def on_train_start(self) -> None:
        self.hardware.device = str(self.trainer.strategy.root_device)
        timers = [callback for callback in getattr(self.trainer, "callbacks", ()) if isinstance(callback, Timer)]
        self.hardware.deadline = time.monotonic() + min(
            (timer.time_remaining() or np.inf for timer in timers), default=np.inf
        )
        for logger in self.loggers:
            logger.log_hyperparams(dict(flattened(plain(self.settings))))

    def training_step(self, batch: int) -> None:
        if self.share < 1:
            usual = self.stages[self.state.stage].steps
            with sharing_cores():
                self.state, self.steps = advanced(self.task, self.stages, self.state), self.steps + 1
                if (field := self.state.estimate.field.on(self.hardware.device)) is not self.state.estimate.field:
                    self.state = self.state.with_field(field)
                self._hold(field)
                optimizer: Any = self.optimizers()
                optimizer.step()
                if self.loggers and self.state.repeats % -(-usual // _MEASUREMENTS) == 0:
                    self.log_dict(self.metrics.of(self.state), on_step=True, on_epoch=False, batch_size=1)
        self.trainer.should_stop |= self.share >= 1

    def validation_step(self, batch: int) -> None:
        if self.state.has_begun:
            with sharing_cores():
                self.log_dict(self.metrics.of(self.state), on_step=False, on_epoch=True, batch_size=1)

    def on_train_end(self) -> None:
        if self.state.has_begun:
            self._hold(self.state.fields.get("best", self.state.estimate.field), live=False)

    def _hold(self, field: Field, *, live: bool = True) -> None:
        if live and isinstance(descent := self.state.memo.get("descent"), GradientDescent):
            self.field = descent.module
        elif not (isinstance(self.field, VectorField) and self.field.source is field and live):
            self.field = VectorField(field, module=self.hardware.module).to(self.device)

    def get_extra_state(self) -> Tensor:
        if self._data is None:
            return checkpoint.encoded(self._saved or {})
        shown = checkpoint.packed_field(self.field.source) if isinstance(self.field, VectorField) else None
        return checkpoint.encoded(
            {"steps": self.steps, "data": self._data.digest, "shown": shown, "state": checkpoint.pack(self.state)}
        )

    def set_extra_state(self, state: Tensor) -> None:
        """This runs before the weights are loaded, so it can give the field their shape."""
        saved = checkpoint.decoded(state)
        if saved and self._data is not None:
            self._resume(saved)
        elif saved:
            self._saved = saved
            if (shown := saved["shown"]) and shown["field"]["kind"] in kinds.FIELDS:
                self._hold(kinds.restore(shown["field"], shown["parameters"], module=self.hardware.module))

    def _resume(self, saved: dict[str, Any]) -> None:
        assert self._data is not None
        if saved["data"] != self._data.digest:
            raise InputError("The checkpoint is of other data. To go on from its weights, fit its field's module.")
        with np.errstate(all="ignore"):
            self.steps, self.state, self._saved = saved["steps"], checkpoint.unpack(self.task, saved["state"]), None
        if self.state.has_begun:
            self._hold(self.state.estimate.field)


def as_model(model: Any) -> Model:
    """The model that the user means."""
    model = Sindy() if model is None else Network(model) if isinstance(model, nn.Module) else model
    options.check_type("model", model, Model, "eqdisc.Sindy(), or a torch module")
    return model


def _described(value: Any) -> Any:
    """Options as data that is the same from one process to the next."""
    if isinstance(value, Model | Recipe):
        return {"name": type(value).__name__, **{name: _described(option) for name, option in vars(value).items()}}
    if isinstance(value, partial):
        return {"name": _described(value.func), **{name: _described(option) for name, option in value.keywords.items()}}
    return getattr(value, "__name__", type(value).__name__) if callable(value) else value
