"""What the user already knows about an equation, as fixed parts, allowed directions and rules for the library."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.linalg import null_space

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse, unparse
from eqdisc.expressions.tree import Expr, derivative, evaluate, factorise, summands, var, variables, without_number
from eqdisc.fields.library import Rule
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import Part, axis
from eqdisc.options import check_among

Forbidden = Mapping[str, Sequence[str]] | Sequence[str]
SIGNS = {"+": 1, "-": -1, "positive": 1, "negative": -1}


def kinematics(signature: Signature) -> list[Part]:
    """The equations x' = x_dot of a higher order, which are exact."""
    block = signature.block
    return [Part(var(name), axis(k, signature.dim), free=False) for k, name in enumerate(signature.states[block:])]


def open_states(signature: Signature) -> tuple[str, ...]:
    """The states whose equations are to be fitted."""
    return signature.states[-(signature.block) :]


def conservation(signature: Signature, sums: Sequence[str]) -> Array:
    """The coefficients (sums, dim) of the weighted sums that stay constant."""
    rows = []
    for text in sums:
        expr = parse(text, signature.variables)
        check_among("conserved", variables(expr), open_states(signature), "a state")
        slopes = [derivative(expr, name) for name in signature.states]
        if any(map(variables, slopes)):
            raise InputError(f"conserved={text!r} is not a weighted sum of states. Write it like 'a + 2*b'.")
        rows.append([evaluate(slope, {}) for slope in slopes])
    return np.array(rows).reshape(len(rows), signature.dim)


def directions(signature: Signature, conserved: Array) -> list[tuple[float, ...]]:
    """The ways in which one term can enter the equations: each touches as few as the conserved sums allow."""
    found: dict[frozenset[int], tuple[float, ...]] = {}
    places = [signature.states.index(name) for name in open_states(signature)]
    for size in range(1, len(conserved) + 2):
        for chosen in combinations([k for k in places if size == 1 or conserved[:, k].any()], size):
            if any(smaller <= set(chosen) for smaller in found):
                continue
            allowed = null_space(conserved[:, chosen]) if conserved[:, chosen].any() else np.ones((1, 1))
            if allowed.shape[1]:
                direction = np.zeros(signature.dim)
                direction[list(chosen)] = _tidy(allowed[:, 0] / allowed[0, 0])
                found[frozenset(chosen)] = tuple(direction.tolist())
    return list(found.values())


def known_parts(signature: Signature, known: Mapping[str, str], conserved: Array) -> list[list[Part]]:
    """The ways in which each known term may enter the equations, the most natural first.

    A term that would change a conserved sum is balanced in as few as possible of the equations that do not state it.
    """
    check_among("known", known, open_states(signature), "a state with an equation to find")
    stated: dict[frozenset, tuple[Expr, Array]] = {}
    for state, text in known.items():
        for summand in summands(parse(str(text), signature.variables)):
            number, form = factorise(summand)
            if number:
                expr = without_number(summand)
                expr, direction = stated.setdefault(form, (expr, np.zeros(signature.dim)))
                direction[signature.states.index(state)] += number / factorise(expr)[0]
    parts = []
    for expr, direction in stated.values():
        if not (ways := _balanced(direction, conserved)):
            raise InputError(f"The known term {unparse(expr)} changes a conserved sum. Correct one or the other.")
        # A flux usually drains the states that it is proportional to.
        holds = np.isin(signature.states, variables(expr))
        ways.sort(key=lambda way: -np.count_nonzero(holds & (way < 0)))
        parts.append([Part(expr, tuple(way.tolist()), free=False) for way in ways])
    return parts


def _balanced(direction: Array, conserved: Array) -> list[Array]:
    """The sparsest ways to fill the zeros of `direction` so that it keeps the `conserved` sums."""
    places, found = np.flatnonzero((direction == 0) & conserved.any(axis=0)).tolist(), dict[frozenset[int], Array]()
    for size in range(len(conserved) + 1):
        for chosen in map(list, combinations(places, size)):
            way = direction.copy()
            way[chosen] = _tidy(-np.linalg.lstsq(conserved[:, chosen], conserved @ direction)[0])
            kept = (np.abs(conserved @ way) <= 1e-9 * np.abs(conserved) @ np.abs(way)).all()
            if kept and not any(smaller <= set(chosen) for smaller in found):
                found[frozenset(chosen)] = way
    return list(found.values())


def _tidy(values: Array) -> list[float]:
    """Without the rounding error of a solve."""
    return [float(f"{value:.14g}") for value in values]


def rule(
    signature: Signature,
    known: Mapping[str, str],
    signs: Mapping[str, Mapping[str, str]],
    forbidden: Forbidden,
) -> Rule:
    """Which columns the library may hold, and with which sign."""
    states = open_states(signature)
    banned = forbidden if isinstance(forbidden, Mapping) else dict.fromkeys(states, forbidden)
    check_among("signs", signs, states, "a state with an equation to find")
    check_among("forbidden", banned, states, "a state with an equation to find")

    def form(option: str, text: str) -> frozenset:
        expr = parse(str(text), signature.variables)
        check_among(option, variables(expr), signature.variables, "a state or an input")
        return factorise(expr)[1]

    table: dict[frozenset, dict[int, int | None]] = {}
    for k, state in enumerate(signature.states):
        for text, sign in signs.get(state, {}).items():
            table.setdefault(form("signs", text), {})[k] = SIGNS[sign]
        for text in banned.get(state, ()):
            table.setdefault(form("forbidden", text), {})[k] = None
        for summand in summands(parse(str(known.get(state, "0")), signature.variables)):
            number, factors = factorise(summand)
            if number:  # with or without a constant to fit in front, the term is taken
                term = frozenset(f for f in factors if set(variables(f[0])) & set(signature.variables))
                table.setdefault(term, {})[k] = None

    def allowed(expr: Expr, direction: tuple[float, ...]) -> int | None:
        wanted = set()
        for k, sign in table.get(factorise(expr)[1], {}).items() if table else ():
            if direction[k]:
                wanted.add(sign and sign * int(np.sign(direction[k])))
        return wanted.pop() if len(wanted) == 1 else None if wanted else 0

    return allowed
