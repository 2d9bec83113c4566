"""Some runs of the data beside the model's own simulation of them, as much as a plot can show."""

from dataclasses import dataclass

import numpy as np

from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import nodes_of
from eqdisc.fitted.bands import follow, half_band
from eqdisc.fitted.model import FittedModel

MOST_RUNS = 4
_MOST_TRAVEL = 50  # times its range that a state may move in the stretch that is shown
_EFFORT = 60_000  # evaluations of the field, for all the runs together
_MOST_PIECES = 8
_FAR = 10  # times the data's range, from which a simulation counts as diverged
_DRAWN = 400  # a curve has at least this many points, however few the samples


@dataclass(frozen=True)
class Stretch:
    """The first part of one run.

    Attributes:
        rows: Its samples, among those of all the runs.
        t, x, half: The simulation: times, states (time, dim) and half the width of their band. NaN ends each piece.
        restarts: When the simulation is put back on the fitted curve, because it had diverged or its band had grown
            as wide as the data's range.
        whole: Whether this is all of the run.
    """

    label: str
    rows: slice
    t: Array
    x: Array
    half: Array
    restarts: Array
    whole: bool


def compare(result: FittedModel, samples: Samples) -> list[Stretch]:
    """Up to `MOST_RUNS` runs, each simulated from its fitted start. Of many, those that differ most are taken."""
    first, predicted = np.flatnonzero(samples.first), np.nan_to_num(result.predicted)
    last, span = (
        np.r_[first[1:], len(samples)],
        np.ptp(predicted, axis=0) + 1e-8 * np.abs(predicted).max(axis=0) + 1e-300,
    )
    runs = np.flatnonzero(last - first > 1)
    ends = np.c_[predicted[first[runs]] / span, predicted[last[runs] - 1] / span]
    chosen, gaps = [], np.r_[np.inf, np.full(len(runs) - 1, 1e300)]
    for _ in range(min(MOST_RUNS, len(runs))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(ends - ends[chosen[-1]], axis=1))
        gaps[chosen] = -1
    effort = _EFFORT / len(chosen)
    return [_stretch(result, samples, run, first[run], span, effort) for run in runs[sorted(chosen)]]


def _stretch(result: FittedModel, samples: Samples, run: int, offset: int, span: Array, effort: float) -> Stretch:
    fitted, label = np.nan_to_num(result.predicted[offset : offset + len(result.fitted[run])]), result.data.labels[run]
    coarse = fitted[:: 1 + len(fitted) // 5000, samples.measured] / span[samples.measured]
    travel = np.abs(np.diff(coarse, axis=0)).sum(axis=0).max()
    whole = result.verdict == "uninformative" or travel < 1.5 * _MOST_TRAVEL
    count = len(fitted) if whole else int(len(fitted) * _MOST_TRAVEL / travel)
    t, u = samples.t[offset : offset + max(count, 2)], samples.inputs[offset : offset + max(count, 2)]
    if result.verdict == "uninformative":
        nothing = np.empty((0, len(span)))
        return Stretch(label, slice(offset, offset + count), t[:0], nothing, nothing, t[:0], True)

    smooth = result.transition.divisible and not nodes_of("change", result.observation.exprs)
    parts, restarts, start, length = [], [], 0, len(t)
    for piece in range(_MOST_PIECES):
        rows = slice(start, start + length)
        course, places = _refined(Samples.course(t[rows], u[rows], samples.dim, run), smooth)
        solution = follow(result, fitted[start, : samples.dim], course, effort)
        half, effort = half_band(result, course, solution), effort - solution.calls
        x = result.observation.readings(result.source, course.points(solution.x))
        gone = (np.abs(x - fitted[0]) > _FAR * span)[:, samples.measured].any(axis=1) | np.isnan(solution.x[:, 0])
        lost = gone | (half > span / 2)[:, samples.measured].any(axis=1) & (not result.process_noise)
        # Constants too uncertain for any forecast are shown as such, by the band.
        lost = lost if places.searchsorted(lost.argmax()) >= len(t) // 40 else gone
        steps = max(int(places.searchsorted(lost.argmax())) - 1, 1) if lost.any() else len(t[rows]) - 1
        parts += [np.c_[course.t, x, half][: places[steps] + 1], np.full((1, 1 + 2 * len(span)), np.nan)]
        start, length = start + steps, 2 * steps + 2
        if start >= len(t) - 1 or effort <= 0 or piece == _MOST_PIECES - 1:
            break
        restarts.append(t[start])
    times, x, half = np.split(np.vstack(parts), [1, 1 + len(span)], axis=1)
    # A simulation that keeps failing must not hide the data that it fails on.
    shown = start + 1 if effort <= 0 or start > len(t) // 5 else len(t)
    return Stretch(label, slice(offset, offset + shown), times[:, 0], x, half, np.array(restarts), shown == len(fitted))


def _refined(course: Samples, divisible: bool) -> tuple[Samples, Array]:
    """The course with each interval cut into as many parts as a smooth drawing needs, and where its own times went."""
    h = course.h
    mesh = Mesh(course, np.ceil(_DRAWN * divisible * (h > 0) * np.maximum(h / h.sum(), 1 / len(h))).clip(1).astype(int))
    return mesh.as_course(), mesh.at_samples
