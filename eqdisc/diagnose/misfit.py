"""What the residuals show that noise would not, and how well the model forecasts all the same."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from eqdisc import thresholds
from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.rivals import odds
from eqdisc.estimate import residuals
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.estimate.problem import Problem
from eqdisc.expressions.digits import rounded
from eqdisc.fitted.constants import standard_errors
from eqdisc.fitted.model import Finding
from eqdisc.measurement.noise import PRECISION
from eqdisc.train.structure.challengers import unexplained_jumps

_NAMED = 2.5  # standard errors of correlation, from which a state is named
_SLACKS = (0.3, 1.0, 10.0)
# Noise in the dynamics is raised if it gains _CAUTION·log(values/_FEW). So few values could hardly show more of it.
_CAUTION, _FEW = 6.0, 16
_WIDER = 1.5
_TELLING = 0.4  # the share of the residuals that a cause must explain
_MOST_NAMED = 3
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
    """The error of real simulations, out of sample."""
    errors, variation = evidence.held_out, _variation(evidence.samples)
    worst = [k for k in np.argsort(-errors / variation) if np.isfinite(errors[k])][:_MOST_NAMED]
    sizes = [
        f"{rounded(errors[k], digits=2)} ({rounded(100 * errors[k] / variation[k], digits=2)}%" for k in sorted(worst)
    ]
    misses = [
        f"{evidence.result.channels[k]} by {size} of its variation)"
        for k, size in zip(sorted(worst), sizes, strict=True)
    ]
    if not misses:
        return "The data are too few to hold any out, so nothing says how well the model forecasts."
    return (
        f"Running freely over data that were held out of its fit, the model misses {' and '.join(misses)}, as an rms."
    )


def _variation(samples: Samples) -> Array:
    """How much each channel varies within a run, or in all if the runs are too short to show that."""
    piece, found = np.cumsum(samples.first) - 1, samples.scale.copy()
    for k in np.flatnonzero(samples.seen.sum(axis=0) >= 5 * samples.first.sum()):
        y, own = samples.y[samples.seen[:, k], k], piece[samples.seen[:, k]]
        found[k] = np.std(y - (np.bincount(own, y) / np.bincount(own).clip(1))[own]) or found[k]
    return found


def forecasts_well(evidence: Evidence) -> bool:
    """Whether the held-out error, beyond the scatter between samples, is a small share of every channel's variation."""
    scatter, variation = evidence.task.smoothed.noise.variance.mean(axis=0), _variation(evidence.samples)
    # A smoother takes fast motion for scatter, so that can excuse only so much.
    excess = (evidence.held_out**2 - np.minimum(scatter, variation**2 / 10)) / variation**2
    missed = np.abs(evidence.result.samples.y - evidence.result.predicted) / variation
    if (missed[evidence.result.flags == Flag.UNEXPLAINED] > thresholds.APPROXIMATE).any():
        return False
    return bool((excess[evidence.samples.measured] < thresholds.APPROXIMATE**2).all())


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
    if jumps := unexplained_jumps(evidence.samples):
        cause = f"A state jumps at {evidence.place(jumps[0])}, as after a dose or a reset, which no rate can follow."
        return f"{cause} Name a column of doses, and say with jumps= what they add."
    field, open_ = evidence.result.source, evidence.task.root.model.is_open
    if (
        not (open_ or any(map(field.reads, field.signature.variables[1:])))
        and len(field.signature.channels) == 1
        and _turns(evidence)
    ):
        return "One state alone cannot rise and then fall, so another is hidden. Try order=2, or a formula."
    if (idea := _cause(evidence)) is not None:
        return idea
    if not (open_ or evidence.is_open):
        return "Let a remainder find what the formula lacks."
    return "" if open_ else "Leave the structure to the default, which also tries hidden states and dead times."


def _cause(evidence: Evidence) -> str | None:
    """The one thing that explains most of the residuals, if any explains a good part."""
    fit, samples, names = evidence.fit, evidence.samples, evidence.result.channels
    k = int(np.nanargmax(np.where(samples.measured, residuals.relative_error(fit), np.nan)))
    rows = np.flatnonzero(np.isfinite(fit.kept_gaps[:, k]))
    gaps, ideas = fit.kept_gaps[rows, k], {}

    def curve(values: Array) -> Array:
        return np.vander((values - values.mean()) / (values.std() or 1), 4)

    ideas[f"The misses depend on the level of {names[k]}, as with a sensor that is not linear."] = curve(
        fit.predicted[rows, k]
    )
    ideas["The misses drift with time. Record what else changes, and give it as an input."] = curve(samples.t[rows])
    for j, name in enumerate(evidence.result.source.signature.inputs):
        ideas[f"The misses follow {name}, which may act at once or not in proportion."] = curve(samples.u[rows, j])
    if 1 < samples.run[-1] + 1 < min(len(rows) / 2, 200):
        ideas["The runs differ from each other. Let a constant of a formula vary between them."] = np.eye(
            samples.run[-1] + 1
        )[samples.run[rows]]
    shares = {
        idea: 1
        - np.sum((gaps - a @ np.linalg.lstsq(a, gaps)[0]) ** 2)
        / (gaps @ gaps + 1e-300)
        * len(rows)
        / max(len(rows) - a.shape[1], 1)
        for idea, a in ideas.items()
    }
    best = max(shares, key=lambda idea: shares[idea])
    return best if shares[best] > _TELLING else None


def _turns(evidence: Evidence) -> bool:
    """Whether the only state goes far beyond both ends of a run."""
    for y in evidence.task.data.column(evidence.result.states[0]):
        y = y[~np.isnan(y)]
        if len(y) > 4 and max(np.sort(s * y)[-2] - max(s * y[0], s * y[-1]) for s in (1, -1)) > np.ptp(y) / 4:
            return True
    return False
