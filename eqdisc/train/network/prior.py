"""A Gaussian prior on a network's weights, whose strengths the evidence sets, and normal equations under it."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.network_field import NetworkField

_BIAS_PRECISION = 0.25  # of the hidden units; the only one that is fixed


def groups(field: NetworkField) -> Array:
    """Which parameters share a precision: those from each variable, the biases, and each output's units and bypass."""
    reads, outputs = len(field.inner) - 1, np.arange(len(field.outer))[:, None]
    inner = np.repeat(np.arange(reads + 1), field.width)
    outer = 1 + reads + 2 * outputs + (np.arange(field.outer.shape[1]) >= field.width)
    return np.r_[inner, outer.ravel()]


def first_precision(field: NetworkField) -> Array:
    reads = len(field.inner) - 1
    return np.r_[np.full(reads, reads / 2), _BIAS_PRECISION, np.ones(2 * len(field.outer))]


def next_precision(field: NetworkField, precision: Array, used: Array, *, bend: float, pace: float) -> Array:
    """Each group's precision, moved towards where the evidence is stationary.

    Args:
        used: For each parameter, how far the data and not the prior determine it, from 0 to 1.
        bend: The most curvature that one unit is expected to add. Large units that cancel make poor broken lines.
        pace: How much of the way to go.
    """
    used, squares = (np.bincount(groups(field), values) for values in (used, field.parameters**2))
    # A little of a unit prior keeps a group that the data do not see from drifting.
    wanted = precision ** (1 - pace) * ((np.maximum(used, 0) + 0.1) / (squares + 1e-3)) ** pace
    hidden = slice(len(field.inner), None, 2)
    wanted[hidden] = np.maximum(wanted[hidden], (np.minimum((field.inner[:-1] ** 2).sum(axis=0), 1).mean() / bend) ** 2)
    wanted[len(field.inner) - 1] = _BIAS_PRECISION
    return np.clip(wanted, 1e-6, 1e4)


def overfitting(used: float, rows: float) -> float:
    """How much −2 log likelihood flatters a fit with `used` effective weights: Akaike's, corrected for few rows."""
    return 2 * used * rows / max(rows - used - 1, 1)


def solve(hessian: Array, diagonal: Array, pull: Array) -> Array:
    """The step for normal equations whose matrix is the lower triangle of `hessian` plus a `diagonal`."""
    return dpotrs(_factor(hessian, diagonal), pull, lower=True)[0]


def root(hessian: Array, diagonal: Array) -> Array:
    """The inverse of that matrix is rootᵀ @ root."""
    return dtrtri(_factor(hessian, diagonal), lower=True, overwrite_c=True)[0]


def _factor(hessian: Array, diagonal: Array) -> Array:
    size = np.abs(hessian.diagonal())
    # Rounding can leave the matrix a little short of positive.
    for jitter in (1e-13 * size, 1e-10 * size, 1e-7 * size.max(), 1e-3 * size.max(), len(size) * size.max()):
        matrix = hessian.copy(order="F")
        matrix[np.diag_indices_from(matrix)] += diagonal + jitter + 1e-300
        factor, failed = dpotrf(matrix, lower=True, overwrite_a=True)
        if not failed:
            return factor
    raise FitError("The network's weights are no longer finite. Try another seed, or a smaller width.")
