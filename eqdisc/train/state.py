"""A recipe is a list of stages. Each maps the `State` of training to the next, and that is all a checkpoint holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from eqdisc.errors import FitError
from eqdisc.estimate.problem import Estimate
from eqdisc.fields.field import Field
from eqdisc.search.score import Alternative, Candidate
from eqdisc.train.task import Task


@dataclass(frozen=True)
class State:
    """Where training stands.

    Attributes:
        candidates: The fits that are still compared, best first.
        network: The estimate of a field that is not compared by its score, once there is one.
        alternatives: Other fits of the same data, for the result.
        power: The exponent p of the Hausdorff loss that was minimised last.
        converged: False if the last optimiser ran out of steps while it still gained.
        again: Set by a stage that wants another step.
        fields: Other networks, by name: the `best` so far, a `twin` trained apart, and a `fold` that stands for the
            network as it would be without the held-out stretches, once it has seen them.
        memo: What a stage carries over: numbers, arrays, or objects with a `state_dict`.
        structure: What took the place of the model that was asked for, as plain data.
        stage, repeats: The place of the next stage in the recipe, and how many steps that has taken.
    """

    candidates: tuple[Candidate, ...] = ()
    network: Estimate | None = None
    alternatives: tuple[Alternative, ...] = ()
    power: float = 2.0
    converged: bool = True
    again: bool = False
    fields: Mapping[str, Field] = field(default_factory=dict)
    memo: Mapping[str, Any] = field(default_factory=dict)
    structure: Mapping[str, Any] | None = None
    stage: int = 0
    repeats: int = 0

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def estimate(self) -> Estimate:
        """The best field so far, with its nodes."""
        return self.network or self.best.fit.estimate

    @property
    def has_begun(self) -> bool:
        return bool(self.network or self.candidates)

    def holding(self, best: Candidate) -> State:
        return replace(self, candidates=(best,))

    def with_field(self, field: Field) -> State:
        return replace(self, network=self.estimate._replace(field=field))

    def keeping(self, **fields: Field) -> State:
        return replace(self, fields={**self.fields, **fields})

    def noting(self, **memo: Any) -> State:
        return replace(self, memo={**self.memo, **memo})


class Stage(NamedTuple):
    """`run` takes one step.

    Attributes:
        steps: How many it usually takes, for the progress bar.
        closing: Whether a result needs it, even if training is stopped before.
    """

    name: str
    run: Callable[[Task, State], State]
    steps: int = 1
    closing: bool = False


class Recipe(ABC):
    @abstractmethod
    def stages(self, task: Task) -> list[Stage]: ...


def advanced(task: Task, stages: Sequence[Stage], state: State) -> State:
    """The state after one step, under the rules for the inputs that were chosen so far."""
    # Trial fields overflow as a matter of course, and each is checked.
    with np.errstate(all="ignore"):
        after = stages[state.stage].run(task.of(state), replace(state, again=False))
    return replace(
        after,
        structure=after.structure or state.structure,
        stage=state.stage + (not after.again),
        repeats=(state.repeats + 1) * after.again,
    )


def closed(task: Task, stages: Sequence[Stage], state: State) -> State:
    """The best so far, made ready for a result."""
    while not state.has_begun:
        state = advanced(task, stages, state)
    for place in range(state.stage, len(stages)):
        state = advanced(task, stages, replace(state, stage=place)) if stages[place].closing else state
    return state


def share_done(stages: Sequence[Stage], state: State) -> float:
    """How much of the work is done, from 0 to 1."""
    within = min(state.repeats, 0.95 * stages[state.stage].steps) if state.stage < len(stages) else 0
    return (sum(stage.steps for stage in stages[: state.stage]) + within) / sum(stage.steps for stage in stages)


def ranked(candidates: Iterable[Candidate], keep: int) -> State:
    """The best few that are not the same fit twice."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.score):
        if len(kept) < keep and not any(map(candidate.repeats, kept)):
            kept.append(candidate)
    if not kept:
        raise FitError(
            "The model is not finite on the data from any start. Check its domain, or give guesses or bounds."
        )
    return State(tuple(kept))
