"""Excel and OpenDocument workbooks."""

from pathlib import Path

from python_calamine import CalamineWorkbook

from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.layout import Row, cell_text, is_value, table_from_rows
from eqdisc.data.tables.table import Options, Table, check_size, listed, quoted
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    with decoding(path, "a workbook"), CalamineWorkbook.from_path(path) as book:
        titles = book.sheet_names
        sheets = {}
        for title in titles if options.sheet is None else [_chosen(path, titles, options.sheet)]:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            check_size(str(path), last_row + 1, last_column + 1)
            cells = sheet.to_python(skip_empty_area=False)
            sheets[title] = [(k + 1, [cell_text(cell, options.decimal) for cell in row]) for k, row in enumerate(cells)]
    tables = [title for title, rows in sheets.items() if _holds_data(rows)]
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {listed(tables)} all hold tables. Choose one with sheet=.")
    if not sheets:
        raise InputError(f"{path}: it has no sheets. Save it again, or export it as CSV.")
    title = tables[0] if tables else max(sheets, key=lambda title: _values(sheets[title]))
    table = table_from_rows(f"{path}, sheet {quoted(title)}", sheets[title], row_word="row")
    if len(sheets) > 1:
        table.notes.insert(0, f"Read sheet {quoted(title)}; the others hold no table.")
    return table


def _chosen(path: Path, titles: list[str], sheet: str | int) -> str:
    if str(sheet) in titles:
        return str(sheet)
    if isinstance(sheet, int) and 0 <= sheet < len(titles):
        return titles[sheet]
    raise InputError(f"{path}: there is no sheet {sheet!r}. Choose from {listed(titles)}.")


def _values(rows: list[Row]) -> int:
    return sum(is_value(cell) for _, cells in rows[:500] for cell in cells)


def _holds_data(rows: list[Row]) -> bool:
    return sum(_values([row]) >= 2 for row in rows[:500]) >= 3
