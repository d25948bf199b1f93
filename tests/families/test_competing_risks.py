"""Fine and Gray's model, and the median and mean of a time, against R and against a known truth."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import regspec
from regspec.sklearn import SpecSurvival
from tests import responses

STORED = json.loads((Path(__file__).parents[1] / "references" / "competing.json").read_text())
TIMES = pd.DataFrame(STORED["times"])
NAMED = TIMES.assign(cause=np.array(["alive", "relapse", "death", "moved"])[TIMES["cause"]])
NEW = {"x": [-1, 0.5], "z": [0, 1]}
SPEC = "Surv(time, cause) ~ x + z | family=finegray(event=1, horizon=1)"


def cohort(rows, seed, followed=3.0):
    """The model holds: the risk of cause 1 by time t is 1 − (1 − 0.4 (1 − exp(−t)))^exp(0.7 x)."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    level = (1 - random.random(rows) ** np.exp(-0.7 * x)) / 0.4
    relapses = level < 1
    lasted = np.where(relapses, -np.log1p(-level * relapses), random.exponential(np.exp(-z) / 2))
    limit = random.uniform(0, followed, rows)
    cause = np.where(lasted < limit, np.where(relapses, 1, 2), 0)
    frame = pd.DataFrame({"x": x, "z": z, "time": np.minimum(lasted, limit), "cause": cause})
    return frame, relapses & (lasted <= 1)


@pytest.mark.parametrize("spec", STORED["competing"])
def test_a_fit_is_that_of_crr(spec, tmp_path):
    fit = regspec.fit(spec, TIMES)
    expected = STORED["competing"][spec]
    np.testing.assert_allclose(fit.coef, expected["coef"], rtol=1e-6)
    assert fit.chosen["deviance"] == pytest.approx(expected["deviance"], rel=1e-10)
    # Where a censoring ties with an event, crr counts a little less of its effect on the weights.
    np.testing.assert_allclose(fit.table()["se"], expected["se"], rtol=1e-3 if "month" in spec else 1e-6)
    np.testing.assert_allclose(fit.predict(NEW, horizon=expected["horizon"]), expected["risk"], rtol=1e-6)
    fit.save(tmp_path / "model.json")
    saved = regspec.load(tmp_path / "model.json")
    np.testing.assert_allclose(saved.predict(NEW, horizon=expected["horizon"]), expected["risk"], atol=2e-5)


def test_each_stratum_estimates_its_own_censoring():
    fit = regspec.fit("Surv(time, cause) ~ x + z + strata(site) | family=finegray(event=1)", TIMES)
    np.testing.assert_allclose(fit.coef, STORED["stratified"], rtol=1e-6)


