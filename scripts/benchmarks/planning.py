"""Do planned experiments reach their accuracy through `eqdisc.fit`, and do suggested starts beat random ones?

python scripts/benchmarks/planning.py [plans] [starts] [--seeds N] [--system NAME]
"""

import argparse

import numpy as np

import eqdisc
from eqdisc.data.starts import sobol
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.solve.systems import true_curves
from eqdisc.theory import LinearClass, LipschitzClass, plan

# Each has its equations, the region of its starts, and the length of a run.
SYSTEMS = {
    "pendulum": ({"x": "v", "v": "-sin(x) - 0.1*v"}, [[-3, 3], [-2, 2]], 3),
    "van der Pol": ({"x": "v", "v": "(1 - x^2)*v - x"}, [[-3, 3], [-3, 3]], 3),
    "Duffing": ({"x": "v", "v": "x - x^3 - 0.2*v"}, [[-2, 2], [-2, 2]], 3),
    "Lotka-Volterra": ({"x": "x - x*y", "y": "x*y - y"}, [[0.3, 3], [0.3, 3]], 3),
    "Lorenz": ({"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"}, [[-20, 20], [-25, 25], [5, 45]], 0.5),
}
FIRST, ADDED, SAMPLES, NOISE = 3, 4, 31, 0.01  # the noise is a share of each side of the region


def rates(result, x):
    return result.source.rates(result.source.signature.points(x))


def inside(box, count):
    box = np.array(box, dtype=float)
    return sobol(len(box), count, half_width=np.diff(box)[:, 0] / 2, centre=box.mean(axis=1))


def planned(equations, method, model, accuracy, seed):
    """The largest field error on the cube, after a fit to data whose every later sample has the worst noise allowed."""
    rng = np.random.default_rng(seed)
    truth, box = equations.draw(rng), [[-1, 1]] * equations.d
    design = plan(equations, box, accuracy, curvature=truth.curvature)[method]
    x = truth.simulate(design.points(), design.times())
    error = rng.standard_normal(x[:, 1:].shape)
    x[:, 1:] += design.noise_bound * error / np.linalg.norm(error, axis=2, keepdims=True)
    result = eqdisc.fit(eqdisc.Trajectories(design.times(), x), model, seed=seed)
    points = np.clip(1.1 * inside(box, 4096), -1, 1)
    return np.linalg.norm(rates(result, points) - truth.f(points), axis=1).max(), design


def plans(seeds):
    print("| Class | Design | Model | Accuracy | Starts | Samples each | Worst error | Within accuracy |")
    print("|---" * 8 + "|")
    for equations, method, model, accuracy in (
        (LinearClass(K=1, d=3), "Lemma 5.5", eqdisc.Linear(), 0.01),
        (LinearClass(K=1, d=3), "Chords", eqdisc.Linear(), 0.01),
        (LipschitzClass(L=1, K=0.5, d=1), "Theorem A", eqdisc.ReluMLP(), 0.05),
        (LipschitzClass(L=1, K=0.5, d=2), "Theorem B", eqdisc.ReluMLP(), 0.05),
    ):
        errors, designs = zip(
            *(planned(equations, method, model, accuracy, seed) for seed in range(seeds)), strict=True
        )
        print(
            f"| {equations} | {method} | {type(model).__name__} | {accuracy} | {max(d.starts for d in designs)} "
            f"| {designs[0].samples} | {max(errors):.2g} | {np.sum(np.less_equal(errors, accuracy))} of {seeds} |",
            flush=True,
        )


def extended(equations, box, duration, seed):
    """The relative rms field error on the box: at first, with suggested starts added, and with random ones."""
    rng, (low, high), t = np.random.default_rng(seed), np.transpose(box), np.linspace(0, duration, SAMPLES)
    first, random = (rng.uniform(low, high, (count, len(box))) for count in (FIRST, ADDED))
    noise = NOISE * (high - low) * rng.standard_normal((FIRST + ADDED, SAMPLES, len(box)))
    points = inside(box, 1024)
    values = dict(zip(equations, points.T, strict=True))
    truth = np.column_stack([evaluate(parse(text, list(equations)), values) for text in equations.values()])

    def fitted(starts):
        x = true_curves(equations, starts, t) + noise[: len(starts)]
        return eqdisc.fit(eqdisc.Trajectories(t, x, list(equations)))

    results = [fitted(first)]
    results += [fitted(np.vstack([first, more])) for more in (results[0].next_starts(ADDED, region=box), random)]
    return [np.linalg.norm(rates(result, points) - truth) / np.linalg.norm(truth) for result in results]


def starts(seeds, names):
    print(f"| System | {FIRST} random starts | and {ADDED} suggested | and {ADDED} random | Suggested / random |")
    print("|---" * 5 + "|")
    for name in names:
        errors = np.array([extended(*SYSTEMS[name], seed) for seed in range(seeds)])
        means = " | ".join(f"{mean:.2%}" for mean in np.exp(np.log(errors).mean(axis=0)))
        ratios = np.log(errors[:, 1] / errors[:, 2])
        ratio, spread = np.exp(ratios.mean()), ratios.std(ddof=1) / np.sqrt(seeds)
        print(f"| {name} | {means} | {ratio:.2f} ± {ratio * spread:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["plans", "starts"])
    parser.add_argument("--seeds", type=int, help="by default 10 for the plans, and 100 for the starts")
    parser.add_argument("--system", action="append", choices=SYSTEMS, help="for the starts; by default all")
    arguments = parser.parse_args()
    if "plans" in arguments.parts:
        plans(arguments.seeds or 10)
    if "starts" in arguments.parts:
        starts(arguments.seeds or 100, arguments.system or SYSTEMS)
