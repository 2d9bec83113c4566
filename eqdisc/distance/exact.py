"""The exact Hausdorff distance between sets of curves (Definitions 3.4 and 3.5)."""

import math
from typing import Any

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.distance.search import CurveSet, Search, check_shapes, match
from eqdisc.errors import InputError


def hausdorff(a: Any, b: Any, *, order: int = 1) -> float:
    """The largest distance from a curve of either set to the nearest curve of the other.

    Curves are compared at equal times, by their largest gap, so one orbit run at two speeds counts as two different
    curves. NaN is a missing value and is skipped. A set with an infinite value is infinitely far from any other.

    Args:
        a: Curves, (trajectory, time, dim), as an array or a tensor.
        b: Curves on the same times, in any number and order.
        order: With m, `dim` is laid out as (x, x', ...), and the gap is the C^{m-1} norm: a sum of m largest gaps.
    """
    sets = _curve_sets(a, b, order)
    return match(Search(*sets), Search(*sets[::-1])) if sets else math.inf


def one_sided(a: Any, b: Any, *, order: int = 1) -> float:
    """The largest distance from a curve of `a` to the nearest curve of `b`; otherwise as `hausdorff`."""
    sets = _curve_sets(a, b, order)
    return Search(*sets).farthest() if sets else math.inf


def as_array(curves: Any) -> Array:
    """Curves from any device or container, as float64 on the host."""
    if hasattr(curves, "detach"):
        curves = curves.detach().cpu().double().numpy()
    try:
        return np.asarray(curves, dtype=float)
    except TypeError, ValueError:
        raise InputError("Curves must be numbers in one (trajectory, time, dim) block. Pad with NaN.") from None


def _curve_sets(a: Any, b: Any, order: int) -> list[CurveSet]:
    """Both sets without their wholly missing curves, or nothing if a value is infinite."""
    a, b = as_array(a), as_array(b)
    check_shapes(a.shape, b.shape, order)
    sets = []
    for values in (a, b):
        curves = CurveSet(values, order)
        if curves.has_gaps:
            if np.isinf(values).any():
                return []
            curves = CurveSet(values[~np.isnan(values).all(axis=(1, 2))], order)
            if not len(curves):
                raise InputError("One set of curves holds only NaN. Give it at least one value.")
        sets.append(curves)
    return sets
