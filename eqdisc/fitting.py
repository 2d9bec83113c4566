"""`fit`: the one path from trajectories to a result, for Python calls, commands and sweeps alike."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning import Callback

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.fields.base import Model
from eqdisc.fitted.forecast import Forecast
from eqdisc.fitted.storage import files, plain
from eqdisc.folders import ARRAYS, METRICS, REPORT, claimed, leads, write_whole
from eqdisc.models.module import Network
from eqdisc.modules import FieldModule, TrajectoryData
from eqdisc.report.board import Board
from eqdisc.report.progress import ProgressBar
from eqdisc.result import Result
from eqdisc.train.state import Recipe
from eqdisc.train.trainer import Checkpoints, train
lazy from eqdisc.options import check_number
lazy from eqdisc.report.page import page


def fit(
    data: Trajectories,
    model: Model | torch.nn.Module | None = None,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    training: Recipe | None = None,
    noise: str = "auto",
    lipschitz: float | None = None,
    offset: float | None = None,
    noise_bound: float | None = None,
    curvature: float | None = None,
    region: Array | None = None,
    truth: Mapping[str, str] | None = None,
    max_time: float | None = None,
    trainer: Mapping[str, Any] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    attachments: Mapping[str, str] | None = None,
    hyperparameters: Mapping[str, Any] | None = None,
    validation: Callable[[Result], Forecast | None] | None = None,
) -> Result:
    """Find the differential equation behind `data`.

    Args:
        model: `Sindy()` by default; or `ReluMLP()`, `Linear()`, `Formula(...)` or a torch module, which is copied.
        out: A folder for the result, its report and TensorBoard's curves. Nothing is written without one. An
            interrupted run resumes from its folder.
        training: `Shooting()` by default, or `Adam()`.
        noise: "auto" fits a noise model; "equal" is unweighted least squares in the data's units.
        lipschitz, offset, noise_bound, curvature: What is known of the truth: its Lipschitz constant L, K ≥ ‖f(0)‖,
            the largest norm of a sample's error, and the Lipschitz constant of its Jacobian. What is not stated
            is estimated. A network or a linear model is held to L and K.
        region: Points (n, dim) at which the error budget is to hold; by default those that the data cover.
        truth: The true equations, as {state: text}, where they are known. TensorBoard then shows the field's error.
        max_time: The seconds after which training takes no further step. The result is its best so far, and says so.
        trainer: Options for Lightning's `Trainer`, such as `accelerator` and `logger`.
        callbacks: Lightning callbacks.
        progress: Whether a long fit shows a bar, in a terminal or a notebook.
        attachments: Texts to save in `out` together with the result, by file name.
        hyperparameters: More columns for TensorBoard's HParams.
        validation: Gives the result's forecast of other data, for the report and the metrics in `out`.
    """
    model = deepcopy(model) if _holds_module(model) else model
    module = FieldModule(
        model, training=training, seed=seed, noise=noise, lipschitz=lipschitz, offset=offset,
        noise_bound=noise_bound, curvature=curvature, region=region, truth=truth,
    )  # fmt: skip
    trajectories, settings = TrajectoryData(data), dict(trainer or {})
    if max_time is not None:
        check_number("max_time", max_time, 0)
        settings["max_time"] = timedelta(seconds=min(max_time, 1e9))
    module.chooses_precision, callbacks = "precision" not in settings, [*callbacks, *[ProgressBar()] * progress]

    with _threads(module):
        module.attach(trajectories)
        if out is None:
            train(module, trajectories, checkpoints=None, callbacks=callbacks, options=settings)
            return module.result

        folder, leader, texts = Path(out), leads(settings), dict(attachments or {})
        checkpoints = Checkpoints(folder, {"data": trajectories.digest, "settings": json.dumps(plain(module.settings))})
        board, loggers = Board(folder, plain(hyperparameters or {})), settings.get("logger") or []
        settings["logger"] = [
            board,
            *(loggers if isinstance(loggers, list | tuple) else [loggers] * (loggers is not True)),
        ]
        with claimed(folder, ARRAYS, METRICS, REPORT, *texts) if leader else nullcontext(), closing(board):
            train(module, trajectories, checkpoints=checkpoints, callbacks=[*callbacks, board], options=settings)
            state, result = module.outcome
            if leader:
                metrics, forecast = board.finish(module, state, result), None
                try:
                    forecast = validation(result) if validation else None
                finally:  # a forecast that is refused must not cost the fit
                    _save(folder, result, forecast, metrics, texts)
                    checkpoints.path.unlink(missing_ok=True)
        return result


def _save(
    folder: Path, result: Result, forecast: Forecast | None, metrics: dict[str, float], texts: dict[str, str]
) -> None:
    errors = {f"validation/{name}": error for name, error in forecast.error.items()} if forecast else {}
    texts = texts | {METRICS: json.dumps(plain(metrics | errors), indent=1), REPORT: page(result, forecast)}
    write_whole(folder, {name: text.encode(errors="replace") for name, text in texts.items()} | files(result))


def _holds_module(model: Any) -> bool:
    return isinstance(getattr(model, "remainder", None) or model, torch.nn.Module | Network)


@contextmanager
def _threads(module: FieldModule) -> Iterator[None]:
    """One thread for torch, unless the network is large. On small tensors, more threads only wait."""
    before, own = torch.get_num_threads(), module.hardware.module
    weights = sum(weights.numel() for weights in own.parameters()) if own is not None else 0
    large = weights > 20_000 or (getattr(module.model, "width", None) or 0) > 100
    torch.set_num_threads(before if large else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
