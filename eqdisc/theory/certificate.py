"""`certify`: bounds on the error of any model, from the data and a few stated facts about the true field."""

import math
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.special import chdtri

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse
from eqdisc.expressions.tree import Expr
from eqdisc.theory.balls import BallFinder, ball_first
from eqdisc.theory.hypotheses import as_box, as_points, counting, nonnegative
from eqdisc.theory.intervals import CoefficientIntervals, coefficient_intervals
from eqdisc.theory.models import autonomous, largest_slope
from eqdisc.theory.windows import Steps, Windows

_BATCH = 512
_PROBES = 512
_FEW_STEPS = 2000  # below this the linear programmes can afford twice the windows


def certify(
    data: Trajectories, field: Any, *, noise_bound: float, lipschitz: float, curvature: float | None = None
) -> Certificate:
    """Certify a model against the system that produced `data`. How the model was fitted does not matter.

    The constants describe the true field f on a convex set that holds its curves, the samples and the points asked
    about. Data can refute them, but never confirm them. Samples with a missing value are not used.

    Args:
        data: Runs of a first-order equation without inputs, at exact times.
        field: The model f̃: a fit's result, a torch module, or a callable `field(t, x)`.
        noise_bound: The largest Euclidean norm of any sample's error.
        lipschitz: L, with ‖f(x) − f(x')‖ <= L‖x − x'‖.
        curvature: M, with ‖Df(x) − Df(x')‖ <= M‖x − x'‖. It makes the bounds several times tighter.
    """
    return Certificate(data, field, noise_bound=noise_bound, lipschitz=lipschitz, curvature=curvature)


def gaussian_noise_bound(sigma: float, *, samples: int, dim: int, risk: float = 0.05) -> float:
    """A `noise_bound` that Gaussian noise of `sigma` in each state exceeds anywhere with probability at most `risk`."""
    nonnegative("The noise bound", sigma=sigma)
    counting("The noise bound", samples=samples, dim=dim)
    if not 0 < risk < 1:
        raise InputError(f"risk={risk} is no probability. Give a number between 0 and 1.")
    return sigma * math.sqrt(chdtri(dim, risk / samples))


