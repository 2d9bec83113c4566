import numpy as np
import pytest

import eqdisc
from eqdisc.expressions.parser import unparse
from eqdisc.solve import collocation
from systems import PREDATION, curves, observed


def test_a_step_is_of_order_four_and_estimates_its_own_error():
    field = eqdisc.fit(observed(PREDATION, [[4, 1]], np.linspace(0, 8, 60), 0)).source
    equations, misses = {state: unparse(expr) for state, expr in field.equations().items()}, []
    for h in (0.2, 0.1):
        step = collocation.linearise(field, curves(equations, [[4, 1]], [0, h])[0], np.array([h]), np.zeros((1, 3, 4)))
        misses.append(np.linalg.norm(step.miss))
        assert 0.7 < np.linalg.norm(collocation.local_error(field, step, np.array([h]))) / misses[-1] < 2.5

    assert np.log2(misses[0] / misses[1]) == pytest.approx(5, abs=0.3)
