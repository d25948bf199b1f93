"""Each method, with each criterion and each family, gives a fit or an error that says what to use."""

from functools import cache

import numpy as np
import pytest

import regspec
from tests.properties.cases import FAMILIES, Case
from tests.properties.recipes import clause

CRITERIA = {
    "default": ["auto"],
    "likelihood": ["AIC", "BIC", "AICc", "EBIC", "L0(0.02)"],
    "squares": ["Cp", "adjR2", "GCV", "AIC(sigma=full)", "BIC(sigma=full)"],
    "size": ["size(3)"],
    "tests": ["pvalue"],
    "resampling": [
        "cv(4)",
        "cv(3, repeats=2, rule=1se)",
        "loo",
        "holdout",
        "cv(4, metric=mse)",
        "cv(4, metric=mae)",
        "cv(4, metric=deviance)",
    ],
    "classes": ["cv(4, metric=auc)", "cv(4, metric=brier)", "holdout(metric=error)"],
}
# By method: the kinds of criterion that have no meaning for it, and a word that the advice must have.
NO_DF = {"likelihood": "cv", "squares": "cv"}
NO_TESTS = {"tests": "forward"}
REFUSED = {
    ("subset",): NO_TESTS,
    ("forward",): {},
    ("backward",): {},
    ("hybrid",): NO_TESTS,
    ("stepwise",): {"size": "hybrid", "resampling": "hybrid", "classes": "hybrid"},
    ("ridge",): NO_TESTS | {"size": "cv"},
    ("lasso",): NO_TESTS,
    ("enet",): NO_TESTS,
    ("lasso", "relax=true"): NO_TESTS,
    ("lasso", "grouped=true"): NO_TESTS | NO_DF,
    ("enet", "grouped=true"): NO_TESTS | NO_DF,
    ("pcr",): NO_TESTS,
    ("pls",): NO_TESTS | NO_DF,
}
# The kinds that belong to one family, which the error names.
FAMILY_OF = {"squares": "gaussian", "classes": "binomial"}


@cache
def case_of(family):
    return Case(seed=2, family=family, rows=48, factors=("g",), correlation=0.3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("kind", "criterion"), [(kind, name) for kind, names in CRITERIA.items() for name in names]
)
@pytest.mark.parametrize("method", REFUSED, ids=" ".join)
def test_a_fit_or_a_clear_error(method, kind, criterion, family):
    case, recipe = case_of(family), clause(*method, f"criterion={criterion}")
    advice, own_family = REFUSED[method].get(kind), FAMILY_OF.get(kind, family)
    if advice or own_family != family:
        with pytest.raises(regspec.SpecError) as refusal:
            case.fit(recipe)
        # The message also quotes the spec, which must not be what satisfies the test.
        assert (advice or own_family) in str(refusal.value).replace(case.spec(recipe), "")
        return
    fit = case.fit(recipe)
    deviance = case.model.deviance(case.model.link(fit.coef))
    assert fit.family == family
    assert fit.chosen["deviance"] == pytest.approx(deviance)
    assert case.model.fit(case.terms).deviance - 1e-6 <= deviance <= case.model.fit([]).deviance + 1e-6
    if kind == "size":
        assert fit.chosen.get("components", fit.chosen["size"]) <= 3
    elif kind != "tests" and "1se" not in criterion:
        best = np.max if criterion in ("adjR2", "cv(4, metric=auc)") else np.min
        assert fit.chosen["score"] == pytest.approx(best(fit.path["score"]))


@pytest.mark.parametrize(
    "method", ["subset", "forward", "hybrid", "stepwise", "ridge", "lasso", "enet", "pcr"]
)
@pytest.mark.parametrize("criterion", ["AIC", "AICc", "adjR2", "Cp", "BIC(sigma=full)"])
def test_a_criterion_with_no_minimum_on_wide_data_points_to_ebic_and_cv(method, criterion):
    with pytest.raises(regspec.DataError, match=r"EBIC.*cv"):
        Case(seed=1, rows=12, numbers=14).fit(clause(method, f"criterion={criterion}"))


@pytest.mark.parametrize("family", FAMILIES)
def test_backward_on_wide_data_points_to_forward(family):
    with pytest.raises(regspec.DataError, match="select=forward"):
        Case(seed=1, family=family, rows=12, numbers=14).fit("select=backward")


def test_one_row_has_no_auc():
    with pytest.raises(regspec.SpecError, match=r"Use cv"):
        case_of("binomial").fit("penalty=lasso(criterion=loo(metric=auc))")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["subset", "forward", "backward", "ridge", "lasso", "enet", "pcr", "pls"])
def test_with_no_column_left_a_method_gives_the_mean(family, method):
    data = {"y": [0, 1, 1, 0, 1] * 4, "g": ["a"] * 20}
    fit = regspec.fit(f"y ~ g | family={family} | {clause(method, 'criterion=cv(4)')}", data)
    np.testing.assert_allclose(fit.fitted, 0.6)


def test_a_penalty_is_not_offered_as_the_cure_for_a_kept_term_that_separates():
    data = {"y": [0, 1, 1, 0, 0, 0], "g": list("aaaabb"), "x": [1, 2, 4, 3, 5, 6]}
    with pytest.raises(regspec.DataError, match=r"g predicts .* take it out of keep="):
        regspec.fit("y ~ . | penalty=lasso(0.1) | keep=g", data)
