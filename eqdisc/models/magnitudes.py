"""Starting values for constants that the user has not guessed, from the sizes that the data give every term."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr, derivative, summands, variables, walk
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import Part


def magnitudes(
    parts: Sequence[Part],
    constants: Sequence[str],
    region: Region,
    given: Mapping[str, float],
    ties: Sequence[tuple[Expr, Expr]] = (),
) -> dict[str, float]:
    """A size for every constant and state at which each summand matters as much as the others.

    This is dimensional analysis on the data's own scales: in logarithms it is linear, so least squares solves it.
    Each of the `ties` is two more expressions of one size, in which <output>§read stands for an output's readings.
    """
    signature = region.signature
    sizes = dict(zip(signature.variables, np.sqrt(np.mean(region.points**2, axis=0)), strict=False)) | dict(
        region.sizes
    )
    for name, starts in zip(signature.states, np.abs(region.starts).T, strict=True):
        if np.isnan(sizes[name]) and (starts > 0).any():
            sizes[name] = starts[starts > 0].mean()
    sizes = {name: abs(size) or 1.0 for name, size in (sizes | dict(given)).items() if not np.isnan(size)}
    unknown = [name for name in (*constants, *signature.states) if name not in sizes]
    basis = np.eye(len(unknown) + 1)  # the last coordinate is a plain number
    zero, rows = 0 * basis[-1], [1e-2 * row for row in basis[:-1]]

    @cache
    def size(node: Expr) -> Array:
        kind, a = node[:2]
        if kind == "num":
            return np.log(abs(a) or 1) * basis[-1]
        if kind == "var":
            return basis[unknown.index(a)] if a in unknown else np.log(sizes[a]) * basis[-1]
        first = size(a)
        if kind in ("at", "change"):
            return first + (kind == "change") * np.log(min(region.pace * region.step, 1)) * basis[-1]
        if kind == "sign":
            return zero
        if kind == "pow" and node[2][0] == "num":
            return node[2][1] * first
        if kind in ("mul", "div", "add", "pow"):
            second = size(node[2])
            if kind in ("mul", "div"):
                return first + (second if kind == "mul" else -second)
            rows.append(first - second if kind == "add" else 10 * second)
            return first if kind == "pow" else max(first, second, key=lambda s: (not s[:-1].any(), s[-1]))
        if kind in ("sqrt", "abs"):
            return first / 2 if kind == "sqrt" else first
        rows.extend(size(summand) for summand in summands(a))
        return zero

    paces = np.log(region.rates / [sizes.get(name, np.nan) for name in signature.states])
    pace = np.log(region.pace) if np.isnan(paces).all() else np.nanmean(paces)
    for part in parts:
        size(part.expr)
        for k in np.flatnonzero(part.direction):
            rate = np.log(region.rates[k]) * basis[-1]
            if np.isnan(region.rates[k]):
                rate = size(("var", signature.states[k])) + pace * basis[-1]
            rate = size(("var", signature.states[k])) if signature.interval else rate
            rows.extend(size(summand) - rate for summand in summands(part.expr))
    rows.extend(3 * (size(a) - size(b)) for a, b in ties)
    system = np.array(rows).reshape(-1, len(basis))
    logs = np.linalg.lstsq(system[:, :-1], -system[:, -1])[0] if unknown else []
    return sizes | dict(zip(unknown, np.exp(np.clip(logs, -200, 200)), strict=True))


def is_linear_in(parts: Sequence[Part], name: str, constants: Sequence[str]) -> bool:
    return not any(set(variables(derivative(part.expr, name))) & set(constants) for part in parts)


def frequency_names(parts: Sequence[Part], constants: Sequence[str], time: str) -> Iterator[str]:
    """The constants that multiply the time inside a sine or cosine."""
    for node in (node for part in parts for node in walk(part.expr) if node[0] in ("sin", "cos")):
        yield from (name for name in variables(derivative(node[1], time)) if name in constants)


def frequencies(region: Region, count: int = 4) -> list[float]:
    """Angular frequencies that may drive the data: peaks in what a cubic of the states leaves of their rates."""
    known = ~np.isnan(region.rates)
    t, rates = region.points[:, TIME], region.velocities[:, known] / region.rates[known]
    x = region.points[:, : len(known)][:, known]
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)
    basis = np.c_[np.ones(len(x)), x, x**2, x**3]
    left = rates - basis @ np.linalg.lstsq(basis, rates)[0]
    gaps = np.diff(np.unique(t))
    grid = np.arange(2, min(2 * np.ptp(t) / np.median(gaps), 2000)) * np.pi / (4 * np.ptp(t))
    waves = np.exp(1j * grid[:, None] * (t - t.min()))
    found: list[float] = []
    for signal in (left, rates - rates.mean(axis=0)):
        height = (np.abs(waves @ signal) ** 2 / ((signal**2).sum(axis=0) + 1e-300)).sum(axis=1)
        peaks = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:]))
        found += grid[peaks[np.argsort(-height[peaks])[:count]]].tolist()
    return list(dict.fromkeys(found)) or [2 * np.pi / np.ptp(t)]
