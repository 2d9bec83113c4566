"""`ReactionModel`: a formula whose starts and noise are all stated, as those of a PEtab problem are."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import Expr
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Constant, Part, SymbolicField, axis
from eqdisc.models.formula import Formula
from eqdisc.solve.reactions import Reactions


@dataclass(frozen=True, kw_only=True)
class ReactionModel(Formula):
    """Its constants are those with `bounds`, and they are fitted by maximum likelihood. Its inputs are held.

    Attributes:
        noise: The standard deviation of each measured column, or of its logarithm if that is log-normal, as a formula.
        events: As {formula: {state: formula}}. When the first rises through 0, the states are set.
        settle: If given, each run first comes to a steady state from its `start`, under these {input: formula}.
        settled: What some states are then set to, as {state: formula}.
        priors: As {constant: (kind, location, scale)}. A kind is "normal" or "laplace", or "log normal" or
            "log laplace" for that distribution of the logarithm.
    """

    states_its_noise = True

    noise: Mapping[str, str]
    events: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    settle: Mapping[str, str] | None = None
    settled: Mapping[str, str] = field(default_factory=dict)
    priors: Mapping[str, tuple[str, float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by_run or self.varies or self.jumps or self.remainder or self.process_noise or self.discrete:
            raise InputError("A model from PEtab takes no by_run, varies, jumps, remainder, process noise or map.")

    def signature(self, data: Trajectories) -> Signature:
        if missing := [name for name in self.measured if name not in data.names]:
            raise InputError(f"The data lack the observable {missing[0]!r}. Use those that read_petab returned.")
        return Signature(tuple(self.equations), data.input_names, data.time_name, data.labels, 1, tuple(self.measured))

    def parsed(self, texts: Mapping[str, str], signature: Signature) -> dict[str, Expr]:
        return {name: parse(str(text), [*signature.variables, *self.bounds]) for name, text in texts.items()}

    def transition(self, signature: Signature) -> Reactions:
        def by_place(texts: Mapping, names: tuple[str, ...] = signature.states) -> dict[int, Expr]:
            return {names.index(name): expr for name, expr in self.parsed(texts, signature).items()}

        events = {self.parsed({"": trigger}, signature)[""]: by_place(own) for trigger, own in self.events.items()}
        settle = None if self.settle is None else by_place(self.settle, signature.inputs)
        return Reactions(by_place(self.start), events, settle, by_place(self.settled))

    def unfitted(self, signature: Signature) -> SymbolicField:
        """With each constant at 1. One that stays positive is fitted by its logarithm."""
        constants = []
        for name, (low, high) in self.bounds.items():
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            constants.append(
                Constant(name, low, high, 0.0 if low > 0 else 1e-3 * min(high - low, 10), relative=low > 0)
            )
        rates = self.parsed(self.equations, signature).values()
        parts = [Part(rate, axis(k, signature.dim), free=False) for k, rate in enumerate(rates)]
        return SymbolicField(signature, parts, constants, np.ones(len(constants)))

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        yield self.unfitted(region.signature), np.ones(region.signature.dim)

    def known_starts(self) -> Mapping[str, float | str]:
        return {}