def test_matched_pairs_share_an_estimate_of_the_censoring():
    frame = cohort(30_000, 0, followed=1.5)[0].assign(pair=np.arange(30_000) // 2)
    table = regspec.fit("Surv(time, cause) ~ x + z + strata(pair) | family=finegray(event=1)", frame).table()
    assert (abs(table["estimate"] - [0.7, 0]) < 2.5 * table["se"]).all()


def unevenly_followed(rows, seed):
    """Rows with a high x are followed for less long, and x has the coefficient 0.7."""
    frame = cohort(rows, seed, followed=1e9)[0]
    limit = np.random.default_rng([seed, 1]).exponential(np.exp(-frame["x"]))
    return frame.assign(time=np.minimum(frame["time"], limit), cause=frame["cause"] * (frame["time"] < limit))


def test_censoring_may_depend_on_a_predictor():
    frame = unevenly_followed(6000, 0)
    fit = regspec.fit(SPEC, frame)
    common = regspec.fit(SPEC.replace("event=", "censoring=common, event="), frame)
    assert abs(fit.coef["x"] - 0.7) < 2 * fit.table()["se"]["x"] < 0.7 - common.coef["x"]
    assert any("follow-up depends on x," in note for note in fit.notes)
    assert fit.evaluate(frame)["calibration_slope"] == pytest.approx(1, abs=0.02)


def test_each_class_of_censoring_has_its_own_weights():
    random = np.random.default_rng(0)
    eta, direction = random.normal(size=(2, 90))
    observed = responses.observed_of("finegray", eta, random)
    observed = observed._replace(follow_up=replace(observed.follow_up, censoring_class=np.arange(90) % 3))
    at = responses.KINDS["finegray"][0].loss(observed).derivatives(eta)
    below, here, above = (
        responses.deviance("finegray", observed, eta + step * direction) for step in (-1e-5, 0, 1e-5)
    )
    assert at.deviance == pytest.approx(here, rel=1e-10)
    assert at.residual @ direction == pytest.approx((below - above) / 4e-5, rel=1e-6)


def test_errors_allow_for_each_class_of_censoring_and_for_ties():
    """The infinitesimal jackknife differs only by taking Kaplan and Meier's steps to be small."""
    frame = unevenly_followed(2000, 2).assign(group=np.arange(2000) % 6)
    spec = SPEC.replace("event=", "ties=efron, event=")
    frame = frame.assign(x=np.sign(frame["x"]), time=np.ceil(50 * frame["time"]) / 50)

    def slopes(group, change):
        weighted = frame.assign(w=1 + change * (frame["group"] == group))
        return regspec.fit(f"{spec} | weights=relative(w)", weighted).coef

    influences = np.array([(slopes(group, 1e-4) - slopes(group, -1e-4)) / 2e-4 for group in range(6)])
    fit = regspec.fit(f"{spec} | cluster=group | se=HC1", frame)
    assert any("follow-up depends on x," in note for note in fit.notes)
    np.testing.assert_allclose(fit.table()["se"], np.sqrt((influences**2).sum(axis=0) * 6 / 5), rtol=0.01)


def test_times_that_are_rounded_up_keep_their_risks():
    frame, happened = cohort(20_000, 3, followed=1e9)
    visit = np.ceil(2 * frame["time"]) / 2
    last_visit = np.resize([0.5, 1, 2], 20_000)
    fit = regspec.fit(
        SPEC, frame.assign(time=np.minimum(visit, last_visit), cause=frame["cause"] * (visit <= last_visit))
    )
    assert fit.predict(frame).mean() == pytest.approx(happened.mean(), abs=0.008)
    assert fit.coef["x"] == pytest.approx(0.7, abs=0.04)
    assert any("Efron" in note for note in fit.notes)


def test_labels_and_codes_give_the_same_fit():
    named = regspec.fit(
        'Surv(time, cause) ~ x + z | family=finegray(event="Relapse", censored="alive")', NAMED
    )
    shifted = regspec.fit("Surv(time, cause + 1) ~ x + z | family=finegray(event=2, censored=1)", TIMES)
    for fit in (named, shifted):
        np.testing.assert_allclose(fit.coef, regspec.fit(SPEC, TIMES).coef, rtol=1e-12)
    assert "relapse, against death and moved; alive is censored" in named.summary()


def test_with_no_competing_event_it_is_a_cox_model():
    fit = regspec.fit("Surv(month, cause > 0) ~ x + z | family=finegray(censored=false, ties=efron)", TIMES)
    cox = regspec.fit("Surv(month, cause > 0) ~ x + z", TIMES)
    np.testing.assert_allclose(fit.coef, cox.coef, rtol=1e-10)


def test_with_no_censoring_a_competing_event_is_an_endless_wait():
    frame = TIMES[TIMES["cause"] > 0]
    fit = regspec.fit(SPEC, frame.reset_index(drop=True))
    endless = frame.assign(time=frame["time"].where(frame["cause"] == 1, 1e3), s=frame["cause"] == 1)
    np.testing.assert_allclose(fit.coef, regspec.fit("Surv(time, s) ~ x + z", endless).coef, rtol=1e-10)
    assert any("no row is censored" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("Surv(time, cause) ~ x", r'finegray\(event="death", censored="alive"\).* cause == "death"'),
        ("Surv(time, cause) ~ x | family=cox", "finegray"),
        ('Surv(time, cause) ~ x | family=finegray(event="death")', "Which value of cause is a censored time"),
        ('Surv(time, cause) ~ x | family=finegray(censored="alive")', "event of interest.*relapse"),
        ('Surv(time, cause) ~ x | family=finegray(event="death", censored="live")', '"live" is not a value'),
        ('Surv(time, cause) ~ x | family=finegray(event="alive", censored="alive")', "not a cause"),
        ("Surv(month, time) ~ x | family=finegray(event=1)", "label or a whole number.* at row"),
        ("Surv(0 * time, time, z) ~ x | family=finegray(event=1)", "whole follow-up"),
        ("z ~ x | family=finegray(event=1)", "each need the other"),
    ],
)
def test_an_unclear_cause_is_an_error(spec, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, NAMED)


