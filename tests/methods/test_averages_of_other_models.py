"""An average of models that have random effects, smooths or a scale agrees with those models' own fits."""

import numpy as np
import pandas as pd
import pytest

import regspec

AVERAGED = "select=subset(AICc, top=4, average=true)"


@pytest.fixture(scope="module")
def sites():
    random = np.random.default_rng(3)
    site = np.repeat(np.arange(30), 6)
    x, z = random.normal(size=(2, len(site)))
    eta = 1 + 0.5 * x + 0.1 * x**2 + 0.1 * z + random.normal(0, 0.7, 30)[site]
    count = random.poisson(np.exp(eta) * random.gamma(2, 0.5, len(site)))
    return pd.DataFrame({"site": site, "x": x, "z": z, "count": count, "y": np.log1p(count)})


def test_theta_is_that_of_the_best_mixed_model(sites):
    fit = regspec.fit(f"count ~ x + z + (1 | site) | family=negbin | {AVERAGED}", sites)
    best = regspec.fit(f"count ~ {' + '.join(fit.models['terms'][0])} + (1 | site) | family=negbin", sites)
    assert fit.chosen["theta"] == pytest.approx(best.chosen["theta"], rel=1e-3)
    assert fit.chosen["deviance"] == pytest.approx(best.chosen["deviance"], abs=1e-3)
    between = fit.random["sd"][0] ** 2
    within = np.log1p(1 / sites["count"].mean() + 1 / best.chosen["theta"])
    assert fit.icc == pytest.approx(between / (between + within), rel=1e-3)


@pytest.mark.parametrize(("family", "parameters"), [("poisson", 3), ("negbin", 4)])
def test_the_deviance_of_mixed_counts_is_minus_twice_the_log_likelihood(sites, family, parameters):
    chosen = regspec.fit(f"count ~ x + (1 | site) | family={family}", sites).chosen
    assert chosen["deviance"] == pytest.approx(chosen["AIC"] - 2 * parameters)


def test_hubers_scale_is_that_of_the_best_model(sites):
    fit = regspec.fit(f"y ~ x + z | family=huber | {AVERAGED}", sites)
    best = regspec.fit(f"y ~ {' + '.join(fit.models['terms'][0])} | family=huber", sites)
    assert fit.chosen["scale"] == pytest.approx(best.chosen["scale"], rel=1e-5)


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_a_smooth_has_the_weighted_mean_of_the_degrees_of_freedom(sites, groups):
    fit = regspec.fit(f"y ~ s(x) + z{groups} | {AVERAGED}", sites)
    edf = []
    for terms in fit.models["terms"]:
        if "s(x)" in terms:
            edf.append(regspec.fit(f"y ~ {' + '.join(terms)}{groups}", sites).table().loc["s(x)", "edf"])
        else:
            edf.append(terms.count("x"))
    assert fit.table().loc["s(x)", "edf"] == pytest.approx(fit.models["weight"] @ edf, rel=1e-3)


def test_an_average_keeps_the_best_models_note_on_overdispersion(sites):
    fit = regspec.fit(f"count ~ x + z + (1 | site) | family=poisson | {AVERAGED}", sites)
    assert "family=negbin" in " ".join(fit.notes)
