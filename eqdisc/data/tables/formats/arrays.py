"""Named arrays, as in NumPy and MATLAB files, to a `Table`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.table import TEXT, Table, check_names, check_size, listed, quoted
from eqdisc.errors import InputError


def table_from_arrays(source: str, arrays: Mapping[str, Any]) -> Table:
    """A column for each vector that is as long as the time, and columns x0, x1, ... for a matrix `x`.

    Several runs are arrays (trajectory, time, dim), or lists of (time, dim). Text called `names` names the columns
    of the only matrix.
    """
    arrays = dict(arrays)
    titles = [_text(title).strip() for title in np.ravel(arrays.pop("names", []))]
    sized = {name: value for name, value in arrays.items() if _is_list(value) or np.size(value) > 1}
    if not sized:
        raise InputError(f"{source}: it holds no arrays. Save the times as t and the states as x.")
    if len(sized) == 1:
        sized = {name: value.T if _lies_on_its_side(value) else value for name, value in sized.items()}
    time = max(sized, key=names.time_rank)
    if not names.time_rank(time):
        time = max(sized, key=lambda name: len(sized[name]))
    count = next((len(value) for value in sized.values() if _is_list(value) or np.ndim(value) == 3), 0)
    if not count and names.time_rank(time) and np.squeeze(sized[time]).ndim == 2:
        count = len(sized[time])
    t = sized[time]
    by_run = count and (_is_list(t) or (np.squeeze(t).ndim > 1 and len(t) == count))
    if by_run:
        lengths = [np.size(run) if names.time_rank(time) else len(np.atleast_1d(run)) for run in t]
    else:
        lengths = [np.size(t) if np.squeeze(t).ndim == 1 else len(t)] * (count or 1)
    check_size(source, sum(lengths), 1)

    blocks = {name: block for name in sized if (block := _block(sized[name], lengths, bool(count))) is not None}
    for name in (name for name in sized if name not in blocks):
        if _is_list(sized[name]) or (np.ndim(sized[name]) > 1 and np.size(sized[name]) > sum(lengths)):
            raise InputError(
                f"{source}: {quoted(name)} does not match the {lengths[0]} samples of {quoted(time)}. "
                "Save it as (time, dim) or (trajectory, time, dim), or remove it."
            )
    check_size(source, sum(lengths), sum(block.shape[1] for block in blocks.values()))
    matrices = [name for name, block in blocks.items() if block.shape[1] > 1]
    columns = [("run", np.repeat(np.arange(1, count + 1), lengths))] if count and "run" not in blocks else []
    for name, block in blocks.items():
        called = [name] if name not in matrices else [f"{name}{k}" for k in range(block.shape[1])]
        if matrices == [name] and len(titles) == len(called):
            called = titles
        columns += [(title, _column(source, name, values)) for title, values in zip(called, block.T, strict=True)]
    check_names(source, [title for title, _ in columns])
    left = [name for name in arrays if name not in blocks]
    notes = [f"Left out {listed(left)}, without one value for each time."] if left else []
    return Table(source, dict(columns), np.arange(1, sum(lengths) + 1), "sample", notes=notes)


def _lies_on_its_side(value: Any) -> bool:
    """Whether a lone matrix is wide, with times in its first row and none in its first column."""
    if np.ndim(value) != 2 or value.dtype.kind not in "iuf" or value.shape[1] < 2 * len(value):
        return False
    with np.errstate(all="ignore"):
        along, down = np.diff(value[0].astype(float)), np.diff(value[:, 0].astype(float))
        timed = (along > 0).all() and (value[0, 0] == 0 or np.allclose(along, along[0], atol=0))
        return bool(timed and not (len(down) > 1 and down[0] > 0 and np.allclose(down, down[0], atol=0)))


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1 and np.ndim(value[:1].tolist()) > 1
    )


def _block(value: Any, lengths: list[int], several: bool) -> np.ndarray | None:
    """`value` as (sample, column) with the runs stacked, or None if its shape does not suit them."""
    if not several:
        return _upright(value, lengths[0])
    ways = [list(value)] if len(value) == len(lengths) else []
    for parts in (*ways, [value] * len(lengths)):
        # A vector as long as the time is shared by all runs, even if there happen to be as many runs.
        if parts[0] is not value and np.shape(value) == (lengths[0],) and not _is_list(value):
            continue
        runs = [_upright(np.full(n, p) if np.ndim(p) == 0 else p, n) for p, n in zip(parts, lengths, strict=True)]
        kept = [run for run in runs if run is not None]
        if len(kept) == len(runs) and len({(run.shape[1], run.dtype.kind in "biuf") for run in kept}) == 1:
            return np.concatenate(kept)
    return None


def _upright(value: Any, samples: int) -> np.ndarray | None:
    array = np.asarray(value)
    if array.ndim not in (1, 2) or samples not in array.shape or not array.size:
        return None
    return (array if len(array) == samples else array.T).reshape(samples, -1)


def _column(source: str, name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "SUMO":
        return np.array([_text(value) for value in values], dtype=TEXT)
    raise InputError(f"{source}: {quoted(name)} holds values of type {values.dtype}. Save it as real numbers.")
