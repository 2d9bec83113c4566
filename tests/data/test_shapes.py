"""Tables as instruments and programs write them."""

import json

import numpy as np
import pytest

import eqdisc

T = [0, 1, 2, 4]
A, B = [9.5, 7.5, 8.5, 3.5], [1.5, 4.5, 2.5, 6.5]


def rows(form):
    return "".join(form.format(t=t, a=a, b=b, k=k) + "\n" for k, (t, a, b) in enumerate(zip(T, A, B, strict=True)))


def along(label, values):
    return ",".join(map(str, [label, *values])) + "\n"


def contents(data):
    return [t.tolist() for t in data.t], [x.T.tolist() for x in data.x]


RUNS = {
    "prefixes": ("Run 1: Time (s),Run 1: x,Run 2: Time (s),Run 2: x\n" + rows("{t},{a},{t},{b}"), "Run 1", "Run 2"),
    "suffixes": ("Time (s) Run #1,x Run #1,Time (s) Run #2,x Run #2\n" + rows("{t},{a},{t},{b}"), "Run #1", "Run #2"),
    "digits": ("t1,x1,t2,x2\n" + rows("{t},{a},{t},{b}"), "1", "2"),
    "words": ("time_wet,x_wet,time_dry,x_dry\n" + rows("{t},{a},{t},{b}"), "wet", "dry"),
    "pandas": ("time,x,time.1,x.1\n" + rows("{t},{a},{t},{b}"), "1", "2"),
    "repeated": ("time,x,,time,x\n" + rows("{t},{a},,{t},{b}"), "1", "2"),
    "named above": ("p,,q,\ntime,x,time,x\n" + rows("{t},{a},{t},{b}"), "p", "q"),
    "one clock": (",wt,mutant\ntime,x,x\n" + rows("{t},{a},{b}"), "wt", "mutant"),
    "one clock and a note": (",1 mM,2 mM,\ntime,x,x,note\n" + rows("{t},{a},{b},fine"), "1 mM", "2 mM"),
    "one clock and numbers": ("time,x_rep1,x_rep2\n" + rows("{t},{a},{b}"), "rep1", "rep2"),
    "blocks": ("p\ntime,x\n" + rows("{t},{a}") + "\nq\ntime,x\n" + rows("{t},{b}"), "p", "q"),
    "wide": (along("subject", T) + along(1, A) + along(2, B), "1", "2"),
    "wide with a total": (along("id", T) + along("p", A) + "\n" + along("q", B) + along("Mean", A) + "```", "p", "q"),
    "wide with units": (along("mouse", [f"day {t}" for t in T]) + along("p", A) + along("q", B), "p", "q"),
    "an empty line": ("t,x\n" + rows("{t},{a}") + "\n" + rows("{t},{b}"), "1", "2"),
    "a remark": ("t,x\n" + rows("{t},{a}") + "Step 2 of 2\n" + rows("{t},{b}"), "1", "2"),
    "two times each": ("p,,,q,,\nt,n,x,t,n,x\n" + rows("{t},w,{a},{t},w,{b}"), "p", "q"),
    "slips": ("t,run,x\n" + rows("{t},Wet,{a}").replace("1,Wet", "1,wet.") + rows("{t},dry,{b}"), "Wet", "dry"),
    "cases that overlap": ("t,genotype,x\n" + rows("{t},Aa,{a}") + rows("{t},aa,{b}"), "Aa", "aa"),
    "runs under a quantity's header": ("t,name,value\n" + rows("{t},rat 1,{a}\n{t},rat 2,{b}"), "rat 1", "rat 2"),
    "a plain value": ("t,strain,value\n" + rows("{t},p,{a}") + rows("{t},q,{b}"), "p", "q"),
}


@pytest.mark.parametrize("way", RUNS)
def test_two_runs_however_they_are_laid_out(read, way):
    data = read(RUNS[way][0])

    assert (contents(data), data.labels) == (([T, T], [[A], [B]]), RUNS[way][1:])


