"""A fit that is linearised one chunk of the data at a time, so that its memory grows only with the samples."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Array
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field
from eqdisc.parallel import in_advance, mapped

_VALUES = 16_000  # nodes times states in one chunk
_MESH_TOLERANCE = 0.3  # of a noise deviation, over the samples that the slack lets one forecast span
_MOST_REFINED = 1_000_000  # nodes times states, beyond which the mesh stays as it is


def chunks(problem: Problem) -> Iterator[tuple[Problem, slice]]:
    """Parts of the problem, each with its nodes. A part ends with a run where it can; if not, the next starts free."""
    mesh, samples, noise = problem.mesh, problem.samples, problem.noise
    count = min(-(-len(mesh) * problem.dim // _VALUES), len(samples) // 20)
    if count <= 1:
        yield replace(problem, censored_rows=0), slice(None)
        return
    cuts = np.searchsorted(mesh.at_samples, np.arange(count) * len(mesh) / count)
    opens = np.flatnonzero(samples.first)
    earlier = opens[np.searchsorted(opens, cuts, side="right") - 1]
    cuts = np.where(cuts - earlier < np.diff(cuts, prepend=0) / 2, earlier, cuts)
    cuts = np.unique(np.r_[0, cuts[(np.diff(cuts, prepend=0) > 2) & (cuts < len(samples) - 2)]])
    for first, end in zip(cuts, [*cuts[1:], len(samples)], strict=True):
        rows = slice(first, end)
        part = replace(
            problem,
            mesh=Mesh(samples[rows], mesh.pieces[first : end - 1]),
            noise=replace(noise, variance=noise.variance[rows], excess=noise.excess[rows]),
            pinned=problem.pinned[rows],
            censored_rows=0,
        )
        yield part, slice(mesh.at_samples[first], mesh.at_samples[end - 1] + 1)


def refined(problem: Problem, field: Field, x: Array) -> tuple[Problem, Array]:
    """`Problem.refined`, by chunks."""
    if x.size > _MOST_REFINED:
        return problem, x
    tolerance = _MESH_TOLERANCE / np.sqrt(np.clip(1 / problem.slack, 1, problem.samples.longest))
    finer = mapped(
        lambda part: part[0].refined(field, x[part[1]], tolerance), chunks(problem), threads=field.thread_safe
    )
    parts = [(p.mesh.pieces, y) for p, y in finer]
    pieces = np.concatenate([np.r_[pieces, 1] for pieces, _ in parts])[:-1]
    if np.array_equal(pieces, problem.mesh.pieces):
        return problem, x
    return replace(problem, mesh=Mesh(problem.samples, pieces)), np.vstack([y for _, y in parts])


class ChunkedFit(Fit):
    """What a `Fit` with fixed parameters says, without its steps.

    Attributes:
        goal: The best nodes, to first order.
    """

    def __init__(self, problem: Problem, field: Field, x: Array, **_: object):
        self.problem, self.field, self.x, self.free = problem, field, x, False
        parts = self.of_parts(
            lambda fit: (fit.nodes(np.zeros(0)), fit.b, fit.spread, fit.predicted, fit.log_determinant)
        )
        goals, *arrays, logarithms = zip(*parts, strict=True)
        self.goal, (self.b, self._spread, self.predicted) = x.copy(), map(np.concatenate, arrays)
        for chunk, goal in zip(chunks(problem), goals, strict=True):
            self.goal[chunk[1]] = goal
        self.log_determinant = problem.censored_rows + sum(logarithms)
        self.size, self.rss = 0, float(self.b @ self.b)

    @property
    def a(self) -> Array:
        return np.empty((len(self.b), 0))

    @property
    def spread(self) -> Array:
        return self._spread

    def of_parts[T](self, read: Callable[[Fit], T], *, free: bool = False) -> Iterator[T]:
        """Something of each chunk's own fit."""

        def one(chunk: tuple[Problem, slice]) -> T:
            return read(Fit(chunk[0], self.field, self.x[chunk[1]], free=free))

        return in_advance(one, chunks(self.problem), threads=self.field.thread_safe and self.x.size > _VALUES)

    def leave_one_out(self) -> tuple[Array, Array]:
        squares, weights = zip(*self.of_parts(Fit.leave_one_out), strict=True)
        return np.vstack(squares), np.vstack(weights)

    def settled(self) -> ChunkedFit:
        """With the nodes moved towards the best for this field."""
        for length in (1, 0.25):
            moved = self.if_finite(self.problem, self.field, self.x + length * (self.goal - self.x))
            if moved and moved.rss < 1.5 * self.rss:
                return moved
        return self
