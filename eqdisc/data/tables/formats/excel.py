"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from eqdisc.data.tables import names
from eqdisc.data.tables.blocks import find_table
from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.layout import cell_text, is_value
from eqdisc.data.tables.table import Options, Row, Table, check_size, listed, quoted
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    with decoding(path, "a workbook"), path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        titles = book.sheet_names
        sheets = {}
        for title in titles if options.sheet is None else [_chosen(path, titles, options.sheet)]:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            check_size(str(path), last_row + 1, last_column + 1)
            cells = zip(*map(_durations, zip(*sheet.to_python(skip_empty_area=False), strict=True)), strict=True)
            sheets[title] = [(k + 1, [cell_text(cell, options.decimal) for cell in row]) for k, row in enumerate(cells)]
    tables = [title for title, rows in sheets.items() if _holds_data(rows)]
    tables = [title for title in tables if not _is_list(sheets[title])] or tables
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {listed(tables)} all hold tables. Choose one with sheet=.")
    if not sheets:
        raise InputError(f"{path}: it has no sheets. Save it again, or export it as CSV.")
    title = tables[0] if tables else max(sheets, key=lambda title: _values(sheets[title]))
    table = find_table(f"{path}, sheet {quoted(title)}", sheets[title], options, row_word="row")
    if len(sheets) > 1:
        table.notes.insert(0, f"Read sheet {quoted(title)}; the others hold no samples.")
    return table


def _durations(column: Sequence[Any]) -> Sequence[Any]:
    """A column of `h:mm` cells as durations. From 24 hours on, a workbook holds them as dates in 1900."""
    dates = [cell for cell in column if isinstance(cell, date)]
    if not dates or any(cell.year > 1900 for cell in dates) or not any(isinstance(c, time | datetime) for c in column):
        return column

    def duration(cell: date) -> timedelta:
        # Spreadsheets count a 29 February 1900.
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return moment - datetime(1899, 12, 31 if cell.month < 3 else 30)

    return [duration(cell) if isinstance(cell, date) else cell for cell in column]


def _chosen(path: Path, titles: list[str], sheet: str | int) -> str:
    if str(sheet) in titles:
        return str(sheet)
    if isinstance(sheet, int) and 0 <= sheet < len(titles):
        return titles[sheet]
    raise InputError(f"{path}: there is no sheet {sheet!r}. Choose from {listed(titles)}.")


def _values(rows: list[Row]) -> int:
    return sum(is_value(cell) for _, cells in rows[:500] for cell in cells)


def _is_list(rows: list[Row]) -> bool:
    """Whether a sheet describes things, such as wells or settings: each row has its own name, and nothing is a time."""
    rows = [row for row in rows[:500] if "".join(row[1]).strip()]
    firsts = [next(filter(str.strip, cells)) for _, cells in rows]
    timed = any(names.time_rank(cell) or names.hints_at_time(cell) for _, cells in rows for cell in cells)
    return not (timed or any(map(is_value, firsts)) or _values(rows[:1]) > 2) and len(set(firsts)) == len(firsts)


def _holds_data(rows: list[Row]) -> bool:
    return sum(_values([row]) >= 2 for row in rows[:500]) >= 3
