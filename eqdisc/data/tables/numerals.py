"""Cells to numbers: decimal marks, digit grouping, minus signs and missing values."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from eqdisc.data.tables.table import Table, quoted
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError

MISSING = frozenset(
    {
        "",
        "-",
        "--",
        "---",
        "–",
        "—",
        ".",
        "?",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "-nan",
        "null",
        "none",
        "<na>",
        "nat",
        "missing",
    }
    | {"overflow", "ovrflw", "over"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_CHUNK = 20_000  # cells
_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_PLUS_MINUS = re.compile(r"±|\+/-|\+-")
_MARK = re.compile(r"^\s*[<>≤≥](?!na>)|±|\+/?-", re.IGNORECASE | re.MULTILINE)
_MARK_SIGNS = (*_SIDES, "±", "+-", "+/-")
_NO_LIMIT = re.compile(r"[<>] ?[^\W\d]+|b(?:l?lo?[qd]|dl|ql)|n\.?d\.?|l?lo[qd]|uloq", re.IGNORECASE)


def _numeral(mark: str, groups: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{groups} '’][0-9]{{3}})+"
    fraction, exponent = rf"(?:[{mark}][0-9]*)?", r"(?:[eEdD][+-]?[0-9]+)?"
    return rf"(?:{grouped}{fraction}|(?:[0-9]+{fraction}|[{mark}][0-9]+){exponent})"


_NUMERAL = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", ".") + "(?<!,)")}
_NEGATIVE = re.compile(r"- ?(.+)|\((.+)\)|(.+)-")
_TO_PYTHON = {
    ".": str.maketrans("dD", "ee", ", '’"),
    ",": str.maketrans(",dD", ".ee", ". '’"),
}
_WITH_UNIT = re.compile(r"[$€£] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*(?: ?[%°€]\w?| [^\W\d]\S*)")
# A thousand and something under one decimal mark, and a number under a thousand under the other.
TWO_READINGS = re.compile(r"[-+−(]?[1-9][0-9]{0,2}[.,][0-9]{3}[-)]?")


def numeral(cell: str, mark: str) -> str | None:
    """`cell` as Python writes numbers ("nan" if missing), or None if it is no number under this decimal mark."""
    cell = cell.strip()
    if not cell.isascii():
        # Normalising would turn 10² into 102.
        if any(character.isdigit() and not character.isdecimal() for character in cell):
            return None
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if cell.lower() in MISSING:
        return "nan"
    negative = _NEGATIVE.fullmatch(cell)
    sign, digits = ("-", negative[negative.lastindex or 0]) if negative else ("", cell.removeprefix("+"))
    if digits.lower() in ("inf", "infinity", "∞"):
        return sign + "inf"
    return sign + digits.translate(_TO_PYTHON[mark]) if _NUMERAL[mark].fullmatch(digits) else None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number, perhaps as a limit or with an error bar."""
    cell = _marks(cell)[1]
    return (numeral(cell, ".") or numeral(cell, ",") or "nan") != "nan"


def _marks(cell: str) -> tuple[int, str, str]:
    """The side of a limit (-1 for under, or 0), the value, and the error bar (or nothing)."""
    if not _MARK.search(cell):
        return 0, cell, ""
    side, (value, *error) = _SIDES.get(cell.lstrip()[0], 0), _PLUS_MINUS.split(cell.lstrip(), 1)
    return side, value[1:].removeprefix("=") if side else value, "".join(error)


def _has_marks(column: np.ndarray) -> bool:
    return any(any(sign in text for sign in _MARK_SIGNS) and _MARK.search(text) for text in _texts(column))


def _texts(column: np.ndarray) -> Iterator[str]:
    """The cells as lines of text, some at a time: as a list, a whole column takes four times the memory."""
    return ("\n".join(column[k : k + _CHUNK].tolist()) for k in range(0, len(column), _CHUNK))


def _plain_numbers(column: np.ndarray, mark: str) -> Array | None:
    """The numbers, if Python reads them all. That is many times faster than the full rules, but it also takes 1_0."""
    other = "," if mark == "." else "."
    if any(other in text or "_" in text for text in _texts(column)):
        return None
    column = np.strings.replace(column, ",", ".") if mark == "," else column
    if (gaps := (column == "") | (column == "NA")).any():
        column = np.where(gaps, "nan", column)
    try:
        return column.astype(np.float64)
    except ValueError:
        return None


