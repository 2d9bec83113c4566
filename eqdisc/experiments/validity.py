"""Try to break every bound on random equations.

Each check draws one system and returns, for each inequality a <= b that it tries, a/b. A ratio above 1 is a violation.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from eqdisc import theory
from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.distance.exact import hausdorff
from eqdisc.expressions.tree import evaluate, mul, var
from eqdisc.solve.systems import NOISE_KINDS
from eqdisc.theory import Assumption, Equation

Ratios = dict[str, float]

# Added to every noise bound: far above what `Equation.simulate` loses on these systems, kinks included.
_SIMULATOR_ERROR = 1e-6


def check_linear(rng: np.random.Generator) -> Ratios:
    d, m = (int(n) for n in rng.integers(1, 4, size=2))
    K, T, D = _spread(rng, 0.2, 3), _spread(rng, 0.02, 1.5), _spread(rng, 0.3, 3)
    f, g = _pair(rng, theory.LinearClass(K, d, m).draw)
    Delta = np.linalg.norm(_coefficient_gaps(f, g), 2, axis=(1, 2)).sum()
    # The sphere stands for the ball, whose other curves are scaled copies.
    hd = _distance(f, g, D * _directions(rng, (60, m * d)), T)
    if m > 1:
        c, C = theory.linear_order_m(m=m, d=d, K=K, T=T, D=D, sharp=True)
        return {"Theorem 4.3, lower": c * Delta / hd, "Theorem 4.3, upper": hd / (C * Delta)}
    c, C = theory.linear_ball(K=K, T=T, D=D, sharp=True)
    starts, t = rng.normal(size=(d + rng.integers(3), d)), np.linspace(0, T, 21)
    frame = theory.linear_frame(starts, K=K, T=T, sharp=True)
    y, eta = _observe(rng, f.simulate(starts, t))
    H, D = hausdorff(y, g.simulate(starts, t)), np.linalg.norm(starts, axis=1).max()
    E_train = H + theory.interpolation_error(L=K, K=0, D=D, T=T, h=t[1])
    budget = theory.budget_linear(starts, K=K, T=T, N_t=20, E_meas=eta, E_train=E_train, sharp=True)
    return {
        "Theorem 4.1, lower": c * Delta / hd,
        "Theorem 4.1, upper": hd / (C * Delta),
        "Lemma 4.3": frame.lower * Delta / _distance(f, g, starts, T),
        "Lemma 5.5": Delta / budget.bound,
    }


def check_lipschitz(rng: np.random.Generator) -> Ratios:
    d, m = int(rng.integers(1, 4)), int(rng.integers(1, 3))
    L, K, T, D = _spread(rng, 0.2, 3), _spread(rng, 0.05, 2), _spread(rng, 0.01, 1.5), _spread(rng, 0.3, 3)
    f, g = _pair(rng, lambda rng: theory.LipschitzClass(L, K, d, m).draw(rng, smooth=rng.random() < 0.7))
    starts, t = NOISE_KINDS["bounded"](np.zeros((rng.integers(1, 12), m * d)), D, rng), np.linspace(0, T, 41)
    curves = f.simulate(starts, t), g.simulate(starts, t)
    bounds, hd = theory.lipschitz_bounds(d=d, D=D, L=L, K=K, T=T, m=m), hausdorff(*curves, order=m)
    name, Delta = "Theorem 4.2" if m == 1 else "Theorem 4.4", _gap(f, g, starts)
    return {
        f"{name}, lower": bounds.psi(Delta) / hd,
        f"{name}, sharp inverse": Delta / bounds.phi_plus(hd),
        # The proof needs the field error only along the curves, which is no more than on the ball of radius R.
        f"{name}, upper": hd / (bounds.C3 * _gap(f, g, np.vstack(curves))),
        "Radius (33)": np.linalg.norm(curves, axis=-1).max() / bounds.R,
    }


def check_budget(rng: np.random.Generator) -> Ratios:
    d, N_x, N_t = int(rng.integers(1, 3)), int(rng.integers(1, 6)), int(rng.integers(1, 30))
    L, K, T, D = _spread(rng, 0.2, 3), _spread(rng, 0.05, 2), _spread(rng, 0.05, 1.5), _spread(rng, 0.1, 2)
    f, g = _pair(rng, theory.LipschitzClass(L, K, d).draw)
    starts, t, region = grid(d, N_x, half_width=D), np.linspace(0, T, N_t + 1), rng.uniform(-D, D, size=(300, d))
    y, eta = _observe(rng, f.simulate(starts, t))
    H, Delta = hausdorff(y, g.simulate(starts, t)), _gap(f, g, region)
    lemma = theory.budget_lipschitz(d=d, D=D, L=L, K=K, T=T, N_x=N_x, N_t=N_t, E_meas=eta, H=H, E_solver=0)
    budget = theory.error_budget(
        np.broadcast_to(t, y.shape[:2]), y, distance=H, solver_error=_SIMULATOR_ERROR,
        lipschitz=Assumption(L, "stated"), offset=Assumption(K, "stated"), noise_bound=Assumption(eta, "stated"),
        model_lipschitz=L, model_offset=K, field_size=math.inf, region=region,
    )  # fmt: skip
    return {"Lemma 5.4": Delta / lemma.bound, "Lemma 5.4, finite starts": Delta / budget.bound}


def check_holder(rng: np.random.Generator) -> Ratios:
    k, alpha = int(rng.integers(0, 4)), rng.uniform(0.3, 0.95)
    L, K, D = _spread(rng, 0.2, 3), _spread(rng, 0.2, 2), _spread(rng, 0.2, 2)
    f, g = _pair(rng, theory.HolderClass(k, alpha, L, K).draw)
    starts = rng.uniform(-D, D, size=(rng.integers(1, 8), 1))
    Delta = _gap(f, g, starts)
    if k == 0:
        T = _spread(rng, 0.02, 1)
        lower = theory.holder_sublinear(Delta, alpha=alpha, L=L, K=K, T=T, D=D).lower
        return {"Lemma 4.8": lower / _distance(f, g, starts, T)}
    T = rng.uniform(0.1, 0.9) * theory.holder_horizon(k=k, alpha=alpha, L=L, K=K, D=D)
    bounds = theory.holder_superlinear(k=k, alpha=alpha, L=L, K=K, T=T, D=D)
    x = np.linspace(-bounds.B, bounds.B, 400)
    return {
        "Lemma D.1": np.abs(f.simulate(starts, np.linspace(0, T, 21))).max() / bounds.B,
        "Lemma D.2": np.abs(np.diff(f.f(x)) / np.diff(x)).max() / bounds.L_B,
        "Lemma 4.9": bounds.lipschitz.psi(Delta) / _distance(f, g, starts, T),
    }


def check_polynomial(rng: np.random.Generator) -> Ratios:
    polynomials, D = theory.PolynomialClass(int(rng.integers(2, 5)), _spread(rng, 0.2, 2)), _spread(rng, 0.3, 2)
    (f, g), starts = _pair(rng, polynomials.draw), rng.uniform(-D, D, size=(polynomials.q, 1))
    constants = {**vars(polynomials.holder), "D": D}
    T = rng.uniform(0.1, 0.9) * theory.holder_horizon(**constants)
    Delta = theory.holder_superlinear(**constants, T=T).lipschitz.phi(_distance(f, g, starts, T))
    apart = np.abs(_coefficient_gaps(f, g)).max()
    return {"Corollary 4.1": apart / (theory.vandermonde_norm(starts) * Delta)}


def check_certificate(rng: np.random.Generator) -> Ratios:
    d, L = int(rng.integers(1, 4)), _spread(rng, 0.3, 3)
    f, g = _pair(rng, lambda rng: theory.LipschitzClass(L, 1.0, d).draw(rng, smooth=rng.random() < 0.7))
    t = np.cumsum(rng.uniform(0.2, 1, size=rng.integers(2, 12))) * _spread(rng, 0.02, 1.8) / L
    t = t[: max(2, np.searchsorted(t, t[0] + 3 / L))]
    y, eta = _observe(rng, f.simulate(rng.uniform(-1, 1, size=(rng.integers(1, 25), d)), t))
    z: Array = np.vstack([rng.uniform(-2, 2, size=(100, d)), rng.choice(y.reshape(-1, d), 100)])
    error, ratios = np.linalg.norm(f.f(z) - g.f(z), axis=1), {}
    for name, M in {"Theorem A": None, **({"Theorem B": f.curvature} if f.curvature < math.inf else {})}.items():
        certificate = theory.certify(Trajectories(t, y), g, noise_bound=eta, lipschitz=L, curvature=M)
        (centre, radius), (lower, upper) = certificate.ball(z), certificate.bounds(z)
        ratios[f"{name}, ball"] = (np.linalg.norm(f.f(z) - centre, axis=1) / radius).max()
        ratios[f"{name}, lower"] = (lower / np.maximum(error, 1e-300)).max()
        ratios[f"{name}, upper"] = (error / upper).max()
        ratios[f"{name}, false refutation"] = math.inf if certificate.refuted else 0.0
    return ratios


def check_intervals(rng: np.random.Generator) -> Ratios:
    d = int(rng.integers(1, 3))
    names = ["x", "y"][:d]
    monomials = (itertools.combinations_with_replacement(map(var, names), n) for n in range(3))
    library = [mul(*factors) for factors in itertools.chain(*monomials)]
    library += [(str(rng.choice(["sin", "cos", "tanh", "abs"])), var("x"))]
    xi = rng.uniform(-1, 1, size=(len(library), d)) * (rng.random((len(library), d)) < 0.6)

    def f(z: Array) -> Array:
        values = dict(zip(names, z.T, strict=True))
        return np.column_stack([evaluate(term, values) + 0 * z[:, 0] for term in library]) @ xi

    t = np.linspace(0, 0.15, rng.integers(4, 12))
    y, eta = _observe(rng, Equation(f, d).simulate(rng.uniform(-1, 1, size=(20, d)), t))
    # No term's gradient exceeds max(1, 2‖x‖), and the curves stay within 0.5 of the samples' radius.
    L = np.linalg.norm(np.abs(xi).sum(axis=0)) * 2 * (np.linalg.norm(y, axis=-1).max() + 0.5) + 0.1
    windows = theory.Windows.of(theory.Steps.of(Trajectories(t, y), noise_bound=eta, lipschitz=L))
    found = theory.coefficient_intervals(windows, library, names, rounds=3)
    with np.errstate(invalid="ignore"):
        share = np.nan_to_num(np.abs(2 * xi - found.low - found.high) / (found.high - found.low))
    return {"Theorem C": math.inf if found.refuted else share.max()}


CHECKS: dict[str, Callable[[np.random.Generator], Ratios]] = {
    "linear": check_linear,
    "lipschitz": check_lipschitz,
    "budget": check_budget,
    "holder": check_holder,
    "polynomial": check_polynomial,
    "certificate": check_certificate,
    "intervals": check_intervals,
}


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _directions(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    vectors = rng.normal(size=shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _pair(rng: np.random.Generator, draw: Callable[[np.random.Generator], Equation]) -> tuple[Equation, Equation]:
    f = draw(rng)
    return f, f.towards(draw(rng), _spread(rng, 1e-2, 1))


def _observe(rng: np.random.Generator, curves: Array) -> tuple[Array, float]:
    """Samples and their noise bound. Errors are random, or as large as allowed and alternating or drifting."""
    eta, (count, times, d) = _spread(rng, 1e-6, 0.05), curves.shape
    patterns = (-1.0) ** np.arange(times), np.linspace(-1, 1, times)
    worst = [curves + eta * _directions(rng, (count, 1, d)) * pattern[:, None] for pattern in patterns]
    return [NOISE_KINDS["bounded"](curves, eta, rng), *worst][rng.integers(3)], eta + _SIMULATOR_ERROR


def _distance(f: Equation, g: Equation, starts: Array, T: float) -> float:
    t = np.linspace(0, T, 41)
    return hausdorff(f.simulate(starts, t), g.simulate(starts, t), order=f.m)


def _coefficient_gaps(f: Equation, g: Equation) -> Array:
    assert f.coefficients is not None and g.coefficients is not None
    return f.coefficients - g.coefficients


def _gap(f: Equation, g: Equation, points: Array) -> float:
    return float(np.linalg.norm(f.f(points) - g.f(points), axis=-1).max())
