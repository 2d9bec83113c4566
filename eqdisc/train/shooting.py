"""Steps that the start and shooting stages share: keeping the mesh and the noise model true to the current fit."""

from dataclasses import replace

import numpy as np

from eqdisc.data.noise import Noise, fit_variance, outlying
from eqdisc.train.problem import Linearisation, Problem


def renoised(fit: Linearisation) -> Problem:
    """The problem with its noise model fitted to the residuals."""
    problem = fit.problem
    samples, x = problem.mesh.samples, fit.x[problem.mesh.at_samples]
    squares, weights = fit.residuals()
    squares *= 1 + fit.a.shape[1] / max(weights.sum() - fit.a.shape[1], 1)
    raw = np.nan_to_num(samples.y - x) ** 2
    wild = problem.noise.excess > 0
    variance = fit_variance(samples, x, squares, weights * ~wild)
    found = outlying(np.where(wild, raw, squares) / variance, samples.seen)
    if (found != wild).any():
        variance = fit_variance(samples, x, np.where(wild, raw, squares), weights * ~found)
    return problem.with_noise(replace(problem.noise, variance=variance).with_outliers(found, np.maximum(raw, squares * ~wild)))
