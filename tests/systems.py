"""Known systems, observed through SciPy's solver, and ways to compare equations with them."""

import numpy as np
import sympy
from scipy.integrate import solve_ivp

import eqdisc

PREDATION = {"x": "x - 0.5*x*y", "y": "0.3*x*y - 0.8*y"}
LORENZ = {"x": "10*y - 10*x", "y": "28*x - x*z - y", "z": "x*y - 2.667*z"}


def curves(equations, starts, t):
    """(run, time, dim)."""
    rates = sympy.lambdify([sympy.Symbol("t"), sympy.symbols(list(equations))], sympy.sympify(list(equations.values())))
    span, options = (t[0], t[-1]), {"t_eval": t, "rtol": 1e-11, "atol": 1e-14}
    return np.array([solve_ivp(rates, span, start, "LSODA", **options).y.T for start in starts])


def observed(equations, starts, t, noise=0.01, *, seed=0, states=None):
    """Trajectories of the first `states`, with Gaussian noise as a share of each state's variation."""
    x = curves(equations, starts, t)[:, :, :states]
    x += noise * x.std(axis=(0, 1)) * np.random.default_rng(seed).standard_normal(x.shape)
    return eqdisc.Trajectories(t, x, list(equations)[:states])


def numbers(equations):
    """{(state, a term with its inner numbers blanked): its coefficient, then those numbers}."""
    found = {}
    for state, expr in equations.items():
        for term in sympy.Add.make_args(sympy.sympify(expr)):
            weight, rest = term.as_coeff_Mul()
            inner = sorted(rest.atoms(sympy.Float))
            form = str(rest.xreplace(dict.fromkeys(inner, sympy.Symbol("k"))))
            found[state, form] = [float(value) for value in (weight, *inner)]
    return found


def assert_recovers(result, equations, tolerance):
    found, true = numbers(result.equations), numbers(equations)
    assert found.keys() == true.keys()
    for term, values in true.items():
        np.testing.assert_allclose(found[term], values, rtol=tolerance, err_msg=str(term))
