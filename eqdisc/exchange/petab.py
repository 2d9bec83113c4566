"""`read_petab`: a PEtab problem as data and a formula.

Each pair of a pre-equilibration and a simulation condition is a run. What differs between conditions, or between
measurements, becomes an input.
"""

import math
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eqdisc.data.inputs import Array
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import InputError
from eqdisc.exchange.mathml import TIME, chosen, from_text
from eqdisc.exchange.petab_tables import Tables
from eqdisc.exchange.sbml import Sbml, resolved
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import ZERO, Expr, add, folded, mul, num, step, substitute, var, variables
from eqdisc.models.reactions import ReactionModel

_PRE, _CONDITION = "preequilibrationConditionId", "simulationConditionId"
_BASES = {"log": 1.0, "log10": math.log(10)}
_PLACEHOLDER = re.compile(r"(observable|noise)Parameter(\d+)_(.+)")


def read_petab(path: str | Path, *, nominal: bool = False) -> tuple[Trajectories, ReactionModel]:
    """The data and the model of a PEtab problem, for `fit(*read_petab(path))`.

    Args:
        path: Its YAML file.
        nominal: Whether to fix every parameter at its nominal value. Otherwise, those of estimated ones are not used.
    """
    if find_spec("libsbml") is None:
        raise InputError("Reading PEtab needs libSBML. Run: pip install 'eqdisc[petab]'")
    try:
        tables = Tables.read(Path(path))
        return _Translation(tables, Sbml.read(tables.model), str(path), nominal).finished()
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Check the path.") from error
    except (UnicodeError, RecursionError) as error:
        raise InputError(f"{path} names a model that is not in UTF-8, or that is nested too deeply.") from error


