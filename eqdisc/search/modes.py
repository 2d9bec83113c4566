"""One column as the response of a few linear modes, fitted by variable projection on its simulation error.

Given the poles and the dead times, the gains, the offset and the starts are a linear regression. Each mode is solved
exactly from sample to sample, so the times may be uneven.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from eqdisc.compiled import kernel
from eqdisc.data.inputs import DOSE, Array
from eqdisc.data.samples import Samples

HELD, RAMPED, DOSED, TRIGGER = range(4)  # how a signal drives a mode
_EVALUATIONS = 12  # of the residuals in one polish, besides those for their derivatives


@dataclass(frozen=True)
class Modes:
    """A linear structure with its nonlinear constants.

    Attributes:
        poles: A complex one stands for a pair, and 0 is an integrator.
        lags: For each signal its dead time, or None. A trigger is a step at the start of a run, with a dead time.
        direct: Whether the inputs also act on the column at once.
        rest: Whether each run begins in the steady state of its first inputs. An integrator's start is always free.
    """

    poles: tuple[complex, ...] = ()
    lags: tuple[float | None, ...] = ()
    direct: bool = False
    rest: bool = False

    @property
    def order(self) -> int:
        return sum(1 + bool(pole.imag) for pole in self.poles)

    @property
    def form(self) -> tuple[Any, ...]:
        """The structure without its constants."""
        kinds = sorted(bool(pole) + bool(pole.imag) for pole in self.poles)
        return (*kinds, tuple(lag is None for lag in self.lags), self.direct, self.rest)


class Solved(NamedTuple):
    """The regression of some `modes`.

    Attributes:
        gains: Mode j's complex state gains gains[j, i] times signal i, and the column is the sum of their real parts.
        offset: The constant term; with an integrator, its constant rate.
        starts: How many free starts were fitted.
        forced: What each shared column adds to the readings: the offset's, and then each mode's for each signal.
    """

    modes: Modes
    residual: Array
    gains: Array
    offset: float
    direct: Array
    constants: int
    starts: int
    forced: Array


class Response:
    """The readings of one channel, and the signals that may drive it.

    Args:
        triggered: Whether to add a step at an unknown time as the last signal.
    """

    def __init__(self, samples: Samples, channel: int, *, triggered: bool = False):
        moving = (np.ptp(samples.u, axis=0) > 0) | samples.inputs.doses
        self.inputs, self.t, self.first = np.flatnonzero(moving), samples.t, samples.first
        self.signals = [samples.u[:, k].copy() for k in self.inputs] + [np.ones(len(samples))] * triggered
        self.kinds = [{"hold": HELD, DOSE: DOSED}.get(samples.inputs.rules[k], RAMPED) for k in self.inputs] + [
            TRIGGER
        ] * triggered
        self.rows = np.flatnonzero(samples.seen[:, channel])
        self.y, elapsed = samples.y[self.rows, channel], samples.t - samples.t[np.arange(len(samples)) - samples.place]
        self.elapsed, run = elapsed[self.rows], np.cumsum(samples.first)[self.rows]
        self.opens, self.run = np.unique(run, return_index=True, return_inverse=True)[1:]
        self.step, self.span = samples.step, float(elapsed.max())
        self._driven = lru_cache(64)(self._respond)

    def _respond(self, pole: complex, signal: int, lag: float) -> Array:
        out = np.empty(len(self.t), dtype=complex)
        _respond(self.t, self.first, self.signals[signal], self.kinds[signal], complex(pole), float(lag), out)
        return out[self.rows]

    def lowpassed(self, pole: complex) -> Array:
        """The first signal after one mode, with its sign kept."""
        driven = self._driven(pole, 0, 0.0)
        return driven.imag if pole.imag else driven.real

    def solved(self, modes: Modes) -> Solved:
        poles, count, integrates = modes.poles, len(self.signals), 0 in modes.poles
        shared, own = [self.elapsed if integrates else np.ones(len(self.y))], []
        for pole in poles:
            for signal, lag in enumerate(modes.lags):
                shared += _parts(self._driven(pole, signal, lag or 0.0), pole)
            if not (modes.rest and pole):
                own += _parts(np.exp((pole if pole.imag else pole.real) * self.elapsed), pole)
        direct = [k for k, kind in enumerate(self.kinds) if kind in (HELD, RAMPED) and modes.direct]
        table = np.column_stack([*shared, *(self.signals[k][self.rows] for k in direct), self.y])
        norms = np.linalg.norm(table[:, :-1], axis=0) + 1e-300
        whole = table
        if own:
            table = self._beyond(np.column_stack(own), table)
        a = table[:, :-1] / norms
        weights = np.linalg.solve(a.T @ a + 1e-13 * np.eye(len(norms)), a.T @ table[:, -1])
        residual, forced = table[:, -1] - a @ weights, whole[:, :-1] * (weights / norms)
        weights = iter(weights / norms)
        offset = next(weights)
        gains = [[complex(next(weights), -next(weights) if pole.imag else 0) for _ in range(count)] for pole in poles]
        at_once = np.bincount(direct, list(weights), count) if direct else np.zeros(count)
        constants = len(norms) + len(self._vector(modes))
        return Solved(
            modes,
            residual,
            np.array(gains).reshape(len(poles), count),
            offset,
            at_once,
            constants,
            len(own) * len(self.opens),
            forced,
        )

    def is_undriven(self, solved: Solved) -> bool:
        """Whether modes that outlast a run move by their starts, and not by the inputs. They would fit any drift."""
        poles, late = solved.modes.poles, self.elapsed > self.span / 2
        slow = [-pole.real * self.span < 2 for pole in poles for _ in range(len(self.signals) * (1 + bool(pole.imag)))]
        if not (solved.starts and any(slow) and late.any()):
            return False
        free = (self.y - solved.residual - solved.forced.sum(axis=1))[late]
        free -= (np.bincount(self.run[late], free) / np.bincount(self.run[late]).clip(1))[self.run[late]]
        return bool(
            free.std() > max(1.5 * solved.forced[:, 1 + np.flatnonzero(slow)].sum(axis=1).std(), solved.residual.std())
        )

    def _beyond(self, own: Array, table: Array) -> Array:
        """What is left of the `table` beside each run's `own` columns."""
        if len(self.opens) == 1:
            basis = np.linalg.qr(own).Q
            return table - basis @ (basis.T @ table)
        both = np.add.reduceat(own[:, :, None] * np.c_[own, table][:, None], self.opens)
        gram, pull = np.split(both, [own.shape[1]], axis=2)
        shares = np.linalg.solve(gram + 1e-10 * np.eye(own.shape[1]), pull)
        return table - np.einsum("nk,nkc->nc", own, shares[self.run])

    def _vector(self, modes: Modes) -> list[tuple[float, float, float]]:
        """The nonlinear constants, as (value, low, high): logarithms of rates, and dead times in steps."""
        fastest, slowest, found = np.log(np.pi / self.step), np.log(0.02 / self.span), []
        for pole in filter(None, modes.poles):
            found.append((np.log(-pole.real), slowest - 3 * bool(pole.imag), fastest + 1))
            found += [(np.log(pole.imag), slowest + 3, fastest - 0.03)] if pole.imag else []
        return found + [(lag / self.step, 0.0, self.span / self.step) for lag in modes.lags if lag is not None]

    def polished(self, modes: Modes) -> Solved:
        """With the poles and the dead times at the nearest optimum."""
        if not (vector := self._vector(modes)):
            return self.solved(modes)
        values, low, high = np.transpose(vector)

        def at(vector: Array) -> Modes:
            rest = iter(vector.tolist())
            poles = tuple(
                pole and complex(-np.exp(next(rest)), np.exp(next(rest)) if pole.imag else 0) for pole in modes.poles
            )
            return replace(
                modes, poles=poles, lags=tuple(lag if lag is None else next(rest) * self.step for lag in modes.lags)
            )

        # Counted from the start, so that the first step's length does not depend on the unit of time.
        values, unit = values.clip(low + 1e-6, high - 1e-6), np.linalg.norm(self.solved(modes).residual) + 1e-300
        found = least_squares(
            lambda shift: self.solved(at(values + shift)).residual / unit, 0 * values,
            bounds=(low - values, high - values),
            max_nfev=_EVALUATIONS + 2 * len(values), ftol=1e-3, xtol=1e-4,
        )  # fmt: skip
        return self.solved(at(values + found.x))


