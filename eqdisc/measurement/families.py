"""Readings that are not Gaussian. Each function gives the signed root of the deviance, and one over minus its slope.

Near a prediction of 0 and under it, the root goes on as a straight line, so that a poor fit still has a way back.
"""

import numpy as np
from scipy.special import xlogy

from eqdisc.data.inputs import Array

_LEAST = 1e-3  # of a reading, or of one count


def poisson(y: Array, mean: Array) -> tuple[Array, Array]:
    kept = np.maximum(mean, _LEAST)
    root = np.sign(y - kept) * np.sqrt(2 * np.maximum(xlogy(y, y / kept) - y + kept, 0))
    deviation = np.where(np.abs(root) < 1e-4, np.sqrt(kept), kept * root / (y - kept + 1e-300))
    return root + (kept - mean) / deviation, deviation


def lognormal(y: Array, median: Array) -> tuple[Array, Array]:
    kept = np.maximum(median, _LEAST * y)
    return np.log(y / kept) + (kept - median) / kept, kept
