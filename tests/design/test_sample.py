import numpy as np
import pandas as pd
import pytest

import regspec
from tests.frames import mixed

X, LOG_2 = [0, 0, 0, 1, 1, 1], np.log(2)


def binary(no, yes):
    return [no, no, yes, no, yes, yes]


@pytest.mark.parametrize(
    ("y", "clause", "event"),
    [
        (binary(0, 1), "", "1"),
        (binary(False, True), "", "True"),
        (binary("Não", "Sim"), "", "Sim"),
        (binary("n", "Y"), "", "Y"),
        (pd.Categorical(binary("z", "a"), ["z", "a"], ordered=True), "", "a"),
        (binary("Controle", "Caso"), "| family=binomial(event='Caso')", "Caso"),
        (binary(2, 1), "| family=binomial(event=1)", "1"),
        (binary("yes", "no"), "| family=logistic(NO)", "no"),
    ],
)
def test_the_event(y, clause, event):
    fit = regspec.fit(f"y ~ x {clause}", {"x": X, "y": y})
    assert (fit.family, fit.spec["family"]["event"]) == ("binomial", event)
    np.testing.assert_allclose(fit.coef, [-LOG_2, 2 * LOG_2])
    assert list(fit.predict({"x": [0, 1]}, type="class")) == [y[0], y[2]]


@pytest.mark.parametrize(
    ("y", "clause", "words"),
    [
        (binary("Controle", "Caso"), "", 'event="Caso"'),
        (binary(1, 2), "", "family=gaussian"),
        (binary(1, 2), "| family=binomial", "event="),
        (binary("a", "b"), "| family=binomial(event='c')", "not a value"),
        (binary("a", "b"), "| family=gaussian", "labels"),
        (list("abcabc"), "| family=binomial", "two values"),
        ([0, 0.5, 1, 0, 1, 1], "| family=binomial", "weights="),
        ([0, 1.5, 1, 0, 1, 2], "| family=poisson", "1.5 at row 2"),
        ([3] * 6, "", "3 in every row"),
    ],
)
def test_a_family_or_event_is_never_guessed(y, clause, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(f"y ~ x {clause}", {"x": X, "y": y})


def test_every_candidate_sees_the_same_rows_and_the_notes_account_for_the_rest():
    frame = mixed(40).assign(w=1.0)
    frame.loc[[0, 1, 2], "c"], frame.loc[[2, 3], "g"], frame.loc[4, "w"] = np.nan, None, 0
    frame.loc[5, "b"] = 99
    fit = regspec.fit("y ~ a + c + g | select=forward(size(1)) | weights=w | rows=(b < 50)", frame)
    assert fit.n == 34
    assert fit.notes == [
        "Dropped 1 row not in rows=(b < 50).",
        "Dropped 4 rows with a missing value in c (3) and g (2).",
        "Dropped 1 row with a weight of 0.",
    ]
    np.testing.assert_allclose(fit.coef[["a", "(Intercept)"]], np.polyfit(frame.a[6:], frame.y[6:], 1))
    assert fit.fitted.isna().tolist() == fit.residuals.isna().tolist() == [True] * 6 + [False] * 34
    with pytest.raises(regspec.DataError, match=r"c \(3\), first at row 1"):
        regspec.fit("y ~ c | missing=error", frame)


def test_infinity_is_an_error_unless_its_row_is_left_out():
    data = {"dose": [1, 2, np.inf, 4], "y": [1, 2, 4, 3]}
    with pytest.raises(regspec.DataError, match="dose is infinite at row 3"):
        regspec.fit("y ~ dose", data)
    assert regspec.fit("y ~ dose | rows=(dose < Inf)", data).n == 3


@pytest.mark.parametrize(("weights", "n"), [("relative(w)", 4), ("counts(w)", 7)])
def test_weights(weights, n):
    x, y, w = np.array([[1, 2, 3, 4], [1, 3, 2, 6], [1, 2, 1, 3]])
    fit = regspec.fit(f"y ~ . | weights={weights}", {"x": x, "y": y, "w": w})
    assert fit.n == n
    np.testing.assert_allclose(fit.coef, np.polyfit(x, y, 1, w=np.sqrt(w))[::-1])


def test_levels_are_those_of_the_rows_used():
    frame = mixed().assign(only="same")
    fit = regspec.fit("y ~ g + only | rows=(g != 'p')", frame)
    assert list(fit.coef.index) == ["(Intercept)", "g[r]"]
    assert "Left out only" in fit.notes[-1]


def test_the_input_is_not_modified():
    frame = mixed()
    before = frame.copy(deep=True)
    regspec.fit("y ~ a + b + c | penalty=lasso", frame).predict(frame)
    pd.testing.assert_frame_equal(frame, before)
