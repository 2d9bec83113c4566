"""The pruned search behind both distances: find each curve a partner without comparing every pair.

Every curve keeps its best partner so far, whose distance bounds the true one from above. Only curves whose bound
exceeds the largest distance known exactly can change the answer, and they are few once k-d trees have proposed
partners. The trees only propose, so their keys may be rough; exactness comes from `_settle`.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

Indices = NDArray[np.intp]

_CHUNK = 1 << 16  # numbers in one temporary: it stays in cache, and memory does not grow with the number of pairs
_KEY_SIZE = 8  # beyond this a k-d tree is no better than a scan
_FEW = 6  # settling this many curves one by one is cheaper than building a tree
_MOST_PROPOSALS = 256


def check_shapes(a: tuple[int, ...], b: tuple[int, ...], order: int) -> None:
    if len(a) != 3 or len(b) != 3 or 0 in a or 0 in b:
        raise InputError(f"Curves have shapes {a} and {b}. Give two non-empty sets, each (trajectory, time, dim).")
    if a[1:] != b[1:]:
        raise InputError(f"Curves have shapes {a} and {b}. Sample both sets at the same times, in the same states.")
    if order < 1 or a[2] % order:
        raise InputError(f"order={order} does not divide dim={a[2]}. Lay the states out as (x, x', ...) along dim.")


class CurveSet:
    """Curves (trajectory, time, dim), each with the nearest partner found so far in another set."""

    def __init__(self, values: Array, order: int):
        self.values, self.order = values, order
        self.has_gaps = not np.isfinite(values.sum())
        self.nearest = np.full(len(values), np.inf)
        self.partner = np.zeros(len(values), dtype=np.intp)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def edges(self) -> Array:
        """The values at the first and the last time, (2, dim, trajectory)."""
        return np.ascontiguousarray(self.values[:, [0, -1]].transpose(1, 2, 0))

    @cached_property
    def ends(self) -> Array:
        """The first and last value seen of each state, (trajectory, 2, dim); NaN for a state never seen."""
        if not self.has_gaps:
            return self.values[:, [0, -1]]
        seen = ~np.isnan(self.values)
        times = np.stack([seen.argmax(axis=1), seen.shape[1] - 1 - seen[:, ::-1].argmax(axis=1)], axis=1)
        return np.take_along_axis(self.values, times, axis=1)


class Search:
    """Nearest partners in `targets` for the curves of `sources`."""

    def __init__(self, sources: CurveSet, targets: CurveSet):
        self.sources, self.targets = sources, targets

    @cached_property
    def _index(self) -> tuple[Array, KDTree]:
        ends = [side.ends.reshape(len(side), -1) for side in (self.sources, self.targets)]
        if self.sources.has_gaps or self.targets.has_gaps:
            hidden = np.isnan(ends[0]).all(axis=0) | np.isnan(ends[1]).all(axis=0)
            ends = [np.where(hidden | np.isnan(part), 0.0, part) for part in ends]
        if ends[0].shape[1] > _KEY_SIZE:
            projection = np.random.default_rng(0).standard_normal((ends[0].shape[1], _KEY_SIZE))
            ends = [part @ projection for part in ends]
        # Clipped, because the tree reports no neighbour at all once squared distances overflow.
        queries, keys = (np.clip(part, -1e150, 1e150) for part in ends)
        return queries, KDTree(keys, balanced_tree=False, compact_nodes=False)

    def propose(self, rows: Indices, k: int, *, slack: float = 0.0) -> Indices:
        """For each row, k targets that begin and end near it, (rows, k)."""
        queries, tree = self._index
        return tree.query(queries[rows], k=min(k, len(self.targets)), eps=slack)[1].reshape(len(rows), -1)

    def compare(self, rows: Indices, columns: Indices) -> None:
        """Measure the pairs (rows[i], columns[i]), and let both sets keep the partners that improve on their own."""
        size = max(1, _CHUNK // self.sources.values[0].size)
        for start in range(0, len(rows), size):
            a, b = rows[start : start + size], columns[start : start + size]
            gaps = self.sources.values[a]
            gaps -= self.targets.values[b]
            distances = self._norms(gaps)
            for side, own, other in ((self.sources, a, b), (self.targets, b, a)):
                np.minimum.at(side.nearest, own, distances)
                best = distances == side.nearest[own]
                side.partner[own[best]] = other[best]

    def _norms(self, gaps: Array) -> Array:
        """The norm of each difference of curves (pair, time, dim), which is overwritten."""
        gaps *= gaps
        if self.sources.has_gaps or self.targets.has_gaps:
            gaps[np.isnan(gaps)] = 0.0
        block = gaps.shape[2] // self.sources.order
        squares = (gaps.reshape(-1, block) @ np.ones(block)).reshape(len(gaps), -1, self.sources.order)
        return np.sqrt(squares.max(axis=1)).sum(axis=1)

    def _settle(self, row: int, floor: float) -> None:
        """Find the true partner of one curve, or any partner within `floor`."""
        # The gap at one time is a lower bound on the distance.
        squares = (self.targets.edges - self.sources.values[row, [0, -1], :, None]) ** 2
        if self.sources.has_gaps or self.targets.has_gaps:
            squares[np.isnan(squares)] = 0.0
        least = np.sqrt(squares.sum(axis=1).max(axis=0)) * (1 - 1e-12)
        columns = np.flatnonzero(least < self.sources.nearest[row])
        columns = columns[np.argsort(least[columns])]
        size = 64
        while len(columns) and self.sources.nearest[row] > max(floor, least[columns[0]]):
            batch, columns, size = columns[:size], columns[size:], 2 * size
            self.compare(np.full(len(batch), row), batch)

    def farthest(self, floor: float = 0.0) -> float:
        """The largest distance from a source to its nearest target, or `floor` if that is larger."""
        nearest, k, stalled = self.sources.nearest, 1, 0
        rows = np.flatnonzero(nearest > floor)
        while len(rows):
            worst = rows[nearest[rows].argmax()]
            self._settle(worst, floor)
            floor = max(floor, float(nearest[worst]))
            rows = rows[nearest[rows] > floor]
            stalled += 1
            if len(rows) > _FEW and k <= _MOST_PROPOSALS and stalled >= k:
                for part in np.array_split(rows, 1 + len(rows) * k // _CHUNK):
                    columns = self.propose(part, k, slack=1.0)
                    self.compare(np.repeat(part, columns.shape[1]), columns.ravel())
                rows, k, stalled = rows[nearest[rows] > floor], 4 * k, 0
        return floor


def match(forward: Search, backward: Search) -> float:
    """The Hausdorff distance. Afterwards every curve of both sets has a partner that is no farther than that."""
    if len(forward.sources) == len(forward.targets):
        rows = np.arange(len(forward.sources))
        forward.compare(rows, rows)  # a model's curves usually come in the order of the data's
    return backward.farthest(forward.farthest())
