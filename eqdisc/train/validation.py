"""A network's error on the stretches that were held out of its training, by real rollouts."""

from typing import NamedTuple

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.windows import Windows
from eqdisc.fields.field import Field
from eqdisc.measurement.noise import PRECISION
from eqdisc.solve.runge_kutta import integrate
from eqdisc.train.state import State
from eqdisc.train.task import Task

_MOST = 2000  # samples
_SLACK = 1e-3
_FAR = 10.0  # times a channel's variation: what a diverged rollout counts as


class HeldOut(NamedTuple):
    """The rms miss, in units of the noise and as a share of the variation, of rollouts of up to `horizon` samples."""

    in_noise: float
    share: float
    horizon: int

    @property
    def is_noise(self) -> bool:
        """Whether there is next to nothing left to learn."""
        return self.in_noise < thresholds.HELD_OUT_RATIO or self.share < thresholds.NETWORK_ERROR / 5


class Validation:
    """Only the start of each held-out stretch is fitted to it.

    Args:
        scale: The typical size of each state, (dim,).
    """

    def __init__(self, task: Task, scale: Array):
        held = task.held_out if task.held_out.any() else ~task.held_out
        self.problem, self.x = task.part(held & (np.cumsum(held) <= _MOST), scale, _SLACK)
        self.windows, self.variation = Windows(self.problem, self.problem.samples.first), task.samples.scale
        self._last: tuple[Field, HeldOut] | None = None

    def of(self, field: Field) -> HeldOut:
        if self._last is None or self._last[0] is not field:
            self._last = field, self._measured(field)
        return self._last[1]

    def _measured(self, field: Field) -> HeldOut:
        problem, windows, samples = self.problem, self.windows, self.problem.samples
        fit = minimise(problem, field, self.x, free=False, steps=4, tolerance=3.0)
        x = fit.x if fit else self.x
        if problem.transition.is_flow and (substeps := windows.substeps(field, x)):
            x = windows.join(integrate(field, x[windows.nodes[:, 0]], windows.h, windows.context, substeps), x)
        gaps = samples.y - problem.observation.readings(field, samples.points(x[problem.mesh.at_samples]))
        shares = np.fmin(np.abs(gaps) / self.variation, _FAR) ** 2
        noise = problem.noise.variance / self.variation**2 + PRECISION**2
        kept = samples.seen & (problem.noise.excess == 0)
        return HeldOut(
            float(np.mean((shares / noise)[kept]) ** 0.5), float(shares[kept].mean() ** 0.5), samples.longest
        )


def validation_of(task: Task, state: State) -> Validation:
    if (key := ("validation", task.samples.inputs.rules)) not in task.made:
        task.made[key] = Validation(task, state.estimate.problem.scale)
    return task.made[key]


def held_out(task: Task, state: State) -> HeldOut:
    """The error of the network, or of its fold if it has been fitted to the held-out stretches too."""
    with np.errstate(all="ignore"):
        return validation_of(task.under(state.estimate.problem.rules), state).of(
            state.fields.get("fold", state.estimate.field)
        )
