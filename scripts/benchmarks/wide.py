"""The default fit on one long or wide record: the terms found, the seconds and the process's peak memory.

With --peer, PySINDy follows. It is given the right kind of library, and the smoothing and the optimiser that get the
most terms right in the first few equations, which takes knowing the truth.
"""

import argparse
import resource
import time
import warnings
from itertools import combinations, product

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


def peer(system, t, x, truth):
    """The terms that PySINDy finds, the seconds of its one fit, and those of its tuning."""
    import pysindy

    runs, names = x.reshape(-1, *x.shape[-2:]), [f"x{k}" for k in range(x.shape[-1])]

    def fitted(window, optimiser, equations):
        method = pysindy.SmoothedFiniteDifference(order=4, smoother_kws={"window_length": window, "polyorder": 3})
        slopes, smooth = map(np.vstack, zip(*((method(run, t), method.smoothed_x_) for run in runs), strict=True))
        if system == "kuramoto":
            pairs = list(combinations(range(len(names)), 2))
            values = np.c_[np.ones(len(smooth)), np.sin(np.diff(smooth[:, pairs])[..., 0])]
            terms = ["1", *("sin({} - {})".format(*sorted([names[i], names[j]])) for i, j in pairs)]
        else:
            library = pysindy.PolynomialLibrary(2).fit(smooth)
            values = np.asarray(library.transform(smooth))
            terms = ["*".join(sorted(term.split())) for term in library.get_feature_names(names)]
        with warnings.catch_warnings(action="ignore"):
            weights = optimiser.fit(values, slopes[:, :equations]).coef_
        return {(k, terms[j]) for k, j in np.argwhere(weights).tolist()}

    optimisers = [pysindy.STLSQ(threshold) for threshold in (0.05, 0.1, 0.2)]
    optimisers += [pysindy.FROLS(max_iter=terms, alpha=0) for terms in (4, 6)]
    began, few = time.perf_counter(), {term for term in truth if term[0] < 4}
    best = min(product((7, 21), optimisers), key=lambda setting: len(fitted(*setting, 4) ^ few))
    tuned, found = time.perf_counter(), fitted(*best, len(names))
    print("PySINDy's best window and optimiser:", *best)
    return found, time.perf_counter() - tuned, tuned - began


def tally(found, truth):
    return f"{len(truth - found)} missing and {len(found - truth)} extra, of {len(truth)} terms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["logistic", "lorenz96", "kuramoto"])
    parser.add_argument("size", type=int, help="rows of the first, states of the others")
    parser.add_argument("--peer", action="store_true", help="for many states")
    chosen = parser.parse_args()
    t, x, truth = globals()[chosen.system](chosen.size, np.random.default_rng(1))
    eqdisc.fit(eqdisc.Trajectories(np.arange(30), np.exp(-np.arange(30) / 9)))  # loads the compiled code
    began, result = time.perf_counter(), eqdisc.fit(eqdisc.Trajectories(t, x))
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = {(k, str(term)) for k, side in enumerate(result.equations.values()) for term in side.as_coefficients_dict()}
    print(f"eqdisc: {tally(found, truth)}, {result.verdict}, in {seconds:.1f} s and {peak:.1f} GB", flush=True)
    if chosen.peer:
        found, seconds, tuning = peer(chosen.system, t, x, truth)
        print(f"PySINDy: {tally(found, truth)}, in {seconds:.1f} s after {tuning:.1f} s of tuning")


if __name__ == "__main__":
    main()
