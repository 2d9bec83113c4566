"""Where a network begins: zero so far, on a share of the data."""

from dataclasses import replace

import numpy as np

from eqdisc.data.noise import Noise
from eqdisc.data.trajectories import Array
from eqdisc.fields.formula import Formula
from eqdisc.fields.network import ReluMLP
from eqdisc.train import stages
from eqdisc.train.assessment import covered
from eqdisc.train.mesh import Mesh
from eqdisc.train.problem import Problem
from eqdisc.train.recipe import Snapshot
from eqdisc.train.refitting import MIDDLE, Progress
from eqdisc.train.task import Task

_STRETCH = 100  # samples


def network_of(task: Task) -> ReluMLP | None:
    """The network that is to be trained: the model itself, or a formula's remainder."""
    model = task.model.remainder if isinstance(task.model, Formula) else task.model
    return model if isinstance(model, ReluMLP) else None


def sample(task: Task, size: int, scale: Array) -> tuple[Problem, Array]:
    """The first problem on about `size` samples, and its nodes. Stretches join in a fixed, random order."""
    samples, outline = task.samples, task.smoothed
    if size >= len(samples):
        return task.problem(outline, Mesh.even(samples), scale, MIDDLE)
    problem, x = task.problem(outline, Mesh(samples, np.ones(len(samples) - 1, dtype=int)), scale, MIDDLE)
    stretch = np.cumsum(samples.place % _STRETCH == 0) - 1
    order = np.random.default_rng(task.seed).permutation(stretch[-1] + 1)
    keep = np.isin(stretch, order[: np.searchsorted(np.cumsum(np.bincount(stretch)[order]), size) + 1])
    mesh = Mesh.even(samples.take(keep, np.diff(keep, prepend=False)))
    noise = Noise(problem.noise.variance[keep], problem.noise.excess[keep], problem.noise.memory)
    x = np.stack([np.interp(mesh.position, np.arange(keep.sum()), column) for column in x[keep].T], axis=1)
    return replace(problem, mesh=mesh, noise=noise, pinned=problem.pinned[keep]), x


def untrained(task: Task, model: ReluMLP, size: int) -> Snapshot:
    """A network that is zero so far, on about `size` samples. A formula beside it is first fitted to all."""
    region, rng = task.region(task.smoothed), np.random.default_rng(task.seed)
    if isinstance(task.model, ReluMLP):
        field, typical = next(model.starts(region, rng))
        problem, x = sample(task, size, typical)
        return Snapshot(problem, field, x)
    progress = Progress()
    for _, step in stages.steps(task, 2):
        progress = stages.advanced(task, progress, step)
    alone, known = progress.best.fit, progress.best.field
    # The formula alone takes its own flaws for noise, so only its hidden states are kept.
    problem, x = task.problem(task.smoothed, alone.problem.mesh, alone.problem.scale, MIDDLE)
    snapshot = Snapshot(problem, known, np.where(task.samples.measured, x, alone.x))
    z = covered(snapshot)
    rates = np.fmax(region.rates, replace(region, points=z, velocities=known.rates(z)).rates)
    return snapshot._replace(field=model.beside(known, z, rates, rng))
