"""The default network beside a plain torchdiffeq loop, on fields that one hidden layer does not suit.

The systems, their data and the loop are those of `networks/suite.py` in EQDISC_DATA. Times are CPU seconds on one core.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import torch
from scipy.stats import gmean

import eqdisc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the starts and the noise")
    parser.add_argument("--cases", nargs="+", metavar="NAME:DESIGN", help="by default all")
    arguments = parser.parse_args()
    sys.path.append(str(Path(os.environ["EQDISC_DATA"]) / "networks"))
    import suite

    torch.set_num_threads(1)
    cases, ratios = [case.split(":") for case in arguments.cases or ()] or suite.CASES, []
    eqdisc.fit(eqdisc.Trajectories(*suite.make(suite.SYSTEMS["van_der_pol"], "short")[:2]), eqdisc.ReluMLP())  # warm-up
    print("| field | runs | eqdisc | CPU s | verdict | loop, in 20 s | ratio |\n" + "|---" * 7 + "|")
    for name, design in cases:
        t, runs, error = suite.make(suite.SYSTEMS[name], design, arguments.seed)
        began = time.process_time()
        result = eqdisc.fit(eqdisc.Trajectories(t, runs), eqdisc.ReluMLP(), progress=False)
        seconds = time.process_time() - began
        own, loop = error(suite.as_function(result.field)), error(suite.plain_loop(t, runs))
        ratios.append(own / loop)
        cells = name, design, f"{own:.2%}", f"{seconds:.1f}", result.verdict, f"{loop:.2%}", f"{own / loop:.2f}"
        print("|", " | ".join(cells), "|", flush=True)
    print(f"\nRatio of the errors: geometric mean {gmean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
