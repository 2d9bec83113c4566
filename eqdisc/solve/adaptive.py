"""One accurate solution of a field, stiff or not, which ends with a status and never hangs."""

import math
import warnings
from itertools import pairwise
from threading import RLock

import numpy as np
from scipy.integrate import LSODA, RK45

from eqdisc.data.samples import TIME, Samples
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Solution

_RELATIVE, _ABSOLUTE = 1e-10, 1e-12  # tolerances; the second is a share of each state's scale
_KINKED = 1e3  # times both, for a field with countless kinks, each of which they would have resolved
_FAR, _HUGE = 10.0, 1e100  # times a state's size
_BLOCK = 5_000  # steps between two looks at the solver's pace
_MOST_STEPS, _MOST_STEPS_FAR, _PATIENCE = 5_000_000, 50_000, 150_000
_ONE_AT_A_TIME = RLock()  # neither LSODA nor the filters of warnings are safe between threads
_POWERS = np.arange(4.0)
_SHORT, _TRIES = 3, 8  # a stretch of this many intervals is first given this many explicit steps for each


def solve(field: Field, x0: Array, course: Samples, size: Array, *, effort: float = math.inf) -> Solution:
    """Solve from `x0` at the course's first time.

    Args:
        size: The typical size of each state, (dim,). It sets the absolute tolerance, and what counts as far away.
        effort: Stop early after about this many evaluations of the field.
    """
    if not (new := np.diff(course.t, prepend=-np.inf) > 0).all():  # replicates
        part, rows = solve(field, x0, course[new], size, effort=effort), np.cumsum(new) - 1
        reached = np.flatnonzero(np.isfinite(part.x[rows, 0]))
        return part._replace(x=part.x[rows], position=reached.astype(float), nodes=part.x[rows[reached]])
    solver = _Solver(field, x0, course, size, effort)
    # The solver restarts wherever an input jumps or bends.
    value, slope, *bends = solver.polynomials.swapaxes(0, 1)
    jumps = (value[1:] != value[:-1]) & (slope[:-1] == 0)
    changes = (jumps | (np.diff(slope, axis=0) != 0) | np.any(bends, axis=0)[:-1] | np.any(bends, axis=0)[1:]).any(
        axis=1
    )
    with _ONE_AT_A_TIME, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "lsoda", module="scipy")  # a failure ends the solution, with its status
        for first, last in pairwise(np.unique([0, *(1 + np.flatnonzero(changes)), len(course.t) - 1]).tolist()):
            solver.interval, brief = first, last - first <= _SHORT
            while brief and first < last and solver.explicit(first):
                first += 1
            if solver.calls > effort or (first < last and not solver.multistep(first, last)):
                break
    reached = np.flatnonzero(~np.isnan(solver.x[:, 0]))
    between = np.interp(solver.times, solver.elapsed, np.arange(len(course))).clip(max=reached[-1])
    position, rows = np.unique(np.r_[reached, between], return_index=True)
    nodes = np.vstack([solver.x[reached], np.reshape(solver.nodes, (-1, len(x0)))])[rows]
    return Solution(solver.x, position, nodes, solver.diverged_at, solver.calls)


