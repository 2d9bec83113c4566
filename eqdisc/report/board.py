"""TensorBoard curves through training."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.budget import assess
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.field import Field
from eqdisc.fields.library import with_plain_names
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import TEXT, printable, written
from eqdisc.report.errors import Truth, held_out_error
from eqdisc.report.page import flattened
from eqdisc.report.plots import style
from eqdisc.report.portraits import phase_portrait
from eqdisc.theory.budget import Budget
from eqdisc.train.module import Fitter

_BUDGET = ("E_sampling", "E_num", "E_meas", "E_train", "E_total", "bound")
_ENTRIES, _PORTRAITS = 30, 2  # the most in one run, besides the last
_LARGEST = float(np.finfo(np.float32).max)


class Board(Callback):
    """Writes a run's curves, portraits and equations to `folder`. docs/results.md lists the tags.

    Args:
        settings: The hyperparameters, as plain data.
        truth: The true equations, as {state: text}, where they are known.
        region: Points (n, dim) on which the budget and the true error are taken; by default those of the data.
    """

    _module: Fitter

    def __init__(
        self,
        folder: str | Path,
        settings: Mapping[str, Any],
        *,
        truth: Mapping[str, str] | None = None,
        region: Array | None = None,
    ):
        self._folder, self._settings, self._equations, self._region = folder, settings, truth, region
        self._writer: SummaryWriter | None = None
        self._truth: Truth | None = None
        self._scalars: dict[str, float] = {}
        self._shown: Estimate | None = None
        self._step, self._entries, self._portraits = 0, -1, -1

    def on_train_start(self, trainer: Trainer, module: Fitter) -> None:  # type: ignore[override]
        if trainer.is_global_zero:
            self._writer, self._module, self._step = SummaryWriter(str(self._folder)), module, trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: Fitter, *_: Any) -> None:  # type: ignore[override]
        self._step, share = trainer.global_step, module.share
        if self._writer and share < 1 and int(share * _ENTRIES) > self._entries:
            self._entries = int(share * _ENTRIES)
            self._measure(portrait=int(share * _PORTRAITS) > self._portraits)
            self._portraits = int(share * _PORTRAITS)
            self._write()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._writer:  # a spawned process ends here
            self._writer.flush()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.close()

    def finish(self, result: FittedModel, module: Fitter) -> dict[str, float]:
        """Write the last point of every curve, the result and the hyperparameters. Returns those last points."""
        self._writer = self._writer or SummaryWriter(str(self._folder))
        self._module, self._step = module, module.steps
        with np.errstate(all="ignore"):
            self._measure(portrait=True)
        self._scalars |= _budget(result.budget)
        self._write()
        self._writer.add_text("result", _verbatim(repr(result).splitlines()), self._step)
        settings = {
            printable(name): value if isinstance(value, bool | int | float) else printable(str(value))
            for name, value in flattened({**self._settings, "verdict": result.verdict})
        }
        # add_hparams would open a second run in a folder of its own.
        events: Any = self._writer.file_writer
        for entry in hparams(settings, self._scalars):
            events.add_summary(entry)
        self.close()
        return self._scalars

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _measure(self, *, portrait: bool) -> None:
        assert self._writer
        estimate, last = self._module.state.estimate, self._shown
        # Many steps of the default recipe find nothing to change.
        if last is None or last.field is not estimate.field or last.problem is not estimate.problem:
            self._shown, self._assessment = estimate, assess(self._module.task, estimate, self._region)
            self._scalars = _budget(self._assessment.budget) | {
                "train/loss": self._assessment.loss(),
                "train/hausdorff": self._assessment.distance,
                "error/held_out": held_out_error(estimate),
                **self._true_errors(estimate),
            }
            self._describe(estimate.field)
        if portrait:
            with style():
                figure, curves = Figure(dpi=80), self._assessment.model
                phase_portrait(
                    figure,
                    estimate.field,
                    estimate.points(thresholds.COVER_POINTS),
                    list(curves[:: 1 + len(curves) // 24]),
                    most=1,
                )
                canvas = FigureCanvasAgg(figure)
                canvas.draw()
            self._writer.add_image(
                "phase_portrait", np.asarray(canvas.buffer_rgba())[..., :3], self._step, dataformats="HWC"
            )

    def _true_errors(self, estimate: Estimate) -> dict[str, float]:
        if self._equations is None:
            return {}
        if self._truth is None:
            signature, samples = estimate.field.signature, self._module.task.samples
            points = (
                estimate.points(thresholds.COVER_POINTS)
                if self._region is None
                else signature.points(self._region, t=samples.t[0])
            )
            self._truth = Truth(self._equations, signature, points, samples.step * (samples.longest - 1))
        field = estimate.field
        return {"error/field": self._truth.field_error(field), "error/fresh_starts": self._truth.forecast_error(field)}

    def _describe(self, field: Field) -> None:
        assert self._writer
        if isinstance(field, SymbolicField):
            lines = [str(equation) for equation in written(with_plain_names(field), TEXT)]
            self._writer.add_text("equations", _verbatim([f"After '{self._module.stage}':", *lines]), self._step)

    def _write(self) -> None:
        assert self._writer
        for tag, value in self._scalars.items():
            if not math.isnan(value):
                self._writer.add_scalar(tag, value if value < _LARGEST else math.inf, self._step)


def _budget(budget: Budget) -> dict[str, float]:
    return {f"budget/{name}": getattr(budget, name) for name in _BUDGET}


def _verbatim(lines: list[str]) -> str:
    """An indented block, which Markdown leaves as it is."""
    return "\n".join(f"    {line}" for line in lines)
