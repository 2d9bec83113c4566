"""Consoles, clusters and the modes of torch and numba."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.accelerators import MPSAccelerator

import eqdisc
from eqdisc import folders
from eqdisc.cli.arguments import shell_word
from handmade import handmade
from systems import observed

LINEAR = eqdisc.Linear()


def run(line, **environment):
    return subprocess.run(
        [sys.executable, "-m", "eqdisc", *line.split()], capture_output=True, env=os.environ | environment, timeout=300
    )


@pytest.fixture
def angle(command):
    Path("a.csv").write_text("t,θ\n" + "".join(f"{i},{0.8**i:.5f}\n" for i in range(20)), encoding="utf-8")


@pytest.mark.parametrize("first", ["# ", "% "])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_that_starts_with_a_comment_mark_keeps_its_letters(tmp_path, first, encoding):
    (tmp_path / "a.csv").write_text(f"{first}t,T (°C)\n0,1\n1,2\n", encoding=encoding)

    assert eqdisc.read(tmp_path / "a.csv").names == ("T (°C)",)


def test_names_may_be_byte_strings(tmp_path):
    np.savez(tmp_path / "a.npz", t=[0, 1, 2], x=np.ones((3, 2)), names=[b"prey", b"fox"])

    assert eqdisc.read(tmp_path / "a.npz").names == ("prey", "fox")


def test_a_fitted_power_of_a_negative_state_is_zero_with_finite_gradients():
    field, x = handmade({"x": "x^n + sqrt(x)"}, {"n": 0.7}).field, torch.tensor([[-1.0], [0], [4]], requires_grad=True)

    rates = field(0.0, x)
    rates.sum().backward()

    assert rates.ravel().tolist() == pytest.approx([0, 0, 4**0.7 + 2])
    assert x.grad.ravel().tolist() == pytest.approx([0, 0, 0.7 * 4**-0.3 + 0.25])
    assert next(field.parameters()).grad.item() == pytest.approx(4**0.7 * np.log(4))


def test_a_deeply_nested_formula_is_fitted(decay):
    result = eqdisc.fit(decay, eqdisc.Formula({"x": f"-k*1000*{'sin(' * 40}x/1000{')' * 40}"}))

    assert result.constants.value.item() == pytest.approx(0.5, rel=0.01)


def test_a_python_float_time_keeps_its_digits():
    assert handmade({"x": "t"}).field(1e9 + 0.125, torch.zeros(1, dtype=torch.float64)).item() == 1e9 + 0.125


def test_a_call_in_inference_mode_leaves_later_gradients_working(decay):
    result, x = eqdisc.fit(decay, eqdisc.ReluMLP(width=4)), torch.ones(1, 1, dtype=torch.float64, requires_grad=True)
    with torch.inference_mode():
        result.field(0.0, x.detach())

    result.field(0.0, x).sum().backward()

    assert x.grad.item() == pytest.approx(-0.5, abs=0.1)


def test_a_networks_lipschitz_constant_is_its_slope_on_the_data():
    angles = np.linspace(0, 2 * np.pi, 60)
    ring = {"x": "-y/(x**2 + y**2)", "y": "x/(x**2 + y**2)"}
    starts = np.c_[np.cos(angles), np.sin(angles)] * (1 + np.arange(60) % 3 / 4)[:, None]
    result = eqdisc.fit(observed(ring, starts, np.linspace(0, 1, 11), 0.001), eqdisc.ReluMLP())

    slopes = np.linalg.norm(result.source.jacobian(result.points)[1], 2, axis=(1, 2))

    assert result.lipschitz == pytest.approx(slopes.max(), rel=0.01)


@pytest.mark.parametrize("devices", [1, "auto"])
def test_one_process_saves_its_fit_whatever_the_environment_says(decay, command, monkeypatch, devices):
    for name, value in {"RANK": "1", "SLURM_PROCID": "1", "SLURM_NTASKS": "4", "SLURM_JOB_NAME": "a"}.items():
        monkeypatch.setenv(name, value)
    Path("hpc_ckpt_1.ckpt").write_text("of another program")

    result = eqdisc.fit(decay, LINEAR, out="run", trainer={"devices": devices})

    assert eqdisc.load("run").equations == result.equations


def test_only_the_first_task_of_srun_writes(monkeypatch):
    for rank in "01":
        monkeypatch.setenv("SLURM_PROCID", rank)
        assert folders.leads({"devices": 2}) == (rank == "0")


def test_a_spawned_fit_keeps_its_metrics(command):
    line = "train starts.steps=1 system.samples=6 model.width=4 training=adam training.steps=3 --out run"

    assert run(f"{line} trainer.devices=2 trainer.strategy=ddp_spawn").returncode == 0

    assert json.loads(Path("run/metrics.json").read_text())["budget/E_total"] == eqdisc.load("run").budget.E_total


def test_an_apple_gpu_is_refused_in_one_line(decay, monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(MPSAccelerator, "parse_devices", staticmethod(lambda _: [0]))
    monkeypatch.setattr(MPSAccelerator, "get_parallel_devices", staticmethod(lambda _: [torch.device("mps", 0)]))

    with pytest.raises(eqdisc.InputError, match="no double precision"):
        eqdisc.fit(decay, LINEAR, trainer={"accelerator": "mps"})


def test_a_narrow_console_and_uncompiled_kernels_still_work(angle):
    for line in ("plan --help", "fit a.csv --out run", "simulate run --start θ=1 --until 1"):
        ran = run(line, PYTHONIOENCODING="cp1252", NUMBA_DISABLE_JIT="1")
        assert ran.returncode == 0, ran.stderr.decode("cp1252")


def test_a_sweep_that_changes_folder_finds_its_files(angle, command):
    assert command("fit a.csv -m model=linear seed=0,1 hydra.job.chdir=true hydra.launcher.n_jobs=1").status == 0


def test_the_resume_hint_is_quoted_for_the_platforms_shell(monkeypatch):
    path = Path("my run")
    assert shell_word(path) == "'my run'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_word(path) == '"my run"'


def test_the_config_is_in_place_before_the_folder_counts_as_finished(angle, command, monkeypatch):
    order, replace = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda path, target: (order.append(Path(target).name), replace(path, target)))

    command("fit a.csv model=linear --out run")

    assert "config.yaml" in order and order[-1] == "result.json"
