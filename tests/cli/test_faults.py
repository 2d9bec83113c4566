"""Signals, full disks and rival runs leave nothing that looks finished, and an interrupted run resumes."""

import errno
import itertools
import logging
import os
import random
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
import torch
from lightning import Callback

import eqdisc
from eqdisc.train import trainer

SPARSE = {"model": eqdisc.Sindy(degree=2, functions=[])}
FINISHED = {"result.json", "report.html", "weights.npz"}


@pytest.fixture(autouse=True)
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)


class Steps(Callback):
    """Counts the steps taken, and calls `action` before the one numbered `at`."""

    def __init__(self, at=None, action=lambda: signal.raise_signal(signal.SIGINT)):
        self.at, self.action, self.count = at, action, 0

    def on_train_batch_start(self, *_):
        if self.count == self.at:
            self.action()
        self.count += 1


def interrupt(data, folder, at=2, **options):
    with pytest.raises(KeyboardInterrupt):
        eqdisc.fit(data, out=folder, callbacks=[Steps(at)], **options)


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def same(a, b):
    return np.array_equal(a.source.parameters, b.source.parameters) and (a.equations, a.findings) == (
        b.equations,
        b.findings,
    )


@pytest.mark.parametrize(
    "options",
    [
        SPARSE,
        {"model": eqdisc.Formula({"x": "-k*x + h", "h": "-2*h"}, start={"h": 0})},
        {"model": eqdisc.ReluMLP(width=4)},
        {"model": eqdisc.Linear(), "training": eqdisc.Adam(steps=6)},
    ],
    ids=["sindy", "formula", "network", "adam"],
)
def test_a_run_interrupted_after_every_step_ends_with_the_same_result(decay, tmp_path, options):
    whole, last = Steps(), Steps()
    expected = eqdisc.fit(decay, callbacks=[whole], **options)

    for _ in range(whole.count - 1):
        interrupt(decay, tmp_path, at=1, **options)
        assert not names(tmp_path) & FINISHED
    resumed = eqdisc.fit(decay, out=tmp_path, callbacks=[last], **options)

    assert last.count == 1 and same(resumed, expected) and same(eqdisc.load(tmp_path), expected)
    assert "checkpoint.ckpt" not in names(tmp_path)


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(decay, tmp_path):
    interrupt(decay, tmp_path, **SPARSE)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    other = eqdisc.Trajectories(decay.t, [x + 1e-9 for x in decay.x], decay.names)

    with pytest.raises(eqdisc.InputError, match="other data"):
        eqdisc.fit(other, out=tmp_path, **SPARSE)
    for options in ({"seed": 1, **SPARSE}, {"model": eqdisc.Sindy(degree=3, functions=[])}):
        with pytest.raises(eqdisc.InputError, match="other settings"):
            eqdisc.fit(decay, out=tmp_path, **options)
    with pytest.raises(eqdisc.InputError, match=r"not a finished run.*resume"):
        eqdisc.load(tmp_path)

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_damaged_checkpoint_is_named(decay, tmp_path):
    interrupt(decay, tmp_path, **SPARSE)
    path = tmp_path / "checkpoint.ckpt"
    path.write_bytes(path.read_bytes()[:-200])

    with pytest.raises(eqdisc.InputError, match=r"checkpoint\.ckpt is damaged"):
        eqdisc.fit(decay, out=tmp_path, **SPARSE)


def test_a_folder_that_another_run_is_writing_is_refused(decay, tmp_path):
    refusals = []

    def rival():
        with pytest.raises(eqdisc.InputError, match="Another run is writing") as refusal:
            eqdisc.fit(decay, eqdisc.Linear(), out=tmp_path)
        refusals.append(refusal)

    result = eqdisc.fit(decay, out=tmp_path, callbacks=[Steps(1, rival)], **SPARSE)

    assert refusals and same(eqdisc.load(tmp_path), result)


