"""Intervals from the profile of the likelihood, for constants in which it is far from quadratic."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from eqdisc.estimate.fit import Fit
from eqdisc.estimate.gauss_newton import least_squares
from eqdisc.estimate.optimiser import minimise
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.parallel import mapped

_PRECISE = 0.05  # an interval narrower than this share of the constant is taken as it is
_CLOSE = 0.04  # the share by which an end may miss its level
_TRIES = 14
_MOST = 30  # constants


class Profiles:
    """The 95% interval of each parameter.

    Attributes:
        intervals: (parameters, 2). An end that the data do not give is the constant's bound, or infinite.
        better: A clearly better fit that was met on the way, if any.
    """

    def __init__(self, fit: Fit):
        field = fit.field
        assert isinstance(field, SymbolicField)
        self.fit, (self.covariance, freedom) = fit, fit.covariance()
        self.level = float(stdtrit(freedom, 0.975))
        self.better: Fit | None = None
        self.unit = self.covariance[-1, -1] * fit.root[-2, -2] ** 2 if len(self.covariance) else 1.0
        half = self.level * np.sqrt(np.abs(self.covariance.diagonal()))
        self.intervals = field.parameters[:, None] + half[:, None] * [-1, 1]
        for j, constant in enumerate(field.slots, len(field.free)):
            if (
                half[j] > _PRECISE * abs(field.parameters[j])
                and not constant.by_run
                and len(field.constants) <= _MOST
                and not self.better
            ):
                sides = (-half[j], constant.low), (half[j], constant.high)
                ends = mapped(partial(self._end, field, j), sides, threads=fit.suits_threads)
                self.intervals[j], self.better = [end for end, _ in ends], ends[1][1] or ends[0][1]
            self.intervals[j] = self.intervals[j].clip(constant.low, constant.high)

    def _end(self, field: SymbolicField, j: int, way: tuple[float, float]) -> tuple[float, Fit | None]:
        """Walk away from the estimate, refitting the other parameters, until the misfit reaches the level.

        Args:
            way: The signed half-width to first order, and the bound on that side.

        Returns:
            The end of the interval, and any clearly better fit.
        """
        half, bound = way
        best, side = field.parameters[j], np.sign(half)
        inside, near, low, far, high = self.fit, 0.0, 0.0, np.inf, np.inf
        distance = min(abs(half), 1.2 * field.strides[j - len(field.free)])
        for _ in range(_TRIES):
            distance = min(distance, abs(bound - best))
            fit = self._held(inside, j, best + side * distance)
            rise = (fit.rss - self.fit.rss) / self.unit if fit else np.inf
            if fit and rise < -1 and fit.deviance() < self.fit.deviance() - 1:
                return best, fit
            height = np.sqrt(max(rise, 0))
            if abs(height / self.level - 1) < _CLOSE:
                return float(best + side * distance * (1 if distance == abs(half) else self.level / height)), None
            if fit and height < self.level:
                if distance == abs(bound - best):
                    return bound, None
                slope = (height - low) / (distance - near)
                inside, near, low = fit, distance, height
                distance = near + min((self.level - low) / max(slope, 1e-300), 2 * near)
            else:
                far, high = distance, height
            if far < np.inf:
                distance = near + (far - near) * np.clip((self.level - low) / (high - low), 0.25, 0.9)
                if far - near < _CLOSE * near:
                    break
        return float(best + side * distance) if far < np.inf else bound, None

    def _held(self, near: Fit, j: int, value: float) -> Fit | None:
        """The best fit with parameter `j` at a `value`, starting from a fit `near` it."""
        field: Any = near.field
        low, high = (np.array(ends) for ends in field.step_limits())
        low[j] = high[j] = value - field.parameters[j]
        step = least_squares(near.gram, (low, high))
        moved = near.at(
            field.with_parameters((field.parameters + step).clip(*field.bounds)).holding(j), near.moves(step)
        )
        return minimise(*moved, steps=12, tolerance=0.05)
