"""`read`: files and DataFrames to `Trajectories`."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from eqdisc.data.tables import formats
from eqdisc.data.tables.clock import SECONDS, TIME_FORMATS, natural_unit
from eqdisc.data.tables.roles import Record, assign
from eqdisc.data.tables.shapes import reshaped
from eqdisc.data.tables.table import Options, Roles, Table, folded, listed, quoted
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
lazy from eqdisc.data.tables.formats.frame import read_frame

Columns = str | Iterable[str]


def read(
    source: Any,
    *,
    inputs: Columns | Mapping[str, str] = (),
    between: str | Mapping[str, str] = "auto",
    doses: Columns | Mapping[str, str] = (),
    counts: Columns = (),
    lognormal: Columns = (),
    window: Sequence[float | None] | None = None,
    states: Columns | Mapping[str, str] | None = None,
    time: str | None = None,
    step: float | None = None,
    run: Columns | None = None,
    ignore: Columns = (),
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    day_first: bool | None = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
) -> Trajectories:
    """Trajectories from a table of samples. Whatever had to be inferred is in their `notes`.

    Args:
        source: A file of text, sheets or arrays, a pandas DataFrame, or a list of these, each with its own runs.
        inputs: Columns that drive the system, or {new name: column}.
        between: What the inputs do between samples, as for `Trajectories`.
        doses: Columns of amounts that are given at once, at their row's time. A reading on that row comes after.
        counts, lognormal: The states that are Poisson counts, and those whose noise is log-normal.
        window: The first and the last time to keep; either may be None.
        states: Columns to model, or {new name: column}; by default every other column of numbers.
        time: The column of times: numbers, dates or clock times.
        step: The time between rows, for a table that has no column of times.
        run: The column, or columns, that label the runs; [] if there is none. Where runs stand side by side, "well" if
            each well has a column, and "group" if each group of columns is one.
        ignore: Columns to leave out.
        separator: The character between cells; " " is any stretch of spaces and tabs.
        decimal: The decimal mark, "." or ",".
        sheet: A workbook's sheet, by name or by position from 0.
        day_first: Whether 01/02/2024 is in February.
        time_unit: The unit that dates and clock times are converted to. For numbers, it only says what they are in.
        time_format: How times are written, where they could be read in two ways: "hh:mm", "mm:ss" or "hh:mm:ss" (with
            or without the colons), "yyyymm", or "number".
        timezone: Where dates without a zone were recorded, such as "Europe/Zurich"; "UTC" if the clocks never changed.
    """
    sources = _listed_sources(source)
    options = _options(separator, decimal, sheet, day_first, time_format, timezone)
    if step is not None and (isinstance(step, bool) or not isinstance(step, Real) or not 0 < step < np.inf):
        raise InputError(f"step={step!r} cannot be used. Give the time between rows, a number above 0.")
    if step is not None and time is not None:
        raise InputError("step= is for a table without times, and time= names a column of them. Give only one.")
    roles = Roles(
        time=time,
        step=step,
        run=None if run is None else list(_by_name("run", run)),
        states=None if states is None else _by_name("states", states),
        inputs=_by_name("inputs", inputs) | (given := _by_name("doses", doses)),
        counts=list(_by_name("counts", counts)),
        ignore=list(_by_name("ignore", ignore)),
    )
    options = replace(options, stepped=step is not None, time=time)
    with np.errstate(all="ignore"):  # numbers that overflow are refused below
        records = [
            assign(*reshaped(_table(one, k, len(sources), options), roles, options), options)
            for k, one in enumerate(sources)
        ]
    dosed = list(dict.fromkeys([*given, *(name for record in records for name in record.doses)]))
    notes = _notes(records)
    t, unit = _common_times(records, time_unit, notes)
    x = _common_states(records, notes, keep_empty=states is not None)
    parts = [(k, label, rows) for k, record in enumerate(records) for label, rows in record.runs.items()]
    stems = _short_names(records)
    tables = [np.column_stack([columns[k] for columns in x.values()]) for k in range(len(records))]
    series = {
        name: [records[k].inputs.get(name, np.zeros(len(tables[k])))[rows] for k, _, rows in parts]
        for name in (*roles.inputs, *dosed)
    }
    try:
        data = Trajectories(
            t,
            [tables[k][rows] for k, _, rows in parts],
            list(x),
            inputs={name: runs for name, runs in series.items() if name not in dosed},
            doses={name: series[name] for name in dosed},
            errors=_beside("errors", records, x),
            censored=_beside("censored", records, x),
            counts=roles.counts,
            lognormal=list(_by_name("lognormal", lognormal)),
            between=between,
            labels=[": ".join(filter(None, (stems[k], label))) or "1" for k, label, _ in parts],
            time_name=records[0].time_name,
            time_unit=unit,
            notes=notes,
        )
        return data if window is None else _within(data, window)
    except InputError as error:
        raise InputError(f"{_place(records)}: {error}") from None


def _beside(kind: str, records: Sequence[Record], states: Iterable[str]) -> dict[str, list[Array]]:
    """The error bars or the censoring of those states that have them, in every run."""
    found = {}
    for name in states:
        own = [{folded(key): column for key, column in getattr(r, kind).items()}.get(folded(name)) for r in records]
        if all(column is None for column in own):
            continue
        if kind == "errors" and any(column is None for column in own):
            raise InputError(f"only some files have error bars of {quoted(name)}. Give them in all, or use ignore=.")
        found[name] = [
            np.zeros(len(rows)) if column is None else column[rows]
            for column, record in zip(own, records, strict=True)
            for rows in record.runs.values()
        ]
    return found


def _within(data: Trajectories, window: Any) -> Trajectories:
    if not (isinstance(window, Sequence) and len(window) == 2 and all(isinstance(end, Real | None) for end in window)):
        raise InputError(f"window={window!r} cannot be used. Give the first and the last time, as in (2, 50).")
    low, high = -np.inf if window[0] is None else window[0], np.inf if window[1] is None else window[1]
    rows = [np.flatnonzero((t >= low) & (t <= high)) for t in data.t]
    if not any(map(len, rows)):
        span = f"{min(t[0] for t in data.t):.10g} to {max(t[-1] for t in data.t):.10g}"
        raise InputError(f"window={tuple(window)} holds no sample. The times run from {span}.")
    return data.taken(rows)


def _listed_sources(source: Any) -> list[Any]:
    single = isinstance(source, str | bytes | Mapping | np.ndarray) or hasattr(source, "columns")
    sources = [source] if single or hasattr(source, "read") or not isinstance(source, Iterable) else list(source)
    if not sources:
        raise InputError("There are no files to read. Name at least one.")
    paths = Counter(os.path.realpath(one) for one in sources if isinstance(one, str | os.PathLike))
    if twice := [path for path, count in paths.items() if count > 1]:
        raise InputError(f"{twice[0]} is named twice, which would double its weight as evidence. Name it once.")
    return sources


def _options(
    separator: str | None,
    decimal: str | None,
    sheet: str | int | None,
    day_first: bool | None,
    time_format: str | None,
    timezone: str | None,
) -> Options:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"separator={separator!r} cannot be used. Give one character, such as ';', or 'tab'.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal={decimal!r} is not known. Use '.' or ','.")
    if day_first not in (None, True, False):
        raise InputError(f"day_first={day_first!r} is not known. Use True or False.")
    if time_format not in (None, *TIME_FORMATS):
        raise InputError(f"time_format={time_format!r} is not known. Use {listed(TIME_FORMATS)}.")
    try:
        zone = None if timezone is None else ZoneInfo(timezone)
    except LookupError, ValueError, TypeError, OSError:
        raise InputError(f"timezone={timezone!r} is not known. Give a name such as 'Europe/Zurich' or 'UTC'.") from None
    return Options(separator, decimal, sheet, day_first, time_format, zone)


def _by_name(option: str, columns: Columns | Mapping[str, str]) -> dict[str, str]:
    if isinstance(columns, Mapping):
        return dict(columns)
    if not isinstance(columns, Iterable):
        raise InputError(f"{option}={columns!r} cannot be used. Give a column's name, or a list of names.")
    return {str(name): str(name) for name in ([columns] if isinstance(columns, str) else columns)}


def _table(source: Any, position: int, count: int, options: Options) -> Table:
    if isinstance(source, str | os.PathLike):
        return formats.load(Path(source), options)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return read_frame(f"DataFrame {position + 1}" if count > 1 else "DataFrame", source, options)
    raise InputError(
        f"A {type(source).__name__} cannot be read. Give a path or a pandas DataFrame; arrays go to Trajectories."
    )


def _place(records: Sequence[Record]) -> str:
    return records[0].source + (f" and {len(records) - 1} more" if len(records) > 1 else "")


def _short_names(records: Sequence[Record]) -> list[str]:
    """What sets each source's runs apart: its file name, or its position if names repeat."""
    if len(records) == 1:
        return [""]
    stems = [Path(record.source).stem for record in records]
    return stems if len(set(stems)) == len(stems) else [str(k + 1) for k in range(len(records))]


