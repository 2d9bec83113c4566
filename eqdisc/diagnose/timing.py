"""Other readings of the time axis that fit as well: inputs between samples, a late channel, an alias."""

from collections.abc import Iterator
from itertools import islice, product, takewhile

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.rivals import odds, parameter_names
from eqdisc.estimate.optimiser import minimise
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.tree import ONE
from eqdisc.fitted.constants import covariance_root, multiplier, standard_errors
from eqdisc.fitted.model import Finding
from eqdisc.fitted.notation import as_text
from eqdisc.search.elimination import Drop, drops

_LAGS = 0.3, 3.5  # the least and the greatest lag of a channel that is considered, in samples
# In χ²: a sparser reading may lose the first, and one with no fewer terms must gain the second.
_AS_GOOD, _BETTER = 4.0, 20.0
_TURNS = 4  # the most whole turns between two samples that an alias may hide
_SHARP = 0.02  # the relative error under which an entry of a matrix can be told to be 0, or 1


def between(evidence: Evidence) -> list[Finding]:
    """A rule for the inputs between samples that the data allow, and that moves a constant out of its interval."""
    task, fit, result = evidence.task, evidence.fit, evidence.result
    if not (result.formula and len(result.covariance)):
        return []
    ours, errors = fit.problem.rules, standard_errors(result.covariance)
    others = task.other_rules(ours)
    reference = minimise(fit.problem, fit.field, fit.x, tolerance=0.01, constrain=task.constrain) if others else None
    for rules in others if reference else ():
        other = minimise(
            fit.problem.on(task.under(rules).samples), fit.field, fit.x, tolerance=0.01, constrain=task.constrain
        )
        if not (other and reference):
            continue
        score = other.deviance() - reference.deviance() + task.rule_cost(rules) - task.rule_cost(ours)
        shifts = np.abs(other.field.parameters - reference.field.parameters) / (multiplier(result.freedom) * errors)
        if score < thresholds.CLOSE_RIVAL and shifts.max() > 1:
            j, changed = shifts.argmax(), [k for k, rule in enumerate(rules) if rule != ours[k]]
            names, theirs = ", ".join(task.signature.inputs[k] for k in changed), rules[changed[0]]
            values = (rounded(field.parameters[j], errors[j]) for field in (other.field, fit.field))
            claim = (
                f"The data do not settle what {names} does between samples. With between={theirs!r} ({odds(score)}), "
                f"{parameter_names(result.formula)[j]} is {' and not '.join(values)}."
            )
            remedy = (
                "State between= : 'hold' if a controller set the input at each sample, 'cubic' if it varied smoothly."
            )
            return [Finding("between", claim, remedy)]
    return []


def lag(evidence: Evidence) -> list[Finding]:
    """Channels that, if one was recorded late or early, leave a sparser equation or a much better fit."""
    fit, result, samples = evidence.fit, evidence.result, evidence.samples
    field = result.formula
    if (
        field is None
        or field.signature.outputs
        or not result.transition.is_flow
        or samples.measured.sum() + samples.u.shape[1] < 2
    ):
        return []
    rates, droppable = field.rates(result.points) * samples.step, len(field.free) * bool(result.options)
    readings: dict[frozenset[int], tuple[float, int]] = {}
    shifts = fit.whiten_shifts(-rates)
    shared, squares, pulls = shifts.T @ fit.a, np.einsum("ij,ij->j", shifts, shifts), fit.b @ shifts
    for k in np.flatnonzero(samples.measured):
        gram = np.block([[fit.gram[:-1, :-1], shared[k, :, None]], [shared[k], squares[k]]]) / fit.mean_square
        pull = np.append(fit.gram[-1, :-1], pulls[k]) / fit.mean_square
        for gain, delay, dropped in _pruned(gram, pull, field.parameters, droppable):
            plausible = _LAGS[0] < abs(delay) < _LAGS[1] and delay > readings.get(dropped, (-np.inf,))[0]
            if plausible and gain > (-_AS_GOOD * len(dropped) if dropped else _BETTER):
                readings[dropped] = delay, int(k)
    findings = []
    # A lag of whole samples is the likeliest kind.
    for dropped, (delay, state) in sorted(readings.items(), key=lambda r: (-len(r[0]), abs(r[1][0] - round(r[1][0]))))[
        :2
    ]:
        parts = [field.free[j] for j in sorted(dropped)]
        terms = [f"{as_text(p.expr)} in the equation of {result.states[np.argmax(np.abs(p.direction))]}" for p in parts]
        claim = (
            f"If {result.states[state]} was recorded {abs(delay):.1f} sample(s) {'late' if delay > 0 else 'early'}, "
        )
        claim += f"the data fit as well without {' and '.join(terms)}." if terms else "the fit is much better."
        findings.append(Finding("lag", claim, "Check that the channels share one clock; if not, shift the column."))
    return findings


