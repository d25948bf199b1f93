import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regspec
from tests.results.samples import mixed

DATA = mixed()
NEW = DATA[:6].assign(a=lambda rows: rows.a + 0.5)


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows.a, rows.g == "q", rows.g == "r"])


def spread(x, covariance):
    return np.sqrt(np.einsum("ij,jk,ik->i", x, covariance, x))


def limits(centre, reach):
    return np.column_stack([centre, centre - reach, centre + reach])


@pytest.fixture(params=["fitted", "saved"])
def fit(request, tmp_path):
    def made(spec, data=DATA):
        model = regspec.fit(spec, data)
        if request.param == "saved":
            model.save(tmp_path / "model.json")
            return regspec.load(tmp_path / "model.json")
        return model

    return made


@pytest.mark.parametrize(("weighted", "origin"), [(False, 0), (True, 0), (False, 1e7)])
def test_least_squares_has_the_textbook_limits(fit, weighted, origin):
    x, weights = design(DATA), DATA.w.to_numpy() ** weighted
    inverse = np.linalg.inv(x.T * weights @ x)
    beta = inverse @ (x.T * weights @ DATA.y)
    variance, t = weights @ (DATA.y - x @ beta) ** 2 / 196, stats.t.ppf(0.95, 196)
    model = fit(
        "y ~ a + g" + " | weights=relative(w) | se=classical" * weighted, DATA.assign(a=DATA.a + origin)
    )
    for interval, own in (("confidence", 0), ("prediction", variance / weights[:6])):
        found = model.predict(NEW.assign(a=NEW.a + origin), interval=interval, level=0.9)
        reach = t * np.sqrt(variance * spread(design(NEW), inverse) ** 2 + own)
        assert list(found) == ["prediction", "lower", "upper"]
        np.testing.assert_allclose(found, limits(design(NEW) @ beta, reach), atol=1e-7)


def test_other_limits_are_made_on_the_scale_of_the_link(fit):
    model, x = fit("ill ~ a + g"), design(DATA)
    p = special.expit(x @ model.coef)
    reach = stats.norm.ppf(0.975) * spread(design(NEW), np.linalg.inv(x.T * (p * (1 - p)) @ x))
    on_link = limits(design(NEW) @ model.coef, reach)
    np.testing.assert_allclose(model.predict(NEW, "link", interval="confidence"), on_link, rtol=1e-6)
    np.testing.assert_allclose(model.predict(NEW, interval="confidence"), special.expit(on_link), rtol=1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_the_share_of_a_class_has_the_limits_of_a_proportion(fit, family):
    """With no term the model is the three shares, and each one's log odds has variance 1/(n p (1 − p))."""
    found = fit(f"w ~ 1 | family={family}").predict(NEW[:1], interval="confidence")
    shares = DATA.w.value_counts(normalize=True).sort_index().to_numpy()
    reach = stats.norm.ppf(0.975) / np.sqrt(200 * shares * (1 - shares))
    expected = special.expit(limits(special.logit(shares), reach))
    np.testing.assert_allclose(found.to_numpy().reshape(3, 3).T, expected, rtol=1e-6)


def test_classes_within_a_group_have_the_limits_of_its_proportions(fit):
    found = fit("w ~ g | family=multinomial").predict({"g": ["q"]}, interval="confidence")
    counts = DATA.w[DATA.g == "q"].value_counts().sort_index().to_numpy()
    shares = counts / counts.sum()
    reach = stats.norm.ppf(0.975) / np.sqrt(counts * (1 - shares))
    np.testing.assert_allclose(
        found["upper"].iloc[0], special.expit(special.logit(shares) + reach), rtol=1e-6
    )


FOLLOWED = {
    "time": [5, 8, 8, 3, 12, 7, 8, 2, 15, 9, 4, 11, 6, 6, 13, 10],
    "status": [1, 1, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1],
    "x": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 1, 3],
    "g": ["a", "b"] * 8,
}


