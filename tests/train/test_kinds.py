"""What holds for every kind of model: it resumes, its saved runs open, and units, order and origin do not matter."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from lightning import Callback

import eqdisc
from eqdisc.train import trainer
from kinds import KINDS, behaviour, composed, fitted

SAVED = Path(__file__).parents[1] / "saved" / "format-2"


class Killer(Callback):
    """Stops a fit after every third step."""

    steps = 0

    def on_train_batch_start(self, *_):
        self.steps += 1
        if self.steps % 4 == 0 or self.steps == 2:
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", [name for name in KINDS if name != "network"])
def test_a_fit_that_is_killed_again_and_again_ends_as_one_that_is_not(name, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("eqdisc.fitting.page", lambda *_: "")
    (data, model), killer, result = KINDS[name](), Killer(), None
    while result is None:
        with suppress(KeyboardInterrupt):
            result = eqdisc.fit(data, model, out=tmp_path, callbacks=[killer])

    assert killer.steps > 2 and result.verdict == fitted(name).verdict
    assert result.source.parameters == pytest.approx(fitted(name).source.parameters, rel=1e-6)


@pytest.mark.parametrize("name", KINDS)
def test_a_saved_run_opens_and_simulates_as_it_did(name):
    result = eqdisc.load(SAVED / name)

    assert behaviour(result) == pytest.approx(
        np.loadtxt(SAVED / name / "simulated.txt", ndmin=2), rel=1e-4, abs=1e-6, nan_ok=True
    )
    assert repr(result).startswith("Verdict")


def changed(data, *, order=slice(None), pace=1.0, origin=0.0, unit=1.0):
    inputs = {name: list(data.column(name))[order] for name in data.input_names}
    return eqdisc.Trajectories(
        [pace * t + origin for t in data.t][order],
        [unit * x for x in data.x][order],
        data.names,
        inputs={name: runs for name, runs in inputs.items() if name not in data.doses},
        doses={name: inputs[name] for name in data.doses},
        censored={name: list(runs)[order] for name, runs in data.censored.items()},
        time_name=data.time_name,
    )


def assert_same_curves(result, name, order=slice(None), unit=1.0):
    """To a fifth of the noise, as an rms."""
    ours, usual = (np.split(r.predicted, np.cumsum([len(t) for t in r.data.t])[:-1]) for r in (result, fitted(name)))
    measured = result.samples.measured
    gaps = (np.vstack(ours) / unit - np.vstack(usual[order]))[:, measured] / fitted(name).noise[measured]
    assert len(result.source.parameters) == len(fitted(name).source.parameters) and np.sqrt(np.mean(gaps**2)) < 0.2


@pytest.mark.parametrize("name", ["measured", "limits", "subjects", "map", "hidden", "composed"])
def test_the_order_of_the_runs_does_not_matter(name):
    (data, model), order = KINDS[name](), slice(None, None, -1)

    assert_same_curves(eqdisc.fit(changed(data, order=order), model), name, order)


@pytest.mark.parametrize("name", ["measured", "delay", "switch", "doses", "process-noise", "map", "hidden", "composed"])
def test_units_and_the_origin_of_time_do_not_matter(name):
    (data, model), rng = KINDS[name](), np.random.default_rng(list(name.encode()))
    pace, unit = 10 ** rng.uniform(-3, 3, 2)

    result = eqdisc.fit(changed(data, pace=pace, origin=pace * rng.uniform(100, 2000), unit=unit), model)

    assert_same_curves(result, name, unit=unit)


def test_a_fit_that_runs_out_of_time_returns_its_best_equations_and_says_so():
    result = eqdisc.fit(composed()[0], max_time=1e-3)

    assert result.verdict != "supported" and result.findings[0].kind == "stopped"
    assert np.nanmax(result.noise / result.samples.scale) < 0.05 and len(result.source.free) > 2


def test_more_samples_than_fit_in_memory_are_refused_before_training():
    x = np.random.default_rng(0).normal(size=(16_000, 30))

    with pytest.raises(eqdisc.InputError, match="at 16,000 times, and for this model the limit is 8,"):
        eqdisc.fit(eqdisc.Trajectories(np.arange(len(x)), x), eqdisc.Linear())
