"""Answers that can be worked out on paper."""

import numpy as np
import pytest

import regspec
from tests.frames import SQUARE, mixed

SD_Y = np.sqrt(14)


@pytest.mark.parametrize(
    ("clauses", "x1", "x2"),
    [
        ("seed=2", 3, 2),
        ("penalty=ridge(1)", 3 / 2, 1),
        ("penalty=ridge(0)", 3, 2),
        ("penalty=ridge(Inf)", 0, 0),
        ("penalty=lasso(2.5)", 0.5, 0),
        ("penalty=lasso(2.5, relax=true)", 3, 0),
        ("penalty=lasso(0.5) | keep=x1", 3, 1.5),
        ("penalty=enet(0, lambda=1)", 3 / 2, 1),
        ("penalty=enet(0.5, lambda=1)", 2.5 / (1 + 0.5 / SD_Y), 1.5 / (1 + 0.5 / SD_Y)),
        ("penalty=enet(0.5, lambda=1, objective=mean)", 2.5 / 1.5, 1.5 / 1.5),
        ("penalty=ridge(1, objective=glmnet)", 3 / (1 + 1 / SD_Y), 2 / (1 + 1 / SD_Y)),
        ("penalty=ridge(1, objective=sum, standardize=false)", 12 / 5, 8 / 5),
        ("penalty=lasso(1, objective=sum, standardize=false)", 11.5 / 4, 7.5 / 4),
        ("penalty=enet(0.5, lambda=1, objective=sum)", 11.75 / 4.5, 7.75 / 4.5),
        ("penalty=enet(lasso=4, ridge=1)", 10 / 5, 6 / 5),
        ("penalty=lasso(bound=3)", 2, 1),
        ("penalty=lasso(bound=99)", 3, 2),
        ("penalty=ridge(bound=3.25)", 1.5, 1),
        ("select=subset(L0(5))", 3, 0),
        ("select=backward(size(1))", 3, 0),
        ("reduce=pls(1)", 3, 2),
        ("reduce=pcr(0)", 0, 0),
    ],
)
def test_an_orthogonal_design(clauses, x1, x2):
    fit = regspec.fit(f"I(y + 100) ~ x1 + x2 | {clauses}", SQUARE)
    np.testing.assert_allclose(fit.coef, [105, x1, x2], atol=1e-8)
    assert fit.terms == [name for name, value in (("x1", x1), ("x2", x2)) if value]
    np.testing.assert_allclose(regspec.fit(fit.spec, SQUARE).coef, fit.coef)


@pytest.mark.parametrize(
    ("clauses", "column", "value"),
    [
        ("penalty=lasso(bound=3)", "lambda", 8),
        ("penalty=ridge(bound=3.25)", "lambda", 4),
        ("penalty=ridge(1)", "df", 1),
        ("select=subset(L0(5))", "score", 20 / 4 + 5),
        ("select=subset(Cp)", "score", (4 + 2 * 2 * 4) / 4),
        ("select=subset(BIC(sigma=full))", "score", (4 + np.log(4) * 2 * 4) / 4),
        ("select=subset(adjR2)", "score", 1 - 4 / (56 / 3)),
        ("select=subset(GCV)", "score", 1 / (1 - 3 / 4) ** 2),
        ("select=subset(AIC)", "score", 4 * (np.log(2 * np.pi) + 1) + 2 * 4),
        ("select=subset(AICc)", "score", 4 * (np.log(2 * np.pi * 14) + 1) + 2 * 2 + 12),
        ("select=subset(EBIC(0.5))", "score", 4 * (np.log(2 * np.pi) + 1) + 4 * np.log(4) + 2 * np.log(2)),
    ],
)
def test_the_chosen_row(clauses, column, value):
    assert regspec.fit(f"y ~ . | {clauses}", SQUARE).chosen[column] == pytest.approx(value)


def test_ridge_with_orthonormal_columns_and_no_intercept():
    data = {"a": [0.6, 0.8, 0], "b": [0, 0, 1], "y": [3, 4, 8]}
    np.testing.assert_allclose(regspec.fit("y ~ 0 + a + b | penalty=ridge(3)", data).coef, [5 / 4, 8 / 4])


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e12, 1e200])
def test_a_column_on_a_wild_scale_is_not_constant_and_a_constant_one_gets_zero(unit):
    data = SQUARE | {"x1": np.multiply(SQUARE["x1"], unit), "k": [0.1] * 4}
    np.testing.assert_allclose(regspec.fit("y ~ . | penalty=lasso(1)", data).coef, [5, 2 / unit, 1, 0])
    np.testing.assert_allclose(regspec.fit("y ~ .", data).table()["se"], [1, 1 / unit, 1])


@pytest.mark.parametrize("method", ["subset", "forward", "backward", "hybrid"])
def test_selection_is_by_whole_terms_within_the_hierarchy(method):
    data = {"g": list("aaabbbccc"), "x": [1, 2, 3, 2, 3, 1, 3, 1, 2], "y": [1, 2, 3, 1, 2, 3, 7, 8, 9]}
    fit = regspec.fit(f"y ~ . | select={method}(BIC)", data)
    assert (fit.terms, fit.chosen["size"], fit.chosen["deviance"]) == (["g"], 2, pytest.approx(6))
    a, b = np.array(SQUARE["x1"] * 2), np.array(SQUARE["x2"] * 2)
    data = {"a": a, "b": b, "y": 3 * a * b + np.repeat([0.1, -0.1], 4)}
    assert regspec.fit(f"y ~ a*b | select={method}(BIC)", data).terms == ["a", "b", "a:b"]


