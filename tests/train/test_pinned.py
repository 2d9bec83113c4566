import json

import numpy as np
import pytest

import pinned


@pytest.mark.parametrize("name", pinned.CASES)
def test_a_pinned_fit_has_not_moved(name):
    expected, found = json.loads(pinned.FILE.read_text())[name], pinned.outcome(name)

    assert (found["verdict"], found["terms"]) == (expected["verdict"], expected["terms"])
    allowed = 0.1 * np.array(expected["errors"]) + 1e-7 * np.abs(expected["values"])
    assert (np.abs(np.subtract(found["values"], expected["values"])) <= allowed).all()