STATES = {
    "long": "time,sensor,value\n" + rows("{t},a,{a}\n{t},b,{b}"),
    "long with a slip": "t,variable,y\n" + rows("{t},a,{a}").replace("2,a", "2,A") + rows("{t},b,{b}"),
    "long with times spelled two ways": "time,name,value\n" + rows("{t},a,{a}\n{t}.0,b,{b}"),
    "long with units": "time,what,value,unit\n" + rows("{t},a,{a},m\n{t},b,{b},kg"),
    "along a row": "Plate 3\n" + along("Cycle Nr.", [1, 2, 3, 4]) + along("Time", T) + along("a", A) + along("b", B),
    "own clocks": "time,a,time,b\n" + rows("{t},{a},{t},{b}"),
    "blocks": "time,a\n" + rows("{t},{a}") + "\ntime,b\n" + rows("{t},{b}"),
    "results below": "time,a,b\n" + rows("{t},{a},{b}") + "\nResults\n,1,2,3\nA,0.1,0.2,0.3\n",
    "events below": "time,a,b\n" + rows("{t},{a},{b}") + "\ntime,event\n1,lid on\n3,lid off\n",
    "an empty row within": "time,a,b\n" + rows("{t},{a},{b}\n"),
    "settings for each channel": "Gain,1,2\nKind,Time,Time\nOffset,0,0\nEnd\nX_Value,a,b\n" + rows("{t},{a},{b}"),
    "a remark under the header": "Site,north\ntime,a,b\nDATA\n" + rows("{t},{a},{b}"),
    "a footer": "time,a,b\n" + rows("{t},{a},{b}") + "Samples,4\nLoop,1,2,3,4\n",
    "a legend": "# Column 1: time\n# Column 2: a\n# Column 3: b\n" + rows("{t} {a} {b}"),
    "newest first": "time,a,b\n" + "".join(reversed(rows("{t},{a},{b}").splitlines(keepends=True))),
    "dates in fields": "Year,Month,Day,a,b\n" + rows("2024,3,1{t},{a},{b}"),
    "flags": "time,status,a,cycle number,b\n" + rows("{t},3,{a},{k},{b}"),
}


@pytest.mark.parametrize("way", STATES)
def test_two_states_however_they_are_laid_out(read, way):
    data = read(STATES[way])

    assert (contents(data), data.names) == (([T], [[A, B]]), ("a", "b"))


def test_options_overrule_the_shape(read):
    assert read(STATES["long"], run="sensor").labels == ("a", "b")
    assert read(STATES["long"], inputs="b").names == ("a",)
    assert read(RUNS["a plain value"][0], states=["p", "q"]).names == ("p", "q")
    assert read(RUNS["one clock"][0], run=[]).names == ("wt: x", "mutant: x")
    assert read(RUNS["prefixes"][0], time="Run 2: Time (s)", states=["Run 2: x"]).x[0][:, 0].tolist() == B
    assert read(STATES["flags"], states=["status"]).names == ("status",)


def test_runs_side_by_side_may_differ_in_length(read):
    assert contents(read("t,x,t,x\n0,5,0,6\n1,4,2,3\n2,1,,\n")) == ([[0, 1, 2], [0, 2]], [[[5, 4, 1]], [[6, 3]]])


def test_a_long_table_has_conditions_error_bars_and_times_of_its_own(read):
    lines = (f"{q},{c},{t},{t + 1},0.5\n" for c in "uv" for q, times in (("a", (0, 2)), ("b", (1, 2))) for t in times)
    data = read("observable,condition,time,measurement,sd\n" + "".join(lines))

    assert (data.labels, data.t[1].tolist(), set(data.errors)) == (("u", "v"), [0, 1, 2], {"a", "b"})
    np.testing.assert_array_equal(data.x[1].T, [[1, np.nan, 3], [np.nan, 2, 3]])


def test_a_column_that_says_what_the_system_is_doing_names_no_quantity(read):
    assert read("t,signal,value\n" + rows("{t},{a},{b}")).names == ("signal", "value")
    assert read("observable,t,measurement\n" + rows("p,{t},{a}")).names == ("measurement",)
    assert read("t,state,x\n0,on,1\n1,on,3\n2,off,2\n3,off,1\n").names == ("x",)


def test_wells_in_rows_with_times_in_words(read):
    wells = "".join(along(f"A,0{k},sample", A) for k in (1, 2, 3))
    data = read("Row,Column,Content\n,,Time,0 h,0 h 30 min,1 h,1 h 30 min\n" + wells)

    assert (data.labels, data.t[0].tolist(), data.time_unit) == (("A01", "A02", "A03"), [0, 30, 60, 90], "min")


def test_labelled_runs_may_have_replicates(read):
    data = read("t,strain,x\n" + "".join(rows(f"{{t}},{s},{{a}}\n{{t}},{s},{{b}}") for s in "pq"))
    assert (data.labels, len(data.t[0])) == (("p", "q"), 8)


def test_a_short_programme_of_times_is_not_taken_for_the_samples(read):
    assert read("Time,Setpoint\n0,20\n5,30\n\nage,x,y\n" + "".join(f"{k},1,2\n" for k in range(9))).names == ("x", "y")


