"""The blocks of samples in a sheet or a text that also holds settings, results and other blocks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from eqdisc.data.tables import names, sideways
from eqdisc.data.tables.clock import is_moment
from eqdisc.data.tables.layout import is_comment, is_value, table_from_rows
from eqdisc.data.tables.numerals import Numerals, is_missing, is_number, numeral
from eqdisc.data.tables.table import Options, Row, Table, listed, tidy

_SEARCHED = 1_000_000  # cells; a longer source is one table, and is never held as lists
_SETTINGS = 300  # rows above a header
_DWARFED = 4  # a block is no data beside one with so many times its rows
_WORD = re.compile(r"[^\W\d_eE]")


def find_table(
    source: str,
    rows: Iterable[Row],
    options: Options,
    *,
    row_word: str = "line",
    separator: str | None = None,
    opening: int | None = None,
) -> Table:
    """The first block of samples among the `rows`, with any others in its `blocks`.

    `opening` is a number of rows after which all are known to be samples. Those are not searched.
    """
    rest = iter(rows)
    head = [] if opening is None else list(islice(rest, opening + _SETTINGS))

    def between(start: int, end: int) -> Table:
        own = chain(head[start:end], rest if end == len(head) else ())
        return table_from_rows(source, own, options, row_word=row_word, separator=separator)

    if not (headers := _headers(head)):
        head += _first_cells(rest)
        if (more := next(rest, None)) is not None:
            head.append(more)
            return between(0, len(head))
        headers = _headers(head)
    tables = [] if options.stepped else sideways.tables(source, head, headers, row_word, separator)
    if not tables:
        for k, (first, last) in enumerate(pairwise([*headers, len(head)]) if headers else ()):
            end = _end(head, first, last)
            # A short programme of times may stand above the samples, whose own header names no time.
            after = _samples(head[end:]) if len(headers) == 1 else 0
            if after > 2 and after > (within := end - first - 1):
                start = end if after > _DWARFED * within else 0
                return between(start, len(head))
            start = first if k else max(first - _SETTINGS, 0)
            table = between(start, end)
            table.title = sideways.title_above(head, first)
            if last == len(head) and (below := [line for line, cells in head[end:] if "".join(cells).strip()]):
                table.notes.append(f"Skipped {row_word} {below[0]} and below, which are not part of the table.")
            tables.append(table)
    if not tables:
        return between(0, len(head))
    longest = max(tables, key=lambda table: len(table.lines) * _measured(table))
    kept = [
        table
        for table in tables
        if table.columns.keys() == longest.columns.keys()
        or (_measured(table) and _DWARFED * len(table.lines) >= len(longest.lines))
    ]
    for table in tables:
        if not any(table is other for other in kept):
            kept[0].notes.append(f"Skipped a block of {listed(table.columns)}, which holds few samples or none.")
    kept[0].blocks = kept[1:]
    return kept[0]


def _first_cells(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for row in rows:
        yield row
        if (size := size + len(row[1]) + 1) > _SEARCHED:
            return


def _measured(table: Table) -> bool:
    numerals = Numerals(table, None)
    return sum(not numerals.is_text(name) or names.time_rank(name) >= 3 for name in table.columns) > 1


def _samples(rows: list[Row]) -> int:
    """How many rows hold several values and nothing else."""
    cells = ([cell for cell in row if not is_missing(cell)] for _, row in rows[:_SETTINGS])
    return sum(len(own) > 1 and all(map(is_value, own)) for own in cells)


def _cell(row: Row, k: int) -> str:
    return row[1][k] if k < len(row[1]) else ""


def _time_place(cells: Sequence[str]) -> int | None:
    return next((k for k, cell in enumerate(cells) if _WORD.search(cell) and names.time_rank(cell) >= 3), None)


def _headers(rows: list[Row]) -> list[int]:
    """The rows that name a time above values, but for a header that is only repeated within one table."""
    found: list[int] = []
    for r, (_, cells) in enumerate(rows):
        if len(cells) < 2 or not _WORD.search("".join(cells)) or (k := _time_place(cells)) is None:
            continue
        if sum(bool(cell.strip()) for cell in cells) < 2 or is_number(cells[0]) or is_comment(cells[0]):
            continue
        if any(map(is_moment, cells)):
            continue
        below = [row for row in rows[r + 1 : r + 8] if "".join(row[1]).strip()]
        first = next((i for i, row in enumerate(below) if any(map(is_value, row[1]))), len(below))
        samples = below[first : first + 2]
        if first > 3 or len(samples) < 2 or not all(is_value(_cell(row, k)) for row in samples):
            continue
        if found and not any(is_value(_cell(row, k)) for row in rows[found[-1] : r]):
            continue  # a second row of one header
        if not (found and cells == rows[found[-1]][1] and _continues(rows[found[-1] : r], samples[0], k)):
            found.append(r)
    return found


def _continues(block: list[Row], row: Row, k: int) -> bool:
    """Whether a `row` under the same header belongs to the `block`: its time goes on, or a column labels the runs."""
    if any(map(names.is_run_name, block[0][1])) or not all(is_value(cell) or is_missing(cell) for cell in row[1]):
        return True
    times = [_cell(own, k) for own in block if is_value(_cell(own, k))]
    last, new = (numeral(cell, ".") or numeral(cell, ",") for cell in (times[-1], row[1][k]))
    if last and new:
        return float(new) >= float(last)
    # Two blocks of a plate are read within one cycle, so the second starts before the first one's second time.
    return not (row[1][k] == times[0] or (len(times) > 2 and times[0] < row[1][k] < times[1]))


def _end(rows: list[Row], header: int, limit: int) -> int:
    """Where a block ends: at an empty row, after which no row goes on with its samples."""
    k = _time_place(rows[header][1]) or 0
    begun, gap, titled = False, None, 0
    for r in range(header + 1, limit):
        cells = rows[r][1]
        if not "".join(cells).strip():
            gap = r if begun and gap is None else gap
        elif gap is None:
            begun = begun or is_value(_cell(rows[r], k))
        elif is_value(_cell(rows[r], k)) and sum(bool(cell.strip()) for cell in cells) > 1:
            if titled and _width(cells) == titled:
                return gap
            gap = None
        else:
            words = [tidy(cell) for cell in cells if cell.strip()]
            other = len(words) > 1 and not any(map(is_value, words)) and not is_comment(cells[0])
            titled = _width(cells) if other and _width(cells) != _width(rows[header][1]) else 0
            if cells == rows[header][1]:
                gap = None
    if gap is None:
        return limit
    # Values without a time or a time without values, in rows that look like no other block, are still the table's.
    first = next((cells for _, cells in rows[gap:limit] if "".join(cells).strip()), [])
    stray = limit == len(rows) and any(map(is_value, first)) and all(is_value(c) or is_missing(c) for c in first)
    return limit if stray and len(first) > k and (not first[k].strip() or _width(first) == k + 1) else gap


def _width(cells: Sequence[str]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)
