"""From the last state of training to a fitted model with its verdict."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.stats import poisson

from eqdisc import thresholds
from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.budget import assess
from eqdisc.diagnose.certification import certified
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.left_out import flagged
from eqdisc.diagnose.verdict import judge
from eqdisc.errors import FitError
from eqdisc.estimate.chunks import ChunkedFit
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.marginal import uncertainty
from eqdisc.expressions.tree import Expr
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library, with_plain_names
from eqdisc.fields.linear import LinearField
from eqdisc.fitted.model import Finding, FittedModel
from eqdisc.fitted.storage import plain
from eqdisc.measurement.noise import Family
from eqdisc.search.score import Alternative
from eqdisc.train.state import State
from eqdisc.train.task import Task


def assemble(
    task: Task, state: State, region: Array | None, settings: Mapping[str, Any], *, stopped: bool = False
) -> FittedModel:
    task, library = task.of(state), None if state.network else state.best.library
    if not np.isfinite(state.estimate.field.parameters).all():
        raise FitError("Training ended with constants that are not finite. Try a simpler model, or give bounds.")
    fit = _final_fit(state)
    problem, samples, source = fit.problem, task.samples, with_plain_names(fit.field)
    others = [replace(other, source=with_plain_names(other.source)) for other in state.alternatives]
    options = sorted([Alternative(source, 0.0, 1.0), *others], key=lambda option: option.score) if library else []
    (covariance, freedom), deviations = _covariance(fit), {}
    if "covariance" in state.memo:
        covariance, freedom = state.memo["covariance"], 1e6
    if problem.is_random:
        covariance, freedom, process_noise, spread = uncertainty(fit)
        deviations = {"process_noise": process_noise, "spread": spread}
    assessment = assess(task, fit.estimate, region)
    noise = np.sqrt(
        problem.noise.variance.mean(axis=0) * max(fit.rss / max(problem.rows - len(covariance), 1), problem.least_scale)
    )
    flags = flagged(fit, Samples.of(task.data, task.signature.states, (), task.signature.outputs).y)
    found: dict[str, Any] = {
        "p": state.power,
        "slack": problem.slack,
        "values_used": problem.rows,
        "outliers": (flags == Flag.OUTLIER).sum(),
    }
    for k in np.flatnonzero(problem.noise.family):
        found.setdefault(Family(problem.noise.family[k]).name.lower(), {})[task.signature.channels[k]] = (
            problem.noise.dispersion[k]
        )
    result = FittedModel(
        source=source,
        transition=problem.transition,
        observation=problem.observation,
        data=task.data_under(problem.rules),
        flags=flags,
        fitted=tuple(np.split(fit.x[problem.mesh.at_samples], 1 + np.flatnonzero(np.diff(samples.run)))),
        noise=np.where(samples.measured, noise, np.nan),
        covariance=covariance,
        freedom=freedom,
        budget=assessment.budget,
        verdict="",
        findings=(),
        options=tuple(options),
        library=_plain_terms(source, library),
        lipschitz=assessment.lipschitz,
        distance=assessment.distance,
        settings=plain({**settings, **found}),
        intervals=state.memo.get("intervals"),
        deviations=deviations,
        log_likelihood=state.memo.get("log_likelihood") or _log_likelihood(fit),
        effect_errors=fit.effect_errors() if source.varying else None,
    )
    twins = () if library else tuple(other.source for other in others)
    evidence = Evidence(task, fit, result, twins, library, state.converged and fit.converged and not stopped, state)
    verdict, findings = judge(evidence)
    if verdict not in ("supported", "uninformative") and fit.free:
        errors = zip(result.channels, evidence.held_out.tolist(), strict=True)
        result = replace(result, held_out={name: error for name, error in errors if np.isfinite(error)})
    if stopped:
        claim = "Training was stopped early, and this is its best model so far."
        findings = (
            Finding("stopped", claim, "Lift the limit to let it finish."),
            *(f for f in findings if f.kind not in ("fit", "unconverged")),
        )
        verdict = "ambiguous" if verdict == "supported" else verdict
    return replace(
        result, source=source.on("cpu"), verdict=verdict, findings=findings, certificate=certified(result, region)
    )


def _log_likelihood(fit: Fit) -> float | None:
    """Of the readings around the fitted curves, where those are a solution and the noise is all that is random."""
    problem, samples, noise = fit.problem, fit.problem.samples, fit.problem.noise
    if problem.is_random or problem.slack > thresholds.FIRM / 10 or noise.memory.any() or samples.is_censored:
        return None
    kept, z = samples.seen & (noise.excess == 0), noise.standardised(samples.y, fit.predicted)[0]
    factor = 1.0 if problem.least_scale else np.mean(z[kept] ** 2) + problem.floor
    terms = (
        z**2 / factor
        + np.log(2 * np.pi * factor)
        + np.where(noise.family, noise.log_scale(samples.y), np.log(noise.variance))
    )
    if (counts := kept & (noise.family == Family.POISSON)).any():
        terms[counts] = -2 * poisson.logpmf(samples.y[counts], fit.predicted[counts].clip(1e-300))
    return float(-terms[kept].sum() / 2)


def _covariance(fit: Fit) -> tuple[Array, float]:
    """As `Fit.covariance`; empty if a prior, and not the data, holds some of the parameters in place."""
    prior, none = fit.field.prior(), (np.zeros((0, 0)), 0.0)
    if not fit.free:
        return none
    covariance, freedom = fit.covariance()
    determined = prior is None or (covariance.diagonal() * prior.precision[prior.groups] < 0.01).all()
    return (covariance, freedom) if determined else none


def _final_fit(state: State) -> Fit:
    if state.network:
        # Settling would put the nodes back to where least squares has them.
        return ChunkedFit(*state.network).settled() if state.power == 2 else ChunkedFit(*state.network)
    return state.best.fit if state.best.fit.free else Fit(*state.estimate)


def _plain_terms(field: Field, library: Library | None) -> tuple[Expr, ...]:
    if isinstance(field, LinearField):
        return tuple(dict.fromkeys(part.expr for part in field.free))
    return tuple(library.terms[j].expr for j in np.unique(library.term_of) if not library.inner[j]) if library else ()
