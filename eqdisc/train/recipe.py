"""A recipe says how to train; its run is what the Lightning module steps through."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import nn
from torch.optim import Optimizer

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.fields.library import Library
from eqdisc.train.problem import Linearisation, Problem
from eqdisc.train.task import Task


class Snapshot(NamedTuple):
    """The best field so far, with its nodes."""

    problem: Problem
    field: Field
    x: Array


class Alternative(NamedTuple):
    """Another field that was fitted.

    Attributes:
        score: −2 log of its posterior odds against the chosen field.
        misfit: Its rms residual, as a multiple of the chosen field's.
    """

    field: Field
    score: float
    misfit: float


@dataclass(frozen=True)
class Outcome:
    """What training ends with.

    Attributes:
        power: The exponent p of the Hausdorff loss that was minimised last.
    """

    fit: Linearisation
    library: Library | None = None
    alternatives: tuple[Alternative, ...] = ()
    power: float = 2.0


class Run(nn.Module, ABC):
    """Training in progress. Its `state_dict` is all that resuming needs.

    Attributes:
        stage: What the last step did, in a word or two.
        share: How much of the work is done, from 0 to 1.
    """

    stage: str = "start"
    share: float = 0.0

    def __init__(self, task: Task):
        super().__init__()
        self.task = task

    @abstractmethod
    def optimizer(self) -> Optimizer: ...

    @abstractmethod
    def step(self, module: LightningModule) -> None:
        """Take one step of `module.optimizers()`."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def outcome(self) -> Outcome: ...


class GaussNewton(Optimizer):
    """Steps by calling `solve`, which needs no gradient and may change the number of weights."""

    def __init__(self, anchor: nn.Parameter, solve: Callable[[], None]):
        super().__init__([anchor], {})
        self._solve = solve

    def step(self, closure: Any = None) -> Any:
        if closure is not None:
            closure()
        self._solve()


class SolvedRun(Run):
    """A run whose weights come and go, and so are kept in its extra state.

    Attributes:
        anchor: The one parameter that an optimiser must have. Lightning moves it to the device.
    """

    def __init__(self, task: Task):
        super().__init__(task)
        self.anchor = nn.Parameter(torch.zeros(1))

    @abstractmethod
    def advance(self) -> None: ...

    def optimizer(self) -> Optimizer:
        return GaussNewton(self.anchor, self.advance)

    def step(self, module: LightningModule) -> None:
        optimizer: Any = module.optimizers()
        optimizer.step()


class Recipe(ABC):
    @abstractmethod
    def begin(self, task: Task) -> Run: ...
