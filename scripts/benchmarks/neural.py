"""Field error against time: eqdisc's default network beside torchdiffeq with Adam and diffrax with optax.

Each system has 289 starts and 21 samples, with Gaussian noise in proportion to the half-width of the starts' box. The
error is relative rms over that box. Times are CPU seconds on one core, without imports, compilation or measuring.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback
from matplotlib.figure import Figure
from scipy.stats import gmean

import eqdisc
from eqdisc.data.starts import grid, sobol
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.fields.field import Field
from eqdisc.solve.systems import observe
from neural_peers import Rates, with_diffrax, with_torchdiffeq

RING = {f"x{i}": f"(x{(i + 1) % 10} - x{(i - 2) % 10})*x{(i - 1) % 10} - x{i} + 8" for i in range(10)}
LORENZ = {"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"}
# Equations, the centre and half-width of the starts, the duration, and the learning rates of the two peers.
SYSTEMS = {
    "pendulum": ({"x": "y", "y": "-sin(x)"}, 0, 2, 1.0, (0.05, 0.03)),
    "van der Pol": ({"x": "y", "y": "(1 - x^2)*y - x"}, 0, 2, 1.0, (0.05, 0.03)),
    "Duffing": ({"x": "y", "y": "x - x^3 - 0.2*y"}, 0, 2, 1.0, (0.05, 0.03)),
    "Lorenz": (LORENZ, [0, 0, 25], [15, 20, 20], 0.2, (0.02, 0.01)),
    "Lorenz-96": (RING, 2, 5, 0.4, (0.007, 0.01)),
}
NOISES = (0.01, 0.001, 0.05)  # for a half-width of 2
Curve = list[tuple[float, float]]  # seconds and errors


class Stopwatch(Callback):
    """Notes the error of a field, and the time taken so far apart from that."""

    def __init__(self, error: Callable[[Rates], float]):
        self.error, self.curve, self.origin = error, [], time.process_time()

    def note(self, rates: Rates) -> None:
        now = time.process_time()
        self.curve.append((now - self.origin, self.error(rates)))
        self.origin += time.process_time() - now

    def note_field(self, field: Field) -> None:
        self.note(lambda x: field.rates(field.signature.points(x)))

    def on_train_batch_end(self, _: Any, module: Any, *__: Any) -> None:
        self.note_field(module.state.estimate.field)


def followed(fields: Iterator[Rates], error: Callable[[Rates], float]) -> tuple[float, Curve]:
    """A peer's time to set up and compile, and its curve from then on."""
    start = time.process_time()
    next(fields)
    compiling, watch = time.process_time() - start, Stopwatch(error)
    for rates in fields:
        watch.note(rates)
    return compiling, watch.curve


def measure(system: str, noise: float) -> dict[str, Any]:
    equations, centre, half_width, until, (torch_rate, jax_rate) = SYSTEMS[system]
    names, box = list(equations), {"centre": centre, "half_width": half_width}
    starts = grid(2, 8, **box) if len(names) == 2 else sobol(len(names), 289, **box)
    t, points = np.linspace(0, until, 21), sobol(len(names), 4096, seed=1, **box)
    data = observe(equations, starts, t, noise=noise * float(np.mean(half_width)) / 2, noise_kind="gaussian")
    values = dict(zip(names, points.T, strict=True))
    truth = np.column_stack([evaluate(parse(side, names), values) for side in equations.values()])

    def error(rates: Rates) -> float:
        return float(np.linalg.norm(rates(points) - truth) / np.linalg.norm(truth))

    watch = Stopwatch(error)
    watch.note_field(eqdisc.fit(data, eqdisc.ReluMLP(), callbacks=[watch], progress=False).source)
    compiling, diffrax = followed(with_diffrax(t, np.stack(data.x), jax_rate), error)
    torchdiffeq = followed(with_torchdiffeq(t, np.stack(data.x), torch_rate), error)[1]
    curves = {"eqdisc": watch.curve, "torchdiffeq": torchdiffeq, "diffrax": diffrax}
    return {"system": system, "noise": noise, "compiling": compiling, "curves": curves}


def table(cases: list[dict[str, Any]]) -> None:
    print("| system | noise | torchdiffeq | diffrax (compiling) | eqdisc | sooner than torchdiffeq | than diffrax |")
    print("|---" * 7 + "|")
    ratios = []
    for case in sorted(cases, key=lambda case: (list(SYSTEMS).index(case["system"]), case["noise"])):
        own, *peers = case["curves"].values()
        ends = [f"{100 * curve[-1][1]:.2g}% in {curve[-1][0]:.1f} s" for curve in (*peers, own)]
        ends[1] += f" ({case['compiling']:.1f} s)"
        sooner = [peer[-1][0] / next((s for s, e in own if e <= peer[-1][1]), np.inf) for peer in peers]
        print("|", " | ".join([case["system"], str(case["noise"]), *ends, *(f"{k:.0f}×" for k in sooner)]), "|")
        ratios.append([own[-1][1] / peers[1][-1][1], own[-1][1] / min(e for peer in peers for _, e in peer)])
    names = ("diffrax's final one", "the least on either peer's curve")
    for name, shares in zip(names, np.transpose(ratios), strict=True):
        print(f"\nFinal error over {name}: geometric mean {gmean(shares):.3f}, worst {shares.max():.3f}")


def plot(cases: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    axes = figure.subplots(len(NOISES), len(SYSTEMS), sharex=True, sharey=True)
    for case in cases:
        ax = axes[sorted(NOISES).index(case["noise"]), list(SYSTEMS).index(case["system"])]
        for name, curve in case["curves"].items():
            ax.loglog(*(np.array(curve) * [1, 100]).T, marker=".", label=name)
        ax.set_title(f"{case['system']}, noise {case['noise']}", fontsize=10)
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("CPU seconds")
    figure.supylabel("field error, %")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/neural"), help="cases found here are not run again")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, choices=SYSTEMS)
    parser.add_argument("--noises", nargs="+", default=NOISES, choices=NOISES, type=float)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # JAX has no other limit on its threads
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    arguments.out.mkdir(parents=True, exist_ok=True)
    eqdisc.fit(observe(SYSTEMS["pendulum"][0], grid(2, 1), np.arange(9) / 8, noise=0.01), eqdisc.ReluMLP())
    cases = []
    for noise in arguments.noises:
        for system in arguments.systems:
            path = arguments.out / f"{system}, {noise}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(system, noise)))
            cases.append(json.loads(path.read_text()))
    table(cases)
    plot(cases).savefig(arguments.out / "neural.png", dpi=80)


if __name__ == "__main__":
    main()
