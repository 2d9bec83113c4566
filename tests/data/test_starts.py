import itertools

import numpy as np
import pytest

from eqdisc.data.starts import grid, points, polar, sobol
from eqdisc.errors import InputError


def test_grid_is_the_product_of_its_axes():
    expected = list(itertools.product([9, 9.5, 10, 10.5, 11], [-4, -2, 0, 2, 4]))
    np.testing.assert_array_equal(grid(2, 2, half_width=[1, 4], centre=[10, 0]), expected)


def test_polar_starts_have_the_papers_frame_bound():
    starts = polar()

    assert len(np.unique(starts, axis=0)) == len(starts) == 21
    assert np.linalg.eigvalsh(starts.T @ starts)[0] == pytest.approx(4.6875)
    assert starts[:, 1].min() == 0


def test_the_full_circle_is_balanced_about_its_centre():
    np.testing.assert_allclose(polar(full_circle=True, centre=[1, 2]).mean(axis=0), [1, 2])


def test_sobol_points_are_seeded_and_stratified():
    starts = sobol(2, 16, half_width=8, centre=8, seed=3)

    np.testing.assert_array_equal(np.sort(starts.astype(int), axis=0).T, [range(16)] * 2)
    np.testing.assert_array_equal(sobol(2, 11, half_width=8, centre=8, seed=3), starts[:11])
    assert not np.allclose(sobol(2, 16, half_width=8, centre=8, seed=4), starts)


def test_a_flat_list_is_one_start():
    assert points([1, 2]).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: grid(30, 5),
        lambda: grid(2, 0),
        lambda: grid(2, 1, half_width=[1, 2, 3]),
        lambda: polar(radius=-1),
        lambda: sobol(2, 2.5),
        lambda: points([[1, 2], [3]]),
        lambda: points([np.nan]),
        lambda: points([]),
    ],
)
def test_impossible_sets_are_refused(call):
    with pytest.raises(InputError):
        call()
