"""The ODEBench systems (d'Ascoli et al., ICLR 2024), and the two protocols by which fits of them are scored.

A, prediction: train on one start under proportional noise; succeed if R² > 0.9 from that start and from another.
B, recovery: train on both starts of a polynomial system under additive noise; succeed on exactly the true terms.
"""

import json
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import solve_ivp

TIMES = np.linspace(0, 10, 150)
LEVELS = {"A": (0.0, 0.01, 0.05), "B": (0.01, 0.05, 0.1)}


def data_folder():
    if "EQDISC_DATA" not in os.environ:
        raise SystemExit("Set EQDISC_DATA to the folder of evaluation data, which holds odebench/.")
    return Path(os.environ["EQDISC_DATA"])


def symbols(dim):
    return sympy.symbols(f"x0:{dim}")


def integrate(rhs, start, t=TIMES, **options):
    """The curve (time, dim), or None if it fails, leaves 1e8 or takes over 200,000 evaluations."""
    function, calls = sympy.lambdify([symbols(len(rhs))], list(rhs)), iter(range(200_000))

    def rates(_, x):
        value = np.array(function(x), dtype=float)
        if next(calls, None) is None or not np.isfinite(value).all() or np.abs(x).max() >= 1e8:
            raise ArithmeticError
        return value

    try:
        with warnings.catch_warnings(action="ignore"):
            solution = solve_ivp(rates, (t[0], t[-1]), start, t_eval=t, **options)
    except ArithmeticError, TypeError:
        return None
    return solution.y.T if solution.success else None


@dataclass(frozen=True)
class System:
    id: int
    name: str
    rhs: tuple
    init: tuple
    poly_degree: int | None

    @property
    def dim(self):
        return len(self.rhs)

    @property
    def degree(self):
        return max(3, self.poly_degree)

    @cached_property
    def truth(self):
        return [sympy.sympify(text) for text in self.rhs]

    @cached_property
    def curves(self):
        return [integrate(self.truth, start, method="DOP853", rtol=1e-12, atol=1e-14) for start in self.init]

    def rng(self, protocol, level, seed):
        return np.random.default_rng(["AB".index(protocol), self.id, round(level * 1e4), seed])

    def observe(self, protocol, level, seed):
        rng = self.rng(protocol, level, seed)
        if protocol == "A":
            return [x * (1 + level * rng.standard_normal(x.shape)) for x in self.curves[:1]]
        return [x + level * x.std(axis=0) * rng.standard_normal(x.shape) for x in self.curves]

    def predicts(self, rhs):
        """Protocol A: whether the equations reconstruct the first curve, and generalise to the second."""
        passed = []
        for start, x in zip(self.init, self.curves, strict=True):
            curve = integrate(rhs, start, method="LSODA", rtol=1e-10, atol=1e-12)
            passed.append(curve is not None and np.sum((x - curve) ** 2) < 0.1 * np.sum((x - x.mean(axis=0)) ** 2))
        return tuple(map(bool, passed))

    def recovers(self, rhs):
        """Protocol B: whether the equations have exactly the true terms, and their relative coefficient error."""
        true, found = coefficients(self.truth), coefficients(rhs)
        error = np.linalg.norm([true.get(key, 0) - found.get(key, 0) for key in {*true, *found}])
        return true.keys() == found.keys(), float(error / np.linalg.norm(list(true.values())))


def coefficients(rhs):
    """{(equation, term): coefficient}, with products multiplied out."""
    return {
        (k, term): float(value)
        for k, expr in enumerate(rhs)
        for term, value in sympy.expand(expr).as_coefficients_dict().items()
        if value != 0
    }


def systems(protocol):
    listed = json.loads((data_folder() / "odebench" / "odebench.json").read_text())
    found = [System(s["id"], s["name"], tuple(s["rhs"]), tuple(s["init"]), s["poly_degree"]) for s in listed]
    return [s for s in found if protocol == "A" or s.poly_degree is not None]
