"""The default recipe: the one list of stages, from which each model takes those that apply to it."""

from dataclasses import dataclass
from functools import partial

from eqdisc import options
from eqdisc.train import continuation, selection, variants
from eqdisc.train.network.stages import NetworkStages
from eqdisc.train.network.start import network_of, untrained
from eqdisc.train.start import start
from eqdisc.train.state import Recipe, Stage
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
        if (model := network_of(task)) is None:
            return scored_stages(self.p)
        network = NetworkStages(model, self.p)
        return [
            *(scored_stages(2) if model is not task.model else []),  # a formula is fitted before its remainder
            Stage("start", partial(untrained, model=model)),
            Stage("start", network.fit_weak_form, 4),
            Stage("shoot", network.shoot, 4),
            Stage("roll out", network.raise_power),
            Stage("roll out", network.train_all_units),
            Stage("roll out", network.finish),
        ]


def scored_stages(power: float | None) -> list[Stage]:
    """The stages of a field whose fits are compared by their score: a formula, a library's terms, or a user's field."""
    shoot = (
        *continuation.CONTINUATION,
        continuation.restart,
        variants.choose_input_rules,
        variants.balance_known_terms,
        continuation.use_all_data,
        continuation.review_outliers,
        selection.explain_correlation,
        selection.select_terms,
    )
    return [
        Stage("start", start),
        *(Stage("shoot", step) for step in shoot),
        Stage("roll out", selection.remove_slack),
        Stage("roll out", partial(selection.raise_power, power=power)),
    ]