class Numerals:
    """Reads the columns of one table as numbers, under the decimal mark that its own cells prove."""

    def __init__(self, table: Table, decimal: str | None):
        self.table, self.decimal = table, decimal
        self._values: dict[str, Array] = {}

    def is_text(self, name: str) -> bool:
        """Whether the column holds text and not one number."""
        column = self.table.columns[name]
        if column.dtype.kind != "T" or is_number(column[0]):
            return False
        cells = set(column.tolist())
        return not any(map(is_number, cells)) and not all(map(is_missing, cells))

    def check_no_units(self, name: str) -> None:
        """Refuse measurements such as `12 kg`, which would otherwise be left out as text."""
        if all(_WITH_UNIT.fullmatch(cell.strip()) or is_missing(cell) for cell in self.table.columns[name]):
            row = next(k for k, cell in enumerate(self.table.columns[name]) if not is_missing(cell))
            raise InputError(
                f"{self.table.place(row, name)}: {self.table.cell(row, name)} is a number with a unit. "
                "Move the unit to the header, or leave the column out with ignore=."
            )

    def values(self, name: str) -> Array:
        """The column's numbers, NaN where missing."""
        if name not in self._values:
            column = self.table.columns[name]
            values = self._parsed(name) if column.dtype.kind == "T" else column.astype(np.float64)
            if np.isinf(values).any():
                row = int(np.isinf(values).argmax())
                raise InputError(
                    f"{self.table.place(row, name)}: {self.table.cell(row, name)} is infinite. "
                    "Correct it, or empty the cell to mark it as missing."
                )
            self._values[name] = values
        return self._values[name]

    def readings(self, name: str) -> tuple[Array, Array | None, Array | None]:
        """The column's numbers, the side of each that is a limit such as <1.5, and the error bars after any ±."""
        column = self.table.columns[name]
        if column.dtype.kind != "T" or name in self._values or not _has_marks(column):
            return self.values(name), None, None
        sides, *parts = zip(*map(_marks, column.tolist()), strict=True)
        for row, cell in enumerate(column.tolist()):
            if sides[row] and not is_number(cell):
                raise self._not_a_number(row, name, ".")
        tables = (
            replace(self.table, columns=self.table.columns | {name: np.array(p, dtype=column.dtype)}) for p in parts
        )
        values, errors = (Numerals(table, self.decimal).values(name) for table in tables)
        return values, np.array(sides) if any(sides) else None, errors if any(parts[1]) else None

    def exact(self, name: str) -> list[str]:
        """The column's numbers with every digit kept. Call `values` first, which checks them."""
        column = self.table.columns[name]
        if column.dtype.kind != "T":
            return [str(value) for value in column.tolist()]
        mark = self._mark(name)
        return [cell if cell.isdecimal() else numeral(cell, mark) or "nan" for cell in column.tolist()]

    def _parsed(self, name: str) -> Array:
        column, mark = self.table.columns[name], self._mark(name)
        if mark == "," and (note := "Read ',' as the decimal mark.") not in self.table.notes:
            self.table.notes.append(note)
        if (values := _plain_numbers(column, mark)) is not None:
            return values
        other, grouped, values = "," if mark == "." else ".", False, np.empty(len(column))
        for row, cell in enumerate(column.tolist()):
            text = numeral(cell, mark)
            if text is None:
                raise self._not_a_number(row, name, mark)
            values[row] = float(text)
            if other in cell and text != "nan" and not grouped:
                grouped = True
                self.table.notes.append(f"Read {quoted(cell)} in column {quoted(name)} as {text}, and others alike.")
        return values

    def _not_a_number(self, row: int, name: str, mark: str) -> InputError:
        found = f"{self.table.place(row, name)}: {self.table.cell(row, name)}"
        if _NO_LIMIT.fullmatch((cell := self.table.columns[name][row]).strip()):
            return InputError(f"{found} names no limit. Write the number that the reading lay beyond, as in <1.5.")
        if is_number(cell) and _MARK.search(cell):
            return InputError(
                f"{found} has a limit or an error bar, as only a measured state can. Give a plain number."
            )
        if is_number(cell):
            return InputError(f"{found} does not have {mark!r} as its decimal mark. Use one mark, or set decimal=.")
        return InputError(f"{found} is not a number. Correct it, empty the cell, or leave the column out with ignore=.")

    @cached_property
    def _proven(self) -> dict[str, str | None]:
        return {name: _proven_mark(column) for name, column in self.table.columns.items() if column.dtype.kind == "T"}

    def _mark(self, name: str) -> str:
        if mark := self.decimal or self._proven[name]:
            return mark
        elsewhere = {mark for mark in self._proven.values() if mark}
        if len(elsewhere) == 1:
            return elsewhere.pop()
        # Semicolons divide cells mostly where a point groups thousands, so only there is 1.234 in doubt.
        trust_points = not elsewhere and self.table.separator != ";"
        for row, cell in enumerate(self.table.columns[name].tolist()):
            if ("," in cell or not trust_points) and TWO_READINGS.fullmatch(cell.strip()):
                raise InputError(
                    f"{self.table.place(row, name)}: {quoted(cell)} could be {numeral(cell, '.')} or "
                    f"{numeral(cell, ',')}. Say which mark starts the decimals, with decimal='.' or decimal=','."
                )
        return "."


def _proven_mark(column: np.ndarray) -> str | None:
    """The decimal mark of the first cell that is a number under one mark only. Text ends the search."""
    for cell in column:
        if ("." in cell or "," in cell) and not TWO_READINGS.fullmatch(cell):
            marks = [mark for mark in ".," if numeral(cell, mark)]
            if len(marks) < 2:
                return marks[0] if marks else None
    return None
