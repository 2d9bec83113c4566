"""`Linear`: x^(m) = Σ A_i x^(i) + B u, with every entry fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from eqdisc import options
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.expressions.tree import ONE, var
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.linear import LinearField
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import Part
from eqdisc.models import knowledge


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
