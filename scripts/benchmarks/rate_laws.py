"""Published systems that are not polynomial, from `rate_laws/` in EQDISC_DATA, which also has the protocol.

With --operon PYTHON, Operon gets the same data and CPU time, in that interpreter.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sympy

import eqdisc
from odebench import data_folder

sys.path.append(str(data_folder() / "rate_laws"))
import protocol


def operon(python, t, runs, seconds):
    job = json.dumps({"t": t.tolist(), "runs": runs.tolist(), "seconds": seconds})
    script = Path(__file__).with_name("operon_peer.py")
    return json.loads(subprocess.run([python, script], input=job, capture_output=True, text=True, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", type=int, nargs="*", help="by default all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--operon", metavar="PYTHON")
    chosen, rows = parser.parse_args(), []
    eqdisc.fit(eqdisc.Trajectories(np.arange(30), np.exp(-np.arange(30) / 9)))  # loads the compiled code
    for seed in chosen.seeds:
        for system in (s for s in protocol.systems() if s["id"] in (chosen.ids or [s["id"]])):
            (t, runs, score), began = protocol.case(system, seed), time.process_time()
            result = eqdisc.fit(eqdisc.Trajectories(t, runs, [f"x{k}" for k in range(system["dim"])]), progress=False)
            row = {
                "seed": seed,
                "system": system["id"],
                "seconds": time.process_time() - began,
                "verdict": result.verdict,
            }
            with np.errstate(all="ignore"):
                row["right"] = len(result.states) == system["dim"] and score(list(result.equations.values()))[0]
                if chosen.operon:
                    row["Operon right"] = score(operon(chosen.operon, t, runs, row["seconds"]))[0]
            print(row, {state: sympy.N(side, 3) for state, side in result.equations.items()}, flush=True)
            rows.append(row | {"wrong and supported": not row["right"] and result.verdict == "supported"})
    table = pd.DataFrame(rows)
    print(table.drop(columns=["system", "seconds", "verdict"]).groupby("seed").sum())
    print(f"CPU seconds: median {table.seconds.median():.1f}, most {table.seconds.max():.1f}")


if __name__ == "__main__":
    main()
