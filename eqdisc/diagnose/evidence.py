"""What a verdict is drawn from."""

from dataclasses import dataclass
from functools import cached_property

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library
from eqdisc.fitted.model import FittedModel
from eqdisc.train.cross_validation import cross_validated
from eqdisc.train.state import State
from eqdisc.train.task import Task


@dataclass(frozen=True)
class Evidence:
    """A `result` that has no verdict yet, and the `fit` behind it.

    Attributes:
        twins: The same formula with other constants, which fit as well.
        library: The terms that were chosen among.
        converged: Whether the optimiser had stopped gaining.
    """

    task: Task
    fit: Fit
    result: FittedModel
    twins: tuple[Field, ...]
    library: Library | None
    converged: bool
    state: State

    @property
    def samples(self) -> Samples:
        return self.fit.problem.samples

    @property
    def x(self) -> Array:
        """The fitted states at the samples, (samples, dim)."""
        return self.result.points[:, : len(self.result.states)]

    @cached_property
    def held_out(self) -> Array:
        """Each channel's rms error in forecasts of data that the constants were not fitted to; NaN if it has none."""
        return cross_validated(self.fit, self.task.constrain).rms

    def place(self, i: int) -> str:
        """The time of a sample, with its run if there are several."""
        data, samples = self.task.data, self.samples
        return f"{data.time_name} = {samples.t[i]:.6g}" + f" of run {data.labels[samples.run[i]]}" * (len(data) > 1)

    @property
    def is_open(self) -> bool:
        """Whether the form of the field came from the data, and not from the user."""
        return self.result.formula is None or bool(self.result.options or self.result.formula.free)
