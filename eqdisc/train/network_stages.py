"""The default recipe for a network: rounds of Gauss-Newton, with more units and more data as long as they pay."""

from dataclasses import dataclass, replace

import numpy as np

from eqdisc.data.noise import Noise
from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.formula import Formula
from eqdisc.fields.network import ReluMLP
from eqdisc.fields.network_field import NetworkField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.train import residuals, stages
from eqdisc.train.assessment import covered
from eqdisc.train.mesh import Mesh
from eqdisc.train.network_class import Fence
from eqdisc.train.network_newton import Estimate, Posterior, descend, first_precision
from eqdisc.train.problem import Problem
from eqdisc.train.task import Task

MOST_WEIGHTS = 2500  # for which the normal equations are formed
MOST_RELUS = 2048
_LOOSE, _MIDDLE, _FIRM = 3.0, 0.3, 0.01  # slacks
_FIRST_SAMPLES, _STRETCH = 1200, 100
_MESH_TOLERANCE = 0.2  # of a noise deviation, in each interval
_STEPS, _ROUNDS = 10, 30
_BUSY = 1.3  # weights in use for each unit, below which more units would add nothing
_EFFORT = 1e12  # multiplications, after which the network stops growing


@dataclass(frozen=True)
class Growth:
    """Where training stands.

    Attributes:
        size: About how many samples are in use.
        effort: The multiplications spent so far.
        finished: Whether neither more units nor more data are to come.
    """

    estimate: Estimate
    size: int
    rounds: int = 0
    effort: float = 0.0
    growing: bool = True
    finished: bool = False


def network_of(task: Task) -> ReluMLP | None:
    """The network that is to be trained: the model itself, or a formula's remainder."""
    model = task.model.remainder if isinstance(task.model, Formula) else task.model
    return model if isinstance(model, ReluMLP) else None


def sample(task: Task, size: int, scale: Array) -> tuple[Problem, Array]:
    """The first problem on about `size` samples, and its nodes. Stretches join in a fixed, random order."""
    samples, outline = task.samples, task.smoothed
    problem, x = task.problem(outline, Mesh.even(samples, 1) if size >= len(samples) else _plain(task), scale, _MIDDLE)
    if size >= len(samples):
        return problem, x
    place = np.arange(len(samples)) - np.maximum.accumulate(np.where(samples.first, np.arange(len(samples)), 0))
    stretch = np.cumsum(place % _STRETCH == 0) - 1
    order = np.random.default_rng(task.seed).permutation(stretch[-1] + 1)
    keep = np.isin(stretch, order[: np.searchsorted(np.cumsum(np.bincount(stretch)[order]), size) + 1])
    mesh = Mesh.even(samples.take(keep, np.diff(keep, prepend=False)))
    noise = Noise(problem.noise.variance[keep], problem.noise.excess[keep], problem.noise.memory)
    x = np.stack([np.interp(mesh.position, np.arange(keep.sum()), column) for column in x[keep].T], axis=1)
    return replace(problem, mesh=mesh, noise=noise, pinned=problem.pinned[keep]), x


def _plain(task: Task) -> Mesh:
    return Mesh(task.samples, np.ones(len(task.samples) - 1, dtype=int))


def _enough(task: Task, wanted: float) -> int:
    """`wanted` samples, or all of them if that is not many more."""
    return len(task.samples) if 1.6 * wanted >= len(task.samples) else int(wanted)


def _first_size(field: NetworkField) -> float:
    return max(_FIRST_SAMPLES, 10 * len(field.parameters) / field.signature.dim)


def _posterior(task: Task, estimate: Estimate) -> Posterior:
    stated = task.stated
    held = estimate.field.stands_alone and (stated.lipschitz is not None or stated.offset is not None)
    return Posterior(estimate, Fence(estimate.field, stated) if held else None)


def untrained(task: Task, model: ReluMLP, *, whole: bool) -> tuple[Problem, NetworkField, Array]:
    """A network that is zero so far, on the `whole` data or a first share. A formula beside it is fitted alone first."""
    region, rng = task.region(task.smoothed), np.random.default_rng(task.seed)
    if isinstance(task.model, ReluMLP):
        field, typical = next(model.starts(region, rng))
        assert isinstance(field, NetworkField)
        problem, x = sample(task, len(task.samples) if whole else _enough(task, _first_size(field)), typical)
        return problem, field, x
    snapshot = stages.first_snapshot(task)[0]
    z, known = covered(snapshot), snapshot.field
    assert isinstance(known, SymbolicField)
    rates = np.fmax(region.rates, replace(region, points=z, velocities=known.rates(z)).rates)
    return snapshot.problem, model.beside(known, z, rates, rng), snapshot.x


