import datetime as dt
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from eqdisc import InputError, read
from eqdisc.data.tables import formats, table

T, X = [0, 0.5, 1], [[1200.5, -2], [1300, -0.25], [1400.125, 3]]
ROWS = "0,1200.5,-2\n0.5,1300,-0.25\n1,1400.125,3\n"
PLAIN = "time,a,b\n" + ROWS
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def text(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


def lists(runs):
    return [run.tolist() for run in runs]


def assert_is_the_sample(data, names=("a", "b")):
    assert (data.names, lists(data.t), lists(data.x)) == (names, [T], [X])


SAVED = {
    "plain": PLAIN,
    "line ends": PLAIN.replace("\n", "\r", 1).replace("\n", "\r\n", 1).rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "aligned": "  time    a  b\n 0   1200.5\t-2\n 0.5 1300 -0.25  \n 1 1400.125 3",
    "savetxt": "# made by a script\n# " + PLAIN.replace(",", " "),
    "decimal comma": EUROPEAN,
    "decimal comma and spaces": EUROPEAN.replace(";", " "),
    "quoted": 'time, "a", "b"\n"0", "1200,5", "-2"\n"0,5", "1300", "-0,25"\n"1", "1400,125", "3"',
    "grouped": 'time,a,b\n0,"1,200.5",-2\n0.5,"1,300",-0.25\n1,"1,400.125",3',
    "grouped by points": "time;a;b\n0;1.200,5;-2\n0,5;1.300;-0,25\n1;1\u00a0400,125;3",
    "minus signs": "time,a,b\n0,1.2005D3,(2)\n0.5,１３００,0.25-\n1,+1400.125,3",
    "typographic minus": PLAIN.replace("-", "−"),
    "title": "Growth, second try\n\n" + PLAIN,
    "metadata": "sep=,\nDate,2024-01-01\nRate,100\nGain,3\nChannels,2\nOffset,0\n\n" + PLAIN,
    "details above a weak time name": "Date,2024-01-01\nRate,100\n\nday,a,b\n" + ROWS,
    "exponents with commas": "time a b\n0 1,2005e3 -2\n0,5 1,300e3 -0,25\n1 1400,125 3",
    "units": "time,a,b\nhours,mg/L,-\n" + ROWS,
    "group names": "Setup,Measured,Derived\n" + PLAIN,
    "comments": "time,a,b\n# one, two, three\n" + ROWS.replace("\n", "\n# 0.2,1,1\n", 1),
    "penalty": f"```csv\n{PLAIN}```\n",
    "footer": PLAIN + ",,\nTotal,3900.625,0.75\nMean,1300.2,0.25\nEnd of export\n",
    "repeated header": PLAIN.replace("0.5,1300", "time,a,b\n0.5,1300"),
    "trailing commas on data": "time,a,b\n" + ROWS.replace("\n", ",\n"),
    "row numbers": ",time,a,b\n0,0,1200.5,-2\n1,0.5,1300,-0.25\n2,1,1400.125,3",
    "time last": "a,b,Time (s)\n1200.5,-2,0\n1300,-0.25,0.5\n1400.125,3,1",
    "time by position": "age,a,b\n" + ROWS,
    "text and empty columns": "time,a,b,note,c\n" + ROWS.replace("\n", ",batch 12345,\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_one_table_however_it_is_saved(text, way):
    assert_is_the_sample(read(text(SAVED[way])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(text, encoding):
    data = read(text("time,température (°C),µ²\n" + ROWS, encoding=encoding))
    assert_is_the_sample(data, ("température (°C)", "µ²"))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ("column 2", "column 3")),
        ("# a remark\n", ("column 2", "column 3")),
        ("time,400,450\n", ("400", "450")),
        ("t,T,s\n", ("T", "s")),
        ("Culture,Culture,Medium\nday,m,V\n", ("m", "V")),
        ("age,Δp,b\ns,Pa,V\n", ("Δp", "b")),
    ],
)
def test_unusual_headers(text, header, names):
    assert_is_the_sample(read(text(header + ROWS)), names)


def test_an_exponent_rules_out_grouped_thousands(text):
    assert read(text("t;x\n0;3,181e+03\n")).x[0].item() == 3181


def test_what_was_inferred_is_noted(text):
    data = read(text("Trial 4\nt;a;who\nmin;g;-\n0;1,5;me\n1;;me\n"))

    assert data.time_unit == "min"
    for part in ("semicolons", "'Trial 4'", "decimal mark", "Left out column 'who'", "per min", "1 missing"):
        assert part in " ".join(data.notes)


def test_missing_cells(text):
    data = read(text("t,a,b\n0,,1\n1,NA,#N/A\n2,3,n/a\n3,4\n"))
    np.testing.assert_array_equal(data.x[0].T, [[np.nan, np.nan, 3, 4], [1, np.nan, np.nan, np.nan]])


def test_roles_can_be_given_and_renamed(text):
    path = text("k,time,who,A,heat,junk\n0,9,1,1,5,x\n1,8,1,2,,3\n0,7,2,3,6,x\n")

    data = read(path, time="k", run="who", states={"level": "a", "time": "time"}, inputs="heat")

    assert (data.names, data.input_names, data.time_name) == (("level", "time"), ("heat",), "k")
    assert (lists(data.x), lists(data.u)) == ([[[1, 9], [2, 8]], [[3, 7]]], [[[5], [5]], [[6]]])
    assert read(path, time="k", run="who", ignore=["junk", "heat"]).names == ("A",)


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("t,Run ID", ["2", "1", "2.0", "1"], ("2", "1")),
        ("t,strain", ["wild", "é", " wild\0", "e\u0301"], ("wild", "é")),
        ("age,strain", ["p", "q", "p", "q"], ("p", "q")),
        ("t,subject,trial", ["1,1", "1,2", "1,1", "1,2"], ("1 / 1", "1 / 2")),
    ],
)
def test_interleaved_runs(text, header, cells, labels):
    data = read(text(f"{header},x\n" + "".join(f"{k // 2},{cell},{k}\n" for k, cell in enumerate(cells))))
    assert (data.labels, lists(data.t), lists(data.x)) == (labels, [[0, 1]] * 2, [[[0], [2]], [[1], [3]]])