class _Translation:
    """Builds the inputs as the formulas ask for them.

    Attributes:
        rows: One for each run, time and replicate; every run has a few without readings, from time 0 on.
        row_of: The row of each measurement.
    """

    def __init__(self, tables: Tables, sbml: Sbml, place: str, nominal: bool):
        self.tables, self.sbml, self.place, self.inputs = tables, sbml, place, dict[str, Array]()
        self.settle: dict[str, Expr] = {}
        free = (self._numbers(tables.parameters.estimate, "estimate") != 0) & (not nominal)
        self.free = tables.parameters[free]
        fixed = tables.parameters.nominalValue[~free]
        self.fixed = dict(zip(fixed.index, map(num, self._numbers(fixed, "nominalValue")), strict=True))
        table = tables.measurements.assign(
            **{name: self._numbers(tables.measurements[name], name) for name in (TIME, "measurement")}
        )
        if not len(table) or not np.isfinite(table.time).all() or (table.time < 0).any():
            raise InputError(
                f"{place} has no measurement, or one at a negative time or at steady state, which is not supported."
            )
        for column, known in (
            (_PRE, ["", *tables.conditions.index]),
            (_CONDITION, tables.conditions.index),
            ("observableId", tables.observables.index),
        ):
            if len(strange := table[column][~table[column].isin(known)]):
                raise InputError(f"{place}: a measurement has the {column} {strange.iloc[0]!r}, which is not defined.")
        keys = [_PRE, _CONDITION, TIME, "replicate"]
        self.table = table = table.assign(replicate=table.groupby([*keys[:3], "observableId"]).cumcount())
        grid = pd.DataFrame({TIME: np.linspace(0, table.time.max() or 1, 9), "replicate": 0})
        rows = pd.concat([table[keys], table[keys[:2]].drop_duplicates().merge(grid, how="cross")]).drop_duplicates()
        rows["run"] = rows.groupby(keys[:2], sort=False).ngroup()
        self.rows = rows.sort_values(["run", TIME, "replicate"]).reset_index(drop=True)
        self.row_of = pd.MultiIndex.from_frame(self.rows[keys]).get_indexer(pd.MultiIndex.from_frame(table[keys]))
        self.settles = bool((self.rows[_PRE] != "").any())

    def _numbers(self, cells: pd.Series, column: str) -> Array:
        values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float)
        if np.isnan(values).any():
            raise InputError(
                f"{self.place}: {cells[np.isnan(values)].iloc[0]!r} in the column {column} is not a number."
            )
        return values

    def _input(self, name: str, now: Array, before: Array | None = None) -> Expr:
        """A column, with what it is `before` a run, while that settles; or a number, if it is always the same."""
        if len(values := np.unique(now if before is None else np.r_[now, before])) == 1:
            return num(values[0])
        self.inputs[name := f"[{name}]"] = now
        if before is not None and not np.array_equal(now, before):
            self.settle[name] = self._input(f"{name[1:-1]} before", before)
        return var(name)

    def _selected(self, name: str, default: Expr, now: Sequence[str], before: Sequence[str] | None = None) -> Expr:
        """What each row's cell says: a number, a parameter, or nothing for the `default`."""
        cells = pd.Series([*now, *(() if before is None else before)], dtype=str)
        numbers = pd.to_numeric(cells, errors="coerce")

        def column(label: str, values: pd.Series) -> Expr:
            array = values.to_numpy(dtype=float)
            return self._input(label, array[: len(now)], None if before is None else array[len(now) :])

        named = (
            mul(column(f"{name} is {cell or 'unset'}", cells == cell), var(f"{cell}§") if cell else default)
            for cell in cells[numbers.isna()].unique()
        )
        return add(column(name, numbers.fillna(0)), *named)

    def _cells(self, name: str, phase: str) -> list[str]:
        """A column of the condition table, for each row. A run without pre-equilibration keeps its own."""
        return self.tables.conditions[name][
            self.rows[phase].where(self.rows[phase] != "", self.rows[_CONDITION])
        ].tolist()

    def _symbols(self) -> tuple[dict[str, Expr], dict[str, Expr]]:
        """Every symbol at the start; and during a run, when the states stand for themselves."""
        sbml, tables = self.sbml, self.tables
        own = {name: self.fixed.get(name, var(f"{name}§free")) for name in tables.parameters.index}
        if clash := [name for name in own if name in sbml.rules or name in sbml.rates or name in tables.conditions]:
            raise InputError(
                f"{self.place}: the parameter {clash[0]!r} is also a state, a rule's target or a condition's column."
            )
        initial = {**sbml.initial, **own}
        initial |= {
            f"{name}§": var(name) if name in own or name not in tables.conditions else expr
            for name, expr in initial.items()
        }
        for name in tables.conditions.columns.drop("conditionName"):
            if name in sbml.rules:
                raise InputError(f"{self.place}: the conditions set {name!r}, which a rule of the model sets too.")
            before = self._cells(name, _PRE) if self.settles else None
            initial[name] = self._selected(
                name, initial.get(name, var(f"{name}§")), self._cells(name, _CONDITION), before
            )
        first = resolved({**initial, **sbml.rules, TIME: ZERO}, self.place)
        fixed = {name: expr for name, expr in first.items() if name not in (*sbml.rates, *sbml.rules, TIME)}
        return first, fixed | {name: substitute(expr, fixed) for name, expr in sbml.rules.items()}

    def _observable(self, name: str) -> tuple[Expr, Expr]:
        """Its formula and that of its noise, with each measurement's own parameters."""
        about, mine = self.tables.observables.loc[name], (self.table.observableId == name).to_numpy()
        if about.noiseDistribution not in ("", "normal") or about.observableTransformation not in ("", "lin", *_BASES):
            raise InputError(
                f"{self.place}: {name} has {about.noiseDistribution or 'normal'} noise on the scale "
                f"{about.observableTransformation or 'lin'}, which is not supported."
            )
        reading, noise = (
            from_text(about[column], f"{self.place}: the {column} of {name}")
            for column in ("observableFormula", "noiseFormula")
        )
        noise, values = mul(num(_BASES.get(about.observableTransformation, 1)), substitute(noise, {name: reading})), {}
        for match in filter(None, map(_PLACEHOLDER.fullmatch, variables(add(reading, noise)))):
            given = (
                self.table[f"{match[1]}Parameters"][mine].str.split(";").str[int(match[2]) - 1].fillna("").str.strip()
            )
            if (given == "").any():
                raise InputError(f"{self.place}: a measurement of {name} gives no value for {match[0]}.")
            cells = (
                pd.Series(given.to_numpy(), self.row_of[mine]).reindex(self.rows.index).groupby(self.rows.run).ffill()
            )
            values[match[0]] = self._selected(match[0], ZERO, cells.bfill().ffill().tolist())
        return substitute(reading, values), substitute(noise, values)

    def _priors(self) -> dict[str, tuple[str, float, float]]:
        """Each as a distribution of the constant or of its natural logarithm, with the same most probable value."""
        priors = {}
        for name, row in self.free[self.free.objectivePriorType != ""].iterrows():
            kind, numbers = (
                row.objectivePriorType,
                self._numbers(pd.Series(row.objectivePriorParameters.split(";")), "objectivePriorParameters"),
            )
            if (
                kind not in ("normal", "laplace", "logNormal", "parameterScaleNormal", "parameterScaleLaplace")
                or len(numbers) != 2
            ):
                if kind in ("uniform", "parameterScaleUniform") and len(numbers) == 2:
                    continue
                raise InputError(
                    f"{self.place}: the prior {kind}({row.objectivePriorParameters}) of {name} is not supported."
                )
            location, scale = numbers.tolist()
            base = _BASES.get(row.parameterScale) if kind.startswith("parameterScale") else None
            shape = "laplace" if kind.endswith("aplace") else "normal"
            priors[str(name)] = (
                ("log normal", location - scale**2, scale) if kind == "logNormal"
                else (f"log {shape}", base * location, base * scale) if base
                else (shape, location, scale)
            )  # fmt: skip
        return priors

    def _bounds(self) -> dict[str, Any]:
        """Those of the table, narrowed by any uniform prior."""
        bounds = np.column_stack([self._numbers(self.free[column], column) for column in ("lowerBound", "upperBound")])
        for own, (_, row) in zip(bounds, self.free.iterrows(), strict=True):
            if row.objectivePriorType.endswith("niform") and row.objectivePriorParameters.count(";") == 1:
                ends = self._numbers(pd.Series(row.objectivePriorParameters.split(";")), "objectivePriorParameters")
                base = _BASES.get(row.parameterScale) if row.objectivePriorType != "uniform" else None
                own[:] = own.clip(*(np.exp(base * ends) if base else ends))
        return dict(zip(self.free.index, bounds.tolist(), strict=True))

    def finished(self) -> tuple[Trajectories, ReactionModel]:
        sbml, rows, names = self.sbml, self.rows, self.table.observableId.unique().tolist()
        first, symbols = self._symbols()
        if not sbml.rates:
            raise InputError(f"{self.tables.model} has no reaction or rate rule, so there is nothing to solve.")
        observed = {name: self._observable(name) for name in names}
        running = self._input(
            "running", np.ones(len(rows)), (rows[_PRE] != "").to_numpy(dtype=float) if self.settles else None
        )
        starts, settled = {state: first.get(state, var(f"{state}§")) for state in sbml.rates}, {}
        for state in (state for state in sbml.rates if self.settles and state in self.tables.conditions):
            settled[state] = self._selected(f"{state} afterwards", var(state), self._cells(state, _CONDITION))
        for trigger, assigned, at_once in sbml.events:
            fires = step(add(substitute(trigger, first), num(1e-300))) if at_once else ZERO
            starts |= {state: chosen(substitute(expr, first), fires, starts[state]) for state, expr in assigned.items()}

        def text(expr: Expr) -> str:
            expr = folded(
                substitute(substitute(expr, symbols), {f"{name}§free": var(name) for name in self.free.index})
            )
            if strange := [n for n in variables(expr) if n not in (*sbml.rates, *self.inputs, *self.free.index, TIME)]:
                raise InputError(f"{self.place}: {strange[0].rstrip('§')!r} has no value in the model or in any table.")
            return unparse(expr)

        def texts(exprs: Mapping[str, Expr]) -> dict[str, str]:
            return {name: text(expr) for name, expr in exprs.items()}

        columns = [f"{name} (measured)" if name in sbml.symbols or name in self.free.index else name for name in names]
        events: dict[str, dict[str, str]] = {}
        for trigger, assigned, _ in sbml.events:
            events.setdefault(text(trigger), {}).update(texts(assigned))
        model = ReactionModel(
            texts({state: mul(running, rate) for state, rate in sbml.rates.items()}),
            measured=texts({column: observed[name][0] for column, name in zip(columns, names, strict=True)}),
            noise=texts({column: observed[name][1] for column, name in zip(columns, names, strict=True)}),
            start=texts(starts),
            bounds=self._bounds(),
            events=events,
            settle=texts(self.settle) if self.settles else None,
            settled=texts(settled),
            priors=self._priors(),
        )
        y, runs = np.full((len(rows), len(names)), np.nan), list(rows.groupby("run").indices.values())
        y[self.row_of, [names.index(name) for name in self.table.observableId]] = self.table.measurement
        logs = self.tables.observables.observableTransformation[names].isin(_BASES)
        hints = (self.free.initializationPriorType != "").any()
        data = Trajectories(
            [rows.time.to_numpy()[run] for run in runs],
            [y[run] for run in runs],
            columns,
            inputs={name: [column[run] for run in runs] for name, column in self.inputs.items()},
            between="hold",
            lognormal=[column for column, log in zip(columns, logs, strict=True) if log],
            labels=[" after ".join(filter(None, rows.loc[run[0], [_CONDITION, _PRE]])) for run in runs],
            time_name=TIME,
            notes=["The initialization priors are not used: the starts cover the bounds."] * int(hints),
        )
        return data, model
