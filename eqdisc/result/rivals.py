"""Other equations, or other constants, that fit as well as the chosen ones."""

from collections.abc import Iterable

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.linear import LinearField
from eqdisc.fields.parser import unparse
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result.constants import form, multiplier
from eqdisc.result.digits import rounded
from eqdisc.result.evidence import Evidence
from eqdisc.result.notation import TEXT, written
from eqdisc.result.result import Finding, Option

# In −2 log odds. One run shows the field along one curve only, so a rival must be further behind to be ruled out.
_CLOSE, _CLOSE_IN_ONE_RUN = 6.0, 10.0
_MOST_SHOWN = 3
_APART = 5.0  # standard errors
_TIED = 0.97  # the correlation at which two constants trade off


def rivals(evidence: Evidence) -> list[Finding]:
    """The models that the data do not rule out, each with the start that would tell it from the chosen one."""
    chosen, margin = evidence.result.source, _CLOSE if len(evidence.task.data) > 1 else _CLOSE_IN_ONE_RUN
    if not isinstance(chosen, SymbolicField):
        return []
    seen, findings = {_forms(chosen)}, []
    for option in evidence.result.options:
        if option.score < margin and len(findings) < _MOST_SHOWN and _forms(option.source) not in seen:
            seen.add(_forms(option.source))
            findings.append(_rival(evidence, chosen, option))
    return findings


def _forms(field: SymbolicField) -> frozenset:
    return frozenset(form(field, part) for part in field.free)


def _rival(evidence: Evidence, chosen: SymbolicField, option: Option) -> Finding:
    ours, theirs = _forms(chosen), _forms(option.source)
    changed = np.any([direction for _, direction in ours ^ theirs], axis=0)
    equations = "; ".join(str(e) for e, differs in zip(written(option.source, TEXT), changed, strict=True) if differs)
    odds = np.exp(min(abs(option.score), 25) / 2)
    standing = (
        "about as probable" if odds < 2 else f"{odds:.0f} times {'less' if option.score > 0 else 'more'} probable"
    )
    if theirs < ours:
        kind, claim = "weak_term", "A term is at the edge of detection. The data also allow"
    else:
        kind, claim = "rival", "Another equation fits as well:"
    return Finding(kind, f"{claim} {equations} ({standing}).", _experiment(evidence, option.source))


def _experiment(evidence: Evidence, other: SymbolicField) -> str:
    """Where, in and a little around the data's range, two fields differ most in units of the noise."""
    x, problem = evidence.x, evidence.fit.problem
    low, high = x.min(axis=0), x.max(axis=0)
    low, high = np.where(low < -0.03 * np.abs(high), 1.25 * low - 0.25 * high, low), 1.25 * high - 0.25 * low
    z = evidence.result.points[np.linspace(0, len(x) - 1, 128).astype(int)]
    z[:, : len(low)] = low + np.random.default_rng(0).random((len(z), len(low))) * (high - low)
    gap = np.abs(evidence.result.source.rates(z) - other.rates(z)) / problem.scale
    start = z[np.nan_to_num(gap, posinf=0).max(axis=1).argmax(), : len(low)]
    return f"They differ most near {_listed(evidence.result.states, start)}: start a run there."


def _listed(names: Iterable[str], values: Iterable[float]) -> str:
    return ", ".join(f"{name} = {rounded(value, digits=2)}" for name, value in zip(names, values, strict=True))


def twins(evidence: Evidence) -> list[Finding]:
    """Other constants for the user's formula, far outside the intervals, that fit as well."""
    field, errors = evidence.result.source, np.sqrt(np.abs(evidence.result.covariance.diagonal()))
    for twin in evidence.twins:
        far = np.flatnonzero(np.abs(twin.parameters - field.parameters) > _APART * errors)
        if isinstance(field, SymbolicField) and len(far):
            values = {field.slots[j].name: twin.parameters[j] for j in far[::-1]}
            claim = f"Other constants fit as well, such as {_listed(values, values.values())}."
            return [Finding("twin", claim, "Give bounds that rule one set out, or measure a hidden state.")]
    return []


def loose_constants(evidence: Evidence) -> list[Finding]:
    """Constants whose interval reaches zero, each with the one that it trades off against, if any does."""
    field = evidence.result.source
    if not isinstance(field, SymbolicField):
        return []
    errors = np.sqrt(np.abs(evidence.result.covariance.diagonal()))
    sizes = np.abs(field.parameters)
    if isinstance(field, LinearField):  # an entry may well be 0, so it is held to the size of its equation
        sizes = _peers(evidence, field)
    names = [*(f"the coefficient of {unparse(part.expr)}" for part in field.free), *(c.name for c in field.slots)]
    correlation = np.abs(evidence.result.covariance) / (np.outer(errors, errors) + 1e-300) - np.eye(len(errors))
    findings: dict[frozenset[str], Finding] = {}
    for j in np.flatnonzero(multiplier(evidence.result.freedom) * errors > sizes):
        partner = correlation[j].argmax()
        if correlation[j, partner] > _TIED:
            claim = f"The data settle only a combination of {names[j]} and {names[partner]}, which trade off."
            finding = Finding("trade_off", claim, "Fix one of them, or measure over a wider range or more states.")
            findings.setdefault(frozenset({names[j], names[partner]}), finding)
        else:
            value, error = rounded(field.parameters[j], errors[j]), rounded(errors[j], digits=2)
            claim = f"The data do not settle {names[j]}: it is {value}, with a standard error of {error}."
            finding = Finding("weak_term", claim, "Leave it out, or measure more where it matters.")
            findings.setdefault(frozenset({names[j]}), finding)
    return list(findings.values())[:_MOST_SHOWN]


def _peers(evidence: Evidence, field: SymbolicField) -> Array:
    """For each weight, the size at which its term would be as large as its whole equation."""
    terms = np.sqrt(np.mean(field.free_values(evidence.result.points) ** 2, axis=0))
    rates = np.sqrt(np.mean(field.rates(evidence.result.points) ** 2, axis=0))
    return np.abs([part.direction for part in field.free]) @ rates / (terms + 1e-300)
