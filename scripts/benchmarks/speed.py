"""Seconds and peak memory of every feature, through Python and the command, at three sizes. It needs Linux.

A Python call is timed in a process that has already made it on a small input; its memory includes that process's
own, which the row "nothing" shows. A command is timed from start to end. To compare one core with two, run this under
`taskset -c 0` too. On a busy machine, --cpu counts processor time instead of the clock's.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

SPRING = {"x": "v", "v": "-x - 0.3*x^3"}
FORMULA = {"x": "v", "v": "-k*x - c*x^3"}
NOISE, LIPSCHITZ, STEP, RUN = 0.01, 8.0, 0.05, 200
FIRST = "fit sindy, first after installing"


def commands(rows):
    equations = " ".join(f"--equation '{state}={side}'" for state, side in FORMULA.items())
    return {
        "--help": "--help",
        "a mistyped path": "fit nowhere.csv",
        **{f"fit {model}": f"fit data.csv model={model}" for model in ("sindy", "linear", "relu_mlp")},
        FIRST: "fit data.csv",
        "fit formula": f"fit data.csv {equations}",
        "fit sindy, certified": f"fit data.csv lipschitz={LIPSCHITZ} noise_bound={1.01 * NOISE}",
        "simulate": f"simulate run --start x=1,v=0 --until {rows * STEP} --samples {rows}",
        "plan, from a class": f"plan --lipschitz 1 --offset 0 --region x=-1:1,v=-1:1 --accuracy {rows**-0.5}",
        "plan, from a run": "plan run",
    }


def calls(rows, one_run):
    """Write data.csv and its fit, and return each feature as a function."""
    import numpy as np

    import eqdisc
    from eqdisc.data.tables.writing import write_csv
    from eqdisc.fitting import fit
    from eqdisc.report.page import page
    from eqdisc.solve.systems import observe

    runs = 1 if one_run else max(rows // RUN, 1)
    starts = np.random.default_rng(0).uniform(0.5, 1.5, size=(runs, 2))
    made, other = (observe(SPRING, starts, STEP * np.arange(rows // runs), noise=NOISE, seed=seed) for seed in (0, 1))
    table = [[r, t, *x] for r in range(runs) for t, x in zip(made.t[r].tolist(), made.x[r].tolist(), strict=True)]
    write_csv("data.csv", ["run", "t", *SPRING], table)
    data = eqdisc.read("data.csv")
    in_a_fork(lambda: fit(data).save("run"))
    result, plane = eqdisc.load("run"), eqdisc.theory.LipschitzClass(1, 0, d=2)
    points = np.random.default_rng(1).uniform(-1, 1, size=(rows, 2))
    models = {"sindy": eqdisc.Sindy(), "linear": eqdisc.Linear(), "relu_mlp": eqdisc.ReluMLP()}
    models["formula"] = eqdisc.Formula(FORMULA)
    return {
        "nothing": lambda: None,
        "read": lambda: eqdisc.read("data.csv"),
        **{f"fit {name}": lambda model=model: fit(data, model) for name, model in models.items()},
        "simulate": lambda: result.simulate([1, 0], STEP * np.arange(rows)),
        "distance": lambda: eqdisc.hausdorff(np.array(made.x), np.array(other.x)),
        "certify": lambda: eqdisc.certify(data, result, noise_bound=NOISE, lipschitz=LIPSCHITZ).bounds(points),
        "plan, from a class": lambda: eqdisc.theory.plan(plane, [(-1, 1)] * 2, rows**-0.5).best.points(),
        "plan, from a run": lambda: result.next_starts(5),
        "report": lambda: page(result),
        "save": lambda: result.save("saved"),
        "load": lambda: eqdisc.load("run"),
    }


def measure_calls(rows, one_run, clock):
    """Each feature runs only in a fork, for a peak of its own, and because OpenMP hangs in forks of its users."""

    def timed(name):
        with chdir("small"):
            small[name]()
        began = clock()
        full[name]()
        return clock() - began

    Path("small").mkdir()
    with chdir("small"):
        small = calls(RUN // 2, one_run)
    full = calls(rows, one_run)
    Path("calls.json").write_text(json.dumps({name: in_a_fork(timed, name) for name in full}))


def in_a_fork(function, *arguments):
    """The number that `function` returns, or NaN if it fails or returns none, and its peak megabytes."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, str(float(function(*arguments) or "nan")).encode())
        except Exception as error:
            print("Failed:", *arguments, repr(error), file=sys.stderr)
        os._exit(0)
    os.close(writer)
    peak = os.wait4(child, 0)[2].ru_maxrss
    with os.fdopen(reader) as pipe:
        return float(pipe.read() or "nan"), peak / 1024


def measure_command(line, folder, *, first, cpu):
    environment = os.environ | ({"NUMBA_CACHE_DIR": f"{folder}/kernels"} if first else {})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "eqdisc", *shlex.split(line)], cwd=folder, env=environment, **quiet)
    said = child.stderr.read().decode()
    _, status, usage = os.wait4(child.pid, 0)
    if bool(status) != ("nowhere" in line):
        sys.exit(f"`eqdisc {line}` ended with status {os.waitstatus_to_exitcode(status)}:\n{said}")
    return usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - began, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 2_000, 20_000])
    parser.add_argument("--one-run", action="store_true", help=f"one long record, not runs of {RUN} samples")
    parser.add_argument("--cpu", action="store_true", help="processor time, summed over the cores")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return measure_calls(options.rows[0], options.one_run, time.process_time if options.cpu else time.perf_counter)

    # This process stays small, because a child's peak starts from its parent's.
    table = {}
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            worker = [sys.executable, Path(__file__).resolve(), "--worker", f"--rows={rows}"]
            subprocess.run(worker + ["--one-run"] * options.one_run + ["--cpu"] * options.cpu, cwd=folder, check=True)
            for name, cell in json.loads(Path(folder, "calls.json").read_text()).items():
                table.setdefault(("Python", name), []).append(cell)
            for name, line in commands(rows).items():
                cell = measure_command(line, folder, first=name == FIRST, cpu=options.cpu)
                table.setdefault(("command", name), []).append(cell)

    print("| Through | Feature |", *(f"{rows:,} rows |" for rows in options.rows), "Time, last step |")
    print("|---" * (len(options.rows) + 3) + "|")
    for (way, name), cells in table.items():
        growth = f"×{cells[-1][0] / cells[-2][0]:.1f}" if len(cells) > 1 and name != "nothing" else ""
        print(f"| {way} | {name} |", *(f"{seconds:.3f} s, {peak:,.0f} MB |" for seconds, peak in cells), f"{growth} |")
    return None


if __name__ == "__main__":
    main()
