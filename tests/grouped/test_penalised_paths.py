"""A path with blocks or absorbed counts is solved only at its anchors, and must not show it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from regspec import fit


def study(rows, columns, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns)) * rng.uniform(0.5, 2, columns)
    group = np.arange(rows) % 12
    eta = 0.4 * x[:, 0] - 0.3 * x[:, 1] + np.sin(x[:, 2]) / 2 + rng.normal(0, 0.6, 12)[group]
    data = pd.DataFrame(x).add_prefix("x")
    return data.assign(
        g=group, fold=group % 2, y=eta + noise * rng.standard_normal(rows), count=rng.poisson(np.exp(eta))
    )


@pytest.mark.parametrize("terms", ["", "| keep=x1"])
def test_ridge_with_more_columns_than_rows_is_optimal_for_its_variances(terms):
    data = study(48, 90)
    model = fit(f'y ~ cols("x*") + (1 | g) | penalty=ridge(2) {terms}', data)
    x = data.filter(like="x").to_numpy()
    residuals = data.y.to_numpy() - model.coef.iloc[0] - x @ model.coef.iloc[1:]
    between, within = model.random["sd"] ** 2
    covariance = np.eye(48) + between / within * (data.g.to_numpy()[:, None] == data.g.to_numpy())
    pull = np.linalg.solve(covariance, residuals) / 48
    penalty = 2 * model.coef.iloc[1:].to_numpy() * x.var(axis=0)
    if terms:
        penalty[1] = 0
    assert between > 0
    assert_allclose([pull.sum(), *(pull @ x)], [0, *penalty], atol=1e-7)


@pytest.mark.parametrize(
    "formula", ['count ~ cols("x*") + s(x2) | family=poisson', 'y ~ cols("x*") + s(x2) + (1 | g)']
)
def test_wide_ridge_is_that_of_the_same_rows_twice(formula):
    """Counted twice the rows are too few for the columns, and written out twice they are enough."""
    data = study(48, 60)
    counted = fit(f"{formula} | penalty=ridge(1) | weights=counts(twice)", data.assign(twice=2))
    written = fit(f"{formula} | penalty=ridge(1)", pd.concat([data, data], ignore_index=True))
    assert_allclose(counted.coef, written.coef, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        'y ~ cols("x*") + (1 | g)',
        'count ~ cols("x*") + (1 | g) | family=poisson',
        'count ~ cols("x*") | family=poisson | absorb=g | cluster=g',
    ],
)
def test_candidates_between_anchors_score_as_they_do_alone(model):
    data = study(240, 6)
    path = fit(f"{model} | penalty=lasso(criterion=cv(fold))", data).path
    for _, row in path.iloc[[7, 16, 29, 62]].iterrows():
        alone = fit(f"{model} | penalty=lasso(c(100, {row['lambda']:.17g}), criterion=cv(fold))", data).path
        assert row["size"] == alone["size"].iloc[-1]
        assert row["deviance"] == pytest.approx(alone["deviance"].iloc[-1], abs=0.1)
        assert row["score"] == pytest.approx(alone["score"].iloc[-1], rel=2e-3)


def test_the_grid_goes_on_while_its_last_value_is_the_best():
    data = study(60, 70, noise=0.3)
    data["y"] += 100 * data.x3
    model = fit('y ~ cols("x*") + (1 | g) | penalty=lasso(criterion=BIC)', data)
    assert model.chosen["lambda"] < 0.01 * model.path["lambda"].max()
    assert model.coef["x3"] == pytest.approx(100, abs=0.5)


def test_a_path_settles_where_curves_and_columns_all_but_separate_the_outcomes():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((100, 50))
    data = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(y=rng.logistic(size=100) < np.sin(2 * x[:, 0]) + x[:, 1] ** 2 - 1)
    )
    model = fit('y ~ cols("x*") + s(x0) + s(x1) | penalty=ridge(criterion=holdout)', data)
    assert np.isfinite(model.path["score"]).all()


def test_a_bounded_penalty_ends_its_path_at_separation():
    data = study(72, 40)
    path = fit('I(y > 0) ~ cols("x*") + (1 | g) | penalty=mcp(criterion=BIC)', data).path
    assert 1 < len(path) < 100
    assert path["deviance"].min() > 2 * np.log(2)