def _parts(values: Array, pole: complex) -> list[Array]:
    return [values.real, values.imag] if pole.imag else [values.real]


@kernel
def _factors(pole: complex, h: float) -> tuple[complex, complex, complex]:
    """What a mode's state, a constant input and a unit ramp are multiplied by over a time `h`."""
    z = pole * h
    if abs(z) < 1e-4:
        return 1 + z + z * z / 2, h * (1 + z / 2), h * h * (0.5 + z / 6)
    kept = np.exp(z)
    return kept, (kept - 1) / pole, (kept - 1 - z) / (pole * pole)


@kernel
def _respond(t: Array, first: Array, u: Array, kind: int, pole: complex, lag: float, out: Array) -> None:
    """Solve z' = pole·z + u(t − lag) in each run, from the steady state of the input before it."""
    z, slopes, last, kept, level, ramp = np.empty(len(t), dtype=np.complex128), np.zeros(len(t)), -1.0, 0j, 0j, 0j
    opens, earlier, before = 0, 0, 0.0
    for i in range(len(t)):
        if first[i]:
            opens, earlier = i, i
            before = u[i] if kind <= RAMPED else 0.0
            z[i] = -before / pole if pole != 0 else 0j
        else:
            h = t[i] - t[i - 1]
            if abs(h - last) > 1e-9 * h:
                kept, level, ramp = _factors(pole, h)
                last = h
            slopes[i - 1] = (u[i] - u[i - 1]) / h if kind == RAMPED and h > 0 else 0.0
            z[i] = kept * z[i - 1] + (level * u[i - 1] + ramp * slopes[i - 1] if kind != DOSED else 0j)
        z[i] += u[i] if kind == DOSED else 0.0
        out[i] = z[i]
        if lag > 0 and t[i] - lag <= t[opens]:
            out[i] = z[opens] + (before * (t[i] - lag - t[opens]) if pole == 0 else 0.0)
        elif lag > 0:
            while earlier + 1 < i and t[earlier + 1] < t[i] - lag:
                earlier += 1
            a, b, c = _factors(pole, t[i] - lag - t[earlier])
            out[i] = a * z[earlier] + b * u[earlier] + c * slopes[earlier]
