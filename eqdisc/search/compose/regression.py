"""One equation of the linearised shooting problem, reduced to a small regression on its rate at a few hundred points.

A law's difference from the present rate is taken as constant around each point. That errs only in proportion to the
difference, so it fades as the fit improves.
"""

from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.estimate.descent import Damping, descend
from eqdisc.estimate.fit import Fit
from eqdisc.expressions.program import Program
from eqdisc.expressions.tree import Expr
from eqdisc.search.compose.law import Law
from eqdisc.search.elimination import drops

_POINTS, _ROWS = 300, 110
_DAMPING = Damping(least=1e-9, most=10, rise=30, fall=10)
_PLAUSIBLE = 3 * thresholds.LARGE_WEIGHT  # times the usual rate: larger terms than this are shrunk


class Cells(NamedTuple):
    """`points` spread over the fitted curves, and the `nearest` to each reading of the field, (steps, stages)."""

    points: Array
    nearest: Array

    @classmethod
    def of(cls, fit: Fit, columns: int) -> Self:
        """By farthest-point sampling in the first `columns`. Ranks count too, since rates often bend near zero."""
        z = fit.step.points.reshape(-1, fit.step.points.shape[2])
        x = z[:, :columns]
        x = np.c_[(x - x.min(axis=0)) / (np.ptp(x, axis=0) + 1e-300), 0.5 * x.argsort(axis=0).argsort(axis=0) / len(x)]
        real, squares = np.repeat(~fit.problem.mesh.first[1:], fit.step.points.shape[1]), (x**2).sum(axis=1)
        distance, nearest, chosen = np.where(real, np.inf, -1.0), np.zeros(len(x), dtype=int), list[int]()
        while len(chosen) < _POINTS and distance[i := int(distance.argmax())] > 1e-10:
            closer = (own := squares - 2 * (x @ x[i]) + squares[i]) < distance
            distance[closer], nearest[closer] = own[closer], len(chosen)
            chosen.append(i)
        return cls(z[chosen], nearest.reshape(fit.step.points.shape[:2]))


class Regression:
    """target ≈ matrix @ rate(points), in units of the noise.

    Args:
        rate: The part of equation k that is open to change, at the points.
        others: The parameters of the rest of the field, which may move too.
        typical: Functions at the points, (points, many). Only the directions in which those differ are kept.

    Attributes:
        rest: The squared residuals that no law changes.
    """

    def __init__(self, fit: Fit, cells: Cells, k: int, rate: Array, others: Array, typical: Array):
        self.points, self.names, self.problem = cells.points, fit.field.signature.variables, fit.problem
        transfer, deviation = fit.step.transfer, np.sqrt(fit.mean_square)
        pushes = np.zeros((len(transfer), transfer.shape[2], len(self.points)))
        for stage, nearest in enumerate(cells.nearest.T):
            pushes[np.arange(len(pushes)), :, nearest] += transfer[:, stage, :, k]
        a, b = fit.whiten(pushes), fit.b
        basis = np.linalg.qr(fit.a[:, others])[0]
        shared, b = basis.T @ a, (b - basis @ (basis.T @ b)) / deviation
        sizes, axes = np.linalg.eigh((a.T @ a - shared.T @ shared) / deviation**2)
        kept = sizes > 1e-13 * sizes[-1]
        root, axes = np.sqrt(sizes[kept]), axes[:, kept]
        matrix, left = root[:, None] * axes.T, (b @ a) @ axes / root / deviation
        columns = matrix @ typical
        columns /= np.linalg.norm(columns, axis=0) + 1e-300
        span = np.linalg.eigh(columns @ columns.T)[1][:, -_ROWS:]
        self.matrix, left = span.T @ matrix, span.T @ left
        self.target, self.rest = left + self.matrix @ rate, max(float(b @ b - left @ left), 0.0)
        self.floor = fit.problem.floor * fit.problem.rows / deviation**2
        self.largest = (
            _PLAUSIBLE * np.sqrt(np.mean(rate**2) + np.mean(fit.field.rates(self.points)[:, k] ** 2)) + 1e-300
        )

    def deviance(self, rss: Array | float) -> Array:
        return self.problem.rows / self.problem.redundancy * np.log(self.rest + self.floor + rss)

    def started(self, law: Law) -> Solution:
        program = Program(law.terms, self.names, {name: (j, False) for j, name in enumerate(law.constants)})
        limits = (
            np.array([(c.low, c.high, c.stride, c.relative, x) for c, x in law.constants.values()]).reshape(-1, 5).T
        )
        return Solution(self, law, program, limits[:4], limits[4])


