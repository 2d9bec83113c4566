"""How far the verdict and the intervals can be trusted, on the ODEBench protocols.

python scripts/benchmarks/verdict.py [--seeds 0 1 2] [--textbook]

Besides protocols A and B, two cases lack a true term. "withheld" is B with one true term forbidden. "monomials" fits
cubics to the systems that are not polynomial, observed as in B.
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
import sympy

import eqdisc
import odebench
import textbook
from eqdisc.diagnose import assemble
from odebench import LEVELS, TIMES, coefficients


def timed_fit(xs, model):
    """The result, and the CPU seconds of the whole fit and of its verdict."""
    judge, spent = assemble.judge, []

    def timed(evidence):
        start = time.process_time()
        verdict = judge(evidence)
        spent.append(time.process_time() - start)
        return verdict

    with patch.object(assemble, "judge", timed):
        start = time.process_time()
        result = eqdisc.fit(eqdisc.Trajectories(TIMES, xs), model, progress=False)
    return result, {"verdict": result.verdict, "seconds": time.process_time() - start, "judging": spent[0]}


def case(kind, system, level, seed):
    xs, true = system.observe(kind if kind == "A" else "B", level, seed), coefficients(system.truth)
    if kind == "monomials":
        result, row = timed_fit(xs, eqdisc.Sindy(degree=3, functions=[]))
        return result, row | {"right": False}
    if kind == "A":
        result, row = timed_fit(xs, eqdisc.Sindy())
        sides = list(result.equations.values())
        plain = len(sides) == system.dim and all(s.free_symbols <= set(odebench.symbols(system.dim)) for s in sides)
        return result, row | {"right": plain and system.predicts(sides)[1]}
    k, term = list(true)[system.rng("B", level, seed).integers(len(true))]
    forbidden = {f"x{k}": [str(term)]} if kind == "withheld" else ()
    result, row = timed_fit(xs, eqdisc.Sindy(degree=system.degree, functions=[], forbidden=forbidden))
    row["right"] = system.recovers(list(result.equations.values()))[0]
    if row["right"]:
        table = result.constants
        values = [true[int(c.equation[1:]), sympy.sympify(c.name).as_coeff_Mul()[1]] for c in table.itertuples()]
        row |= {"constants": len(table), "held": int(((table.low <= values) & (values <= table.high)).sum())}
    return result, row


def still(seeds):
    """Verdicts on pure noise and on systems at rest, of several shapes."""
    verdicts = []
    for seed in range(20 * len(seeds)):
        rng = np.random.default_rng([seeds[0], seed])
        shape = (rng.integers(1, 4), rng.choice([20, 60, 300]), rng.integers(1, 4))
        x = rng.standard_normal(shape) + (seed % 2) * rng.uniform(5, 100, shape[2])
        verdicts.append(eqdisc.fit(eqdisc.Trajectories(np.arange(shape[1]), x), progress=False).verdict)
    return pd.Series(verdicts).value_counts().to_dict()


def summary(table):
    supported = table[table.verdict == "supported"]
    return pd.Series(
        {
            "fits": len(table),
            "right": table.right.sum(),
            **{name: (table.verdict == name).sum() for name in ("supported", "ambiguous", "poor_fit")},
            "% of supported right": 100 * supported.right.mean(),
            "% of right supported": 100 * supported.right.sum() / max(table.right.sum(), 1),
            "% in interval": 100 * table.held.sum() / (table.constants.sum() or np.nan),
            "% time added": 100 * table.judging.sum() / (table.seconds - table.judging).sum(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--textbook", action="store_true", help="use the textbook models in place of ODEBench")
    chosen = parser.parse_args()
    source, rows = textbook if chosen.textbook else odebench, []
    polynomial = {system.name for system in source.systems("B")}
    general = [system for system in source.systems("A") if system.name not in polynomial]
    for kind, protocol in (("B", "B"), ("withheld", "B"), ("monomials", "B"), ("A", "A")):
        for level in LEVELS[protocol]:
            for system in general if kind == "monomials" else source.systems(protocol):
                for seed in chosen.seeds[: None if level else 1]:
                    rows += [case(kind, system, level, seed)[1] | {"case": kind}] * (1 if level else len(chosen.seeds))
    table = pd.DataFrame(rows)
    lines = {kind: summary(part) for kind, part in table.groupby("case")}
    print(pd.DataFrame(lines | {"A and B": summary(table[table.case.isin(["A", "B"])])}).round(1).to_string())
    print("Pure noise and rest:", still(chosen.seeds))


if __name__ == "__main__":
    main()
