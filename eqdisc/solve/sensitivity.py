"""How a solution moves with the parameters of its field, to first order."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Transition

_CHUNK = 2_000_000  # numbers held at once


def responses(transition: Transition, field: Field, x: Array, mesh: Mesh, directions: Array) -> Iterator[Array]:
    """How the states at the samples move along `directions` (parameters, k), with the start of each run fixed.

    Yields:
        Successive parts (samples, dim, k), so that memory does not grow with the mesh.
    """
    moved, dim = np.zeros((x.shape[1], directions.shape[1])), x.shape[1]
    yield moved[None]
    length = max(_CHUNK // (dim * (4 * dim + len(directions))), 1) if transition.is_flow else len(x)
    cuts = np.unique([*mesh.at_samples.searchsorted(np.arange(0, len(x) - 1, length)), len(mesh.samples) - 1])
    for first, last in pairwise(cuts):
        nodes = slice(mesh.at_samples[first], mesh.at_samples[last] + 1)
        part = Mesh(mesh.samples[first : last + 1], mesh.pieces[first:last], mesh.position[nodes] - first)
        step, carried = transition.linearise(field, x[nodes], part), ~part.first[1:, None, None]
        pushes = transition.sensitivity(field, step, part) @ directions
        moves = accumulated(np.where(carried, step.jacobian, 0), np.where(carried, pushes, 0), moved)
        moved = moves[-1]
        yield moves[part.at_samples[1:]]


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
