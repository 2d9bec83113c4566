"""Seeded fits whose outcome a change of structure must not move. `python tests/pinned.py` records them anew."""

import json
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, lsim

import eqdisc
from eqdisc import Formula, Linear, ReluMLP, Sindy, Trajectories
from systems import LORENZ, PREDATION, curves, observed

FILE = Path(__file__).with_suffix(".json")
T = np.linspace(0, 15, 150)
SPRING = {"x": "v", "v": "-2*x - 0.9*x**3 - 0.15*v"}
CUBICS = Sindy(degree=3, functions=[])
GRID = np.indices((7, 7)).reshape(2, -1).T * 0.6 - 1.8


def altered(data, change):
    return Trajectories(data.t, [change(x.copy(), np.random.default_rng(1)) for x in data.x], data.names)


def spiked(x, rng):
    x[rng.choice(np.arange(3, len(x) - 3), 4), 0] += 3
    return x


def gapped(x, rng):
    return np.where(rng.random(x.shape) < 0.3, np.nan, x)


def driven(held):
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 2, len(T)) if held else np.sin(1.1 * T) + np.cos(3.7 * T)
    x = lsim((-2.0, 3, 1, 0), u, T, interp=not held)[1] + rng.normal(0, 0.005, len(T))
    return Trajectories(T, x, ["x"], inputs={"u": u})


def predation(noise=0.01, starts=([4, 1], [1.5, 2.5]), t=T, **options):
    return observed(PREDATION, starts, t, noise, **options)


def stiff():
    return observed({"x": "-0.3*x", "y": "500*x - 500*y"}, [[1, 0], [0.5, 2]], np.r_[0, np.geomspace(2e-4, 10, 80)])


def pendulum(t=T[:11]):
    return observed({"x": "y", "y": "-sin(x)"}, GRID, t)


# The data, the model, and any options of `fit`.
CASES = {
    "predation": lambda: (predation(), Sindy()),
    "clean": lambda: (predation(0), Sindy()),
    "noisy": lambda: (predation(0.15), CUBICS),
    "lorenz": lambda: (observed(LORENZ, [[-8, 8, 27]], np.linspace(0, 6, 300), 0.03), CUBICS),
    "long": lambda: (observed(SPRING, [[2, 0]], np.linspace(0, 30, 4000)), CUBICS),
    "saturation": lambda: (observed({"s": "-1.8*s/(0.7 + s)"}, [[8], [3]], T / 2), Sindy()),
    "hill": lambda: (observed({"x": "2/(1 + y**3) - x", "y": "1.5*x - 0.7*y"}, [[0, 0], [3, 3]], T), Sindy()),
    "second order": lambda: (observed(SPRING, [[1.5, 0]], T, states=1), Sindy(order=2)),
    "forced": lambda: (observed({"x": "-0.5*x + 2*sin(2.3*t)"}, [[3], [-1]], T), Sindy(time=True)),
    "stiff": lambda: (stiff(), Sindy()),
    "short": lambda: (predation(0.1, [[4, 1]], np.linspace(0, 18, 19)), Sindy(functions=[])),
    "coarse": lambda: (observed(SPRING, [[2, 0], [0, 1]], np.linspace(0, 20, 30)), CUBICS),
    "outliers": lambda: (altered(predation(), spiked), CUBICS),
    "missing": lambda: (altered(predation(), gapped), CUBICS),
    "floored": lambda: (altered(observed({"x": "-x/2"}, [[3]], T), lambda x, _: x * (x > 0.2)), Sindy()),
    "memory": lambda: (
        altered(predation(0), lambda x, rng: x + lfilter([1], [1, -0.7], rng.normal(0, 0.02, x.shape), axis=0)),
        CUBICS,
    ),
    "bounded": lambda: (altered(predation(0), lambda x, rng: x + rng.uniform(-0.02, 0.02, x.shape)), CUBICS),
    "inexact": lambda: (
        observed({"x": "v", "v": "-9*sin(x) - 0.1*v"}, [[2.5, 0]], np.linspace(0, 20, 600), 1e-4),
        Sindy(degree=1, functions=[]),
    ),
    "short and inexact": lambda: (predation(0.01, [[4, 1]], np.linspace(0, 12, 25)), Sindy(degree=1, functions=[])),
    "held input": lambda: (driven(True), Sindy()),
    "smooth input": lambda: (driven(False), Sindy()),
    "conserved": lambda: (
        observed({"a": "0.2*b - a*b", "b": "a*b - 0.2*b"}, [[2, 0.1], [0.05, 1]], T),
        Sindy(conserved=["a + b"], known={"a": "0.2*b"}),
    ),
    "linear": lambda: (observed({"x": "2*y - x/2", "y": "-2*x - y/2"}, [[1, 0], [0, 2]], T), Linear()),
    "linear in a class": lambda: (observed({"x": "-x"}, [[1], [2]], T / 3), Linear(), {"lipschitz": 0.9}),
    "hidden": lambda: (predation(starts=[[4, 1]], states=1), Formula({"x": "a*x - x*y", "y": "d*x*y - c*y"})),
    "by run": lambda: (
        Trajectories(T, np.vstack([observed({"x": f"-{k}*x"}, [[3]], T).x for k in (0.2, 0.5)]), ["x"]),
        Formula({"x": "-k*x"}, by_run=["k"]),
    ),
    "wrong formula": lambda: (observed({"x": "-0.3*x**2"}, [[4]], T), Formula({"x": "-k*x"})),
    "unweighted": lambda: (predation(0.05), Formula({"x": "a*x - b*x*y", "y": "d*x*y - c*y"}), {"noise": "equal"}),
    "remainder": lambda: (predation(), Formula({"x": "a*x", "y": "-c*y"}, remainder=CUBICS)),
    "adam": lambda: (observed({"x": "-x/2"}, [[1], [3]], T[:30]), Linear(), {"training": eqdisc.Adam(steps=20)}),
    "network": lambda: (pendulum(), ReluMLP()),
    "network of order 2": lambda: (
        Trajectories(T, curves(SPRING, [[1.5, 0], [0, 1]], T)[..., :1].round(2)),
        ReluMLP(order=2),
    ),
}


def outcome(name):
    """The verdict, the terms, and the constants with their errors; for a network, its rates at some of the data."""
    data, model, *options = CASES[name]()
    began = time.process_time()
    result = eqdisc.fit(data, model, progress=False, **dict(*options))
    found = {"verdict": result.verdict, "seconds": round(time.process_time() - began, 3)}
    if not result.equations:
        rates = result.source.rates(result.points[:: len(result.points) // 8])
        return found | {"terms": [], "values": rates.ravel().tolist(), "errors": [0.03 * rates.std()] * rates.size}
    table = result.constants.sort_values(["equation", "name", "run"])
    terms = (table.equation + ": " + table.name).tolist()
    return found | {"terms": terms, "values": table.value.tolist(), "errors": table.error.tolist()}


if __name__ == "__main__":
    outcome("predation"), outcome("network")  # compiling is not timed
    FILE.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(outcome(name))}' for name in CASES) + "\n}\n")
