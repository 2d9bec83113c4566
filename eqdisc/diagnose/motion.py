"""Whether the data move beyond their noise, by a permutation test that needs no model."""

import numpy as np

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array

_SHUFFLES, _MOST_VALUES = 2000, 400


def chance_of_order(samples: Samples) -> float:
    """The probability that independent noise around each run's level would be as orderly in time as any state is."""
    rng, piece = np.random.default_rng(0), np.cumsum(samples.first)
    chances = []
    for k in np.flatnonzero(samples.measured):
        rows = np.flatnonzero(samples.seen[:, k])[:_MOST_VALUES]
        y, group = samples.y[rows, k], np.unique(piece[rows], return_inverse=True)[1]
        y = y - (np.bincount(group, y) / np.bincount(group))[group]
        if len(y) < 5 or np.ptp(y) <= 1e-12 * np.abs(samples.y[rows, k]).max():
            continue
        orders = np.argsort(group + np.vstack([np.linspace(0, 0.5, len(y)), rng.random((_SHUFFLES, len(y)))]))
        ranks = np.argsort(np.argsort(y + 1e-9 * np.ptp(y) * rng.random(len(y)))).astype(float)
        statistics = np.vstack([_disorder(values[orders], samples.u[rows]) for values in (y, ranks)])
        # The most extreme of several statistics, each as its rank among the shuffles (Westfall and Young).
        extreme = np.min([np.sort(row).searchsorted(row, side="right") for row in statistics], axis=0)
        chances.append(np.mean(extreme <= extreme[0]))
    return min(min(chances, default=1.0) * len(chances), 1.0) if chances else 1.0


def _disorder(y: Array, u: Array) -> Array:
    """Statistics (kinds, shuffles) that are low for a smooth curve, a cycle, a map, or a response to the inputs `u`."""
    y, u = y - y.mean(axis=1, keepdims=True), u - u.mean(axis=0)
    following = np.take_along_axis(y[:, 1:], np.argsort(y[:, :-1]), axis=1)
    return np.array(
        [
            *((np.diff(y, order) ** 2).sum(axis=1) for order in (1, 2)),
            -np.abs(np.fft.rfft(y, 2 * y.shape[1])).max(axis=1),
            (np.diff(following) ** 2).sum(axis=1),
            *-np.abs(np.c_[y @ u, y[:, 1:] @ u[:-1]]).T,
        ]
    )
