"""Other equations, or other constants, that fit as well as the chosen ones."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import nodes_of, variables
from eqdisc.fields import kinds
from eqdisc.fields.library import with_plain_names
from eqdisc.fields.linear import LinearField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fitted.constants import form, multiplier, standard_errors
from eqdisc.fitted.model import Finding
from eqdisc.fitted.notation import TEXT, written
from eqdisc.fitted.rounding import tolerances
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search

_SAME = 0.01  # and for other terms to be more than another way to write the same, like sin(t + c) for cos(t)
_NEAR = 0.15  # of the range of the data: how far beyond them a start may be suggested
_MOST_SHOWN = 3
_SMALL = 4000  # nodes times states
_APART = 5.0  # standard errors
_WEAK = "A term is at the edge of detection: the data also allow"
_TIED = 0.97  # the correlation at which two constants trade off


def rivals(evidence: Evidence) -> list[Finding]:
    """The models that the data do not rule out, each with the start that would tell it from the chosen one."""
    if (chosen := evidence.result.formula) is None:
        return []
    ours, z = _forms(chosen), _around(evidence)
    rates = chosen.rates(z)
    findings: dict[frozenset, Finding] = {}
    for option in evidence.result.options:
        theirs = _forms(option.source)
        if option.score >= thresholds.CLOSE_RIVAL or theirs == ours or theirs in findings:
            continue
        gaps = np.nan_to_num(option.source.rates(z) - rates, posinf=0, neginf=0)
        effect = np.nanmax(np.sum(gaps**2, axis=0) / np.nansum(rates**2, axis=0), initial=0)
        more = len(option.source.parameters) - len(chosen.parameters)
        least = (
            thresholds.MATERIAL_DIFFERENCE
            if more > 0 and len(theirs) >= len(ours) and (theirs > ours or chosen.slots)
            else _SAME
        )
        if np.sqrt(effect) < (least if option.score > thresholds.VERY_CLOSE_RIVAL else _SAME / 10 * (not more)):
            continue
        start = z[np.abs(gaps / evidence.fit.problem.scale).max(axis=1).argmax(), : gaps.shape[1]]
        low, high = evidence.x.min(axis=0), evidence.x.max(axis=0)
        start = start.clip(low - _NEAR * (high - low), high + _NEAR * (high - low))
        kind, claim = ("weak_term", _WEAK) if theirs < ours or theirs > ours else ("rival", "The data also allow")
        findings[theirs] = Finding(
            kind,
            f"{claim} {_differing(evidence, chosen, option.source)} ({odds(option.score)}).",
            f"The two differ most near {_listed(evidence.result.states, start)}: start a run there.",
        )
    return list(findings.values())[:_MOST_SHOWN]


def intricate(evidence: Evidence) -> list[Finding]:
    """An equation of so many curved terms that it can mimic other laws, which no search can all try."""
    field, library = evidence.fit.field, evidence.library
    if not (library and isinstance(field, SymbolicField)):
        return []
    many = Candidate(evidence.fit, library, library.support_of(field)).curved(thresholds.FLEXIBLE_EQUATION)
    claim = "The equation of {} has so many curved terms that it may only approximate a simpler law."
    remedy = "Add runs from other starts. If you know one of its terms, give it with known= or terms=."
    return [Finding("intricate", claim.format(field.signature.states[k]), remedy) for k in many[:1]]


def other_structure(evidence: Evidence) -> list[Finding]:
    """A structure that was tried, that is no larger, and that explains the data about as well."""
    if "rival" not in evidence.state.memo:
        return []
    saved, score = evidence.state.memo["rival"]
    field: Any = kinds.restore(saved["field"], saved["parameters"])
    claim = f"The data also allow {'; '.join(map(str, written(field, TEXT)))} ({odds(score)})."
    return [Finding("rival", claim, "Add a run from another start, or with other inputs.")]


def excluded_terms(evidence: Evidence) -> list[Finding]:
    """A more probable model among the terms that the user's options left out."""
    field, model, used = evidence.fit.field, evidence.task.model, evidence.library
    if not (used and isinstance(field, SymbolicField)) or model.size is not None:
        return []
    # Terms with inner constants take as long as the fit itself, so they are tried only where a curve may mimic one.
    curved = len(Candidate(evidence.fit, used, used.support_of(field)).curved(thresholds.CURVED_EQUATION))
    if (library := model.unrestricted(used, 2 if curved and evidence.fit.x.size < _SMALL else 1)) is None:
        return []
    library = library.under(field)
    chosen = Candidate(evidence.fit, library, library.support_of(field))
    best = Search(chosen).climb(rounds=2)
    if best.score > chosen.score - thresholds.VERY_CLOSE_RIVAL or _forms(best.field) <= _forms(field):
        return []
    other = _differing(evidence, field, with_plain_names(best.field))
    claim = f"With the terms that were left out of the library, the data prefer {other}"
    remedy = "Fit again with the default library, unless you know this to be wrong."
    return [Finding("left_out", f"{claim} ({odds(best.score - chosen.score)}).", remedy)]


