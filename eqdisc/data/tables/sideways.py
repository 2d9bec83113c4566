"""Blocks whose time runs along a row."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from eqdisc.data.tables import names
from eqdisc.data.tables.clock import is_moment
from eqdisc.data.tables.layout import SUMMARY, is_comment, is_value
from eqdisc.data.tables.numerals import is_missing, numeral
from eqdisc.data.tables.stacking import part, stacked
from eqdisc.data.tables.table import TEXT, Row, Table, check_size, listed, quoted, tidy
from eqdisc.errors import InputError

_WITH_UNIT = re.compile(r"([^\W\d_]*)[ _=]*(-?\d[\d.,]*) ?([^\W\d_]*)")
_DURATION = re.compile(r"(?:(\d+) ?h)? ?(?:(\d\d?) ?min)? ?(?:(\d\d?) ?s)?")
_SETTINGS, _TRIES = 500, 20  # the rows before a block, and the rows of numbers among them
_UNNAMED = 4  # so many rising numbers in a header are times, though nothing says so


def title_above(rows: Sequence[Row], first: int) -> str:
    """The lone cell that stands just above a block."""
    for _, cells in reversed(rows[max(first - 2, 0) : first]):
        if words := [tidy(cell) for cell in cells if cell.strip()]:
            return words[0] if len(words) == 1 and not (is_comment(words[0]) or words[0].startswith("sep=")) else ""
    return ""


def tables(source: str, rows: list[Row], headers: list[int], row_word: str, separator: str | None) -> list[Table]:
    """Every such block. `headers` are the rows that name a time above a column of values, which is looked for first."""
    if headers:
        return []
    found, r, last, numbers = [], 0, 0, 0
    while r < min(len(rows), last + _SETTINGS) and numbers < _TRIES:
        axis = _axis(rows[r][1])
        end = _end(rows, r, axis[0], len(axis[1])) if axis else r + 1
        block = [row for row in rows[r:end] if "".join(row[1]).strip() and not is_comment(row[1][0])]
        near = rows[end : end + 2], rows[max(r - 1, 0) : r]
        if not (axis and block and block[0] is rows[r] and _is_block(block, axis[0], len(axis[1]), *near)):
            numbers += any(map(is_value, rows[r][1][:1])) or bool(axis)
            r += 1
            continue
        table = _turned(source, block, *axis)
        above = r - 1 if r and _is_series(rows[r - 1][1], axis[0], len(axis[1]), []) else r
        table.title = title_above(rows, above if any(map(is_value, rows[above][1][axis[0] :])) else r)
        table.separator = separator
        table.notes.append(f"Time runs along {row_word} {rows[r][0]}.")
        found.append(table)
        r, last, numbers = end, end, 0
    if found and (below := [line for line, cells in rows[last:] if "".join(cells).strip()]):
        found[0].notes.append(f"Skipped {row_word} {below[0]} and below, which are not part of the table.")
    return found


def _end(rows: list[Row], first: int, lead: int, count: int) -> int:
    """Where a block's rows end. After an empty one, only a full row of readings goes on with it."""
    gap = None
    for r in range(first + 1, len(rows)):
        cells = rows[r][1]
        if not "".join(cells).strip():
            gap = gap or r
        elif not _is_series(cells, lead, count, rows[first][1]) or (
            gap and (2 * sum(map(is_value, cells[lead:])) <= count or names.is_flag_name(cells[0]))
        ):
            return gap or r
        else:
            gap = None
    return gap or len(rows)


def _axis(cells: list[str]) -> tuple[int, list[str], str] | None:
    """How many cells label the row, the times after them, and their unit if the cells state it."""
    width = max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)
    times: list[str] = []
    units = set()
    spelled = sum(bool((match := _DURATION.fullmatch(cell.strip())) and match[1] and match[2]) for cell in cells)
    for cell in map(_as_clock if spelled else str, reversed(cells[1:width])):
        match = None if is_value(cell) else _WITH_UNIT.fullmatch(cell.strip())
        unit = match[1] + match[3] if match else ""
        # A single letter before a number, as in h1 and s2, is more likely a state's name than a unit.
        timed = unit == "t" or (names.is_time_unit(unit) and (len(unit) > 1 or cell.strip().endswith(unit)))
        if not (timed or is_value(cell)):
            break
        times.insert(0, match[2] if match else cell)
        units.add(names.time_unit("", unit))
    lead = width - len(times)
    if len(times) < 3 or len(units) > 1 or any(map(is_value, cells[:lead])):
        return None
    if all(map(is_moment, times)):
        return (lead, times, "") if len(set(times)) == len(times) else None
    values = [float(numeral(cell, ".") or numeral(cell, ",") or "nan") for cell in times]
    commas = [float(numeral(cell, ",") or "nan") for cell in times]
    rises = any(all(a < b for a, b in pairwise(own)) for own in (values, commas))
    return (lead, times, units.pop()) if rises else None


