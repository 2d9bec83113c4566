"""One accurate solution of a field, stiff or not, which ends with a status and never hangs."""

import warnings
from itertools import pairwise

import numpy as np
from scipy.integrate import LSODA

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field

_PATIENCE = 10_000  # steps that must cover at least _PROGRESS of the time span
_PROGRESS = 2e-3
_HUGE = 1e100  # times a state's scale


def solve(
    field: Field, x0: Array, t: Array, u: Array, *, hold: bool, run: int, scale: Array
) -> tuple[Array, float | None]:
    """The states (time, dim) from `x0` at t[0], and the time at which the solution ended if it diverged.

    Args:
        u: The inputs at the times `t`, (time, inputs).
        scale: The typical size of each state, which sets the absolute tolerance.

    Returns:
        The states are NaN after a divergence.
    """
    dim, elapsed = len(x0), t - t[0]
    x = np.full((len(t), dim), np.nan)
    x[0] = x0
    slopes = np.diff(u, axis=0) / np.diff(t)[:, None] * (not hold)
    # The solver restarts wherever an input jumps or bends.
    changes = np.diff(u[:-1] if hold else slopes, axis=0).any(axis=1)
    z = field.signature.points(x[:1], run=run)

    with warnings.catch_warnings(action="ignore"):
        for first, last in pairwise(np.unique([0, *(1 + np.flatnonzero(changes)), len(t) - 1])):

            def rates(now: float, state: Array, i: int = first) -> Array:
                z[0, :dim], z[0, -2] = state, t[0] + now
                if u.size:
                    z[0, dim:-2] = u[i] + slopes[i] * (now - elapsed[i])
                return field.rates(z)[0]

            solver = LSODA(rates, elapsed[first], x[first], elapsed[last], rtol=1e-9, atol=1e-11 * scale)
            done, steps, mark = first + 1, 0, solver.t
            while done <= last:
                before = solver.t
                solver.step()
                steps += 1
                stalled = steps % _PATIENCE == 0 and solver.t - mark < _PROGRESS * elapsed[-1]
                if solver.status == "failed" or stalled or not (np.abs(solver.y) < _HUGE * scale).all():
                    return x, float(t[0] + before)
                mark = solver.t if steps % _PATIENCE == 0 else mark
                if solver.t >= elapsed[done]:
                    reached = min(int(np.searchsorted(elapsed, solver.t, side="right")), last + 1)
                    x[done:reached], done = solver.dense_output()(elapsed[done:reached]).T, reached
    return x, None
