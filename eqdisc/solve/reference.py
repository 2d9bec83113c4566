"""Solutions to nearly full precision by SciPy. They make test data, so they share no code with the fit's solvers."""

from collections.abc import Callable

import numpy as np
lazy from scipy.integrate import solve_ivp

from eqdisc.data.trajectories import LARGEST, Array


def reference_curves(
    rates: Callable[[float, Array], Array], x0: Array, t: Array, *, rtol: float, atol: Array | float
) -> Array | None:
    """Curves (trajectory, time, dim) from `x0` (trajectory, dim); None if one blows up.

    Args:
        rates: Maps the time and the states (trajectory, dim) to velocities of that shape.
        atol: For all states, or for each, (dim,).
    """
    with np.errstate(all="ignore"):
        solution = solve_ivp(
            lambda time, flat: rates(time, flat.reshape(x0.shape)).ravel(),
            t[[0, -1]], x0.ravel(), "DOP853", t, rtol=rtol, atol=np.broadcast_to(atol, x0.shape).ravel(),
        )  # fmt: skip
    if not solution.success or not (np.abs(solution.y) <= LARGEST).all():
        return None
    return np.ascontiguousarray(solution.y.reshape(*x0.shape, -1).transpose(0, 2, 1))
