"""Synthetic measurements of a system whose equations are known."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.data.starts import points
from eqdisc.data.trajectories import MAX_VALUES, Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import Expr, evaluate, variables
from eqdisc.solve.reference import reference_curves

_TOLERANCE = 1e-12
# A discontinuous or very stiff system would otherwise take steps for ever.
_MAX_CALLS = 500_000


def _bounded(x: Array, noise: float, rng: np.random.Generator) -> Array:
    direction = rng.standard_normal(x.shape)
    radius = noise * rng.random((*x.shape[:-1], 1)) ** (1 / x.shape[-1])
    return x + radius * direction / np.linalg.norm(direction, axis=-1, keepdims=True)


def _gaussian(x: Array, noise: float, rng: np.random.Generator) -> Array:
    return x + noise * rng.standard_normal(x.shape)


def _quantised(x: Array, noise: float, rng: np.random.Generator) -> Array:
    del rng  # rounding is not random
    step = 2 * noise / np.sqrt(x.shape[-1])
    return step * np.round(x / step)


NOISE_KINDS: dict[str, Callable[[Array, float, np.random.Generator], Array]] = {
    "bounded": _bounded,
    "gaussian": _gaussian,
    "quantised": _quantised,
}


def observe(
    equations: Mapping[str, str],
    starts: ArrayLike,
    t: ArrayLike,
    *,
    noise: float,
    noise_kind: str = "bounded",
    seed: int = 0,
) -> Trajectories:
    """`true_curves` with noise on every sample, the first included.

    "bounded" noise is uniform in the Euclidean ball of radius `noise`. "quantised" rounds each state to a multiple of
    2·noise/√dim, so its error stays in that ball too. "gaussian" has standard deviation `noise` in each state.
    """
    if noise_kind not in NOISE_KINDS:
        raise InputError(f"noise_kind={noise_kind!r} is not known. Use one of {', '.join(NOISE_KINDS)}.")
    if not isinstance(noise, int | float | np.floating) or not 0 <= noise < np.inf:
        raise InputError(f"noise={noise!r} cannot be used. Give a finite number, 0 or more.")
    x = true_curves(equations, starts, t)
    if noise:
        x = NOISE_KINDS[noise_kind](x, noise, np.random.default_rng(seed))
    return Trajectories(t, x, list(equations))


def true_curves(equations: Mapping[str, str], starts: ArrayLike, t: ArrayLike) -> Array:
    """Solutions (trajectory, time, dim), to about 1e-10 of their size unless the system is chaotic.

    Args:
        equations: The right-hand side for each state, as text. `t` is the time, unless a state has that name.
        starts: The states at `t[0]`, (trajectory, dim), in the order of `equations`.
        t: Increasing times, (time,).
    """
    names, x0 = list(equations), points(starts)
    sides = [_right_side(name, str(equations[name]), names) for name in names]
    times = Trajectories(t, np.zeros(np.size(t))).t[0]
    if x0.shape[1] != len(names):
        raise InputError(f"Each start has {x0.shape[1]} values, for the states {names}. Give one value for each state.")
    if x0.size * len(times) > MAX_VALUES:
        raise InputError(f"{len(x0):,} starts at {len(times):,} times are over {MAX_VALUES:,} values. Use fewer.")
    if len(times) == 1:
        return x0[:, None]
    calls, reached = 0, times[0]

    def field(time: float, x: Array) -> Array:
        nonlocal calls, reached
        calls, reached = calls + 1, time
        values = {"t": np.float64(time)} | dict(zip(names, x.T, strict=True))
        velocity = np.empty((len(names), len(x0)))
        for row, side in zip(velocity, sides, strict=True):
            row[:] = evaluate(side, values)
        if calls > _MAX_CALLS:
            raise _failure(time, "it is too stiff, discontinuous or long for an explicit method")
        if calls == 1 and not np.isfinite(velocity).all():
            raise _failure(time, f"it is not defined at the start {x0[np.isfinite(velocity).all(0).argmin()].tolist()}")
        return velocity.T

    size = np.abs(x0).max(axis=0)
    floor = _TOLERANCE * np.where(size > 0, size, min(size.max() or 1, 1)) / 100
    if (curves := reference_curves(field, x0, times, rtol=_TOLERANCE, atol=floor)) is None:
        raise _failure(reached, "a solution blows up or leaves the region where the equations are defined")
    return curves


def _right_side(name: str, text: str, names: list[str]) -> Expr:
    side = parse(text, names)
    for unknown in variables(side):
        if unknown not in (*names, "t"):
            raise InputError(
                f"The equation for {name!r} uses {unknown!r}, which is not a state. Write its value instead."
            )
    return side


def _failure(time: float, reason: str) -> InputError:
    return InputError(
        f"The system could not be integrated, by t = {time:.6g}: {reason}. Shorten the time span or move the starts."
    )
