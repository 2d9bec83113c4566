"""Each experiment of `designs`: its errors as shares of its tolerances, and how often its intervals hold the truth."""

import argparse
import time

import numpy as np

from designs import DESIGNS, constants, load, shares_of_tolerance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=DESIGNS, choices=DESIGNS)
    parser.add_argument("--draws", type=int, default=100)
    arguments = parser.parse_args()
    print(
        "| experiment | CPU s | verdict | constants | forecast | intervals that hold the truth | supported |\n"
        + "|---" * 7
        + "|"
    )
    for name in arguments.cases:
        design, (table, truth, case) = DESIGNS[name], load(name)
        design.fit(table)  # loads the compiled code
        began, result = time.process_time(), design.fit(table)
        seconds, shares = time.process_time() - began, shares_of_tolerance(result, truth, case)
        starts, true = [x[0, 0] for x in result.fitted], case["constants"]
        held, supported = [], []
        for seed in range(arguments.draws):
            again = design.fit(design.drawn(table, starts, true, seed))
            held.append([constants(again).low[k] <= value <= constants(again).high[k] for k, value in true.items()])
            supported.append(again.verdict == "supported")
        rates = (
            ", ".join(f"{k} {share:.0%}" for k, share in zip(true, np.mean(held, axis=0), strict=True)) if held else ""
        )
        cells = (
            name,
            f"{seconds:.2f}",
            result.verdict,
            *(f"{share:.2f}" for share in shares),
            rates,
            f"{sum(supported)}",
        )
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
