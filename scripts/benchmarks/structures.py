"""Random experiments with one measured column: how often the default finds their structure.

A structure is right if it has the true number of states, and a dead time, a direct term, a switch and process noise
exactly where the truth has them. The data are simulated here by SciPy's `lsim`, on a grid 20 times as fine.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
from scipy import signal

import eqdisc
from eqdisc.expressions.tree import nodes_of, variables

FINE = 20


class Structure(NamedTuple):
    states: int
    dead_time: bool = False
    direct: bool = False
    switch: bool = False
    process_noise: bool = False

    @classmethod
    def of(cls, result: eqdisc.Result) -> Structure:
        rates, signature = list(result.source.equations().values()), result.source.signature
        direct = any(name in variables(expr) for expr in result.observation.exprs for name in signature.inputs)
        switch = any(map(result.formula.is_switch, nodes_of("sign", rates)))
        return cls(signature.dim, bool(nodes_of("at", rates)), direct, switch, bool(result.process_noise))

    def __str__(self) -> str:
        return ", ".join([f"{self.states} state(s)", *(name for name in self._fields[1:] if getattr(self, name))])


def experiment(seed: int) -> tuple[str, eqdisc.Trajectories, Structure]:
    """How it was driven, its data, and its structure."""
    rng = np.random.default_rng(seed)
    drive = str(rng.choice(["steps", "steps", "steps", "smooth", "doses", "free", "trigger", "random"]))
    count, runs = int(rng.integers(120, 400)), int(rng.choice([1, 1, 2, 4])) if drive != "trigger" else 1
    slow = count / rng.uniform(*((4, 8) if drive in ("free", "trigger") else (12, 30)))  # a time constant, in samples
    plant = rng.choice(["decay", "chain", "oscillator"][: 1 if drive == "random" else 3])
    w, damping = 3 / slow, rng.uniform(0.08, 0.4)
    below = {
        "decay": [slow, 1],
        "chain": np.polymul([slow, 1], [slow / rng.uniform(2, 4), 1]),
        "oscillator": [w**-2, 2 * damping / w, 1],
    }[plant]
    driven = drive in ("steps", "smooth")
    if driven and plant == "oscillator" and rng.random() < 0.3:  # a sensor that lags
        below = np.polymul(below, [slow / rng.uniform(1, 3), 1])
    lag = rng.uniform(2.5, 9) if driven and rng.random() < 0.4 else 0
    direct = rng.uniform(0.2, 0.6) if driven and not lag and rng.random() < 0.3 else 0
    t, fine, system = np.arange(count), np.arange(count * FINE) / FINE, signal.lti([1], below).to_ss()
    ys, us = [], []
    for _ in range(runs):
        levels = np.repeat(
            np.r_[0, rng.uniform(0, 2, count)], rng.integers(int(slow / 2) + 2, int(3 * slow), count + 1)
        )
        waves = np.sin(fine[:, None] * np.geomspace(0.3, 6, 7) / slow + rng.uniform(0, 7, 7)).sum(axis=1) / 3
        doses = (t % int(2.5 * slow) == 0) * rng.uniform(0.5, 2, count)
        u = {
            "steps": np.repeat(levels[:count], FINE),
            "smooth": waves,
            "doses": np.zeros(len(fine)),
            "free": np.zeros(len(fine)),
            "trigger": 1.0 * (fine > count * rng.uniform(0.15, 0.4)),
            "random": rng.normal(0, np.sqrt(FINE), len(fine)),
        }[drive]
        y = signal.lsim(system, np.r_[np.full(int(lag * FINE), u[0]), u][: len(u)], fine, interp=False)[1][::FINE]
        if drive in ("doses", "free"):
            y = np.convolve(doses * (t == 0 if drive == "free" else 1), signal.impulse(system, T=t)[1])[:count]
        ys.append(y + direct * u[::FINE])
        us.append(doses if drive == "doses" else u[::FINE])
    gain, offset, unit = (
        10 ** rng.uniform(-1, 2),
        rng.choice([0, rng.uniform(-3, 10)]) * np.std(ys),
        10 ** rng.uniform(-2, 2),
    )
    x = gain * (ys + offset + rng.normal(0, rng.uniform(0.005, 0.03) * np.std(ys), np.shape(ys)))
    given = {"doses": {"dose": us}} if drive == "doses" else {"inputs": {"u": us}} if driven else {}
    truth = Structure(len(below) - 1, bool(lag), bool(direct), drive == "trigger", drive == "random")
    return drive, eqdisc.Trajectories(unit * t, x[..., None], ["y"], **given), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--count", type=int, default=40)
    arguments, right, supported, seconds = parser.parse_args(), [], [], []
    for seed in range(arguments.first, arguments.first + arguments.count):
        drive, data, truth = experiment(seed)
        began, result = time.process_time(), eqdisc.fit(data, progress=False)
        seconds.append(time.process_time() - began)
        right.append(Structure.of(result) == truth)
        supported.append(result.verdict == "supported")
        if not right[-1]:
            print(f"{seed}, {drive}: {truth}; found {Structure.of(result)} ({result.verdict})", flush=True)
    both = sum(a and b for a, b in zip(right, supported, strict=True))
    print(f"Right: {sum(right)} of {len(right)}. Supported: {sum(supported)}, of which {both} right.")
    print(f"CPU seconds: median {np.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    main()
