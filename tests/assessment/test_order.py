"""Under order=, only the past trains."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regspec


def series(n=53, each=1):
    random = np.random.default_rng(n)
    x = random.normal(size=(n, 2))
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) // each, "D")
    return pd.DataFrame({"when": when, "a": x[:, 0], "b": x[:, 1], "y": x[:, 0] + random.normal(size=n)})


def errors(frame, splits, model=lambda rows: LinearRegression()):
    x, y = frame[["a", "b"]].to_numpy(), frame["y"].to_numpy()
    return np.concatenate(
        [y[new] - model(len(old)).fit(x[old], y[old]).predict(x[new]) for old, new in splits]
    )


def rmse_of(spec, frame):
    return regspec.fit(spec, frame.sample(frac=1, random_state=0)).validation.metrics.loc["rmse", "estimate"]


@pytest.mark.parametrize(("n", "folds"), [(53, 5), (60, 3), (47, 7)])
def test_folds_are_those_of_scikit_learn_in_any_order_of_rows(n, folds):
    frame = series(n)
    wanted = errors(frame, TimeSeriesSplit(folds).split(frame))
    assert rmse_of(f"y ~ . | order=when | validate=cv({folds})", frame) == pytest.approx(
        np.mean(wanted**2) ** 0.5
    )


def test_tuning_uses_them_too():
    frame = series()
    fit = regspec.fit("y ~ . | order=when | penalty=ridge(lambda=c(2, 0.1), criterion=cv(4))", frame)
    for strength, score in zip(fit.path["lambda"], fit.path["score"], strict=True):

        def ridge(rows, strength=strength):
            return make_pipeline(StandardScaler(), Ridge(strength * rows))

        assert score == pytest.approx(np.mean(errors(frame, TimeSeriesSplit(4).split(frame), ridge) ** 2))


@pytest.mark.parametrize(("each", "first_held"), [(1, 42), (8, 40)])
def test_holdout_takes_the_last_rows_and_keeps_a_time_whole(each, first_held):
    frame = series(60, each)
    wanted = errors(frame, [np.split(np.arange(60), [first_held])])
    assert rmse_of("y ~ . | order=when | validate=holdout(0.3)", frame) == pytest.approx(
        np.mean(wanted**2) ** 0.5
    )


def test_rows_of_one_time_share_a_fold_in_a_comparison():
    frame = series(60, each=7)
    days = (frame["when"] - frame["when"].min()).dt.days.to_numpy()
    splits = [
        [np.flatnonzero(np.isin(days, part)) for part in pair] for pair in TimeSeriesSplit(2).split(range(9))
    ]
    table = regspec.compare(
        {"all": "y ~ . | order=when | validate=cv(2)", "a": "y ~ a | order=when"}, frame
    ).table()
    assert table.loc["all", "rmse"] == pytest.approx(np.mean(errors(frame, splits) ** 2) ** 0.5)


@pytest.mark.parametrize(
    "clauses",
    ["validate=bootstrap", "validate=cv(repeats=2)", "validate=cv(folds=b)", "penalty=lasso(criterion=loo)"],
)
def test_schemes_that_would_train_on_the_future_are_refused(clauses):
    with pytest.raises(regspec.SpecError, match="order="):
        regspec.parse(f"y ~ . | order=when | {clauses}")


def test_labels_and_too_few_times_are_refused():
    with pytest.raises(regspec.DataError, match="numbers or dates"):
        regspec.fit("y ~ a | order=g", series().assign(g=list("ab") * 26 + ["a"]))
    with pytest.raises(regspec.DataError, match="6 different times"):
        regspec.fit("y ~ a | order=when | validate=cv(5)", series(20, each=4))
