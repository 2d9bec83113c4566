"""Fuzz the formula parser: only InputError may come out, and whatever parses must survive being written and reread.

python scripts/fuzz/formulas.py [COUNT [SEED]]
"""

import random
import sys
import warnings

import numpy as np

from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import evaluate, nodes_of, rewritten, variables

NAMES = ("x", "y", "t", "lambda", "flow (L/s)", "µ", "a`b")
OPERANDS = [*"xykt012", "1e300", "0.3", "pi", "lambda", "`flow (L/s)`", "μ", "`a``b`", "x²", "y⁻¹"]
CALLS = ["sin", "exp", "log", "sqrt", "sign", "sinh", "cot", "log10", "step", "change", "x", "-", ""]
STRAY = [*"+-*/^(),`²⁻ .=[]'", "**", "\n", "\0"]


def formula(rng: random.Random, depth: int = 0) -> str:
    """Mostly well formed, since random text seldom gets past the first check."""
    roll = rng.random()
    if roll < 0.03:
        return rng.choice(STRAY) + chr(rng.randrange(0x3000)) * (roll < 0.01)
    if roll < 0.25 + 0.1 * depth:
        return rng.choice(OPERANDS)
    a, b = formula(rng, depth + 1), formula(rng, depth + 1)
    return rng.choice([f"{a}{rng.choice('+-*/^')}{b}", f"{rng.choice(CALLS)}({a})", f"min({a}, {b})", f"y(t - {a})"])


def check(text: str) -> bool:
    """Whether it parsed."""
    try:
        expr = parse(text, NAMES, time=["t"], changes=True)
    except InputError as error:
        assert "\n" not in str(error), text
        return False
    try:
        again = parse(unparse(expr), NAMES, time=["t"], changes=True)
    except InputError as error:
        # Writing max or sinh out in full can pass a limit that the short form kept.
        assert "limit" in str(error) or "backticks: " in str(error), (text, error)
        return True
    values = {name: np.float64(0.7 + 0.31 * k) for k, name in enumerate(variables(expr))}
    with np.errstate(all="ignore"):
        before, after = (
            evaluate(rewritten(e, {node: node[1] for node in nodes_of("change", [e])}), values) for e in (expr, again)
        )
    assert before == after or not np.isfinite(before), text
    return True


if __name__ == "__main__":
    warnings.simplefilter("error")
    count, seed = [*map(int, sys.argv[1:]), *(1_000_000, 0)[len(sys.argv) - 1 :]]
    rng = random.Random(seed)
    print(sum(check(formula(rng)) for _ in range(count)), f"of {count} formulas parsed")
