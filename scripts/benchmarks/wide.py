"""The default fit on one long or wide record: the terms found, CPU seconds and the process's peak memory."""

import argparse
import resource
import time

import numpy as np
from scipy.integrate import odeint

import eqdisc


def logistic(rows, rng):
    t = np.linspace(0, 10, rows)
    return t, 1 / (1 + 9 * np.exp(-t)) + rng.normal(0, 0.003, rows), {(0, "x0"), (0, "x0**2")}


def lorenz96(dim, rng):
    t = np.arange(2000) * 0.02
    x = odeint(
        lambda x, _: (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8,
        rng.normal(8, 1, dim),
        np.r_[-3, t],
        mxstep=10**5,
    )[1:]
    products = {(k, "*".join(sorted([f"x{(k - 1) % dim}", f"x{(k + j) % dim}"]))) for k in range(dim) for j in (1, -2)}
    return (
        t,
        x + 0.01 * x.std() * rng.normal(size=x.shape),
        products | {(k, term) for k in range(dim) for term in ("1", f"x{k}")},
    )


def kuramoto(dim, rng):
    """Ten runs of oscillators that have three neighbours each, on average."""
    links, t = np.triu(rng.random((dim, dim)) < 3 / dim, 1), np.arange(200) * 0.05
    coupling, pace = (links + links.T) * rng.uniform(0.3, 0.8, (dim, dim)), rng.uniform(-2, 2, dim)
    x = np.array(
        [
            odeint(lambda x, _: pace + (coupling * np.sin(x - x[:, None])).sum(axis=1), x0, t)
            for x0 in rng.uniform(0, 2 * np.pi, (10, dim))
        ]
    )
    sines = {(k, "sin({} - {})".format(*sorted([f"x{k}", f"x{j}"]))) for k, j in np.argwhere(coupling).tolist()}
    return t, x + 0.01 * rng.normal(size=x.shape), sines | {(k, "1") for k in range(dim)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["logistic", "lorenz96", "kuramoto"])
    parser.add_argument("size", type=int, help="rows of the first, states of the others")
    chosen = parser.parse_args()
    t, x, truth = globals()[chosen.system](chosen.size, np.random.default_rng(1))
    eqdisc.fit(eqdisc.Trajectories(np.arange(30), np.exp(-np.arange(30) / 9)))  # loads the compiled code
    began, result = time.perf_counter(), eqdisc.fit(eqdisc.Trajectories(t, x))
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = {(k, str(term)) for k, side in enumerate(result.equations.values()) for term in side.as_coefficients_dict()}
    print(f"{len(truth - found)} missing and {len(found - truth)} extra, of {len(truth)} terms: {result.verdict}")
    print(f"{seconds:.0f} s, {peak:.1f} GB")


if __name__ == "__main__":
    main()
