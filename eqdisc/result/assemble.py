"""From the outcome of training to a `Result`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.errors import FitError
from eqdisc.fields.expression import Expr
from eqdisc.fields.library import with_plain_names
from eqdisc.fields.linear import LinearField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result.certification import certified
from eqdisc.result.evidence import Evidence
from eqdisc.result.left_out import flagged
from eqdisc.result.result import Option, Result
from eqdisc.result.storage import plain
from eqdisc.result.verdict import judge
from eqdisc.train.assessment import assess
from eqdisc.train.problem import Linearisation
from eqdisc.train.recipe import Outcome, Snapshot
from eqdisc.train.task import Task


def assemble(task: Task, outcome: Outcome, region: Array | None, settings: Mapping[str, Any]) -> Result:
    task = task.under(outcome.fit.problem.rules)
    fit, problem, samples = outcome.fit, outcome.fit.problem, task.samples
    if not np.isfinite(fit.field.parameters).all():
        raise FitError("Training ended with constants that are not finite. Try a simpler model, or give bounds.")
    if isinstance(fit.field, SymbolicField) and not fit.free:
        fit = Linearisation(problem, fit.field, fit.x)
    source, options = with_plain_names(fit.field), []
    if outcome.library and isinstance(source, SymbolicField):
        others = [(with_plain_names(other.field), other.score, other.misfit) for other in outcome.alternatives]
        options = sorted((Option(*entry) for entry in [(source, 0.0, 1.0), *others]), key=lambda option: option.score)
    covariance, freedom = _covariance(fit) if isinstance(source, SymbolicField) else (np.zeros((0, 0)), 0.0)
    assessment = assess(task, Snapshot(problem, fit.field, fit.x), region)
    spare = max(problem.rows - len(covariance), 1)
    noise = np.sqrt(problem.noise.variance.mean(axis=0) * fit.rss / spare)
    flags = flagged(fit, Samples.of(task.data, task.signature.states, ()).y)
    result = Result(
        source=source,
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
        library=_library(outcome),
        lipschitz=assessment.lipschitz,
        distance=assessment.distance,
        settings=plain(
            {**settings, "p": outcome.power, "values_used": problem.rows, "outliers": (flags == Flag.OUTLIER).sum()}
        ),
    )
    twins = () if outcome.library else tuple(other.field for other in outcome.alternatives)
    verdict, findings = judge(Evidence(task, fit, result, twins, outcome.library))
    return replace(result, verdict=verdict, findings=findings, certificate=certified(result, region))


def _covariance(fit: Linearisation) -> tuple[Array, float]:
    """The parameters' covariance from the normal matrix, and its degrees of freedom."""
    problem, norms = fit.problem, np.linalg.norm(fit.a, axis=0) + 1e-100
    inverse = (
        np.linalg.inv(np.linalg.qr(np.vstack([fit.a / norms, 1e-9 * np.eye(len(norms))]), mode="r")) / norms[:, None]
    )
    starts = np.isnan(problem.pinned[problem.mesh.samples.first]).sum()
    spare = max(problem.rows - len(norms) - starts, 1)
    variance = max(fit.rss / spare, 1e-4 * problem.floor) * problem.redundancy
    return variance * inverse @ inverse.T, max(spare / problem.redundancy, 1.0)


def _library(outcome: Outcome) -> tuple[Expr, ...]:
    field, library = outcome.fit.field, outcome.library
    if isinstance(field, LinearField):
        return tuple(dict.fromkeys(part.expr for part in field.free))
    return tuple(library.terms[j].expr for j in np.unique(library.term_of) if not library.inner[j]) if library else ()
