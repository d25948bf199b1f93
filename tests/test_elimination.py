"""Block elimination of a factor, against the dense matrix."""

import numpy as np
import pytest

from regspec.solvers.linalg.elimination import Eliminated


@pytest.mark.parametrize(("levels", "others"), [(7, 3), (0, 3), (7, 0), (1, 1)])
def test_elimination_agrees_with_the_dense_matrix(levels, others):
    random = np.random.default_rng(0)
    indicators = np.arange(40)[:, None] % max(levels, 1) == np.arange(levels)
    x = np.hstack([indicators, random.normal(size=(40, others))])
    matrix = x.T @ (x * random.uniform(1, 2, (40, 1)))
    found = Eliminated.of(matrix.diagonal()[:levels], matrix[:levels, levels:], matrix[levels:, levels:])
    inverse = np.linalg.inv(matrix)
    np.testing.assert_allclose(found.solve(np.eye(len(matrix))), inverse, atol=1e-13)
    np.testing.assert_allclose(found.inverse_diagonal(), inverse.diagonal())
    assert found.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_a_matrix_that_is_not_positive_definite_has_no_factorisation():
    assert Eliminated.of(np.ones(1), np.full((1, 1), 2.0), np.ones((1, 1))) is None
