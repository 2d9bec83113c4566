"""The data against the model through time, and the style that all of a result's plots share."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
lazy from matplotlib import pyplot

from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import printable
from eqdisc.report.stretches import Stretch, compare

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # Okabe and Ito's, which suit every kind of colour vision
GREY = "#59636e"
MOST_STATES, MOST_INPUTS = 12, 3
_DOTS = 6000  # in one column of panels
_CROSS: Any = {"color": "#cf222e", "marker": "x", "markersize": 4, "markeredgewidth": 0.8, "linestyle": ""}
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 5),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "eqdisc",
}


@contextmanager
def style() -> Iterator[None]:
    """Inside, a name with dollar signs is not read as mathematics."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def label(name: str, width: int = 40) -> str:
    return "\n".join(textwrap.wrap(printable(name), width, max_lines=2, placeholder="…"))


def panels(figure: Figure, rows: int, columns: int, size: tuple[float, float], *, top: float = 0.3, **grid: Any) -> Any:
    """A grid of axes, each `size` inches with its labels. The margins are fixed, since measuring them is slow."""
    width, height = columns * size[0], rows * size[1] + top + 0.35
    figure.set_size_inches(width, height)
    margins = {"left": 0.85 / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - top / height}
    spaces = {"wspace": 0.85 / (size[0] - 1), "hspace": 0.22 / size[1]}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spaces | grid)
    for one in axes.flat:
        one.locator_params(nbins=5)
    return axes


