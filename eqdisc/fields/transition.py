"""The interface of a transition: how a field carries the state from one node of a mesh to the next."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr
from eqdisc.fields.field import Field


class Step(NamedTuple):
    """To first order, δx[i+1] = miss[i] + jacobian[i] @ δx[i] + Σ_s transfer[i, s] @ δf(points[i, s])."""

    miss: Array  # (steps, dim)
    jacobian: Array  # (steps, dim, dim)
    points: Array  # (steps, stages, width): where each step reads the field, its start first
    transfer: Array  # (steps, stages, dim, dim)
    past: Past | None = None
    detail: Any = None  # for the transition's own use


class Past(NamedTuple):
    """Earlier states that move the steps: step `step[j]` gains pull[j] · δx[source[j]] at the node `node[j]`."""

    step: Array
    source: Array
    node: Array  # with a fraction, between two nodes
    pull: Array  # (entries, dim)


class Opening(NamedTuple):
    """To first order, the stated start of each trajectory is its first node + miss + columns @ δparameters."""

    miss: Array  # (trajectories, dim)
    columns: Array  # (trajectories, dim, parameters)


class Solution(NamedTuple):
    """One simulation, as far as it got.

    Attributes:
        x: The states at the samples, (samples, dim); NaN where it did not get to.
        position, nodes: The solver's own steps as positions of a `Mesh`, and the states there.
        diverged_at: The time at which it diverged, if it did.
        calls: How often the field was evaluated.
    """

    x: Array
    position: Array
    nodes: Array
    diverged_at: float | None = None
    calls: int = 0


class Transition(ABC):
    """A subclass need only write `linearise`. Its constants are among the field's parameters.

    Attributes:
        is_flow: Whether it solves x' = f(x) and nothing else, as the error budget and the rollouts assume.
        starts, jumps: For some states by their index: the formula of the start, and of what a dose adds.
        divisible: Whether an interval between two samples may be cut into several steps.
        has_pieces: Whether it cuts each step once more, at its own events.
    """

    kind: ClassVar[str] = "other"
    is_flow = divisible = has_pieces = False
    starts: Mapping[int, Expr] = frozendict()
    jumps: Mapping[int, Expr] = frozendict()

    @abstractmethod
    def linearise(self, field: Field, x: Array, mesh: Mesh) -> Step:
        """The steps from each of the nodes `x` (nodes, dim) to the next."""

    def sensitivity(self, field: Field, step: Step, mesh: Mesh) -> Array:
        """The derivative of each step's end by the field's parameters, (steps, dim, parameters)."""
        return field.sensitivity(step.points, step.transfer)

    def local_error(self, field: Field, step: Step, mesh: Mesh) -> Array:
        """An estimate of each step's numerical error, (steps, dim)."""
        return np.zeros_like(step.miss)

    def opening(self, field: Field, x: Array, mesh: Mesh, pinned: Array) -> Opening | None:
        """What sets the starts that are `pinned` (trajectories, dim), if they are more than those numbers."""
        return None

    def dosed(self, field: Field, x0: Array, course: Samples) -> Array:
        """The state after any dose at the first time of the `course`."""
        return x0

    def covariance(self, step: Step, mesh: Mesh, diffusion: Array) -> Array:
        """What noise in the dynamics adds in each step (steps, dim, dim), at these variances (dim,) in unit time."""
        eye, root = np.eye(len(diffusion)), np.sqrt(diffusion)
        mean, rise = (step.jacobian + eye) / 2 * root, (step.jacobian - eye) * root
        return mesh.h[:, None, None] * (mean @ mean.mT + rise @ rise.mT / 12)

    def solve(
        self, field: Field, x0: Array, course: Samples, size: Array, effort: float, kicks: Array | None = None
    ) -> Solution:
        """Simulate one run from `x0`. This default takes one explicit step from each sample to the next.

        Args:
            course: The times and the inputs.
            size: The typical size of each state, (dim,).
            effort: About how many evaluations of the field to stop after.
            kicks: Noise to add to the states at the start and at the end of each interval, (intervals, 2, dim).
        """
        x = np.tile(x0, (len(course), 1))
        for i in range(len(course) - 1):
            x[i + 1] += self.linearise(field, x[i : i + 2], Mesh(course[i : i + 2], np.ones(1, dtype=int))).miss[0]
            x[i + 1] += 0 if kicks is None else kicks[i].sum(axis=0)
            if not np.isfinite(x[i + 1]).all():
                x[i + 1 :] = np.nan
                return Solution(x, np.arange(i + 1.0), x[: i + 1], float(course.t[i]), i)
        return Solution(x, np.arange(len(x), dtype=float), x, None, len(x))

    def describe(self) -> dict[str, Any]:
        """Plain data from which `restore` rebuilds this transition."""
        return {}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        return cls()
