"""Delimited text: CSV, TSV and columns aligned with spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import charset_normalizer

from eqdisc.data.tables.blocks import find_table
from eqdisc.data.tables.layout import is_value
from eqdisc.data.tables.names import time_rank
from eqdisc.data.tables.table import Options, Row, Table
from eqdisc.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# In order of preference, when two split a file equally well.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_NUMBERS = re.compile(r"\s*[-+.]*\d[-+.,:\deE\s]*")
_GAPS = (re.compile(r"\s{2,}|\t"), re.compile(r"\s+(?![\s(\[])"))
_PIECE = re.compile(r".{1,100000}[^\r\n]*\r?\n?", re.DOTALL)  # whole lines
_OPENING = 50_000  # characters


def load(path: Path, options: Options) -> Table:
    return table_from_text(str(path), text_of(path, path.read_bytes()), options)


def text_of(path: Path, content: bytes) -> str:
    # A table is not prose, so any "mess" is allowed and next to none is sampled: the choice is left to what decodes.
    decoded = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS
    ).best()
    if decoded is None:
        raise InputError(f"{path}: it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV (UTF-8) or Excel.")
    return str(decoded)


def table_from_text(source: str, text: str, options: Options) -> Table:
    separator = options.separator or max(_SEPARATORS, key=lambda mark: _merit(text[:_OPENING], mark))
    rows, opening = _rows(source, text, separator), _opening(text, separator)
    table = find_table(source, rows, options, separator=separator, opening=opening)
    if not options.separator and separator != ",":
        table.notes.insert(0, f"Cells are divided by {_SEPARATORS[separator]}.")
    return table


def _opening(text: str, separator: str) -> int | None:
    """A number of lines after which every line starts with a number or a date, so that no block starts or ends."""
    other = re.compile(rf"\n(?! *[-+]?\d[-+.,:/\dTeE ]*?{re.escape(separator)}|\s*\Z)")
    lines = text.count("\n", 0, _OPENING)
    return lines if lines and not other.search(text, _OPENING) else None


def _rows(source: str, text: str, separator: str) -> Iterator[Row]:
    # A StringIO takes four bytes for each character, so it gets a piece at a time.
    lines: Iterator[str] = chain.from_iterable(io.StringIO(piece[0], newline="") for piece in _PIECE.finditer(text))
    if separator == " ":
        lines = _aligned(text, lines)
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


def _aligned(text: str, lines: Iterator[str]) -> Iterator[str]:
    """Lines that single spaces divide. A header's names may hold spaces too, if that makes it as wide as the data."""
    widths = Counter(len(line.split()) for line in text[:_OPENING].splitlines() if _NUMBERS.fullmatch(line))
    width = widths.most_common(1)[0][0] if widths else 0
    for line in map(str.strip, lines):
        if width > 1 and (line[:1].isalpha() or line[:1] in "#%") and '"' not in line:
            bare = line.lstrip("#% \t")
            ways = (cells for gap in _GAPS if len(cells := gap.split(bare)) == width < len(bare.split()))
            if (cells := next(ways, [])) and not any(map(is_value, cells)):
                line = " ".join(f'"{cell}"' for cell in (*line[: -len(bare)].split(), *cells))
        yield line.replace("\t", " ") + "\n"


def _merit(sample: str, separator: str) -> tuple[bool, float, int]:
    """Whether the separator gives a header as wide as the data; the digits it leaves in valid values; that width."""
    digits, widest_text = 0, 0
    widths: Counter[int] = Counter()
    # The sample may end inside a quoted cell, and a wrong separator may trip over quotes.
    with suppress(InputError):
        for _, cells in islice(_rows("", sample, separator), 500):
            values = [cell for cell in cells if is_value(cell)]
            first = not widest_text or (widest_text == 1 and "".join(cells[:1]).isalpha())
            if not values or first or any(time_rank(cell) >= 3 for cell in cells):
                widest_text = max(widest_text, len(cells))
            if values and len(cells) > 1:
                digits += len(re.findall(r"\d", "".join(values)))
                widths[len(cells) - (not cells[-1].strip())] += 1
    # Spaces also stand inside cells, as in "batch 1", so they must do clearly better to win.
    weight = 0.5 if separator == " " else 1
    return bool(widths) and widest_text >= widths.most_common(1)[0][0], weight * digits, widest_text
