"""The shooting problem: over the true states x at the nodes and the field's parameters, minimise

Σ |reading − observation(x)|² / variance  +  Σ |x[i+1] − transition(x[i])|² / (slack² · variance).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eqdisc.data.artefacts import Flag
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.estimate.memory import Footprint
from eqdisc.fields.field import Field
from eqdisc.fields.observation import Observation
from eqdisc.fields.transition import Transition
from eqdisc.measurement import censoring
from eqdisc.measurement.noise import PRECISION, Noise
from eqdisc.solve.collocation import on_parabola

_WHITE_SHARE = 1e-3  # of a noise with memory; it keeps the filter well posed
_MOST_NODES = 1_000_000  # times the number of states: refinement stops here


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
        diffusion: The variance that noise in the dynamics adds to each state in unit time, (dim,).
        between_runs: The variance of the logarithm of each constant that varies between runs.
        looseness: Each equation's slack as a multiple of `slack`, where they differ, (dim,).
    """

    mesh: Mesh
    transition: Transition
    observation: Observation
    noise: Noise
    slack: float
    scale: Array
    pinned: Array
    order: int = 1
    redundancy: float = 1.0
    censored_rows: int = 0
    diffusion: Array | None = None
    between_runs: Array | None = None
    looseness: Array | None = None

    @property
    def samples(self) -> Samples:
        return self.mesh.samples

    @property
    def dim(self) -> int:
        return len(self.scale)

    @property
    def exact(self) -> bool:
        """Whether the residuals are taken to be noise alone."""
        return self.redundancy == 1

    @property
    def is_random(self) -> bool:
        """Whether the runs hold randomness besides the noise of their readings."""
        return self.diffusion is not None or self.between_runs is not None

    @cached_property
    def least_scale(self) -> float:
        """The least mean square of the residuals that is believed: 1 if some of the noise is known, else 0."""
        return float(self.samples.counted.any() or np.isfinite(self.samples.errors).any())

    @property
    def process(self) -> Array:
        """The filter's process covariance from the slack and the free starts, (nodes, size, size)."""
        return self._covariances[0]

    @property
    def rules(self) -> tuple[str, ...]:
        """What each input does between samples."""
        return self.samples.inputs.rules

    @cached_property
    def seen(self) -> Array:
        """The values that have a row in the regression, (nodes, dim)."""
        return self.mesh.scatter(self.samples.seen | self.samples.censored, False)

    @cached_property
    def readings(self) -> int:
        return int(self.seen.sum())

    @cached_property
    def rows(self) -> int:
        """How many residuals there are to estimate the noise from."""
        return int(self.samples.seen.sum()) + self.censored_rows

    @property
    def length(self) -> float:
        """The mean number of readings of a measured channel."""
        return self.rows / self.samples.measured.sum()

    @property
    def free_starts(self) -> int:
        """How many starting values are fitted."""
        return int(np.isnan(self.pinned[self.samples.first]).sum())

    @cached_property
    def channel_scale(self) -> Array:
        """`scale`, and then how much each output varies, (channels,)."""
        return np.r_[self.scale, self.samples.scale[self.dim :]]

    @cached_property
    def floor(self) -> float:
        """The least mean square that whitened residuals are credited with."""
        samples = self.samples
        return float(np.mean(((PRECISION * self.channel_scale) ** 2 / self.noise.variance)[samples.seen]))

    @cached_property
    def node_variance(self) -> Array:
        """The noise variance at every node, (nodes, dim)."""
        return self.noise.variance[np.ceil(self.mesh.position - 1e-9).astype(int)]

    @cached_property
    def decay(self) -> Array:
        """How much of the noise survives each step, (nodes - 1, dim)."""
        kept = self.noise.memory ** self.mesh.spans[:, None] * (self.noise.memory > 0)
        return kept * np.sqrt(self.node_variance[1:] / self.node_variance[:-1]) * ~self.mesh.first[1:, None]

    @cached_property
    def _covariances(self) -> tuple[Array, Array]:
        """The filter's process covariance and measurement variance."""
        mesh, variance, eye = self.mesh, self.node_variance[:, : self.dim], np.eye(self.dim)
        slack = self.slack**self.order * np.where(np.arange(len(eye)) < len(eye) - len(eye) // self.order, 0.01, 1)
        if self.order == 1:
            # A field can magnify a hidden state, and its slack with it. So that slack goes first.
            slack = slack * np.where(mesh.samples.measured[: self.dim], 1.0, np.clip(self.slack / 0.3, 0.03, 1) ** 2)
        slack = slack if self.looseness is None else slack * self.looseness
        process = slack**2 * variance * np.r_[0, mesh.spans][:, None]
        # A start is free: its prior is wide, and centred on the current estimate.
        free = np.minimum(100 * self.scale**2 + 100 * variance[mesh.first], 1e8 * variance[mesh.first])
        process[mesh.first] = np.where(np.isnan(self.pinned[mesh.samples.first]), free, 0.0)
        excess = mesh.scatter(self.noise.excess, 0.0)
        if not self.noise.memory.any():
            return process[:, :, None] * eye, np.where(self.seen, self.node_variance + excess, np.inf)
        # The filter's states become (x + noise, noise).
        fresh = variance.copy()
        fresh[1:] -= self.decay**2 * variance[:-1]
        blocks = np.tile(fresh[:, :, None] * eye, (1, 2, 2))
        blocks[:, : len(eye), : len(eye)] += process[:, :, None] * eye
        return blocks, np.where(self.seen, _WHITE_SHARE * variance + excess, np.inf)

    def footprint(self, field: Field) -> Footprint:
        return Footprint(self.dim, len(field.parameters), field.signature.width, pieces=self.transition.has_pieces)

    def beyond_limits(self, predicted: Array) -> tuple[Array, Array]:
        """How many noise deviations beyond its limit each censored reading is `predicted`, and that deviation."""
        censored = self.samples.censored
        sides = np.where(self.samples.flags[censored] == Flag.FLOOR, 1, -1)
        z, deviation = (part[censored] for part in self.noise.standardised(self.samples.limits, predicted))
        return sides * z, sides * deviation

    def working_residuals(self, predicted: Array) -> tuple[Array, Array, float]:
        """The filter's residuals and their variances, (nodes, channels), and a correction of the deviance.

        A reading that is not Gaussian acts as the Gaussian one that has its deviance and the same slope.
        """
        residual, variance, correction = self.samples.y - predicted, self._covariances[1], 0.0
        if self.noise.family.any():
            i, k = np.nonzero((self.samples.seen | self.samples.censored) & (self.noise.family > 0))
            z, deviation = (
                part[i, k] for part in self.noise.standardised(np.fmax(self.samples.y, self.samples.limits), predicted)
            )
            residual[i, k], variance = z * deviation, variance.copy()
            variance[self.mesh.at_samples[i], k] = deviation**2 * (
                1 + self.noise.excess[i, k] / self.noise.variance[i, k]
            )
            correction = float(np.nansum(self.noise.log_scale(self.samples.y)[i, k] - np.log(deviation**2)))
        if self.samples.is_censored:
            z, deviation = self.beyond_limits(predicted)
            root, slope = censoring.signed_root(z)
            working, (i, k), variance = deviation / slope, np.nonzero(self.samples.censored), variance.copy()
            residual[i, k] = -root * working
            variance[self.mesh.at_samples[i], k] += working**2 - deviation**2
            correction += self.censored_rows - float(np.log(working**2).sum())
        return self.mesh.scatter(residual, 0.0), variance, correction

    def with_noise(self, noise: Noise) -> Problem:
        """The problem under the `noise` of the measured states. Each hidden state gets a matching variance."""
        samples, variance = self.samples, noise.variance.copy()
        block = len(self.scale) // self.order
        share = np.mean((variance / self.channel_scale**2)[:, samples.measured])
        for k in np.flatnonzero(~samples.measured):
            variance[:, k] = share * self.scale[k] ** 2 if k < block else variance[:, k - block] / samples.step**2
        return replace(self, noise=replace(noise, variance=variance))

    def on(self, samples: Samples) -> Problem:
        """The problem with other `samples` at the same times."""
        return replace(self, mesh=Mesh(samples, self.mesh.pieces))

    def pin(self, x: Array) -> Array:
        """The nodes `x` with the known starting values in place."""
        known = self.mesh.scatter(self.pinned, np.nan)
        return np.where(np.isnan(known), x, known)

    def refined(self, field: Field, x: Array, tolerance: float) -> tuple[Problem, Array]:
        """The problem on a mesh where the steps' errors sum to about `tolerance` noise deviations, and `x` on it."""
        if not self.transition.divisible:
            return self, x
        mesh, least = self.mesh, Mesh.even_pieces(self.samples)
        room = min(_MOST_NODES // self.dim, self.footprint(field).most_nodes // 2)
        if len(mesh) == least.sum() + 1 >= room:
            return self, x
        step = self.transition.linearise(field, x, mesh)
        error = np.abs(self.transition.local_error(field, step, mesh)) / np.sqrt(self.node_variance[1:, : self.dim])
        excess = np.bincount(mesh.interval, np.nan_to_num(error.max(axis=1), nan=1e9, posinf=1e9)) / tolerance
        wanted = mesh.pieces * np.clip(excess**0.25, 0.4, 4)
        most = max(min(max(12 * least.sum(), 3000), room), least.sum())
        pieces = np.maximum(np.ceil(np.minimum(wanted * min(1, most / wanted.sum()), 500)).astype(int), least)
        if excess.max() < 2 and pieces.sum() > 0.7 * mesh.pieces.sum():
            return self, x
        finer = Mesh(mesh.samples, pieces)
        node = np.interp(finer.position, mesh.position, np.arange(len(mesh)))
        i = np.minimum(node.astype(int), len(mesh) - 2)
        nodes = on_parabola(step.points[i, :, : self.dim], (node - i)[:, None])
        nodes[finer.at_samples] = x[mesh.at_samples]
        return replace(self, mesh=finer), nodes


class Estimate(NamedTuple):
    """A field with its nodes, before any linearisation."""

    problem: Problem
    field: Field
    x: Array

    def points(self, most: int) -> Array:
        """At most about `most` points (n, width), spread over the fitted curves and with their extremes."""
        samples, x = self.problem.samples, self.x[self.problem.mesh.at_samples]
        rows = np.linspace(0, len(samples) - 1, min(len(samples), most)).astype(int)
        rows = np.union1d(rows, [x.argmin(axis=0), x.argmax(axis=0)])
        return samples.points(x[rows], rows)
