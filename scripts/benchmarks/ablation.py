"""What each special case of the default fit is worth: the same fits with one of them taken away at a time.

The systems are outside ODEBench and the measured records. A fit is right if its equations forecast a run from another
start with R² > 0.9.
"""

import argparse
import time
from contextlib import nullcontext
from functools import cache
from multiprocessing import Pool
from unittest.mock import patch

import numpy as np
import sympy

import eqdisc
import textbook
from eqdisc import thresholds
from eqdisc.search.search import Search
from eqdisc.train import continuation
from odebench import TIMES, System, integrate, symbols


def _set(**values):
    return lambda: patch.multiple(thresholds, **values)


def _skipped(move):
    kept = [step for step in continuation.CONTINUATION if getattr(step, "keywords", {}).get("move") is not move]
    return lambda: patch.object(continuation, "CONTINUATION", kept)


ABLATIONS = {
    "nothing": nullcontext,
    "lower bar for short records": _set(CORRELATED_IF_SHORT=thresholds.CORRELATED),
    "sign of friction": _set(PUSHING_FRICTION_COST=0),
    "fixed starts": _set(FIXED_START_PRICE=0, DRIFTING_START_PRICE=0),
    "cost of a high degree": _set(HIGH_DEGREE_COST=0),
    "cost of an unlikely angle": _set(UNLIKE_ANGLE_COST=0),
    "ramps for jumps": _set(RAMP_WIDTH=1e-12),
    "fast decay": _skipped(Search.add_fast_decay),
    "tuning of inner constants": _skipped(Search.tune_inner_constants),
    "restart without smoothing": lambda: patch.object(continuation, "restart", lambda task, state: state),
}
STIFF = [
    System(201 + i, "", rhs, starts, 3)
    for i, (rhs, *starts) in enumerate(
        [
            (("-0.4*x0", "40*x0**2 - 40*x1"), [2, 0], [1, 2]),
            (("1 - 0.5*x1", "60*x0 - 60*x1"), [0, 0], [4, 1]),
            (("x0 - x0*x1", "25*x0 - 30*x1"), [0.05, 0], [3, 1]),
            (("0.1 - 40*x0 + 30*x1 + x0*x2", "0.3*x0*x2 - 0.5*x1", "1 - x0*x1"), [1, 2, 3], [2, 0.5, 1]),
            (("50*x1 - 50*x0", "x0 - x0*x2", "x0*x1 - 0.5*x2"), [0, 2, 0], [1, 0.3, 2]),
            (("0.8*x0 - x0*x1", "0.4*x2 - 0.7*x1", "60*x0*x1 - 45*x2"), [3, 0.3, 0], [1, 1.5, 1]),
            (("x1", "-0.3*x1 - 2*x2", "35*x0 - 35*x2"), [1, 0, 0], [0, 2, 0]),
        ]
    )
]


def _system(system, noise, seed, t=TIMES):
    x = integrate(system.truth, system.init[0], t, method="LSODA", rtol=1e-11, atol=1e-13)
    return system, eqdisc.Trajectories(t, x * (1 + noise * system.rng("A", noise, seed).standard_normal(x.shape))), 1


def _cycle(seed):
    rates = np.random.default_rng(seed).uniform(0.8, 1.8, 4)
    return System(
        400 + seed,
        "",
        ("{}*x0 - {}*x0*x1".format(*rates), "{2}*x0*x1 - {3}*x1".format(*rates)),
        ([2.5, 0.4], [0.5, 2]),
        3,
    )


def _shaken(system, seed, noise=0.04):
    """21 samples, with noise in the dynamics."""
    rng, t, x = system.rng("B", 0, seed), np.linspace(0, 10, 21), [np.array(system.init[0], dtype=float)]
    for _ in t[1:]:
        x.append(integrate(system.truth, x[-1], t[:2], rtol=1e-8)[-1] * (1 + noise * rng.standard_normal(system.dim)))
    return system, eqdisc.Trajectories(t, x * (1 + noise / 2 * rng.standard_normal(np.shape(x)))), 1


def _rubbing(seed):
    """A precisely measured position, with dry friction and a sensor that is not quite linear."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 10, 1500)
    rhs = "x1", "-{:.3f}*x0 - {:.3f}*x1 - {:.3f}*tanh(50*x1)".format(*rng.uniform([8, 0.02, 0.05], [30, 0.2, 0.3]))
    system = System(300 + seed, "", rhs, ([1, 0], [0, 2]), 3)
    x = integrate(system.truth, [1, 0], t, rtol=1e-9, atol=1e-9)[:, 0]
    return system, eqdisc.Trajectories(t, x + 2e-3 * np.sin(40 * x + seed) + rng.normal(0, 3e-4, len(t)), ["x0"]), 2


@cache
def cases():
    general, polynomial, seeds = textbook.systems("A"), textbook.systems("B"), (11, 12)
    return {
        "usual": [_system(s, noise, k) for s in general + polynomial for noise in (0.01, 0.05) for k in seeds],
        "precise": [_system(s, 0.001, 11) for s in general],
        "coarse": [_system(s, 0.01, 11, np.linspace(0, 10, 25)) for s in general + polynomial],
        "stiff": [_system(s, noise, k) for s in STIFF for noise in (0.01, 0.05) for k in range(11, 17)],
        "short": [_shaken(s, k) for s in polynomial if s.dim == 2 for k in range(11, 15)],
        "cycles": [_shaken(_cycle(k), k, 0.12) for k in range(100)],
        "sparse": [_system(s, 0.01, k, np.linspace(0, 30, 40)) for s in polynomial if s.dim == 2 for k in seeds],
        "rubbing": [_rubbing(k) for k in range(20)],
    }


def score(job):
    """Whether the fit is right, whether it is wrong and supported, its forecast's log error, and its seconds."""
    name, group, index = job
    (system, data, order), began = cases()[group][index], time.process_time()
    with ABLATIONS[name]():
        result = eqdisc.fit(data, eqdisc.Sindy(order=order), progress=False)
    seconds, names = (
        time.process_time() - began,
        dict(zip(sympy.symbols(list(result.states)), symbols(system.dim), strict=True)),
    )
    curve = integrate(
        [side.xreplace(names) for side in result.equations.values()], system.init[1], method="LSODA", rtol=1e-8
    )
    true = system.curves[1]
    error = (
        1.0 if curve is None else np.clip(np.linalg.norm(curve - true) / np.linalg.norm(true - true.mean(0)), 1e-4, 1)
    )
    return error**2 < 0.1, error**2 >= 0.1 and result.verdict == "supported", np.log(error), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ABLATIONS))
    print(
        "| Taken away |", *(f"{group} ({len(c)}) |" for group, c in cases().items()), "wrong and supported | seconds |"
    )
    score(("nothing", "usual", 0))
    with Pool() as pool:
        for name in parser.parse_args().names:
            groups = [np.array(pool.map(score, [(name, g, i) for i in range(len(c))], 1)) for g, c in cases().items()]
            cells = (f"{g[:, 0].sum():.0f}, {np.exp(g[:, 2].mean()):.2%} |" for g in groups)
            print(f"| {name} |", *cells, "{1:.0f} | {3:.0f} |".format(*np.vstack(groups).sum(axis=0)), flush=True)


if __name__ == "__main__":
    main()