def test_several_columns_of_text_label_runs_together(read):
    data = read("t,strain,medium,x\n" + "".join(rows(f"{{t}},{s},{m},{{a}}") for s in "pq" for m in "uv"))
    assert data.labels == ("p / u", "p / v", "q / u", "q / v")


def test_the_blocks_of_a_plate_are_its_quantities(read):
    header = "Time,Temp,A01,A02,A03,A04\n"
    text = f"OD\n\n{header}" + rows("{t},37,{a},{b},{a},") + f"\nGFP\n\n{header}" + rows("{t}.1,37,{b},{a},{b},")
    data = read(text)

    assert (data.names, contents(data)) == (("OD", "GFP"), ([T] * 3, [[A, B], [B, A], [A, B]]))
    assert read(text, inputs="Temp").u[0][0] == 37


@pytest.mark.parametrize(
    ("header", "form", "start"),
    [
        ("X0,2,2\nDelta_X,0.5,0.5\nEnd\nX_Value,a,b,Comment\n", ",{a},{b}", 2),
        ("X,a,b,Start,Increment\nSequence,Volt,Volt,-1,5e-1\n", "{k},{a},{b}", -1),
        ("# Sample rate: 2 Hz\na,b\n", "{a},{b}", 0),
        ("Sample interval (s),0.5\n\nindex,a,b\n", "{k},{a},{b}", 0),
    ],
)
def test_time_comes_from_the_settings(read, header, form, start):
    data = read(header + rows(form))

    assert (contents(data), data.names) == (([[start + k / 2 for k in range(4)]], [[A, B]]), ("a", "b"))


def test_a_column_of_times_outranks_the_settings(read):
    assert read("dt = 0.01\nage,a\n" + rows("{k},{a}")).t[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t},{a},{b}"), ("1", "2")),
        ("Decay,run 3\ns,m\n" + rows("{t},{a}"), ("m",)),
        ("% Model: m\n% Time (s)   Wall heat (W)   p (Pa)\n" + rows("{t}  {a}  {b}"), ("Wall heat (W)", "p (Pa)")),
        ("Length,4,,0,9.5\nSource,CH1,,1,7.5\n,,,2,8.5\n,,,3,3.5\n", ("column 5",)),
    ],
)
def test_the_header_is_told_from_titles_units_and_settings(read, text, names):
    data = read(text)

    assert (data.names, data.x[0][:, 0].tolist()) == (names, A)


@pytest.mark.parametrize("title", ["Decay,run 3", "Experiment,cooling", "Cooling curve,copper"])
def test_a_title_as_wide_as_the_table_is_no_header(read, title):
    data = read(f"{title}\ns,K\n" + rows("{t},{a}"))

    assert (data.names, data.time_name, contents(data)) == (("K",), "s", ([T], [[A]]))


def test_separators_at_the_ends_of_lines_change_no_header(read):
    assert read("Decay,run 3,\ns,K,\n" + rows("{t},{a},")).names == ("K",)
    assert read("time,x,,\n,rep1,rep2,\n" + rows("{t},{a},{b},")).labels == ("rep1", "rep2")


def test_a_comment_does_not_name_what_wells_measure(read):
    assert read("# exported\ntime,A01,A02,A03\n" + rows("{t},{a},{b},{a}")).names == ("reading",)


def test_names_above_units_are_the_header_and_doubt_is_refused(read):
    body = "\ns,K\n" + rows("{t},{a}")

    assert [read(f"{clock},wall{body}").names for clock in ("Age", "X", "Dauer")] == [("wall",)] * 3
    with pytest.raises(eqdisc.InputError, match=r"line 1.*time='s' for a title, or time='Cooling' for names"):
        read("Cooling,copper" + body)
    assert [read("Cooling,copper" + body, time=time).names for time in ("s", "Cooling")] == [("K",), ("copper",)]


@pytest.mark.parametrize("slip", ["nroth", "norh", "north (late)"])
@pytest.mark.parametrize("key", ["run", "variable"])
def test_a_label_that_is_mistyped_once_is_corrected(read, key, slip):
    text = f"t,{key},value\n" + "".join(f"{t},north,{t}.5\n{t},south,{9 - t}.5\n" for t in range(6))
    clean, typed = read(text), read(text.replace("3,north", f"3,{slip}"))

    assert (typed.names, typed.labels, contents(typed)) == (clean.names, clean.labels, contents(clean))


