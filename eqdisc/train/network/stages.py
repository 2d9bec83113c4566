"""The stages of a network with one hidden layer. Each adds units or data for as long as they pay.

The state's memo holds the `precision` of each group of weights, the `damping` of the next step, how many weights the
data have `used`, the `variance` of each output's rows in the weak form, and whether the width is `settled`.
"""

from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.estimate import residuals
from eqdisc.estimate.chunks import ChunkedFit, chunks, refined
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.posterior import Posterior
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.field import Field
from eqdisc.fields.network import NetworkField
from eqdisc.models.network import ReluMLP
from eqdisc.train.hausdorff import first_norm, minimise_hausdorff
from eqdisc.train.network.class_penalty import ClassPenalty, class_penalty
from eqdisc.train.network.lbfgs import improved
from eqdisc.train.network.start import enough, sample
from eqdisc.train.network.variable_projection import MOST_HIDDEN_WEIGHTS, Regression
from eqdisc.train.network.weak_form import Moments
from eqdisc.train.refit import with_fitted_noise
from eqdisc.train.state import State
from eqdisc.train.task import Task

MOST_WEIGHTS = 2500  # for which the shooting problem's normal equations are formed
_FIRM = 0.01  # a slack
_STEPS, _ROUNDS = 10, 60
_EFFORT = 2e11  # multiplications in one round, about
_POLISHED = 1e7  # values times weights, beyond which the exponent stays at 2
_RELUS, _RELUS_BY_UNIT = 6000, 32  # the most in all, unless that leaves fewer for each softplus unit


def _network(state: State) -> NetworkField:
    field = state.estimate.field
    assert isinstance(field, NetworkField)
    return field


def _holding(state: State, field: Field) -> State:
    return replace(state, network=state.estimate._replace(field=field))


def _random(task: Task, state: State) -> np.random.Generator:
    return np.random.default_rng([task.seed, state.memo["rounds"]])


