"""TensorBoard curves through training."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from eqdisc import thresholds
from eqdisc.fields.field import Field
from eqdisc.fields.library import with_plain_names
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import TEXT, printable, written
from eqdisc.fitted.storage import plain
from eqdisc.report.metrics import budget_terms
from eqdisc.report.page import flattened
from eqdisc.report.plots import style
from eqdisc.report.portraits import phase_portrait
from eqdisc.train.state import State

_PORTRAITS = 2  # the most in one run, besides the last


class Board(Logger, Callback):
    """Writes what a `FieldModule` logs to `folder`, with portraits of the field and its equations.

    Args:
        hyperparameters: Columns for HParams besides the module's own, as plain data.
    """

    name, version = "eqdisc", 0

    def __init__(self, folder: Path, hyperparameters: Mapping[str, Any]):
        super().__init__()
        self._folder, self._given = folder, dict(hyperparameters)
        self._writer: SummaryWriter | None = None
        self._described: Field | None = None
        self._portraits = -1

    @property
    def writer(self) -> SummaryWriter:
        self._writer = self._writer or SummaryWriter(str(self._folder))
        return self._writer

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """They are written at the end, with the verdict."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        for tag, value in metrics.items():
            if tag != "epoch" and not math.isnan(value):
                self.writer.add_scalar(tag, value, step)

    @rank_zero_only
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if int(module.share * _PORTRAITS) > self._portraits and module.share < 1:
            self._portraits = int(module.share * _PORTRAITS)
            self._portray(module, module.state)
        field = module.state.estimate.field
        if isinstance(field, SymbolicField) and field is not self._described and module.state.repeats % 100 == 0:
            self._described, lines = field, [str(equation) for equation in written(with_plain_names(field), TEXT)]
            self.writer.add_text("equations", _verbatim([f"After '{module.stage}':", *lines]), module.steps)

    def finalize(self, status: str) -> None:
        self.close()

    def finish(self, module: Any, state: State, result: FittedModel) -> dict[str, float]:
        """Write the last point of every curve, the result and the hyperparameters. Returns those last points."""
        scalars = module.metrics.of(state) | budget_terms(result.budget, result.distance)
        self.log_metrics(scalars, module.steps)
        self._portray(module, state)
        self.writer.add_text("result", _verbatim(repr(result).splitlines()), module.steps)
        settings = {
            printable(name): value if isinstance(value, bool | int | float) else printable(str(value))
            for name, value in (
                *flattened(plain(module.settings)),
                *flattened(self._given),
                ("verdict", result.verdict),
            )
        }
        # With a list of columns, TensorBoard would show one run's for all. Without, it shows those of every run.
        events: Any = self.writer.file_writer
        for entry in hparams(settings, scalars)[1:]:
            events.add_summary(entry)
        self.close()
        return scalars

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _portray(self, module: Any, state: State) -> None:
        module.metrics.of(state)
        with style():
            figure, curves, estimate = Figure(dpi=80), module.metrics.assessment.model, state.estimate
            shown = list(curves[:: 1 + len(curves) // 24])
            phase_portrait(figure, estimate.field, estimate.points(thresholds.COVER_POINTS), shown, most=1)
            canvas = FigureCanvasAgg(figure)
            canvas.draw()
        self.writer.add_image(
            "phase_portrait", np.asarray(canvas.buffer_rgba())[..., :3], module.steps, dataformats="HWC"
        )


def _verbatim(lines: list[str]) -> str:
    """An indented block, which Markdown leaves as it is."""
    return "\n".join(f"    {line}" for line in lines)
