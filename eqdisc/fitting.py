"""`fit`: the one path from trajectories to a result, for Python calls, commands and sweeps alike."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback
from threadpoolctl import ThreadpoolController

from eqdisc import options
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.diagnose.assemble import assemble
from eqdisc.errors import InputError
from eqdisc.fields.base import Model
from eqdisc.fitted.storage import files, plain
from eqdisc.folders import ARRAYS, METRICS, REPORT, claimed, leads, write_whole
from eqdisc.models.sindy import Sindy
from eqdisc.report.progress import ProgressBar
from eqdisc.result import Result
from eqdisc.train.module import Checkpoints, Fitter, train
from eqdisc.train.shooting import Shooting
from eqdisc.train.state import Recipe
from eqdisc.train.task import Stated, Task

# NumPy and SciPy each bring a BLAS. On a fit's small matrices, their waiting threads take the cores from each other.
_BLAS = ThreadpoolController().select(user_api="blas")


def fit(
    data: Trajectories,
    model: Model | None = None,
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
    trainer: Mapping[str, Any] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    attachments: Mapping[str, str] | None = None,
) -> Result:
    """Find the differential equation behind `data`.

    Args:
        model: `Sindy()` by default; or `ReluMLP()`, `Linear()` or `Formula(...)`.
        out: A folder for the result, its report and TensorBoard's curves. Nothing is written without one. An
            interrupted run resumes from its folder.
        training: `Shooting()` by default, or `Adam()`.
        noise: "auto" fits a noise model; "equal" is unweighted least squares in the data's units.
        lipschitz, offset, noise_bound, curvature: What is known of the truth: its Lipschitz constant L, K ≥ ‖f(0)‖,
            the largest norm of a sample's error, and the Lipschitz constant of its Jacobian. What is not stated
            is estimated. A network or a linear model is held to L and K.
        region: Points (n, dim) at which the error budget is to hold; by default those that the data cover.
        truth: The true equations, as {state: text}, where they are known. TensorBoard then shows the field's error.
        trainer: Options for Lightning's `Trainer`, such as `accelerator` and `devices`.
        callbacks: Lightning callbacks.
        progress: Whether a long fit shows a bar, in a terminal or a notebook.
        attachments: Texts to save in `out` together with the result, by file name.
    """
    model, training = Sindy() if model is None else model, Shooting() if training is None else training
    for name, value, kind, example in (
        ("data", data, Trajectories, "eqdisc.read(path) or eqdisc.Trajectories(t, x)"),
        ("model", model, Model, "eqdisc.Sindy()"),
        ("training", training, Recipe, "eqdisc.Adam()"),
    ):
        if not isinstance(value, kind):
            raise InputError(f"{name} is of type {type(value).__name__}. Give something like {example}.")
    options.check_whole("seed", seed, 0, 2**63 - 1)
    options.check_among("noise", [noise], ("auto", "equal"), "a way to weigh residuals")
    stated = Stated(lipschitz, offset, noise_bound, curvature)
    task = Task(data, model, seed=seed, weighted=noise == "auto", stated=stated)
    settings = {
        "model": _described(model),
        "training": _described(training),
        "seed": seed,
        "noise": noise,
        **vars(stated),
    }

    def trained(checkpoints: Checkpoints | None, *more: Callback) -> tuple[Result, Fitter]:
        bar = [ProgressBar()] if progress else []
        fitter = train(
            task, training, checkpoints=checkpoints, callbacks=[*callbacks, *more, *bar], options=trainer or {}
        )
        with np.errstate(all="ignore"):
            model = assemble(task, fitter.state, region, settings)
        return Result(**{entry.name: getattr(model, entry.name) for entry in fields(model)}), fitter

    with _threads(model, training):
        if out is None:
            return trained(None)[0]

        from eqdisc.report.board import Board
        from eqdisc.report.page import page

        folder = Path(out)
        checkpoints = Checkpoints(folder, _identity(data, settings))
        board = Board(folder, plain(settings), truth=truth, region=region)
        leader, texts = leads(trainer or {}), dict(attachments or {})
        with claimed(folder, ARRAYS, METRICS, REPORT, *texts) if leader else nullcontext(), closing(board):
            result, fitter = trained(checkpoints, board)
            if leader:
                texts |= {METRICS: json.dumps(plain(board.finish(result, fitter)), indent=1), REPORT: page(result)}
                write_whole(
                    folder, {name: text.encode(errors="replace") for name, text in texts.items()} | files(result)
                )
                checkpoints.path.unlink(missing_ok=True)
        return result


@contextmanager
def _threads(model: Model, training: Recipe) -> Iterator[None]:
    """One thread, but for torch where its tensors may be large: under Adam, and in a network of a given width."""
    before = torch.get_num_threads()
    large = not isinstance(training, Shooting) or getattr(model, "width", None)
    torch.set_num_threads(before if large else 1)
    try:
        with _BLAS.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)


def _identity(data: Trajectories, settings: Mapping[str, Any]) -> dict[str, str]:
    digest = hashlib.sha256(repr((data.names, data.input_names, data.labels, data.time_name, data.between)).encode())
    for array in (*data.t, *data.x, *data.u):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return {"data": digest.hexdigest(), "settings": json.dumps(plain(settings))}


def _described(value: Any) -> Any:
    if not isinstance(value, Model | Recipe):
        return value
    return {"name": type(value).__name__, **{name: _described(option) for name, option in vars(value).items()}}
