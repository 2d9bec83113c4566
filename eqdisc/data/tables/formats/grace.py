"""Grace's .xvg files, whose columns are named by plotting commands."""

import re
from pathlib import Path

from eqdisc.data.tables.formats.text import text_of
from eqdisc.data.tables.layout import table_from_rows
from eqdisc.data.tables.table import Options, Table
from eqdisc.errors import InputError

_NAME = re.compile(r'^@\s*(xaxis|yaxis|s\d+)\s+(?:label|legend)\s+"(.*)"', re.MULTILINE)
_STYLE = re.compile(r"\\f\{[^}]*\}|\\[A-Za-z]")


def load(path: Path, options: Options) -> Table:
    text = text_of(path, path.read_bytes())
    called = {key: _STYLE.sub("", name) for key, name in _NAME.findall(text)}
    lines = enumerate(text.splitlines(), 1)
    rows = [(k, line.split()) for k, line in lines if line.strip() and line.lstrip()[0] not in "#@&"]
    if not rows:
        raise InputError(f"{path}: no rows of numbers were found. Check that the export finished.")
    width = len(rows[0][1])
    series = [
        called.get(f"s{k}") or (width == 2 and called.get("yaxis")) or f"column {k + 2}" for k in range(width - 1)
    ]
    header = (rows[0][0] - 1, [called.get("xaxis", "column 1"), *series])
    return table_from_rows(str(path), [header, *rows], options, separator=" ")
