"""The verdict: what the data support, what they do not, and what to measure next."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from eqdisc.data.noise import PRECISION
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result.digits import rounded
from eqdisc.result.evidence import Evidence
from eqdisc.result.relations import relations
from eqdisc.result.result import Finding
from eqdisc.result.rivals import loose_constants, rivals
from eqdisc.train import residuals

_FEWEST_SPARE, _FEWEST_TO_DISCOVER = 2, 8  # values beyond those that the constants, or the starts, use up
_STILL = 25.0  # the squared motion, in noise units, that noise alone may show, besides 3 for each constant
_STRUCTURED = 2.5  # standard errors of correlation, from which a state is named
_FOLDS, _HELD_OUT = 15, 1.5
_EXCESS = 1.3  # times the scatter between neighbouring samples


def judge(evidence: Evidence) -> tuple[str, tuple[Finding, ...]]:
    """One of "uninformative", "poor_fit", "ambiguous" and "supported", and the reasons for it."""
    if finding := _too_few(evidence) or _at_rest(evidence):
        return "uninformative", (finding,)
    notes = _notes(evidence)
    if misfit := _misfit(evidence):
        return "poor_fit", (*misfit, *relations(evidence), *notes)
    doubts = [*relations(evidence), *rivals(evidence)] or loose_constants(evidence)
    held_out, fitted = _held_out(evidence)
    if not doubts and held_out > _HELD_OUT * fitted:
        claim = f"The constants rest on a few samples: held-out errors are {held_out / fitted:.1f} times the noise."
        doubts = [Finding("held_out", claim, "Sample more densely where the states change fastest, or repeat the run.")]
    if doubts:
        return "ambiguous", (*doubts, *notes)
    claim = f"The residuals are like noise ({_noise_level(evidence)})"
    if isinstance(evidence.source, SymbolicField):
        claim += f", and held-out stretches are forecast with {held_out / fitted:.2f} times their size"
    claim += ". No other equation in the library comes close." if evidence.options else "."
    return "supported", (Finding("fit", claim), *notes)


def _held_out(evidence: Evidence) -> tuple[float, float]:
    if not isinstance(evidence.source, SymbolicField):
        return 1.0, 1.0
    errors = np.hypot(residuals.held_out(evidence.fit, _FOLDS), np.sqrt(evidence.fit.problem.floor))
    return errors[0], errors[1]


def _too_few(evidence: Evidence) -> Finding | None:
    problem = evidence.fit.problem
    values = problem.rows - np.isnan(problem.pinned[evidence.samples.first]).sum()
    constants = len(evidence.covariance)
    if values - constants >= _FEWEST_SPARE and (values >= _FEWEST_TO_DISCOVER or not evidence.is_open):
        return None
    claim = f"The {problem.rows} measured values are too few: the starting states and constants leave none to test on."
    return Finding("too_few", claim, "Measure more samples, or more runs.")


def _at_rest(evidence: Evidence) -> Finding | None:
    """Whether the fitted curves are no nearer to the data than each run's mean is."""
    samples, problem = evidence.samples, evidence.fit.problem
    piece, gain = np.cumsum(samples.first) - 1, 0.0
    for k in np.flatnonzero(samples.measured):
        kept = samples.seen[:, k] & (problem.noise.excess[:, k] == 0)
        y, x, group = samples.y[kept, k], evidence.x[kept, k], piece[kept]
        means = np.bincount(group, y) / np.maximum(np.bincount(group), 1)
        variance = max(evidence.noise[k], PRECISION * problem.scale[k]) ** 2
        memory = problem.noise.memory[k]
        gain += max(np.sum((y - means[group]) ** 2 - (y - x) ** 2) / variance * (1 - memory) / (1 + memory), 0)
    # The more slack there is, the more noise the curves follow.
    chance = _STILL + 3 * len(evidence.covariance) + 2 * min(problem.slack, 1) * problem.rows
    if gain > chance or not problem.exact:
        return None
    claim = f"The data do not move beyond their noise ({_noise_level(evidence, shares=False)}) in any way that an equation explains."
    return Finding(
        "no_motion", claim, "Start away from rest, record for longer, or sample faster if the motion is fast."
    )