def _as_clock(cell: str) -> str:
    match = _DURATION.fullmatch(cell.strip())
    return "{}:{:0>2}:{:0>2}".format(*match.groups("0")) if match and match[0] else cell


def _label(cells: Sequence[str]) -> str:
    """A row's name: its well, if the first cell or two give one; else all its leading cells."""
    words = list(filter(None, map(tidy, cells)))
    return next(filter(names.is_well_name, ("".join(words[:1]), "".join(words[:2]))), " / ".join(words))


def _is_timed(labels: Sequence[str]) -> bool:
    return any(names.time_rank(cell) >= 2 for cell in labels)


def _is_series(cells: list[str], lead: int, count: int, axis: list[str]) -> bool:
    if not "".join(cells[:lead]).strip() or "".join(cells[lead + count :]).strip():
        return False
    if is_value(cells[0]) and not (axis and names.is_subject_name(axis[0])):
        return False
    if axis and _is_timed(cells[:lead]) and _axis(cells):
        return False
    own = [cell for cell in cells[lead:] if not is_missing(cell)]
    return not own or any(map(is_value, own)) or names.is_well_name(cells[0].strip())


def _is_block(block: list[Row], lead: int, count: int, after: list[Row], before: list[Row]) -> bool:
    corner, series = block[0][1][:lead], [cells for _, cells in block[1:] if any(map(is_value, cells[lead:]))]
    if not series:
        return False
    if _is_timed(corner):
        # Settings for each channel may have a row of times too, but the samples then follow them.
        return any(2 * sum(map(is_value, cells[lead:])) > count for cells in series) and not (
            is_moment(block[0][1][lead]) and any(cells and any(map(is_value, cells[:2])) for _, cells in after[1:])
        )
    labels = {tuple(cells[:lead]) for cells in series} | {tuple(corner)}
    if count < _UNNAMED or len(labels) <= len(series) or names.is_flag_name(corner[0]):
        return False
    if any(sum(bool(cell.strip()) for cell in cells) >= count for _, cells in before):
        return False
    # Without a name, only a block that ends the source and says what its rows are is no list of settings.
    return not any("".join(cells).strip() for _, cells in after) and (
        not corner[0].strip()
        or names.is_subject_name(corner[0])
        or names.quantity_rank(corner[0]) > 0
        or count > len(series)
    )


def _turned(source: str, block: list[Row], lead: int, times: list[str], unit: str) -> Table:
    check_size(source, len(times), len(block))
    corner = [tidy(cell) for cell in block[0][1][:lead]]
    time = max(corner, key=names.time_rank) if _is_timed(corner) else "time"
    series = [(cells + [""] * (lead + len(times)))[: lead + len(times)] for _, cells in block[1:]]
    labels = [_label(cells[:lead]) for cells in series]
    # A remark under the block, such as the time at which it ended, has no number in it.
    kept = [k for k, cells in enumerate(series) if not any(map(is_moment, cells[lead:]))]
    totals = [k for k in kept[1:] if SUMMARY.fullmatch(labels[k]) and not _is_timed(corner)]
    kept = [k for k in kept if k not in totals]
    if (
        lead > 1
        and not re.fullmatch(r"\D+", "" if is_missing(corner[-1]) else corner[-1])
        and is_value(series[0][lead - 1])
    ):
        raise InputError(f"{source}, column {lead}: {quoted(corner[-1])} is no time. Correct it, or name the column.")
    if twice := [labels[k] for k in kept if labels[k] == time or labels.count(labels[k]) > 1]:
        raise InputError(f"{source}: two rows are called {quoted(twice[0])}. Give each its own label.")
    columns = {time: np.array(times, dtype=TEXT)} | {labels[k]: np.array(series[k][lead:], dtype=TEXT) for k in kept}
    table = Table(source, columns, np.arange(lead, lead + len(times)) + 1, "column", {time: unit})
    if totals:
        table.notes.append(f"Left out {listed(labels[k] for k in totals)}, as summaries of the other rows.")
    if _is_timed(corner) or not corner[0] or names.quantity_rank(corner[0]) or not kept:
        return table
    return stacked({labels[k]: part(table, {time: time, "value": labels[k]}) for k in kept}, " / ".join(corner))
