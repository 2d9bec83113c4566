"""The `Trainer` that `fit` sets up, and the checkpoint that lets an interrupted fit resume."""

import atexit
import gc
import io
import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning_utilities import apply_to_collection

from eqdisc.errors import InputError
from eqdisc.folders import CHECKPOINT, is_one_process, write_whole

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
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
}


class Checkpoints(TorchCheckpointIO):
    """Keeps the checkpoint in `folder` whole, and lets only the fit that wrote it resume from it.

    Args:
        identity: What must not have changed, as text, by the name that a refusal gives it.
    """

    def __init__(self, folder: Path, identity: Mapping[str, str]):
        self.path, self.identity = folder / CHECKPOINT, dict(identity)

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path).absolute() != self.path.absolute():  # one that the user's own callback asks for
            return super().save_checkpoint(checkpoint, path, storage_options)
        buffer = io.BytesIO()
        checkpoint = apply_to_collection(checkpoint, np.generic, np.generic.item)  # NumPy's numbers would not load
        torch.save({**checkpoint, "identity": self.identity}, buffer)
        write_whole(self.path.parent, {CHECKPOINT: buffer.getvalue()})
        return None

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


class _EverySecond(Callback):
    def __init__(self, path: Path):
        self.path, self._due = path, time.monotonic() + CHECKPOINT_SECONDS

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Lightning's ModelCheckpoint ignores its time interval under manual optimisation.
        if trainer.strategy.broadcast(time.monotonic() >= self._due):
            trainer.save_checkpoint(self.path.absolute(), weights_only=False)
            self._due = time.monotonic() + CHECKPOINT_SECONDS


class _LeaveGroup(Callback):
    """Lightning leaves a group of CPU processes open, whose threads can abort Python as it exits."""

    def setup(self, *_: Any, **__: Any) -> None:
        atexit.register(self._leave)

    @staticmethod
    def _leave() -> None:
        gc.collect()  # the trainer's circles of references hold the group
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


def train(
    module: LightningModule,
    data: LightningDataModule,
    *,
    checkpoints: Checkpoints | None,
    callbacks: Sequence[Callback],
    options: Mapping[str, Any],
) -> None:
    """Train the `module`, from its checkpoint if there is one.

    Args:
        options: For Lightning's `Trainer`, such as `accelerator`, `devices` and `strategy`.
    """
    with _quiet():
        trainer = _trainer(checkpoints, callbacks, options)
        path = checkpoints.path.absolute() if checkpoints else None
        resume = path if path and path.exists() else None
        try:
            trainer.fit(module, data, ckpt_path=resume)
        # Lightning leaves with status 0 on SIGTERM, and turns Ctrl-C into an exit.
        except SIGTERMException:
            raise SystemExit(143) from None
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise


def _trainer(checkpoints: Checkpoints | None, callbacks: Sequence[Callback], options: Mapping[str, Any]) -> Trainer:
    settings = {**_DEFAULTS, **options}
    plugins, callbacks = list(settings.pop("plugins", ())), [*callbacks, *(settings.pop("callbacks", None) or ())]
    settings["enable_checkpointing"] |= any(isinstance(callback, Checkpoint) for callback in callbacks)
    if not any(getattr(callback, "monitor", None) for callback in callbacks):
        settings.setdefault("limit_val_batches", 0)
    if is_one_process(settings):
        # Inside a Slurm allocation, Lightning would otherwise take one fit for a part of a distributed one.
        plugins.append(LightningEnvironment())
    elif SLURMEnvironment.detect() and not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins.append(SLURMEnvironment(auto_requeue=False))
    # Inside Slurm, Lightning resumes from any hpc_ckpt_*.ckpt in its root folder, whoever wrote it.
    settings.setdefault("default_root_dir", (checkpoints.path.parent if checkpoints else Path("outputs")) / "lightning")
    if not is_one_process(settings):
        callbacks.append(_LeaveGroup())
    if checkpoints:
        plugins.append(checkpoints)
        callbacks.append(_EverySecond(checkpoints.path))
    try:
        trainer = Trainer(callbacks=list(callbacks), plugins=plugins, **settings)
    except Exception as error:  # Lightning refuses options with errors of many types
        raise InputError(f"The trainer options {dict(options)} cannot be used: {str(error).splitlines()[0]}") from error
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