def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(decay, tmp_path, monkeypatch):
    writes, room, fsync = itertools.count(), 0, os.fsync

    def filling(descriptor):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    steps = Steps()
    expected = eqdisc.fit(decay, callbacks=[steps], **SPARSE)
    monkeypatch.setattr(os, "fsync", filling)
    # No room for the first checkpoint, for a later one, and for each of the last files in turn.
    for room in (0, 1, steps.count - 1, 1, 2, 3):  # noqa: B007
        writes = itertools.count()
        with pytest.raises(eqdisc.InputError, match="No space left"):
            eqdisc.fit(decay, out=tmp_path, **SPARSE)
        assert {name for name in names(tmp_path) if not name.startswith("events")} <= {"checkpoint.ckpt"}

    monkeypatch.undo()
    assert same(eqdisc.fit(decay, out=tmp_path, **SPARSE), expected)


# The command, in a process that suffers `fault` before its third step.
FAULTY = """
import os, resource, signal
import eqdisc
from eqdisc.cli import main
from eqdisc.train import trainer

def fault(self, batch, index):
    if index == 2:
        {fault}

trainer.CHECKPOINT_SECONDS, eqdisc.FieldModule.on_train_batch_start = 0, fault
main()
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.kill(os.getpid(), signal.SIGINT)", "Interrupted. To resume, repeat the command with --out outputs/"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "Interrupted. To resume, repeat the command with --out outputs/"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Trajectories("),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))", "File too large"),
    ],
    ids=["ctrl-c", "sigterm", "sigkill", "no-room"],
)
def test_a_command_that_is_stopped_fails_and_then_resumes(command, fault, message):
    line = "train model=sindy model.degree=2 model.functions=[] system=linear starts.steps=1"

    ran = subprocess.run(
        [sys.executable, "-c", FAULTY.format(fault=fault), *line.split()], capture_output=True, text=True, timeout=600
    )

    (folder,) = Path("outputs").iterdir()
    assert ran.returncode != 0 and message in ran.stderr.splitlines()[-1] and "Traceback" not in ran.stderr
    assert "checkpoint.ckpt" in names(folder) and not names(folder) & FINISHED
    assert command(f"{line} --out {folder}").status == command(f"{line} --out whole").status == 0
    assert same(eqdisc.load(folder), eqdisc.load("whole"))


def test_sigterm_ends_a_python_call_with_a_failing_status(decay, tmp_path):
    with pytest.raises(SystemExit) as stop:
        eqdisc.fit(decay, out=tmp_path, callbacks=[Steps(1, lambda: signal.raise_signal(signal.SIGTERM))], **SPARSE)

    assert stop.value.code == 143 and not names(tmp_path) & FINISHED


def global_state():
    return {
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)],
        "random": (random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()),  # noqa: NPY002
        "torch": (torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()),
        "blas": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "errors": (np.geterr(), list(warnings.filters)),
        "logs": [logging.getLogger(name).level for name in ("", "lightning.pytorch", "lightning.fabric")],
        "environment": dict(os.environ),
        "threads": threading.active_count(),
    }


def test_a_fit_without_a_folder_says_writes_and_sets_nothing(decay, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    eqdisc.fit(decay, **SPARSE)  # what it imports may set what it likes
    with threadpoolctl.threadpool_limits(2):
        before = global_state()

        eqdisc.fit(decay, **SPARSE)
        interrupt(decay, None, **SPARSE)

        assert global_state() == before
    assert not names(tmp_path) and capfd.readouterr() == ("", "")


def test_one_fit_inside_a_slurm_allocation_is_not_taken_for_a_distributed_one(decay, monkeypatch):
    for name, value in {"SLURM_NTASKS": "8", "SLURM_JOB_NAME": "analysis", "SLURM_PROCID": "3"}.items():
        monkeypatch.setenv(name, value)

    assert eqdisc.fit(decay, **SPARSE).constants["value"].item() == pytest.approx(-0.5, rel=0.01)
