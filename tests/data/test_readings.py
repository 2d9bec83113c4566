"""Error bars, limits, replicates, doses and counts, as people write them."""

import numpy as np
import pytest

import eqdisc


@pytest.mark.parametrize(
    "header", ["glow,glow_sd", "glow,Glow SD", "glow (lx),glow std (lx)", "glow,sd_glow", "glow,glow.sem"]
)
def test_a_column_named_as_an_error_bar_is_one(read, header):
    data = read(f"t,{header}\n0,5,0.1\n1,4,\n2,3,0.3\n3,2,0\n")

    assert data.dim == 1 and data.errors[data.names[0]][0].tolist() == [0.1, 0.2, 0.3, 0.1]


def test_an_error_that_changes_sign_is_a_state(read):
    assert read("t,x,x_error\n0,5,0.1\n1,4,-0.2\n").names == ("x", "x_error")


@pytest.mark.parametrize("text", ["t,x\n0,5.5 ± 0.5\n1,4+/-0.25\n", "t;x\n0;5,5±0,5\n1;4 +- 0,25\n"])
def test_an_error_bar_may_follow_its_value(read, text):
    data = read(text)

    assert data.x[0][:, 0].tolist() == [5.5, 4] and data.errors["x"][0].tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    "text", ["t,x\n0,>90\n1,4\n2,<1.5\n3,<NA>\n", "t;x\n0;≥ 90\n1;4\n2;≤1,5\n3;\n", "t,x\n0,>=90\n1,4\n2, <= 1.5\n3,\n"]
)
def test_limits_are_read(read, text):
    data = read(text)

    np.testing.assert_array_equal(data.x[0][:, 0], [90, 4, 1.5, np.nan])
    assert data.censored["x"][0].tolist() == [1, 0, -1, 0]


def test_rows_of_one_time_are_replicates_unless_they_are_copies(read):
    assert read("t,x\n0,5\n0,6\n1,4\n1,4\n").t[0].tolist() == [0, 0, 1, 1]
    assert read("t,x\n0,5\n1,4\n1,4\n2,3\n").t[0].tolist() == [0, 1, 2]


def test_an_empty_dose_is_none_and_a_window_keeps_its_times(read):
    data = read("t,x,dose\n0,,5\n1,4,\n2,3,2\n3,2,\n", doses="dose", window=(1, None))

    assert data.doses == ("dose",) and data.u[0][:, 0].tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,x\n0,5\n1,<LOD\n", {}, "line 3.*names no limit"),
        ("t,x\n0,5\n1,BLQ\n", {}, "line 3.*names no limit"),
        ("t,x,u\n0,5,1\n1,4,<2\n", {"inputs": "u"}, "only a measured state"),
        ("t,n\n0,5\n1,2.5\n", {"counts": "n"}, "count 'n' is 2.5 at t = 1"),
        ("t,x\n0,5\n1,0\n", {"lognormal": "x"}, "above 0"),
        ("t,x\n0,5\n1,4\n", {"window": (3, 4)}, "holds no sample"),
        ("t,flask,x\n" + "".join(f"{i // 2},{i % 2},{i * 7 % 11}.5\n" for i in range(12)), {}, "run="),
        ("t,x\n10:00:01,5\n10:00:01,4\n10:00:02,3\n", {}, "finer times"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, options, message):
    with pytest.raises(eqdisc.InputError, match=message):
        read(text, **options)
