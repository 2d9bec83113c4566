"""Measured records, each with the model that suits it and the figure by which published fits are judged.

python scripts/benchmarks/records.py [name ...]
"""

import sys
import time

import numpy as np
import pandas as pd

import eqdisc
from eqdisc import Formula, Sindy
from odebench import data_folder


def read(name, **options):
    return eqdisc.read(data_folder() / "data" / f"{name}.csv", **options)


def rmse(result, data, start):
    """Of one simulation of a whole record."""
    x = result.simulate(start, data.t[0], dict(zip(data.input_names, data.u[0].T, strict=True))).x
    return float(np.sqrt(np.mean((x[:, [result.states.index(name) for name in data.names]] - data.x[0]) ** 2)))


def sse(result):
    """Of every run, simulated from its fitted start."""
    names, total = [name for name in result.states if name in result.data.names], 0.0
    runs = zip(result.data.labels, result.data.t, result.data.select(names, []).x, result.fitted, strict=True)
    for label, t, y, fitted in runs:
        x = result.simulate(fitted[0], t, run=label).x[:, [result.states.index(name) for name in names]]
        total += np.nansum((x - y) ** 2)
    return float(total)


def lynx():
    data = read("lynx_hare")
    result = eqdisc.fit(data, Sindy(functions=[]))
    return result, {"rmse": rmse(result, data, data.x[0][0])}


def pendulum():
    result, later = eqdisc.fit(read("pendulum_identification")), read("pendulum_validation")
    return result, {"rmse": rmse(result, later.select(["angle"], []), later.x[0][0])}


def angle():
    result = eqdisc.fit(read("pendulum_identification", states=["angle"]), Sindy(order=2))
    later = read("pendulum_validation")
    return result, {"rmse": rmse(result, later.select(["angle"], []), later.x[0][0])}


def emps():
    result = eqdisc.fit(read("emps_identification", inputs=["force"]), Sindy(order=2))
    later = read("emps_validation", inputs=["force"])
    t, x = later.t[0], later.x[0][:, 0]
    return result, {"rmse": rmse(result, later, [x[0], (x[1] - x[0]) / (t[1] - t[0])])}


def pinene():
    data = read("alpha_pinene")
    equations = {
        "pinene": "-(k1 + k2)*pinene",
        "dipentene": "k1*pinene",
        "alloocimene": "k2*pinene - (k3 + k4)*alloocimene + k5*dimer",
        "pyronene": "k3*alloocimene",
        "dimer": "k4*alloocimene - k5*dimer",
    }
    result = eqdisc.fit(data, Formula(equations, start={name: name for name in data.names}), noise="equal")
    return result, {"sse": sse(result)}


def pinene_discovered():
    data = read("alpha_pinene")
    result = eqdisc.fit(data, Sindy(conserved=[" + ".join(data.names)]))
    return result, {"sse": sse(result)}


def influenza():
    model = Formula({"S": "-beta*S*in_bed/763", "in_bed": "beta*S*in_bed/763 - gamma*in_bed"}, start={"S": 762})
    result = eqdisc.fit(read("influenza_1978", states=["in_bed"]), model)
    return result, dict(zip(result.constants.name, result.constants.value, strict=True))


def theophylline():
    equations = {"gut": "-ka*gut", "conc": "ka*gut/V - ke*conc"}
    model = Formula(equations, start={"gut": "dose", "conc": 0}, by_run=["ka", "ke", "V"])
    result = eqdisc.fit(read("theophylline"), model)
    return result, {"rmse": np.sqrt(sse(result) / sum(map(len, result.data.t)))}


def gause():
    model = Formula({"paramecium": "paramecium*(a - b*didinium)", "didinium": "didinium*(d*paramecium - c)"})
    result = eqdisc.fit(read("gause_predation"), model, noise="equal")
    return result, {"sse": sse(result)}


def tanks():
    """Torricelli's law, a pump with a dead zone, and overflow from both tanks at 10 V."""
    equations = {
        "upper": "a*pump - b - c*sqrt(upper) - max(upper - 10, 0)/2",
        "level": "d*sqrt(upper) - f*sqrt(level + z) + s*max(upper - 10, 0) - max(level - 10, 0)/2",
    }
    result = eqdisc.fit(read("tanks_identification", inputs=["pump"]), Formula(equations))
    return result, {"rmse": rmse(result, read("tanks_validation", inputs=["pump"]), result.fitted[0][0])}


RECORDS = (lynx, pendulum, angle, emps, pinene, pinene_discovered, influenza, theophylline, gause, tanks)

if __name__ == "__main__":
    lynx()  # compiling is not timed
    for record in (r for r in RECORDS if r.__name__ in sys.argv[1:] or len(sys.argv) == 1):
        start = time.process_time()
        result, figures = record()
        seconds = time.process_time() - start
        print(f"\n{record.__name__}: {result.verdict}, {seconds:.1f} CPU s, {pd.Series(figures).round(4).to_dict()}")
        for state, side in result.equations.items():
            print(f"  {state}' = {side.evalf(4)}")
