"""How tight and how fast certificates are, for least-squares models of the pendulum and van der Pol's equation.

17 × 17 starts on [−2, 2]², 21 samples up to T = 1, noise uniform in a ball. Errors and bounds are maxima over a 61 × 61
grid on the square. Times are CPU seconds, and include the search for a refutation.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.solve.systems import NOISE_KINDS
from eqdisc.theory import Equation, budget_printed, certify, linear_equation

NAMES = ("x", "y")
QUADRATICS = ["1", "x", "y", "x^2", "x*y", "y^2"]
NOISE_BOUNDS = (0.0, 1e-3, 1e-2)
TIMES = np.linspace(0, 1, 21)
SIMULATOR_ERROR = 1e-9
SYSTEMS = {
    "pendulum": (["y", "-sin(x)"], 1.0, 1.0, [*QUADRATICS, "sin(x)", "cos(x)"]),
    "van der Pol": (["y", "(1 - x^2)*y - x"], 11.0, 8.0, [*QUADRATICS, "x^3", "x^2*y", "x*y^2", "y^3"]),
}


def columns(texts: list[str]) -> Callable[[Array], Array]:
    terms = [parse(text, NAMES) for text in texts]
    return lambda z: np.stack([evaluate(e, {"x": z[..., 0], "y": z[..., 1]}) + 0 * z[..., 0] for e in terms], axis=-1)


def least_squares(features: Callable[[Array], Array], y: Array) -> Equation:
    """Changes over two steps, regressed on Simpson's rule for the features' integrals."""
    values = features(y)
    integrals = (values[:, :-2] + 4 * values[:, 1:-1] + values[:, 2:]) * TIMES[1] / 3
    weights = np.linalg.lstsq(np.vstack(integrals), np.vstack(y[:, 2:] - y[:, :-2]))[0]
    return Equation(lambda z: features(z) @ weights, d=2)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main() -> None:
    rng, points = np.random.default_rng(0), grid(2, 30, half_width=2)
    inner, shift = 0.6 * rng.normal(size=(2, 40)), rng.normal(size=40)
    print("| system | η | model | true error | (80) | A | B | C | B: seconds |\n" + "|---" * 9 + "|")
    summary = []
    for system, (equations, L, M, library) in SYSTEMS.items():
        truth = Equation(columns(equations), d=2)
        curves = truth.simulate(grid(2, 8, half_width=2), TIMES, tolerance=1e-13)
        kinds = {
            "linear": columns(QUADRATICS[:3]),
            "tanh": lambda z: np.tanh(z @ inner + shift),
            "library": columns(library),
        }
        for eta in NOISE_BOUNDS:
            y = NOISE_KINDS["bounded"](curves, eta, rng)
            data, stated = Trajectories(TIMES, y, NAMES), {"noise_bound": eta + SIMULATOR_ERROR, "lipschitz": L}
            printed = budget_printed(d=2, D=2, L=L, K=0, T=1, N_x=8, N_t=20, E_meas=eta, E_train=0).bound
            for kind, features in kinds.items():
                model = least_squares(features, y)
                error = np.linalg.norm(model.f(points) - truth.f(points), axis=1)
                first, start = certify(data, model, **stated).bounds(points), time.process_time()
                certificate = certify(data, model, **stated, curvature=M)
                bounds, seconds = [first, certificate.bounds(points)], time.process_time() - start
                if kind == "library":
                    intervals, solving = timed(certificate.coefficients, library)
                    bounds.append(certificate.bounds(points, intervals=intervals))
                    radius = certificate.ball(points)[1]
                    half_width = (intervals.high - intervals.low).max() / 2
                    summary.append(
                        f"| {system} | {eta:g} | {radius.max():.3g} | {np.median(radius):.3g} "
                        f"| {half_width:.2g} | {intervals.present.sum()} | {solving:.2f} |"
                    )
                assert all((lower <= error).all() and (error <= upper).all() for lower, upper in bounds)
                cells = " | ".join([*(f"{upper.max():.3g}" for _, upper in bounds), ""][:3])
                print(f"| {system} | {eta:g} | {kind} | {error.max():.3g} | {printed:.3g} | {cells} | {seconds:.2f} |")
    print(
        "\n| system | η | largest radius | median | widest half-width | terms proved | C: seconds |\n"
        + "|---" * 7
        + "|"
    )
    print(*summary, "", sep="\n")

    A = np.array([[-0.1, 2], [-2, -0.1]])
    truth = linear_equation([A])
    curves = truth.simulate(np.eye(2), TIMES, tolerance=1e-13)
    for eta in NOISE_BOUNDS:
        y = NOISE_KINDS["bounded"](curves, eta, rng)
        model = least_squares(columns(list(NAMES)), y)
        certificate = certify(Trajectories(TIMES, y, NAMES), model, noise_bound=eta + SIMULATOR_ERROR, lipschitz=2.1)
        intervals, fitted = certificate.coefficients(NAMES), model.f(np.eye(2))
        bound = np.linalg.norm(np.maximum(intervals.high - fitted, fitted - intervals.low), 2)
        print(f"linear, two starts, η = {eta:g}: ‖A − Ã‖ = {np.linalg.norm(A.T - fitted, 2):.2g}, bound {bound:.2g}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
