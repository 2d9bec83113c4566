"""Every config builds, and says what the Python classes say."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.utils import get_class
from omegaconf import OmegaConf
from scipy.integrate import solve_ivp

import eqdisc
from eqdisc.cli import app, build


def settings(*overrides, config="train"):
    with initialize_config_dir(str(app.CONF), version_base="1.3"):
        composed = OmegaConf.to_container(compose(config, list(overrides)), resolve=True)
    del composed["out"]
    return composed


def test_every_public_name_can_be_imported():
    assert all(getattr(eqdisc, name).__name__.endswith(name) for name in eqdisc.__all__)


@pytest.mark.parametrize(
    ("group", "name"), [(g, name) for g in ("model", "training") for name in app.choices(g) if name != "module"]
)
def test_a_config_has_the_options_and_defaults_of_its_class(group, name):
    config = yaml.safe_load((app.CONF / group / f"{name}.yaml").read_text())
    kind, required = get_class(config.pop("_target_")), {"equations": {"x": "-x"}} if name == "formula" else {}

    built = build.method(settings(f"{group}={name}", *["+model.equations.x=-x"] * bool(required)))[group]

    assert set(settings(f"{group}={name}")[group]) - {"_target_"} == {option.name for option in fields(kind)}
    assert built == kind(**required)


def test_the_data_config_has_every_option_of_read():
    assert set(settings(config="fit")["data"]) - {"files"} == set(inspect.signature(eqdisc.read).parameters) - {
        "source"
    }


SYSTEMS = {
    "duffing": lambda x: [x[1], x[0] - x[0] ** 3 - 0.2 * x[1]],
    "holder": lambda x: 1 - np.sqrt(np.abs(x)),
    "linear": lambda x: np.array([[-0.5, 2], [-2, -0.5]]) @ x,
    "lorenz": lambda x: [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]],
    "lorenz96": lambda x: (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8,
    "lotka_volterra": lambda x: [x[0] * (1.5 - x[1]), x[1] * (x[0] - 1)],
    "pendulum": lambda x: [x[1], -np.sin(x[0])],
    "polynomial": lambda x: x**3 - x,
    "van_der_pol": lambda x: [x[1], (1 - x[0] ** 2) * x[1] - x[0]],
}


@pytest.mark.parametrize("name", app.choices("system"))
def test_a_system_follows_its_textbook_equations(name):
    data = build.observations(settings(f"system={name}", "noise.level=0"))["data"]

    t, x = data.t[0], data.x[3]
    expected = solve_ivp(lambda _, x: SYSTEMS[name](x), t[[0, -1]], x[0], t_eval=t, rtol=1e-10, atol=1e-12).y.T
    assert x == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        (["starts=grid"], 17**2),
        (["starts=polar"], 1 + 8 * 16),
        (["starts=sobol", "starts.count=20"], 20),
        (["system=lorenz", "starts=grid", "starts.steps=1"], 3**3),
    ],
)
def test_starts_come_with_a_finer_copy_as_their_region(overrides, count):
    known = build.observations(settings(*overrides, "noise.level=0"))

    starts, region = np.array([x[0] for x in known["data"].x]), known["region"]
    assert len(starts) == count and len(region) > 3 * count
    assert np.linalg.norm(starts[:, None] - region, axis=2).min(axis=1).max() < 1e-12


def test_starts_too_many_for_a_finer_copy_are_still_used(monkeypatch):
    monkeypatch.setattr("eqdisc.data.starts.MAX_STARTS", 300)

    known = build.observations(settings())

    assert len(known["data"]) == 17**2 and known["region"] is None


def test_given_starts_are_used_as_they_are():
    known = build.observations(settings("starts=points", "starts.values=[[1,0],[0,2]]", "noise.level=0"))

    assert [x[0].tolist() for x in known["data"].x] == [[1, 0], [0, 2]] and known["region"] is None


@pytest.mark.parametrize("overrides", [[], ["noise=quantised"], ["noise=gaussian"]])
def test_a_noise_bound_is_stated_only_where_it_holds(overrides):
    clean, known = (build.observations(settings(*overrides, f"noise.level={level}")) for level in (0, 0.1))

    largest = np.linalg.norm(np.array(known["data"].x) - np.array(clean["data"].x), axis=2).max()
    assert largest > 0.09
    assert known.get("noise_bound") == (0.1 if largest <= 0.1 else None)
    assert ("noise_bound" in known) == (overrides != ["noise=gaussian"])


def test_states_of_a_system_can_go_unmeasured():
    known = build.observations(settings("data.states=[angle]"))

    assert known["data"].names == ("angle",) and "truth" not in known


@pytest.mark.parametrize(
    ("name", "launcher"), [("parallel", "JoblibLauncher"), ("local", "LocalLauncher"), ("slurm", "SlurmLauncher")]
)
def test_a_launcher_config_selects_its_plugin(command, name, launcher):
    shown = yaml.safe_load(command(f"train hydra/launcher={name} --cfg hydra").out)

    assert get_class(shown["hydra"]["launcher"]["_target_"]).__name__ == launcher
