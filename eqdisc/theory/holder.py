"""Lower bounds for scalar Hölder and polynomial equations with starts in [−D, D] (Section 4.4)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from eqdisc.errors import InputError
from eqdisc.theory.hypotheses import counting, grown, nonnegative, positive
from eqdisc.theory.lipschitz import LipschitzBounds, lipschitz_bounds


@dataclass(frozen=True)
class SublinearBounds:
    """Lemma 4.8.

    Attributes:
        c: Solutions move no faster than this.
        t0: The time at which two curves are compared.
        lower: The least Hausdorff distance that the field error causes.
        C: A constant for the weaker (65), C·min(Δ, Δ^{(α+1)/α}, Δ^{1/α}, Δ^{(α+1)/α²}).
    """

    c: float
    t0: float
    lower: float
    C: float


@dataclass(frozen=True)
class SuperlinearBounds:
    """Lemmas D.1, D.2 and 4.9.

    Attributes:
        B: Solutions stay in [−B, B].
        L_B: The fields' Lipschitz constant there.
        lipschitz: Lemma 4.6 with that constant; its `psi` is the bound of Lemma 4.9.
    """

    B: float
    L_B: float
    lipschitz: LipschitzBounds


def holder_sublinear(Delta: float, *, alpha: float, L: float, K: float, T: float, D: float) -> SublinearBounds:
    """Lemma 4.8, (147) to (155), for a field error of Delta on the starts. Solutions need not be unique."""
    if not 0 < alpha < 1:
        raise InputError(f"Lemma 4.8 assumes 0 < alpha < 1, but alpha = {alpha}.")
    positive("Lemma 4.8", L=L, K=K, T=T)
    nonnegative("Lemma 4.8", Delta=Delta, D=D)
    log_base = math.log1p((1 - alpha) * L * T**alpha / K ** (1 - alpha))
    c = grown(K + L * (D + K * T) ** alpha, log_base, alpha / (1 - alpha))

    def root(value: float) -> float:
        return grown(1, math.log(value), 1 / alpha) if value else 0.0

    t0 = min(root(Delta / (4 * L)) / c, T) if c < math.inf else 0.0
    lower = min(t0 * Delta / 8, root(t0 * Delta / (4 * L * T)))
    rate = root(1 / (4 * L)) / c if c < math.inf else 0.0
    return SublinearBounds(c, t0, lower, min(T / 8, rate / 8, root(1 / (4 * L)), root(rate / (4 * L * T))))


def holder_horizon(*, k: int, alpha: float, L: float, K: float, D: float) -> float:
    """T_max of Lemma D.1: before it, no solution of a superlinear equation of the class can blow up."""
    counting("Lemma D.1", k=k)
    if not 0 < alpha <= 1:
        raise InputError(f"Lemma D.1 assumes 0 < alpha <= 1, but alpha = {alpha}.")
    positive("Lemma D.1", L=L)
    nonnegative("Lemma D.1", K=K, D=D)
    excess = k + alpha - 1
    # Solved for log r, since r(r + D)^excess = 1/excess may have a root of any magnitude.
    log_D = math.log(D) if D else -math.inf
    log_r = brentq(lambda s: s + excess * np.logaddexp(s, log_D) + math.log(excess), -1e6, 700, xtol=1e-14)
    return math.exp(log_r) / ((K + L) * math.e)


def holder_superlinear(*, k: int, alpha: float, L: float, K: float, T: float, D: float) -> SuperlinearBounds:
    """Lemma 4.9, with Lemmas D.1 and D.2 as corrected in docs/theory.md."""
    horizon = holder_horizon(k=k, alpha=alpha, L=L, K=K, D=D)
    if not 0 < T < horizon:
        raise InputError(f"Lemma 4.9 assumes 0 < T < T_max = {horizon:.4g}, but T = {T}. Use a shorter horizon.")
    excess, travel = k + alpha - 1, (K + L) * math.e * T
    B = grown(D + travel, -math.log1p(-excess * travel * (D + travel) ** excess), 1 / excess)
    L_B = K * sum(B**i / math.factorial(i) for i in range(k)) + L * B**excess / math.prod(
        j + alpha for j in range(1, k)
    )
    return SuperlinearBounds(B, L_B, lipschitz_bounds(d=1, D=D, L=L_B, K=K, T=T))


def vandermonde_norm(points: ArrayLike) -> float:
    """Corollary 4.1: two monic polynomials of degree q, within Δ at q points, have coefficients within this × Δ."""
    nodes = np.ravel(np.asarray(points, dtype=float))
    if not len(nodes) or len(np.unique(nodes)) < len(nodes):
        raise InputError(f"Corollary 4.1 assumes distinct points, but they are {nodes.tolist()}.")
    return float(np.linalg.norm(np.linalg.inv(np.vander(nodes, increasing=True)), np.inf))
