"""The shooting problem, and its linearisation as a regression.

Over the true states x at the nodes and the field's parameters, minimise

    Σ |x − y|² / variance  +  Σ |x[i+1] − step(x[i])|² / (slack² · variance).
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eqdisc.data import censoring
from eqdisc.data.artefacts import Flag
from eqdisc.data.noise import PRECISION, Noise
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.base import Field
from eqdisc.solve import collocation
from eqdisc.train.filter import Filter
from eqdisc.train.mesh import Mesh

_WHITE_SHARE = 1e-3  # of a noise with memory; it keeps the filter well posed
_MOST_NODES = 1_000_000  # times the number of states: refinement stops here


class DivergedError(FitError):
    """The field cannot be linearised here: it is not finite, or its steps are wild."""

    def __init__(self, message: str = "The model is not finite on the data. Try a simpler one, or give bounds."):
        super().__init__(message)


@dataclass(frozen=True)
class Problem:
    """Everything that stays fixed while fields are fitted and compared.

    Attributes:
        slack: The model's allowed miss over one usual step, in units of the noise.
        scale: The typical size of each state's motion, hidden ones included, (dim,).
        pinned: Known starting values, (samples, dim); NaN elsewhere.
        order: Of the equation. All but the last of its blocks of states obey x' = x_dot, which needs next to no slack.
        redundancy: How many residuals count as one, where they are correlated.
        censored_rows: The deviance that the censored values are expected to add, so how many residuals they count as.
    """

    mesh: Mesh
    noise: Noise
    slack: float
    scale: Array
    pinned: Array
    order: int = 1
    redundancy: float = 1.0
    censored_rows: int = 0

    @property
    def exact(self) -> bool:
        """Whether the residuals are taken to be noise alone."""
        return self.redundancy == 1

    @property
    def rules(self) -> tuple[str, ...]:
        """What each input does between samples."""
        return self.mesh.samples.inputs.rules

    @cached_property
    def seen(self) -> Array:
        """The values that have a row in the regression, (nodes, dim)."""
        return self.mesh.scatter(self.mesh.samples.seen | self.mesh.samples.censored, False)

    @cached_property
    def censored(self) -> tuple[Array, Array]:
        """The node and the state of each censored value."""
        i, k = np.nonzero(self.mesh.samples.censored)
        return self.mesh.at_samples[i], k

    @cached_property
    def rows(self) -> int:
        """How many residuals there are to estimate the noise from."""
        return int(self.mesh.samples.seen.sum()) + self.censored_rows

    @property
    def length(self) -> float:
        """The mean number of values of a measured state."""
        return self.rows / self.mesh.samples.measured.sum()

    @cached_property
    def floor(self) -> float:
        """The least mean square that whitened residuals are credited with."""
        samples = self.mesh.samples
        return float(np.mean(((PRECISION * self.scale) ** 2 / self.noise.variance)[samples.seen]))

    @cached_property
    def node_variance(self) -> Array:
        """The noise variance at every node, (nodes, dim)."""
        return self.noise.variance[np.ceil(self.mesh.position - 1e-9).astype(int)]

    @cached_property
    def _decay(self) -> Array:
        """How much of the noise survives each step, (nodes - 1, dim)."""
        kept = self.noise.memory ** self.mesh.spans[:, None] * (self.noise.memory > 0)
        return kept * np.sqrt(self.node_variance[1:] / self.node_variance[:-1]) * ~self.mesh.first[1:, None]

    @cached_property
    def _covariances(self) -> tuple[Array, Array]:
        """The filter's process covariance and measurement variance."""
        mesh, variance, eye = self.mesh, self.node_variance, np.eye(len(self.scale))
        slack = self.slack**self.order * np.where(np.arange(len(eye)) < len(eye) - len(eye) // self.order, 0.01, 1)
        if self.order == 1:
            # A field can magnify a hidden state, and its slack with it. So that slack goes first.
            slack = slack * np.where(mesh.samples.measured, 1.0, np.clip(self.slack / 0.3, 0.03, 1) ** 2)
        process = slack**2 * variance * np.r_[0, mesh.spans][:, None]
        # A start is free: its prior is wide, and centred on the current estimate.
        free = np.minimum(100 * self.scale**2 + 100 * variance[mesh.first], 1e8 * variance[mesh.first])
        process[mesh.first] = np.where(np.isnan(self.pinned[mesh.samples.first]), free, 0.0)
        excess = mesh.scatter(self.noise.excess, 0.0)
        if not self.noise.memory.any():
            return process[:, :, None] * eye, np.where(self.seen, variance + excess, np.inf)
        # The filter's states become (x + noise, noise).
        fresh = variance.copy()
        fresh[1:] -= self._decay**2 * variance[:-1]
        blocks = np.tile(fresh[:, :, None] * eye, (1, 2, 2))
        blocks[:, : len(eye), : len(eye)] += process[:, :, None] * eye
        return blocks, np.where(self.seen, _WHITE_SHARE * variance + excess, np.inf)

    def beyond_limits(self, x: Array) -> tuple[Array, Array]:
        """How many noise deviations the nodes `x` lie beyond each censored value's limit, and that signed deviation."""
        samples = self.mesh.samples
        side = np.where(samples.flags[samples.censored] == Flag.FLOOR, 1, -1)
        deviation = side * np.sqrt(self.noise.variance[samples.censored])
        return (samples.limits[samples.censored] - x[self.censored]) / deviation, deviation

    def residual(self, x: Array) -> tuple[Array, Array, float]:
        """The working residuals at the nodes `x` and their variances, (nodes, dim), and a correction of the deviance.

        A censored value acts as the Gaussian one that has its deviance and the same slope.
        """
        residual, variance = self.mesh.y - x, self._covariances[1]
        if not len(self.censored[0]):
            return residual, variance, 0.0
        z, deviation = self.beyond_limits(x)
        root, slope = censoring.signed_root(z)
        working, variance = deviation / slope, variance.copy()
        residual[self.censored] = -root * working
        variance[self.censored] += working**2 - deviation**2
        return residual, variance, self.censored_rows - float(np.log(working**2).sum())

    def filter(self, transition: Array, variance: Array) -> Filter:
        if self.noise.memory.any():
            decay = self._decay[:, :, None] * np.eye(len(self.scale))
            transition = np.block([[transition, decay - transition], [np.zeros_like(decay), decay]])
        return Filter(transition, self._covariances[0], variance, self.mesh.first)

    def with_noise(self, noise: Noise) -> "Problem":
        """The problem under the `noise` of the measured states. Each hidden state gets a matching variance."""
        samples, variance = self.mesh.samples, noise.variance.copy()
        block = len(self.scale) // self.order
        share = np.mean((variance / self.scale**2)[:, samples.measured])
        for k in np.flatnonzero(~samples.measured):
            variance[:, k] = share * self.scale[k] ** 2 if k < block else variance[:, k - block] / samples.step**2
        return replace(self, noise=replace(noise, variance=variance))

    def on(self, samples: Samples) -> "Problem":
        """The problem with other `samples` at the same times."""
        return replace(self, mesh=Mesh(samples, self.mesh.pieces))

    def pin(self, x: Array) -> Array:
        """The nodes `x` with the known starting values in place."""
        known = self.mesh.scatter(self.pinned, np.nan)
        return np.where(np.isnan(known), x, known)

    def refined(self, field: Field, x: Array, tolerance: float) -> tuple["Problem", Array]:
        """The problem on a mesh where the steps' errors sum to about `tolerance` noise deviations, and `x` on it."""
        mesh = self.mesh
        step = collocation.linearise(field, x, mesh.h, mesh.context)
        error = np.abs(collocation.local_error(field, step, mesh.h)) / np.sqrt(self.node_variance[1:])
        excess = np.bincount(mesh.interval, np.nan_to_num(error.max(axis=1), nan=1e9, posinf=1e9)) / tolerance
        wanted = mesh.pieces * np.clip(excess**0.25, 0.4, 4)
        least = Mesh.even(mesh.samples).pieces
        most = max(min(max(12 * least.sum(), 3000), _MOST_NODES // x.shape[1]), least.sum())
        pieces = np.maximum(np.ceil(np.minimum(wanted * min(1, most / wanted.sum()), 500)).astype(int), least)
        if excess.max() < 2 and pieces.sum() > 0.7 * mesh.pieces.sum():
            return self, x
        finer = Mesh(mesh.samples, pieces)
        return replace(self, mesh=finer), mesh.interpolate(step, finer.position)


class Linearisation:
    """With the nodes eliminated, a step δ in the parameters leaves the whitened residuals b − a @ δ.

    Args:
        free: Whether the parameters may move. If not, `a` has no columns.
        step: The steps to use in place of the field's own.
    """

    def __init__(
        self, problem: Problem, field: Field, x: Array, *, free: bool = True, step: collocation.Step | None = None
    ):
        self.problem, self.field, self.x, self.free = problem, field, x, free
        self.step = step or collocation.linearise(field, x, problem.mesh.h, problem.mesh.context)
        residual, variance, correction = problem.residual(x)
        self._filter = problem.filter(self.step.transition, variance)
        self.spread = self._filter.spread
        self.columns = field.sensitivity(self.step.points, self.step.transfer) if free else np.empty((*x[1:].shape, 0))
        both = np.concatenate([self.columns, self.step.miss[:, :, None]], axis=2)
        both = self._filter.whiten(self._padded(both), residual)
        self.a, self.b = both[:, :-1], -both[:, -1]
        self.rss = float(self.b @ self.b)
        self.log_determinant = 2 * float(np.log(self._filter.spread).sum()) + correction
        if not np.isfinite(self.rss + self.log_determinant + np.vdot(both, both)):
            raise DivergedError

    def counting(self, redundancy: float) -> "Linearisation":
        """The same fit, with this many residuals counted as one."""
        other = copy(self)
        other.problem = replace(self.problem, redundancy=redundancy)
        return other

    def _padded(self, pushes: Array) -> Array:
        return np.concatenate([pushes, np.zeros_like(pushes)], axis=1) if self.problem.noise.memory.any() else pushes

    def whiten(self, columns: Array) -> Array:
        """More columns of the regression (rows, p), from their sensitivities (nodes - 1, dim, p)."""
        return self._filter.whiten(self._padded(columns))

    def whiten_readings(self, change: Array) -> Array:
        """The column of the regression (rows,) for a `change` (samples, dim) in the predicted readings alone."""
        pushes = self._padded(np.zeros((*self.step.miss.shape, 1)))
        return -self._filter.whiten(pushes, self.problem.mesh.scatter(change, 0.0))[:, 0]

    def by_sample(self, rows: Array, fill: float = np.nan) -> Array:
        """One number for each row of the regression, as (samples, dim)."""
        samples = self.problem.mesh.samples
        out = np.full_like(samples.y, fill)
        out[samples.seen | samples.censored] = rows
        return out

    def nodes(self, step: Array) -> Array:
        """The best nodes after a `step` in the parameters."""
        return self.nodes_after(self.columns @ step, self.b - self.a @ step)

    def nodes_after(self, push: Array, left: Array) -> Array:
        """The best nodes when a new field adds `push` (nodes - 1, dim) to the steps and leaves residuals `left`."""
        moves = self._filter.smooth(self._padded(self.step.miss + push), left)[0]
        dim = self.x.shape[1]
        return self.x + moves[:, :dim] - (moves[:, dim:] if moves.shape[1] > dim else 0.0)

    def residuals(self) -> tuple[Array, Array]:
        """Squared residuals that each estimate their sample's noise variance, and their degrees of freedom.

        Both are (samples, dim). The nodes follow the samples, more so the larger the slack; this makes up for it.
        """
        samples, noise = self.problem.mesh.samples, self.problem.noise
        squares, weights = np.zeros_like(samples.y), samples.seen.astype(float)
        if noise.memory.any():
            return np.nan_to_num(samples.y - self.x[self.problem.mesh.at_samples]) ** 2, weights
        _, pull, information = self._filter.smooth(self.step.miss, self.b, leverage=True)
        pull, information = (self.by_sample(rows)[samples.seen] for rows in (pull, np.maximum(information, 1e-300)))
        variance, excess = noise.variance[samples.seen], noise.excess[samples.seen]
        # The error of each value's forecast from all the others, over that error's variance if it is no outlier.
        squares[samples.seen] = variance * (pull / information) ** 2 / np.maximum(1 / information - excess, variance)
        weights[samples.seen] = np.minimum((variance + excess) * information, 1)
        return squares, weights

    def deviance(self, rss: float | None = None) -> float:
        """−2 log likelihood, up to a constant, with the noise's overall size fitted."""
        p = self.problem
        return (
            p.rows * np.log((self.rss if rss is None else rss) / p.rows + p.floor) + self.log_determinant
        ) / p.redundancy

    @property
    def mean_square(self) -> float:
        """The variance of a residual, as it counts: after the floor and the redundancy."""
        p = self.problem
        return (self.rss / max(p.rows - self.a.shape[1], 1) + p.floor) * p.redundancy
