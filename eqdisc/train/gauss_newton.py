"""Gauss-Newton on the shooting problem, for one form of field."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.fields.expression import variables
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.train.problem import DivergedError, Linearisation, Problem

_WORSE = 10.0  # in −2 log likelihood


def least_squares(a: Array, b: Array, limits: tuple[Array, Array] | None = None) -> Array:
    """The step that minimises |b − a @ step|. What passes its `limits` stops there; the rest is solved again."""
    step, free = np.zeros(a.shape[1]), np.ones(a.shape[1], dtype=bool)
    gram, pull = a.T @ a, a.T @ b
    norms = np.sqrt(gram.diagonal()) + 1e-150
    gram = gram / norms / norms[:, None] + 1e-13 * np.eye(len(step))
    while free.any():
        target = pull / norms - gram @ np.where(free, 0.0, step * norms)
        _, solution, failed = dposv(gram[free][:, free], target[free])
        step[free] = 0.0 if failed else solution / norms[free]
        if limits is None:
            break
        over = np.maximum(step - limits[1], limits[0] - step) * norms * free
        if not over.max() > 0:
            break
        worst = over.argmax()
        step[worst], free[worst] = min(max(step[worst], limits[0][worst]), limits[1][worst]), False
    return step


def refine(
    problem: Problem,
    field: Field,
    x: Array,
    *,
    steps: int = 12,
    tolerance: float = 0.3,
    free: bool = True,
    constrain: Callable[[Field], Field] | None = None,
    hopeless: Callable[[Linearisation, float], bool] | None = None,
) -> Linearisation | None:
    """Fit the parameters and the nodes, starting from `field` and `x`. None if the start itself diverges.

    Args:
        tolerance: Stop when a step gains less than this in −2 log likelihood.
        free: Whether the parameters may move, or only the nodes.
        constrain: Maps each trial field to the nearest that is allowed.
        hopeless: Told the residual sum of squares that the next step promises, it says whether to give up.
    """
    best = first = None
    trial, length, allowance = (field, x), 1.0, 0.8 * problem.rows / problem.redundancy
    for _ in range(steps):
        try:
            here = Linearisation(problem, *trial, free=free)
        except DivergedError:
            here = None
        # Steps are judged with the nodes eliminated, which flatters nodes that are still far off: allow some rise.
        if here is not None and (best is None or here.deviance() - best.deviance() < allowance):
            step = least_squares(here.a, here.b, here.field.step_limits() if free else None)
            if constrain is not None and free:
                step = _allowed(here, step, constrain)
            promised = float(np.sum((here.b - here.a @ step) ** 2))
            gain = here.deviance() - here.deviance(promised)
            settled = best is not None and abs(best.deviance() - here.deviance()) < 10 * tolerance and gain < tolerance
            first = first or here
            best, length, allowance = here, min(1.0, 2 * length), allowance / 2
            if settled or (hopeless is not None and hopeless(here, promised)):
                break
            goal = here.nodes(step)
        elif best is None or length < 0.02:
            break
        else:
            length /= 4
        trial = _moved(best, length * step) if free else field, best.x + length * (goal - best.x)
    if free and not hopeless and best and first and best.deviance() > first.deviance() + _WORSE:
        # An unstable field can be steered along any data. Least squares likes that, and the likelihood does not.
        unmoved = refine(problem, field, x, steps=4, free=False)
        if unmoved and best.deviance() > unmoved.deviance() + _WORSE:
            return Linearisation(problem, field, unmoved.x)
    return best


def _moved(fit: Linearisation, step: Array) -> Field:
    """The field after a step. Where inner constants move, the weights are solved again to keep the step's promise."""
    field = fit.field.moved(step)
    if not (isinstance(field, SymbolicField) and field.free and field.slots):
        return field
    size = len(field.free)
    fixed = size + sum(c.name in {n for p in field.parts if not p.free for n in variables(p.expr)} for c in field.slots)
    promise = fit.a[:, :size] @ field.weights + fit.a[:, fixed:] @ step[fixed:]
    a = fit.whiten(field.sensitivity(fit.step.points, fit.step.transfer)[:, :, :size].copy())
    limits = field.step_limits()
    assert limits is not None
    change = least_squares(a, promise - a @ field.weights, (limits[0][:size], limits[1][:size]))
    return field.with_parameters(np.r_[field.weights + change, field.values])


def _allowed(fit: Linearisation, step: Array, constrain: Callable[[Field], Field]) -> Array:
    """The best step that `constrain` leaves alone, by accelerated projected gradients."""
    field = fit.field
    if constrain(goal := field.with_parameters(field.parameters + step)) is goal:
        return step

    def project(step: Array) -> Array:
        return constrain(field.with_parameters(field.parameters + step)).parameters - field.parameters

    current = ahead = project(step)
    if np.allclose(current, step, rtol=1e-9, atol=0):
        return step
    gram, pull = fit.a.T @ fit.a, fit.a.T @ fit.b
    rate = 1 / np.linalg.norm(gram, 2)
    for k in range(300):
        previous, current = current, project(ahead + rate * (pull - gram @ ahead))
        ahead = current + k / (k + 3) * (current - previous)
    return current
