"""What a verdict is drawn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result.digits import rounded
from eqdisc.result.result import Option
from eqdisc.train.problem import Linearisation
from eqdisc.train.task import Task


@dataclass(frozen=True)
class Evidence:
    """A finished fit. The attributes that `Result` also has mean the same here."""

    task: Task
    fit: Linearisation
    source: Field
    covariance: Array
    freedom: float
    options: tuple[Option, ...]

    @property
    def samples(self) -> Samples:
        return self.fit.problem.mesh.samples

    @property
    def states(self) -> tuple[str, ...]:
        return self.source.signature.states

    @property
    def is_open(self) -> bool:
        """Whether the form of the field came from the data, and not from the user."""
        return not isinstance(self.source, SymbolicField) or bool(self.options or self.source.free)

    @cached_property
    def x(self) -> Array:
        """The fitted states at the samples, (samples, dim)."""
        return self.fit.x[self.fit.problem.mesh.at_samples]

    @cached_property
    def points(self) -> Array:
        """The fitted curves as the field reads them, (samples, width)."""
        return self.source.signature.points(self.x, self.samples.u, self.samples.t, self.samples.run)

    @cached_property
    def noise(self) -> Array:
        """The rms noise in each state, (dim,); NaN for a hidden one."""
        problem = self.fit.problem
        spare = problem.rows - self.fit.a.shape[1] * isinstance(self.source, SymbolicField)
        variance = problem.noise.variance.mean(axis=0) * self.fit.rss / max(spare, 1)
        return np.where(self.samples.measured, np.sqrt(variance), np.nan)

    def place(self, x: Array) -> str:
        """A state in words."""
        return ", ".join(f"{name} = {rounded(value, digits=2)}" for name, value in zip(self.states, x, strict=True))
