"""The stages of a `ReactionModel`: maximum likelihood from many starts, and from hops around the best of them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.errors import FitError
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.likelihood import Likelihood, Point
from eqdisc.estimate.problem import Problem
from eqdisc.measurement.noise import PRECISION, Noise
from eqdisc.models.reactions import ReactionModel
from eqdisc.parallel import mapped
from eqdisc.search.score import Candidate
from eqdisc.solve.reactions import TIGHT, Reactions
from eqdisc.train.state import Stage, State
from eqdisc.train.task import Task

_ROUGH, _FINE = 1e-4, 1e-6  # the solver's tolerances, in the search and at an optimum
_TRIES, _DRAWN = 4, 4  # in a step of training, and the draws of which a start is the best
_STEPS, _KEPT = 200, 4  # in a try, and the optima to hop from
_AGREEING, _FEWEST = 4, 40  # starts from afar that must reach the best optimum, and tries since the last gain
_EXPLAINED = 2.0  # the mean square of the standardised residuals
_IDLE = 600  # tries without a gain, after which a rare optimum is trusted too
_WORK = 7.5e9  # instructions of the solver, which take about a minute and a half
_SAME = 0.1  # in the logarithm of the likelihood


def stages() -> list[Stage]:
    return [Stage("start", search, 100), Stage("roll out", conclude, closing=True)]


def _likelihood(task: Task) -> Likelihood:
    model, signature, transition = task.model, task.signature, task.transition
    assert isinstance(model, ReactionModel)
    assert isinstance(transition, Reactions)
    if (Likelihood,) not in task.made:
        exprs = (*task.observation.exprs, *(model.parsed(model.noise, signature)[name] for name in signature.outputs))
        task.made[Likelihood,] = Likelihood(model.unfitted(signature), transition, task.samples, exprs, model.priors)
    return task.made[Likelihood,]


def search(task: Task, state: State) -> State:
    """Try some more starts. The memo holds the best few optima, each as its cost and then its scaled constants."""
    likelihood, rng = _likelihood(task), np.random.default_rng([task.seed, state.repeats])
    memo: dict[str, Any] = {
        "optima": np.zeros((0, 1 + len(likelihood.low))),
        "agreeing": 0,
        "idle": 0,
        "work": 0.0,
    } | dict(state.memo)
    solver, optima = likelihood.transition.bundles(likelihood.field), memo["optima"]
    solver.work, least = [memo["work"]], optima[0, 0] if len(optima) else np.inf
    count = _TRIES if len(likelihood.low) else 1
    from_afar = [len(optima) < 2 or state.repeats < 6 or attempt % 3 == 0 for attempt in range(count)]
    starts = [
        [_drawn(task, likelihood, rng) for _ in range(_DRAWN)] if afar else [_hopped(likelihood, optima, rng)]
        for afar in from_afar
    ]
    for afar, point in zip(from_afar, mapped(partial(_descended, likelihood, optima), starts), strict=True):
        if point.cost < np.inf:
            best = optima[0, 0] if len(optima) else np.inf
            new = point.cost < best - _SAME
            memo["agreeing"] = (not new) * memo["agreeing"] + (afar and point.cost < best + _SAME)
            memo["idle"], optima = (memo["idle"] + 1) * (not new), _with(optima, point)
    # Many starts may agree on a plateau where the model explains nothing.
    agreed = memo["agreeing"] >= _AGREEING and memo["idle"] >= _FEWEST
    agreed = agreed and likelihood.at(optima[0, 1:], _ROUGH).mean_square < _EXPLAINED
    done = agreed or not len(likelihood.low) or memo["idle"] >= _IDLE or sum(solver.work) > _WORK
    if not len(optima) and (done or state.repeats > 20):
        raise FitError(
            "The model cannot be solved from any start within its bounds. Check them, and its initial values."
        )
    state = replace(state, again=not done).noting(**memo | {"optima": optima, "work": sum(solver.work)})
    if len(optima) and optima[0, 0] < least - _SAME and (fit := _as_fit(task, likelihood, optima[0, 1:])):
        return state.holding(Candidate(fit))
    if not (state.has_begun or done or state.repeats > 20):
        return search(task, replace(state, repeats=state.repeats + 1))
    if not state.has_begun:
        raise FitError("The model cannot be solved precisely at its best constants. Narrow their bounds.")
    return state


def _descended(likelihood: Likelihood, optima: Array, starts: list[Array]) -> Point:
    """From the best of some starts, for as long as it may come to join the `optima`."""
    point = min((likelihood.at(start, _ROUGH) for start in starts), key=lambda point: point.cost)
    point = point.improved(_STEPS, optima[-1, 0] if len(optima) >= _KEPT else np.inf)
    leads = not len(optima) or point.cost < optima[0, 0] + 3 * _SAME
    return likelihood.at(point.scaled, _FINE).improved(20) if leads else point


def _drawn(task: Task, likelihood: Likelihood, rng: np.random.Generator) -> Array:
    """A start from afar: anywhere within the bounds, near their middle, or near the data's pace."""
    model, names = task.model, [c.name for c in likelihood.field.constants]
    assert isinstance(model, ReactionModel)
    low, high = likelihood.low.clip(-30), likelihood.high.clip(max=30)
    pace = likelihood.scaled(np.full((len(low), 1), 5 / np.ptp(task.samples.t)))[:, 0]
    centre = np.where((low < pace) & (pace < high) & (rng.random() < 0.5), pace, (low + high) / 2)
    start = rng.uniform(low, high) if rng.random() < 0.3 else centre + rng.normal(0, np.minimum((high - low) / 4, 2.0))
    guesses = likelihood.scaled(np.array([model.guesses.get(name, np.nan) for name in names]).reshape(-1, 1))[:, 0]
    return np.where(np.isnan(guesses) | (rng.random() < 0.5), start, guesses).clip(low, high)


