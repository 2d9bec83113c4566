"""Some runs of the data beside the model's own simulation of them, as much as a plot can show."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eqdisc.data.inputs import Inputs
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.result.simulation import follow, half_band
from eqdisc.solve.simulate import Course

if TYPE_CHECKING:
    from eqdisc.result.result import Result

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


def compare(result: "Result", samples: Samples) -> list[Stretch]:
    """Up to `MOST_RUNS` runs, each simulated from its fitted start. Of many, those that differ most are taken."""
    first = np.flatnonzero(samples.first)
    last, span = np.r_[first[1:], len(samples)], result.coverage.span[: len(result.states)]
    runs = np.flatnonzero(last - first > 1)
    ends = np.array([np.r_[result.fitted[run][0] / span, result.fitted[run][-1] / span] for run in runs])
    chosen, gaps = [], np.r_[np.inf, np.full(len(runs) - 1, 1e300)]
    for _ in range(min(MOST_RUNS, len(runs))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(ends - ends[chosen[-1]], axis=1))
        gaps[chosen] = -1
    effort = _EFFORT / len(chosen)
    return [_stretch(result, samples, run, first[run], span, effort) for run in runs[sorted(chosen)]]


def _stretch(result: "Result", samples: Samples, run: int, offset: int, span: Array, effort: float) -> Stretch:
    fitted, label = result.fitted[run], result.data.labels[run]
    coarse = fitted[:: 1 + len(fitted) // 5000, samples.measured] / span[samples.measured]
    travel = np.abs(np.diff(coarse, axis=0)).sum(axis=0).max()
    whole = result.verdict == "uninformative" or travel < 1.5 * _MOST_TRAVEL
    count = len(fitted) if whole else int(len(fitted) * _MOST_TRAVEL / travel)
    t, u = samples.t[offset : offset + max(count, 2)], samples.inputs[offset : offset + max(count, 2)]
    if result.verdict == "uninformative":
        nothing = np.empty((0, len(span)))
        return Stretch(label, slice(offset, offset + count), t[:0], nothing, nothing, t[:0], True)

    parts, restarts, start, length = [], [], 0, len(t)
    for piece in range(_MOST_PIECES):
        rows = slice(start, start + length)
        course, places = _refined(Course(t[rows], u[rows], run))
        solution = follow(result, fitted[start], course, effort)
        half, effort = half_band(result, course, solution), effort - solution.calls
        gone = ~(np.abs(solution.x - fitted[0]) < _FAR * span)[:, samples.measured].all(axis=1)
        lost = gone | (half > span / 2)[:, samples.measured].any(axis=1)
        # Constants too uncertain for any forecast are shown as such, by the band.
        lost = lost if places.searchsorted(lost.argmax()) >= len(t) // 40 else gone
        steps = max(int(places.searchsorted(lost.argmax())) - 1, 1) if lost.any() else len(t[rows]) - 1
        parts += [np.c_[course.t, solution.x, half][: places[steps] + 1], np.full((1, 1 + 2 * len(span)), np.nan)]
        start, length = start + steps, 2 * steps + 2
        if start >= len(t) - 1 or effort <= 0 or piece == _MOST_PIECES - 1:
            break
        restarts.append(t[start])
    times, x, half = np.split(np.vstack(parts), [1, 1 + len(span)], axis=1)
    # A simulation that keeps failing must not hide the data that it fails on.
    shown = start + 1 if effort <= 0 or start > len(t) // 5 else len(t)
    return Stretch(label, slice(offset, offset + shown), times[:, 0], x, half, np.array(restarts), shown == len(fitted))


def _refined(course: Course) -> tuple[Course, Array]:
    """The course with each interval cut into as many parts as a smooth drawing needs, and where its own times went."""
    h = np.diff(course.t)
    cuts = np.ceil(_DRAWN * np.maximum(h / h.sum(), 1 / len(h))).astype(int)
    places, i = np.r_[0, np.cumsum(cuts)], np.repeat(np.arange(len(h)), cuts)
    fractions, inputs = (np.arange(len(i)) - places[i]) / cuts[i], course.inputs
    t = np.r_[course.t[i] + fractions * h[i], course.t[-1]]
    u = np.vstack([inputs.at(i, h[i], fractions[:, None])[:, 0], inputs.values[-1:]])
    return Course(t, Inputs.of(t, u, inputs.rules), course.run), places
