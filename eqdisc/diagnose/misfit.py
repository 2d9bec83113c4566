"""What the residuals show that noise would not, and how well the model forecasts all the same."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter1d

from eqdisc import thresholds
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.rivals import odds
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.estimate.problem import Problem
from eqdisc.expressions.digits import rounded
from eqdisc.fitted.bands import follow
from eqdisc.fitted.constants import standard_errors
from eqdisc.fitted.model import Finding
from eqdisc.measurement.noise import PRECISION

_NAMED = 2.5  # standard errors of correlation, from which a state is named
_SLACKS = (0.3, 1.0, 10.0)
# Noise in the dynamics is raised if it gains _CAUTION·log(values/_FEW). So few values could hardly show more of it.
_CAUTION, _FEW = 6.0, 16
_WIDER = 1.5
_STRETCHES, _HORIZON, _EFFORT = 4, 300, 20_000  # the last two in samples, and in evaluations of the field
UNCONVERGED = Finding(
    "unconverged",
    "Training may not have converged, so these residuals say nothing of the model's form.",
    "Train for more steps, or from better starting values.",
)


def misfit(evidence: Evidence) -> list[Finding]:
    """Nothing if the model explains the data down to the noise."""
    fit, samples, states = evidence.fit, evidence.samples, evidence.result.channels
    excess = _excess(evidence)
    if fit.problem.exact and not residuals.is_structured(fit) and not excess.any():
        return []
    if not evidence.converged:
        return [UNCONVERGED, Finding("forecast", _forecast(evidence))]
    wrong = np.flatnonzero((residuals.structure(fit) > _NAMED) | (excess > 0))
    wrong = wrong if len(wrong) else np.flatnonzero(samples.measured)
    k = int(wrong[residuals.relative_error(fit)[wrong].argmax()])
    claim = f"The residuals of {', '.join(states[j] for j in wrong)} have structure that noise would not."
    claim += f" They are largest in {states[k]}, near {_where(evidence, k)}"
    claim += f", and {rounded(excess[k], digits=2)} times the scatter between its samples." if excess[k] else "."
    return [Finding("structure", claim, _remedy(evidence)), Finding("forecast", _forecast(evidence))]


def _excess(evidence: Evidence) -> Array:
    """Each state's residuals over the noise that a smoother finds, where they are clearly larger; else 0."""
    problem, task = evidence.fit.problem, evidence.task
    scatter = np.sqrt(task.smoothed.noise.variance.mean(axis=0)) + PRECISION * problem.channel_scale
    excess = np.nan_to_num(evidence.result.noise / scatter)
    comparable = (
        task.weighted
        and not (problem.least_scale or problem.noise.family.any() or task.signature.interval)
        and evidence.samples.longest >= 30
        and not problem.noise.memory.any()
    )
    return np.where(comparable & (excess > thresholds.EXCESS_NOISE), excess, 0.0)


def _where(evidence: Evidence, k: int) -> str:
    gaps = np.nan_to_num(evidence.fit.kept_gaps[:, k])
    return evidence.place(int(np.abs(uniform_filter1d(gaps, min(5, len(gaps)))).argmax()))


def _forecast(evidence: Evidence) -> str:
    """The error of real simulations, over a few stretches that are spread through the data."""
    s, piece = evidence.samples, np.cumsum(evidence.samples.first)
    starts = np.flatnonzero((s.place[:-1] % _HORIZON == 0) & ~s.first[1:])
    gaps, reach = [], 0
    for i in np.unique(starts[np.linspace(0, len(starts) - 1, _STRETCHES).astype(int)]):
        rows = i + np.flatnonzero(piece[i : i + _HORIZON] == piece[i])
        run = follow(evidence.result, evidence.x[i], s[rows], _EFFORT)
        reached = int(np.isfinite(run.x[:, 0]).sum())
        if run.diverged_at is not None:
            return f"Simulated from the data, the model diverges within {reached} samples."
        predicted = evidence.result.observation.readings(evidence.result.source, s.points(run.x, rows))
        gaps.append(np.where(evidence.fit.problem.noise.excess[rows] > 0, np.nan, (predicted - s.y[rows]) / s.scale))
        reach = max(reach, reached)
    span, error = "whole runs" if reach == s.longest else f"{reach} samples at a time", np.nanmean(np.vstack(gaps) ** 2)
    return f"Simulated over {span}, the model misses by {rounded(100 * error**0.5, digits=2)}% of the variation (rms)."


