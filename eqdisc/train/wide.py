"""The stages of discovery in many states. The terms are shortlisted from the slopes, and then pruned by shooting."""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.estimate.fit import DivergedError
from eqdisc.estimate.gauss_newton import least_squares
from eqdisc.estimate.optimiser import minimise
from eqdisc.expressions.program import Program
from eqdisc.expressions.tree import variables
from eqdisc.fields.symbolic import Part, SymbolicField, axis
from eqdisc.fields.terms import FAMILIES, Term, monomials, variables_of
from eqdisc.models.sindy import Sindy
from eqdisc.search.score import Candidate
from eqdisc.search.stepwise import shortlists, spare_weights
from eqdisc.train import continuation
from eqdisc.train.misspecified import redundancy_of
from eqdisc.train.refit import refit, with_fitted_noise
from eqdisc.train.state import Stage, State
from eqdisc.train.task import Task

_WIDE = 20  # states
_FAMILIES = ("difference", "sin", "cos")


def is_wide(task: Task) -> bool:
    """Whether there are many states, all measured, and nothing is asked for that only the beam can do."""
    model = task.model
    if not isinstance(model, Sindy) or task.signature.dim < _WIDE or not task.transition.is_flow:
        return False
    plain = replace(model, order=None, degree=None, functions=None, process_noise=None).is_open
    return (
        plain
        and (model.degree or 2) <= 2
        and {*(model.functions or ())} <= {*_FAMILIES}
        and bool(task.samples.measured.all())
    )


def stages() -> list[Stage]:
    return [
        Stage("start", start),
        Stage("shoot", prune),
        Stage("shoot", continuation.use_all_data, closing=True),
        Stage("roll out", finish),
    ]


def _terms(task: Task) -> list[Term]:
    model, own = task.model, [v for v in variables_of(task.region(task.smoothed)) if v.moves]
    assert isinstance(model, Sindy)
    terms = list(monomials(own, 2 if model.degree is None else model.degree))
    for family in _FAMILIES if model.functions is None else model.functions:
        for v in own:
            found = FAMILIES[family](replace(v, others=own if family == "difference" else ()))
            terms += [term._replace(cost=term.cost + thresholds.FUNCTION_COST + 2 * np.log(len(own))) for term in found]
    return terms


def start(task: Task, state: State) -> State:
    task = task.excerpt
    region, terms, signature = task.region(task.smoothed), _terms(task), task.signature
    values = Program([term.expr for term in terms], signature.variables, {}).values(region.points, np.zeros(0))
    foreign = np.array([~np.isin(signature.states, variables(term.expr)) for term in terms])
    costs = np.array([[term.cost] for term in terms]) + thresholds.LAW_CONSTANT_COST + thresholds.FOREIGN_COST * foreign
    chosen = shortlists(values, region.velocities, costs)
    parts = [Part(terms[j].expr, axis(k, signature.dim)) for k, own in enumerate(chosen) for j in own]
    weights = [
        np.linalg.lstsq(values[:, own], slopes)[0] for own, slopes in zip(chosen, region.velocities.T, strict=True)
    ]
    problem, x = task.problem(task.smoothed, task.mesh(), np.ones(signature.dim), thresholds.MIDDLE / 3)
    if (fit := minimise(problem, SymbolicField(signature, parts, [], np.concatenate(weights)), x, steps=2)) is None:
        raise DivergedError
    return State((Candidate(fit),)).noting(costs=np.concatenate([costs[own, k] for k, own in enumerate(chosen)]))


def prune(task: Task, state: State) -> State:
    best = state.best
    best = refit(task, best, replace(with_fitted_noise(task, best.fit), slack=thresholds.FIRM), steps=2)
    field, problem = best.field, with_fitted_noise(task, best.fit)
    weights = field.parameters + least_squares(best.fit.gram)
    spare, weights = spare_weights(best.fit.counting(redundancy_of(best.fit)), weights, state.memo["costs"])
    fewer = SymbolicField(field.signature, [part for j, part in enumerate(field.parts) if j not in spare], [], weights)
    return State((Candidate(minimise(problem, fewer, best.fit.x, steps=6, tolerance=1) or best.fit),))


def finish(task: Task, state: State) -> State:
    return State((state.best.counting(redundancy_of(state.best.fit)),))
