"""Recovery beyond the protocols: other kinds of noise, clean data, other units, heavy noise and large records.

python scripts/benchmarks/robustness.py [noise] [limit] [units] [lorenz] [size] [lookalikes]
"""

import resource
import sys
import time

import numpy as np
import sympy
from scipy.integrate import odeint
from scipy.optimize import least_squares
from scipy.signal import lfilter

import eqdisc
from odebench import LEVELS, TIMES, System, coefficients, integrate, symbols, systems

SEEDS = (0, 1, 2)
LORENZ = ("10*x1 - 10*x0", "28*x0 - x0*x2 - x1", "x0*x1 - 8/3*x2")


def fitted(t, xs, degree):
    """The equations, and the CPU seconds."""
    start, model = time.process_time(), eqdisc.Sindy(degree=degree, functions=[])
    equations = eqdisc.fit(eqdisc.Trajectories(t, xs), model, progress=False).equations
    return list(equations.values()), time.process_time() - start


def noisy(kind, x, rng):
    white, spread = 0.05 * rng.standard_normal(x.shape), x.std(axis=0)
    if kind == "correlated (0.7)":
        white[1:] *= np.sqrt(1 - 0.7**2)
        white = lfilter([1], [1, -0.7], white, axis=0)
    if kind == "2% outliers":
        white += (rng.random(x.shape) < 0.02) * rng.choice([-1, 1], x.shape) * rng.uniform(1, 4, x.shape)
    sizes = {"none": 0, "proportional": x, "by state": spread * [2, 0.2, 1, 0.5][: x.shape[1]]}
    return x + white * sizes.get(kind, spread)


def noise():
    for kind in ("additive", "proportional", "by state", "correlated (0.7)", "2% outliers", "none"):
        rows = []
        for seed in SEEDS[: 1 if kind == "none" else None]:
            for system in systems("B"):
                rng = system.rng("B", 0.05, seed)
                rhs, seconds = fitted(TIMES, [noisy(kind, x, rng) for x in system.curves], system.degree)
                rows.append((*system.recovers(rhs), seconds))
        exact, error, seconds = np.transpose(rows)
        print(f"{kind}: {37 * exact.mean():.1f} of 37 exact, error {np.median(error):.2g}, {seconds.mean():.3f} s")


def oracle_error(system, xs):
    """The coefficient error of SciPy's least squares on the true terms, from the true values, told the noise."""
    true = coefficients(system.truth)
    weights, start = sympy.symbols(f"w:{len(true)}"), np.array(list(true.values()))
    sides = [sum(w * term for w, (j, term) in zip(weights, true, strict=True) if j == k) for k in range(system.dim)]
    rates = sympy.lambdify([symbols(system.dim), sympy.Symbol("t"), weights], sides)

    def residuals(p):
        runs = zip(p[len(true) :].reshape(len(xs), -1), xs, system.curves, strict=True)
        options = {"args": (start * p[: len(true)],), "rtol": 1e-10, "atol": 1e-12, "mxstep": 5000}
        return np.ravel([(odeint(rates, x0, TIMES, **options) - y) / x.std(axis=0) for x0, y, x in runs])

    best = least_squares(residuals, np.r_[np.ones(len(true)), *system.init], x_scale="jac", max_nfev=8).x
    return np.linalg.norm(start * (best[: len(true)] - 1)) / np.linalg.norm(start)


def limit():
    for level in LEVELS["B"]:
        errors = []
        for seed in SEEDS:
            for system in systems("B"):
                xs = system.observe("B", level, seed)
                errors.append((system.recovers(fitted(TIMES, xs, system.degree)[0])[1], oracle_error(system, xs)))
        ours, best = np.median(errors, axis=0)
        print(f"noise {level}: median error {ours:.3g}, on the true terms {best:.3g}, ratio {ours / best:.2f}")


