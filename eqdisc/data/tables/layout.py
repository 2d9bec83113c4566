"""Rows of cells to a `Table`: finding the header and the data among titles, units, comments and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain, groupby, islice, takewhile
from typing import Any

import numpy as np

from eqdisc.data.tables import names, tiers
from eqdisc.data.tables.clock import is_moment
from eqdisc.data.tables.numerals import TWO_READINGS, is_missing, is_number
from eqdisc.data.tables.settings import legend, sampling
from eqdisc.data.tables.table import TEXT, Options, Row, Table, check_names, check_size, listed, quoted, tidy
from eqdisc.errors import InputError

_HEAD_ROWS, _HEAD_CELLS = 500, 50_000
_BLOCK_CELLS = 100_000
SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|std|stdev|sd|min|max|count):?", re.IGNORECASE
)


def is_value(cell: str) -> bool:
    return is_number(cell) or is_moment(cell)


def cell_text(value: Any, decimal: str | None) -> str:
    """A typed cell, as from a spreadsheet, written as a text file would hold it."""
    if isinstance(value, float | np.floating):
        text = repr(float(value)).removesuffix(".0")
        # A fourth decimal keeps a true number from being taken for grouped thousands.
        return (text + "0" if TWO_READINGS.fullmatch(text) else text).replace(".", decimal or ".")
    if isinstance(value, timedelta) and value.days >= 0:
        minutes, seconds = divmod(value.days * 86_400 + value.seconds, 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}.{value.microseconds:06}"
    return str(int(value)) if isinstance(value, bool | np.bool_) else str(value)


def table_from_rows(
    source: str, rows: Iterable[Row], options: Options, *, row_word: str = "line", separator: str | None = None
) -> Table:
    """The table in `rows`, each of which is a line number and that line's cells."""
    filled = (row for row in rows if "".join(row[1]).strip())
    head = _head(source, filled)
    start, numeric = _first_data_row(source, head)
    if all(names.time_rank(row[0]) < 3 for _, row in head[:start]) and names.time_rank(head[start][1][0]) >= 3:
        raise InputError(
            f"{source}, {row_word} {head[start][0]}: time seems to run along this row, but is not three or more rising "
            "times above labelled rows. Correct it, or transpose the table."
        )
    width = len(head[start][1])
    # Where spaces divide cells, a comment has as many as it has words.
    fitting = [
        r for r in head[:start] if separator != " " or not is_comment(r[1][0]) or len(_titles(r[1], " ")) <= width
    ]
    # Runs may be numbered in the header's second row, which then has values but no time.
    if not head[start][1][0].strip() and tiers.two_rows([*fitting, head[start]], width) and head[start + 1 :]:
        fitting.append(head[start])
        start += 1
    if double := tiers.two_rows(fitting, width):
        header: Row | None = double.rows[-1][0], double.titles
        units = double.units
    else:
        header, units = _header(fitting, numeric, separator)
        if (
            header
            and units is head[start - 1]
            and _is_title(f"{source}, {row_word}", header, units, separator, options)
        ):
            header = units
    if (listing := legend(head[:start], width)) and (not header or header[0] <= listing[0]):
        header, units = listing, None
    table = Table(source, {}, np.empty(0), row_word, separator=separator)
    table.sampling = sampling(head[:start], options.decimal)

    if header:
        line, titles = header[0], _titles(header[1], separator)
        skipped = [row for row in head[:start] if row not in (header, units, *(double.rows if double else ()))]
    else:
        line, titles, skipped = head[start][0], [""] * len(head[start][1]), head[:start]
        table.notes.append("Found no header, so the columns are called 'column 1', 'column 2', ...")
    if skipped:
        table.notes.append(f"Skipped {len(skipped)} {row_word}(s) above the data, from {_shown(skipped[0][1])}.")
    columns = [title or f"column {k + 1}" for k, title in enumerate(titles)]
    if len(set(columns)) < len(columns) or (double and double.upper):
        above = [cells for number, cells in head[:start] if number < line]
        table.headings = tiers.headings(columns, double.upper if double else above[-1] if above else [])
        if len(table.headings) < len(columns):
            check_names(f"{source}, {row_word} {line}", columns)
        columns = list(table.headings)

    body: Iterator[Row] = chain(head[start:], filled)
    if not numeric[0] and not names.is_run_name(titles[0]) and _leads_with_time(head[start : start + 3]):
        body = _without_remarks(table, body)
    body = _even_rows(table, body, len(columns), header[1] if header else [])
    cells, lines = _collected(source, body, len(columns))
    end = _end_of_data(cells)
    if not end:
        raise _no_numbers(source)
    if end < len(cells):
        table.notes.append(f"Skipped {row_word} {lines[end]} and below, from {_shown(cells[end].tolist())}.")
    table.lines = lines[:end]
    for k, column in enumerate(columns):
        if titles[k] or any(cell.strip() for cell in cells[:end, k]):
            table.columns[column] = cells[:end, k]
    if not header:
        _drop_settings(table)
    table.unnamed = [column for column, title in zip(columns, titles, strict=True) if header and not title]
    if units:
        table.units = dict(zip(columns, units[1], strict=False))
        table.notes.append(f"Took {row_word} {units[0]} as units: {listed(units[1])}.")
    return table


