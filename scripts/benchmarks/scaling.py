"""Seconds to fit each kind of model to ever more rows: from Python, and with --commands by the command and a sweep."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml
from scipy.integrate import odeint
from scipy.signal import lfilter, lsim

import eqdisc


class Kind(NamedTuple):
    """Without any options for a `formula`, the model is the default one."""

    table: Callable[[np.ndarray, np.random.Generator], dict]
    reading: dict
    formula: dict | None = None


def steps(t, rng):
    return np.repeat(rng.uniform(0, 1, len(t) // 20 + 1), 20)[: len(t)]


def lagging(u, tau):
    kept = np.exp(-1 / tau)
    return lfilter([0, 1 - kept], [1, -kept], u)


def in_runs(t, length):
    return {"run": t // length, "t": t % length}


def driven(t, rng):
    return {"u": (u := steps(t, rng)), "y": 2 * lagging(u, 6) + rng.normal(0, 0.02, len(t))}


def two_tanks(t, rng):
    u = steps(t, rng)
    return {"u": u, "y": 2 + lsim(([1], [9, 1.5, 1]), u, t, interp=False)[1] + rng.normal(0, 0.01, len(t))}


def counted(t, rng):
    return {"u": (u := steps(t, rng)), "y": rng.poisson(10 + 80 * lagging(u, 6))}


def limited(t, rng):
    table = driven(t, rng)
    return table | {"y": ["<0.6" if y < 0.6 else y for y in table["y"]]}


def delayed(t, rng):
    u = steps(t, rng) * (t > 5)
    return {"u": u, "y": 2 * lagging(np.roll(u, 3) * (t > 5), 6) + rng.normal(0, 0.02, len(t))}


def switching(t, rng):
    s = 30 * t / len(t)
    return {"t": s, "y": 20 + 60 * np.exp(-0.03 * s - 0.1 * (s - 12).clip(0)) + rng.normal(0, 0.3, len(t))}


def subjects(t, rng):
    rates = np.repeat(0.2 * rng.lognormal(0, 0.3, len(t) // 10), 10)
    return in_runs(t, 10) | {"y": 10 * np.exp(-rates * (t % 10)) + rng.normal(0, 0.1, len(t))}


def dosed(t, rng):
    doses = (t % 12 == 1) * rng.uniform(50, 150, len(t))
    level = sum(sign * lfilter([1], [1, -np.exp(-rate)], doses) for sign, rate in ((1, 0.15), (-1, 0.9)))
    return {"dose": doses, "y": 0.06 * level + rng.normal(0, 0.1, len(t))}


def wandering(t, rng):
    return {"y": 5 + lfilter([0.4], [1, -0.85], rng.normal(size=len(t))) + rng.normal(0, 0.05, len(t))}


def mapped(t, rng):
    y = [0.3]
    for _ in t[1:]:
        y.append(18 * y[-1] * np.exp(-y[-1]))
    return {"y": y + rng.normal(0, 0.01, len(t))}


def enzyme(t, rng):
    def rates(x, _):
        flux = 2 * x[0] / (0.8 + x[0] + 1.5 * x[1])
        return -flux, flux - 0.1 * x[1]

    starts = rng.uniform([1, 0], [6, 3], (len(t) // 50, 2))
    x = np.vstack([odeint(rates, x0, np.arange(50) / 4) for x0 in starts]) + rng.normal(0, 0.01, (len(t), 2))
    return {"run": t // 50, "t": t % 50 / 4, "s": x[:, 0], "p": x[:, 1]}


HELD, FIRST = {"inputs": ["u"], "between": "hold"}, {"equations": {"y": "(gain*u + base - y)/tau"}}
KINDS = {
    "hidden state, written": Kind(
        two_tanks, HELD, {"equations": {"x": "v", "v": "k*(u - x) - c*v"}, "measured": {"y": "x + offset"}}
    ),
    "counts": Kind(counted, HELD | {"counts": ["y"]}, FIRST),
    "detection limit": Kind(limited, HELD, FIRST),
    "dead time, written": Kind(delayed, HELD, {"equations": {"y": "(gain*u(t - lag) - y)/tau"}}),
    "switch": Kind(switching, {}, {"equations": {"y": "-(k + dk*step(t - moment))*(y - room)"}}),
    "subjects": Kind(subjects, {}, {"equations": {"y": "-k*y"}, "varies": ["k"]}),
    "doses": Kind(
        dosed,
        {"doses": ["dose"]},
        {"equations": {"gut": "-ka*gut", "y": "ka*gut/vol - ke*y"}, "jumps": {"gut": "dose"}, "start": {"gut": 0}},
    ),
    "process noise": Kind(wandering, {}, {"equations": {"y": "pull*(usual - y)"}, "process_noise": True}),
    "map": Kind(mapped, {}, {"equations": {"y": "r*y*exp(-k*y)"}, "discrete": True}),
    "hidden state, found": Kind(two_tanks, HELD),
    "dead time, found": Kind(delayed, HELD),
    "composed law": Kind(enzyme, {}),
}


def timed(work, *arguments, **options):
    began, found = time.perf_counter(), work(*arguments, **options)
    return time.perf_counter() - began, found


def seconds_of_command(kind, folder, *words):
    defaults = ["fit", *[{"override model": "formula"}] * bool(kind.formula), "_self_"]
    config = {"defaults": defaults, "data": {"files": ["data.csv"], **kind.reading}, "model": kind.formula or {}}
    (folder / "kind.yaml").write_text(yaml.safe_dump(config))
    line = [sys.executable, "-m", "eqdisc", "fit", "--config-dir", ".", "--config-name", "kind", *words]
    return timed(subprocess.run, line, cwd=folder, check=True, capture_output=True)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(KINDS))
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3000, 30_000])
    parser.add_argument("--commands", action="store_true", help="at the second size; the sweep is of four seeds")
    chosen = parser.parse_args()
    headers = [f"{rows:,} rows" for rows in chosen.rows] + ["Worst ratio"] + ["Command", "Sweep"] * chosen.commands
    print("| Model |", " | ".join(headers), "|\n" + "|---" * (1 + len(headers)) + "|")
    for name in chosen.names:
        kind, seconds, others = KINDS[name], [], []
        for rows in (chosen.rows[0], *chosen.rows):  # the first fit loads the compiled code
            with tempfile.TemporaryDirectory() as place:
                t, folder = np.arange(rows), Path(place)
                pd.DataFrame({"t": t} | kind.table(t, np.random.default_rng(0))).to_csv(
                    folder / "data.csv", index=False
                )
                data, model = (
                    eqdisc.read(folder / "data.csv", **kind.reading),
                    kind.formula and eqdisc.Formula(**kind.formula),
                )
                seconds.append(timed(eqdisc.fit, data, model, progress=False)[0])
                if chosen.commands and len(seconds) == 3:
                    others = [seconds_of_command(kind, folder, *words) for words in ([], ["-m", "seed=0,1,2,3"])]
        worst = f"×{np.max(np.divide(seconds[2:], seconds[1:-1])):.1f}"
        print(
            f"| {name} |",
            *(f"{s:.2g} |" for s in seconds[1:]),
            f"{worst} |",
            *(f"{s:.1f} |" for s in others),
            flush=True,
        )


if __name__ == "__main__":
    main()
