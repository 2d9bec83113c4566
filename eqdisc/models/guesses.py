"""From equations that the user wrote, with named constants in them, to fields that training can start from."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr, variables
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Constant, Part, SymbolicField
from eqdisc.models.magnitudes import frequencies, frequency_names, is_linear_in, magnitudes

_SCATTER = 1.2  # the deviation of a random start's logarithm


def constant_names(exprs: Sequence[Expr], signature: Signature) -> list[str]:
    return list(dict.fromkeys(n for expr in exprs for n in variables(expr) if n not in signature.variables))


def starting_fields(
    parts: Sequence[Part],
    region: Region,
    rng: np.random.Generator,
    *,
    guesses: Mapping[str, float],
    bounds: Mapping[str, Sequence[float | None]],
    by_run: Sequence[str],
) -> Iterator[tuple[SymbolicField, Array]]:
    """The best guess and then, unless the fit is linear, random ones around it; each with a size for every state."""
    signature = region.signature
    names = constant_names([part.expr for part in parts], signature)
    sizes = magnitudes(parts, names, region, guesses) if names or np.isnan(region.rates).any() else {}
    hidden = bool(np.isnan(region.rates).any())
    linear = {name: not hidden and is_linear_in(parts, name, names) for name in names}
    timed = [name for name in frequency_names(parts, names, signature.time) if name not in guesses]
    peaks = frequencies(region) if timed else []

    def limits(name: str) -> tuple[float, float]:
        low, high = bounds.get(name, (None, None))
        return -math.inf if low is None else float(low), math.inf if high is None else float(high)

    constants = [
        Constant(name, *limits(name), stride=math.inf if linear[name] else 0.02 * sizes[name], by_run=name in by_run)
        for name in names
    ]
    for attempt in range(1 if all(linear.values()) and not hidden else 40):
        spread = _SCATTER * (attempt > 0)
        values = []
        for c in constants:
            value = guesses.get(c.name, sizes[c.name])
            if c.name in timed:
                value = peaks[attempt % len(peaks)]
            elif c.name in guesses:
                value *= np.exp(0.3 * spread * rng.standard_normal())
            else:
                value *= np.exp(spread * rng.standard_normal()) * (-1 if attempt > 5 and rng.random() < 0.2 else 1)
            if not c.low <= value <= c.high:
                value = rng.uniform(c.low, c.high) if c.high - c.low < math.inf else _reflected(value, c)
            values += [value] * (len(signature.runs) if c.by_run else 1)
        typical = np.array([sizes.get(name, np.nan) for name in signature.states])
        yield SymbolicField(signature, parts, constants, np.array(values)), typical


def _reflected(value: float, constant: Constant) -> float:
    return 2 * (constant.low if value < constant.low else constant.high) - value