class Solution:
    """A law at some values of its constants, with the best weights: an iterate of variable projection.

    Attributes:
        values: The terms at the points, and `a` their columns in the regression.
        tangents: The columns for a stride in each constant.
        promised: The `rss` after one more step, by the linear model. Both are infinite if the law is not finite.
    """

    def __init__(self, regression: Regression, law: Law, program: Program, limits: Array, constants: Array):
        self._regression, self._law, self._program, self._limits, self.constants = (
            regression,
            law,
            program,
            limits,
            constants,
        )
        self.values, _, _, tangents = program.run(
            regression.points, constants, np.eye(len(law.terms)), values=True, tangents=len(constants)
        )
        self.rss = self.promised = np.inf
        self.a = regression.matrix @ self.values
        ridge = np.einsum("ij,ij->j", self.values, self.values) / len(self.values) / regression.largest**2
        gram = self.a.T @ self.a * (1 + 1e-13 * np.eye(len(ridge))) + np.diag(ridge)
        if not (np.isfinite(gram.sum()) and ridge.all()):
            return
        norms = np.sqrt(gram.diagonal())
        inverse = np.linalg.inv(gram / norms / norms[:, None]) / norms / norms[:, None]
        self.weights = inverse @ (regression.target @ self.a)
        self.residual = regression.target - self.a @ self.weights
        rss = float(self.residual @ self.residual + ridge @ self.weights**2)
        self.tangents, gain = self.a[:, :0], 0.0
        if len(constants):
            self._strides = np.where(limits[3], np.abs(constants), np.maximum(limits[2], 0.7 * np.abs(constants)))
            self.tangents = regression.matrix @ (self.weights @ tangents) * self._strides
            beyond = self.tangents - self.a @ (inverse @ (self.a.T @ self.tangents))
            self._curvature, self._slope = beyond.T @ beyond, self.residual @ self.tangents
            if not np.isfinite(self._curvature.sum()):
                return
            step = self._step(1e-9)
            gain = float(2 * step @ self._slope - step @ self._curvature @ step)
        self.rss, self.promised = rss, max(rss - gain, 0.0)

    def _step(self, damping: float) -> Array:
        """The Levenberg-Marquardt step, damped further until no constant moves by much more than a stride."""
        sizes, axes, along = self._spectrum
        least = np.max(np.abs(along) - sizes)
        return axes @ (along / (sizes + max(damping * sizes[-1], least, 0.1)))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        sizes, axes = np.linalg.eigh(self._curvature)
        return sizes.clip(0), axes, self._slope @ axes

    @property
    def is_final(self) -> bool:
        return not self.rss - self.promised > 0.003 * self.rss

    def trial(self, damping: float) -> Solution | None:
        step, old, (low, high, _, relative) = self._step(damping), self.constants, self._limits
        moved = np.where(relative, old * np.exp(step * np.sign(old)), old + step * self._strides).clip(low, high)
        other = Solution(self._regression, self._law, self._program, self._limits, moved)
        return other if other.rss < self.rss else None

    @property
    def terms(self) -> tuple[Expr, ...]:
        return self._law.terms

    def spare(self, factor: float) -> list[int]:
        """The terms that can go, one after the other, while each raises the `rss` by less than a `factor`."""
        a = np.hstack([self.a, self.tangents])
        norms, count = np.linalg.norm(a, axis=0) + 1e-300, len(self.terms)
        # A constant may move by about a stride to make up for a term.
        inverse = np.linalg.inv(
            (a / norms).T @ (a / norms) + np.diag(np.r_[np.full(count, 1e-12), 1 / norms[count:] ** 2 + 1e-12])
        )
        rss, spare = self.rss, list[int]()
        for drop in islice(
            drops(self.weights * norms[:count], inverse[:count, :count], np.zeros(count)), max(count - 1, 0)
        ):
            if not drop.loss < (factor - 1) * rss:
                break
            rss, spare = rss + drop.loss, [*spare, drop.place]
        return spare

    def refined(self, steps: int) -> Solution:
        return descend(self, _DAMPING, steps=steps, damping=1e-6, count_failures=True).last

    @cached_property
    def law(self) -> Law:
        pairs = zip(self._law.constants.items(), self.constants.tolist(), strict=True)
        return Law(self._law.terms, {name: (c, value) for (name, (c, _)), value in pairs})
