"""The paper's examples of what trajectories cannot tell, and of solutions that blow up or are not unique."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Array
from eqdisc.distance.exact import hausdorff
from eqdisc.experiments.canvas import canvas
from eqdisc.theory import Equation, linear_equation, lipschitz_witness


def example_3_2(out: Path, *, seed: int = 0) -> dict[str, float]:
    """Two matrices 4 apart give the same curves from starts on one axis. A start off that axis separates them."""
    A, B = np.array([[1.0, 0], [1, 1]]), np.array([[1.0, 0], [5, 1]])
    on_axis = np.outer(np.random.default_rng(seed).uniform(-1, 1, size=4), [0, 1])
    t, found = np.linspace(0, 1, 41), {"matrix_gap": float(np.linalg.norm(A - B, 2))}
    designs = {"on_axis": on_axis, "spanning": np.vstack([on_axis, [0.3, 0]])}
    with canvas(out, "example_3_2", "Example 3.2: starts must span", ("x₁", "x₂"), ("x₁", "x₂")) as panels:
        for axes, (name, starts) in zip(panels, designs.items(), strict=True):
            curves = [linear_equation([matrix]).simulate(starts, t) for matrix in (A, B)]
            found[f"distance_{name}"] = hausdorff(*curves)
            for bundle, label, style in zip(curves, "AB", ("C0-", "C1--"), strict=True):
                axes.plot(bundle[..., 0].T, bundle[..., 1].T, style)[0].set_label(label)
            axes.plot(*starts.T, "k.", label="starts")
            axes.set(title=f"Hausdorff distance {found[f'distance_{name}']:.3g}", xlim=(-1, 1))
    return found


def example_3_3(out: Path, *, seed: int = 0, D: float = 1.0) -> dict[str, float]:
    """Two Lipschitz fields that agree where the curves stay, and are D/6 apart elsewhere."""
    other = Equation(lambda x: np.maximum(0, D / 6 - np.abs(np.abs(x) - 2 * D / 3) / 2))
    starts = np.random.default_rng(seed).uniform(-D / 3, D / 3, size=(9, 1))
    return _against_zero(out, "example_3_3", "Example 3.3: equal where the curves go", other, starts, D)


def lemma_4_7(out: Path, *, seed: int = 0, delta: float = 0.2, L: float = 1.0) -> dict[str, float]:
    """A field that is δ/2 from f = 0 away from the starts, with the same curves."""
    starts = np.random.default_rng(seed).uniform(-1, 1, size=(4, 1))
    other = Equation(lambda x: lipschitz_witness(x, starts, delta=delta, L=L, K=delta / 2))
    title = "Lemma 4.7: nothing is learnt away from the curves"
    return _against_zero(out, "lemma_4_7", title, other, starts, 1 + delta / L)


def fast_oscillation(eps: float, starts: ArrayLike, t: ArrayLike) -> Array:
    """The solutions (start, time) of x''' + x'/ε² = 0 from `starts` (start, 3) of (x, x', x'')."""
    (x0, x1, x2), phase = np.asarray(starts, dtype=float).T[..., None], np.asarray(t) / eps
    return x0 + eps * x1 * np.sin(phase) + eps**2 * x2 * (1 - np.cos(phase))


def oscillator(eps: float) -> Equation:
    """x''' + x'/ε² = 0."""
    return linear_equation([[[0.0]], [[-1 / eps**2]], [[0.0]]])


