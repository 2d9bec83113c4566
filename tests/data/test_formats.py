"""One table in each format that a library decodes."""

import bz2
import gzip
import json
import lzma
import subprocess
import sys
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import matlab, savemat

from eqdisc import InputError, read
from eqdisc.data.tables.formats import compressed

COLUMNS = {"t": [0, 0.5, 1, 1.5, 2, 2.5], "x": [4.0, 2, 3, 1, 7, 5]}
FRAME = pd.DataFrame(COLUMNS)
CSV = FRAME.to_csv(index=False).encode()
XVG = '# made\n@ xaxis label "Time (ps)"\n@ s0 legend "x"\n' + FRAME.to_csv(index=False, header=False, sep=" ")


def zipped(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)


def workbook(path):
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="data", index=False)
        pd.DataFrame({"well": list("pqrs"), "dose": range(4), "n": 2}).to_excel(book, sheet_name="map", index=False)


WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "a.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "a.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "a.zst": lambda path: path.write_bytes(zstd.compress(CSV)),
    "a.zip": lambda path: zipped(path, "a.csv"),
    "a.parquet": FRAME.to_parquet,
    "a.xls": workbook,
    "a.xvg": lambda path: path.write_text(XVG),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    **{
        f"{way}.json": lambda path, way=way: FRAME.to_json(path, orient=way)
        for way in ("records", "columns", "split", "table")
    },
    "nested.json": lambda path: path.write_text(json.dumps({"unit": "s", "result": COLUMNS})),
    "signals.mat": lambda path: savemat(
        path, {"out": {"time": COLUMNS["t"], "signals": {"values": COLUMNS["x"], "label": "x"}}}
    ),
    "rows.mat": lambda path: savemat(path, {"ans": FRAME.to_numpy().T}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_table_in_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read(tmp_path / name)

    assert (data.t[0].tolist(), data.x[0].T.tolist()) == (COLUMNS["t"], [COLUMNS["x"]])


def test_branches_with_their_own_times_are_runs(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"p": COLUMNS, "q": {"t": [0, 1], "x": [1, None]}}))
    data = read(tmp_path / "a.json")

    assert (data.labels, data.t[1].tolist(), np.isnan(data.x[1][1, 0])) == (("p", "q"), [0, 1], True)


def test_matlab_7_3_agrees_with_the_sample_that_scipy_ships():
    path = Path(matlab.__file__).parent / "tests/data/testhdf5_7.4_GLNX86.mat"
    if not path.exists():
        pytest.skip("SciPy was installed without its test data")

    np.testing.assert_allclose(read(path, step=1).x[0][:, 0], np.linspace(0, 2 * np.pi, 9))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.gz", "compressed"),
        ("a.parquet", "Parquet"),
        ("a.h5", "HDF5"),
        ("a.json", "JSON"),
        ("a.tdms", "TDMS file. That format is not read"),
        ("a.pkl", "pickle"),
    ],
)
def test_a_refusal_names_the_format(tmp_path, name, message):
    (tmp_path / name).write_bytes(CSV)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_an_archive_holds_one_file_of_bounded_size(tmp_path, monkeypatch):
    zipped(tmp_path / "a.zip", "p.csv", "q.csv")
    with pytest.raises(InputError, match="Unpack it"):
        read(tmp_path / "a.zip")

    monkeypatch.setattr(compressed, "MAX_BYTES", 10)
    (tmp_path / "a.gz").write_bytes(gzip.compress(CSV))
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path / "a.gz")


@pytest.mark.parametrize(("name", "extra"), [("a.h5", "hdf5"), ("a.parquet", "parquet")])
def test_a_missing_package_names_its_extra(tmp_path, name, extra):
    (tmp_path / name).write_bytes(CSV)
    code = "import sys; sys.modules.update(pyfive=None, pyarrow=None); import eqdisc; eqdisc.read(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / name], capture_output=True, text=True)

    assert f"eqdisc[{extra}]" in done.stderr.splitlines()[-1]