def units():
    same = 0
    for system in systems("B"):
        xs, factors = system.observe("B", 0.05, 0), 10.0 ** system.rng("B", 0, 0).choice([-6, 6], system.dim + 1)
        scaled = fitted(TIMES * factors[0], [x * factors[1:] for x in xs], system.degree)[0]
        same += coefficients(scaled).keys() == coefficients(fitted(TIMES, xs, system.degree)[0]).keys()
    print(f"time and states times 1e±6: the same terms in {same} of 37")


def trajectory(rhs, start, samples):
    system, t = System(0, "", rhs, (), 2), 0.01 * np.arange(samples)
    rates = sympy.lambdify([symbols(len(rhs)), sympy.Symbol("t")], system.truth)
    return system, t, odeint(rates, start, t, rtol=1e-11, atol=1e-11)


def lorenz():
    system, t, x = trajectory(LORENZ, [-8, 8, 27], 1001)
    for level in (0.2, 0.3, 0.4):
        fits = [fitted(t, x + level * x.std() * np.random.default_rng(k).normal(size=x.shape), 2) for k in range(20)]
        exact = np.mean([system.recovers(rhs)[0] for rhs, _ in fits])
        print(f"Lorenz at {level:.0%} noise: {exact:.0%} exact, at most {max(seconds for _, seconds in fits):.2f} s")


def size():
    ring, rng = (
        tuple(f"(x{(i + 1) % 10} - x{(i - 2) % 10})*x{(i - 1) % 10} - x{i} + 8" for i in range(10)),
        np.random.default_rng(0),
    )
    for name, case in (("Lorenz", (LORENZ, [-8, 8, 27], 100_000)), ("Lorenz-96", (ring, rng.normal(2, 3, 10), 2000))):
        system, t, x = trajectory(*case)
        rhs, seconds = fitted(t, x + 0.01 * x.std(axis=0) * rng.normal(size=x.shape), 2)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{name}, {len(t):,} samples: exact {system.recovers(rhs)[0]}, {seconds:.1f} s, peak {peak:.1f} GB so far"
        )


def lookalikes():
    """Records like the measured lynx and hare, and like the measured pendulum, with other constants."""
    exact, t = 0, np.arange(21.0)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        a, b, c, d = [0.55, 0.028, 0.8, 0.024] * rng.uniform(0.7, 1.4, 4)
        system = System(0, "", (f"{a}*x0 - {b}*x0*x1", f"{d}*x0*x1 - {c}*x1"), (), 2)
        x = integrate(system.truth, [c / d, a / b / 4], t, rtol=1e-9)
        exact += system.recovers(fitted(t, x * rng.lognormal(0, 0.2, x.shape), None)[0])[0]
    print(f"21 counts of predator and prey with 20% noise: the four true terms in {exact} of 40")
    for seed in range(4):
        rng = np.random.default_rng(seed)
        pull, drag, dry, lag = [40, 0.004, 0.15, 0.001] * rng.uniform(0.5, 2, 4)
        rhs = ("x1", f"{pull}*sin(x0) - {drag}*x1*Abs(x1) - {dry}*tanh(50*x1)")
        _, t, x = trajectory(rhs, [rng.uniform(1, 2), 0], 3000)
        x[:, 1] += lag * np.gradient(x[:, 1], t) + lfilter([1], [1, -0.8], rng.normal(0, 0.003, len(t)))
        x[:, 0] = np.round(x[:, 0] / 3e-4) * 3e-4
        found = coefficients(eqdisc.fit(eqdisc.Trajectories(t, x), progress=False).equations.values())
        error = found.get((1, sympy.sympify("sin(x0)")), 0) / pull - 1
        print(f"a pendulum with lagging, filtered sensors: {len(found)} terms, sin(angle) off by {error:.2%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (noise, limit, units, lorenz, size, lookalikes)}
    fitted(TIMES, systems("B")[0].curves, 3)  # compiling is not timed
    for name in sys.argv[1:] or parts:
        parts[name]()
