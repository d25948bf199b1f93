"""Tuning and validation, against loops that refit on each training set."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import regspec
from tests.properties.cases import cases, seeds
from tests.properties.oracles import assert_close
from tests.properties.recipes import (
    METHODS,
    METRICS,
    PENALTIES,
    REDUCTIONS,
    SELECTIONS,
    cases_with_recipes,
    clause,
)

# A penalised path is promised to 1e-4 of λ, and two of them are compared.
PENALISED_SCORES = 2e-4
GRIDS = dict.fromkeys(PENALTIES, "lambda=grid(0.003, 3, 6)") | dict.fromkeys(REDUCTIONS, "components=0:2")
OPTIONS = {
    "ridge": ["", "standardize=false", "objective=sum"],
    "lasso": ["", "grouped=true", "relax=true", "objective=sum"],
    "enet": ["", "grouped=true", "objective=mean"],
}
# These pick nothing by resampling rows of their own, so a test can rerun them on any rows.
SIMPLE_RECIPES = [
    "",
    "select=forward(AIC)",
    "select=subset",
    "penalty=lasso(criterion=BIC)",
    "penalty=ridge(0.2)",
    "reduce=pls(1)",
]


def refitted_links(case, method, option, path, held):
    """For the held rows, the predictions of each candidate's counterpart, made from the other rows alone."""
    criterion = "criterion=L0(0)" if method == "ridge" else "criterion=size(1000)"
    fit = case.fit(clause(method, GRIDS.get(method), criterion, option), case.frame[~held])
    links = case.model.take(held).link(fit.path_coef)
    if method in SELECTIONS:
        return links[np.searchsorted(fit.path["size"], path["size"], side="right") - 1]
    # Separation cuts a path short, and its limiting fit cannot be asked for.
    assume(len(links) >= len(path))
    return links[: len(path)]


def assert_scores_are_those_of_refits(case, method, option, scheme, metric, folds):
    path = case.fit(clause(method, GRIDS.get(method), f"criterion={scheme}metric={metric})", option)).path
    sizes, means = [case.model.weights[held].sum() for held in folds], []
    for held in folds:
        links, rows = refitted_links(case, method, option, path, held), case.model.take(held)
        means.append([rows.metric(metric, eta) for eta in links])
    score = np.average(means, axis=0, weights=sizes)
    tolerance = PENALISED_SCORES if method in PENALTIES else 1e-6
    assert_close(path["score"], score, tolerance)
    if len(folds) > 1:
        error = np.sqrt(np.average((means - score) ** 2, axis=0, weights=sizes) / (len(folds) - 1))
        np.testing.assert_allclose(path["score_se"], error, atol=tolerance * score.max())


def has_both_outcomes(case, folds):
    return all(np.ptp(case.model.y[held]) for held in folds)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "stepwise"])
@settings(max_examples=settings.default.max_examples // 3)
@given(cases(folds=True, numbers=4, wild=False), st.data())
def test_fast_cross_validation_equals_refitting_each_fold(method, case, data):
    option = data.draw(st.sampled_from(OPTIONS.get(method, [""])))
    metric = data.draw(st.sampled_from(METRICS[case.family]))
    scheme = data.draw(st.sampled_from(["cv(fold, ", "holdout(held, "]))
    folds = case.folds if scheme == "cv(fold, " else [case.frame["held"].to_numpy() == 1]
    assume(has_both_outcomes(case, folds))
    assert_scores_are_those_of_refits(case, method, option, scheme, metric, folds)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    cases(shapes=("wide", "large", "large and wide"), folds=True, wild=False),
    st.sampled_from(PENALTIES + REDUCTIONS),
)
def test_cross_validation_of_many_columns_equals_refitting_each_fold(case, method):
    assert_scores_are_those_of_refits(case, method, "", "cv(fold, ", "deviance", case.folds)


