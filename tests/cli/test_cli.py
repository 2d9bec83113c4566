"""The commands, as users type them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.integrate import solve_ivp
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eqdisc
from eqdisc.cli import COMMANDS, warming
from eqdisc.data.tables.writing import write_csv

ROOT = Path(__file__).parents[2]
T = np.linspace(0, 6, 61)


def write(path, columns, **options):
    pd.DataFrame(columns).to_csv(path, index=False, **options)


def noisy(x, seed=0):
    return x + np.random.default_rng(seed).normal(0, 0.003, np.shape(x))


def constants(folder):
    table = eqdisc.load(folder).constants
    return dict(zip(table["name"], table["value"], strict=True))


def table(text):
    return pd.read_csv(io.StringIO(text))


def heated(t, heater, x0=0.0):
    """The exact solution of x' = 2·heater − x/2, with the heater held between samples."""
    x = [x0]
    for h, u in zip(np.diff(t), heater, strict=False):
        x.append(4 * u + (x[-1] - 4 * u) * np.exp(-h / 2))
    return np.array(x)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, decay):
    """Finished runs of x' = −x/2, of x' = 2·heater − x/2, and of x' = x²."""
    folder, heater = tmp_path_factory.mktemp("runs"), (np.arange(61) // 12 % 2).astype(float)
    eqdisc.fit(decay, eqdisc.Sindy(degree=2, functions=[])).save(folder / "decay")
    data = eqdisc.Trajectories(T, heated(T, heater), ["x"], inputs={"heater": heater})
    eqdisc.fit(data, eqdisc.Linear()).save(folder / "heated")
    eqdisc.fit(eqdisc.Trajectories(T, 1 / (8 - T), ["x"]), eqdisc.Formula({"x": "k*x^2"})).save(folder / "square")
    return folder


def test_train_finds_the_pendulum_and_leaves_a_whole_run(command):
    status, out, err = command("train model=sindy starts.steps=3")

    (folder,) = Path("outputs").iterdir()
    equations = json.loads((folder / "result.json").read_text())["equations"]
    assert status == 0 and "sin(angle)" in out and str(folder / "report.html") in out
    assert len(err.splitlines()) == 1  # what the data are, and nothing from Lightning
    assert equations.keys() == {"angle", "angle_dot"}
    assert constants(folder) == pytest.approx({"angle_dot": 1, "sin(angle)": -1}, rel=0.01)
    assert {p.name.partition(".out.")[0] for p in folder.iterdir()} == {
        "result.json", "weights.npz", "report.html", "metrics.json", "config.yaml", "events",
    }  # fmt: skip
    tags = EventAccumulator(str(folder)).Reload().Tags()["scalars"]
    assert {f"budget/E_{term}" for term in ("sampling", "num", "meas", "train")} <= set(tags)
    assert eqdisc.load(folder).budget.assumptions["noise_bound"].source == "stated"


def test_the_command_and_the_python_call_agree(command):
    write("run.csv", {"t": T, "x": noisy(np.exp(-T / 2))})

    assert command("fit run.csv --out a model.degree=2 seed=3").status == 0

    direct = eqdisc.fit(eqdisc.read("run.csv"), eqdisc.Sindy(degree=2), seed=3)
    assert eqdisc.load("a").equations == direct.equations


def test_fit_takes_every_option_of_read_and_prints_the_notes(command):
    heater = (np.arange(61) // 12 % 2).astype(float)
    when = (pd.Timestamp("2024-02-01") + pd.to_timedelta(np.rint(T * 60), "min")).strftime("%d/%m/%Y %H:%M")
    columns = {"wann": when, "Lauf": "a", "Höhe, roh (cm)": heated(T, heater), "Pumpe": heater, "junk": noisy(T)}
    write("données (1).csv", columns, sep=";", decimal=",")

    status, _, err = command(
        "fit 'données (1).csv' --time wann --run Lauf --states '\"x=Höhe, roh (cm)\"' --inputs u=Pumpe --between hold "
        "--ignore junk --separator ';' --decimal , --day-first --time-unit h --out a model=linear"
    )

    assert status == 0 and "Rates are per h." in err and "01 February 2024" in err
    assert constants("a") == pytest.approx({"x": -0.5, "u": 2}, rel=1e-3)


@pytest.mark.parametrize("name", ["${oc.env:HOME}", r"a\${b}\\${c}", "_target_", "no", "1e3", "null", "~[a]'b'"])
def test_text_in_names_stays_text(command, name):
    write(file := f"k={name}.csv", {"t": T, name: noisy(np.exp(-T / 2)), "other": T**2})
    quoted = "'" + name.replace("'", "'\"'\"'") + "'"

    status, _, err = command(f"fit k={quoted}.csv --states {quoted} --out out{quoted} model=linear")

    assert status == 0, err
    assert eqdisc.load(f"out{name}").states == (name,)
    assert yaml.safe_load(Path(f"out{name}/config.yaml").read_text())["data"]["files"] == [file]


DECAY = noisy(3 * np.exp(-T / 2))


@pytest.mark.parametrize(
    ("columns", "rate"),
    [
        ({"constant": 5.0}, -0.5),
        ({"copy": DECAY}, -0.5),
        ({"empty": np.nan}, -0.5),
        ({"t": 1_700_000_000_000 + np.rint(1000 * T).astype(int)}, -0.5e-3),
        ({"t": 1e-24 * T, "x": 1e24 * DECAY}, -0.5e24),
    ],
    ids=["constant", "copy", "empty", "epoch", "extreme"],
)
def test_awkward_columns_leave_the_rate_as_it_is(command, columns, rate):
    write("run.csv", {"t": T, "x": DECAY} | columns)

    assert command("fit run.csv model.degree=2 --out a").status == 0

    result = eqdisc.load("a")
    x = result.simulate(result.data.x[0][0], [0, -1 / rate]).x[:, 0]
    assert x[1] / x[0] == pytest.approx(np.exp(-1), rel=0.01)


def test_a_formula_with_a_hidden_state_is_fitted_from_flags(command):
    blood = 5 * 2 / (2 - 0.3) * (np.exp(-0.3 * T) - np.exp(-2 * T))
    write("dose.csv", {"t": T, "blood": noisy(blood)})

    status, _, err = command(
        'fit dose.csv --equation "gut\' = -ka*gut" --equation "dblood/dt = ka*gut - ke*blood" '
        "--start gut=5,blood=0 --guess ka=1 --bound ke=0:1,ka=0: --out a"
    )

    assert status == 0, err
    assert constants("a") == pytest.approx({"ka": 2, "ke": 0.3}, rel=0.01)
    assert eqdisc.load("a").settings["model"]["bounds"] == {"ke": [0, 1], "ka": [0, None]}


def test_flags_for_discovery_reach_the_model_or_its_remainder(command):
    flags = "--term 'x*exp(-k*y)' --known 'é=-0.3*é' --conserved 'a + b' --negative 'x=x*y' --forbid x=y^2 --cfg job"
    expected = {
        "terms": ["x*exp(-k*y)"], "known": {"é": "-0.3*é"}, "conserved": ["a + b"], "signs": {"x": {"x*y": "-"}},
        "forbidden": {"x": ["y^2"]}, "_target_": "eqdisc.Sindy",
    }  # fmt: skip

    alone = yaml.safe_load(command(f"fit {flags}").out)["model"]
    beside = yaml.safe_load(command(f"fit {flags} --equation x=-x --by-run k --remainder sindy").out)["model"]

    assert expected.items() <= alone.items() and expected.items() <= beside["remainder"].items()
    assert (beside["equations"], beside["by_run"]) == ({"x": "-x"}, ["k"])


@pytest.mark.parametrize("remainder", ["--remainder sindy model.remainder.degree=3", "model.remainder=sindy"])
def test_a_remainder_finds_what_the_formula_leaves_out(command, remainder):
    curves = [solve_ivp(lambda t, x: x - x**2, (0, 6), [x0], t_eval=T, rtol=1e-9).y[0] for x0 in (0.05, 2)]
    write("growth.csv", {"run": np.repeat([1, 2], 61), "t": np.tile(T, 2), "x": noisy(np.concatenate(curves))})

    assert command(f"fit growth.csv --equation x=r*x {remainder} --out a").status == 0

    assert sorted(constants("a").values()) == pytest.approx([-1, 1], rel=0.02)


def test_a_formula_is_never_run_as_code(command):
    write("run.csv", {"t": T, "x": np.exp(-T)})

    status, _, err = command("""fit run.csv --equation 'x=open("made", "w")'""")

    assert status == 1 and "open" in err and not Path("made").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fitt run.csv", ["fitt", "fit"]),
        ("fit", ["no file"]),
        ("fit rum.csv", ["rum.csv", "no such file"]),
        ("fit text.csv", ["text.csv", "line 3", "oops"]),
        ("fit back.csv", ["back.csv", "line 4"]),
        ("fit short.csv", ["too few"]),
        ("fit run.csv --input u", ["--input", "--help"]),
        ("fit run.csv --inputs u", ["run.csv", "'u'"]),
        ("fit run.csv model.degre=3", ["model.degre", "Did you mean model.degree?"]),
        ("fit run.csv +model.degre=3", ["model.degre", "Did you mean model.degree?"]),
        ("fit run.csv order=2", ["Did you mean model.order?"]),
        ("fit run.csv time=t", ["Did you mean --time or model.time?"]),
        ("fit run.csv --equation \"x''=-x\"", ["x=x_dot", "x_dot="]),
        ("fit run.csv +sede=3", ["sede", "seed"]),
        ("fit run.csv model=sindi", ["sindi", "sindy"]),
        ("fit run.csv model.degree=two", ["degree='two'", "whole number"]),
        ("fit run.csv model.terms=[sin(x)]", ["model.terms", "flag"]),
        ("fit run.csv model.known.x=x", ["+model.known.x"]),
        ("fit run.csv model=formula", ["model.equations", "no value"]),
        ("fit run.csv model=linear --term x", ["model.terms"]),
        ("fit run.csv --equation x", ["--equation", "name=value"]),
        ("fit run.csv --equation x=-x --equation x=x", ["--equation", "twice"]),
        ("fit run.csv --equation x=-x --term x^2", ["--remainder"]),
        ("fit run.csv --equation x=-k*x --bound k=1", ["--bound", "low:high"]),
        ("fit run.csv seed=0,1", ["seed=0,1", "-m"]),
        ("fit run.csv lipschitz=-1", ["lipschitz", "at least 0"]),
        ("fit run.csv trainer.accelerator=abacus", ["abacus"]),
        ("fit run.csv +trainer.precision=bf16-mixed", ["precision", "32 or 64"]),
        ("fit run.csv --out run.csv/a", ["run.csv"]),
        ("fit run.csv ./run.csv", ["run.csv", "twice"]),
        ("fit run.csv model._target_=eqdisc.Sindi", ["model._target_", "Sindi"]),
        ("fit run.csv model._target_=pathlib.Path", ["model._target_", "not a Model"]),
        ("train data.inputs=[angle]", ["data.inputs", "for files"]),
        ("train noise.kind=[a]", ["noise.kind", "gaussian"]),
        ("train starts=sobol starts.seed=-1", ["starts.seed"]),
        ("paper figure_2=3", ["figure_2.<option>"]),
        ("train run.csv", ["eqdisc fit"]),
        ("train noise=0.1", ["noise.level"]),
        ("train starts=points", ["starts.values"]),
        ("train system=polynomial system.until=9", ["blows up"]),
        ("simulate nowhere --start x=1 --until 1", ["nowhere", "finished run"]),
        ("simulate RUNS/decay --until 1", ["--start"]),
        ("simulate RUNS/decay --start x=1", ["--until"]),
        ("simulate RUNS/decay --start y=1 --until 1", ["'y'", "x"]),
        ("simulate RUNS/decay --start x=one --until 1", ["'one'", "number"]),
        ("simulate RUNS/decay --start x=1 --until -1", ["later --until"]),
        ("simulate RUNS/decay --start x=1 --until 1 --out run.csv", ["run.csv", "exists"]),
        ("simulate RUNS/heated --start x=1 --until 1", ["'heater'", "--inputs"]),
        ("simulate RUNS/heated --start x=1 --inputs run.csv", ["run.csv", "'heater'"]),
        ("simulate RUNS/heated --start x=1 --inputs run.csv --set heater=x --until 7", ["run.csv", "0 to 6"]),
        ("plan", ["--region"]),
        ("plan RUNS/decay --accuracy 1", ["--accuracy", "class"]),
        ("plan --lipschitz 1 --region x=0:1 --accuracy 0.1", ["--offset"]),
        ("plan --linear 1 --region x=0: --accuracy 0.1", ["open end"]),
        ("plan --linear 1 --region x=0:1 --accuracy 0.1 --order 2", ["--order 2"]),
        ("paper figure_9", ["figure_9"]),
        ("paper figure_2 figure_2.bases=many", ["bases"]),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(command, runs, line, words):
    write("run.csv", {"t": T, "x": noisy(np.exp(-T))})
    Path("text.csv").write_text("t,x\n0,1\n1,oops\n2,3\n3,4\n4,5\n")
    Path("back.csv").write_text("t,x\n0,1\n2,2\n1,3\n3,4\n4,5\n")
    Path("short.csv").write_text("t,x\n0,1\n1,2\n")

    status, out, err = command(line.replace("RUNS", str(runs)))

    *notes, message = err.splitlines()
    assert (status, out) == (1, "") and message.startswith("eqdisc: ")
    assert all(word in message for word in words), message
    assert not notes or notes[0].startswith("Trajectories(")
    assert not list(Path().rglob("result.json"))


@pytest.mark.parametrize("name", ["config.yaml", "report.html", "metrics.json", "weights.npz"])
def test_a_run_overwrites_no_file_that_was_in_its_folder(command, name):
    write("run.csv", {"t": T, "x": DECAY})
    Path(name).write_text("mine")

    status, _, err = command("fit run.csv --out .")

    assert status == 1 and f"{name} would be overwritten" in err and Path(name).read_text() == "mine"


def test_bad_input_leaves_no_folder_behind(command):
    Path("text.csv").write_text("t,x\n0,1\n1,oops\n2,3\n3,4\n4,5\n")

    assert command("fit text.csv").status == 1

    assert not list(Path("outputs").iterdir())


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_every_command_has_help(command, name):
    status, out, _ = command(f"{name} --help")

    assert status == 0 and out.startswith(f"usage: eqdisc {name}")


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy hydra"),
        ("train --help", "numpy hydra"),
        ("fit missing.csv", "hydra scipy numba torch"),
        ("simulate decay --start x=1 --until 1", "torch lightning hydra sympy pandas matplotlib"),
    ],
)
def test_quick_commands_import_nothing_slow(runs, line, unwanted):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "eqdisc", *line.split()], cwd=runs, capture_output=True, text=True
    )

    imported = {row.rpartition("|")[2].strip() for row in ran.stderr.splitlines()}
    assert ran.returncode == ("missing" in line) and "argparse" in imported
    assert not imported & set(unwanted.split())


