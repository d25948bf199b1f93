"""By simulation, tests keep their level and selection leaves out noise, however the rows were drawn."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import regspec

RESPONSES = ["y", "b", "Surv(t, e)"]


@pytest.fixture
def random():
    return np.random.default_rng(11)


def noise(random, rows, columns):
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def with_outcomes(frame, eta, random):
    """A number, an event and a censored time, each with this linear predictor."""
    size = len(frame)
    lasted = random.exponential(np.exp(-eta))
    followed = random.uniform(0, 2, size)
    return frame.assign(
        y=eta + random.normal(size=size),
        b=1 * (random.logistic(size=size) < eta),
        t=np.minimum(lasted, followed),
        e=1 * (lasted < followed),
    )


def assert_rate_at_most(rate, times, trial):
    """It fails if the trial comes out true more often than it would 999 times in 1,000 at this rate."""
    assert sum(trial() for _ in range(times)) <= stats.binom.ppf(0.999, times, rate)


def misses(row, truth):
    return not row["lower"] <= truth <= row["upper"]


@pytest.mark.parametrize("response", RESPONSES)
def test_four_treated_clusters_of_unequal_size(response, random):
    site = np.repeat(np.arange(24), np.geomspace(4, 60, 24).astype(int))

    def trial():
        frame = pd.DataFrame({"site": site, "arm": 1 * (random.permutation(24) < 4)[site]})
        frame = with_outcomes(frame, random.normal(0, 0.4, 24)[site], random)
        return misses(regspec.fit(f"{response} ~ arm | cluster=site", frame).table().loc["arm"], 0)

    assert_rate_at_most(0.05, 120, trial)


@pytest.mark.parametrize("response", RESPONSES)
def test_sampling_weights(response, random):
    def trial():
        frame = noise(random, 400, 1).assign(w=random.lognormal(0, 0.9, 400))
        frame = with_outcomes(frame, 0.4 * frame["x0"].to_numpy(), random)
        return misses(regspec.fit(f"{response} ~ x0 | weights=w", frame).table().loc["x0"], 0.4)

    assert_rate_at_most(0.05, 150, trial)


def test_overdispersed_counts_with_unequal_exposures(random):
    def trial():
        years = random.lognormal(1, 1.2, 300)
        data = {"arm": np.arange(300) % 2, "years": years, "y": random.poisson(random.gamma(1.5, years))}
        fit = regspec.fit("y ~ arm + offset(log(years)) | family=poisson", data)
        return misses(fit.table().loc["arm"], 0)

    assert_rate_at_most(0.05, 150, trial)


def drifting(random, periods):
    return signal.lfilter([1], [1, -0.7], random.normal(size=periods + 40))[40:]


@pytest.mark.parametrize("column", ["x", "week", "late"])
def test_ordered_rows_that_drift_together(column, random):
    week = np.arange(200)

    def trial():
        data = {
            "x": drifting(random, 200),
            "y": drifting(random, 200),
            "week": week,
            "late": 1 * (week > 160),
        }
        return misses(regspec.fit(f"y ~ {column} | order=week", data).table().loc[column], 0)

    assert_rate_at_most(0.05, 150, trial)


@pytest.mark.parametrize("clause", ["", " | select=forward(pvalue) | infer=naive"])
def test_a_season_is_tested_though_it_has_more_columns_than_there_are_spans(clause, random):
    time = np.arange(120)
    data = {"time": time, "month": time % 12, "y": drifting(random, 120) + 2 * np.sin(time * np.pi / 6)}
    assert regspec.fit(f"y ~ factor(month) | order=time{clause}", data).tests()["p"].item() < 0.001


def test_a_season_that_does_nothing_is_seldom_significant(random):
    time = np.arange(120)

    def trial():
        data = {"time": time, "month": time % 12, "y": drifting(random, 120)}
        return regspec.fit("y ~ factor(month) | order=time", data).tests()["p"].item() < 0.05

    assert_rate_at_most(0.05, 60, trial)


def test_a_short_panel_whose_clusters_share_their_years(random):
    year, site = np.divmod(np.arange(180), 30)

    def trial():
        y = random.normal(size=6)[year] + random.normal(size=30)[site] + random.normal(size=180)
        data = {"x": random.normal(size=6)[year], "y": y, "year": year, "site": site}
        return misses(regspec.fit("y ~ x | order=year | cluster=site", data).table().loc["x"], 0)

    assert_rate_at_most(0.05, 60, trial)


def test_clusters_that_share_a_drift(random):
    week, site = np.divmod(np.arange(1500), 15)

    def column():
        return drifting(random, 100)[week] + random.normal(size=15)[site] + random.normal(size=1500)

    def trial():
        data = {"x": column(), "y": column(), "week": week, "site": site}
        return misses(regspec.fit("y ~ x | order=week | cluster=site", data).table().loc["x"], 0)

    assert_rate_at_most(0.05, 100, trial)


def test_limits_for_a_risk_allow_for_clusters(random):
    site = np.repeat(np.arange(30), 12)

    def trial():
        x = random.normal(size=360)
        latent = 0.6 * random.normal(size=30)[site] + 0.8 * random.normal(size=360)
        data = {"site": site, "x": x, "t": -np.log(stats.norm.cdf(latent)) / np.exp(x / 2), "e": np.ones(360)}
        fit = regspec.fit("Surv(t, e) ~ x | cluster=site", data)
        return misses(fit.predict({"x": [0.0]}, horizon=0.7, interval="confidence").iloc[0], 1 - np.exp(-0.7))

    assert_rate_at_most(0.05, 80, trial)


@pytest.mark.parametrize("method", ["forward", "subset", "stepwise", "backward(pvalue(remove=0.05))"])
def test_selection_leaves_out_noise_that_varies_by_cluster(method, random):
    site = np.repeat(np.arange(24), 25)
    chosen = []
    for _ in range(25):
        frame = noise(random, 24, 5).iloc[site].assign(site=site, dose=random.normal(size=600))
        frame["y"] = 0.5 * frame["dose"] + random.normal(0, 0.6, 24)[site] + random.normal(size=600)
        chosen += regspec.fit(f"y ~ . | cluster=site | select={method}", frame).terms
    assert chosen.count("dose") == 25
    # BIC takes two fifths of the noise.
    assert len(chosen) - 25 < 0.2 * 125


@pytest.mark.parametrize("response", RESPONSES)
def test_selection_under_sampling_weights(response, random):
    def trial():
        frame = noise(random, 500, 6).assign(w=random.lognormal(0, 0.9, 500))
        frame = with_outcomes(frame, np.zeros(500), random)
        return bool(regspec.fit(f'{response} ~ cols("x*") | select=forward | weights=w', frame).terms)

    # Without weights, each of the six columns would enter if its χ² exceeded log n.
    assert_rate_at_most(6 * stats.chi2.sf(np.log(280), 1), 50, trial)


def test_double_selection_gives_the_average_effect_beside_an_interaction(random):
    def trial():
        frame = noise(random, 300, 3).assign(x0=random.normal(3, 1, 300), arm=np.arange(300) % 2)
        frame["y"] = frame["arm"] * (0.5 + 0.8 * (frame["x0"] - 3)) + random.normal(size=300)
        fit = regspec.fit("y ~ .^2 | keep=arm | penalty=lasso | infer=double", frame)
        return misses(fit.table().loc["arm"], 0.5)

    assert_rate_at_most(0.05, 40, trial)


@pytest.mark.parametrize("response", RESPONSES[1:])
def test_double_selection_does_not_exaggerate_an_effect_in_wide_data(response, random):
    def estimate():
        frame = noise(random, 200, 150)
        frame["d"] = (frame["x0"] + frame["x1"]) / 2 + random.normal(size=200)
        eta = frame["d"] / 2 + frame[["x0", "x2", "x3", "x4"]].sum(axis=1) / 2
        frame = with_outcomes(frame, eta.to_numpy(), random)
        spec = f'{response} ~ d + cols("x*") | keep=d | penalty=lasso(criterion=cv(5)) | infer=double'
        return regspec.fit(spec, frame).table().loc["d", "estimate"]

    assert np.mean([estimate() for _ in range(12)]) == pytest.approx(0.5, abs=0.18)