def test_survival_limits_are_those_of_survfit():
    """From R's survfit(conf.type="log-log", conf.int=0.9) and predict(se.fit=TRUE, reference="sample")."""
    model, new = regspec.fit("Surv(time, status) ~ x + strata(g)", FOLLOWED), {"x": [2, 7], "g": ["a", "b"]}
    at_6 = np.array([[0.687736735, 0.3330088375, 0.880341410], [0.722817853, 0.3381341731, 0.907400706]])
    at_9 = np.array([[0.572914803, 0.2392139514, 0.805001323], [0.292057818, 0.0538474806, 0.595407331]])
    found = model.predict(new, "survival", times=[1, 6, 9, 14], interval="confidence", level=0.9)
    for time, expected in ((1, np.ones((2, 3))), (6, at_6), (9, at_9)):
        np.testing.assert_allclose(found.xs(time, axis=1, level=1), expected, rtol=1e-6)
    assert found["prediction", 14].isna().tolist() == [False, True]
    risk = model.predict(new, horizon=9, interval="confidence", level=0.9)
    np.testing.assert_allclose(risk, 1 - at_9[:, [0, 2, 1]], rtol=1e-6)
    relative = np.exp(limits(np.array([-1, 1]) * 0.153137289, stats.norm.ppf(0.975) * 0.287954708))
    np.testing.assert_allclose(model.predict({"x": [2, 7]}, interval="confidence"), relative, rtol=1e-6)


def test_a_saved_model_has_nearly_those_limits_without_each_risk_set(tmp_path):
    live = regspec.fit("Surv(time, ill == 'no') ~ a + b + g", DATA.assign(time=np.exp(DATA.y)))
    live.save(tmp_path / "model.json")
    model, asking = regspec.load(tmp_path / "model.json"), {"times": [0.2, 1, 5], "interval": "confidence"}
    exact, found = (each.predict(NEW, "survival", **asking) for each in (live, model))
    assert ((found.upper - exact.upper).abs() < 0.02 * (exact.upper - exact.lower)).all(axis=None)
    assert len(model._record.covariance.risk_means[0]) <= 1 + (DATA.ill == "no").sum() / 10


def test_residuals_of_times_to_an_event_are_those_of_r():
    model = regspec.fit("Surv(time, status) ~ x + strata(g)", FOLLOWED)
    np.testing.assert_allclose(model.residuals[:3], [0.753672965, 0.411170550, 0.370385421], rtol=1e-6)
    assert model.schoenfeld.x.mean() == pytest.approx(model.coef["x"])


def skewed(random, rows):
    x = pd.DataFrame(random.normal(size=(rows, 100))).add_prefix("x")
    return x.assign(y=x.x0 + 0.5 * x.x1 + 0.3 * x.x2 + random.exponential(size=rows))


@pytest.mark.parametrize(("validation", "draws"), [("cv(5)", 20), ("bootstrap(2)", 10)])
def test_prediction_intervals_cover_after_selection_among_many_columns(validation, draws):
    random, misses = np.random.default_rng(3), []
    new = skewed(random, 2000)
    for _ in range(draws):
        model = regspec.fit(f"y ~ . | select=forward(max=10) | validate={validation}", skewed(random, 200))
        found = model.predict(new, interval="prediction", level=0.9)
        misses.append([(new.y < found.lower).mean(), (new.y > found.upper).mean()])
    below, above = np.mean(misses, axis=0)
    assert 0.88 <= 1 - below - above <= 0.94 and max(below, above) < 0.07


def test_prediction_intervals_widen_with_the_variance_of_counts(fit):
    random = np.random.default_rng(4)
    x = random.uniform(0, 4, 6000)
    data = pd.DataFrame({"x": x, "y": random.poisson(np.exp(1 + x))})
    model, new = fit("y ~ x | family=poisson | validate=cv(2)", data[:2000]), data[2000:]
    found = model.predict(new, interval="prediction", level=0.8)
    # Limits are whole numbers, so the level lies between the coverage with them and that without.
    assert (found[["lower", "upper"]] % 1 == 0).all(axis=None) and found.lower.min() >= 0
    assert (new.y.between(found.lower, found.upper).groupby(new.x > 2).mean() > 0.8).all()
    assert (new.y.between(found.lower, found.upper, "neither").groupby(new.x > 2).mean() < 0.8).all()