def _forms(field: SymbolicField) -> frozenset:
    """Each term with each equation that it enters, however the terms are tied between equations."""
    return frozenset((form(field, part)[0], k) for part in field.free for k in np.flatnonzero(part.direction))


def _differing(evidence: Evidence, ours: SymbolicField, theirs: SymbolicField) -> str:
    """Those of their equations whose terms are not ours."""
    changed = np.isin(range(ours.signature.dim), [k for _, k in _forms(ours) ^ _forms(theirs)])
    return "; ".join(
        str(equation) for equation in compress(written(theirs, TEXT, tolerances(evidence.result, theirs)), changed)
    )


def odds(score: float) -> str:
    ratio = np.exp(min(abs(score), 20) / 2)
    times = "over 1000" if ratio > 1000 else f"{ratio:.0f}"
    return "about as probable" if ratio < 2 else f"{times} times {'less' if score > 0 else 'more'} probable"


def _around(evidence: Evidence) -> Array:
    """Points in the data's range and half as far again. An amount stays positive."""
    low, high = evidence.x.min(axis=0), evidence.x.max(axis=0)
    reach = (high - low) / 2
    low, high = np.where(low < -0.03 * np.abs(high), low - reach, np.maximum(low - reach, low / 4)), high + reach
    z = evidence.result.points[np.linspace(0, len(evidence.x) - 1, 128).astype(int)]
    z[:, : len(low)] = low + np.random.default_rng(0).random((len(z), len(low))) * (high - low)
    return z


def _listed(names: Iterable[str], values: Iterable[float]) -> str:
    return ", ".join(f"{name} = {rounded(value, digits=2)}" for name, value in zip(names, values, strict=True))


def twins(evidence: Evidence) -> list[Finding]:
    """Other constants for the user's formula, far outside the intervals, that fit as well."""
    field, errors = evidence.result.formula, standard_errors(evidence.result.covariance)
    for twin in evidence.twins if field else ():
        assert field
        far = np.flatnonzero(np.abs(twin.parameters - field.parameters) > _APART * errors)
        if len(far):
            values = {field.slots[j].name: twin.parameters[j] for j in far[::-1]}
            claim = f"Other constants fit as well, such as {_listed(values, values.values())}."
            return [Finding("twin", claim, "Give bounds that rule one set out, or measure a hidden state.")]
    return []


def loose_constants(evidence: Evidence) -> list[Finding]:
    """Constants whose interval reaches zero, each with the one that it trades off against, if any does."""
    if (field := evidence.result.formula) is None:
        return []
    errors = standard_errors(evidence.result.covariance)
    sizes = np.abs(field.parameters)
    if isinstance(field, LinearField):  # an entry may well be 0, so it is held to the size of its equation
        sizes = _peers(evidence, field)
    names = parameter_names(field)
    correlation = np.abs(evidence.result.covariance) / (np.outer(errors, errors) + 1e-300) - np.eye(len(errors))
    findings: dict[frozenset[str], Finding] = {}
    loose = multiplier(evidence.result.freedom) * errors > sizes
    if (ends := evidence.result.intervals) is not None:
        loose = (ends[:, 0] * ends[:, 1] <= 0) | np.isinf(ends).any(axis=1)
    for node in filter(field.is_switch, nodes_of("sign", (part.expr for part in field.parts))):
        for k in (field.place(name) for name in variables(node) if name != field.signature.time):
            loose[k] = errors[k] > np.ptp(evidence.samples.t) / 10  # a moment may well be 0
    for j in np.flatnonzero(loose):
        partner = correlation[j].argmax()
        if correlation[j, partner] > _TIED:
            claim = f"The data settle only a combination of {names[j]} and {names[partner]}, which trade off."
            finding = Finding("trade_off", claim, "Fix one of them, or measure over a wider range or more states.")
            findings.setdefault(frozenset({names[j], names[partner]}), finding)
        else:
            value, error = rounded(field.parameters[j], errors[j]), rounded(errors[j], digits=2)
            claim = f"The data do not settle {names[j]}: it is {value}, with a standard error of {error}."
            if ends is not None:
                claim = (
                    f"The data do not settle {names[j]}: it may be from {rounded(ends[j, 0])} to {rounded(ends[j, 1])}."
                )
            finding = Finding("weak_term", claim, "Leave it out, or measure more where it matters.")
            findings.setdefault(frozenset({names[j]}), finding)
    return list(findings.values())[:_MOST_SHOWN]


def parameter_names(field: SymbolicField) -> list[str]:
    return [*(f"the coefficient of {unparse(part.expr)}" for part in field.free), *(c.name for c in field.slots)]


def _peers(evidence: Evidence, field: SymbolicField) -> Array:
    """For each weight, the size at which its term would be as large as its whole equation."""
    terms = np.sqrt(np.mean(field.free_values(evidence.result.points) ** 2, axis=0))
    rates = np.sqrt(np.mean(field.rates(evidence.result.points) ** 2, axis=0))
    return np.abs([part.direction for part in field.free]) @ rates / (terms + 1e-300)
