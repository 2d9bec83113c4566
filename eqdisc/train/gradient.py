"""Gradient descent on the soft Hausdorff distance, through torchdiffeq rollouts."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, distributed, nn

from eqdisc.data.starts import points
from eqdisc.distance.soft import soft_hausdorff
from eqdisc.errors import FitError, InputError
from eqdisc.estimate.problem import Estimate
from eqdisc.estimate.windows import Windows
from eqdisc.fields.field import Field
from eqdisc.solve.rollout import roll_out
from eqdisc.train.network.class_penalty import class_penalty
from eqdisc.train.task import Task


class Rollouts:
    """The torch side of training: the weights, the starts of the windows, and their optimiser."""

    def __init__(self, task: Task, estimate: Estimate, recipe: Any, saved: dict[str, Any] | None):
        self.task, self.first, self.recipe = task, estimate, recipe
        problem, field, x = estimate
        self.penalty = class_penalty(field, task.stated)
        self.windows = windows = Windows.short(problem, length=10**9 if recipe.starts is not None else 32)
        x0, movable = x[windows.nodes[:, 0]], np.isnan(problem.pinned[windows.rows[:, 0]])
        if recipe.starts is not None:
            x0 = points(recipe.starts)
            uneven = np.ptp(windows.h, axis=0).max() > 1e-9 * windows.h.max()
            if x0.shape[1] != x.shape[1] or task.signature.inputs or uneven:
                raise InputError(f"starts needs {x.shape[1]} columns, no inputs, and runs that share their times.")
            movable = np.ones_like(x0)
        units = getattr(field, "width", len(field.parameters))
        self.batch = min(recipe.batch, 30_000_000 // (4 * windows.h.shape[1] * (units + 4 * x.shape[1])) + 1)
        # Adam moves everything at one pace, so each quantity is measured in its own size.
        unit = np.abs(field.parameters) if field.prior() is None else np.ones_like(field.parameters)
        tensor = partial(torch.tensor, device=task.device)
        self.h, self.context, self.limit, self.columns = map(
            tensor, (windows.h, windows.context, windows.limit, windows.columns)
        )
        self.data, self.scale, self.origin, self.unit, self.movable = map(
            tensor, (windows.y / problem.scale, problem.scale, field.parameters, unit, movable)
        )
        self.shift, self.starts = nn.Parameter(torch.zeros_like(self.origin)), nn.Parameter(tensor(x0 / problem.scale))
        self.optimizer = torch.optim.Adam(
            [{"params": [self.shift], "pace": 1.0}, {"params": [self.starts], "pace": 0.1}]
        )
        if saved:
            saved = apply_to_collection(saved, np.ndarray, tensor)
            self.shift.data, self.starts.data = saved["shift"], saved["starts"]
            self.optimizer.load_state_dict(saved["optimizer"])

    def state_dict(self) -> dict[str, Any]:
        return {"shift": self.shift.data, "starts": self.starts.data, "optimizer": self.optimizer.state_dict()}

    def step(self, done: int) -> None:
        recipe = self.recipe
        for group in self.optimizer.param_groups:
            group["lr"] = group["pace"] * recipe.lr * (0.505 + 0.495 * math.cos(math.pi * done / recipe.steps))
        loss = self._loss(done)
        self.optimizer.zero_grad()
        loss.backward()
        assert self.starts.grad is not None and self.shift.grad is not None
        for gradient in (self.shift.grad, self.starts.grad) if distributed.is_initialized() else ():
            distributed.all_reduce(gradient)
        if not torch.isfinite(loss + nn.utils.clip_grad_norm_([self.shift, self.starts], 1.0)):
            raise FitError(f"Training diverged at step {done + 1}. Lower lr, or use the default training.")
        self.starts.grad *= self.movable
        self.optimizer.step()
        field: Any = self._field()
        if self.penalty or field.prior() is None:
            allowed = self.penalty.nearly_within(field) if self.penalty else self.task.constrain(field.clipped())
            self.shift.data = (self.origin.new_tensor(allowed.parameters) - self.origin) / self.unit.clamp_min(1e-300)

    def _loss(self, done: int) -> Tensor:
        recipe, device, paired = self.recipe, self.origin.device, self.recipe.starts is None
        chosen = torch.arange(len(self.starts), device=device)
        if paired and len(chosen) > self.batch:
            rng = np.random.default_rng([self.task.seed, done])
            chosen = torch.as_tensor(rng.choice(len(chosen), self.batch, replace=False), device=device)
        # Each process rolls out its share; the loss is over all the curves, since a maximum does not split.
        rank, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
        share = -(-len(chosen) // world)
        mine = chosen[(rank * share + torch.arange(share, device=device)) % len(chosen)]
        times, parameters = mine * paired, self.origin + self.unit * self.shift
        x = roll_out(
            lambda z: self.first.field.tensor_rates(z, parameters),
            self.starts[mine] * self.scale, self.h[times], self.context[times], limit=self.limit,
        ).x  # fmt: skip
        x = torch.take_along_dim(x, self.columns[times][:, :, None], dim=1) / self.scale
        if world > 1:
            parts = [torch.empty_like(x) for _ in range(world)]
            distributed.all_gather(parts, x.detach().contiguous())
            x = torch.cat([*parts[:rank], x, *parts[rank + 1 :]])[: len(chosen)]
        data = self.data[chosen] if paired else self.data
        return soft_hausdorff(x, data, p=recipe.p, q=recipe.q, order=self.task.signature.order)

    def _field(self) -> Field:
        return self.first.field.with_parameters((self.origin + self.unit * self.shift).detach().cpu().numpy())

    @property
    def estimate(self) -> Estimate:
        x = self.first.x.copy()
        if self.recipe.starts is None:
            x[self.windows.nodes[:, 0]] = (self.starts * self.scale).detach().cpu().numpy()
        return Estimate(self.first.problem, self._field(), x)
