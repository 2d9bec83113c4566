"""Textbook models outside ODEBench, to be run under its two protocols. Constants and starts are our own."""

from odebench import System

_POLYNOMIAL = [
    ("Newton cooling", ["0.35*(21 - x0)"], [80], [5]),
    ("Second-order reaction", ["-0.45*x0**2"], [2.5], [0.8]),
    ("Dimerisation with supply", ["0.9 - 0.3*x0 - 0.5*x0**2"], [4], [0.1]),
    ("Pitchfork", ["0.8*x0 - 0.5*x0**3"], [0.1], [-2.5]),
    ("Schloegl", ["-0.4*(x0 - 0.5)*(x0 - 1.6)*(x0 - 3)"], [1.75], [1.4]),
    ("Two compartments", ["-0.9*x0 + 0.3*x1", "0.6*x0 - 0.3*x1"], [10, 0], [1, 6]),
    ("Consecutive reactions", ["-0.7*x0", "0.7*x0 - 0.35*x1"], [1, 0], [2, 1.5]),
    ("FitzHugh-Nagumo", ["3*x0 - x0**3 - 3*x1 + 1.2", "0.4*x0 - 0.3*x1 + 0.25"], [-1, 1], [2, -0.5]),
    ("Duffing", ["x1", "-1.2*x0 - 0.6*x0**3 - 0.25*x1"], [2, 0], [-0.5, 1.5]),
    ("Rayleigh", ["x1", "-2*x0 + 0.9*x1 - 0.4*x1**3"], [0.2, 0], [2.5, 1]),
    ("Hopf", ["0.5*x0 - 2*x1 - x0**3 - x0*x1**2", "2*x0 + 0.5*x1 - x0**2*x1 - x1**3"], [0.1, 0], [1.5, 1]),
    ("Logistic prey", ["1.5*x0 - 0.15*x0**2 - 0.6*x0*x1", "0.35*x0*x1 - 0.9*x1"], [8, 0.5], [1, 3]),
    ("Mutualism", ["x0 - x0**2 + 0.4*x0*x1", "0.7*x1 - 0.8*x1**2 + 0.3*x0*x1"], [0.1, 2], [2.5, 0.05]),
    ("SIR with births", ["0.2 - 3*x0*x1 - 0.2*x0", "3*x0*x1 - 0.9*x1"], [0.95, 0.02], [0.5, 0.3]),
    ("Lanchester", ["-0.2*x1", "-0.12*x0"], [100, 60], [70, 65]),
    ("Laser rate equations", ["3 - x0 - x0*x1", "4*x0*x1 - 4*x1"], [0.5, 0.1], [2, 3]),
    ("Bogdanov-Takens", ["x1", "-1 + x0**2 - 0.4*x1 - 0.2*x0*x1"], [0.3, 0], [-1.5, 0.6]),
    ("Cubic damped oscillator", ["-0.1*x0**3 + 2*x1**3", "-2*x0**3 - 0.1*x1**3"], [1.5, 0], [-0.5, 1]),
    ("Rigid body", ["-2*x1*x2", "1.25*x0*x2", "-0.5*x0*x1"], [1, 0, 0.9], [0.3, 1.2, 0.5]),
    ("Virus dynamics", ["2 - 0.3*x0 - 0.6*x0*x2", "0.6*x0*x2 - x1", "2.5*x1 - 2*x2"], [6, 0, 0.1], [2, 3, 0.5]),
    ("Food chain", ["x0 - x0*x1", "x0*x1 - 0.6*x1 - 0.7*x1*x2", "0.5*x1*x2 - 0.55*x2"], [1, 2, 1], [2.5, 0.5, 0.6]),
    ("Sprott B", ["2*x1*x2", "2*x0 - 2*x1", "2 - 2*x0*x1"], [0.5, 0.1, 0.2], [-1, 1, 1]),
    ("Rikitake", ["x1*x2 - x0", "x0*x2 - 3*x0 - x1", "1 - x0*x1"], [2, 1, 0.5], [-1, 2, 4]),
    ("Nose-Hoover", ["1.5*x1", "-1.5*x0 + 1.5*x1*x2", "1.5 - 1.5*x1**2"], [0, 3, 0], [1, 0.5, -1]),
    ("Henon-Heiles", ["x2", "x3", "-x0 - 2*x0*x1", "-x1 - x0**2 + x1**2"], [0, 0.3, 0.35, 0], [0.3, -0.1, 0, 0.3]),
    ("Coupled springs", ["x2", "x3", "-3*x0 + x1 - 0.2*x2", "x0 - 2*x1"], [1, 0, 0, 0], [0, -1, 1, 0.5]),
]
_GENERAL = [
    ("Michaelis-Menten elimination", ["-1.3*x0/(1.5 + x0)"], [7], [3]),
    ("Torricelli", ["0.3 - 0.5*sqrt(x0)"], [6], [2.5]),
    ("Radiative cooling", ["-0.05*(x0**4 - 1)"], [2.8], [1.8]),
    ("Gompertz tumour", ["0.9*x0 - 0.35*x0*log(x0)"], [0.3], [4]),
    ("von Bertalanffy", ["2.4*x0**0.667 - 1.2*x0"], [0.1], [3]),
    ("Diode discharge", ["0.1 - 0.1*exp(1.4*x0)"], [2.4], [1.2]),
    ("Adler", ["2 - 1.3*sin(x0)"], [0], [2.5]),
    ("Self-repression", ["2/(1 + (x0/1.5)**3) - 0.25*x0"], [0.05], [1]),
    ("Monod growth", ["0.9*x0*x1/(2 + x1)", "-1.8*x0*x1/(2 + x1)"], [0.1, 10], [0.4, 6]),
    ("Chemostat", ["1.6*x0*x1/(1 + x1) - 0.5*x0", "2.5 - 0.5*x1 - 3.2*x0*x1/(1 + x1)"], [0.1, 5], [1, 3]),
    ("Rosenzweig-MacArthur", ["3*x0 - x0**2 - 3*x0*x1/(0.8 + x0)", "3*x0*x1/(0.8 + x0) - 1.6*x1"], [2.5, 0.4], [1, 1]),
    ("Toggle switch", ["3/(1 + x1**2) - x0", "3/(1 + x0**2) - x1"], [4, 4.4], [0.5, 2]),
    ("Damped pendulum", ["x1", "-4*sin(x0) - 0.3*x1"], [2.8, 0], [-1, 2]),
    ("Quadratic drag", ["x1", "-3*x0 - 0.4*x1*Abs(x1)"], [2, 0], [0, 2]),
    ("Dry friction", ["x1", "-5*x0 - 0.5*tanh(20*x1)"], [2.5, 0], [0, -5]),
    ("Toda oscillator", ["x1", "2 - 2*exp(x0) - 0.1*x1"], [1.5, 0], [-1.5, 1]),
    ("Kepler radius", ["x1", "3/x0**3 - 3/x0**2"], [0.65, 0], [1.5, 0.2]),
    ("Two tanks", ["0.4 - 0.6*sqrt(x0)", "0.6*sqrt(x0) - 0.5*sqrt(x1)"], [5, 0.2], [3, 2]),
    ("Kuramoto pair", ["1.6 + 0.5*sin(x1 - x0)", "0.4 + 0.3*sin(x0 - x1)"], [0, 1], [2, 0]),
    ("Goodwin", ["3/(1 + x2**4) - 0.6*x0", "1.2*x0 - 0.8*x1", "x1 - 0.9*x2"], [0.1, 0.1, 0.1], [1.5, 0.4, 1]),
]


def systems(protocol):
    listed = _POLYNOMIAL if protocol == "B" else _GENERAL
    return [System(101 + i, name, tuple(rhs), tuple(init), 3) for i, (name, rhs, *init) in enumerate(listed)]