@settings(max_examples=settings.default.max_examples // 4)
@given(
    cases(["gaussian"], ["wide"], weighting="relative", factors=(), wild=False),
    st.sampled_from(["forward", *PENALTIES, *REDUCTIONS]),
    st.booleans(),
)
def test_leave_one_out_equals_refitting_without_each_row(case, method, tall):
    case = replace(case, rows=14, numbers=4 if tall or method == "forward" else 20)
    assert_scores_are_those_of_refits(case, method, "", "loo(", "mse", list(np.eye(case.rows, dtype=bool)))


@given(cases(folds=True), st.sampled_from(["subset", "forward", *PENALTIES, *REDUCTIONS]), st.data())
def test_the_rules_pick_the_best_candidate_and_the_simplest_within_one_error_of_it(case, method, data):
    metric = data.draw(st.sampled_from(METRICS[case.family]))
    least, simple = (
        case.fit(clause(method, f"criterion=cv(fold, rule={rule}, metric={metric})"))
        for rule in ("min", "1se")
    )
    loss, best = least.path["score"].to_numpy() * (-1 if metric == "auc" else 1), least.chosen.name
    assert best == np.argmax(np.isclose(loss, loss.min(), rtol=1e-10, atol=0))
    assert simple.chosen.name == np.argmax(loss <= loss[best] + least.chosen["score_se"])


@given(cases(folds=True, weighting="counts"))
def test_a_hold_outs_standard_error_is_over_its_rows(case):
    held = case.frame["held"].to_numpy() == 1
    rows, training = case.model.take(held), case.fit("penalty=ridge(0.1)", case.frame[~held])
    losses = np.repeat(rows.unit_deviance(rows.link(training.coef)), rows.counts.astype(int))
    chosen = case.fit("penalty=ridge(0.1, criterion=holdout(held, metric=deviance))").chosen
    assert_close(chosen["score_se"], stats.sem(losses), PENALISED_SCORES)


@given(cases(folds=True), st.sampled_from(["min", "1se"]))
def test_tuning_alpha_is_tuning_each_alpha_alone_and_taking_the_best(case, rule):
    def tuned(alpha):
        return case.fit(f"penalty=enet({alpha}, lambda=grid(0.003, 0.3, 6), criterion=cv(fold, rule={rule}))")

    together, alone = tuned("[0.9, 0.2]"), {alpha: tuned(alpha) for alpha in (0.9, 0.2)}
    winner = alone[together.chosen["alpha"]]
    assert_close(winner.path["score"].min(), min(fit.path["score"].min() for fit in alone.values()))
    assert_close(together.fitted, winner.fitted)


@given(cases_with_recipes(cases(folds=True)), seeds)
def test_changing_the_held_out_rows_changes_no_training_fit(problem, seed):
    case, recipe = problem
    recipe = recipe.replace("holdout(held", "cv(fold") + " | validate=holdout(held)"
    held, changed = case.frame["held"] == 1, case.frame.copy()
    assume(all(case.has_estimates(~held.to_numpy() & ~fold) for fold in case.folds[:3]))
    changed.loc[held, "y"] = np.random.default_rng(seed).permutation(changed.loc[held, "y"])
    changed.loc[held, "x1"] *= 2
    before, after = (
        case.fit(recipe, frame).validation.coefficients["mean"] for frame in (case.frame, changed)
    )
    # By predictions, since the lasso may give a coefficient to either of two equal columns.
    x = case.model.centred(case.model.x)[:, [case.model.names.index(name) for name in before.index]]
    assert_close(x @ after, x @ before, 1e-6, unit=case.family != "gaussian")


@given(cases(folds=True), st.sampled_from(SIMPLE_RECIPES))
def test_validation_equals_rerunning_the_spec_without_each_fold(case, recipe):
    model, folds, eta = case.model, case.folds, np.empty(case.rows)
    assume(has_both_outcomes(case, folds))
    fits = [case.fit(recipe, case.frame[~held]) for held in folds]
    for fit, held in zip(fits, folds, strict=True):
        eta[held] = model.link(fit.coef)[held]
    validation = regspec.fit(case.spec(recipe) + " | validate=cv(fold)", case.frame).validation
    if case.family == "binomial":
        areas = [model.take(held).metric("auc", eta[held]) for held in folds]
        expected = {name: model.metric(name, eta) for name in ("brier", "deviance")}
        expected["auc"] = np.average(areas, weights=[model.weights[held].sum() for held in folds])
    else:
        expected = {"rmse": np.sqrt(model.metric("mse", eta)), "mae": model.metric("mae", eta)}
    np.testing.assert_allclose(validation.metrics["estimate"][list(expected)], list(expected.values()), 1e-6)
    for term in case.terms:
        assert validation.stability["frequency"][term] == np.mean([term in fit.terms for fit in fits])


@given(cases(["gaussian"], factors=(), keep=()), st.sampled_from(["forward", "lasso", "ridge", "pls"]), seeds)
def test_random_folds_keep_each_cluster_whole(case, method, seed):
    """With as many folds as clusters, there is only one way to do that."""
    by_cluster = case.fit(clause(method, "criterion=cv(4)") + f" | cluster=fold | seed={seed}")
    assert_close(by_cluster.path["score"], case.fit(clause(method, "criterion=cv(fold)")).path["score"])
