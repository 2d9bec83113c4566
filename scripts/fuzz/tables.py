"""Fuzz the table reader: only a one-line InputError may come out.

python scripts/fuzz/tables.py [COUNT [SEED]]
"""

import random
import sys
import tempfile
import warnings
from pathlib import Path

from eqdisc.data.reading import read
from eqdisc.errors import InputError

# Half of the inputs are tables built from whole cells, since random bytes seldom get past the search for a header.
CELLS = [
    *(
        "time",
        "t",
        "T",
        "date",
        "run",
        "id",
        "x",
        "y",
        "u",
        "index",
        "variable",
        "Time (s)",
        "t [mm:ss]",
        "(kg)",
        "Total",
    ),
    *("", " ", "NA", "#N/A", "#", "# note", "```", '"', '"a,b"', "a", "b", "5 kg", "inf", "1e308", "-1e308", "1e-320"),
    *("0", "1", "2", "3", "4", "5", "0.5", "1,5", "1.200", "1,200", "1 200", "(3)", "3-", "−2", "１２", "1_0", "1D3"),
    *(
        "1700000000",
        "1700000001.5",
        "1700000000000000001",
        "20240131",
        "20240231",
        "2024-01-31",
        "2024-02-01",
        "2024-02",
    ),
    *("01/02/2024", "13/02/24", "1.2.2024", "3 Feb 2024", "0001-01-01", "2024-01-31T10:00:00.5+01:00", "23:59", "0:01"),
    *("1:02.5", "12:00:01 AM", "2024-01-31 25:00"),
    *("A1", "A2", "A3", "B01", "well", "sensor", "value", "unit", "sd", "Run 1: x", "Run 2: x", "t1", "t2", "a."),
    *("AMT", "DV", "MDV", "EVID", "CMT", "CENS", ".", "year", "month", "day", "hour", "2024", "status", "<1", "0 h"),
    *("Delta_X", "Start", "Sample rate: 2 Hz", "Column 1: t", "Sequence", "1 h 30 min"),
]
OPTIONS = [{}, {}, {}, {"inputs": "u"}, {"decimal": ","}, {"day_first": True}, {"time": "x"}, {"run": "y"}]
OPTIONS += [{"inputs": "u", "between": "linear"}, {"states": {"z": "x"}}, {"separator": " "}, {"time_unit": "ms"}]
OPTIONS += [{"run": []}, {"run": "well"}, {"run": "group"}, {"step": 2}, {"ignore": "x"}, {"states": ["a", "b"]}]


def content(data: bytes) -> bytes:
    if data[1] < 128:
        return data[2:]
    separator, width = ",;\t |"[data[1] % 5], 1 + data[1] // 5 % 6
    cells = ["\n" if byte == 255 else CELLS[byte % len(CELLS)] for byte in data[2:]]
    return "\n".join(separator.join(cells[k : k + width]) for k in range(0, len(cells), width)).encode()


def check(path: Path, data: bytes) -> None:
    if len(data) < 2:
        return
    path.write_bytes(content(data))
    try:
        repr(read(path, **OPTIONS[data[0] % len(OPTIONS)]))
    except InputError as error:
        assert "\n" not in str(error)


if __name__ == "__main__":
    warnings.simplefilter("error")
    count, seed = [*map(int, sys.argv[1:]), *(100_000, 0)[len(sys.argv) - 1 :]]
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(count):
            # A few kinds of cell in each table, since a mixture of all is refused at once.
            cells, data = rng.randbytes(rng.randrange(2, 12)), rng.randbytes(rng.randrange(2, 14))
            data += bytes(rng.choices([*cells, *range(CELLS.index("0"), CELLS.index("0.5"))], k=rng.randrange(60)))
            try:
                check(Path(folder) / "table.csv", data)
            except Exception as error:
                error.add_note(f"The table was {content(data)!r}, with {OPTIONS[data[0] % len(OPTIONS)]}")
                raise
