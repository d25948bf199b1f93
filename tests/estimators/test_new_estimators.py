"""An estimator that is one class and one entry works with every search, criterion, validation and table.

Expected values come from the dense marginal likelihood, or from scikit-learn's quantile regression.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.linear_model import QuantileRegressor

import regspec
from regspec.estimators import catalogue
from tests.estimators.examples import GROUP_SIZE, Median, RandomIntercept

ROWS = 60
NAMES = ("a", "b", "c", "d")
RANDOM = np.random.default_rng(4)
GROUPS = np.arange(ROWS) // GROUP_SIZE
FRAME = pd.DataFrame(RANDOM.normal(size=(ROWS, len(NAMES))), columns=list(NAMES))
FRAME["y"] = (
    2 * FRAME["a"] + 0.6 * FRAME["c"] + 2 * RANDOM.normal(size=ROWS)[GROUPS] + RANDOM.laplace(size=ROWS) / 2
)
FRAME["fold"] = GROUPS % 3
FORMULA = "y ~ " + " + ".join(NAMES)


def columns_of(terms, frame=FRAME):
    return np.column_stack([np.ones(len(frame)), frame[list(terms)]])


def mixed_oracle(terms, frame=FRAME):
    """Return −2 log L, the count of parameters, the coefficients and their covariance."""
    x = columns_of(terms, frame)
    same = GROUPS[frame.index, None] == GROUPS[frame.index]

    def solve(logs):
        covariance = np.exp(logs[0]) * same + np.exp(logs[1]) * np.eye(len(x))
        weighted = np.linalg.solve(covariance, x)
        beta = np.linalg.solve(x.T @ weighted, weighted.T @ frame["y"])
        misfit = -2 * stats.multivariate_normal.logpdf(frame["y"], x @ beta, covariance)
        return misfit, len(beta) + 2, beta, np.linalg.inv(x.T @ weighted)

    return solve(optimize.minimize(lambda logs: solve(logs)[0], np.zeros(2), jac="3-point", tol=1e-8).x)


def median_oracle(terms, frame=FRAME):
    x = columns_of(terms, frame)
    beta = QuantileRegressor(alpha=0, fit_intercept=False).fit(x, frame["y"]).coef_
    scale = np.abs(frame["y"] - x @ beta).mean()
    misfit = -2 * stats.laplace.logpdf(frame["y"], x @ beta, scale).sum()
    return misfit, len(beta) + 1, beta, scale**2 * np.linalg.inv(x.T @ x)


@cache
def aic(oracle, terms):
    misfit, count = oracle(terms)[:2]
    return misfit + 2 * count


def every_model():
    return [terms for size in range(len(NAMES) + 1) for terms in combinations(NAMES, size)]


@pytest.fixture(params=[(RandomIntercept, mixed_oracle), (Median, median_oracle)], ids=["mixed", "median"])
def oracle(request, monkeypatch):
    kind, oracle = request.param
    monkeypatch.setattr(catalogue, "ENTRIES", [lambda spec: kind()])
    return oracle


@pytest.fixture
def mixed(monkeypatch):
    monkeypatch.setattr(catalogue, "ENTRIES", [lambda spec: RandomIntercept()])


@pytest.fixture
def median(monkeypatch):
    monkeypatch.setattr(catalogue, "ENTRIES", [lambda spec: Median()])


def test_a_plain_fit_has_the_estimators_table_and_criterion(oracle):
    fit = regspec.fit(FORMULA, FRAME)
    _, _, beta, covariance = oracle(NAMES)
    np.testing.assert_allclose(fit.table()["estimate"], beta, atol=1e-5)
    np.testing.assert_allclose(fit.table()["se"], np.sqrt(covariance.diagonal()), rtol=1e-4)
    np.testing.assert_allclose(fit.tests()["p"], fit.table()["p"][1:], rtol=1e-6)
    assert fit.chosen["AIC"] == pytest.approx(aic(oracle, NAMES))


@pytest.mark.parametrize("method", ["forward", "backward", "hybrid", "stepwise", "subset"])
def test_each_search_scores_its_candidates_by_the_estimators_likelihood(oracle, method):
    fit = regspec.fit(f"{FORMULA} | select={method}(AIC) | infer=naive", FRAME)
    expected = [aic(oracle, tuple(terms)) for terms in fit.path["terms"]]
    np.testing.assert_allclose(fit.path["score"], expected, rtol=1e-7)
    best = min(every_model(), key=lambda terms: aic(oracle, terms))
    assert tuple(fit.terms) == best
    np.testing.assert_allclose(fit.table()["se"], np.sqrt(oracle(best)[3].diagonal()), rtol=1e-4)


def test_an_exact_search_lists_the_models_that_brute_force_does(oracle):
    fit = regspec.fit(f"{FORMULA} | select=subset(AIC, top=6)", FRAME)
    expected = sorted(every_model(), key=lambda terms: aic(oracle, terms))[:6]
    assert [tuple(terms) for terms in fit.models["terms"]] == expected


def held_out_squares(oracle, terms):
    squares = []
    for _, held in FRAME.groupby("fold"):
        beta = oracle(terms, FRAME.drop(held.index))[2]
        squares.extend((held["y"] - columns_of(terms, held) @ beta) ** 2)
    return np.mean(squares)


def test_folds_are_fitted_by_the_estimator(oracle):
    expected = held_out_squares(oracle, ("a", "c"))
    validated = regspec.fit("y ~ a + c | validate=cv(fold)", FRAME).validation.metrics
    assert validated.loc["rmse", "estimate"] ** 2 == pytest.approx(expected, rel=1e-4)
    tuned = regspec.fit("y ~ a + c | select=forward(cv(fold, metric=mse))", FRAME)
    assert tuned.path["score"].iloc[-1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "clauses",
    [
        "select=forward | infer=split",
        "select=forward | keep=a | infer=double",
        "select=forward(pvalue) | infer=naive",
        "select=subset(cv(3)) | infer=naive",
        "select=forward(stability(pairs=3)) | infer=naive",
    ],
)
def test_other_recipes_find_the_strong_term_and_keep_the_estimators_variances(mixed, clauses):
    fit = regspec.fit(f"{FORMULA} | {clauses}", FRAME)
    np.testing.assert_allclose(fit.coef[fit.coef != 0], mixed_oracle(fit.terms)[2], atol=1e-5)
    assert fit.table().loc["a", "lower"] > 0
    assert fit.chosen["correlation"] > 0.5


def test_tests_take_the_estimators_degrees_of_freedom(mixed):
    table = regspec.fit(FORMULA, FRAME).table()
    assert (table["df"] == GROUPS.max() - 1).all()
    np.testing.assert_allclose(table["p"], 2 * stats.t.sf(table["statistic"].abs(), GROUPS.max() - 1))


def test_nuisance_parameters_are_saved(mixed, tmp_path):
    fit = regspec.fit(FORMULA, FRAME)
    fit.save(tmp_path / "model.json")
    assert regspec.load(tmp_path / "model.json").chosen["correlation"] == fit.chosen["correlation"]


def test_an_estimator_brings_its_own_penalised_path(median):
    fit = regspec.fit(f"{FORMULA} | penalty=lasso(lambda=[0.3, 0.1, 0.03], criterion=cv(fold))", FRAME)
    x = FRAME[list(NAMES)]
    spread = x.std(ddof=0)
    expected = QuantileRegressor(alpha=fit.chosen["lambda"] / 2).fit(x / spread, FRAME["y"])
    np.testing.assert_allclose(fit.coef[1:], expected.coef_ / spread, atol=1e-8)
    assert fit.path["score"].notna().all()


def test_its_automatic_grid_starts_empty_and_relax_refits_by_the_estimator(median):
    fit = regspec.fit(f"{FORMULA} | penalty=lasso(criterion=AIC, relax=true, max=2)", FRAME)
    assert fit.path["size"].iloc[0] == 0 and fit.path["size"].max() == 2
    np.testing.assert_allclose(fit.coef[fit.coef != 0], median_oracle(fit.terms)[2], atol=1e-8)


@pytest.mark.parametrize(
    "clause", ["penalty=lasso", "penalty=lasso(bound=1)", "reduce=pcr", "select=subset(size(2), ridge=1)"]
)
def test_a_method_that_would_ignore_the_estimator_is_refused(mixed, clause):
    with pytest.raises(regspec.SpecError, match="cannot take"):
        regspec.fit(f"{FORMULA} | {clause}", FRAME)