def _notes(records: Sequence[Record]) -> list[str]:
    """What holds for every source is said once."""
    shared = [note for note in records[0].notes if all(note in record.notes for record in records)]
    return shared + [f"{record.source}: {note}" for record in records for note in record.notes if note not in shared]


def _common_times(records: Sequence[Record], unit: str | None, notes: list[str]) -> tuple[list[Array], str]:
    """The times of every run, in one unit and from one origin."""
    first = records[0]
    for record in records:
        a, b = first.times, record.times
        if a.kind != b.kind or (a.unit and b.unit and a.unit != b.unit):
            found = [f"in {times.unit}" if a.kind == b.kind else f"a {times.kind}" for times in (b, a)]
            raise InputError(
                f"{record.source}: time is {found[0]}, but {found[1]} in {first.source}. Write both alike."
            )
    earliest = min((record.times for record in records), key=lambda times: times.origin)
    t = [
        record.times.of(rows) + float(record.times.origin - earliest.origin)
        for record in records
        for rows in record.runs.values()
    ]
    if first.times.kind == "number":
        unit = unit or first.times.unit
    else:
        unit = unit or ("month" if first.times.unit == "month" else natural_unit(t))
        if unit not in SECONDS:
            raise InputError(f"time_unit={unit!r} is not known for dates and clock times. Use {listed(SECONDS)}.")
        t = [run / SECONDS[unit] for run in t]
    if earliest.start:
        notes.append(f"Time is counted from {earliest.start}.")
    if unit:
        notes.append(f"Rates are per {unit}.")
    return t, unit


def _common_states(records: Sequence[Record], notes: list[str], *, keep_empty: bool) -> dict[str, list[Array]]:
    """Each state's column in every source, matched by name."""
    first = records[0]
    columns: dict[str, list[Array]] = {name: [] for name in first.states}
    spellings = {folded(name): name for name in columns}
    for record in records:
        found = {name if name in columns else spellings.get(folded(name), name): name for name in record.states}
        if found.keys() != columns.keys() or len(found) != len(record.states):
            raise InputError(
                f"{record.source}: its states are {listed(record.states)}, but those of {first.source} are "
                f"{listed(columns)}. Use the same names in every file, or choose the shared ones with states=."
            )
        for name, own in found.items():
            columns[name].append(record.states[own])
    for name in list(columns):
        gaps = np.isnan(np.concatenate(columns[name]))
        if gaps.all() and not keep_empty and len(columns) > 1:
            notes.append(f"Left out column {quoted(name)}, which is empty.")
            del columns[name]
        elif gaps.any():
            notes.append(f"Column {quoted(name)} has {gaps.sum():,} missing value(s) in {gaps.size:,} rows.")
    return columns
