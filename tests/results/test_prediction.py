import numpy as np
import pandas as pd
import pytest

import regspec
from tests.frames import SQUARE, mixed

GROUPS = {"g": ["a", "a", "b", "b"], "y": [1, 2, 5, 6]}


def test_each_row_gets_a_prediction_on_its_own_index():
    new = pd.DataFrame({"X2": [0, 1, 1], "other": "?", "x1": [0, np.nan, 1]}, index=["r", "r", "a"])
    predicted = regspec.fit("y ~ x1 + x2", SQUARE).predict(new)
    pd.testing.assert_series_equal(predicted, pd.Series([5, np.nan, 10], new.index, name="y"))


def test_only_the_chosen_columns_are_needed():
    np.testing.assert_allclose(regspec.fit("y ~ . | penalty=lasso(2.5)", SQUARE).predict({"x1": [2]}), [6])
    frame = mixed()
    fit = regspec.fit("y ~ a + g * h + ns(c, df=3) | select=forward", frame)
    np.testing.assert_allclose(fit.predict(frame[["a", "g"]]), fit.fitted)


def test_one_row_is_transformed_with_the_state_of_training():
    frame = mixed()
    fit = regspec.fit(
        "visits ~ poly(a, 2) * g + bs(b, df=4) + cut(c, 2) + offset(scale(c)) | family=poisson", frame
    )
    np.testing.assert_allclose(fit.predict(frame[7:8]), fit.fitted[7:8])
    np.testing.assert_allclose(fit.predict(frame, type="link"), np.log(fit.fitted))
    assert fit.predict(frame[:0]).empty


@pytest.mark.parametrize(
    ("new", "words"),
    [({"g": ["a", "zebra"]}, '"zebra" at row 2'), ({"g": [707]}, '"707"'), ({"h": ["a"]}, "no column g")],
)
def test_what_training_did_not_have_is_named(new, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit("y ~ g", GROUPS).predict(new)


def test_words_where_numbers_were():
    with pytest.raises(regspec.DataError, match=r"x1.*tall"):
        regspec.fit("y ~ x1", SQUARE).predict({"x1": ["tall"]})


def test_an_unseen_level_may_be_the_baseline():
    np.testing.assert_allclose(
        regspec.fit("y ~ g | unseen=baseline", GROUPS).predict({"g": ["z", "b"]}), [1.5, 5.5]
    )


def test_a_new_file_is_read_with_the_types_of_training(tmp_path):
    (tmp_path / "new.csv").write_text("g,z\n01,1\n,\n1,1\n")
    fit = regspec.fit("y ~ g", {"g": ["01", "01", "1", "1", "x"], "y": [1, 2, 5, 6, 9]})
    np.testing.assert_allclose(fit.predict(tmp_path / "new.csv"), [1.5, np.nan, 5.5])


def test_ordered_labels_keep_their_order():
    grade = pd.Categorical(["low", "mid", "high", "high"], ["low", "mid", "high"], ordered=True)
    fit = regspec.fit("y ~ I(grade > 'mid')", {"grade": grade, "y": [1, 2, 5, 6]})
    np.testing.assert_allclose(fit.predict({"grade": ["high", "low"]}), [5.5, 1.5])


@pytest.mark.parametrize(("type", "words"), [("class", "two values"), ("prob", "response, link, class")])
def test_a_type_with_no_meaning(type, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit("y ~ x1", SQUARE).predict(SQUARE, type=type)


def test_evaluate_says_how_many_rows_it_scored():
    frame = mixed()
    fit, new = regspec.fit("y ~ a + b", frame), frame.assign(a=frame.a.where(frame.index < 40))
    with pytest.warns(regspec.RegspecWarning, match=r"Scored 40 of 120 rows.*a \(80\)"):
        metrics = fit.evaluate(new)
    errors = fit.residuals[:40].abs()
    assert (metrics.name, metrics.attrs["n"]) == ("40 of 120 rows", 40)
    expected = [errors.mean(), errors.std(ddof=0) / 40**0.5]
    np.testing.assert_allclose(fit.evaluation(new).metrics.loc["mae", ["estimate", "se"]], expected)


def test_copies_of_a_row_in_one_cluster_make_a_metric_no_surer():
    frame = mixed().assign(who=range(120))
    fit = regspec.fit("y ~ a | cluster=who", frame)
    pd.testing.assert_frame_equal(
        fit.evaluation(pd.concat([frame] * 3)).metrics, fit.evaluation(frame).metrics
    )


@pytest.mark.parametrize("order", "CF")
def test_a_large_frame_of_numbers_is_predicted_in_place_with_the_same_care(order):
    random = np.random.default_rng(0)
    x = np.array(random.normal(size=(9000, 12)), order=order)
    frame = pd.DataFrame(x, columns=list("abcdefghijkl"), copy=False)
    fit = regspec.fit("y ~ .", frame.assign(y=x.sum(axis=1)))
    for new in (frame, frame.iloc[:, ::-1], frame.assign(other="text"), frame):
        np.testing.assert_allclose(fit.predict(new), x.sum(axis=1), atol=1e-9)
    x[-1, -1] = np.nan
    assert np.flatnonzero(fit.predict(frame).isna()).tolist() == [8999]
    x[-1, -1] = 99
    with pytest.warns(regspec.RegspecWarning, match="row 9000"):
        fit.predict(frame)
    with pytest.raises(regspec.DataError, match="repeated"):
        fit.predict(pd.concat([frame, frame.a], axis=1))


@pytest.mark.parametrize("kind", ["category", "string", object])
@pytest.mark.parametrize("formula", ["y ~ a + g + h", "y ~ 0 + a + g"])
def test_so_is_one_with_factors(kind, formula):
    data = mixed().assign(y=lambda frame: 2 * frame.a + frame.g.map({"p": 1, "q": 5, "r": -3}))
    fit, new = regspec.fit(formula, data), data.astype({"g": kind})
    np.testing.assert_allclose(fit.predict(new[::-1]), data.y[::-1], atol=1e-9)
    assert fit.predict(new.assign(g=new.g.where(new.index != 7))).isna().tolist() == list(new.index == 7)
    with pytest.raises(regspec.DataError, match="has not seen"):
        fit.predict(new.assign(g=pd.Series("z", new.index, kind)))
    with pytest.raises(regspec.DataError, match="g"):
        fit.predict(new.drop(columns="g"))


@pytest.mark.parametrize("first", [7, 2**53])
def test_whole_numbers_beside_floats_keep_every_digit(first):
    new = pd.DataFrame({"id": [first, first + 1], "x1": [0.0, 1.0], "x2": [1.0, 0.0]})
    carried = regspec.fit("y ~ x1 + x2", SQUARE).predict(new, carry=["id"])["id"]
    assert carried.tolist() == [str(first), str(first + 1)]
