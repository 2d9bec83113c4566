"""`Linear`: x^(m) = Σ A_i x^(i) + B u, with every entry fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.fields import knowledge, options
from eqdisc.fields.base import Field, Model, Region, Signature
from eqdisc.fields.expression import ONE, var
from eqdisc.fields.symbolic import Part, SymbolicField


class LinearField(SymbolicField):
    """A symbolic field whose free weights are the matrices of a linear equation, one row after another."""

    kind = "linear"

    def within(self, lipschitz: float | None, offset: float | None) -> Self:
        """The nearest field in which no A_i has a spectral norm above the lesser bound."""
        bound = min(limit for limit in (lipschitz, offset or None, np.inf) if limit is not None)
        block = self.signature.dim // self.signature.order
        rows = self.weights.reshape(block, -1).copy()
        for i in range(self.signature.order):
            left, values, right = np.linalg.svd(rows[:, i * block : (i + 1) * block])
            if values[0] > bound:
                rows[:, i * block : (i + 1) * block] = left * np.minimum(values, bound * (1 - 1e-12)) @ right
        return self.with_parameters(rows.ravel())


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """A linear equation.

    Attributes:
        order: The order m. Above 1, the derivatives <name>_dot, ... are hidden states.
        constant: Whether each equation also has a constant term.
    """

    order: int = 1
    constant: bool = False

    def __post_init__(self) -> None:
        options.check_whole("order", self.order, 1, 4)
        options.check_flag("constant", self.constant)

    def signature(self, data: Trajectories) -> Signature:
        return Signature.of(data, self.order)

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        signature = region.signature
        for (j, first), (k, second) in combinations(enumerate(signature.variables[:-1]), 2):
            if region.points[:, j].any() and np.array_equal(region.points[:, j], region.points[:, k]):
                raise InputError(
                    f"{first} and {second} hold the same values, so a linear model cannot tell their effects apart. "
                    "Leave one of them out."
                )
        terms = [*map(var, signature.variables[:-1]), *[ONE] * self.constant]
        free = [
            Part(term, axis) for axis in knowledge.directions(signature, np.zeros((0, signature.dim))) for term in terms
        ]
        field = LinearField(signature, [*knowledge.kinematics(signature), *free], [], np.zeros(len(free)))
        yield field, np.full(signature.dim, np.nan)
