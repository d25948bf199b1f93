"""Conditional logistic regression, against R and against a known truth."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regspec
from regspec import limits
from regspec.families.loss import Observed
from regspec.sklearn import SpecClassifier
from tests.responses import KINDS, deviance, observed_of

STORED = json.loads((Path(__file__).parents[1] / "references" / "competing.json").read_text())
SETS = pd.DataFrame(STORED["sets"])
SPEC = "case ~ x + z + strata(set)"


def pairs(count, seed, noise=0):
    """The log odds ratio of x is 1, and x differs far more between pairs than within them."""
    random = np.random.default_rng(seed)
    frame = (
        pd.DataFrame(random.normal(size=(2 * count, noise + 1))).add_prefix("v").rename(columns={"v0": "x"})
    )
    first = random.random(count) < special.expit(-np.diff(frame["x"])[::2])
    frame["x"] += np.repeat(5 * random.normal(size=count), 2)
    return frame.assign(case=1 * np.column_stack([first, ~first]).ravel(), pair=np.arange(2 * count) // 2)


@pytest.mark.parametrize("spec", STORED["matched"])
def test_a_fit_is_that_of_clogit(spec):
    fit, expected = regspec.fit(spec, SETS), STORED["matched"][spec]
    table = fit.table()
    np.testing.assert_allclose(table["odds_ratio"], np.exp(expected["coef"]), rtol=1e-7)
    np.testing.assert_allclose(table["se"], expected["se"], rtol=1e-7)
    assert fit.chosen["deviance"] == pytest.approx(expected["deviance"], rel=1e-10)
    assert fit.chosen["BIC"] == pytest.approx(expected["BIC"], rel=1e-10)


@pytest.mark.parametrize(
    "spec",
    [
        f"{SPEC} | family=binomial",
        f"{SPEC} | family=clogit",
        "case ~ 0 + . + strata(set)",
        'ifelse(case == 1, "ill", "well") ~ x + z + strata(set) | family=binomial(event="ill")',
        "I(2 - case) ~ x + z + strata(set) | family=clogit(event=1)",
    ],
)
def test_every_spelling_gives_the_same_fit(spec):
    fit = regspec.fit(spec, SETS)
    assert fit.family == "clogit"
    np.testing.assert_allclose(fit.coef, regspec.fit(SPEC, SETS).coef)


def test_one_large_set_has_the_noncentral_hypergeometric_estimate():
    table = np.array([[150, 100], [130, 220]])
    frame = pd.DataFrame({"case": [1, 1, 0, 0], "x": [1, 0, 1, 0], "set": 1, "n": table.ravel()})
    fit = regspec.fit("case ~ x + strata(set) | weights=counts(n)", frame)
    assert np.exp(fit.coef["x"]) == pytest.approx(stats.contingency.odds_ratio(table).statistic, rel=1e-8)


def test_the_loss_is_exact_however_far_apart_the_odds_are():
    random = np.random.default_rng(0)
    eta = random.normal(size=120)
    observed = observed_of("clogit", eta, random)
    found = KINDS["clogit"][0].loss(observed).derivatives(2000 * eta).deviance
    assert found == pytest.approx(deviance("clogit", observed, 2000 * eta), rel=1e-12)


def test_sets_that_tell_nothing_are_counted():
    shares = SETS.groupby("set")["case"].mean()
    words = f"{(shares == 0).sum()} sets with no case and {(shares == 1).sum()} set with no control"
    assert any(words in note for note in regspec.fit(SPEC, SETS).notes)


def test_what_a_set_shares_has_no_coefficient():
    fit = regspec.fit("case ~ age + x + z + strata(set)", SETS.assign(age=SETS["set"] ** 2))
    np.testing.assert_allclose(fit.table()["estimate"].dropna(), regspec.fit(SPEC, SETS).coef)
    assert any("age" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("case ~ x | family=clogit", "needs the matched sets"),
        (f"{SPEC} | family=poisson", "write the variable as a term"),
        (f"{SPEC} | family=binomial(link=probit)", "no link="),
        (f"{SPEC} | family=binomial(firth=true)", "no firth="),
        (f"{SPEC} | select=forward(cv(metric=auc))", "metric=auc is for"),
        ("cbind(case, z) ~ x + strata(set)", "a row each"),
        ("I(case + 1) ~ x + strata(set)", r"clogit\(event=2\)"),
        ("case ~ x + strata(set, copy)", "No set .* has both"),
        (f"{SPEC} | weights=w", "unequal weights"),
        (f"{SPEC} | cluster=copy", "cluster= splits a set"),
        (f"{SPEC} | order=w", "order= splits a set"),
        (f"{SPEC} | validate=cv(folds=copy)", "splits a stratum"),
        ("case ~ x + I(copy + x / 100) + strata(set)", "separation"),
    ],
)
def test_what_has_no_meaning_is_refused(spec, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, SETS.assign(copy=SETS["case"], w=np.linspace(1, 2, len(SETS))))


def test_only_a_set_with_several_of_both_outcomes_has_a_limit():
    rows = np.arange(limits.MATCHED_SET + 1)
    frame = pd.DataFrame({"x": np.sin(rows), "set": "north"})
    with pytest.raises(regspec.DataError, match=f'"north".*too large.*limit of {limits.MATCHED_SET:,}'):
        regspec.fit("case ~ x + strata(set)", frame.assign(case=rows % 2))
    one_case = regspec.fit("case ~ x + strata(set)", frame.assign(case=rows == 3))
    one_control = regspec.fit("case ~ x + strata(set)", frame.assign(case=rows != 3))
    np.testing.assert_allclose(one_case.coef, -one_control.coef)


@pytest.mark.parametrize(
    "clause", ["weights=relative(w)", "se=robust", "cluster=site", "cluster=site | se=HC1"]
)
def test_robust_errors_of_pairs_are_those_of_a_logistic_model_of_their_differences(clause):
    frame = pairs(200, 1).assign(w=lambda rows: 0.5 + rows["pair"] % 3, site=lambda rows: rows["pair"] % 15)
    differences = frame[::2].assign(x=-np.diff(frame["x"])[::2])
    found = regspec.fit(f"case ~ x + strata(pair) | {clause}", frame).table()
    expected = regspec.fit(f"case ~ 0 + x | {clause}", differences).table()
    np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=1e-7)
    # The logistic model's errors allow for each row's leverage too.
    np.testing.assert_allclose(found["se"], expected["se"], rtol=0.02)
    if "df" in expected:
        np.testing.assert_allclose(found["df"], expected["df"], rtol=0.1)


def test_the_concordance_of_pairs_is_a_share_of_them_with_a_binomial_error():
    frame = pairs(400, 2).assign(w=lambda rows: 0.5 + rows["pair"] % 3)
    right = (np.diff(frame["x"]) * np.diff(frame["case"]))[::2] > 0
    found = regspec.fit("case ~ x + strata(pair)", frame).evaluation(frame).metrics.loc["concordance"]
    np.testing.assert_allclose(found[["estimate", "se"]], [right.mean(), right.std() / 20])
    weighted = regspec.fit("case ~ x + strata(pair) | weights=w", frame).evaluate(frame)
    assert weighted["concordance"] == pytest.approx(np.average(right, weights=frame["w"][::2]))


@pytest.mark.parametrize("scheme", ["cv(5)", "holdout(0.3)"])
def test_splits_keep_even_large_sets_whole(scheme):
    frame = pairs(300, 3).assign(set=lambda rows: rows["pair"] % 10)
    held = regspec.fit(f"case ~ x + strata(set) | validate={scheme}", frame).validation.held_out
    slopes = np.log(held["predicted"]).groupby(frame["set"]).diff() / frame["x"].groupby(frame["set"]).diff()
    assert (slopes.dropna().groupby(frame["set"]).std() < 1e-8).all()
    assert (held.groupby(frame["set"]).size() == 60).all()


@pytest.mark.parametrize(
    "recipe", ["penalty=lasso | validate=cv(5)", "select=forward | validate=bootstrap(20)"]
)
def test_pairs_are_tuned_and_validated_whole(recipe):
    fit = regspec.fit(f"case ~ . + strata(pair) | {recipe}", pairs(300, 4, noise=10))
    expected = special.expit(np.abs(stats.norm.ppf(np.arange(0.5, 1000) / 1000)) * np.sqrt(2)).mean()
    assert "x" in fit.terms
    assert fit.validation.metrics.loc["concordance", "estimate"] == pytest.approx(expected, abs=0.05)


def test_a_saved_model_names_no_set_and_predicts_without_one(tmp_path):
    fit = regspec.fit(SPEC, SETS.assign(set="family of " + SETS["set"].astype(str)))
    fit.save(tmp_path / "model.json")
    assert "family of" not in (tmp_path / "model.json").read_text()
    odds = regspec.load(tmp_path / "model.json").predict({"x": [0, 1], "z": [0, 0]})
    assert odds[1] / odds[0] == pytest.approx(fit.table()["odds_ratio"]["x"])


def test_scikit_learn_has_no_classifier_of_sets():
    with pytest.raises(regspec.SpecError, match=r"regspec\.fit"):
        SpecClassifier("y ~ x + strata(set)").fit(SETS[["x", "set"]], SETS["case"])


def test_sets_of_many_shapes_have_the_derivatives_that_listing_every_choice_gives():
    random = np.random.default_rng(4)
    # There are more sets of the last shape than one batch holds.
    shapes = [(5, 1), (7, 3), (7, 5), (4, 2), (3, 0)] * 3 + [(6, 3)] * 110
    sets = np.repeat(random.permutation(len(shapes)), [size for size, _ in shapes])
    y = np.concatenate([np.arange(size) < cases for size, cases in shapes]).astype(float)
    order = random.permutation(len(y))
    sets, y = sets[order], y[order]
    eta, change = random.normal(size=(2, len(y)))
    weights = random.uniform(1, 2, len(shapes))[sets]
    residual = np.empty(len(y))
    product = np.empty(len(y))
    for rows in map(np.flatnonzero, sets == np.arange(len(shapes))[:, None]):
        ways = np.array([way for way in np.ndindex((2,) * len(rows)) if sum(way) == y[rows].sum()])
        chances = special.softmax(ways @ eta[rows])
        centred = ways - chances @ ways
        residual[rows] = y[rows] - chances @ ways
        product[rows] = (chances * (centred @ change[rows])) @ centred
    observed = observed_of("clogit", eta, random)
    follow_up = replace(observed.follow_up, stratum=sets)
    loss = KINDS["clogit"][0].loss(Observed(y, weights, np.ones(len(y)), follow_up))
    at = loss.derivatives(eta)
    np.testing.assert_allclose(at.residual, weights * residual, atol=1e-12)
    np.testing.assert_allclose(loss.times_hessian(at, change[None])[0], weights * product, atol=1e-12)
