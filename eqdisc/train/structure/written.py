"""Fitting a structure that is written out: over whole runs, without its spare constants, and with plain new terms."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.mesh import Mesh
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import mul, var
from eqdisc.fields.library import Library
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import axis
from eqdisc.measurement.noise import Noise
from eqdisc.models.sindy import Sindy
from eqdisc.search.linear_structure import effective_size
from eqdisc.search.realisation import without
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.search.stepwise import spare_weights
from eqdisc.solve.signals import Signals
from eqdisc.train.misspecified import with_redundancy
from eqdisc.train.refit import refit, with_fitted_noise
from eqdisc.train.state import State
from eqdisc.train.structure.standing import independent_residuals, is_exact, unusual
from eqdisc.train.task import Task

_DEGREE, _FUNCTIONS = 3, ["abs", "sign", "power"]  # of the terms that a structure may gain


def fitted(root: Task, structure: dict[str, Any]) -> Iterator[State]:
    """The structure without its spare constants; and then with new monomials, and with new functions too."""
    state = _over_whole_runs(root, structure)
    for _ in range(3):
        if not (spare := _spare_constants(state.best.fit)):
            break
        signature = root.of(state).signature
        size = independent_residuals(fit := state.best.fit)
        # Far from the fit, the linear estimate of what can be spared may be wrong. Then only the first is tried.
        for dropped in (spare, spare[:1])[: 1 + (len(spare) > 1)]:
            other = _over_whole_runs(root, without(_guessed(state), dropped, signature.variables, signature.time), fit)
            if size * np.log(_error(other.best.fit) / _error(fit)) < 2 * np.log(size) * len(dropped):
                state = other
                break
        else:
            break
    yield state
    model: Any = root.model
    seen = set[Any]()
    for functions in ([], _FUNCTIONS if model.functions is None else model.functions):
        if (
            is_exact(state.best.fit)
            or len(state.best.field.slots) > state.best.fit.problem.rows / 8
            or Signals.of(state.best.field).switches
        ):
            return
        library = Sindy(degree=_DEGREE if model.degree is None else model.degree, functions=functions)
        if grown := _with_terms(root, state, library, seen):
            yield grown


def _error(fit: Fit) -> float:
    return float(
        np.exp(np.nanmean(np.log(np.nanmean((fit.gaps**2)[:, fit.problem.samples.measured], axis=0) + 1e-300)))
    )


def _guessed(state: State) -> dict[str, Any]:
    """The state's structure, with its fitted constants as the guesses."""
    field = state.best.field
    assert state.structure
    return {**state.structure, "guesses": {c.name: float(v) for c, v in zip(field.slots, field.values, strict=True)}}


def _over_whole_runs(root: Task, structure: dict[str, Any], near: Fit | None = None) -> State:
    """A written structure, fitted without slack from its guesses."""
    task = root.structured(structure)
    task = task.under(near.problem.rules) if near and len(near.problem.rules) == len(task.signature.inputs) else task
    field, typical = next(task.starts("smoothed"))
    problem, x = task.problem(task.smoothed, task.mesh(), typical, thresholds.NO_SLACK)
    problem = problem.with_noise(Noise.white(np.tile(problem.noise.variance.mean(axis=0), (len(task.samples), 1))))
    if near:
        mesh = Mesh(problem.samples, near.problem.mesh.pieces)
        problem, x = replace(problem, mesh=mesh, scale=near.problem.scale), near.x
    settled = minimise(problem, field, x, free=False, steps=4)
    if not (settled and (fit := Fit.if_finite(*settled.estimate))):
        raise DivergedError
    best = Candidate(fit)
    for _ in range(2):
        problem = replace(with_fitted_noise(task, best.fit, shaped=is_exact(best.fit)), slack=thresholds.NO_SLACK)
        best = refit(task, best, problem, tolerance=0.1, steps=25)
    for rules in () if near else task.other_rules(best.fit.problem.rules):
        other = refit(task, best, best.fit.problem.on(task.under(rules).samples), tolerance=0.1)
        size = effective_size(np.nan_to_num(best.fit.b))
        best = min(best, other, key=lambda c: size * np.log(c.fit.rss) + task.rule_cost(c.fit.problem.rules))
    return State((replace(best, fit=with_redundancy(task, best.fit, shaped=is_exact(best.fit))),), structure=structure)


def _spare_constants(fit: Fit) -> list[str]:
    """The gains, offsets and dead times that are not worth their price, by backward elimination."""
    field: Any = fit.field
    size = independent_residuals(fit)
    open_ = [bool(re.fullmatch(r"(b|c|d|lag)\d+", c.name)) for c in field.slots]
    costs = np.where(open_, np.log(size) * fit.problem.rows / size, -np.inf)
    spare = spare_weights(fit.counting(1.0), field.parameters, costs)[0]
    return [field.slots[j].name for j in spare]


def _with_terms(root: Task, state: State, plain: Sindy, seen: set[Any]) -> State | None:
    """The structure with the plain nonlinear terms that its residuals ask for, unless those are none or were `seen`."""
    task, fit = root.of(state), state.best.fit
    size = independent_residuals(fit)
    z, signature = fit.estimate.points(1500), task.signature
    region = Region(signature, z, fit.field.rates(z), task.known_starts)
    assert state.structure
    directions = [
        axis(k, signature.dim) for k, name in enumerate(signature.states) if name not in state.structure["fixed"]
    ]
    terms = [term for term in plain.candidates(region, tier=1) if term.tier < 2 and term.expr[0] not in ("num", "var")]
    library = Library(state.best.field, terms, directions, region, lambda *_: 0)
    best = Search(Candidate(fit, library).counting(max(fit.problem.rows / size, 1.01)), tier=1).climb(rounds=3)
    if not best.support or (form := frozenset(best.field.free)) in seen:
        return None
    seen.add(form)
    return _written_out(root, state, best)


def _written_out(root: Task, state: State, best: Candidate) -> State:
    """The state of the structure in which the candidate's new terms are written too."""
    structure, field = _guessed(replace(state, candidates=(best,))), best.field
    equations, taken = dict(structure["equations"]), {*field.signature.variables, *structure["guesses"]}
    names = (name for i in count(1) if (name := f"a{i}") not in taken)
    for part, weight, name in zip(field.free, field.weights, names, strict=False):
        structure["guesses"][name] = float(abs(weight))
        equations[field.signature.states[int(np.argmax(part.direction))]] += (
            f" {'+' if weight > 0 else '-'} {unparse(mul(var(name), part.expr))}"
        )
    return _over_whole_runs(root, structure | {"equations": equations, "price": unusual(best)}, best.fit)
