"""How a field stands against the data: its Hausdorff distances and its error budget."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from eqdisc import thresholds
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.distance.exact import hausdorff
from eqdisc.distance.soft import PARTNER_POWER, soft_hausdorff
from eqdisc.estimate.problem import Estimate
from eqdisc.estimate.windows import Windows
from eqdisc.fields.linear import LinearField
from eqdisc.solve import collocation
from eqdisc.solve.runge_kutta import integrate
from eqdisc.theory.budget import ASSUMPTIONS, Assumption, Budget, error_budget
from eqdisc.train.task import Task

_NOT_COVERED = "The error budget says nothing here, because its lemmas do not cover {}."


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
        if np.isnan(self.distance):
            return np.nan
        return float(soft_hausdorff(torch.from_numpy(self.model), torch.from_numpy(self.data), p=p, q=PARTNER_POWER))


def assess(task: Task, estimate: Estimate, region: Array | None = None) -> Assessment:
    """Roll the field out over short windows, and draw up the budget for `region` (points, dim), or else the data's."""
    problem, field, x = estimate
    signature, stated = field.signature, task.stated
    windows = Windows.short(problem)
    if signature.outputs or not problem.transition.is_flow:
        reason = _NOT_COVERED.format(
            "readings that are not states"
            if signature.outputs
            else "doses, switches, delays, maps, fitted starts or randomness"
        )
        curves, slope = windows.at_samples(x[windows.nodes]), field.lipschitz(estimate.points(thresholds.COVER_POINTS))
        assumptions = dict.fromkeys(ASSUMPTIONS, Assumption(np.inf, "estimated"))
        return Assessment(
            curves,
            windows.y,
            np.nan,
            slope,
            Budget(np.inf, np.inf, np.inf, np.inf, np.inf, np.inf, assumptions, False, True, reason),
        )
    model, solver_error = _curves(windows, estimate)
    distance = hausdorff(model, windows.y, order=signature.order) if np.isfinite(solver_error) else np.inf

    z = estimate.points(thresholds.COVER_POINTS)
    states = z[:, : signature.dim] if region is None else region
    if region is not None:
        z = np.vstack([z, signature.points(region, z[0, signature.dim : TIME], z[0, TIME])])
    origin = z[:1].copy()
    origin[:, : signature.dim] = 0
    last = slice(signature.dim - signature.block, None)
    lipschitz, offset = field.lipschitz(z), float(np.linalg.norm(field.rates(origin)[0, last]))
    misfit = np.nan_to_num(problem.samples.y[:, : problem.dim] - x[problem.mesh.at_samples])
    # The nodes of a slack fit follow the samples, so their distance alone would understate the noise.
    spread = np.sqrt(3 * problem.noise.variance[:, problem.samples.measured].sum(axis=1).mean())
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
        budget = replace(
            budget, bound=np.inf, proved=False, vacuous=True, statement=_NOT_COVERED.format("inputs or explicit time")
        )
    return Assessment(model, windows.y, distance, lipschitz, budget)


def _curves(windows: Windows, estimate: Estimate) -> tuple[Array, float]:
    """The model's curves at the samples, and an estimate of their numerical error; inf if one diverged."""
    problem, field, x = estimate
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
