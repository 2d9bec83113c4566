"""The one Lightning module, through which every fit runs."""

import io
import itertools
import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning_utilities import apply_to_collection
from torch.optim import Optimizer

from eqdisc.errors import FitError, InputError
from eqdisc.folders import CHECKPOINT, is_one_process, write_whole
from eqdisc.train import checkpoint
from eqdisc.train.state import Recipe, State, advanced, share_done
from eqdisc.train.task import Task

CHECKPOINT_SECONDS = 1.0
_DEFAULTS: dict[str, Any] = {
    "accelerator": "cpu",
    "devices": 1,
    "num_nodes": 1,
    "max_epochs": -1,
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}


class Stepper(Optimizer):
    """Counts the steps of a recipe for Lightning. Each stage has its own way to move the weights."""

    def step(self, closure: Any = None) -> Any:
        return closure and closure()


class Fitter(LightningModule):
    """Steps through the stages of a recipe until they are done, and keeps a recent `checkpoint`."""

    def __init__(self, task: Task, recipe: Recipe, checkpoint: Path | None = None):
        super().__init__()
        self.task, self.stages, self.state, self.steps = task, recipe.stages(task), State(), 0
        self.checkpoint, self.automatic_optimization = checkpoint, False
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    @property
    def share(self) -> float:
        return share_done(self.stages, self.state)

    @property
    def stage(self) -> str:
        return self.stages[min(self.state.stage, len(self.stages) - 1)].name

    def configure_optimizers(self) -> Optimizer:
        return Stepper(self.parameters(), {})

    def training_step(self, batch: int) -> None:
        if self.share < 1:
            self.task.device = str(self.device)
            self.state, self.steps = advanced(self.task, self.stages, self.state), self.steps + 1
            optimizer: Any = self.optimizers()
            optimizer.step()
        self.trainer.should_stop = self.share >= 1

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "state": checkpoint.pack(self.state)}

    def set_extra_state(self, saved: dict[str, Any]) -> None:
        with np.errstate(all="ignore"):
            self.steps, self.state = saved["steps"], checkpoint.unpack(self.task, saved["state"])

    def on_train_batch_end(self, *_: Any) -> None:
        # Lightning's ModelCheckpoint ignores its time interval under manual optimisation.
        if self.checkpoint and self.trainer.strategy.broadcast(time.monotonic() >= self._due):
            self.trainer.save_checkpoint(self.checkpoint, weights_only=False)
            self._due = time.monotonic() + CHECKPOINT_SECONDS


class Checkpoints(TorchCheckpointIO):
    """Keeps the checkpoint in `folder` whole, and lets only the fit that wrote it resume from it.

    Args:
        identity: What must not have changed, as text, by the name that a refusal gives it.
    """

    def __init__(self, folder: Path, identity: Mapping[str, str]):
        self.path, self.identity = folder / CHECKPOINT, dict(identity)

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        checkpoint = apply_to_collection(checkpoint, np.generic, np.generic.item)  # NumPy's numbers would not load
        torch.save({**checkpoint, "identity": self.identity}, buffer)
        write_whole(self.path.parent, {CHECKPOINT: buffer.getvalue()})

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
            changed = [name for name, value in self.identity.items() if checkpoint["identity"][name] != value]
        except Exception as error:  # torch refuses a damaged file with errors of many types
            raise InputError(f"{self.path} is damaged or is not a checkpoint. Remove it to start afresh.") from error
        if changed:
            raise InputError(
                f"{self.path.parent} holds an interrupted run with other {' and '.join(changed)}. "
                "Repeat that run to resume it, or choose another folder."
            )
        return checkpoint


def train(
    task: Task,
    recipe: Recipe,
    *,
    checkpoints: Checkpoints | None,
    callbacks: Sequence[Callback],
    options: Mapping[str, Any],
) -> Fitter:
    """Take a `recipe` to its end, from its checkpoint if there is one.

    Args:
        options: For Lightning's `Trainer`, such as `accelerator`, `devices` and `strategy`.
    """
    with _quiet():
        trainer = _trainer(checkpoints, callbacks, options)
        path = checkpoints.path.absolute() if checkpoints else None
        resume = path if path and path.exists() else None
        fitter = Fitter(task, recipe, path)
        try:
            trainer.fit(fitter, train_dataloaders=itertools.count(), ckpt_path=resume)
        # Lightning leaves with status 0 on SIGTERM, and turns Ctrl-C into an exit.
        except SIGTERMException:
            raise SystemExit(143) from None
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    if fitter.share < 1:
        raise FitError("Training was stopped before its end, so there is no result. Lift the trainer's limit.")
    return fitter


def _trainer(checkpoints: Checkpoints | None, callbacks: Sequence[Callback], options: Mapping[str, Any]) -> Trainer:
    settings = {**_DEFAULTS, **options}
    plugins = list(settings.pop("plugins", ()))
    if is_one_process(settings):
        # Inside a Slurm allocation, Lightning would otherwise take one fit for a part of a distributed one.
        plugins.append(LightningEnvironment())
    elif SLURMEnvironment.detect() and not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins.append(SLURMEnvironment(auto_requeue=False))
    # Inside Slurm, Lightning resumes from any hpc_ckpt_*.ckpt in its root folder, whoever wrote it.
    settings.setdefault("default_root_dir", (checkpoints.path.parent if checkpoints else Path("outputs")) / "lightning")
    if checkpoints:
        plugins.append(checkpoints)
    try:
        trainer = Trainer(callbacks=list(callbacks), plugins=plugins, **settings)
    except Exception as error:  # Lightning refuses options with errors of many types
        raise InputError(f"The trainer options {dict(options)} cannot be used: {str(error).splitlines()[0]}") from error
    if isinstance(trainer.accelerator, MPSAccelerator):
        raise InputError("An Apple GPU has no double precision, which training needs. Use accelerator='cpu'.")
    return trainer


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's banners, or its warnings, which are about data loaders."""
    logs = {log: log.level for log in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    try:
        for log in logs:
            log.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"lightning\.")
            yield
    finally:
        for log, level in logs.items():
            log.setLevel(level)
