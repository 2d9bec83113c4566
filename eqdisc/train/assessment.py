"""How a field stands against the data: its Hausdorff distances and its error budget."""

from dataclasses import dataclass

import numpy as np
import torch

from eqdisc.data.trajectories import Array
from eqdisc.distance.exact import hausdorff
from eqdisc.distance.soft import soft_hausdorff
from eqdisc.fields.linear import LinearField
from eqdisc.solve import collocation
from eqdisc.solve.stepping import integrate
from eqdisc.theory.budget import Assumption, Budget, error_budget
from eqdisc.train.polish import PARTNER_POWER
from eqdisc.train.recipe import Snapshot
from eqdisc.train.task import Task
from eqdisc.train.windows import Windows

_REGION_POINTS = 4000


@dataclass(frozen=True)
class Assessment:
    """A field rolled out from the initial-value set, in the user's units.

    Attributes:
        model, data: The two sets of curves, (window, time, dim).
        distance: The exact Hausdorff distance between them.
        lipschitz: The field's largest slope on the region that the data cover.
    """

    model: Array
    data: Array
    distance: float
    lipschitz: float
    budget: Budget

    def loss(self, p: float = 2.0) -> float:
        """The soft Hausdorff distance."""
        return float(soft_hausdorff(torch.from_numpy(self.model), torch.from_numpy(self.data), p=p, q=PARTNER_POWER))


def covered(snapshot: Snapshot, most: int = _REGION_POINTS) -> Array:
    """Points (at most about `most`, width) spread over the fitted curves."""
    problem, field, x = snapshot
    s, x = problem.mesh.samples, x[problem.mesh.at_samples]
    rows = np.union1d(np.linspace(0, len(s) - 1, min(len(s), most)).astype(int), [x.argmin(axis=0), x.argmax(axis=0)])
    return field.signature.points(x[rows], s.u[rows], s.t[rows], s.run[rows])


def assess(task: Task, snapshot: Snapshot, region: Array | None = None) -> Assessment:
    """Roll the field out over short windows, and draw up the budget for `region` (points, dim), or else the data's."""
    problem, field, x = snapshot
    signature, stated = field.signature, task.stated
    windows = Windows.short(problem)
    model, solver_error = _curves(windows, snapshot)
    distance = hausdorff(model, windows.y, order=signature.order) if np.isfinite(solver_error) else np.inf

    z = covered(snapshot)
    states = z[:, : signature.dim] if region is None else region
    if region is not None:
        z = np.vstack([z, signature.points(region, z[0, signature.dim : -2], z[0, -2])])
    origin = z[:1].copy()
    origin[:, : signature.dim] = 0
    last = slice(signature.dim - signature.dim // signature.order, None)
    lipschitz, offset = field.lipschitz(z), float(np.linalg.norm(field.rates(origin)[0, last]))
    misfit = np.nan_to_num(problem.mesh.samples.y - x[problem.mesh.at_samples])
    # The nodes of a slack fit follow the samples, so their distance alone would understate the noise.
    spread = np.sqrt(3 * problem.noise.variance[:, problem.mesh.samples.measured].sum(axis=1).mean())
    noise = max(np.linalg.norm(misfit, axis=1).max(), spread * (problem.slack > 0.1))

    def assumed(value: float | None, estimate: float) -> Assumption:
        return Assumption(estimate, "estimated") if value is None else Assumption(value, "stated")

    budget = error_budget(
        windows.elapsed,
        windows.y,
        distance=distance,
        solver_error=solver_error,
        lipschitz=assumed(stated.lipschitz, lipschitz),
        offset=assumed(stated.offset, offset),
        noise_bound=assumed(stated.noise_bound, noise),
        model_lipschitz=lipschitz if stated.lipschitz is None else field.lipschitz_bound(z),
        model_offset=offset,
        field_size=float(np.linalg.norm(field.rates(z), axis=1).max()),
        region=states,
        linear=isinstance(field, LinearField),
        order=signature.order,
    )
    if signature.inputs or field.reads(signature.time):
        reason = "The error budget says nothing here, because its lemmas do not cover inputs or explicit time."
        budget = Budget(**{**vars(budget), "bound": np.inf, "proved": False, "vacuous": True, "statement": reason})
    return Assessment(model, windows.y, distance, lipschitz, budget)


def _curves(windows: Windows, snapshot: Snapshot) -> tuple[Array, float]:
    """The model's curves at the samples, and an estimate of their numerical error; inf if one diverged."""
    problem, field, x = snapshot
    mesh, substeps = problem.mesh, windows.substeps(field, x)
    if substeps is None:  # too stiff for explicit steps: the nodes are the implicit solution, up to their misses
        step = collocation.linearise(field, x, mesh.h, mesh.context)
        errors = np.linalg.norm(np.abs(collocation.local_error(field, step, mesh.h)) + np.abs(step.miss), axis=1)
        return windows.at_samples(x[windows.nodes]), float((errors[windows.steps] * (windows.h > 0)).sum(axis=1).max())
    coarse, fine = (integrate(field, x[windows.nodes[:, 0]], windows.h, windows.context, k * substeps) for k in (1, 2))
    error = float(np.linalg.norm(coarse - fine, axis=2).max())
    if not ((np.abs(fine) < windows.limit).all() and error < np.inf):
        fine, error = np.nan_to_num(fine, nan=np.inf).clip(-windows.limit, windows.limit), np.inf
    return windows.at_samples(fine), error
