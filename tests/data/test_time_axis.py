"""The time axis is right, or the file is refused with the option that settles it."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest

from eqdisc import InputError, read


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        rows = len(next(iter(columns.values())))
        pd.DataFrame(columns | {"x": np.cos(np.arange(rows))}).to_csv(tmp_path / "a.csv", index=False)
        return tmp_path / "a.csv"

    return write


def stamps(start, step, form, zone=None, rows=30):
    return pd.date_range(start, periods=rows, freq=step, tz=zone).strftime(form)


def assert_even(data, step, unit):
    np.testing.assert_allclose(np.diff(data.t[0]), step)
    assert (data.time_unit, data.names) == (unit, ("x",))


@pytest.mark.parametrize(
    ("cells", "step", "unit"),
    [
        (stamps("2024-01-01 09:40", "10min", "%H:%M"), 10, "min"),
        (stamps("2024-01-01 22:40", "10min", "%H%M"), 10, "min"),
        (stamps("2024-01-01 08:40", "10min", "%H%M").astype(int), 10, "min"),
        (stamps("2024-01-01 08:40", "10min", "%H.%M"), 10, "min"),
        (stamps("2024-01-01 13:58:40", "20s", "%H%M%S"), 20, "s"),
        (stamps("2019-07", "MS", "%Y%m"), 1, "month"),
        (stamps("2019-07", "QS", "%Y.%m"), 3, "month"),
        (stamps("2024-01-20", "D", "%y%m%d"), 1, "day"),
        (np.arange(0, 3000, 100), 100, ""),
        (np.arange(0, 300, 10), 10, ""),
        (np.arange(1990, 2020), 1, ""),
    ],
)
def test_clocks_and_calendars_have_even_steps_however_they_are_written(table, cells, step, unit):
    assert_even(read(table(date=cells)), step, unit)


@pytest.mark.parametrize(
    "t", [[0, 5, 10, 15, 30, 45, 120, 240, 300], [0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6], [1, 2, 3, 4, 5, 100]]
)
def test_a_sampling_schedule_is_not_taken_for_a_clock(table, t):
    assert read(table(time=t)).t[0].tolist() == t


@pytest.mark.parametrize("zone", ["Europe/London", "America/Chicago", "Australia/Sydney"])
@pytest.mark.parametrize("minutes", [10, 60, 180])
def test_a_change_of_the_clocks_leaves_even_steps(table, zone, minutes):
    year = pd.date_range("2023-01-01", "2023-12-31", freq="h", tz=zone)
    changes = year[1:][np.diff([moment.utcoffset().total_seconds() for moment in year]) != 0]
    assert len(changes) == 2
    for change in changes:
        path = table(time=stamps(change - pd.Timedelta(minutes=13 * minutes), f"{minutes}min", "%Y-%m-%d %H:%M"))
        for options in ({}, {"timezone": zone}):
            assert_even(read(path, time_unit="min", **options), minutes, "min")


def test_a_missing_hour_stays_missing_when_no_clock_changed(table):
    for start, options in (("2024-03-19 20:00", {}), ("2024-03-30 20:00", {"timezone": "UTC"})):
        assert read(table(time=stamps(start, "h", "%Y-%m-%d %H:%M").delete(6)), **options).t[0][-1] == 29


@pytest.mark.parametrize(
    ("columns", "message", "options", "step"),
    [
        ({"time": stamps("2024-01-01", "20s", "%M:%S")}, "minutes:seconds", {"time_format": "mm:ss"}, 20),
        ({"time": stamps("2024-01-01", "20s", "%M%S")}, "minutes:seconds", {"time_format": "mm:ss"}, 20),
        ({"time": [0, 10, 20, 30, 40, 50, 100]}, "plain number", {"time_format": "hh:mm"}, 10),
        ({"date": stamps("2020-11-02", "7D", "%G%V")}, "year with its week", {"step": 7, "ignore": "date"}, 7),
        ({"level": 1 - np.exp(-np.arange(30) / 9)}, "as a measurement might", {"step": 0.5}, 0.5),
        ({"Voltage (V)": np.arange(30) / 10}, "as a measurement might", {"step": 0.5}, 0.5),
        ({"Scan": range(30), "tick": np.arange(30) * 4}, "any of 'Scan', 'tick'", {"time": "tick"}, 4),
    ],
)
def test_an_unclear_time_axis_is_refused_until_an_option_settles_it(table, columns, message, options, step):
    with pytest.raises(InputError, match=message):
        read(table(**columns))

    np.testing.assert_allclose(np.diff(read(table(**columns), **options).t[0]), step)


@pytest.mark.parametrize("name", ["ms", "sim_time", "Age (days)"])
def test_a_counter_beside_the_time_is_left_out(table, name):
    data = read(table(n=range(1, 31), **{name: np.arange(30) ** 1.5}))

    assert (data.time_name, data.names) == (name, ("x",))


def test_a_step_counts_from_the_start_of_each_run(table):
    assert [t.tolist() for t in read(table(run=list("ababa")), step=2).t] == [[0, 2, 4], [0, 2]]
    for options in ({"step": 0}, {"step": 1, "time": "x"}, {"timezone": "Mars"}, {"time_format": "ss"}):
        with pytest.raises(InputError, match=next(iter(options))):
            read(table(run=list("ababa")), **options)


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2024-01-01", periods=3, freq="D"),
        [dt.date(2024, 1, day) for day in (1, 2, 3)],
        pd.array([dt.date(2024, 1, day) for day in (1, 2, 3)], dtype="date32[pyarrow]"),
    ],
)
def test_dates_of_any_type_are_the_time_as_an_index_or_a_column(index):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    for source in (frame.set_axis(index), frame.assign(date=index)):
        assert_even(read(source), 1, "day")


def test_a_workbooks_hours_may_pass_a_day(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "x"])
    for row in range(9):
        book.active.append([row / 3, row**2])
        book.active.cell(row + 2, 1).number_format = "h:mm"
    book.save(tmp_path / "a.xlsx")

    assert_even(read(tmp_path / "a.xlsx"), 8, "h")
