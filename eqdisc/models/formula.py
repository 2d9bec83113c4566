"""`Formula`: equations that the user writes, with constants to fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from eqdisc import options
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import names_in, parse
from eqdisc.expressions.tree import Expr, nodes_of, num, substitute, var, variables
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library
from eqdisc.fields.measured import Measured
from eqdisc.fields.observation import Observation
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Part, axis, is_switch
from eqdisc.fields.transition import Transition
from eqdisc.models.guesses import constant_names, starting_fields
from eqdisc.models.network import NeuralModel
from eqdisc.models.statements import Statements
from eqdisc.solve.experiment import Experiment
from eqdisc.solve.maps import Map, usual_interval, with_every_step


class Column(str):
    """A start that is the name of a column, and so no formula."""


@dataclass(frozen=True)
class Formula(Model):
    """Fit the constants of known equations. No starting guess is needed.

    A state with no column is hidden. A column with no equation is an input if an equation names it, and is left out
    if not. The time goes by its column's name or by `t`. Any other name is a constant to fit.

    Attributes:
        equations: The right-hand side for each state, as text.
            It may hold a delay, as in u(t - lag), or a switch, as in step(t - t_switch).
        measured: Columns that are not states, as {column: formula}. change(a) is a's rise since the row before.
        start: What is known of each run's start, as {state: a number, a column's name, or a formula}.
        begins: The time at which `start` holds, if that is before the first sample.
        jumps: What a dose adds to a state, as {state: formula}.
        guesses: Starting values, as {constant: number}.
        bounds: As {constant: (low, high)}; either may be None.
        by_run: Constants that take their own value in each run.
        varies: Constants that each run draws from a log-normal population.
        process_noise: Whether there is noise in the dynamics, or the states that have it.
        discrete: Whether the equations give the next row's values, and not rates.
        remainder: A model of what the equations leave out: `Sindy(...)` or `ReluMLP(...)`.
    """

    equations: Mapping[str, str]
    _: KW_ONLY
    measured: Mapping[str, str] = field(default_factory=dict)
    start: Mapping[str, float | str] = field(default_factory=dict)
    begins: float | None = None
    jumps: Mapping[str, str] = field(default_factory=dict)
    guesses: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    by_run: Sequence[str] = ()
    varies: Sequence[str] = ()
    process_noise: bool | Sequence[str] = False
    discrete: bool = False
    remainder: Model | None = None

    def __post_init__(self) -> None:
        options.check_mapping("equations", self.equations or None, "{x: '-k*x'}")
        options.check_mapping("start", self.start, "{x: 1}")
        options.check_among("start", self.start, self.equations, "a state")
        options.check_mapping("guesses", self.guesses, "{k: 0.5}")
        options.check_mapping("bounds", self.bounds, "{k: [0, 10]}")
        options.check_list("by_run", self.by_run, "[k]")
        self._check_experiment()
        for name, value in (
            *self.guesses.items(),
            *(item for item in self.start.items() if not isinstance(item[1], str)),
        ):
            options.check_number(name, value)
        for name, pair in self.bounds.items():
            ends = (
                [end for end in pair if end is not None]
                if isinstance(pair, list | tuple) and len(pair) == 2
                else [pair]
            )
            for end in ends:
                options.check_number(f"bounds.{name}", 0 if end in (np.inf, -np.inf) else end)
            if not isinstance(pair, list | tuple) or (len(ends) == 2 and not np.less(*ends)):
                raise InputError(f"bounds.{name}={pair!r} cannot be used. Give [low, high] with low < high.")
        if not isinstance(self.remainder, Model | None) or isinstance(self.remainder, Formula):
            raise InputError(f"remainder={self.remainder!r} cannot be used. Give Sindy(...) or ReluMLP(...).")

    def _check_experiment(self) -> None:
        options.check_mapping("measured", self.measured, "{total: 'live + dead'}")
        options.check_mapping("jumps", self.jumps, "{blood: 'dose/volume'}")
        options.check_among("jumps", self.jumps, self.equations, "a state")
        options.check_list("varies", self.varies, "[k]")
        options.check_flag("discrete", self.discrete)
        if self.begins is not None:
            options.check_number("begins", self.begins)
        if both := [name for name in self.varies if name in self.by_run]:
            raise InputError(f"{both[0]!r} is in both by_run and varies. Name it in one.")
        if self.discrete and self.jumps:
            raise InputError("A map has no jumps. Make the dose an input, and add it in the equation.")
        if self.varies and self.remainder:
            raise InputError("varies= cannot be combined with a remainder. Use by_run=, or leave the remainder out.")

    def _statements(self, columns: Sequence[str], time: str) -> Statements:
        """The formulas, in which the time goes by the name `time`."""
        names = [*self.equations, *columns, time]
        alias = {} if "t" in names else {"t": var(time)}

        def parsed(texts: Mapping[str, Any], **allowed: Any) -> dict[str, Expr]:
            return {name: substitute(parse(str(text), names, **allowed), alias) for name, text in texts.items()}

        measured = {name: expr for name, expr in parsed(self.measured, changes=True).items() if expr != var(name)}
        starts = {
            state: text for state, text in self.start.items() if isinstance(text, str) and not isinstance(text, Column)
        }
        return Statements(parsed(self.equations, time=[time, *alias]), measured, parsed(starts), parsed(self.jumps))

    def _under(self, signature: Signature) -> Statements:
        return self._statements([*signature.inputs, *signature.outputs], signature.time)

    @property
    def composes(self) -> bool:
        return bool(self.remainder and self.remainder.composes)

    def bound(self, data: Trajectories) -> Formula:
        columns = (*data.names, *data.input_names)
        return replace(self, start={state: Column(v) if v in columns else v for state, v in self.start.items()})

    def prepared(self, data: Trajectories) -> Trajectories:
        if self.begins is not None:
            if early := [t[0] for t in data.t if t[0] < self.begins]:
                raise InputError(f"begins={self.begins:g} is after a sample at {early[0]:g}. Give an earlier time.")
            data = data.with_times([np.array([self.begins], dtype=float)] * len(data))
        return with_every_step(data) if self.discrete else data

    def signature(self, data: Trajectories) -> Signature:
        columns, states = (*data.names, *data.input_names), tuple(map(str, self.equations))
        options.check_among("measured", self.measured, [name for name in columns if name not in data.doses], "a column")
        if not (set(states) & set(columns) or self.measured):
            raise InputError(
                f"No state of the formula ({', '.join(states)}) is a column of the data ({', '.join(columns)}). "
                "Name each measured state as its column is named, or say what is measured with measured=."
            )
        if self.varies and len(data) < 3:
            raise InputError(f"varies= needs at least 3 runs, and there are {len(data)}. Use by_run= instead.")
        plain = self._statements(columns, data.time_name)
        used = {name for expr in plain.exprs for name in variables(expr)}
        if read := [name for name in plain.measured if name in used and name not in states]:
            raise InputError(f"A formula names {read[0]!r}, which is a reading. Write it out in the states.")
        used |= {*(data.doses if self.jumps else ()), *(data.input_names if self.remainder else ())}
        if unused := [name for name in data.doses if name not in used]:
            raise InputError(
                f"The dose {unused[0]!r} enters no state. Say where, as in jumps={{{states[0]!r}: {unused[0]!r}}}."
            )
        inputs = tuple(name for name in columns if name not in states and name in used)
        words = {
            word
            for group in (self.equations, self.measured, self.start, self.jumps)
            for text in group.values()
            for word in names_in(str(text))
        }
        time = "t" if "t" in words - {*columns, *states} and data.time_name not in words else data.time_name
        signature = Signature(
            states,
            inputs,
            time,
            data.labels,
            1,
            tuple(plain.measured),
            data.doses,
            usual_interval(data) if self.discrete else 0.0,
        )
        self._under(signature).check(signature)
        return signature

    def observation(self, signature: Signature) -> Observation:
        return Measured(list(self._under(signature).measured.values())) if signature.outputs else Observation()

    def transition(self, signature: Signature) -> Transition | None:
        said = self._under(signature)
        numbers = {state: num(value) for state, value in self.start.items() if not isinstance(value, str)}
        starts, jumps = (
            {signature.states.index(state): expr for state, expr in group.items()}
            for group in ({**numbers, **said.starts}, said.jumps)
        )
        scheduled = (
            said.starts or jumps or nodes_of("at", said.exprs) or self.varies or self.process_noise or self.discrete
        )
        if isinstance(self.remainder, NeuralModel):
            if scheduled or signature.outputs:
                raise InputError("A network as the remainder needs plain equations whose states are read. Use Sindy().")
            return None
        switches = any(is_switch(node, signature) for node in nodes_of("sign", said.rates.values()))
        return (
            Map(starts)
            if self.discrete
            else Experiment(starts, jumps, noisy=bool(self.process_noise))
            if scheduled or switches
            else None
        )

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        signature = region.signature
        said = self._under(signature)
        names = constant_names(said.exprs, signature)
        for option in ("guesses", "bounds", "by_run", "varies"):
            options.check_among(option, getattr(self, option), names, "a constant of the formula")
        parts = [Part(expr, axis(k, signature.dim), free=False) for k, expr in enumerate(said.rates.values())]
        return starting_fields(
            parts,
            region,
            rng,
            ties=said.ties(),
            guesses=self.guesses,
            bounds=self.bounds,
            by_run=self.by_run,
            varies=self.varies,
        )

    def library(self, base: Field, region: Region) -> Library | None:
        return self.remainder.library(base, region) if self.remainder else None

    def unrestricted(self, library: Library, tier: int) -> Library | None:
        return self.remainder.unrestricted(library, tier) if self.remainder else None

    def known_starts(self) -> Mapping[str, float | str]:
        return {state: v for state, v in self.start.items() if isinstance(v, Column) or not isinstance(v, str)}
