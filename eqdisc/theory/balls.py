"""Balls that must contain the true velocity f(z): Theorems A and B of docs/theory.md.

Every choice of windows and weights gives a valid ball. The searches here affect only how small it is.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eqdisc.data.trajectories import Array
from eqdisc.theory.windows import Indices, Windows

_PER_DURATION = 4
_CHEAPEST, _SPREAD, _THINNING = 48, 16, 16
_PIVOTS, _ITERATIONS = 2, 7
_GRAIN, _COARSE = 0.1, 16  # a fine cell as a share of a good window's own reach, and a coarse one's ratio to it
_NEARLY = 0.1  # the share by which a neighbour may be farther than the nearest


class Balls(NamedTuple):
    """Centres (point, ball, dim) and radii (point, ball)."""

    centre: Array
    radius: Array

    def distances(self, values: Array) -> tuple[Array, Array]:
        """The least and the greatest distance from `values` (point, dim) to a vector that is in all its balls."""
        gaps = np.linalg.norm(self.centre - values[:, None], axis=2)
        return np.maximum((gaps - self.radius).max(axis=1), 0), (gaps + self.radius).min(axis=1)

    def smallest(self) -> tuple[Array, Array]:
        """Centre (point, dim) and radius (point,) of each point's smallest ball."""
        best = np.arange(len(self.radius)), self.radius.argmin(axis=1)
        return self.centre[best], self.radius[best]


def ball_first(windows: Windows, z: Array, which: Indices) -> Balls:
    """Theorem A: a ball for each point z (point, dim) and each of its windows `which` (point, k)."""
    return Balls(windows.slope[which], windows.slope_noise[which] + windows.steps.lipschitz * windows.reach(z, which))


def window_costs(windows: Windows, z: Array, which: Indices, *, curvature: float, sharp: bool = True) -> Array:
    """How far each window's slope can be from the value at its mean of f's tangent plane at z, (point, k)."""
    return windows.floor(which, sharp=sharp) + curvature / 2 * windows.reach(z, which) ** 2


def ball_second(
    windows: Windows,
    z: Array,
    which: Indices,
    weights: Array,
    *,
    curvature: float,
    pivot: Array | None = None,
    sharp: bool = True,
) -> Balls:
    """Theorem B: one ball for each point, from `weights` (point, k) on its windows. They are rescaled to sum to 1.

    `pivot` (point, dim) is where f is replaced by its tangent plane; by default at z.
    """
    pivot = z if pivot is None else pivot
    weights = weights / weights.sum(axis=1, keepdims=True)
    drift = np.linalg.norm(weights[:, None] @ (windows.mean[which] - z[:, None]), axis=2)
    costs = window_costs(windows, pivot, which, curvature=curvature, sharp=sharp)
    spent = (np.abs(weights) * costs).sum(axis=1, keepdims=True)
    spent += curvature / 2 * ((z - pivot) ** 2).sum(axis=1, keepdims=True)
    return Balls(weights[:, None] @ windows.slope[which], spent + windows.steps.lipschitz * drift)


class _Index(NamedTuple):
    """Windows by their keys, which are a position and then a height that is better when low."""

    members: Indices
    tree: KDTree

    @classmethod
    def of(cls, keys: Array, members: Indices, cell: float) -> _Index:
        """Only the lowest in each `cell` is kept. An orbit that repeats would else slow the search, and crowd it."""
        order = members[np.argsort(keys[members, -1])]
        kept = order[np.unique(np.floor(keys[order, :-1] / (cell or 1)), axis=0, return_index=True)[1]]
        return cls(kept, KDTree(keys[kept], balanced_tree=False, compact_nodes=False))

    def nearest(self, z: Array, count: int) -> Indices:
        found = self.tree.query(np.column_stack([z, np.zeros(len(z))]), k=min(count, self.tree.n), eps=_NEARLY)[1]
        return self.members[found.reshape(len(z), -1)]


