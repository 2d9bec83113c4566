"""Saving and loading change nothing, and a saved run is only ever data."""

import hashlib
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import sympy

import eqdisc

T = np.linspace(0, 3, 31)
MODELS = {
    "sindy": lambda: eqdisc.Sindy(degree=2),
    "linear": lambda: eqdisc.Linear(constant=True),
    "formula": lambda: eqdisc.Formula({"é (mg)": "-k*`é (mg)` + u + h", "h": "-h"}, start={"h": 0}, by_run=["k"]),
    "relu_mlp": lambda: eqdisc.ReluMLP(width=4),
}


@pytest.fixture(scope="module")
def awkward():
    """x' = u − x, with unequal runs, a gap, and names that need quoting."""
    rng, times = np.random.default_rng(0), [T, T[:20] + 5]
    x = [
        u + (x0 - u) * np.exp(t[0] - t) + rng.normal(0, 0.003, len(t))
        for t, x0, u in zip(times, (2, -1), (0, 1), strict=True)
    ]
    x[0][7] = np.nan
    return eqdisc.Trajectories(
        times, x, ["é (mg)"], inputs={"u": [0, 1]}, between="linear", labels=["a", "=b"], time_name="Zeit",
        time_unit="h", notes=["From " + os.fsdecode(b"caf\xe9.csv")],
    )  # fmt: skip


@pytest.fixture(scope="module")
def original(decay, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    eqdisc.fit(decay, eqdisc.Sindy(degree=2, functions=[])).save(folder)
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "run"))


@pytest.mark.parametrize("name", MODELS)
def test_saving_and_loading_changes_nothing(awkward, tmp_path, name):
    before = eqdisc.fit(awkward, MODELS[name]())

    before.save(tmp_path / "first")
    after = eqdisc.load(tmp_path / "first")
    after.save(tmp_path / "second")

    assert (tmp_path / "first/result.json").read_bytes() == (tmp_path / "second/result.json").read_bytes()
    for attribute in ("equations", "verdict", "findings", "settings", "states", "library"):
        assert getattr(after, attribute) == getattr(before, attribute)
    assert after.constants.equals(before.constants)
    np.testing.assert_equal(asdict(after.budget), asdict(before.budget))
    np.testing.assert_equal(vars(after.data), vars(before.data))
    runs = [result.simulate([1] * len(result.states), T, {"u": 0.5}, run="=b") for result in (before, after)]
    np.testing.assert_array_equal(*([run.x, *run.band] for run in runs))


def test_the_summary_is_strict_json_that_a_person_can_read(saved):
    summary = json.loads((saved / "result.json").read_text(), parse_constant=pytest.fail)

    assert summary["format"] == 1 and summary["verdict"] == "supported" and "E_total" in summary["budget"]
    assert float(summary["equations"]["x"].removesuffix("*x")) == pytest.approx(-0.5, rel=0.01)


def test_no_result_is_saved_over_another(saved, decay):
    before = {path: path.read_bytes() for path in saved.iterdir()}

    for attempt in (lambda: eqdisc.load(saved).save(saved), lambda: eqdisc.fit(decay, out=saved)):
        with pytest.raises(eqdisc.InputError, match="already holds a result"):
            attempt()

    assert {path: path.read_bytes() for path in saved.iterdir()} == before


@pytest.mark.parametrize("name", ["result.json", "weights.npz"])
@pytest.mark.parametrize("kept", [None, 0, 0.5, 0.999])
def test_a_file_that_is_missing_or_cut_short_is_named(saved, name, kept):
    content = (saved / name).read_bytes()
    (saved / name).unlink()
    if kept is not None:
        (saved / name).write_bytes(content[: int(kept * len(content))])

    with pytest.raises(eqdisc.InputError) as refusal:
        eqdisc.load(saved)

    assert str(saved / name) in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verdict": "poor_fit"}, "result.json was edited"),
        ({"equations": {"x": "-x"}}, "result.json was edited"),
        ({"format": 99}, "result.json has format 99, newer than"),
        ({"format": "one"}, "result.json .* not an eqdisc result"),
        ({"checksums": None}, "result.json .* not an eqdisc result"),
    ],
)
def test_an_edited_or_newer_summary_is_refused(saved, change, message):
    path = saved / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))

    with pytest.raises(eqdisc.InputError, match=message):
        eqdisc.load(saved)


def reseal(folder, change):
    """Edit the summary, and give it the checksums of what the folder now holds."""
    summary = json.loads((folder / "result.json").read_text())
    del summary["checksums"]
    change(summary)
    contents = {
        "result.json": json.dumps(summary, sort_keys=True).encode(),
        "weights.npz": (folder / "weights.npz").read_bytes(),
    }
    summary["checksums"] = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    (folder / "result.json").write_text(json.dumps(summary))


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("place", ["formula", "kind", "array"])
def test_loading_runs_nothing_even_when_the_checksums_fit(saved, place):
    made = saved / "made"
    reseal(saved, lambda summary: summary.update(verdict="poor_fit"))
    assert eqdisc.load(saved).verdict == "poor_fit"  # so the refusal below is not the checksums'

    if place == "array":
        arrays = dict(np.load(saved / "weights.npz")) | {"parameters": np.array([Toucher(made)])}
        np.savez(saved / "weights.npz", **arrays)
    changes = {
        "formula": lambda summary: summary.update(library=[f"open({str(made)!r}, 'w')"]),
        "kind": lambda summary: summary["field"].update(kind="pathlib.Path"),
        "array": lambda summary: None,
    }
    reseal(saved, changes[place])

    with pytest.raises(eqdisc.InputError, match=r"result\.json"):
        eqdisc.load(saved)
    assert not made.exists()


def test_a_formula_of_sympy_expressions_is_saved_as_text(decay, tmp_path):
    eqdisc.fit(decay, eqdisc.Formula({"x": -sympy.Symbol("k") * sympy.Symbol("x")}), out=tmp_path)

    assert eqdisc.load(tmp_path).settings["model"]["equations"] == {"x": "-k*x"}


@pytest.mark.parametrize("name", MODELS)
def test_the_runs_that_format_1_saved_still_open_and_simulate(name):
    """They are fits of x' = −x/2, made by scripts/save_fixtures.py."""
    result = eqdisc.load(Path(__file__).parents[1] / "saved" / "format-1" / name)

    assert result.simulate([2], T).x[:, 0] == pytest.approx(2 * np.exp(-T / 2), abs=0.01)
    assert repr(result).startswith("Verdict")
