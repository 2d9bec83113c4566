import numpy as np
import pandas as pd
import pytest
import torch

from eqdisc import InputError, Trajectories
from eqdisc.data import trajectories

T = np.array([0.0, 1.0, 2.0, 4.0])
X = np.arange(8.0).reshape(4, 2)
NAN = np.nan


def lists(runs):
    return [run.tolist() for run in runs]


@pytest.mark.parametrize(
    ("t", "x", "expected"),
    [
        (T, X, [X]),
        (range(4), X.tolist(), [X]),
        (T[:, None], X, [X]),
        ([T], [X], [X]),
        (T, X[:, 0], [X[:, :1]]),
        (T, np.stack([X, -X]), [X, -X]),
        (np.stack([T, T + 1]), np.stack([X, -X]), [X, -X]),
        ([T, T[:1]], [X, X[:1]], [X, X[:1]]),
        ([T, T[:3]], [X[:, 0], X[:3, 1]], [X[:, :1], X[:3, 1:]]),
        ([T, T], X.T, [X[:, :1], X[:, 1:]]),
        (torch.tensor(T), torch.tensor(X, dtype=torch.bfloat16, requires_grad=True), [X]),
        (T, list(torch.tensor(X, requires_grad=True)), [X]),
        (pd.Series(T, index=[5, 6, 7, 8]), pd.DataFrame(X), [X]),
        (T, [pd.DataFrame(X), pd.DataFrame(-X)], [X, -X]),
    ],
)
def test_every_layout_gives_runs_of_time_by_dim(t, x, expected):
    data = Trajectories(t, x)

    assert lists(data.x) == lists(expected)
    assert [(run.shape, run.dtype) for run in data.t] == [((len(run),), float) for run in expected]
    assert [run.shape for run in data.u] == [(len(run), 0) for run in expected]


@pytest.mark.parametrize(
    "x",
    [
        [1, None, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        pd.DataFrame({"a": [1, None, 3]}, dtype="Int64"),
        pd.Series([1, pd.NA, 3]),
    ],
)
def test_each_librarys_missing_value_becomes_nan(x):
    np.testing.assert_array_equal(Trajectories([0, 1, 2], x).x[0], [[1], [NAN], [3]])


def test_a_frame_names_its_states_and_arrays_are_copied():
    t = T.copy()
    data = Trajectories(t, pd.DataFrame(X, columns=["prey", "predator"]))
    t[0] = -1

    assert repr(data) == "Trajectories(1 run, 4 samples; t from 0 to 4; states prey, predator)"


def test_inputs_may_be_shared_by_run_or_settings():
    data = Trajectories(T, [X, X], inputs={"all": 7, "each": [1, 2], "shared": T, "mixed": [-T, 3]})

    assert lists(data.u) == [[[7, 1, t, -t] for t in T], [[7, 2, t, 3] for t in T]]


@pytest.mark.parametrize(("between", "expected"), [("hold", [1, 1, 1, 7]), ("linear", [1, 1, 3, 7])])
def test_gaps_in_inputs_follow_the_between_rule(between, expected):
    assert Trajectories(T, X, inputs={"u": [NAN, 1, NAN, 7]}, between=between).u[0][:, 0].tolist() == expected


def test_select_swaps_states_and_inputs():
    data = Trajectories([T, T[:2]], [X, X[:2]], ["a", "b"], inputs={"u": [5, 6]}, labels=["p", "q"], time_unit="h")

    chosen = data.select(["u", "a"], ["b"])

    assert (chosen.names, chosen.input_names, chosen.labels, chosen.time_unit) == (("u", "a"), ("b",), ("p", "q"), "h")
    assert (chosen.x[1].tolist(), chosen.u[1].tolist()) == ([[6, 0], [6, 2]], [[1], [3]])
    with pytest.raises(InputError, match="no column 'c'"):
        data.select(["c"], [])


@pytest.mark.parametrize(
    ("t", "x", "options", "message"),
    [
        ([], [], {}, "at least one sample"),
        (T, np.empty((0, 4, 2)), {}, "no runs"),
        (T, np.empty((4, 0)), {}, "one state"),
        (T, None, {}, "has shape"),
        (T, X.T, {}, "Transpose"),
        (T, [X, X[:3]], {}, "x of run '2' has shape"),
        (T, [X, X[:, :1]], {}, "run '2' has 1 states"),
        ([T] * 3, [X] * 2, {}, "t holds 3 runs"),
        (T, [[1, 2], [3], [4, 5], [6, 7]], {}, "unequal length"),
        (T, list("abcd"), {}, "not a number"),
        (T, X * 1j, {}, "complex"),
        (pd.date_range("2024", periods=4), X, {}, "eqdisc.read"),
        (pd.date_range("2024", periods=4, tz="UTC"), X, {}, "not a number"),
        ([0, 1, 0.5, 2], X, {}, "from 1.0 to 0.5 at index 2"),
        ([0, 2, 1, 3], X, {}, "from 2.0 to 1.0 at index 2"),
        ([0, 1, NAN, 3], X, {}, "nan at index 2"),
        (T, [1, 2, -np.inf, 3], {}, "'x0' is -inf at index 2"),
        (T, X * [1, NAN], {}, "'x1' has no values"),
        (T, X * [1, 1e300], {}, "'x1' has magnitude 7e.300"),
        (T, X * [1e-300, 1], {}, "'x0' has magnitude 6e-300"),
        (T * 1e-30, X, {}, "span of 't'"),
        ([-1e308, 1e308], [1, 2], {}, "span of 't'"),
        (T, np.ones((4, 201)), {}, "limit is 200"),
        (T, X, {"names": ["a"]}, "one name for each state"),
        (T, X, {"names": ["a", "a"]}, "'a' is used 2 times"),
        (T, X, {"names": ["a", 1]}, "called 1"),
        (T, X, {"labels": ["a", "b"]}, "2 labels for 1 runs"),
        (T, X, {"between": "spline"}, "'linear' or 'cubic'"),
        (T, X, {"inputs": ["u"]}, "by name"),
        (T, X, {"inputs": {"x0": 1}}, "'x0' is used 2 times"),
        (T, X, {"inputs": {"u": [1, 2]}}, "'u' has length 2"),
        (T, X, {"inputs": {"u": np.inf}}, "'u' is inf"),
        (T, [X, X], {"inputs": {"u": [1, NAN]}}, "'u' of run '2' has no values"),
        (T, [X] * 4, {"inputs": {"u": T}}, "one for each run or one for each time"),
    ],
)
def test_bad_data_are_refused_by_place(t, x, options, message):
    with pytest.raises(InputError, match=message):
        Trajectories(t, x, **options)


def test_inputs_count_towards_the_limit_on_values(monkeypatch):
    monkeypatch.setattr(trajectories, "MAX_VALUES", 11)
    with pytest.raises(InputError, match="12 values"):
        Trajectories(T, X, inputs={"u": 1})
