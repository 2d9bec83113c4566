"""Rolling out from the initial-value set, and lowering the soft Hausdorff distance to the data by Newton steps.

At exponent p = 2 that distance is least squares, which shooting has already minimised. A higher p is much more
precise under bounded noise and worse under any other, so the residuals choose it.
"""

import numpy as np
import torch

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.distance.soft import PARTNER_POWER, soft_hausdorff
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.power_norm import Norm, after, choose_norm, least_powers, sharpened, without_starts
from eqdisc.estimate.windows import Windows
from eqdisc.solve.rollout import compiled_rates, roll_out

_LONGEST = 1500  # nodes in a window: steps in sequence are what a rollout costs
_GROWTH = 10.0  # how much −2 log likelihood a window may lose to each state's growing errors
_ATTEMPTS = 6


def first_norm(fit: Fit, power: float | None) -> Norm | None:
    """The norm to begin with; None if least squares is to stay."""
    problem, samples, noise = fit.problem, fit.problem.samples, fit.problem.noise
    doubtful = noise.memory.any() or noise.excess.any() or problem.redundancy > 1 or problem.floor > 0.1
    if (
        power == 2
        or fit.field.signature.outputs
        or not problem.transition.is_flow
        or noise.family.any()
        or (power is None and (doubtful or problem.least_scale or samples.censored.any()))
    ):
        return None
    norm = choose_norm((fit.gaps / np.sqrt(noise.variance))[:, samples.measured])
    return Norm(power, norm.ball, 0.0) if power else norm if norm.variance < thresholds.WORTHWHILE_POWER else None


def minimise_hausdorff(
    fit: Fit,
    power: float | None = None,
    basis: Array | None = None,
    z: Array | None = None,
) -> tuple[Fit, float]:
    """The fit under the soft Hausdorff loss, and the exponent used. Where that cannot help, the fit as it was, and 2.

    Args:
        power: The exponent p, if the residuals are not to choose it.
        basis: The directions (parameters, k) in which the parameters may move; by default all.
        z: Points at which the effect of a step is to be kept linear.
    """
    problem, norm = fit.problem, first_norm(fit, power)
    if norm is None:
        return fit, 2.0
    windows = _longest_windows(fit)
    substeps = windows.substeps(fit.field, fit.x)
    if substeps is None:
        return fit, 2.0
    basis = np.eye(len(fit.field.parameters)) if basis is None else basis
    seen, free = ~np.isnan(windows.y), np.isnan(problem.pinned[windows.rows[:, 0]])
    weight = seen / np.sqrt(problem.noise.variance[windows.rows])

    best, least, field, x0 = fit, np.inf, fit.field, fit.x[windows.nodes[:, 0]]
    for attempt in range(_ATTEMPTS):
        arrays = x0, windows.h, windows.context, windows.limit
        start, h, context, limit = map(torch.from_numpy, arrays)
        curves = roll_out(compiled_rates(field), start, h, context, limit=limit, substeps=2 * substeps).x.numpy()
        if (here := Fit.if_finite(problem, field, windows.join(curves, fit.x))) is None:
            break
        model, slopes = windows.at_samples(curves), windows.at_samples(_chained(here, basis, windows, free))
        residual, slopes = np.nan_to_num(windows.y - model) * weight, slopes * weight[..., None]
        if not attempt and power is None:
            if norm.variance * _information_lost(here.a @ basis, slopes) > thresholds.WORTHWHILE_POWER:
                break
            norm, scale, moves, step = sharpened(residual, slopes, seen, norm)
            weight = weight * scale
        else:
            moves, step = least_powers(residual, slopes, norm)
        sets = (torch.from_numpy(norm.grouped(values * weight)) for values in (model, windows.y))
        loss = float(soft_hausdorff(*sets, p=norm.p, q=PARTNER_POWER))
        if loss < least:
            best, least = here if attempt else fit, loss
        if attempt and norm.of(after(residual, slopes, moves, step)) > 0.995 * norm.of(residual):
            break
        field, x0 = field.moved(np.clip(basis @ step, *(field.step_limits() or (None, None))), z), x0 + moves
    return best, 2.0 if best is fit else float(norm.p)


def _longest_windows(fit: Fit) -> Windows:
    """Whole runs, cut only where they are very long or where errors grow, as in chaos."""
    problem, samples = fit.problem, fit.problem.samples
    surprise = np.where(samples.seen, np.log(fit.by_sample(fit.spread) ** 2 / problem.noise.variance), 0.0)
    load = np.where(samples.first, 0.0, np.minimum(surprise, 2).sum(axis=1))
    load /= samples.y.shape[1] * (_GROWTH + 2 * np.log(samples.longest))
    load = np.cumsum(np.maximum(load, np.r_[0, problem.mesh.pieces] / _LONGEST))
    load -= np.maximum.accumulate(np.where(samples.first, load, 0.0))
    return Windows(problem, np.diff(np.floor(load), prepend=0) > 0)


def _chained(fit: Fit, basis: Array, windows: Windows, free: Array) -> Array:
    """The derivative of each window's curve by its start and along the basis, (window, longest, dim, dim + k)."""
    dim = fit.x.shape[1]
    out = np.zeros((*windows.nodes.shape, dim, dim + basis.shape[1]))
    out[:, 0, :, :dim] = np.eye(dim) * free[:, None]
    for i, steps in enumerate(windows.steps.T):
        out[:, i + 1] = fit.step.jacobian[steps] @ out[:, i]
        out[:, i + 1, :, dim:] += fit.columns[steps] @ basis
        out[windows.h[:, i] == 0, i + 1] = 0.0
    return out


def _information_lost(a: Array, slopes: Array) -> float:
    """By what factor cutting the runs into windows raises the variance of the constants, on average."""
    gram = without_starts(slopes.reshape(len(slopes), -1, slopes.shape[-1]), slopes.shape[2])[1]
    whole = a.T @ a
    norms = np.sqrt(np.outer(whole.diagonal(), whole.diagonal())) + 1e-300
    cut, uncut = (np.linalg.inv(g / norms + 1e-12 * np.eye(len(g))).diagonal() for g in (gram, whole))
    return float(np.mean(cut / uncut))
