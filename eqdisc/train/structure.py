"""The default takes its own advice: where the first fit leaves structure, other structures challenge it in turn.

A *structure* is plain data that makes a model. One score ranks them: the errors of free-running forecasts, in and out
of sample, with a price for each constant, hidden state and unusual term.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.errors import FitError, InputError
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import mul, var
from eqdisc.fields.library import Library
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import axis
from eqdisc.measurement.noise import PRECISION, Noise
from eqdisc.models.sindy import Sindy
from eqdisc.search.linear_structure import effective_size, linear_structures, rectified_structures
from eqdisc.search.modes import Response, Solved
from eqdisc.search.realisation import Realisation, without
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search
from eqdisc.solve.signals import Signals
from eqdisc.train.cross_validation import cross_validated, runs_away
from eqdisc.train.misspecified import fitted_for_forecasts, with_redundancy
from eqdisc.train.refit import refit, with_fitted_noise
from eqdisc.train.start import start
from eqdisc.train.state import Stage, State, advanced
from eqdisc.train.task import Task

_SEARCHED = 2500  # samples from which linear structures are found
_MOST_COLUMNS, _MOST_DOUBLED = 6, 3  # that get linear structures, and a second order
_SECOND_ORDER = ["sin", "abs", "sign", "power"]
_PLAIN: dict[str, Any] = {"degree": 3, "functions": ["abs", "sign", "power"]}


def challenge(task: Task, state: State, *, stages: Sequence[Stage]) -> State:
    """List the challengers, or fit the next of them by the `stages` and keep the better."""
    root, memo = task.root, dict(state.memo)
    if not state.repeats:
        if not (root.model.is_open and root.weighted and _is_wanting(task, state.best)):
            return state
        rules = state.best.fit.problem.rules
        return replace(state, again=True).noting(
            queue=list(_challengers(root.under(rules), state.best)), standing=_standing(task, state.best)
        )
    if not memo["queue"]:
        return state
    structure, *queue = memo["queue"]
    state = replace(state, again=True).noting(queue=queue)
    if not _is_worth_trying(structure, memo["standing"]):
        return state
    try:
        rival = _fitted(root, structure, stages)
        standing = _standing(root.of(rival), rival.best)
        standing["price"] += (rival.structure or {}).get("price", 0) + thresholds.SWITCH_COST * (
            len(structure.get("cuts", ())) > 0
        )
    except (FitError, InputError, np.linalg.LinAlgError):
        return state
    if _lead(standing, memo["standing"], noisy=bool(structure.get("process_noise"))) < 0:
        return state
    return replace(rival, again=True, stage=state.stage, repeats=state.repeats).noting(queue=queue, standing=standing)


def _is_exact(fit: Fit) -> bool:
    problem = fit.problem
    return problem.exact and not (problem.noise.memory.any() or residuals.is_structured(fit))


def _is_wanting(task: Task, best: Candidate) -> bool:
    """Whether the first fit leaves something that another structure could explain."""
    fit, samples = best.fit, best.fit.problem.samples
    if _is_exact(fit):
        # On one curve of one state, unusual terms can stand in for anything.
        lone = samples.measured.sum() == 1 and samples.run[-1] == 0
        return bool(
            lone and (_unusual(best) > thresholds.FUNCTION_COST or not best.support or fit.problem.noise.excess.any())
        )
    return bool(
        fit.problem.slack > thresholds.FIRM
        or np.nanmax(residuals.relative_error(fit)) > thresholds.CLOSE_ENOUGH
        or len(samples) > 1000
    )


def _unusual(candidate: Candidate) -> float:
    """What the candidate's terms cost beyond a linear one."""
    if not (library := candidate.library):
        return 0.0
    linear = 2 * np.log(len(library.base.signature.variables) - 1) + 1
    return sum(max(library.terms[j].cost - linear, 0) for j in set(library.term_of[list(candidate.support)]))


