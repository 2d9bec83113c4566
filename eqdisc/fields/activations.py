"""Activation functions, and softplus units written as sums of ReLUs."""

from collections.abc import Callable

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.trajectories import Array

_BEND = 12.0  # beyond this a softplus is straight to five digits
_GRID = np.linspace(0, 1, 257)


def _relu(u: Array, slopes: bool) -> tuple[Array, Array]:
    return np.maximum(u, 0), (u > 0).astype(float) if slopes else u


def _softplus(u: Array, slopes: bool) -> tuple[Array, Array]:
    rising = np.exp(np.minimum(u, 36.0))
    total = 1 + rising
    return np.maximum(np.log(total), u), rising / total if slopes else u


def _tanh(u: Array, slopes: bool) -> tuple[Array, Array]:
    values = np.tanh(u)
    return values, 1 - values**2 if slopes else u


# Each gives its values and, if asked, its slopes. Every slope is in [0, 1] and is monotone on each side of 0.
ACTIVATIONS: dict[str, Callable[[Array, bool], tuple[Array, Array]]] = {
    "relu": _relu,
    "softplus": _softplus,
    "tanh": _tanh,
}


def _curvature(u: Array) -> Array:
    return 0.25 / np.cosh(u / 2) ** 2


def as_relus(inner: Array, outer: Array, box: Array, tolerance: Array, most: int) -> tuple[Array, Array]:
    """The layers of a ReLU network that follows a softplus network on a `box` (2, reads), and is straight beyond it.

    Each unit becomes a broken line, which is a sum of ReLUs with that unit's direction. The kinks are spaced so that
    the estimated rms error of each output is its `tolerance` (outputs,), unless that takes more than `most` of them.
    """
    width = inner.shape[1]
    middle, reach = box.mean(axis=0) @ inner[:-1] + inner[-1], np.ptp(box, axis=0) / 2 @ np.abs(inner[:-1]) + 1e-3
    low, high = np.clip(middle - reach, -_BEND, _BEND - 1e-3), np.clip(middle + reach, 1e-3 - _BEND, _BEND)
    u = low[:, None] + (high - low)[:, None] * _GRID
    # A line through knots δ apart misses by σ''·δ²/√720 rms, and the best density of knots is σ''^(2/5).
    mass = np.cumsum(_curvature((u[:, 1:] + u[:, :-1]) / 2) ** 0.4, axis=1) * (u[:, 1:2] - u[:, :1])
    size = ((outer[:, :width] / tolerance[:, None]) ** 2).max(axis=0)
    need = mass[:, -1] * (size / (720 * reach)) ** 0.2
    pieces = 2 + (need * min(need.sum() ** 0.25, most / (need.sum() + 1e-300))).astype(int)

    inners, outers, bypass = [], [], outer[:, width:].copy()
    for j, count in enumerate(pieces):
        knots = np.interp(np.linspace(0, mass[j, -1], count + 1), np.r_[0, mass[j]], u[j])
        # Lowered, so that each chord is as much below the curve as above it.
        values = np.logaddexp(0, knots) - _curvature(knots) * np.gradient(knots) ** 2 / 12
        slopes = np.diff(values) / np.diff(knots)
        inners.append(np.vstack([np.tile(inner[:-1, j, None], count - 1), inner[-1, j] - knots[1:-1]]))
        outers.append(np.outer(outer[:, j], np.diff(slopes)))
        bypass += np.outer(outer[:, j], slopes[0] * inner[:, j])
        bypass[:, -1] += outer[:, j] * (values[0] - slopes[0] * knots[0])
    return np.hstack(inners), np.hstack([*outers, bypass])


class BrokenLines:
    """ReLUs that share directions, as one table for each direction: a bisection then stands for all of its units.

    Args:
        inner, outer: (reads + 1, width) and (outputs, width).
        firsts: The first unit of each direction, as from `directions`.
    """

    def __init__(self, inner: Array, outer: Array, firsts: Array):
        self._directions, self._kinks = np.ascontiguousarray(inner[:-1, firsts].T), -inner[-1]
        self._ends = np.r_[firsts, len(self._kinks)]
        # Beyond kink j, the units of its direction add up to slopes[j] · u − offsets[j].
        self._slopes, self._offsets = (
            np.vstack([part.cumsum(axis=0) for part in np.split(table.T, firsts[1:])]).copy()
            for table in (outer, outer * self._kinks)
        )

    @staticmethod
    def directions(inner: Array) -> Array:
        """The first of each series of units that have one direction and rising kinks."""
        return np.flatnonzero(np.r_[True, np.diff(inner[:-1]).any(axis=0) | (np.diff(inner[-1]) > 0)])

    def add(self, xi: Array, values: Array, jacobian: Array) -> None:
        """Add to the `values` (n, outputs) at the points `xi`, and to their `jacobian` (n or 0, outputs, dim)."""
        _add_lines(xi, self._directions, self._kinks, self._ends, self._slopes, self._offsets, values, jacobian)


@kernel
def _add_lines(
    xi: Array,
    directions: Array,
    kinks: Array,
    ends: Array,
    slopes: Array,
    offsets: Array,
    values: Array,
    jacobian: Array,
) -> None:
    for i in range(len(xi)):
        for line in range(len(directions)):
            u = 0.0
            for k in range(directions.shape[1]):
                u += directions[line, k] * xi[i, k]
            j, count = ends[line], ends[line + 1] - ends[line]
            while count > 1:
                j += count // 2 if kinks[j + count // 2] < u else 0
                count -= count // 2
            if u <= kinks[j]:
                continue
            for c in range(values.shape[1]):
                values[i, c] += slopes[j, c] * u - offsets[j, c]
            for c in range(values.shape[1] if len(jacobian) else 0):
                for k in range(jacobian.shape[2]):
                    jacobian[i, c, k] += slopes[j, c] * directions[line, k]
