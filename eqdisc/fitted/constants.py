"""The fitted numbers of a formula, with their intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
lazy import pandas as pd

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr, substitute, to_sympy, var, variables
from eqdisc.fields.symbolic import Part, SymbolicField
from eqdisc.fitted.model import FittedModel

_UNSEEN = 1e5  # a standard error this many times the value


class Row(NamedTuple):
    """One fitted number.

    Attributes:
        equation: The state whose equation holds it; for a named constant, the first such state.
        name: The term that it multiplies, or its symbol.
        error: Its standard error.
        support: The probability that the term belongs, among the models that were fitted; NaN if it was not chosen.
        run: The run's label, for a constant that differs by run.
    """

    equation: str
    name: str
    value: float
    low: float
    high: float
    error: float
    support: float
    run: str


def standard_errors(covariance: Array) -> Array:
    return np.sqrt(np.abs(covariance.diagonal()))


def covariance_root(covariance: Array) -> Array:
    """A matrix r with r @ r.T = `covariance`, however much the parameters differ in size."""
    errors = standard_errors(covariance) + 1e-150
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance / errors / errors[:, None]))
    return errors[:, None] * axes * np.sqrt(np.abs(variances))


def multiplier(freedom: float) -> float:
    """Standard errors in half a 95% interval."""
    return float(stdtrit(max(freedom, 1), 0.975))


def form(field: SymbolicField, part: Part) -> tuple[Expr, tuple[float, ...]]:
    """A part without the names of its constants, to compare it between fields."""
    return substitute(part.expr, {c.name: var("") for c in field.constants}), part.direction


def rows(result: FittedModel) -> list[Row]:
    if (field := result.formula) is None:
        return []
    covariance, freedom, options = result.covariance, result.freedom, result.options
    states, runs = field.signature.states, field.signature.runs
    errors, width = standard_errors(covariance), multiplier(freedom)
    scores = np.array([option.score for option in options])
    odds = np.exp((scores.min(initial=0) - scores) / 2)
    found: list[Row] = []

    ends = (
        field.parameters[:, None] + width * errors[:, None] * [-1, 1] if result.intervals is None else result.intervals
    )
    # A direction that the data do not see has a variance only through rounding.
    unseen = errors > _UNSEEN * np.abs(field.parameters) + np.where(field.parameters == 0, 1e30, 0)
    errors, ends = (
        np.where(unseen, np.inf, errors),
        np.where(unseen[:, None] & (np.abs(ends) > errors[:, None]), np.copysign(np.inf, ends), ends),
    )
    for j, (part, weight) in enumerate(zip(field.free, field.weights, strict=True)):
        holds = [form(field, part) in {form(o.source, p) for p in o.source.free} for o in options]
        support = float(odds @ holds / odds.sum()) if options else np.nan
        for k in np.flatnonzero(part.direction):
            share, name = part.direction[k], str(to_sympy(part.expr))
            low, high = sorted(share * ends[j])
            found.append(Row(states[k], name, weight * share, low, high, errors[j] * abs(share), support, ""))
    homes = [(states[np.flatnonzero(part.direction)[0]], part.expr) for part in field.parts]
    homes = [
        *sorted(homes, key=lambda home: states.index(home[0])),
        *((name, expr) for _, name, expr in result.statements),
    ]
    home = {name: equation for equation, expr in reversed(homes) for name in variables(expr)}
    for j, constant in enumerate(field.slots, len(field.free)):
        run = runs[j - field.place(constant.name)] if constant.by_run else ""
        found.append(
            Row(
                home.get(constant.name, ""),
                constant.name,
                field.parameters[j],
                ends[j, 0],
                ends[j, 1],
                errors[j],
                np.nan,
                run,
            )
        )
    for kind, entries in result.deviations.items():
        for name, (value, low, high) in entries.items():
            equation, label = (home[name], f"spread of {name}") if kind == "spread" else (name, "process noise")
            found.append(Row(equation, label, value, low, high, (high - low) / (2 * width), np.nan, ""))
    return sorted(found, key=lambda row: (*result.channels, "").index(row.equation))


def subject_rows(result: FittedModel) -> list[Row]:
    """Each run's own value of each constant that varies."""
    if (field := result.formula) is None or result.effect_errors is None:
        return []
    typical, found = {row.name: row for row in rows(result)}, []
    for run, effects, errors in zip(field.signature.runs, field.effects, result.effect_errors, strict=True):
        for name, effect, error in zip(field.varying, effects, errors, strict=True):
            value, low, high = typical[name].value * np.exp(effect + multiplier(np.inf) * error * np.array([0, -1, 1]))
            found.append(Row(typical[name].equation, name, value, low, high, value * error, np.nan, run))
    return found


def table(found: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(found, columns=list(Row._fields))
