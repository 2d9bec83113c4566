"""The default recipe for a network, in rounds. Each adds units or data as long as they pay, and names the next."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.base import Field
from eqdisc.fields.network import ReluMLP
from eqdisc.fields.network_field import NetworkField
from eqdisc.train import residuals
from eqdisc.train.assessment import covered
from eqdisc.train.network.fence import fence_of
from eqdisc.train.network.newton import MOST_WEIGHTS, Estimate, Posterior, descend
from eqdisc.train.network.opening import sample, untrained
from eqdisc.train.network.prior import first_precision
from eqdisc.train.network.projection import MOST_HIDDEN_WEIGHTS, Regression, converge
from eqdisc.train.network.stretches import Stretched, fitted, refined, stretched, stretches
from eqdisc.train.network.weak import Moments
from eqdisc.train.network.wide import improved
from eqdisc.train.polish import first_norm, polish
from eqdisc.train.problem import Linearisation
from eqdisc.train.recipe import Snapshot
from eqdisc.train.refitting import renoised
from eqdisc.train.task import Task

_LOOSE, _MIDDLE, _FIRM = 3.0, 0.3, 0.01  # slacks
_FIRST_SAMPLES = 5000
_STEPS, _ROUNDS = 10, 60
_BUSY = 1.3  # weights in use for each unit, below which more units would add nothing
_EXPLAINED = 4.0  # times the noise's variance: what the weak form leaves of a network that is wide enough
_BEND, _GENTLE = 10.0, 1.0  # as for `next_precision`: usually, and near the edge of a class
_EFFORT = 2e11  # multiplications in one round, about
_POLISHED = 1e7  # values times weights, beyond which the last stage is left out
_RELUS, _RELUS_BY_UNIT = 6000, 32  # the most in all, unless that leaves fewer for each softplus unit


@dataclass(frozen=True)
class Growth:
    """Where training stands.

    Attributes:
        phase: The method of `Rounds` that comes next; empty at the end.
        size: About how many samples are in use.
        damping: Of the next step.
        variance: Of each output's rows in the weak form.
        used: How many of the weights the data determine.
        settled: Whether the width is known to suit these samples.
        bend: As for `next_precision`.
        power: The exponent of the last loss.
    """

    snapshot: Snapshot
    precision: Array
    variance: Array
    phase: str
    size: int
    damping: float = 1.0
    used: float = 0.0
    rounds: int = 0
    settled: bool = False
    bend: float = _BEND
    power: float = 2.0

    @property
    def field(self) -> NetworkField:
        assert isinstance(self.snapshot.field, NetworkField)
        return self.snapshot.field

    def holding(self, field: Field) -> "Growth":
        return replace(self, snapshot=self.snapshot._replace(field=field))


class Rounds:
    """The rounds of training, each of which maps a `Growth` to the next.

    Args:
        power: The exponent p of the last stage, if the residuals are not to choose it.
    """

    def __init__(self, task: Task, model: ReluMLP, power: float | None):
        self.task, self.model, self.power = task, model, power
        self.device = torch.device("cpu")
        self._asked = untrained(task, model, self._enough(_FIRST_SAMPLES))
        assert isinstance(self._asked.field, NetworkField)
        self._blank = self._asked.field
        self._fence = fence_of(self._blank, task.stated)
        self._widest = max(MOST_HIDDEN_WEIGHTS // len(self._blank.inner), 1)

    @cached_property
    def _moments(self) -> Moments | None:
        return Moments.of(self.task, self._blank)

    def first(self) -> Growth:
        problem, field, moments = self._asked.problem, self._blank, self._moments
        if moments is None and len(field.parameters) > MOST_WEIGHTS:
            raise InputError(
                f"With a hidden state, the default training takes at most {MOST_WEIGHTS:,} weights, and this network "
                f"has {len(field.parameters):,}. Lower its width, or use training=adam."
            )
        width = field.width if field.width <= self._widest else min(field.usual_width, self._widest)
        activation = "softplus" if field.activation == "relu" else field.activation
        field = field.with_layers(field.inner[:, :width], field.outer[:, field.width - width :], activation)
        variance = 1e-3 * (moments.target**2).mean(axis=0) + moments.noise if moments else np.zeros(0)
        size = len(self.task.samples) if problem.mesh.samples.whole else self._enough(_FIRST_SAMPLES)
        snapshot = Snapshot(replace(problem, slack=_LOOSE), field, self._asked.x)
        return Growth(snapshot, first_precision(field), variance, "regress" if moments else "shoot", size)

    def after(self, growth: Growth) -> Growth:
        steps = self.regress, self.widen, self.shoot, self.extend, self.settle, self.roll_out, self.enlarge, self.finish
        step = {step.__name__: step for step in steps}[growth.phase]
        return replace(step(growth), rounds=growth.rounds + 1)

    def _enough(self, wanted: float) -> int:
        """`wanted` samples, or all of them if that is not many more."""
        return len(self.task.samples) if 1.6 * wanted >= len(self.task.samples) else int(wanted)

    def _wider(self, growth: Growth, z: Array, most: int) -> NetworkField | None:
        """The network with a third more units, if the width is open and the units that it has are busy."""
        field = growth.field
        width = min(field.width + max(field.width // 3, 4), most)
        if (self.model.width or np.inf) <= field.width or width <= field.width or growth.used < _BUSY * field.width:
            return None
        return field.widened(width, z, np.random.default_rng([self.task.seed, growth.rounds]))

    def _regressed(self, growth: Growth, field: NetworkField) -> tuple[Growth, float, bool]:
        assert self._moments
        start = Regression(self._moments, field, growth.precision, growth.variance, growth.damping)
        cost = field.inner.size**2 * (self._moments.rows + field.inner.size)
        best, done = converge(start, int(np.clip(_EFFORT / cost, 5, 60)), growth.bend)
        growth = replace(growth.holding(best.field), precision=best.precision, variance=best.variance)
        return replace(growth, damping=float(best.damping), used=float(best.used.sum())), best.score, done

    def regress(self, growth: Growth) -> Growth:
        """Fit the weak form."""
        growth, _, done = self._regressed(growth, growth.field)
        return replace(growth, phase="widen" if done or growth.rounds > _ROUNDS / 4 else "regress")

    def widen(self, growth: Growth) -> Growth:
        """Fit the weak form with more units, and keep them if they pay."""
        moments = self._moments
        assert moments
        field = self._wider(growth, moments.z, self._widest)
        if field and growth.rounds < _ROUNDS / 2 and (growth.variance > 1.1 * moments.noise).any():
            lead = Regression(moments, growth.field, growth.precision, growth.variance, 1.0).score
            wider, score, done = self._regressed(replace(growth, damping=1.0), field)
            if score < lead - 10 - 0.1 * wider.used:
                return replace(wider, phase="widen" if done else "regress")
        limit = self._fence and self.task.stated.lipschitz
        if limit and growth.bend > _GENTLE and growth.field.lipschitz(covered(growth.snapshot)) > 0.8 * limit:
            # So near the edge of the class, the ReLU network must also follow the slopes closely.
            return replace(self.first(), bend=_GENTLE, rounds=growth.rounds)
        explained = bool((growth.variance < _EXPLAINED * moments.noise).all())
        problem = replace(growth.snapshot.problem, slack=_FIRM if explained else _MIDDLE)
        growth = replace(growth, snapshot=growth.snapshot._replace(problem=problem), damping=1.0, settled=explained)
        if len(growth.field.parameters) > MOST_WEIGHTS:
            return replace(self._on(growth, len(self.task.samples)), phase="settle")
        return replace(self._on(growth, len(self.task.samples)) if explained else growth, phase="shoot")

    def _posterior(self, growth: Growth, fit: Stretched) -> Posterior:
        return Posterior(Estimate(fit, growth.precision, growth.damping), self._fence)

    def _renoised(self, growth: Growth) -> Stretched:
        """With the nodes, the noise and the mesh that suit the field as it now is."""
        fit = fitted(*growth.snapshot).settled()
        problem, x = refined(renoised(self.task, fit), fit.field, fit.x)
        return fitted(problem, fit.field, x)

    def _retuned(self, growth: Growth) -> Posterior:
        """With a better slack too, and better rules for the inputs between samples."""
        fit = self._renoised(growth)
        problem, field, x, best = fit.problem, fit.field, fit.x, self._posterior(growth, fit)
        for rules in self.task.other_rules(problem.rules):
            samples = problem.mesh.samples.following(self.task.data_under(rules), field.signature.inputs)
            if other := stretched(problem.on(samples), field, x):
                best = min(best, self._posterior(growth, other), key=self._promised)
        problem = best.estimate.fit.problem
        for slack in (problem.slack / 5, *[problem.slack * 3] * residuals.is_structured(best.estimate.fit)):
            if _FIRM / 3 < slack <= _LOOSE and (other := stretched(replace(problem, slack=slack), field, x)):
                rival = self._posterior(growth, other)
                if rival.promised_score() < best.promised_score() + (2 if slack < problem.slack else -2):
                    return rival
        return best

    def _promised(self, posterior: Posterior) -> float:
        return posterior.promised_score() + self.task.rule_cost(posterior.estimate.fit.problem.rules)

    def shoot(self, growth: Growth) -> Growth:
        """Fit the shooting problem, with more units if they may be needed."""
        before = start = self._retuned(growth)
        problem, field, x = before.estimate.fit.problem, growth.field, before.estimate.fit.x
        weights = len(field.parameters)
        steps = int(np.clip(_EFFORT / (problem.rows * weights * (weights + 500)), 1, _STEPS))
        room = (MOST_WEIGHTS - weights) // (len(field.inner) + len(field.outer))
        tighter = problem.slack < growth.snapshot.problem.slack or problem.rules != growth.snapshot.problem.rules
        if not (growth.settled or tighter) and steps == _STEPS:
            wider = self._wider(replace(growth, used=before.used.sum()), before.estimate.points, field.width + room)
            start = self._posterior(growth, fitted(problem, wider, x)) if wider else before
        after = descend(start, steps, growth.bend, patience=1 if growth.settled and not start.fence else 2)
        gain, used = before.score - after.score, float(after.used.sum())
        if start is not before and gain < 2 + 0.1 * used:
            after = descend(before, steps, growth.bend)
        estimate, whole = after.estimate, growth.size >= len(self.task.samples)
        # With many rows, and more so where no model is exact, a gain can be significant and not worth another round.
        paid = gain > 2 + used + problem.rows * (0.02 if residuals.is_structured(estimate.fit) else 1e-3)
        # A network can also gain by exploiting steps that are too long for it.
        coarse = len(refined(problem, estimate.field, estimate.fit.x)[1]) > 1.1 * len(x)
        again = (paid or tighter or coarse) and growth.rounds < _ROUNDS and (whole or problem.rows > 12 * used)
        return replace(
            growth,
            snapshot=Snapshot(problem, estimate.field, estimate.fit.x),
            precision=estimate.precision,
            damping=float(estimate.damping),
            used=float(after.used.sum()),
            phase="shoot" if again else "roll_out" if whole else "extend",
        )

    def _on(self, growth: Growth, size: int) -> Growth:
        if size <= growth.size:
            return growth
        old = growth.snapshot.problem
        problem, x = sample(self.task.under(old.rules), size, old.scale)
        return replace(growth, snapshot=Snapshot(replace(problem, slack=old.slack), growth.field, x), size=size)

    def extend(self, growth: Growth) -> Growth:
        """Take in more of the data."""
        return self.shoot(self._on(growth, self._enough(8 * growth.size)))

    def roll_out(self, growth: Growth) -> Growth:
        """Lower the soft Hausdorff distance, in those directions of the weights that the data determine."""
        (problem, field, x), growth = growth.snapshot, replace(growth, phase="finish")
        wanted = (self.task.weighted or self.power) and first_norm(problem, x, self.power)
        if not wanted or growth.bend == _GENTLE or x.size * len(field.parameters) > _POLISHED:
            return self.finish(growth)
        posterior, z = self._posterior(growth, fitted(problem, field, x)), covered(growth.snapshot, 1500)
        fit, power = polish(
            Linearisation(problem, field, x, free=False),
            self.power,
            posterior.determined(),
            lambda network, step: network.straight(step, z),
        )
        return replace(growth, snapshot=Snapshot(problem, fit.field, fit.x), power=power)

    def settle(self, growth: Growth) -> Growth:
        """For a network too large to shoot with: fit the nodes and the noise alone."""
        fit = self._renoised(growth)
        return replace(growth, snapshot=Snapshot(fit.problem, fit.field, fit.x), phase="finish")

    def enlarge(self, growth: Growth) -> Growth:
        """Train all the units of a network that is too wide for normal equations."""
        assert self._moments
        rng = np.random.default_rng([self.task.seed, growth.rounds])
        field, gain = improved(
            self._moments, growth.field.widened(self._blank.width, self._moments.z, rng), self.device
        )
        return replace(growth.holding(field), phase="enlarge" if gain > 0.02 and growth.rounds < _ROUNDS else "finish")

    def finish(self, growth: Growth) -> Growth:
        """Give the network the size, the form and the class that were asked for."""
        field = growth.field
        if field.width < self._blank.width:
            return self.enlarge(growth)
        if self.model.activation != field.activation:
            field = field.rectified(self._tolerance(growth), max(_RELUS, _RELUS_BY_UNIT * field.width))
        return replace(growth.holding(self.task.constrain(field)), phase="")

    def _tolerance(self, growth: Growth) -> Array:
        """An error in each output that is small beside the fitted network's own."""
        field = growth.field
        if growth.bend == _GENTLE:
            return 1e-7 * field.frame.gain
        part, nodes = next(stretches(growth.snapshot.problem))
        fit = Linearisation(part, field, growth.snapshot.x[nodes], free=False)
        information = (fit.whiten(np.ascontiguousarray(fit.step.transfer.sum(axis=1)[..., field.driven])) ** 2).mean(0)
        doubt = np.sqrt(growth.used / len(field.outer) / (information * growth.snapshot.problem.rows + 1e-300))
        return np.clip(0.3 * doubt, 1e-5 * field.frame.gain, 2e-3 * field.frame.gain)
