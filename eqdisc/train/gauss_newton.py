"""Gauss-Newton on the shooting problem, for one form of field."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.train.problem import DivergedError, Linearisation, Problem


def least_squares(a: Array, b: Array, limits: tuple[Array, Array] | None = None) -> Array:
    """The step that minimises |b − a @ step|. One that passes its `limits` stops there, and the rest is solved again."""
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
    hopeless: Callable[[Linearisation, float], bool] | None = None,
) -> Linearisation | None:
    """Fit the parameters and the nodes, starting from `field` and `x`. None if the start itself diverges.

    Args:
        tolerance: Stop when a step gains less than this in −2 log likelihood.
        hopeless: Told the residual sum of squares that the next step promises, it says whether to give up.
    """
    best, trial, length = None, (field, x), 1.0
    for _ in range(steps):
        try:
            here = Linearisation(problem, *trial)
        except DivergedError:
            here = None
        # Steps are judged with the nodes eliminated, which flatters nodes that are still far off: allow some rise.
        if here is not None and (best is None or here.deviance() - best.deviance() < allowance):
            step = least_squares(here.a, here.b, here.field.step_limits())
            promised = float(np.sum((here.b - here.a @ step) ** 2))
            gain = here.deviance() - here.deviance(promised)
            settled = best is not None and abs(best.deviance() - here.deviance()) < 10 * tolerance and gain < tolerance
            allowance = 0.4 * problem.rows / problem.redundancy if best is None else allowance / 2
            best, length = here, min(1.0, 2 * length)
            if settled or (hopeless is not None and hopeless(here, promised)):
                break
            goal = here.nodes(step)
        elif best is None or length < 0.02:
            break
        else:
            length /= 4
        trial = best.field.moved(length * step), best.x + length * (goal - best.x)
    return best
