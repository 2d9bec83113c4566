"""What is logged through training. docs/results.md lists the tags."""

from collections.abc import Mapping

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.budget import assess
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Estimate
from eqdisc.expressions.parser import parse
from eqdisc.fields.field import Field
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import Part, SymbolicField, axis
from eqdisc.solve.runge_kutta import runs_from
from eqdisc.theory.budget import Budget
from eqdisc.train.state import State
from eqdisc.train.task import Task
from eqdisc.train.validation import held_out

_BUDGET = ("E_sampling", "E_num", "E_meas", "E_train", "E_total", "bound")
_LARGEST = float(np.finfo(np.float32).max)
_STARTS, _STEPS = 32, 20
_AFFORDABLE = 3e8  # operations in one least-squares solve


class Truth:
    """The true equations, with `points` (n, width) at which a field is to match them, for runs of some `duration`."""

    def __init__(self, equations: Mapping[str, str], signature: Signature, points: Array, duration: float):
        sides = [parse(str(equations[state]), signature.variables) for state in signature.states]
        parts = [Part(side, axis(k, signature.dim), free=False) for k, side in enumerate(sides)]
        self.field, self.points = SymbolicField(signature, parts, [], np.zeros(0)), points
        self.rates, rng = self.field.rates(points), np.random.default_rng(0)
        # Between neighbouring points, so that no run began there.
        near = points[rng.integers(len(points), size=_STARTS)]
        self.starts = near + 0.05 * (points[rng.integers(len(points), size=_STARTS)] - near)
        self.starts[:, signature.dim :] = near[:, signature.dim :]
        self.step = min(duration / _STEPS, 0.3 / (self.field.lipschitz(points) + 1e-300))
        self.curves = self._curves(self.field)

    def field_error(self, field: Field) -> float:
        """The rms error of the field, as a share of the truth's rms."""
        return float(np.linalg.norm(field.rates(self.points) - self.rates) / np.linalg.norm(self.rates))

    def forecast_error(self, field: Field) -> float:
        """The rms error of short runs from fresh starts, as a share of the true curves' spread."""
        return float(
            np.linalg.norm(self._curves(field) - self.curves)
            / np.linalg.norm(self.curves - self.curves.mean(axis=(0, 1)))
        )

    def _curves(self, field: Field) -> Array:
        limit = 1e3 * np.abs(self.points[:, : field.signature.dim]).max(axis=0)
        return np.nan_to_num(runs_from(field, self.starts, self.step, _STEPS), nan=np.inf).clip(-limit, limit)


def _held_out_error(estimate: Estimate) -> float:
    """The rms error in forecasting each sample of the last fifth of the data, in units of the noise.

    The parameters are first moved, by one Gauss-Newton step, to where the other samples alone would have put them.
    NaN for a field too large for that.
    """
    problem, field, x = estimate
    if problem.rows * len(field.parameters) ** 2 > _AFFORDABLE:
        return np.nan
    fit = Fit.if_finite(problem, field, x)
    return float(np.sqrt(residuals.held_out(fit, 5)[-1])) if fit else np.nan


class Metrics:
    """Measures a state of training.

    Args:
        truth: The true equations, as {state: text}, where they are known.
        region: Points (n, dim) on which the budget and the true error are taken; by default those of the data.
    """

    def __init__(self, task: Task, truth: Mapping[str, str] | None, region: Array | None):
        self._task, self._equations, self._region = task, truth, region
        self._truth: Truth | None = None
        self._measured: Estimate | None = None
        self._values: dict[str, float] = {}

    def of(self, state: State) -> dict[str, float]:
        estimate, last = state.estimate, self._measured
        # Many steps of the default recipe find nothing to change.
        if last is None or last.field is not estimate.field or last.problem is not estimate.problem:
            with np.errstate(all="ignore"):
                self._measured, self.assessment = (
                    estimate,
                    assess(self._task.structured(state.structure), estimate, self._region),
                )
                neural = isinstance(estimate.field, NeuralField)
                self._values = budget_terms(self.assessment.budget, self.assessment.distance) | {
                    "train/loss": self.assessment.loss(),
                    "train/hausdorff": self.assessment.distance,
                    "error/held_out": held_out(self._task, state).in_noise if neural else _held_out_error(estimate),
                    **self._true_errors(estimate),
                }
        return {
            tag: float(value) if value < _LARGEST else np.inf
            for tag, value in self._values.items()
            if not np.isnan(value)
        }

    def _true_errors(self, estimate: Estimate) -> dict[str, float]:
        if self._equations is None or estimate.field.signature.states != self._task.signature.states:
            return {}
        field, samples = estimate.field, self._task.samples
        if self._truth is None:
            region, signature = self._region, field.signature
            points = (
                estimate.points(thresholds.COVER_POINTS) if region is None else signature.points(region, t=samples.t[0])
            )
            self._truth = Truth(self._equations, signature, points, samples.step * (samples.longest - 1))
        return {"error/field": self._truth.field_error(field), "error/fresh_starts": self._truth.forecast_error(field)}


def budget_terms(budget: Budget, distance: float) -> dict[str, float]:
    """With E_total in two parts: the `distance`, which training can lower, and the floor that the design sets."""
    terms = {name: getattr(budget, name) for name in _BUDGET} | {
        "trainable": distance,
        "floor": budget.E_total - distance,
    }
    return {f"budget/{name}": value for name, value in terms.items()}