class Certificate:
    """What the data prove about ‖f − f̃‖ under the stated assumptions. Made by `certify`."""

    def __init__(
        self, data: Trajectories, field: Any, *, noise_bound: float, lipschitz: float, curvature: float | None
    ):
        if not isinstance(data, Trajectories):
            raise InputError(f"The data are a {type(data).__name__}. Give eqdisc.Trajectories(t, x).")
        if curvature is not None:
            nonnegative("Theorem B", curvature=curvature)
        self.names, self.noise_bound, self.lipschitz = data.names, noise_bound, lipschitz
        self.curvature = None if curvature == math.inf else curvature
        self._steps = Steps.of(data, noise_bound=noise_bound, lipschitz=lipschitz)
        self._field = field
        states = tuple(getattr(field, "states", self.names))
        if states != self.names:
            raise InputError(
                f"The model's states are {', '.join(states)} and the data's are {', '.join(self.names)}. "
                "A certificate needs every state measured, in the same order."
            )
        times = np.concatenate(data.t)
        self._model = autonomous(self._field, self._steps.before, np.quantile(times, [0, 0.382, 1]))
        self._finder = BallFinder(Windows.of(self._steps, fine=True), self.curvature)

    @cached_property
    def refuted(self) -> bool:
        """Whether the data contradict the assumptions: two balls that must hold one f(z) do not meet.

        Every pair of consecutive steps is tried, and a sample of windows against their neighbours. False is no proof.
        """
        windows, steps, pad = self._finder.windows, self._steps, self._finder.pad
        # The windows of one step come first, in the order of the steps.
        joints = np.setdiff1d(np.arange(len(steps.h)), np.cumsum(steps.stretches) - 1)
        centres, radii = ball_first(windows, steps.after[joints], np.column_stack([joints, joints + 1]))
        if (np.linalg.norm(centres[:, 0] - centres[:, 1], axis=1) > radii.sum(axis=1) + 2 * pad).any():
            return True
        probes = np.random.default_rng(0).permutation(len(windows))[:_PROBES]
        balls = self._finder.around(windows.mean[probes], windows.slope[probes])
        lower, upper = balls.distances(windows.slope[probes])
        centre, radius = balls.smallest()
        return bool((lower > upper).any() or (balls.distances(centre)[0] > radius).any())

    def bounds(self, points: ArrayLike, *, intervals: CoefficientIntervals | None = None) -> tuple[Array, Array]:
        """(lower, upper) on ‖f(z) − f̃(z)‖ at `points` (point, dim), by Theorems A and B.

        A positive lower bound proves the model wrong there. `intervals`, from `coefficients`, tighten both under the
        further assumption that their library contains the truth.
        """
        z = self._points(points)
        with np.errstate(all="ignore"):
            values = self._model(z)
        defined = np.asarray(np.isfinite(values).all(axis=1))
        lower, upper = np.zeros(len(z)), np.full(len(z), np.inf)
        # Neighbours are asked about together, since they search the same windows.
        order = KDTree(z).indices
        for part in _batches(order[defined[order]]):
            lower[part], upper[part] = self._finder.around(z[part], values[part]).distances(values[part])
        if intervals is not None:
            if intervals.refuted:
                raise InputError("These intervals are refuted by the data and bound nothing. Leave them out.")
            low, high = (end[defined] - values[defined] for end in intervals.velocity(z))
            lower[defined] = np.maximum(lower[defined], np.linalg.norm(np.clip(0, low, high), axis=1))
            upper[defined] = np.minimum(upper[defined], np.linalg.norm(np.maximum(-low, high), axis=1))
        return lower, upper

    def ball(self, points: ArrayLike) -> tuple[Array, Array]:
        """Centre (point, dim) and radius (point,) of a ball that holds the true f(z). The model plays no part."""
        centres, radii = zip(*(self._finder.around(z).smallest() for z in _batches(self._points(points))), strict=True)
        return np.concatenate(centres), np.concatenate(radii)

    def over_region(
        self, region: ArrayLike, *, model_lipschitz: float | None = None, evaluations: int = 4000
    ) -> tuple[float, float]:
        """(lower, upper) on the largest ‖f − f̃‖ anywhere in a box, given as one (low, high) for each state.

        The box is cut into cells, finest where the bound is worst, until about `evaluations` points have been used.
        `model_lipschitz` must hold on the whole box. By default it is proved for a fit's result, and for any other
        model it is the number `field.lipschitz`.
        """
        box = as_box(region, len(self.names))
        slope = largest_slope(self._field, box) if model_lipschitz is None else model_lipschitz
        nonnegative("A bound over a region", model_lipschitz=slope)
        counting("A bound over a region", evaluations=evaluations)

        def assess(centres: Array, halves: Array) -> tuple[float, Array]:
            lower, upper = self.bounds(centres)
            return float(lower.max()), upper + (self.lipschitz + slope) * np.linalg.norm(halves, axis=1)

        centres, halves = box.mean(axis=1)[None], np.diff(box).T / 2
        proved, ceilings = assess(centres, halves)
        while 2 * len(centres) < evaluations:
            worst = np.argsort(-ceilings)[: max(1, evaluations // 32)]
            shift = halves[worst] / 2 * np.eye(len(box))[halves[worst].argmax(axis=1)]
            new_centres = np.vstack([centres[worst] - shift, centres[worst] + shift])
            new_halves = np.tile(halves[worst] - shift, (2, 1))
            lower, upper = assess(new_centres, new_halves)
            proved, upper = max(proved, lower), np.minimum(upper, np.tile(ceilings[worst], 2))
            centres, halves, ceilings = (
                np.concatenate([np.delete(old, worst, axis=0), new])
                for old, new in ((centres, new_centres), (halves, new_halves), (ceilings, upper))
            )
        return proved, float(ceilings.max())

    def coefficients(self, library: Sequence[str | Expr] | None = None, *, rounds: int = 4) -> CoefficientIntervals:
        """Theorem C: an interval for each true coefficient, if every true equation is a combination of `library`.

        Terms are text or expressions. By default they are the library of the result that is being certified.
        """
        if isinstance(library, str):
            raise InputError(f"library={library!r} is one text. Give a list with one entry for each term.")
        given = getattr(self._field, "library", ()) if library is None else library
        terms = [parse(term, self.names) if isinstance(term, str) else term for term in given]
        windows = Windows.of(self._steps, fine=len(self._steps.h) < _FEW_STEPS)
        return coefficient_intervals(windows, terms, self.names, curvature=self.curvature, rounds=rounds)

    def _points(self, points: ArrayLike) -> Array:
        z, dim = np.atleast_2d(np.asarray(points, dtype=float)), len(self.names)
        z = as_points("The points", z.T if dim == 1 and np.ndim(points) < 2 else z, dim)
        if self.refuted:
            warnings.warn(
                "The data refute the stated noise_bound, lipschitz or curvature, so these numbers bound nothing.",
                stacklevel=3,
            )
        return z


def _batches(rows: Any) -> list[Any]:
    return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]
