"""A fit's error out of sample: each quarter of the data is forecast by constants that were fitted without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.optimiser import minimise
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.fields.field import Field
from eqdisc.parallel import mapped
from eqdisc.solve.onward import onward

_FOLDS = 4
_MOST_STRETCHES = 8  # that are simulated in one fold
_LONGEST = 2500  # samples in one of them
_FAR = 3.0  # times a channel's variation: what a diverged forecast counts as
_STRETCHED = 1.3  # by how much the starts and the inputs are moved outwards, to see whether a model runs away


class Errors(NamedTuple):
    """Mean squared errors of free-running forecasts, (folds, channels): out of sample, and of the fit itself."""

    held_out: Array
    fitted: Array

    @property
    def rms(self) -> Array:
        return np.sqrt(np.nansum(self.held_out, axis=0) / np.isfinite(self.held_out).sum(axis=0))


def folds(samples: Samples) -> Array:
    """Each sample's fold: by whole trajectories if there are enough. The first few of each are in none, and are −1."""
    piece = np.cumsum(samples.first) - 1
    length, read = np.bincount(piece)[piece], np.cumsum(samples.seen.any(axis=1))
    before: Array = read - samples.seen.any(axis=1)
    before, readings = before - before[samples.first][piece], np.bincount(piece, samples.seen.any(axis=1))[piece]
    fold = piece % _FOLDS if piece[-1] + 1 >= _FOLDS else _FOLDS * samples.place // length
    return np.where(before < np.clip(readings // 6, 1, 10), -1, fold)


def cross_validated(fit: Fit, constrain: Callable[[Field], Field] | None = None) -> Errors:
    problem, samples, noise = fit.problem, fit.problem.samples, fit.problem.noise
    fold = folds(samples)
    soft = fit.field.softened(fit.points, thresholds.RAMP_WIDTH)
    masks = [fold == k for k in range(_FOLDS)]
    if samples.first.sum() < _FOLDS:  # a stretch between two others is easier than what comes after the data
        masks += [fold >= _FOLDS // 2]

    def errors(held: Array) -> list[Array]:
        apart = replace(problem, noise=replace(noise, excess=noise.excess + 1e6 * noise.variance * held[:, None]))
        other = minimise(_with_usual_starts(apart, fit, held), soft, fit.x, steps=8, constrain=constrain)
        return [_squares(one.estimate._replace(problem=problem), held) for one in (other or fit, fit)]

    found = mapped(errors, filter(np.any, masks), threads=fit.suits_threads)
    return Errors(*np.array(found).reshape(-1, 2, samples.y.shape[1]).swapaxes(0, 1))


def _with_usual_starts(problem: Problem, fit: Fit, held: Array) -> Problem:
    """Each run that is held out gets a reading of its hidden starts: those of the others, with their scatter."""
    samples, dim = problem.samples, problem.dim
    opens, x = np.flatnonzero(samples.first), fit.x[problem.mesh.first]
    out, hidden = np.add.reduceat(held, opens) > 0, np.flatnonzero(~samples.measured[:dim])
    if out.all() or not len(hidden) or problem.noise.memory.any():
        return problem
    y, excess, place = samples.y.copy(), problem.noise.excess.copy(), np.ix_(opens[out], hidden)
    y[place] = np.where(np.isnan(problem.pinned[place]), x[~out][:, hidden].mean(axis=0), np.nan)
    excess[place] = x[~out][:, hidden].var(axis=0)
    return replace(problem.on(replace(samples, y=y)), noise=replace(problem.noise, excess=excess))


def _squares(fit: Estimate, held: Array) -> Array:
    """Each channel's mean squared error in forecasts of the `held` stretches, each from the row before it."""
    problem, samples, x = fit.problem, fit.problem.samples, fit.x[fit.problem.mesh.at_samples]
    field, gaps = fit.field.softened(samples.points(x), thresholds.RAMP_WIDTH / 10), []
    kept = problem.noise.excess == 0
    begins, ends = np.flatnonzero(held & ~np.roll(held, 1)), 1 + np.flatnonzero(held & ~np.r_[held[1:], False])
    for begin, end in list(zip(begins, ends, strict=True))[:: 1 + len(begins) // (_MOST_STRETCHES + 1)]:
        first = max(begin - samples.place[begin], begin - _LONGEST)
        rows = slice(first, min(end, begin + _LONGEST))
        curve = onward(
            problem.transition, field, x[first:begin], samples[rows], problem.scale, 500 + 5 * (rows.stop - first)
        )
        predicted = problem.observation.readings(field, samples.points(curve, rows))
        misses = np.fmin(np.abs(predicted - samples.y[rows]), _FAR * samples.scale)
        gaps.append(np.where((samples.seen & kept)[rows], misses, np.nan)[begin - first :])
    squares = np.vstack(gaps) ** 2
    return np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0)


def runs_away(fit: Fit) -> bool:
    """Whether a simulation leaves the data far behind, from a start and with inputs that are a little beyond theirs."""
    problem, samples = fit.problem, fit.problem.samples
    x, u = fit.x[problem.mesh.at_samples], samples.u
    inputs = replace(
        samples.inputs, values=np.where(samples.inputs.doses, u, u.mean(axis=0) + _STRETCHED * (u - u.mean(axis=0)))
    )
    end = min(int(np.r_[samples.first[1:], True].argmax()) + 1, _LONGEST)
    course, field = replace(samples, inputs=inputs)[:end], fit.field.softened(fit.points, thresholds.RAMP_WIDTH)
    middle, span = x.mean(axis=0), np.ptp(x, axis=0) + problem.scale
    for start in x[np.unique([0, *np.abs(x - middle).argmax(axis=0)[:2]])] if fit.field.signature.inputs else x[:1]:
        beyond = middle + _STRETCHED * (start - middle)
        beyond = np.where(x.min(axis=0) > 0, np.maximum(beyond, start / _STRETCHED), beyond)
        curve = onward(problem.transition, field, beyond[None], course, problem.scale, 500 + 5 * end)
        if not (np.abs(curve - middle) < 10 * span).all():
            return True
    return False
