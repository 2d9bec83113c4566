"""Two-sided bounds for linear equations whose matrices have spectral norm at most K (Sections 4.1 and 4.3)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.theory.hypotheses import as_points, counting, grown, nonnegative, positive


class Slopes(NamedTuple):
    """lower·Δ <= Hausdorff distance <= upper·Δ, where Δ is the distance between the matrices."""

    lower: float
    upper: float


def kappa(*, K: float, T: float, sharp: bool = False) -> float:
    """κ of Lemma 4.2, or with `sharp` the larger κ⁺, which may replace it everywhere."""
    nonnegative("Lemma 4.2", K=K)
    positive("Lemma 4.2", T=T)
    t0 = T if 2 * K * T <= 1 else 1 / (2 * K)
    exponent = min(K * T, 0.5)
    if sharp:
        return t0 * (2 - math.exp(exponent)) / (1 + math.exp(exponent))
    return (2 - math.sqrt(math.e)) * t0 / math.sqrt(2 * (1 + math.exp(5 * exponent)))


def linear_ball(*, K: float, T: float, D: float, sharp: bool = False) -> Slopes:
    """Theorem 4.1 (Lemmas 4.1 and 4.2): starts fill the ball of radius D, and Δ = ‖A − Ã‖."""
    positive("Theorem 4.1", D=D)
    return Slopes(D * kappa(K=K, T=T, sharp=sharp), grown(D * T, K, T))


def frame_bound(starts: ArrayLike) -> float:
    """F₁ of Lemma 4.3: the least eigenvalue of Σ g gᵀ over the starts (start, dim); 0 if they do not span."""
    points = as_points("The starts", starts)
    singular = np.linalg.svd(points, compute_uv=False)
    spans = len(singular) == points.shape[1] and singular[-1] > singular[0] * max(points.shape) * np.finfo(float).eps
    return float(singular[-1] ** 2) if spans else 0.0


def linear_frame(starts: ArrayLike, *, K: float, T: float, sharp: bool = False) -> Slopes:
    """Lemma 4.3: finitely many starts (start, dim) that span the state space."""
    F1 = frame_bound(starts)
    if F1 == 0:
        raise InputError("Lemma 4.3 assumes starts that span the state space, and these do not. Add a start.")
    norms = np.linalg.norm(np.asarray(starts, dtype=float), axis=1)
    upper = linear_ball(K=K, T=T, D=float(norms.max())).upper
    return Slopes(kappa(K=K, T=T, sharp=sharp) * math.sqrt(F1 / np.count_nonzero(norms)), upper)


def linear_witness(starts: ArrayLike, *, K: float) -> Array:
    """Lemma 4.4: a matrix of norm K that these starts cannot tell from the zero matrix."""
    positive("Lemma 4.4", K=K)
    unseen = null_space(as_points("The starts", starts))
    if not unseen.size:
        raise InputError("Lemma 4.4 assumes starts that do not span the state space, but these do. Use Lemma 4.3.")
    return K * unseen @ unseen.T


def companion(blocks: ArrayLike) -> Array:
    """The matrix (131) of y' = F y, y = (x, x', ...), for x^(m) = Σ A_i x^(i). `blocks` is (m, d, d), from A_0."""
    matrices = np.asarray(blocks, dtype=float)
    if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2]:
        raise InputError(f"The blocks have shape {matrices.shape}. Give m square matrices, (m, d, d).")
    m, d = matrices.shape[:2]
    return np.vstack([np.eye((m - 1) * d, m * d, k=d), np.hstack(list(matrices))])


def companion_norm(*, m: int, K: float, sharp: bool = False) -> float:
    """K̂ of Theorem 4.3, which bounds the norm of the companion matrix."""
    return math.sqrt(1 + m * K**2) if sharp else m * (K + 1)


def linear_order_m(*, m: int, d: int, K: float, T: float, D: float, sharp: bool = False) -> Slopes:
    """Theorem 4.3: order m, the C^{m-1} distance, starts in the ball of radius D, and Δ = Σ ‖A_i − Ã_i‖."""
    counting("Theorem 4.3", m=m, d=d)
    nonnegative("Theorem 4.3", K=K)
    lifted = linear_ball(K=companion_norm(m=m, K=K, sharp=sharp), T=T, D=D, sharp=sharp)
    return Slopes(lifted.lower / math.sqrt(m * (min(m, d) if sharp else d)), m * lifted.upper)
