"""The default recipe: start, shoot and roll out, as steps of a Gauss-Newton optimiser."""

from dataclasses import dataclass
from typing import Any

from eqdisc.fields import options
from eqdisc.train import checkpoint, stages
from eqdisc.train.network.opening import network_of
from eqdisc.train.network.run import NetworkRun
from eqdisc.train.recipe import Outcome, Recipe, Run, Snapshot, SolvedRun
from eqdisc.train.stages import Progress
from eqdisc.train.task import Task


@dataclass(frozen=True, kw_only=True)
class Shooting(Recipe):
    """The three-stage default.

    Attributes:
        p: The exponent of the soft Hausdorff loss in the last stage. By default the residuals choose it.
    """

    p: float | None = None

    def __post_init__(self) -> None:
        if self.p is not None:
            options.check_number("p", self.p, 2)

    def begin(self, task: Task) -> Run:
        network = network_of(task)
        return NetworkRun(task, network, self.p) if network else _ShootingRun(task, self)


class _ShootingRun(SolvedRun):
    def __init__(self, task: Task, recipe: Shooting):
        super().__init__(task)
        self.steps = stages.steps(task, recipe.p)
        self.done, self.progress = 0, Progress()

    def advance(self) -> None:
        self.stage, step = self.steps[self.done]
        self.progress = stages.advanced(self.task, self.progress, step)
        self.done += 1
        self.share = self.done / len(self.steps)

    def get_extra_state(self) -> dict[str, Any]:
        return {"done": self.done, "progress": checkpoint.pack(self.progress)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.done, self.progress = state["done"], checkpoint.unpack(self.task, state["progress"])
        self.share = self.done / len(self.steps)

    def snapshot(self) -> Snapshot:
        fit = self.progress.best.fit
        return Snapshot(fit.problem, fit.field, fit.x)

    def outcome(self) -> Outcome:
        progress = self.progress
        return Outcome(progress.best.fit, progress.best.library, progress.alternatives, progress.power)
