"""A field's error on what it was not fitted to."""

from collections.abc import Mapping

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.estimate.problem import Estimate
from eqdisc.expressions.parser import parse
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import Part, SymbolicField, axis
from eqdisc.solve.runge_kutta import runs_from

_STARTS, _STEPS = 32, 20
_HELD = 0.2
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
    try:
        fit = Fit(problem, field, x)
    except DivergedError:
        return np.nan
    cut = int(len(fit.b) * (1 - _HELD))
    a = fit.a / (np.linalg.norm(fit.a, axis=0) + 1e-300)
    step = np.linalg.solve(a[:cut].T @ a[:cut] + 1e-6 * np.eye(a.shape[1]), a[:cut].T @ fit.b[:cut])
    return float(np.sqrt(np.mean((fit.b[cut:] - a[cut:] @ step) ** 2)))
