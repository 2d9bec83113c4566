"""Whether curves that a table sets apart only by name are runs of one system, or states of one run."""

from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from eqdisc.data.inputs import Array

_ENOUGH = 8  # samples; fewer fit any law
_COMPARED = 24  # curves
_THINNED = 2_000  # samples of each
_MISFIT = 1.4  # times the noise
_SLACK = 0.005  # of the range, for a law that a polynomial only approximates
_TURNED = 0.8  # of the range: a curve that ends nearer to its start has turned back
_ALIKE = 0.9  # the correlation of curves that move together


class Curve(NamedTuple):
    """Rising times (time,), the values (time, dim) at them, and the standard deviation of their noise (dim,)."""

    t: Array
    x: Array
    noise: Array


def moving(samples: Iterable[tuple[Array, Array]]) -> list[Curve]:
    """The curves, from times (time,) and values (time, dim), without gaps. Blanks, which only scatter, are left out."""
    found: list[Curve] = []
    for t, x in samples:
        known = np.isfinite(x).all(axis=1)
        t, first = np.unique(t[known], return_index=True)
        x = x[known][first]
        if len(t) < 3 or not np.ptp(x, axis=0).any():
            continue
        # A third difference takes off a smooth course, and has 20 times the variance of the noise.
        noise = np.sqrt(np.mean(np.diff(x, 3, axis=0) ** 2, axis=0) / 20) if len(t) >= _ENOUGH else 0 * x[0]
        # Steps of pure noise have twice its variance, and those of a course much less than that of the values.
        if (np.mean(np.diff(x, axis=0) ** 2, axis=0) < x.var(axis=0) * (1 if len(t) >= _ENOUGH else 4)).any():
            every = slice(None, None, 1 + len(t) // _THINNED)
            found.append(Curve(t[every], x[every], noise))
        if len(found) == _COMPARED:
            break
    return found


def are_runs(curves: Sequence[Curve]) -> bool:
    """Whether the curves repeat one another, or one equation gives the slopes of all from their own values."""
    if len(curves) < 2 or _coincide(curves):
        return len(curves) > 1
    if curves[0].x.shape[1] == 1:
        return _follow_a_law(curves, 3)
    # In several dimensions, one law fits almost any few paths that never turn back.
    turn = all((np.abs(x[-1] - x[0]) < _TURNED * np.ptp(x, axis=0)).any() for _, x, _ in curves)
    return turn and _follow_a_law(curves, 2)


def are_uncoupled(curves: Sequence[Curve]) -> bool:
    """Whether every column follows a linear equation in its own value, so that nothing acts on anything else."""
    columns = [Curve(t, x[:, [k]], noise[[k]]) for t, x, noise in curves for k in range(x.shape[1])]
    return bool(columns) and all(_follow_a_law([column], 1) for column in columns)


def move_together(curves: Sequence[Curve]) -> bool:
    """Whether most pairs of the curves rise and fall together."""
    return resemblance(curves) > _ALIKE


def resemblance(curves: Sequence[Curve]) -> float:
    """The median correlation of the pairs of curves."""
    return float(np.median([_correlation(a, b) for a, b in combinations(curves, 2)] or 0))


def _correlation(a: Curve, b: Curve) -> float:
    """The mean over the columns, as it would be without their noise."""
    one, other = _overlap(a, b)
    if len(one) < 3:
        return 0
    variances = [np.maximum(x.var(axis=0) - curve.noise**2, x.var(axis=0) / 2) for x, curve in ((one, a), (other, b))]
    covariance = np.mean((one - one.mean(axis=0)) * (other - other.mean(axis=0)), axis=0)
    return float(np.nan_to_num(covariance / np.sqrt(np.prod(variances, axis=0))).mean())


def _overlap(a: Curve, b: Curve) -> tuple[Array, Array]:
    """The values of both at the times of `a` that `b` spans."""
    within = (a.t >= b.t[0]) & (a.t <= b.t[-1])
    return a.x[within], np.column_stack([np.interp(a.t[within], b.t, column) for column in b.x.T])


def _is_noise(gaps: Array, curves: Sequence[Curve]) -> bool:
    """Whether differences of two values, (count, dim), are as small as the noise of the curves allows."""
    noise = np.sqrt(2 * np.mean([curve.noise**2 for curve in curves], axis=0))
    slack = _SLACK * np.mean([np.ptp(curve.x, axis=0) for curve in curves], axis=0)
    return bool((np.sqrt(np.mean(gaps**2, axis=0)) <= _MISFIT * noise + slack).all())


def _coincide(curves: Sequence[Curve]) -> bool:
    pairs = ((curve, *_overlap(curves[0], curve)) for curve in curves[1:])
    return all(2 * len(a) > len(curves[0].t) and _is_noise(a - b, [curves[0], curve]) for curve, a, b in pairs)


def _follow_a_law(curves: Sequence[Curve], degree: int) -> bool:
    """Whether x(t₂) − x(t₁) = ∫ p(x) dt on every curve, for one polynomial p. Integrals are calm under noise."""
    values = np.concatenate([curve.x for curve in curves])
    powers = list(combinations_with_replacement(range(values.shape[1] + 1), degree if values.shape[1] < 10 else 1))
    if min(len(curve.t) for curve in curves) < _ENOUGH or len(values) < 2 * len(powers):
        return False
    integrals, changes = [], []
    for t, x, _ in curves:
        factors = np.c_[np.ones(len(t)), (x - values.mean(axis=0)) / np.where(np.ptp(values, 0), np.ptp(values, 0), 1)]
        terms = factors[:, powers].prod(axis=2)
        areas = (terms[1:] + terms[:-1]) / 2 * np.diff(t)[:, None]
        running = np.cumulative_sum(areas, axis=0, include_initial=True)
        # Two lengths, since one could be the period of an oscillation.
        spans = (len(t) // 3, len(t) // 7)
        integrals.append(np.concatenate([running[k:] - running[:-k] for k in spans]))
        changes.append(np.concatenate([x[k:] - x[:-k] for k in spans]))
    if not np.isfinite(regressors := np.concatenate(integrals)).all():
        return False
    law = np.linalg.lstsq(regressors, np.concatenate(changes))[0]
    return all(_is_noise(b - a @ law, [curve]) for a, b, curve in zip(integrals, changes, curves, strict=True))
