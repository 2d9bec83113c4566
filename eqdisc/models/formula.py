"""`Formula`: equations that the user writes, with constants to fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from eqdisc import options
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import Expr, variables
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Part, axis
from eqdisc.models.guesses import constant_names, starting_fields


@dataclass(frozen=True)
class Formula(Model):
    """Fit the constants of known equations. No starting guess is needed.

    A state with no column is hidden. A column with no equation is an input if an equation names it, and is left out
    if not. The time goes by its column's name or by `t`. Any other name is a constant to fit.

    Attributes:
        equations: The right-hand side for each state, as text.
        start: Values known at the first sample of each run, as {state: a number, or the name of a column}.
        guesses: Starting values, as {constant: number}.
        bounds: As {constant: (low, high)}; either may be None.
        by_run: Constants that take their own value in each run.
        remainder: A model of what the equations leave out: `Sindy(...)` or `ReluMLP(...)`.
    """

    equations: Mapping[str, str]
    _: KW_ONLY
    start: Mapping[str, float | str] = field(default_factory=dict)
    guesses: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    by_run: Sequence[str] = ()
    remainder: Model | None = None

    def __post_init__(self) -> None:
        options.check_mapping("equations", self.equations or None, "{x: '-k*x'}")
        options.check_mapping("start", self.start, "{x: 1}")
        options.check_among("start", self.start, self.equations, "a state")
        options.check_mapping("guesses", self.guesses, "{k: 0.5}")
        options.check_mapping("bounds", self.bounds, "{k: [0, 10]}")
        options.check_list("by_run", self.by_run, "[k]")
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

    def _parsed(self, names: Sequence[str]) -> list[Expr]:
        return [parse(str(text), [*self.equations, *names]) for text in self.equations.values()]

    def signature(self, data: Trajectories) -> Signature:
        columns, states = (*data.names, *data.input_names), tuple(map(str, self.equations))
        if not set(states) & set(columns):
            raise InputError(
                f"No state of the formula ({', '.join(states)}) is a column of the data ({', '.join(columns)}). "
                "Name each measured state as its column is named."
            )
        used = {name for expr in self._parsed([*columns, data.time_name]) for name in variables(expr)}
        inputs = [n for n in columns if n not in states and (n in used or (self.remainder and n in data.input_names))]
        time = "t" if "t" in used - {*columns, *states} and data.time_name not in used else data.time_name
        return Signature(states, tuple(inputs), time, data.labels)

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        signature = region.signature
        exprs = self._parsed(signature.variables)
        names = constant_names(exprs, signature)
        for option in ("guesses", "bounds", "by_run"):
            options.check_among(option, getattr(self, option), names, "a constant of the formula")
        parts = [Part(expr, axis(k, signature.dim), free=False) for k, expr in enumerate(exprs)]
        return starting_fields(parts, region, rng, guesses=self.guesses, bounds=self.bounds, by_run=self.by_run)

    def library(self, base: Field, region: Region) -> Library | None:
        return self.remainder.library(base, region) if self.remainder else None

    def unrestricted(self, library: Library) -> Library | None:
        return self.remainder.unrestricted(library) if self.remainder else None

    def known_starts(self) -> Mapping[str, float | str]:
        return self.start
