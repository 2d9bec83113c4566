"""A twin is a network trained afresh without a third of the runs. It sets the depth, and checks the verdict."""

from dataclasses import replace
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.network import NetworkField
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.torch_field import TorchField
from eqdisc.train.gradient import GradientDescent, Plan
from eqdisc.train.network.newton import is_small
from eqdisc.train.network.shallow import first_variance, generator, may_deepen, smooth, steps_for
from eqdisc.train.network.start import network_of
from eqdisc.train.network.variable_projection import Regression
from eqdisc.train.state import State
from eqdisc.train.task import Task
from eqdisc.train.weak_form import Moments, weak_form

DEPTH = 3
_STEPS = 500
_FEWEST = 100  # held-out rows. Fewer cannot rank two networks, and are too few for a deep one anyway.
_SHARE = 0.4  # of the steps that the network itself took


def _apart(task: Task, moments: Moments) -> Array:
    """Whether each window is kept from a twin: whole runs if there are three, and else stretches."""
    samples = task.samples
    groups = samples.run if samples.run[-1] >= 2 else 12 * np.arange(len(samples)) // len(samples)
    return np.random.default_rng(task.seed).permutation(groups[-1] + 1)[groups[moments.first]] % 3 == 1


def _twin(task: Task, state: State, field: NeuralField, steps: int) -> NeuralField | None:
    if (moments := weak_form(task, field, fine=isinstance(field, TorchField))) is None:
        return None
    moments, blank = moments[~_apart(task, moments)], field.reinitialised(moments.z, generator(task, state))
    if isinstance(blank, NetworkField):
        blank = smooth(
            blank.emptied(blank.frame.bend).widened(
                min(blank.width, 3 * blank.usual_width), moments.z, generator(task, state)
            )
        )
        start = Regression(
            moments, blank, state.memo.get("precision", blank.prior().precision), first_variance(moments)
        )
        return start.maximised(min(steps_for(moments, blank), 20), 1.0).last.best.field
    descent = GradientDescent(task, state.estimate._replace(field=blank), Plan(weak=steps), moments, in_place=False)
    twin = descent.field_after(steps)
    assert isinstance(twin, NeuralField)
    return twin


def train_twin(task: Task, state: State) -> State:
    field = state.estimate.field
    assert isinstance(field, NeuralField)
    # Gauss-Newton will take a small module far beyond its gradient steps, so its twin needs more of those.
    steps = 2 * _STEPS if is_small(task, state) else min(int(_SHARE * state.memo.get("steps", 0)) + 50, _STEPS)
    twin = state.fields.get("twin") or _twin(task, state, field, steps)
    return state.keeping(twin=twin) if twin else state


def choose_depth(task: Task, state: State) -> State:
    """Begin again with a deep network, if one layer misses held-out runs and a deep twin does about as well."""
    problem, field, x = state.estimate
    if not (may_deepen(task) and isinstance(field, NetworkField) and (moments := weak_form(task, field))):
        return state
    if (held := moments[_apart(task, moments)]).rows < _FEWEST:
        return state
    state = train_twin(task, state)
    shallow: Any = state.fields["twin"]
    squares, size = held.squares(shallow), (held.target**2).sum() / held.rows
    z = state.estimate.points(thresholds.COVER_POINTS)
    box = z.copy()
    box[:, :TIME] = generator(task, state).uniform(z.min(axis=0), z.max(axis=0), z.shape)[:, :TIME]
    wildness = np.sqrt(np.mean(((shallow.rates(box) - field.rates(box))[:, field.driven] / field.gain) ** 2))
    follows = (squares - thresholds.SHALLOW_EXCESS * held.noise).sum() < thresholds.SHALLOW_ERROR**2 * size
    if follows and wildness < thresholds.SHALLOW_WILDNESS:
        return state
    model: Any = network_of(task)
    deep = replace(model, depth=DEPTH).beside(field.known, z, field.gain, generator(task, state))
    twin = _twin(task, state, deep, _STEPS)
    if not (twin and held.squares(twin).sum() < thresholds.DEEP_HANDICAP * squares.sum()):
        return state
    return replace(state, network=Estimate(problem, deep, x), fields={"twin": twin}, memo={})
