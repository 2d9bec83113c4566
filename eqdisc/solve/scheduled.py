"""What an experiment states besides its rates: the formulas of its starts, and the jumps at its doses."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import Expr, variables
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Opening, Transition


class Scheduled(Transition):
    """A transition of a `SymbolicField` with such formulas.

    A jump happens wherever a dose that it names is not 0, or any dose if it names none.
    """

    def __init__(self, starts: Mapping[int, Expr] | None = None, jumps: Mapping[int, Expr] | None = None):
        self.starts, self.jumps = dict(starts or {}), dict(jumps or {})

    def fires(self, field: Field, samples: Samples) -> Array:
        """Whether each jump happens at each sample, (samples, jumps)."""
        doses, names = samples.inputs.doses, field.signature.inputs
        named = np.array([np.isin(names, variables(expr)) & doses for expr in self.jumps.values()], dtype=bool)
        named = named.reshape(len(self.jumps), len(names))
        return (samples.u != 0) @ np.where(named.any(axis=1, keepdims=True), named, doses).T

    def jumped(self, field: Any, z: Array, fires: Array) -> tuple[Array, Array, Array]:
        """What the jumps add at the points `z` (n, dim), and its derivatives by the states and the parameters."""
        into = np.eye(field.signature.dim)[:, list(self.jumps)]
        added, by_state, by_parameter = field.evaluated(tuple(self.jumps.values()), z)
        added, by_state, by_parameter = (
            into @ np.where(fires[..., None], part, 0.0) for part in (added[..., None], by_state, by_parameter)
        )
        return added[..., 0], by_state, by_parameter

    def opening(self, field: Any, x: Array, mesh: Mesh, pinned: Array) -> Opening | None:
        known, samples = ~np.isnan(pinned), mesh.samples
        if not ((self.starts or self.jumps) and known.any()):
            return None
        z = samples.points(np.where(known, pinned, x[mesh.first]), samples.first)
        start, columns = z[:, : samples.dim], np.zeros((*pinned.shape, len(field.parameters)))
        if self.starts:
            start[:, list(self.starts)], _, columns[:, list(self.starts)] = field.evaluated(
                tuple(self.starts.values()), z
            )
        if self.jumps:
            added, by_state, by_parameter = self.jumped(field, z, self.fires(field, samples)[samples.first])
            start, columns = start + added, columns + by_state @ columns + by_parameter
        return Opening(np.where(known, start - x[mesh.first], 0.0), columns * known[..., None])

    def dosed(self, field: Field, x0: Array, course: Samples) -> Array:
        if not self.jumps:
            return x0
        return x0 + self.jumped(field, course.points(x0[None], [0]), self.fires(field, course[:1]))[0][0]

    def describe(self) -> dict[str, Any]:
        return {name: {k: unparse(expr) for k, expr in getattr(self, name).items()} for name in ("starts", "jumps")}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        return cls(*({int(k): parse(text) for k, text in description[name].items()} for name in ("starts", "jumps")))
