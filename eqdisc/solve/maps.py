"""Discrete maps: the field gives the next state, and not a rate."""

from typing import Any

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Solution, Step
from eqdisc.solve import explicit
from eqdisc.solve.scheduled import Scheduled


class Map(Scheduled):
    """x[n+1] = f(point[n]), once in each `interval` of the signature."""

    kind = "map"

    def linearise(self, field: Field, x: Array, mesh: Mesh) -> Step:
        z, eye, moves = mesh.context[:, 0].copy(), np.eye(x.shape[1]), (mesh.h > 0)[:, None, None]
        z[:, : len(eye)] = x[:-1]
        following, slopes = field.jacobian(z)
        miss = np.where(moves[:, 0], following, x[:-1]) - x[1:]
        return Step(miss, np.where(moves, slopes, eye), z[:, None], (moves * eye)[:, None])

    def covariance(self, step: Step, mesh: Mesh, diffusion: Array) -> Array:
        return (mesh.h > 0)[:, None, None] * np.diag(diffusion)

    def solve(
        self, field: Any, x0: Array, course: Samples, size: Array, effort: float, kicks: Array | None = None
    ) -> Solution:
        whole_steps(course.t, field.signature.interval)
        return explicit.solve(field, x0, course, size, effort, kicks=kicks)


def whole_steps(t: Array, interval: float) -> Array:
    """How many steps of a map lie between the first of the times `t` and each."""
    steps = (t - t[0]) / interval
    if (off := np.abs(steps - np.round(steps)) > 0.25).any():
        raise InputError(
            f"The map steps once in {interval:.6g}, but the time {t[off][0]:.10g} is between two steps. "
            "Give times that are whole steps apart."
        )
    return np.round(steps).astype(int)


def usual_interval(data: Trajectories) -> float:
    """The time from one row to the next, where none is missing."""
    gaps = np.concatenate([np.diff(np.unique(t)) for t in data.t])
    return float(np.median(gaps[gaps < 1.25 * gaps.min()])) if len(gaps) else 1.0


def with_every_step(data: Trajectories) -> Trajectories:
    """The data with an empty row for each step that they skip."""
    interval, missing = usual_interval(data), []
    for t in data.t:
        if (steps := whole_steps(t, interval))[-1] > 100 * len(t):
            raise InputError(
                f"The rows are too uneven for a map that steps once in {interval:.6g}. Give one row a step."
            )
        missing.append(t[0] + interval * np.setdiff1d(np.arange(steps[-1]), steps))
    return data.with_times(missing)
