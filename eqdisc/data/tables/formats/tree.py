"""Arrays within structs, groups or objects to a `Table`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.formats.arrays import table_from_arrays
from eqdisc.data.tables.stacking import stacked
from eqdisc.data.tables.table import Table, listed
from eqdisc.errors import InputError


def table_from_tree(source: str, tree: Mapping[str, Any]) -> Table:
    """Arrays go by their own names, or by their paths where those repeat. Branches that each hold a time are runs."""
    branches = {name: branch for name, value in tree.items() if (branch := _branch(value)) is not None}
    timed = {name: own for name, own in branches.items() if any(_is_time(*leaf) for leaf in _leaves(own, ()))}
    if len(timed) > 1:
        runs = {name: table_from_tree(source, branch) for name, branch in timed.items()}
        if len({frozenset(run.columns) for run in runs.values()}) > 1:
            raise InputError(f"{source}: {listed(runs)} each have their own times and quantities. Save one as a file.")
        return stacked(runs, "run")
    leaves = dict(_leaves(tree, ()))
    clocks = [path for path, value in leaves.items() if _is_time(path, value)]
    if len(timed) == 1 and len(clocks) > 1 and min(map(len, clocks)) > 1:
        return table_from_tree(source, next(iter(timed.values())))
    counts = Counter(path[-1] for path in leaves)
    arrays = {path[-1] if counts[path[-1]] == 1 else ".".join(path): value for path, value in leaves.items()}
    return table_from_arrays(source, arrays)


def _is_time(path: tuple[str, ...], value: Any) -> bool:
    return names.time_rank(path[-1]) >= 3 and np.size(value) > 1


def _branch(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, list) and value and all(isinstance(one, Mapping) for one in value):
        return {str(k + 1): one for k, one in enumerate(value)}
    return value if isinstance(value, Mapping) else None


def _leaves(tree: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in tree.items():
        if (branch := _branch(value)) is not None:
            yield from _leaves(branch, (*path, name))
        else:
            label = tree.get("label") if name == "values" else None
            yield (*path, label if isinstance(label, str) and label else name), _array(value)


def _array(value: Any) -> Any:
    """A list as an array, in which None is missing. Runs of unequal length become an array of arrays."""
    if not isinstance(value, list):
        return value
    if all(isinstance(one, list) for one in value) and len(set(map(len, value))) > 1:
        return np.array([_array(one) for one in value], dtype=object)
    array = np.array(value)
    return array.astype(float) if array.dtype == object else array
