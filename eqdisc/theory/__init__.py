"""The bounds of Pan and Bölcskei (arXiv:2606.27285), and certificates. docs/theory.md says what each assumes."""

from eqdisc.theory.balls import ball_first, ball_second, window_costs
from eqdisc.theory.budget import Assumption, Budget, error_budget
from eqdisc.theory.certificate import Certificate, certify, gaussian_noise_bound
from eqdisc.theory.classes import (
    CompactClass,
    Equation,
    HolderClass,
    LinearClass,
    LipschitzClass,
    PolynomialClass,
    linear_equation,
)
from eqdisc.theory.entropy import entropy_linear, entropy_lipschitz
from eqdisc.theory.holder import holder_horizon, holder_sublinear, holder_superlinear, vandermonde_norm
from eqdisc.theory.intervals import CoefficientIntervals, coefficient_intervals
from eqdisc.theory.linear import (
    companion,
    companion_norm,
    frame_bound,
    kappa,
    linear_ball,
    linear_frame,
    linear_order_m,
    linear_witness,
)
from eqdisc.theory.lipschitz import lipschitz_bounds, lipschitz_witness
from eqdisc.theory.planning import RATES, Design, Plan, plan
from eqdisc.theory.sampling import budget_linear, budget_lipschitz, budget_printed, budget_starts, interpolation_error
from eqdisc.theory.windows import Steps, Windows

__all__ = [
    "RATES",
    "Assumption",
    "Budget",
    "Certificate",
    "CoefficientIntervals",
    "CompactClass",
    "Design",
    "Equation",
    "HolderClass",
    "LinearClass",
    "LipschitzClass",
    "Plan",
    "PolynomialClass",
    "Steps",
    "Windows",
    "ball_first",
    "ball_second",
    "budget_linear",
    "budget_lipschitz",
    "budget_printed",
    "budget_starts",
    "certify",
    "coefficient_intervals",
    "companion",
    "companion_norm",
    "entropy_linear",
    "entropy_lipschitz",
    "error_budget",
    "frame_bound",
    "gaussian_noise_bound",
    "holder_horizon",
    "holder_sublinear",
    "holder_superlinear",
    "interpolation_error",
    "kappa",
    "linear_ball",
    "linear_equation",
    "linear_frame",
    "linear_order_m",
    "linear_witness",
    "lipschitz_bounds",
    "lipschitz_witness",
    "plan",
    "vandermonde_norm",
    "window_costs",
]