def start(task: Task, model: ReluMLP) -> Growth:
    """Regress the steps of the smoothed curves on the network."""
    problem, field, x = untrained(task, model, whole=False)
    size = len(task.samples) if problem.mesh.samples.whole else _enough(task, _first_size(field))
    if field.activation == "relu":
        field = field.with_layers(field.inner, field.outer, "softplus")
    estimate = Estimate(replace(problem, slack=_LOOSE), field, x, first_precision(field))
    return Growth(descend(_posterior(task, estimate), _STEPS).estimate, size)


def _retuned(task: Task, estimate: Estimate) -> Posterior:
    """With the noise, the mesh and the slack that suit the field as it now is."""
    problem = residuals.renoised(estimate.fit) if task.weighted else estimate.problem
    problem, x = problem.refined(estimate.field, estimate.x, _MESH_TOLERANCE)
    best = _posterior(task, replace(estimate, problem=problem, x=x))
    for slack in (problem.slack / 5, problem.slack * 3):
        if _FIRM / 3 < slack <= _LOOSE:
            other = _posterior(task, replace(best.estimate, problem=replace(problem, slack=slack)))
            if other.promised_score() < best.promised_score() + (2 if slack < problem.slack else -2):
                return other
    return best


def grow(task: Task, model: ReluMLP, growth: Growth) -> Growth:
    """One round: add units or data, and fit."""
    estimate, size, whole = growth.estimate, growth.size, growth.size >= len(task.samples)
    field, rng = estimate.field, np.random.default_rng([task.seed, growth.rounds])
    if not growth.growing:
        size = _enough(task, 5 * size)
        problem, x = sample(task, size, estimate.problem.scale)
        problem, x = replace(problem, slack=max(estimate.problem.slack, 0.1)).refined(field, x, _MESH_TOLERANCE)
        estimate, whole = replace(estimate, problem=problem, x=x).settled(), size >= len(task.samples)
    before = _retuned(task, estimate)
    estimate, widened = before.estimate, before
    affordable = growth.effort + _STEPS * estimate.problem.rows * len(field.parameters) ** 2 < _EFFORT
    per_unit = len(field.inner) + len(field.outer)
    more = min(max(field.width // 3, 4), (MOST_WEIGHTS - len(field.parameters)) // per_unit)
    busy = before.used.sum() > _BUSY * field.width
    if growth.growing and growth.rounds and busy and affordable and model.width is None and more > 0:
        wider = field.widened(field.width + more, estimate.fit.step.points[:, 0], rng)
        widened = _posterior(task, replace(estimate, field=wider, damping=max(estimate.damping, 10.0)))
    after = descend(widened, _STEPS if affordable else 2)
    if after.score > before.score and widened is not before:
        after = before
    used, rows = after.used.sum(), after.estimate.problem.rows
    paid = before.score - after.score > 2 + 0.25 * used or estimate.problem.slack < growth.estimate.problem.slack
    growing = (paid or not growth.growing) and affordable and growth.rounds < _ROUNDS and (whole or rows > 12 * used)
    effort = growth.effort + _STEPS * rows * len(after.used) ** 2 / 2
    return Growth(after.estimate, size, growth.rounds + 1, effort, bool(growing), whole and not growing)


def rectified(task: Task, estimate: Estimate) -> NetworkField:
    """The ReLU network that differs from the fitted one by much less than that one's own uncertainty."""
    field, points = estimate.field, estimate.fit.step.points
    z = points[np.linspace(0, len(points) - 1, 200).astype(int), :1]
    slopes = field.sensitivity(z, np.tile(np.eye(field.signature.dim)[field.driven], (len(z), 1, 1, 1)))
    slopes[..., : len(field.known.parameters)] *= field.stands_alone
    doubt = np.sqrt(((slopes @ Posterior(estimate).root.T) ** 2).sum(axis=2).mean(axis=0))
    return field.rectified(np.clip(0.2 * doubt, 1e-5 * field.frame.gain, 2e-3 * field.frame.gain), MOST_RELUS)


def finish(task: Task, model: ReluMLP, growth: Growth, power: float | None) -> tuple[Growth, float]:
    """The network in the form and the class that were asked for, and the exponent of its last loss."""
    estimate = growth.estimate
    field = rectified(task, estimate) if model.activation != estimate.field.activation else estimate.field
    estimate = replace(estimate, field=field.within(task.stated.lipschitz, task.stated.offset))
    if estimate.rss == np.inf:
        raise FitError("The trained network is not finite on the data. Try another seed.")
    return replace(growth, estimate=estimate.settled()), 2.0
