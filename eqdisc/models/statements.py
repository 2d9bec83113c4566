"""The formulas of an experiment, parsed and checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eqdisc.errors import InputError
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import (
    ONE,
    ZERO,
    Expr,
    derivative,
    evaluate,
    factorise,
    neg,
    nodes_of,
    substitute,
    var,
    variables,
    without_number,
)
from eqdisc.fields.signature import Signature


@dataclass(frozen=True)
class Statements:
    """What a `Formula` says, as expressions by the name of their state or column."""

    rates: Mapping[str, Expr]
    measured: Mapping[str, Expr]
    starts: Mapping[str, Expr]
    jumps: Mapping[str, Expr]

    @property
    def exprs(self) -> list[Expr]:
        return [expr for group in vars(self).values() for expr in group.values()]

    def check(self, signature: Signature) -> None:
        known, doses = set(signature.variables), set(signature.doses)
        for state, expr in self.rates.items():
            if dose := next((name for name in variables(expr) if name in doses), None):
                raise InputError(
                    f"The rate of {state!r} names the dose {dose!r}, which takes no time. Put it in jumps=."
                )
        for state, expr in self.starts.items():
            if other := next((name for name in variables(expr) if name in signature.states), None):
                raise InputError(f"The start of {state!r} names the state {other!r}. Write it in inputs and constants.")
        if self.jumps and not doses:
            raise InputError(
                "jumps= needs doses, and the data have none. Name their column, as in read(doses=['dose'])."
            )
        for node in nodes_of("at", self.rates.values()):
            lag = lag_of(node, signature.time)
            if derivative(node[2], signature.time) != ONE or known & set(variables(lag)) or nodes_of("at", [lag]):
                raise InputError(
                    f"{unparse(node)} is no delay. Write it as {node[1][1]}(t - lag), with a constant lag."
                )
            if evaluate(lag, dict.fromkeys(variables(lag), np.float64(1.0))) < 0:
                raise InputError(f"{unparse(node)} has a negative lag, so it reads the future. Write t - lag.")
            if signature.interval:
                raise InputError(f"A map cannot read {unparse(node)}. Add a state whose next value is {node[1][1]}.")

    def ties(self) -> list[tuple[Expr, Expr]]:
        """Pairs of expressions that have the same unit, besides each rate and its state."""
        return [(expr, var(f"{name}§read")) for name, expr in self.measured.items()] + [
            (expr, var(state)) for state, expr in (*self.starts.items(), *self.jumps.items()) if variables(expr)
        ]


def lag_of(node: Expr, time: str) -> Expr:
    """By how much an "at" node is behind the time."""
    if node[2][0] == "add" and node[2][1] == var(time):
        number = factorise(node[2][2])[0]
        return without_number(node[2][2]) if number == -1 else neg(node[2][2])
    return neg(substitute(node[2], {time: ZERO}))