def _drop_settings(table: Table) -> None:
    """Take off a list of settings that stands to the left of the samples, and ends before they do."""
    short = list(takewhile(lambda name: not table.columns[name][-1].strip(), table.columns))
    if 1 < len(short) < len(table.columns) and not any(map(is_value, table.columns[short[0]].tolist())):
        table.notes.append(f"Left out {listed(short)}, which hold settings.")
        table.columns = {name: column for name, column in table.columns.items() if name not in short}


def _shown(cells: list[str]) -> str:
    return quoted(" ".join(cells).strip())


def _no_numbers(source: str) -> InputError:
    return InputError(
        f"{source}: no rows of numbers were found. Give a header, then the time and states of each sample in a row."
    )


def _head(source: str, rows: Iterator[Row]) -> list[Row]:
    head, size = [], 0
    for row in islice(rows, _HEAD_ROWS):
        check_size(source, 1, len(row[1]))
        head.append(row)
        size += len(row[1])
        if size > _HEAD_CELLS:
            break
    if not head:
        raise InputError(f"{source}: it is empty. Check that the export or download finished.")
    return head


def is_comment(cell: str) -> bool:
    """`#N/A` and the label `#3` are cells, not comments."""
    return cell.startswith(("#", "```", "//")) and not is_missing(cell) and not cell[1:].isdigit()


def _first_data_row(source: str, head: list[Row]) -> tuple[int, list[int]]:
    """Where the data start, and which columns hold values, judged by the richest unbroken stretch of values."""
    values = [[] if is_comment(row[0]) else [k for k, cell in enumerate(row) if is_value(cell)] for _, row in head]
    stretches = [list(rows) for has, rows in groupby(range(len(head)), key=lambda r: bool(values[r])) if has]
    if not stretches:
        raise _no_numbers(source)

    def is_headed(rows: list[int]) -> bool:
        """Whether the row above names a time over values, or is as wide as they are, for the first time."""
        titles = head[rows[0] - 1][1] if rows[0] and len(rows) > 2 else []
        timed = any(k < len(titles) and names.time_rank(titles[k]) >= 3 for k in values[rows[0]])
        widest = all(len(row) < len(titles) for _, row in head[: rows[0] - 1]) and len(titles) == len(head[rows[0]][1])
        return (timed or widest) and all(row != titles for _, row in head[: rows[0] - 1])

    stretch = max(reversed(stretches), key=lambda rows: sum(len(values[r]) - 0.9 for r in rows))
    counts = Counter(k for r in stretch for k in values[r])
    numeric = sorted(k for k, count in counts.items() if 4 * count >= max(counts.values()))

    def texts(r: int) -> list[str]:
        row = head[r][1]
        return [row[k] for k in numeric if k < len(row) and k not in values[r] and not is_missing(row[k])]

    # A remark in the middle of the data must not turn everything above it into a title.
    named = any(head[r][1][0].strip() for r in stretch)
    before = [] if is_headed(stretch) else [r for r in range(stretch[0]) if named or not head[r][1][0].strip()]
    earlier = (r for r in before if set(values[r]) >= set(numeric) and len(numeric) > 1)
    sparse = (r for r in before if numeric[0] in values[r] and not texts(r) and not numeric[0])
    start = min(next(earlier, stretch[0]), next(sparse, stretch[0]))
    # Columns may be named by numbers, such as wavelengths; then only the time's name gives the header away.
    for r in range(start, stretch[-1]):
        if not texts(r):
            break
        # A row of units may end in settings, which stand beside the columns of samples.
        beside = not set(values[r]) & set(values[r + 1]) and len(texts(r)) >= len(values[r + 1])
        if any(names.time_rank(cell) >= 3 for cell in texts(r)) or (len(values[r + 1]) > 1 and beside):
            start = r + 1
    if not (numeric := [k for k in numeric if any(k in values[r] for r in stretch if r >= start)]):
        raise _no_numbers(source)
    return start, numeric


