"""Recovery on the ODEBench protocols: eqdisc beside PySINDy's defaults and its tuned baseline, on the same data.

python scripts/benchmarks/recovery.py [B|A] [--seeds 0 1 2] [--textbook] [--alone] [--out DIR]
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import sympy
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import eqdisc
import odebench
import textbook
from odebench import LEVELS, TIMES


def ours(xs, degree):
    model = eqdisc.Sindy(degree=degree, functions=[]) if degree else eqdisc.Sindy()
    return list(eqdisc.fit(eqdisc.Trajectories(TIMES, xs), model, progress=False).equations.values())


def peers():
    import pysindy

    sys.path.insert(0, str(odebench.data_folder() / "odebench"))
    from pysindy_tuned import as_rhs, tuned

    def defaults(xs, degree):
        model = pysindy.SINDy(feature_library=pysindy.PolynomialLibrary(degree or 2)).fit(xs, t=TIMES[1])
        return as_rhs(model.coefficients(), [name.replace(" ", "*") for name in model.get_feature_names()])

    return {"PySINDy, defaults": defaults, "PySINDy, tuned": lambda xs, degree: tuned(TIMES, xs, degree)}


def measure(method, protocol, system, level, seed):
    xs, start = system.observe(protocol, level, seed), time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            found = method(xs, system.degree if protocol == "B" else None)
    except eqdisc.FitError:
        found = ["0"] * system.dim
    seconds, rhs = time.process_time() - start, [sympy.sympify(side) for side in found]
    if len(rhs) != system.dim or any(side.free_symbols - set(odebench.symbols(system.dim)) for side in rhs):
        rhs = [sympy.Integer(0)] * system.dim  # a hidden state or a switch was added, which counts as a miss
    names = ("exact", "error") if protocol == "B" else ("reconstructs", "generalises")
    scores = system.recovers(rhs) if protocol == "B" else system.predicts(rhs)
    return {"CPU s": seconds, **dict(zip(names, scores, strict=True))}


def summarised(table):
    """Successes as the mean over seeds, the median coefficient error, and the mean time."""
    ways = {"exact": "sum", "reconstructs": "sum", "generalises": "sum", "error": "median", "CPU s": "mean"}
    each = table.groupby(["method", "noise", "seed"], sort=False).agg({k: v for k, v in ways.items() if k in table})
    return each.groupby(["method", "noise"], sort=False).mean()


def draw(summary, path):
    figure = Figure((4 * len(summary.columns), 3.4), layout="constrained")
    titles = {"exact": "Systems with exactly the true terms", "error": "Median coefficient error"}
    for axes, column in zip(figure.subplots(1, len(summary.columns)), summary.columns, strict=True):
        bars = summary[column].unstack("method", sort=False).rename(index="{:.0%}".format)
        bars.plot.bar(ax=axes, rot=0, legend=False, logy=column in ("error", "CPU s"))
        axes.set_title(titles.get(column, "CPU seconds a system" if column == "CPU s" else f"Systems that it {column}"))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", nargs="?", choices="AB", default="B")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--textbook", action="store_true", help="use the textbook models in place of ODEBench")
    parser.add_argument("--alone", action="store_true", help="leave out PySINDy")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    chosen = parser.parse_args()
    protocol, source = chosen.protocol, textbook if chosen.textbook else odebench
    methods, systems, rows = {"eqdisc": ours} | ({} if chosen.alone else peers()), source.systems(protocol), []
    with threadpool_limits(1):
        for method in methods.values():  # compiling and setting up are not timed
            measure(method, protocol, systems[0], 0.01, 0)
        for level in LEVELS[protocol]:
            for seed in chosen.seeds[: None if level else 1]:  # without noise, every seed gives the same data
                for system in systems:
                    case = {"noise": level, "seed": seed, "system": system.id}
                    rows += [
                        {"method": n, **case, **measure(m, protocol, system, level, seed)} for n, m in methods.items()
                    ]
    table, name = pd.DataFrame(rows), f"{source.__name__}_{protocol}"
    summary = summarised(table).sort_index(level="method", sort_remaining=False, key=lambda names: names != "eqdisc")
    print(f"Protocol {protocol}, {len(systems)} systems\n{summary.to_string(float_format='{:.3g}'.format)}")
    chosen.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(chosen.out / f"{name}.csv", index=False)
    draw(summary, chosen.out / f"{name}.png")


if __name__ == "__main__":
    main()
