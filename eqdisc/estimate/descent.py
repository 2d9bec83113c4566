"""The one damped Newton loop. Each objective supplies an `Iterate`."""

from typing import Literal, NamedTuple, Protocol, Self

from eqdisc.parallel import stop_if_unwanted

Status = Literal["converged", "stalled", "out of steps"]


class Iterate(Protocol):
    """A point of an optimisation, with the quadratic model around it."""

    @property
    def is_final(self) -> bool:
        """Whether no further step is worth taking."""

    def trial(self, damping: float) -> Self | None:
        """The iterate after one step under this damping; None if that is no improvement."""


class Damping(NamedTuple):
    """The damping is multiplied by `rise` after a failed step, and divided by `fall` after a good one."""

    least: float
    most: float
    rise: float
    fall: float


class Descent[T: Iterate](NamedTuple):
    last: T
    status: Status
    damping: float


def descend[T: Iterate](
    here: T, rule: Damping, *, steps: int, damping: float = 1.0, count_failures: bool = False
) -> Descent[T]:
    """Take up to `steps` damped steps from `here`."""
    while not here.is_final:
        if steps <= 0:
            return Descent(here, "out of steps", damping)
        stop_if_unwanted()
        trial = here.trial(damping)
        steps -= trial is not None or count_failures
        if trial is not None:
            here, damping = trial, max(damping / rule.fall, rule.least)
        elif damping > rule.most:
            return Descent(here, "stalled", rule.least)
        else:
            damping *= rule.rise
    return Descent(here, "converged", damping)
