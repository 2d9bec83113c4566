"""The terms that a sparse fit chooses among. A *column* is one term in one direction, usually one equation."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.expressions.program import Program
from eqdisc.expressions.tree import Expr, factorise, substitute, var, variables
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import Part, SymbolicField, spread
from eqdisc.fields.terms import Term
from eqdisc.parallel import blocks

MOST_COLUMNS = 20_000
_FAR_FROM_ZERO = 5.0  # standard deviations

# For a term and a direction: the sign that the weight must have, 0 for either, or None if the pair is ruled out.
Rule = Callable[[Expr, tuple[float, ...]], int | None]


class Library:
    """Terms that may be added to a `base` field, in any of the `directions`.

    Terms that are not finite and varied on the data are left out.

    Attributes:
        term_of, direction_of, sign_of, tier_of, friction_of: For each column.
        form_of: For each column, a number that it shares with those that differ only in their starting constants.
        column_cost, term_cost: A model pays for each of its columns, and once for each of its terms.
        added: The composed terms, which come last.
    """

    added: tuple[Term, ...] = ()

    def __init__(
        self,
        base: SymbolicField,
        terms: Iterable[Term],
        directions: Sequence[tuple[float, ...]],
        region: Region,
        rule: Rule,
    ):
        self.base, self.region, self._directions, self._rule = base, region, directions, rule
        terms = list(terms)
        self.terms = [_named_apart(term, index) for index, term in enumerate(terms)]
        self.defaults = {c.name: value for term in self.terms for c, value in term.constants}
        self.owner = {c.name: j for j, term in enumerate(self.terms) for c, _ in term.constants}
        self._programs: dict[bytes, Program] = {}
        self._offset = 1.0
        with np.errstate(all="ignore"):
            linear = self.values(np.flatnonzero([term.expr[0] == "var" for term in terms]), region.points, {})
            self._offset = np.nanmax(5 * np.sqrt(np.mean(linear**2, axis=0)) / self._size(linear) - 4, initial=1.0)
            sizes = self._sizes(np.arange(len(terms)), {})
        columns = [
            (j, direction, sign)
            for j in np.flatnonzero((sizes > 1e-140) & (sizes < 1e140))
            for direction in directions
            if (sign := rule(self.terms[j].expr, direction)) is not None
        ]
        if len(columns) > MOST_COLUMNS:
            raise InputError(
                f"The library has {len(columns):,} candidates, and the limit is {MOST_COLUMNS:,}. "
                "Lower the degree, or leave out functions or states."
            )
        self.term_of = np.array([j for j, _, _ in columns], dtype=np.int64)
        self.direction_of = np.array([d for _, d, _ in columns]).reshape(len(columns), base.signature.dim)
        self.sign_of = np.array([sign for _, _, sign in columns], dtype=int)
        forms: dict[tuple, int] = {}
        self.form_of = np.array([forms.setdefault((terms[j].expr, d), len(forms)) for j, d, _ in columns], dtype=int)
        self._speed = 1 / np.max(np.abs(self.direction_of) / region.rates, axis=1)
        costs = np.array([term.cost for term in self.terms])
        holds = np.array([[state in variables(term.expr) for state in base.signature.states] for term in self.terms])
        foreign = ~(holds[self.term_of] & (self.direction_of != 0)).any(axis=1)
        self.term_cost = (1 - thresholds.REUSE_SHARE) * costs
        self.column_cost = (
            thresholds.COLUMN_COST + thresholds.REUSE_SHARE * costs[self.term_of] + thresholds.FOREIGN_COST * foreign
        )
        bare = np.array([term.expr[0] == "var" for term in self.terms])
        self.column_cost -= thresholds.DECAY_DISCOUNT * (bare[self.term_of] & ~foreign)
        self.column_cost += 2 * math.log(max(len(directions) / base.signature.dim, 1))
        self.friction_of = np.array([term.friction for term in self.terms])[self.term_of] & ~foreign
        self.tier_of = np.array([term.tier for term in self.terms])[self.term_of]
        self.inner = np.array([len(term.constants) for term in self.terms])

    def __len__(self) -> int:
        return len(self.term_of)

    def under(self, field: Field) -> Library:
        """The library with the fixed parts of `field` as its base."""
        assert isinstance(field, SymbolicField)
        other, base = copy(self), self.base
        other.base = SymbolicField(base.signature, field.parts[: len(base.parts)], base.constants, base.parameters)
        return other

    def with_terms(self, terms: Iterable[Term]) -> Library:
        return Library(self.base, terms, self._directions, self.region, self._rule)

    def extended(self, terms: Sequence[Term]) -> Library:
        """The library with more terms after its own, so that its columns keep their places."""
        other = self.with_terms([*self.terms, *terms])
        other.added = (*self.added, *terms)
        return other

    def same_as(self, term: Term) -> Term:
        """The library's own way to write a term without constants, if it has one."""
        return self._plain.get(factorise(term.expr), term)

    @cached_property
    def _plain(self) -> dict[tuple, Term]:
        return {factorise(term.expr): term for term in self.terms if not term.constants}

    def values(self, terms: Array, z: Array, tuned: Mapping[str, float]) -> Array:
        """The `terms` at the points `z`, (n, terms), with the `tuned` constants in place of the grid's."""
        key = terms.tobytes()
        if key not in self._programs:
            places = {name: (place, False) for place, name in enumerate(self.defaults)}
            self._programs[key] = Program([self.terms[j].expr for j in terms], self.base.signature.variables, places)
        return self._programs[key].values(
            z, np.array([tuned.get(name, value) for name, value in self.defaults.items()])
        )

    def _sizes(self, terms: Array, tuned: Mapping[str, float]) -> Array:
        return self._size(self.values(terms, self.region.points, tuned))

    def _size(self, values: Array) -> Array:
        """How large each term is. A term that lies far from zero, like a temperature in kelvin, counts by its changes.

        The constant term may then have to cancel it, so that counts as small.
        """
        mean = np.full(len(values), 1 / len(values)) @ values
        variance = np.einsum("ij,ij->j", centred := values - mean, centred) / len(values)
        rms, spread = np.sqrt(variance + mean**2), _FAR_FROM_ZERO * np.sqrt(variance)
        return np.where(spread > 1e-12 * rms, np.minimum(rms, spread), rms / self._offset)

    def sensitivity(self, columns: Array, z: Array, transfer: Array, tuned: Mapping[str, float]) -> Array:
        """As `Field.sensitivity`, to the weights of `columns`, with the `tuned` constants in place of the grid's."""
        terms, where = np.unique(self.term_of[columns], return_inverse=True)
        out = np.zeros((len(z), transfer.shape[2], len(columns)))
        for rows in blocks(len(z), z.shape[1] * len(terms), least=1000):
            values = self.values(terms, z[rows].reshape(-1, z.shape[2]), tuned).reshape(*z[rows].shape[:2], -1)
            spread(values, transfer[rows], where, self.direction_of[columns], out[rows])
        return out

    def prior(self, columns: Array, tuned: Mapping[str, float]) -> Array:
        """For each of `columns`, the weight at which it alone would move its state at the usual rate."""
        terms, where = np.unique(self.term_of[columns], return_inverse=True)
        return self._speed[columns] / self._sizes(terms, tuned)[where]

    def prior_of(self, support: Sequence[int], field: SymbolicField) -> Array:
        """`prior`, for the columns of one field."""
        return self._speed[list(support)] / self._size(field.free_values(self.region.points))

    def support_of(self, field: SymbolicField) -> tuple[int, ...]:
        """The columns that the free parts of a `field` stand for."""
        support = self.columns_of(field.free)
        assert support is not None
        return support

    def columns_of(self, parts: Sequence[Part]) -> tuple[int, ...] | None:
        """The columns of some parts; None if one of them is ruled out."""
        index = {term.expr: j for j, term in enumerate(self.terms)}
        matches = [(self.term_of == index[p.expr]) & (self.direction_of == p.direction).all(axis=1) for p in parts]
        return tuple(int(match.argmax()) for match in matches) if all(match.any() for match in matches) else None

    def cost(self, support: Sequence[int]) -> float:
        columns = list(support)
        return float(self.column_cost[columns].sum() + self.term_cost[list(set(self.term_of[columns]))].sum())

    def field(
        self, support: Sequence[int], weights: Array, tuned: Mapping[str, float], base_values: Array
    ) -> SymbolicField:
        """The base plus these columns. Its constants are the base's, then the terms' in order of first use."""
        parts = [
            Part(self.terms[self.term_of[j]].expr, tuple(self.direction_of[j].tolist()), sign=int(self.sign_of[j]))
            for j in support
        ]
        inner = list(dict.fromkeys(c for j in self.term_of[list(support)] for c, _ in self.terms[j].constants))
        values = [tuned.get(c.name, self.defaults[c.name]) for c in inner]
        parameters = np.concatenate([weights, base_values, values])
        return SymbolicField(
            self.base.signature, [*self.base.parts, *parts], [*self.base.constants, *inner], parameters
        )


def _named_apart(term: Term, index: int) -> Term:
    """The term with constants of its own. One whose constants are numbered already may share them with others."""
    if all(c.name.rpartition("§")[2].isdecimal() for c, _ in term.constants):
        return term
    names = {c.name: f"{c.name}§{index}" for c, _ in term.constants}
    return term._replace(
        expr=substitute(term.expr, {old: var(new) for old, new in names.items()}),
        constants=tuple((c._replace(name=names[c.name]), value) for c, value in term.constants),
    )


def with_plain_names(field: Any) -> Any:
    """The field with the library's inner constants called k1, k2, n1, ..."""
    if not isinstance(field, SymbolicField):
        return field
    taken, names = {*field.signature.variables, *(c.name for c in field.constants)}, {}
    for name in (c.name for c in field.constants if "§" in c.name):
        names[name] = next(new for i in count(1) if (new := f"{name.partition('§')[0]}{i}") not in taken)
        taken.add(names[name])
    return (
        field.replaced(lambda expr: substitute(expr, {old: var(new) for old, new in names.items()}), names)
        if names
        else field
    )
