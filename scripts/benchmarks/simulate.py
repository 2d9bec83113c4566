"""`result.simulate` beside PySINDy's, on the same equations, and the time of stiff and diverging runs and of reports.

python scripts/benchmarks/simulate.py

PySINDy is given eqdisc's fitted coefficients, and the loosest tolerance at which its solver is as accurate as eqdisc.
"""

import time
import warnings
from itertools import pairwise

import numpy as np
import pysindy
from scipy.integrate import solve_ivp
from scipy.interpolate import interp1d

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import factorise
from eqdisc.report.page import page
from eqdisc.solve.systems import observe

LORENZ = {"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"}
RING = {f"x{i}": f"(x{(i + 1) % 10} - x{(i - 2) % 10})*x{(i - 1) % 10} - x{i} + 8" for i in range(10)}
# Each has its equations, a start and a duration.
SYSTEMS = {
    "Lotka-Volterra": ({"x": "1.1*x - 0.4*x*y", "y": "0.1*x*y - 0.4*y"}, [10, 5], 50),
    "van der Pol": ({"x": "v", "v": "2*(1 - x^2)*v - x"}, [0.5, 0], 30),
    "Lorenz": (LORENZ, [-8, 7, 27], 10),
    "Lorenz 96, 10 states": (RING, np.arange(10) % 7 - 2, 6),
}
ROBERTSON = {"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"}
OREGONATOR = {"x": "77.27*(y + x*(1 - 8.375e-6*x - y))", "y": "(z - (1 + x)*y)/77.27", "z": "0.161*(x - z)"}
STIFF = {
    "Robertson": (ROBERTSON, [1, 0, 0], np.r_[0, np.logspace(-5, 8, 200)]),
    "van der Pol, μ = 1,000": ({"x": "v", "v": "1000*(1 - x^2)*v - x"}, [2, 0], np.linspace(0, 3000, 201)),
    "Oregonator": (OREGONATOR, [1, 2, 3], np.linspace(0, 360, 201)),
}


def timed(work, repeats=3):
    """What `work` returns, and the least CPU time that it takes."""
    times = []
    for _ in range(repeats):
        start, found = time.process_time(), work()
        times.append(time.process_time() - start)
    return found, min(times)


def twin(result):
    """A PySINDy model with the result's equations, and the same as a plain function."""
    data, names = result.data, [*result.states, *result.data.input_names]
    degree = int(max(sum(e for _, e in factorise(term)[1]) for row in result.terms.values() for term in row))
    model = pysindy.SINDy(feature_library=pysindy.PolynomialLibrary(degree))
    with warnings.catch_warnings(action="ignore"):
        model.fit(data.x[0], t=data.t[0], u=data.u[0] if data.input_names else None, feature_names=names)
    places = [factorise(parse(name.replace(" ", "*"), names))[1] for name in model.get_feature_names()]
    weights = np.zeros((len(result.states), len(places)))
    for row, terms in zip(weights, result.terms.values(), strict=True):
        for term, weight in terms.items():
            row[places.index(factorise(term)[1])] = weight
    model.optimizer.coef_, powers = weights, model.feature_library.powers_
    return model, lambda z: weights @ np.prod(z**powers, axis=1)


def compare(name, result, x0, t, u=None):
    model, rates = twin(result)
    between = None if u is None else interp1d(t, u, fill_value="extrapolate")
    exact = [np.array(x0, dtype=float)]

    def side(s, x):
        return rates(x if u is None else np.r_[x, between(s)])

    for span in pairwise(t):
        exact.append(solve_ivp(side, span, exact[-1], "DOP853", rtol=1e-13, atol=1e-13).y[:, -1])

    def error(x):
        return np.abs(x - exact[: len(x)]).max() / np.abs(exact).max()

    ours, our_time = timed(lambda: result.simulate(x0, t, None if u is None else {"u": u}).x)
    for tolerance in 10.0 ** -np.arange(7, 13.5, 0.5):
        options = {"method": "LSODA", "rtol": tolerance, "atol": tolerance / 100}
        if error(solve_ivp(side, t[[0, -1]], exact[0], t_eval=t, **options).y.T) <= error(ours):
            break
    theirs, their_time = timed(lambda: model.simulate(exact[0], t, between, integrator_kws=options), 1)
    print(
        f"| {name} | {1e3 * our_time:.0f} ms | {error(ours):.0e} | {1e3 * their_time:.0f} ms | {error(theirs):.0e} "
        f"| {their_time / our_time:.0f} |",
        flush=True,
    )


def speed():
    print("| System | eqdisc | its error | PySINDy | its error | Ratio of times |\n" + "|---" * 6 + "|")
    model = eqdisc.Sindy(functions=[])
    for name, (equations, x0, duration) in SYSTEMS.items():
        t = np.linspace(0, duration, 1001)
        compare(name, eqdisc.fit(observe(equations, [x0], t, noise=0.01), model), x0, t)
    t = np.linspace(0, 10, 51)
    data = observe({"x": "v", "v": "-x - 0.3*v + sin(1.7*t)"}, [[1, 0]], t, noise=0.01)
    driven = eqdisc.Trajectories(t, data.x, data.names, inputs={"u": np.sin(1.7 * t)}, between="linear")
    compare("spring, interpolated input", eqdisc.fit(driven, eqdisc.Linear()), [1, 0], t, np.sin(1.7 * t))