def test_a_single_row_of_another_run_or_quantity_is_kept(read):
    body = "".join(f"{t},NADH 1,{t}.5\n" for t in range(6))

    assert read(f"t,run,x\n{body}7,NADH 2,1\n").labels == ("NADH 1", "NADH 2")
    assert read(f"t,variable,x\n{body}3,NADPH 1,1\n").names == ("NADH 1", "NADPH 1")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_long_table_is_read_to_its_end_and_its_further_blocks_are_found(read, ending):
    t = np.arange(20_000)
    block = "time,x\n" + "".join(f"{k},{k % 7}.5\n" for k in t)
    one, two = (read(text.replace("\n", ending)) for text in (f"Title\n{block}", f"p\n{block}\nq\n{block}"))

    assert (contents(one), two.labels) == (([t.tolist()], [[(t % 7 + 0.5).tolist()]]), ("p", "q"))
    with pytest.raises(eqdisc.InputError, match="line 19002,"):
        read(block.replace("\n19000,2.5", "\n19000,oops").replace("\n", ending))


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV,MDV,EVID,WT\n1,0,100,.,1,1,70\n1,1,.,5,0,0,70\n1,2,.,9,1,0,70\n",
        "ID,TIME,AMT,DV\n1,0,100,0\n1,1,0,5\n1,2,0,.\n",
    ],
)
def test_a_dose_row_holds_no_reading(read, text):
    data = read(text)

    assert (data.names, data.doses, data.u[0][:, 0].tolist()) == (("DV",), ("AMT",), [100, 0, 0])
    np.testing.assert_array_equal(data.x[0][:, 0], [np.nan, 5, np.nan])


def test_observations_of_several_kinds_and_under_a_limit(read):
    data = read("ID,TIME,AMT,DV,DVID,CENS\n1,0,9,.,.,0\n1,1,.,5,1,0\n1,2,.,7,2,0\n1,3,.,1,1,1\n")

    assert (data.names, data.censored["DV 1"][0].tolist()) == (("DV 1", "DV 2"), [0, 0, 0, -1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,TIME,AMT,DV,RATE\n1,0,9,.,3\n1,1,.,5,.\n", "line 2, column 'RATE'.*infusion"),
        ("ID,TIME,AMT,DV,ADDL\n1,0,9,.,3\n1,1,.,5,.\n", "further doses"),
        ("ID,TIME,AMT,DV,EVID\n1,0,9,.,1\n1,1,.,5,0\n1,2,9,.,4\n", "line 4.*reset"),
        ("year,month,day,x\n2024,2,28,1\n2024,2,30,2\n", "line 3.*no date"),
        ("t,x\n0,1\n1,2\n\nsensor,restarted\n2,3\n3,4\n", "line 5"),
        ("t,x,y\n0,1,1\n1,2,1\n\nsensor,restarted\n2,3,1\n3,4,1\n", "line 5"),
        (STATES["long"].replace("4.5", "oops"), "line 5, column 'b'"),
        (STATES["along a row"].replace("4.5", "oops"), "column 3, row 'b'"),
    ],
)
def test_what_would_be_misread_is_refused(read, text, message):
    with pytest.raises(eqdisc.InputError, match=message):
        read(text)


def test_real_files_agree_with_their_stated_facts(shared):
    for facts in json.loads((shared / "files/real/expected.json").read_text()):
        data = eqdisc.read(shared / "files/real" / facts["file"])
        t, name = data.t[0], facts["channel"].split(",")[0]
        x = data.column(next(state for state in data.names if state.startswith(name)))[0]
        unit = {"min": 60, "h": 3600}.get(data.time_unit, 1)

        assert (len(t), len(data)) == (facts["samples"], facts.get("runs", len(data)))
        assert unit * (t[1] - t[0]) == pytest.approx(facts["first_step"])
        assert np.ptp(t) / (t[1] - t[0]) == pytest.approx(facts["step_ratio"])
        assert x[~np.isnan(x)][:3] == pytest.approx(facts["values"])


def test_imitations_have_even_steps_and_few_states(shared):
    several = ("biotek", "tecan", "wells", "wide_subject", "nonmem", "nonmem0")
    runs = dict.fromkeys(several, 3) | {"tracker2": 2, "vernier_runs": 2}
    for path in (shared / "files/imitations").iterdir():
        data = eqdisc.read(path)

        assert len(data) == runs.get(path.stem, 1) and data.dim <= 2 and len(data.t[0]) in (14, 40, 49), path.name
        np.testing.assert_allclose(np.diff(data.t[0][1:]), data.t[0][2] - data.t[0][1])
