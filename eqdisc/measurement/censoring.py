"""Readings that are known only to lie beyond a limit, under Gaussian noise (Tobit's likelihood).

Throughout, z is how far the true value lies beyond the limit, in noise deviations. A reading has likelihood Φ(z).
"""

import numpy as np
from scipy.special import log_ndtr, ndtr

from eqdisc.data.trajectories import Array

_CERTAIN = 5.0  # beyond this z a reading says nothing more


def signed_root(z: Array) -> tuple[Array, Array]:
    """The residual √(−2 log Φ(z)), whose square is the reading's deviance, and its slope by −z, between 0 and 1."""
    z = np.clip(z, -1e4, _CERTAIN)
    root = np.sqrt(-2 * log_ndtr(z))
    return root, np.minimum(_mills(z) / root, 1)


def evidence_of_variance(z: Array) -> tuple[Array, Array]:
    """Squared residuals in noise units, and their weights in a mean that solves the variance's score equation."""
    z = np.clip(z, -1e4, _CERTAIN)
    score = z * _mills(z)
    weights = np.maximum(score, ndtr(-z))
    return 1 - score / weights, weights


def _mills(z: Array) -> Array:
    """φ(z)/Φ(z)."""
    return np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
