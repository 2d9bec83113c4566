"""The structures that may take the first fit's place. Each is plain data, which `Model.restructured` takes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from eqdisc import thresholds
from eqdisc.data.inputs import DOSE, Array
from eqdisc.data.samples import TIME, Samples
from eqdisc.models.sindy import Sindy
from eqdisc.parallel import mapped
from eqdisc.search.linear_structure import linear_structures, rectified_structures
from eqdisc.search.modes import Response, Solved
from eqdisc.search.realisation import Realisation
from eqdisc.search.score import Candidate
from eqdisc.train.refit import is_short
from eqdisc.train.structure.standing import floors, is_exact, unusual
from eqdisc.train.task import Task

_SEARCHED = 2500  # samples from which linear structures are found
_MOST_COLUMNS, _MOST_DOUBLED = 6, 3  # that get linear structures, and a second order
_SECOND_ORDER = ["sin", "abs", "sign", "power"]


def challengers(task: Task, first: Candidate) -> Iterator[dict[str, Any]]:
    samples, model = task.samples, task.model
    assert isinstance(model, Sindy)
    if jumps := unexplained_jumps(samples):
        yield {"cuts": jumps}
    if samples.dim <= _MOST_COLUMNS:
        if samples.dim > 1 and np.ptp(samples.u, axis=0).any() and not task.signature.doses:
            yield from (_coupled(task, lag) for lag in (None, samples.step * np.sqrt(samples.longest) / 2))
        yield from _linear(task, 2 if is_exact(first.fit) else 6)
    if unusual(first) > thresholds.FUNCTION_COST and model.functions is None:
        yield {"degree": min(model.degree or 2, 2), "functions": []}
    if samples.dim <= _MOST_DOUBLED and not task.signature.doses:
        yield {
            "order": 2,
            "degree": 3 if model.degree is None else model.degree,
            "functions": _SECOND_ORDER if model.functions is None else model.functions,
        }
    if model.process_noise is None and not is_short(first):  # in a short record, it would explain any misfit
        if samples.dim == 1 and not task.signature.doses:
            yield _coupled(task, lag=None) | {"process_noise": True, "guesses": {}}
        yield {"process_noise": True, "degree": min(model.degree or 3, 3), "functions": []}


def unexplained_jumps(samples: Samples) -> list[int]:
    """The samples after steps that are large, and far larger than the steps on both sides, while no input moves."""
    steps = np.nan_to_num(np.abs(np.diff(samples.y, axis=0)) / samples.scale) * (samples.h > 0)[:, None]
    beside = maximum_filter(steps, footprint=np.array([[1], [1], [0], [1], [1]]), mode="constant", cval=np.inf)
    found = ((steps > 4 * beside) & (steps > 0.5) & (beside > 0)).any(axis=1) & ~np.diff(samples.u, axis=0).any(axis=1)
    return (1 + np.flatnonzero(found)).tolist()


def _at_steps(samples: Samples) -> Array:
    """Whether an input that is held, or a dose, changes at or beside each sample. A reading may well jump there."""
    abrupt = np.isin(samples.inputs.rules, ("hold", DOSE))
    return maximum_filter(np.diff(samples.u[:, abrupt], axis=0, prepend=samples.u[:1, abrupt]).any(axis=1), 3)


def _linear(task: Task, highest: int) -> Iterator[dict[str, Any]]:
    """The best linear structures up to the `highest` order, with each column driven by the inputs alone."""
    samples = task.samples.without((task.smoothed.noise.excess > 0) & ~_at_steps(task.samples)[:, None])[:_SEARCHED]
    driven = bool(np.ptp(samples.u, axis=0).any())
    if not (samples.seen.sum(axis=0) > 6).all() or not (driven or samples.dim == 1):
        return
    least, together = floors(task), np.ptp(samples.t[samples.first]) == 0 and not driven

    def written(
        found: Sequence[Sequence[tuple[float, Solved]]], *, rectified: bool = False
    ) -> Iterator[dict[str, Any]]:
        for rank in range(min(map(len, found))):
            if sum(own[rank][0] - own[0][0] for own in found) < thresholds.SEARCH_MARGIN * samples.dim:
                realisation = Realisation(task.signature, samples)
                for k, own in enumerate(found):
                    realisation.add(k, responses[k], own[rank][1], rectified=rectified)
                yield realisation.options

    responses = [Response(samples, k) for k in range(samples.dim)]
    found = mapped(lambda k: linear_structures(responses[k], least[k], 3, highest), range(samples.dim))
    yield from written(found)
    y, left = responses[0].y, min((solved.residual.std() for _, solved in found[0]), default=0)
    if samples.dim == 1 and driven and abs(y.min()) < 0.05 * y.max() and left > 0.15 * y.std():
        yield from written([rectified_structures(Response(samples, 0), least[0])], rectified=True)
    if together:
        yield _switching(task)
    if together and _has_baseline(samples):
        responses = [Response(samples, 0, triggered=True)]
        # A trigger comes after a baseline of some samples.
        late = [
            entry
            for entry in linear_structures(responses[0], least[0], 2, min(highest, 3))
            if (entry[1].modes.lags[-1] or 0) > 3 * samples.step
        ]
        yield from written([late])


def _has_baseline(samples: Samples) -> bool:
    """Whether the first readings stay near each other, and the later ones do not."""
    y = samples.y[samples.seen[:, 0], 0]
    return bool(np.ptp(y[: max(len(y) // 20, 4)]) < 0.15 * np.ptp(y))


def _switching(task: Task) -> dict[str, Any]:
    """A decay whose rate and level change at one moment, from the best such regression of the smoothed slopes."""
    region, written = task.region(task.smoothed), Realisation(task.signature, task.samples)
    x, t, slopes = region.points[:, 0], region.points[:, TIME], region.velocities[:, 0]

    def regression(moment: float) -> tuple[float, float, Array]:
        a = np.c_[np.ones(len(x)), x / np.abs(x).max()]
        weights = np.linalg.lstsq(a := np.c_[a, a * (t > moment)[:, None]], slopes)[0]
        return float(np.sum((slopes - a @ weights) ** 2)), moment, weights / np.tile([1, np.abs(x).max()], 2)

    _, moment, weights = min(map(regression, np.quantile(t, np.linspace(0.05, 0.95, 37))), key=lambda entry: entry[0])
    written.add_switching(moment, weights)
    return written.options


def _coupled(task: Task, lag: float | None) -> dict[str, Any]:
    """Columns that are linear in each other and in the inputs; with a `lag`, behind sensors that follow that slowly."""
    region, written = task.region(task.smoothed), Realisation(task.signature, task.samples)
    a = np.c_[region.points[:, :TIME], np.ones(len(region.points))]
    norms = np.linalg.norm(a, axis=0) + 1e-300
    written.add_coupled(np.linalg.lstsq(a / norms, region.velocities)[0].T / norms, lag)
    return written.options
