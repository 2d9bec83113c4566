import numpy as np
import pytest
from scipy.linalg import block_diag

from eqdisc.estimate.kalman import Filter


@pytest.mark.parametrize("outputs", [0, 2])
@pytest.mark.parametrize("dim", [2, 21])
def test_the_filter_and_the_smoother_are_generalised_least_squares(outputs, dim):
    rng, n = np.random.default_rng(0), 7
    transition, columns = rng.standard_normal((n - 1, dim, dim)) / dim**0.5, rng.standard_normal((n - 1, dim, 3))
    rows, direct = rng.standard_normal((n, outputs, dim)), rng.standard_normal((n, outputs, 2))
    process, variance = rng.uniform(0.1, 1, (n, dim, 1)) * np.eye(dim), rng.uniform(0.1, 1, (n, dim + outputs))
    variance[[1, 2, 5], [0, 1, -1]] = np.inf
    residual, seen, first = rng.standard_normal(variance.shape), (variance < np.inf).ravel(), np.isin(range(n), [0, 4])
    links = np.zeros((n * dim, n * dim))
    links[dim:, :-dim] = block_diag(*(transition * ~first[1:, None, None]))
    response, reads = (
        np.linalg.inv(np.eye(n * dim) - links),
        block_diag(*(np.vstack([np.eye(dim), r]) for r in rows))[seen],
    )
    moves = response[:, dim:] @ (columns * ~first[1:, None, None]).reshape(-1, 3)
    own = np.dstack([np.hstack([np.zeros((n, dim, 2)), direct]), -residual]).reshape(-1, 3)[seen]
    design, states = reads @ moves + own, response @ block_diag(*process) @ response.T
    covariance = reads @ states @ reads.T + np.diag(variance.ravel()[seen])

    kalman = Filter(transition, process, variance, first, rows if outputs else None)
    whitened = kalman.whiten(columns[..., :2].copy(), columns[..., 2].copy(), residual, direct)
    best, pull, information = kalman.smooth(columns[..., 2].copy(), -whitened[:, 2], leverage=True)

    np.testing.assert_allclose(whitened, np.linalg.solve(np.linalg.cholesky(covariance), design), atol=1e-12)
    assert 2 * np.log(kalman.spread).sum() == pytest.approx(np.linalg.slogdet(covariance)[1])
    np.testing.assert_allclose(pull, np.linalg.solve(covariance, -design[:, 2]))
    np.testing.assert_allclose(best.ravel(), moves[:, 2] + states @ reads.T @ pull)
    np.testing.assert_allclose(information, np.linalg.inv(covariance).diagonal())
    shifts = rng.standard_normal((n, dim))
    shifted = np.concatenate([shifts[:, :, None] * np.eye(dim), rows * shifts[:, None]], axis=1).reshape(-1, dim)[seen]
    np.testing.assert_allclose(
        kalman.whiten_shifts(shifts), np.linalg.solve(np.linalg.cholesky(covariance), shifted), atol=1e-10
    )
