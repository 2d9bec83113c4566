"""The verdict: what the data support, what they do not, and what to measure next."""

import numpy as np

from eqdisc import thresholds
from eqdisc.diagnose import left_out, timing
from eqdisc.diagnose.additions import additions
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.misfit import UNCONVERGED, forecasts_well, misfit, process_noise, unfollowed
from eqdisc.diagnose.motion import chance_of_order
from eqdisc.diagnose.networks import judge_network
from eqdisc.diagnose.regimes import regime
from eqdisc.diagnose.relations import relations
from eqdisc.diagnose.rivals import excluded_terms, intricate, loose_constants, other_structure, rivals, twins
from eqdisc.estimate import residuals
from eqdisc.expressions.digits import rounded
from eqdisc.fields.neural import NeuralField
from eqdisc.fitted.model import Finding
from eqdisc.measurement.noise import PRECISION

_FEWEST_SPARE, _FEWEST_TO_DISCOVER = 2, 8  # values beyond those that the constants, or the starts, use up
_MOVING, _STILL_CHANCE = 0.005, 0.1  # the chance of such order in noise, under which the data do move, and may
_FOLDS = 15


def judge(evidence: Evidence) -> tuple[str, tuple[Finding, ...]]:
    """One of "uninformative", "poor_fit", "approximate", "ambiguous" and "supported", and the reasons for it."""
    notes = (*additions(evidence), *left_out.notes(evidence))
    if finding := _too_few(evidence):
        return "uninformative", (finding, *notes)
    if evidence.converged and _follows_nothing(evidence):
        if (chance := chance_of_order(evidence.samples.without(evidence.result.flags != 0))) < _MOVING:
            return "poor_fit", (*unfollowed(evidence), *notes)
        return "uninformative", (_at_rest(evidence, chance), *notes)
    if isinstance(evidence.result.source, NeuralField):
        verdict, findings = judge_network(evidence)
        return verdict, (*findings, *notes)
    if flaws := [*misfit(evidence), *left_out.unexplained(evidence)]:
        useful = UNCONVERGED not in flaws and forecasts_well(evidence)
        return "approximate" if useful else "poor_fit", (
            *flaws,
            *timing.lag(evidence),
            *excluded_terms(evidence),
            *notes,
        )
    held_out = _held_out(evidence)
    doubts = [*relations(evidence), *rivals(evidence)] or loose_constants(evidence) or twins(evidence)
    for check in (other_structure, regime, timing.between, timing.lag, timing.alias, process_noise):
        doubts += check(evidence)
    if (memory := evidence.fit.problem.noise.memory).any():
        claim = f"The residuals are correlated in time, by up to {memory.max():.2f}. The intervals allow for that."
        cause = "It is either noise with memory, or the trace of a missing term."
        doubts.append(Finding("memory", f"{claim} {cause}", "Record the sensor at rest to see which."))
    doubts = doubts or intricate(evidence) or excluded_terms(evidence)
    if not doubts and held_out > thresholds.HELD_OUT_RATIO:
        claim = f"The constants rest on a few samples: held-out errors are {held_out:.1f} times the noise."
        doubts = [Finding("held_out", claim, "Sample more densely where the states change fastest, or repeat the run.")]
    if doubts:
        return "ambiguous", (*doubts, *notes)
    share = 100 * np.nanmax(evidence.result.noise / evidence.samples.scale)
    claim = f"The residuals are like noise, of up to {rounded(share, digits=2)}% of a state's variation"
    if evidence.result.process_noise:
        claim = "The errors of one-step forecasts are like noise"
    if not np.isnan(held_out):
        claim += f", and held-out stretches are forecast with {held_out:.2f} times their size"
    claim += ". No other equation in the library comes close." if evidence.result.options else "."
    return "supported", (Finding("fit", claim), *notes)


def _held_out(evidence: Evidence) -> float:
    """The error on held-out stretches over that of the fit; NaN where the other stretches cannot set the constants."""
    if evidence.result.formula is None or evidence.result.source.differs_by_run:
        return np.nan
    fit, floor = evidence.fit, evidence.fit.problem.floor
    return float(np.sqrt((residuals.held_out(fit, _FOLDS).mean() + floor) / (np.mean(fit.b**2) + floor)))


def _too_few(evidence: Evidence) -> Finding | None:
    problem = evidence.fit.problem
    values = problem.rows - problem.free_starts
    constants = len(evidence.result.covariance)
    if values - constants >= _FEWEST_SPARE and (values >= _FEWEST_TO_DISCOVER or not evidence.is_open):
        return None
    claim = f"The {problem.rows} measured values are too few: the starting states and constants leave none to test on."
    return Finding("too_few", claim, "Measure more samples, or more runs.")


def _follows_nothing(evidence: Evidence) -> bool:
    """Whether the fitted curves are no nearer to the data than each run's mean is."""
    samples, problem = evidence.samples, evidence.fit.problem
    piece, gain = np.cumsum(samples.first) - 1, 0.0
    for k in np.flatnonzero(samples.measured):
        kept = samples.seen[:, k] & (problem.noise.excess[:, k] == 0)
        y, x, group = samples.y[kept, k], evidence.fit.predicted[kept, k], piece[kept]
        group = np.where(np.bincount(group)[group] > 1, group + 1, 0)  # lone readings are compared with each other
        means = np.bincount(group, y) / np.maximum(np.bincount(group), 1)
        variance = max(evidence.result.noise[k], PRECISION * problem.channel_scale[k]) ** 2
        memory = problem.noise.memory[k]
        gain += max(np.sum((y - means[group]) ** 2 - (y - x) ** 2) / variance * (1 - memory) / (1 + memory), 0)
    # The more slack there is, the more noise the curves follow.
    chance = thresholds.STILL_MOTION + 3 * len(evidence.result.covariance) + 2 * min(problem.slack, 1) * problem.rows
    return gain <= chance and problem.exact and not residuals.is_structured(evidence.fit)


def _at_rest(evidence: Evidence, chance: float) -> Finding:
    samples, result = evidence.samples, evidence.result
    if chance < _STILL_CHANCE:
        claim = "No equation follows the data. They look more orderly than noise, but too faintly to be sure."
        return Finding("no_motion", claim, "Measure more samples. If one state rises and falls, try order=2.")
    noise = [f"{rounded(result.noise[k], digits=2)} in {result.channels[k]}" for k in np.flatnonzero(samples.measured)]
    claim = f"The data do not move beyond their noise ({', '.join(noise[:3])})."
    return Finding("no_motion", claim, "Start away from rest, record for longer, or sample fast motion faster.")