def _floors(task: Task) -> Array:
    """The error in each channel under which one forecast is no better than another."""
    scatter = np.sqrt(task.smoothed.noise.variance.mean(axis=0))
    return np.clip(
        thresholds.FLAWS_OVER_NOISE * scatter,
        PRECISION * task.samples.scale,
        thresholds.USUAL_FLAWS * task.samples.scale,
    )


def _standing(task: Task, candidate: Candidate) -> dict[str, Any]:
    """What structures are compared by. Errors are by measured column."""
    if candidate.library and not candidate.fit.problem.exact:
        candidate = fitted_for_forecasts(task, candidate)
    fit, problem, samples = candidate.fit, candidate.fit.problem, candidate.fit.problem.samples
    errors, names = cross_validated(fit), task.signature.channels
    order = sorted(np.flatnonzero(samples.measured), key=lambda k: names[k])
    floor = _floors(task)[order] ** 2
    sizes = [effective_size(fit.gaps[samples.seen[:, k], k]) for k in order]
    return {
        "misfit": float(
            np.nanmean(np.log(errors.held_out[:, order] + floor))
            + np.log(np.nanmean(errors.fitted[:, order], axis=0) + floor).mean()
        )
        / 2,
        "share": float(np.max(errors.rms[order] / samples.scale[order])),
        "size": float(np.sum(sizes)),
        "constants": len(fit.field.parameters) + problem.free_starts / samples.first.sum(),
        "empty": not len(fit.field.parameters),
        "price": _unusual(candidate)
        + thresholds.HIDDEN_STATE_COST * max(problem.dim - len(order), 0)
        + thresholds.SWITCH_COST * len(Signals.of(candidate.field).switches)
        + thresholds.RUNAWAY_COST * runs_away(fit),
        "written": candidate.library is None,
        "exact": int(_is_exact(fit)),
    }


def _lead(new: Mapping[str, Any], old: Mapping[str, Any], *, noisy: bool) -> float:
    """By how much, in −2 log odds, a challenger is ahead."""
    size = min(new, old, key=lambda standing: standing["misfit"])["size"]
    gain = size * (old["misfit"] - new["misfit"])
    if noisy:  # noise in the dynamics explains the residuals, but cannot be forecast
        return 1.0 if new["exact"] and new["misfit"] < old["misfit"] + thresholds.AS_GOOD_A_FORECAST else -1.0
    gain += thresholds.EXACT_ADVANTAGE * (new["exact"] - old["exact"]) - thresholds.EXACT_ADVANTAGE / 2 * old["exact"]
    return float(gain + np.log(size) * (old["constants"] - new["constants"]) + old["price"] - new["price"])


def _is_worth_trying(structure: Mapping[str, Any], standing: Mapping[str, Any]) -> bool:
    """Once a structure explains the data, only the cheap ones are still tried."""
    if structure.get("process_noise"):
        return not standing["exact"]
    if "order" in structure and standing["written"] and standing["share"] < 2 * thresholds.USUAL_FLAWS:
        return False
    return not standing["exact"] or "equations" in structure or standing["empty"]


def _challengers(task: Task, first: Candidate) -> Iterator[dict[str, Any]]:
    samples, model = task.samples, task.model
    assert isinstance(model, Sindy)
    if jumps := unexplained_jumps(samples):
        yield {"cuts": jumps}
    if samples.dim <= _MOST_COLUMNS:
        yield from _linear(task)
    if _unusual(first) > thresholds.FUNCTION_COST and model.functions is None:
        yield {"degree": min(model.degree or 2, 2), "functions": []}
    if samples.dim <= _MOST_DOUBLED and not task.signature.doses:
        yield {
            "order": 2,
            "degree": 3 if model.degree is None else model.degree,
            "functions": _SECOND_ORDER if model.functions is None else model.functions,
        }
    if model.process_noise is None:
        yield {"process_noise": True, "degree": min(model.degree or 3, 3), "functions": []}


