"""JSON: a list of records, one record to a line, or named arrays."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.formats.frame import read_frame
from eqdisc.data.tables.formats.tree import table_from_tree
from eqdisc.data.tables.table import Options, Table, listed
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    with decoding(path, "JSON"):
        if path.suffix.lower() == ".json":
            content = json.loads(path.read_bytes())
        else:
            content = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        frame = _frame(path, content)
        if frame is not None:
            return read_frame(str(path), frame, options)
        return table_from_tree(str(path), content if isinstance(content, dict) else {"x": content})


def _is_records(value: Any) -> bool:
    flat = isinstance(value, list) and value and isinstance(value[0], dict)
    return bool(flat) and not any(isinstance(cell, list) for cell in value[0].values())


def _frame(path: Path, content: Any) -> pd.DataFrame | None:
    if _is_records(content):
        return pd.json_normalize(content)
    if not isinstance(content, dict):
        return None
    if {"columns", "data"} <= content.keys():
        return pd.DataFrame(content["data"], content.get("index"), content["columns"])
    records = [name for name, value in content.items() if _is_records(value)]
    if len(records) > 1:
        raise InputError(f"{path}: {listed(records)} all hold records. Save the one to read as a file.")
    if records:
        return pd.json_normalize(content[records[0]])
    if all(isinstance(value, dict) and all(map(str.isdecimal, value)) for value in content.values()):
        return pd.DataFrame(content)
    return None
