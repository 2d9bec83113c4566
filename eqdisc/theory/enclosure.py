"""Interval arithmetic: the range of an expression over boxes, never too narrow but for rounding."""

from collections.abc import Mapping

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr, walk
from eqdisc.theory.hypotheses import Mask

Interval = tuple[Array, Array]

_INCREASING = ("exp", "log", "sqrt", "tanh", "sign", "arctan")


def enclose(expr: Expr, box: Mapping[str, Interval]) -> Interval:
    """(low, high) of `expr` where each variable is in its interval; (−inf, inf) where it may be undefined."""
    kind = expr[0]
    if kind == "var":
        return box[expr[1]]
    if kind == "num":
        value = np.full_like(next(iter(box.values()))[0], expr[1])
        return value, value
    with np.errstate(all="ignore"):
        low, high = _apply(expr, *(enclose(child, box) for child in expr[1:]))
    undefined = np.isnan(low) | np.isnan(high)
    return np.where(undefined, -np.inf, low), np.where(undefined, np.inf, high)


def switches(expr: Expr, box: Mapping[str, Interval], function: str) -> Mask:
    """For each box, whether the argument of some `function` (abs or sign) in `expr` may be 0."""
    found = np.zeros_like(next(iter(box.values()))[0], dtype=bool)
    for node in walk(expr):
        if node[0] == function:
            low, high = enclose(node[1], box)
            found |= (low <= 0) & (high >= 0)
    return found


def _apply(expr: Expr, a: Interval, b: Interval | None = None) -> Interval:
    kind, (low, high) = expr[0], a
    if b is not None:
        if kind == "add":
            return low + b[0], high + b[1]
        if kind in ("mul", "div"):
            return _product(a, b if kind == "mul" else _power(b, -1))
        if expr[2][0] == "num":
            return _power(a, expr[2][1])
        exponent = _product((np.log(low), np.log(high)), b)
        return np.exp(exponent[0]), np.exp(exponent[1])
    if kind in _INCREASING:
        return getattr(np, kind)(low), getattr(np, kind)(high)
    if kind == "abs":
        return _magnitude(a)
    if kind == "tan":
        pole = _passes(a, np.pi / 2, np.pi)
        return np.where(pole, np.nan, np.tan(low)), np.tan(high)
    peak = {"sin": np.pi / 2, "cos": 0.0}[kind]
    ends = getattr(np, kind)(a)
    return (
        np.where(_passes(a, peak + np.pi, 2 * np.pi), -1.0, ends.min(axis=0)),
        np.where(_passes(a, peak, 2 * np.pi), 1.0, ends.max(axis=0)),
    )


def _passes(a: Interval, point: float, period: float) -> Mask:
    return np.floor((a[1] - point) / period) >= np.ceil((a[0] - point) / period)


def _magnitude(a: Interval) -> Interval:
    return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])


def _product(a: Interval, b: Interval) -> Interval:
    corners = np.array([u * v for u in a for v in b])
    return corners.min(axis=0), corners.max(axis=0)


def _power(a: Interval, exponent: float) -> Interval:
    base = _magnitude(a) if exponent % 2 == 0 else a
    ends = np.power(base, float(exponent))
    undefined = ((exponent < 0) & (a[0] <= 0) & (a[1] >= 0)) | ((exponent % 1 != 0) & (a[0] < 0))
    return np.where(undefined, np.nan, ends.min(axis=0)), ends.max(axis=0)