def test_the_script_runs_from_any_folder(tmp_path):
    ran = subprocess.run([sys.executable, ROOT / "scripts/train.py", "--cfg", "job"], cwd=tmp_path, capture_output=True)

    assert yaml.safe_load(ran.stdout)["model"]["_target_"] == "eqdisc.ReluMLP"


def test_simulate_follows_the_closed_form(command, runs):
    status, out, _ = command(f"simulate {runs}/decay --start x=2 --from 1 --until 4 --samples 7")

    found = table(out)
    assert status == 0 and found["t"].tolist() == np.linspace(1, 4, 7).tolist()
    assert found["x"].to_numpy() == pytest.approx(2 * np.exp(constants(runs / "decay")["x"] * (found["t"] - 1)))


def test_simulate_holds_the_inputs_of_a_file_between_its_rows(command, runs):
    Path("steps.csv").write_text("t,power\n0,1\n0.3,\n1.25,0\n3,0\n")

    line = (
        f"simulate {runs}/heated --start x=0 --inputs steps.csv --set heater=power --until 2 --samples 21 --out x.csv"
    )
    assert command(line).status == 0

    found = pd.read_csv("x.csv")
    t = found["t"].to_numpy()
    assert t == pytest.approx(np.sort([*np.linspace(0, 2, 21), 1.25]))
    assert found["x"].to_numpy() == pytest.approx(heated(t, t < 1.25), abs=1e-3)


