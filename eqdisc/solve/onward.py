"""A simulation that goes on from states that are already known."""

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Transition
from eqdisc.solve import explicit
from eqdisc.solve.scheduled import Scheduled
from eqdisc.solve.signals import Signals


def onward(
    transition: Transition, field: Field, known: Array, course: Samples, size: Array, effort: float = np.inf
) -> Array:
    """The states (samples, dim) of one run, of which the first are `known`. A delay reads those as its past."""
    x = np.full((len(course), known.shape[1]), np.nan)
    x[: len(known)] = known
    with np.errstate(all="ignore"):
        if isinstance(transition, Scheduled) and isinstance(field, SymbolicField) and Signals.of(field).delays:
            return explicit.solve(
                field, known, course, size, effort, jumps=(transition.jumps, transition.fires(field, course))
            ).x
        if len(known) < len(x):
            x[len(known) - 1 :] = transition.solve(field, known[-1].copy(), course[len(known) - 1 :], size, effort).x
    return x
