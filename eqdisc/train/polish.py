"""Stage three: roll out from the initial-value set, and lower the soft Hausdorff distance to the data.

At exponent p = 2 that distance is least squares, which shooting has already minimised. A higher p is much more
precise under bounded noise and worse under any other, so the residuals choose it.
"""

from typing import NamedTuple

import numpy as np
import torch

from eqdisc.data.trajectories import Array
from eqdisc.distance.soft import soft_hausdorff
from eqdisc.solve.rollout import compiled_rates
from eqdisc.train.problem import DivergedError, Linearisation
from eqdisc.train.windows import Windows

_POWERS = (3, 4, 6, 8, 12, 16, 24, 32, 48)
_LONGEST = 1500  # nodes in a window: steps in sequence are what a rollout costs
_GROWTH = 10.0  # how much −2 log likelihood a window may lose to each state's growing errors
PARTNER_POWER = 50.0  # q: near enough to a true minimum that only the nearest curve pulls


class Norm(NamedTuple):
    """An exponent, and whether the noise is bounded in a ball over all states or in each by itself.

    Attributes:
        variance: That of the fitted constants as a share of that under least squares; an estimate.
    """

    p: float
    ball: bool
    variance: float = 1.0

    def grouped(self, r: Array) -> Array:
        """Residuals (window, time, dim, ...) as (window, group, member, ...), where a norm is taken over each group."""
        return r if self.ball else r.reshape(len(r), -1, 1, *r.shape[3:])


def choose_norm(r: Array) -> Norm:
    """The norm under which an M-estimator has the least variance, given residuals (samples, dim) in noise units."""
    best = Norm(2, True)
    for ball in (False, True):
        groups = r[~np.isnan(r).any(axis=1)] if ball else r[~np.isnan(r)][:, None]
        n, members = groups.shape
        if n < 50:
            continue
        square = (groups**2).sum(axis=1)
        square = np.maximum(square / square.mean(), 1e-300)
        # Only tails that are lighter than a Gaussian's by four standard errors count.
        gaussian = 1 + 2 / members
        if np.mean(square**2) > gaussian - 4 * np.sqrt(8 * gaussian / n) / members:
            continue
        for p in _POWERS:
            weight = square ** (p / 2 - 1)
            variance = np.mean(weight**2 * square) / (weight.mean() * (1 + (p - 2) / members)) ** 2
            if variance < best.variance and p <= n / 8:
                best = Norm(p, ball, float(variance))
    return best


def polish(fit: Linearisation, power: float | None = None) -> tuple[Linearisation, float]:
    """The fit under the soft Hausdorff loss, and the exponent used. Where that cannot help, the fit as it was, and 2.

    Args:
        power: The exponent p, if the residuals are not to choose it.
    """
    problem, samples = fit.problem, fit.problem.mesh.samples
    deviation = np.sqrt(problem.noise.variance)
    norm = choose_norm(((samples.y - fit.x[problem.mesh.at_samples]) / deviation)[:, samples.measured])
    if power is not None:
        norm = Norm(power, norm.ball, 0.0)
    elif problem.noise.memory.any() or problem.noise.excess.any() or problem.redundancy > 1 or problem.floor > 0.1:
        return fit, 2.0
    if norm.p == 2 or norm.variance > 0.7:
        return fit, 2.0
    windows = _longest_windows(fit)
    substeps = windows.substeps(fit.field, fit.x)
    if substeps is None:
        return fit, 2.0
    weight = np.where(np.isnan(windows.y), 0.0, 1 / deviation[windows.rows])
    data = torch.from_numpy(norm.grouped(windows.y * weight))
    free = np.isnan(problem.pinned[windows.rows[:, 0]])

    best, field, x0 = (np.inf, fit), fit.field, fit.x[windows.nodes[:, 0]]
    for attempt in range(3):
        curves = windows.roll_out(compiled_rates(field), torch.from_numpy(x0), 2 * substeps).x.numpy()
        model = windows.at_samples(curves) * weight
        loss = float(soft_hausdorff(torch.from_numpy(norm.grouped(model)), data, p=norm.p, q=PARTNER_POWER))
        if not loss < best[0]:
            break
        try:
            here = Linearisation(problem, field, windows.join(curves, fit.x))
        except DivergedError:
            break
        best = (loss, here if attempt else fit)
        if attempt == 2:
            break
        slopes = windows.at_samples(_chained(here, windows, free)) * weight[..., None]
        residual = norm.grouped(np.nan_to_num(windows.y * weight - model))
        if not attempt and norm.variance * _information_lost(fit, norm.grouped(slopes)) > 0.7:
            break
        moves, step = _minimise(residual, norm.grouped(slopes), norm.p, len(x0[0]))
        limits = field.step_limits()
        field, x0 = field.moved(step if limits is None else np.clip(step, *limits)), x0 + moves
    return best[1], 2.0 if best[1] is fit else float(norm.p)