@pytest.mark.parametrize(
    ("function", "back"), [("log", np.exp), ("log10", lambda v: 10**v), ("log1p", np.expm1)]
)
def test_the_mean_of_a_transformed_response_is_by_smearing(fit, function, back):
    data = DATA.assign(y=np.exp(DATA.y))
    live = regspec.fit(f"{function}(y) ~ a + g", data)
    expected = back(np.add.outer(live.predict(NEW).to_numpy(), live.residuals.to_numpy())).mean(axis=1)
    model = fit(f"{function}(y) ~ a + g", data)
    np.testing.assert_allclose(model.predict(NEW, "mean"), expected)
    ends = [model.predict(NEW, type, interval="prediction").upper for type in ("mean", "response")]
    np.testing.assert_allclose(ends[0], back(ends[1]))


def test_limits_after_a_split_come_from_the_other_rows(fit):
    model = fit("y ~ a + g | select=forward | infer=split")
    found = model.predict(NEW, interval="confidence")
    np.testing.assert_allclose(found.prediction, model.predict(NEW))
    np.testing.assert_allclose((found.lower + found.upper) / 2, design(NEW) @ model.table().estimate)


@pytest.mark.parametrize(
    ("spec", "asking", "words"),
    [
        ("y ~ a + b | select=forward", {"interval": "confidence"}, "infer=split"),
        ("y ~ a + b | penalty=ridge(1)", {"interval": "confidence"}, "unpenalised"),
        ("y ~ a + b | select=forward", {"interval": "prediction"}, "add validate="),
        ("visits ~ a | family=poisson", {"interval": "prediction"}, "add validate="),
        ("ill ~ a | validate=cv(2)", {"interval": "prediction"}, "response of numbers"),
        ("y ~ a | validate=holdout(0.1)", {"interval": "prediction"}, "at most 0.905"),
        ("y ~ a", {"interval": "confidance"}, "Did you mean confidence"),
        ("y ~ a", {"interval": "confidence", "level": 95}, "between 0 and 1"),
        ("ill ~ a", {"interval": "confidence", "type": "class"}, "no confidence interval"),
        ("I(y^2) ~ a", {"type": "mean"}, "log"),
        ("y ~ a", {"horizon": 3}, "Surv"),
        ("Surv(w, ill == 'yes') ~ a", {"type": "survival"}, "times="),
        ("Surv(w, ill == 'yes') ~ a", {"type": "survival", "times": ["a"]}, "numbers of 0 or more"),
    ],
)
def test_what_cannot_be_given_is_refused_with_the_reason(spec, asking, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, DATA).predict(NEW, **asking)


def test_rows_far_outside_the_training_range_are_counted(fit):
    model = fit("y ~ a + ns(b, df=2) + c")
    new = NEW.assign(a=[0, 50, 0, 0, 0, np.nan], b=[0, 0, 0, -50, 0, 0], d=1e9)
    with pytest.warns(regspec.RegspecWarning, match=r"2 rows \(the first at row 2\).*a or b") as caught:
        assert model.predict(new).notna().sum() == 5
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["", " | select=forward | keep=a + twice"])
def test_a_row_outside_the_span_of_training_has_no_prediction(fit, method):
    model = fit(f"y ~ a + twice{method}", DATA.assign(twice=2 * DATA.a))
    with pytest.warns(regspec.RegspecWarning, match=r"1 row \(row 2\).*a and twice"):
        found = model.predict({"a": [1, 1], "twice": [2, 1]})
    np.testing.assert_allclose(found, [np.polyval(np.polyfit(DATA.a, DATA.y, 1), 1), np.nan])
    assert model.predict({"a": [1]})[0] == found[0]


def test_tests_of_whole_terms(fit):
    full, without = (np.linalg.lstsq(x, DATA.y)[1][0] for x in (design(DATA), design(DATA)[:, :2]))
    statistic = (without - full) / 2 / (full / 196)
    expected = [statistic, 2, stats.f.sf(statistic, 2, 196)]
    np.testing.assert_allclose(fit("y ~ a + g").tests().loc["g", ["statistic", "df", "p"]], expected)
    with pytest.raises(regspec.RegspecError, match="infer=split"):
        fit("y ~ a + g | select=forward").tests()
