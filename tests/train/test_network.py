"""Networks under the default training: what they learn, and what can be asked of them."""

import json

import numpy as np
import pytest
import sympy
import torch

import eqdisc
from eqdisc.data.starts import grid
from eqdisc.solve.systems import observe

PENDULUM = {"x": "y", "y": "-sin(x)"}
TIMES, SQUARE = np.linspace(0, 1, 21), grid(2, 10, half_width=2)
TRUTH = np.c_[SQUARE[:, 1], -np.sin(SQUARE[:, 0])]


def rates(result, x):
    return result.field(0.0, torch.tensor(x)).detach().numpy()


def error(result):
    return np.linalg.norm(rates(result, SQUARE) - TRUTH) / np.linalg.norm(TRUTH)


@pytest.fixture(scope="module")
def swings():
    return observe(PENDULUM, grid(2, 3, half_width=2), TIMES, noise=0.01)


@pytest.fixture(scope="module")
def network(swings):
    return eqdisc.fit(swings, eqdisc.ReluMLP())


def test_the_default_command_learns_the_pendulum(command, tmp_path):
    assert command("train model=relu_mlp").status == 0
    (metrics,) = tmp_path.rglob("metrics.json")
    assert json.loads(metrics.read_text())["error/field"] < 0.01


def test_the_default_network_is_made_of_relus_and_has_no_equations(network):
    assert (network.source.activation, network.equations, network.verdict) == ("relu", {}, "supported")
    assert error(network) < 0.01


@pytest.mark.parametrize("activation", ["softplus", "tanh"])
def test_a_smooth_network_keeps_the_width_that_was_asked_for(swings, activation):
    result = eqdisc.fit(swings, eqdisc.ReluMLP(activation=activation, width=7))
    assert (result.source.activation, result.source.width) == (activation, 7)
    assert error(result) < 0.01


def test_derivatives_agree_with_autograd(network):
    field, rng = network.source, np.random.default_rng(0)
    z, transfer = field.signature.points(rng.uniform(-2, 2, (6, 2))), rng.normal(size=(2, 3, 2, 2))
    by_point, by_weight = torch.autograd.functional.jacobian(
        field.tensor_rates, (torch.tensor(z), torch.tensor(field.parameters))
    )
    assert field.rates(z) == pytest.approx(rates(network, z[:, :2]), abs=1e-9)
    assert field.jacobian(z)[1] == pytest.approx(np.einsum("iric->irc", by_point[..., :2]), abs=1e-9)
    expected = np.einsum("isrc,iscp->irp", transfer, by_weight.reshape(2, 3, 2, -1))
    assert field.sensitivity(z.reshape(2, 3, -1), transfer) == pytest.approx(expected, abs=1e-9)


def test_a_second_order_network_needs_only_the_position(swings):
    result = eqdisc.fit(swings.select(["x"]), eqdisc.ReluMLP(order=2))
    assert result.states == ("x", "x_dot")
    assert rates(result, SQUARE)[:, 0] == pytest.approx(SQUARE[:, 1])
    assert error(result) < 0.03


def test_a_network_reads_measured_inputs():
    t, rng = np.arange(300) * 0.1, np.random.default_rng(0)
    u = np.repeat(rng.uniform(-2, 2, 30), 10)

    def response(u):  # of x' = tanh(u) - x, exactly
        x = [0.0]
        for target in np.tanh(u[:-1]):
            x.append(target + (x[-1] - target) * np.exp(-0.1))
        return np.array(x)

    data = eqdisc.Trajectories(t, response(u) + rng.normal(0, 0.005, 300), ["x"], inputs={"u": u})
    forecast = eqdisc.fit(data, eqdisc.ReluMLP()).simulate([0], t, inputs={"u": u[::-1]})
    assert np.abs(forecast.x[:, 0] - response(u[::-1])).max() < 0.02


def test_a_network_learns_what_a_formula_leaves_out(swings):
    linear = {"x": "y", "y": "-k*x"}
    alone, both = (eqdisc.fit(swings, eqdisc.Formula(linear, remainder=rest)) for rest in (None, eqdisc.ReluMLP()))
    assert error(both) < 0.01 < 0.1 < error(alone)
    assert both.source.known.parameters == pytest.approx(alone.source.parameters, rel=1e-6)


@pytest.mark.parametrize("lipschitz", [0.7, 1.2])
def test_a_network_stays_in_the_stated_class_everywhere(swings, lipschitz):
    result = eqdisc.fit(swings, eqdisc.ReluMLP(), lipschitz=lipschitz, offset=0.0)
    rng = np.random.default_rng(0)
    a = rng.normal(0, 3, (5000, 2))
    b = a + rng.normal(size=a.shape) * 10.0 ** rng.uniform(-3, 1, (len(a), 1))
    slopes = np.linalg.norm(rates(result, a) - rates(result, b), axis=1) / np.linalg.norm(a - b, axis=1)
    assert slopes.max() <= lipschitz
    assert rates(result, np.zeros(2)) == pytest.approx(0, abs=1e-9)
    assert (error(result) < 0.02) == (lipschitz >= 1)


def test_distilling_a_network_gives_its_equation(network):
    result = eqdisc.distil(network)
    x, y = sympy.symbols("x y")
    found = {state: sympy.sympify(str(side)).as_coefficients_dict() for state, side in result.equations.items()}
    assert [list(terms) for terms in found.values()] == [[y], [sympy.sin(x)]]
    assert result.constants.value.tolist() == pytest.approx([1, -1], abs=3e-3)


def test_only_a_network_can_be_distilled(decay, network):
    with pytest.raises(eqdisc.InputError, match="needs a trained network"):
        eqdisc.distil(eqdisc.fit(decay, eqdisc.Linear()))
    with pytest.raises(eqdisc.InputError, match="order 2"):
        eqdisc.distil(network, eqdisc.Sindy(order=2))


def test_a_network_follows_the_lynx_and_the_hare(shared):
    data = eqdisc.read(shared / "data" / "lynx_hare.csv")
    result = eqdisc.fit(data, eqdisc.ReluMLP())
    assert np.sqrt(np.mean((result.simulate(result.fitted[0][0], data.t[0]).x - data.x[0]) ** 2)) < 6


def test_a_network_follows_the_measured_pendulum(shared):
    data = eqdisc.read(shared / "data" / "pendulum_identification.csv")
    result = eqdisc.fit(data, eqdisc.ReluMLP())
    swings = result.simulate(result.fitted[0][0], data.t[0][:500])
    assert np.sqrt(np.mean((swings.x[:, 0] - data.x[0][:500, 0]) ** 2)) < 0.023  # the published model's error


def test_a_trained_network_is_certified_at_every_point_of_the_square():
    data = observe(PENDULUM, grid(2, 8, half_width=2), TIMES, noise=1e-3)
    field = eqdisc.fit(data, eqdisc.ReluMLP()).field
    certificate = eqdisc.certify(data, field, noise_bound=1e-3 + 1e-9, lipschitz=1, curvature=1)
    assert certificate.bounds(grid(2, 30, half_width=2))[1].max() < 0.15
