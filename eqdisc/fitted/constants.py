"""The fitted numbers of a formula, with their intervals."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import stdtrit

from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import Expr, substitute, to_sympy, var, variables
from eqdisc.fields.symbolic import Part, SymbolicField
from eqdisc.fitted.model import FittedModel

if TYPE_CHECKING:
    import pandas as pd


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

    def add(k: np.intp, name: str, value: float, error: float, support: float, run: str = "") -> None:
        found.append(Row(states[k], name, value, value - width * error, value + width * error, error, support, run))

    for part, weight, error in zip(field.free, field.weights, errors, strict=False):
        holds = [form(field, part) in {form(o.source, p) for p in o.source.free} for o in options]
        support = float(odds @ holds / odds.sum()) if options else np.nan
        for k in np.flatnonzero(part.direction):
            add(k, str(to_sympy(part.expr)), weight * part.direction[k], error * abs(part.direction[k]), support)
    for j, (constant, value) in enumerate(zip(field.slots, field.values, strict=True)):
        k = min(np.flatnonzero(part.direction)[0] for part in field.parts if constant.name in variables(part.expr))
        run = runs[j - field.slots.index(constant)] if constant.by_run else ""
        add(k, constant.name, value, errors[len(field.free) + j], np.nan, run)
    return sorted(found, key=lambda row: states.index(row.equation))


def constants_table(result: FittedModel) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows(result), columns=list(Row._fields))
