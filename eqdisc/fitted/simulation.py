"""Simulating a result, with forecast bands and a word on where the data end."""

import math
import textwrap
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from eqdisc.data.inputs import Inputs
from eqdisc.data.samples import Samples
from eqdisc.data.tables.writing import write_csv
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fitted.bands import follow, half_band, path_count, paths
from eqdisc.fitted.model import FittedModel
from eqdisc.options import check_among, check_mapping, check_whole


@dataclass(frozen=True, eq=False)
class Simulation:
    """A solution of the fitted equations.

    Attributes:
        x: The states and then any other measured columns, (time, names); NaN after a divergence.
        status: "ok" or "diverged".
        diverged_at: The time at which it diverged, if it did.
        left_data_at: The first time at which the states or an input are where the data are not, if there is one.
    """

    t: Array = field(repr=False)
    x: Array = field(repr=False)
    names: tuple[str, ...]
    status: str
    diverged_at: float | None
    left_data_at: float | None
    time_name: str = field(repr=False)
    _band: Callable[[], tuple[Array, Array]] = field(repr=False)
    _paths: Callable[[int], Array] = field(repr=False)

    @cached_property
    def band(self) -> tuple[Array, Array]:
        """The low and high ends (time, names) of the 95% band that the constants' uncertainty gives, to first order.

        With noise in the dynamics or constants that vary, it holds 95% of the sample paths instead. It leaves out the
        sensor's noise, any error in the start, and the chance that the terms are wrong. A network's is NaN.
        """
        return self._band()

    def paths(self, count: int = 20) -> Array:
        """Sample paths (count, time, names), each with its own constants, subject and noise in the dynamics."""
        check_whole("count", count, 1, 10**8 // self.x.size + 1)
        return self._paths(count)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this simulation, in sentences."""
        # Timestamps need more digits, since their first ones never change.
        notes, digits = [], 6 + int(math.log10(1 + abs(self.t[0]) / (np.ptp(self.t) or 1)))
        if self.left_data_at is not None:
            time = f"{self.left_data_at:.{digits}g}"
            notes.append(f"At time {time} the simulation is outside the region that the data cover.")
        if self.diverged_at is not None:
            notes.append(f"The simulation diverged at time {self.diverged_at:.{digits}g}; later values are missing.")
        return tuple(notes)

    def to_csv(self, target: str | Path | TextIO, *, band: bool = False) -> None:
        """Write the times and states to a path or an open file; with `band`, also <name>_low and <name>_high."""
        ends = [f"{name}_{end}" for end in ("low", "high") for name in self.names] if band else []
        table = np.column_stack([self.t, self.x, *(self.band if band else ())])
        write_csv(target, [self.time_name, *self.names, *ends], table.tolist())


def run_index(source: Field, run: Any) -> int:
    """The place of the run with this label. None will do unless constants differ by run."""
    runs = source.signature.runs
    listed = ", ".join(runs[:8]) + ", ..." * (len(runs) > 8)
    if run is None:
        if source.differs_by_run:
            raise InputError(f"Some constants differ by run. Say which run, from: {listed}.")
        return 0
    if str(run) not in runs:
        raise InputError(f"run names {run!r}, which is not the label of a run. Choose from: {listed}.")
    return runs.index(str(run))


def simulate(result: FittedModel, x0: Any, t: Any, inputs: Any, run: Any, seed: int = 0) -> Simulation:
    signature, coverage, index = result.source.signature, result.coverage, run_index(result.source, run)
    needed = [name for name in signature.inputs if result.reads(name)]
    course = _course(result, t, {} if inputs is None else inputs, needed, index)
    flow, spread = subject(result, None if run is None else index)
    start = _start(result, flow, x0, course)
    solution = follow(result, result.transition.dosed(flow, start, course), course, field=flow)
    with np.errstate(all="ignore"):
        x = result.observation.readings(flow, course.points(solution.x))
    outside = coverage.misses(solution.x)
    for k in map(signature.inputs.index, needed):
        outside |= coverage.beyond(course.u[:, k], signature.dim + k) & ~np.isnan(solution.x[:, 0])
    drawn = partial(paths, result, flow, start, course, seed=seed, spread=spread)

    def band() -> tuple[Array, Array]:
        if result.process_noise or spread is not None:
            with warnings.catch_warnings(action="ignore"):  # where every path has diverged
                low, high = np.nanquantile(drawn(path_count(course)), [0.025, 0.975], axis=0)
            return low, high
        half = half_band(result, course, solution, flow, start)
        return x - half, x + half

    return Simulation(
        t=course.t,
        x=x,
        names=(
            *signature.states,
            *(f"{name} (measured)" if name in signature.states else name for name in signature.outputs),
        ),
        status="ok" if solution.diverged_at is None else "diverged",
        diverged_at=solution.diverged_at,
        left_data_at=float(course.t[outside.argmax()]) if outside.any() else None,
        time_name=signature.time,
        _band=band,
        _paths=drawn,
    )


def subject(result: FittedModel, run: int | None) -> tuple[Field, Array | None]:
    """The field of one run or of a typical subject, and how uncertain the logarithm of each varying constant is."""
    flow: Any = result.flow
    if result.effect_errors is None:
        return flow, None
    if run is None:
        return flow.with_effects(0 * flow.effects), np.array([result.spread[name] for name in flow.varying])
    return flow, result.effect_errors[run]


def _course(result: FittedModel, t: Any, inputs: Any, needed: list[str], run: int) -> Samples:
    names, data = result.source.signature.inputs, result.data
    inputs = dict(inputs.items()) if hasattr(inputs, "items") else inputs
    check_mapping("inputs", inputs, "{'heater': values}")
    check_among("inputs", inputs, tuple(dict.fromkeys((*names, *data.input_names))), "an input of the model")
    if missing := [name for name in needed if name not in inputs and name not in data.doses]:
        raise InputError(f"The model needs the input {missing[0]!r}. Give its samples at the times t, or one number.")
    if (times := _numbers(t)).ndim != 1 or not times.size:
        raise InputError(
            f"t={_brief(t)} is not a list of times. Give increasing ones, such as np.linspace(0, 10, 101)."
        )
    for name in set(data.doses) & set(inputs):
        if np.ndim(inputs[name]) == 0:  # one amount is given once, and not at every time
            inputs[name] = np.r_[_numbers(inputs[name]), np.zeros(len(times) - 1)]
    given = {name: inputs.get(name, 0.0) if name in needed else 0.0 for name in names}
    clock = Trajectories(
        times, np.zeros(len(times)), result.states[:1], inputs=given, between=result.between, time_name=data.time_name
    )
    return Samples.course(clock.t[0], Inputs.of(clock.t[0], clock.u[0], clock.rules(names)), len(result.states), run)


def _start(result: FittedModel, field: Field, x0: Any, course: Samples) -> Array:
    """Every state. Those that are not given stay as near to the fitted starts as the given readings allow."""
    states, channels = result.states, result.channels
    measured = [name for name, own in zip(channels, result.samples.measured, strict=True) if own]
    if isinstance(x0, Mapping):
        check_among("The start", x0, tuple(dict.fromkeys(channels)), "a state")
        needed = [name for name in measured if name in states or not set(x0) & set(states)]
        if missing := [name for name in needed if name not in x0]:
            raise InputError(f"The start has no value for {missing[0]!r}. Give one for each of: {', '.join(needed)}.")
        names, values = list(x0), _numbers(list(x0.values())).ravel()
    else:
        names = measured if len(values := _numbers(x0).ravel()) == len(measured) != len(states) else list(states)
    if len(values) != len(names) or not np.isfinite(values).all():
        raise InputError(
            f"The start {_brief(x0)} cannot be used. Give one finite number for each of: {', '.join(states)}."
        )
    places, start = np.array([channels.index(name) for name in names]), result.usual_start.copy()
    read, spread = places >= len(states), result.coverage.span[: len(states)].copy()
    start[places[~read]], spread[places[~read]] = values[~read], 0.0
    for _ in range(8 * read.any()):
        reading, outputs = (
            result.observation.linearised(field, course.points(start[None], [0])),
            places[read] - len(states),
        )
        gaps = np.nan_to_num(values[read] - reading.outputs[0, outputs])
        start += spread * np.linalg.lstsq(np.nan_to_num(reading.by_state[0, outputs]) * spread, gaps)[0]
    return start


def _numbers(values: Any) -> Array:
    """`values` as an array; an empty one if they are not numbers."""
    try:
        return np.asarray(values, dtype=float)
    except TypeError, ValueError, RuntimeError:
        return np.empty(0)


def _brief(value: Any) -> str:
    return textwrap.shorten(repr(value), 60, placeholder=" ...")
