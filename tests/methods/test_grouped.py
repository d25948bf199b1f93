"""The grouped penalties, checked in the space of each term's fitted contribution."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import qr

from regspec.errors import DataError
from regspec.methods.penalised import Penalised
from regspec.runtime import jobs, memory
from tests.designs import design_of
from tests.methods.test_lasso import FAMILIES, MEANS, original, response, sample, sparse_sample


@pytest.fixture(autouse=True)
def _job():
    with jobs.job():
        yield


def factorial(family, baselines=(0, 0), n=300):
    """y ~ x + a + b + a:b, with treatment coding."""
    random = np.random.default_rng(0)
    x, a, b = random.standard_normal(n), random.integers(4, size=n), random.choice(3, n, p=[0.5, 0.3, 0.2])
    y = response(x + (a == 1) - (b == 2) + 2 * ((a == 2) & (b == 1)), family, random)
    first, second = np.delete(np.eye(4)[a], baselines[0], 1), np.delete(np.eye(3)[b], baselines[1], 1)
    both = (first[:, :, None] * second[:, None, :]).reshape(n, -1)
    return np.column_stack([x, first, second, both]), y, {"widths": [1, 3, 2, 6], "margins": {3: (1, 2)}}


def violation(x, y, design, coefficients, lambdas, alpha):
    """For terms with no margins. Each term's gradient is taken in an orthonormal basis of its span."""
    n, worst = len(y), 0.0
    intercepts, slopes = original(design, coefficients)
    residuals = y - MEANS[design.family.name](intercepts[:, None] + slopes @ x.T)
    for term, columns in enumerate(np.split(np.arange(design.p), design.layout.starts[1:-1])):
        centred = x[:, columns] - x[:, columns].mean(axis=0)
        q, r, _ = qr(centred / centred.std(axis=0), mode="economic", pivoting=True)
        basis = q[:, np.abs(r.diagonal()) > 1e-8 * abs(r[0, 0])] * n**0.5
        beta, strength = slopes[:, columns] @ centred.T @ basis / n, lambdas * (not design.layout.kept[term])
        pull = residuals @ basis / n - (strength * (1 - alpha))[:, None] * beta
        length, threshold = np.linalg.norm(beta, axis=1), strength * alpha * basis.shape[1] ** 0.5
        pull -= (threshold / np.where(length > 0, length, 1))[:, None] * beta
        worst = max(worst, ((np.linalg.norm(pull, axis=1) - threshold * (length == 0)) / lambdas).max())
    return worst


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1.0, 0.4])
@pytest.mark.parametrize("shape", [(200, 20), (40, 100), (60, 4000)])
def test_the_whole_path_is_optimal(family, alpha, shape):
    x, y = sample(*shape, family)
    x[:, 9] = x[:, 7] - x[:, 8]
    design = design_of(x, y, family, widths=[1, 3, 2, 4] * (shape[1] // 10), kept=[2])
    method = Penalised((alpha,), grouped=True)
    path = method.path(design)
    lambdas = path.labels["lambda"]
    assert path.size[0] == 2 < path.size[1]
    assert violation(x, y, design, path.coefficients, lambdas, alpha) <= 1e-4
    assert (
        violation(x, y, design, method.solution(design, path, 30).coefficients, lambdas[[30]], alpha) <= 1e-8
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_neither_the_baseline_nor_sparse_storage_changes_a_prediction(family, form):
    predictions = []
    for baselines, store in ((0, 0), np.asarray), ((2, 1), form):
        x, y, terms = factorial(family, baselines)
        design = design_of(store(x), y, family, **terms)
        predictions.append(design.link(Penalised((1.0,), grouped=True).path(design).coefficients))
    np.testing.assert_allclose(*predictions, atol=1e-7)


def test_one_factor_is_shrunk_as_a_whole():
    y = np.array([0.0, 2, 3, 5, 9, 11])
    design = design_of(np.repeat(np.eye(3), 2, axis=0)[:, 1:], y, widths=[2])
    effects = np.repeat([1, 4, 10], 2) - y.mean()
    path = Penalised((1.0,), (1.0,), grouped=True).path(design)
    expected = y.mean() + effects * (1 - 2**0.5 / effects.std())
    np.testing.assert_allclose(design.link(path.coefficients)[0], expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [(600, 12), (4000, 800)])
def test_a_sparse_factor_with_many_levels_is_optimal(family, size):
    x, y = sparse_sample(*size, family)
    x = x[:, np.flatnonzero(x.sum(axis=0))]
    design = design_of(x, y, family, widths=[1, 1, x.shape[1] - 2])
    path = Penalised((0.9,), tuple(np.geomspace(0.3, 0.003, 8)), grouped=True).path(design)
    assert path.coefficients.dense(design.p)[-1, 2:].all()
    assert violation(x.toarray(), y, design, path.coefficients, path.labels["lambda"], 0.9) <= 1e-4


def test_a_sparse_term_that_would_fill_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    x = sparse.random_array((200_000, 600), density=1e-4, format="csc", random_state=np.random.default_rng(0))
    with pytest.raises(DataError, match="GiB of memory"):
        Penalised((1.0,), grouped=True).path(design_of(x, np.arange(200_000), widths=[600]))
