"""Eliminating the unknown states from a linearised fit, by a Kalman filter.

    δx[i+1] = miss[i] + transition[i] @ δx[i] + columns[i] @ δw + process noise
    residual[i, k] = δx[i, k] + measurement noise, wherever state k was measured

The filter's innovations are linear in δw, independent and of unit variance: what is left is an ordinary regression,
with one row for each measured value. This is the block-tridiagonal Cholesky factorisation, in a form that also takes
missing values and hidden states.
"""

import math

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.trajectories import Array


class Filter:
    """The part of the filter that does not depend on the columns.

    Args:
        transition: (n - 1, dim, dim).
        process: Covariance added on the way to each node, (n, dim, dim); at a run's first node, the whole covariance.
        variance: Of each measurement, (n, measured), which are the first states; inf where there is none.
        first: Whether each node starts a run, (n,).

    Attributes:
        spread: The standard deviation of each innovation, (rows,).
    """

    def __init__(self, transition: Array, process: Array, variance: Array, first: Array):
        self._transition, self._first, self._seen = transition, first, variance < np.inf
        rows = int(self._seen.sum())
        self._before, self._gain, self.spread = (
            np.empty_like(process),
            np.empty((rows, process.shape[1])),
            np.empty(rows),
        )
        _covariances(transition, process, variance, first, self._before, self._gain, self.spread)

    def whiten(self, columns: Array, residual: Array | None = None) -> Array:
        """Turn columns (n - 1, dim, p) into those of the regression, (rows, p).

        With a `residual`, the last column is taken to be the miss, and comes back as minus the regression's target.
        """
        out = np.empty((len(self.spread), columns.shape[2]))
        measured = np.empty((0, 0)) if residual is None else residual
        _whiten(self._transition, self._first, self._seen, self._gain, self.spread, columns, measured, out)
        return out

    def smooth(self, push: Array, innovations: Array, *, leverage: bool = False) -> tuple[Array, Array, Array]:
        """The best δx (n, dim) when each step adds push (n - 1, dim) and the regression leaves `innovations`.

        Also returns each row's residual divided by its measurement variance and, if asked, the variance of that.
        """
        moves = np.empty(self._before.shape[:2])
        pull, information = np.empty(len(self.spread)), np.empty(len(self.spread) * leverage)
        _smooth(
            self._transition, self._first, self._seen, self._before, self._gain, self.spread, push, innovations,
            moves, pull, information,
        )  # fmt: skip
        return moves, pull, information


@kernel
def _sandwich(a: Array, inner: Array, work: Array) -> None:
    """inner = a @ inner @ a.T, for a symmetric `inner`."""
    dim = len(inner)
    for r in range(dim):
        for c in range(dim):
            total = 0.0
            for k in range(dim):
                total += a[r, k] * inner[c, k]
            work[r, c] = total
    for r in range(dim):
        for c in range(r + 1):
            total = 0.0
            for k in range(dim):
                total += work[r, k] * a[c, k]
            inner[r, c] = inner[c, r] = total


@kernel
def _covariances(
    transition: Array, process: Array, variance: Array, first: Array, before: Array, gain: Array, spread: Array
) -> None:
    dim, row = process.shape[1], 0
    p, work = np.zeros((dim, dim)), np.empty((dim, dim))
    for i in range(len(first)):
        if not first[i]:
            _sandwich(transition[i - 1], p, work)
        for r in range(dim):
            for c in range(dim):
                before[i, r, c] = p[r, c] = process[i, r, c] + (0.0 if first[i] else p[r, c])
        for k in range(variance.shape[1]):
            if variance[i, k] < np.inf:
                total = max(p[k, k], 0.0) + variance[i, k]
                spread[row] = math.sqrt(total)
                for r in range(dim):
                    gain[row, r] = p[r, k] / total
                for r in range(dim):
                    for c in range(dim):
                        if r != k and c != k:
                            p[r, c] -= gain[row, r] * gain[row, c] * total
                for r in range(dim):  # as a product, which cannot cancel
                    p[r, k] = p[k, r] = gain[row, r] * variance[i, k]
                row += 1


@kernel
def _whiten(
    transition: Array,
    first: Array,
    seen: Array,
    gain: Array,
    spread: Array,
    columns: Array,
    residual: Array,
    out: Array,
) -> None:
    _, dim, p = columns.shape
    state, ahead, row = np.zeros((dim, p)), np.zeros((dim, p)), 0
    for i in range(len(first)):
        for r in range(dim):
            if first[i]:
                for j in range(p):
                    ahead[r, j] = 0.0
                continue
            for j in range(p):
                ahead[r, j] = columns[i - 1, r, j]
            for c in range(dim):
                a = transition[i - 1, r, c]
                for j in range(p):
                    ahead[r, j] += a * state[c, j]
        for k in range(seen.shape[1]):
            if seen[i, k]:
                inverse = 1 / spread[row]
                for j in range(p):
                    out[row, j] = ahead[k, j] * inverse
                if len(residual):
                    out[row, p - 1] -= residual[i, k] * inverse
                for r in range(dim):
                    a = gain[row, r] * spread[row]
                    for j in range(p):
                        ahead[r, j] -= a * out[row, j]
                row += 1
        for r in range(dim):
            for j in range(p):
                state[r, j] = ahead[r, j]


@kernel
def _smooth(
    transition: Array,
    first: Array,
    seen: Array,
    before: Array,
    gain: Array,
    spread: Array,
    push: Array,
    innovations: Array,
    moves: Array,
    pull: Array,
    information: Array,
) -> None:
    n, dim = moves.shape
    state, row = np.zeros(dim), 0
    for i in range(n):  # forward: what the filter predicts at each node
        for r in range(dim):
            moves[i, r] = 0.0 if first[i] else push[i - 1, r]
            for c in range(0 if first[i] else dim):
                moves[i, r] += transition[i - 1, r, c] * state[c]
        for r in range(dim):
            state[r] = moves[i, r]
        for k in range(seen.shape[1]):
            if seen[i, k]:
                for r in range(dim):
                    state[r] += gain[row, r] * spread[row] * innovations[row]
                row += 1
    # Backward: the adjoint of what comes later, and its covariance (Durbin and Koopman's r and N).
    adjoint, later = np.zeros(dim), np.zeros((dim, dim))
    work, back = np.empty((dim, dim)), np.empty((dim, dim))
    for i in range(n - 1, -1, -1):
        for k in range(seen.shape[1] - 1, -1, -1):
            if seen[i, k]:
                row -= 1
                pull[row] = innovations[row] / spread[row]
                for r in range(dim):
                    pull[row] -= gain[row, r] * adjoint[r]
                adjoint[k] += pull[row]
                if len(information):
                    information[row] = 1 / spread[row] ** 2
                    for r in range(dim):
                        state[r] = 0.0
                        for c in range(dim):
                            state[r] += later[r, c] * gain[row, c]
                        information[row] += gain[row, r] * state[r]
                    for r in range(dim):
                        later[r, k] -= state[r]
                        later[k, r] -= state[r]
                    later[k, k] += information[row]
        for r in range(dim):
            state[r] = 0.0
            for c in range(dim):
                moves[i, r] += before[i, r, c] * adjoint[c]
                back[r, c] = 0.0 if first[i] else transition[i - 1, c, r]
                state[r] += back[r, c] * adjoint[c]
        for r in range(dim):
            adjoint[r] = state[r]
        if len(information):
            _sandwich(back, later, work)
