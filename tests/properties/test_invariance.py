"""Changes to the data that no recipe may notice."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tests.properties.cases import LEVELS, cases, seeds
from tests.properties.oracles import assert_close
from tests.properties.recipes import (
    METHODS,
    SELECTIONS,
    cases_with_recipes,
    clause,
    recipes,
    resampling_criteria,
)

units = st.integers(-9, 9).map(lambda power: 3 * 10.0**power)


def problems(methods=METHODS, **fixed):
    return cases_with_recipes(cases(folds=True, **fixed), methods)


def assert_same_fit(found, expected):
    assert_close(found.fitted.dropna().groupby(level=0).mean(), expected.fitted.dropna(), 1e-6)
    assert_close(found.chosen["score"], expected.chosen["score"], 1e-6, unit="adjR2" in str(found.spec))


@given(problems(), seeds)
def test_the_order_of_the_rows_changes_no_prediction(problem, seed):
    case, recipe = problem
    assert_same_fit(case.fit(recipe, case.frame.sample(frac=1, random_state=seed)), case.fit(recipe))


@given(problems(aliases=(), intercept=True), st.data())
def test_the_order_of_the_terms_changes_no_prediction(problem, data):
    case, recipe = problem
    assert_same_fit(case.fit(recipe, terms=data.draw(st.permutations(case.terms))), case.fit(recipe))


@given(problems(), units, st.sampled_from([1, -1]))
def test_a_columns_unit_changes_no_prediction(problem, unit, sign):
    case, recipe = problem
    assert_same_fit(case.fit(recipe, case.frame.assign(x1=case.frame["x1"] * unit * sign)), case.fit(recipe))


@given(problems(intercept=True, interactions=(), aliases=(), wild=False), st.integers(-5, 5))
def test_a_columns_origin_changes_no_prediction(problem, power):
    case, recipe = problem
    assert_same_fit(case.fit(recipe, case.frame.assign(x1=case.frame["x1"] + 10.0**power)), case.fit(recipe))


@given(problems(families=["gaussian"]), units)
def test_predictions_follow_the_responses_unit(problem, unit):
    case, recipe = problem
    # L0's price is in the response's squared unit.
    rescaled_recipe = recipe.replace("L0(0.02)", f"L0({0.02 * unit**2})")
    rescaled = case.fit(
        rescaled_recipe, case.frame.assign(y=case.frame["y"] * unit, o=case.frame["o"] * unit)
    )
    assert_close(rescaled.fitted / unit, case.fit(recipe).fitted, 1e-6)


@given(cases(folds=True, factors=("g", "h"), intercept=True), st.permutations(LEVELS["g"]), st.data())
def test_the_baseline_level_changes_no_prediction_of_selection_or_a_grouped_penalty(case, levels, data):
    grouped = resampling_criteria(case.family).map(
        lambda name: clause("enet", "grouped=true", f"criterion={name}")
    )
    recipe = data.draw(recipes(case, SELECTIONS) | grouped)
    frame = case.frame.assign(
        g=pd.Categorical(case.frame["g"], levels), h=pd.Categorical(case.frame["h"], ["v", "u"])
    )
    assert_same_fit(case.fit(recipe, frame), case.fit(recipe))


@given(problems(weighting="counts"))
def test_a_count_of_two_is_the_row_twice(problem):
    case, recipe = problem
    repeated = case.frame.loc[case.frame.index.repeat(case.frame["w"])]
    assert_same_fit(replace(case, weighting="none").fit(recipe, repeated), case.fit(recipe))


@given(problems(weighting="relative"), units)
def test_the_unit_of_relative_weights_changes_nothing(problem, unit):
    case, recipe = problem
    assert_same_fit(case.fit(recipe, case.frame.assign(w=case.frame["w"] * unit)), case.fit(recipe))


@given(
    problems(weighting="relative"),
    st.sampled_from([{"w": 0.0}, {"x2": np.nan}, {"y": np.nan}, {"wanted": 0}]),
)
def test_a_dropped_row_leaves_no_trace(problem, reason):
    case, recipe = problem
    frame = case.frame.assign(wanted=1)
    extra = frame[:5].assign(x1=1e6 * frame["x1"], g="A rare one", **reason).set_axis(range(-5, 0))
    assert_same_fit(case.fit(f"{recipe} | rows=(wanted == 1)", pd.concat([extra, frame])), case.fit(recipe))


@given(problems(families=["binomial"], intercept=True, offset=False))
def test_swapping_the_outcomes_mirrors_the_probabilities(problem):
    case, recipe = problem
    swapped = case.fit(recipe, case.frame.assign(y=1 - case.frame["y"]))
    assert_close(1 - swapped.fitted, case.fit(recipe).fitted, 1e-6)


@given(problems(families=["gaussian"], offset=True))
def test_a_gaussian_offset_is_taken_from_the_response(problem):
    case, recipe = problem
    net = replace(case, offset=False).fit(recipe, case.frame.assign(y=case.frame["y"] - case.frame["o"]))
    assert_close(net.residuals, case.fit(recipe).residuals, 1e-6)
