"""Which family a response gets, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import regspec

X = [0.3, 1.2, -0.7, 2.1, 0.9, -1.4, 0.1, 1.7, -0.2]
TIMES = {"x": X, "t": [5, 3, 8, 2, 9, 4, 6, 7, 1], "s": [1, 0, 1, 1, 0, 1, 1, 0, 1]}
GRADES = ["low", "high", "mid", "mid", "low", "high", "low", "high", "mid"]


@pytest.mark.parametrize(
    ("status", "column"),
    [
        ("s", [bool(s) for s in TIMES["s"]]),
        ("s", [s + 1 for s in TIMES["s"]]),
        ('s == "dead"', ["dead" if s else "alive" for s in TIMES["s"]]),
        ("event=s", TIMES["s"]),
    ],
)
def test_every_spelling_of_a_status_gives_the_same_fit(status, column):
    fit = regspec.fit(f"Surv(t, {status}) ~ x", TIMES | {"s": column})
    assert fit.family == "cox"
    assert fit.coef.to_dict() == pytest.approx(regspec.fit("Surv(t, s) ~ .", TIMES).coef.to_dict())
    assert any("2 is the event" in note for note in fit.notes) == (2 in column)


def test_a_cox_model_is_the_same_with_or_without_an_intercept():
    data = TIMES | {"g": GRADES}
    with_one, without = (regspec.fit(f"Surv(t, s) ~ {terms}", data).coef for terms in ("g", "0 + g"))
    pd.testing.assert_series_equal(with_one, without)
    assert list(with_one.index) == ["g[low]", "g[mid]"]


@pytest.mark.parametrize(
    ("spec", "change", "words"),
    [
        ("Surv(t, s) ~ x", {"s": [0, 1, 2, 1, 0, 1, 1, 0, 1]}, "status .* is 2 at row"),
        ("Surv(t, s) ~ x", {"s": [1, 1, 3, 1, 2, 1, 1, 2, 1]}, "status .* is 3 at row"),
        ("Surv(t, s) ~ x", {"s": GRADES}, r'finegray\(event="high".* s == "high"'),
        ("Surv(t, s) ~ x", {"s": ["dead", "alive", "dead"] * 3}, "Say which is the event"),
        ("t ~ x + strata(s)", {}, r"strata\(\) is for cases and controls"),
        ("Surv(t, s) ~ x", {"s": [0] * 9}, "no events"),
        ("Surv(t - 2, s) ~ x", {}, "negative .* at row"),
        ("Surv(t * s, t, s) ~ x", {}, "must be before the stop .* at row"),
        ("Surv(t, s) ~ x | family=cox(horizon=10)", {}, "beyond the follow-up"),
        ("Surv(t, s) ~ x + I(-t)", {}, "the response's time"),
        ("Surv(t, s) ~ x + I(-copy)", {"copy": TIMES["t"]}, "separation"),
        ("y ~ x | family=poisson", {"y": np.abs(X)}, "whole number .* at row .*quasipoisson"),
        ("y ~ x | family=negbin | weights=t", {"y": np.abs(X)}, "whole number .* at row"),
        ("s ~ x | family=gamma", {}, "above 0, and is 0 at row 2.*tweedie"),
        ("y ~ x | family=tweedie(1.5)", {"y": X}, "0 or more, and is -0.7 at row .*=gaussian would"),
        ("y ~ x | family=binomial", {"y": np.abs(X) / 3}, "weights= .* at row .*quasibinomial"),
        ("y ~ x | family=binomial | weights=t", {"y": np.abs(X)}, "is 1.2 at row"),
        ("y ~ x | family=binomial", {"y": GRADES}, "multinomial"),
        ("y ~ x | family=ordinal", {"y": GRADES}, "no order.*levels="),
        ('y ~ x | family=ordinal(c("low", "high"))', {"y": GRADES}, '"mid", which levels= does not list'),
        ("s ~ x | family=ordinal", {}, "family=binomial"),
        ("t ~ 0 + x | family=ordinal", {}, "thresholds"),
    ],
)
def test_a_response_that_the_family_cannot_take_names_the_cause(spec, change, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(spec, TIMES | change)


@pytest.mark.parametrize(
    "spec",
    [
        "Surv(t) ~ x",
        "Surv(t, s) ~ x | family=poisson",
        "t ~ x | family=cox",
        "t ~ x + strata(s) | family=gaussian",
        "Surv(t, s) ~ x | family=cox | select=forward(criterion=cv(metric=mse))",
        "y ~ x + offset(t) | family=multinomial",
        "y ~ x | family=tweedie(power=2)",
        "y ~ x | family=binomial(link=probit, firth=true)",
        "y ~ x | family=negbin | select=forward(criterion=Cp)",
    ],
)
def test_words_that_do_not_go_with_the_family_are_refused(spec):
    with pytest.raises(regspec.SpecError):
        regspec.parse(spec)


def test_labels_are_classes_and_ordered_labels_keep_their_order():
    assert regspec.fit("y ~ x", {"x": X, "y": GRADES}).family == "multinomial"
    fit = regspec.fit("y ~ x", {"x": X, "y": pd.Categorical(GRADES, ["low", "mid", "none", "high"], True)})
    written = regspec.fit('y ~ x | family=ordinal(levels=c("Low", "mid", "high"))', {"x": X, "y": GRADES})
    assert list(fit.coef.index) == ["low|mid", "mid|high", "x"]
    pd.testing.assert_series_equal(fit.coef, written.coef)


def test_a_few_whole_values_stay_a_number_with_a_note():
    fit = regspec.fit("y ~ x", {"x": X, "y": [1, 2, 3] * 3})
    assert fit.family == "gaussian"
    assert "ordinal" in fit.notes[0] and "multinomial" in fit.notes[0]
    assert not regspec.fit("y ~ x | family=gaussian", {"x": X, "y": [1, 2, 3] * 3}).notes


def test_too_many_labels_are_taken_for_a_mistake():
    y = [*map(str, np.arange(300) / 7), "unknown"]
    with pytest.raises(regspec.DataError, match=r"limit of 200 classes|unknown"):
        regspec.fit("y ~ x", {"x": np.arange(301.0), "y": pd.Categorical(y)})


def test_negbin_of_counts_with_no_overdispersion_is_poisson():
    data = {"x": X, "y": [3, 4, 2, 5, 4, 2, 3, 4, 3]}
    fit, poisson = (regspec.fit(f"y ~ x | family={name}", data) for name in ("negbin", "poisson"))
    assert fit.chosen["theta"] == np.inf
    assert fit.chosen["AIC"] == pytest.approx(poisson.chosen["AIC"] + 2)
    np.testing.assert_allclose(fit.table()[["estimate", "se"]], poisson.table()[["estimate", "se"]])


def test_on_noise_only_the_apparent_concordance_is_above_a_half():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        data = {f"x{at}": random.normal(size=100) for at in range(20)}
        data |= {"t": random.exponential(size=100), "s": random.random(100) < 0.7}
        metrics = regspec.fit(
            "Surv(t, s) ~ . | select=forward(size(10)) | validate=cv(5)", data
        ).validation.metrics
        found.append(metrics.loc["concordance"])
    found = pd.DataFrame(found)
    assert found["apparent"].mean() > 0.6
    # The standard error of this mean is about 0.02.
    assert found["estimate"].mean() == pytest.approx(0.5, abs=0.05)


def nearly_as_many_columns_as_events():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(120, 105))).add_prefix("x")
    time, limit = random.exponential(np.exp(-2 * x["x0"])), random.exponential(3, 120)
    return x.assign(t=np.minimum(time, limit), s=time <= limit)


@pytest.mark.parametrize("method", ["penalty=lasso", "penalty=lasso(grid(1e-7, 1, 30))", "reduce=pls"])
def test_a_path_ends_before_it_ranks_the_events_beyond_the_range_of_exp(method):
    fit = regspec.fit(f"Surv(t, s) ~ . | {method}", nearly_as_many_columns_as_events())
    assert np.isfinite(fit.path["deviance"]).all()
    assert fit.coef.abs().idxmax() == "x0"
    assert any("are left out" in note for note in fit.notes) == ("grid" in method)


def test_one_lambda_beyond_that_range_is_refused():
    with pytest.raises(regspec.DataError, match="edge of separation"):
        regspec.fit("Surv(t, s) ~ . | penalty=lasso(1e-7)", nearly_as_many_columns_as_events())


def test_forward_among_classes_ends_once_no_larger_model_can_win():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(90, 12))).add_prefix("x")
    data = x.assign(y=pd.qcut(x["x0"] + random.normal(size=90) / 2, 3, ["a", "b", "c"]))
    fit, whole = (regspec.fit(f"y ~ . | select=forward({rule})", data) for rule in ("L0(0.2)", "size(12)"))
    assert fit.terms == ["x0"]
    assert fit.path["deviance"].tolist() == pytest.approx(whole.path["deviance"][: len(fit.path)].tolist())
    assert len(fit.path) < 10 == len(fit.at(size=10).terms)


DOSES = {"dose": [1, 2, 3, 4, 5, 6, 7, 8, 9], "pain": [0, 0, 1, 0, 1, 2, 1, 2, 2]}
PAINS = np.array(["low", "medium", "high"])[DOSES["pain"]]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("ordered(pain) ~ dose", "levels="),
        ("factor(pain, ordered=TRUE) ~ dose", "levels="),
        ("ordered(pain) ~ dose | family=ordinal", "levels="),
        ('ordered(pain) ~ dose | rows=(pain != "medium")', "event="),
        ('dose ~ I(ordered(pain) > "low")', "levels="),
    ],
)
def test_words_are_not_ranked_by_the_alphabet(spec, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(spec, DOSES | {"pain": PAINS})


@pytest.mark.parametrize(
    ("spec", "pain"),
    [
        ('ordered(pain, levels=c("low", "medium", "high")) ~ dose', PAINS),
        ('ordered(pain) ~ dose | family=ordinal(levels=c("low", "medium", "high"))', PAINS),
        ("ordered(pain) ~ dose", pd.Categorical(PAINS, ["low", "medium", "high"])),
        ("ordered(pain) ~ dose", np.array([2, 10, 30])[DOSES["pain"]]),
        ("ordered(cut(pain, c(-1, 0, 1, 2))) ~ dose", DOSES["pain"]),
    ],
)
def test_an_order_that_was_given_is_kept(spec, pain):
    expected = regspec.fit("pain ~ dose | family=ordinal", DOSES).coef["dose"]
    assert regspec.fit(spec, DOSES | {"pain": pain}).coef["dose"] == pytest.approx(expected)
