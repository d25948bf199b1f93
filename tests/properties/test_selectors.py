"""Adaptive weights, signs in plain fits, subsets under ridge and strata, each against its definition."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import regspec
from regspec.families.loss import Observed
from tests.properties.cases import seeds
from tests.responses import drawn, partial_log_likelihood

ROWS, COLUMNS = 50, 6


def study(seed, shared=1):
    """Standardised columns, a centred response, and both as a frame."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS, COLUMNS)) + shared * random.normal(size=(ROWS, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x @ random.normal(size=COLUMNS) * shared / 2 + random.normal(size=ROWS)
    return x, y - y.mean(), pd.DataFrame(x).add_prefix("x").assign(y=y)


@given(seeds, st.sampled_from([0.2, 0.02]))
def test_the_adaptive_lasso_is_optimal_for_the_reciprocals_of_least_squares(seed, lambda_):
    x, y, frame = study(seed)
    beta = regspec.fit(f"y ~ . | penalty=lasso({lambda_}, adaptive=plain)", frame).coef.to_numpy()[1:]
    pull = x.T @ (y - x @ beta) / ROWS * np.abs(np.linalg.lstsq(x, y)[0]) / lambda_
    np.testing.assert_allclose(pull[beta != 0], np.sign(beta[beta != 0]), atol=1e-5)
    assert (np.abs(pull[beta == 0]) <= 1).all()


@given(seeds)
def test_a_plain_fit_with_signs_is_bounded_least_squares(seed):
    x, y, frame = study(seed)
    found = regspec.fit("y ~ . | positive=x0 + x1 | negative=x2", frame).coef.to_numpy()[1:]
    bounds = [0, 0, *[-np.inf] * 4], [np.inf, np.inf, 0, *[np.inf] * 3]
    np.testing.assert_allclose(found, optimize.lsq_linear(x, y, bounds, "bvls").x, atol=1e-8)


@given(seeds, st.sampled_from([0.005, 0.1]), st.sampled_from([0.03, 0.1]))
def test_subset_under_ridge_equals_brute_force(seed, ridge, price):
    # Among columns so alike, the best subset is seldom the one that a greedy walk finds.
    x, y, frame = study(seed, shared=5)

    def fit(inside):
        beta, own = np.zeros(COLUMNS), x[:, inside]
        beta[inside] = np.linalg.solve(own.T @ own + ROWS * ridge * np.eye(inside.sum()), own.T @ y)
        return beta

    def objective(beta):
        return np.mean((y - x @ beta) ** 2) + ridge * beta @ beta + price * np.count_nonzero(beta)

    best = min((fit(np.array(inside)) for inside in product([False, True], repeat=COLUMNS)), key=objective)
    found = regspec.fit(f"y ~ . | select=subset(ridge={ridge}, criterion=L0({price}))", frame)
    np.testing.assert_allclose(found.coef.to_numpy()[1:], best, atol=1e-7)


@given(seeds)
def test_each_stratum_has_risk_sets_of_its_own(seed):
    (x, _, frame), random = study(seed), np.random.default_rng(seed)
    y, follow_up = drawn("cox", x[:, 0] / 2, random)
    follow_up.stratum[:] = random.integers(3, size=ROWS)
    fit = regspec.fit(
        "Surv(t, y) ~ x0 + x1 + strata(g)", frame.assign(y=y, t=follow_up.stop, g=follow_up.stratum)
    )
    observed = Observed(y, np.ones(ROWS), np.ones(ROWS), follow_up)
    expected = partial_log_likelihood(observed, x[:, :2] @ fit.coef.to_numpy(), efron=True)
    assert fit.chosen["deviance"] == pytest.approx(-2 * expected)
