"""Gradient descent as stages. A network ends as it was when its held-out error was lowest."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.errors import FitError
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.torch_field import DeepField, TorchField
from eqdisc.train.gradient import GradientDescent, Plan
from eqdisc.train.losses import Rollouts
from eqdisc.train.soap import Soap
from eqdisc.train.state import State
from eqdisc.train.task import Task
from eqdisc.train.validation import validation_of
from eqdisc.train.weak_form import weak_form

_FIRST, _FULL, _CHUNK = 500, 3500, 50  # steps on the weak form: a first try, the whole, and in one step of the stage
_FEWEST, _MOST, _PATIENCE = 6, 120, 20  # steps through rollouts
_RATE = 3e-4
_LATER = 1.1  # the held-out error is noisy, so a later network is preferred unless it is this much worse
_GAIN = 0.99


def descended(
    task: Task, state: State, plan: Plan, *, steps: int, every: int, margin: float = _LATER
) -> tuple[State, GradientDescent]:
    """The state after some `steps` of a plan. It is validated `every` so many, and asks for more until the last.

    Args:
        margin: The held-out error, as a multiple of the least so far, under which a network becomes the best.
    """
    descent, field = state.memo.get("descent"), state.estimate.field
    neural = isinstance(field, NeuralField)
    if not isinstance(descent, GradientDescent):
        moments = weak_form(task, field, fine=True) if isinstance(field, NeuralField) and plan.weak else None
        held = task.held_out[state.estimate.problem.samples.rows] if neural else None
        descent = GradientDescent(task, state.estimate, plan, moments, held=held, saved=descent)
        state = state.noting(descent=descent)
    if neural and "best" not in state.fields:
        state = state.keeping(best=field).noting(least=validation_of(task, state).of(field).in_noise)
    field = descent.field_after(steps)
    state = replace(state.with_field(field), again=descent.done < plan.steps)
    if not (neural or np.isfinite(field.parameters).all()):
        raise FitError(f"Training diverged at step {descent.done}. Lower lr, or use the default training.")
    if neural and (descent.done % every == 0 or not state.again):
        error, least = validation_of(task, state).of(field).in_noise, state.memo["least"]
        if error < margin * least and np.isfinite(field.parameters).all():
            state = state.keeping(best=field).noting(least=min(error, least), gained_at=descent.done)
    return state, descent


def at_best(task: Task, state: State) -> State:
    """The state with the best network of the last descent, which it forgets."""
    fields, memo = (
        dict(state.fields),
        {name: entry for name, entry in state.memo.items() if name not in ("descent", "gained_at")},
    )
    state = state.with_field(fields.pop("best")) if "best" in fields else state
    return replace(state, fields=fields, memo=memo)


def descend_weak_form(task: Task, state: State) -> State:
    """Train a torch module on the weak form. A user's own is tried briefly first, which is enough for a plain field."""
    field = state.estimate.field
    if not (isinstance(field, TorchField) and (moments := weak_form(task, field, fine=True))):
        return state
    total = state.memo.get("steps", _FULL if isinstance(field, DeepField) else _FIRST)
    state = descended(
        task,
        state.noting(steps=total),
        Plan(weak=total),
        steps=min(_CHUNK, total // 20),
        every=total // 10 if total > _FIRST else total,
    )[0]
    if state.again:
        return state
    state = at_best(task, state)
    trained: Any = state.estimate.field
    excess = (moments.squares(trained) - thresholds.SHALLOW_EXCESS * moments.noise).sum()
    if total == _FIRST and excess > (thresholds.SHALLOW_ERROR / 7) ** 2 * (moments.target**2).sum() / moments.rows:
        return replace(state, again=True).noting(steps=_FULL)
    return replace(
        state, network=state.estimate._replace(problem=replace(state.estimate.problem, slack=thresholds.FIRM))
    )


def descend_rollouts(task: Task, state: State) -> State:
    """Lower the soft Hausdorff distance through torchdiffeq, for as long as that lowers the held-out error."""
    problem, field, _ = state.estimate
    if not (problem.transition.is_flow and not field.signature.outputs):
        return state
    assert isinstance(field, NeuralField)
    untrained = "fold" not in state.fields and weak_form(task, field, fine=isinstance(field, TorchField)) is None
    if not state.repeats:
        error = validation_of(task, state).of(field)
        state = state.noting(rolled=_FULL // 4 if untrained else _FEWEST if error.is_noise else _MOST)
    # Gauss-Newton leaves large weights that nearly cancel, and that a step of the usual size would upset.
    rate = (
        0.01
        if untrained
        else _RATE / (1 if isinstance(field, TorchField) else 30 * np.abs(field.parameters).max() + 10)
    )
    plan = Plan(
        rolled=(total := state.memo["rolled"]),
        optimizer=partial(Soap, lr=rate),
        rollouts=Rollouts(p=state.power, batch=128),
    )
    state, descent = descended(task, state, plan, steps=1, every=min(total, 10), margin=_GAIN)
    if state.again and (untrained or descent.done < state.memo.get("gained_at", 0) + _PATIENCE):
        return state
    return replace(at_best(task, state), again=False)
