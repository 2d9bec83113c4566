from itertools import combinations

import numpy as np
import pytest

from eqdisc.search.beam import best_subsets


@pytest.mark.parametrize("seed", range(3))
def test_the_beam_finds_the_subset_that_trying_all_of_them_does(seed):
    rng = np.random.default_rng(seed)
    a = 30 * (rng.standard_normal((40, 10)) + 2 * rng.standard_normal((40, 1)))
    b = a[:, :3] @ [0.2, -0.3, 0.1] + rng.standard_normal(40)

    def score(support):
        stacked, target = np.vstack([a[:, support], np.eye(len(support))]), np.r_[b, np.zeros(len(support))]
        return 40 * np.log(np.linalg.lstsq(stacked, target)[1][0]) + 5 * len(support)

    best = min((list(s) for size in range(1, 7) for s in combinations(range(10), size)), key=score)
    found = best_subsets(
        a, b, terms=np.arange(10), column_cost=np.full(10, 5.0), term_cost=np.zeros(10), size_cost=np.zeros(8),
        weight=40.0, floor=0.0, seed=(), width=6,
    )  # fmt: skip

    assert found[0] == (pytest.approx(score(best)), tuple(best))
