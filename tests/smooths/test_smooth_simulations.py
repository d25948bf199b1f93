"""Smooths on simulated rows whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regspec

DRAWS = 60


def test_selection_tells_curves_from_lines_and_noise():
    rng = np.random.default_rng(0)
    right = 0
    for _ in range(10):
        x = pd.DataFrame(rng.standard_normal((1000, 10)).clip(-2.5, 2.5)).add_prefix("x")
        y = np.sin(2 * x.x0) + 0.4 * x.x1**2 + x.x2.abs() + 0.4 * x.x3 + rng.standard_normal(1000)
        right += regspec.fit("y ~ s(.) | select=forward", x.assign(y=y)).terms == [
            "s(x0)",
            "s(x1)",
            "s(x2)",
            "x3",
        ]
    assert right >= 7


def independent(rng, eta, site):
    return eta + rng.standard_normal(len(eta))


def in_sites(rng, eta, site):
    return independent(rng, eta, site) + rng.normal(0, 0.7, site.max() + 1)[site]


def events(rng, eta, site):
    return rng.binomial(1, special.expit(eta))


def overdispersed(rng, eta, site):
    return 4 * rng.poisson(np.exp(eta) * 5 / 4)


@pytest.mark.parametrize(
    ("clauses", "draw", "level"),
    [
        ("", independent, 0.0),
        (" | weights=w", independent, 0.0),
        (" | cluster=site", in_sites, 0.0),
        (" + (1 | site)", in_sites, 0.0),
        (" | family=binomial", events, 0.0),
        (" | family=poisson", overdispersed, np.log(5)),
    ],
)
def test_limits_cover_and_the_test_holds_its_level(clauses, draw, level):
    """The useless column is constant within sites, where errors that ignore those would be far too small."""
    rng = np.random.default_rng(1)
    site = np.arange(400) // 10
    grid = pd.DataFrame({"a": np.linspace(-1.5, 1.5, 9), "b": 0.0, "site": -1})
    truth = level + np.sin(2 * grid.a)
    covered = []
    rejected = []
    for _ in range(DRAWS):
        data = pd.DataFrame({"a": rng.standard_normal(400), "b": rng.standard_normal(40)[site], "site": site})
        data["y"] = draw(rng, np.sin(2 * data.a), site)
        fit = regspec.fit(f"y ~ s(a) + s(b){clauses}", data.assign(w=rng.lognormal(0, 0.7, 400)))
        limits = fit.predict(grid, "link", interval="confidence")
        covered.append(np.mean((limits.lower < truth) & (truth < limits.upper)))
        rejected.append(fit.table().p["s(b)"] < 0.05)
    assert np.mean(covered) > 0.88
    assert np.mean(rejected) < 0.14
