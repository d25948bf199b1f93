import numpy as np
import pandas as pd
import pytest

import regspec
from tests.frames import mixed

FRAME = mixed()[["y", "a", "b", "c", "g", "h"]]
A, NA = FRAME.a, np.nan
SMOKING = pd.DataFrame(
    {
        "smoker": [0, 0, 0, 1, 1, 1, 1, NA],
        "cigs": [NA, NA, NA, 5, 10, 30, NA, 2],
        "y": [1, 2, 1, 3, 5, 8, 9, 4],
    }
)


def least_squares(columns, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(a - mean(a))", A - A.mean()),
        ("I((a - median(a)) / sd(b))", (A - A.median()) / FRAME.b.std()),
        ("I((a - min(a)) / max(a, na.rm=TRUE))", (A - A.min()) / A.max()),
        ("pmin(a, quantile(a, 0.9))", A.clip(upper=A.quantile(0.9))),
        ("as.numeric(a > 0)", A > 0),
        ("as.numeric(g)", FRAME.g.map({"p": 1, "q": 2, "r": 3})),
        ("as.integer(3 * a)", (3 * A).astype(int)),
        ("I(floor(a) + 2 * ceiling(b) + 4 * sign(c))", A // 1 - 2 * (-FRAME.b // 1) + 4 * np.sign(FRAME.c)),
        ("round(100 * a, -1)", [round(100 * a, -1) for a in A]),
        ("I(tan(a) + atan(b) + tanh(c))", np.tan(A) + np.arctan(FRAME.b) + np.tanh(FRAME.c)),
        ("atan2(a, b)", np.arctan2(A, FRAME.b)),
        ("I(ordered(g, levels=c('r', 'p', 'q')) >= 'p')", FRAME.g != "r"),
        ("factor(g, levels=c('r', 'p', 'q'), labels=c('x', 'z', 'z'))", FRAME.g != "r"),
        ("cut(a, quantile(a, seq(0, 1, 0.5)), include.lowest=TRUE)", A.gt(A.median())),
        ("cut(a, c(-Inf, mean(a), Inf))", A.gt(A.mean())),
    ],
)
def test_functions_in_training_and_on_a_few_rows_after_saving(term, column, tmp_path):
    fit, expected = regspec.fit(f"y ~ {term}", FRAME), least_squares([column], FRAME.y)
    np.testing.assert_allclose(fit.coef, expected)
    fit.save(tmp_path / "model.json")
    predicted = regspec.load(tmp_path / "model.json").predict(FRAME[3:5])
    np.testing.assert_allclose(predicted, expected[0] + expected[1] * np.array(column, float)[3:5])


def test_rounding_is_that_of_r():
    x, by_r = [0.15, 0.25, 0.35, 0.45, 0.55, 0.65, -0.15], [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, -0.1]
    np.testing.assert_allclose(regspec.fit("y ~ round(x, 1) - 1", {"x": x, "y": by_r}).coef, [1])


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("ifelse(smoker == 1, cigs, 0)", [0, 0, 0, 5, 10, 30, NA, NA]),
        ("ifelse(yes=0, no=log(cigs), test=!smoker)", np.log([1, 1, 1, 5, 10, 30, NA, NA])),
        ("I(smoker == 0 | cigs < 7)", [1, 1, 1, 1, 0, 0, NA, 1]),
        ("I(smoker & cigs > 7)", [0, 0, 0, 0, 1, 1, NA, 0]),
        ("is.na(cigs)", [1, 1, 1, 0, 0, 0, 1, 0]),
        ("ifelse(is.na(cigs), mean(cigs), cigs)", SMOKING.cigs.fillna(11.75)),
        ("ifelse(smoker, scale(cigs, scale=FALSE), 1)", [1, 1, 1, -10, -5, 15, NA, NA]),
    ],
)
def test_a_row_is_lost_only_for_a_value_that_it_needs(term, column):
    column = np.array(column, float)
    fit, known = regspec.fit(f"y ~ {term}", SMOKING), ~np.isnan(column)
    expected = least_squares([column[known]], SMOKING.y[known])
    assert fit.n == known.sum()
    np.testing.assert_allclose(fit.coef, expected)
    np.testing.assert_allclose(fit.predict(SMOKING), expected[0] + expected[1] * column)


def test_a_condition_has_three_values_and_the_note_blames_only_what_was_needed():
    fit = regspec.fit("y ~ smoker | rows=(smoker == 0 | cigs > 7)", SMOKING)
    assert fit.n == 5
    assert fit.notes[1] == "Dropped 2 rows with a missing value in smoker (1) and cigs (1)."
    assert regspec.fit("y ~ 1 | rows=(cigs > median(cigs) | smoker == 0)", SMOKING).n == 5


def test_a_branch_without_a_value_is_an_error_though_the_other_is_missing():
    with pytest.raises(regspec.DataError, match="not finite at row 1"):
        regspec.fit("y ~ ifelse(smoker == 0, log(smoker), cigs)", SMOKING)


