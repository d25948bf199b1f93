"""These are the last steps of a study: subgroups, several quantiles, and their tables and figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec
from regspec.results.pairs import _holm
from tests.results.test_plots import assert_legible, row_names, texts

QUANTILES = "y ~ arm + age | family=quantile(c(0.75, 0.25, 0.5))"


@pytest.fixture(scope="module")
def trial():
    random = np.random.default_rng(0)
    size = 300
    data = pd.DataFrame(
        {
            "arm": random.choice(["control", "drug"], size),
            "sex": random.choice(["f", "m"], size),
            "age": random.uniform(30, 80, size),
            "centre": random.integers(172, 175, size),
            "visits": random.negative_binomial(1, 0.3, size),
            "years": random.uniform(1, 2, size),
        }
    )
    data["y"] = (data["arm"] == "drug") * (1 + (data["sex"] == "m")) + random.normal(size=size)
    data["good"] = data["y"] > 1
    return data


def differences(data, groups):
    means = data.groupby([groups, "arm"])["y"].mean().unstack()
    return means["drug"] - means["control"]


@pytest.mark.parametrize(
    ("modifier", "by", "groups"),
    [
        ("sex", "sex", lambda data: data["sex"]),
        ("factor(centre)", "centre", lambda data: data["centre"]),
        ("I(age >= 65)", "I(age >= 65)", lambda data: data["age"] >= 65),
    ],
)
def test_a_contrast_is_kept_within_what_it_interacts_with(trial, tmp_path, modifier, by, groups):
    regspec.fit(f"y ~ arm * {modifier} | contrast=arm", trial).save(tmp_path / "model.json")
    fit = regspec.load(tmp_path / "model.json")
    np.testing.assert_allclose(fit.contrast("arm", by=by)["estimate"], differences(trial, groups(trial)))
    assert f"within {by}" in fit.summary()


def test_a_number_with_many_values_makes_no_subgroups(trial):
    assert "within" not in regspec.fit("y ~ arm * age | contrast=arm", trial).summary()


def test_by_takes_a_calculation_and_keeps_whole_numbers_whole(trial):
    fit = regspec.fit("y ~ arm * I(age > 50)", trial)
    found = fit.contrast("arm", by="cut(age, c(0, 50, 100))")
    np.testing.assert_allclose(found["estimate"], differences(trial, trial["age"] > 50))
    assert str(fit.contrast("arm", by="centre").index[-1][0]) == "174"


def test_the_forest_has_each_subgroup_and_the_test_of_their_difference(trial):
    fit = regspec.fit("y ~ arm * sex | contrast=arm", trial)
    figure = fit.plot("contrast")
    assert row_names(figure) == ["arm", "drug vs control", "By sex", "f", "m"]
    np.testing.assert_allclose(figure.axes[0].lines[-1].get_xdata()[-2:], differences(trial, "sex"))
    assert "Interaction: p < 0.001" in texts(figure)
    assert_legible(figure)
    odds = regspec.fit("good ~ arm | contrast=arm", trial).plot("contrast", scale="odds")
    expected = stats.contingency.odds_ratio(pd.crosstab(trial["arm"], trial["good"]), kind="sample")
    assert odds.axes[0].lines[-1].get_xdata()[-1] == pytest.approx(expected.statistic)


def test_a_list_of_quantiles_makes_a_model_of_each(trial):
    fits = regspec.run(QUANTILES, trial)
    assert list(fits) == ["q0.75", "q0.25", "q0.5"]
    assert "pay_q0.75" in regspec.run(f"pay: {QUANTILES}", trial)
    alone = [regspec.fit(f"y ~ arm + age | family=quantile({tau})", trial) for tau in (0.25, 0.5, 0.75)]
    slopes = [fit.coef["arm[drug]"] for fit in alone]
    curve = fits.plot().axes[0].lines[-1]
    np.testing.assert_allclose(curve.get_xydata(), np.column_stack([[0.25, 0.5, 0.75], slopes]))
    for shown in (repr(fits), fits._repr_html_()):
        assert all(f"{slope:#.3g}" in shown for slope in slopes)
    with pytest.raises(regspec.SpecError, match=r"regspec\.run\(spec, data\)"):
        regspec.fit(QUANTILES, trial)


def test_other_models_are_plotted_by_name_as_ratios(trial):
    fits = regspec.compare({"crude": "good ~ arm", "adjusted": "good ~ arm + age"}, trial)
    arm, age = fits.plot().axes
    ratios = [fit.table()["odds_ratio"]["arm[drug]"] for fit in fits.values()]
    np.testing.assert_allclose(arm.lines[-1].get_ydata(), ratios)
    assert np.isnan(age.lines[-1].get_ydata()[0])


def test_several_models_are_saved_as_the_command_saves_them(trial, tmp_path):
    trial.to_csv(tmp_path / "comparison.csv", index=False)
    fits = regspec.compare(["y ~ 1", "y ~ 0 + age"], tmp_path / "comparison.csv")
    with pytest.raises(regspec.RegspecError, match="overwrite the input"):
        fits.save(tmp_path)
    fits.save(tmp_path / "out")
    assert "tabular" in (tmp_path / "out" / "side_by_side.tex").read_text()
    assert regspec.load(tmp_path / "out" / "model2.json").terms == ["age"]


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_expected_counts_are_those_of_the_family(trial, family):
    fit = regspec.fit(f"visits ~ age + offset(log(years)) | family={family}", trial)
    axes = fit.plot("counts").axes[0]
    counts = np.arange(4)[:, None]
    chances = stats.poisson.pmf(counts, fit.fitted)
    if family == "negbin":
        theta = fit.chosen["theta"]
        chances = stats.nbinom.pmf(counts, theta, theta / (theta + fit.fitted))
    np.testing.assert_allclose(axes.lines[0].get_ydata()[:4], chances.sum(axis=1), rtol=1e-5)
    assert sum(axes.lines[0].get_ydata()) == pytest.approx(len(trial))
    assert [bar.get_height() for bar in axes.patches[:4]] == list(np.bincount(trial["visits"])[:4])


def test_the_weights_of_terms_are_plotted(trial):
    fit = regspec.fit("y ~ arm + age + years | select=subset(AICc, within=6, average=true)", trial)
    figure = fit.plot("weights")
    drawn = dict(zip(row_names(figure), (bar.get_width() for bar in figure.axes[0].patches), strict=True))
    assert drawn == pytest.approx(fit.term_weights.to_dict())


def test_an_evaluation_prints_plots_and_reports_itself(trial, tmp_path):
    found = regspec.fit("good ~ arm + age", trial[:200]).evaluation(trial[200:])
    assert "Performance on 100 of 100 rows" in repr(found)
    assert "External: 100 rows of other data." in texts(found.plot("calibration"))
    found.report(tmp_path / "outside.html")
    assert "External" in (tmp_path / "outside.html").read_text()
    with pytest.raises(regspec.RegspecError, match="calibration, roc and decision"):
        found.plot("path")


def test_the_table_says_when_likelihoods_are_of_different_things(trial):
    def notes(*specs):
        return " ".join(regspec.compare(specs, trial).side_by_side().attrs["notes"])

    assert "same response" in notes("Surv(years, good) ~ arm", "Surv(years, good) ~ arm + strata(sex)")
    assert "same response" not in notes("Surv(years, good) ~ arm", "Surv(years, good) ~ arm + sex")


def test_every_pair_is_compared_and_holm_allows_for_their_number(trial):
    fit = regspec.fit("y ~ factor(centre)", trial)
    pairs = fit.contrast("centre", pairs=True)
    means = trial.groupby(trial["centre"].astype(str))["y"].mean()
    assert list(pairs.index) == [("173", "172"), ("174", "172"), ("174", "173")]
    np.testing.assert_allclose(pairs["estimate"], [means[one] - means[other] for one, other in pairs.index])
    rebased = regspec.fit('y ~ relevel(factor(centre), "173")', trial)
    assert pairs["p"].iloc[-1] == pytest.approx(rebased.table()["p"].iloc[-1])


def test_holm_is_that_of_r():
    """R's p.adjust(c(0.03, NA, 0.01, 0.035, 0.9), "holm") gives these."""
    p = pd.Series([0.03, np.nan, 0.01, 0.035, 0.9])
    np.testing.assert_allclose(_holm(p).reindex(p.index), [0.09, np.nan, 0.04, 0.09, 0.9])


