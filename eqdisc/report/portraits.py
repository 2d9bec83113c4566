"""Plots over state space: the phase portrait, and the certificate as a map."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from eqdisc.data.trajectories import Array
from eqdisc.diagnose.certification import certificate_of
from eqdisc.expressions.tree import nodes_of
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Signature
from eqdisc.fitted.coverage import Coverage
from eqdisc.fitted.model import FittedModel
from eqdisc.report.plots import COLOURS, GREY, dotted, label, limits, panels, thinned

_COVERED = "#e7eff6"
_DOTS = 1500


def planes(signature: Signature) -> list[tuple[int, int]]:
    """Up to three pairs of states to plot against each other. A position goes with its own velocity."""
    dim, block = signature.dim, signature.block
    if signature.order > 1:
        return [(k, k + block) for k in range(block)][:3]
    return [(0, 1), (0, 2), (1, 2)] if dim == 3 else [(k, k + 1) for k in range(0, dim - 1, 2)][:3]


def is_autonomous(field: Field) -> bool:
    """Whether the states alone decide the field."""
    plain = not (field.varying or field.signature.interval or nodes_of("at", field.equations().values()))
    return plain and not (
        field.differs_by_run or any(map(field.reads, (*field.signature.inputs, field.signature.time)))
    )


def phase_portrait(figure: Figure, field: Field, points: Array, curves: Sequence[Array], most: int = 3) -> None:
    """The `points` (samples, width) of the data and the region that they cover, with the model's `curves` (time, dim).

    An autonomous field in the plane is drawn as arrows. With one state, its rate is plotted against it.
    """
    names, pairs = field.signature.states, planes(field.signature)[:most]
    row = panels(figure, 1, max(len(pairs), 1), (4.8, 3.7) if len(pairs) < 3 else (3.4, 2.7), top=0.2)[0]
    dots = points[thinned(len(points), _DOTS // len(row))]
    if not pairs:
        _rate_against_state(row[0], field, points, dots)
    for axes, (i, j) in zip(row, pairs, strict=False):
        across, up = limits(points[:, i], margin=0.2), limits(points[:, j], margin=0.2)
        grid = _grid(across, up, 70)
        covered = ~Coverage(points[:, [i, j, -1]], 2).misses(grid.reshape(-1, 2)).reshape(grid.shape[:2])
        axes.contourf(grid[..., 0], grid[..., 1], covered, levels=[0.5, 1.5], colors=[_COVERED])
        if len(names) == 2 and is_autonomous(field):
            _arrows(axes, field, points[0], across, up)
        dotted(axes, dots[:, i], dots[:, j], GREY, max(len(dots), 80))
        for k, curve in enumerate(curves):
            x, y = (np.clip(curve[:, c], 11 * a - 10 * b, 11 * b - 10 * a) for c, (a, b) in ((i, across), (j, up)))
            axes.plot(x, y, color=COLOURS[k % len(COLOURS)], linewidth=1.1)
        axes.set(xlim=across, ylim=up, xlabel=label(names[i]), ylabel=label(names[j]))


def _grid(across: tuple[float, float], up: tuple[float, float], count: int) -> Array:
    return np.stack(np.meshgrid(np.linspace(*across, count), np.linspace(*up, count)), axis=-1)


def _elsewhere(point: Array, states: Array) -> Array:
    """Copies of a `point` with other `states` (n, dim)."""
    return np.c_[states, np.tile(point[states.shape[1] :], (len(states), 1))]


def _arrows(axes: Axes, field: Field, point: Array, across: tuple[float, float], up: tuple[float, float]) -> None:
    states = _grid(across, up, 17)[1:-1, 1:-1].reshape(-1, 2)
    span = np.array([across[1] - across[0], up[1] - up[0]])
    rates = field.rates(_elsewhere(point, states))
    arrows = np.nan_to_num(rates / np.linalg.norm(rates / span, axis=1, keepdims=True) / 26, posinf=0, neginf=0)
    axes.quiver(*states.T, *arrows.T, angles="xy", scale_units="xy", scale=1, pivot="mid", color="#9aa5b1", width=0.003)


def _rate_against_state(axes: Axes, field: Field, points: Array, dots: Array) -> None:
    name, across, rates = field.signature.states[0], limits(points[:, 0], margin=0.2), field.rates(dots)[:, 0]
    axes.axvspan(points[:, 0].min(), points[:, 0].max(), color=_COVERED)
    axes.axhline(0, color=GREY, linewidth=0.6)
    if is_autonomous(field):
        x = np.linspace(*across, 300)[:, None]
        axes.plot(x, field.rates(_elsewhere(points[0], x)), color=COLOURS[0], linewidth=1.2)
    dotted(axes, dots[:, 0], rates, GREY, max(len(dots), 80))
    up = limits(rates, np.zeros(1), margin=0.3)
    axes.set(xlim=across, ylim=up, xlabel=label(name), ylabel=label(f"rate of {name}"))


def certificate_map(figure: Figure, result: FittedModel) -> None:
    """The certificate's bounds: as curves for one state, a map for two, and at points of the data for more."""
    certificate, coverage, names = certificate_of(result, {}), result.coverage, result.states
    axes = panels(figure, 1, 1, (5.8, 3.7), top=0.2)[0, 0]
    ranges = [limits(np.array([coverage.low[k], coverage.high[k]]), margin=0) for k in range(len(names))]
    if len(names) == 1:
        x = np.linspace(*ranges[0], 300)
        lower, upper = certificate.bounds(x)
        axes.fill_between(x, lower, upper, color=COLOURS[0], alpha=0.25)
        axes.set(xlabel=label(names[0]), ylabel="field error", ylim=(0, limits(upper)[1]))
        return
    points = _grid(ranges[0], ranges[1], 35).reshape(-1, 2) if len(names) == 2 else coverage.states[:800]
    lower, upper = certificate.bounds(points)
    levels = _levels(upper)
    upper, shades = upper.clip(levels[0], levels[-1]), colormaps["YlOrBr"]
    colouring = {"cmap": shades, "norm": BoundaryNorm(levels, shades.N)}
    if len(names) == 2:
        drawn = axes.contourf(*(a.reshape(35, 35) for a in (*points.T, upper)), levels=levels, **colouring)
        dotted(axes, coverage.states[:800, 0], coverage.states[:800, 1], "#1f2328", 800)
    else:
        drawn = axes.scatter(*points.T[:2], c=upper, s=14, edgecolors=GREY, linewidths=0.2, **colouring)
    axes.plot(*points[lower > 0].T[:2], "x", color=COLOURS[0], markersize=3)
    figure.colorbar(drawn, ax=axes, format="%g", label="upper bound on the field error")
    figure.subplots_adjust(right=0.9)
    axes.set(xlabel=label(names[0]), ylabel=label(names[1]))


def _levels(values: Array) -> Array:
    """Round numbers, evenly spaced in their logarithm, that enclose the finite `values`."""
    low, high = np.log10(np.maximum(limits(values, margin=0), 1e-300))
    steps = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8] if high - low < 0.9 else [1, 2, 5] if high - low < 3 else [1]
    levels = np.outer(10.0 ** np.arange(np.floor(low) - 1, np.ceil(high) + 2), steps).ravel()
    return levels[levels.searchsorted(10**low) - 1 : levels.searchsorted(10**high) + 1]
