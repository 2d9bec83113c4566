"""A proved Lipschitz constant of a network with one hidden layer, by branch and bound.

On a cell, each unit's slope is within r_j of a middle value, so the Jacobian is M + Σ ε_j r_j v_j w_jᵀ with
|ε_j| ≤ 1. For unit vectors a and b, 2|aᵀv||wᵀb| ≤ |v||w|·((aᵀv̂)² + (ŵᵀb)²). So its norm is at most the largest
eigenvalue of [[P, M], [Mᵀ, Q]], where P = Σ r_j|v_j||w_j|·v̂_j v̂_jᵀ, and Q is the same in ŵ.
"""

from collections.abc import Callable

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.activations import ACTIVATIONS

_ROUNDING = 1 + 1e-9
_CLOSE = 1.002  # a bound this near to a slope that is attained needs no more work
_BATCH = 1 << 20  # cells times units


def _mixer(a: Array, b: Array) -> Callable[[Array], Array]:
    """Maps shares (cells, width) to each cell's Σ_j share_j a_j b_jᵀ, from a table of the products if that is small."""
    if a.size * b.shape[1] > _BATCH:
        return lambda shares: np.array([(a.T * share) @ b for share in shares])
    table = (a[:, :, None] * b[:, None]).reshape(len(a), -1)
    return lambda shares: (shares @ table).reshape(len(shares), a.shape[1], b.shape[1])


def largest_slope(
    inner: Array, bias: Array, outer: Array, bypass: Array, activation: str, box: Array, *, effort: float, goal: float
) -> float:
    """An upper bound on the Jacobian's spectral norm, for z ↦ outer @ σ(z @ inner + bias) + bypass @ z[:dim].

    Args:
        inner: (reads, width). The Jacobian is by the first `dim` of the reads.
        outer, bypass: (outputs, width) and (outputs, dim).
        box: The least and the greatest of each read, (2, reads).
        effort: About how many operations to spend.
        goal: A bound that is good enough.
    """
    (outputs, dim), width = bypass.shape, len(bias)
    v, w = outer.T, inner[:dim].T
    sizes = [np.linalg.norm(side, axis=1) + 1e-150 for side in (v, w)]
    balance = np.sqrt(sizes[1] / sizes[0])[:, None]
    v, w = v * balance, w / balance
    vv, vw, ww = _mixer(v, v), _mixer(v, w), _mixer(w, w)
    influence = np.abs(inner) @ (sizes[0] * sizes[1])

    def bounds(centres: Array, halves: Array) -> Array:
        middle, reach = centres @ inner + bias, halves @ np.abs(inner)
        ends = middle - reach, middle + reach
        slopes = [ACTIVATIONS[activation](u, True)[1] for u in (*ends, np.clip(0, *ends))]
        low, high = np.minimum(*slopes[:2]), np.maximum(np.maximum(*slopes[:2]), slopes[2])
        radius, matrix = (high - low) / 2, np.zeros((len(centres), outputs + dim, outputs + dim))
        matrix[:, :outputs, :outputs] = vv(radius)
        matrix[:, outputs:, outputs:] = ww(radius)
        matrix[:, :outputs, outputs:] = vw(low + radius) + bypass
        return np.linalg.eigvalsh(matrix, UPLO="U")[:, -1] * _ROUNDING

    if not np.isfinite(v.sum() + w.sum() + bypass.sum() + bias.sum() + box.sum()):
        return np.inf
    centres, halves = box.mean(axis=0)[None], np.ptp(box, axis=0)[None] / 2
    ceilings, settled = bounds(centres, halves), 0.0
    cells = effort / (width * (20 + (outputs + dim) ** 2 / 8) + 500 * (outputs + dim))
    while cells > 0 and ceilings.max(initial=0) > goal:
        worst = np.argsort(-ceilings)[: min(max(len(ceilings) // 3, 16), _BATCH // width + 1)]
        goal = max(goal, _CLOSE * bounds(centres[worst[:4]], 0 * halves[worst[:4]]).max())
        shift = halves[worst] / 2 * np.eye(len(inner))[(halves[worst] * influence).argmax(axis=1)]
        new = np.vstack([centres[worst] - shift, centres[worst] + shift]), np.tile(halves[worst] - shift, (2, 1))
        centres, halves, ceilings = (
            np.concatenate([np.delete(old, worst, axis=0), added])
            for old, added in zip((centres, halves, ceilings), (*new, bounds(*new)), strict=True)
        )
        done = ceilings <= goal
        settled, cells = ceilings[done].max(initial=settled), cells - 2 * len(worst)
        centres, halves, ceilings = centres[~done], halves[~done], ceilings[~done]
    return float(ceilings.max(initial=settled))