def test_several_files_are_matched_by_name_and_share_a_clock(text):
    first = text("date,a,b\n2024-03-01,1,2\n2024-03-02,3,4\n", "p.csv")
    second = text("B\tdate\ta\n6\t28 Feb 2024\t5\n", "q.tsv")

    data = read([first, second])

    assert (data.labels, lists(data.t), lists(data.x)) == (("p", "q"), [[2, 3], [0]], [[[1, 2], [3, 4]], [[5, 6]]])
    with pytest.raises(InputError, match="its states are 'a', 'c'"):
        read([first, text("date,a,c\n2024-03-01,1,2\n")])
    with pytest.raises(InputError, match="time is a number, but a date"):
        read([first, text(PLAIN)])
    with pytest.raises(InputError, match="time is in min, but in s"):
        read([text("t (s),a\n0,1\n", "s.csv"), text("t (min),a\n0,1\n")])


@pytest.mark.parametrize(
    ("cells", "options", "t", "unit"),
    [
        (["2024-02-28", "2024-03-01"], {}, 2, "day"),
        (["20240228", "20240301"], {}, 2, "day"),
        (["45350", "45350.25"], {}, 6, "h"),
        (["28/02/2024", "1/3/2024"], {}, 2, "day"),
        (["2/28/2024", "3/1/2024"], {}, 2, "day"),
        (["01.02.2024", "01.03.2024"], {}, 29, "day"),
        (["01/02/2024", "01/03/2024"], {"day_first": True}, 29, "day"),
        (["01/02/24", "01/03/24"], {"day_first": False}, 1, "day"),
        (["Feb 28, 2024", "Mar 1, 2024"], {"time_unit": "h"}, 48, "h"),
        (["2024-03-31T01:30+01:00", "2024-03-31T03:30+02:00"], {}, 1, "h"),
        (["2024-01-01 23:59:59.999999999", "2024-01-02 00:00:00.000000001"], {}, 2e-9, "s"),
        (["11:55 AM", "12:05 PM"], {}, 10, "min"),
        (["23:59:50", "00:00:20"], {}, 30, "s"),
        (["0:30", "26:30"], {"time_format": "hh:mm"}, 26 / 24, "day"),
        (["0:59.5", "1:01"], {}, 1.5, "s"),
        (["1700000000.000001", "1700000000.000003"], {}, 2e-6, "s"),
        (["1700000000000000001", "1700000000000000004"], {}, 3, "ns"),
    ],
)
def test_dates_clocks_and_epochs(text, cells, options, t, unit):
    data = read(text("date;x\n{};1\n{};2\n".format(*cells)), **options)

    np.testing.assert_allclose(data.t[0], [0, t], rtol=1e-7)
    assert data.time_unit == unit
    assert f"Rates are per {unit}." in data.notes


