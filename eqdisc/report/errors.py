"""A field's error on what it was not fitted to."""

from collections.abc import Mapping

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Estimate
from eqdisc.expressions.parser import parse
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import Part, SymbolicField, axis
from eqdisc.solve.runge_kutta import runs_from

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


def held_out_error(estimate: Estimate) -> float:
    """The rms error in forecasting each sample of the last fifth of the data, in units of the noise.

    The parameters are first moved, by one Gauss-Newton step, to where the other samples alone would have put them.
    NaN for a field too large for that.
    """
    problem, field, x = estimate
    if problem.rows * len(field.parameters) ** 2 > _AFFORDABLE:
        return np.nan
    fit = Fit.if_finite(problem, field, x)
    return float(np.sqrt(residuals.held_out(fit, 5)[-1])) if fit else np.nan
