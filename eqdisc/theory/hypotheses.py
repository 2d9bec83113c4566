"""Checks of the hypotheses that every bound shares, and the one place where e^{LT} may overflow."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

Mask = NDArray[np.bool_]


def positive(result: str, **values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"{result} assumes a finite {name} > 0, but {name} = {value}.")


def nonnegative(result: str, **values: float) -> None:
    for name, value in values.items():
        if not value >= 0:
            raise InputError(f"{result} assumes {name} >= 0, but {name} = {value}.")


def counting(result: str, **values: int) -> None:
    for name, value in values.items():
        if not (value >= 1 and value % 1 == 0):
            raise InputError(f"{result} assumes a whole number {name} >= 1, but {name} = {value}.")


def as_points(name: str, points: ArrayLike, dim: int | None = None) -> Array:
    """`points` as a finite (point, dim) array."""
    array = np.asarray(points, dtype=float)
    if array.ndim != 2 or not array.size or dim not in (None, array.shape[1]):
        raise InputError(f"{name} have shape {array.shape}. Give them as (point, {dim or 'dim'}).")
    if not np.isfinite(array).all():
        raise InputError(f"{name} hold a value that is not finite. Remove it.")
    return array


def as_box(region: ArrayLike, dim: int | None = None) -> Array:
    """`region` as one finite (low, high) for each state, (dim, 2)."""
    box = as_points("The limits of the region", region, 2)
    if dim not in (None, len(box)) or (box[:, 0] > box[:, 1]).any():
        raise InputError(f"The region is {box.tolist()}. Give one (low, high) for each state, with low <= high.")
    return box


def grown(size: float, rate: float, time: float) -> float:
    """size·e^{rate·time}: +inf where that overflows, and 0 for size 0 at any rate."""
    if size == 0:
        return 0.0
    try:
        return float(size) * math.exp(rate * time)
    except OverflowError:
        return math.inf
