"""The plain recipe: Adam on the soft Hausdorff loss, through torchdiffeq rollouts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.optim import Optimizer

from eqdisc.data.starts import points
from eqdisc.distance.soft import soft_hausdorff
from eqdisc.errors import FitError, InputError
from eqdisc.fields import options
from eqdisc.fields.network_field import NetworkField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.solve.rollout import roll_out
from eqdisc.train import stages
from eqdisc.train.gauss_newton import refine
from eqdisc.train.inexact import judge
from eqdisc.train.network.fence import fence_of
from eqdisc.train.network.opening import network_of, untrained
from eqdisc.train.network.stretches import fitted
from eqdisc.train.polish import PARTNER_POWER
from eqdisc.train.recipe import Outcome, Recipe, Run, Snapshot
from eqdisc.train.task import Task
from eqdisc.train.windows import Windows

_START_RATE = 0.1  # of the learning rate, for the starts: they begin near their goal
_KEPT = 30_000_000  # values of hidden units in one step, which its gradient needs
_WIDTH = 128  # of a network whose width is not given


@dataclass(frozen=True, kw_only=True)
class Adam(Recipe):
    """Gradient descent through rollouts. A network begins from random weights, an equation from the start stage.

    Attributes:
        lr: The first learning rate, which decays along a cosine.
        p, q: The exponents of the soft maximum and the soft minimum.
        batch: The most windows in one step. A very wide network gets fewer.
        starts: The model's initial-value set, (n, dim), if it is not to be the data's. It may differ from that in
            number and order, and is refined with the field. All runs must then share their times.
    """

    steps: int = 1000
    lr: float = 0.01
    p: float = 2.0
    q: float = PARTNER_POWER
    batch: int = 512
    starts: ArrayLike | None = None

    def __post_init__(self) -> None:
        options.check_whole("steps", self.steps, 1, 10**8)
        options.check_whole("batch", self.batch, 1, 10**8)
        for name, least in (("lr", 0), ("p", 1), ("q", 1)):
            options.check_number(name, getattr(self, name), least)

    def begin(self, task: Task) -> Run:
        return _AdamRun(task, self)


class _AdamRun(Run):
    h: Tensor
    context: Tensor
    limit: Tensor
    columns: Tensor
    data: Tensor
    scale: Tensor
    origin: Tensor
    unit: Tensor
    movable: Tensor

    def __init__(self, task: Task, recipe: Adam):
        super().__init__(task)
        self.recipe, self.done = recipe, 0
        if model := network_of(task):
            model = replace(model, width=model.width or _WIDTH)
            self.first, self.library = untrained(task, model, len(task.samples)), None
        else:
            self.first, self.library = stages.first_snapshot(task)
        problem, field, x = self.first
        self.fence = fence_of(field, task.stated)
        self.windows = windows = Windows.short(problem, length=10**9 if recipe.starts is not None else 32)
        x0 = x[windows.nodes[:, 0]]
        movable = np.isnan(problem.pinned[windows.rows[:, 0]])
        if recipe.starts is not None:
            x0 = points(recipe.starts)
            if (
                x0.shape[1] != x.shape[1]
                or task.signature.inputs
                or np.ptp(windows.h, axis=0).max() > 1e-9 * windows.h.max()
            ):
                raise InputError(f"starts needs {x.shape[1]} columns, no inputs, and runs that share their times.")
            movable = np.ones_like(x0)
        units = field.width if isinstance(field, NetworkField) else len(field.parameters)
        self.batch = min(recipe.batch, _KEPT // (4 * windows.h.shape[1] * (units + 4 * x.shape[1])) + 1)
        # Adam moves everything at one pace, so each quantity is measured in its own size.
        unit = np.abs(field.parameters) if isinstance(field, SymbolicField) else np.ones_like(field.parameters)
        fixed = {
            "h": windows.h, "context": windows.context, "limit": windows.limit, "columns": windows.columns,
            "data": windows.y / problem.scale, "scale": problem.scale, "origin": field.parameters, "unit": unit,
            "movable": movable,
        }  # fmt: skip
        for name, array in fixed.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.shift = nn.Parameter(torch.zeros_like(self.origin))
        self.starts = nn.Parameter(torch.tensor(x0 / problem.scale))

    def optimizer(self) -> Optimizer:
        return torch.optim.Adam([{"params": [self.shift], "pace": 1.0}, {"params": [self.starts], "pace": _START_RATE}])

    def step(self, module: LightningModule) -> None:
        recipe, optimizer = self.recipe, module.optimizers()
        assert isinstance(optimizer, Optimizer)
        for group in optimizer.param_groups:
            group["lr"] = group["pace"] * recipe.lr * (0.505 + 0.495 * math.cos(math.pi * self.done / recipe.steps))
        loss = self._loss(module)
        optimizer.zero_grad()
        module.manual_backward(loss)
        if not torch.isfinite(loss + nn.utils.clip_grad_norm_(self.parameters(), 1.0)):
            raise FitError(f"Training diverged at step {self.done + 1}. Lower lr, or use the default training.")
        assert self.starts.grad is not None
        self.starts.grad *= self.movable
        optimizer.step()
        self._keep_within_limits()
        self.set_extra_state(self.done + 1)

    def _loss(self, module: LightningModule) -> Tensor:
        recipe, device, paired = self.recipe, self.origin.device, self.recipe.starts is None
        chosen = torch.arange(len(self.starts), device=device)
        if paired and len(chosen) > self.batch:
            rng = np.random.default_rng([self.task.seed, self.done])
            chosen = torch.as_tensor(rng.choice(len(chosen), self.batch, replace=False), device=device)
        # Each process rolls out its share; the loss is over all the curves, since a maximum does not split.
        world = module.trainer.world_size
        share = -(-len(chosen) // world)
        mine = chosen[(module.global_rank * share + torch.arange(share, device=device)) % len(chosen)]
        times, parameters = mine * paired, self.origin + self.unit * self.shift
        x = roll_out(
            lambda z: self.first.field.tensor_rates(z, parameters),
            self.starts[mine] * self.scale, self.h[times], self.context[times], limit=self.limit,
        ).x  # fmt: skip
        x = torch.take_along_dim(x, self.columns[times][:, :, None], dim=1) / self.scale
        if world > 1:
            gathered: Any = module.all_gather(x, sync_grads=True)
            x = gathered.flatten(0, 1)[: len(chosen)]
        data = self.data[chosen] if paired else self.data
        return soft_hausdorff(x, data, p=recipe.p, q=recipe.q, order=self.task.signature.order)

    def _keep_within_limits(self) -> None:
        """Hold the field to its bounds, its signs and its class."""
        if isinstance(self.first.field, NetworkField) and not self.fence:
            return
        field = self._field()
        allowed = self.fence.nearly_within(field) if self.fence else self.task.constrain(field.clipped())
        if allowed is not field:
            self.shift.data = (self.origin.new_tensor(allowed.parameters) - self.origin) / self.unit.clamp_min(1e-300)

    def _field(self) -> Any:
        return self.first.field.with_parameters((self.origin + self.unit * self.shift).detach().cpu().numpy())

    def get_extra_state(self) -> int:
        return self.done

    def set_extra_state(self, state: int) -> None:
        self.done, self.stage, self.share = state, "adam", state / self.recipe.steps

    def snapshot(self) -> Snapshot:
        x = self.first.x.copy()
        if self.recipe.starts is None:
            x[self.windows.nodes[:, 0]] = (self.starts * self.scale).detach().cpu().numpy()
        return Snapshot(self.first.problem, self._field(), x)

    def outcome(self) -> Outcome:
        problem, field, x = self.snapshot()
        problem = replace(problem, slack=0.3)
        if isinstance(field, NetworkField):
            held = fitted(problem, self.task.constrain(field), x)
            return Outcome(held.settled().settled(), power=self.recipe.p)
        fit = refine(problem, field, x, free=False)
        if fit is None:
            raise FitError("The trained field is not finite on the data. Lower lr, or use the default training.")
        return Outcome(judge(self.task, fit), self.library, power=self.recipe.p)
