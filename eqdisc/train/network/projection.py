"""A network fitted to the weak form by variable projection: the output layer is solved for, the hidden one stepped.

Every output has the same rows, so the normal equations factor, and their cost hardly grows with the number of outputs.
"""

from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsyrk

from eqdisc.data.trajectories import Array
from eqdisc.fields.network_field import NetworkField
from eqdisc.fields.network_units import ACTIVATIONS
from eqdisc.train.network.prior import groups, next_precision, overfitting, root, solve
from eqdisc.train.network.weak import Moments

MOST_HIDDEN_WEIGHTS = 6000  # for which the normal equations are formed
_PATIENCE = 3


class Regression:
    """A network's hidden layer, with the output layer that suits it best.

    Args:
        precision: Of each group of weights.
        variance: Of each output's rows.

    Attributes:
        cost: −2 log posterior, up to a constant.
    """

    def __init__(self, moments: Moments, field: NetworkField, precision: Array, variance: Array, damping: float):
        self.moments, self.precision, self.variance, self.damping = moments, precision, variance, damping
        self._xi = field.standardised(moments.z)
        hidden, self._slope = ACTIVATIONS[field.activation](self._xi @ field.inner, True)
        self._features, self._prior = moments.of_values(np.c_[hidden, self._xi]), precision[groups(field)]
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

    def stepped(self, bend: float) -> "Regression":
        """After one Levenberg-Marquardt step, and with the precisions and variances that then suit."""
        field, damping, (hessian, pull), best = self.field, self.damping, self._normal_equations, self
        for _ in range(8):
            step = solve(hessian, self._inner_prior.ravel() + damping, pull).reshape(field.inner.shape)
            trial = Regression(
                self.moments, field.with_layers(field.inner + step, field.outer), self.precision, self.variance, damping
            )
            if trial.cost < self.cost:
                best = trial
                break
            damping *= 5
        variance = best.squares / max(self.moments.rows - self.used.sum() / len(self.squares), 1)
        precision = next_precision(best.field, self.precision, self.used, bend=bend, pace=1.0)
        del self._normal_equations  # the one large array
        return Regression(self.moments, best.field, precision, variance + 1e-3 * self.moments.noise, damping / 4)


def converge(regression: Regression, steps: int, bend: float) -> tuple[Regression, bool]:
    """The best of up to `steps` steps, and whether they had stopped gaining."""
    best, slow = regression, 0
    for _ in range(steps):
        lead, regression = best.score, regression.stepped(bend)
        slow = 0 if regression.score < lead - 1 - 0.05 * regression.used.sum() else slow + 1
        best = regression if regression.score < lead else best
        if slow == _PATIENCE:
            return best, True
    return best, False
