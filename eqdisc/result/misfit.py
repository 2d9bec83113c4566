"""What the residuals show that noise would not, and how well the model forecasts all the same."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from eqdisc.data.noise import PRECISION
from eqdisc.data.trajectories import Array
from eqdisc.result.digits import rounded
from eqdisc.result.evidence import Evidence
from eqdisc.result.result import Finding
from eqdisc.result.simulation import follow
from eqdisc.solve.simulate import Course
from eqdisc.train import residuals

_NAMED = 2.5  # standard errors of correlation, from which a state is named
_EXCESS = 2.5  # times the scatter between neighbouring samples, which a smoother can underrate
_STRETCHES, _HORIZON, _EFFORT = 4, 300, 20_000  # the last two in samples, and in evaluations of the field


def misfit(evidence: Evidence) -> list[Finding]:
    """Nothing if the model explains the data down to the noise."""
    fit, samples, states = evidence.fit, evidence.samples, evidence.result.states
    excess = _excess(evidence)
    if fit.problem.exact and not residuals.is_structured(fit) and not excess.any():
        return []
    wrong = np.flatnonzero((residuals.structure(fit) > _NAMED) | (excess > 0))
    wrong = wrong if len(wrong) else np.flatnonzero(samples.measured)
    k = int(wrong[residuals.unexplained(fit)[wrong].argmax()])
    claim = f"The residuals of {', '.join(states[j] for j in wrong)} have structure that noise would not."
    claim += f" They are largest in {states[k]}, near {_where(evidence, k)}"
    claim += f", and {rounded(excess[k], digits=2)} times the scatter between its samples." if excess[k] else "."
    return [Finding("structure", claim, _remedy(evidence)), Finding("forecast", _forecast(evidence))]


def _excess(evidence: Evidence) -> Array:
    """Each state's residuals over the noise that a smoother finds, where they are clearly larger; else 0."""
    problem, task = evidence.fit.problem, evidence.task
    scatter = np.sqrt(task.smoothed.noise.variance.mean(axis=0)) + PRECISION * problem.scale
    excess = np.nan_to_num(evidence.result.noise / scatter)
    comparable = task.weighted and evidence.samples.longest >= 30 and not problem.noise.memory.any()
    return np.where(comparable & (excess > _EXCESS), excess, 0.0)


def _where(evidence: Evidence, k: int) -> str:
    samples, data = evidence.samples, evidence.task.data
    gaps = np.nan_to_num(samples.y[:, k] - evidence.x[:, k]) * (evidence.fit.problem.noise.excess[:, k] == 0)
    i = np.abs(uniform_filter1d(gaps, min(5, len(gaps)))).argmax()
    return f"{data.time_name} = {samples.t[i]:.6g}" + f" of run {data.labels[samples.run[i]]}" * (len(data) > 1)


def _forecast(evidence: Evidence) -> str:
    """The error of real simulations, over a few stretches that are spread through the data."""
    s, piece = evidence.samples, np.cumsum(evidence.samples.first)
    starts = np.flatnonzero((s.place[:-1] % _HORIZON == 0) & ~s.first[1:])
    gaps, reach = [], 0
    for i in np.unique(starts[np.linspace(0, len(starts) - 1, _STRETCHES).astype(int)]):
        rows = i + np.flatnonzero(piece[i : i + _HORIZON] == piece[i])
        run = follow(evidence.result, evidence.x[i], Course(s.t[rows], s.u[rows], s.hold, int(s.run[i])), _EFFORT)
        reached = int(np.isfinite(run.x[:, 0]).sum())
        if run.diverged_at is not None:
            return f"Simulated from the data, the model diverges within {reached} samples."
        gaps.append(np.where(evidence.fit.problem.noise.excess[rows] > 0, np.nan, (run.x - s.y[rows]) / s.scale))
        reach = max(reach, reached)
    span, error = "whole runs" if reach == s.longest else f"{reach} samples at a time", np.nanmean(np.vstack(gaps) ** 2)
    return f"Simulated over {span}, the model misses by {rounded(100 * error**0.5, digits=2)}% of the variation (rms)."


def _remedy(evidence: Evidence) -> str:
    if not evidence.is_open:
        return "Change the formula, or let a remainder find what it lacks."
    ideas = ["a wider library (degree, functions or terms)"] * bool(evidence.result.options)
    ideas += ["order=2"] * (evidence.result.source.signature.order == 1)
    return f"Try {', '.join([*ideas, 'an input that was left out'])}, or a formula with hidden states."
