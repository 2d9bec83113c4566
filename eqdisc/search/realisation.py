"""Linear modes as the equations that a scientist would write, in the plain data that `Found` takes.

The column is a state with the slowest real pole, and the other modes are compartments or oscillators that feed it. A
lone pair of poles is the column with its derivative. Only a direct term, or several pairs alone, makes it a reading.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import ZERO, Expr, add, mul, neg, step, var, variables
from eqdisc.fields.signature import Signature
from eqdisc.search.modes import DOSED, RAMPED, TRIGGER, Response, Solved


class Realisation:
    """The equations of one column after another. Each constant is guessed at its value, and its sign is written out."""

    def __init__(self, signature: Signature, samples: Samples):
        self.signature, self.samples, self.taken = signature, samples, set(signature.variables)
        self.options: dict[str, Any] = {
            name: {} for name in ("equations", "measured", "start", "jumps", "guesses", "bounds")
        }
        self.options["fixed"] = []

    def new_name(self, stem: str, *, numbered: bool = True) -> str:
        name = next(n for i in count(int(numbered)) if (n := f"{stem}{i or ''}") not in self.taken)
        self.taken.add(name)
        return name

    def _constant(self, stem: str, value: float, *, positive: bool = False) -> Expr:
        name = self.new_name(stem)
        self.options["guesses"][name] = float(abs(value)) or 1e-12
        if positive:
            self.options["bounds"][name] = [0.0, None]
        return neg(var(name)) if value < 0 else var(name)

    def _driven(self, state: str, gains: Array) -> Expr:
        """What the signals add to a state's rate. What a dose adds becomes its jump."""
        terms = [
            (kind, mul(self._constant("b", gain), signal))
            for kind, gain, signal in zip(self._kinds, gains, self._signals, strict=True)
        ]
        if doses := [term for kind, term in terms if kind == DOSED]:
            self.options["jumps"][state] = unparse(add(*doses))
        return add(*(term for kind, term in terms if kind != DOSED))

    def _state(self, name: str, rate: Expr, *, at_rest: Expr | None) -> None:
        self.options["equations"][name] = unparse(rate)
        if at_rest is not None:
            self.options["start"][name] = unparse(at_rest) if variables(at_rest) else 0.0

    def _pair(self, name: str, pole: complex, gains: Array, level: Expr, *, rests: bool) -> None:
        """x = Re ζ + level, where ζ' = pole·ζ + gains·signals, with a state for its derivative."""
        rate, x = self.new_name(f"{name}_dot", numbered=False), var(name)
        self._state(
            name,
            add(var(rate), self._driven(name, gains.real)),
            at_rest=level if rests and (level == ZERO or self._unread) else None,
        )
        spring = mul(self._constant("k", abs(pole) ** 2, positive=True), add(x, neg(level)))
        damping = mul(self._constant("k", -2 * pole.real, positive=True), var(rate))
        self._state(
            rate,
            add(self._driven(rate, (pole * gains).real), neg(spring), neg(damping)),
            at_rest=ZERO if rests else None,
        )
        self.options["fixed"].append(name)

    def add(self, channel: int, response: Response, solved: Solved, *, rectified: bool = False) -> None:
        """Write one column's equations. A `rectified` one is the absolute value of its state."""
        modes, column, time = solved.modes, self.signature.states[channel], var(self.signature.time)
        self._kinds, self._signals = response.kinds, []
        for j, (kind, lag) in enumerate(zip(response.kinds, modes.lags, strict=True)):
            if kind == TRIGGER:
                name = self.new_name("t_on", numbered=False)
                self.options["guesses"][name] = float(response.t[0] + (lag or 0))
                self._signals.append(step(add(time, neg(var(name)))))
                continue
            signal = var(self.signature.inputs[response.inputs[j]])
            self._signals.append(signal if lag is None else ("at", signal, add(time, neg(self._constant("lag", lag)))))
        # At rest, the hidden states start at 0 only if the inputs do.
        idle = all(
            kind > RAMPED or np.abs(u[response.first]).max() < 0.01 * np.ptp(u)
            for u, kind in zip(response.signals, response.kinds, strict=True)
        )
        rests, self._unread = modes.rest and idle, not self.samples.seen[self.samples.first, channel].all()
        real = [j for j, pole in enumerate(modes.poles) if not pole.imag]
        host = max(real, key=lambda j: modes.poles[j].real) if real else 0 if len(modes.poles) == 1 else None
        read = rectified or modes.direct or host is None
        name = self.new_name(f"{column}_state", numbered=False) if read else column
        offset, own = self._constant("c", solved.offset), modes.poles[host] if host is not None else None
        if host is not None:
            self.options["equations"][name] = ""  # so that it comes first
        feeds = []
        for j, pole in enumerate(modes.poles):
            if j == host:
                continue
            gains = solved.gains[j] * (1 if own is None else pole - own)
            feeds.append(
                var(
                    hidden := self.new_name(
                        f"{column}_{'mode' if pole.imag else 'feed'}", numbered=len(modes.poles) > 2 or own is None
                    )
                )
            )
            if pole.imag:
                self._pair(hidden, pole, gains, ZERO, rests=rests)
            else:
                decay = mul(self._constant("k", -pole.real, positive=True), feeds[-1])
                self._state(hidden, add(self._driven(hidden, gains.real), neg(decay)), at_rest=ZERO if rests else None)
        if own is not None and own.imag:
            self._pair(name, own, solved.gains[0], offset, rests=rests)
        elif own is not None:
            pull = mul(self._constant("k", -own.real, positive=True), add(offset, neg(var(name)))) if own else offset
            rate = add(*feeds, self._driven(name, solved.gains.real.sum(axis=0)), pull)
            self._state(name, rate, at_rest=offset if rests and own and self._unread else None)
        if read:
            at_once = [
                mul(self._constant("d", solved.direct[j]), var(self.signature.inputs[k]))
                for j, k in enumerate(response.inputs)
                if solved.direct[j]
            ]
            reading = add(*([offset, *feeds] if own is None else [var(name)]), *at_once)
            self.options["measured"][column] = unparse(("abs", reading) if rectified else reading)

    def add_switching(self, moment: float, weights: Array) -> None:
        """Write the only column as linear in itself and 1, with the last two `weights` added from a `moment` on."""
        x, name = var(self.signature.states[0]), self.new_name("t_switch", numbered=False)
        self.options["guesses"][name] = float(moment)
        before, after = (add(self._constant("c", c), mul(self._constant("b", b), x)) for c, b in weights.reshape(2, 2))
        self._state(x[1], add(before, mul(after, step(add(var(self.signature.time), neg(var(name)))))), at_rest=None)

    def add_coupled(self, weights: Array, lag: float | None) -> None:
        """Write every column as linear in the columns, the inputs and 1, with these `weights` (dim, those).

        With a `lag`, those are the equations of hidden sources, each of which its column follows in about that time.
        """
        signature, samples = self.signature, self.samples
        sources = [self.new_name(f"{name}_source", numbered=False) if lag else name for name in signature.states]
        span = samples.step * samples.longest
        for k, (column, row) in enumerate(zip(signature.states, weights, strict=True)):
            x, level = var(sources[k]), float(np.nanmean(samples.y[:, k]))
            # As flows to the others and to a fixed level, which is how heat and matter are exchanged.
            others = [
                mul(self._constant("b", row[j]), add(var(name), neg(x))) for j, name in enumerate(sources) if j != k
            ]
            loss = max(-row[: signature.dim].sum(), 1 / span)
            driven = [
                mul(self._constant("b", w), var(name))
                for w, name in zip(row[signature.dim :], signature.inputs, strict=False)
            ]
            rest = level + (row[-1] + (row[: signature.dim].sum()) * level) / loss
            pull = mul(self._constant("k", loss, positive=True), add(self._constant("c", rest), neg(x)))
            self._state(sources[k], add(*driven, *others, pull), at_rest=None)
            if lag:
                self._state(
                    column, mul(self._constant("k", 1 / lag, positive=True), add(x, neg(var(column)))), at_rest=None
                )
                self.options["fixed"].append(column)


def without(options: Mapping[str, Any], constants: Collection[str], names: Sequence[str], time: str) -> dict[str, Any]:
    """The options of a `Found` with some constants at 0, and so without their terms.

    Args:
        names: Its variables.
    """

    def simplified(node: Expr) -> Expr:
        if node[0] in ("num", "var"):
            return ZERO if node[0] == "var" and node[1] in constants else node
        parts = [simplified(child) for child in node[1:]]
        if node[0] == "at":
            return parts[0] if parts[1] == var(time) else ("at", *parts)
        return {"add": add, "mul": mul}.get(node[0], lambda *rest: (node[0], *rest))(*parts)

    found, used = dict(options), set[str]()
    for group in ("equations", "measured", "start", "jumps"):
        exprs = {name: simplified(parse(str(text), names, time=[time])) for name, text in options[group].items()}
        used |= {name for expr in exprs.values() for name in variables(expr)}
        found[group] = {
            name: 0.0 if group == "start" and expr == ZERO else unparse(expr)
            for name, expr in exprs.items()
            if group != "jumps" or expr != ZERO
        }
    return found | {
        group: {name: v for name, v in options[group].items() if name in used} for group in ("guesses", "bounds")
    }
