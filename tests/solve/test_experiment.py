"""Doses, switches and delays: solutions against closed forms, and the filter's columns against finite differences."""

import numpy as np
import pytest

from designs import delayed
from eqdisc import Formula, Trajectories
from eqdisc.data.mesh import Mesh
from eqdisc.estimate.fit import Fit
from eqdisc.train.task import Stated, Task

T = np.arange(25) / 2
U, DOSE = np.sign(np.sin(1.3 * T + 0.2)), 2.0 * (T % 4 == 0)


def prepared(model, parameters, between="hold"):
    column, doses = next(iter(model.measured), "x"), {"dose": DOSE} if model.jumps else None
    data = Trajectories(T, 1 + np.sin(T), [column], inputs={"u": U}, doses=doses, between=between)
    task = Task(data, model, seed=0, weighted=True, stated=Stated())
    return task, next(task.starts("smoothed"))[0].with_parameters(np.array(parameters))


def solved(task, field, course):
    x0 = task.transition.dosed(field, np.ones(1), course)
    return task.transition.solve(field, x0, course, np.ones(1), np.inf).x


@pytest.mark.parametrize(
    ("model", "parameters", "exact"),
    [
        (Formula({"x": "-k*x*step(t - at)"}), [0.5, 3.3], np.exp(-0.5 * (T - 3.3).clip(0))),
        (
            Formula({"x": "-k*x"}, jumps={"x": "dose/v"}),
            [0.5, 4],
            np.exp(-T / 2) + np.tril(np.exp((T - T[:, None]) / 2)) @ DOSE / 4,
        ),
        (Formula({"x": "u(t - lag)"}), [1.2], 1 + U[0] * T + (T[:, None] - T[1:] - 1.2).clip(0) @ np.diff(U)),
        (Formula({"x": "-k*x(t - lag)"}), [0.9, 1.3], delayed(lambda _, past: -0.9 * past, 1.0, 1.3, T)),
        (Formula({"x": "k*(2 - x)"}, jumps={"x": "-x"}), [1e7], 2.0 * (DOSE == 0)),
    ],
    ids=["switch", "doses", "dead time", "delay", "stiff resets"],
)
def test_a_simulation_is_the_closed_form(model, parameters, exact):
    task, field = prepared(model, parameters)

    np.testing.assert_allclose(solved(task, field, task.samples)[:, 0], exact, atol=2e-7)


@pytest.mark.parametrize("between", ["hold", "linear"])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (Formula({"x": "-k*x^2*step(t - at) + u"}, start={"x": 1}), [0.1, 3.3]),
        (Formula({"x": "g*exp(u(t - lag)) - k*x^2"}, start={"x": 1}), [0.7, 1.2, 0.4]),
        (Formula({"x": "-k*x*x(t - lag)"}, start={"x": 1}, jumps={"x": "dose/v - s*x"}), [0.3, 1.3, 2, 0.4]),
        (Formula({"x": "u - k*x"}, start={"x": 1}, measured={"y": "a*x + change(b*x^2)"}), [0.3, 2, 0.5]),
    ],
    ids=["switch", "dead time", "delay and doses", "change"],
)
def test_the_regressions_columns_are_the_derivatives_of_a_simulation(model, parameters, between):
    task, field = prepared(model, parameters, between)
    mesh = Mesh.even(task.samples, 3)
    problem = task.problem(task.smoothed, mesh, np.ones(1), 1e-9)[0]

    fit = Fit(problem, field, x := solved(task, field, mesh.as_course()))

    def readings(values):
        other = field.with_parameters(values)
        return task.observation.readings(other, task.samples.points(solved(task, other, task.samples)))[
            task.samples.seen
        ]

    nudges = 1e-5 * np.eye(len(parameters))
    exact = np.transpose([readings(parameters + d) - readings(parameters - d) for d in nudges]) / 2e-5
    assert np.abs(fit.step.miss).max() < 1e-4 * np.abs(x).max()
    allowed = 0.03 if fit.step.past else 0.001  # the change of the past is linear between nodes, even across a dose
    assert (np.abs(fit.a * fit.spread[:, None] - exact).max(axis=0) < allowed * np.abs(exact).max(axis=0)).all()
