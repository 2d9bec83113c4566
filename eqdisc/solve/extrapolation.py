"""A compiled solver for stiff formulas with events: the linearly implicit Euler method, extrapolated to order 5.

It carries a *bundle* of nearby solutions through the same steps, with one Jacobian, so that their differences are
smooth and cheap derivatives. The method keeps its order under any matrix in place of the Jacobian.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqdisc.compiled import inner_kernel, kernel
from eqdisc.data.inputs import Array
from eqdisc.expressions.program import CONSTANT, Program, forward
from eqdisc.expressions.tree import Expr, nodes_of, rewritten, var, variables
from eqdisc.fields.symbolic import SymbolicField

Events = Mapping[Expr, Mapping[int, Expr]]  # what some states are set to when an expression rises through 0
_ORDER = 5
_STEPS, _STEPS_BY_ROW = 150, 20  # the first is for a tolerance of 1, and grows as that shrinks


class Bundles:
    """Solves a field's form for bundles of constants. A sign that can change is a variable, whose changes are found.

    Attributes:
        work: How many instructions each solution has run.
    """

    def __init__(self, field: SymbolicField, events: Events):
        signature = field.signature
        rates, moving = [part.expr for part in field.parts], {*signature.states, signature.time}
        signs = [node for node in nodes_of("sign", rates) if moving & set(variables(node))]
        guards = [*events, *(node[1] for node in signs)]
        modes = [f"mode§{j}" for j in range(len(guards))]
        frozen = dict(zip(signs, map(var, modes[len(events) :]), strict=True))
        after = [own.get(k, var(state)) for own in events.values() for k, state in enumerate(signature.states)]
        self._names = (*signature.states, *modes, *signature.variables[signature.dim :])
        self._constants, self._guards, self.work = [c.name for c in field.constants], len(guards), list[float]()
        self._programs = tuple(
            self.compiled(exprs, self._names) for exprs in ([rewritten(rate, frozen) for rate in rates], guards, after)
        )

    def compiled(self, exprs: Sequence[Expr], names: Sequence[str]) -> tuple[Array, Array, Array]:
        """A program in which each member of a bundle has its own constants, as if it were a run."""
        program = Program(exprs, names, {name: (j, True) for j, name in enumerate(self._constants)}, joint=True)
        return program.arrays

    def solve(
        self,
        x0: Array,
        constants: Array,
        t: Array,
        u: Array,
        first: Array,
        size: Array,
        tolerance: float,
        *,
        settle: bool = False,
    ) -> Array:
        """The states (rows, dim, members); NaN from where a run failed.

        Args:
            x0: The start of each run, (runs, dim, members).
            constants: (constants, members).
            t, u, first: Each row's time, its inputs, which are held until the next, and whether it starts a run.
            size: Each state's size, under which its errors are not relative to it, (dim,).
            settle: Whether a run ends as soon as it is steady.
        """
        x = np.full((len(t), *x0.shape[1:]), np.nan)
        x[first] = x0
        rates, guards, after = (widened(program, x0.shape[2]) for program in self._programs)
        tries = _solve(
            rates, guards, after, np.ascontiguousarray(constants).ravel(), np.ascontiguousarray(t, dtype=float),
            np.array(u, dtype=float, order="C"), np.array(first), size * tolerance, tolerance, settle, x,
        )  # fmt: skip
        self.work.append(tries * (len(rates[0]) + x0.shape[1] ** 2) * (x0.shape[2] + 6))
        return x


def widened(program: tuple[Array, Array, Array], members: int) -> tuple[Array, Array, Array]:
    """The program for a table of constants (constants, members)."""
    code = program[0].copy()
    code[code[:, 0] == CONSTANT, 1] *= members
    return code, *program[1:]


def evaluated(program: tuple[Array, Array, Array], x: Array, rest: Array, constants: Array) -> Array:
    """Some expressions (rows, count, members), of states (rows, dim, members) and of inputs and times (rows, more)."""
    (rows, dim, members), (code, numbers, outputs) = x.shape, widened(program, x.shape[2])
    z = np.empty((dim + rest.shape[1] + 1, rows, members))
    z[:dim], z[dim:-1], z[-1] = x.swapaxes(0, 1), rest.T[..., None], np.arange(members)
    registers = np.empty((len(code), rows * members))
    forward(
        code,
        numbers,
        0,
        len(code),
        z.reshape(len(z), -1),
        np.ascontiguousarray(constants).ravel(),
        registers,
        rows * members,
    )
    return registers[outputs].reshape(-1, rows, members).swapaxes(0, 1)


@inner_kernel
def _at(program: Any, state: Array, now: float, z: Array, constants: Array, r: Array, out: Array) -> None:
    code, numbers, outputs = program
    members = state.shape[1]
    for m in range(members):
        for k in range(len(state)):
            z[k, m] = state[k, m]
        z[-2, m] = now
    forward(code, numbers, 0, len(code), z, constants, r, members)
    for j in range(len(outputs)):
        for m in range(members):
            out[j, m] = r[outputs[j], m]


@inner_kernel
def _factorise(jacobian: Array, h: float, lu: Array, pivots: Array) -> None:
    """Of I − h·jacobian, with partial pivoting."""
    n = len(lu)
    for i in range(n):
        for j in range(n):
            lu[i, j] = (i == j) - h * jacobian[i, j]
    for k in range(n):
        pivots[k] = k
        for i in range(k + 1, n):
            if abs(lu[i, k]) > abs(lu[pivots[k], k]):
                pivots[k] = i
        for j in range(n):
            lu[k, j], lu[pivots[k], j] = lu[pivots[k], j], lu[k, j]
        for i in range(k + 1, n):
            if lu[i, k] != 0:
                lu[i, k] /= lu[k, k]
                for j in range(k + 1, n):
                    lu[i, j] -= lu[i, k] * lu[k, j]


@inner_kernel
def _substitute(lu: Array, pivots: Array, b: Array) -> None:
    n, members = b.shape
    for k in range(n):
        for m in range(members if pivots[k] != k else 0):
            b[k, m], b[pivots[k], m] = b[pivots[k], m], b[k, m]
    for i in range(n):
        for j in range(i):
            entry = lu[i, j]
            if entry != 0:
                for m in range(members):
                    b[i, m] -= entry * b[j, m]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            entry = lu[i, j]
            if entry != 0:
                for m in range(members):
                    b[i, m] -= entry * b[j, m]
        inverse = 1 / lu[i, i]
        for m in range(members):
            b[i, m] *= inverse


@inner_kernel
def _step(rates: Any, state: Array, now: float, h: float, z: Array, constants: Array, r: Array, work: Any) -> None:
    """Fill the table: its row 0 with the change over `h`, and its row 1 with that of one order less."""
    jacobian, slope, f, trial, table, lu, pivots = work
    dim, members = state.shape
    for j in range(_ORDER):
        count = j + 1
        _factorise(jacobian, h / count, lu, pivots)
        for s in range(count):
            if s:
                _at(rates, trial, now + s * h / count, z, constants, r, f)
            for k in range(dim):
                for m in range(members):
                    f[k, m] = h / count * ((f[k, m] if s else slope[k, m]) + h / count * jacobian[k, dim])
            _substitute(lu, pivots, f)
            for k in range(dim):
                for m in range(members):
                    table[j, k, m] = f[k, m] + (table[j, k, m] if s else 0.0)
                    trial[k, m] = state[k, m] + table[j, k, m]
        for i in range(j - 1, -1, -1):
            weight = (i + 1) / (j - i)
            for k in range(dim):
                for m in range(members):
                    table[i, k, m] = table[i + 1, k, m] + weight * (table[i + 1, k, m] - table[i, k, m])
    for k in range(dim):
        for m in range(members):
            trial[k, m] = state[k, m] + table[0, k, m]


@kernel
def _solve(
    rates: Any, guards: Any, after: Any, constants: Array, t: Array, u: Array, first: Array, floor: Array,
    tolerance: float, settle: bool, x: Array,
) -> int:  # fmt: skip
    """Fill `x` from the rows that are `first`. Returns the number of steps that were tried."""
    (_, dim, members), count = x.shape, len(guards[2])
    room, width = max(members, dim + 1), dim + count + u.shape[1] + 2
    z, probe = np.zeros((width, room)), np.zeros((width, room))
    r = np.empty((max(len(rates[0]), len(guards[0]), len(after[0])), room))
    state, slope, f, trial = (
        np.empty((dim, members)),
        np.empty((dim, members)),
        np.empty((dim, members)),
        np.empty((dim, members)),
    )
    nudged, responses, jacobian = np.empty((dim, dim + 1)), np.empty((dim, dim + 1)), np.empty((dim, dim + 1))
    before, behind, assigned = (
        np.empty((count, members)),
        np.empty((count, members)),
        np.empty((len(after[2]), members)),
    )
    table = np.empty((_ORDER, dim, members))
    work = jacobian, slope, f, trial, table, np.empty((dim, dim)), np.empty(dim, dtype=np.int64)
    for m in range(members):
        z[-1, m] = m
    total, tries, h, most = 0, 0, 0.0, int(_STEPS * tolerance ** (-1 / 4))
    for i in range(len(t) - 1):
        if first[i + 1] or np.isnan(x[i, 0, 0]):
            continue
        now, end, fresh = t[i], t[i + 1], True
        tries, h = (0, 0.0) if first[i] else (tries - _STEPS_BY_ROW, h)
        for m in range(members):
            for k in range(dim):
                state[k, m] = x[i, k, m]
            for k in range(u.shape[1]):
                z[dim + count + k, m] = u[i, k]
        # A guard is read just after its time, so that what happens at a sample has happened at its reading.
        _at(guards, state, now + 1e-13 * abs(now) + 1e-200, z, constants, r, before)
        for j in range(count):
            for m in range(members):
                z[dim + j, m] = 1.0 if before[j, 0] > 0 else -1.0
        reach = np.inf
        while now < end and tries < most:
            if fresh:
                _at(rates, state, now, z, constants, r, slope)
                for m in range(dim + 1):
                    for k in range(width):
                        probe[k, m] = z[k, 0]
                    for k in range(dim):
                        nudged[k, m] = state[k, 0] + (k == m) * 1e-7 * (abs(state[k, 0]) + floor[k])
                _at(rates, nudged, now, probe, constants, r, responses)
                for m in range(dim):
                    for k in range(dim):
                        jacobian[k, m] = (responses[k, m] - responses[k, dim]) / (nudged[m, m] - state[m, 0])
                h = h or 1e-3 * min(end - now, 1e3)
                soon = now + 1e-7 * (abs(now) + h)
                _at(rates, state, soon, z, constants, r, f)
                for k in range(dim):  # the last column is the derivative by the time
                    jacobian[k, dim] = (f[k, 0] - slope[k, 0]) / (soon - now)
            taken = min((end - now) / np.ceil((end - now) / h), reach)
            _step(rates, state, now, taken, z, constants, r, work)
            tries, total, error, moved, fresh = tries + 1, total + 1, 1e-10, 0.0, False
            for k in range(dim):
                allowed = floor[k] + tolerance * max(abs(trial[k, 0]), abs(state[k, 0]))
                share = abs(table[0, k, 0] - table[1, k, 0]) / allowed
                error, moved = (
                    max(error, share if share < 1e10 and abs(trial[k, 0]) < 1e100 else 1e10),
                    max(moved, abs(table[0, k, 0]) / allowed),
                )
            if error > 1 or taken > h / 2:
                h = taken * min(max(0.85 * error ** (-1 / _ORDER), 0.1), 5.0)
            if error > 1:
                tries = tries if now + h > now and h > 1e-30 * (end - now) else most
                continue
            later, share, crossed = end if taken >= end - now else now + taken, 2.0, -1
            _at(guards, trial, later + 1e-13 * abs(later), z, constants, r, behind)
            for j in range(count):
                own = before[j, 0] / (before[j, 0] - behind[j, 0])
                if (behind[j, 0] > 0) != (z[dim + j, 0] > 0) and (own < share or crossed < 0):
                    share, crossed = own, j
            if crossed >= 0 and share < 1 - 1e-5 and taken > 1e-11 * (abs(now) + h):
                reach = taken * max(share * (1 + 1e-6), 1e-3)
                continue
            for k in range(dim):
                for m in range(members):
                    state[k, m] = trial[k, m]
            if crossed >= 0:
                _cross(rates, after, crossed, before, behind, taken, state, later, z, constants, r, slope, f, assigned)
                _at(guards, state, later + 1e-13 * abs(later), z, constants, r, behind)
            for j in range(count):
                before[j, 0] = behind[j, 0]
            now, reach, fresh = later, np.inf, True
            if settle and moved < 1 and taken > (now - t[i]) / 4 and now - t[i] > 1e-6 * (end - t[i]):
                now = end
        for k in range(dim if now >= end else 0):
            for m in range(members):
                x[i + 1, k, m] = state[k, m]
    return total


@inner_kernel
def _cross(
    rates: Any, after: Any, crossed: int, before: Array, behind: Array, taken: float, state: Array, now: float,
    z: Array, constants: Array, r: Array, slope: Array, f: Array, assigned: Array,
) -> None:  # fmt: skip
    """Take each member back to its own moment of crossing, switch the modes, apply the events, and go on."""
    (dim, members), speed = state.shape, (behind[crossed, 0] - before[crossed, 0]) / taken
    _at(rates, state, now, z, constants, r, slope)
    for m in range(members):
        for k in range(dim):
            state[k, m] -= slope[k, m] * (behind[crossed, m] - behind[crossed, 0]) / speed
    for j in range(len(behind)):
        if behind[j, 0] > 0 > z[dim + j, 0] and j * dim < len(assigned):
            _at(after, state, now, z, constants, r, assigned)
            for k in range(dim):
                for m in range(members):
                    state[k, m] = assigned[j * dim + k, m]
        for m in range(members):
            z[dim + j, m] = 1.0 if behind[j, 0] > 0 else -1.0
    _at(rates, state, now, z, constants, r, f)
    for m in range(members):
        for k in range(dim):
            state[k, m] += f[k, m] * (behind[crossed, m] - behind[crossed, 0]) / speed