def unfollowed(evidence: Evidence) -> list[Finding]:
    """For data that move while the fitted curves do not."""
    claim = "The data move beyond their noise, but no equation that was tried follows them."
    return [Finding("structure", claim, _remedy(evidence))]


def process_noise(evidence: Evidence) -> list[Finding]:
    """Errors that carry over from one sample to the next, by the restricted likelihood of some slack against none."""
    fit = evidence.fit
    if (
        not len(evidence.result.covariance)
        or fit.problem.noise.memory.any()
        or fit.problem.is_random
        or (fit.problem.least_scale and not _is_widened(fit.problem))
        or not evidence.task.weighted
        or fit.problem.floor > 0.1
    ):
        return []
    needed, likelier = max(_CAUTION * np.log(fit.problem.rows / _FEW), 0), []
    with suppress(DivergedError):
        deviance, errors = _restricted(fit)
        for slack in _SLACKS if fit.problem.length <= thresholds.EFFECTIVE_SIZE_IF_INEXACT else _SLACKS[:1]:
            loose = Fit(replace(fit.problem, slack=slack), fit.field, fit.x, step=fit.step)
            other, wider = _restricted(loose)
            likelier += [(np.max(wider / errors), other - deviance)] * bool(deviance - other > needed)
    width, score = max(likelier, default=(1.0, 0.0))
    if width < _WIDER:
        return []
    claim = (
        f"The errors may be noise in the dynamics, which carries over from sample to sample ({odds(score)}). "
        f"The intervals do not allow for that, and would be up to {rounded(width, digits=2)} times as wide."
    )
    return [
        Finding("process_noise", claim, "Fit with process_noise=True, or repeat the run to see if repeats drift apart.")
    ]


def _is_widened(problem: Problem) -> bool:
    """Whether readings scatter more than their stated noise. If not, nothing is left for the dynamics to explain."""
    ratios = np.nan_to_num(problem.noise.variance / problem.samples.errors**2)
    return bool((problem.noise.dispersion[problem.samples.counted] > 1).any() or (ratios > 1.01).any())


def _restricted(fit: Fit) -> tuple[float, Array]:
    """−2 log likelihood with the parameters and the starts integrated out, and the parameters' standard errors."""
    (covariance, freedom), diagonal = fit.covariance(), np.abs(fit.root.diagonal())
    variance = diagonal[-1] ** 2 / freedom
    deviance = freedom * np.log(variance) + fit.log_determinant + 2 * np.log(diagonal[:-1]).sum()
    return deviance, standard_errors(covariance) * diagonal[-1] / np.sqrt(fit.rss)


def _remedy(evidence: Evidence) -> str:
    if (i := _jump(evidence.samples)) is not None:
        cause = f"A state jumps at {evidence.place(i)}, as after a dose or a reset, which no rate can follow."
        return f"{cause} Name a column of doses, and say with jumps= what they add."
    if not evidence.is_open:
        return "Change the formula, or let a remainder find what it lacks."
    field = evidence.result.source
    if (
        len(field.signature.channels) == 1
        and not any(map(field.reads, field.signature.variables[1:]))
        and _turns(evidence)
    ):
        return "One state alone cannot rise and then fall, so another is hidden. Try order=2, or a formula."
    ideas = ["a wider library (degree, functions or terms)"] * bool(evidence.result.options)
    ideas += ["order=2"] * (field.signature.order == 1)
    return f"Try {', '.join([*ideas, 'an input that was left out'])}, or a formula with hidden states."


def _jump(samples: Samples) -> int | None:
    """The first sample after a step that is large, and far larger than the steps on both sides of it."""
    steps = np.nan_to_num(np.abs(np.diff(samples.y, axis=0)) / samples.scale) * (samples.h > 0)[:, None]
    beside = maximum_filter(steps, footprint=np.array([[1], [1], [0], [1], [1]]), mode="constant", cval=np.inf)
    found = np.flatnonzero(((steps > 4 * beside) & (steps > 0.5) & (beside > 0)).any(axis=1))
    return int(found[0]) + 1 if len(found) else None


def _turns(evidence: Evidence) -> bool:
    """Whether the only state goes far beyond both ends of a run."""
    for y in evidence.task.data.column(evidence.result.states[0]):
        y = y[~np.isnan(y)]
        if len(y) > 4 and max(np.sort(s * y)[-2] - max(s * y[0], s * y[-1]) for s in (1, -1)) > np.ptp(y) / 4:
            return True
    return False
