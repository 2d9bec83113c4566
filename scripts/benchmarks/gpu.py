"""A deep network on a million samples of Lorenz-96, on a GPU and on two CPU cores: wall seconds and field error."""

import argparse
import os
import time
from collections import Counter
from typing import Any

import numpy as np
import torch
from lightning import Callback

import eqdisc
from eqdisc.data.starts import sobol
from eqdisc.solve.systems import observe
from large import ring

STATES = 5


class Stopwatch(Callback):
    """Adds up the time of the steps that take gradients."""

    def __init__(self) -> None:
        self.seconds: Counter[bool] = Counter()

    def on_train_batch_start(self, *_: Any) -> None:
        self.began = time.perf_counter()

    def on_train_batch_end(self, _: Any, module: Any, *__: Any) -> None:
        self.seconds["descent" in module.state.memo] += time.perf_counter() - self.began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="of 100 samples each")
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--accelerators", nargs="+", default=["gpu", "cpu"])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    torch.set_num_threads(2)
    t, starts = np.arange(100) / 100, sobol(STATES, arguments.runs, half_width=4)
    data = observe(ring(STATES), starts, t, noise=0.01, noise_kind="gaussian")
    few = observe(ring(STATES), starts[:64], t, noise=0.01, noise_kind="gaussian")
    x = observe(ring(STATES), sobol(STATES, 64, half_width=4, seed=1), t, noise=0).x
    points = np.vstack(x)
    truth = (np.roll(points, -1, 1) - np.roll(points, 2, 1)) * np.roll(points, 1, 1) - points + 8
    print("| device | whole fit, s | gradient steps, s | field error |\n" + "|---" * 4 + "|")
    for accelerator in arguments.accelerators:
        model, watch = eqdisc.ReluMLP(depth=arguments.depth, width=arguments.width), Stopwatch()
        trainer = {"accelerator": accelerator}
        eqdisc.fit(few, model, trainer={**trainer, "max_steps": 6}, progress=False)  # warm-up
        began = time.perf_counter()
        field = eqdisc.fit(data, model, callbacks=[watch], trainer=trainer, progress=False).source
        seconds = time.perf_counter() - began
        error = np.linalg.norm(field.rates(field.signature.points(points)) - truth) / np.linalg.norm(truth)
        print(f"| {accelerator} | {seconds:.1f} | {watch.seconds[True]:.1f} | {error:.2%} |", flush=True)


if __name__ == "__main__":
    main()
