"""The interface of an observation: readings that are functions of the states."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field

_NUDGE = 1e-6  # of a variable's size, in a central difference


class Observation:
    """The `outputs` of a signature. A state with a column of its own is read directly, and needs none.

    This class has no outputs. A subclass need only write `predict`. Its constants are among the field's parameters.
    """

    kind: ClassVar[str] = "direct"

    def predict(self, field: Field, z: Array) -> Array:
        """Map points (n, width) to the outputs without their noise, (n, outputs)."""
        return np.empty((len(z), 0))

    def linearise(self, field: Field, z: Array) -> tuple[Array, Array]:
        """The outputs, and their derivatives by the states (n, outputs, dim)."""
        nudges = np.diag(_NUDGE * (np.abs(z).max(axis=0) + _NUDGE))[: field.signature.dim]
        slopes = [(self.predict(field, z + d) - self.predict(field, z - d)) / (2 * d.sum()) for d in nudges]
        return self.predict(field, z), np.stack(slopes, axis=2)

    def sensitivity(self, field: Field, z: Array) -> Array:
        """The derivatives of the outputs by the field's parameters, (n, outputs, parameters)."""
        out = np.zeros((len(z), len(field.signature.outputs), len(field.parameters)))
        for j, nudge in enumerate(np.diag(_NUDGE * (np.abs(field.parameters) + _NUDGE))):
            up, down = (self.predict(field.with_parameters(field.parameters + d), z) for d in (nudge, -nudge))
            out[..., j] = (up - down) / (2 * nudge[j])
        return out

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
