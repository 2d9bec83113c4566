"""The transition of a reaction model: stiff, with events, and perhaps starting from a steady state."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import Expr, var
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Opening, Solution, Step, Transition
from eqdisc.solve.extrapolation import Bundles, Events, evaluated

NUDGE, TIGHT = 1e-6, 1e-9  # the relative step of a difference quotient, and the tolerance of a final solution
_FOREVER = 1e9  # times the longest run


class Reactions(Transition):
    """Each step is solved to a tolerance, with its inputs held. Every state has a formula for its start.

    Args:
        settle: The inputs under which each run first comes to a steady state, as {input's index: formula}.
        settled: What some states are then set to.
    """

    kind = "reactions"

    def __init__(
        self, starts: Mapping[int, Expr], events: Events, settle: Mapping[int, Expr] | None, settled: Mapping[int, Expr]
    ):
        self.starts, self.events, self.settle, self.settled = dict(starts), events, settle, settled

    def bundles(self, field: SymbolicField) -> Bundles:
        return field.once(Bundles, lambda: Bundles(field, self.events))

    def evaluated(
        self, field: SymbolicField, exprs: tuple[Expr, ...], x: Array, rest: Array, constants: Array
    ) -> Array:
        """As `extrapolation.evaluated`."""
        program = field.once((Bundles, exprs), lambda: self.bundles(field).compiled(exprs, field.signature.variables))
        return evaluated(program, x, rest, constants)

    def begun(self, field: SymbolicField, constants: Array, samples: Samples, tolerance: float) -> Array:
        """The start of each run under a bundle of `constants`, (runs, dim, members)."""
        signature, rest = field.signature, np.c_[samples.u, samples.t][samples.first]
        x, before = np.zeros((len(rest), signature.dim, constants.shape[1])), rest.copy()
        if self.settle:
            before[:, list(self.settle)] = self.evaluated(field, tuple(self.settle.values()), x, rest, constants)[
                ..., 0
            ]
        x = self.evaluated(field, tuple(self.starts[k] for k in range(signature.dim)), x, before, constants)
        if self.settle is None:
            return x
        before, rows, alike = np.unique(before, axis=0, return_index=True, return_inverse=True)
        t, first = np.tile([0, _FOREVER * np.ptp(samples.t)], len(rows)), np.tile([True, False], len(rows))
        steady = self.bundles(field).solve(
            x[rows], constants, t, before[:, :-1].repeat(2, axis=0), first, least_size(x), tolerance, settle=True
        )
        exprs = tuple(self.settled.get(k, var(state)) for k, state in enumerate(signature.states))
        return self.evaluated(field, exprs, steady[1::2][alike], rest, constants)

    def opening(self, field: Any, x: Array, mesh: Mesh, pinned: Array) -> Opening | None:
        constants, steps = _nudged(field.values, field.strides)
        starts, known = self.begun(field, constants, mesh.samples, TIGHT), ~np.isnan(pinned)
        columns = (starts[..., 1:] - starts[..., :1]) / steps
        return Opening(np.where(known, starts[..., 0] - x[mesh.first], 0.0), columns * known[..., None])

    def linearise(self, field: Any, x: Array, mesh: Mesh) -> Step:
        count, dim, z = len(mesh.h), x.shape[1], mesh.context[:, :1].copy()
        z[:, 0, :dim], (constants, steps) = x[:-1], _nudged(field.values, field.strides)
        nudges = NUDGE * (np.abs(x[:-1]) + _size(x))
        x0 = x[:-1, :, None] + np.c_[np.zeros((dim, constants.shape[1])), np.eye(dim)] * nudges[..., None]
        ends = self.bundles(field).solve(
            x0, np.c_[constants, constants[:, :1].repeat(dim, axis=1)],
            (z[:, :, -2] + np.outer(mesh.h, [0, 1])).ravel(),
            z[:, 0, dim:-2].repeat(2, axis=0), np.tile([True, False], count), _size(x), TIGHT,
        )[1::2]  # fmt: skip
        changes = ends[..., 1:] - ends[..., :1]
        by_constant, by_state = changes[..., : len(steps)] / steps, changes[..., len(steps) :] / nudges[:, None]
        return Step(ends[..., 0] - x[1:], by_state, z, np.zeros((count, 1, dim, dim)), detail=by_constant)

    def sensitivity(self, field: Field, step: Step, mesh: Mesh) -> Array:
        return step.detail

    def solve(
        self, field: Any, x0: Array, course: Samples, size: Array, effort: float, kicks: Array | None = None
    ) -> Solution:
        size = 1e-3 * np.where((size := np.maximum(size, np.abs(x0))) > 0, size, 1.0)
        first = np.arange(len(course)) == 0
        x = self.bundles(field).solve(x0[None, :, None], field.values[:, None], course.t, course.u, first, size, TIGHT)[
            ..., 0
        ]
        reached = np.flatnonzero(~np.isnan(x[:, 0]))
        return Solution(
            x, reached.astype(float), x[reached], None if len(reached) == len(x) else float(course.t[reached[-1]])
        )

    def describe(self) -> dict[str, Any]:
        def texts(exprs: Mapping[int, Expr]) -> dict[int, str]:
            return {k: unparse(expr) for k, expr in exprs.items()}

        events = {unparse(trigger): texts(own) for trigger, own in self.events.items()}
        settle = None if self.settle is None else texts(self.settle)
        return {"starts": texts(self.starts), "events": events, "settle": settle, "settled": texts(self.settled)}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        def exprs(texts: Mapping[str, str]) -> dict[int, Expr]:
            return {int(k): parse(text) for k, text in texts.items()}

        events = {parse(trigger): exprs(own) for trigger, own in description["events"].items()}
        settle = None if description["settle"] is None else exprs(description["settle"])
        return cls(exprs(description["starts"]), events, settle, exprs(description["settled"]))


def _nudged(values: Array, strides: Array) -> tuple[Array, Array]:
    """A bundle of the constants as they are and with each nudged in turn, and the nudges."""
    steps = NUDGE * strides
    return values[:, None] + np.c_[np.zeros(len(values)), np.diag(steps)], steps


def least_size(x0: Array) -> Array:
    """For each state of a bundle of starts, the size under which its errors need not be relative to it."""
    largest = np.nan_to_num(np.abs(x0[..., 0]), posinf=0).max(axis=0)
    return 1e-4 * np.where(largest > 0, largest, 1e-2 * (largest[largest > 0].min() if largest.any() else 1e-3))


def _size(x: Array) -> Array:
    largest = np.abs(x).max(axis=0)
    return 1e-3 * np.where(largest > 0, largest, largest.max() or 1.0)
