"""Metrics have limits, name their horizon, and say why they are missing. Risks have observed / expected."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec


def events(random, n, shift=0.0):
    x = random.normal(size=n)
    return pd.DataFrame({"x": x, "y": (random.logistic(size=n) < x + shift) * 1})


def lifetimes(random, n, rate=1.0):
    x = random.normal(size=n)
    lasted = random.exponential(np.exp(-x) / rate)
    followed = random.uniform(0, 3, n)
    arm = np.where(x > 0, "treated", "control")
    return pd.DataFrame({"x": x, "t": np.minimum(lasted, followed), "e": lasted < followed, "arm": arm})


def test_observed_to_expected_is_events_over_summed_risks():
    random = np.random.default_rng(0)
    fit = regspec.fit("y ~ x", events(random, 300))
    site = events(random, 200, shift=2)
    assert fit.evaluate(site)["observed_to_expected"] == pytest.approx(site.y.sum() / fit.predict(site).sum())


@pytest.mark.parametrize(
    ("draw", "spec"), [(events, "y ~ x"), (lifetimes, "Surv(t, e) ~ x | family=cox(horizon=1)")]
)
def test_limits_cover_the_scores_of_a_very_large_sample(draw, spec):
    random = np.random.default_rng(1)
    fit = regspec.fit(spec, draw(random, 300))
    truth = fit.evaluation(draw(random, 200_000, 0.7)).metrics["estimate"]
    covered = []
    for _ in range(1000):
        metrics = fit.evaluation(draw(random, 200, 0.7)).metrics
        covered.append(truth.between(metrics["lower"], metrics["upper"]))
    assert pd.DataFrame(covered).mean().between(0.91, 0.995).all()


def test_limits_stay_in_range_and_count_the_clusters():
    data = events(np.random.default_rng(2), 120).assign(site=np.arange(120) % 6)
    metrics = regspec.fit("y ~ x | cluster=site | validate=cv(3)", data).validation.metrics
    slope = metrics.loc["calibration_slope"]
    assert slope["upper"] - slope["estimate"] == pytest.approx(stats.t.ppf(0.975, 5) * slope["se"])
    assert 0 < metrics.loc["auc", "lower"] < metrics.loc["auc", "estimate"] < metrics.loc["auc", "upper"] < 1


def test_metrics_of_a_risk_name_their_horizon():
    data = lifetimes(np.random.default_rng(3), 200)
    fit = regspec.fit("Surv(t, e) ~ x | family=cox(horizon=1.5) | validate=cv(3)", data)
    for metrics in (fit.validation.metrics, fit.evaluation(data).metrics):
        assert metrics["horizon"].dropna().to_dict() == {
            "auc": 1.5,
            "brier": 1.5,
            "observed_to_expected": 1.5,
        }
    assert "AUC at 1.5" in fit.summary()


def test_a_missing_metric_says_why():
    random = np.random.default_rng(4)
    data = events(random, 100)
    notes = regspec.fit("y ~ x", data).evaluation(data[data.y == 1]).notes
    assert any("no auc" in note and "both outcomes" in note for note in notes)

    data = lifetimes(random, 100)
    fit = regspec.fit("Surv(t, e) ~ x | family=cox(horizon=1)", data)
    assert any("no brier" in note and "horizon" in note for note in fit.evaluation(data[data.t < 0.5]).notes)


def test_survival_by_a_column_draws_each_groups_kaplan_meier_curve():
    data = lifetimes(np.random.default_rng(5), 80)
    fit = regspec.fit("Surv(t, e) ~ x", data)
    curves = {line.get_label(): line for line in fit.plot("survival", by="arm").axes[0].lines}
    for arm, rows in data.groupby("arm"):
        expected = stats.ecdf(stats.CensoredData.right_censored(rows.t, ~rows.e)).sf
        times, heights = curves[arm].get_data()
        # A step lies within rounding of its event, on either side.
        np.testing.assert_allclose(heights, expected.evaluate(times + 1e-6), atol=1e-12)
    with pytest.raises(regspec.RegspecError, match="fewer groups"):
        fit.plot("survival", by="x")
    with pytest.raises(regspec.RegspecError, match="by="):
        fit.plot("coef", by="arm")