def _pruned(
    gram: Array, pull: Array, parameters: Array, droppable: int
) -> Iterator[tuple[float, float, frozenset[int]]]:
    """Backward eliminations among the first `droppable` columns, one from each, in which the last column matters.

    Args:
        gram, pull: The normal equations of a step from the `parameters`, and from 0 for the last column.

    Yields:
        The gain in χ², the last column's coefficient, and the columns that were dropped.
    """
    norms = np.sqrt(gram.diagonal()) + 1e-150
    inverse, pull = np.linalg.inv(gram / norms / norms[:, None] + 1e-12 * np.eye(len(norms))), pull / norms
    whole = Drop(-1, -float(pull @ inverse @ pull), np.append(parameters, 0) * norms + inverse @ pull, inverse)
    weak = np.flatnonzero((whole.values**2 < thresholds.CLOSE_RIVAL * inverse.diagonal())[:droppable])
    for first in (None, *weak):
        found = islice(drops(whole.values, inverse, np.zeros(droppable), first), 0 if first is None else droppable - 1)
        path = [whole, *takewhile(lambda drop: drop.loss < thresholds.CLOSE_RIVAL, found)]
        if path[-1].values[-1] ** 2 > _BETTER * path[-1].covariance[-1, -1]:
            delay = float(path[-1].values[-1] / norms[-1])
            yield -sum(drop.loss for drop in path), delay, frozenset(drop.place for drop in path[1:])


def alias(evidence: Evidence) -> list[Finding]:
    """A faster oscillation that passes through the same evenly spaced samples, and has a plainer linear equation."""
    result, samples = evidence.result, evidence.samples
    field, steps = result.formula, samples.h[samples.h > 0] / samples.step
    if not (
        field
        and result.transition.is_flow
        and evidence.is_open
        and field.signature.order == 1
        and len(field.parameters)
    ):
        return []
    linear = all(part.expr == ONE or (part.expr[0] == "var" and part.expr[1] in result.states) for part in field.parts)
    if not linear or np.abs(steps - np.round(steps)).max() > 1e-3:
        return []
    shifts = np.vstack([0 * field.parameters, covariance_root(result.covariance).T])
    matrices = np.array(
        [field.with_parameters(field.parameters + shift).jacobian(result.points[:1])[1][0] for shift in shifts]
    )
    rates, vectors = np.linalg.eig(matrices)
    if not np.linalg.cond(vectors).max() < 1e12:
        return []
    found = []
    for mode, turns in product(rates[0][rates[0].imag > 0], [n * s for n in range(1, _TURNS + 1) for s in (1, -1)]):
        up, down = (np.eye(rates.shape[1])[np.abs(rates - z).argmin(axis=1)] for z in (mode, mode.conjugate()))
        faster = rates + 2j * np.pi * turns / samples.step * (up - down)
        others = ((vectors * faster[:, None]) @ np.linalg.inv(vectors)).real
        plainer = _plainness(others[0], np.linalg.norm(others[1:] - others[0], axis=0), matrices[0])
        found.append((plainer, abs(mode.imag + 2 * np.pi * turns / samples.step), mode.imag))
    plainer, true, seen = max(found, key=lambda entry: entry[0], default=(0, 0, 0))
    if plainer <= 0:
        return []
    claim = (
        f"The samples may be too far apart: an oscillation of period {rounded(2 * np.pi / true)} passes through them "
        f"as well as this one of period {rounded(2 * np.pi / seen)}, and has a plainer equation. This may be its alias."
    )
    return [Finding("alias", claim, "Sample faster, or at uneven times.")]


def _plainness(matrix: Array, errors: Array, ours: Array) -> int:
    """How many fewer entries than `ours` a `matrix` has beyond chance, with two more for a new row that says x' = v."""
    zero, one = (np.abs(matrix - value) <= 3 * errors + 1e-9 * np.abs(matrix) for value in (0, 1))
    kinematic = (one & (errors < _SHARP)).any(axis=1) & ((~zero).sum(axis=1) == 1) & zero.diagonal()
    kinematic &= ~(np.abs(ours - 1) < 3 * _SHARP).any(axis=1)
    return int(2 * kinematic.sum() + (zero & (6 * errors < np.abs(ours))).sum() - ((ours == 0) & ~zero).sum())