class NetworkStages:
    """The stages, and what they work out from the task only once.

    Args:
        power: The exponent p of the last stage, if the residuals are not to choose it.
    """

    def __init__(self, model: ReluMLP, power: float | None):
        self.model, self.power = model, power
        self._prepared: dict[tuple[str, ...], tuple[Moments | None, ClassPenalty | None]] = {}

    def _aids(self, task: Task, state: State) -> tuple[Moments | None, ClassPenalty | None]:
        if (rules := task.samples.inputs.rules) not in self._prepared:
            field = _network(state)
            weights = len(field.inner) * (self.model.width or field.usual_width)
            self._prepared[rules] = Moments.of(task, field, weights), class_penalty(field, task.stated)
        return self._prepared[rules]

    def _first(self, task: Task, state: State, field: NetworkField, moments: Moments | None) -> State:
        """The untrained `field`, as smooth units that are few enough for normal equations."""
        if moments is None and len(field.parameters) > MOST_WEIGHTS:
            raise InputError(
                f"With a hidden state, the default training takes at most {MOST_WEIGHTS:,} weights, and this network "
                f"has {len(field.parameters):,}. Lower its width, or use training=adam."
            )
        widest = max(MOST_HIDDEN_WEIGHTS // len(field.inner), 1)
        width = field.width if field.width <= widest else min(field.usual_width, widest)
        activation = "softplus" if field.activation == "relu" else field.activation
        field = field.with_layers(field.inner[:, :width], field.outer[:, field.width - width :], activation)
        problem, _, x = state.estimate
        return replace(state, network=Estimate(replace(problem, slack=thresholds.LOOSE), field, x)).noting(
            precision=field.prior().precision,
            variance=1e-3 * (moments.target**2).mean(axis=0) + moments.noise if moments else None,
            damping=1.0, used=0.0, settled=False, widening=False, rounds=state.memo.get("rounds", -1),
        )  # fmt: skip

    def _wider(self, task: Task, state: State, z: Array, most: int) -> NetworkField | None:
        """The network with a third more units, if the width is open and the units that it has are busy."""
        field = _network(state)
        width = min(field.width + max(field.width // 3, 4), most)
        if (
            (self.model.width or np.inf) <= field.width
            or width <= field.width
            or state.memo["used"] < thresholds.BUSY_UNIT * field.width
        ):
            return None
        return field.widened(width, z, _random(task, state))

    def fit_weak_form(self, task: Task, state: State) -> State:
        """Fit the weak form by variable projection, and then with more units for as long as they pay."""
        moments, penalty = self._aids(task, state)
        state = state if state.repeats else self._first(task, state, _network(state), moments)
        state = state.noting(rounds=(rounds := state.memo["rounds"] + 1))
        if moments is None:
            return state
        field, memo = _network(state), state.memo
        if not memo["widening"]:
            state, _, done = _regressed(state, moments, field)
            return state.noting(widening=done or rounds > _ROUNDS / 4)
        wider = self._wider(task, state, moments.z, max(MOST_HIDDEN_WEIGHTS // len(field.inner), 1))
        if wider and rounds < _ROUNDS / 2 and (memo["variance"] > 1.1 * moments.noise).any():
            lead = Regression(moments, field, memo["precision"], memo["variance"]).score
            other, score, done = _regressed(state.noting(damping=1.0), moments, wider)
            if score < lead - 10 - 0.1 * other.memo["used"]:
                return other.noting(widening=done)
        z, limit = state.estimate.points(thresholds.COVER_POINTS), penalty and task.stated.lipschitz
        if limit and field.frame.bend > thresholds.GENTLE_BEND and field.lipschitz(z) > 0.8 * limit:
            # So near the edge of the class, the ReLU network must also follow the slopes closely.
            blank = field.emptied(thresholds.GENTLE_BEND).widened(
                self.model.width or field.usual_width, z, _random(task, state)
            )
            return replace(self._first(task, state, blank, moments), again=True)
        explained = bool((memo["variance"] < thresholds.EXPLAINED * moments.noise).all())
        problem = replace(state.estimate.problem, slack=_FIRM if explained else thresholds.MIDDLE)
        state = replace(state, network=state.estimate._replace(problem=problem)).noting(damping=1.0, settled=explained)
        return _on(task, state, len(task.samples)) if explained or len(field.parameters) > MOST_WEIGHTS else state

    def shoot(self, task: Task, state: State) -> State:
        """Fit the shooting problem, with more units if they may be needed, and then on more of the data."""
        state, field = state.noting(rounds=state.memo["rounds"] + 1), _network(state)
        if len(field.parameters) > MOST_WEIGHTS:  # only the nodes and the noise can be fitted
            return replace(state, network=_with_noise_and_mesh(task, state.estimate).estimate)
        memo, penalty, old = state.memo, self._aids(task, state)[1], state.estimate.problem
        before = start = _best_problem(task, state.estimate, memo["precision"], penalty)
        (problem, _, x), weights = before.fit.estimate, len(field.parameters)
        steps = int(np.clip(_EFFORT / (problem.rows * weights * (weights + 500)), 1, _STEPS))
        room = (MOST_WEIGHTS - weights) // (len(field.inner) + len(field.outer))
        changed = problem.slack < old.slack or problem.rules != old.rules
        if not (memo["settled"] or changed) and steps == _STEPS:
            z = before.fit.estimate.points(1500)
            wider = self._wider(task, state.noting(used=before.used.sum()), z, field.width + room)
            start = Posterior(ChunkedFit(problem, wider, x), memo["precision"], penalty) if wider else before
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
        again = (paid or changed or coarse) and memo["rounds"] < _ROUNDS and (whole or problem.rows > 12 * used)
        converged = status != "out of steps" or after.promised > thresholds.UNCONVERGED * after.fit.rss
        state = replace(state, network=after.fit.estimate, again=again or not whole, converged=converged)
        state = state.noting(precision=after.precision, damping=damping, used=float(after.used.sum()))
        return state if again else _on(task, state, enough(task, 8 * len(problem.samples)))

    def raise_power(self, task: Task, state: State) -> State:
        """Lower the soft Hausdorff distance at a higher exponent, in the directions that the data determine."""
        field, large = _network(state), state.estimate.x.size * len(state.estimate.field.parameters) > _POLISHED
        if (
            not (task.weighted or self.power)
            or large
            or field.frame.bend == thresholds.GENTLE_BEND
            or len(field.parameters) > MOST_WEIGHTS
        ):
            return state
        if not first_norm(fit := Fit(*state.estimate, free=False), self.power):
            return state
        basis = Posterior(ChunkedFit(*state.estimate), state.memo["precision"]).determined()
        fit, power = minimise_hausdorff(fit, self.power, basis, state.estimate.points(1500))
        return replace(state, network=fit.estimate, power=power)

    def train_all_units(self, task: Task, state: State) -> State:
        """Widen a network that is too wide for normal equations to the width asked for, and train it by L-BFGS."""
        field, moments, width = _network(state), self._aids(task, state)[0], self.model.width or 0
        if not (moments and (field.width < width or state.repeats)):
            return state
        field, gain = improved(moments, field.widened(width, moments.z, _random(task, state)), task.device)
        return replace(_holding(state, field), again=gain > 0.02 and state.repeats < _ROUNDS)

    def finish(self, task: Task, state: State) -> State:
        """Give the network the activation and the class that were asked for."""
        field = _network(state)
        if self.model.activation != field.activation:
            field = field.rectified(_tolerance(state), max(_RELUS, _RELUS_BY_UNIT * field.width))
        return _holding(state, task.constrain(field))


def _regressed(state: State, moments: Moments, field: NetworkField) -> tuple[State, float, bool]:
    """The state after some steps on the weak form from `field`, its score, and whether they had stopped gaining."""
    memo, cost = state.memo, field.inner.size**2 * (moments.rows + field.inner.size)
    start = Regression(moments, field, memo["precision"], memo["variance"])
    last, status, damping = start.maximised(int(np.clip(_EFFORT / cost, 5, 60)), memo["damping"])
    best, state = last.best, replace(_holding(state, last.best.field), again=True)
    state = state.noting(precision=best.precision, variance=best.variance, damping=damping, used=float(best.used.sum()))
    return state, best.score, status != "out of steps"


def _on(task: Task, state: State, size: int) -> State:
    """The state on about `size` samples, if that is more."""
    old, field, _ = state.estimate
    if size <= len(old.samples):
        return state
    problem, x = sample(task.under(old.rules), size, old.scale)
    return replace(state, network=Estimate(replace(problem, slack=old.slack), field, x))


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
        if _FIRM / 3 < slack <= thresholds.LOOSE and (
            other := ChunkedFit.if_finite(replace(problem, slack=slack), field, x)
        ):
            rival = Posterior(other, precision, penalty)
            if rival.promised_score < best.promised_score + (2 if slack < problem.slack else -2):
                return rival
    return best


def _tolerance(state: State) -> Array:
    """An error in each output that is small beside the fitted network's own."""
    field, (problem, _, x) = _network(state), state.estimate
    if field.frame.bend == thresholds.GENTLE_BEND:
        return 1e-7 * field.frame.gain
    part, nodes = next(chunks(problem))
    fit = Fit(part, field, x[nodes], free=False)
    information = (fit.whiten(np.ascontiguousarray(fit.step.transfer.sum(axis=1)[..., field.driven])) ** 2).mean(0)
    error = np.sqrt(state.memo["used"] / len(field.outer) / (information * problem.rows + 1e-300))
    return np.clip(0.3 * error, 1e-5 * field.frame.gain, 2e-3 * field.frame.gain)
