"""Each special case of the default fit is needed: without it, some forecast is much worse."""

import numpy as np
import pytest

import ablation


@pytest.mark.parametrize(
    ("name", "group", "index"),
    [
        ("fast decay", "stiff", 79),
        ("tuning of inner constants", "precise", 5),
        ("restart without smoothing", "sparse", 20),
        ("cost of a high degree", "coarse", 5),
        ("cost of an unlikely angle", "short", 4),
        ("lower bar for short records", "short", 2),
    ],
)
def test_a_forecast_is_worse_without(name, group, index):
    kept, removed = (np.exp(ablation.score((taken, group, index))[2]) for taken in ("nothing", name))

    assert kept < removed / 1.5
