"""What every field must do, also at zero and at negative states."""

import json
from itertools import product

import numpy as np
import pytest

import eqdisc
from eqdisc.fields import kinds
from eqdisc.fields.field import Field
from eqdisc.fields.signature import Signature
from eqdisc.fitted.storage import plain
from handmade import TanhField, handmade
from systems import PREDATION, observed

FITTED = {
    "library": eqdisc.Sindy(),
    "linear": eqdisc.Linear(constant=True),
    "tanh": eqdisc.ReluMLP(width=6, activation="tanh"),
    "softplus": eqdisc.ReluMLP(width=6, activation="softplus"),
    "relu": eqdisc.ReluMLP(width=6),
    "remainder": eqdisc.Formula({"x": "a*x", "y": "-c*y"}, remainder=eqdisc.ReluMLP(width=4, activation="tanh")),
}
WRITTEN = {
    "powers": {"x": "a*x^n - sqrt(y) + x^1.5", "y": "abs(x)*y^3/(n + x^2) + a^y"},
    "functions": {"x": "sin(a*x)*cos(y) + tan(x/3) - sign(y)", "y": "exp(n*x) + log(3 + y) + tanh(x*y) + arctan(a*y)"},
}
GRID = np.array(list(product([-1.3, 0, 0.7], repeat=2)))
SMOOTH = np.random.default_rng(0).uniform(-2, 2, (9, 2))


@pytest.fixture(scope="module", params=[*FITTED, *WRITTEN, "own"])
def field(request):
    if request.param in WRITTEN:
        return handmade(WRITTEN[request.param], {"a": 0.8, "n": 1.7}).source
    if request.param == "own":
        return TanhField.random(Signature(("x", "y")))
    return eqdisc.fit(observed(PREDATION, [[4, 1]], np.linspace(0, 8, 60)), FITTED[request.param]).source


def differences(function, at, step=1e-6):
    return np.stack([(function(at + d) - function(at - d)) / (2 * step) for d in step * np.eye(len(at))], axis=-1)


def test_derivatives_agree_with_finite_differences(field):
    z, transfer = field.signature.points(SMOOTH), np.random.default_rng(0).standard_normal((3, 3, 2, 2))

    by_state = differences(lambda shift: field.rates(z + np.r_[shift, 0, 0]), np.zeros(2))
    by_parameter = differences(lambda p: field.with_parameters(p).rates(z), field.parameters, 1e-7)

    np.testing.assert_allclose(field.jacobian(z)[1], by_state, atol=1e-6)
    expected = np.einsum("nsrc,nscp->nrp", transfer, by_parameter.reshape(3, 3, 2, -1))
    np.testing.assert_allclose(field.sensitivity(z.reshape(3, 3, -1), transfer), expected, atol=1e-5)


def test_the_compiled_form_agrees_with_torch_at_zero_and_at_negative_states(field):
    z, transfer = field.signature.points(GRID), np.random.default_rng(0).standard_normal((3, 3, 2, 2))

    np.testing.assert_allclose(field.rates(z), Field.rates(field, z), atol=1e-7, equal_nan=False)
    np.testing.assert_allclose(field.jacobian(z)[1], Field.jacobian(field, z)[1], atol=1e-7, equal_nan=False)
    stages = z.reshape(3, 3, -1)
    expected = Field.sensitivity(field, stages, transfer)
    np.testing.assert_allclose(field.sensitivity(stages, transfer), expected, atol=1e-7, equal_nan=False)


def test_new_parameters_leave_the_old_field_as_it_was(field):
    z = field.signature.points(SMOOTH)
    before = field.rates(z)

    other = field.with_parameters(field.parameters + 0.1)

    assert not np.allclose(other.rates(z), before)
    np.testing.assert_array_equal(field.rates(z), before)


def test_a_field_is_restored_from_plain_data(field):
    z, description = field.signature.points(SMOOTH), json.loads(json.dumps(plain(kinds.describe(field))))

    np.testing.assert_array_equal(kinds.restore(description, field.parameters, type(field)).rates(z), field.rates(z))