def example_4_1(out: Path, *, seed: int = 0) -> dict[str, float]:
    """The equations for ε and 2ε part as ε shrinks, yet their x come together. The C² distance does tell them apart."""
    del seed  # nothing is random
    starts, t, sizes = grid(3, 1, half_width=0.5, centre=0.5), np.linspace(0, 1, 801), np.geomspace(0.02, 0.3, 7)
    rows = []
    for eps in sizes:
        f, g = oscillator(eps), oscillator(2 * eps)
        positions = [fast_oscillation(size, starts, t)[..., None] for size in (eps, 2 * eps)]
        lifted = hausdorff(f.simulate(starts, t), g.simulate(starts, t), order=3)
        rows.append((hausdorff(*positions), lifted, np.abs(f.f(np.eye(3)) - g.f(np.eye(3))).max()))
    position, lifted, gap = np.transpose(rows)
    bound = 3 * sizes + 8 * sizes**2
    with canvas(out, "example_4_1", "Example 4.1: higher orders need derivatives", ("ε", "distance")) as (axes,):
        axes.loglog(sizes, gap, "k:", label="between the coefficients")
        axes.loglog(sizes, lifted, "C2o-", label="Hausdorff, C²")
        axes.loglog(sizes, position, "C0o-", label="Hausdorff, x alone")
        axes.loglog(sizes, bound, "C0--", label="3ε + 8ε²")
        axes.set_xticks([], minor=True)
        axes.set_xticks(sizes[::2], [f"{eps:.2g}" for eps in sizes[::2]])
    return {
        "eps": float(sizes[0]),
        "coefficient_gap": float(gap[0]),
        "distance_of_positions": float(position[0]),
        "distance_with_derivatives": float(lifted[0]),
        "largest_share_of_bound": float((position / bound).max()),
    }


def blow_up(x0: float, t: ArrayLike) -> tuple[Array, float]:
    """The solution of x' = x² at the times `t`, and the time at which it leaves every bound."""
    return x0 / (1 - x0 * np.asarray(t, dtype=float)), 1 / x0 if x0 > 0 else np.inf


def example_4_2(out: Path, *, seed: int = 0) -> dict[str, float]:
    """x' = x² has no solution beyond t = 1/x₀, which is why Lemma 4.9 limits the horizon."""
    errors, ends = [], []
    with canvas(out, "example_4_2", "Example 4.2: x' = x² blows up", ("t", "x")) as (axes,):
        for k, x0 in enumerate(np.sort(np.random.default_rng(seed).uniform(0.5, 2, size=3))):
            end = blow_up(x0, 0)[1]
            t = end * (1 - np.geomspace(1, 1e-3, 100))
            computed = Equation(np.square).simulate([[x0]], t)[0, :, 0]
            errors.append(np.abs(computed / blow_up(x0, t)[0] - 1).max())
            ends.append(end)
            axes.semilogy(t, computed, f"C{k}", label=f"x₀ = {x0:.2f}")
            axes.axvline(end, color=f"C{k}", linestyle=":")
    return {"first_blow_up_time": float(min(ends)), "largest_relative_error": float(max(errors))}


def example_4_3(out: Path, *, seed: int = 0) -> dict[str, float]:
    """x' = 2√|x| may leave 0 at any time. An integrator finds only the solution that never does."""
    equation, t = Equation(lambda x: 2 * np.sqrt(np.abs(x))), np.linspace(0, 2, 201)
    late = np.maximum(0, t - np.sort(np.random.default_rng(seed).uniform(0, 1.5, size=(4, 1)), axis=0))
    family, computed = late[..., None] ** 2, equation.simulate([[0.0]], t)
    with canvas(out, "example_4_3", "Example 4.3: many solutions from one start", ("t", "x")) as (axes,):
        axes.plot(t, family[..., 0].T, "C0")[0].set_label("max(0, t − t₀)²")
        axes.plot(t, computed[0], "C1--", label="the integrator's")
    return {
        "largest_residual": float(np.abs(2 * late - equation.f(family)[..., 0]).max()),
        "distance_from_computed": hausdorff(family, computed),
    }


def _against_zero(out: Path, name: str, title: str, other: Equation, starts: Array, D: float) -> dict[str, float]:
    x, t = np.linspace(-D, D, 601), np.linspace(0, 1, 21)
    with canvas(out, name, title, ("x", "velocity")) as (axes,):
        axes.plot(x, 0 * x, label="f")
        axes.plot(x, other.f(x), "--", label="f̃")
        axes.plot(starts, 0 * starts, "k.", label="starts, which stay where they are")
    distance = hausdorff(Equation(np.zeros_like).simulate(starts, t), other.simulate(starts, t))
    return {"distance": distance, "field_gap": float(np.abs(other.f(x)).max())}