def _titles(cells: list[str], separator: str | None) -> list[str]:
    titles = [tidy(cell) for cell in cells]
    if titles[0] in ("#", "%"):
        return titles[1:] if separator == " " else titles
    return [titles[0].lstrip("#% "), *titles[1:]]


def _header(above: list[Row], numeric: list[int], separator: str | None) -> tuple[Row | None, Row | None]:
    """The row of names and the row of units, among the rows above the data."""

    details = (row for row in above if not is_comment(row[1][0]))
    last_detail = max(
        (line for line, row in details if any(is_value(row[k]) for k in numeric if k < len(row))), default=0
    )

    def likeness(row: Row) -> tuple[bool, ...]:
        """Signs of a header, strongest first. A title is too narrow, "Date, 2024-01-31" is a detail, groups repeat."""
        titles = _titles(row[1], separator)
        named = [title for title in titles if title]
        covered = sum(k < len(titles) and bool(titles[k]) for k in numeric)
        return (
            covered >= max(len(numeric) - 1, 2) or covered == len(numeric),
            row is above[-1] or not named[1:] or not all(map(is_value, named[1:])),
            row[0] >= last_detail,
            any(names.time_rank(title) >= 3 for title in named),
            not is_comment(row[1][0]),
            len(set(named)) == len(named),
            not all(map(names.is_unit, titles)),
            not any(is_value(title) for title in titles[numeric[-1] + 1 :]),
            not is_comment(row[1][0]) or 2 * sum(map(names.is_unit, titles)) <= len(titles),
        )

    candidates = [row for row in above[-20:] if sum(map(bool, _titles(row[1], separator))) > 1 or likeness(row)[0]]
    if not candidates:
        return None, None
    header = max(reversed(candidates), key=likeness)
    if not likeness(header)[0] and is_comment(header[1][0]):
        return None, None
    place, titles = above.index(header), list(filter(None, _titles(header[1], separator)))
    if place and len(set(titles)) < len(titles) and all(map(names.is_unit, titles)) and likeness(above[place - 1])[0]:
        return above[place - 1], header  # channels that are named by numbers
    below = above[above.index(header) + 1 :]
    return header, next((row for row in below if not is_comment(row[1][0]) and any(map(names.is_unit, row[1]))), None)


def _is_title(place: str, header: Row, units: Row, separator: str | None, options: Options) -> bool:
    """Whether a row above one of unit symbols, such as `s,m`, is a title, so that the symbols name the columns."""
    titles, symbols = _titles(header[1], separator), [tidy(cell) for cell in units[1]]
    while symbols[1:] and not symbols[-1] and not "".join(titles[len(symbols) - 1 :]):
        symbols, titles = symbols[:-1], titles[: len(symbols) - 1]
    if len(symbols) < max(len(titles), 2) or len(set(symbols)) < len(symbols) or not all(symbols):
        return False
    if not all(map(names.is_unit, symbols)) or any(names.time_rank(title) >= 2 for title in titles):
        return False
    if options.time is not None and (options.time in titles) != (options.time in symbols):
        return options.time in symbols
    clock = next((k for k, symbol in enumerate(symbols[: len(titles)]) if names.is_time_unit(symbol)), None)
    if clock is not None and names.may_name_time(titles[clock]):
        return False
    if sum(bool(cell) and names.run_mark(cell) == cell for cell in titles) == 1:
        return True
    if clock is None or not titles[clock] or options.stepped:
        return False
    numbered = any(re.search(r"(?:^| )\d+(?: |$)", title) or is_moment(title) for title in titles)
    if numbered or names.is_setting_name(titles[0]) or len(titles[clock].split()) > 1 or not all(titles):
        return True
    if symbols[clock][0] in "([":
        return False
    raise InputError(
        f"{place} {header[0]}: {listed(titles)} could be a title, or the names of columns in {listed(symbols)}. "
        f"Set time={symbols[clock]!r} for a title, or time={titles[clock]!r} for names."
    )


