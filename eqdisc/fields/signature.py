"""What a field reads, and where the data put those variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from eqdisc.data.samples import RUN, TIME
from eqdisc.data.trajectories import Array, Trajectories


@dataclass(frozen=True)
class Signature:
    """What a field reads. A *point* holds the states, the inputs, the time and the run's index, in that order.

    With `order` m, the states are laid out as (x, x_dot, ...): m blocks of equal length.

    Attributes:
        outputs: The measured columns that are functions of a point, and not states.
        doses: Those of the inputs that are doses.
        interval: For a map, whose field gives the next states and not their rates, the time between two steps.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    time: str = "t"
    runs: tuple[str, ...] = ("1",)
    order: int = 1
    outputs: tuple[str, ...] = ()
    doses: tuple[str, ...] = ()
    interval: float = 0.0

    @classmethod
    def of(cls, data: Trajectories, order: int = 1) -> Self:
        """Every state and input of the data. Above order 1 the derivatives <name>_dot, ... are states too."""
        base = [name for name in data.names if order == 1 or name.removesuffix("_dot") not in set(data.names) - {name}]
        states = tuple(name + "_dot" * m for m in range(order) for name in base)
        return cls(states, data.input_names, data.time_name, data.labels, order, doses=data.doses)

    @property
    def dim(self) -> int:
        return len(self.states)

    @property
    def block(self) -> int:
        """The number of states of each order of derivative."""
        return self.dim // self.order

    @property
    def channels(self) -> tuple[str, ...]:
        """All that could have been measured: the states, then the outputs."""
        return (*self.states, *self.outputs)

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.states, *self.inputs, self.time)

    @property
    def width(self) -> int:
        """The length of a point."""
        return len(self.variables) + 1

    def points(self, x: Array, u: Array | float = 0.0, t: Array | float = 0.0, run: Array | int = 0) -> Array:
        """Points (n, width) from states (n, dim), and what else the field may read."""
        z = np.empty((len(x), self.width))
        z[:, : self.dim], z[:, self.dim : TIME], z[:, TIME], z[:, RUN] = x, u, t, run
        return z


@dataclass(frozen=True)
class Region:
    """Where the data lie, which sets every scale that a model needs.

    Attributes:
        points: Points on the smoothed curves, (n, width).
        velocities: The slopes of those curves, (n, dim). Only starting guesses and scales come from them.
        starts: Known values at the start of each run, (runs, dim).
        sizes: The rms of each output, and of each dose where it is given.
        step: The usual time between samples.
        output_pace: The rms slope of the outputs over their spread.

    The arrays are NaN where nothing is known, as for a hidden state.
    """

    signature: Signature
    points: Array
    velocities: Array
    starts: Array
    sizes: Mapping[str, float] = field(default_factory=dict)
    step: float = 0.0
    output_pace: float = 0.0

    @cached_property
    def rates(self) -> Array:
        """The usual rate of change of each state, (dim,); above zero even for one at rest."""
        size = np.abs(self.points[:, : self.signature.dim]).max(axis=0)
        least = 1e-6 * np.where(size == 0, 1, size) / (np.ptp(self.points[:, TIME]) or 1)
        return np.maximum(np.sqrt(np.mean(self.velocities**2, axis=0)), least)

    @property
    def pace(self) -> float:
        """A guess at the usual relative rate of change, where no state is measured."""
        return max(3 / float(np.ptp(self.points[:, TIME]) or 1), self.output_pace / 2)

    def filled(self, typical: Array) -> Region:
        """The region with each hidden state spread over its `typical` size, moving at the pace of the others."""
        hidden = np.flatnonzero(np.isnan(self.rates))
        points, velocities = self.points.copy(), self.velocities.copy()
        points[:, hidden] = typical[hidden] * np.linspace(0.1, 2, len(points))[:, None]
        paces = self.rates / np.abs(self.points[:, : len(typical)]).max(axis=0)
        velocities[:, hidden] = typical[hidden] * (np.nanmean(paces) if len(hidden) < len(paces) else self.pace)
        return replace(self, points=points, velocities=velocities)
