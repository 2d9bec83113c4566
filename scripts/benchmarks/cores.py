"""Clock seconds of some long fits on one core and on two, and whether their results are the same. Leave both idle."""

import json
import time

import numpy as np
from threadpoolctl import threadpool_limits

import eqdisc
import wide
from defaults import FOLDER
from eqdisc.solve.systems import observe


def record(name):
    found = next(one for one in json.loads((FOLDER / "records.json").read_text()) if one["name"] == name)
    return [eqdisc.read(FOLDER / found["fit"], window=(None, found["split"]), inputs=found["inputs"])]


def springs(runs, *model):
    starts = np.random.default_rng(0).uniform(0.5, 1.5, (runs, 2))
    return observe({"x": "v", "v": "-x - 0.3*x^3"}, starts, 0.05 * np.arange(200), noise=0.01), *model


def generated(system, size):
    return [eqdisc.Trajectories(*system(size, np.random.default_rng(1))[:2])]


CASES = {
    "Lorenz-96, 10 states": lambda: generated(wide.lorenz96, 10),
    "Lorenz-96, 40 states": lambda: generated(wide.lorenz96, 40),
    "A spring, 100,000 rows": lambda: springs(500),
    "The same, a network": lambda: springs(500, eqdisc.ReluMLP()),
    "Logistic growth, 300,000 rows": lambda: generated(wide.logistic, 300_000),
    "Boehm (PEtab)": lambda: eqdisc.read_petab(next(FOLDER.parent.glob("petab/problems/Boehm*/*.yaml"))),
    **{name: lambda name=name: record(name) for name in ("silverbox", "battery", "ced")},
}


def main():
    print("| Fit | One core | Two | Gain | Same constants |\n" + "|---" * 5 + "|")
    eqdisc.fit(*record("gas_furnace"))
    for name, case in CASES.items():
        arguments, seconds, constants = case(), [], []
        eqdisc.fit(*arguments, max_time=0)  # loads the compiled code
        for cores in (1, 2):
            with threadpool_limits(cores):
                began = time.perf_counter()
                constants.append(eqdisc.fit(*arguments, progress=False).source.parameters)
                seconds.append(time.perf_counter() - began)
        same = "yes" if np.array_equal(*constants) else "no"
        print(f"| {name} | {seconds[0]:.1f} | {seconds[1]:.1f} | {seconds[0] / seconds[1]:.2f} | {same} |", flush=True)


if __name__ == "__main__":
    main()
