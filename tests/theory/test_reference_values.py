"""Every case of the reference values, which were computed in 40-digit arithmetic, through the public functions."""

import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from eqdisc import theory
from eqdisc.data.starts import polar
from eqdisc.data.trajectories import Trajectories
from eqdisc.distance.exact import hausdorff, one_sided
from eqdisc.errors import InputError
from eqdisc.experiments.examples import blow_up, fast_oscillation, oscillator
from eqdisc.expressions.parser import parse

FORMULAS = {}


def formula(function):
    FORMULAS[function.__name__.removeprefix("_")] = function
    return function


def flows(f, g, starts, t):
    return hausdorff(*(e.simulate(starts, t, tolerance=1e-13) for e in (f, g)), order=f.m)


def named(terms):
    return {**terms._asdict(), "E_total": terms.E_total}


def steps_of(t, Y, L, eta):
    return theory.Steps.of(Trajectories(t, np.array(Y)), noise_bound=eta, lipschitz=L)


@formula
def _hausdorff(U, V, m=1):
    return {
        "sv_U_to_V": one_sided(U, V, order=m),
        "sv_V_to_U": one_sided(V, U, order=m),
        "hd": hausdorff(U, V, order=m),
        "paired": max(hausdorff([u], [v], order=m) for u, v in zip(U, V, strict=False)),
    }


@formula
def _hausdorff_order_m(blocks, blocks_model, starts, T, N_t):
    equations = map(theory.linear_equation, (blocks, blocks_model))
    return {"companion": theory.companion(blocks), "hd": flows(*equations, starts, np.linspace(0, T, N_t + 1))}


@formula
def _hausdorff_linear(A, A_model, **design):
    return {**_hausdorff_order_m([A], [A_model], **design), "Delta": np.linalg.norm(np.subtract(A, A_model), 2)}


@formula
def _figure_grid(A, A_model):
    starts = polar()
    found = _hausdorff_linear(A, A_model, starts=starts, T=0.1, N_t=20)
    return {**found, "distinct_starts": len(np.unique(starts, axis=0)), "F1": theory.frame_bound(starts)}


@formula
def _example_4_1(eps, start, t):
    gap = np.abs(oscillator(eps).coefficients - oscillator(2 * eps).coefficients).max()
    return {"x": fast_oscillation(eps, [start], [t]).item(), "coefficient_gap": gap}


@formula
def _example_4_2(x0, t):
    return dict(zip(("x", "blow_up_time"), blow_up(x0, t), strict=True))


@formula
def _linear_ball(K, T, D):
    c, C = theory.linear_ball(K=K, T=T, D=D)
    return {"kappa": theory.kappa(K=K, T=T), "kappa_plus": theory.kappa(K=K, T=T, sharp=True), "c": c, "C": C}


@formula
def _linear_frame(starts, **constants):
    return {"F1": theory.frame_bound(starts), "lower_constant": theory.linear_frame(starts, **constants).lower}


@formula
def _linear_witness(starts, K):
    return {"K_times_P": theory.linear_witness(starts, K=K)}


@formula
def _linear_order_m(m, K, **constants):
    c, C = theory.linear_order_m(m=m, K=K, **constants)
    return {"K_hat": theory.companion_norm(m=m, K=K), "c": c, "C": C}


@formula
def _lipschitz_constants(**constants):
    printed = theory.lipschitz_bounds(**constants, printed=True)
    return {**asdict(theory.lipschitz_bounds(**constants)), "G_printed": printed.G}


@formula
def _lipschitz_lower(Delta, **constants):
    return {"psi": theory.lipschitz_bounds(**constants).psi(Delta)}


@formula
def _lipschitz_inverse(delta, **constants):
    bounds = theory.lipschitz_bounds(**constants)
    return {"phi": bounds.phi(delta), "phi_plus": bounds.phi_plus(delta)}


@formula
def _lipschitz_order_m(Delta, **constants):
    bounds = theory.lipschitz_bounds(**constants)
    return {"L_hat": bounds.L, "R": bounds.R, "psi": bounds.psi(Delta), "upper_constant": bounds.C3}


@formula
def _holder_sub(Delta, **constants):
    return asdict(theory.holder_sublinear(Delta, **constants))


@formula
def _holder_super(Delta, T, **constants):
    found = {"T_max": theory.holder_horizon(**constants)}
    try:
        bounds = theory.holder_superlinear(T=T, **constants)
    except InputError:
        return {**found, "hypothesis_holds": False}
    return {**found, "hypothesis_holds": True, "B": bounds.B, "L_B": bounds.L_B, "psi": bounds.lipschitz.psi(Delta)}


@formula
def _vandermonde(points):
    return {"inverse_norm": theory.vandermonde_norm(points)}


@formula
def _entropy_linear(**inputs):
    return dict(zip(("log2_lower", "log2_upper"), theory.entropy_linear(**inputs), strict=True))


@formula
def _entropy_lipschitz(**inputs):
    return dict(zip(("log2_lower", "log2_upper"), theory.entropy_lipschitz(**inputs), strict=True))


@formula
def _budget_lipschitz(**inputs):
    return named(theory.budget_lipschitz(**inputs))


@formula
def _budget_printed(**inputs):
    return named(theory.budget_printed(**inputs))


