"""Time to the optimum of a formula: eqdisc beside SciPy's least squares from random starts, with compiled rates.

SciPy fits the logarithms of the constants, from starts that are log-uniform within a factor of 100 of the truth, and
solves by odeint with rates that numba compiled. Its time is that of all its starts over the number that reach the
optimum. eqdisc's is that of its whole fit, with intervals and a verdict. Both are CPU seconds, without compilation.
"""

import argparse
import time
import warnings
from itertools import pairwise

import numpy as np
from numba import njit
from scipy.integrate import odeint
from scipy.optimize import least_squares
from scipy.stats import gmean

from designs import DESIGNS, load


@njit
def culture(x, _, p, drug):
    return np.array([p[0] * x[0] * (1 - x[0] / p[1]) - p[2] * drug * x[0], p[2] * drug * x[0] - p[3] * x[1]])


@njit
def epidemic(x, _, p):
    return np.array([-p[0] * x[0] * x[1] / 900, (p[0] * x[0] / 900 - p[1]) * x[1]])


@njit
def cooling(x, t, p):
    return -(p[0] if t < p[3] else p[1]) * (x - p[2])


@njit
def pipe(x, t, p, times, valve):
    return (p[0] * valve[max(np.searchsorted(times, t - p[2], side="right") - 1, 0)] - x) / p[1]


@njit
def tablets(x, _, p):
    return np.array([-p[0] * x[0], p[0] * x[0] / p[2] - p[1] * x[1]])


@njit
def baking(x, _, p, kelvin):
    return -p[0] * np.exp(-p[1] / (8.314 * kelvin)) * np.maximum(x, 0.0) ** p[2]


def residuals(name, table):
    """The residuals as a function of the constants and then any free starts, and first values for those starts."""
    runs = [
        {k: v.to_numpy(float) for k, v in run.items()} for _, run in table.groupby(table.get("run", 0 * table.time))
    ]
    t, y = runs[0]["time"], runs[0][DESIGNS[name].column]

    def cultures(p):
        curves = (
            odeint(culture, [x0, 0], r["time"], (p, r["drug"][0])).sum(axis=1)
            for r, x0 in zip(runs, p[4:], strict=True)
        )
        return np.concatenate(list(curves)) - table.total.to_numpy()

    def notes(p):
        mean = (-np.diff(odeint(epidemic, [896, 4], np.r_[0, t], (p,))[:, 0])).clip(1e-9)
        return np.sign(y - mean) * np.sqrt(2 * (y * np.log(y.clip(1e-9) / mean) - y + mean).clip(0))

    def doses(p):
        x, plasma = np.zeros(2), np.zeros(len(t))
        for first, last in pairwise([*np.flatnonzero(runs[0]["dose"]), len(t) - 1]):
            curve = odeint(tablets, np.add(x, [runs[0]["dose"][first], 0]), t[first : last + 1], (p,))
            x, plasma[first : last + 1] = curve[-1], curve[:, 1]
        return (plasma - y)[~np.isnan(y)]

    return {
        "cloudy_culture": lambda: (cultures, [r["total"][0] for r in runs]),
        "daily_sick_notes": lambda: (notes, []),
        "lid_comes_off": lambda: (lambda p: odeint(cooling, p[4:], t, (p,))[:, 0] - y, y[:1]),
        "long_pipe": lambda: (lambda p: odeint(pipe, p[3:], t, (p, t, runs[0]["valve"]), hmax=1)[:, 0] - y, y[:1]),
        "tablet_course": lambda: (doses, []),
        "ten_minute_bakes": lambda: (
            lambda p: np.array(
                [odeint(baking, [1.0], r["time"], (p, r["kelvin"][0]))[1, 0] - r["left"][1] for r in runs]
            ),
            [],
        ),
    }[name]()


CASES = ("cloudy_culture", "daily_sick_notes", "lid_comes_off", "long_pipe", "tablet_course", "ten_minute_bakes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=40)
    count, ratios = parser.parse_args().starts, []
    warnings.simplefilter("ignore")
    print("| experiment | eqdisc, s | SciPy's starts that succeed | SciPy, s | ratio |\n" + "|---" * 5 + "|")
    for name in CASES:
        table, _, case = load(name)
        (misses, starts), truth, rng = (
            residuals(name, table),
            list(case["constants"].values()),
            np.random.default_rng(0),
        )

        def cost(guess, misses=misses, starts=starts):
            safe = lambda logs: np.nan_to_num(misses(np.exp(logs)), nan=1e6).clip(-1e6, 1e6)  # noqa: E731
            return least_squares(safe, np.log(np.r_[guess, starts]), diff_step=1e-5, max_nfev=100).cost

        best, _ = cost(truth), DESIGNS[name].fit(table)
        began, _ = time.process_time(), DESIGNS[name].fit(table)
        own, began = time.process_time() - began, time.process_time()
        hits = sum(cost(truth * 100 ** rng.uniform(-1, 1, len(truth))) < 1.01 * best for _ in range(count))
        peer = (time.process_time() - began) / max(hits, 1)
        ratios.append(peer / own)
        print(
            f"| {name} | {own:.2f} | {hits} of {count} | {'over ' * (not hits)}{peer:.2f} | {ratios[-1]:.1f} |",
            flush=True,
        )
    print(f"\nGeometric mean of the ratios: {gmean(ratios):.1f}")


if __name__ == "__main__":
    main()
