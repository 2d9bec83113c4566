"""Delays and switches as extra inputs of a field, and the moments at which those jump."""

from dataclasses import replace

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.expressions.tree import ZERO, derivative, div, neg, nodes_of, rewritten, substitute, var
from eqdisc.fields.symbolic import SymbolicField


class Signals:
    """What a field reads of the past, and its switches. In a *wide* point they follow the states.

    Attributes:
        wide: The field that reads them there.
        source: For each delay, the place in an ordinary point of the variable that it reads, (delays,).
    """

    def __init__(self, field: SymbolicField):
        signature, exprs = field.signature, [part.expr for part in field.parts]
        self.delays, self.switches = nodes_of("at", exprs), tuple(filter(field.is_switch, nodes_of("sign", exprs)))
        names = {node: f"signal§{j}" for j, node in enumerate((*self.delays, *self.switches))}
        self.count, self.dim = len(names), signature.dim
        self.source = np.array([signature.variables.index(node[1][1]) for node in self.delays], dtype=np.int64)
        parts = [
            p._replace(expr=rewritten(p.expr, {node: var(name) for node, name in names.items()})) for p in field.parts
        ]
        widened = replace(signature, inputs=(*names.values(), *signature.inputs))
        self._wide = SymbolicField(widened, parts, field.constants, field.parameters) if names else None
        # At time 0, a delay's argument is minus its lag, and a switch's is minus its slope times its moment.
        slopes = [derivative(node[1], signature.time) for node in self.switches]
        arguments = [neg(node[2]) for node in self.delays] + [
            div(neg(n[1]), s) for n, s in zip(self.switches, slopes, strict=True)
        ]
        self._timings = tuple(substitute(expr, {signature.time: ZERO}) for expr in (*arguments, *slopes))

    @classmethod
    def of(cls, field: SymbolicField) -> Signals:
        return field.once(cls, lambda: cls(field))

    def wide(self, field: SymbolicField) -> SymbolicField:
        if self._wide is None:
            return field
        return (self._wide.with_effects(field.effects) if field.varying else self._wide).with_parameters(
            field.parameters
        )

    def timings(self, field: SymbolicField, runs: Array) -> tuple[Array, Array, Array]:
        """In each of some runs: the lags and then the moments, their derivatives by the parameters, and final signs."""
        if not self.count:
            return np.zeros((len(runs), 0)), np.zeros((len(runs), 0, len(field.parameters))), np.zeros((len(runs), 0))
        values, _, slopes = field.evaluated(
            self._timings, field.signature.points(np.zeros((len(runs), self.dim)), run=runs)
        )
        values[:, : len(self.delays)] = values[:, : len(self.delays)].clip(0)
        return values[:, : self.count], slopes[:, : self.count], np.sign(values[:, self.count :])


def breaks(samples: Samples, place: int, dosed: Array) -> Array:
    """The samples at which the variable at this place of a point jumps or bends, besides those that start a run.

    Args:
        dosed: Whether a dose makes the states jump at each sample.
    """
    if place < samples.dim:
        return np.flatnonzero(dosed & ~samples.first)
    u, rule = samples.u[:, place - samples.dim], samples.inputs.rules[place - samples.dim]
    changed = np.diff(u, prepend=u[0]) != 0
    return np.flatnonzero((changed | (np.roll(changed, -1) & (rule != "hold"))) & ~samples.first & (rule != "cubic"))
