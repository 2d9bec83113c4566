"""The interface of every vector field. Only `tensor_rates` must be written; built-in fields also compile the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
lazy import torch
lazy from torch import Tensor

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr
from eqdisc.fields.signature import Signature

_CHUNK = 1 << 21  # steps times parameters that are differentiated at once


class GaussianPrior(NamedTuple):
    """Independent parameters with mean 0, in groups that share a precision. The evidence adapts the precisions.

    Attributes:
        groups: The group of each parameter, (parameters,).
        precision: Of each group, to begin with.
        least, most: The limits of each group's precision.
    """

    groups: Array
    precision: Array
    least: Array | float = 0.0
    most: Array | float = np.inf


class Field(ABC):
    """x' = f(point), with free `parameters`. A field never changes: training makes new ones.

    Attributes:
        kind: Its name in a saved result.
        kinked: Whether it has so many kinks that a solver should not try to resolve each.
        thread_safe: Whether several threads may evaluate it at once.
    """

    kind: ClassVar[str] = "other"
    signature: Signature
    parameters: Array
    kinked = thread_safe = False
    varying: tuple[str, ...] = ()  # the constants that each run draws from a population

    def __init__(self, signature: Signature, parameters: Array):
        self.signature, self.parameters = signature, np.asarray(parameters, dtype=float)

    @abstractmethod
    def tensor_rates(self, z: Tensor, parameters: Tensor) -> Tensor:
        """Map points (..., width) to velocities (..., dim) in torch, differentiably in both arguments."""

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The tensors into which the parameters fall, in their order."""
        return [self.parameters.shape]

    def layered_rates(self, z: Tensor, layers: Sequence[Tensor]) -> Tensor:
        """`tensor_rates`, with the parameters in those tensors."""
        return self.tensor_rates(z, layers[0])

    def with_parameters(self, parameters: Array) -> Self:
        other = copy(self)
        object.__setattr__(other, "parameters", parameters)
        return other

    def rates(self, z: Array) -> Array:
        """Map points (n, width) to velocities (n, dim)."""
        return self.tensor_rates(torch.tensor(z), torch.tensor(self.parameters)).detach().numpy()

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        """The velocities (n, dim), and their derivatives by the states (n, dim, dim)."""
        with torch.inference_mode(False):
            return differentiated(lambda z: self.tensor_rates(z, torch.tensor(self.parameters)), torch.tensor(z))

    def sensitivity(self, z: Array, transfer: Array) -> Array:
        """Σ_s transfer[i, s] @ ∂f/∂parameters(z[i, s]), as (n, rows, parameters).

        Args:
            z: The points at which each step reads the field, (n, stages, width).
            transfer: How the field's value at each of them moves the step's end, (n, stages, rows, dim).
        """

        def moved(parameters: Tensor, points: Tensor, weights: Tensor) -> Tensor:
            return (weights * self.tensor_rates(points, parameters)[:, None]).sum(dim=(0, 2))

        each = torch.vmap(torch.func.jacrev(moved), (None, 0, 0), chunk_size=_CHUNK // (len(self.parameters) + 1) + 1)
        return each(*map(torch.tensor, (self.parameters, z, transfer))).numpy()

    def prior(self) -> GaussianPrior | None:
        """What damps and regularises the parameters. None leaves them to the data alone, and gives them intervals."""
        size = np.mean(self.parameters**2) + 1
        return GaussianPrior(np.zeros(len(self.parameters), dtype=int), np.array([0.1 / size]))

    def step_limits(self) -> tuple[Array, Array] | None:
        """The least and the greatest change of each parameter that one training step may make."""
        return None

    def step_sizes(self) -> Array | None:
        """How far each parameter usually moves in a step, if those that the data hardly see are to be held back."""
        return None

    def moved(self, step: Array, z: Array | None = None) -> Self:
        """The field after a training step. It may correct the step so that its effect at the points `z` is linear."""
        return self.with_parameters(self.parameters + step)

    def linear_parameters(self) -> tuple[slice, slice] | None:
        """Weights that enter linearly, and the constants inside their terms, if there are both."""
        return None

    def clipped(self) -> Self:
        """The field with its parameters put back within their bounds."""
        limits = self.step_limits()
        return self if limits is None else self.moved(np.clip(0.0, *limits))

    def within(self, lipschitz: float | None, offset: float | None) -> Self:
        """The nearest field with at most this Lipschitz constant and ‖f(0)‖, for a kind that can be held to them."""
        return self

    def softened(self, z: Array, share: float) -> Self:
        """The field with each jump spread over a `share` of its argument's range at the points `z`."""
        return self

    def on(self, device: str) -> Self:
        """The field that works out its NumPy results on a torch `device`, for a kind that can."""
        return self

    def equations(self, run: int | None = None) -> dict[str, Expr]:
        """Each state's rate as a formula; empty if there is none. Constants by run stay names without a `run`."""
        return {}

    @property
    def differs_by_run(self) -> bool:
        return False

    def reads(self, name: str) -> bool:
        """Whether the field depends on an input or on the time."""
        return name in self.signature.inputs

    def lipschitz(self, z: Array) -> float:
        """The largest slope of the field at the points `z`: an estimate of its Lipschitz constant around them."""
        slopes = self.jacobian(z)[1][:, -self.signature.block :]
        if not np.isfinite(slopes).all():
            return np.inf
        return float(np.sqrt(np.linalg.eigvalsh(slopes.transpose(0, 2, 1) @ slopes).max()))

    def lipschitz_bound(self, z: Array) -> float:
        """A Lipschitz constant on the box that holds the points `z`, proved where the kind of field allows it."""
        return self.lipschitz(z)

    def describe(self) -> dict[str, Any]:
        """Plain data from which `restore` rebuilds this field, given its signature and parameters."""
        return {}

    @classmethod
    def restore(cls, signature: Signature, description: Mapping[str, Any], parameters: Array) -> Self:
        return cls(signature, parameters)


def differentiated(rates_at: Callable[[Tensor], Tensor], z: Tensor) -> tuple[Array, Array]:
    """The velocities (n, dim) at the points `z`, and their derivatives by the states (n, dim, dim), by autograd."""
    with torch.enable_grad():
        points = z.detach().requires_grad_()
        rates = rates_at(points) + 0 * points[:, :1]
        rows = [torch.autograd.grad(column.sum(), points, retain_graph=True)[0] for column in rates.unbind(1)]
    return rates.detach().cpu().numpy(), torch.stack(rows, dim=1)[..., : len(rows)].contiguous().cpu().numpy()
