"""Forecasts of other data: a warm-up of each run finds its states, and the rest runs freely."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from eqdisc import thresholds
from eqdisc.data.artefacts import Flag
from eqdisc.data.inputs import Array, Inputs
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import InputError
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Problem
from eqdisc.expressions.digits import rounded
from eqdisc.fields.field import Field
from eqdisc.fields.measured import Measured, row_before
from eqdisc.fitted import bands
from eqdisc.fitted.constants import covariance_root, multiplier
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import printable
from eqdisc.fitted.simulation import run_index, subject
from eqdisc.measurement.noise import PRECISION, Noise
from eqdisc.options import check_type, check_whole
from eqdisc.solve.onward import onward

_READ = 400  # the last samples of a warm-up, from which the states are found


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a result predicts of other `data`. The first `warmup` samples of each run were read, and are not scored.

    Attributes:
        x: For each run, (time, column) like the data's own. It is NaN in a column that the model lacks, and after a
            divergence.
        error: Each column's rms error after the warm-up; inf if a forecast diverged.
    """

    data: Trajectories = field(repr=False)
    warmup: int
    x: tuple[Array, ...] = field(repr=False)
    error: dict[str, float]
    _bands: Callable[[], list[tuple[Array, Array]]] = field(repr=False)

    @cached_property
    def band(self) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """The low and the high ends of the 95% band for readings, each like `x`."""
        low, high = zip(*self._bands(), strict=True)
        return low, high

    @cached_property
    def coverage(self) -> dict[str, float]:
        """The share of each column's readings after the warm-up that lie in the band."""
        y, low, high = (np.vstack([run[self.warmup :] for run in part]) for part in (self.data.x, *self.band))
        shares = ((low <= y) & (y <= high)).sum(axis=0) / np.maximum(np.isfinite(y).sum(axis=0), 1)
        return {name: float(shares[self.data.names.index(name)]) for name in self.error}

    def __str__(self) -> str:
        y = np.vstack([run[self.warmup :] for run in self.data.x])
        lines = [f"Forecast of {len(self.data):,} run(s), after reading the first {self.warmup:,} sample(s) of each:"]
        for name, error in self.error.items():
            share = error / (np.nanstd(y[:, self.data.names.index(name)]) or np.nan)
            missed = f"misses by {rounded(error)} (rms), {rounded(100 * share, digits=2)}% of its variation"
            held = f"the 95% band holds {self.coverage[name]:.0%} of its readings"
            lines.append(
                f"  {printable(name)}: {missed}, and {held}."
                if error < np.inf
                else f"  {printable(name)}: the forecast diverged."
            )
        return "\n".join(lines)


