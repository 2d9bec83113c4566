"""A table of its own for each design of the benchmarks, drawn by SciPy, with the true constants."""

from functools import cache

import numpy as np
import pandas as pd

from designs import DESIGNS


def runs(t, **settings):
    count = len(next(iter(settings.values())))
    return pd.concat(
        [pd.DataFrame({"run": r, "time": t, **{k: v[r] for k, v in settings.items()}}) for r in range(count)],
        ignore_index=True,
    )


T = np.arange(41.0)
ONE = pd.DataFrame({"time": T})
# The times and inputs, the start of each run, and the constants.
CASES = {
    "cloudy_culture": (runs(T[:25], drug=[0, 0.8, 2]), [0.5] * 3, {"r": 0.7, "cap": 6, "kill": 0.15, "clear": 0.2}),
    "daily_sick_notes": (ONE[1:].reset_index(drop=True), [0], {"beta": 0.7, "gamma": 0.3}),
    "faint_residue": (runs(T[:20], applied=[4, 6, 8] * 2), [0] * 6, {"k": 0.25}),
    "late_crowding": (pd.DataFrame({"time": np.arange(80) / 2}), [10], {"r": 0.5, "cap": 80, "lag": 2.7}),
    "lid_comes_off": (ONE, [90], {"k1": 0.02, "k2": 0.09, "room": 18, "t_switch": 14.6}),
    "long_pipe": (ONE.assign(valve=(T % 13 < 6) * 2.0), [1], {"gain": 4, "tau": 5, "lag": 2.3}),
    "sparse_volunteers": (runs([0, 1, 3, 6], given=[5, 10] * 15), [0] * 30, {"ke": 0.3, "bind": 0.02, "spread": 0.4}),
    "tablet_course": (ONE.assign(dose=(T % 9 == 0) * (50 + T)), [0], {"ka": 0.6, "ke": 0.12, "vol": 15}),
    "ten_minute_bakes": (
        runs([0, 10], kelvin=np.arange(340, 420, 5)),
        [1] * 16,
        {"pre": 3e6, "energy": 55e3, "n": 1.4},
    ),
    "triplicate_plates": (pd.DataFrame({"time": np.repeat(T[:12], 3)}), [1], {"r": 0.6, "cap": 10}),
    "uneven_exposures": (ONE.assign(glow_sd=0.02 + 0.5 * (T % 2)), [12], {"k1": 0.05, "k2": 0.02}),
    "wandering_level": (pd.DataFrame({"time": np.arange(600) / 2}), [3], {"pull": 0.7, "usual": 3, "kick": 0.5}),
    "yearly_spawners": (runs(T[:15], unused=[0, 0]).drop(columns="unused"), [0.5, 2], {"fert": 12, "crowd": 0.5}),
}


def table(name, seed=0):
    design, (plan, starts, truth) = DESIGNS[name], CASES[name]
    return design.drawn(plan.assign(**{design.column: 0.0}), starts, truth, seed)


@cache
def fitted(name):
    return DESIGNS[name].fit(table(name))
