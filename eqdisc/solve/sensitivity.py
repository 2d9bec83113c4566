"""How a solution moves with the parameters of its field, to first order."""

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.solve import collocation
from eqdisc.solve.simulate import Course, Solution

_CHUNK = 2_000_000  # numbers held at once


def deviations(field: Field, course: Course, solution: Solution, root: Array) -> Array:
    """The standard deviation of each state (time, dim), if the parameters have the covariance root @ root.T."""
    nodes, elapsed = solution.nodes, solution.elapsed
    spread, moved = np.zeros_like(nodes), np.zeros((nodes.shape[1], root.shape[1]))
    length = max(_CHUNK // (nodes.shape[1] * (4 * nodes.shape[1] + len(root))), 1)
    for start in range(0, len(nodes) - 1, length):
        part = slice(start, start + length + 1)
        step = collocation.linearise(field, nodes[part], np.diff(elapsed[part]), course.context(field, elapsed[part]))
        moves = accumulated(step.transition, field.sensitivity(step.points, step.transfer) @ root, moved)
        spread[part], moved = np.linalg.norm(moves, axis=2), moves[-1]
    at_samples = np.full_like(solution.x, np.nan)
    reached = ~np.isnan(solution.x[:, 0])
    at_samples[reached] = spread[elapsed.searchsorted((course.t - course.t[0])[reached])]
    return at_samples


def accumulated(transition: Array, pushes: Array, first: Array) -> Array:
    """The sequence s (n + 1, dim, columns) with s[0] = first and s[i+1] = transition[i] @ s[i] + pushes[i]."""
    moves = np.concatenate([first[None], pushes])
    _accumulate(transition, moves)
    return moves


@kernel
def _accumulate(transition: Array, moves: Array) -> None:
    for i in range(len(transition)):
        for r in range(moves.shape[1]):
            for c in range(moves.shape[1]):
                for j in range(moves.shape[2]):
                    moves[i + 1, r, j] += transition[i, r, c] * moves[i, c, j]
