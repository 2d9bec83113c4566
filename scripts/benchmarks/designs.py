"""Experiments that need more than y = x + noise: each formula as its user would write it, and fresh draws by SciPy.

The tables and their true constants are those of `experiments/` in EQDISC_DATA.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import eqdisc
from eqdisc import Formula


def solved(rates: Callable[..., Any], x0: Any, t: Any) -> np.ndarray:
    """The states (dim, time) at times that may repeat."""
    times, rows = np.unique(t, return_inverse=True)
    return solve_ivp(rates, times[[0, -1]], np.ravel(x0), "LSODA", times, rtol=1e-9, atol=1e-11).y[:, rows]


def delayed(rate: Callable[[float, float], float], x0: float, lag: float, t: np.ndarray) -> np.ndarray:
    """x' = rate(x, x(t - lag)) from a constant past, by the method of steps."""
    pieces, x = [lambda _: np.array([x0])], [x0]
    for begins in np.arange(0, t[-1] + lag, lag):
        past = pieces[-1]
        piece = solve_ivp(
            lambda s, y, past=past: rate(y, past(s - lag)),
            (begins, begins + lag),
            x,
            dense_output=True,
            rtol=1e-9,
            atol=1e-11,
        )
        pieces.append(piece.sol)
        x = piece.y[:, -1]
    return np.array([pieces[1 + int(s // lag)](s)[0] for s in t])


def culture(run, t, x0, rng, r, cap, kill, clear):
    drug = run.drug.iloc[0]
    x = solved(
        lambda _, x: [r * x[0] * (1 - x[0] / cap) - kill * drug * x[0], kill * drug * x[0] - clear * x[1]], [x0, 0], t
    )
    return x.sum(axis=0) + rng.normal(0, 0.06, len(t))


def sick_notes(run, t, x0, rng, beta, gamma):
    well = solved(lambda _, x: [-beta * x[0] * x[1] / 900, (beta * x[0] / 900 - gamma) * x[1]], [896, 4], np.r_[0, t])[
        0
    ]
    return rng.poisson(-np.diff(well))


def residue(run, t, x0, rng, k):
    return ["<1.5" if y < 1.5 else f"{y:.3f}" for y in run.applied * np.exp(-k * t) + rng.normal(0, 0.6, len(t))]


def crowding(run, t, x0, rng, r, cap, lag):
    return delayed(lambda x, past: r * x * (1 - past / cap), x0, lag, t) + rng.normal(0, 1, len(t))


def lid(run, t, x0, rng, k1, k2, room, t_switch):
    return room + (x0 - room) * np.exp(-k1 * t - (k2 - k1) * (t - t_switch).clip(0)) + rng.normal(0, 0.3, len(t))


def pipe(run, t, x0, rng, gain, tau, lag):
    valve = run.valve.to_numpy()
    steps = -np.expm1(-(t[:, None] - t[1:] - lag).clip(0) / tau) @ np.diff(valve)
    return gain * (valve[0] + steps) + (x0 - gain * valve[0]) * np.exp(-t / tau) + rng.normal(0, 0.12, len(t))


def volunteers(run, t, x0, rng, ke, bind, spread):
    own, given = ke * np.exp(spread * rng.standard_normal()), run.given.iloc[0]
    return own * given / ((own + bind * given) * np.exp(own * t) - bind * given) + rng.normal(0, 0.25, len(t))


def tablets(run, t, x0, rng, ka, ke, vol):
    since = (t[:, None] - t).clip(0)
    plasma = ka / (ka - ke) / vol * (np.exp(-ke * since) - np.exp(-ka * since)) @ run.dose.to_numpy()
    return plasma + rng.normal(0, 0.12, len(t))


def bakes(run, t, x0, rng, pre, energy, n):
    rate = pre * np.exp(-energy / (8.314 * run.kelvin.iloc[0]))
    return (1 + (n - 1) * rate * t) ** (1 / (1 - n)) + rng.normal(0, 0.0015, len(t)) * (t > 0)


def plates(run, t, x0, rng, r, cap):
    return cap / (1 + (cap / x0 - 1) * np.exp(-r * t)) + rng.normal(0, 0.25, len(t))


def exposures(run, t, x0, rng, k1, k2):
    return k1 * x0 / ((k1 + k2 * x0) * np.exp(k1 * t) - k2 * x0) + rng.normal(0, run.glow_sd)


def wandering(run, t, x0, rng, pull, usual, kick):
    x = [x0]
    for kept in np.exp(-pull * np.diff(t)):
        x.append(usual + kept * (x[-1] - usual) + kick * np.sqrt((1 - kept**2) / (2 * pull)) * rng.standard_normal())
    return x + rng.normal(0, 0.15, len(t))


def spawners(run, t, x0, rng, fert, crowd):
    x = [x0]
    for _ in t[1:]:
        x.append(fert * x[-1] * np.exp(-crowd * x[-1]))
    return x + rng.normal(0, 0.08, len(t))


class Design(NamedTuple):
    """The measured `column`, the formula, a `draw` of one run's readings, and the options of `read`."""

    column: str
    formula: Formula
    draw: Callable[..., Any]
    reading: dict[str, Any] | None = None

    def fit(self, table: pd.DataFrame) -> eqdisc.Result:
        return eqdisc.fit(eqdisc.read(table, **self.reading or {}), self.formula, progress=False)

    def drawn(self, table: pd.DataFrame, starts: list[float], truth: dict[str, float], seed: int) -> pd.DataFrame:
        """The table with fresh readings."""
        rng, label = np.random.default_rng(seed), next((name for name in ("run", "subject") if name in table), None)
        runs = [run for _, run in table.groupby(label, sort=False)] if label else [table]
        values = [
            self.draw(run, run.time.to_numpy(float), x0, rng, **truth) for run, x0 in zip(runs, starts, strict=True)
        ]
        return table.assign(**{self.column: pd.Series(np.concatenate(values)).where(table[self.column].notna())})


DESIGNS = {
    "cloudy_culture": Design(
        "total",
        Formula(
            {"live": "r*live*(1 - live/cap) - kill*drug*live", "dead": "kill*drug*live - clear*dead"},
            measured={"total": "live + dead"},
            start={"dead": 0},
        ),
        culture,
    ),
    "daily_sick_notes": Design(
        "new_cases",
        Formula(
            {"well": "-beta*well*ill/900", "ill": "beta*well*ill/900 - gamma*ill"},
            measured={"new_cases": "change(900 - well)"},
            start={"well": 896, "ill": 4},
            begins=0,
        ),
        sick_notes,
        {"counts": ["new_cases"]},
    ),
    "faint_residue": Design("residue", Formula({"residue": "-k*residue"}, start={"residue": "applied"}), residue),
    "late_crowding": Design("fleas", Formula({"fleas": "r*fleas*(1 - fleas(t - lag)/cap)"}), crowding),
    "lid_comes_off": Design("temp", Formula({"temp": "-(k1 + (k2 - k1)*step(t - t_switch))*(temp - room)"}), lid),
    "long_pipe": Design(
        "temp", Formula({"temp": "(gain*valve(t - lag) - temp)/tau"}), pipe, {"inputs": ["valve"], "between": "hold"}
    ),
    "sparse_volunteers": Design(
        "level", Formula({"level": "-ke*level - bind*level^2"}, start={"level": "given"}, varies=["ke"]), volunteers
    ),
    "tablet_course": Design(
        "plasma",
        Formula(
            {"gut": "-ka*gut", "plasma": "ka*gut/vol - ke*plasma"}, jumps={"gut": "dose"}, start={"gut": 0, "plasma": 0}
        ),
        tablets,
        {"doses": ["dose"]},
    ),
    "ten_minute_bakes": Design(
        "left", Formula({"left": "-pre*exp(-energy/(8.314*kelvin))*left^n"}, start={"left": 1}), bakes
    ),
    "triplicate_plates": Design("yeast", Formula({"yeast": "r*yeast*(1 - yeast/cap)"}), plates),
    "uneven_exposures": Design("glow", Formula({"glow": "-k1*glow - k2*glow^2"}), exposures),
    "wandering_level": Design("level", Formula({"level": "pull*(usual - level)"}, process_noise=True), wandering),
    "yearly_spawners": Design("stock", Formula({"stock": "fert*stock*exp(-crowd*stock)"}, discrete=True), spawners),
}


def load(name: str) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """A case's data, its truth from a new start, and its description."""
    folder = Path(os.environ["EQDISC_DATA"]) / "experiments" / name
    return (
        pd.read_csv(folder / "data.csv"),
        pd.read_csv(folder / "truth.csv"),
        json.loads((folder / "case.json").read_text()),
    )


def constants(result: eqdisc.Result) -> pd.DataFrame:
    """By the names that the cases give them."""
    return result.constants.set_index("name").rename({"spread of ke": "spread", "process noise": "kick"})


def shares_of_tolerance(result: eqdisc.Result, truth: pd.DataFrame, case: dict[str, Any]) -> tuple[float, float]:
    """The worst error of a constant, and the error of the forecast, each as a share of what the case allows."""
    values, expect = constants(result).value, case["expect"]
    worst = max(abs(values[k] / true - 1) / expect["constants_rel_tol"][k] for k, true in case["constants"].items())
    (column,), early = expect["forecast"]["columns"], int(truth.time[0] > 0)
    inputs = {name: truth[name] for name in result.source.signature.inputs}
    run = result.simulate(expect["forecast"]["start"], np.r_[[0] * early, truth.time], inputs)
    gaps = run.x[early:, run.names.index(column)] - truth[column]
    return worst, float(np.sqrt(np.mean(gaps**2)) / truth[column].std(ddof=0) / expect["forecast"]["nrmse_tol"])
