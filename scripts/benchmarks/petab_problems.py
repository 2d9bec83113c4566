"""The PEtab problems of `petab/problems/` in EQDISC_DATA, fitted without their nominal values.

With --peer, libRoadRunner and SciPy's least squares run beside it from random starts, for the problems that they can
take as they are written here: one condition, and no pre-equilibration.
"""

import argparse
import time
import warnings

import numpy as np
import roadrunner
import sympy
from lightning import Callback
from scipy.optimize import least_squares

import eqdisc
from eqdisc.exchange.petab_tables import Tables
from odebench import data_folder

OPTIMA = {
    "Perelson": 222.28,
    "Crauste": 190.96,
    "Rahman": 21.15,
    "Boehm": 138.22,
    "Elowitz": -63.20,
    "Bruno": -46.69,
    "Brannmark": 141.89,
}
NEAR, PATIENCE = 0.5, 120


class Clock(Callback):
    """Notes when the best cost so far first came near the optimum."""

    def __init__(self, optimum):
        self.optimum, self.began, self.reached = optimum, time.process_time(), np.inf

    def on_train_batch_end(self, trainer, module, *_):
        if (module.state.memo["optima"][:, 0] < self.optimum + NEAR).any():
            self.reached = min(self.reached, time.process_time() - self.began)


def peer(path, optimum, seed):
    """CPU seconds until a start reaches the optimum."""
    tables, (data, model) = Tables.read(path), eqdisc.read_petab(path)
    if len(data) > 1:
        return np.nan
    roadrunner.Logger.disableLogging()
    runner, names, (t, rows) = (
        roadrunner.RoadRunner(str(tables.model)),
        list(model.bounds),
        np.unique(data.t[0], return_inverse=True),
    )
    species, own = runner.model.getFloatingSpeciesIds(), [n for n in names if n in runner.model.getGlobalParameterIds()]
    runner.timeCourseSelections = [f"[{name}]" for name in species]
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-8, 1e-10
    symbols = {name: sympy.Symbol(name) for name in (*species, *names)} | {
        f"u{k}": sympy.Symbol(f"u{k}") for k in range(len(data.input_names))
    }

    def compiled(texts):
        for k, name in enumerate(data.input_names):
            texts = [text.replace(f"`{name}`", f"u{k}") for text in texts]
        return sympy.lambdify(list(symbols.values()), [sympy.sympify(text, symbols) for text in texts])

    starts, outputs = (
        compiled([model.start[name] for name in species]),
        compiled([*model.measured.values(), *model.noise.values()]),
    )
    y, seen, logs = data.x[0], ~np.isnan(data.x[0]), np.isin(data.names, data.lognormal)
    constant = seen.sum() * (np.log(2 * np.pi) / 2 - 25) + np.nansum(np.log(y[:, logs]))

    def residuals(scaled):
        values = dict(zip(names, np.exp(scaled), strict=True))
        try:
            runner.reset()
            for name in own:
                runner[name] = values[name]
            runner.model.setFloatingSpeciesConcentrations(
                np.array(starts(*np.zeros(len(species)), *values.values(), *data.u[0][0]), dtype=float)
            )
            x = np.array(runner.simulate(times=t))[rows]
        except RuntimeError:
            return np.full(2 * seen.sum(), 1e30)
        predicted, noise = np.split(
            np.column_stack(np.broadcast_arrays(*outputs(*x.T, *values.values(), *data.u[0].T))), 2, axis=1
        )
        gaps = np.where(logs, np.log(y / predicted), y - predicted)
        return np.nan_to_num(np.r_[(gaps / noise)[seen], np.sqrt(2 * np.log(noise[seen]) + 50)], nan=1e30).clip(
            -1e30, 1e30
        )

    bounds, rng, began = np.log(list(model.bounds.values())).T, np.random.default_rng(seed), time.process_time()
    while time.process_time() - began < PATIENCE:
        with warnings.catch_warnings(action="ignore"):
            found = least_squares(residuals, rng.uniform(*bounds), bounds=bounds, diff_step=1e-5, max_nfev=300)
        if found.cost + constant < optimum + NEAR:
            return time.process_time() - began
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OPTIMA))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer", action="store_true")
    chosen, folder = parser.parse_args(), data_folder() / "petab/problems"
    eqdisc.fit(*eqdisc.read_petab(next(folder.glob("Rahman*/*.yaml")), nominal=True))  # loads the compiled code
    print(
        "| problem | over the optimum | first there, s | whole fit, s | verdict | the peer first there, s |\n"
        + "|---" * 6
        + "|"
    )
    for name in chosen.names:
        path, clock = next(folder.glob(f"{name}*/*.yaml")), Clock(OPTIMA.get(name, 0))
        result = eqdisc.fit(*eqdisc.read_petab(path), seed=chosen.seed, callbacks=[clock], progress=False)
        seconds, gap = time.process_time() - clock.began, -result.log_likelihood - clock.optimum
        theirs = peer(path, clock.optimum, chosen.seed) if chosen.peer else np.nan
        print(
            f"| {name} | {gap:.2f} | {clock.reached:.1f} | {seconds:.1f} | {result.verdict} | {theirs:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
