"""Two-sided bounds for fields with Lipschitz constant L and ‖f(0)‖ <= K (Sections 4.2 and 4.3)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.theory.hypotheses import counting, grown, nonnegative, positive


@dataclass(frozen=True)
class LipschitzBounds:
    """The constants of Theorems 4.2 and 4.4, for starts in a set Q within the ball of radius D.

    Attributes:
        L: The Lipschitz constant of the first-order system (L̂ for a higher order).
        R, V: Solutions stay within radius R, (33), and below speed V.
        G: The constant of Lemma 4.6.
        C1, C2: min(C1·Δ², C2·Δ) <= hd, where Δ is the largest field error on Q.
        C3: hd <= C3·Δ, where Δ is the largest field error on the ball of radius R (Lemma 4.5).
    """

    L: float
    T: float
    R: float
    V: float
    G: float
    C1: float
    C2: float
    C3: float

    def psi(self, Delta: float) -> float:
        """Lemma 4.6: the least Hausdorff distance that a field error of Delta on Q causes."""
        nonnegative("Lemma 4.6", Delta=Delta)
        return min(self.C1 * Delta * Delta, self.C2 * Delta) if Delta and self.C1 else 0.0

    def phi(self, delta: float) -> float:
        """The inverse of `psi`: the largest field error on Q that a Hausdorff distance of delta allows."""
        nonnegative("Lemma 4.6", delta=delta)
        if delta == 0:
            return 0.0
        return max(math.sqrt(delta / self.C1), delta / self.C2) if self.C1 and delta < math.inf else math.inf

    def phi_plus(self, delta: float) -> float:
        """A sharper `phi`, from the integral equation over the best stretch of time; see docs/theory.md."""
        nonnegative("Lemma 4.6", delta=delta)
        if delta == 0:
            return 0.0
        bend = self.L * self.V if self.L else 0.0
        if math.inf in (bend, delta):
            return math.inf
        t = min(self.T, math.sqrt(2 * delta) / math.sqrt(bend)) if bend else self.T
        return self.L * delta + 2 * delta / t + bend * t


def lipschitz_bounds(
    *, d: int, D: float, L: float, K: float, T: float, m: int = 1, printed: bool = False
) -> LipschitzBounds:
    """Theorem 4.2 (Lemmas 4.5 and 4.6), or Theorem 4.4 for order m > 1. Both fields must be in the class.

    `printed` gives the paper's G, for comparison only: with it Lemma 4.6 is false for small T.
    """
    result = "Theorem 4.2" if m == 1 else "Theorem 4.4"
    counting(result, d=d, m=m)
    nonnegative(result, D=D, L=L, K=K)
    positive(result, T=T)
    L = lifted_lipschitz(L, m)
    G = grown((2 * D + K * T) * L * (T if printed else 1), L, T) + 2 * K
    C1 = 1 / (4 * d * L * G * (2 + L * T)) if L and G else math.inf
    C2 = T / (2 * math.sqrt(d) * (2 + L * T))
    return LipschitzBounds(L, T, grown(D + K * T, L, T), grown(K + L * D, L, T), G, C1, C2, grown(m * T, L, T))


def lifted_lipschitz(L: float, m: int) -> float:
    """L̂ of Theorem 4.4: the Lipschitz constant of an equation of order m written as a first-order system, (61)."""
    return float(L) if m == 1 else math.hypot(L, 1)


def lipschitz_witness(x: ArrayLike, starts: ArrayLike, *, delta: float, L: float, K: float) -> Array:
    """Lemma 4.7, in one dimension: the values at `x` of a field that the starts cannot tell from f = 0.

    It is delta/2 wherever x is at least delta/(2L) from every start.
    """
    positive("Lemma 4.7", delta=delta, L=L)
    if delta > 2 * K:
        raise InputError(f"Lemma 4.7 assumes delta <= 2K, but delta = {delta} and K = {K}.")
    gaps = np.abs(np.asarray(x, dtype=float)[..., None] - np.ravel(starts)).min(axis=-1)
    return np.minimum(delta / 2, L * gaps)
