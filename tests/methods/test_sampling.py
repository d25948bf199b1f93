"""The rule for errors on clustered, weighted and ordered rows, against R and against its definition."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regspec
from tests.responses import ALL_KINDS, columns_of

STORED = json.loads((Path(__file__).parents[1] / "references" / "sampling.json").read_text())
DATA = pd.DataFrame(STORED["data"])
EVERY_KIND = [kind for kind in ALL_KINDS if kind != "breslow"]


def frame_of(kind, rows=240, sites=12):
    random = np.random.default_rng(1)
    site = np.arange(rows) % sites
    frame = pd.DataFrame({"site": site, "x": random.normal(size=rows), "z": random.normal(size=sites)[site]})
    frame["count"] = random.integers(1, 4, rows)
    return frame.assign(**columns_of(kind, frame["x"].to_numpy() / 2, random))


def reopened(fit, folder):
    fit.save(folder / "model.json")
    return regspec.load(folder / "model.json")


@pytest.mark.parametrize("spec", STORED["se"])
def test_errors_equal_those_of_r(spec):
    np.testing.assert_allclose(regspec.fit(spec, DATA).table()["se"], STORED["se"][spec], rtol=1e-6)


@pytest.mark.parametrize("clauses", STORED["hazard_errors"])
def test_a_baseline_hazard_has_the_error_of_the_infinitesimal_jackknife(clauses):
    fit = regspec.fit(f"Surv(t, e) ~ x + z | {clauses}", DATA)
    limits = fit.predict({"x": [1.0], "z": [0.0]}, horizon=0.5, interval="confidence").iloc[0]
    lower, upper = np.log(-np.log1p(-limits[["lower", "upper"]].to_numpy(float)))
    se = (upper - lower) / 2 / special.stdtrit(fit._record.errors.df, 0.975)
    assert se == pytest.approx(STORED["hazard_errors"][clauses], rel=1e-5)


@pytest.mark.parametrize(
    "kind", ["binomial", "poisson", "negbin", "multinomial", "ordinal", "cox", "intervals"]
)
def test_one_step_is_close_to_refitting_without_each_cluster(kind):
    """With another link the step is Fisher's, which is R's and is less close."""
    frame = frame_of(kind)
    spec = ALL_KINDS[kind][1].format("x + z")
    table = regspec.fit(f"{spec} | cluster=site", frame).table()
    others = (regspec.fit(spec, frame[frame["site"] != site]).table() for site in range(12))
    changes = np.array([table["estimate"] - other["estimate"] for other in others])
    np.testing.assert_allclose(table["se"], np.sqrt((changes**2).sum(axis=0) * 11 / 12), rtol=0.06)


@pytest.mark.parametrize("clause", ["cluster=site", "order=site"])
@pytest.mark.parametrize("kind", ["gaussian", "binomial", "multinomial", "ordinal", "cox"])
def test_a_count_is_that_many_rows_of_the_same_cluster_or_time(kind, clause):
    frame = frame_of(kind)
    spec = f"{ALL_KINDS[kind][1].format('x + z')} | {clause}"
    counted = regspec.fit(f"{spec} | weights=counts(count)", frame)
    repeated = regspec.fit(spec, frame.loc[frame.index.repeat(frame["count"])])
    np.testing.assert_allclose(counted.table(), repeated.table(), rtol=1e-6)


@pytest.mark.parametrize("clauses", ["", "| se=HC1"])
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_an_error_that_rests_on_one_cluster_is_missing(kind, clauses):
    frame = frame_of(kind, rows=600).assign(arm=lambda rows: 1 * (rows["site"] == 3))
    if kind == "clogit":
        frame.loc[:300, "arm"] = 0  # what a whole set shares has no coefficient
    fit = regspec.fit(f"{ALL_KINDS[kind][1].format('x + arm')} | cluster=site {clauses}", frame)
    table = fit.table()
    is_arm = table.index.get_level_values(-1) == "arm"
    assert table.loc[is_arm, ["se", "p", "lower", "upper"]].isna().all(axis=None)
    assert (table.loc[~is_arm, "se"] > 0).all()
    assert fit.tests()["p"].isna().tolist() == [False, True]
    assert any("arm: it rests on one cluster" in note for note in fit.notes)


def test_a_prediction_that_rests_on_one_cluster_has_no_limits(tmp_path):
    frame = frame_of("gaussian").assign(arm=lambda rows: 1 * (rows["site"] == 3))
    fit = regspec.fit("y ~ x + arm | cluster=site", frame)
    for model in (fit, reopened(fit, tmp_path)):
        limits = model.predict({"x": [0.0, 0.0], "arm": [0, 1]}, interval="confidence")
        assert limits["lower"].isna().tolist() == [False, True]


def test_an_effect_for_each_cluster_leaves_the_other_errors_as_they_are_within_clusters():
    found = regspec.fit("y ~ x + factor(site) | cluster=site", DATA).table()
    within = DATA[["y", "x"]] - DATA.groupby("site")[["y", "x"]].transform("mean")
    expected = regspec.fit("y ~ 0 + x | cluster=site", within.assign(site=DATA["site"])).table()
    np.testing.assert_allclose(found.loc["x"], expected.loc["x"], rtol=1e-8)


@pytest.mark.parametrize("clause", ["cluster=site", "cluster=site | se=HC1"])
def test_a_term_with_more_columns_than_the_clusters_can_test_has_no_test(clause):
    frame = frame_of("gaussian", sites=4).assign(g=lambda rows: np.array([*"abcde"])[rows.index // 4 % 5])
    fit = regspec.fit(f"y ~ x + g | {clause}", frame)
    assert fit.tests()["p"].isna().tolist() == [False, True]
    assert fit.table()["se"].notna().all()


def test_an_effect_that_few_clusters_carry_has_few_degrees_of_freedom():
    frame = frame_of("gaussian", sites=24).assign(arm=lambda rows: 1 * (rows["site"] < 4))
    row = regspec.fit("y ~ arm | cluster=site", frame).table().loc["arm"]
    # Each cluster's mean has the weight 1/4 or 1/20 in the difference.
    shares = np.repeat([1 / 4, 1 / 20], [4, 20]) ** 2
    assert row["df"] == pytest.approx(shares.sum() ** 2 / (shares**2).sum())
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(row["statistic"]), row["df"]))


def test_equal_clusters_give_hotellings_test_of_their_own_contrasts():
    frame = frame_of("gaussian").assign(g=lambda rows: np.array([*"abcd"])[rows.index // 12 % 4])
    means = frame.pivot_table("y", "site", "g").to_numpy()
    contrasts = means[:, 1:] - means[:, :1]
    t_squared = 12 * contrasts.mean(axis=0) @ np.linalg.solve(np.cov(contrasts.T), contrasts.mean(axis=0))
    found = regspec.fit("y ~ g | cluster=site", frame).tests().loc["g", "p"]
    assert found == pytest.approx(stats.f.sf(t_squared * 9 / (3 * 11), 3, 9))


@pytest.mark.parametrize("family", ["binomial", "binomial(firth=true)"])
@pytest.mark.parametrize(
    "clauses", ["cluster=site", "order=week", "weights=w", "cluster=site | order=week", "se=HC1"]
)
def test_a_term_of_one_column_has_the_p_value_of_its_row(family, clauses):
    fit = regspec.fit(f"b ~ x + z | family={family} | {clauses}", DATA)
    table = fit.table()
    np.testing.assert_allclose(fit.tests()["p"], table["p"][1:], rtol=1e-6)
    assert ((table["p"] < 0.05) == (table["lower"] * table["upper"] > 0)).all()


def test_firths_limits_widen_with_clusters_and_survive_separation():
    frame = DATA.assign(arm=DATA["site"] % 2, b=np.where(DATA["site"] % 2, 1, DATA["b"]))
    spec = "b ~ arm | family=binomial(firth=true)"
    alone, clustered = (regspec.fit(spec + end, frame).table() for end in ("", " | cluster=site"))
    assert (clustered["lower"] < alone["lower"]).all()
    assert (clustered["upper"] > alone["upper"]).all()
    assert (clustered["p"] > alone["p"]).all()


def test_pooled_fits_keep_the_clusters_errors():
    """One gap in a column of no account changes next to nothing."""
    frame = DATA.assign(w=DATA["w"].mask(DATA.index == 50))
    pooled = regspec.fit("y ~ x + z + w | cluster=site | missing=multiple", frame)
    complete = regspec.fit("y ~ x + z + w | cluster=site", DATA).table()
    assert pooled.table().loc["z", "se"] == pytest.approx(complete.loc["z", "se"], rel=0.03)
    assert (pooled.table()["df"] < complete["df"] * 1.1).all()
    np.testing.assert_allclose(pooled.tests()["p"], pooled.table()["p"][1:], rtol=0.05)


def test_clusters_and_order_together_give_a_slope_that_drifts_the_error_over_time():
    drifting = DATA.assign(y=DATA["y"] + 8 * np.sin(DATA["week"] / 6))
    both, by_site, over_time = (
        regspec.fit(f"y ~ week + z | {clauses}", drifting).table()[["se", "df"]]
        for clauses in ("cluster=site | order=week", "cluster=site", "order=week")
    )
    assert over_time.loc["week", "se"] > 1.5 * by_site.loc["week", "se"]
    np.testing.assert_allclose(both.loc["week"], over_time.loc["week"])
    np.testing.assert_allclose(both.loc["z"], by_site.loc["z"])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("y ~ x | cluster=site", ["12 clusters", "jackknife", "because the rows are in clusters"]),
        ("y ~ x | penalty=ridge(1) | cluster=site", ["12 clusters"]),
        ("y ~ x | cluster=site | se=classical", ["classical", "ignore"]),
        ("y ~ x | weights=w", ["HC3", "because the weights are unequal"]),
        ("k ~ x | family=poisson", ["HC3", "because the response is overdispersed"]),
        ("y ~ x | order=week", ["autocorrelation", "because the rows are in order of time"]),
        ("b ~ x | family=binomial(firth=true) | cluster=site", ["profile-likelihood", "jackknife"]),
    ],
)
def test_the_summary_says_which_errors_and_why(spec, words, tmp_path):
    fit = regspec.fit(spec, DATA)
    for model in (fit, reopened(fit, tmp_path)):
        summary = " ".join(str(model.summary()).split())
        assert [word for word in words if word not in summary] == []
    pd.testing.assert_frame_equal(regspec.fit(str(fit.spec), DATA).table(), fit.table())


def test_equal_weights_change_nothing():
    weighted = regspec.fit("y ~ x | weights=w", DATA.assign(w=3))
    pd.testing.assert_frame_equal(weighted.table(), regspec.fit("y ~ x", DATA).table())


TABLE = {"exposed": [0, 0, 1, 1], "ill": [1, 0, 1, 0], "people": [30, 70, 50, 50]}
RATES = {"x": [1, 2, 3, 4], "rate": [2, 3, 5, 6], "people": [50, 40, 100, 80]}
WHOLE = DATA.assign(people=np.arange(100) % 4, fold=np.arange(100) // 4 % 3)


@pytest.mark.parametrize(
    ("spec", "data"),
    [
        ("ill ~ exposed", TABLE),
        ("rate ~ x | family=poisson", RATES),
        ("y ~ x + z | select=forward", WHOLE),
        ("y ~ x + z | select=backward(pvalue)", WHOLE),
        ("y ~ x + z | penalty=lasso", WHOLE),
        ("y ~ x + z | penalty=lasso(criterion=BIC)", WHOLE),
        ("y ~ x + z | penalty=lasso(0.1) | infer=naive", WHOLE),
        ("y ~ x + z | penalty=lasso(0.1) | validate=cv(fold)", WHOLE),
        ("y ~ x + z | cluster=site | se=classical", WHOLE),
    ],
)
def test_whole_weights_must_say_what_they_are_where_that_matters(spec, data):
    with pytest.raises(regspec.DataError, match=r"counts\(people\).*relative\(people\)"):
        regspec.fit(f"{spec} | weights=people", data)
    for word in ("counts", "relative"):
        assert regspec.fit(f"{spec} | weights={word}(people)", data).n > 0


@pytest.mark.parametrize(
    "clauses", ["penalty=lasso(0.1)", "penalty=lasso(criterion=cv(fold))", "cluster=site", "order=week"]
)
def test_whole_weights_are_taken_where_it_makes_no_difference(clauses):
    bare, counted = (
        regspec.fit(f"y ~ x + z | {clauses} | weights={weights}", WHOLE).table()
        for weights in ("people", "counts(people)")
    )
    np.testing.assert_allclose(bare, counted, rtol=1e-6)


def test_weights_of_0_and_one_other_value_only_choose_rows():
    found = regspec.fit("y ~ x | weights=used", DATA.assign(used=2 * (DATA["site"] > 3)))
    np.testing.assert_allclose(found.table(), regspec.fit("y ~ x", DATA[DATA["site"] > 3]).table())


def test_relative_weights_have_no_unit():
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 6], "w": [1000, 2000, 1000, 3000]}
    fit = regspec.fit("y ~ . | weights=relative(w)", data)
    assert fit.n == 4
    assert fit.coef.tolist() == pytest.approx([-19 / 31, 97 / 62])


def test_aic_is_the_likelihoods_though_the_counts_are_overdispersed():
    plain = regspec.fit("k ~ x + z | family=poisson", DATA)
    assert plain.chosen["AIC"] == pytest.approx(STORED["poisson_AIC"])
    assert "QAIC" not in plain.chosen
    chosen = regspec.fit("k ~ x + z | family=poisson | select=forward(AIC)", DATA)
    assert chosen.path["AIC"].iloc[-1] == pytest.approx(STORED["poisson_AIC"])
    np.testing.assert_allclose(chosen.path["score"], chosen.path["QAIC"])
    assert "by QAIC" in str(chosen.summary())


def test_a_family_with_no_likelihood_has_no_aic():
    path = regspec.fit("k ~ x + z | family=quasipoisson | select=forward", DATA).path
    assert {"AIC", "BIC", "QAIC", "QBIC"} & set(path) == {"QAIC", "QBIC"}


def test_a_criterion_divides_the_likelihood_by_the_design_effect_of_the_weights():
    weights = DATA["w"] / DATA["w"].mean()
    x = np.sqrt(weights).to_numpy()[:, None] * np.c_[np.ones(100), DATA[["x", "z"]]]
    hat = x @ np.linalg.pinv(x)
    residuals = (np.eye(100) - hat) @ (np.sqrt(weights) * DATA["y"])
    leverage = hat.diagonal()
    effect = leverage @ residuals**2 / (leverage @ (1 - leverage)) / (residuals @ residuals / 97)
    assert effect > 1.1
    spec = "y ~ x + z | select=subset(AIC) | weights=w"
    path = regspec.fit(spec, DATA).path
    penalty = 2 * (path["size"] + 2)
    np.testing.assert_allclose(path["score"], (path["AIC"] - penalty) / effect + penalty)
    unscaled = regspec.fit(f"{spec} | se=classical", DATA).path
    np.testing.assert_allclose(unscaled["score"], unscaled["AIC"])


@pytest.mark.parametrize(
    ("method", "criterion"),
    [("forward", "cv"), ("subset", "cv"), ("stepwise", "pvalue"), ("backward(stop=first)", "pvalue")],
)
def test_the_default_criterion_allows_for_clusters(method, criterion):
    fit = regspec.fit(f"y ~ x + z | select={method} | cluster=site", DATA)
    assert fit.spec.criterion.name == criterion
    assert regspec.fit(str(fit.spec), DATA).terms == fit.terms


def test_a_written_information_criterion_allows_for_clusters_unless_errors_are_classical():
    spec = "y ~ x + z | select=forward(AIC)"
    fit = regspec.fit(f"{spec} | cluster=site", DATA)
    np.testing.assert_allclose(fit.path["score"], fit.path["QAIC"])
    assert any("The criterion allows for the clusters" in note for note in fit.notes)
    classical = regspec.fit(f"{spec} | cluster=site | se=classical", DATA)
    pd.testing.assert_frame_equal(classical.path, regspec.fit(spec, DATA).path)
    assert any("treats the rows of a cluster as independent" in note for note in classical.notes)


@pytest.mark.parametrize("method", ["forward(pvalue(enter={}))", "backward(pvalue(remove={}))"])
@pytest.mark.parametrize(
    "spec",
    [
        "y ~ x | cluster=site",
        "y ~ x | cluster=site | se=HC1",
        "y ~ x | weights=w",
        "y ~ x | order=week",
        "k ~ x | family=poisson",
        "Surv(t, e) ~ x | cluster=site",
        "class ~ x | family=multinomial | cluster=site",
    ],
)
def test_a_step_has_the_p_value_of_the_terms_own_test(spec, method):
    p = regspec.fit(spec, DATA).tests().loc["x", "p"]
    fits = (regspec.fit(f"{spec} | select={method.format(p * ratio)}", DATA) for ratio in (0.999, 1.001))
    assert [bool(fit.terms) for fit in fits] == [False, True]


def test_a_level_with_one_row_does_not_cost_a_factor_its_place():
    levels = np.where(DATA.index == 0, "only", np.where(DATA["y"] > 0, "high", "low"))
    fit = regspec.fit("y ~ g | weights=w | select=backward(pvalue)", DATA.assign(g=levels))
    assert list(fit.terms) == ["g"]


def test_an_estimators_sample_weight_is_relative_whatever_the_spec_calls_it():
    from regspec.sklearn import SpecRegressor

    people = WHOLE["people"] + 1
    expected = regspec.fit("y ~ x | weights=relative(people)", WHOLE.assign(people=people)).table()
    for spec in ("y ~ x", "y ~ x | weights=people"):
        estimator = SpecRegressor(spec).fit(WHOLE[["x"]], WHOLE["y"], sample_weight=people)
        np.testing.assert_allclose(estimator.fit_.table(), expected)


def test_double_selection_tests_the_right_term_of_firths_fit():
    frame = DATA.assign(g=np.array([*"abc"])[DATA.index % 3])
    spec = "b ~ z + x + g | family=binomial(firth=true) | select=forward | keep=x + g | infer=double"
    fit = regspec.fit(spec, frame)
    assert fit.tests().loc["x", "p"] == pytest.approx(fit.table().loc["x", "p"])


def test_under_order_a_split_estimates_from_the_later_rows():
    fit = regspec.fit("y ~ x | select=forward(size(1)) | infer=split | order=week", DATA)
    later = regspec.fit("y ~ x | order=week", DATA[DATA["week"] > 25])
    np.testing.assert_allclose(fit.table(), later.table())
    assert "its p-values are not that model's" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("method", ["", "| select=forward", "| penalty=lasso(criterion=AICc)"])
def test_the_unit_of_the_weights_changes_no_error_or_criterion(method):
    fits = [
        regspec.fit(f"y ~ x + z | weights=w {method}", DATA.assign(w=DATA["w"] * unit)) for unit in (1, 1e-6)
    ]
    np.testing.assert_allclose(*(fit.table() for fit in fits), rtol=1e-6)
    np.testing.assert_allclose(*(fit.path["score"] for fit in fits), rtol=1e-8)


def test_another_candidate_can_be_had_after_a_classical_criterion():
    fit = regspec.fit("y ~ x + z | weights=w | select=forward | se=classical", DATA)
    assert list(fit.at(size=2).terms) == ["x", "z"]


@pytest.mark.parametrize("clause", ["cluster=site", "order=site", "weights=w"])
def test_a_cox_model_with_strata_or_no_terms_has_robust_limits_for_a_risk(clause):
    for right in ("x + strata(class)", "1"):
        fit = regspec.fit(f"Surv(t, e) ~ {right} | {clause}", DATA)
        limits = fit.predict(DATA[:5], horizon=0.5, interval="confidence")
        assert (limits["lower"] < limits["upper"]).all()
