"""Where a network begins: untrained, on a share of the data."""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Array
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.models.formula import Formula
from eqdisc.models.network import NeuralModel
from eqdisc.train.state import State
from eqdisc.train.task import Task

_FIRST_SAMPLES = 5000
_STRETCH = 100  # samples


def network_of(task: Task) -> NeuralModel | None:
    """The network that is to be trained: the model itself, or a formula's remainder."""
    model = task.model.remainder if isinstance(task.model, Formula) else task.model
    return model if isinstance(model, NeuralModel) else None


def sample(task: Task, size: int, scale: Array) -> tuple[Problem, Array]:
    """The first problem on about `size` samples, and its nodes. Stretches join in a fixed, random order."""
    samples, guess = task.samples, task.smoothed
    if size >= len(samples):
        return task.problem(guess, Mesh.even(samples), scale, thresholds.MIDDLE)
    stretch = np.cumsum(samples.place % _STRETCH == 0) - 1
    order = np.random.default_rng(task.seed).permutation(stretch[-1] + 1)
    keep = np.isin(stretch, order[: np.searchsorted(np.cumsum(np.bincount(stretch)[order]), size) + 1])
    return task.part(keep, scale, thresholds.MIDDLE)


def untrained(task: Task, state: State, *, model: NeuralModel, size: int | None = None) -> State:
    """The untrained network, on about `size` samples. Beside a formula that was fitted, it is on all."""
    region, rng = task.region(task.smoothed), np.random.default_rng(task.seed)
    if not state.candidates:
        field, typical = next(model.starts(region, rng))
        problem, x = sample(task, enough(task, size or _FIRST_SAMPLES), typical)
        return State(network=Estimate(problem, field, x))
    alone, known = state.best.fit, state.best.field
    # The formula alone takes its own flaws for noise, so only its hidden states are kept.
    problem, x = task.problem(task.smoothed, alone.problem.mesh, alone.problem.scale, thresholds.MIDDLE)
    estimate = Estimate(problem, known, np.where(task.samples.measured[: problem.dim], x, alone.x))
    z = estimate.points(thresholds.COVER_POINTS)
    rates = np.fmax(region.rates, replace(region, points=z, velocities=known.rates(z)).rates)
    return State(network=estimate._replace(field=model.beside(known, z, rates, rng)))


def enough(task: Task, wanted: float) -> int:
    """`wanted` samples, or all of them if that is not many more."""
    return len(task.samples) if 1.6 * wanted >= len(task.samples) else int(wanted)


def on_samples(task: Task, state: State, size: int) -> State:
    """The state on about `size` samples, if that is more."""
    old, field, _ = state.estimate
    if size <= len(old.samples):
        return state
    problem, x = sample(task.under(old.rules), size, old.scale)
    return replace(state, network=Estimate(replace(problem, slack=old.slack), field, x))
