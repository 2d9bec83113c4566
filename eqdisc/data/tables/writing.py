"""Tables as CSV that a spreadsheet opens without running any of it."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from eqdisc.folders import unwritable


def write_csv(target: str | Path | TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write to a path or an open file. Numbers keep every digit, and None and NaN are empty cells."""
    if isinstance(target, str | Path):
        try:
            with Path(target).open("w", encoding="utf-8", newline="") as file:
                return write_csv(file, header, rows)
        except OSError as error:
            raise unwritable(Path(target), error) from error
    writer = csv.writer(target, lineterminator="\n")
    writer.writerow(map(_cell, header))
    return writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet takes text that starts like this for a formula, unless an apostrophe comes first.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if value != value else value
