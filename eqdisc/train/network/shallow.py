"""The stages of a network with one hidden layer, on the weak form. Units are added for as long as they pay.

The state's memo holds the `precision` of each group of weights, the `damping` of the next step, how many weights the
data have `used`, the `variance` of each output's rows, and whether the width is `settled`.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.chunks import chunks
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.network import NetworkField
from eqdisc.fields.neural import NeuralField
from eqdisc.models.network import ReluMLP
from eqdisc.train.class_penalty import class_penalty
from eqdisc.train.network.lbfgs import improved
from eqdisc.train.network.start import network_of, on_samples
from eqdisc.train.network.variable_projection import MOST_HIDDEN_WEIGHTS, PATIENCE, Regression
from eqdisc.train.state import State
from eqdisc.train.task import Task
from eqdisc.train.weak_form import Moments, weak_form

MOST_WEIGHTS = 2500  # for which the shooting problem's normal equations are formed
FIRM = 0.01  # a slack
ROUNDS = 60
EFFORT = 2e11  # multiplications in one round, about
_EFFORT_IF_DEEP_IS_OPEN = 1.5e8  # in one step: a wider layer takes longer than a deep network would
_RELUS, _RELUS_BY_UNIT = 6000, 32  # the most in all, unless that leaves fewer for each softplus unit
_FEW_RELUS = 2000


def _model(task: Task) -> ReluMLP:
    model = network_of(task)
    assert isinstance(model, ReluMLP)
    return model


def may_deepen(task: Task) -> bool:
    """Whether the depth is left to the data. Only one layer can be held to a stated class."""
    model, stated = network_of(task), task.stated
    return isinstance(model, ReluMLP) and {
        model.depth,
        model.width,
        model.activation,
        stated.lipschitz,
        stated.offset,
    } == {None}


def generator(task: Task, state: State) -> np.random.Generator:
    return np.random.default_rng([task.seed, state.stage, state.repeats])


def smooth(field: NetworkField) -> NetworkField:
    """The untrained `field` with softplus units in place of ReLUs."""
    return field.with_layers(field.inner, field.outer, "softplus" if field.activation == "relu" else field.activation)


def _first(state: State, field: NetworkField, moments: Moments | None) -> State:
    """The untrained `field`, as smooth units that are few enough for normal equations."""
    widest = max(MOST_HIDDEN_WEIGHTS // len(field.inner), 1)
    width = field.width if field.width <= widest or moments is None else min(field.usual_width, widest)
    field = smooth(field.with_layers(field.inner[:, :width], field.outer[:, field.width - width :]))
    problem, _, x = state.estimate
    return replace(state, network=Estimate(replace(problem, slack=thresholds.LOOSE), field, x)).noting(
        precision=field.prior().precision,
        variance=first_variance(moments) if moments else None,
        damping=1.0, used=0.0, settled=False, slow=0, lead=np.inf, rounds=0,
    )  # fmt: skip


def first_variance(moments: Moments) -> Array:
    return 1e-3 * (moments.target**2).mean(axis=0) + moments.noise


def wider(task: Task, state: State, z: Array, most: int) -> NetworkField | None:
    """The network with a third more units, if the width is open and the units that it has are busy."""
    if not isinstance(field := state.estimate.field, NetworkField) or (_model(task).width or np.inf) <= field.width:
        return None
    width = min(field.width + max(field.width // 3, 4), most)
    busy = state.memo["used"] >= thresholds.BUSY_UNIT * field.width
    return field.widened(width, z, generator(task, state)) if busy and width > field.width else None


def choose_input_rules(task: Task, state: State) -> State:
    """Choose what each input does between samples, by how well a small network fits the weak form under each rule."""
    (problem, field, _), rules = state.estimate, state.estimate.problem.rules
    if not (isinstance(field, NeuralField) and task.other_rules(rules) and (moments := weak_form(task, field))):
        return state
    probe = ReluMLP(activation="softplus").beside(field.known, moments.z, field.gain, generator(task, state))
    assert isinstance(probe, NetworkField)

    @cache
    def score(rules: tuple[str, ...]) -> float:
        other = weak_form(task.under(rules), field) or moments
        start = Regression(other, probe, probe.prior().precision, first_variance(other))
        return start.maximised(min(steps_for(other, probe), 15), 1.0).last.best.score + task.rule_cost(rules)

    for _ in rules:
        rules = min([rules, *task.other_rules(rules)], key=score)
    samples = problem.samples.following(task.data_under(rules), field.signature.inputs)
    return replace(state, network=state.estimate._replace(problem=problem.on(samples)))


def fit_weak_form(task: Task, state: State) -> State:
    """Fit the weak form by variable projection, one step at a time, and then with more units as long as they pay."""
    if not isinstance(field := state.estimate.field, NetworkField):
        return state
    moments = weak_form(task, field)
    if not state.repeats:
        return replace(_first(state, field, moments), again=moments is not None)
    assert moments is not None
    memo = state.memo
    if memo["slow"] < PATIENCE and state.repeats < ROUNDS:
        state, score = _regressed(state, moments, field, 1)
        slow = score > memo["lead"] - 1 - thresholds.SLOW_GAIN * state.memo["used"]
        return state.noting(slow=(memo["slow"] + 1) * slow, lead=min(score, memo["lead"]))
    most = max(MOST_HIDDEN_WEIGHTS // len(field.inner), 1)
    if may_deepen(task):
        most = min(most, int((_EFFORT_IF_DEEP_IS_OPEN / moments.rows) ** 0.5 / len(field.inner)))
    more = wider(task, state, moments.z, most)
    if more and memo["rounds"] < ROUNDS / 2 and (memo["variance"] > 1.1 * moments.noise).any():
        lead = Regression(moments, field, memo["precision"], memo["variance"]).score
        other, score = _regressed(state.noting(damping=1.0), moments, more, steps_for(moments, more))
        if score < lead - 10 - 0.1 * other.memo["used"]:
            return other.noting(rounds=memo["rounds"] + 1)
    z, limit = state.estimate.points(thresholds.COVER_POINTS), field.stands_alone and task.stated.lipschitz
    if limit and field.frame.bend > thresholds.GENTLE_BEND and field.lipschitz(z) > 0.8 * limit:
        # So near the edge of the class, the ReLU network must also follow the slopes closely.
        blank = field.emptied(thresholds.GENTLE_BEND).widened(
            _model(task).width or field.usual_width, z, generator(task, state)
        )
        return replace(_first(state, blank, moments), again=True)
    explained = bool((memo["variance"] < thresholds.EXPLAINED * moments.noise).all())
    problem = replace(state.estimate.problem, slack=FIRM if explained else thresholds.MIDDLE)
    state = replace(state, network=state.estimate._replace(problem=problem)).noting(damping=1.0, settled=explained)
    return on_samples(task, state, len(task.samples)) if explained else state


def steps_for(moments: Moments, field: NetworkField) -> int:
    return int(np.clip(EFFORT / (field.inner.size**2 * (moments.rows + field.inner.size)), 5, 60))


def _regressed(state: State, moments: Moments, field: NetworkField, steps: int) -> tuple[State, float]:
    """The state after some steps on the weak form from `field`, and its score."""
    memo = state.memo
    last, _, damping = Regression(moments, field, memo["precision"], memo["variance"]).maximised(steps, memo["damping"])
    best = last.best if steps > 1 else last
    state = replace(state.with_field(best.field), again=True)
    return state.noting(
        precision=best.precision, variance=best.variance, damping=damping, used=float(best.used.sum())
    ), best.score


def train_all_units(task: Task, state: State) -> State:
    """Widen a network that is too wide for normal equations to the width asked for, and train it by L-BFGS."""
    if not isinstance(field := state.estimate.field, NetworkField):
        return state
    moments, width = weak_form(task, field), _model(task).width or 0
    if not (moments and (field.width < width or state.repeats)):
        return state
    field, gain = improved(moments, field.widened(width, moments.z, generator(task, state)), task.hardware.device)
    kept = {name: other for name, other in state.fields.items() if name != "fold"}
    return replace(state.with_field(field), fields=kept, again=gain > 0.02 and state.repeats < ROUNDS)


def finish(task: Task, state: State) -> State:
    """Give the network the activation and the class that were asked for."""
    if not isinstance(field := state.estimate.field, NetworkField):
        return state
    if (wanted := _model(task).activation) in ("relu", None) and field.activation != "relu":
        relus = field.rectified(_tolerance(state, field), max(_RELUS, _RELUS_BY_UNIT * field.width))
        field = relus if wanted or relus.width <= _FEW_RELUS or class_penalty(field, task.stated) else field
    return state.with_field(task.constrain(field))


def _tolerance(state: State, field: NetworkField) -> Array:
    """An error in each output that is small beside the fitted network's own."""
    problem, _, x = state.estimate
    if field.frame.bend == thresholds.GENTLE_BEND:
        return 1e-7 * field.frame.gain
    part, nodes = next(chunks(problem))
    fit = Fit(part, field, x[nodes], free=False)
    information = (fit.whiten(np.ascontiguousarray(fit.step.transfer.sum(axis=1)[..., field.driven])) ** 2).mean(0)
    error = np.sqrt(state.memo.get("used", field.width) / len(field.outer) / (information * problem.rows + 1e-300))
    return np.clip(0.3 * error, 1e-5 * field.frame.gain, 2e-3 * field.frame.gain)
