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

from eqdisc.compiled import inner_kernel, kernel
from eqdisc.data.trajectories import Array
from eqdisc.parallel import blocks, mapped
from eqdisc.solve.matrices import add_product, by_blas, sandwich

_PANEL = 16  # states
_TOGETHER = 120  # columns, at least, that are whitened in one pass


def _or_none(array: Array | None, axes: int) -> Array:
    """A kernel takes an empty array for one that is missing."""
    return np.empty((0,) * axes) if array is None else array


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
        seen, rows = variance < np.inf, _or_none(rows, 3)
        count = int(seen.sum())
        self._before, gain, self.spread = np.empty_like(process), np.empty((count, process.shape[1])), np.empty(count)
        self._arrays = transition, first, seen, rows, gain, self.spread
        _covariances(*self._arrays, process, variance, self._before, by_blas(process.shape[1]))

    def whiten(
        self, columns: Array, last: Array | None = None, residual: Array | None = None, direct: Array | None = None,
        opening: Array | None = None,
    ) -> Array:  # fmt: skip
        """Turn columns (n - 1, dim, p) into those of the regression, (readings, p). States that they lack get 0.

        Args:
            last, residual: The miss (n - 1, dim) and the residuals. They give one more column: minus the target.
            direct: The first columns' own effect on the outputs, (n, outputs, at most p).
            opening: Every column's effect on each run's first node, (runs, dim, columns).
        """
        count, size = columns.shape[2] + (last is not None), self._before.shape[1]
        out = np.empty((len(self.spread), count))
        last, residual, direct, opening = map(_or_none, (last, residual, direct, opening), (2, 2, 3, 3), strict=False)

        def fill(part: slice) -> None:
            state, ahead, waiting = (np.zeros((rows, part.stop - part.start)) for rows in (size, size, _PANEL))
            _whiten(
                *self._arrays, columns, last, residual, direct, opening, part.start, out,
                state, ahead, waiting, np.zeros((size, _PANEL)), by_blas(size),
            )  # fmt: skip

        mapped(fill, blocks(count, len(columns) * size, least=_TOGETHER))
        return out

    def whiten_shifts(self, shifts: Array) -> Array:
        """A column (readings, dim) for each of the first states, if that alone is read higher by `shifts` (n, dim)."""
        (transition, first, *_), own = self._arrays, np.arange(shifts.shape[1])
        pushes, opening = (
            transition[:, :, own] * -shifts[:-1, None],
            np.zeros((first.sum(), transition.shape[1], len(own))),
        )
        pushes[:, own, own] += shifts[1:]
        opening[:, own, own] = shifts[first]
        return self.whiten(np.ascontiguousarray(pushes), opening=opening)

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
            _or_none(residual, 2),
            moves,
            pull,
            information,
            by_blas(moves.shape[1]),
        )
        return moves, pull, information


@kernel
def _covariances(
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    process: Array, variance: Array, before: Array, blas: bool | None,
) -> None:  # fmt: skip
    dim, row, selected = process.shape[1], 0, seen.shape[1] - rows.shape[1]
    p, work = np.zeros((dim, dim)), np.empty((dim, dim))
    for i in range(len(first)):
        if not first[i]:
            sandwich(transition[i - 1], p, work, blas)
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


@inner_kernel
def _whiten(
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    columns: Array, last: Array, residual: Array, direct: Array, opening: Array, start: int, out: Array,
    state: Array, ahead: Array, waiting: Array, gains: Array, blas: bool | None,
) -> None:  # fmt: skip
    """Fill as many columns of `out`, from the `start`, as the `state` has."""
    (dim, p), selected, row, run = state.shape, seen.shape[1] - rows.shape[1], 0, -1
    given, held = min(p, columns.shape[2] - start), 0
    for i in range(len(first)):
        run += first[i]
        for r in range(dim):
            if first[i] or r >= columns.shape[1]:
                for j in range(p):
                    ahead[r, j] = opening[run, r, start + j] if first[i] and len(opening) else 0.0
                continue
            pushes = columns[i - 1, r, start:]
            for j in range(given):
                ahead[r, j] = pushes[j]
            if given < p:
                ahead[r, given] = last[i - 1, r]
        if not first[i]:
            add_product(ahead, 1.0, transition[i - 1], state, blas)
        for k in range(seen.shape[1]):
            if seen[i, k]:
                inverse, white = 1 / spread[row], out[row, start:]
                if k < selected:
                    for j in range(p):
                        white[j] = ahead[k, j] * inverse
                else:
                    for j in range(p):
                        white[j] = direct[i, k - selected, start + j] * inverse if start + j < direct.shape[2] else 0.0
                    for r in range(dim):
                        a = rows[i, k - selected, r] * inverse
                        for j in range(p):
                            white[j] += a * ahead[r, j]
                if given < p:
                    white[given] -= residual[i, k] * inverse
                # With many states, only those that are read next change at once. The rest wait for one product.
                near = range(dim) if blas is None else range(k, min((k // _PANEL + 1) * _PANEL, dim))
                if blas is not None:
                    for j in range(p):
                        waiting[held, j] = white[j]
                    for r in range(dim):
                        gains[r, held] = 0.0 if near.start <= r < near.stop else gain[row, r] * spread[row]
                    held += 1
                for r in near:
                    a = gain[row, r] * spread[row]
                    for j in range(p):
                        ahead[r, j] -= a * white[j]
                row += 1
            if blas is not None and held and ((k + 1) % _PANEL == 0 or k + 1 >= selected):
                for r in range(dim):
                    for m in range(held, _PANEL):
                        gains[r, m] = 0.0
                add_product(ahead, -1.0, gains, waiting, blas)
                held = 0
        state, ahead = ahead, state


@kernel
def _smooth(
    transition: Array, first: Array, seen: Array, rows: Array, gain: Array, spread: Array,
    before: Array, push: Array, innovations: Array, residual: Array, moves: Array, pull: Array, information: Array,
    blas: bool | None,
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
            sandwich(back, later, work, blas)
