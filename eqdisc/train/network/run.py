"""A network's way through the default recipe, one round to a step."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from eqdisc.fields.network import ReluMLP
from eqdisc.train import checkpoint
from eqdisc.train.network.opening import sample
from eqdisc.train.network.rounds import Growth, Rounds
from eqdisc.train.network.stretches import fitted
from eqdisc.train.recipe import Outcome, Snapshot, SolvedRun
from eqdisc.train.task import Task

_STAGES = {"regress": "start", "widen": "start", "shoot": "shoot", "extend": "shoot", "settle": "shoot"}


class NetworkRun(SolvedRun):
    def __init__(self, task: Task, model: ReluMLP, power: float | None):
        super().__init__(task)
        self.rounds = Rounds(task, model, power)

    @cached_property
    def growth(self) -> Growth:
        return self.rounds.first()

    def advance(self) -> None:
        self.stage, self.rounds.device = _STAGES.get(self.growth.phase, "roll out"), self.anchor.device
        self._reach(self.rounds.after(self.growth))

    def _reach(self, growth: Growth) -> None:
        # The number of rounds is not known beforehand.
        self.growth, self.share = growth, 0.95 - 0.9 * 0.85**growth.rounds if growth.phase else 1.0

    def get_extra_state(self) -> dict[str, Any]:
        saved = {name: torch.tensor(v) if isinstance(v, np.ndarray) else v for name, v in vars(self.growth).items()}
        return saved | {"snapshot": checkpoint.pack_snapshot(self.snapshot())}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        saved: dict[str, Any] = {
            name: v.cpu().numpy() if isinstance(v, torch.Tensor) else v for name, v in state.items()
        }
        problem = sample(self.task.under(state["snapshot"]["rules"]), state["size"], self.snapshot().problem.scale)[0]
        saved["snapshot"] = checkpoint.unpack_snapshot(state["snapshot"], problem.mesh.samples)
        self._reach(Growth(**saved))

    def snapshot(self) -> Snapshot:
        return self.growth.snapshot

    def outcome(self) -> Outcome:
        fit, power = fitted(*self.snapshot()), self.growth.power
        # Settling would put the nodes back to where least squares has them.
        return Outcome(fit.settled() if power == 2 else fit, power=power)
