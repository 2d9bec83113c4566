"""Initial-value sets. Each function returns the starts as an array (n, dim)."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.stats import qmc

from eqdisc.errors import InputError

MAX_STARTS = 1_000_000


def grid(dim: int, steps: int, *, half_width: ArrayLike = 1.0, centre: ArrayLike = 0.0) -> NDArray[np.float64]:
    """The paper's grid, centre + (half_width/steps)·{−steps, ..., steps}^dim, with the last axis changing fastest.

    `steps` is the paper's N_x and `half_width` its D. `half_width` and `centre` are one number, or one for each axis.
    """
    _check_counts(dim=dim, steps=steps)
    if dim * np.log(2 * steps + 1) > np.log(MAX_STARTS):
        raise InputError(
            f"A grid with steps={steps} in {dim} dimensions has more than {MAX_STARTS:,} starts. "
            "Use fewer steps, or Sobol points."
        )
    unit = (np.indices((2 * steps + 1,) * dim).reshape(dim, -1).T - steps) / steps
    return _placed(unit, half_width, centre)


def polar(
    rings: int = 4, angles: int = 5, *, radius: float = 1.0, centre: ArrayLike = 0.0, full_circle: bool = False
) -> NDArray[np.float64]:
    """The centre, then `angles` points on each of `rings` evenly spaced circles in the plane.

    The defaults give the 21 distinct starts of the paper's figures, whose angles πj/5 cover only half the disc.
    `full_circle` spreads the same number of angles over the whole of it.
    """
    _check_counts(rings=rings, angles=angles)
    _check_counts(**{"rings * angles": rings * angles})
    theta = (2 if full_circle else 1) * np.pi * np.arange(angles) / angles
    circle = np.column_stack([np.cos(theta), np.sin(theta)])
    unit = np.vstack([np.zeros((1, 2)), *(circle * ring / rings for ring in range(1, rings + 1))])
    return _placed(unit, radius, centre)


def sobol(
    dim: int, count: int, *, half_width: ArrayLike = 1.0, centre: ArrayLike = 0.0, seed: int = 0
) -> NDArray[np.float64]:
    """The first `count` points of a scrambled Sobol sequence in the box centre ± half_width."""
    _check_counts(dim=dim, count=count)
    unit = qmc.Sobol(dim, rng=seed).random_base2(int(count - 1).bit_length())[:count]
    return _placed(2 * unit - 1, half_width, centre)


def points(values: ArrayLike) -> NDArray[np.float64]:
    """The given starts, one in each row. A flat list is one start."""
    try:
        starts = np.array(values, dtype=float, ndmin=2)
    except TypeError, ValueError:
        raise InputError("The starts are not rows of numbers of equal length. Write [[1, 0], [0, 1]].") from None
    if starts.ndim != 2 or not starts.size:
        raise InputError(f"The starts have shape {starts.shape}. Give one row of numbers for each start.")
    if not np.isfinite(starts).all():
        raise InputError(
            f"Start {np.argwhere(~np.isfinite(starts))[0, 0] + 1} is not finite. Give every state a value."
        )
    return starts


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or not 1 <= count <= MAX_STARTS:
            raise InputError(f"Starts: {name} is {count!r}. Give a whole number from 1 to {MAX_STARTS:,}.")


def _placed(unit: NDArray[np.float64], half_width: ArrayLike, centre: ArrayLike) -> NDArray[np.float64]:
    dim = unit.shape[1]
    try:
        width, middle = (np.broadcast_to(np.asarray(value, dtype=float), dim) for value in (half_width, centre))
    except TypeError, ValueError:
        raise InputError(
            f"Starts: the size {half_width!s} and centre {centre!s} do not suit {dim} states. Give one number or {dim}."
        ) from None
    if not (np.isfinite([width, middle]).all() and (width > 0).all()):
        raise InputError(
            f"Starts: the size is {half_width!s} and the centre {centre!s}. Give finite numbers, and size > 0."
        )
    return middle + width * unit
