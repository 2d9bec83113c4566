"""The files of a PEtab problem, of format 1."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import yaml

from eqdisc.errors import InputError

_REQUIRED = {
    "parameter": ["parameterId", "estimate"],
    "condition": ["conditionId"],
    "observable": ["observableId", "observableFormula", "noiseFormula"],
    "measurement": ["observableId", "simulationConditionId", "time", "measurement"],
}
_OPTIONAL = {
    "parameter": [
        "parameterScale",
        "lowerBound",
        "upperBound",
        "nominalValue",
        "objectivePriorType",
        "objectivePriorParameters",
        "initializationPriorType",
    ],
    "condition": ["conditionName"],
    "observable": ["observableTransformation", "noiseDistribution"],
    "measurement": ["preequilibrationConditionId", "observableParameters", "noiseParameters"],
}


class Tables(NamedTuple):
    """Every cell is text, and an empty one is "". All but the measurements are indexed by their identifiers."""

    model: Path
    parameters: pd.DataFrame
    conditions: pd.DataFrame
    observables: pd.DataFrame
    measurements: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            about = yaml.safe_load(path.read_bytes())
            if (version := str(about["format_version"])).partition(".")[0] != "1":
                raise InputError(f"{path} has PEtab format {version}, which is not supported. Give format 1.")
            (problem, *others), extensions = about["problems"], about.get("extensions")
            files = {
                kind: _listed(problem.get(f"{kind}_files") or about[f"{kind}_file"]) for kind in (*_REQUIRED, "sbml")
            }
        except (yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is no PEtab problem. It must give format_version, parameter_file and problems."
            ) from error
        if others or extensions or len(files["sbml"]) != 1:
            raise InputError(f"{path} has {'extensions' if extensions else 'several models'}, which is not supported.")
        return cls(
            path.parent / files["sbml"][0],
            *(_table(kind, [path.parent / name for name in files[kind]]) for kind in _REQUIRED),
        )


def _listed(names: Any) -> list[str]:
    return [str(name) for name in (names if isinstance(names, list) else [names])]


def _table(kind: str, paths: list[Path]) -> pd.DataFrame:
    parts = []
    for path in paths:
        try:
            part = pd.read_csv(path, sep="\t", dtype=str, encoding="utf-8-sig", index_col=False).rename(
                columns=str.strip
            )
        except ValueError as error:
            raise InputError(f"{path} cannot be read as a table in UTF-8 with tabs between its cells.") from error
        if missing := [name for name in _REQUIRED[kind] if name not in part]:
            raise InputError(f"{path} lacks the column {missing[0]}, which a {kind} table needs.")
        parts.append(part.dropna(how="all"))
    table = pd.concat(parts, ignore_index=True)
    table = table.assign(**{name: "" for name in _OPTIONAL[kind] if name not in table}).fillna("").map(str.strip)
    if kind == "measurement":
        return table
    if (twice := table[f"{kind}Id"].duplicated()).any():
        raise InputError(f"{paths[0]} has the {kind} {table[f'{kind}Id'][twice].iloc[0]!r} twice. Give it once.")
    return table.set_index(f"{kind}Id")
