"""`Sindy`: a sparse sum of terms, chosen from a library."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any

import numpy as np

from eqdisc import options
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import Expr, add, factorise, mul, var
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.library import MOST_COLUMNS, Library
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Constant, Part, SymbolicField
from eqdisc.fields.terms import FAMILIES, Term, Variable, functions, monomials, variables_of, waves
from eqdisc.fields.transition import Transition
from eqdisc.models import knowledge
from eqdisc.models.formula import Formula
from eqdisc.models.guesses import ATTEMPTS, constant_names, starting_fields
from eqdisc.models.magnitudes import frequencies, magnitudes
from eqdisc.solve.experiment import Experiment
from eqdisc.solve.maps import Map, usual_interval, with_every_step

_COLUMNS_OF_FUNCTIONS = 2000  # by default, the dearest function terms are left out beyond this
# A larger library, or one in more variables, is not checked against the terms that it leaves out.
_COLUMNS_CHECKED, _WIDTH_CHECKED = 3000, 16


@dataclass(frozen=True, kw_only=True)
class Sindy(Model):
    """Discover the terms of each equation. No option needs to be set.

    Attributes:
        degree: The highest degree of the monomials; by default from 5 for one variable down to 2 for seven or more.
        functions: Families of functions to try, from `FAMILIES`; by default all but "polar".
        terms: Further candidates, as text. A name that is no variable is a constant to fit.
        order: The order of the equation. Above 1, the derivatives <name>_dot, ... are hidden states. By default
            the data choose it, and any other hidden states, dead times, direct terms, jumps and switches.
        time: Whether the equations may depend on the time, by a trend or a periodic forcing.
        known: Terms that an equation is known to hold, as {state: text}.
        signs: Signs of coefficients, as {state: {term: "+" or "-"}}.
        conserved: Weighted sums of states that stay constant.
        forbidden: Terms to leave out, as a list for all equations or as {state: list}.
        size: Return the best model with this many terms in all, instead of the most probable one.
        process_noise: Whether there is noise in the dynamics, or the states that have it; by default the data choose.
        discrete: Whether to find the next row's values, and not rates.
    """

    degree: int | None = None
    functions: Sequence[str] | None = None
    terms: Sequence[str] = ()
    order: int | None = None
    time: bool = False
    known: Mapping[str, str] = field(default_factory=dict)
    signs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    conserved: Sequence[str] = ()
    forbidden: knowledge.Forbidden = ()
    size: int | None = None
    process_noise: bool | Sequence[str] | None = None
    discrete: bool = False

    def __post_init__(self) -> None:
        if self.size is not None:
            options.check_whole("size", self.size, 0, 1000)
        if self.degree is not None:
            options.check_whole("degree", self.degree, 0, 12)
        if self.functions is not None:
            options.check_list("functions", self.functions, "[sin, exp]")
            options.check_among("functions", self.functions, FAMILIES, "a family of functions")
        options.check_whole("order", 1 if self.order is None else self.order, 1, 4)
        options.check_flag("time", self.time)
        options.check_flag("discrete", self.discrete)
        if self.discrete and ((self.order or 1) > 1 or self.conserved):
            raise InputError("A map takes neither order= nor conserved=. Leave those out, or write a Formula.")
        options.check_list("terms", self.terms, "['x*exp(-k*y)']")
        options.check_list("conserved", self.conserved, "['free + bound']")
        options.check_mapping("known", self.known, "{x: '-0.3*x'}")
        options.check_mapping("signs", self.signs, "{x: {y: '-'}}")
        for signs in self.signs.values():
            options.check_mapping("signs", signs, "{x: {y: '-'}}")
            options.check_among("signs", signs.values(), knowledge.SIGNS, "a sign")
        for terms in self.forbidden.values() if isinstance(self.forbidden, Mapping) else [self.forbidden]:
            options.check_list("forbidden", terms, "['x*y']")

    @property
    def is_open(self) -> bool:
        knowledge = self.terms or self.known or self.signs or self.conserved or self.forbidden
        return (
            self.order is None
            and self.size is None
            and not (knowledge or self.time or self.discrete or self.process_noise)
        )

    @property
    def composes(self) -> bool:
        return self.degree is None and self.functions is None and self.size is None and not self.conserved

    def restructured(self, structure: Mapping[str, Any]) -> Model:
        options = {name: value for name, value in structure.items() if name not in ("cuts", "fixed", "price")}
        return Formula(**options) if "equations" in options else replace(self, **options)

    def prepared(self, data: Trajectories) -> Trajectories:
        return with_every_step(data) if self.discrete else data

    def signature(self, data: Trajectories) -> Signature:
        return replace(super().signature(data), interval=usual_interval(data) if self.discrete else 0.0)

    def transition(self, signature: Signature) -> Transition | None:
        if self.discrete:
            return Map()
        jumps = dict(enumerate(_jumps(signature)))
        return Experiment(jumps=jumps, noisy=bool(self.process_noise)) if self.process_noise or jumps else None

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        signature = region.signature
        parts = [ways[0] for ways in self.fixed_parts(signature)]
        ties = [(jump, var(state)) for jump, state in zip(_jumps(signature), signature.states, strict=False)]
        return islice(starting_fields(parts, region, rng, ties=ties), ATTEMPTS if self.known else 1 if ties else None)

    def fixed_parts(self, signature: Signature) -> list[list[Part]]:
        known = knowledge.known_parts(signature, self.known, knowledge.conservation(signature, self.conserved))
        return [*([part] for part in knowledge.kinematics(signature)), *known]

    def library(self, base: Field, region: Region) -> Library:
        assert isinstance(base, SymbolicField)
        return self._library(base, region, [*self._own_terms(region), *self.candidates(region)], self.forbidden)

    def unrestricted(self, library: Library, tier: int) -> Library | None:
        restricted = self.degree is not None or self.functions is not None or self.forbidden
        if not restricted or len(library) > _COLUMNS_CHECKED or library.base.signature.width > _WIDTH_CHECKED:
            return None
        region = library.region
        usual = replace(self, degree=None, functions=None, time=False).candidates(region, tier)
        return self._library(library.base, region, [*self._own_terms(region), *self.candidates(region), *usual], ())

    def _library(
        self, base: SymbolicField, region: Region, terms: Sequence[Term], forbidden: knowledge.Forbidden
    ) -> Library:
        unique: dict[tuple, Term] = {}
        for term in terms:
            unique.setdefault((factorise(term.expr)[1], term.constants), term)
        rule = knowledge.rule(region.signature, self.known, self.signs, forbidden)
        return Library(base, unique.values(), self._directions(region.signature), region, rule)

    def _directions(self, signature: Signature) -> list[tuple[float, ...]]:
        return knowledge.directions(signature, knowledge.conservation(signature, self.conserved))

    def candidates(self, region: Region, tier: int = 2) -> list[Term]:
        """The monomials and functions, cheapest first."""
        signature, directions = region.signature, self._directions(region.signature)
        names = signature.variables[:-1]
        degree = self.degree
        if degree is None:
            degree = 5 if len(names) == 1 else 4 if len(names) <= 3 else 3 if len(names) <= 6 else 2
        if math.comb(len(names) + degree, degree) * len(directions) > MOST_COLUMNS:
            raise InputError(
                f"Degree {degree} in {len(names)} variables gives more than {MOST_COLUMNS:,} candidates, which is the "
                "limit. Lower the degree, or leave out states."
            )
        variables = variables_of(region)
        families = [name for name in FAMILIES if name != "polar"] if self.functions is None else self.functions
        extra = list(functions(variables, families, tier))
        most = (_COLUMNS_OF_FUNCTIONS if self.functions is None else MOST_COLUMNS // 2) // max(len(directions), 1)
        if len(extra) > most:
            dearest = sorted(term.cost for term in extra)[most]
            extra = [term for term in extra if term.cost < dearest]
        return sorted([*monomials(variables, degree), *extra, *self._timed_terms(region)], key=lambda term: term.cost)

    def _own_terms(self, region: Region) -> Iterator[Term]:
        signature = region.signature
        for text in self.terms:
            expr = parse(text, signature.variables)
            names = constant_names([expr], signature)
            if len(names) > 3:
                raise InputError(f"The term {text!r} has {len(names)} constants, and the limit is 3. Use a Formula.")
            sizes = magnitudes([Part(expr, (0.0,) * signature.dim)], names, region, {})
            factors = (
                [-1, 0.3, 1, 3] if len(names) > 1 else [-10, -4, -2, -1, -0.4, 0.03, 0.1, 0.2, 0.4, 1, 2, 4, 10, 25]
            )
            for choice in product(factors, repeat=len(names)):
                constants = [
                    (Constant(n, stride=0.05 * sizes[n]), f * sizes[n]) for n, f in zip(names, choice, strict=True)
                ]
                yield Term(expr, 2.0, tuple(constants))

    def _timed_terms(self, region: Region) -> Iterator[Term]:
        if self.time:
            signature = region.signature
            clock = Variable(signature.time, region.points[:, TIME])
            for term in [Term(clock.x, 3.0), *waves(clock, frequencies(region), 4.0)]:
                yield term
                for name in signature.states:
                    yield term._replace(
                        expr=mul(var(name), term.expr), cost=term.cost + 3 + 2 * math.log(signature.dim)
                    )


def _jumps(signature: Signature) -> list[Expr]:
    """Each dose adds an unknown multiple of itself to each measured state."""
    if not signature.doses:
        return []
    return [
        add(*(mul(var(f"{state}_per_{dose}"), var(dose)) for dose in signature.doses))
        for state in signature.states[: signature.block]
    ]
