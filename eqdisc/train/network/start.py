"""Where a network begins: zero so far, on a share of the data."""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Array
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.measurement.noise import Noise
from eqdisc.models.formula import Formula
from eqdisc.models.network import ReluMLP
from eqdisc.train.state import State
from eqdisc.train.task import Task

_FIRST_SAMPLES = 5000
_STRETCH = 100  # samples


def network_of(task: Task) -> ReluMLP | None:
    """The network that is to be trained: the model itself, or a formula's remainder."""
    model = task.model.remainder if isinstance(task.model, Formula) else task.model
    return model if isinstance(model, ReluMLP) else None


def sample(task: Task, size: int, scale: Array) -> tuple[Problem, Array]:
    """The first problem on about `size` samples, and its nodes. Stretches join in a fixed, random order."""
    samples, guess = task.samples, task.smoothed
    if size >= len(samples):
        return task.problem(guess, Mesh.even(samples), scale, thresholds.MIDDLE)
    problem, x = task.problem(guess, task.mesh(0), scale, thresholds.MIDDLE)
    stretch = np.cumsum(samples.place % _STRETCH == 0) - 1
    order = np.random.default_rng(task.seed).permutation(stretch[-1] + 1)
    keep = np.isin(stretch, order[: np.searchsorted(np.cumsum(np.bincount(stretch)[order]), size) + 1])
    mesh = Mesh.even(samples.take(keep, np.diff(keep, prepend=False)))
    noise = Noise(problem.noise.variance[keep], problem.noise.excess[keep], problem.noise.memory)
    x = np.stack([np.interp(mesh.position, np.arange(keep.sum()), column) for column in x[keep].T], axis=1)
    return replace(problem, mesh=mesh, noise=noise, pinned=problem.pinned[keep]), x


def untrained(task: Task, state: State, *, model: ReluMLP, size: int | None = None) -> State:
    """A network that is zero so far, on about `size` samples. Beside a formula that was fitted, it is on all."""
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
