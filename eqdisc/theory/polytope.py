"""The range of each unknown under many two-sided linear constraints, by HiGHS on the few that matter."""

import numpy as np
from scipy.optimize import LinearConstraint, milp

from eqdisc.data.trajectories import Array
from eqdisc.theory.hypotheses import Mask

_TOLERANCE = 1e-6  # ten times that of HiGHS, in units of a constraint's own width
_ADDED = 12
_MOST_SOLVES = 30


def coordinate_ranges(A: Array, b: Array, width: Array) -> Array | None:
    """The least and greatest ξ_k, (k, 2), subject to |b − A ξ| <= width. None if no ξ satisfies that.

    Leaving constraints out can only widen a range, so stopping early is safe.
    """
    A, b = A / width[:, None], b / width
    n, size = A.shape
    scale = np.linalg.norm(A, axis=0)
    scale[scale == 0] = 1.0
    U, singular, Vt = np.linalg.svd(A / scale, full_matrices=n < size)
    rank = int((singular > 1e-13 * singular[0]).sum())
    free = np.linalg.norm(Vt[rank:], axis=0) > 1e-9

    # With ξ = centre + directions @ u, columns are orthogonal and every feasible u lies in the unit ball.
    inverse = Vt[:rank].T / singular[:rank] / scale[:, None]
    centre, directions = inverse @ (U[:, :rank].T @ b), np.sqrt(n) * inverse
    rows, residual = np.sqrt(n) * U[:, :rank], b - A @ centre
    limit = 1 + _TOLERANCE
    ranges = np.tile([-np.inf, np.inf], (size, 1))
    if rank == 0:
        return ranges if np.abs(b).max() <= limit else None

    def least(cost: Array, active: Mask) -> float | None:
        for _ in range(_MOST_SOLVES):
            constraint = LinearConstraint(rows[active], residual[active] - limit, residual[active] + limit)
            found = milp(cost, constraints=constraint, bounds=(-limit, limit), options={"presolve": False})
            if found.status != 0:
                return None if found.status == 2 else -np.inf
            excess = np.abs(residual - rows @ found.x) - limit
            binding[excess > -_TOLERANCE] |= active[excess > -_TOLERANCE]
            violated = np.flatnonzero((excess > _TOLERANCE) & ~active)
            if not len(violated):
                break
            active[violated[np.argsort(-excess[violated])[:_ADDED]]] = True
        return float(found.fun) - _TOLERANCE

    binding = np.zeros(n, dtype=bool)
    binding[np.argsort(-np.abs(residual))[:_ADDED]] = True
    binding[np.abs(rows).argmax(axis=0)] = True
    if least(np.zeros(rank), binding.copy()) is None:
        return None
    for k in np.flatnonzero(~free):
        norm = float(np.linalg.norm(directions[k]))
        for side, sign in enumerate((1, -1)):
            value = least(sign * directions[k] / norm, binding.copy())
            if value is None:
                return None
            ranges[k, side] = centre[k] + sign * norm * value
    return ranges
