"""pandas DataFrames."""

import numpy as np
import pandas as pd

from eqdisc.data.tables import tiers
from eqdisc.data.tables.layout import cell_text
from eqdisc.data.tables.names import time_rank
from eqdisc.data.tables.table import TEXT, Options, Table, check_names, check_size
from eqdisc.errors import InputError


def read_frame(source: str, frame: pd.DataFrame, options: Options) -> Table:
    if frame.empty:
        raise InputError(f"{source}: it is empty. Give a row with the time and the states for each sample.")
    check_size(source, *frame.shape)
    headings = _headings(frame.columns) if frame.columns.nlevels == 2 else {}
    titles = headings or map(_title, frame.columns)
    series = [(title, column) for title, (_, column) in zip(titles, frame.items(), strict=True)]
    levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    # An unnamed index is the time, unless it only counts the rows or a column is named as the time.
    timed = any(time_rank(name) >= 3 for name, _ in series)
    indices = [
        ("time" if level.name is None else _title(level.name), level.to_series())
        for level in levels
        if level.name is not None or not (timed or level.inferred_type in ("integer", "string", "mixed-integer"))
    ]
    series = [(name, column) for name, column in indices if name not in dict(series)] + series
    check_names(source, [name for name, _ in series])
    columns = {name: _column(column, options) for name, column in series}
    units = {name: "s" for name, column in series if column.dtype.kind == "m"}
    return Table(source, columns, np.arange(len(frame)), "row", units, headings=headings)


def _headings(columns: pd.Index) -> dict[str, tuple[str, str]]:
    """Two levels of columns, as a header of two rows. A column such as ('time', '') is in neither."""
    cells = [(str(upper), str(lower)) if lower != "" else ("", str(upper)) for upper, lower in columns]
    check_names("DataFrame", [": ".join(pair) for pair in cells])
    titles, above = tiers.with_error_bars(["", *(title for _, title in cells)], ["", *(upper for upper, _ in cells)])
    return tiers.headings(titles[1:], above[1:])


def _title(name: object) -> str:
    return name if isinstance(name, str) else f"column {name}"


def _column(column: pd.Series, options: Options) -> np.ndarray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
        column = pd.Series(column.tolist())
    kind = column.dtype.kind
    if kind == "m":
        return np.asarray(column / pd.Timedelta(seconds=1))
    if kind == "M":
        naive = column if column.dt.tz is None else column.dt.tz_convert(None)
        return np.array(np.datetime_as_string(naive.to_numpy()).tolist(), dtype=TEXT)
    if kind in "iu" and not column.hasnans:
        return np.asarray(column, dtype=np.int64 if kind == "i" else np.uint64)
    if kind in "biuf":
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    cells = ["" if gap else cell_text(cell, options.decimal) for cell, gap in zip(column, column.isna(), strict=True)]
    return np.array(cells, dtype=TEXT)
