"""Simulating a result, with forecast bands and a word on where the data end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.fields.base import Field
from eqdisc.fields.options import check_among
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result.constants import multiplier
from eqdisc.solve.simulate import solve

if TYPE_CHECKING:
    from eqdisc.result.result import Result

_JUMP_WIDTH = 1e-5  # of its argument's range: an adaptive solver cannot follow a true jump where the motion sticks
_MARGIN = 0.1  # of a state's range: this far beyond the data still counts as covered


@dataclass(frozen=True, eq=False)
class Simulation:
    """A solution of the fitted equations.

    Attributes:
        x: The states, (time, dim), in the order of `names`; NaN after a divergence.
        status: "ok" or "diverged".
        diverged_at: The time at which it diverged, if it did.
        left_data_at: The first time at which a state or input is beyond the range of the data, if there is one.
    """

    t: Array
    x: Array
    names: tuple[str, ...]
    status: str
    diverged_at: float | None
    left_data_at: float | None
    _spread: Callable[[], Array] = field(repr=False)

    @cached_property
    def band(self) -> tuple[Array, Array]:
        """The low and high ends (time, dim) of the 95% band that the constants' uncertainty gives, to first order.

        It leaves out the noise, any error in the start, and the chance that the terms are wrong. A network's is NaN.
        """
        half = self._spread()
        return self.x - half, self.x + half

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this simulation, in sentences."""
        notes = []
        if self.left_data_at is not None:
            notes.append(f"From time {self.left_data_at:.6g} the simulation is outside the range that the data cover.")
        if self.diverged_at is not None:
            notes.append(f"The simulation diverged at time {self.diverged_at:.6g}; later values are missing.")
        return tuple(notes)


def simulate(result: "Result", x0: Any, t: Any, inputs: Mapping[str, Any], run: str | None) -> Simulation:
    source, signature = result.source, result.source.signature
    start = _start(signature.states, x0)
    needed = [name for name in signature.inputs if source.reads(name)]
    check_among("inputs", inputs, (*signature.inputs, *result.data.input_names), "an input of the model")
    if missing := [name for name in needed if name not in inputs]:
        raise InputError(f"The model needs the input {missing[0]!r}. Give its samples at the times t, or one number.")
    given = {name: inputs[name] if name in needed else 0.0 for name in signature.inputs}
    clock = Trajectories(t, np.zeros(np.size(t)), [" "], inputs=given, between=result.data.between)
    times, u, points = clock.t[0], clock.u[0], result.points

    if isinstance(source, SymbolicField):
        if run is None and len(signature.runs) > 1 and any(c.by_run for c in source.constants):
            raise InputError(f"Some constants differ by run. Say which run, from: {', '.join(signature.runs)}.")
        source = source.softened(points, _JUMP_WIDTH)
    check_among("run", [] if run is None else [str(run)], signature.runs, "the label of a run")
    scale = np.abs(points[:, : signature.dim]).max(axis=0)
    scale = np.where(
        start != 0, np.minimum(np.abs(start), np.where(scale > 0, scale, np.inf)), np.where(scale > 0, scale, 1)
    )
    solution = partial(
        solve, x0=start, t=times, u=u, hold=result.data.between == "hold", scale=scale,
        run=0 if run is None else signature.runs.index(str(run)),
    )  # fmt: skip
    x, ended = solution(source)

    read = [*range(signature.dim), *(signature.variables.index(name) for name in needed)]
    low, high = points[:, read].min(axis=0), points[:, read].max(axis=0)
    margin = _MARGIN * (high - low) + 1e-9 * np.abs(high)
    visited = np.c_[x, u][:, read]
    outside = ((visited < low - margin) | (visited > high + margin)).any(axis=1)
    left = float(times[outside.argmax()]) if outside.any() else None
    spread = partial(_spread, source, result.covariance, result.freedom, x, lambda other: solution(other)[0])
    return Simulation(times, x, signature.states, "ok" if ended is None else "diverged", ended, left, spread)


def _start(states: tuple[str, ...], x0: Any) -> Array:
    if isinstance(x0, Mapping):
        check_among("The start", x0, states, "a state")
        if missing := [name for name in states if name not in x0]:
            raise InputError(f"The start has no value for {missing[0]!r}. Give one for each of: {', '.join(states)}.")
        x0 = [x0[name] for name in states]
    try:
        start = np.array(x0, dtype=float).ravel()
    except (TypeError, ValueError):
        start = np.array([])
    if len(start) != len(states) or not np.isfinite(start).all():
        raise InputError(f"The start {x0!r} cannot be used. Give one finite number for each of: {', '.join(states)}.")
    return start


def _spread(source: Field, covariance: Array, freedom: float, x: Array, solution: Callable[[Field], Array]) -> Array:
    """Half the band's width, by differences along each principal axis of the covariance."""
    if len(covariance) != len(source.parameters):
        return np.full_like(x, np.nan)
    errors = np.sqrt(np.abs(covariance.diagonal())) + 1e-300
    variances, axes = np.linalg.eigh(covariance / errors / errors[:, None])
    total = np.zeros_like(x)
    for move in (errors[:, None] * axes * np.sqrt(np.abs(variances))).T:
        # Small enough to be linear, and large enough to stand clear of the solver's own error.
        share = 1e-4 / (np.abs(move) / (np.abs(source.parameters) + errors)).max(initial=1e-300)
        total += ((solution(source.with_parameters(source.parameters + share * move)) - x) / share) ** 2
    return multiplier(freedom) * np.sqrt(total)
