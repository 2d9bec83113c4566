"""One implicit step over every interval at once, with its sensitivities.

The step is Hermite–Simpson collocation (Lobatto IIIA): of order four and A-stable. Both ends of every interval are
unknowns of the fit, so the implicit step needs no iteration of its own.

Its middle point magnifies a node's error by the step over the fastest time scale. Where that ratio is huge, the middle
is taken on the chord instead. Such a step is of order two, and the slow motion is all that is left to follow.
"""

import numpy as np

from eqdisc.compiled import inner_kernel
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Solution, Step, Transition
from eqdisc.parallel import blocks, mapped
from eqdisc.solve import adaptive, explicit
from eqdisc.solve.matrices import add_product, by_blas, invert

_STIFF = 100.0  # the step times the fastest rate of decay


class Collocation(Transition):
    """The flow of x' = f(point).

    Args:
        damping: Rates (dim,) at which departures from the nodes are made to decay, on top of the field's own.
    """

    kind = "flow"
    is_flow = divisible = True

    def __init__(self, damping: Array | None = None):
        self.damping = damping

    def linearise(self, field: Field, x: Array, mesh: Mesh) -> Step:
        return linearise(field, x, mesh.h, mesh.context, self.damping)

    def local_error(self, field: Field, step: Step, mesh: Mesh) -> Array:
        return local_error(field, step, mesh.h)

    def solve(
        self, field: Field, x0: Array, course: Samples, size: Array, effort: float, kicks: Array | None = None
    ) -> Solution:
        assert kicks is None
        if isinstance(field, SymbolicField):
            solution = explicit.solve(field, x0, course, size, effort)
            if np.isfinite(solution.x[-1, 0]) or (solution.diverged_at is not None and effort < np.inf):
                return solution
        return adaptive.solve(field, x0, course, size, effort=effort)


def linearise(field: Field, x: Array, h: Array, context: Array, damping: Array | None = None) -> Step:
    """The steps from x[i] to x[i+1], which read the field at their start, middle and end.

    Args:
        x: Nodes, (n + 1, dim).
        h: Lengths of the steps, (n,).
        context: Points (n, 3, width) at the start, middle and end of each step; their states are ignored.
    """
    n, dim = len(h), x.shape[1]
    step = Step(np.empty((n, dim)), np.empty((n, dim, dim)), np.empty_like(context), np.empty((n, 3, dim, dim)))

    def fill(rows: slice) -> None:
        z, ends, length = step.points[rows], x[rows.start : rows.stop + 1], h[rows]
        z[:] = context[rows]
        z[:, 0, :dim], z[:, 2, :dim] = ends[:-1], ends[1:]
        (f0, j0), (f1, j1), bend = field.jacobian(z[:, 0]), field.jacobian(z[:, 2]), np.empty(len(z))
        _place_middles(length, f0, f1, j1, z, bend)
        fm, jm = field.jacobian(z[:, 1])
        if damping is not None:
            j0, jm, j1 = (j - np.diag(damping) for j in (j0, jm, j1))
        _solve_for_the_end(
            ends,
            length,
            bend,
            f0,
            fm,
            f1,
            j0,
            jm,
            j1,
            step.miss[rows],
            step.jacobian[rows],
            step.transfer[rows],
            np.empty((3, dim, dim)),
            by_blas(dim),
        )

    mapped(fill, blocks(n, 7 * dim**2 + 4 * context.shape[2]), threads=field.thread_safe)
    return step


@inner_kernel
def _place_middles(h: Array, f0: Array, f1: Array, j1: Array, z: Array, bend: Array) -> None:
    for i in range(len(h)):
        trace = 0.0
        for k in range(f0.shape[1]):
            trace += j1[i, k, k]
        bend[i] = 0.0 if h[i] * trace < -_STIFF else h[i] / 8
        for k in range(f0.shape[1]):
            z[i, 1, k] = 0.5 * (z[i, 0, k] + z[i, 2, k]) + bend[i] * (f0[i, k] - f1[i, k])