class BallFinder:
    """Chooses windows and weights for any number of points, in time near-linear in points plus windows."""

    def __init__(self, windows: Windows, curvature: float | None = None):
        self.windows, self.curvature = windows, curvature
        # Rounding is not tracked, so radii are padded by far more than it can amount to.
        self.pad = 1e-9 * float(np.abs(windows.slope).max()) + 1e-14 * float(
            np.abs(windows.mean).max() / windows.duration.min()
        )

    def around(self, z: Array, values: Array | None = None) -> Balls:
        """Several balls that contain f(z). With `values` (point, dim), one of them is chosen to stay near those."""
        windows = self.windows
        near = np.hstack([index.nearest(z, _PER_DURATION) for index in self._by_duration])
        found = [ball_first(windows, z, near)]
        if self.curvature is not None:
            found += self._combined(z, values, self.curvature)
        elif values is not None:
            # An affine combination of balls that all contain f(z) contains it too.
            centres, radii = found[0]
            weights = _cheapest_weights(radii, [centres - values[:, None]], self.pad)
            found.append(Balls(weights[:, None] @ centres, (np.abs(weights) * radii).sum(axis=1, keepdims=True)))
        return Balls(np.hstack([b.centre for b in found]), np.hstack([b.radius for b in found]) + self.pad)

    def _combined(self, z: Array, values: Array | None, curvature: float) -> list[Balls]:
        windows = self.windows
        which = np.hstack([index.nearest(z, count) for index, count in self._by_cost])
        offsets = windows.mean[which] - z[:, None]
        pulls = [windows.steps.lipschitz * offsets]
        passes = [pulls] * _PIVOTS + ([] if values is None else [[*pulls, windows.slope[which] - values[:, None]]])
        found, pivot, weights = [], z, None
        for pulls in passes:
            weights = _cheapest_weights(
                window_costs(windows, pivot, which, curvature=curvature), pulls, self.pad, weights
            )
            # The centre of mass of the windows and z minimises the second-order terms: a gain at the data's edge.
            sizes = np.abs(weights)
            pivot = z + (sizes[:, None] @ offsets)[:, 0] / (1 + sizes.sum(axis=1, keepdims=True))
            found.append(ball_second(windows, z, which, weights, curvature=curvature, pivot=pivot))
        return found

    @cached_property
    def _by_duration(self) -> list[_Index]:
        # Among windows of one duration the noise is the same, so the radius grows with ‖(m − z, σ)‖.
        windows = self.windows
        keys = np.column_stack([windows.mean, np.sqrt(windows.variance)])
        levels = np.round(2 * np.log2(windows.duration / windows.duration.min()))
        reach = keys[:, -1] + windows.stray + windows.slope_noise / windows.steps.lipschitz
        groups = [np.flatnonzero(levels == level) for level in np.unique(levels)]
        return [_Index.of(keys, members, _GRAIN * np.quantile(reach[members], 0.1)) for members in groups]

    @cached_property
    def _by_cost(self) -> list[tuple[_Index, int]]:
        # But for a cross term, a window's cost is M/2 times the squared distance from (z, 0) to this key.
        windows = self.windows
        extent = float(np.linalg.norm(np.ptp(windows.mean, axis=0))) or 1.0
        M = max(self.curvature or 0.0, 0.1 * windows.steps.lipschitz / extent)
        every = np.arange(len(windows))
        height = np.sqrt((np.sqrt(windows.variance) + windows.stray) ** 2 + 2 * windows.floor(every, sharp=True) / M)
        keys = np.column_stack([windows.mean, height])
        # Near a slow curve all the cheapest windows lie on it, and say nothing of the directions across it.
        # So some candidates come from a thinned set: the cheapest window in each cell of a coarse grid.
        cell = extent / (len(windows) / _THINNING) ** (1 / windows.mean.shape[1])
        fine = _GRAIN * np.quantile(height, 0.1)
        coarse = max(cell, min(_COARSE * fine, extent / _COARSE))
        return [(_Index.of(keys, every, fine), _CHEAPEST), (_Index.of(keys, every, coarse), _SPREAD)]


def _cheapest_weights(costs: Array, pulls: list[Array], pad: float, start: Array | None = None) -> Array:
    """Weights λ (point, k) that sum to 1 and nearly minimise Σ cost·|λ| + Σ over pulls of ‖Σ λ·pull‖.

    Each pull is (point, k, dim). Reweighted least squares replaces each norm by a parabola that touches it.
    """
    n, k = costs.shape
    costs = costs + pad + np.finfo(float).tiny
    unit = costs.min(axis=1, keepdims=True)
    costs = costs / unit
    rows = np.concatenate([np.ones((n, 1, k)), *(p.transpose(0, 2, 1) / unit[:, None] for p in pulls)], axis=1)
    columns, size = np.ascontiguousarray(rows.transpose(0, 2, 1)), rows.shape[1]
    slack, wanted = np.arange(1, size), np.eye(size)[:, :1]

    # Weights that earlier passes drove to zero get a new chance.
    sizes = costs**-2 if start is None else np.abs(start) + 1e-2 * costs**-2
    sizes /= sizes.sum(axis=1, keepdims=True)
    slack_ease = np.full((n, size - 1), 0.1)
    best, least = np.eye(k)[costs.argmin(axis=1)], np.full(n, np.inf)
    for _ in range(_ITERATIONS):
        ease = sizes / costs
        normal = (rows * ease[:, None]) @ columns
        normal[:, slack, slack] = normal[:, slack, slack] * (1 + 1e-12) + slack_ease
        weights = ease * (columns @ np.linalg.solve(normal, wanted))[..., 0]
        weights /= weights.sum(axis=1, keepdims=True)
        left = (rows[:, 1:] @ weights[..., None]).reshape(n, len(pulls), -1)
        left, new_sizes = np.sqrt(np.einsum("npd,npd->np", left, left)), np.abs(weights) + 1e-9
        value = np.einsum("nk,nk->n", new_sizes, costs) + left.sum(axis=1)
        better = value < least
        best[better], least[better] = weights[better], value[better]
        # Each step multiplies a weight by a factor. Applying it twice, within limits, converges sooner.
        sizes = new_sizes * np.clip(new_sizes / sizes, 0.5, 2)
        slack_ease = np.repeat(left + 1e-6, pulls[0].shape[2], axis=1)
    return best
