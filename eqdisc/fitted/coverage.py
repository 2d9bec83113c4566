"""The part of state space that the data cover."""

import numpy as np
from scipy.spatial import KDTree

from eqdisc.data.samples import RUN
from eqdisc.data.trajectories import Array

_MARGIN = 0.1  # of a variable's range: this far beyond its extremes still counts as covered
_REACH = 0.15  # of the states' ranges: this far from the nearest sample does too
_MOST = 5000


class Coverage:
    """Made from `points` (samples, width) on the fitted curves, whose first `dim` entries are the states.

    Attributes:
        low, high, span: The range of each entry, and its length, which is never zero, (width,).
        states: Those of a few thousand points, in random order.
    """

    def __init__(self, points: Array, dim: int):
        self.low, self.high, self.dim = points.min(axis=0), points.max(axis=0), dim
        self.span = self.high - self.low + 1e-8 * np.abs(self.high) + 1e-300
        scaled = points[:, :dim] / self.span[:dim]
        kept = np.random.default_rng(0).permutation(len(points))[:_MOST]
        self.states, self._tree = points[kept, :dim], KDTree(scaled[kept])
        # The curves between coarse samples are covered too, but a few long gaps do not widen the whole region.
        strides = np.abs(np.diff(scaled, axis=0)).max(axis=1)[np.diff(points[:, RUN]) == 0]
        self.reach = max(_REACH, np.quantile(np.r_[0, strides], 0.9) / 2)

    def beyond(self, values: Array, entry: int) -> Array:
        """Which `values` of one entry are outside its range."""
        margin = _MARGIN * self.span[entry]
        return (values < self.low[entry] - margin) | (values > self.high[entry] + margin)

    def misses(self, x: Array) -> Array:
        """Which states (n, dim) are outside the data's range, or inside it but far from every sample."""
        outside = np.any([self.beyond(x[:, k], k) for k in range(self.dim)], axis=0)
        inside = ~outside & ~np.isnan(x[:, 0])
        inside[inside] = ~np.isin(self._cells(x[inside]), self._cells(self.states))  # the rest need no search
        outside[inside] = self._tree.query(x[inside] / self.span[: self.dim], p=np.inf)[0] > self.reach
        return outside

    def _cells(self, x: Array) -> Array:
        """A hash of the cell that holds each state, on a grid whose spacing is the reach."""
        cells = np.floor((x - self.low[: self.dim]) / (self.reach * self.span[: self.dim])).astype(np.int64)
        return cells @ np.random.default_rng(0).integers(2**62, size=self.dim)
