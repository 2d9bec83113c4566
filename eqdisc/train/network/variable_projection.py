"""A network fitted to the weak form by variable projection: the output layer is solved for, the hidden one stepped.

Every output has the same rows, so the normal equations factor, and their cost hardly grows with the number of outputs.
"""

from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsyrk

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.descent import Damping, Descent, descend
from eqdisc.estimate.normal_equations import adapted_precision, overfitting, root, solve
from eqdisc.fields.activations import ACTIVATIONS
from eqdisc.fields.network import NetworkField
from eqdisc.train.weak_form import Moments

MOST_HIDDEN_WEIGHTS = 6000  # for which the normal equations are formed
PATIENCE = 3
_MARQUARDT = Damping(least=1e-9, most=1e9, rise=5, fall=4)


class Regression:
    """An `Iterate`: a network's hidden layer, with the output layer that suits it best.

    Args:
        precision: Of each group of weights.
        variance: Of each output's rows.

    Attributes:
        cost: −2 log posterior, up to a constant.
        best: The iterate of lowest `score` on the way here.
    """

    def __init__(self, moments: Moments, field: NetworkField, precision: Array, variance: Array):
        self.moments, self.precision, self.variance, self.best, self._slow = moments, precision, variance, self, 0
        self._xi = field.standardised(moments.z)
        hidden, self._slope = ACTIVATIONS[field.activation](self._xi @ field.inner, True)
        self._features, self._prior = moments.of_values(np.c_[hidden, self._xi]), precision[field.prior().groups]
        self._inner_prior, outer_prior = field.split(self._prior)
        gram = self._features.T @ self._features
        self._roots = np.array([root(gram / v, prior) for v, prior in zip(variance, outer_prior, strict=True)])
        pull = (moments.target / variance).T @ self._features
        outer = (self._roots.transpose(0, 2, 1) @ (self._roots @ pull[..., None]))[..., 0]
        self.field, self._residual = field.with_layers(field.inner, outer), moments.target - self._features @ outer.T
        self.squares = (self._residual**2).sum(axis=0)
        self.cost = self.squares @ (1 / variance) + self._prior @ self.field.parameters**2

    @cached_property
    def _normal_equations(self) -> tuple[Array, Array]:
        """For the hidden layer, with the output layer eliminated. Only the matrix's lower triangle is filled."""
        field, moments, shape = self.field, self.moments, self.moments.points.shape[:2]
        weighted = moments.weights[:, :, None] * self._xi.reshape(*shape, -1).transpose(0, 2, 1)[:, None]
        columns = weighted.reshape(shape[0], -1, shape[1]) @ self._slope.reshape(*shape, -1)
        columns = columns.reshape(len(self._features), -1)
        outer = np.tile(field.outer[:, : field.width], len(field.inner))
        scaled = outer / self.variance[:, None]
        # What the output layer absorbs differs only by each output's prior. The busiest output stands for all.
        k = (outer * scaled).sum(axis=1).argmax()
        absorbed = self._roots[k] @ (self._features.T @ columns)
        hessian = dsyrk(1.0, columns.T, lower=True)
        hessian = dsyrk(-1 / self.variance[k], absorbed.T, 1.0, hessian, lower=True, overwrite_c=True)
        hessian *= (outer.T @ scaled).T
        return hessian, ((self._residual.T @ columns) * scaled).sum(axis=0) - (self._inner_prior * field.inner).ravel()

    @cached_property
    def used(self) -> Array:
        """For each parameter, how far the data and not the prior determine it, from 0 to 1."""
        inner = root(self._normal_equations[0], self._inner_prior.ravel())
        variances = [np.einsum("...ij,...ij->...j", r, r).ravel() for r in (inner, self._roots)]
        return 1 - self._prior * np.concatenate(variances)

    @cached_property
    def score(self) -> float:
        """An estimate of −2 log likelihood on new data, up to a constant."""
        rows = self.moments.rows
        return rows * np.log(self.squares + 1e-300).sum() + overfitting(self.used.sum(), rows * len(self.squares))

    def maximised(self, steps: int, damping: float) -> Descent[Regression]:
        return descend(self, _MARQUARDT, steps=steps, damping=damping)

    @property
    def is_final(self) -> bool:
        return self._slow == PATIENCE

    def trial(self, damping: float) -> Regression | None:
        """After one Levenberg-Marquardt step, and with the precisions and variances that then suit."""
        field, moments, (hessian, pull), used = self.field, self.moments, self._normal_equations, self.used
        step = solve(hessian, self._inner_prior.ravel() + damping, pull).reshape(field.inner.shape)
        moved = Regression(moments, field.with_layers(field.inner + step, field.outer), self.precision, self.variance)
        if not moved.cost < self.cost:
            return None
        variance = moved.squares / max(moments.rows - used.sum() / len(self.squares), 1)
        precision = adapted_precision(moved.field.prior(), moved.field.parameters, self.precision, used, 1.0)
        other, lead = Regression(moments, moved.field, precision, variance + 1e-3 * moments.noise), self.best.score
        del self._normal_equations  # the one large array
        other._slow = 0 if other.score < lead - 1 - thresholds.SLOW_GAIN * other.used.sum() else self._slow + 1
        other.best = other if other.score < lead else self.best
        return other
