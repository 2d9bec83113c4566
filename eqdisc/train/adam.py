"""The plain recipe: Adam on the soft Hausdorff loss, through torchdiffeq rollouts."""

from dataclasses import dataclass, replace
from functools import partial

from numpy.typing import ArrayLike

from eqdisc import options, thresholds
from eqdisc.distance.soft import PARTNER_POWER
from eqdisc.errors import FitError
from eqdisc.estimate.chunks import ChunkedFit
from eqdisc.estimate.optimiser import minimise
from eqdisc.train import continuation, variants
from eqdisc.train.gradient import Rollouts
from eqdisc.train.misspecified import with_redundancy
from eqdisc.train.network.start import network_of, untrained
from eqdisc.train.shooting import scored_stages
from eqdisc.train.start import start
from eqdisc.train.state import Recipe, Stage, State
from eqdisc.train.task import Task

_WIDTH = 128  # of a network whose width is not given


@dataclass(frozen=True, kw_only=True)
class Adam(Recipe):
    """Gradient descent through rollouts. A network begins from random weights, an equation from the start stage.

    Attributes:
        lr: The first learning rate, which decays along a cosine.
        p, q: The exponents of the soft maximum and the soft minimum.
        batch: The most windows in one step. A very wide network gets fewer.
        starts: The model's initial-value set, (n, dim), if it is not to be the data's. It may differ from that in
            number and order, and is refined with the field. All runs must then share their times.
    """

    steps: int = 1000
    lr: float = 0.01
    p: float = 2.0
    q: float = PARTNER_POWER
    batch: int = 512
    starts: ArrayLike | None = None

    def __post_init__(self) -> None:
        options.check_whole("steps", self.steps, 1, 10**8)
        options.check_whole("batch", self.batch, 1, 10**8)
        for name, least in (("lr", 0), ("p", 1), ("q", 1)):
            options.check_number(name, getattr(self, name), least)

    def stages(self, task: Task) -> list[Stage]:
        if network := network_of(task):
            model = replace(network, width=network.width or _WIDTH)
            first = [*(scored_stages(2) if network is not task.model else [])]
            first.append(Stage("start", partial(untrained, model=model, size=len(task.samples))))
        else:
            steps = start, variants.choose_input_rules, variants.balance_known_terms, continuation.use_all_data
            first = [Stage("start", step) for step in steps]
        return [*first, Stage("adam", self._step, self.steps), Stage("adam", self._settle)]

    def _step(self, task: Task, state: State) -> State:
        rollouts = state.memo.get("rollouts")
        if not isinstance(rollouts, Rollouts):
            rollouts = Rollouts(task, state.estimate, self, rollouts)
        rollouts.step(state.repeats)
        if state.repeats + 1 < self.steps:
            return replace(state, again=True).noting(rollouts=rollouts)
        return replace(state, network=rollouts.estimate, memo={}, power=self.p, converged=False)

    def _settle(self, task: Task, state: State) -> State:
        problem, field, x = state.estimate
        problem = replace(problem, slack=thresholds.MIDDLE)
        if not state.candidates:
            return replace(state, network=ChunkedFit(problem, task.constrain(field), x).settled().estimate)
        if (fit := minimise(problem, field, x, free=False)) is None:
            raise FitError("The trained field is not finite on the data. Lower lr, or use the default training.")
        return replace(state, network=None).holding(replace(state.best, fit=with_redundancy(task, fit)))
