"""Tables whose layout does not say whether curves are runs of one system or states of one run."""

import numpy as np
import pandas as pd
import pytest

import eqdisc

T = np.linspace(0, 10, 41)


def noisy(*curves):
    return (np.array(curves) + np.random.default_rng(0).normal(0, 0.004, (len(curves), len(T)))).round(4)


GROWTH = noisy(*(1 / (1 + crowding * np.exp(-0.9 * T)) for crowding in (40, 15, 6)))
REPLICATES = noisy(*[np.exp(-0.2 * T) - np.exp(-T)] * 3)
# Three equal tanks in series, filled from the first; and the reaction a → b → c.
TANKS = noisy(*(1 - np.exp(-T) * rest for rest in (1, 1 + T, 1 + T + T**2 / 2)))
REACTION = noisy(np.exp(-T), 2 * (np.exp(-T / 2) - np.exp(-T)), 1 + np.exp(-T) - 2 * np.exp(-T / 2))
# The columns are x and y of one object, then of the other.
DECAYS = noisy(5 * np.exp(-T / 2), 3 * np.exp(-T / 5), 9 * np.exp(-T / 2), 7 * np.exp(-T / 5))
COUPLED = noisy(np.cos(T) + np.cos(2 * T), np.sin(T), np.cos(T) - np.cos(2 * T), np.sin(T) + np.sin(2 * T))


def wide(header, curves):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(T, *curves, strict=True))


def long(header, curves, labels=("alpha", "beta", "gamma")):
    lines = (
        f"{t},{label},{x}\n" for label, own in zip(labels, curves, strict=True) for t, x in zip(T, own, strict=True)
    )
    return header + "\n" + "".join(lines)


def columns(data):
    return [column.tolist() for x in data.x for column in x.T]


@pytest.mark.parametrize("wells", ["A1,A2,A3", "a1,a2,a3", "B2,B3,B4", "a1,b1,c1"])
@pytest.mark.parametrize("curves", [GROWTH, REPLICATES, np.r_[GROWTH[:2], noisy(0 * T + 0.04)]])
def test_a_few_wells_are_runs_if_they_follow_one_law(read, wells, curves):
    data = read(wide(f"time,{wells}", curves))

    assert (data.labels, columns(data)) == (tuple(wells.split(",")), curves.tolist())


def test_a_plate_in_lower_case_is_a_plate(read):
    wells = [f"{row}{k}" for row in "ab" for k in range(1, 7)]

    assert read(wide(",".join(["time", *wells]), [*REACTION] * 4)).labels == tuple(wells)
    assert read(wide("time,a01,a02,a03", REACTION)).labels == ("a01", "a02", "a03")


@pytest.mark.parametrize(
    ("names", "curves"), [("A1,A2,A3", REACTION), ("C1,C2,C3", TANKS), ("h1,h2,h3", GROWTH), ("H2,N2,O2", GROWTH)]
)
def test_numbered_states_are_states(read, names, curves):
    assert read(wide(f"time,{names}", curves)).names == tuple(names.split(","))


def test_numbered_states_that_move_together_are_never_taken_for_wells(read):
    text = wide("time,A1,A2,A3", TANKS)

    with pytest.raises(eqdisc.InputError, match=r"run='well' for wells, or run=\[\] for states"):
        read(text)
    assert [len(read(text, run="well")), read(text, run=[]).dim, read(text, states=["A1", "A3"]).dim] == [3, 3, 2]
    assert read(text.replace("\n", ",7\n").replace("A3,7", "A3,subject")).dim == 3


@pytest.mark.parametrize(
    ("header", "curves"),
    [(",left,,right,\nt,x,y,x,y", COUPLED), ("left,,,right,,\nt,x,y,t,x,y", [*COUPLED[:2], T, *COUPLED[2:]])],
)
def test_objects_that_act_on_each_other_are_never_taken_for_runs(read, header, curves):
    text = wide(header, curves)

    with pytest.raises(eqdisc.InputError, match=r"'left', 'right'.*run='group' for runs, or run=\[\]"):
        read(text)
    assert read(text, run="group").labels == ("left", "right")
    assert read(text.replace("left", "trial A").replace("right", "trial B")).labels == ("trial A", "trial B")
    assert read(text, run=[]).names == ("left: x", "left: y", "right: x", "right: y")