def test_a_risk_score_is_evaluated_at_any_horizon(trial):
    spec = "Surv(years, good) ~ arm + age"
    expected = regspec.fit(f"{spec} | family=cox(horizon=1.5)", trial[:200]).evaluate(trial[200:])
    fit = regspec.fit(spec, trial[:200])
    pd.testing.assert_series_equal(fit.evaluate(trial[200:], horizon=1.5), expected)
    assert "Calibration at time 1.5" in texts(fit.evaluation(trial[200:], horizon=1.5).plot("calibration"))
    with pytest.raises(regspec.RegspecError, match="within the follow-up"):
        fit.evaluate(trial, horizon=3)
    with pytest.raises(regspec.RegspecError, match="for times to an event"):
        regspec.fit("y ~ age", trial).evaluate(trial, horizon=1)


def test_a_centre_that_closes_early_leaves_the_hazard_ratio_and_says_why(trial):
    early = trial.assign(years=trial["years"].where(trial["centre"] > 172, trial["years"] / 2))
    spec = "Surv(years, good) ~ arm + strata(centre) | family=cox(horizon=1.5) | contrast=arm"
    summary = " ".join(regspec.fit(spec, early).summary().split())
    assert "Hazard ratios by arm" in summary
    assert "follow-up ends before the horizon" in summary
