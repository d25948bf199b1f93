"""Limits for a group's effect, and for a mean over groups, allow for all that was estimated."""

import numpy as np
import pandas as pd
import pytest

import regspec

SITE = np.repeat(np.arange(8), [3, 6, 9, 12, 20, 30, 50, 70])


def sites(seed):
    random = np.random.default_rng(seed)
    effects = random.normal(size=8)
    arm = random.integers(0, 2, len(SITE))
    y = effects[SITE] + 0.5 * arm + random.normal(size=len(SITE))
    return pd.DataFrame(
        {"site": SITE, "arm": arm, "y": y, "count": random.poisson(np.exp(1 + effects[SITE]))}
    ), effects


def test_a_mean_has_the_variance_of_its_own_weights_on_the_rows():
    data, _ = sites(0)
    fit = regspec.fit("y ~ arm + (1 | site)", data)
    between, within = fit.random["sd"] ** 2
    shared = between * (SITE[:, None] == SITE)
    covariance = shared + within * np.eye(len(SITE))
    precision = np.linalg.inv(covariance)
    x = np.column_stack([np.ones(len(SITE)), data["arm"]])
    to_coefficients = np.linalg.solve(x.T @ precision @ x, x.T @ precision)
    to_effects = shared @ precision @ (np.eye(len(SITE)) - x @ to_coefficients)
    weights = np.array([[1, 0], [1, 1]]) @ to_coefficients + to_effects.mean(axis=0)
    means = fit.means("arm")
    np.testing.assert_allclose(means["estimate"], weights @ data["y"])
    np.testing.assert_allclose(means["se"] ** 2, np.diag(weights @ covariance @ weights.T))
    assert fit.contrast("arm")["se"].item() == pytest.approx(fit.table().loc["arm", "se"])


@pytest.mark.parametrize("spec", ["y ~ arm + (1 | site)", "count ~ arm + (1 | site) | family=poisson"])
def test_limits_cover_the_effects_of_few_groups(spec):
    covered = []
    for seed in range(40):
        data, effects = sites(seed)
        table = regspec.fit(spec, data).group_effects
        covered.append((table["lower"] < effects) & (effects < table["upper"]))
    assert np.mean(covered) > 0.88  # With the intercept taken as known, it is about 0.7.


def test_a_variance_estimated_at_zero_leaves_the_effects_uncertain():
    data, _ = sites(0)
    data["y"] -= 0.95 * data.groupby("site")["y"].transform("mean")
    fit = regspec.fit("y ~ 1 + (1 | site)", data)
    assert fit.random["sd"].iloc[0] == 0
    assert (fit.group_effects["se"] > 0).all()
