"""The default recipe: start, shoot and roll out, as steps of a Gauss-Newton optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import nn
from torch.optim import Optimizer

from eqdisc.fields import options
from eqdisc.train import checkpoint, stages
from eqdisc.train.recipe import Outcome, Recipe, Run, Snapshot
from eqdisc.train.stages import Progress
from eqdisc.train.task import Task


@dataclass(frozen=True, kw_only=True)
class Shooting(Recipe):
    """The three-stage default.

    Attributes:
        p: The exponent of the soft Hausdorff loss in the last stage. By default the residuals choose it.
    """

    p: float | None = None

    def __post_init__(self) -> None:
        if self.p is not None:
            options.check_number("p", self.p, 2)

    def begin(self, task: Task) -> Run:
        return _ShootingRun(task, self)


class GaussNewton(Optimizer):
    """Sets one vector of weights to the outcome of `solve`, which may change its length: terms come and go."""

    def __init__(self, weights: nn.Parameter, solve: Callable[[], np.ndarray]):
        super().__init__([weights], {})
        self._solve = solve

    def step(self, closure: Any = None) -> Any:
        if closure is not None:
            closure()
        weights = self.param_groups[0]["params"][0]
        weights.data = weights.new_tensor(self._solve())


class _ShootingRun(Run):
    def __init__(self, task: Task, recipe: Shooting):
        super().__init__()
        self.task, self.steps = task, stages.steps(task, recipe.p)
        self.done, self.progress = 0, Progress()
        self.weights = nn.Parameter(torch.zeros(1, dtype=torch.float64))

    def optimizer(self) -> Optimizer:
        return GaussNewton(self.weights, self._advance)

    def _advance(self) -> np.ndarray:
        self.stage, step = self.steps[self.done]
        self.progress = step(self.task, self.progress)
        self.done += 1
        self.share = self.done / len(self.steps)
        return self.progress.best.fit.field.parameters

    def step(self, module: LightningModule) -> None:
        optimizer: Any = module.optimizers()
        optimizer.step()

    def get_extra_state(self) -> dict[str, Any]:
        return {"done": self.done, "progress": checkpoint.pack(self.progress)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.done, self.progress = state["done"], checkpoint.unpack(self.task, state["progress"])
        self.share = self.done / len(self.steps)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        self.weights.data = torch.empty_like(state_dict[f"{prefix}weights"])
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def snapshot(self) -> Snapshot:
        fit = self.progress.best.fit
        return Snapshot(fit.problem, fit.field, fit.x)

    def outcome(self) -> Outcome:
        progress = self.progress
        return Outcome(progress.best.fit, progress.best.library, progress.alternatives, progress.power)
