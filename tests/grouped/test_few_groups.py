"""Tests and limits of a non-gaussian mixed model allow for how few its groups are."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec

SITE = np.repeat(np.arange(9), 40)


def large_counts():
    """Each site's mean is all but exact, so the sites' log means are the data of a small linear model."""
    random = np.random.default_rng(3)
    arm = np.array([*"abc"])[SITE % 3]
    counts = random.poisson(np.exp(5 + random.normal(0, 0.6, 9)[SITE] + (arm == "b")))
    return pd.DataFrame({"site": SITE, "arm": arm, "count": counts, "x": random.normal(size=len(SITE))})


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_limits_between_groups_are_those_of_a_regression_of_their_means(family):
    data = large_counts()
    means = data.groupby(["site", "arm"], as_index=False)["count"].mean()
    expected = regspec.fit("log(count) ~ arm", means).table()
    table = regspec.fit(f"count ~ arm + x + (1 | site) | family={family}", data).table()
    np.testing.assert_allclose(table[["lower", "upper"]][:3], expected[["lower", "upper"]], atol=0.005)
    assert table.loc["x", "df"] > 1000


def test_a_factor_has_the_critical_value_of_the_analysis_of_variance():
    data = large_counts()
    logs = np.log(data.groupby(["arm", "site"])["count"].mean())
    exact = stats.f_oneway(logs["a"], logs["b"], logs["c"])
    # Scaling the arms' differences puts the exact test at 5%.
    stretch = np.sqrt(stats.f.isf(0.05, 2, 6) / exact.statistic)
    data["shift"] = (1 - stretch) * data["arm"].map(logs.groupby("arm").mean())
    tests = regspec.fit("count ~ arm + offset(shift) + (1 | site) | family=poisson", data).tests()
    assert tests.loc["arm", "p"] == pytest.approx(0.05, abs=0.001)


@pytest.mark.parametrize("clause", ["", " | se=classical"])
@pytest.mark.parametrize(
    "spec",
    [
        "count > 150 ~ {}",
        "count ~ {} | family=poisson",
        "Surv(count, count < 165) ~ {}",
        "grade ~ {} | family=ordinal",
    ],
)
def test_a_term_of_one_column_has_the_p_value_of_its_row(spec, clause):
    data = large_counts().assign(dose=SITE % 2)
    data["count"] = np.random.default_rng(0).poisson(20 * np.log(data["count"]) + 45 + 3 * data["x"])
    data["grade"] = np.digitize(data["count"], [145, 160])
    fit = regspec.fit(spec.format("dose + x + (1 | site)") + clause, data)
    table = fit.table().loc[["dose", "x"]]
    np.testing.assert_allclose(fit.tests()["p"], table["p"], rtol=1e-6)
    if clause:
        np.testing.assert_allclose(table["p"], 2 * stats.norm.sf(np.abs(table["statistic"])), rtol=1e-6)
    else:
        assert 3 < table.loc["dose", "df"] < 7
