"""Try every bound on random systems: `python scripts/benchmarks/bounds.py [SYSTEMS]`. Exits with 1 on a violation."""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from eqdisc.experiments.validity import CHECKS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", type=int, nargs="?", default=1000)
    systems, ratios = parser.parse_args().systems, defaultdict(list)
    for seed, check in zip(range(systems), itertools.cycle(CHECKS.values())):
        for name, ratio in check(np.random.default_rng([1, seed])).items():
            ratios[name].append(ratio)
    violations = {name: sum(not ratio <= 1 for ratio in found) for name, found in ratios.items()}
    print("| inequality a <= b | systems | largest a/b | violations |\n|---|---|---|---|")
    for name, found in sorted(ratios.items()):
        print(f"| {name} | {len(found)} | {max(found):.4g} | {violations[name]} |")
    print(f"\n{systems} systems, {sum(violations.values())} violations, {time.process_time():.0f} CPU seconds")
    return int(any(violations.values()))


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
