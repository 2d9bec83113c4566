import os
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import eqdisc
from eqdisc import cli


@pytest.fixture(scope="session")
def shared():
    """The folder of measured data, scenarios and reference values, which is not part of the project."""
    if not os.environ.get("EQDISC_DATA"):
        pytest.skip("EQDISC_DATA does not name the folder of evaluation data")
    return Path(os.environ["EQDISC_DATA"])


class Ended(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a line such as "fit runs.csv" in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = cli.run(shlex.split(line, comments=True))
        except SystemExit as stop:  # after --help
            status = stop.code
        return Ended(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def decay():
    """Two noisy runs of x' = -x/2."""
    t, rng = np.linspace(0, 4, 25), np.random.default_rng(0)
    return eqdisc.Trajectories(t, [(a * np.exp(-t / 2) + rng.normal(0, 0.005, 25))[:, None] for a in (1, 3)], ["x"])


@pytest.fixture
def read(tmp_path):
    def reading(text, **options):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return eqdisc.read(tmp_path / "a.csv", **options)

    return reading
