"""The verdict."""

from dataclasses import dataclass

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.result.result import Finding, Option
from eqdisc.train import residuals
from eqdisc.train.problem import Linearisation
from eqdisc.train.task import Task


@dataclass(frozen=True)
class Evidence:
    task: Task
    fit: Linearisation
    source: Field
    covariance: Array
    freedom: float
    options: tuple[Option, ...]


def judge(evidence: Evidence) -> tuple[str, tuple[Finding, ...]]:
    if residuals.is_structured(evidence.fit):
        return "poor_fit", (Finding("structure", "The residuals are correlated in time.", "Try a richer model."),)
    if sum(option.score < 6 for option in evidence.options) > 1:
        return "ambiguous", (Finding("rival", "Other equations fit as well.", "Measure from other starts."),)
    return "supported", (Finding("fit", "The model explains the data down to the noise."),)
