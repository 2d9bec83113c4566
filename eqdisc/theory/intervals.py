"""Guaranteed intervals for the coefficients of a library that contains the truth: Theorem C of docs/theory.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.expressions.tree import ZERO, Expr, derivative, evaluate, variables
from eqdisc.theory.enclosure import Interval, enclose, switches
from eqdisc.theory.hypotheses import Mask, counting
from eqdisc.theory.polytope import coordinate_ranges
from eqdisc.theory.windows import Windows


@dataclass(frozen=True)
class CoefficientIntervals:
    """Where each true coefficient lies, if every equation is a combination of the terms in `library`.

    Attributes:
        low, high: (term, state). Infinite where the data do not determine the coefficient, and NaN if `refuted`.
        refuted: No coefficients fit the data: the library, the noise bound or a constant is wrong.
    """

    names: tuple[str, ...]
    library: tuple[Expr, ...]
    low: Array
    high: Array
    refuted: bool

    @property
    def present(self) -> Mask:
        """Which terms are proved to be there, (term, state). A term is never proved absent, only small."""
        return (self.low > 0) | (self.high < 0)

    def velocity(self, points: Array) -> Interval:
        """(low, high) of each component of the true field at `points` (point, dim), near the data or not."""
        values = _term_values(self.library, self.names, points)[..., None]
        with np.errstate(invalid="ignore"):
            ends = np.where(values == 0, 0.0, [values * self.low, values * self.high])
            low, high = ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def coefficient_intervals(
    windows: Windows,
    library: Sequence[Expr],
    names: Sequence[str],
    *,
    curvature: float | None = None,
    rounds: int = 4,
    sharp: bool = True,
) -> CoefficientIntervals:
    """Theorem C. Each round is valid by itself, and bounds the field's derivatives near each step for the next.

    With `sharp` those bounds respect the signs of the coefficients; without it they use only their sizes.
    """
    counting("Theorem C", rounds=rounds)
    library, names, steps = tuple(library), tuple(names), windows.steps
    if not library:
        raise InputError("Theorem C needs a library. Give its terms, as in library=['1', 'x', 'sin(x)'].")
    unknown = sorted({name for term in library for name in variables(term)} - set(names))
    if unknown:
        raise InputError(f"Theorem C covers terms in the measured states only, but the library uses {unknown}.")
    values = _term_values(library, names, steps.before) + _term_values(library, names, steps.after)
    if not np.isfinite(values).all():
        number = np.isfinite(values).all(axis=0).argmin() + 1
        raise InputError(f"Term {number} of the library is not finite at every sample. Leave it out.")
    integrals = windows.total(steps.h[:, None] * values / 2)
    changes = windows.slope * windows.duration[:, None]

    h, eta, L = steps.h[:, None], steps.noise_bound, steps.lipschitz
    M = np.inf if curvature is None else curvature
    rounding = 1e-13 * np.abs(steps.before).max() + 1e-100
    slopes, bends, local = np.full(steps.before.shape, L), np.full(steps.before.shape, M), np.full(len(h), L)
    low, high = np.full((2, len(library), len(names)), [[[-np.inf]], [[np.inf]]])
    for done in range(1, rounds + 1):
        V = steps.speed(local)[:, None]
        a = local[:, None] * V
        with np.errstate(invalid="ignore"):
            trapezoid = np.fmin(slopes * V * h**2 / 4, (bends * V**2 + slopes * a) * h**3 / 12)
        widths = 2 * eta + windows.total(h * slopes * eta + trapezoid) + rounding
        for c in range(len(names)):
            ranges = coordinate_ranges(integrals, changes[:, c], widths[:, c])
            if ranges is not None:
                low[:, c], high[:, c] = np.maximum(low[:, c], ranges[:, 0]), np.minimum(high[:, c], ranges[:, 1])
            if ranges is None or (low > high).any():
                return CoefficientIntervals(names, library, np.full_like(low, np.nan), np.full_like(low, np.nan), True)
        if done < rounds:
            margin = eta + a * h**2 / 8
            corners = np.minimum(steps.before, steps.after) - margin, np.maximum(steps.before, steps.after) + margin
            box = {name: (corners[0][:, c], corners[1][:, c]) for c, name in enumerate(names)}
            size = np.maximum(-low, high)
            slopes, bends = derivative_bounds(library, box, (low, high) if sharp else (-size, size))
            slopes, bends = np.minimum(slopes, L), np.minimum(bends, M)
            local = np.minimum(np.linalg.norm(slopes, axis=1), L)
    return CoefficientIntervals(names, library, low, high, False)


def _term_values(library: Sequence[Expr], names: Sequence[str], points: Array) -> Array:
    columns = dict(zip(names, points.T, strict=True))
    with np.errstate(all="ignore"):
        return np.column_stack([np.broadcast_to(evaluate(term, columns), len(points)) for term in library])


def derivative_bounds(library: Sequence[Expr], box: dict[str, Interval], xi: Interval) -> tuple[Array, Array]:
    """Bounds (box, state) on the norms of each component's gradient and Hessian, for coefficients within `xi`."""

    def largest(parts: list[Expr]) -> Array:
        low, high = np.zeros((2, len(jumps), len(box)))
        for k, part in enumerate(parts):
            if part != ZERO:
                products = np.array([np.outer(end, side[k]) for end in enclose(part, box) for side in xi])
                low, high = low + products.min(axis=0), high + products.max(axis=0)
        return np.nan_to_num(np.maximum(-low, high), nan=np.inf, posinf=np.inf)

    # `derivative` leaves out the jump of sign, which is also the kink of abs.
    jumps, kinks = (np.any([switches(term, box, name) for term in library], axis=0) for name in ("sign", "abs"))
    gradients = [[derivative(term, name) for term in library] for name in box]
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.sqrt(sum(largest(parts) ** 2 for parts in gradients))
        bends = np.sqrt(sum(largest([derivative(p, name) for p in parts]) ** 2 for parts in gradients for name in box))
    return np.where(jumps[:, None], np.inf, slopes), np.where((jumps | kinks)[:, None], np.inf, bends)
