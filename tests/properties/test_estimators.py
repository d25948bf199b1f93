"""Changes to the data that no estimator may notice, in its estimates, its errors or its criteria."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import regspec
from tests import responses
from tests.properties.cases import seeds
from tests.properties.oracles import assert_close

GROUPS = 12
# By name: the kind of response, the terms besides the common ones, and any clause that the estimator needs.
ESTIMATORS = {
    "huber": ("huber", "", ""),
    "quantile": ("quantile", "", ""),
    "finegray": ("finegray", "", ""),
    "clogit": ("clogit", "", ""),
    "random intercepts": ("gaussian", "+ (1 | group)", ""),
    "random slopes": ("gaussian", "+ (x2 | group)", ""),
    "crossed": ("gaussian", "+ (1 | group) + (1 | rater)", ""),
    "mixed logistic": ("binomial", "+ (1 | group)", ""),
    "mixed negbin": ("negbin", "+ (1 | group)", ""),
    "mixed ordinal": ("ordinal", "+ (1 | group)", ""),
    "crossed poisson": ("poisson", "+ (1 | group) + (1 | rater)", ""),
    "frailty": ("breslow", "+ (1 | group)", ""),
    "smooth": ("gaussian", "+ s(t)", ""),
    "smooth poisson": ("poisson", "+ s(t)", ""),
    "smooth and groups": ("gaussian", "+ s(t) + (1 | group)", ""),
    "absorbed": ("gaussian", "", "absorb=group + rater"),
    "absorbed poisson": ("poisson", "", "absorb=group"),
}
RECIPES = (
    "",
    "cluster=group",
    "select=subset(BIC) | keep=x1",
    "select=backward(pvalue) | keep=x1",
    "penalty=lasso(lambda=0.03) | keep=x1",
    "penalty=ridge(lambda=[0.3, 0.1], criterion=cv(fold)) | keep=x1",
)
# Variances are found by a search, which two runs end at slightly different places.
TOLERANCES = dict.fromkeys(["estimate", "se", "statistic", "score", "AIC"], 1e-4)
# Under Laplace's method, a penalty's degrees of freedom come from an approximate information.
TOLERANCES["df"] = 1e-3

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
every_recipe = pytest.mark.parametrize("recipe", RECIPES)
# There are a hundred pairs, so the quick profile gives each one example.
few_examples = settings(max_examples=max(settings.default.max_examples // 24, 1))


def frame_of(estimator, seed):
    """Groups are of unequal sizes. They are the matched sets too, and no fold splits one."""
    rng = np.random.default_rng(seed)
    n = 96
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x1", "x2", "x3"])
    group = np.append(np.arange(n // 2) % GROUPS, rng.integers(GROUPS // 2, size=n // 2))
    rater = rng.integers(6, size=n)
    t = rng.uniform(-2, 2, n)
    of_group = rng.normal(size=(2, GROUPS))[:, group]
    effects = of_group[0] + of_group[1] * frame["x2"] / 2 + rng.normal(size=6)[rater] / 2
    signal = (frame["x1"] - frame["x2"]) / 2 + effects + np.sin(2 * t)
    columns = responses.columns_of(ESTIMATORS[estimator][0], signal.to_numpy() / 1.5, rng)
    return frame.assign(**columns, t=t, group=group, rater=rater, fold=group % 3).assign(
        stratum=group,
        kind=rng.choice(list("abc"), n),
        o=rng.normal(size=n) / 4,
        w=rng.lognormal(0, 0.4, GROUPS)[group],
        count=rng.integers(1, 4, n),
    )


def fitted(estimator, frame, *clauses, others="x3 + kind"):
    kind, terms, clause = ESTIMATORS[estimator]
    start = responses.ALL_KINDS[kind][1].format(f"x1 + x2 + {others} + offset(o) {terms}")
    return regspec.fit(" | ".join(filter(None, [start, clause, *clauses])), frame)


def assert_same_fit(found, expected):
    assert found.terms == expected.terms
    tables = [(found.table(), expected.table()), (found.path, expected.path)]
    if "p" in expected.table():
        tables.append((found.tests(), expected.tests()))
    for own, other in tables:
        for name in other.columns.intersection(list(TOLERANCES)):
            assert_close(own[name], other[name], TOLERANCES[name])


@every_estimator
@every_recipe
@few_examples
@given(seed=seeds)
def test_a_count_of_two_is_the_row_twice(estimator, recipe, seed):
    frame = frame_of(estimator, seed)
    repeated = frame.loc[frame.index.repeat(frame["count"])]
    found = fitted(estimator, frame, recipe, "weights=counts(count)")
    assert_same_fit(found, fitted(estimator, repeated, recipe))


@every_estimator
@every_recipe
@few_examples
@given(seed=seeds)
def test_order_labels_the_unit_of_weights_and_dropped_rows_change_nothing(estimator, recipe, seed):
    frame = frame_of(estimator, seed)
    dropped = frame[:4].assign(x1=1e3, w=0.0, group=GROUPS, stratum=GROUPS)
    changed = pd.concat([frame, dropped]).sample(frac=1, random_state=seed)
    changed["w"] *= 1e3
    for name in "group", "rater", "stratum":
        changed[name] = [f"number {7 * label % 13}" for label in changed[name]]
    found = fitted(estimator, changed, recipe, "weights=w")
    assert_same_fit(found, fitted(estimator, frame, recipe, "weights=w"))


@every_estimator
@every_recipe
@few_examples
@given(seed=seeds)
def test_what_an_offset_gives_a_kept_term_is_taken_from_its_coefficient(estimator, recipe, seed):
    frame = frame_of(estimator, seed)
    expected = fitted(estimator, frame, recipe)
    found = fitted(estimator, frame.assign(o=frame["o"] + 0.4 * frame["x1"]), recipe)
    assert_close(found.coef + 0.4 * (found.coef.index == "x1"), expected.coef, TOLERANCES["estimate"])
    if "se" in expected.table():
        assert_close(found.table()["se"], expected.table()["se"], TOLERANCES["se"])


@pytest.mark.parametrize("estimator", ["huber", "quantile", "random intercepts", "smooth", "absorbed"])
@pytest.mark.parametrize("method", ["select=forward(max=8)", "penalty=lasso(lambda=0.3)"])
def test_an_offset_is_taken_from_the_response_when_there_are_more_columns_than_rows(estimator, method):
    frame = frame_of(estimator, 0)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(frame), 110))).add_prefix("z")
    frame = frame.join(noise)
    found = fitted(estimator, frame, method, others='cols("z*")')
    net = frame.assign(y=frame["y"] - frame["o"], o=0.0)
    assert_same_fit(found, fitted(estimator, net, method, others='cols("z*")'))


@every_estimator
@pytest.mark.parametrize("clause", ["", "cluster=group", "weights=w"])
def test_a_term_of_one_column_has_the_test_of_its_row_and_the_error_of_the_covariance(estimator, clause):
    fit = fitted(estimator, frame_of(estimator, 0), clause)
    table = fit.table()
    # A likelihood ratio test, which maximum likelihood gets, only comes near to Wald's.
    tolerance = 0.1 if estimator in ("clogit", "absorbed poisson") and not clause else 1e-4
    assert_close(fit.tests()["p"][["x1", "x3"]], table["p"][["x1", "x3"]], tolerance)
    assert_close(np.sqrt(fit.cov.loc["x1", "x1"]), table["se"]["x1"])