def test_a_misspelt_cause_in_new_rows_does_not_compete():
    fit = regspec.fit('Surv(time, cause) ~ x | family=finegray(event="death", censored="alive")', NAMED)
    with pytest.raises(regspec.DataError, match="cause is none of"):
        fit.evaluate(NAMED.replace("alive", "living"))


@pytest.mark.parametrize("status", ['cause == "relapse"', 'cause %in% c("relapse", "moved")'])
def test_a_cox_model_of_one_cause_says_what_its_risk_means(status, tmp_path):
    with_horizon = regspec.fit(f"Surv(time, {status}) ~ x | family=cox(horizon=1)", NAMED)
    assert any("finegray" in note for note in with_horizon.notes)
    plain = regspec.fit(f"Surv(time, {status}) ~ x", NAMED)
    assert not any("finegray" in note for note in plain.notes)
    plain.save(tmp_path / "model.json")
    with pytest.warns(regspec.RegspecWarning, match="could not happen.*finegray"):
        regspec.load(tmp_path / "model.json").predict(NEW, horizon=1)


@pytest.mark.parametrize("status", ['cause != "alive"', "z == 1"])
def test_a_cox_model_of_every_cause_has_no_such_note(status):
    fit = regspec.fit(f"Surv(time, {status}) ~ x | family=cox(horizon=1)", NAMED)
    assert not any("finegray" in note for note in fit.notes)


def test_plots_show_the_curve_of_aalen_and_johansen():
    fit = regspec.fit("Surv(month, cause) ~ 1 | family=finegray(event=1, horizon=12)", TIMES)
    times, heights = fit.plot("survival").axes[0].lines[0].get_data()
    shown = heights[np.searchsorted(times, [3.5, 12.5, 24.5]) - 1]
    np.testing.assert_allclose(shown, STORED["incidence"], rtol=1e-9)
    assert fit._record.response.observed_risk(fit.training_rows)[1] == pytest.approx(STORED["incidence"][1])


def test_the_concordance_takes_a_competing_event_to_outlast_all_others():
    fit = regspec.fit(SPEC, TIMES)
    eta = fit.predict(TIMES, "link").to_numpy()
    time, cause = TIMES["time"].to_numpy(), TIMES["cause"].to_numpy()
    pairs = (cause == 1)[:, None] & ((time > time[:, None]) | (cause > 1))
    agreeing = (np.sign(eta[:, None] - eta) + 1) / 2
    assert fit.evaluate(TIMES)["concordance"] == pytest.approx(agreeing[pairs].mean())


