"""Fuzz the formula parser: only InputError may come out, and whatever parses must survive being written and reread.

pip install atheris
python scripts/fuzz/formulas.py -max_total_time=600 -artifact_prefix=outputs/
"""

import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["eqdisc"]):
    from eqdisc.errors import InputError
    from eqdisc.expressions.parser import parse, unparse
    from eqdisc.expressions.tree import evaluate, variables

NAMES = ("x", "y", "lambda", "flow (L/s)", "µ", "a`b")
# Half of the inputs are built from whole tokens, since random bytes seldom get past the first check.
PIECES = [
    *"xyk012+-*/^(),`²⁻ .",
    "**",
    "1e300",
    "0.3",
    "pi",
    "lambda",
    "`flow (L/s)`",
    "μ",
    "`a``b`",
    "(x)",
    "+x",
    "*y",
]
PIECES += [f"{name}(" for name in ("sin", "exp", "log", "sqrt", "sign", "sinh", "cot", "log10", "min", "max")]


def check(data: bytes) -> None:
    if data[:1] < b"\x80":
        text = data[1:].decode(errors="replace")
    else:
        text = "".join(PIECES[byte % len(PIECES)] for byte in data[1:])
    try:
        expr = parse(text, NAMES)
    except InputError as error:
        assert "\n" not in str(error)
        return
    try:
        again = parse(unparse(expr), NAMES)
    except InputError as error:
        # Writing max or sinh out in full can pass a limit that the short form kept.
        assert "limit" in str(error) or "backticks: " in str(error), (text, error)
        return
    if text.count("+") + text.count("-") > 50:
        return  # a long sum is regrouped, which changes its rounding
    values = {name: np.float64(0.7 + 0.31 * k) for k, name in enumerate(variables(expr))}
    with np.errstate(all="ignore"):
        before, after = evaluate(expr, values), evaluate(again, values)
    assert before == after or not np.isfinite(before), text


if __name__ == "__main__":
    warnings.simplefilter("error")
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
