"""Limits hold by default when counts vary more within groups than their family allows."""

import numpy as np
import pandas as pd
import pytest

import regspec

SPECS = ["count ~ x + (1 | site) | family=poisson", "cbind(hits, 20 - hits) ~ x + (1 | site)"]


def sites(seed, overdispersed=True):
    """The column x has no effect."""
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(20), 12)
    eta = random.normal(0, 0.5, 20)[site]
    if overdispersed:
        eta += random.normal(0, 0.8, len(site))
    return pd.DataFrame(
        {
            "site": site,
            "x": random.normal(size=len(site)),
            "count": random.poisson(np.exp(1.5 + eta)),
            "hits": random.binomial(20, 1 / (1 + np.exp(-eta))),
        }
    )


@pytest.mark.parametrize("spec", SPECS)
def test_a_useless_term_is_seldom_significant(spec):
    rejections = sum(regspec.fit(spec, sites(seed)).table().loc["x", "p"] < 0.05 for seed in range(60))
    assert rejections <= 9  # At 5%, more has a chance below 1 in 1,000. Classical errors give about 20.


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize(("overdispersed", "se"), [(True, "robust"), (False, "classical")])
def test_errors_are_robust_only_where_they_must_be(spec, overdispersed, se):
    data = sites(0, overdispersed)
    written = regspec.fit(f"{spec} | se={se}", data)
    pd.testing.assert_frame_equal(regspec.fit(spec, data).cov, written.cov)


@pytest.mark.parametrize("spec", SPECS)
def test_selection_seldom_takes_a_useless_term(spec):
    taken = sum(len(regspec.fit(f"{spec} | select=forward(BIC)", sites(seed)).terms) for seed in range(60))
    assert taken <= 6  # BIC on 240 rows takes 2%, at which more has a chance below 1 in 1,000.


def test_the_default_selection_finds_an_effect_between_groups():
    data = sites(0)
    data["arm"] = data["site"] % 2
    noise = (
        np.random.default_rng(1).normal(0, 0.8, len(data))
        + np.random.default_rng(2).normal(0, 0.3, 20)[data["site"]]
    )
    data["count"] = np.random.default_rng(3).poisson(np.exp(2.5 + data["arm"] + noise))
    assert regspec.fit("count ~ x + arm + (1 | site) | family=poisson | select=forward", data).terms == [
        "arm"
    ]


def test_the_summary_names_the_errors_and_their_reason():
    summary = " ".join(regspec.fit(SPECS[0], sites(0)).summary().split())
    assert "(jackknife over groups) standard errors, because the response is overdispersed" in summary
