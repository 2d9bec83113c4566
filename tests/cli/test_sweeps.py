"""Sweeps, on each launcher that runs on one machine."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread
from threadpoolctl import threadpool_limits

import eqdisc
from eqdisc.cli import build
from eqdisc.parallel import cores
from eqdisc.train.shooting import Shooting

SMALL = "train -m system=linear starts.steps=1 --out sweep"
IN_TURN = f"{SMALL} hydra.launcher.n_jobs=1"


def test_a_sweep_ends_with_one_table_and_one_plot(command):
    status, out, _ = command(f"{IN_TURN} model=linear noise.level=0.001,0.1 seed=0,1")

    table = pd.read_csv("sweep/sweep.csv")
    assert status == 0 and all(job in out for job in table["job"])
    assert table[["noise.level", "seed"]].values.tolist() == [[0.001, 0], [0.001, 1], [0.1, 0], [0.1, 1]]
    assert list(table["E_total"]) == pytest.approx([eqdisc.load(f"sweep/{job}").budget.E_total for job in table["job"]])
    assert 10 * table["field_error"][:2].max() < table["field_error"][2:].min() < 0.1
    assert imread("sweep/sweep.png").std() > 0


def test_a_parallel_sweep_runs_from_a_fresh_process(tmp_path):
    line = f"{SMALL} model=linear seed=0,1 hydra.launcher.n_jobs=2"

    subprocess.run([sys.executable, "-m", "eqdisc", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    assert pd.read_csv(tmp_path / "sweep/sweep.csv")["seed"].tolist() == [0, 1]


def test_a_job_takes_one_core(command, monkeypatch):
    taken, stages = [], Shooting.stages
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.setattr(Shooting, "stages", lambda *arguments: taken.append(cores()) or stages(*arguments))

    with threadpool_limits(2):
        command(f"{IN_TURN} model=linear seed=0,1")
        command("train system=linear starts.steps=1 model=linear --out alone")

    assert taken == [1, 1, 2]


@pytest.mark.parametrize("launcher", ["hydra.launcher.n_jobs=2", "hydra/launcher=local"])
def test_a_failed_job_does_not_lose_the_others(command, launcher):
    Path("${a} (1).csv").write_text("t,x\n" + "".join(f"{i},{0.8**i:.6f}\n" for i in range(20)))

    status, _, err = command(f"fit '${{a}} (1).csv' -m model=linear model.order=9,1 --out sweep {launcher}")

    table = pd.read_csv("sweep/sweep.csv")
    assert status == 1 and "0-linear: order=9 cannot be used" in err.splitlines()[-1] and "Traceback" not in err
    assert table["error"].isna().tolist() == [False, True]
    assert eqdisc.load("sweep/1-linear").constants["value"].item() == pytest.approx(-0.22314, rel=1e-3)  # log 0.8


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ZeroDivisionError])
def test_repeating_a_sweep_runs_only_what_is_unfinished(command, monkeypatch, fault):
    line, method = f"{IN_TURN} model=linear seed=0,1", build.method

    def faulty(settings):
        if settings["seed"] == 1:
            raise fault
        return method(settings)

    with monkeypatch.context() as patch:
        patch.setattr(build, "method", faulty)
        status, _, err = command(line)
    assert status != 0 and err.endswith("repeat the command with --out sweep\n")
    first = Path("sweep/0-linear/result.json").stat().st_mtime_ns

    assert command(line).status == 0

    assert Path("sweep/0-linear/result.json").stat().st_mtime_ns == first
    assert pd.read_csv("sweep/sweep.csv")["verdict"].notna().tolist() == [True, True]


def test_no_sweep_overwrites_another(command):
    assert command(f"{IN_TURN} model=linear seed=0").status == 0
    before = {path: path.read_bytes() for path in Path("sweep").rglob("*.*")}

    status, _, err = command(f"{IN_TURN} model=linear seed=1,2")

    assert status == 1 and "another sweep" in err
    assert {path: path.read_bytes() for path in Path("sweep").rglob("*.*")} == before
