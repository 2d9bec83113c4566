import numpy as np
import pytest

import eqdisc
from eqdisc.data.samples import Samples
from eqdisc.measurement.smoothing import smooth


def test_the_smoother_finds_the_size_of_the_noise():
    t = np.sort(np.random.default_rng(0).uniform(0, 10, 600))
    x = np.sin(t) + np.random.default_rng(1).normal(0, 0.1, len(t))

    values, residual = smooth(Samples.of(eqdisc.Trajectories(t, x[:, None], ["x"]), ["x"], []))

    assert residual.std() == pytest.approx(0.1, rel=0.1)
    assert np.std(values[:, 0] - np.sin(t)) < 0.02