@pytest.mark.parametrize("method", ["subset", "forward", "backward", "hybrid"])
@pytest.mark.parametrize("labels", ["uv", "vu"])
@pytest.mark.parametrize("terms", [["g", "h"], ["x:g", "x:h"]])
def test_a_term_of_contrasts_needs_the_one_that_has_its_baseline(method, labels, terms):
    data = {"g": list("aabbaabb"), "h": list(labels * 4), "y": [0.1, 5.1, 0.1, 5.1, -0.1, 4.9, -0.1, 4.9]}
    fit = regspec.fit(f"y ~ 0 + {' + '.join(terms)} | select={method}(BIC)", data | {"x": [2.0] * 8})
    assert (fit.terms, fit.chosen["deviance"]) == (terms, pytest.approx(0.08))


@pytest.mark.parametrize("method", ["subset", "forward", "backward", "hybrid", "stepwise"])
def test_the_empty_model_can_win_and_an_aliased_column_does_no_harm(method):
    fit = regspec.fit(f"y ~ x + I(2*x) | select={method}(BIC)", {"x": range(6), "y": [1, 3, 2, 2, 3, 1]})
    assert fit.terms == []
    np.testing.assert_allclose(fit.coef, [2, 0, 0])


def test_standardising_never_sees_held_out_rows():
    data = {"x": [1, 2, 3, 100], "y": [1, 2, 3, 4], "v": [0, 0, 0, 1]}
    fit = regspec.fit("y ~ x | penalty=ridge(1, criterion=holdout(v))", data)
    assert fit.chosen["score"] == pytest.approx((2 + (100 - 2) / 2 - 4) ** 2)


def test_a_pick_on_the_edge_of_a_written_grid_gets_a_note():
    data = {"x": range(1, 9), "y": [10, 21, 29, 41, 50, 59, 71, 80]}
    fit = regspec.fit("y ~ x | penalty=lasso(grid(1, 2, 5), criterion=loo)", data)
    assert (fit.chosen["lambda"], len(fit.path)) == (1, 5)
    assert any("smallest of the grid" in note for note in fit.notes)


def test_separation_is_an_error_that_a_penalty_or_firth_removes():
    data = {"dose": [0, 0, 0, 0, 1, 1], "y": [0, 0, 1, 1, 1, 1]}
    with pytest.raises(regspec.DataError, match=r"separation: dose"):
        regspec.fit("y ~ dose", data)
    np.testing.assert_allclose(regspec.fit("y ~ dose | penalty=lasso(1)", data).coef, [np.log(2), 0])
    firth = regspec.fit("y ~ dose | family=binomial(firth=true)", data)
    np.testing.assert_allclose(firth.coef, [0, np.log(2.5 / 0.5)], atol=1e-8)


@pytest.mark.parametrize("term", ["g", "relevel(g, ref='c')"])
@pytest.mark.parametrize("strength", [1, 2.7])
def test_a_group_shrinks_and_leaves_as_one(term, strength):
    data, effects = {"g": list("aabbcc"), "y": [0, 2, 3, 5, 9, 11]}, np.array([-4, -1, 5])
    fit = regspec.fit(f"y ~ {term} | penalty=lasso({strength}, grouped=true)", data)
    left = max(0, 1 - strength * np.sqrt(2) / effects.std())
    np.testing.assert_allclose(fit.predict({"g": list("abc")}), 5 + left * effects)


def test_at_gives_another_candidate():
    np.testing.assert_allclose(
        regspec.fit("y ~ . | penalty=ridge(1)", SQUARE).at(lambda_=3).coef, [5, 0.75, 0.5]
    )
    assert regspec.fit("y ~ . | penalty=lasso(criterion=AIC)", SQUARE).at(size=1).terms == ["x1"]
    assert regspec.fit("y ~ . | reduce=pcr(2)", SQUARE).at(components=0).terms == []
    for method in ("subset", "backward"):
        fit = regspec.fit(f"y ~ a + b + c | select={method}", mixed())
        np.testing.assert_allclose(fit.at(size=1).coef, fit.path_coef.iloc[1])
    for method in ("forward(stop=first)", "backward(pvalue)"):
        stopped = regspec.fit(f"y ~ a + b + c | select={method}", mixed())
        assert [len(stopped.at(size=size).terms) for size in range(4)] == [0, 1, 2, 3]
    with pytest.raises(regspec.RegspecError, match="takes size="):
        fit.at(lambda_=1)
    with pytest.raises(regspec.RegspecError, match="0 or more"):
        regspec.fit("y ~ . | penalty=ridge(1)", SQUARE).at(lambda_=-1)


def test_the_covariance_of_ridge_shrinks_by_the_square():
    np.testing.assert_allclose(regspec.fit("y ~ .", SQUARE).cov, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(
        regspec.fit("y ~ . | penalty=ridge(1)", SQUARE).cov, np.diag([1, 0.25, 0.25]), atol=1e-12
    )
    with pytest.raises(regspec.RegspecError, match="plain fits and ridge"):
        _ = regspec.fit("y ~ . | penalty=lasso(1)", SQUARE).cov


@pytest.mark.parametrize("method", ["select=forward(", "penalty=lasso(0.1, ", "penalty=ridge(0.1, "])
def test_a_count_in_a_level_that_had_none_in_training_is_scored_against_the_least_expected_count(method):
    data = {"y": [1, 2, 3, 0, 0, 1], "g": list("aaabbb"), "v": [0, 0, 0, 0, 0, 1]}
    fit = regspec.fit(f"y ~ g | family=poisson | {method}criterion=holdout(v)) | keep=g", data)
    assert fit.chosen["score"] == pytest.approx(2 * (np.log(1e5) - 1 + 1e-5))
