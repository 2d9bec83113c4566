"""A compiled Dormand–Prince solver for formulas, with their doses, switches and delays. It also iterates maps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.integrate import DOP853, RK45

from eqdisc.compiled import inlined, inner_kernel
from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.expressions.program import forward_at
from eqdisc.expressions.tree import Expr, nodes_of
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Solution
from eqdisc.solve.signals import Signals, breaks

# The stages' weights and times, two estimates of the error, and its order. The last stage is at the end of the step.
_FIFTH = np.vstack([np.c_[RK45.A, np.zeros(6)], RK45.B]), np.r_[RK45.C, 1], np.array([RK45.E, 0 * RK45.E]), 5
_EIGHTH = np.vstack([DOP853.A, DOP853.B]), np.r_[DOP853.C, 1], np.array([DOP853.E5, DOP853.E3]), 8
_GAIN = 50  # evaluations of a formula here, in the time of the one from Python that efforts count
_HUGE = 1e100  # times a state's size
_CALLS, _CALLS_BY_INTERVAL = 1_200_000, 180  # beyond their sum, a problem counts as too stiff for this method
_FAIR_TRIAL = 10_000  # steps, whose pace may show that the end is out of reach
_STEPS_IN_A_LAG = 16  # the past is a cubic in each step, which is less accurate than the step itself
_DONE, _DIVERGED, _UNFINISHED, _FULL = range(4)


def solve(
    field: SymbolicField, x0: Array, course: Samples, size: Array, effort: float = np.inf, *,
    jumps: tuple[Mapping[int, Expr], Array] | None = None, kicks: Array | None = None,
    tolerance: float = 1e-10,
) -> Solution:  # fmt: skip
    """Solve from `x0`, which is after any first dose. If that takes too many steps, the rest is NaN.

    Args:
        x0: Or the states (rows, dim) at the first few samples, which the solution then passes through.
        size, effort: As for `Transition.solve`.
        jumps: Their formulas by state, and whether each happens at each sample.
        kicks: What is added to the states at the start and at the end of each interval, (intervals, 2, dim).
    """
    known = np.atleast_2d(x0)
    x0 = known[0]
    signals, (added, fires) = Signals.of(field), jumps or ({}, np.zeros((len(course), 0), dtype=bool))
    wide, dim, elapsed, h = signals.wide(field), len(x0), course.t - course.t[0], np.diff(course.t)
    (timing,), _, (signs,) = signals.timings(field, course.run[:1])
    timing[len(signals.source) :] -= course.t[0]
    cuts = [
        timing,
        *(elapsed[breaks(course, place, fires.sum(axis=1) > 0)] + timing[j] for j, place in enumerate(signals.source)),
    ]
    size = np.where((size := np.maximum(size, np.abs(x0))) > 0, size, 1.0)
    exprs = tuple(part.expr for part in wide.parts)
    program, doses = wide.joint_program(exprs), wide.joint_program(tuple(added.values()))
    (fixed, code), (_, numbers, outputs), (terms, equations) = (
        program.at_one_point,
        program.arrays,
        wide.matrix.nonzero(),
    )
    summands = np.column_stack([outputs[terms], equations]).astype(np.uint64)
    # The higher order pays where steps may be long. Kinks, a remembered past and kicks of noise keep them short.
    short = kicks is not None or (signals.source < dim).any() or wide.once("kinks", lambda: _has_kinks(exprs))
    tableau = _FIFTH if short else _EIGHTH
    stages = len(tableau[1]) - 1
    abrupt = signals.count or added or kicks is not None or len(known) > 1 or "hold" in course.inputs.rules
    model = (
        code, numbers, summands, wide.table, wide.matrix[terms, equations], elapsed,
        np.ascontiguousarray(course.inputs.polynomials(np.arange(len(h)), h).transpose(1, 2, 0)), signals.source,
        timing, signs, np.r_[course.t[0], course.run[0]],
    )  # fmt: skip
    dosing = (
        np.vstack(doses.at_one_point),
        *doses.arrays[1:],
        np.empty(len(doses.arrays[0])),
        np.array([*added], dtype=np.int64),
        fires,
        np.ascontiguousarray(course.u),
    )
    floor = tolerance / 100 * np.where(x0 != 0, np.maximum(np.abs(x0), 1e-100 * size), size)
    most, room, status = (
        int(min(_GAIN * effort, _CALLS + _CALLS_BY_INTERVAL * len(h)) / stages),
        2 * len(h) + 500,
        _FULL,
    )
    work = np.zeros(wide.signature.width), np.empty(len(numbers))
    forward_at(fixed, numbers, work[0], wide.table, work[1])
    while status == _FULL:
        x, history = np.full((len(course), dim), np.nan), np.empty((room := min(4 * room, most + 1), 2 + 4 * dim))
        x[: len(known)] = known
        status, steps, tries = _solve(
            model, dosing, tableau, not abrupt and bool(h.all()), np.r_[np.sort(np.concatenate(cuts)), np.inf],
            np.zeros((0, 2, dim)) if kicks is None else kicks,
            float(field.signature.interval), tolerance, floor, _HUGE * size, most, x, history,
            work, x0.astype(float), np.empty(dim), np.zeros((stages + 1, dim)),
        )  # fmt: skip
    reached, history = np.flatnonzero(~np.isnan(x[:, 0])), history[:steps]
    between = np.interp(history[:, 0], elapsed, np.arange(len(course))).clip(max=reached[-1])
    inner = np.flatnonzero(between != np.floor(between))
    position, rows = np.unique(np.r_[reached, between[inner]], return_index=True)
    last = course.t[0] + max(history[-1, 0] if steps else 0.0, elapsed[reached[-1]])
    nodes = np.vstack([x[reached], history[inner, 2 : 2 + dim]])[rows]
    return Solution(x, position, nodes, float(last) if status == _DIVERGED else None, stages * tries // _GAIN)


def _has_kinks(exprs: tuple[Expr, ...]) -> bool:
    return bool(nodes_of("sign", exprs) or nodes_of("abs", exprs))


@inlined
def _rates(
    model: Any, i: int, middle: float, now: float, state: Array, history: Array, steps: int, work: Any, out: Array
) -> None:
    """The rates at a time `now` of interval `i`, in a stretch around `middle` in which no signal jumps."""
    code, numbers, summands, constants, weights, elapsed, polynomials, source, timing, signs, origin = model
    z, registers = work
    dim, count = len(state), len(timing)
    for k in range(dim):
        z[k] = state[k]
    for j in range(count):
        if j >= len(source):
            z[dim + j] = signs[j - len(source)] * (1.0 if middle > timing[j] else -1.0)
            continue
        then = max(now - timing[j], 0.0)
        inside = max(then + 1e-7 * (middle - now), 0.0)
        if source[j] >= dim:
            m = min(int(np.searchsorted(elapsed, inside, side="right")), len(elapsed) - 1) - 1
            z[dim + j] = _input(polynomials, elapsed, m, source[j] - dim, then)
        elif timing[j] == 0:
            z[dim + j] = state[source[j]]
        elif steps == 0:
            z[dim + j] = history[0, 2 + source[j]]
        else:  # a row of the history holds a step's start and length, and its states and rates at both ends
            m, k = int(np.searchsorted(history[:steps, 0], inside, side="right")) - 1, 2 + source[j]
            h, first, rise = history[m, 1], history[m, k], history[m, k + dim] - history[m, k]
            s, early, late = (
                (then - history[m, 0]) / h,
                history[m, k + 2 * dim] * h - rise,
                history[m, k + 3 * dim] * h - rise,
            )
            z[dim + j] = first + s * (rise + early + s * (-2 * early - late + s * (early + late)))
    for k in range(polynomials.shape[1]):
        z[dim + count + k] = _input(polynomials, elapsed, i, k, now)
    z[-2], z[-1] = origin[0] + now, origin[1]
    forward_at(code, numbers, z, constants, registers)
    for k in range(dim):
        out[k] = 0.0
    for j in range(len(weights)):
        out[summands[j, 1]] += weights[j] * registers[summands[j, 0]]


@inlined
def _input(polynomials: Array, elapsed: Array, i: int, k: int, now: float) -> float:
    s = (now - elapsed[i]) / max(elapsed[i + 1] - elapsed[i], 1e-300)
    return polynomials[i, k, 0] + s * (polynomials[i, k, 1] + s * (polynomials[i, k, 2] + s * polynomials[i, k, 3]))


@inner_kernel
def _solve(
    model: Any, dosing: Any, tableau: Any, continuous: bool, cuts: Array, kicks: Array, interval: float,
    tolerance: float, floor: Array, limit: Array, most: int, x: Array, history: Array, work: Any,
    state: Array, trial: Array, k: Array,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `x` from its first row. Returns the status, the steps taken, and the steps tried."""
    constants, elapsed, source, timing, dim = model[3], model[5], model[7], model[8], x.shape[1]
    code, numbers, added, registers, targets, fires, u = dosing
    z, (a, c, errors, order), last = work[0], tableau, len(k) - 1
    longest, steps, tries, cut, h = np.inf, 0, 0, 0, elapsed[-1]
    for j in range(len(source)):
        if source[j] < dim and timing[j] > 0:
            longest = min(longest, max(timing[j] / _STEPS_IN_A_LAG, 1e-4 * elapsed[-1]))
    for r in range(dim):
        history[0, 2 + r] = state[r]
    for i in range(len(x) - 1):
        now = elapsed[i]
        for r in range(dim if len(kicks) else 0):
            state[r] += kicks[i, 0, r]
        for _ in range(round((elapsed[i + 1] - now) / interval) if interval else 0):
            _rates(model, i, now, now, state, history, 0, work, trial)
            state, trial, now = trial, state, now + interval
        while now < elapsed[i + 1] and not interval:
            while cuts[cut] <= now:
                cut += 1
            end = min(cuts[cut], elapsed[i + 1])
            middle = (now + end) / 2
            if not (continuous and steps):  # or else the last stage of the step before has these rates
                _rates(model, i, middle, now, state, history, steps, work, k[0])
            while now < end:
                if tries >= most or (tries > _FAIR_TRIAL and tries * elapsed[-1] > 3 * most * now):
                    return _UNFINISHED, steps, tries
                if steps + 1 >= len(history):
                    return _UNFINISHED if len(history) > most else _FULL, steps, tries
                tries, taken = tries + 1, (end - now) / np.ceil((end - now) / min(h, longest))
                for s in range(1, last + 1):
                    for r in range(dim):
                        total = 0.0
                        for m in range(s):
                            total += a[s, m] * k[m, r]
                        trial[r] = state[r] + taken * total
                    _rates(model, i, middle, now + taken * c[s], trial, history, steps, work, k[s])
                error = 1e-30
                for r in range(dim):
                    fine, coarse, allowed = 0.0, 0.0, floor[r] + tolerance * max(abs(state[r]), abs(trial[r]))
                    for m in range(last + 1):
                        fine += errors[0, m] * k[m, r]
                        coarse += errors[1, m] * k[m, r]
                    share = 0.0 if fine == 0 else abs(taken * fine) / allowed / np.sqrt(1 + (0.1 * coarse / fine) ** 2)
                    error = max(error, share if share < 1e30 and abs(trial[r]) < limit[r] else 1e30)
                factor = min(max(0.9 * error ** (-1 / order), 0.1), 10)
                # A step that was cut to end at a sample, and passed, is no reason for shorter ones.
                h = max(taken * factor, h * (error <= 1 and taken < h / 2), taken * (error <= 0.8))
                if error > 1:
                    if now + h == now or h < 1e-15 * elapsed[-1] * (now > 0) + 1e-200:
                        return _DIVERGED, steps, tries
                    continue
                history[steps, 0], history[steps, 1] = now, taken
                for r in range(dim):
                    history[steps, 2 + r], history[steps, 2 + dim + r] = state[r], trial[r]
                    history[steps, 2 + 2 * dim + r], history[steps, 2 + 3 * dim + r] = k[0, r], k[last, r]
                    state[r], k[0, r] = trial[r], k[last, r]
                steps, now = steps + 1, end if taken >= end - now else now + taken
        for r in range(dim if len(kicks) else 0):
            state[r] += kicks[i, 1, r]
        if len(targets) and fires[i + 1].any():
            for r in range(dim):
                z[r] = state[r]
            for r in range(u.shape[1]):
                z[dim + len(timing) + r] = u[i + 1, r]
            z[-2], z[-1] = model[10][0] + elapsed[i + 1], model[10][1]
            forward_at(code, numbers, z, constants, registers)
            for j in range(len(targets)):
                state[targets[j]] += registers[added[j]] if fires[i + 1, j] else 0.0
        for r in range(dim):
            state[r] = state[r] if np.isnan(x[i + 1, r]) else x[i + 1, r]
            if not abs(state[r]) < limit[r]:
                return _DIVERGED, steps, tries
        for r in range(dim):
            x[i + 1, r] = state[r]
    return _DONE, steps, tries
