"""The interface of an observation: readings that are functions of the states."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr
from eqdisc.fields.field import Field

_NUDGE = 1e-6  # of a variable's size, in a central difference


class Reading(NamedTuple):
    """The outputs (n, outputs) at some points, with their derivatives (n, outputs, ...)."""

    outputs: Array
    by_state: Array
    by_parameter: Array | None
    by_earlier_state: Array | None = None  # at the last point of an earlier time, if any output reads that


class Observation:
    """The `outputs` of a signature. A state with a column of its own is read directly, and needs none.

    This class has no outputs. A subclass need only write `predict`. Its constants are among the field's parameters.
    """

    kind: ClassVar[str] = "direct"
    exprs: tuple[Expr, ...] = ()  # the outputs as formulas, if they are such

    def predict(self, field: Field, z: Array) -> Array:
        """Map points (n, width) to the outputs without their noise, (n, outputs)."""
        return np.empty((len(z), 0))

    def linearised(self, field: Field, z: Array, *, parameters: bool = True) -> Reading:
        """By central differences. Without `parameters`, the derivatives by those may be left out."""
        nudges = np.diag(_NUDGE * (np.abs(z).max(axis=0) + _NUDGE))[: field.signature.dim]
        slopes = [(self.predict(field, z + d) - self.predict(field, z - d)) / (2 * d.sum()) for d in nudges]
        direct = np.zeros((len(z), len(field.signature.outputs), len(field.parameters))) if parameters else None
        for j, nudge in enumerate(np.diag(_NUDGE * (np.abs(field.parameters) + _NUDGE)) if parameters else ()):
            up, down = (self.predict(field.with_parameters(field.parameters + d), z) for d in (nudge, -nudge))
            assert direct is not None
            direct[..., j] = (up - down) / (2 * nudge[j])
        return Reading(self.predict(field, z), np.stack(slopes, axis=2), direct)

    def readings(self, field: Field, z: Array) -> Array:
        """The states and then the outputs, (n, channels)."""
        states = z[:, : field.signature.dim]
        return np.hstack([states, self.predict(field, z)]) if field.signature.outputs else states

    def describe(self) -> dict[str, Any]:
        """Plain data from which `restore` rebuilds this observation."""
        return {}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        return cls()
