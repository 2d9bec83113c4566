"""The Gauss-Newton stages of a network that is small enough for normal equations."""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate import residuals
from eqdisc.estimate.chunks import ChunkedFit, refined
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.posterior import Posterior
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.field import Field
from eqdisc.fields.network import NetworkField
from eqdisc.fields.torch_field import TorchField
from eqdisc.train.class_penalty import ClassPenalty, class_penalty
from eqdisc.train.hausdorff import first_norm, minimise_hausdorff
from eqdisc.train.network.shallow import EFFORT, FIRM, MOST_WEIGHTS, ROUNDS, may_deepen, wider
from eqdisc.train.network.start import enough, on_samples
from eqdisc.train.refit import with_fitted_noise
from eqdisc.train.state import State
from eqdisc.train.task import Task
from eqdisc.train.weak_form import weak_form

_STEPS = 10
_SAMPLES_IF_LARGE = 30_000  # enough for the noise, and for the rollouts that follow
_POLISHED = 1e7  # values times weights, beyond which the exponent stays at 2
_EFFORT_IF_ENOUGH = 1e10  # rounds times one step's multiplications, for a layer that held-out runs found enough
_EFFORT_BY_AUTOGRAD = 2e9  # multiplications in one step, beyond which gradients reach the noise sooner


def is_small(task: Task, state: State) -> bool:
    """Whether Gauss-Newton is to train the network."""
    field = state.estimate.field
    if not isinstance(field, TorchField) or len(field.parameters) > MOST_WEIGHTS:
        return len(field.parameters) <= MOST_WEIGHTS
    cheap = task.samples.seen.sum() * len(field.parameters) ** 2 <= _EFFORT_BY_AUTOGRAD
    return (cheap or weak_form(task, field, fine=True) is None) and field.has_sensitivities


def shoot(task: Task, state: State) -> State:
    """Fit the shooting problem, with more units if they may be needed, and then on more of the data."""
    if not (state.repeats or is_small(task, state)):  # only the nodes and the noise can be fitted
        some = on_samples(task, state, enough(task, _SAMPLES_IF_LARGE)).estimate
        return replace(state, network=_with_noise_and_mesh(task, some).estimate)
    old, field, _ = state.estimate
    prior = field.prior()
    assert prior is not None
    memo = {"precision": prior.precision, "damping": 1.0, "settled": False, **state.memo}
    penalty = class_penalty(field, task.stated)
    before = start = _best_problem(task, state.estimate, memo["precision"], penalty)
    (problem, _, x), weights = before.fit.estimate, len(field.parameters)
    steps = int(np.clip(EFFORT / (problem.rows * weights * (weights + 500)), 1, _STEPS))
    changed = problem.slack < old.slack or problem.rules != old.rules
    if isinstance(field, NetworkField) and not (memo["settled"] or changed) and steps == _STEPS:
        most = field.width + (MOST_WEIGHTS - weights) // (len(field.inner) + len(field.outer))
        more = wider(task, state.noting(used=before.used.sum()), before.fit.estimate.points(1500), most)
        start = Posterior(ChunkedFit(problem, more, x), memo["precision"], penalty) if more else before
    patience = 1 if memo["settled"] and not penalty else 2
    after, status, damping = start.maximised(steps, damping=memo["damping"], patience=patience)
    gain, used = before.score - after.score, float(after.used.sum())
    if start is not before and gain < 2 + 0.1 * used:
        after, status, damping = before.maximised(steps, damping=memo["damping"])
    whole = len(problem.samples) == len(task.samples)
    # With many rows, and more so where no model is exact, a gain can be significant and not worth another round.
    paid = gain > 2 + used + problem.rows * (0.02 if residuals.is_structured(after.fit) else 1e-3)
    # A network can also gain by exploiting steps that are too long for it.
    coarse = len(refined(*after.fit.estimate)[1]) > 1.1 * len(x)
    affordable = not may_deepen(task) or state.repeats * problem.rows * weights**2 < _EFFORT_IF_ENOUGH
    again = (paid or changed or coarse) and state.repeats < ROUNDS * affordable and (whole or problem.rows > 12 * used)
    converged = status != "out of steps" or after.promised > thresholds.UNCONVERGED * after.fit.rss
    state = replace(state, network=after.fit.estimate, again=again or not whole, converged=converged)
    state = state.noting(precision=after.precision, damping=damping, used=float(after.used.sum()))
    state = state.keeping(fold=state.fields.get("fold", field) if state.again else _fold(task, after, min(steps, 2)))
    return state if again else on_samples(task, state, enough(task, 8 * len(problem.samples)))


def _fold(task: Task, posterior: Posterior, steps: int) -> Field:
    """The network after some more steps in which the held-out samples have next to no weight."""
    problem, field, x = posterior.fit.estimate
    excess = problem.noise.excess + 1e4 * problem.noise.variance * task.held_out[problem.samples.rows, None]
    fit = ChunkedFit(replace(problem, noise=replace(problem.noise, excess=excess)), field, x)
    return Posterior(fit, posterior.precision, posterior.penalty).maximised(steps, damping=0.1).last.fit.field


def raise_power(task: Task, state: State, *, power: float | None) -> State:
    """Lower the soft Hausdorff distance at a higher exponent, in the directions that the data determine."""
    _, field, x = state.estimate
    gentle = isinstance(field, NetworkField) and field.frame.bend == thresholds.GENTLE_BEND
    if (
        not (task.weighted or power)
        or x.size * len(field.parameters) > _POLISHED
        or gentle
        or "fold" not in state.fields
    ):
        return state
    if not first_norm(fit := Fit(*state.estimate, free=False), power):
        return state
    basis = Posterior(ChunkedFit(*state.estimate), state.memo["precision"]).determined()
    fit, power = minimise_hausdorff(fit, power, basis, state.estimate.points(1500))
    return replace(state, network=fit.estimate, power=power)


def _with_noise_and_mesh(task: Task, estimate: Estimate) -> ChunkedFit:
    """The fit with the nodes, the noise and the mesh that suit the field as it now is."""
    fit = ChunkedFit(*estimate).settled()
    problem, x = refined(with_fitted_noise(task, fit), fit.field, fit.x)
    return ChunkedFit(problem, fit.field, x)


def _best_problem(task: Task, estimate: Estimate, precision: Array, penalty: ClassPenalty | None) -> Posterior:
    """The posterior under the noise, the mesh, the inputs' rules and the slack that promise the best score."""
    best = Posterior(_with_noise_and_mesh(task, estimate), precision, penalty)
    problem, field, x = best.fit.estimate
    for rules in task.other_rules(problem.rules):
        samples = problem.samples.following(task.data_under(rules), field.signature.inputs)
        if other := ChunkedFit.if_finite(problem.on(samples), field, x):
            rivals = best, Posterior(other, precision, penalty)
            best = min(rivals, key=lambda rival: rival.promised_score + task.rule_cost(rival.fit.problem.rules))
    problem = best.fit.problem
    for slack in (problem.slack / 5, *[problem.slack * 3] * residuals.is_structured(best.fit)):
        if FIRM / 3 < slack <= thresholds.LOOSE and (
            other := ChunkedFit.if_finite(replace(problem, slack=slack), field, x)
        ):
            rival = Posterior(other, precision, penalty)
            if rival.promised_score < best.promised_score + (2 if slack < problem.slack else -2):
                return rival
    return best