def unexplained_jumps(samples: Samples) -> list[int]:
    """The samples after steps that are large, and far larger than the steps on both sides, while no input moves."""
    steps = np.nan_to_num(np.abs(np.diff(samples.y, axis=0)) / samples.scale) * (samples.h > 0)[:, None]
    beside = maximum_filter(steps, footprint=np.array([[1], [1], [0], [1], [1]]), mode="constant", cval=np.inf)
    found = ((steps > 4 * beside) & (steps > 0.5) & (beside > 0)).any(axis=1) & ~np.diff(samples.u, axis=0).any(axis=1)
    return (1 + np.flatnonzero(found)).tolist()


def _linear(task: Task) -> Iterator[dict[str, Any]]:
    """The best linear structures, with each column driven by the inputs alone."""
    samples = task.samples.without(task.smoothed.noise.excess > 0)[:_SEARCHED]
    driven = bool(np.ptp(samples.u, axis=0).any())
    if not (samples.seen.sum(axis=0) > 6).all() or not (driven or samples.dim == 1):
        return
    floors, together = _floors(task), np.ptp(samples.t[samples.first]) == 0 and not driven

    def written(
        found: Sequence[Sequence[tuple[float, Solved]]], *, rectified: bool = False
    ) -> Iterator[dict[str, Any]]:
        for rank in range(min(map(len, found))):
            if sum(own[rank][0] - own[0][0] for own in found) < thresholds.SEARCH_MARGIN * samples.dim:
                realisation = Realisation(task.signature, samples)
                for k, own in enumerate(found):
                    realisation.add(k, responses[k], own[rank][1], rectified=rectified)
                yield realisation.options

    responses = [Response(samples, k) for k in range(samples.dim)]
    found = [linear_structures(response, floor, 3) for response, floor in zip(responses, floors, strict=True)]
    yield from written(found)
    y, left = responses[0].y, min((solved.residual.std() for _, solved in found[0]), default=0)
    if samples.dim == 1 and driven and abs(y.min()) < 0.05 * y.max() and left > 0.15 * y.std():
        yield from written([rectified_structures(Response(samples, 0), floors[0])], rectified=True)
    if together:
        responses = [Response(samples, 0, triggered=True)]
        # A trigger comes after a baseline of some samples.
        late = [
            entry
            for entry in linear_structures(responses[0], floors[0], 2)
            if (entry[1].modes.lags[-1] or 0) > 3 * samples.step
        ]
        yield from written([late])
        yield _switching(task)


def _switching(task: Task) -> dict[str, Any]:
    """A decay whose rate and level change at one moment."""
    x, t = (unparse(var(name)) for name in (task.signature.states[0], task.signature.time))
    rate = f"c1 - k1*{x} + (c2 - k2*{x})*step({t} - t_switch)"
    return {
        "equations": {task.signature.states[0]: rate},
        "measured": {},
        "start": {},
        "jumps": {},
        "guesses": {},
        "bounds": {},
        "fixed": [],
    }


def _fitted(root: Task, structure: dict[str, Any], stages: Sequence[Stage]) -> State:
    if "equations" not in structure:
        state = State(structure=structure)
        while state.stage < len(stages):
            state = advanced(root, stages, state)
        return state
    state = _over_whole_runs(root, structure)
    for _ in range(3):
        if not (spare := _spare_constants(state.best.fit)):
            break
        signature = root.of(state).signature
        state = _over_whole_runs(
            root, without(_guessed(state), spare, signature.variables, signature.time), state.best.fit
        )
    return state if _is_exact(state.best.fit) else _with_terms(root, state)


def _guessed(state: State) -> dict[str, Any]:
    """The state's structure, with its fitted constants as the guesses."""
    field = state.best.field
    assert state.structure
    return {**state.structure, "guesses": {c.name: float(v) for c, v in zip(field.slots, field.values, strict=True)}}


