"""A field and its nodes on a problem, linearised as an ordinary regression. It owns every residual."""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.estimate.augmented import padded
from eqdisc.estimate.linearisation import Holder
from eqdisc.estimate.normal_equations import gram_matrix, triangular_factor
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Step

BUSY = 1000  # nodes times states, from which a fit spends most of its time in kernels


class DivergedError(FitError):
    """The field cannot be linearised here: it is not finite, or its steps are wild."""

    def __init__(self, message: str = "The model is not finite on the data. Try a simpler one, or give bounds."):
        super().__init__(message)


class Fit:
    """With the nodes eliminated, a step δ in the parameters leaves the whitened residuals b − a @ δ.

    Args:
        free: Whether the parameters may move. If not, `a` has no columns.
        step: The steps to use in place of the transition's own.

    Attributes:
        predicted: Each channel at each sample, without its noise, (samples, channels).
        size: The number of columns of `a`.
        gram: The Gram matrix of [a, b].
        converged: False if the optimiser stopped while its next step still promised much.
    """

    converged = True

    def __init__(self, problem: Problem, field: Field, x: Array, *, free: bool = True, step: Step | None = None):
        self.problem, self.field, self.x, self.free = problem, field, x, free
        self._holder = Holder(self.estimate, free, step)
        linear = self._holder.get()
        self.predicted, self.b, self.size = linear.predicted, -linear.whitened[:, -1], linear.columns.shape[2]
        gram = gram_matrix(linear.whitened)
        gram[-1, :-1] = gram[:-1, -1] = -gram[-1, :-1]
        self.gram, self.rss = gram, float(gram[-1, -1])
        self.log_determinant = 2 * float(np.log(linear.filter.spread).sum()) + linear.correction
        if len(self.b) != problem.readings or not math.isfinite(self.log_determinant + gram.trace()):
            raise DivergedError

    @classmethod
    def if_finite(
        cls, problem: Problem, field: Field, x: Array, *, free: bool = True, step: Step | None = None
    ) -> Self | None:
        try:
            return cls(problem, field, x, free=free, step=step)
        except DivergedError:
            return None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.problem, self.field, self.x)

    @property
    def is_large(self) -> bool:
        return self._holder.is_large

    @property
    def suits_threads(self) -> bool:
        """Whether fits like this one gain from running side by side. Those that are large share out their own work."""
        return self.field.thread_safe and self.x.size >= BUSY and not self.is_large

    @property
    def step(self) -> Step:
        return self._holder.get().step

    @property
    def columns(self) -> Array:
        """The steps' derivatives by the parameters, (nodes - 1, dim, parameters)."""
        return self._holder.get().columns

    @property
    def a(self) -> Array:
        return self._holder.get().whitened[:, :-1]

    @property
    def spread(self) -> Array:
        """The standard deviation of each innovation, (readings,)."""
        return self._holder.get().filter.spread

    @cached_property
    def points(self) -> Array:
        """The fitted curves at the samples, (samples, width)."""
        return self.problem.samples.points(self.problem.mesh.gather(self.x))

    @property
    def gaps(self) -> Array:
        """Each reading less its prediction, (samples, channels); NaN where there is none."""
        return self.problem.samples.y - self.predicted

    @property
    def kept_gaps(self) -> Array:
        """`gaps`, with NaN for the outliers too."""
        return np.where(self.problem.noise.excess > 0, np.nan, self.gaps)

    def release(self) -> None:
        """Free the arrays, after which only the field and the deviance can be read."""
        for name in vars(self).keys() - {"problem", "field", "rss", "log_determinant", "size"}:
            delattr(self, name)

    def counting(self, redundancy: float) -> Self:
        """The same fit, with this many residuals counted as one."""
        other = copy(self)
        other.problem = replace(self.problem, redundancy=redundancy)
        return other

    def whiten(self, columns: Array) -> Array:
        """More columns of the regression (rows, p), from their sensitivities (nodes - 1, dim, p)."""
        return self._holder.get().filter.whiten(columns)

    def whiten_shifts(self, shifts: Array) -> Array:
        """A column of the regression for each state, if only its predictions rise by `shifts` (samples, dim)."""
        return self._holder.get().filter.whiten_shifts(self.problem.mesh.scatter(shifts, 0.0))

    def by_sample(self, rows: Array) -> Array:
        """One number for each row of the regression, as (samples, channels); NaN where there is no reading."""
        samples = self.problem.samples
        out = np.full_like(samples.y, np.nan)
        out[samples.seen | samples.censored] = rows
        return out

    def nodes(self, step: Array) -> Array:
        """The best nodes after a `step` in the parameters."""
        return self.x + self.moves(step)[0]

    def moves(self, step: Array) -> tuple[Array, Array]:
        """How far that step moves the best nodes, and each run's effects."""
        push = self.columns.reshape(self.x[1:].size, -1) @ step if self.size else np.zeros(self.x[1:].size)
        return self._moves(push.reshape(self.x[1:].shape), self.b - self.a @ step, step)

    def nodes_after(self, push: Array, left: Array) -> Array:
        """The best nodes when a new field adds `push` (nodes - 1, dim) to the steps and leaves residuals `left`."""
        return self.x + self._moves(push, left, np.zeros(self.size))[0]

    def _moves(self, push: Array, left: Array, step: Array) -> tuple[Array, Array]:
        moves, dim = self._holder.get().moves(push, left, step), self.x.shape[1]
        effects = moves[self.problem.mesh.first, moves.shape[1] - len(self.field.varying) :]
        return moves[:, :dim] - moves[:, dim:] if self.problem.noise.memory.any() else moves[:, :dim], effects

    def at(self, field: Any, moves: tuple[Array, Array], share: float = 1.0) -> Estimate:
        """A `field` with this fit's nodes and effects, after a `share` of some `moves`."""
        if field.varying:
            field = field.with_effects(field.effects + share * moves[1])
        return Estimate(self.problem, field, self.x + share * moves[0])

    def effect_errors(self) -> Array:
        """The standard error of each run's effects, (runs, constants that vary)."""
        variances = self._holder.get().filter.last_covariances().diagonal(axis1=1, axis2=2)
        return np.sqrt(variances[:, variances.shape[1] - len(self.field.varying) :].clip(0))

    def last_covariance(self) -> Array:
        """Of the states at the end of each trajectory, (trajectories, dim, dim)."""
        return self._holder.get().filter.last_covariances()[:, : self.problem.dim, : self.problem.dim]

    def leave_one_out(self) -> tuple[Array, Array]:
        """Squared residuals that each estimate their reading's variance, and their degrees of freedom.

        Both are (samples, channels). The nodes follow the readings, more so the larger the slack, so each residual is
        that of a forecast from all the others.
        """
        samples, noise = self.problem.samples, self.problem.noise
        squares, weights = np.zeros_like(samples.y), samples.seen.astype(float)
        if noise.memory.any():
            return np.nan_to_num(self.gaps) ** 2, weights
        linear = self._holder.get()
        _, pull, information = linear.filter.smooth(padded(self.step.miss, linear.size), self.b, leverage=True)
        pull, information = (self.by_sample(rows)[samples.seen] for rows in (pull, np.maximum(information, 1e-300)))
        variance, excess = noise.variance[samples.seen], noise.excess[samples.seen]
        stretch = (
            linear.variance[self.problem.mesh.at_samples][samples.seen] / (variance + excess)
            if noise.family.any()
            else 1.0
        )
        pull, information = pull * stretch**0.5, information * stretch
        squares[samples.seen] = variance * (pull / information) ** 2 / np.maximum(1 / information - excess, variance)
        weights[samples.seen] = np.minimum((variance + excess) * information, 1)
        return squares, weights

    def deviance(self, rss: float | None = None) -> float:
        """−2 log likelihood, up to a constant, with the noise's overall size fitted unless it is known."""
        p, rss = self.problem, self.rss if rss is None else rss
        misfit = rss - p.rows if rss < p.least_scale * p.rows else p.rows * np.log(rss / p.rows + p.floor)
        return (misfit + self.log_determinant) / p.redundancy

    @property
    def mean_square(self) -> float:
        """The variance of a residual, as it counts: after the floor and the redundancy."""
        p = self.problem
        return max(self.rss / max(p.rows - self.size, 1) + p.floor, p.least_scale) * p.redundancy

    @cached_property
    def root(self) -> Array:
        """The triangular factor of [a, b], in which a parameter that the data do not see has a finite variance."""
        norms = np.append(np.sqrt(self.gram.diagonal()[:-1]), 1) + 1e-100
        return triangular_factor(self.gram, 1e-9 * norms, lambda: np.column_stack([self.a, self.b]))

    def covariance(self) -> tuple[Array, float]:
        """The parameters' covariance from the normal matrix, and its degrees of freedom."""
        p, norms = self.problem, np.linalg.norm(self.root[:-1, :-1], axis=0)
        inverse = np.linalg.inv(self.root[:-1, :-1] / norms) / norms[:, None]
        spare = max(p.rows - len(norms) - p.free_starts, 1)
        if p.least_scale and p.exact:  # each channel's noise already holds any widening
            return inverse @ inverse.T, float(spare) if (p.noise.dispersion > 1).any() else 1e6
        variance = max(self.rss / spare, 1e-4 * p.floor, p.least_scale) * p.redundancy
        return variance * inverse @ inverse.T, max(spare / p.redundancy, 1.0)
