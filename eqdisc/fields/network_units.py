"""Activation functions, and softplus units written as sums of ReLUs."""

from collections.abc import Callable

import numpy as np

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
