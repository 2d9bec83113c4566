"""A field and its nodes on a problem, linearised as an ordinary regression. It owns every residual."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.estimate.augmented import augmented, padded
from eqdisc.estimate.kalman import Filter
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Step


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
        variance: Of each reading as the filter took it, (nodes, channels).
        converged: False if the optimiser stopped while its next step still promised much.
    """

    converged = True

    def __init__(self, problem: Problem, field: Field, x: Array, *, free: bool = True, step: Step | None = None):
        self.problem, self.field, self.x, self.free, mesh = problem, field, x, free, problem.mesh
        self.step = step or problem.transition.linearise(field, x, mesh)
        self.predicted, reading, moving = x[mesh.at_samples], None, free or bool(field.varying)
        if field.signature.outputs:
            reading = problem.observation.linearised(field, self.points, parameters=moving)
            self.predicted = np.hstack([self.predicted, reading.outputs])
        opening = problem.transition.opening(field, x, mesh, problem.pinned[mesh.samples.first])
        self.columns = problem.transition.sensitivity(field, self.step, mesh) if moving else np.empty((*x[1:].shape, 0))
        system = augmented(problem, field, self.step, reading, self.columns, opening)
        residual, self.variance, correction = problem.working_residuals(self.predicted)
        self._filter = Filter(system.transition, system.process, self.variance, mesh.first, system.rows)
        self._residual = residual
        self.spread, self._size, self._opening = self._filter.spread, system.process.shape[1], None
        self.columns = self.columns if free else self.columns[..., :0]
        if system.opening is not None:
            self._opening = np.zeros((*system.opening.shape, self.columns.shape[2] + 1))
            self._opening[..., -1] = system.opening
            if opening and free:
                self._opening[:, : problem.dim, :-1] = opening.columns
        direct = (
            mesh.scatter(reading.by_parameter, 0.0) if reading and reading.by_parameter is not None and free else None
        )
        both = np.concatenate([self.columns, self.step.miss[:, :, None]], axis=2)
        both = self._filter.whiten(self._padded(both), residual, direct, self._opening)
        self.a, self.b = both[:, :-1], -both[:, -1]
        self.rss = float(self.b @ self.b)
        self.log_determinant = 2 * float(np.log(self.spread).sum()) + correction
        if len(both) != problem.readings or not np.isfinite(self.rss + self.log_determinant + np.vdot(both, both)):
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

    @cached_property
    def points(self) -> Array:
        """The fitted curves at the samples, (samples, width)."""
        return self.problem.samples.points(self.x[self.problem.mesh.at_samples])

    @cached_property
    def gaps(self) -> Array:
        """Each reading less its prediction, (samples, channels); NaN where there is none."""
        return self.problem.samples.y - self.predicted

    @property
    def kept_gaps(self) -> Array:
        """`gaps`, with NaN for the outliers too."""
        return np.where(self.problem.noise.excess > 0, np.nan, self.gaps)

    def release(self) -> None:
        """Free the arrays, after which only the field and the deviance can be read."""
        for name in vars(self).keys() - {"problem", "field", "rss", "log_determinant"}:
            delattr(self, name)

    def counting(self, redundancy: float) -> Self:
        """The same fit, with this many residuals counted as one."""
        other = copy(self)
        other.problem = replace(self.problem, redundancy=redundancy)
        return other

    def _padded(self, pushes: Array) -> Array:
        return padded(pushes, self._size)

    def whiten(self, columns: Array) -> Array:
        """More columns of the regression (rows, p), from their sensitivities (nodes - 1, dim, p)."""
        return self._filter.whiten(self._padded(columns))

    def whiten_readings(self, change: Array) -> Array:
        """The column of the regression (rows,) for a `change` (samples, channels) in the predicted readings alone."""
        pushes = self._padded(np.zeros((*self.step.miss.shape, 1)))
        return -self._filter.whiten(pushes, self.problem.mesh.scatter(change, 0.0))[:, 0]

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
        return self._moves(self.columns @ step, self.b - self.a @ step, step)

    def nodes_after(self, push: Array, left: Array) -> Array:
        """The best nodes when a new field adds `push` (nodes - 1, dim) to the steps and leaves residuals `left`."""
        return self.x + self._moves(push, left, np.zeros(self.a.shape[1]))[0]

    def _moves(self, push: Array, left: Array, step: Array) -> tuple[Array, Array]:
        opening = None if self._opening is None else self._opening @ np.r_[step, 1]
        moves, dim = (
            self._filter.smooth(self._padded(self.step.miss + push), left, opening, self._residual)[0],
            self.x.shape[1],
        )
        effects = moves[self.problem.mesh.first, self._size - len(self.field.varying) :]
        return moves[:, :dim] - (moves[:, dim:] if self.problem.noise.memory.any() else 0.0), effects

    def at(self, field: Any, moves: tuple[Array, Array], share: float = 1.0) -> Estimate:
        """A `field` with this fit's nodes and effects, after a `share` of some `moves`."""
        if field.varying:
            field = field.with_effects(field.effects + share * moves[1])
        return Estimate(self.problem, field, self.x + share * moves[0])

    def effect_errors(self) -> Array:
        """The standard error of each run's effects, (runs, constants that vary)."""
        variances = self._filter.last_covariances().diagonal(axis1=1, axis2=2)
        return np.sqrt(variances[:, self._size - len(self.field.varying) :].clip(0))

    def last_covariance(self) -> Array:
        """Of the states at the end of each trajectory, (trajectories, dim, dim)."""
        return self._filter.last_covariances()[:, : self.problem.dim, : self.problem.dim]

    def leave_one_out(self) -> tuple[Array, Array]:
        """Squared residuals that each estimate their reading's variance, and their degrees of freedom.

        Both are (samples, channels). The nodes follow the readings, more so the larger the slack, so each residual is
        that of a forecast from all the others.
        """
        samples, noise = self.problem.samples, self.problem.noise
        squares, weights = np.zeros_like(samples.y), samples.seen.astype(float)
        if noise.memory.any():
            return np.nan_to_num(self.gaps) ** 2, weights
        _, pull, information = self._filter.smooth(self._padded(self.step.miss), self.b, leverage=True)
        pull, information = (self.by_sample(rows)[samples.seen] for rows in (pull, np.maximum(information, 1e-300)))
        variance, excess = noise.variance[samples.seen], noise.excess[samples.seen]
        stretch = (
            self.variance[self.problem.mesh.at_samples][samples.seen] / (variance + excess)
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
        return max(self.rss / max(p.rows - self.a.shape[1], 1) + p.floor, p.least_scale) * p.redundancy

    @cached_property
    def root(self) -> Array:
        """The triangular factor of [a, b], in which a parameter that the data do not see has a finite variance."""
        norms = np.r_[np.linalg.norm(self.a, axis=0), 1] + 1e-100
        stacked = np.vstack([np.c_[self.a, self.b] / norms, 1e-9 * np.eye(len(norms))])
        return np.asarray(np.linalg.qr(stacked, mode="r")) * norms

    def covariance(self) -> tuple[Array, float]:
        """The parameters' covariance from the normal matrix, and its degrees of freedom."""
        p, norms = self.problem, np.linalg.norm(self.root[:-1, :-1], axis=0)
        inverse = np.linalg.inv(self.root[:-1, :-1] / norms) / norms[:, None]
        spare = max(p.rows - len(norms) - p.free_starts, 1)
        if p.least_scale and p.exact:  # each channel's noise already holds any widening
            return inverse @ inverse.T, float(spare) if (p.noise.dispersion > 1).any() else 1e6
        variance = max(self.rss / spare, 1e-4 * p.floor, p.least_scale) * p.redundancy
        return variance * inverse @ inverse.T, max(spare / p.redundancy, 1.0)