def forecast(result: FittedModel, data: Trajectories, warmup: int | None) -> Forecast:
    check_type("The data to forecast", data, Trajectories, "eqdisc.read(path)")
    signature, longest = result.source.signature, max(map(len, data.t))
    measured = [name for name, own in zip(result.channels, result.samples.measured, strict=True) if own]
    if not (scored := [name for name in data.names if name in measured]):
        raise InputError(f"The data have none of the columns that the model predicts: {', '.join(measured)}.")
    if missing := [
        name for name in signature.inputs if result.reads(name) and name not in (*data.names, *data.input_names)
    ]:
        raise InputError(f"The data lack the input {missing[0]!r}, which the model needs. Add its column.")
    if result.data.time_unit and data.time_unit and result.data.time_unit != data.time_unit:
        raise InputError(
            f"The data's time is in {data.time_unit}, and the model's in {result.data.time_unit}. Set time_unit=."
        )
    if warmup is None:
        warmup = int(np.clip(np.median([len(t) for t in data.t]) // 10, 1, 50))
    check_whole("warmup", warmup, 0, longest - 1)
    runs = [_Run(result, data, r, warmup) for r in range(len(data))]
    x = tuple(run.as_columns(run.predicted) for run in runs)
    y, predicted = (np.vstack([run[warmup:] for run in part]) for part in (data.x, x))
    squares = np.where(np.isnan(y), 0, np.nan_to_num((predicted - y) ** 2, nan=np.inf, posinf=np.inf))
    errors = np.sqrt(squares.sum(axis=0) / np.maximum(np.isfinite(y).sum(axis=0), 1))
    error = {name: float(errors[k]) for name in scored if np.isfinite(y[:, (k := data.names.index(name))]).any()}
    return Forecast(data, warmup, x, error, lambda: [run.band() for run in runs])


class _Run:
    """One run's forecast.

    Attributes:
        known: The states at the samples up to the end of the warm-up, from `first` on.
    """

    def __init__(self, result: FittedModel, data: Trajectories, r: int, warmup: int):
        self.result, self.names, signature = result, data.names, result.source.signature
        given, self.stated = {*data.names, *data.input_names}, result.settings.get("model", {})
        self.own = np.flatnonzero(result.samples.measured)
        columns, empty = [result.channels[k] for k in self.own], np.full(len(data.t[r]), np.nan)
        t, begins = data.t[r], self.stated.get("begins")
        self.extra = int(begins is not None and begins < t[0])
        y = np.column_stack([data.column(name)[r] if name in given else empty for name in columns])
        inputs = {name: data.column(name)[r] if name in given else 0.0 for name in signature.inputs}
        clock = Trajectories(t, np.zeros(len(t)), columns[:1], inputs=inputs, between=result.between)
        clock = clock.with_times([np.array([begins], dtype=float)]) if self.extra else clock
        self.index = run_index(result.source, data.labels[r]) if result.source.differs_by_run else 0
        self.course = Samples.course(
            clock.t[0], Inputs.of(clock.t[0], clock.u[0], clock.rules(signature.inputs)), signature.dim, self.index
        )
        readings, count = np.full((len(self.course), len(result.channels)), np.nan), max(warmup + self.extra, 1)
        for k, name in enumerate(columns):
            if name in data.censored:
                y[data.censored[name][r] != 0, k] = np.nan
        readings[self.extra : warmup + self.extra, self.own] = y[:warmup]
        starts = [self.stated.get("start", {}).get(state, np.nan) for state in signature.states]
        pinned = [
            np.r_[(c := data.column(v)[r])[~np.isnan(c)], np.nan][0]
            if v in given
            else v
            if not isinstance(v, str)
            else 0.0
            for v in starts
        ]
        self.first, (self.field, self.spread) = max(count - _READ, 0), subject(result, None)
        self._settle(readings[self.first : count], np.array(pinned, dtype=float) + (np.nan if self.first else 0))
        self.predicted = self._onward(self.field, self.known)

    def _settle(self, y: Array, pinned: Array) -> None:
        """Find the states from the readings `y`. What those leave open stays at the usual start of the fitted runs."""
        count = len(y)
        result, dim, course = self.result, len(pinned), self.course[self.first : self.first + len(y) + 1]
        # One more row, without readings, gives a lone sample a step to linearise.
        y = np.vstack([y, np.full((len(course) - len(y), y.shape[1]), np.nan)]) if len(y) == 1 else y
        course, spread = course[: len(y)], result.points[:, :dim].std(axis=0) + 1e-6 * result.coverage.span[:dim]
        start = result.transition.dosed(self.field, result.usual_start, course)
        self.known, self.root = start[None], np.zeros((dim, 0))
        if len(course) < 2 or not course.h.any():
            return
        deviation = np.fmax(result.noise, PRECISION * np.r_[spread, result.samples.scale[dim:]])
        variance = np.tile(
            np.where(
                np.isnan(result.noise),
                np.r_[spread, result.samples.scale[dim:]] * np.nanmean(result.noise / result.samples.scale),
                deviation,
            )
            ** 2,
            (len(y), 1),
        )
        noise, open_ = Noise.white(variance), np.flatnonzero(np.isnan(y[0, :dim]) & np.isnan(pinned))
        y, noise.excess[0, open_] = y.copy(), spread[open_] ** 2
        y[0, open_] = start[open_]
        none, flags = np.full_like(y, np.nan), np.zeros(y.shape[1], dtype=bool)
        samples = replace(
            course,
            y=y,
            flags=np.zeros(y.shape, dtype=np.int8),
            limits=none,
            errors=none,
            counted=flags,
            lognormal=flags,
        )
        if isinstance(result.observation, Measured):
            y[:, dim:][np.outer(row_before(samples.points(y[:, :dim])) < 0, result.observation.looks_back)] = np.nan
        mesh, fixed = (
            Mesh.even(samples, int(result.transition.divisible)),
            np.where(samples.first[:, None], pinned, np.nan),
        )
        diffusion = (
            np.array([result.process_noise.get(state, 0.0) ** 2 for state in result.states])
            if result.process_noise
            else None
        )
        slack = max(result.settings.get("slack", 0), thresholds.FIRM * bool(result.held_out), thresholds.NO_SLACK)
        problem = Problem(
            mesh, result.transition, result.observation, noise, slack, spread, fixed, result.source.signature.order,
            diffusion=diffusion, between_runs=None if self.spread is None else self.spread**2,
        )  # fmt: skip
        seen = ~np.isnan(y[:, :dim])
        x = np.column_stack(
            [
                np.interp(mesh.position, np.flatnonzero(seen[:, k]), y[seen[:, k], k])
                if seen[:, k].any()
                else np.full(len(mesh), start[k])
                for k in range(dim)
            ]
        )
        x, best = problem.pin(x), None
        with np.errstate(all="ignore"):
            for loose in (thresholds.MIDDLE, slack, slack) if samples.seen.any() else ():
                problem = replace(problem, slack=max(loose, slack))
                problem, x = problem.refined(self.field, x, thresholds.MESH_TOLERANCE) if best else (problem, x)
                best = minimise(problem, best.field if best else self.field, x, free=False, tolerance=0.01) or best
                problem, x = (best.problem, best.x) if best else (problem, x)
            if best is None:
                opening = result.transition.opening(self.field, x, mesh, fixed[:1])
                self.known = onward(
                    result.transition, self.field, x[:1] + (opening.miss if opening else 0), course, spread
                )[:count]
                return
        self.known, self.field = best.x[best.problem.mesh.at_samples][:count], best.field
        self.spread = None if self.spread is None else best.effect_errors()[0]
        self.root = (
            covariance_root(best.last_covariance()[0])
            if count > 1
            else np.diag(deviation[:dim] * (samples.measured[:dim] & ~np.isin(range(dim), open_) & np.isnan(pinned)))
        )

    def _onward(self, field: Field, known: Array) -> Array:
        course, result = self.course[self.first :], self.result
        x = onward(
            result.transition,
            field,
            known,
            course,
            np.maximum(-result.coverage.low, result.coverage.high)[: known.shape[1]],
        )
        with np.errstate(all="ignore"):
            return result.observation.readings(field, course.points(x))

    def as_columns(self, channels: Array) -> Array:
        """Channels from `first` on as the data's columns, within the range of a sensor that was found to have one."""
        out, result = np.full((len(self.course), len(self.names)), np.nan), self.result
        for k in (k for k in self.own if result.channels[k] in self.names):
            y, flags = result.samples.y[:, k], np.where(result.samples.censored[:, k], Flag.USED, result.flags[:, k])
            low, high = y[flags == Flag.FLOOR].max(initial=-np.inf), y[flags == Flag.CEILING].min(initial=np.inf)
            out[self.first :, self.names.index(result.channels[k])] = channels[:, k].clip(low, high)
        return out[self.extra :]

    def band(self) -> tuple[Array, Array]:
        """From the noise or the held-out error, the constants, the start, and any randomness in the model."""
        result, field, known, middle = self.result, self.field, self.known, self.predicted
        variance = reading_variance(result, middle)
        if result.process_noise or self.spread is not None:
            course = self.course[self.first + len(known) - 1 :]
            drawn = bands.paths(result, field, known[-1], course, 200, 0, dosed=True, spread=self.spread)
            variance[len(known) - 1 :] += np.nan_to_num(drawn.var(axis=0))
        elif not result.held_out and len(result.covariance) == len(field.parameters):
            variance += bands.first_order_variance(lambda other: self._onward(other, known), field, result.covariance)
        for axis in self.root.T if not result.held_out else ():
            moved = known.copy()
            moved[-1] += 0.01 * axis
            variance += (100 * (self._onward(field, moved) - middle)) ** 2
        half = multiplier(result.freedom or np.inf) * np.sqrt(variance)
        return self.as_columns(middle - half), self.as_columns(middle + half)


def reading_variance(result: FittedModel, predicted: Array) -> Array:
    """How far readings scatter around a forecast, (samples, channels): a² + b²x², from the fit's own residuals."""
    variance = np.tile(np.nan_to_num(result.noise) ** 2, (len(predicted), 1))
    for k in np.flatnonzero(result.samples.measured):
        kept = result.samples.seen[:, k] & (result.flags[:, k] == Flag.USED) & np.isfinite(result.predicted[:, k])
        x, squares = result.predicted[kept, k], (result.samples.y - result.predicted)[kept, k] ** 2
        size = predicted[:, k] ** 2 / (np.mean(x**2) + 1e-300)
        if not result.held_out and squares.any():
            shares = np.array([0, 0.5, 0.9, 0.99])
            shapes = 1 + shares[:, None] * (x**2 / (np.mean(x**2) + 1e-300) - 1)
            levels = np.mean(squares / shapes, axis=1)
            best = (len(x) * np.log(levels) + np.log(shapes).sum(axis=1) + np.log(len(x)) * (shares > 0)).argmin()
            variance[:, k] *= levels[best] / levels[0] * (1 + shares[best] * (size - 1))
        variance[:, k] = np.maximum(variance[:, k], result.held_out.get(result.channels[k], 0.0) ** 2)
    return variance
