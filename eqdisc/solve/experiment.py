"""The flow of a differential equation with doses, switches and delays.

Each step is cut into pieces wherever something jumps, so that collocation sees only smooth rates. The cuts move with
the constants, which gives a lag or the moment of a switch its slope. A dose, or the noise in the
dynamics, is a last piece of length 0.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import TIME, Samples
from eqdisc.errors import InputError
from eqdisc.expressions.tree import Expr
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Past, Solution, Step
from eqdisc.solve import adaptive, collocation, explicit
from eqdisc.solve.scheduled import Scheduled
from eqdisc.solve.sensitivity import accumulated
from eqdisc.solve.signals import Signals, breaks

_FRACTIONS = np.array([0, 0.5, 1])


class Experiment(Scheduled):
    kind = "experiment"
    divisible = has_pieces = True

    def __init__(
        self, starts: Mapping[int, Expr] | None = None, jumps: Mapping[int, Expr] | None = None, *, noisy: bool = False
    ):
        """With `noisy`, a step reads the field only on the flow from its start, as Itô's integral does."""
        super().__init__(starts, jumps)
        self.noisy = noisy

    def linearise(self, field: Any, x: Array, mesh: Mesh) -> Step:
        fires = self.fires(field, mesh.samples)
        if not (self.noisy or Signals.of(field).count or fires[~mesh.samples.first].any()):
            return collocation.linearise(field, x, mesh.h, mesh.context)
        return _Pieces(self, field, x, mesh, fires).joined()

    def sensitivity(self, field: Field, step: Step, mesh: Mesh) -> Array:
        return step.detail.sensitivity() if step.detail else super().sensitivity(field, step, mesh)

    def local_error(self, field: Field, step: Step, mesh: Mesh) -> Array:
        if not (pieces := step.detail):
            return collocation.local_error(field, step, mesh.h)
        return np.add.reduceat(np.abs(collocation.local_error(pieces.wide, pieces.step, pieces.h)), pieces.firsts)

    def solve(
        self, field: Any, x0: Array, course: Samples, size: Array, effort: float, kicks: Array | None = None
    ) -> Solution:
        jumps = self.jumps, self.fires(field, course)
        solution = explicit.solve(field, x0, course, size, effort, jumps=jumps, kicks=kicks)
        if np.isfinite(solution.x[-1, 0]) or solution.diverged_at is not None or effort < np.inf:
            return solution
        if Signals.of(field).delays or kicks is not None:
            raise InputError(
                "The motion is too fast or too stiff to follow with a delay or noise. Simulate a shorter time."
            )
        x, dosed = np.full_like(solution.x, np.nan), np.flatnonzero(jumps[1].any(axis=1))
        x[0] = x0
        for first, last in pairwise(np.unique([0, *dosed, len(x) - 1])):
            part = adaptive.solve(field, x[first], course[first : last + 1], size)
            x[first : last + 1] = part.x
            if part.diverged_at is not None:
                break
            x[last] = self.dosed(field, x[last], course[last:])
        reached = np.flatnonzero(np.isfinite(x[:, 0]))
        return Solution(x, reached.astype(float), x[reached], part.diverged_at, solution.calls)


class _Cuts(NamedTuple):
    """The moments at which a signal jumps or bends: each one's clock, trajectory and signal, and its sample if any."""

    clock: Array
    trajectory: Array
    signal: Array
    sample: Array


