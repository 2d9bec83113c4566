"""A model and its data, prepared once: the samples, the smooth curves and the scales that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqdisc.data.noise import PRECISION, Noise, fit_variance, outlying
from eqdisc.data.samples import Samples
from eqdisc.data.smoothing import Curve, smooth
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.fields.base import Field, Model, Region
from eqdisc.fields.library import Library
from eqdisc.fields.options import check_among
from eqdisc.train.mesh import Mesh
from eqdisc.train.problem import Problem

_REGION_POINTS = 1500


@dataclass(frozen=True)
class Outline:
    """A first idea of the true curves, and of the noise around them."""

    curve: Curve
    noise: Noise


class Task:
    """What is to be fitted to what.

    Args:
        weighted: Whether to fit a noise model. If not, every residual counts the same, in the user's units.
    """

    def __init__(self, data: Trajectories, model: Model, *, seed: int = 0, weighted: bool = True):
        self.data, self.model, self.seed, self.weighted = data, model, seed, weighted
        self.signature = model.signature(data)
        self.samples = Samples.of(data, self.signature.states, self.signature.inputs)
        steps = int((self.samples.h > 0).sum())
        if steps < 3:
            raise InputError(
                f"The data have {len(self.samples)} samples in {len(data)} run(s), which is too few to fit anything. "
                "Give at least 4 samples in a run, or more runs."
            )
        self.known_starts = self._known_starts()

    def _known_starts(self) -> Array:
        data, columns = self.data, (*self.data.names, *self.data.input_names)
        starts = np.full((len(data), self.signature.dim), np.nan)
        for state, value in self.model.known_starts().items():
            if isinstance(value, str):
                check_among("start", [value], columns, "a column")
                runs = [x[~np.isnan(x)] for x in data.select([value], []).x]
                starts[:, self.signature.states.index(state)] = [x[0] if len(x) else np.nan for x in runs]
            else:
                starts[:, self.signature.states.index(state)] = value
        return starts

    @cached_property
    def smoothed(self) -> Outline:
        """The smoother's view, with gross outliers left out."""
        samples = self.samples
        values, residual = smooth(samples)
        noise = self._noise(values, residual**2)
        wild = outlying(residual**2 / noise.variance / 2, samples.seen)
        if wild.any():
            values, left = smooth(samples.without(wild))
            values = Curve(samples, values)(np.arange(len(samples)))
            noise = self._noise(values, left**2).with_outliers(wild, (samples.y - values) ** 2)
        return Outline(Curve(samples, values), noise)

    @cached_property
    def interpolated(self) -> Outline:
        """The other extreme: the samples are right, and what the smoother took for noise is fast motion."""
        samples = self.samples
        share = np.nanmin(self.smoothed.noise.variance.mean(axis=0) / samples.scale**2)
        variance = np.tile(max(min(share, 0.03**2), PRECISION**2) * samples.scale**2, (len(samples), 1))
        return Outline(Curve(samples, samples.y), Noise.white(variance))

    def _noise(self, values: Array, squares: Array) -> Noise:
        x = Curve(self.samples, values)(np.arange(len(values)))
        return Noise.white(fit_variance(self.samples, x, squares, 0.5 * ~np.isnan(squares)))

    def states(self, outline: Outline, position: Array, derivative: int = 0) -> Array:
        """The outline's states (positions, dim). The hidden derivatives of a higher order are the curve's own."""
        x, block = outline.curve(position, derivative), self.signature.dim // self.signature.order
        for m in range(1, self.signature.order):
            own = x[:, m * block : (m + 1) * block]
            np.copyto(own, outline.curve(position, min(m + derivative, 3))[:, :block], where=np.isnan(own))
        return x

    @cached_property
    def region(self) -> Region:
        s = self.samples
        rows = np.arange(len(s))
        if len(s) > _REGION_POINTS:
            extremes = [f(np.nan_to_num(s.y, nan=fill), axis=0) for f, fill in ((np.argmin, np.inf), (np.argmax, -np.inf))]
            rows = np.union1d(np.random.default_rng(0).choice(len(s), _REGION_POINTS, replace=False), extremes)
        points = self.signature.points(self.states(self.smoothed, rows), s.u[rows], s.t[rows], s.run[rows])
        return Region(self.signature, points, self.states(self.smoothed, rows, 1), self.known_starts)

    def starts(self) -> list[tuple[Field, Array]]:
        return list(self.model.starts(self.region, np.random.default_rng(self.seed)))

    def problem(self, outline: Outline, mesh: Mesh, typical: Array, slack: float) -> tuple[Problem, Array]:
        """The first shooting problem, and its nodes. A hidden state starts out constant, at its `typical` size."""
        samples, x = self.samples, self.states(outline, mesh.position)
        scale = np.where(samples.measured, samples.scale, np.where(np.isnan(x[0]), typical, x.std(axis=0)))
        scale = np.where(scale > 0, scale, 1.0)
        level = np.where(np.isnan(self.known_starts), typical, self.known_starts + 0.1 * typical * (self.known_starts == 0))
        x = np.where(np.isnan(x), level[samples.run[mesh.position.astype(int)]], x)
        pinned = np.where(samples.first[:, None], self.known_starts[samples.run], np.nan)
        problem = Problem(mesh, outline.noise, slack, scale, pinned, self.signature.order)
        problem = problem.with_noise(outline.noise if self.weighted else outline.noise.levelled())
        return problem, problem.pin(x)
