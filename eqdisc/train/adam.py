"""The plain recipe: Adam on the soft Hausdorff loss, through torchdiffeq rollouts."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch.optim import Optimizer

from eqdisc import options, thresholds
from eqdisc.distance.soft import PARTNER_POWER
from eqdisc.errors import FitError, InputError
from eqdisc.estimate.chunks import ChunkedFit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.windows import SHORT
from eqdisc.fields.network import NetworkField
from eqdisc.models.network import ReluMLP
from eqdisc.solve.rollout import ADAPTIVE, FIXED, Solver
from eqdisc.train import continuation, variants
from eqdisc.train.gradient import Plan
from eqdisc.train.losses import Rollouts
from eqdisc.train.misspecified import with_redundancy
from eqdisc.train.network.descent import at_best, descended
from eqdisc.train.network.shallow import smooth
from eqdisc.train.network.start import network_of
from eqdisc.train.network.twin import train_twin
from eqdisc.train.shooting import close_network, first_stages
from eqdisc.train.start import start
from eqdisc.train.state import Recipe, Stage, State
from eqdisc.train.task import Task

_WIDTH = 32  # of a network with one layer, if that is not given
_STEPS, _NETWORK_STEPS = 1000, 4000
_VALIDATIONS = 40


@dataclass(frozen=True, kw_only=True)
class Adam(Recipe):
    """Gradient descent through rollouts. A network begins from its first weights, an equation from the start stage.

    Attributes:
        steps: Of the optimiser, in all; by default 4,000 for a network and 1,000 for an equation.
        lr: The learning rate, unless `optimizer` has its own.
        warmup: The share of a network's steps that are taken on the weak form, before those through the solver.
        optimizer: Makes a torch optimiser from the parameters: a class, or a `functools.partial` of one.
        scheduler: Makes a scheduler from the optimiser, to be stepped after every step. Its `T_max` or
            `total_steps` is filled in. By default the learning rate rises briefly, holds, and falls to 0.
        solver, rtol, atol, adjoint: torchdiffeq's method, an adaptive one's tolerances, and whether gradients come
            from the adjoint equation.
        window: The most samples in one rollout.
        p, q: The exponents of the soft maximum and the soft minimum.
        batch: The most windows in one step. A very wide network gets fewer.
        starts: The model's initial-value set, (n, dim), if it is not to be the data's. It may differ from that in
            number and order, and is refined with the field. All runs must then share their times.
    """

    steps: int | None = None
    lr: float = 0.01
    warmup: float = 0.96
    optimizer: Callable[..., Optimizer] | None = None
    scheduler: Callable[[Optimizer], Any] | None = None
    solver: str = "rk4"
    rtol: float = 1e-5
    atol: float = 1e-7
    adjoint: bool = False
    window: int = SHORT
    p: float = 2.0
    q: float = PARTNER_POWER
    batch: int = 512
    starts: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("batch", 1), ("window", 2)):
            if (value := getattr(self, name)) is not None:
                options.check_whole(name, value, least, 10**8)
        for name, least in (("lr", 0), ("p", 1), ("q", 1), ("rtol", 0), ("atol", 0), ("warmup", 0)):
            options.check_number(name, getattr(self, name), least)
        if self.warmup >= 1:
            raise InputError(f"warmup={self.warmup} leaves no steps for rollouts. Give a share under 1.")
        options.check_among("solver", [self.solver], (*FIXED, *ADAPTIVE), "a solver")
        options.check_flag("adjoint", self.adjoint)
        for name, example in (("optimizer", "torch.optim.AdamW"), ("scheduler", "partial(StepLR, step_size=500)")):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise InputError(f"{name} must be something that makes one, such as {example}.")

    def stages(self, task: Task) -> list[Stage]:
        if model := network_of(task):
            if isinstance(model, ReluMLP) and (model.depth or 1) == 1:
                model = replace(model, width=model.width or _WIDTH)
            plan = self._plan(self.steps or _NETWORK_STEPS, self.warmup)
            first, last = first_stages(task, model, len(task.samples)), [Stage("adam", train_twin)]
        else:
            steps = start, variants.choose_input_rules, variants.balance_known_terms, continuation.use_all_data
            first = [Stage("start", step, closing=step is continuation.use_all_data) for step in steps]
            plan, last = self._plan(self.steps or _STEPS, 0), []
        return [
            *first,
            Stage("adam", partial(self._step, plan=plan), plan.steps),
            *last,
            Stage("adam", self._close, closing=True),
        ]

    def _plan(self, steps: int, warmup: float) -> Plan:
        solver = Solver(self.solver, self.rtol, self.atol, self.adjoint)
        rollouts = Rollouts(p=self.p, q=self.q, batch=self.batch, window=self.window, solver=solver, starts=self.starts)
        optimizer = self.optimizer or torch.optim.Adam
        if isinstance(optimizer, type | partial) and "lr" not in getattr(optimizer, "keywords", {}):
            optimizer = partial(optimizer, lr=self.lr)
        weak, scheduler = int(warmup * steps), self.scheduler
        if isinstance(scheduler, type | partial):
            lengths = {"T_max", "total_steps"} & {*inspect.signature(scheduler).parameters} - {
                *getattr(scheduler, "keywords", ())
            }
            scheduler = partial(scheduler, **dict.fromkeys(lengths, steps))
        return Plan(weak=weak, rolled=steps - weak, optimizer=optimizer, scheduler=scheduler, rollouts=rollouts)

    def _step(self, task: Task, state: State, plan: Plan) -> State:
        if task.signature.outputs or not task.transition.is_flow:
            raise InputError(
                "Adam needs a plain differential equation whose states are read. Use the default training."
            )
        if not state.repeats and isinstance(field := state.estimate.field, NetworkField):
            state = state.with_field(smooth(field))
        state = descended(task, state, plan, steps=1, every=-(-plan.steps // _VALIDATIONS))[0]
        state = replace(state, power=self.p, converged=False)
        return state if state.again else at_best(task, state).noting(steps=plan.steps)

    def _close(self, task: Task, state: State) -> State:
        problem, field, x = at_best(task, state).estimate
        problem = replace(problem, slack=thresholds.MIDDLE)
        if not state.candidates:
            return close_network(task, replace(state, network=ChunkedFit(problem, field, x).settled().estimate))
        if (fit := minimise(problem, field, x, free=False)) is None:
            raise FitError("The trained field is not finite on the data. Lower lr, or use the default training.")
        return replace(state, network=None, memo={}).holding(replace(state.best, fit=with_redundancy(task, fit)))