def test_simulate_takes_a_constant_input(command, runs):
    found = table(command(f"simulate {runs}/heated --start x=0 --set heater=0.5 --until 2").out)

    assert found["x"].to_numpy() == pytest.approx(2 * (1 - np.exp(-found["t"] / 2)), abs=1e-3)


def test_a_simulation_that_blows_up_keeps_its_start_and_fails(command, runs):
    status, out, err = command(f"simulate {runs}/square --start x=1 --until 2 --samples 6")

    assert status == 1 and "diverged at time" in err
    assert table(out)["x"].tolist() == pytest.approx([1, 1 / 0.6, 5, np.nan, np.nan, np.nan], rel=1e-2, nan_ok=True)


def test_plan_for_a_class_prints_the_plan_and_writes_its_starts(command):
    status, out, _ = command("plan --lipschitz 1 --offset 0 --region x=-1:1,v=0:2 --accuracy 0.5 --out starts.csv")

    expected = eqdisc.theory.plan(eqdisc.theory.LipschitzClass(1, 0, d=2), [(-1, 1), (0, 2)], 0.5)
    assert status == 0 and str(expected) in out
    assert pd.read_csv("starts.csv")[["x", "v"]].to_numpy() == pytest.approx(expected.best.points())


def test_plan_after_a_run_lists_the_next_starts(command, runs):
    status, out, _ = command(f"plan {runs}/decay --starts 3")

    assert status == 0 and table(out)[["x"]].to_numpy() == pytest.approx(eqdisc.load(runs / "decay").next_starts(3))


