"""Gradient descent on a field's own torch parameters: on the weak form first, and then through rollouts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, distributed, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.field import Field
from eqdisc.fields.module import VectorField
from eqdisc.fields.torch_field import fill, trained
from eqdisc.train.class_penalty import class_penalty
from eqdisc.train.losses import HausdorffLoss, Rollouts, WeakLoss
from eqdisc.train.soap import Soap
from eqdisc.train.task import Task
from eqdisc.train.weak_form import Moments

_START_RATE = 0.05  # of a noise deviation, in one step
_SINGLE = 1e-5  # the least noise, as a share of a state's size, that single precision resolves with room to spare


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`weak` steps on the weak form and then `rolled` ones on the Hausdorff loss, under one optimiser and schedule.

    Attributes:
        scheduler: By default the learning rate rises briefly, holds, and falls to 0.
    """

    weak: int = 0
    rolled: int = 0
    optimizer: Callable[..., Optimizer] = Soap
    scheduler: Callable[[Optimizer], Any] | None = None
    rollouts: Rollouts = field(default_factory=Rollouts)

    @property
    def steps(self) -> int:
        return self.weak + self.rolled


class GradientDescent:
    """The module that is trained, and its optimiser.

    Args:
        moments: The weak form, for a plan with such steps.
        held: Whether each of the estimate's samples is left out of the rollouts.
        in_place: Whether to train the user's own module, if the field is one.
        saved: An earlier `state_dict`.
    """

    def __init__(
        self, task: Task, estimate: Estimate, plan: Plan, moments: Moments | None = None, *,
        held: Array | None = None, in_place: bool = True, saved: dict[str, Any] | None = None,
    ):  # fmt: skip
        self.task, self.plan, self.estimate, self.done, hardware = task, plan, estimate, 0, task.hardware
        field: Any = estimate.field
        self.module = VectorField(field, module=hardware.module if in_place else None)
        self.module.to(hardware.device, _precision(task, estimate)).eval()
        fill(self.module, field.parameters)
        self.weights = list(trained(self.module).values())
        self.optimizer: Any = plan.optimizer(self.weights)
        self.scheduler: Any = (plan.scheduler or partial(LambdaLR, lr_lambda=lambda done: _rate(done, plan.steps)))(
            self.optimizer
        )
        self._weak = WeakLoss(moments, field, self.weights[0]) if moments and plan.weak else None
        self._held = np.zeros(len(estimate.problem.samples), dtype=bool) if held is None else held
        self._rolled: HausdorffLoss | None = None
        self._penalty = class_penalty(field, task.stated)
        # An optimiser moves everything at one pace, so a formula's constants are each measured in their own size.
        self._unit = None if field.prior() else self.weights[0].new_tensor(np.abs(field.parameters))
        if saved:
            self._load(apply_to_collection(saved, np.ndarray, partial(torch.tensor, device=hardware.device)))

    def state_dict(self) -> dict[str, Any]:
        parts = {"optimizer": self.optimizer, "scheduler": self.scheduler} | (
            {"starts": self._starts} if self._rolled else {}
        )
        more = {"shifts": self._rolled.shifts.data} if self._rolled else {}
        return {
            "done": self.done,
            "unit": self._unit,
            **more,
            **{name: part.state_dict() for name, part in parts.items()},
        }

    def _load(self, saved: dict[str, Any]) -> None:
        self.done, self._unit = saved["done"], saved["unit"]
        self.optimizer.load_state_dict(saved["optimizer"])
        self.scheduler.load_state_dict(saved["scheduler"])
        if "shifts" in saved:
            self._hausdorff().shifts.data = saved["shifts"]
            self._starts.load_state_dict(saved["starts"])

    def _hausdorff(self) -> HausdorffLoss:
        if self._rolled is None:
            self._rolled = HausdorffLoss(self.estimate, self._held, self.plan.rollouts, self.weights[0])
            self._starts = torch.optim.Adam([self._rolled.shifts], lr=_START_RATE)
        return self._rolled

    def step(self) -> float:
        """Take one step, and return the loss before it."""
        loss_of = self._weak if self._weak and self.done < self.plan.weak else self._hausdorff()
        moving = [*self.weights, *([self._rolled.shifts] if self._rolled else [])]
        before, losses = None if self._unit is None else self.weights[0].detach().clone(), []

        def closure() -> Tensor:
            for weights in moving:
                weights.grad = None
            losses.append(loss_of(self.module, np.random.default_rng([self.task.seed, self.done])))
            losses[-1].backward()
            for weights in moving if self._rolled and distributed.is_initialized() else ():
                distributed.all_reduce(weights.grad) if weights.grad is not None else None
            nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
            return losses[-1].detach()

        try:
            with torch.enable_grad():
                self.optimizer.step(closure)
        except AssertionError as error:  # how torchdiffeq's adaptive methods give up
            raise FitError(
                f"The solver gave up at step {self.done + 1} ({error}). Loosen rtol, or use solver='rk4'."
            ) from error
        if self._rolled:
            self._starts.step()
        loss, self.done = losses[0].item(), self.done + 1
        self.scheduler.step(*[loss] * isinstance(self.scheduler, ReduceLROnPlateau))
        if before is not None and self._unit is not None:
            self.weights[0].data = before + self._unit * (self.weights[0].data - before)
            fill(self.module, self.task.constrain(self.module.current().clipped()).parameters)
        elif self._penalty:
            current: Any = self.module.current()
            fill(self.module, self._penalty.nearly_within(current).parameters)
        return loss

    def field_after(self, steps: int) -> Field:
        """The field after up to so many more steps."""
        for _ in range(min(steps, self.plan.steps - self.done)):
            self.step()
        return self.module.current()


def _rate(done: int, steps: int) -> float:
    return min((done + 1) / (0.02 * steps + 1), (1 - done / steps) / 0.7, 1.0)


def _precision(task: Task, estimate: Estimate) -> torch.dtype:
    double = task.hardware.double
    if double is None:
        problem, field, x = estimate
        noise = np.sqrt(problem.noise.variance[:, : problem.dim].mean(axis=0))
        timed = field.reads(field.signature.time)
        double = not field.prior() or timed or (noise < _SINGLE * np.abs(x).max(axis=0)).any()
    return torch.float64 if double else torch.float32
