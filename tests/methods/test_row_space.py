"""Ridge on a large sparse design is solved over its rows, and gives what the path kernel does."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import regspec
from regspec.solvers.descent import kernel_loss, path_solver
from regspec.solvers.ridge import compression, row_space

WORDS = 'cols("x*")'
MODELS = [
    f"latent ~ {WORDS} | weights=w",
    f"event ~ {WORDS} + w",
    f"event ~ 0 + {WORDS}",
    f"count ~ {WORDS} + offset(w) | family=poisson",
    f"grade ~ {WORDS} | family=multinomial",
    f"grade ~ {WORDS} | family=ordinal",
    f"Surv(time, event) ~ {WORDS}",
]


@pytest.fixture
def texts(monkeypatch):
    monkeypatch.setattr(compression, "SPARSE_ROWS", 0)
    monkeypatch.setattr(kernel_loss, "SPARSE_PRODUCTS", 0)
    monkeypatch.setattr("regspec.design.preparing.LEAST_SPARSE_CELLS", 0)
    rng = np.random.default_rng(1)
    x = sparse.random_array((90, 300), density=0.03, format="csr", rng=rng).astype(bool).astype(int)
    x = x[rng.integers(0, 90, 120)]  # repeated rows make ZZ′ singular
    latent = x[:, :100] @ rng.normal(size=100) + rng.logistic(size=120)
    return (
        pd.DataFrame.sparse.from_spmatrix(x)
        .add_prefix("x")
        .assign(
            latent=latent,
            event=latent > 0,
            count=rng.poisson(np.exp(latent / 4)),
            grade=np.digitize(latent, [-1, 1]),
            time=rng.exponential(np.exp(-latent / 4)),
            w=rng.uniform(1, 2, 120),
        )
    )


def kernel_and_rows(monkeypatch, spec, data):
    """Return the fits by both ways, and the longest run of λ that the second left to the kernel."""
    by_kernel = regspec.fit(spec, data)
    lengths = []
    run_kernel = path_solver.run_kernel

    def counted(problem, lambdas, *others):
        lengths.append(len(lambdas))
        return run_kernel(problem, lambdas, *others)

    monkeypatch.setattr(path_solver, "run_kernel", counted)
    monkeypatch.setattr(row_space, "FEWEST_ROWS_FOR_ROW_SPACE", 0)
    return by_kernel, regspec.fit(spec, data), max(lengths)


def assert_same_paths(found, expected):
    np.testing.assert_allclose(found.path["score"], expected.path["score"], rtol=1e-5)
    np.testing.assert_allclose(found.path["deviance"], expected.path["deviance"], rtol=1e-5)
    np.testing.assert_allclose(found.path_coef, expected.path_coef, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_the_path_and_its_folds_are_the_kernels(monkeypatch, texts, model):
    spec = f"{model} | penalty=ridge(lambda=grid(0.01, 100, 20), criterion=cv(3))"
    by_kernel, by_rows, left = kernel_and_rows(monkeypatch, spec, texts)
    assert left == 1
    assert_same_paths(by_rows, by_kernel)


def test_the_kernel_finishes_a_path_that_is_slow_over_the_rows(monkeypatch, texts):
    monkeypatch.setattr(row_space, "MOST_CONJUGATE_STEPS", 1)
    spec = f"{MODELS[1]} | penalty=ridge(lambda=grid(0.01, 100, 20), standardize=false, criterion=cv(3))"
    by_kernel, by_rows, left = kernel_and_rows(monkeypatch, spec, texts)
    assert 1 < left < 20
    assert_same_paths(by_rows, by_kernel)