def test_paper_saves_figures_and_numbers(command):
    assert command("paper figure_2 example_4_2 figure_2.bases=3 figure_2.copies=2 --out a").status == 0

    assert json.loads(Path("a/result.json").read_text())["figure_2"]["pairs"] == 6 * 5 / 2
    assert {path.name for path in Path("a").glob("*.png")} == {"figure_2.png", "example_4_2.png"}
    assert "already holds" in command("paper example_4_2 --out a").err


def test_a_spreadsheet_would_run_nothing_in_a_table():
    text = io.StringIO()

    write_csv(text, ["=cmd()", "a,b"], [[-1.5, float("nan")], [None, " @SUM(A1)"]])

    assert text.getvalue() == "'=cmd(),\"a,b\"\n-1.5,\n,' @SUM(A1)\n"


def test_the_kernels_that_are_compiled_ahead_are_those_that_a_fit_calls(runs):
    for kernel in warming.KERNELS:
        assert warming.signature(kernel) in kernel.signatures


def test_validation_reads_with_the_options_of_the_fit_even_empty_ones(command, tmp_path):
    t = np.linspace(0, 4, 25)
    table = np.c_[t, np.exp(-np.outer(t, [0.5, 0.7, 0.9]))].round(4)
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header="t,A1,A2,A3", comments="")

    assert command("fit a.csv --run '' --out run model=linear").status == 0
    status, out, _ = command("validate run a.csv")
    assert status == 0 and "A3" in out
