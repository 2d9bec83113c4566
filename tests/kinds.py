"""Small data and a model of each kind, for the tests that every kind must pass."""

from functools import cache

import numpy as np
from scipy.signal import lsim

import eqdisc
from designs import DESIGNS
from eqdisc.models.reactions import ReactionModel
from laboratory import table
from systems import observed


def written(name):
    return lambda: (eqdisc.read(table(name), **DESIGNS[name].reading or {}), DESIGNS[name].formula)


def hidden():
    t, rng = np.arange(120.0), np.random.default_rng(0)
    u = [np.repeat(np.r_[0, rng.uniform(0, 1, 5)], 20) for _ in range(2)]
    y = [2 + lsim(([1], [9, 1.5, 1]), one, t, interp=False)[1] + rng.normal(0, 0.01, 120) for one in u]
    return eqdisc.Trajectories(t, np.array(y)[..., None], ["y"], inputs={"u": u}), None


def composed():
    flux = "2*s/(0.8 + s + 1.5*p)"
    starts = [[6, 0], [2, 3], [4, 1], [0.8, 0.1]]
    return observed({"s": f"-{flux}", "p": f"{flux} - 0.1*p"}, starts, np.linspace(0, 12, 130), 0.005), None


def reactions():
    t = np.arange(12.0)
    y = 3 * np.exp(-0.3 * (t % (np.log(3) / 0.3))) + np.random.default_rng(0).normal(0, 0.02, 12)
    model = ReactionModel(
        {"a": "-k*a"},
        measured={"y": "a"},
        noise={"y": "sd"},
        start={"a": "3"},
        events={"1 - a": {"a": "3"}},
        bounds={"k": (0.2, 0.4), "sd": (1e-3, 1)},
    )
    return eqdisc.Trajectories(t, y, ["y"], between="hold"), model


def network():
    return observed({"x": "-x/2"}, [[1], [3]], np.linspace(0, 4, 15)), eqdisc.ReluMLP(width=3, depth=2)


KINDS = {
    "measured": written("cloudy_culture"),
    "counts": written("daily_sick_notes"),
    "limits": written("faint_residue"),
    "delay": written("long_pipe"),
    "switch": written("lid_comes_off"),
    "subjects": written("sparse_volunteers"),
    "doses": written("tablet_course"),
    "process-noise": written("wandering_level"),
    "map": written("yearly_spawners"),
    "hidden": hidden,
    "composed": composed,
    "reactions": reactions,
    "network": network,
}


@cache
def fitted(name):
    return eqdisc.fit(*KINDS[name]())


def behaviour(result):
    """A simulation of the start of the first run."""
    data = result.data
    inputs = {name: data.column(name)[0][:12] for name in result.source.signature.inputs}
    return result.simulate(result.fitted[0][0], data.t[0][:12], inputs).x
