"""Choosing terms in many states, where the library is too large for the beam: forwards on slopes, then backwards."""

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.estimate.fit import Fit

_COUNT = 400  # as how many the slopes count, since smoothing correlates their errors
_MOST_TERMS = 14  # in one equation


def shortlists(values: Array, slopes: Array, costs: Array) -> list[list[int]]:
    """For each equation the terms that its slopes ask for, and one to spare.

    Args:
        values, slopes: The terms (points, terms) and the states' slopes (points, equations).
        costs: Of each term in each equation, (terms, equations).
    """
    a, (points, equations) = values / np.linalg.norm(values, axis=0), slopes.shape
    left, room, basis = slopes.copy(), np.ones(costs.shape), np.zeros((0, points, equations))
    chosen = np.zeros((0, equations), dtype=int)
    for _ in range(min(_MOST_TERMS, points // 4)):  # orthogonal least squares, for all equations at once
        shares = (a.T @ left) ** 2 / np.maximum(room, 1e-9) / (np.sum(left**2, axis=0) + 1e-300)
        scores = np.where(room > 1e-9, _COUNT * np.log1p(-shares.clip(0, 1 - 1e-12)) + costs, np.inf)
        chosen = np.vstack([chosen, scores.argmin(axis=0)])
        new = a[:, chosen[-1]]
        new -= np.einsum("spe,se->pe", basis, np.einsum("spe,pe->se", basis, new))
        new /= np.linalg.norm(new, axis=0) + 1e-300
        basis, room = np.concatenate([basis, new[None]]), room - (a.T @ new) ** 2
        left -= new * np.sum(new * left, axis=0)
    return [
        _worth_their_cost(a, slopes[:, k], list(dict.fromkeys(own)), costs[:, k])
        for k, own in enumerate(chosen.T.tolist())
    ]


def _worth_their_cost(a: Array, b: Array, terms: list[int], costs: Array) -> list[int]:
    def score(kept: list[int]) -> float:
        left = b - a[:, kept] @ np.linalg.lstsq(a[:, kept], b)[0]
        return float(_COUNT * np.log(left @ left + 1e-12 * (b @ b) + 1e-300) + costs[kept].sum())

    before = terms
    while len(terms) > 1 and score(fewer := min(([t for t in terms if t != j] for j in terms), key=score)) < score(
        terms
    ):
        before, terms = terms, fewer
    return before


def spare_weights(fit: Fit, costs: Array) -> list[int]:
    """The first parameters, which have these `costs`, that do not pay for themselves; by backward elimination."""
    count = len(costs)
    values, covariance = fit.field.parameters[:count].copy(), fit.covariance()[0][:count, :count]
    spare: list[int] = []
    while len(spare) < count:
        surplus = values**2 / np.maximum(covariance.diagonal(), 1e-300) - costs
        surplus[spare] = np.inf
        if not surplus[j := int(surplus.argmin())] < 0:
            break
        values = values - covariance[j] * values[j] / covariance[j, j]
        covariance = covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j]
        spare.append(j)
    return spare
