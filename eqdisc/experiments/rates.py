"""The true error of a fit against the number of starts, the time step and the noise, beside the predicted rates."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eqdisc.data.starts import grid
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.experiments.canvas import canvas
from eqdisc.fields.base import Model
from eqdisc.models.linear import Linear
from eqdisc.models.network import ReluMLP
from eqdisc.options import check_whole
from eqdisc.solve.systems import NOISE_KINDS
from eqdisc.theory import RATES, Equation, linear_equation
lazy from eqdisc.fitting import fit

_HALF_WIDTH, _HORIZON = 2.0, 1.0


class _Design(NamedTuple):
    """A grid of (2·`grid_steps` + 1)² starts, each sampled `intervals` + 1 times with noise of norm at most `noise`."""

    grid_steps: int = 2
    intervals: int = 8
    noise: float = 0.01


_SWEEPS = {
    "starts": [_Design(grid_steps=n) for n in (1, 2, 4, 8)],
    "step": [_Design(intervals=n) for n in (2, 4, 8, 16, 32)],
    "noise": [_Design(noise=size) for size in (1e-3, 3e-3, 1e-2, 3e-2, 1e-1)],
}
_CASES: dict[str, tuple[Equation, Model, str]] = {
    "linear": (linear_equation([[[-0.1, 1.0], [-1.0, -0.1]]]), Linear(), "Lemma 5.5"),
    "lipschitz": (Equation(lambda z: np.stack([z[..., 1], -np.sin(z[..., 0])], axis=-1), d=2), ReluMLP(), "Lemma 5.4"),
}


def rates(out: Path, *, seed: int = 0, repeats: int = 1) -> dict[str, float]:
    """A spiral fitted by `Linear`, and the pendulum by `ReluMLP`. Returns measured and predicted log-log slopes.

    The lemmas predict how the worst case falls while one quantity alone limits it. Their lines pass through the
    poorest design of each sweep. Each error is the geometric mean over `repeats` draws of the noise.
    """
    check_whole("repeats", repeats, 1, 100)
    found, up = {}, "largest field error on the square"

    @cache
    def error(case: str, design: _Design) -> float:
        return float(np.exp(np.mean([np.log(_error(case, design, seed + k)) for k in range(repeats)])))

    panels = ("number of starts", up), ("time step", up), ("noise bound", up)
    with canvas(out, "rates", "True error and predicted rates", *panels) as row:
        for axes, (quantity, designs) in zip(row, _SWEEPS.items(), strict=True):
            steps, intervals, noise = np.transpose(designs)
            x = {"starts": (2 * steps + 1) ** 2, "step": _HORIZON / intervals, "noise": noise}[quantity]
            for colour, (case, (_, model, lemma)) in enumerate(_CASES.items()):
                errors, slope = np.array([error(case, design) for design in designs]), _predicted(lemma, quantity)
                poorest = x.argmin() if quantity == "starts" else x.argmax()
                axes.loglog(x, errors, "o-", color=f"C{colour}", label=f"{case}, by {type(model).__name__}")
                line = errors[poorest] * (x / x[poorest]) ** slope
                axes.loglog(x, line, "--", color=f"C{colour}", label=f"{lemma}: slope {slope:g}")
                found[f"{case}_{quantity}_slope"] = float(np.polyfit(np.log(x), np.log(errors), 1)[0])
                found[f"{case}_{quantity}_predicted"] = slope
            axes.set_xticks(x, [f"{value:.3g}" for value in x])
            axes.set_xticks([], minor=True)
    return found


def _predicted(lemma: str, quantity: str) -> float:
    """If a quantity must shrink as ε^r, the error ε goes as its power 1/r. In the plane, starts go as 1/gap²."""
    if quantity != "starts":
        return 1 / RATES[lemma][quantity]
    return -1 / (2 * RATES[lemma]["gap"]) if RATES[lemma]["gap"] else 0.0


def _error(case: str, design: _Design, seed: int) -> float:
    truth, model, _ = _CASES[case]
    t: Array = np.linspace(0, _HORIZON, design.intervals + 1)
    x = truth.simulate(grid(2, design.grid_steps, half_width=_HALF_WIDTH), t)
    x = NOISE_KINDS["bounded"](x, design.noise, np.random.default_rng(seed))
    field, points = fit(Trajectories(t, x), model, seed=seed).source, grid(2, 20, half_width=_HALF_WIDTH)
    return float(np.linalg.norm(field.rates(field.signature.points(points)) - truth.f(points), axis=1).max())
