"""A network's way through the default recipe, one round to a step."""

from typing import Any

import torch

from eqdisc.fields.network_field import NetworkField
from eqdisc.train import checkpoint, network_stages, stages
from eqdisc.train.network_newton import Estimate
from eqdisc.train.network_stages import Growth
from eqdisc.train.recipe import Outcome, Snapshot, SolvedRun
from eqdisc.train.task import Task


class NetworkRun(SolvedRun):
    def __init__(self, task: Task, power: float | None):
        super().__init__()
        model = network_stages.network_of(task)
        assert model is not None
        self.task, self.model, self.power = task, model, power
        self.growth: Growth | None = None

    def advance(self) -> None:
        task, growth = self.task, self.growth
        if growth is None:
            self.growth = network_stages.start(task, self.model)
        elif not growth.finished:
            self.stage, self.growth = "shoot", network_stages.grow(task, self.model, growth)
        else:
            self.stage, self.share = "roll out", 1.0
            self.growth, self.power = network_stages.finish(task, self.model, growth, self.power)
            return
        # The number of rounds is not known beforehand.
        self.share = 0.9 - 0.8 * 0.8**self.growth.rounds

    def get_extra_state(self) -> dict[str, Any]:
        assert self.growth is not None
        estimate = self.growth.estimate
        return {
            "snapshot": checkpoint.pack_snapshot(self.snapshot()),
            "estimate": [torch.tensor(estimate.precision), float(estimate.damping)],
            "growth": {name: value for name, value in vars(self.growth).items() if name != "estimate"},
            "run": [self.share, self.power],
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        problem = network_stages.sample(self.task, state["growth"]["size"], state["snapshot"]["arrays"][2].numpy())[0]
        problem, field, x = checkpoint.unpack_snapshot(state["snapshot"], problem.mesh.samples, problem.pinned)
        assert isinstance(field, NetworkField)
        precision, damping = state["estimate"]
        self.growth = Growth(Estimate(problem, field, x, precision.numpy(), damping), **state["growth"])
        self.share, self.power = state["run"]

    def snapshot(self) -> Snapshot:
        assert self.growth is not None
        estimate = self.growth.estimate
        return Snapshot(estimate.problem, estimate.field, estimate.x)

    def outcome(self) -> Outcome:
        assert self.growth is not None
        return Outcome(stages.judge(self.task, self.growth.estimate.fit), power=self.power or 2.0)
