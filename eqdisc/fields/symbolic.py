"""A field written as a formula: what `Sindy`, `Linear` and `Formula` all produce."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
lazy import torch
lazy from torch import Tensor

from eqdisc.compiled import kernel
from eqdisc.data.samples import RUN
from eqdisc.data.trajectories import Array
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.program import Program
from eqdisc.expressions.tree import (
    Expr,
    add,
    derivative,
    evaluate,
    mul,
    nodes_of,
    num,
    substitute,
    var,
    variables,
)
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Signature
from eqdisc.parallel import blocks, mapped

_STRETCH = 1.5  # the most that one step changes the logarithm of a large constant


class Constant(NamedTuple):
    """A number to fit inside an expression.

    Attributes:
        stride: One training step may change it by this much, or by 70% if that is more.
        relative: Whether steps multiply it. Its bounds must then have the same sign.
        varies: Whether it is the typical value of a log-normal population, from which each run draws its own.
    """

    name: str
    low: float = -math.inf
    high: float = math.inf
    stride: float = math.inf
    relative: bool = False
    by_run: bool = False
    varies: bool = False


class Part(NamedTuple):
    """One summand of a field: weight · expr · direction, where the direction says which equations it enters.

    Attributes:
        free: Whether the weight is fitted. If not, it is 1.
        sign: 1 or -1 if the weight must have that sign.
    """

    expr: Expr
    direction: tuple[float, ...]
    free: bool = True
    sign: int = 0


def is_switch(node: Expr, signature: Signature) -> bool:
    """Whether a node is a sign that changes at one time, which only constants set."""
    if node[0] != "sign" or set(variables(node)) & set(signature.variables) != {signature.time}:
        return False
    slope = derivative(node[1], signature.time)
    return signature.time not in variables(slope) and len(nodes_of("sign", [node])) == 1


def axis(k: int, dim: int) -> tuple[float, ...]:
    """The direction of a part that enters equation k alone."""
    return tuple(float(j == k) for j in range(dim))


@kernel
def spread(values: Array, transfer: Array, terms: Array, directions: Array, out: Array) -> None:
    """Add to `out` (n, dim, at least columns) the sensitivity to the weight of each pair of a term and a direction.

    Args:
        values: The terms at each reading of the field, (n, stages, terms).
        transfer: As in `Field.sensitivity`.
        terms: Each column's term, (columns,).
        directions: Each column's direction, (columns, dim).
    """
    columns, axes = np.nonzero(directions)
    weights = np.empty((values.shape[1], len(columns)))
    for i in range(len(values)):
        for s in range(values.shape[1]):
            for e in range(len(columns)):  # unsigned indices need no test for a count from the end
                j = np.uint64(columns[e])
                weights[s, e] = values[i, s, np.uint64(terms[j])] * directions[j, np.uint64(axes[e])]
        for row in range(out.shape[1]):
            if values.shape[1] == 3:
                for e in range(len(columns)):
                    k, t = np.uint64(axes[e]), transfer[i, :, row]
                    out[i, row, np.uint64(columns[e])] += (
                        t[0, k] * weights[0, e] + t[1, k] * weights[1, e] + t[2, k] * weights[2, e]
                    )
                continue
            for s in range(values.shape[1]):
                for e in range(len(columns)):
                    out[i, row, np.uint64(columns[e])] += transfer[i, s, row, np.uint64(axes[e])] * weights[s, e]


class SymbolicField(Field):
    """The sum of `parts`. The parameters are the weights of the free parts, then the values of the `constants`.

    Attributes:
        effects: The logarithm of each run's own value over the typical one, (runs, constants that vary).
    """

    kind = "symbolic"
    thread_safe = True
    _held: tuple[int, ...] = ()

    def __init__(self, signature: Signature, parts: Sequence[Part], constants: Sequence[Constant], parameters: Array):
        self.signature, self.parts, self.constants = signature, tuple(parts), tuple(constants)
        self.free = tuple(part for part in parts if part.free)
        # One entry for each value: a constant that differs by run has several.
        self.slots = tuple(c for c in constants for _ in range(len(signature.runs) if c.by_run else 1))
        self._places = {c.name: (self.slots.index(c), c.by_run) for c in constants}
        self.varying = tuple(c.name for c in constants if c.varies)
        self.effects = np.zeros((len(signature.runs), len(self.varying)))
        self._made: dict[Any, Any] = {}  # what follows from the form alone, shared with the field's copies
        self._program = self._compiled([part.expr for part in parts], signature.variables)
        self._directions = np.array([part.direction for part in parts]).reshape(len(parts), signature.dim)
        self._free = np.flatnonzero([part.free for part in parts])
        self._bounds = np.array([(c.low, c.high) for c in self.slots]).reshape(-1, 2).T
        self._least = np.array([c.stride for c in self.slots])
        # A written formula's constants may be decades from their first guesses, so they step in arsinh(value/stride).
        self._stretched = np.flatnonzero(
            [not (self.free or c.relative) and 0 < c.stride < math.inf for c in self.slots]
        )
        self._set(parameters)

    def __copy__(self) -> Self:
        """Several times as quick as the default, and every training step makes a copy."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__.copy()
        return other

    def _set(self, parameters: Array) -> None:
        self.parameters = np.array(parameters, dtype=float)
        self.weights, self.values = self.parameters[: len(self.free)], self.parameters[len(self.free) :]
        factors = np.ones((len(self.parts), 1))
        factors[self._free, 0] = self.weights
        self._matrix = self._directions * factors
        self.table = np.concatenate([self.values, np.exp(self.effects.T).ravel()]) if self.varying else self.values

    def _compiled(self, exprs: Sequence[Expr], names: Sequence[str], *, joint: bool = False) -> Program:
        """A program that reads its constants from the `table`: their values, and then each run's factors."""
        factors = {
            f"{name}§own": (len(self.slots) + k * len(self.effects), True) for k, name in enumerate(self.varying)
        }
        own = {name: mul(var(name), var(f"{name}§own")) for name in self.varying}
        return Program(
            [substitute(expr, own) for expr in exprs] if own else exprs, names, self._places | factors, joint=joint
        )

    def program(self, exprs: tuple[Expr, ...], names: tuple[str, ...] | None = None) -> Program:
        """Other expressions of this field's constants, and of its variables or other `names`."""
        return self.once((exprs, names), lambda: self._compiled(exprs, names or self.signature.variables))

    def joint_program(self, exprs: tuple[Expr, ...]) -> Program:
        """The same, for a solver that evaluates them at one point at a time."""
        return self.once(("joint", exprs), lambda: self._compiled(exprs, self.signature.variables, joint=True))

    def once[T](self, key: Any, make: Callable[[], T]) -> T:
        """Something that depends on the field's form and not on its parameters."""
        if (found := self._made.get(key)) is None:
            found = self._made[key] = make()
        return found

    def evaluated(self, exprs: tuple[Expr, ...], z: Array) -> tuple[Array, Array, Array]:
        """Some expressions (n, k) at the points `z`, with their derivatives by the states and by the parameters."""
        _, values, slopes, tangents = self.program(exprs).run(
            z, self.table, np.eye(len(exprs)), slopes=self.signature.dim, tangents=len(self.slots)
        )
        by_parameter = np.zeros((len(z), len(exprs), len(self.parameters)))
        if self.slots:
            by_parameter[..., len(self.free) :] = tangents
        return values, slopes, by_parameter

    def slopes(self, z: Array, count: int) -> Array:
        """The derivatives of the velocities by the first `count` variables, (n, dim, count)."""
        return self._program.run(z, self.table, self._matrix, slopes=count)[2]

    @property
    def matrix(self) -> Array:
        """What each part adds to each state's rate, for a unit of its expression, (parts, dim)."""
        return self._matrix

    def place(self, name: str) -> int:
        """The index of a constant among the parameters."""
        return len(self.free) + self._places[name][0]

    @property
    def bounds(self) -> Array:
        """The least and the greatest value of each parameter, (2, parameters)."""
        return np.c_[np.outer([-1, 1], np.full(len(self.free), np.inf)), self._bounds]

    def holding(self, *places: int) -> Self:
        """The field in which training leaves these parameters as they are, and no others."""
        other = copy.copy(self)
        other._held = places
        return other

    def with_effects(self, effects: Array) -> Self:
        other = copy.copy(self)
        other.effects = effects
        other._set(self.parameters)
        return other

    def with_parameters(self, parameters: Array) -> Self:
        other = copy.copy(self)
        other._set(parameters)
        return other

    def rates(self, z: Array) -> Array:
        return self._program.run(z, self.table, self._matrix)[1]

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        return self._program.run(z, self.table, self._matrix, slopes=self.signature.dim)[1:3]

    def free_values(self, z: Array) -> Array:
        """The terms of the free parts at the points `z`, (n, free parts)."""
        return self._program.values(z, self.table)[:, self._free]

    def sensitivity(self, z: Array, transfer: Array) -> Array:
        (n, stages, width), free = z.shape, len(self.free)
        out = np.zeros((n, transfer.shape[2], len(self.parameters)))

        def fill(rows: slice) -> None:
            count = rows.stop - rows.start
            values, _, _, tangents = self._program.run(
                z[rows].reshape(-1, width), self.table, self._matrix, values=bool(free), tangents=len(self.slots)
            )
            if free:
                spread(
                    values.reshape(count, stages, -1),
                    transfer[rows],
                    self._free,
                    self._directions[self._free],
                    out[rows],
                )
            if self.slots:
                flat = transfer[rows].transpose(0, 2, 1, 3).reshape(count, out.shape[1], -1)
                out[rows, :, free:] = flat @ tangents.reshape(count, -1, len(self.slots))

        mapped(
            fill,
            blocks(n, (stages + 1) * out.shape[1] * len(self.slots) + out.shape[1] * free + stages * len(self.parts)),
        )
        return out

    def tensor_rates(self, z: Tensor, parameters: Tensor) -> Tensor:
        names = dict(zip(self.signature.variables, z.unbind(-1), strict=False))
        for name, (place, by_run) in self._places.items():
            names[name] = parameters[len(self.free) + place + (z[..., RUN].long() if by_run else 0)]
        zero = torch.zeros_like(z[..., 0])
        if not self.parts:
            return torch.stack([zero] * self.signature.dim, dim=-1)
        values = torch.stack([evaluate(part.expr, names, torch) + zero for part in self.parts], dim=-1)
        weights = parameters.new_ones(len(self.parts))
        weights[self._free] = parameters[: len(self.free)]
        return (values * weights) @ z.new_tensor(self._directions)

    @property
    def strides(self) -> Array:
        """The most that one training step may change each constant's value."""
        return np.maximum(self._least, 0.7 * np.abs(self.values))

    def step_limits(self) -> tuple[Array, Array] | None:
        if not self.slots and not any(part.sign for part in self.free):
            return None
        limits = [
            (-w if part.sign > 0 else -math.inf, -w if part.sign < 0 else math.inf)
            for part, w in zip(self.free, self.weights, strict=True)
        ]
        for c, value, stride in zip(self.slots, self.values, self.strides, strict=True):
            down, up = (value * math.log(bound / value) if c.relative else bound - value for bound in (c.low, c.high))
            limits.append((max(down, -stride), min(up, stride)))
        low, high = np.array(limits).T
        if len(k := self._stretched):
            here, unit = np.arcsinh(self.values[k] / self._least[k]), np.hypot(self.values[k], self._least[k])
            low[k], high[k] = unit * np.clip(
                np.arcsinh(self._bounds[:, k] / self._least[k]) - here, -_STRETCH, _STRETCH
            )
        low[list(self._held)] = high[list(self._held)] = 0.0
        return low, high

    def moved(self, step: Array, z: Array | None = None) -> Self:
        parameters = self.parameters + step
        for j, c in enumerate(self.slots, len(self.free)):
            if c.relative:
                parameters[j] = self.parameters[j] * math.exp(step[j] / self.parameters[j])
        if len(k := self._stretched):
            values, least = self.values[k], self._least[k]
            moved = least * np.sinh(np.arcsinh(values / least) + step[k] / np.hypot(values, least))
            parameters[k] = np.where(step[k] == 0, values, moved.clip(*self._bounds[:, k]))
        return self.with_parameters(parameters)

    def step_sizes(self) -> Array | None:
        if not len(k := self._stretched):
            return None
        sizes = np.full(len(self.parameters), np.inf)
        sizes[k] = _STRETCH * np.hypot(self.values[k], self._least[k])
        return sizes

    def prior(self) -> None:
        return None

    def linear_parameters(self) -> tuple[slice, slice] | None:
        if not (self.free and self.slots):
            return None
        fixed = {name for part in self.parts if not part.free for name in variables(part.expr)}
        inner = {name for part in self.free for name in variables(part.expr)} - fixed
        return slice(len(self.free)), slice(len(self.parameters) - sum(c.name in inner for c in self.slots), None)

    @property
    def differs_by_run(self) -> bool:
        return len(self.slots) > len(self.constants)

    def replaced(self, change: Callable[[Expr], Expr], names: Mapping[str, str] | None = None) -> Self:
        """The field with each part's expression changed, and its constants given new `names`."""
        parts = [part._replace(expr=change(part.expr)) for part in self.parts]
        constants = [c._replace(name=(names or {}).get(c.name, c.name)) for c in self.constants]
        return type(self)(self.signature, parts, constants, self.parameters).with_effects(self.effects)

    def pooled(self) -> SymbolicField:
        """The field with one value of each constant for all runs: the first run's."""
        values = [self.values[place] for place, _ in self._places.values()]
        constants = [c._replace(by_run=False) for c in self.constants]
        return SymbolicField(self.signature, self.parts, constants, np.r_[self.weights, values])

    def starting_from(self, pooled: Field) -> Self:
        """The field with the parameters of a `pooled` one in every run."""
        counts = [1] * len(self.free) + [self.slots.count(c) for c in self.constants]
        return self.with_parameters(np.repeat(pooled.parameters, counts))

    def softened(self, z: Array, share: float) -> Self:
        jumps = nodes_of("sign", (part.expr for part in self.parts))
        return self if all(map(self.is_switch, jumps)) else self.replaced(partial(self._softened, z, share))

    def _softened(self, z: Array, share: float, node: Expr) -> Expr:
        if node[0] in ("num", "var"):
            return node
        children = [self._softened(z, share, child) for child in node[1:]]
        if node[0] != "sign" or self.is_switch(node):
            return (node[0], *children)
        size = np.abs(self.program((node[1],)).values(z, self.table)).max()
        return ("tanh", mul(num(1 / (share * size or 1)), *children))

    def is_switch(self, node: Expr) -> bool:
        return is_switch(node, self.signature)

    def reads(self, name: str) -> bool:
        return any(name in variables(part.expr) for part in self.parts)

    def numbers(self, run: int | None = None) -> dict[str, Expr]:
        """The constants of one run; or without one, the typical values of those that do not differ by run."""
        own = {} if run is None else dict(zip(self.varying, np.exp(self.effects[run]), strict=True))
        return {
            name: num(self.values[place + by_run * (run or 0)] * own.get(name, 1))
            for name, (place, by_run) in self._places.items()
            if run is not None or not by_run
        }

    def terms(self, run: int | None = None) -> dict[str, dict[Expr, float]]:
        """Each term's coefficient in each equation. Constants that differ by run stay names unless `run` is given."""
        values = self.numbers(run)
        table: dict[str, dict[Expr, float]] = {state: {} for state in self.signature.states}
        for part, row in zip(self.parts, self._matrix, strict=True):
            term = substitute(part.expr, values)
            for k in np.flatnonzero(row):
                equation = table[self.signature.states[k]]
                equation[term] = equation.get(term, 0.0) + float(row[k])
        return table

    def equations(self, run: int | None = None) -> dict[str, Expr]:
        return {state: add(*(mul(num(w), term) for term, w in row.items())) for state, row in self.terms(run).items()}

    def describe(self) -> dict[str, Any]:
        return {
            "parts": [{**p._asdict(), "expr": unparse(p.expr), "direction": list(p.direction)} for p in self.parts],
            "constants": [{k: v for k, v in c._asdict().items() if k != "varies" or v} for c in self.constants],
        } | ({"effects": self.effects.tolist()} if self.varying else {})

    @classmethod
    def restore(cls, signature: Signature, description: Mapping[str, Any], parameters: Array) -> Self:
        # JSON has no infinity, so it comes back as text.
        constants = [
            Constant(**c | {k: float(c[k]) for k in ("low", "high", "stride")}) for c in description["constants"]
        ]
        names = [*signature.variables, *(c.name for c in constants)]
        parts = [
            Part(parse(p["expr"], names, time=[signature.time]), tuple(p["direction"]), p["free"], p["sign"])
            for p in description["parts"]
        ]
        field = cls(signature, parts, constants, parameters)
        return field.with_effects(np.array(description["effects"], dtype=float)) if field.varying else field
