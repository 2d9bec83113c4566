"""Metric entropy: how many bits it takes to name an equation's behaviour to within ε (Section 5.1).

The paper gives rates. The constants come from following its proofs.
"""

import math
from typing import NamedTuple

import numpy as np

from eqdisc.theory.hypotheses import counting, positive
from eqdisc.theory.linear import linear_ball
from eqdisc.theory.lipschitz import lipschitz_bounds


class Bits(NamedTuple):
    """Bounds on log₂ of the fewest members whose balls of Hausdorff radius ε cover the class."""

    lower: float
    upper: float


def entropy_linear(eps: float, *, d: int, K: float, T: float, D: float) -> Bits:
    """Theorem 5.1: d × d matrices of norm at most K. Both bounds grow as d²·log(1/ε)."""
    counting("Theorem 5.1", d=d)
    positive("Theorem 5.1", eps=eps, K=K)
    c, C = linear_ball(K=K, T=T, D=D)
    return Bits(d * d * math.log2(max(1.0, c * K / eps)), d * d * math.log2(1 + 2 * C * K / eps))


def entropy_lipschitz(eps: float, *, L: float, K: float, T: float, D: float) -> Bits:
    """Theorem 5.2: scalar Lipschitz fields that vanish outside [−D, D]. The bounds grow as ε^{-1/2} and 1/ε."""
    positive("Theorem 5.2", eps=eps, L=L, D=D)
    bounds = lipschitz_bounds(d=1, D=D, L=L, K=K, T=T)
    tents = 2 * (np.ceil(D * L / bounds.phi(2 * eps)) - 1)
    return Bits(max(0.0, float(tents)), float(np.ceil(4 * D * L * bounds.C3 / eps)))
