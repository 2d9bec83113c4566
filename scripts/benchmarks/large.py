"""Large problems for the default network: CPU seconds, peak memory and field error, each in a process of its own."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import eqdisc
from eqdisc.data.starts import sobol
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import evaluate
from eqdisc.solve.systems import observe

VAN_DER_POL = {"x": "y", "y": "(1 - x^2)*y - x"}


def ring(n: int) -> dict[str, str]:
    return {f"x{i}": f"(x{(i + 1) % n} - x{(i - 2) % n})*x{(i - 1) % n} - x{i} + 8" for i in range(n)}


# Equations, runs, samples in each, their step, and the width.
CASES = {
    "10k": (VAN_DER_POL, 100, 100, 0.02, None),
    "100k": (VAN_DER_POL, 1000, 100, 0.02, None),
    "1M": (VAN_DER_POL, 10_000, 100, 0.02, None),
    "states": (ring(50), 1000, 20, 0.02, None),
    "weights": (VAN_DER_POL, 100, 100, 0.02, 20_000),
    "weights-10": (ring(10), 500, 20, 0.02, 4800),
}


def measure(name: str) -> str:
    equations, runs, samples, step, width = CASES[name]
    names = list(equations)
    starts, points = (sobol(len(names), n, half_width=2, seed=seed) for seed, n in enumerate((runs, 2048)))
    data = observe(equations, starts, step * np.arange(samples), noise=0.01, noise_kind="gaussian")
    eqdisc.fit(eqdisc.Trajectories(data.t[0], data.x[0][:, 0]), eqdisc.ReluMLP())  # loads the compiled code
    start = time.process_time()
    field = eqdisc.fit(data, eqdisc.ReluMLP(width=width), progress=False).source
    seconds, values = time.process_time() - start, dict(zip(names, points.T, strict=True))
    truth = np.column_stack([evaluate(parse(side, names), values) for side in equations.values()])
    error = np.linalg.norm(field.rates(field.signature.points(points)) - truth) / np.linalg.norm(truth)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sizes = f"{runs * samples:,} | {len(names)} | {len(field.parameters):,}"
    return f"| {sizes} | {seconds:.1f} | {memory:.2f} | {100 * error:.2g}% |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    print("| samples | states | weights | CPU s | peak GB | field error |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(measure, parser.parse_args().cases):
            print(row, flush=True)


if __name__ == "__main__":
    main()
