"""Means and contrasts: against the fit's own predictions and table, and against a known truth."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import regspec
from regspec.cli import main
from regspec.errors import RegspecError, RegspecWarning
from tests.answers.rows import trial

DATA = trial()
FIGURES = ["estimate", "se", "lower", "upper", "p"]


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ arm * x + z",
        "y ~ arm + x + z + u | penalty=lasso",
        "y ~ arm + x + z + u | reduce=pls(2)",
        "y ~ arm * x | family=huber",
        "y ~ arm * x | family=quantile(0.8)",
        "y ~ arm + x + (x | site)",
        "y ~ arm + s(x)",
        "sick ~ arm + x + z | family=binomial(firth=true)",
        "sick ~ arm + x + (1 | site)",
        "visits ~ arm + x + offset(log(w)) | family=negbin",
        "visits ~ arm + x | family=poisson | absorb=site",
        "visits ~ arm + x | family=tweedie(1.5)",
        "grade ~ arm + x | family=ordinal",
        "grade ~ arm * x | family=multinomial",
        "Surv(t, e) ~ arm + x + strata(sex) | family=cox(horizon=1)",
        "Surv(t, e) ~ strata(arm) + x | family=cox(horizon=1)",
        "Surv(t, cause) ~ arm + x | family=finegray(event=1, horizon=1)",
    ],
)
def test_means_average_the_predictions_and_are_saved(spec):
    fit = regspec.fit(f"{spec} | contrast=arm + x", DATA)
    for column, values in (("arm", ["a", "b"]), ("x", DATA.x.quantile([0.25, 0.5, 0.75]))):
        expected = np.array([fit.predict(DATA.assign(**{column: own})).mean(axis=0) for own in values])
        np.testing.assert_allclose(fit.means(column).estimate, expected.ravel())
        np.testing.assert_allclose(fit.contrast(column).estimate, (expected[1:] - expected[0]).ravel())
    loaded = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(loaded.means("x"), fit.means("x"))
    pd.testing.assert_frame_equal(loaded.contrast("arm", scale="ratio"), fit.contrast("arm", scale="ratio"))
    # Saving random effects adds a last note.
    assert loaded.summary().startswith(fit.summary()) and "arm = b" in fit.summary()


@pytest.mark.parametrize(
    ("spec", "scale"),
    [
        ("y ~ arm + x", "difference"),
        ("y ~ 0 + x + factor(sex) + arm", "difference"),
        ("y ~ arm + x | cluster=site", "difference"),
        ("y ~ arm + x | order=site", "difference"),
        ("y ~ arm + x | weights=relative(w)", "difference"),
        ("y ~ arm + x | family=huber", "difference"),
        ("y ~ arm + x | family=quantile(0.5) | cluster=site", "difference"),
        ("y ~ arm + x + (1 | site)", "difference"),
        ("y ~ arm + s(x)", "difference"),
        ("y ~ arm + x | absorb=site | cluster=site", "difference"),
        ("y ~ arm + gappy | missing=multiple(5)", "difference"),
        ("y ~ arm + gappy | missing=multiple(5) | cluster=site", "difference"),
        ("y ~ arm + x + z + u | select=forward | keep=arm | infer=split", "difference"),
        ("y ~ arm + x + z + u | select=forward | keep=arm | infer=naive", "difference"),
        ("y ~ arm + x + z + u | penalty=lasso | keep=arm | infer=double", "difference"),
        ("y ~ arm + x + z + u | select=forward | keep=arm | infer=split | absorb=site", "difference"),
        ("visits ~ arm + x | family=poisson", "ratio"),
        ("visits ~ arm + x | family=poisson | absorb=site", "ratio"),
        ("visits ~ arm + x + (1 | site) | family=poisson", "ratio"),
        ("Surv(t, e) ~ arm + x | cluster=site", "hazard"),
        ("Surv(t, e) ~ arm + x + z | penalty=lasso | keep=arm | infer=split", "hazard"),
        ("Surv(t, cause) ~ arm + x | family=finegray(event=1)", "hazard"),
        ("sick ~ arm + x + strata(site)", "odds"),
    ],
)
def test_a_contrast_that_is_one_coefficient_has_its_row_of_the_table(spec, scale):
    fit = regspec.fit(spec, DATA.assign(gappy=DATA.x.where(DATA.u < 0.8)))
    row = fit.table().filter(like="arm", axis=0).iloc[0][FIGURES]
    if scale != "difference":
        row[["estimate", "lower", "upper"]] = np.exp(row[["estimate", "lower", "upper"]])
        row["se"] *= row["estimate"]
    np.testing.assert_allclose(fit.contrast("arm", scale=scale).loc["b", FIGURES], row, rtol=1e-6)


def test_a_mean_risk_in_like_rows_has_the_error_of_their_prediction():
    fit = regspec.fit("Surv(t, e) ~ arm + strata(sex) | family=cox(horizon=1)", DATA)
    means = fit.means("arm", by="sex")
    risk, lower, upper = fit.predict(means.index.to_frame(), interval="confidence").to_numpy().T
    log_hazard_se = (np.log(-np.log1p(-upper)) - np.log(-np.log1p(-lower))) / (2 * 1.959964)
    np.testing.assert_allclose(means.se, -np.log1p(-risk) * (1 - risk) * log_hazard_se, rtol=1e-5)


@pytest.mark.parametrize(
    "clauses", ["", "| weights=relative(w)", "| select=forward | keep=arm + x | infer=split"]
)
def test_limits_for_a_difference_in_risk_by_a_horizon_cover(clauses):
    random = np.random.default_rng(1)
    rows = trial(200)
    truth = np.mean(np.exp(-np.exp(rows.x)) - np.exp(-np.exp(rows.x - 0.5)))
    spec = f"Surv(t, e) ~ arm + x + z + strata(sex) | family=cox(horizon=1) {clauses}"
    found = []
    for _ in range(100):
        times = random.exponential(np.exp(0.5 * (rows.arm == "b") - rows.x))
        ends = random.uniform(0, 6, len(rows))
        fit = regspec.fit(spec, rows.assign(t=np.minimum(times, ends), e=times < ends))
        found.append(fit.contrast("arm").iloc[0])
    found = pd.DataFrame(found)
    assert ((found.lower < truth) & (truth < found.upper)).mean() >= 0.88
    assert 0.8 < found.se.mean() / found.estimate.std() < 1.25


def test_limits_for_a_difference_in_risk_cover_with_clusters():
    random = np.random.default_rng(2)
    rows = trial(400).assign(arm=lambda rows: np.where(rows.site % 2, "a", "b"))
    covered = []
    for _ in range(100):
        sick = random.binomial(1, expit(rows.x + random.normal(size=25)[rows.site]))
        covered.append(
            regspec.fit("sick ~ arm + x | cluster=site", rows.assign(sick=sick)).contrast("arm").p.iloc[0]
            > 0.05
        )
    assert np.mean(covered) >= 0.88


def test_the_mean_of_a_logged_response_is_on_its_own_scale():
    fit = regspec.fit("log(cost) ~ arm + x", DATA)
    expected = [fit.predict(DATA.assign(arm=arm), type="mean").mean() for arm in "ab"]
    np.testing.assert_allclose(fit.means("arm", type="mean").estimate, expected)
    ratio = fit.contrast("arm", scale="ratio", type="mean").loc["b", ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(ratio, np.exp(fit.table().iloc[1][["estimate", "lower", "upper"]]), rtol=1e-6)


def test_a_mean_time_up_to_a_horizon_has_an_estimate_alone():
    fit = regspec.fit("Surv(t, e) ~ arm + x", DATA)
    expected = [fit.predict(DATA.assign(arm=arm), type="mean", horizon=1).mean() for arm in "ab"]
    np.testing.assert_allclose(fit.contrast("arm", type="mean", horizon=1).estimate, np.diff(expected))


def test_counts_and_trials_are_repeated_rows():
    repeated = regspec.fit("sick ~ arm * x", DATA.loc[DATA.index.repeat(DATA.copies)])
    counted = regspec.fit("sick ~ arm * x | weights=counts(copies)", DATA)
    pd.testing.assert_frame_equal(counted.contrast("x", by="arm"), repeated.contrast("x", by="arm"))
    trials = regspec.fit(
        "cbind(copies * sick, copies * (1 - sick)) ~ arm * x | family=binomial(dispersion=1)", DATA
    )
    pd.testing.assert_frame_equal(trials.means("arm"), repeated.means("arm"))


def test_groups_come_in_order_and_average_over_their_own_used_rows():
    data = DATA.assign(x=DATA.x.where(DATA.u < 1), band=np.where(DATA.z > 0, 10, 9))
    fit = regspec.fit('sick ~ relevel(arm, ref="b") * x | rows=(w > 1)', data)
    used = data[data.x.notna() & (data.w > 1)]
    means = fit.means("ARM", by=["band", "sex"])
    assert list(means.index) == [(band, sex, arm) for band in (9, 10) for sex in "fm" for arm in "ba"]
    for (band, sex, arm), estimate in means.estimate.items():
        own = used[(used.band == band) & (used.sex == sex)]
        assert estimate == pytest.approx(fit.predict(own.assign(arm=arm)).mean())


def test_every_kind_of_column_has_default_values_and_takes_given_ones():
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(DATA)) % 9, "D")
    data = DATA.assign(rare=1 * (DATA.u > 1.5), flag=DATA.z > 0, day=day)
    fit = regspec.fit("y ~ rare + flag + factor(copies) + day", data)
    defaults = {"rare": [0, 1], "flag": ["False", "True"], "copies": ["1", "2", "3"]}
    defaults["day"] = ["2020-01-03", "2020-01-05", "2020-01-07"]
    given = {"rare": [0, 1], "flag": [False, True], "copies": [1, 2, 3], "day": day[[2, 4, 6]]}
    for column, values in defaults.items():
        assert list(fit.means(column).index) == values
        pd.testing.assert_frame_equal(fit.contrast(column, given[column]), fit.contrast(column))


def test_a_sparse_column_is_set_like_a_dense_one():
    sparse = DATA.astype({"x": pd.SparseDtype(float, 0), "z": pd.SparseDtype(float, 0)})
    found, expected = (regspec.fit("sick ~ x + z", rows).contrast("x") for rows in (sparse, DATA))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ x + z + u | select=forward",
        "y ~ x + z + u | penalty=ridge",
        "y ~ arm + x + z | penalty=lasso | keep=arm | infer=double",
        "y ~ x + gappy | missing=impute",
        "visits ~ x | family=poisson | absorb=site",
    ],
)
def test_there_are_no_limits_that_would_be_wrong(spec):
    fit = regspec.fit(spec, DATA.assign(gappy=DATA.z.where(DATA.u < 1)))
    assert list(fit.contrast("x")) == list(fit.means("x")) == ["estimate"]


def test_what_the_data_cannot_show_is_missing_or_warned_of():
    rows = DATA[(DATA.arm == "a") | (DATA.sex == "f")]
    fit = regspec.fit("y ~ arm * sex + x", rows.assign(band=np.where(rows.u > 1, None, "low")))
    with pytest.warns(RegspecWarning, match="such a combination"):
        assert list(fit.contrast("arm", by="sex").isna().all(axis=1)) == [False, True]
    with pytest.warns(RegspecWarning, match="as far out as 50"):
        fit.contrast("x", [0, 50])
    with pytest.warns(RegspecWarning, match=f"{(rows.u > 1).sum()} rows with no value for band"):
        fit.contrast("x", by="band")


@pytest.mark.parametrize(
    ("spec", "arguments", "words"),
    [
        ("y ~ arm + x", {"column": "z"}, "z is not one"),
        ("y ~ arm + x", {"column": ["arm"]}, "one column"),
        ("y ~ arm | unseen=baseline", {"values": ["a", "c"]}, 'level "c"'),
        ("y ~ arm + x", {"values": "a"}, "two values"),
        ("y ~ arm + x", {"values": []}, "empty"),
        ("y ~ arm + x", {"column": "x", "values": [0, None]}, "missing"),
        ("y ~ arm + x", {"column": "x", "values": ["low", "high"]}, "low"),
        ("y ~ arm + x", {"by": "arm"}, "also be in by="),
        ("y ~ arm + x", {"by": "nothing"}, "no column nothing"),
        ("y ~ arm + x", {"scale": "ratios"}, "Did you mean ratio"),
        ("y ~ arm + x", {"scale": "odds"}, "probabilities"),
        ("y ~ arm + x", {"scale": "hazard"}, "proportional hazards"),
        ("y ~ arm + x", {"level": 95}, "share"),
        ("y ~ arm + x", {"horizon": 1}, "Surv"),
        ("Surv(t, e) ~ arm", {}, "horizon="),
        ("Surv(t, e) ~ x + strata(arm)", {"scale": "hazard"}, "own baseline"),
        ("sick ~ arm + strata(site)", {}, 'scale="odds"'),
        ("Surv(t, e) ~ x + strata(arm) | contrast=arm", {}, "needs a horizon"),
        ("y ~ arm | contrast=z", {}, "z is not one"),
        ("y ~ arm * x | contrast=arm:x", {}, "names of columns"),
    ],
)
def test_a_question_with_no_answer_is_a_clear_error(spec, arguments, words):
    with pytest.raises(RegspecError, match=words):
        regspec.fit(spec, DATA).contrast(**{"column": "arm"} | arguments)


def test_a_saved_model_has_only_the_contrasts_of_its_spec():
    loaded = pickle.loads(pickle.dumps(regspec.fit("y ~ arm + x | contrast=arm", DATA)))
    for arguments in ({"column": "x"}, {"column": "arm", "by": "sex"}, {"column": "arm", "level": 0.9}):
        with pytest.raises(RegspecError, match="needs the training rows"):
            loaded.contrast(**arguments)


def test_a_summary_shows_a_spline_by_its_contrasts():
    fit = regspec.fit("sick ~ arm * ns(x, df=3) + z", DATA)
    summary = fit.summary()
    assert "ns(x, df=3)" not in summary.partition("Coefficients")[2]
    assert "arm = b, x = " in summary and f"{fit.contrast('x', by='arm').estimate.iloc[-1]:.4g}" in summary
    assert fit.table().index[-1] in fit.summary(all=True)
    # No contrast could show a spline that interacts with a number, so its columns stay.
    assert "ns(x, df=3)" in regspec.fit("y ~ z * ns(x, df=3)", DATA).summary().partition("Coefficients")[2]


def test_a_spec_file_gives_an_adjusted_risk_difference(tmp_path, capsys):
    DATA.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "a.regspec").write_text('data = "trial.csv"\nmain: sick ~ arm + x | contrast=arm\n')
    expected = regspec.fit("sick ~ arm + x", DATA).contrast("arm").iloc[0]
    assert main(["run", str(tmp_path / "a.regspec"), "--json", "--out", str(tmp_path / "out")]) == 0
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["models"][0]["contrasts"])
    for table in (printed, pd.read_csv(tmp_path / "out" / "main-contrasts.csv")):
        row = table.set_index("scale").loc["difference"]
        assert (row["value"], row["against"]) == ("b", "a")
        np.testing.assert_allclose(row[FIGURES].astype(float), expected)
    report = (tmp_path / "out" / "report.html").read_text()
    assert f"{expected['lower']:#.4g}" in report and "delta method" in report
