"""The one Lightning module, through which every fit runs."""

import itertools
import logging
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.optim import Optimizer

from eqdisc.errors import FitError, InputError
from eqdisc.train.recipe import Run

CHECKPOINT = "checkpoint.ckpt"
_CHECKPOINT_INTERVAL = timedelta(seconds=1)


class Fitter(LightningModule):
    """Steps through a `run` until it is done."""

    def __init__(self, run: Run):
        super().__init__()
        self.run, self.automatic_optimization = run, False

    def configure_optimizers(self) -> Optimizer:
        return self.run.optimizer()

    def training_step(self, batch: int) -> None:
        if self.run.share < 1:
            self.run.step(self)
        self.trainer.should_stop = self.run.share >= 1


def train(run: Run, *, folder: Path | None, callbacks: Sequence[Callback], options: Mapping[str, Any]) -> bool:
    """Take `run` to its end, keeping a checkpoint in `folder` and resuming from the one that is there.

    Args:
        options: For Lightning's `Trainer`, such as `accelerator`, `devices` and `strategy`.

    Returns:
        Whether this is the process that should write the results.
    """
    saving = [
        ModelCheckpoint(folder, Path(CHECKPOINT).stem, train_time_interval=_CHECKPOINT_INTERVAL, enable_version_counter=False)
    ] if folder else []  # fmt: skip
    settings: dict[str, Any] = {
        "accelerator": "cpu",
        "devices": 1,
        "max_epochs": -1,
        "logger": False,
        "enable_checkpointing": bool(saving),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
    }
    resume = folder / CHECKPOINT if folder and (folder / CHECKPOINT).exists() else None
    log = logging.getLogger("lightning.pytorch")
    level = log.level
    log.setLevel(logging.ERROR)
    # Trial fields overflow as a matter of course, and each is checked; Lightning's warnings are about data loaders.
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                trainer = Trainer(callbacks=[*callbacks, *saving], **{**settings, **options})
            except Exception as error:  # Lightning refuses options with errors of many types
                raise InputError(
                    f"The trainer options {dict(options)} cannot be used: {str(error).splitlines()[0]}"
                ) from error
            trainer.fit(Fitter(run), train_dataloaders=itertools.count(), ckpt_path=resume, weights_only=True)
    except SIGTERMException:
        raise SystemExit(143) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        log.setLevel(level)
    if run.share < 1:
        raise FitError("Training was stopped before its end, so there is no result. Run it again to resume.")
    return trainer.is_global_zero