@pytest.mark.parametrize("method", ["select=subset", "penalty=lasso"])
def test_risks_and_their_scores_are_those_of_rows_that_are_never_censored(method):
    frame, happened = cohort(4000, 1)
    fit = regspec.fit(f"{SPEC} | {method} | validate=cv(3)", frame)
    risk, metrics = fit.predict(frame), fit.validation.metrics["estimate"]
    assert risk.mean() == pytest.approx(happened.mean(), abs=0.01)
    assert metrics["auc"] == pytest.approx(roc_auc_score(happened, risk), abs=0.012)
    assert metrics["brier"] == pytest.approx(np.mean((happened - risk) ** 2), abs=0.005)
    assert metrics["calibration_slope"] == pytest.approx(1, abs=0.06)
    (scored,) = fit._record.response.risks(fit.training_rows)
    assert np.average(scored.happened, weights=scored.weights) == pytest.approx(happened.mean(), abs=0.01)


def test_the_error_of_a_risk_is_that_of_the_infinitesimal_jackknife():
    """With no censoring the weights are known, so the two agree exactly."""
    frame = TIMES[TIMES["cause"] > 0].assign(group=lambda rows: np.arange(len(rows)) % 6)
    row = {"x": [0.5], "z": [1]}

    def log_hazard(group, change):
        weighted = frame.assign(w=1 + change * (frame["group"] == group))
        return np.log(-np.log1p(-regspec.fit(f"{SPEC} | weights=relative(w)", weighted).predict(row).iloc[0]))

    influences = np.array([(log_hazard(group, 1e-4) - log_hazard(group, -1e-4)) / 2e-4 for group in range(6)])
    fit = regspec.fit(f"{SPEC} | cluster=group | se=HC1", frame)
    lower, upper = np.log(-np.log1p(-fit.predict(row, interval="confidence").to_numpy()[0, 1:]))
    se = (upper - lower) / 2 / special.stdtrit(5, 0.975)
    assert se == pytest.approx(np.sqrt(influences @ influences * 6 / 5), rel=1e-5)


def test_scikit_learn_takes_the_family():
    estimator = SpecSurvival(SPEC).fit(TIMES[["x", "z"]], TIMES[["time", "cause"]])
    np.testing.assert_allclose(estimator.predict(TIMES[["x", "z"]]), regspec.fit(SPEC, TIMES).predict(TIMES))


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_the_median_and_the_restricted_mean_are_those_of_survfit():
    fit = regspec.fit("Surv(month, cause > 0) ~ x + z + strata(site)", TIMES)
    new = {"x": [-1, 0.5, -9], "z": [0, 1, 0], "site": [1, 2, 1]}
    assert fit.predict(new, "median").tolist() == STORED["median"]
    np.testing.assert_allclose(fit.predict(new, "mean", horizon=15), STORED["mean"], rtol=1e-7)
    assert fit.predict(new, "mean", horizon=TIMES["month"].max()).isna().sum() in (1, 2)


def test_under_competing_risks_both_are_of_the_time_without_the_event():
    frame = cohort(3000, 2)[0]
    fit = regspec.fit(SPEC, frame)
    new = {"x": [-1, 2], "z": [0, 0]}
    never, median = fit.predict(new, "median")
    assert np.isnan(never)
    before, then = fit.predict(new, "survival", times=[median - 1e-7, median]).iloc[1]
    assert before > 0.5 >= then
    curves = fit.predict(new, "survival", times=np.arange(0.5, 2000) / 2000)
    np.testing.assert_allclose(fit.predict(new, "mean"), curves.mean(axis=1), atol=1e-4)
    # Many rows are interpolated, and a few are summed.
    np.testing.assert_allclose(fit.predict(frame, "mean")[:20], fit.predict(frame[:20], "mean"), atol=1e-9)


@pytest.mark.parametrize(
    ("spec", "asking", "words"),
    [
        ("Surv(time, z) ~ x", {"type": "mean"}, "Give horizon="),
        ("Surv(time, z) ~ x", {"type": "median", "horizon": 1}, "for type=response or mean"),
        ("Surv(time, z) ~ x", {"type": "median", "interval": "prediction"}, "prediction interval"),
        ("time ~ x", {"type": "median"}, "Surv"),
    ],
)
def test_a_lifetime_that_cannot_be_given_is_an_error(spec, asking, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, TIMES).predict(NEW, **asking)
