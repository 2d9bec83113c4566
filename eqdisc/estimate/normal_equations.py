"""Normal equations: forming them, factoring them, and the precisions that the evidence gives a Gaussian prior."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.field import GaussianPrior
from eqdisc.parallel import blocks, mapped

_INDEPENDENT = 1e-3  # of each column's length, at least, lies outside the span of those before it


def gram_matrix(a: Array) -> Array:
    """aᵀ @ a."""
    first, *others = mapped(lambda rows: a[rows].T @ a[rows], blocks(len(a), a.shape[1], least=len(a) // 8 + 1))
    return sum(others, first)


def square_root(gram: Array) -> Array:
    """A square matrix that has this Gram matrix."""
    norms = np.sqrt(gram.diagonal()) + 1e-150
    sizes, axes = np.linalg.eigh(gram / norms / norms[:, None])
    return np.sqrt(sizes.clip(0))[:, None] * axes.T * norms


def triangular_factor(gram: Array, ridge: Array, matrix: Callable[[], Array]) -> Array:
    """The upper triangle R with RᵀR = gram + diag(ridge²).

    Args:
        matrix: Makes the matrix whose `gram` this is. It is needed only if its columns are nearly dependent.
    """
    whole = gram + np.diag(ridge**2)
    factor, failed = dpotrf(whole)
    if not failed and (factor.diagonal() ** 2 > _INDEPENDENT**2 * whole.diagonal()).all():
        return factor
    a, factor = matrix(), np.diag(ridge)
    for rows in blocks(len(a), a.shape[1], least=8 * a.shape[1]):
        factor = np.linalg.qr(np.vstack([a[rows], factor]), mode="r")
    return factor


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