class _Solver:
    def __init__(self, field: Field, x0: Array, course: Samples, size: Array, effort: float):
        self.field, self.course, self.effort, self.dim = field, course, effort, len(x0)
        self.elapsed, h = course.t - course.t[0], np.diff(course.t)
        # In the time since each sample, (intervals, 4, inputs).
        self.polynomials = (
            course.inputs.polynomials(np.arange(len(h)), h).swapaxes(0, 1) / h[:, None, None] ** _POWERS[:, None]
        )
        self.size = np.maximum(size, np.abs(x0))
        self.size[self.size == 0] = 1.0
        loose = _KINKED if field.kinked else 1.0
        self.relative = loose * _RELATIVE
        self.floor = loose * _ABSOLUTE * np.where(x0 != 0, np.maximum(np.abs(x0), 1e-100 * self.size), self.size)
        self.x = np.full((len(course.t), self.dim), np.nan)
        self.x[0] = x0
        self.point = course.points(self.x[:1], slice(1))
        self.times: list[float] = []
        self.nodes: list[Array] = []
        self.diverged_at: float | None = None
        self.interval, self.calls = 0, 0
        self.mark, self.best_pace = 0.0, 0.0

    def at(self, now: float, state: Array) -> Array:
        z, course, i = self.point[0], self.course, self.interval
        z[: self.dim], z[TIME] = state, course.t[0] + now
        if course.inputs.rules:
            z[self.dim : TIME] = (now - self.elapsed[i]) ** _POWERS @ self.polynomials[i]
        self.calls += 1
        return self.point

    def rates(self, now: float, state: Array) -> Array:
        return self.field.rates(self.at(now, state))[0]

    def explicit(self, i: int) -> bool:
        """Cross one interval by a few Dormand–Prince steps, which cost far less than restarting a multistep method."""
        now, end, state = float(self.elapsed[i]), float(self.elapsed[i + 1]), self.x[i]
        k, h = np.zeros((7, self.dim)), end - now
        times: list[float] = []
        nodes: list[Array] = []
        k[0] = self.rates(now, state)
        for _ in range(_TRIES):
            for s in range(1, 6):
                k[s] = self.rates(now + RK45.C[s] * h, state + h * (RK45.A[s, :s] @ k[:s]))
            after = state + h * (RK45.B @ k[:6])
            k[6] = self.rates(now + h, after)
            # The estimate is of the fourth-order formula, and the step taken is of the fifth.
            error = h * (np.abs(RK45.E @ k) / (self.floor + self.relative * np.abs(after))).max() / 100
            if not (error < 1e6 and (np.abs(after) < _HUGE * self.size).all()):
                return False
            if error <= 1 and h >= end - now:
                self.x[i + 1] = after
                self.times += times
                self.nodes += nodes
                return True
            if error <= 1:
                now, state, k[0] = now + h, after, k[6]
                times.append(now)
                nodes.append(state)
            h = (end - now) / math.ceil((end - now) / h * max(error, 1e-3) ** 0.2 / 0.85)
        return False

    def multistep(self, first: int, last: int) -> bool:
        """Go from sample `first` to `last` by LSODA, which turns implicit when that pays. False if it stopped early."""
        elapsed, limit, done = self.elapsed, _HUGE * self.size, first + 1
        lsoda = LSODA(self.rates, elapsed[first], self.x[first], elapsed[last], rtol=self.relative, atol=self.floor)
        while done <= last:
            before = lsoda.t
            lsoda.step()
            lost = lsoda.status == "failed" or lsoda.t == before or not (np.abs(lsoda.y) < limit).all()
            if lost or (len(self.times) % _BLOCK == _BLOCK - 1 and self.running_away(lsoda.t, lsoda.y)):
                self.diverged_at = float(self.course.t[0] + before)
                return False
            self.times.append(lsoda.t)
            self.nodes.append(lsoda.y)
            if lsoda.t >= elapsed[done]:
                reached = min(int(elapsed.searchsorted(lsoda.t, side="right")), last + 1)
                self.x[done:reached], done = lsoda.dense_output()(elapsed[done:reached]).T, reached
            if self.calls > self.effort:
                return False
        return True

    def running_away(self, now: float, state: Array) -> bool:
        """Whether the steps have shrunk so much that the end is out of reach, as they do near a singularity."""
        pace, self.mark = now - self.mark, now
        self.best_pace = max(self.best_pace, pace)
        needed = len(self.times) + _BLOCK * (self.elapsed[-1] - now) / pace
        if pace < self.best_pace / 4:
            if (np.abs(state) > _FAR * self.size).any():
                return bool(needed > _MOST_STEPS_FAR)
            # Near the data, fast motion may be the chatter of a sign term, which dies down.
            return bool(needed > _MOST_STEPS and len(self.times) > _PATIENCE)
        if needed > _MOST_STEPS and len(self.times) > 10 * _BLOCK and self.effort == math.inf:
            raise InputError(
                f"The motion is too fast for this time span, which would take about {needed:.0e} steps. "
                f"Simulate up to time {self.course.t[0] + self.elapsed[-1] * _MOST_STEPS / needed / 2:.3g} at most."
            )
        return False
