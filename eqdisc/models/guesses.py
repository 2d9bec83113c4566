"""From equations that the user wrote, with named constants in them, to fields that training can start from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import RUN, TIME
from eqdisc.errors import InputError
from eqdisc.expressions.tree import ZERO, Expr, derivative, div, evaluate, neg, nodes_of, substitute, variables
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Constant, Part, SymbolicField, is_switch
from eqdisc.models.magnitudes import frequencies, frequency_names, is_linear_in, magnitudes
from eqdisc.models.statements import lag_of

ATTEMPTS = 40
_SCATTER = 1.2  # the deviation of a random start's logarithm
_TURNS = np.sqrt([1.25, 2, 3, 7, 11]) + np.eye(5)[0] / 2  # irrational steps, which fill a range evenly
_NOTHING: Mapping[str, Any] = frozendict()


def constant_names(exprs: Sequence[Expr], signature: Signature) -> list[str]:
    return list(dict.fromkeys(n for expr in exprs for n in variables(expr) if n not in signature.variables))


def starting_fields(
    parts: Sequence[Part], region: Region, rng: np.random.Generator, *, ties: Sequence[tuple[Expr, Expr]] = (),
    guesses: Mapping[str, float] = _NOTHING, bounds: Mapping[str, Sequence[float | None]] = _NOTHING,
    by_run: Sequence[str] = (), varies: Sequence[str] = (),
) -> Iterator[tuple[SymbolicField, Array]]:  # fmt: skip
    """The best guess and then, unless the fit is linear, random ones around it; each with a size for every state.

    Args:
        ties: Further expressions, each with another of the same unit.
    """
    signature = region.signature
    names = constant_names([*(part.expr for part in parts), *(expr for expr, _ in ties)], signature)
    hidden, timings = bool(np.isnan(region.rates).any()), _timings(parts, names, region)
    sizes = magnitudes(parts, names, region, guesses, ties) if names or hidden else {}
    linear = {
        name: not (hidden or ties or timings or name in varies) and is_linear_in(parts, name, names) for name in names
    }
    timed = [name for name in frequency_names(parts, names, signature.time) if name not in guesses]
    peaks = frequencies(region) if timed else []

    def constant(name: str) -> Constant:
        low, high = (
            default if end is None else float(end)
            for end, default in zip(bounds.get(name, (None, None)), (-math.inf, math.inf), strict=True)
        )
        stride = math.inf if linear[name] else 0.02 * sizes[name]
        if name in timings:
            stride = 2 * region.step * abs(timings[name].slope)
            if timings[name].is_lag and min(high, guesses.get(name, 0)) < 0:
                raise InputError(f"The lag {name!r} cannot be negative. Give it a guess and bounds from 0 up.")
            low = max(low, 0.0) if timings[name].is_lag else low
        if name in varies and (high <= 0 or guesses.get(name, 1) <= 0):
            raise InputError(f"{name!r} varies log-normally, so it must be positive. Put its sign in the formula.")
        return Constant(
            name, max(low, 0.0) if name in varies else low, high, stride, by_run=name in by_run, varies=name in varies
        )

    constants = [constant(name) for name in names]
    field = SymbolicField(
        signature, parts, constants, np.ones(sum(len(signature.runs) if c.by_run else 1 for c in constants))
    )
    for attempt in range(1 if all(linear.values()) and not hidden else ATTEMPTS):
        spread = _SCATTER * (attempt > 0)
        values = []
        for c in constants:
            value = guesses.get(c.name, sizes[c.name])
            if c.name in timed:
                value = peaks[attempt % len(peaks)]
            elif c.name in timings:
                value = value if c.name in guesses and attempt < ATTEMPTS / 2 else timings[c.name].value(attempt)
            elif c.name in guesses:
                value *= np.exp(0.3 * spread * rng.standard_normal())
            else:
                value *= np.exp(spread * rng.standard_normal()) * (-1 if attempt > 5 and rng.random() < 0.2 else 1)
            if not c.low <= value <= c.high:
                value = rng.uniform(c.low, c.high) if c.high - c.low < math.inf else _reflected(value, c)
            values += [value] * (len(signature.runs) if c.by_run else 1)
        yield field.with_parameters(np.array(values)), np.array([sizes.get(name, np.nan) for name in signature.states])


def _reflected(value: float, constant: Constant) -> float:
    return 2 * (constant.low if value < constant.low else constant.high) - value


class _Timing(NamedTuple):
    """A constant that is slope · (a lag, or the moment of a switch) + offset. Its starts cover a `range` of those."""

    is_lag: bool
    slope: float
    offset: float
    range: tuple[float, float]
    turn: float

    def value(self, attempt: int) -> float:
        share, (low, high) = (0.5 + attempt * self.turn) % 1, self.range
        return self.slope * (low * (high / low) ** share if self.is_lag else low + share * (high - low)) + self.offset


def _timings(parts: Sequence[Part], names: Sequence[str], region: Region) -> dict[str, _Timing]:
    signature, exprs, found = region.signature, [part.expr for part in parts], dict[str, _Timing]()
    t, time = region.points[:, TIME], signature.time
    longest = max(np.ptp(t[region.points[:, RUN] == run]) for run in np.unique(region.points[:, RUN])[:50])
    for node in (*nodes_of("at", exprs), *(n for n in nodes_of("sign", exprs) if is_switch(n, signature))):
        is_lag = node[0] == "at"
        expr = lag_of(node, time) if is_lag else substitute(div(neg(node[1]), derivative(node[1], time)), {time: ZERO})
        for name in [name for name in variables(expr) if name in names and name not in found][:1]:
            zero, one = (float(evaluate(expr, dict.fromkeys(names, 1.0) | {name: np.float64(v)})) for v in (0, 1))
            if np.isfinite(zero) and np.isfinite(one) and one != zero:
                ends = (region.step / 2, max(longest / 4, region.step)) if is_lag else (t.min(), t.max())
                found[name] = _Timing(
                    is_lag and zero == 0, 1 / (one - zero), -zero / (one - zero), ends, _TURNS[len(found) % len(_TURNS)]
                )
    return found