def _leads_with_time(rows: list[Row]) -> bool:
    """Whether the rows start with values that differ, as times do and the labels of runs do not."""
    return len({cells[0] for _, cells in rows if is_value(cells[0])}) == len(rows) > 1


def _is_word(cell: str) -> bool:
    return cell.lstrip()[:3].isalpha() and not is_value(cell) and not is_missing(cell)


def _without_remarks(table: Table, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows of a table that has values in its first column, without the closing ones that start with a word."""
    held: list[Row] = []
    for k, row in enumerate(rows):
        if not held and row[1][0][:1].isdecimal():
            yield row
            continue
        if k and (_is_word(row[1][0]) or (held and not is_value(row[1][0]))) and len(held) < _HEAD_ROWS:
            held.append(row)
            continue
        if held:
            yield from held
            held = []
        yield row
    if len(held) >= _HEAD_ROWS:
        yield from held
    elif held:
        table.notes.append(f"Skipped {table.row_word} {held[0][0]} and below, from {_shown(held[0][1])}.")


def _even_rows(table: Table, rows: Iterable[Row], width: int, header: list[str]) -> Iterator[Row]:
    """Data rows of exactly `width` cells."""
    comments, short = [], []
    for line, cells in rows:
        remark = len(cells) == 1 < width and _is_word(cells[0]) and " " in cells[0].strip()
        if (cells[0][:1] in "#`/" and is_comment(cells[0])) or cells == header or remark:
            comments.append(line)
            continue
        if len(cells) != width:
            words_only = not any(map(is_value, cells))
            spilled = bool("".join(cells[width:]).strip())
            # Where only spaces divide cells, a short row does not show which cell it lacks.
            if not words_only and (spilled or (len(cells) < width and table.separator == " ")):
                raise InputError(
                    f"{table.source}, {table.row_word} {line}: {len(cells)} cells, but the table has {width} columns. "
                    "Name every column, write NA for a missing value, and quote cells that hold the separator."
                )
            if len(cells) < width and not words_only:
                short.append(line)
            cells = (cells + [""] * width)[:width]
        yield line, cells
    if comments:
        table.notes.append(f"Skipped {len(comments)} comment(s) or repeated header(s), from line {comments[0]}.")
    if short:
        table.notes.append(f"{len(short)} line(s), from line {short[0]}, end early; their last cells count as missing.")


def _collected(source: str, rows: Iterator[Row], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells (row, column) and line numbers. Packing them a block at a time takes a quarter of the memory of lists."""
    blocks, lines, cells = [], [], []
    for line, row in rows:
        lines.append(line)
        cells += row
        if len(cells) > _BLOCK_CELLS:
            check_size(source, len(lines), width)
            blocks.append(np.array(cells, dtype=TEXT))
            cells = []
    return np.concatenate([*blocks, np.array(cells, dtype=TEXT)]).reshape(-1, width), np.array(lines)


def _end_of_data(cells: np.ndarray) -> int:
    """The number of rows before any footer of totals and remarks."""
    end = len(cells)
    while end:
        row = cells[end - 1].tolist()
        # A run may be labelled "mean", but then the label is on the row above as well.
        totals = end > 1 and any(
            SUMMARY.fullmatch(cell.strip()) and cell != cells[end - 2, k] and not any(map(is_value, row[:k]))
            for k, cell in enumerate(row)
        )
        if not totals and any(map(is_value, row)):
            break
        end -= 1
    return end
