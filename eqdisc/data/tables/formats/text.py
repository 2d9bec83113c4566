"""Delimited text: CSV, TSV and columns aligned with spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer

from eqdisc.data.tables.layout import Row, is_value, table_from_rows
from eqdisc.data.tables.names import time_rank
from eqdisc.data.tables.table import Options, Table
from eqdisc.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# In order of preference, when two split a file equally well.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_LINE = re.compile(r"[^\r\n]+\r?\n?|\r\n?|\n")


def load(path: Path, options: Options) -> Table:
    # A table is not prose, so any "mess" is allowed and next to none is sampled: the choice is left to what decodes.
    decoded = charset_normalizer.from_bytes(
        path.read_bytes(), steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS
    ).best()
    if decoded is None:
        raise InputError(f"{path}: it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV (UTF-8) or Excel.")
    source, text = str(path), str(decoded)
    separator = options.separator or max(_SEPARATORS, key=lambda mark: _merit(text[:50_000], mark))
    table = table_from_rows(source, _rows(source, text, separator), separator=separator)
    if not options.separator and separator != ",":
        table.notes.insert(0, f"Cells are divided by {_SEPARATORS[separator]}.")
    return table


def _rows(source: str, text: str, separator: str) -> Iterator[Row]:
    lines: Iterator[str] = (match[0] for match in _LINE.finditer(text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # Without `strict`, a quote that is never closed would swallow the rest of the file unnoticed.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        found = (
            "a cell is too long" if "limit" in str(error) else "a quotation mark is not closed at the end of its cell"
        )
        raise InputError(f"{source}, line {line}: {found}. Check the quotation marks there.") from None


def _merit(sample: str, separator: str) -> tuple[bool, float, int]:
    """Whether the separator gives a header as wide as the data; the digits it leaves in valid values; that width."""
    digits, widest_text = 0, 0
    widths: Counter[int] = Counter()
    # The sample may end inside a quoted cell, and a wrong separator may trip over quotes.
    with suppress(InputError):
        for _, cells in islice(_rows("", sample, separator), 500):
            values = [cell for cell in cells if is_value(cell)]
            if not values or not widest_text or any(time_rank(cell) >= 3 for cell in cells):
                widest_text = max(widest_text, len(cells))
            if values and len(cells) > 1:
                digits += len(re.findall(r"\d", "".join(values)))
                widths[len(cells) - (not cells[-1].strip())] += 1
    # Spaces also stand inside cells, as in "batch 1", so they must do clearly better to win.
    weight = 0.5 if separator == " " else 1
    return bool(widths) and widest_text >= widths.most_common(1)[0][0], weight * digits, widest_text