def _over_whole_runs(root: Task, structure: dict[str, Any], near: Fit | None = None) -> State:
    """A written structure, fitted without slack from its guesses, or from many starts if it has none."""
    task = root.structured(structure)
    task = task.under(near.problem.rules) if near and len(near.problem.rules) == len(task.signature.inputs) else task
    if structure["guesses"]:
        field, typical = next(task.starts("smoothed"))
        problem, x = task.problem(task.smoothed, task.mesh(), typical, thresholds.NO_SLACK)
        problem = problem.with_noise(Noise.white(np.tile(problem.noise.variance.mean(axis=0), (len(task.samples), 1))))
        if near:
            problem, x = (
                replace(problem, mesh=Mesh(problem.samples, near.problem.mesh.pieces), scale=near.problem.scale),
                near.x,
            )
        settled = minimise(problem, field, x, free=False, steps=4)
        if not (settled and (fit := Fit.if_finite(*settled.estimate))):
            raise DivergedError
        best = Candidate(fit)
    else:
        best = start(task, State()).best
    for _ in range(2):
        problem = replace(with_fitted_noise(task, best.fit, shaped=_is_exact(best.fit)), slack=thresholds.NO_SLACK)
        best = refit(task, best, problem, tolerance=0.1, steps=25)
    for rules in () if near else task.other_rules(best.fit.problem.rules):
        other = refit(task, best, best.fit.problem.on(task.under(rules).samples), tolerance=0.1)
        size = effective_size(np.nan_to_num(best.fit.b))
        best = min(best, other, key=lambda c: size * np.log(c.fit.rss) + task.rule_cost(c.fit.problem.rules))
    return State((replace(best, fit=with_redundancy(task, best.fit, shaped=_is_exact(best.fit))),), structure=structure)


def _spare_constants(fit: Fit) -> list[str]:
    """The gains, offsets and dead times that are not worth their price, by backward elimination."""
    field: Any = fit.field
    size = sum(effective_size(column[~np.isnan(column)]) for column in fit.gaps.T[fit.problem.samples.measured])
    values, covariance = field.parameters.copy(), fit.counting(1.0).covariance()[0] * fit.problem.rows / size
    open_, spare = [j for j, c in enumerate(field.slots) if re.fullmatch(r"(b|c|d|lag)\d+", c.name)], []
    while open_:
        j = min(open_, key=lambda j: values[j] ** 2 / covariance[j, j])
        if not values[j] ** 2 < np.log(size) * covariance[j, j]:
            break
        values, covariance = (
            values - covariance[j] * values[j] / covariance[j, j],
            covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j],
        )
        open_.remove(j)
        spare.append(field.slots[j].name)
    return spare


def _with_terms(root: Task, state: State) -> State:
    """The structure with the plain nonlinear terms that its residuals ask for, if there are any."""
    model: Any = root.model
    task, fit = root.of(state), state.best.fit
    if len(state.best.field.slots) > fit.problem.rows / 8:
        return state
    size = sum(effective_size(column[~np.isnan(column)]) for column in fit.gaps.T[fit.problem.samples.measured])
    z, signature = fit.estimate.points(1500), task.signature
    region = Region(signature, z, fit.field.rates(z), task.known_starts)
    plain = Sindy(
        **{name: value if getattr(model, name) is None else getattr(model, name) for name, value in _PLAIN.items()}
    )
    assert state.structure
    directions = [
        axis(k, signature.dim) for k, name in enumerate(signature.states) if name not in state.structure["fixed"]
    ]
    terms = [term for term in plain.candidates(region, tier=1) if term.tier < 2 and term.expr[0] not in ("num", "var")]
    library = Library(state.best.field, terms, directions, region, lambda *_: 0)
    best = Search(Candidate(fit, library).counting(max(fit.problem.rows / size, 1.01)), tier=1).climb(rounds=3)
    if not best.support:
        return state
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
    return _over_whole_runs(root, structure | {"equations": equations, "price": _unusual(best)}, best.fit)