def test_a_date_column_and_a_clock_column_are_one_time(text):
    data = read(text("Date Time day x\n2024-01-01 23:00 1 1\n2024-01-03 01:00 3 2\n"), time_unit="h")
    assert (data.names, lists(data.t)) == (("x",), [[0, 26]])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("t,x\n", {}, "no rows of numbers"),
        ("t\n0\n1\n", {}, "no column of numbers is left"),
        ("t,x\n0,1\n\n1,oops\n", {}, "line 4, column 'x': 'oops' is not a number"),
        ("t,x\n0,~0.1\n1,2\n", {}, "line 2, column 'x': '~0.1'"),
        ("t,x\n0,1\n1,1_0\n", {}, "'1_0' is not a number"),
        ("t,x\n0,1\n1,10²\n", {}, "'10²' is not a number"),
        ("t,x\n0,1\nsensor,restarted\n1,2\n2,3\n3,4\n", {}, "line 3, column 't'"),
        ("t,x,y\n0,5 kg,1\n1,6 kg,1\n", {}, "number with a unit"),
        ("t,x\n0,1e999\n", {}, "line 2, column 'x': '1e999' is infinite"),
        ("t,x\n0,1e300\n1,1\n", {}, "data.csv: Column 'x' has magnitude"),
        ("t,x\n0,1\n,2\n3,3\n", {}, "line 3, column 't': the time is missing"),
        ("t,x\n9:00:01,1\n9:00:01,2\n", {}, "line 3, column 't': time repeats"),
        ("t,x\n0,1\n1,2\n0,3\n", {}, "line 4, column 't': time goes back"),
        ("t,run,x\n0,a,1\n1,,2\n2,a,3\n", {}, "line 3, column 'run'"),
        ("t,variable,p,q\n0,a,1,1\n1,a,2,1\n0,b,1,3\n1,b,2,4\n", {}, "which quantity"),
        ("x,y\n1,3\n0,2\n", {}, "time column is not clear"),
        ("index,age,x\n0,0,3\n1,5,2\n", {}, "any of 'index', 'age'"),
        ("time,0,2,1\nx,1,2,3\n", {}, "transpose"),
        ("t,x,x\n0,1,2\n", {}, "2 columns are called 'x'"),
        ("t,x\n0,1,5\n1,2,5\n", {}, "line 2: 3 cells"),
        ("t x y\n0 1 2\n1 3\n", {}, "line 3: 2 cells"),
        ('t,x,note\n0,1,"open\n1,2,ok\n', {}, "line 2: a quotation mark"),
        ("t\tx\n0\t1,200\n1\t1,300\n", {}, "could be 1200 or 1.200"),
        ("t;x\n0;1.200\n1;1.300\n", {}, "could be 1.200 or 1200"),
        ("t;x\n0;1.5\n1;2,5\n", {}, "line 3, column 'x': '2,5' does not have '.'"),
        ("date,x\n01/02/2024,1\n02/02/2024,2\n", {}, "01 February 2024 or 02 January 2024"),
        ("date,x\n2024-02-28,1\n2024-02-30,2\n", {}, "line 3, column 'date'"),
        ("date,x\n2024-02-28 10:00Z,1\n2024-02-28 11:00,2\n", {}, "Write all times alike"),
        ("date,x\n2024-02-28,1\n", {"time_unit": "moon"}, "'moon' is not known"),
        ("t,heater,x\n0,1,2\n", {"inputs": ["heatr"]}, "Did you mean 'heater'"),
        (PLAIN, {"inputs": "a", "states": ["a"]}, "'a' is used 2 times"),
        (PLAIN, {"separator": ";;"}, "one character"),
        (PLAIN, {"decimal": "'"}, "Use '.' or ','"),
    ],
)
def test_refusals_name_the_place(text, content, options, message):
    with pytest.raises(InputError) as error:
        read(text(content), **options)
    assert message in str(error.value)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1200), (",", 1.2)])
