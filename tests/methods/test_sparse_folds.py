"""The folds of ridge on a large sparse design are interpolated, and score as if they were solved in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import regspec
from regspec.solvers.ridge import interpolated_folds


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_interpolated_folds_keep_four_digits(monkeypatch, family):
    rng = np.random.default_rng(1)
    x = sparse.random_array((1600, 700), density=0.01, format="csc", rng=rng).astype(bool).astype(int)
    latent = x[:, :100] @ rng.normal(size=100) + rng.logistic(size=1600)
    cuts = {"binomial": [0], "multinomial": [-1, 1]}
    y = np.digitize(latent, cuts[family]) if family in cuts else latent
    data = pd.DataFrame.sparse.from_spmatrix(x).add_prefix("x").assign(y=y)
    spec = f"y ~ . | family={family} | penalty=ridge(criterion=cv(3))"
    solved = regspec.fit(spec, data).path["score"]
    monkeypatch.setattr(interpolated_folds, "LEAST_INTERPOLATED_CELLS", 0)
    interpolated = regspec.fit(spec, data).path["score"]
    assert not interpolated.equals(solved)
    np.testing.assert_allclose(interpolated, solved, rtol=5e-4)
