"""What the last stage is worth: the error of Sindy's coefficients with p chosen by the residuals, and with p = 2.

The error is the rms over seeds of ‖coefficients − truth‖ / ‖truth‖. Noise is 1% of the states' spread. Outliers are
Gaussian noise with 2% of the values moved by 20 to 100 deviations.
"""

import argparse
import time

import numpy as np

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Array
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.solve.systems import NOISE_KINDS, true_curves

PENDULUM = {"x": {"y": 1}, "y": {"sin(x)": -1}}
VAN_DER_POL = {"x": {"y": 1}, "y": {"x": -1, "y": 1, "x^2*y": -1}}
PREDATION = {"x": {"x": 1, "x*y": -0.5}, "y": {"y": -0.8, "x*y": 0.3}}
LORENZ = {"x": {"x": -10, "y": 10}, "y": {"x": 28, "y": -1, "x*z": -1}, "z": {"x*y": 1, "z": -8 / 3}}
SQUARE, SHORT = grid(2, 8, half_width=2), np.linspace(0, 1, 21)
CASES = {
    "pendulum, 289 × 21": (PENDULUM, SQUARE, SHORT),
    "van der Pol, 289 × 21": (VAN_DER_POL, SQUARE, SHORT),
    "van der Pol, 9 × 201": (VAN_DER_POL, grid(2, 1, half_width=2, centre=0.3), np.linspace(0, 6, 201)),
    "Lotka-Volterra, 1 × 500": (PREDATION, [[6, 1]], np.linspace(0, 20, 500)),
    "Lorenz, 1 × 1000": (LORENZ, [[-8, 7, 27]], np.linspace(0, 10, 1000)),
}
KINDS = ("bounded", "quantised", "gaussian", "outliers")


def noisy(x: Array, kind: str, rng: np.random.Generator) -> Array:
    size = 0.01 * x.std(axis=(0, 1)).mean()
    if kind == "quantised":  # rounding is not random, but where the steps lie is
        shift = rng.uniform(0, 10 * size, x.shape[2])
        return NOISE_KINDS[kind](x + shift, size, rng) - shift
    if kind == "outliers":
        y = NOISE_KINDS["gaussian"](x, size, rng)
        return y + size * (rng.random(x.shape) < 0.02) * rng.uniform(20, 100, x.shape) * rng.choice([-1, 1], x.shape)
    return NOISE_KINDS[kind](x, size, rng)


def coefficient_error(result: eqdisc.Result, truth: dict[str, dict[str, float]]) -> float:
    """Terms are matched by their values at a point. One that is missing or extra counts with its whole coefficient."""
    point = dict(zip(truth, np.float64([0.7, 1.3, 1.9]), strict=False))
    gaps: dict[tuple[str, float], float] = {}
    for state, row in truth.items():
        for term, value in [*result.terms[state].items(), *((parse(t, list(truth)), -v) for t, v in row.items())]:
            key = state, round(float(evaluate(term, point)), 9)
            gaps[key] = gaps.get(key, 0.0) + value
    return float(np.linalg.norm(list(gaps.values())) / np.linalg.norm([v for r in truth.values() for v in r.values()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    arguments = parser.parse_args()
    print("| case | noise | median p | least squares | default | ratio | added CPU s |\n" + "|---" * 7 + "|")
    for name, (truth, starts, t) in CASES.items():
        equations = {state: " + ".join(f"({v})*{term}" for term, v in row.items()) for state, row in truth.items()}
        x = true_curves(equations, starts, t)
        for kind in arguments.kinds:
            runs = []
            for seed in range(arguments.seeds):
                data = eqdisc.Trajectories(t, noisy(x, kind, np.random.default_rng(seed)), list(truth))
                for p in (2, None):
                    start = time.process_time()
                    result = eqdisc.fit(data, training=eqdisc.Shooting(p=p))
                    runs.append((coefficient_error(result, truth), result.settings["p"], time.process_time() - start))
            errors, powers, seconds = np.reshape(runs, (-1, 2, 3)).T
            plain, chosen = np.sqrt(np.mean(errors**2, axis=1))
            print(
                f"| {name} | {kind} | {np.median(powers[1]):g} | {plain:.1e} | {chosen:.1e} | {chosen / plain:.2f} "
                f"| {np.median(seconds[1] - seconds[0]):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
