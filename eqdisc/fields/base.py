"""The interface of every vector field, and of the models that say which fields to try."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from eqdisc.data.trajectories import Array, Trajectories

if TYPE_CHECKING:
    from torch import Tensor

    from eqdisc.fields.library import Library
    from eqdisc.fields.symbolic import Part


@dataclass(frozen=True)
class Signature:
    """What a field reads. A *point* holds the states, the inputs, the time and the run's index, in that order.

    With `order` m, the states are laid out as (x, x_dot, ...): m blocks of equal length.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    time: str = "t"
    runs: tuple[str, ...] = ("1",)
    order: int = 1

    @classmethod
    def of(cls, data: Trajectories, order: int = 1) -> Self:
        """Every state and input of the data. Above order 1 the derivatives <name>_dot, ... are states too."""
        base = [name for name in data.names if order == 1 or name.removesuffix("_dot") not in set(data.names) - {name}]
        states = tuple(name + "_dot" * m for m in range(order) for name in base)
        return cls(states, data.input_names, data.time_name, data.labels, order)

    @property
    def dim(self) -> int:
        return len(self.states)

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
        z[:, : self.dim], z[:, self.dim : -2], z[:, -2], z[:, -1] = x, u, t, run
        return z


@dataclass(frozen=True)
class Region:
    """Where the data lie, which sets every scale that a model needs.

    Attributes:
        points: Points on the smoothed curves, (n, width).
        velocities: The slopes of those curves, (n, dim). Only starting guesses and scales come from them.
        starts: Known values at the start of each run, (runs, dim).

    All three are NaN where nothing is known, as for a hidden state.
    """

    signature: Signature
    points: Array
    velocities: Array
    starts: Array

    @cached_property
    def rates(self) -> Array:
        """The usual rate of change of each state, (dim,); above zero even for one at rest."""
        size = np.abs(self.points[:, : self.signature.dim]).max(axis=0)
        least = 1e-6 * np.where(size == 0, 1, size) / (np.ptp(self.points[:, -2]) or 1)
        return np.maximum(np.sqrt(np.mean(self.velocities**2, axis=0)), least)

    def filled(self, typical: Array) -> "Region":
        """The region with each hidden state spread over its `typical` size, moving at the pace of the others."""
        hidden = np.flatnonzero(np.isnan(self.rates))
        points, velocities = self.points.copy(), self.velocities.copy()
        points[:, hidden] = typical[hidden] * np.linspace(0.1, 2, len(points))[:, None]
        velocities[:, hidden] = typical[hidden] * np.nanmean(
            self.rates / np.abs(self.points[:, : len(typical)]).max(axis=0)
        )
        return replace(self, points=points, velocities=velocities)


class Field(ABC):
    """x' = f(point), with free `parameters`. A field never changes: training makes new ones."""

    kind: ClassVar[str]
    signature: Signature
    parameters: Array

    @abstractmethod
    def with_parameters(self, parameters: Array) -> Self: ...

    @abstractmethod
    def rates(self, z: Array) -> Array:
        """Map points (n, width) to velocities (n, dim)."""

    @abstractmethod
    def jacobian(self, z: Array) -> tuple[Array, Array]:
        """The velocities (n, dim), and their derivatives by the states (n, dim, dim)."""

    @abstractmethod
    def sensitivity(self, z: Array, transfer: Array) -> Array:
        """Σ_s transfer[i, s] @ ∂f/∂parameters(z[i, s]), as (n, dim, parameters).

        Args:
            z: The points at which each step reads the field, (n, stages, width).
            transfer: How each reading moves the step's end, (n, stages, dim, dim).
        """

    @abstractmethod
    def tensor_rates(self, z: "Tensor", parameters: "Tensor") -> "Tensor":
        """`rates` in torch, differentiable in both arguments, for points (..., width)."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain data from which `restore` rebuilds this field, given its signature and parameters."""

    @classmethod
    @abstractmethod
    def restore(cls, signature: Signature, description: Mapping[str, Any], parameters: Array) -> Self: ...

    def step_limits(self) -> tuple[Array, Array] | None:
        """The least and the greatest change of each parameter that one training step may make."""
        return None

    def moved(self, step: Array) -> Self:
        """The field after a training step."""
        return self.with_parameters(self.parameters + step)

    def clipped(self) -> Self:
        """The field with its parameters put back within their bounds."""
        limits = self.step_limits()
        return self if limits is None else self.moved(np.clip(0.0, *limits))

    def within(self, lipschitz: float | None, offset: float | None) -> Self:
        """The nearest field with at most this Lipschitz constant and ‖f(0)‖, for a kind that can be held to them."""
        return self

    def reads(self, name: str) -> bool:
        """Whether the field depends on an input or on the time."""
        return name in self.signature.inputs

    def lipschitz(self, z: Array) -> float:
        """The largest slope of the field at the points `z`: an estimate of its Lipschitz constant around them."""
        slopes = self.jacobian(z)[1][:, -(self.signature.dim // self.signature.order) :]
        if not np.isfinite(slopes).all():
            return np.inf
        return float(np.sqrt(np.linalg.eigvalsh(slopes.transpose(0, 2, 1) @ slopes).max()))

    def lipschitz_bound(self, z: Array) -> float:
        """A Lipschitz constant on the box that holds the points `z`, proved where the kind of field allows it."""
        return self.lipschitz(z)


class Model(ABC):
    """What the user asks for: a family of fields, from which training picks one."""

    size: int | None = None  # the number of terms to choose, if that is not left to the evidence

    @abstractmethod
    def signature(self, data: Trajectories) -> Signature:
        """The states to model, measured or hidden, and the inputs to read."""

    @abstractmethod
    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        """Fields to start training from, each with a typical size of every state (dim,), used for hidden ones."""

    def library(self, base: Field, region: Region) -> "Library | None":
        """The terms that may be added to a starting field, if the form of the field is to be discovered."""
        return None

    def beyond(self, library: "Library") -> "Library | None":
        """The `library`'s terms, in their order, and then the usual ones that the user's options left out."""
        return None

    def fixed_parts(self, signature: Signature) -> list[list["Part"]]:
        """For each part of the starting field, the ways in which it may enter the equations, if there is a choice."""
        return []

    def known_starts(self) -> Mapping[str, float | str]:
        """States whose value at each run's first sample is known: a number, or the name of a column."""
        return {}
