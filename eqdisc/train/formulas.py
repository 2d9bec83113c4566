"""The stages that only a written formula takes: its twins, the kind of its noise, and its profiles."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.estimate import marginal, residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.profile import Profiles
from eqdisc.expressions.tree import variables
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.measurement.noise import Family
from eqdisc.parallel import in_advance, mapped
from eqdisc.train.refit import refit, with_fitted_noise
from eqdisc.train.start import simulated
from eqdisc.train.state import State, ranked
from eqdisc.train.task import Task

_MOST_TWINS = 20
_RESTARTS = 3
_HOPS, _RETURNS = 40, 4  # tries, and how many of them may come back to the best fit before it is trusted
_HOPPING_EFFORT = 1.5e6  # nodes times states times constants, in all tries


def _is_written(state: State) -> bool:
    return (
        state.best.library is None and isinstance(state.best.fit.field, SymbolicField) and bool(state.best.field.slots)
    )


def try_twins(task: Task, state: State) -> State:
    """Start again with each negative constant made positive and, if a state is hidden, with pairs of rates swapped."""
    if not _is_written(state):
        return state
    best, field = state.best, state.best.field
    values = field.parameters
    starts = [np.abs(values)] * bool((values < 0).any())
    rates = [
        field.place(c.name)
        for c in field.constants
        if not c.by_run and any(c.name in variables(p.expr) for p in field.parts)
    ]
    for pair in combinations(rates, 2) if not task.samples.measured[: task.signature.dim].all() else ():
        if 1 / 100 < abs(values[pair[0]] / values[pair[1]]) < 100:
            starts.append(values.copy())
            starts[-1][list(pair)] = values[list(pair[::-1])]

    def twin(parameters: Array) -> Fit | None:
        settled = minimise(
            best.fit.problem, field.with_parameters(parameters).clipped(), best.fit.x, free=False, steps=3
        )
        return settled and minimise(*settled.estimate, steps=15, abandon=partial(_is_hopeless, best.fit.deviance()))

    fits = mapped(twin, starts[:_MOST_TWINS], threads=best.fit.suits_threads)
    return ranked([*state.candidates, *(replace(best, fit=fit) for fit in fits if fit)], 4)


def _is_hopeless(least: float, fit: Fit, promised: float) -> bool:
    return (
        promised > thresholds.CONVERGING * fit.rss and fit.deviance(0.8 * promised) > least + thresholds.SEARCH_MARGIN
    )


def try_lognormal(task: Task, state: State) -> State:
    """Take the noise of each positive channel as log-normal, if that is clearly the likelier."""
    if not (_is_written(state) and task.weighted):
        return state
    best, samples = state.best, state.best.fit.problem.samples
    positive = (
        samples.measured & ~(np.fmin(samples.y, samples.limits) <= 0).any(axis=0) & np.isnan(samples.errors).all(axis=0)
    )
    for k in np.flatnonzero(positive & (best.fit.problem.noise.family == Family.GAUSSIAN)):
        family, noise = best.fit.problem.noise.family.copy(), best.fit.problem.noise
        if np.nanmax(noise.variance[:, k] / samples.y[:, k] ** 2) < thresholds.SKEWED_NOISE**2:
            continue
        family[k] = Family.LOGNORMAL
        other = refit(task, best, residuals.with_families(best.fit.problem, best.fit, family))
        other = refit(task, other, with_fitted_noise(task, other.fit))
        # Setting a value aside is one more thing that a fit assumes.
        set_aside = np.count_nonzero(noise.excess) - np.count_nonzero(other.fit.problem.noise.excess)
        gain = best.score + 2 * np.log(best.fit.problem.rows) * set_aside - other.score
        if gain > thresholds.LOGNORMAL_COST and not residuals.is_structured(other.fit):
            best = other
    return state if best is state.best else replace(state, candidates=(best, *state.candidates[1:]))


def hop_basins(task: Task, state: State) -> State:
    """Where no constants explain the data, whole runs have other optima than short horizons do. Look among those.

    Each try begins near the best fit so far, and is fitted first over short horizons or at once over whole runs.
    """
    if (
        not _is_written(state)
        or state.structure
        or state.best.fit.problem.exact
        or (task.signature.dim == len(state.best.field.slots) == 1)
    ):
        return state
    best, idle, done, field = state.best, 0, 0, state.best.field
    count = int(min(_HOPS, _HOPPING_EFFORT / (best.fit.x.size * (len(field.slots) + 5))))
    draws = np.random.default_rng(task.seed).standard_normal((count, len(field.parameters)))
    while done < count and idle < _RETURNS:
        hops = in_advance(partial(_hopped, best.fit, draws), range(done, count), threads=best.fit.suits_threads)
        with closing(hops):
            for fit in hops:
                sound = fit and _is_a_solution(fit) >= _is_a_solution(best.fit)
                gain = best.score - replace(best, fit=fit).score if fit and sound else -np.inf
                done, idle = done + 1, idle + (abs(gain) < 0.5)
                if gain > 0.5 or idle >= _RETURNS:
                    break
        if fit and gain > 0.5:
            best, idle = refit(task, replace(best, fit=fit), best.fit.problem, tolerance=1e-3, steps=40), 0
    return replace(state, candidates=(best,))


def _hopped(best: Fit, draws: Array, attempt: int) -> Fit | None:
    problem, field, x = best.estimate
    assert isinstance(field, SymbolicField)
    factors = np.exp((0.15, 0.5, 1.0)[attempt % 3] * draws[attempt])
    slack = max(problem.slack, thresholds.FIRM * (0, 5)[attempt % 2])
    field = field.with_parameters((field.parameters * factors).clip(*field.bounds))
    if (near := minimise(replace(problem, slack=slack), field, x, steps=15)) is None:
        return None
    x = simulated(problem, near.field, near.x) if attempt % 4 < 2 else near.x
    return minimise(problem, near.field, x, steps=30, tolerance=0.03)


def _is_a_solution(fit: Fit) -> bool:
    """Whether the nodes follow the equation, but for misses that are small beside the noise."""
    deviation = np.sqrt(fit.problem.node_variance[1:, : fit.problem.dim])
    return bool((np.abs(fit.step.miss / deviation)[~fit.problem.mesh.first[1:]] < 0.1 + 3 * fit.problem.slack).all())


def maximise_marginal(task: Task, state: State) -> State:
    if not state.best.fit.problem.is_random:
        return state
    return replace(state, candidates=(replace(state.best, fit=marginal.maximised(state.best.fit)),))


def profile(task: Task, state: State) -> State:
    """Find the intervals. If that comes upon a better optimum, go there and begin again."""
    if not _is_written(state) or state.best.fit.problem.is_random or state.power != 2 or not state.best.fit.free:
        return state
    profiles = Profiles(state.best.fit)
    if profiles.better is None:
        return state.noting(intervals=profiles.intervals)
    problem, field, x = profiles.better.estimate
    assert isinstance(field, SymbolicField)
    fit = minimise(problem, field.holding(), x, steps=50, tolerance=0.01) or state.best.fit
    return replace(state, candidates=(replace(state.best, fit=fit),), again=state.repeats < _RESTARTS)
