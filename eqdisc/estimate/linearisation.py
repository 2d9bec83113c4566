"""The arrays behind a fit: its steps, their derivatives, and the filter that eliminates the nodes."""

from weakref import WeakSet

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.estimate.augmented import augmented, padded
from eqdisc.estimate.kalman import Filter
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.transition import Step


class Linearisation:
    """The arguments are those of a `Fit`.

    Attributes:
        columns: The steps' derivatives by the parameters, (nodes - 1, dim, parameters).
        whitened: The regression's columns and then minus its target, (readings, parameters + 1).
        correction: Of the deviance, for the readings that are not Gaussian.
    """

    def __init__(self, estimate: Estimate, free: bool, step: Step | None):
        (problem, field, x), mesh = estimate, estimate.problem.mesh
        self.step = step = step or problem.transition.linearise(field, x, mesh)
        self.predicted, reading, moving = mesh.gather(x), None, free or bool(field.varying)
        if field.signature.outputs:
            reading = problem.observation.linearised(field, mesh.samples.points(self.predicted), parameters=moving)
            self.predicted = np.hstack([self.predicted, reading.outputs])
        opening = problem.transition.opening(field, x, mesh, problem.pinned[mesh.samples.first])
        columns = problem.transition.sensitivity(field, step, mesh) if moving else np.empty((*x[1:].shape, 0))
        system = augmented(problem, field, step, reading, columns, opening)
        self._residual, self.variance, self.correction = problem.working_residuals(self.predicted)
        self.filter = Filter(system.transition, system.process, self.variance, mesh.first, system.rows)
        self.columns = np.ascontiguousarray(columns if free else columns[..., :0])
        self.size, self._opening, direct = system.process.shape[1], None, None
        if system.opening is not None:
            self._opening = np.zeros((*system.opening.shape, self.columns.shape[2] + 1))
            self._opening[..., -1] = system.opening
            if opening and free:
                self._opening[:, : problem.dim, :-1] = opening.columns
        if reading and reading.by_parameter is not None and free:
            direct = mesh.scatter(reading.by_parameter, 0.0)
        miss = np.ascontiguousarray(step.miss)
        self.whitened = self.filter.whiten(self.columns, miss, self._residual, direct, self._opening)

    def moves(self, push: Array, left: Array, step: Array) -> Array:
        """The best change of the filter's states, when the steps gain a `push` and the residuals `left` remain."""
        opening = None if self._opening is None else self._opening @ np.append(step, 1)
        return self.filter.smooth(padded(self.step.miss + push, self.size), left, opening, self._residual)[0]


class Holder:
    """Keeps a linearisation. Only one large one is in memory at a time, and another is made again when it is wanted."""

    def __init__(self, estimate: Estimate, free: bool, step: Step | None):
        self._arguments, footprint = (estimate, free, step), estimate.problem.footprint(estimate.field)
        self.is_large = (footprint if free else footprint._replace(parameters=0)).is_large(len(estimate.x))
        self.held: Linearisation | None = None

    def get(self) -> Linearisation:
        if (held := self.held) is None:
            if self.is_large:
                make_room()
                _holding.add(self)
            held = self.held = Linearisation(*self._arguments)
        return held


_holding = WeakSet[Holder]()


def make_room() -> None:
    """Let go of any large linearisation."""
    for holder in _holding.copy():
        holder.held = None
        _holding.discard(holder)