@formula
def _budget_linear(starts, **inputs):
    design = {"D": np.linalg.norm(starts, axis=1).max(), "F1": theory.frame_bound(starts)}
    return {**named(theory.budget_linear(starts, **inputs)), **design}


@formula
def _budget_starts(**inputs):
    terms = theory.budget_starts(**inputs)
    return {"delta": terms.E_total, "bound": terms.bound}


@formula
def _erratum_4_6(Delta, T):
    # Integrated as departures from x/2's own curve, so that the small distance keeps its digits.
    def departure(y):
        bump = np.maximum(0, Delta - np.abs(y[:, 0] + y[:, 1] * Delta - 1) / 2) / Delta
        return y / 2 + np.outer(bump, [0, 1])

    curve = theory.Equation(departure, d=2).simulate([[1.0, 0.0]], np.linspace(0, T, 11), tolerance=1e-13)[..., 1:]
    constants = {"d": 1, "D": 1, "L": 1, "K": 0, "T": T}
    return {
        "hd": hausdorff(Delta * curve, 0 * curve),
        "psi_printed": theory.lipschitz_bounds(**constants, printed=True).psi(Delta),
        "psi": theory.lipschitz_bounds(**constants).psi(Delta),
    }


@formula
def _erratum_sqrt_d(d):
    t = [0, math.log(math.e - 1), 1]  # the chord of e^t is farthest from it where their slopes agree
    start, middle, end = theory.linear_equation([np.eye(d)]).simulate(np.ones((1, d)), t, tolerance=1e-13)[0]
    design = {"d": d, "D": 1, "L": 1, "K": 0, "T": 1, "N_x": 1, "N_t": 1, "E_meas": 0}
    return {
        "interpolation_error": np.linalg.norm(start + t[1] * (end - start) - middle),
        "printed": theory.budget_printed(**design, E_train=0).E_interp,
        "E_interp": theory.budget_lipschitz(**design, H=0, E_solver=0).E_interp,
    }


@formula
def _bump_sharpness(Delta, L, v):
    # In units of the bump's half-width and of the time that it takes to cross it, again as a departure.
    def departure(y):
        bump = np.maximum(0, 1 - np.abs(y[:, 0] + y[:, 1] * Delta / v))
        return np.column_stack([1 + 0 * bump, bump])

    curve = theory.Equation(departure, d=2).simulate([[-1.0, 0.0]], [0, 3], tolerance=1e-13)[..., 1:]
    return {"hd": hausdorff(Delta**2 / (L * v) * curve, 0 * curve), "upper": Delta**2 / (L * v)}


@formula
def _window_summary(t, y, i, j, L, eta):
    steps = steps_of(t, y, L, eta)
    w = theory.Windows(steps, np.array([i]), np.array([j - i]))
    summary = {"s": w.slope, "nu": w.slope_noise, "m": w.mean, "sigma2": w.variance, "p": w.stray}
    return {"V": steps.speed(), **{name: values[0] for name, values in summary.items()}}


@formula
def _ball_first(t, Y, L, eta, z, model_value):
    windows, z = theory.Windows.of(steps_of(t, Y, L, eta)), np.array([z])
    best = theory.ball_first(windows, z, np.arange(len(windows))[None]).radius.argmin()
    ball, (run, i) = theory.ball_first(windows, z, np.array([[best]])), divmod(windows.first[best], len(t) - 1)
    (lower,), (upper,) = ball.distances(np.array([model_value]))
    found = {"centre": ball.centre[0, 0], "radius": ball.radius.item(), "lower": lower, "upper": upper}
    return {**found, "window_count": len(windows), "window": [run, i, i + windows.count[best]]}


@formula
def _ball_second(t, Y, L, M, eta, z, windows, weights):
    run, i, j = np.transpose(windows)
    chosen = theory.Windows(steps_of(t, Y, L, eta), run * (len(t) - 1) + i, j - i), np.array([z]), np.arange(3)[None]
    ball = theory.ball_second(*chosen, np.array([weights]), curvature=M, sharp=False)
    costs = theory.window_costs(*chosen, curvature=M, sharp=False)
    return {"costs": costs[0], "centre": ball.centre[0, 0], "radius": ball.radius.item()}


@formula
def _coefficient_intervals(t, Y, L, eta, powers, rounds):
    windows, library = theory.Windows.of(steps_of(t, Y, L, eta)), [parse(f"x^{n}", ["x"]) for n in powers]
    found = theory.coefficient_intervals(windows, library, ["x"], rounds=rounds, sharp=False)
    return {"feasible": not found.refuted, "intervals": np.hstack([found.low, found.high])}


@pytest.fixture(scope="module")
def cases(shared):
    return json.loads((shared / "reference_values.json").read_text())["cases"]


def test_every_case_has_a_formula(cases):
    assert {case["formula"] for case in cases} == set(FORMULAS)


@pytest.mark.parametrize("name", FORMULAS)
def test_reference_values(cases, name):
    for case in (case for case in cases if case["formula"] == name):
        found = FORMULAS[name](**case["inputs"])
        for key, value in case["expected"].items():
            expected, got = np.asarray(value, dtype=float), np.asarray(found[key], dtype=float)
            allowed = np.where(expected == 0, 1e-12, case["rtol"] * np.abs(expected) + 1e-30)
            assert got.shape == expected.shape
            assert (np.abs(got - expected) <= allowed).all(), f"{case['id']}: {key} is {got}, not {expected}"
