"""Figures 2 and 3 of the paper: Hausdorff distance against the distance between fields, for every pair of systems."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from eqdisc.compiled import kernel
from eqdisc.data.starts import polar
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.experiments.canvas import canvas
from eqdisc.theory import linear_ball, linear_frame, lipschitz_bounds

T, STEPS, D = 0.1, 20, 1.0


def figure_2(
    out: Path,
    *,
    seed: int = 0,
    bases: int = 30,
    copies: int = 20,
    perturbation: float = 0.02,
    full_circle: bool = False,
) -> dict[str, float]:
    """Random 2 × 2 matrices against the lines of Theorem 4.1. `outside` counts the pairs that are not between them."""
    (A,) = _ensemble([(2, 2)], seed, bases, copies, perturbation)
    starts, (i, j) = polar(radius=D, full_circle=full_circle), np.triu_indices(len(A), 1)
    hd = _all_distances(_runge_kutta(lambda x: x @ A.mT, starts, len(A)))
    Delta, K = np.linalg.norm(A[i] - A[j], 2, axis=(1, 2)), float(np.linalg.norm(A, 2, axis=(1, 2)).max())
    (c, C), frame = linear_ball(K=K, T=T, D=D), linear_frame(starts, K=K, T=T).lower

    with canvas(out, "figure_2", "Linear equations", ("‖A − Ã‖", "Hausdorff distance")) as (axes,):
        x = _draw(axes, Delta, hd, lambda x: c * x, lambda x: C * x, "Theorem 4.1")
        axes.plot(x, frame * x, "--", color="goldenrod", label="lower bound for these starts, Lemma 4.3")
    outside = np.count_nonzero((hd < c * Delta) | (hd > C * Delta))
    return {"K": K, "c": c, "C": C, "outside": int(outside), **_summary(Delta, hd)}


def figure_3(
    out: Path,
    *,
    seed: int = 0,
    bases: int = 30,
    copies: int = 20,
    perturbation: float = 0.02,
    full_circle: bool = False,
) -> dict[str, float]:
    """Random ReLU networks with five hidden units against the curves of Theorem 4.2.

    Across is the largest gap between two fields at the starts, and `outside` counts the pairs that are not between the
    curves. The upper bound is proved for the gap along the solutions, which is larger; `violations` uses that one.
    """
    A1, b1, A2, b2 = _ensemble([(5, 2), (1, 5), (2, 5), (1, 2)], seed, bases, copies, perturbation)

    def fields(x: Array, which: Any = slice(None)) -> Array:
        return np.maximum(x @ A1[which].mT + b1[which], 0) @ A2[which].mT + b2[which]

    starts, (i, j) = polar(radius=D, full_circle=full_circle), np.triu_indices(len(A1), 1)
    curves, at_starts = _runge_kutta(fields, starts, len(A1)), fields(starts)
    hd, Delta = _all_distances(curves), np.linalg.norm(at_starts[i] - at_starts[j], axis=2).max(axis=1)
    inner, shift, outer, bias = (np.linalg.norm(part, 2, axis=(1, 2)) for part in (A1, b1, A2, b2))
    L, K = float((outer * inner).max()), float((outer * shift + bias).max())
    bounds = lipschitz_bounds(d=2, D=D, L=L, K=K, T=T)
    psi = np.vectorize(bounds.psi)

    with canvas(out, "figure_3", "ReLU networks", ("largest ‖f − f̃‖ at the starts", "Hausdorff distance")) as (axes,):
        _draw(axes, Delta, hd, psi, lambda x: bounds.C3 * x, "Theorem 4.2")
        axes.set_yscale("log")
    margin, above = hd / psi(Delta), np.flatnonzero(hd > bounds.C3 * Delta)
    visited = curves.reshape(len(curves), -1, 2)[i[above]]
    along = np.linalg.norm(fields(visited, i[above]) - fields(visited, j[above]), axis=2).max(axis=1)
    below = int(np.count_nonzero(margin < 1))
    return {
        "L": L,
        "K": K,
        "C3": bounds.C3,
        "outside": below + len(above),
        "violations": below + int(np.count_nonzero(hd[above] > bounds.C3 * along)),
        "least_margin_over_psi": float(margin.min()),
        **_summary(Delta, hd),
    }


def _ensemble(shapes: list[tuple[int, int]], seed: int, bases: int, copies: int, perturbation: float) -> list[Array]:
    """For each shape, standard normal base arrays with perturbed copies, (bases·copies, *shape)."""
    if min(bases, copies) < 1 or bases * copies < 3 or not perturbation > 0:
        raise InputError("A figure needs at least three distinct systems. Raise bases, copies or perturbation.")
    rng = np.random.default_rng(seed)
    return [
        np.repeat(rng.normal(size=(bases, *shape)), copies, axis=0)
        + perturbation * rng.normal(size=(bases * copies, *shape))
        for shape in shapes
    ]


def _runge_kutta(fields: Callable[[Array], Array], starts: Array, systems: int) -> Array:
    """Curves (system, start, time, dim) by the classical scheme, as in the paper."""
    h, path = T / STEPS, [np.broadcast_to(starts, (systems, *starts.shape))]
    for _ in range(STEPS):
        x = path[-1]
        k1 = fields(x)
        k2 = fields(x + h / 2 * k1)
        k3 = fields(x + h / 2 * k2)
        path.append(x + h / 6 * (k1 + 2 * k2 + 2 * k3 + fields(x + h * k3)))
    return np.stack(path, axis=2)


@kernel
def _all_distances(curves: Array) -> Array:
    """`hausdorff` of every two systems, in the order of `triu_indices`: a call for each pair would take minutes."""
    systems, starts, times, dim = curves.shape
    found = []
    for i in range(systems):
        for j in range(i + 1, systems):
            farthest = 0.0
            for u, v in ((curves[i], curves[j]), (curves[j], curves[i])):
                for a in range(starts):
                    nearest = np.inf
                    for shift in range(starts):
                        b, gap = (a + shift) % starts, 0.0
                        for time in range(times - 1, -1, -1):
                            square = 0.0
                            for c in range(dim):
                                square += (u[a, time, c] - v[b, time, c]) ** 2
                            gap = max(gap, square)
                            if gap >= nearest:
                                break
                        nearest = min(nearest, gap)
                        if nearest <= farthest:
                            break
                    farthest = max(farthest, nearest)
            found.append(farthest**0.5)
    return np.array(found)


def _draw(
    axes: Any, Delta: Array, hd: Array, lower: Callable[[Array], Array], upper: Callable[[Array], Array], theorem: str
) -> Array:
    x = np.geomspace(Delta.min(), Delta.max(), 200)
    axes.plot(Delta, hd, ".", color="tab:red", markersize=1, label=f"{len(hd):,} pairs")
    axes.plot(x, upper(x), color="tab:blue", label=f"upper bound, {theorem}")
    axes.plot(x, lower(x), color="gold", label=f"lower bound, {theorem}")
    return x


def _summary(Delta: Array, hd: Array) -> dict[str, float]:
    return {
        "pairs": len(hd),
        "least_ratio": float((hd / Delta).min()),
        "largest_ratio": float((hd / Delta).max()),
        "log_log_slope": float(np.polyfit(np.log(Delta), np.log(hd), 1)[0]),
    }
