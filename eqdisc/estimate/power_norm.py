"""Least p-th powers in a linearised rollout, with the exponent that the residuals choose.

Residuals are (window, time, dim), and 0 where there is none. Their slopes have one more axis: the window's start, then
the parameters.
"""

from typing import NamedTuple

import numpy as np

from eqdisc.data.trajectories import Array

_POWERS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
_RUNGS = 4
_FEWEST, _CAUTION = 20, 15  # residuals that must count under an exponent, and a charge for few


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

    def of(self, r: Array) -> float:
        size = np.linalg.norm(self.grouped(r), axis=2) + 1e-300
        return float(size.max() * np.sum((size / size.max()) ** self.p) ** (1 / self.p))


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
            # That estimate rests on the few largest residuals, and flatters when they are very few.
            count = weight.sum() ** 2 / (weight**2).sum()
            variance *= 1 + _CAUTION / count
            if variance < best.variance and count >= _FEWEST:
                best = Norm(p, ball, float(variance))
    return best


def after(residual: Array, slopes: Array, moves: Array, step: Array) -> Array:
    """The residuals once the starts have made their `moves`, and the parameters their `step`."""
    dim = moves.shape[1]
    return residual - slopes[..., dim:] @ step - np.einsum("wtmd,wd->wtm", slopes[..., :dim], moves)


def sharpened(residual: Array, slopes: Array, seen: Array, norm: Norm) -> tuple[Norm, Array, Array, Array]:
    """`least_powers` under ever higher exponents, as long as the residuals choose them.

    The error of a fit blurs the edge of bounded noise, so each better fit shows that a higher exponent is safe.

    Returns:
        The last norm, a weight (dim,) for each state that makes their edges agree, and δ as from `least_powers`.
    """
    weight, dim, measured = np.ones(residual.shape[2]), residual.shape[2], seen.any(axis=(0, 1))
    all_moves, all_steps = np.zeros((len(residual), dim)), np.zeros(slopes.shape[3] - dim)
    for rung in range(_RUNGS):
        moves, step = least_powers(residual * weight, slopes * weight[:, None], norm)
        residual = after(residual, slopes, moves, step)
        all_moves, all_steps = all_moves + moves, all_steps + step
        left = np.where(seen, residual, np.nan)[..., measured].reshape(-1, measured.sum())
        higher = choose_norm(left * weight[measured])
        if higher.p <= norm.p or rung == _RUNGS - 1:
            break
        norm = higher
        for _ in range(6):
            square = np.nan_to_num(left * weight[measured]) ** 2
            square /= square.max()
            pull = ((square.sum(axis=1, keepdims=True) if norm.ball else square) ** (norm.p / 2 - 1) * square).sum(0)
            pull = pull / seen.sum(axis=(0, 1))[measured] + 1e-300
            weight[measured] *= (pull / pull.mean()) ** (-1 / norm.p)
    return norm, weight, all_moves, all_steps


def without_starts(a: Array, dim: int) -> tuple[Array, Array]:
    """For rows (window, row, dim + more): each start's best response to the other columns, and their Gram matrix."""
    starts, rest = a[..., :dim], a[..., dim:]
    gram = starts.transpose(0, 2, 1) @ starts
    ridge = 1e-12 * (gram.diagonal(axis1=1, axis2=2) + gram.diagonal(axis1=1, axis2=2).mean(axis=0)) + 1e-150
    response = np.linalg.solve(gram + ridge[:, None] * np.eye(dim), starts.transpose(0, 2, 1) @ rest)
    left = (rest - starts @ response).reshape(-1, rest.shape[2])
    return response, left.T @ left


def least_powers(residual: Array, slopes: Array, norm: Norm) -> tuple[Array, Array]:
    """Newton's method on Σ ‖residual − slopes @ δ‖^p. Returns δ for the starts (window, dim) and the parameters."""
    # No damping, so not `descend`: the objective is convex, and the best step is often longer than Newton's.
    p, dim, residual, slopes = norm.p, residual.shape[2], norm.grouped(residual), norm.grouped(slopes)
    moves, step = np.zeros((len(residual), dim)), np.zeros(slopes.shape[-1] - dim)
    unit = np.sqrt((residual**2).sum(axis=2).max()) + 1e-300
    residual, slopes = residual / unit, slopes / unit
    for _ in range(60):
        size = np.sqrt((residual**2).sum(axis=2, keepdims=True)) + 1e-150
        along = residual / size
        # The Hessian of ‖r‖^p is p − 1 times stiffer along r than across it.
        rows = slopes + (np.sqrt(p - 1) - 1) * along[..., None] * np.einsum("wgm,wgmp->wgp", along, slopes)[:, :, None]
        a = np.concatenate([rows, residual[..., None] / np.sqrt(p - 1)], axis=3) * size[..., None] ** (p / 2 - 1)
        response, gram = without_starts(a.reshape(len(a), -1, a.shape[-1]), dim)
        norms = np.sqrt(gram.diagonal()[:-1]) + 1e-150
        scaled = gram[:-1, :-1] / norms / norms[:, None] + 1e-12 * np.eye(len(step))
        direction = np.linalg.solve(scaled, gram[:-1, -1] / norms) / norms
        shift = response[..., -1] - response[..., :-1] @ direction
        change = residual - after(residual, slopes, shift, direction)
        losses = {k: np.sum(((residual - k * change) ** 2).sum(axis=2) ** (p / 2)) for k in (0, 0.03, 0.25, 1, 2, 4)}
        length = min(losses, key=losses.__getitem__)
        residual, moves, step = residual - length * change, moves + length * shift, step + length * direction
        if losses[length] > (1 - 1e-3) * losses[0]:
            break
    return moves, step
