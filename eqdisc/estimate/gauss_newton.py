"""Gauss-Newton steps for a field without a prior. Damping shortens the step, and the nodes move with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dposv

from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.normal_equations import gram_matrix
from eqdisc.fields.field import Field


def least_squares(gram: Array, limits: tuple[Array, Array] | None = None, ridge: Array | None = None) -> Array:
    """The step that minimises |b − a @ step|. What passes its `limits` stops there; the rest is solved again.

    Args:
        gram: The Gram matrix of [a, b].
        ridge: Weights of the step's own squares, which are added to those.
    """
    gram, pull = gram[:-1, :-1] if ridge is None else gram[:-1, :-1] + np.diag(ridge), gram[-1, :-1]
    norms = np.sqrt(gram.diagonal()) + 1e-150
    gram, step = gram / norms / norms[:, None], np.zeros(len(pull))
    gram.flat[:: len(pull) + 1] += 1e-13
    if limits is None:
        _, solution, failed = dposv(gram, pull / norms) if len(pull) else (None, step, True)
        return step if failed else solution / norms
    free = limits[0] < limits[1]
    step[~free] = limits[0][~free]
    while free.any():
        target = pull / norms - gram @ np.where(free, 0.0, step * norms)
        _, solution, failed = dposv(gram[free][:, free], target[free])
        step[free] = 0.0 if failed else solution / norms[free]
        over = np.maximum(step - limits[1], limits[0] - step) * norms * free
        if not over.max() > 0:
            break
        worst = over.argmax()
        step[worst], free[worst] = min(max(step[worst], limits[0][worst]), limits[1][worst]), False
    return step


@dataclass(frozen=True)
class Options:
    """As for `minimise`."""

    tolerance: float
    constrain: Callable[[Field], Field] | None
    abandon: Callable[[Fit, float], bool] | None
    caution: float


class LineSearch:
    """An `Iterate` whose trial is the Gauss-Newton step over the damping.

    Attributes:
        promised: The residual sum of squares after a whole step, to first order.
    """

    def __init__(self, fit: Fit, options: Options, previous: LineSearch | None = None):
        self.fit, self.options, problem = fit, options, fit.problem
        limits, sizes = (fit.field.step_limits(), fit.field.step_sizes()) if fit.free else (None, None)
        ridge = None if sizes is None else options.caution * (fit.rss / problem.rows + problem.floor) / sizes**2
        self.step = least_squares(fit.gram, limits, ridge)
        if options.constrain is not None and fit.free:
            self.step = _allowed(fit, self.step, options.constrain)
        self.promised, self.deviance = float(np.sum((fit.b - fit.a @ self.step) ** 2)), fit.deviance()
        change = abs(previous.deviance - self.deviance) if previous else np.inf
        flat = change < 10 * options.tolerance and self.deviance - fit.deviance(self.promised) < options.tolerance
        self.is_final = flat or bool(options.abandon and options.abandon(fit, self.promised))
        # Steps are judged with the nodes eliminated, which flatters nodes that are still far off: allow some rise.
        self.allowance: float = (previous.allowance if previous else 0.8 * problem.rows / problem.redundancy) / 2

    @cached_property
    def _moves(self) -> tuple[Array, Array]:
        return self.fit.moves(self.step)

    def trial(self, damping: float) -> LineSearch | None:
        here = self.fit
        field = _moved(here, self.step / damping) if here.free else here.field
        fit = Fit.if_finite(*here.at(field, self._moves, 1 / damping), free=here.free)
        return LineSearch(fit, self.options, self) if fit and fit.deviance() - self.deviance < self.allowance else None


def _moved(fit: Fit, step: Array) -> Field:
    """The field after a step. Where inner constants move, the weights are solved again to keep the step's promise."""
    field = fit.field.moved(step)
    split, limits = field.linear_parameters(), field.step_limits()
    if split is None or limits is None:
        return field
    (weights, inner), parameters = split, field.parameters.copy()
    promise = fit.a[:, weights] @ parameters[weights] + fit.a[:, inner] @ step[inner]
    a = fit.whiten(field.sensitivity(fit.step.points, fit.step.transfer)[:, :, weights].copy())
    gram = gram_matrix(np.column_stack([a, promise - a @ parameters[weights]]))
    parameters[weights] += least_squares(gram, (limits[0][weights], limits[1][weights]))
    return field.with_parameters(parameters)


def _allowed(fit: Fit, step: Array, constrain: Callable[[Field], Field]) -> Array:
    """The best step that `constrain` leaves alone, by accelerated projected gradients."""
    field = fit.field
    if constrain(goal := field.with_parameters(field.parameters + step)) is goal:
        return step

    def project(step: Array) -> Array:
        return constrain(field.with_parameters(field.parameters + step)).parameters - field.parameters

    current = ahead = project(step)
    if np.allclose(current, step, rtol=1e-9, atol=0):
        return step
    gram, pull = fit.gram[:-1, :-1], fit.gram[-1, :-1]
    rate = 1 / np.linalg.norm(gram, 2)
    for k in range(300):
        previous, current = current, project(ahead + rate * (pull - gram @ ahead))
        ahead = current + k / (k + 3) * (current - previous)
    return current