def _noise_level(evidence: Evidence, *, shares: bool = True) -> str:
    measured = np.flatnonzero(evidence.samples.measured)
    if shares:
        share = 100 * (evidence.noise / evidence.samples.scale)[measured].max()
        return f"{'at most ' * (len(measured) > 1)}{rounded(share, digits=2)}% of a state's variation"
    return ", ".join(f"{rounded(evidence.noise[k], digits=2)} in {evidence.states[k]}" for k in measured[:3])


def _misfit(evidence: Evidence) -> list[Finding]:
    """What the residuals show that noise would not, and how well the model does all the same."""
    fit, samples = evidence.fit, evidence.samples
    problem, structure = fit.problem, residuals.structure(fit)
    scatter = np.sqrt(evidence.task.smoothed.noise.variance.mean(axis=0)) + PRECISION * problem.scale
    excess = np.nan_to_num(evidence.noise / scatter)
    excess[excess < _EXCESS + 4 / np.sqrt(samples.seen.sum(axis=0) + 1e-9)] = 0.0
    if problem.exact and not residuals.is_structured(fit) and not (excess.any() and _is_dense(evidence)):
        return []
    wrong = np.flatnonzero((structure > _STRUCTURED) | (excess > 0))
    unexplained = residuals.unexplained(fit)
    k = max(wrong if len(wrong) else np.flatnonzero(samples.measured), key=unexplained.__getitem__)
    names = ", ".join(evidence.states[j] for j in (wrong if len(wrong) else [k]))
    claim = f"The residuals of {names} have structure that noise would not."
    if excess[k]:
        claim += f" In {evidence.states[k]} they are {excess[k]:.1f} times the scatter between neighbouring samples."
    horizon = min(samples.longest, 1 / problem.slack)
    span = "whole runs" if horizon == samples.longest else f"stretches of about {max(horizon, 1):.0f} samples"
    forecast = f"Over {span}, the model misses by at most {rounded(100 * np.nanmax(unexplained), digits=2)}% of a state's variation (rms)."
    return [
        Finding("structure", f"{claim} They are largest {_where(evidence, k)}.", _remedy(evidence)),
        Finding("forecast", forecast),
    ]


def _is_dense(evidence: Evidence) -> bool:
    """Whether there are enough samples in a row for the smoother to tell the noise by itself."""
    return evidence.task.weighted and evidence.samples.longest >= 30 and not evidence.fit.problem.noise.memory.any()


def _where(evidence: Evidence, k: int) -> str:
    samples, data = evidence.samples, evidence.task.data
    gaps = np.nan_to_num(samples.y[:, k] - evidence.x[:, k]) * (evidence.fit.problem.noise.excess[:, k] == 0)
    i = np.abs(uniform_filter1d(gaps, min(5, len(gaps)))).argmax()
    run = f" in run {data.labels[samples.run[i]]}" * (len(data) > 1)
    return f"in {evidence.states[k]} near {data.time_name} = {samples.t[i]:.6g}{run}"


def _remedy(evidence: Evidence) -> str:
    if not evidence.is_open:
        return "Change the formula, or let a remainder find what it lacks."
    ideas = ["a wider library (degree, functions or terms)"] * bool(evidence.options)
    ideas += ["order=2 if a state is unmeasured"] * (evidence.source.signature.order == 1)
    return f"Try {', '.join([*ideas, 'an input that was left out'])}, or a formula with hidden states."


def _notes(evidence: Evidence) -> list[Finding]:
    """What the user should know about the noise, whatever the verdict."""
    noise, notes = evidence.fit.problem.noise, []
    data, samples = evidence.task.data, evidence.task.samples
    given = sum(np.isfinite(x).sum() for x in data.select(np.compress(samples.measured, evidence.states).tolist(), []).x)
    if count := int((noise.excess > 0).sum() + given - samples.seen.sum()):
        notes.append(Finding("outliers", f"Left out as outliers: {count} of the {given} values."))
    if noise.memory.any():
        claim = f"The noise is correlated in time (up to {noise.memory.max():.2f} between samples); the intervals allow for it."
        notes.append(Finding("memory", claim))
    return notes