def test_missing_as_a_level():
    data = {"g": ["a", "a", "b", "b", None, None], "y": [1, 2, 4, 6, 9, 12]}
    coef = regspec.fit("y ~ addNA(g)", data).coef
    assert coef.to_dict() == pytest.approx({"(Intercept)": 1.5, "addNA(g)[b]": 3.5, "addNA(g)[(missing)]": 9})


@pytest.mark.parametrize(
    ("condition", "shown"),
    [("d >= 2021-01-01", "2021-01-01"), ("(2021/3/4) < d", "2021-03-04"), ("d > 2021", "2021-01-01")],
)
def test_a_date_is_not_compared_with_a_number(condition, shown):
    data = FRAME.assign(d=pd.date_range("2020-12-01", periods=120))
    with pytest.raises(regspec.DataError, match=f'in quotes: "{shown}"'):
        regspec.fit(f"y ~ a | rows=({condition})", data)
    for written in ('d >= "2021-01-01"', 'd - as.Date("2020-12-01") > 30'):
        assert regspec.fit(f"y ~ a | rows=({written})", data).n == 89


@pytest.mark.parametrize("base", [2, 3, 5, 10])
def test_a_logarithm_is_exact_at_whole_powers(base):
    data = {"x": float(base) ** np.arange(15), "y": np.arange(15)}
    assert regspec.fit(f"y ~ 1 | rows=(log(x, {base}) == y)", data).n == 15


def test_single_precision_compares_as_it_was_typed():
    data = pd.DataFrame({"x": np.float32([0.1, 0.2, 0.2, 0.3, 0.7, 1]), "y": [1, 2, 3, 7, 8, 9]})
    for condition, n in [("x <= 0.2", 3), ("x %in% c(0.2, 0.7)", 3), ("x > 0.99999999 | 0.7 == x", 2)]:
        assert regspec.fit(f"y ~ 1 | rows=({condition}) | family=gaussian", data).n == n
    np.testing.assert_allclose(regspec.fit("y ~ cut(x, c(0, 0.2, 1))", data).coef, [2, 6])


def test_sum_contrasts():
    g = [(FRAME.g == level) * 1.0 - (FRAME.g == "r") for level in "pq"]
    h = np.where(FRAME.h == "u", 1, -1)
    coef = regspec.fit("y ~ C(g, contr.sum) * C(h, sum)", FRAME).coef
    np.testing.assert_allclose(coef, least_squares([*g, h, g[0] * h, g[1] * h], FRAME.y))
    assert coef.index[-1] == "C(g, contr.sum)[q]:C(h, sum)[u]"


@pytest.mark.parametrize(
    ("written", "same"),
    [
        ("C(g, contr.treatment)", "g"),
        ("ordered(g)", "g"),
        ("scale(a, center=1, scale=2)", "I((a - 1) / 2)"),
        ("ns(a, knots=quantile(a, c(1/3, 2/3)))", "ns(a, df=3)"),
        ("cut(a, (-1:1) * 9)", "I(a > 0)"),
        ("0 + C(g, contr.sum)", "0 + g"),
        ("a:C(g, contr.sum)", "a:g"),
        ("ns(a, df=5, knots=0)", "ns(a, knots=0)"),
        ("bs(a, knots=c(0, 9), Boundary.knots=c(-9, 9))", "bs(a, knots=0, Boundary.knots=c(-9, 9))"),
        ("ns(a, knots=quantile(a, c(0.25, 0.5, 0.75)))", "ns(a, df=4)"),
    ],
)
def test_two_ways_to_write_the_same_columns(written, same):
    first, second = (regspec.fit(f"y ~ {terms}", FRAME).coef for terms in (written, same))
    np.testing.assert_allclose(first, second)


def test_a_scaled_basis():
    scaled, plain = (regspec.fit(f"y ~ {term}", FRAME).coef for term in ("scale(poly(a, 2))", "poly(a, 2)"))
    np.testing.assert_allclose(scaled[1:] * np.sqrt(len(FRAME) - 1), plain[1:])


def test_interaction_has_a_mean_for_each_cell():
    fit = regspec.fit("y ~ 0 + interaction(g, h, sep='_')", FRAME)
    means = FRAME.groupby(["h", "g"]).y.mean()
    assert [name[-4:-1] for name in fit.coef.index] == [f"{g}_{h}" for h, g in means.index]
    np.testing.assert_allclose(fit.coef, means)
    np.testing.assert_allclose(fit.predict(FRAME[5:6]), means[FRAME.h[5], FRAME.g[5]])


def test_a_level_is_not_numbered_on_a_guess():
    with pytest.raises(regspec.DataError, match="not finite at row 1"):
        regspec.fit("y ~ as.numeric(g)", FRAME).predict({"g": ["z"]})
    with pytest.raises(regspec.DataError, match="levels="):
        regspec.fit("y ~ as.numeric(factor(round(a)))", FRAME)


def test_transforms_and_conditions_nested_to_the_limit():
    term = "cigs"
    for _ in range(15):
        term = f"scale(ifelse({term} > 0, 1, 0))"
    expected = regspec.fit("y ~ scale(ifelse(cigs > 7, 1, 0))", SMOKING).coef
    np.testing.assert_allclose(
        regspec.fit(f"y ~ {term.replace('cigs > 0', 'cigs > 7')}", SMOKING).coef, expected
    )