def _hopped(likelihood: Likelihood, optima: Array, rng: np.random.Generator) -> Array:
    """One of the best optima with a few constants drawn afresh, or with all of them moved."""
    start, low, high = (
        optima[min(rng.geometric(0.5), len(optima)) - 1, 1:],
        likelihood.low.clip(-30),
        likelihood.high.clip(max=30),
    )
    if rng.random() < 0.5:
        return (start + rng.normal(0, rng.choice([0.5, 1.5]), len(start))).clip(low, high)
    # A constant that has run to a bound has mostly stopped mattering, and would never come back by itself.
    chosen = rng.random(len(start)) < np.where((start < low + 1) | (start > high - 1), 0.5, 2 / len(start))
    return np.where(chosen, rng.uniform(low, high), start)


def _with(optima: Array, point: Point) -> Array:
    optima = np.vstack([optima, np.r_[point.cost, point.scaled]])
    optima = optima[optima[:, 0].argsort()]
    return optima[np.diff(optima[:, 0], prepend=-np.inf) > _SAME][:_KEPT]


def _as_fit(task: Task, likelihood: Likelihood, scaled: Array) -> Fit | None:
    """The shooting problem whose solution these constants are, which is what a result is made from."""
    samples, dim = task.samples, task.samples.dim
    x, outputs, deviations = (part[..., 0] for part in likelihood.solved(scaled[:, None], TIGHT))
    if not np.isfinite(x).all():
        return None
    scale = np.where((largest := np.abs(x).max(axis=0)) > 0, largest, 1.0)
    deviations *= np.where(samples.lognormal[dim:], np.abs(outputs), 1)
    usual = np.nanmedian(np.where(samples.seen[:, dim:], deviations, np.nan), axis=0)
    variance = (
        np.c_[
            np.tile(PRECISION * scale, (len(x), 1)),
            np.where(samples.seen[:, dim:] & (deviations > 0), deviations, usual),
        ]
        ** 2
    )
    problem = Problem(
        task.mesh(), task.transition, task.observation, Noise.white(variance), thresholds.NO_SLACK, scale,
        np.where(samples.first[:, None], x, np.nan),
    )  # fmt: skip
    return Fit.if_finite(problem, likelihood.field.with_parameters(likelihood.values(scaled[:, None])[:, 0]), x)


def conclude(task: Task, state: State) -> State:
    """Settle the best optimum, and find its intervals from Fisher's information in the scaled constants."""
    likelihood = _likelihood(task)
    point = likelihood.at(likelihood.at(state.memo["optima"][0, 1:], _FINE / 10).improved(30).scaled, TIGHT)
    if point.cost == np.inf or (fit := _as_fit(task, likelihood, point.scaled)) is None:
        fit = state.best.fit
        point = likelihood.at(likelihood.scaled(fit.field.parameters[:, None])[:, 0], _ROUGH)
    covariance = np.linalg.inv(point.quadratic[1] + 1e-8 * np.eye(len(point.scaled)))
    ends = point.scaled[:, None] + 1.96 * np.sqrt(covariance.diagonal().clip(0))[:, None] * [-1, 1]
    slopes = np.diff(likelihood.values(point.scaled[:, None] + [-1e-6, 1e-6]))[:, 0] / 2e-6
    intervals = likelihood.values(ends.clip(likelihood.low[:, None], likelihood.high[:, None]))
    return state.holding(Candidate(fit)).noting(
        intervals=intervals, covariance=covariance * np.outer(slopes, slopes), log_likelihood=point.log_likelihood
    )
