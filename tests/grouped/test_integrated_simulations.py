"""Non-gaussian random effects on simulated rows whose truth is known, and on rows that cannot be fitted."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regspec

SPECS = {
    "binomial": "b ~ {} | family=binomial",
    "negbin": "count ~ {} | family=negbin",
    "ordinal": "grade ~ {} | family=ordinal",
    "cox": "Surv(t, e) ~ {}",
}


def sites(rng, count=60, size=15, sd=0.7, slope_sd=0.0):
    site = np.repeat(np.arange(count), size)
    n = len(site)
    x = rng.standard_normal(n)
    eta = rng.normal(0.5, slope_sd, count)[site] * x + 0.4 * (site % 2) + rng.normal(0, sd, count)[site]
    time = rng.exponential(np.exp(-eta))
    end = rng.exponential(2, n)
    columns = {
        "b": rng.binomial(1, special.expit(eta)),
        "count": rng.poisson(rng.gamma(2, np.exp(eta))),
        "grade": np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
        "t": np.minimum(time, end),
        "e": (time < end) * 1,
    }
    noise = {"z": rng.standard_normal(n), "day": rng.integers(8, size=n)}
    return pd.DataFrame({"site": site, "arm": site % 2, "x": x, **noise, **columns})


@pytest.mark.parametrize("family", SPECS)
def test_each_family_recovers_its_effects(family):
    rng = np.random.default_rng(1)
    fits = [regspec.fit(SPECS[family].format("arm + x + (1 | site)"), sites(rng, 120)) for _ in range(30)]
    arms = pd.DataFrame([fit.table().loc["arm"] for fit in fits])
    assert np.mean(abs(arms["estimate"] - 0.4) < 1.96 * arms["se"]) > 0.8
    assert np.mean([fit.coef["x"] for fit in fits]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([fit.random["sd"].iloc[0] for fit in fits]) == pytest.approx(0.7, abs=0.07)


def test_a_new_site_gets_the_average_risk():
    rng = np.random.default_rng(2)
    site = np.repeat(np.arange(1500), 10)
    y = rng.binomial(1, special.expit(rng.normal(-2.5, 2, 1500)[site]))
    fit = regspec.fit("y ~ 1 + (1 | site)", {"site": site, "y": y})
    assert fit.predict({"site": [-1]}).iloc[0] == pytest.approx(y.mean(), abs=0.005)


@pytest.mark.parametrize("family", SPECS)
def test_errors_by_cluster_are_those_of_refitting_without_each(family):
    """The slopes vary by site, which the model leaves out."""
    data = sites(np.random.default_rng(3), 24, 25, slope_sd=0.6)
    spec = SPECS[family].format("arm + x + (1 | site)")
    refits = np.array([regspec.fit(spec, data[data.site != site]).coef[["arm", "x"]] for site in range(24)])
    found = regspec.fit(f"{spec} | cluster=site", data).table()["se"][["arm", "x"]]
    np.testing.assert_allclose(found, refits.std(axis=0) * np.sqrt(23), rtol=0.12)


@pytest.mark.parametrize("family", SPECS)
@pytest.mark.parametrize("random", ["(1 | site)", "(1 | site) + (1 | day)"])
def test_counts_are_repeated_rows_and_a_search_finds_plain_fits(family, random):
    data = sites(np.random.default_rng(4), 20, 8)
    data["copies"] = 1 + data.index % 3
    spec = SPECS[family].format(f"arm + x + z + {random}")
    chosen = regspec.fit(f"{spec} | weights=counts(copies) | select=backward", data)
    repeated = data.loc[data.index.repeat(data.copies)]
    plain = regspec.fit(SPECS[family].format(" + ".join([*chosen.terms, random])), repeated)
    assert chosen.chosen["AIC"] == pytest.approx(plain.chosen["AIC"], abs=1e-3)
    np.testing.assert_allclose(chosen.coef[plain.coef.index], plain.coef, atol=1e-3)


@pytest.mark.parametrize("family", SPECS)
def test_a_variance_of_zero_is_an_answer(family):
    rng = np.random.default_rng(5)
    for _ in range(8):
        fit = regspec.fit(SPECS[family].format("x + (x | site)"), sites(rng, 10, 8, sd=0.0))
        assert np.isfinite(fit.table()["se"]).all()
    alike = pd.concat([sites(rng, 1, 60)] * 4, ignore_index=True)
    alike["site"] = alike.index // 60
    fit = regspec.fit(SPECS[family].format("x + (1 | site)"), alike)
    plain = regspec.fit(SPECS[family].format("x"), alike)
    assert fit.random["sd"].iloc[0] == 0 and "estimated at 0" in " ".join(fit.notes)
    np.testing.assert_allclose(fit.coef, plain.coef, atol=1e-4)
    assert fit.chosen["AIC"] == pytest.approx(plain.chosen["AIC"] + 2, abs=0.01)


def test_counts_in_the_millions_keep_their_digits():
    """A rate is then known exactly within each site, so the model is a linear one of the sites' log rates."""
    rng = np.random.default_rng(6)
    logs = rng.normal(18, 0.5, 25)
    site = np.repeat(np.arange(25), 4)
    fit = regspec.fit(
        "y ~ 1 + (1 | site) | family=poisson", {"site": site, "y": rng.poisson(np.exp(logs[site]))}
    )
    assert fit.random["sd"].iloc[0] == pytest.approx(logs.std(), rel=1e-3)
    assert fit.table()["se"].iloc[0] == pytest.approx(logs.std() / 5, rel=1e-2)


def test_overdispersion_within_groups_gets_a_note():
    data = sites(np.random.default_rng(7))
    spec = "count ~ x + (1 | site) | family=poisson"
    assert "family=negbin" in " ".join(regspec.fit(spec, data).notes)
    even = data.assign(count=np.random.default_rng(8).poisson(np.exp(0.5 * data.x + data.site % 3 - 2)))
    assert "family=negbin" not in " ".join(regspec.fit(spec, even).notes)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("arm ~ x + (1 | site)", "never varies within a group of site"),
        ("b ~ x + copy + (1 | site)", "separation"),
        ("b ~ x + copy + (1 | site) + (1 | day)", "separation"),
        ("count ~ x + (1 | site) | family=quasipoisson", "random effects"),
        ("count ~ x + (1 | site) | family=poisson(dispersion=2)", "dispersion"),
    ],
)
def test_what_cannot_be_fitted_is_a_clear_error(spec, words):
    data = sites(np.random.default_rng(9), 12, 10)
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, data.assign(copy=data.b * (data.day < 3)))
