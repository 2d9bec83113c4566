import numpy as np

import eqdisc
from eqdisc.data.starts import sobol
from eqdisc.fields.base import Model
from handmade import TanhField
from systems import observed

DATA = observed({"x": "y", "y": "-sin(x)"}, sobol(2, 30, half_width=1.5), np.linspace(0, 2, 15))


class Tanh(Model):
    def starts(self, region, rng):
        yield TanhField.random(region.signature), np.ones(2)


def test_a_users_network_is_trained_with_only_its_rates_in_torch():
    result = eqdisc.fit(DATA, Tanh())

    x, y = result.points[:, :2].T
    true = np.c_[y, -np.sin(x)]
    assert np.linalg.norm(result.source.rates(result.points) - true) < 0.01 * np.linalg.norm(true)


def test_a_fit_that_did_not_converge_says_so_and_does_not_blame_the_model():
    result = eqdisc.fit(DATA, eqdisc.ReluMLP(width=8), training=eqdisc.Adam(steps=2, lr=1e-4))

    assert result.verdict == "poor_fit"
    assert result.findings[0].kind == "unconverged"
    assert "order" not in str(result.findings)
