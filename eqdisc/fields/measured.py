"""Readings that are formulas of the states, the inputs and the constants."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import RUN, TIME
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import Expr, nodes_of, rewritten, var
from eqdisc.fields.field import Field
from eqdisc.fields.observation import Observation, Reading
from eqdisc.fields.symbolic import SymbolicField


class Measured(Observation):
    """One expression for each output. Its `change(a)` is a at this row less a at the last row of an earlier time.

    The points that it is given are successive rows. Where there is no row before, such an output is NaN.
    """

    kind = "formulas"

    def __init__(self, exprs: Sequence[Expr]):
        self.exprs, self.changes = tuple(exprs), nodes_of("change", exprs)
        self._inner = tuple(node[1] for node in self.changes)
        self._names = tuple(f"change§{j}" for j in range(len(self.changes)))
        self._outer = tuple(
            rewritten(expr, dict(zip(self.changes, map(var, self._names), strict=True))) for expr in exprs
        )
        self.looks_back = np.array([bool(nodes_of("change", [expr])) for expr in exprs])

    def predict(self, field: Field, z: Array) -> Array:
        return self.linearised(field, z).outputs

    def linearised(self, field: Field, z: Array, *, parameters: bool = True) -> Reading:
        assert isinstance(field, SymbolicField)
        if not self.changes:
            return Reading(*field.evaluated(self.exprs, z))
        before, count, dim = row_before(z), len(self.changes), field.signature.dim
        inner, by_state, by_parameter = field.evaluated(self._inner, z)
        program = field.program(self._outer, (*self._names, *field.signature.variables))
        _, outputs, slopes, tangents = program.run(
            np.c_[inner - inner[before], z],
            field.table,
            np.eye(len(self.exprs)),
            slopes=count + dim,
            tangents=len(field.slots),
        )
        weights = slopes[..., :count]
        direct = weights @ (by_parameter - by_parameter[before])
        if field.slots:
            direct[..., len(field.free) :] += tangents
        outputs[np.outer(before < 0, self.looks_back)] = np.nan
        return Reading(outputs, slopes[..., count:] + weights @ by_state, direct, -weights @ by_state[before])

    def describe(self) -> dict[str, Any]:
        return {"outputs": [unparse(expr) for expr in self.exprs]}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        return cls([parse(text, changes=True) for text in description["outputs"]])


def row_before(z: Array) -> Array:
    """For each of some successive points, the last one of its run at an earlier time; −1 if there is none."""
    rows, opens = np.arange(len(z)), np.diff(z[:, RUN], prepend=np.nan) != 0
    first = np.maximum.accumulate(np.where(opens | (np.diff(z[:, TIME], prepend=np.nan) != 0), rows, 0))
    return np.where(opens[first], -1, first - 1)