class _Pieces:
    """The linearised pieces of all the steps. The states at the cuts are solved for, from each step's start.

    Attributes:
        owner: The step of each piece, and `firsts` the first piece of each step.
        after: How a change at each piece's end moves the end of its step, (pieces, dim, dim).
    """

    def __init__(self, transition: Experiment, field: SymbolicField, x: Array, mesh: Mesh, fires: Array):
        samples, signals = mesh.samples, Signals.of(field)
        self.field, self.signals, self.wide, self.mesh, self.dim = field, signals, signals.wide(field), mesh, x.shape[1]
        self.opens, self.trajectory = np.flatnonzero(samples.first), np.cumsum(samples.first) - 1
        self.timing, self.by_parameter, self.signs = signals.timings(field, samples.run[self.opens])
        self.nodes_clock = np.interp(mesh.position, np.arange(len(samples)), samples.clock)
        dosed = fires.any(axis=1) & ~samples.first
        self.cuts = self._cuts(dosed)
        self._lay_out(np.flatnonzero(dosed), transition.noisy)

        z = samples.points(x[mesh.at_samples[dosed]], dosed)
        states = x[self.owner] + self.fraction[:, None] * (x[self.owner + 1] - x[self.owner])
        states = np.vstack([states, x[-1]])
        if len(self.doses):  # a step's end is after its dose
            undosed = np.isin(self.owner, self.owner[self.doses])
            states[:-1][undosed] = x[self.owner[undosed]]
        inner, slopes = np.r_[np.diff(self.owner) == 0, False], None
        # The first round only corrects the states at the cuts, and finds the slopes by which the past is interpolated.
        rounds = 2 + bool(len(self.doses)) if inner.any() else 1 + (signals.source < self.dim).any()
        for left in reversed(range(rounds)):
            if left == rounds - 1 or (signals.source < self.dim).any():  # the past of an input is known at once
                self._read_past(states, slopes)
            self.step = step = collocation.linearise(self.wide, states, self.h, self.context)
            if len(self.doses):
                z[:, : self.dim] = states[self.doses]
                added, by_state, self.dose_columns = transition.jumped(field, z, fires[dosed])
                step.miss[self.doses] += added
                step.jacobian[self.doses] += by_state
            if left:
                carried = np.where(np.r_[False, inner[:-1]][:, None, None], step.jacobian, 0.0)
                moves = accumulated(carried, step.miss[..., None], np.zeros((self.dim, 1)))[1:, :, 0]
                states[1:][inner] += moves[inner]
                if (signals.source < self.dim).any():
                    slopes = [self.wide.rates(step.points[:, end]) for end in (0, 2)]
        self.states, self.after = states, np.tile(np.eye(self.dim), (len(self.h), 1, 1))
        rank = np.r_[self.firsts[1:], len(self.h)][self.owner] - np.arange(len(self.h)) - 1
        for k in (np.flatnonzero(rank == r) for r in range(1, rank.max() + 1)):
            self.after[k] = self.after[k + 1] @ step.jacobian[k + 1]
        self.transfer = self.after[:, None] @ step.transfer

    def _cuts(self, dosed: Array) -> _Cuts:
        samples, signals, parts = self.mesh.samples, self.signals, [(np.zeros(0), *np.zeros((3, 0), dtype=int))]
        for j in range(signals.count):
            delay = j < len(signals.delays)
            rows = np.r_[self.opens, breaks(samples, signals.source[j], dosed)] if delay else self.opens
            own = self.trajectory[rows]
            parts.append(
                (samples.clock[rows] + self.timing[own, j] - (0 if delay else samples.t[rows]), own, 0 * rows + j, rows)
            )
        cuts = _Cuts(*map(np.concatenate, zip(*parts, strict=True)))
        ends = samples.clock[np.r_[self.opens[1:], len(samples)] - 1]
        inside = (cuts.clock >= samples.clock[self.opens][cuts.trajectory]) & (cuts.clock < ends[cuts.trajectory])
        return _Cuts(*(column[inside] for column in cuts))

    def _lay_out(self, dosed: Array, noisy: bool) -> None:
        """Put the pieces in order, and find the inputs and the switches at their starts, middles and ends."""
        mesh, steps, count = self.mesh, len(self.mesh.h), len(self.cuts.clock)
        cut = self.nodes_clock.searchsorted(self.cuts.clock, "right") - 1
        idle = np.delete(np.arange(steps), mesh.at_samples[dosed] - 1) if noisy else dosed[:0]
        owner = np.r_[np.arange(steps), cut, mesh.at_samples[dosed] - 1, idle]
        within = (self.cuts.clock - self.nodes_clock[cut]) / np.diff(self.nodes_clock)[cut]
        fraction = np.r_[np.zeros(steps), within, np.ones(len(dosed) + len(idle))]
        order = np.lexsort((fraction, owner))
        place, self.owner, self.fraction = order.argsort(), owner[order], fraction[order]
        self.firsts, self.at_cuts, self.doses = (
            place[:steps],
            place[steps : steps + count],
            place[steps + count :][: len(dosed)],
        )
        shares = np.where(np.diff(self.owner, append=steps) == 0, np.roll(self.fraction, -1), 1) - self.fraction
        self.h, interval = mesh.h[self.owner] * shares, mesh.interval[self.owner]
        self.run = self.trajectory[interval]
        fractions = self.fraction[:, None] + shares[:, None] * _FRACTIONS
        self.clock = self.nodes_clock[self.owner, None] + fractions * mesh.h[self.owner, None]
        z = mesh.samples.points_between(
            interval, (mesh.position[self.owner] - interval)[:, None] + fractions * mesh.shares[self.owner, None]
        )
        self.context = np.concatenate(
            [z[..., : self.dim], np.zeros((*z.shape[:2], self.signals.count)), z[..., self.dim :]], axis=2
        )
        delays = len(self.signals.delays)
        sides = np.where(z[:, 1:2, TIME] < self.timing[self.run, delays:], -1, 1) * self.signs[self.run]
        self.context[..., self.dim + delays : self.dim + self.signals.count] = sides[:, None]

    def _read_past(self, states: Array, slopes: list[Array] | None) -> None:
        """Fill in the delayed variables, and note their rates of change. Before a run, each keeps its first value."""
        samples, begins = self.mesh.samples, self.mesh.samples.clock[self.opens][self.run, None]
        self.speeds, self.then = np.zeros((2, *self.clock.shape, len(self.signals.source)))
        for j, place in enumerate(self.signals.source):
            then = self.clock - self.timing[self.run, j, None]
            self.then[..., j], early = np.maximum(then, begins), then[:, 1:2] < begins
            # A piece's ends are read from its inside, since the past may jump there.
            inside = np.maximum(then + 1e-7 * (then[:, 1:2] - then), begins).ravel()
            if place < self.dim:
                i = self.clock[:, 0].searchsorted(inside, "right") - 1
                h, start, first, rise = self.h[i], self.clock[i, 0], states[i, place], np.diff(states[:, place])[i]
                bend = [f[i, place] * h - rise for f in slopes] if slopes else (0.0, 0.0)
                a, b, c, d = first, rise + bend[0], -2 * bend[0] - bend[1], bend[0] + bend[1]
            else:
                i = np.minimum(samples.clock.searchsorted(inside, "right") - 1, len(samples) - 2)
                h, start = samples.h[i], samples.clock[i]
                a, b, c, d = samples.inputs.polynomials(i, h)[..., place - self.dim]
            h = np.where(h > 0, h, np.inf)
            s = (self.then[..., j].ravel() - start) / h
            self.context[..., self.dim + j] = (a + s * (b + s * (c + s * d))).reshape(then.shape)
            self.speeds[..., j] = ((b + s * (2 * c + 3 * s * d)) / h).reshape(then.shape) * ~early

    @cached_property
    def pulls(self) -> Array:
        """How each delayed variable at each stage of each piece moves its step's end, (pieces, 3, dim, delays)."""
        z = self.step.points
        slopes = self.wide.slopes(z.reshape(-1, z.shape[2]), self.dim + len(self.signals.source))[..., self.dim :]
        return self.transfer @ slopes.reshape(*z.shape[:2], *slopes.shape[1:])

    def joined(self) -> Step:
        step, firsts, ends = self.step, self.firsts, np.r_[self.firsts[1:], len(self.h)] - 1
        ends -= self.fraction[ends] == 1
        z = np.stack([step.points[firsts, 0], step.points[(firsts + ends) // 2, 1], step.points[ends, 2]], axis=1)
        z = np.delete(z, self.dim + np.arange(self.signals.count), axis=2)
        miss = np.add.reduceat((self.after @ step.miss[..., None])[..., 0], firsts)
        jacobian = self.after[firsts] @ step.jacobian[firsts]
        return Step(miss, jacobian, z, np.add.reduceat(self.transfer, firsts), self._past(), self)

    def _past(self) -> Past | None:
        if not len(own := np.flatnonzero(self.signals.source < self.dim)):
            return None
        node = np.interp(self.then[..., own], self.nodes_clock, np.arange(len(self.nodes_clock)))
        step, source = np.broadcast_arrays(self.owner[:, None, None], self.signals.source[own], node)[:2]
        return Past(step.ravel(), source.ravel(), node.ravel(), self.pulls[..., own].mT.reshape(-1, self.dim))

    def sensitivity(self) -> Array:
        columns, delays = self.wide.sensitivity(self.step.points, self.transfer), len(self.signals.source)
        if len(self.doses):
            columns[self.doses] += self.dose_columns
        if delays:
            columns -= (self.pulls * self.speeds[:, :, None]).sum(axis=1) @ self.by_parameter[self.run, :delays]
        if len(k := self.at_cuts):
            cuts, z = self.cuts, self.step.points[k, 0]
            rates = []
            for values in self._sides():
                z[np.arange(len(k)), self.dim + cuts.signal] = values
                rates.append(self.wide.rates(z))
            kick = self.after[k] @ self.step.jacobian[k] @ (rates[0] - rates[1])[..., None]
            columns[k] += kick * self.by_parameter[cuts.trajectory, cuts.signal][:, None]
        return np.add.reduceat(columns, self.firsts)

    def _sides(self) -> Array:
        """The value of each cut's signal just before it and just after, (2, cuts)."""
        samples, cuts, delays = self.mesh.samples, self.cuts, len(self.signals.source)
        sides = np.empty((2, len(cuts.clock)))
        for j in range(self.signals.count):
            own = cuts.signal == j
            rows, opens = cuts.sample[own], samples.first[cuts.sample[own]]
            if j >= delays:
                sides[:, own] = np.outer([-1, 1], self.signs[cuts.trajectory[own], j - delays])
            elif (place := self.signals.source[j]) < self.dim:
                piece = self.firsts[np.minimum(self.mesh.at_samples[rows], len(self.firsts) - 1)]
                sides[:, own] = self.states[[piece - ~opens, piece], place]
            else:
                held = samples.inputs.rules[place - self.dim] == "hold"
                sides[:, own] = samples.u[[rows - (held & ~opens), rows], place - self.dim]
        return sides
