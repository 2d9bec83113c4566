"""Normal equations under a Gaussian prior, and the precisions that the evidence gives that prior."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.field import GaussianPrior


def adapted_precision(prior: GaussianPrior, parameters: Array, precision: Array, used: Array, pace: float) -> Array:
    """Each group's `precision`, moved a share `pace` of the way to where the evidence is stationary (MacKay's rule).

    Args:
        used: For each parameter, how far the data and not the prior determine it, from 0 to 1.
    """
    used, squares = (np.bincount(prior.groups, values) for values in (used, parameters**2))
    # A little of a unit prior keeps a group that the data do not see from drifting.
    wanted = precision ** (1 - pace) * ((np.maximum(used, 0) + 0.1) / (squares + 1e-3)) ** pace
    return np.clip(np.clip(wanted, prior.least, prior.most), 1e-6, 1e4)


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