def _longest_windows(fit: Linearisation) -> Windows:
    """Whole runs, cut only where they are very long or where errors grow, as in chaos."""
    problem, samples = fit.problem, fit.problem.mesh.samples
    surprise = np.zeros_like(samples.y)
    surprise[samples.seen] = np.log(fit.spread**2 / problem.noise.variance[samples.seen])
    load = np.where(samples.first, 0.0, np.minimum(surprise, 2).sum(axis=1))
    load /= samples.y.shape[1] * (_GROWTH + 2 * np.log(samples.longest))
    load = np.cumsum(np.maximum(load, np.r_[0, problem.mesh.pieces] / _LONGEST))
    load -= np.maximum.accumulate(np.where(samples.first, load, 0.0))
    return Windows(problem, np.diff(np.floor(load), prepend=0) > 0)


def _chained(fit: Linearisation, windows: Windows, free: Array) -> Array:
    """The derivative of each window's curve by its start and by the parameters, (window, longest, dim, dim + p)."""
    dim = fit.x.shape[1]
    out = np.zeros((*windows.nodes.shape, dim, dim + fit.a.shape[1]))
    out[:, 0, :, :dim] = np.eye(dim) * free[:, None]
    for i, steps in enumerate(windows.steps.T):
        out[:, i + 1] = fit.step.transition[steps] @ out[:, i]
        out[:, i + 1, :, dim:] += fit.columns[steps]
        out[windows.h[:, i] == 0, i + 1] = 0.0
    return out


def _without_starts(a: Array, dim: int) -> tuple[Array, Array]:
    """For rows (window, row, dim + more): each start's best response to the other columns, and their Gram matrix."""
    starts, rest = a[..., :dim], a[..., dim:]
    gram = starts.transpose(0, 2, 1) @ starts
    ridge = 1e-12 * (gram.diagonal(axis1=1, axis2=2) + gram.diagonal(axis1=1, axis2=2).mean(axis=0)) + 1e-150
    response = np.linalg.solve(gram + ridge[:, None] * np.eye(dim), starts.transpose(0, 2, 1) @ rest)
    left = (rest - starts @ response).reshape(-1, rest.shape[2])
    return response, left.T @ left


def _information_lost(fit: Linearisation, slopes: Array) -> float:
    """By what factor cutting the runs into windows raises the variance of the constants, on average."""
    gram = _without_starts(slopes.reshape(len(slopes), -1, slopes.shape[-1]), fit.x.shape[1])[1]
    whole = fit.a.T @ fit.a
    norms = np.sqrt(np.outer(whole.diagonal(), whole.diagonal())) + 1e-300
    cut, uncut = (np.linalg.inv(g / norms + 1e-12 * np.eye(len(g))).diagonal() for g in (gram, whole))
    return float(np.mean(cut / uncut))


def _minimise(residual: Array, slopes: Array, p: float, dim: int) -> tuple[Array, Array]:
    """Newton's method on Σ ‖residual − slopes @ δ‖^p. Returns δ for the starts (window, dim) and for the parameters."""
    moves, step = np.zeros((len(residual), dim)), np.zeros(slopes.shape[-1] - dim)
    unit = np.sqrt((residual**2).sum(axis=2).max()) + 1e-300
    residual, slopes = residual / unit, slopes / unit
    for _ in range(30):
        size = np.sqrt((residual**2).sum(axis=2, keepdims=True)) + 1e-150
        along = residual / size
        # The Hessian of ‖r‖^p is p − 1 times stiffer along r than across it.
        rows = slopes + (np.sqrt(p - 1) - 1) * along[..., None] * np.einsum("wgm,wgmp->wgp", along, slopes)[:, :, None]
        a = np.concatenate([rows, residual[..., None] / np.sqrt(p - 1)], axis=3) * size[..., None] ** (p / 2 - 1)
        response, gram = _without_starts(a.reshape(len(a), -1, a.shape[-1]), dim)
        norms = np.sqrt(gram.diagonal()[:-1]) + 1e-150
        scaled = gram[:-1, :-1] / norms / norms[:, None] + 1e-12 * np.eye(len(step))
        direction = np.linalg.solve(scaled, gram[:-1, -1] / norms) / norms
        shift = response[..., -1] - response[..., :-1] @ direction
        change = slopes[..., dim:] @ direction + np.einsum("wgmd,wd->wgm", slopes[..., :dim], shift)
        losses = {k: np.sum(((residual - k * change) ** 2).sum(axis=2) ** (p / 2)) for k in (0, 0.03, 0.25, 1, 2, 4)}
        length = min(losses, key=losses.__getitem__)
        residual, moves, step = residual - length * change, moves + length * shift, step + length * direction
        if losses[length] > (1 - 1e-3) * losses[0]:
            break
    return moves, step