def thinned(count: int, most: int) -> Array:
    """At most `most` of `count` places, in order. They are drawn at random, since a fixed stride would alias."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).permutation(count)[:most])


def overview(result: FittedModel) -> Figure:
    samples = result.samples
    with style():
        figure = pyplot.figure()
        through_time(figure, result, samples, compare(result, samples))
    return figure


def through_time(figure: Figure, result: FittedModel, samples: Samples, stretches: Sequence[Stretch]) -> None:
    """A row for each state, with the simulation on the left and the residuals on the right; then the inputs."""
    signature, unit = result.source.signature, result.data.time_unit
    states = np.argsort(~samples.measured, kind="stable")[:MOST_STATES].tolist()
    inputs = [k for k, name in enumerate(signature.inputs) if result.reads(name)][:MOST_INPUTS]
    rows = len(states) + len(inputs)
    height = 2.8 if rows == 1 else 2.0 if rows < 4 else 1.25
    grid = panels(figure, rows, 2, (5.0, height), top=0.65, width_ratios=(5, 3))
    given, samples = samples.y, samples.without(result.flags != 0)
    fitted, dots, width = result.predicted, min(_DOTS // rows, 1500), int(12 * height)
    for (left, right), k in zip(grid, states, strict=False):
        _state(left, samples, stretches, k, fitted[:, k], dots // len(stretches))
        left.set_ylabel(label(signature.channels[k] + " (hidden)" * (not samples.measured[k]), width))
        if samples.measured[k]:
            _residuals(right, samples, stretches, samples.y[:, k] - fitted[:, k], result.noise[k], dots)
            _mark_left_out(left, right, result, stretches, given[:, k], fitted[:, k], result.flags[:, k])
        else:
            right.remove()
    for (left, right), k in zip(grid[len(states) :], inputs, strict=True):
        for stretch, colour in zip(stretches, COLOURS, strict=False):
            steps = "steps-post" if samples.inputs.rules[k] == "hold" else "default"
            if samples.inputs.doses[k]:
                left.vlines(samples.t[stretch.rows], 0, samples.u[stretch.rows, k], color=colour)
                continue
            left.plot(samples.t[stretch.rows], samples.u[stretch.rows, k], color=colour, linewidth=1, drawstyle=steps)
        left.set_ylabel(label(f"{signature.inputs[k]} ({'dose' if samples.inputs.doses[k] else 'input'})", width))
        right.remove()

    for column, title in zip(grid.T, ("Data and simulation", "Residuals"), strict=True):
        *upper, lowest = (axes for axes in column if axes.figure is not None and axes in figure.axes)
        (upper[0] if upper else lowest).set_title(title)
        lowest.set_xlabel(label(signature.time + f" ({unit})" * bool(unit)))
        low, high = min(a.dataLim.x0 for a in (*upper, lowest)), max(a.dataLim.x1 for a in (*upper, lowest))
        for axes in (*upper, lowest):
            axes.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))
            axes.tick_params(labelbottom=axes is lowest)
            axes.xaxis.get_offset_text().set_visible(axes is lowest)
    _legend(figure, stretches, several=len(result.data) > 1, marked=bool(result.flags.any()))


def limits(*values: Array, margin: float = 0.06) -> tuple[float, float]:
    """A range that holds all the finite `values`, and is never empty."""
    flat = np.concatenate([np.ravel(part) for part in values])
    flat = flat[np.isfinite(flat)]
    low, high = (flat.min(), flat.max()) if len(flat) else (0.0, 0.0)
    pad = margin * (high - low) if high - low > 1e-12 * abs(high) else 0.05 * abs(high) or 1.0
    return low - pad, high + pad


def dotted(axes: Axes, x: Array, y: Array, colour: str, crowd: int) -> None:
    """Dots that shrink and fade as the `crowd` in their axes grows."""
    size, alpha = (5, 0.8) if crowd < 80 else (3.2, 0.55) if crowd < 600 else (2.2, 0.45)
    axes.plot(x, y, "o", color=colour, markersize=size, alpha=alpha, markeredgewidth=0)


def _state(axes: Axes, samples: Samples, stretches: Sequence[Stretch], k: int, fitted: Array, dots: int) -> None:
    measured = [samples.y[stretch.rows, k] for stretch in stretches]
    simulated = [stretch.x[:, k] for stretch in stretches]
    low, high = limits(*(measured if samples.measured[k] else (fitted[stretch.rows] for stretch in stretches)))
    # A simulation that runs away must not flatten the data.
    floor, ceiling = low - (high - low) / 2, high + (high - low) / 2
    crowd = sum(min(np.isfinite(y).sum(), dots) for y in measured)
    for stretch, y, x, colour in zip(stretches, measured, simulated, COLOURS, strict=False):
        seen = np.flatnonzero(np.isfinite(y))
        seen = seen[thinned(len(seen), dots)]
        dotted(axes, samples.t[stretch.rows][seen], y[seen], colour if len(stretches) > 1 else GREY, crowd)
        some = (np.arange(len(x)) % (1 + len(x) // 800) == 0) | np.isnan(x)
        ends = (np.clip(x + sign * stretch.half[:, k], 2 * floor - high, 2 * ceiling - low)[some] for sign in (-1, 1))
        axes.fill_between(stretch.t[some], *ends, color=colour, alpha=0.2, linewidth=0)
        axes.plot(stretch.t, np.clip(x, 2 * floor - high, 2 * ceiling - low), color=colour, linewidth=1.2)
        for time in stretch.restarts:
            axes.axvline(time, color=colour, linestyle=":", linewidth=1)
    axes.set_ylim(limits(*measured, *(np.clip(x, floor, ceiling) for x in simulated)))


def _residuals(
    axes: Axes, samples: Samples, stretches: Sequence[Stretch], residuals: Array, noise: float, dots: int
) -> None:
    seen = np.flatnonzero(np.isfinite(residuals))
    seen = np.union1d(seen[thinned(len(seen), dots)], seen[np.argsort(np.abs(residuals[seen]))[-20:]])
    rest = np.ones(len(seen), dtype=bool)
    groups = []
    for stretch, colour in zip(stretches if samples.run[-1] else (), COLOURS, strict=False):
        groups.append((samples.run[seen] == samples.run[stretch.rows.start], colour))
        rest &= ~groups[-1][0]
    for group, colour in [(rest, GREY), *groups]:
        dotted(axes, samples.t[seen[group]], residuals[seen[group]], colour, len(seen))
    axes.axhspan(-2 * noise, 2 * noise, color=GREY, alpha=0.12, linewidth=0)
    largest = np.abs(residuals[seen]).max(initial=0)
    axes.set_ylim(limits(np.array([-1, 1]) * np.clip(2.2 * noise, largest, 2 * largest or np.inf)))


def _mark_left_out(
    left: Axes, right: Axes, result: FittedModel, stretches: Sequence[Stretch], y: Array, fitted: Array, flags: Array
) -> None:
    """Crosses on the flagged values, and on outliers' residuals. Only unexplained ones widen the axes."""
    drawn, t = np.zeros(len(y), dtype=bool), result.samples.t
    for stretch in stretches:
        drawn[stretch.rows] = True
    for axes, values, marked in ((left, y, drawn & (flags != Flag.USED)), (right, y - fitted, flags >= Flag.OUTLIER)):
        rows = np.flatnonzero(marked)
        rows, shown = rows[thinned(len(rows), 400)], values[marked & (flags == Flag.UNEXPLAINED)]
        ends = limits(np.array(axes.get_ylim()), shown) if len(shown) else axes.get_ylim()
        axes.plot(t[rows], values[rows].clip(*ends), clip_on=False, zorder=1, **_CROSS)
        axes.set_ylim(ends)


def _legend(figure: Figure, stretches: Sequence[Stretch], several: bool, marked: bool) -> None:
    colour = GREY if several else COLOURS[0]
    entries: dict[str, Any] = {"data": Line2D([], [], color=GREY, marker="o", markersize=4, linestyle="")}
    if marked:
        entries["left out, or a limit"] = Line2D([], [], **_CROSS)
    if any(len(stretch.t) for stretch in stretches):
        entries["simulation"] = Line2D([], [], color=colour)
    if any(np.isfinite(stretch.half).any() for stretch in stretches):
        entries["95% band"] = Patch(color=colour, alpha=0.2, linewidth=0)
    for stretch, colour in zip(stretches if several else (), COLOURS, strict=False):
        entries[f"run {printable(stretch.label):.16}"] = Patch(color=colour)
    figure.legend(entries.values(), entries, loc="upper center", ncols=len(entries), handlelength=1.2)
