"""The default recipe: the one list of stages, from which each model takes those that apply to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from eqdisc import options
from eqdisc.errors import InputError
from eqdisc.models.formula import Formula
from eqdisc.models.network import NeuralModel
from eqdisc.models.reactions import ReactionModel
from eqdisc.train import continuation, formulas, multistart, selection, variants, wide
from eqdisc.train.composition import compose_laws
from eqdisc.train.network import newton, shallow, twin
from eqdisc.train.network.descent import at_best, descend_rollouts, descend_weak_form
from eqdisc.train.network.start import network_of, on_samples, untrained
from eqdisc.train.size import check_size
from eqdisc.train.start import start
from eqdisc.train.state import Recipe, Stage, State
from eqdisc.train.structure.stage import challenge
from eqdisc.train.task import Task


@dataclass(frozen=True, kw_only=True)
class Shooting(Recipe):
    """Start, shoot and roll out.

    Attributes:
        p: The exponent of the soft Hausdorff loss in the last stage. By default the residuals choose it.
    """

    p: float | None = None

    def __post_init__(self) -> None:
        if self.p is not None:
            options.check_number("p", self.p, 2)

    def stages(self, task: Task) -> list[Stage]:
        if isinstance(task.model, ReactionModel):
            if not task.weighted or self.p is not None:
                raise InputError("A PEtab problem states its own noise. Leave out noise= and p.")
            return multistart.stages()
        if (model := network_of(task)) is None:
            check_size(task)
            return wide.stages() if wide.is_wide(task) else scored_stages(self.p, structure=task.model.is_open)
        return [
            *first_stages(task, model),
            Stage("start", shallow.fit_weak_form, 15),
            Stage("start", twin.choose_depth),
            Stage("start", descend_weak_form, 20),
            Stage("start", twin.train_twin),
            Stage("shoot", newton.shoot, 3),
            Stage("roll out", partial(newton.raise_power, power=self.p)),
            Stage("roll out", shallow.train_all_units),
            Stage("roll out", descend_rollouts, 10),
            Stage("roll out", close_network, closing=True),
        ]


def first_stages(task: Task, model: NeuralModel, size: int | None = None) -> list[Stage]:
    """Those that lead to an untrained network on about `size` samples. A formula is fitted before its remainder."""
    formula = scored_stages(2) if isinstance(task.model, Formula) else []
    return [
        *formula,
        Stage("start", partial(untrained, model=model, size=size), closing=True),
        Stage("start", shallow.choose_input_rules),
    ]


def close_network(task: Task, state: State) -> State:
    """The best network, in its final form and on all the data."""
    return shallow.finish(task, on_samples(task, at_best(task, state), len(task.samples)))


def scored_stages(power: float | None, *, structure: bool = False) -> list[Stage]:
    """The stages of a field whose fits are compared by their score: a formula, a library's terms, or a user's field.

    Args:
        structure: Whether other structures may challenge the first fit.
    """
    shoot: tuple[Callable[[Task, State], State], ...] = (
        partial(compose_laws, early=True),
        *continuation.CONTINUATION,
        partial(compose_laws, early=False),
        continuation.restart,
        variants.choose_input_rules,
        variants.balance_known_terms,
        continuation.use_all_data,
        continuation.review_outliers,
        formulas.try_twins,
        formulas.try_lognormal,
        selection.explain_correlation,
    )
    first = [
        Stage("start", start),
        *(Stage("shoot", step, closing=step is continuation.use_all_data) for step in shoot),
    ]
    return [
        *first,
        *[Stage("structure", partial(challenge, stages=first), 4)] * structure,
        Stage("shoot", selection.select_terms),
        Stage("roll out", selection.remove_slack),
        Stage("roll out", formulas.hop_basins),
        Stage("roll out", formulas.maximise_marginal),
        Stage("roll out", partial(selection.raise_power, power=power)),
        Stage("roll out", formulas.profile),
    ]
