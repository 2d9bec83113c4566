"""Operon on the slopes of smoothing splines. It reads a job as JSON, and prints the right-hand sides.

It runs apart from `rate_laws.py`, since pyoperon has no build for the Python that eqdisc needs.
"""

import json
import re
import sys

import numpy as np
from pyoperon.sklearn import SymbolicRegressor
from scipy.interpolate import make_smoothing_spline

job = json.load(sys.stdin)
t, runs = np.array(job["t"]), np.array(job["runs"])
clock = np.arange(len(t), dtype=float)
splines = [[make_smoothing_spline(clock, y) for y in run.T] for run in runs]
x, slopes = (np.vstack([np.column_stack([s(clock[2:-2], order) for s in run]) for run in splines]) for order in (0, 1))
slopes, sizes, sides = slopes / (t[1] - t[0]), x.std(axis=0), []
for slope in slopes.T:
    size = slope.std() + abs(slope.mean())
    search = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,sin,cos,tanh,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        model_selection_criterion="bayesian_information_criterion",
        uncertainty=[0.03],
        optimizer_iterations=5,
        population_size=300,
        max_length=30,
        generations=10**6,
        max_evaluations=10**9,
        max_time=max(round(job["seconds"] / len(sizes)), 1),
        n_threads=1,
        random_state=0,
    ).fit(np.asfortranarray(x / sizes), slope / size)
    text = search.get_model_string(search.model_, 10).replace("^", "**")
    sides.append(
        f"{size} * " + re.sub(r"X(\d+)", lambda m: f"(x{int(m[1]) - 1} / {sizes[int(m[1]) - 1]})", f"({text})")
    )
print(json.dumps(sides))
