"""Inputs between their samples: held, on straight lines, or on a cubic spline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.interpolate import CubicSpline

Array = NDArray[Any]  # float64, unless it holds indices or a mask

RULES = ("hold", "linear", "cubic")
DOSE = "dose"  # in place of a rule: an amount that is given at once, so the input is 0 between samples
# −2 log of each rule's prior odds, given an input's shape. A smooth input may still have been held by a controller.
_SHAPES = {
    "constant": {"hold": 0.0},
    "steps": {"hold": 0.0, "linear": 12.0},
    "ramps": {"linear": 0.0, "cubic": 6.0, "hold": 6.0},
    "smooth": {"cubic": 0.0, "linear": 4.0, "hold": 6.0},
    "rough": {"linear": 0.0, "cubic": 1.0, "hold": 2.0},
    "uncorrelated": {"hold": 0.0, "linear": 2.0, "cubic": 2.0},
}
_SPARSE = 0.15  # the median of some magnitudes over their rms, under which a few of them hold nearly all the energy
_JUMP = 0.1  # of an input's range: smaller steps may be those of a rounded curve


def rule_costs(runs: Sequence[Array]) -> dict[str, float]:
    """The rules that suit an input's samples in each run, most probable first, with −2 log of their prior odds."""
    known = [u[~np.isnan(u)] for u in runs]
    first, second = (np.abs(np.concatenate([np.diff(u, n) for u in known])) for n in (1, 2))
    if not first.any():
        return _SHAPES["constant"]
    values, step, bend = (
        np.concatenate(known),
        np.sqrt(np.mean(first**2)),
        np.sqrt(np.mean(second**2 if second.size else np.inf)),
    )
    if bend < step:
        return _SHAPES["ramps" if np.median(second) <= _SPARSE * bend else "smooth"]
    if np.median(first) < _SPARSE * step and first.max() > _JUMP * np.ptp(values):
        return _SHAPES["steps"]
    return _SHAPES["rough" if step < values.std() else "uncorrelated"]


def resampled(t: Array, u: Array, rule: str, times: Array) -> Array:
    """One input at other `times`, from its samples that are not NaN. Beyond them it keeps the nearest value."""
    known = ~np.isnan(u)
    t, u = t[known], u[known]
    if rule == DOSE:
        return np.where(np.diff(times, prepend=-np.inf) > 0, (times[:, None] == t[u != 0]) @ u[u != 0], 0.0)
    if rule == "hold" or len(t) == 1:
        return u[np.maximum(t.searchsorted(times, "right") - 1, 0)]
    return np.interp(times, t, u) if rule == "linear" else _spline(t, u)(np.clip(times, t[0], t[-1]))


def _spline(t: Array, u: Array) -> Any:
    t, rows = np.unique(t, return_index=True)
    return CubicSpline(t, u[rows])


@dataclass(frozen=True)
class Inputs:
    """Sampled inputs as functions of time.

    Attributes:
        values: (samples, inputs).
        slopes: The derivative at each sample of an input whose rule is "cubic", (samples, inputs).
    """

    values: Array
    slopes: Array
    rules: tuple[str, ...]

    @classmethod
    def of(cls, t: Array, values: Array, rules: Sequence[str], first: Array | None = None) -> Self:
        """The inputs of one run, or of several end to end, where `first` marks the sample that starts each."""
        slopes, cubic = np.zeros_like(values), np.array([rule == "cubic" for rule in rules], dtype=bool)
        starts = [0] if first is None else np.flatnonzero(first).tolist()
        for start, end in pairwise([*starts, len(t)] if cubic.any() else []):
            if t[end - 1] > t[start]:
                slopes[start:end, cubic] = _spline(t[start:end], values[start:end, cubic])(t[start:end], 1)
        return cls(values, slopes, tuple(rules))

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows], slopes=self.slopes[rows])

    @property
    def doses(self) -> Array:
        """Whether each input is a dose, (inputs,)."""
        return np.array([rule == DOSE for rule in self.rules], dtype=bool)

    def polynomials(self, i: Array, h: Array) -> Array:
        """The coefficients (4, intervals, inputs) in the fraction of each interval `i`, lowest degree first.

        Args:
            h: The length of each of those intervals; 0 for one between two runs.
        """
        held, cubic = (np.array([rule == name for rule in self.rules], dtype=bool) for name in ("hold", "cubic"))
        rise = (self.values[i + 1] - self.values[i]) * (h[:, None] > 0) * ~held
        early, late = ((self.slopes[j] * h[:, None] - rise) * cubic for j in (i, i + 1))
        return np.stack([self.values[i], rise + early, -2 * early - late, early + late]) * ~self.doses

    def at(self, i: Array, h: Array, fractions: Array) -> Array:
        """The values (intervals, points, inputs) at `fractions` (intervals, points) of the intervals `i`."""
        a, b, c, d = self.polynomials(i, h)[:, :, None]
        s = fractions[:, :, None]
        return a + s * (b + s * (c + s * d))
