"""Better guesses for the constants inside the library's terms.

On precise data, a term whose constants are a grid step off fits no better than a wrong one. But a model with too many
terms already gives the true rates along the data. So each term is tuned to those rates, with no integration.
"""

from itertools import product

import numpy as np

from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.fields.library import Library
from eqdisc.search.score import Candidate

_POINTS, _TERMS, _STEPS, _KEPT = 120, 60, 6, 6


def tuned_to(current: Candidate, library: Library, equations: Array) -> dict[str, float]:
    """Inner constants for the terms that best explain each of these `equations`, beside a few plain terms."""
    points = current.fit.step.points[:, 0]
    z = points[np.unique(np.linspace(0, len(points) - 1, _POINTS).astype(int))]
    rates, found = current.field.rates(z) - library.base.rates(z), dict(current.tuned)
    terms = np.unique(library.term_of[library.inner[library.term_of] > 0])
    for k, wide in product(equations, (False, True)):
        plain = np.c_[np.ones(len(z)), z[:, :TIME], z[:, k] ** 2] if wide else z[:, [k]]
        basis = np.linalg.qr(plain / (np.abs(plain).max(axis=0) + 1e-300))[0]
        free = np.array([j for j in terms if library.terms[j].constants[0][0].name not in found], dtype=np.int64)
        if len(free) and np.isfinite(rates[:, k]).all():
            found |= _tuned(library, free, z, np.eye(len(z)) - basis @ basis.T, rates[:, k])
    return found


def _tuned(library: Library, terms: Array, z: Array, projector: Array, target: Array) -> dict[str, float]:
    """Gauss-Newton on each of the most promising `terms` by itself.

    All step at once, each under its own trust region, which `descend` with its one damping cannot do.
    """
    target = projector @ target

    def fitted(terms: Array, values: dict[str, float]) -> tuple[Array, Array]:
        columns = projector @ library.values(terms, z, values)
        left = target @ target - (target @ columns) ** 2 / (columns**2).sum(axis=0)
        return columns, np.nan_to_num(left, nan=np.inf)

    terms = np.sort(terms[np.argsort(fitted(terms, {})[1])[:_TERMS]])
    slots = [(i, place, c) for i, j in enumerate(terms) for place, (c, _) in enumerate(library.terms[j].constants)]
    owner, place, constants = (list(entries) for entries in zip(*slots, strict=True))
    names, values = [c.name for c in constants], np.array([library.defaults[c.name] for c in constants])
    low, high, least = np.array([(c.low, c.high, c.stride) for c in constants]).T

    def at(values: Array) -> tuple[Array, Array]:
        return fitted(terms, dict(zip(names, values, strict=True)))

    (columns, left), reach = at(values), np.full(len(terms), 0.7)
    for _ in range(_STEPS):
        strides = np.maximum(least, 0.7 * np.abs(values))
        nudged = [at(values + 1e-6 * strides * np.equal(place, p))[0] for p in range(max(place) + 1)]
        a = np.nan_to_num(np.stack([columns, *((other - columns) / 1e-6 for other in nudged)], axis=2)).swapaxes(0, 1)
        a /= np.linalg.norm(a[:, :, :1], axis=1, keepdims=True) + 1e-300
        gram = a.swapaxes(1, 2) @ a
        solution = np.linalg.solve(gram + 1e-10 * np.eye(a.shape[2]), (target @ a)[:, :, None])[:, :, 0]
        steps = np.nan_to_num(solution[:, 1:] / solution[:, :1])
        steps *= np.minimum(1, reach / (np.abs(steps).max(axis=1) + 1e-300))[:, None]
        trial = np.clip(values + strides * steps[owner, place], low, high)
        moved, after = at(trial)
        better = after < left
        values, columns = np.where(better[owner], trial, values), np.where(better, moved, columns)
        left, reach = np.minimum(left, after), np.where(better, 0.7, reach / 3)
    kept = np.isin(owner, np.argsort(left)[:_KEPT])
    return {name: float(value) for name, value, keep in zip(names, values, kept, strict=True) if keep}