@pytest.mark.parametrize(("p", "q"), [("rep1", "rep2"), ("north", "south"), ("1", "2")])
@pytest.mark.parametrize(
    ("header", "order"),
    [
        (",{p},,{q},\ntime,fast,slow,fast,slow", [0, 1, 2, 3]),
        (",,{p},,{q}\ntime,fast,slow,fast,slow", [0, 1, 2, 3]),
        ("time,{p},,{q},\n,fast,slow,fast,slow", [0, 1, 2, 3]),
        (",fast,,slow,\ntime,{p},{q},{p},{q}", [0, 2, 1, 3]),
        ("time,fast,fast,slow,slow\n,{p},{q},{p},{q}", [0, 2, 1, 3]),
        (",fast,fast,slow,slow\ntime,{p},{q},{p},{q}\ns,m,m,m,m", [0, 2, 1, 3]),
        (",fast,fast,slow,slow\nrun,{p},{q},{p},{q}\ntime,,,,", [0, 2, 1, 3]),
    ],
)
def test_either_row_of_a_header_may_name_the_runs(read, header, order, p, q):
    data = read(wide(header.format(p=p, q=q), DECAYS[order]))

    assert (data.names, data.labels, columns(data)) == (("fast", "slow"), (p, q), DECAYS.tolist())


@pytest.mark.parametrize("header", ["time,x,,y\n,rep1,rep2,rep1", "time,x_rep1,x_rep2,y_rep1"])
def test_a_run_may_lack_a_quantity(read, header):
    data = read(wide(header, DECAYS[[0, 2, 1]]))

    assert (data.names, columns(data)[:3]) == (("x", "y"), DECAYS[:3].tolist()) and np.isnan(data.x[1][:, 1]).all()


def test_a_pivoted_data_frame_has_its_runs():
    levels = pd.MultiIndex.from_product([["x", "y"], ["north", "south"]])
    data = eqdisc.read(pd.DataFrame(DECAYS[[0, 2, 1, 3]].T, pd.Index(T, name="time"), levels))

    assert (data.names, data.labels, columns(data)) == (("x", "y"), ("north", "south"), DECAYS.tolist())


def test_one_name_above_several_is_a_quantity_or_a_word_for_all(read):
    assert read(wide(",OD,OD,OD\ntime,p,q,r", GROWTH)).labels == ("p", "q", "r")
    assert read(wide(",conc,conc,conc\ntime,p,q,r", REACTION)).names == ("p", "q", "r")
    assert read(wide(",Monday,,\ntime,p,q,r", GROWTH)).names == ("p", "q", "r")


def test_names_above_means_and_error_bars_are_states(read):
    data = read(wide("time,p,,q,\n,mean,SD,mean,SD", [DECAYS[0], 0 * T + 0.1, DECAYS[1], 0 * T + 0.2]))

    assert (data.names, data.errors["q"][0][0], columns(data)) == (("p", "q"), 0.2, DECAYS[:2].tolist())


@pytest.mark.parametrize("header", ["time,what,value", "Zeit,Stoff,Wert", "time,series,value", "time,what,conc"])
@pytest.mark.parametrize("curves", [REACTION, TANKS])
def test_quantities_under_an_unfamiliar_header_are_never_taken_for_runs(read, header, curves):
    text, key = long(header, curves), header.split(",")[1]

    with pytest.raises(eqdisc.InputError, match=rf"run='{key}' for runs, or states=\['alpha', 'beta', 'gamma'\]"):
        read(text)
    assert columns(data := read(text, states=["alpha", "beta", "gamma"])) == curves.tolist() and len(data) == 1
    assert len(read(text, run=key)) == 3


@pytest.mark.parametrize(
    "text",
    [
        long("time,what,value", GROWTH),
        long("time,fermenter,biomass", TANKS),
        long("time,growthMediumId,value", REACTION),
        long("time,what,value", REACTION, ("control", "low", "high")),
        long("time,what,value", REACTION, ("20 C", "30 C", "37 C")),
    ],
    ids=["one law", "a named quantity", "the header", "a label", "levels"],
)
def test_labels_are_runs_where_names_or_values_show_it(read, text):
    assert len(read(text)) == 3