def test_an_option_settles_the_decimal_mark(text, decimal, value):
    assert read(text("t:x\n0:1,200\n"), separator=":", decimal=decimal).x[0].item() == value


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel_finds_the_sheet_or_asks(tmp_path):
    rows = [[], [None, "time", "a", "b"], *([None, t, *x] for t, x in zip(T, X, strict=True))]
    assert_is_the_sample(read(workbook(tmp_path / "one.XLSX", notes=[["Made in", 2024]], data=rows)))

    path = workbook(tmp_path / "two.xlsx", p=[*rows, [None, 2, "bad", 1]], q=rows)
    assert_is_the_sample(read(path, sheet=1))
    for sheet, message in [(None, "'p', 'q' all hold"), ("r", "no sheet 'r'"), ("p", "sheet 'p', row 6, column 'a'")]:
        with pytest.raises(InputError, match=message):
            read(path, sheet=sheet)


@pytest.mark.parametrize(
    "times",
    [
        [dt.datetime(2024, 1, 1, 23, 30), dt.datetime(2024, 1, 2)],
        [dt.time(9), dt.time(9, 30)],
        [dt.timedelta(hours=23.75), dt.timedelta(hours=24.25)],
    ],
)
def test_excel_times_and_numbers_that_look_grouped(tmp_path, times):
    data = read(workbook(tmp_path / "a.xlsx", s=[["when", "x", "y"], [times[0], 1.234, "0,5"], [times[1], 2.345, 1]]))
    assert (lists(data.t), data.time_unit, lists(data.x)) == ([[0, 30]], "min", [[[1.234, 0.5], [2.345, 1]]])


@pytest.fixture(params=["npz", "mat"])
def arrays(request, tmp_path):
    def write(**content):
        path = tmp_path / f"data.{request.param}"
        savemat(path, content) if request.param == "mat" else np.savez(path, **content)
        return path

    return write


def test_arrays_as_columns_or_a_matrix(arrays):
    x = np.array(X)
    assert_is_the_sample(read(arrays(a=x[:, 0], b=x[:, 1:], time=T, rate=2.0)))
    assert_is_the_sample(read(arrays(t=T, x=x.T, names=["a", "b"])))
    assert_is_the_sample(read(arrays(m=np.column_stack([T, x]))), ("m1", "m2"))
    with pytest.raises(InputError, match="'x' does not match the 3 samples"):
        read(arrays(t=T, x=np.ones((4, 2)), y=T))
    with pytest.raises(InputError, match="complex"):
        read(arrays(t=T, x=x * 1j))


@pytest.mark.parametrize("t", [T, [T, T]])
def test_arrays_of_several_runs(arrays, t):
    data = read(arrays(t=t, x=[X, X[::-1]], dose=[4, 5]), inputs="dose")
    assert (lists(data.t), lists(data.x), lists(data.u)) == ([T, T], [X, X[::-1]], [[[4]] * 3, [[5]] * 3])


