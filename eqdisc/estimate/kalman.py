"""Eliminating the unknown states from a linearised fit, by a Kalman filter.

    δx[i+1] = miss[i] + transition[i] @ δx[i] + columns[i] @ δw + process noise
    residual[i, k] = δx[i, k] + measurement noise, wherever state k was read directly
    residual[i, k] = rows[i, k] @ δx[i] + direct[i, k] @ δw + measurement noise, wherever output k was read

The filter's innovations are linear in δw, independent and of unit variance: what is left is an ordinary regression,
with one row for each reading. This is the block-tridiagonal Cholesky factorisation, in a form that also takes
missing values and hidden states.
"""

import math

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.trajectories import Array

_NONE = np.empty((0, 0, 0))


class Filter:
    """The part of the filter that does not depend on the columns.

    Args:
        transition: (n - 1, dim, dim).
        process: Covariance added on the way to each node, (n, dim, dim); at a run's first node, the whole covariance.
        variance: Of each reading, (n, channels); inf where there is none. The first channels are the first states.
        first: Whether each node starts a run, (n,).
        rows: The measurement rows of the last channels, which are outputs, (n, outputs, dim).

    Attributes:
        spread: The standard deviation of each innovation, (readings,).
    """

    def __init__(self, transition: Array, process: Array, variance: Array, first: Array, rows: Array | None = None):
        seen, rows = variance < np.inf, _NONE if rows is None else rows
        count = int(seen.sum())
        self._before, gain, self.spread = np.empty_like(process), np.empty((count, process.shape[1])), np.empty(count)
        self._arrays = transition, first, seen, rows, gain, self.spread
        _covariances(*self._arrays, process, variance, self._before)

    def whiten(
        self, columns: Array, residual: Array | None = None, direct: Array | None = None, opening: Array | None = None
    ) -> Array:
        """Turn columns (n - 1, dim, p) into those of the regression, (readings, p).

        Args:
            residual: If given, the last column is the miss, and comes back as minus the regression's target.
            direct: The first columns' own effect on the outputs, (n, outputs, at most p).
            opening: Their effect on each run's first node, (runs, dim, p).
        """
        out = np.empty((len(self.spread), columns.shape[2]))
        residual, direct = np.empty((0, 0)) if residual is None else residual, _NONE if direct is None else direct
        _whiten(*self._arrays, columns, residual, direct, _NONE if opening is None else opening, out)
        return out

    def last_covariances(self) -> Array:
        """Of the states at the end of each run, after all its readings, (runs, dim, dim)."""
        _, first, seen, _, gain, spread = self._arrays
        last, node = np.roll(first, -1), np.nonzero(seen)[0]
        learnt, covariances = (gain * spread[:, None])[last[node]], self._before[last]
        np.subtract.at(covariances, (np.cumsum(first) - 1)[node[last[node]]], learnt[:, :, None] * learnt[:, None])
        return covariances

    def smooth(
        self,
        push: Array,
        innovations: Array,
        opening: Array | None = None,
        residual: Array | None = None,
        *,
        leverage: bool = False,
    ) -> tuple[Array, Array, Array]:
        """The best δx (n, dim) when each step adds push (n - 1, dim) and the regression leaves `innovations`.

        Each run's first node moves by its `opening` (runs, dim). Given the `residual`, the states' own innovations are
        found afresh on the way. Otherwise a chaotic system magnifies their rounding without end.
        Also returns each reading's residual divided by its variance and, if asked, the variance of that.
        """
        moves = np.zeros(self._before.shape[:2])
        if opening is not None:
            moves[self._arrays[1]] = opening
        pull, information = np.empty(len(self.spread)), np.empty(len(self.spread) * leverage)
        _smooth(
            *self._arrays,
            self._before,
            push,
            innovations,
            np.empty((0, 0)) if residual is None else residual,
            moves,
            pull,
            information,
        )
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
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    process: Array, variance: Array, before: Array,
) -> None:  # fmt: skip
    dim, row, selected = process.shape[1], 0, seen.shape[1] - rows.shape[1]
    p, work = np.zeros((dim, dim)), np.empty((dim, dim))
    for i in range(len(first)):
        if not first[i]:
            _sandwich(transition[i - 1], p, work)
        for r in range(dim):
            for c in range(dim):
                before[i, r, c] = p[r, c] = process[i, r, c] + (0.0 if first[i] else p[r, c])
        for k in range(selected):
            if seen[i, k]:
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
        for k in range(rows.shape[1]):
            if seen[i, selected + k]:
                total = 0.0
                for r in range(dim):
                    gain[row, r] = 0.0
                    for c in range(dim):
                        gain[row, r] += p[r, c] * rows[i, k, c]
                    total += rows[i, k, r] * gain[row, r]
                total = max(total, 0.0) + variance[i, selected + k]
                spread[row] = math.sqrt(total)
                for r in range(dim):
                    gain[row, r] /= total
                for r in range(dim):
                    for c in range(dim):
                        p[r, c] -= gain[row, r] * gain[row, c] * total
                row += 1


@kernel
def _whiten(
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    columns: Array, residual: Array, direct: Array, opening: Array, out: Array,
) -> None:  # fmt: skip
    (_, dim, p), selected = columns.shape, seen.shape[1] - rows.shape[1]
    state, ahead, row, run = np.zeros((dim, p)), np.zeros((dim, p)), 0, -1
    for i in range(len(first)):
        run += first[i]
        for r in range(dim):
            if first[i]:
                for j in range(p):
                    ahead[r, j] = opening[run, r, j] if len(opening) else 0.0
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
                if k < selected:
                    for j in range(p):
                        out[row, j] = ahead[k, j] * inverse
                else:
                    for j in range(p):
                        out[row, j] = direct[i, k - selected, j] * inverse if j < direct.shape[2] else 0.0
                    for r in range(dim):
                        a = rows[i, k - selected, r] * inverse
                        for j in range(p):
                            out[row, j] += a * ahead[r, j]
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
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    before: Array, push: Array, innovations: Array, residual: Array, moves: Array, pull: Array, information: Array,
) -> None:  # fmt: skip
    (n, dim), selected, own = moves.shape, seen.shape[1] - rows.shape[1], np.empty(moves.shape[1])
    state, row = np.zeros(dim), 0
    for i in range(n):  # forward: what the filter predicts at each node
        for r in range(dim):
            moves[i, r] = moves[i, r] if first[i] else push[i - 1, r]
            for c in range(0 if first[i] else dim):
                moves[i, r] += transition[i - 1, r, c] * state[c]
        for r in range(dim):
            state[r] = moves[i, r]
        for k in range(seen.shape[1]):
            if seen[i, k]:
                gap = residual[i, k] - state[k] if len(residual) and k < selected else spread[row] * innovations[row]
                for r in range(dim):
                    state[r] += gain[row, r] * gap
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
                for r in range(dim):
                    own[r] = 1.0 * (r == k) if k < selected else rows[i, k - selected, r]
                    adjoint[r] += own[r] * pull[row]
                if len(information):
                    information[row] = 1 / spread[row] ** 2
                    for r in range(dim):
                        state[r] = 0.0
                        for c in range(dim):
                            state[r] += later[r, c] * gain[row, c]
                        information[row] += gain[row, r] * state[r]
                    for r in range(dim):
                        for c in range(dim):
                            later[r, c] += (information[row] * own[r] - state[r]) * own[c] - own[r] * state[c]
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