def long_record(rows=40_000, step=0.1):
    """A driven cubic spring, beside the loop that one would write: RK4 in plain Python, at four steps a sample."""
    rng, t = np.random.default_rng(0), step * np.arange(rows)
    u = np.sin(t[:, None] * rng.uniform(0.1, 2, 9)).sum(axis=1) / 2

    def loop(k, c, b, gain, count=rows, substeps=4):
        def rates(x, v, w):
            return v, -k * x - c * v - b * x**3 + gain * w

        x, v, h, found = 0.0, 0.0, step / substeps, [(0.0, 0.0)]
        for before, after in pairwise(u[:count].tolist()):
            rise = (after - before) / substeps
            for j in range(substeps):
                w = before + j * rise
                x1, v1 = rates(x, v, w)
                x2, v2 = rates(x + h / 2 * x1, v + h / 2 * v1, w + rise / 2)
                x3, v3 = rates(x + h / 2 * x2, v + h / 2 * v2, w + rise / 2)
                x4, v4 = rates(x + h * x3, v + h * v3, w + rise)
                x, v = x + h / 6 * (x1 + 2 * x2 + 2 * x3 + x4), v + h / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
            found.append((x, v))
        return np.array(found)

    y = loop(2, 0.3, 0.5, 1, 2000) + rng.normal(0, 0.003, (2000, 2))
    data = eqdisc.Trajectories(t[:2000], y, ["x", "v"], inputs={"u": u[:2000]}, between="linear")
    result = eqdisc.fit(data, eqdisc.Formula({"x": "v", "v": "-k*x - c*v - b*x^3 + gain*u"}))
    constants = result.constants.set_index("name").value.to_dict()
    exact = loop(**constants, substeps=128)
    ours, our_time = timed(lambda: result.simulate([0, 0], t, {"u": u}).x)
    band_time = timed(lambda: result.simulate([0, 0], t, {"u": u}).band)[1] - our_time
    theirs, their_time = timed(lambda: loop(**constants))
    errors = [np.abs(x - exact).max() / np.abs(exact).max() for x in (ours, theirs)]
    print(f"\n{rows:,} samples: {1e3 * our_time:.0f} ms, error {errors[0]:.0e}; the band {1e3 * band_time:.0f} ms")
    print(f"The loop: {1e3 * their_time:.0f} ms, error {errors[1]:.0e}", flush=True)


def divergence():
    print("\n| Diverging system | Stops at time | CPU time |\n" + "|---" * 3 + "|")
    for name, equations, duration in (
        ("x' = x²", {"x": "x^2"}, 0.8),
        ("x' = x", {"x": "x"}, 2),
        ("x'' = 0.3x' − x³", {"x": "v", "v": "0.3*v - x^3"}, 10),
    ):
        x0 = np.eye(len(equations))[0]
        result = eqdisc.fit(observe(equations, [x0], np.linspace(0, duration, 200), noise=1e-3))
        run, seconds = timed(lambda r=result, x0=x0: r.simulate(x0, np.linspace(0, 1e4, 1001)), 1)
        print(f"| {name} | {run.diverged_at:.3g} | {seconds:.2f} s |", flush=True)


def stiffness():
    print("\n| Stiff system | Fastest rate × duration | CPU time | Error against Radau |\n" + "|---" * 4 + "|")
    for name, (equations, x0, t) in STIFF.items():
        # The constants are given, so the fit only has to make a result of them.
        brief = observe(equations, [x0], np.linspace(0, 1e-3, 20), noise=0)
        result = eqdisc.fit(brief, eqdisc.Formula(equations))
        source = result.source
        side = lambda _, x, f=source: f.rates(f.signature.points(x[None]))[0]  # noqa: E731
        exact = solve_ivp(side, t[[0, -1]], x0, "Radau", t, rtol=1e-11, atol=1e-16).y.T
        rate = np.abs(np.linalg.eigvals(source.jacobian(source.signature.points(exact))[1])).max()
        run, seconds = timed(lambda r=result, x0=x0, t=t: r.simulate(x0, t))
        error = (np.abs(run.x - exact).max(axis=0) / np.abs(exact).max(axis=0)).max()
        print(f"| {name} | {rate * t[-1]:.0e} | {1e3 * seconds:.0f} ms | {error:.0e} |", flush=True)


def reports():
    print("\n| Report on | CPU time | Size |\n" + "|---" * 3 + "|")
    pendulum, polynomial = {"x": "v", "v": "-sin(x)"}, eqdisc.Sindy(degree=2, functions=[])
    stated = {"noise_bound": 0.01, "lipschitz": 1, "curvature": 1}
    for name, equations, starts, t, model, options in (
        ("200 samples", SYSTEMS["Lotka-Volterra"][0], [[10, 5]], np.linspace(0, 30, 200), None, {}),
        ("10 states", RING, [np.arange(10) % 7 - 2], np.linspace(0, 12, 400), polynomial, {}),
        ("289 runs, certified", pendulum, grid(2, 8, half_width=2), np.linspace(0, 1, 21), None, stated),
        ("the same, a network", pendulum, grid(2, 8, half_width=2), np.linspace(0, 1, 21), eqdisc.ReluMLP(), stated),
        ("100,000 samples", LORENZ, [[-8, 7, 27]], np.linspace(0, 200, 100_000), polynomial, {}),
    ):
        result = eqdisc.fit(observe(equations, starts, t, noise=0.01), model, **options)
        html, seconds = timed(lambda r=result: page(r), 1)
        print(f"| {name} | {seconds:.2f} s | {len(html) / 1e6:.1f} MB |", flush=True)


if __name__ == "__main__":
    speed()
    long_record()
    stiffness()
    divergence()
    reports()