def test_ragged_runs_come_from_matlab_cells_but_never_from_pickles(tmp_path):
    t, x = (
        np.array([np.array(run), np.array(run[:2])], dtype=object) for run in (T, [[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    )
    savemat(tmp_path / "a.mat", {"result": {"t": t, "x": x}})
    np.savez(tmp_path / "a.npz", t=t, x=x)

    assert lists(read(tmp_path / "a.mat").x) == lists(x)
    with pytest.raises(InputError, match="Python objects"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["xlsx", "npz", "mat"])
def test_damaged_binary_files(text, suffix):
    with pytest.raises(InputError, match="cannot be opened as"):
        read(text(PLAIN * 9, f"data.{suffix}"))


def test_frames():
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert_is_the_sample(read(frame.assign(t=T, who="me").astype({"b": "Float64", "a": object})))
    assert_is_the_sample(read(frame.set_axis(T)))
    assert_is_the_sample(read(frame.set_axis(pd.to_timedelta(T, unit="s"))))
    spring = pd.date_range("2024-03-31 01:30", periods=3, freq="30min", tz="Europe/Zurich")
    assert_is_the_sample(read(frame.set_axis(spring), time_unit="h"))
    assert read(frame.assign(time=1_700_000_000_000_000_001 + np.arange(3))).t[0].tolist() == [0, 1, 2]
    assert read([frame.assign(t=T)] * 2).labels == ("DataFrame 1", "DataFrame 2")


def test_limits_and_things_that_are_not_files(text, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 500_000)
    monkeypatch.setattr(table, "MAX_CELLS", 50_000)
    for source, message in [
        (text("0,1\n" * 200_000, "big.csv"), "MB, and the limit"),
        (text("0,1\n" * 60_000, "long.csv"), "cells, the limit"),
        (text("0," * 6000, "wide.csv"), "over 5,000 columns"),
        (tmp_path, "is a folder"),
        ("x" * 5000, "no such file"),
        ([], "no files"),
        (np.ones((3, 2)), "Trajectories"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source)


def test_reading_text_imports_nothing_heavy(text):
    code = (
        "import sys, eqdisc; eqdisc.read(sys.argv[1]);"
        "assert not {'torch', 'pandas', 'scipy'} & set(sys.modules); eqdisc.read('absent.xlsx')"
    )
    done = subprocess.run([sys.executable, "-c", code, text(PLAIN)], capture_output=True, text=True)
    assert "absent.xlsx: there is no such file" in done.stderr.splitlines()[-1]


def test_measured_records_agree_with_pandas(shared):
    paths = [*shared.glob("data/*.csv"), *shared.glob("scenarios/*.csv")]
    assert paths
    for path in paths:
        data, frame = read(path), pd.read_csv(path)
        runs = frame.pop("run").astype(str) if "run" in frame else ["1"]
        assert data.labels == tuple(dict.fromkeys(runs))
        assert (data.time_name, *data.names) == tuple(frame)
        np.testing.assert_allclose(np.column_stack([np.concatenate(data.t), np.concatenate(data.x)]), frame, rtol=1e-14)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the trial decoding needs fork")
def test_a_mat_file_on_which_scipy_crashes_is_refused(tmp_path):
    savemat(path := tmp_path / "a.mat", {"t": np.arange(9.0), "x": np.ones(9)})
    content = bytearray(path.read_bytes())
    content[176] = 0  # the type of the first array's numbers
    path.write_bytes(content)

    with pytest.raises(InputError, match="cannot be opened as a MATLAB file"):
        read(path)


def test_a_bare_matrix_in_an_npy_file_has_its_rising_column_as_time(tmp_path):
    np.save(tmp_path / "a.npy", [[0, 3], [1, 1], [2, 2]])

    data = read(tmp_path / "a.npy")

    assert (lists(data.t), lists(data.x)) == ([[0, 1, 2]], [[[3], [1], [2]]])
