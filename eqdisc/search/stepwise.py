"""Choosing terms in many states, where the library is too large for the beam: forwards on slopes, then backwards."""

from itertools import islice, takewhile

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.estimate.fit import Fit
from eqdisc.search.elimination import drops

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
    chosen, along = np.zeros((0, equations), dtype=int), a.T @ slopes
    for _ in range(min(_MOST_TERMS, points // 4)):  # orthogonal least squares, for all equations at once
        shares = along**2 / np.maximum(room, 1e-9) / (np.sum(left**2, axis=0) + 1e-300)
        scores = np.where(room > 1e-9, _COUNT * np.log1p(-shares.clip(0, 1 - 1e-12)) + costs, np.inf)
        chosen = np.vstack([chosen, scores.argmin(axis=0)])
        new = a[:, chosen[-1]]
        new -= np.einsum("spe,se->pe", basis, np.einsum("spe,pe->se", basis, new))
        new /= np.linalg.norm(new, axis=0) + 1e-300
        overlap, taken = a.T @ new, np.sum(new * left, axis=0)
        basis, room = np.concatenate([basis, new[None]]), room - overlap**2
        left, along = left - new * taken, along - overlap * taken
    return [
        _worth_their_cost(a, slopes[:, k], list(dict.fromkeys(own)), costs[:, k])
        for k, own in enumerate(chosen.T.tolist())
    ]


def _worth_their_cost(a: Array, b: Array, terms: list[int], costs: Array) -> list[int]:
    """The `terms` that backward elimination keeps, with the last that it drops."""
    inverse = np.linalg.inv(a[:, terms].T @ a[:, terms] + 1e-12 * np.eye(len(terms)))
    weights, gone = inverse @ (b @ a[:, terms]), list[int]()
    rss = np.sum((b - a[:, terms] @ weights) ** 2) + 1e-12 * (b @ b) + 1e-300
    for drop in islice(drops(weights, inverse, costs[terms] * rss / _COUNT), len(terms) - 1):
        if not _COUNT * np.log1p(drop.loss / rss) < costs[terms[drop.place]]:
            break
        rss, gone = rss + drop.loss, [*gone, terms[drop.place]]
    return [term for term in terms if term not in gone[:-1]]


def spare_weights(fit: Fit, weights: Array, costs: Array) -> tuple[list[int], Array]:
    """Those of the best `weights` that do not pay their `costs`, by backward elimination; and the rest, refitted."""
    spare = list[int]()
    for drop in takewhile(lambda drop: drop.loss < costs[drop.place], drops(weights, fit.covariance()[0], costs)):
        spare, weights = [*spare, drop.place], drop.values
    return spare, np.delete(weights, spare)
