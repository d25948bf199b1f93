"""The multinomial information is Σ w (diag(p) − pp′) ⊗ xx′, for few classes and for many."""

import numpy as np
import pytest

from regspec.families.loss import Observed
from regspec.families.multinomial import Multinomial
from regspec.families.parameters import MOST_PAIRED, information


@pytest.mark.parametrize("classes", [3, MOST_PAIRED + 1])
@pytest.mark.parametrize("has_intercepts", [True, False])
@pytest.mark.parametrize("columns", [0, 2])
def test_the_information_is_its_definition(classes, has_intercepts, columns):
    rng = np.random.default_rng(classes)
    n = 30
    family = Multinomial(classes=classes)
    weights = rng.integers(3, size=n) / 2
    loss = family.loss(Observed(rng.integers(classes, size=n).astype(float), weights, np.ones(n)))
    eta = rng.normal(size=(classes, n))
    x = rng.normal(size=(columns, n))
    intercepts = classes if has_intercepts else 0

    expected = 0
    for weight, p, row in zip(weights, family.mean(eta).T, x.T, strict=True):
        jacobian = np.hstack([np.eye(classes, intercepts), np.kron(np.eye(classes), row)])
        expected += weight * jacobian.T @ (np.diag(p) - np.outer(p, p)) @ jacobian
    found = information(loss, loss.derivatives(eta), x, intercepts, classes)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_class_that_is_all_but_certain_keeps_its_digits():
    loss = Multinomial(classes=3).loss(Observed(np.zeros(1), np.ones(1), np.ones(1)))
    found = information(loss, loss.derivatives(np.array([[40.0], [0.0], [0.0]])), np.ones((0, 1)), 3, 3)
    np.testing.assert_allclose(found[0, 0], 2 * np.exp(-40), rtol=1e-9)