@inner_kernel
def _solve_for_the_end(
    x: Array,
    h: Array,
    bend: Array,
    f0: Array,
    fm: Array,
    f1: Array,
    j0: Array,
    jm: Array,
    j1: Array,
    miss: Array,
    transition: Array,
    transfer: Array,
    work: Array,
    blas: bool | None,
) -> None:
    # The gap's derivatives by the end, which is inverted in place, and by the start.
    dim, end, start, gap = x.shape[1], work[0], work[1], work[2, 0]
    for i in range(len(h)):
        sixth, twelfth = h[i] / 6, h[i] * bend[i] * 2 / 3
        for r in range(dim):
            for c in range(dim):
                end[r, c] = (r == c) - sixth * (j1[i, r, c] + 2 * jm[i, r, c])
                start[r, c] = (r == c) + sixth * (j0[i, r, c] + 2 * jm[i, r, c])
            gap[r] = x[i, r] - x[i + 1, r] + sixth * (f0[i, r] + 4 * fm[i, r] + f1[i, r])
        add_product(end, twelfth, jm[i], j1[i], blas)
        add_product(start, twelfth, jm[i], j0[i], blas)
        invert(end)
        for r in range(dim):
            miss[i, r] = 0.0
            for c in range(dim):
                miss[i, r] += end[r, c] * gap[c]
                transition[i, r, c], transfer[i, 0, r, c] = 0.0, sixth * end[r, c]
        add_product(transition[i], 1.0, end, start, blas)
        add_product(transfer[i, 0], twelfth, end, jm[i], blas)
        for r in range(dim):
            for c in range(dim):
                transfer[i, 1, r, c] = 4 * sixth * end[r, c]
                transfer[i, 2, r, c] = 2 * sixth * end[r, c] - transfer[i, 0, r, c]


def on_parabola(points: Array, fraction: Array | float) -> Array:
    """The value at a `fraction` of a step, on the parabola through its three `points` (n, 3, ...)."""
    start, middle, end = points[:, 0], points[:, 1], points[:, 2]
    return start + fraction * (end - start + 2 * (1 - fraction) * (2 * middle - start - end))


def local_error(field: Field, step: Step, h: Array) -> Array:
    """An estimate of each step's error, (n, dim), from a sixth-order formula on the same nodes."""

    def part(rows: slice) -> Array:
        return _local_error(field, step.points[rows], step.transfer[rows], h[rows, None])

    parts = blocks(len(h), 8 * step.points.shape[2])
    return np.concatenate(mapped(part, parts, threads=field.thread_safe))


def _local_error(field: Field, z: Array, transfer: Array, h: Array) -> Array:
    dim = field.signature.dim
    f0, fm, f1 = (field.rates(z[:, s]) for s in range(3))

    def inside(fraction: float, bend: Array) -> Array:
        point = on_parabola(z, fraction)
        point[:, :dim] = z[:, 0, :dim] + fraction * rise + bend
        return field.rates(point)

    rise = z[:, 2, :dim] - z[:, 0, :dim]
    early = inside(0.25, h * (9 * f0 - 3 * f1) / 64 - rise * 3 / 32)
    late = inside(0.75, h * (3 * f0 - 9 * f1) / 64 + rise * 3 / 32)
    middle = inside(0.5, h * (5 / 24 * (f1 - f0) + 2 / 3 * (early - late)))
    difference = (7 * (f0 + f1) + 32 * (early + late) + 12 * middle) / 90 - (f0 + 4 * fm + f1) / 6
    on_chord = (transfer[:, 0] == transfer[:, 2]).all(axis=(1, 2)) & (
        z[:, 1, :dim] == 0.5 * (z[:, 0] + z[:, 2])[:, :dim]
    ).all(axis=1)
    difference[on_chord] = (f0 - 2 * fm + f1)[on_chord] / 3
    return 1.5 * np.einsum("nrc,nc->nr", transfer[:, 1], difference)
