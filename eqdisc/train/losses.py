"""The losses of the gradient stages. Each keeps its data on the device, and is the logarithm of a mean square."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor, distributed, nn

from eqdisc.data.starts import points
from eqdisc.data.trajectories import Array
from eqdisc.distance.soft import PARTNER_POWER, soft_hausdorff
from eqdisc.errors import InputError
from eqdisc.estimate.problem import Estimate
from eqdisc.estimate.windows import SHORT, Windows, even_cuts
from eqdisc.fields.field import Field
from eqdisc.fields.module import VectorField
from eqdisc.fields.neural import NeuralField
from eqdisc.solve.rollout import Solver, roll_out
from eqdisc.train.weak_form import Moments

_FEWEST, _MOST = 128, 2048  # windows of the weak form in one step
_ENTRIES = 30_000_000  # numbers that one step keeps for its gradient
_MOST_PAIRS = 25_000_000


class WeakLoss:
    """The misses of the weak form, which needs no solver, with the prior on the weights."""

    def __init__(self, moments: Moments, field: NeuralField, like: Tensor):
        windows, size = len(moments.points), np.sqrt(np.mean(moments.target**2)) + 1e-300
        known = field.known.rates(moments.z)[:, field.driven] / field.gain
        target = (moments.target + moments.of_values(known)).reshape(windows, -1, len(field.gain))
        arrays = moments.points, moments.weights / size, target / size, field.gain
        self.points, self.weights, self.target, self.gain = map(like.new_tensor, arrays)
        self.driven, self.decay = field.driven, getattr(field, "decay", 0) / (moments.rows * len(field.gain))
        self.batch = min(max(windows // 50, _FEWEST), _MOST, _ENTRIES // (8 * _units(field)) + 1)

    def __call__(self, module: VectorField, rng: np.random.Generator) -> Tensor:
        chosen = _some(len(self.points), self.batch, rng, self.points.device)
        rates = module.at(self.points[chosen])[..., self.driven] / self.gain
        loss = ((self.weights[chosen] @ rates - self.target[chosen]).square().mean() + 1e-20).log()
        if self.decay:
            loss = loss + self.decay * sum(
                w.square().sum() for name, w in module.named_parameters() if _is_decayed(name)
            )
        return loss


def _is_decayed(name: str) -> bool:
    return name.endswith("weight") and "bypass" not in name


def _units(field: Field) -> int:
    """About how many numbers an evaluation at one point keeps."""
    return getattr(field, "width", 4 * int(len(field.parameters) ** 0.5)) + 4 * field.signature.dim


def _some(count: int, batch: int, rng: np.random.Generator, device: torch.device) -> Tensor:
    return torch.as_tensor(
        np.arange(count) if count <= batch else rng.choice(count, batch, replace=False), device=device
    )


@dataclass(frozen=True, kw_only=True)
class Rollouts:
    """How the soft Hausdorff loss is taken. `Adam` describes each option."""

    p: float = 2.0
    q: float = PARTNER_POWER
    batch: int = 512
    window: int = SHORT
    solver: Solver = field(default_factory=Solver)
    starts: ArrayLike | None = None


class HausdorffLoss:
    """The soft Hausdorff distance between the data's windows and torchdiffeq's rollouts from the initial-value set.

    Args:
        held: Whether each sample is to be left out, (samples,).

    Attributes:
        shifts: How far each start has moved, in noise deviations.
    """

    def __init__(self, estimate: Estimate, held: Array, options: Rollouts, like: Tensor):
        (problem, field, x), self.options, self.order = estimate, options, estimate.problem.order
        paired, samples = options.starts is None, problem.samples
        apart = replace(samples, first=samples.first | np.diff(held, prepend=False))
        windows = Windows(problem, even_cuts(apart, options.window) if paired else samples.first)
        kept = np.flatnonzero(~held[windows.rows].all(axis=1))
        x0, movable = x[windows.nodes[kept, 0]], np.isnan(problem.pinned[windows.rows[kept, 0]])
        noise = np.sqrt(problem.noise.variance[:, : problem.dim].mean(axis=0))
        if options.starts is not None:
            given = points(options.starts)
            if (
                given.shape[1] != x.shape[1]
                or field.signature.inputs
                or np.ptp(windows.h, axis=0).max() > 1e-9 * windows.h.max()
            ):
                raise InputError(f"starts needs {x.shape[1]} columns, no inputs, and runs that share their times.")
            partner = _transported(given / problem.scale, x0 / problem.scale)
            x0, movable = x0[partner], movable[partner]
        y = np.where(problem.noise.excess[windows.rows, : problem.dim] > 0, np.nan, windows.y)
        arrays = x0, movable * noise, windows.h[kept], windows.context[kept], windows.limit, y[kept] / noise, noise
        self.x0, self.unit, self.h, self.context, self.limit, self.data, self.noise = map(like.new_tensor, arrays)
        self.columns, self.shifts = torch.tensor(windows.columns[kept], device=like.device), nn.Parameter(0 * self.x0)
        self.batch = min(options.batch, _ENTRIES // (4 * windows.h.shape[1] * _units(field)) + 1)

    def __call__(self, module: VectorField, rng: np.random.Generator) -> Tensor:
        options, device, paired = self.options, self.x0.device, self.options.starts is None
        chosen = _some(len(self.x0), self.batch if paired else len(self.x0), rng, device)
        # Each process rolls out its share; the loss is over all the curves, since a maximum does not split.
        rank, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
        share = -(-len(chosen) // world)
        mine = chosen[(rank * share + torch.arange(share, device=device)) % len(chosen)]
        times, weights = mine * paired, [weights for weights in module.parameters() if weights.requires_grad]
        x = roll_out(
            module.at, (self.x0 + self.unit * self.shifts)[mine], self.h[times], self.context[times],
            limit=self.limit, solver=options.solver, weights=weights,
        ).x  # fmt: skip
        x = torch.take_along_dim(x, self.columns[times][:, :, None], dim=1) / self.noise
        if world > 1:
            parts = [torch.empty_like(x) for _ in range(world)]
            distributed.all_gather(parts, x.detach().contiguous())
            x = torch.cat([*parts[:rank], x, *parts[rank + 1 :]])[: len(chosen)]
        data = self.data[chosen] if paired else self.data
        return 2 * (soft_hausdorff(x, data, p=options.p, q=options.q, order=self.order) + 1e-10).log()


def _transported(starts: Array, targets: Array) -> Array:
    """For each of the model's `starts`, the start of a data curve to move it to, at the least cost in all.

    Descent on the Hausdorff distance would send several to one curve and leave others bare, which bends the field.
    """
    if len(starts) * len(targets) > _MOST_PAIRS:
        raise InputError(f"starts times the runs must be under {_MOST_PAIRS:,}. Give fewer, or leave starts out.")
    costs = cdist(starts, targets, "sqeuclidean")
    partner, (rows, columns) = costs.argmin(axis=1), linear_sum_assignment(costs)
    partner[rows] = columns
    return partner
