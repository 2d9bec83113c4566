"""Lemmas 5.3 to 5.5 as formulas: what finitely many starts, time steps and noisy samples add to the error."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.theory.hypotheses import counting, grown, nonnegative
from eqdisc.theory.linear import linear_frame
from eqdisc.theory.lipschitz import lipschitz_bounds


class Terms(NamedTuple):
    """The three terms of Lemma 5.3, and the bound that they give. E_meas and E_interp are parts of E_num."""

    E_sampling: float
    E_interp: float
    E_num: float
    E_train: float
    bound: float = math.inf

    @property
    def E_total(self) -> float:
        return self.E_sampling + self.E_num + self.E_train


def interpolation_error(*, L: float, K: float, D: float, T: float, h: float) -> float:
    """The farthest that a solution from the ball of radius D strays from its chords of duration h, up to time T."""
    return grown((K + L * D) * min(h / 2, L * h * h / 8), L, T)


def grid_gap(*, d: int, D: float, N_x: int) -> float:
    """ρ: the farthest that a point of [−D, D]^d lies from the grid (D/N_x)·{−N_x, ..., N_x}^d."""
    return math.sqrt(d) * D / (2 * N_x)


def budget_lipschitz(
    *, d: int, D: float, L: float, K: float, T: float, N_x: int, N_t: int, E_meas: float, H: float, E_solver: float
) -> Terms:
    """Lemma 5.4, corrected: the field error on [−D, D]^d, from (2·N_x + 1)^d starts sampled N_t + 1 times.

    H is the Hausdorff distance between the samples and the model's computed curves, and E_solver bounds their error.
    """
    counting("Lemma 5.4", d=d, N_x=N_x, N_t=N_t)
    nonnegative("Lemma 5.4", E_meas=E_meas, H=H, E_solver=E_solver)
    radius = math.sqrt(d) * D
    bounds = lipschitz_bounds(d=d, D=radius, L=L, K=K, T=T)
    sampling = grown(grid_gap(d=d, D=D, N_x=N_x), L, T)
    chords = interpolation_error(L=L, K=K, D=radius, T=T, h=T / N_t)
    terms = Terms(sampling, chords, E_meas + chords, H + E_solver + chords + sampling)
    return terms._replace(bound=bounds.phi(terms.E_total))


def budget_starts(
    *,
    d: int,
    D: float,
    L: float,
    L_model: float,
    K: float,
    T: float,
    N_x: int,
    N_t: int,
    E_meas: float,
    H: float,
    E_solver: float,
) -> Terms:
    """Lemma 5.4 applied to the starts alone, then spread to [−D, D]^d by continuity. The starts must be exact."""
    nonnegative("Lemma 5.4", L_model=L_model)
    common = max(L, L_model)
    full = budget_lipschitz(d=d, D=D, L=common, K=K, T=T, N_x=N_x, N_t=N_t, E_meas=E_meas, H=H, E_solver=E_solver)
    terms = Terms(0.0, full.E_interp, full.E_num, H + E_solver + full.E_interp)
    at_starts = lipschitz_bounds(d=d, D=math.sqrt(d) * D, L=common, K=K, T=T).phi_plus(terms.E_total)
    return terms._replace(bound=at_starts + (L + L_model) * grid_gap(d=d, D=D, N_x=N_x))


def budget_printed(
    *, d: int, D: float, L: float, K: float, T: float, N_x: int, N_t: int, E_meas: float, E_train: float
) -> Terms:
    """(80) and (81) as the paper prints them, for comparison only: they rest on its faulty G."""
    counting("Lemma 5.4", d=d, N_x=N_x, N_t=N_t)
    nonnegative("Lemma 5.4", E_meas=E_meas, E_train=E_train)
    G = lipschitz_bounds(d=d, D=math.sqrt(d) * D, L=L, K=K, T=T, printed=True).G
    chords = (K + grown(L * (D + K * T), L, T)) * T / (4 * N_t)
    terms = Terms(grown(2 * grid_gap(d=d, D=D, N_x=N_x), L, T), chords, E_meas + chords, E_train)
    root, E = 2 * math.sqrt(d), terms.E_total
    return terms._replace(bound=root * (2 + L * T) * max(math.sqrt(root * L * G * E), E / T))


def budget_linear(
    starts: ArrayLike, *, K: float, T: float, N_t: int, E_meas: float, E_train: float, sharp: bool = False
) -> Terms:
    """Lemma 5.5, (94) and (95): a bound on ‖A − Ã‖ from exact starts (start, dim) that span the state space.

    The E_train that can be computed is H + E_solver + E_interp. `sharp` uses κ⁺ and the second-order E_interp.
    """
    counting("Lemma 5.5", N_t=N_t)
    nonnegative("Lemma 5.5", E_meas=E_meas, E_train=E_train)
    slope = linear_frame(starts, K=K, T=T, sharp=sharp).lower
    D, h = float(np.linalg.norm(np.asarray(starts, dtype=float), axis=1).max()), T / N_t
    chords = interpolation_error(L=K, K=0, D=D, T=T, h=h) if sharp else grown(K * D * h / 4, K, T)
    terms = Terms(0.0, chords, E_meas + chords, E_train)
    return terms._replace(bound=terms.E_total / slope)
