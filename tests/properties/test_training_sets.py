"""What a training set learns for itself owes nothing to the rows that it predicts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regspec
from tests.properties.cases import seeds

ROWS, LAMBDAS = 60, (0.3, 0.03)
few = settings(max_examples=max(4, settings().max_examples // 6))


def study(seed, gaps=0.0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(ROWS, 4)) + random.normal(size=(ROWS, 1))).add_prefix("x")
    y = x["x0"] - x["x1"] / 2 + random.normal(size=ROWS)
    return x.mask(random.random(x.shape) < gaps).assign(y=y)


def squared_errors(spec, training, held):
    fits = (regspec.fit(spec.format(lambda_), training) for lambda_ in LAMBDAS)
    return [((fit.predict(held) - held["y"]) ** 2).mean() for fit in fits]


@pytest.mark.filterwarnings("ignore::regspec.RegspecWarning")
@pytest.mark.parametrize(
    ("spec", "gaps"),
    [
        ("y ~ . | penalty=lasso({}, adaptive=plain)", 0),
        ("y ~ . | penalty=lasso({}) | missing=impute(median)", 0.2),
        ("y ~ . + I(x0 > mean(x0)) | penalty=ridge({}) | missing=impute", 0.2),
        ("y ~ . | penalty=lasso({}) | missing=multiple(2)", 0.1),
        ("y ~ ns(x0, df=2) + x1 * x2 | penalty=ridge({}) | missing=multiple(2, using=x3)", 0.1),
    ],
)
@few
@given(seeds)
def test_a_held_out_score_is_that_of_a_fit_that_never_saw_those_rows(spec, gaps, seed):
    data, held = study(seed, gaps), np.arange(ROWS) % 4 == 0
    tuned = regspec.fit(spec.format(f"c{LAMBDAS}, criterion=holdout(held)"), data.assign(held=held))
    expected = squared_errors(spec, data[~held], data[held])
    assert tuned.path["score"].tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore::regspec.RegspecWarning")
@few
@given(seeds, st.sampled_from(["", "| select=backward(pvalue)", "| penalty=lasso(criterion=cv(2))"]))
def test_validation_under_multiple_imputation_scores_a_fit_that_never_saw_those_rows(seed, method):
    data, held = study(seed, 0.1), np.arange(ROWS) % 4 == 0
    spec = f"y ~ . | missing=multiple(2) {method}"
    validated = regspec.fit(f"{spec} | validate=holdout(held)", data.assign(held=held))
    # The held-out rows are predicted without their response, which so cannot have filled them.
    errors = regspec.fit(spec, data[~held]).predict(data[held].drop(columns="y")) - data["y"][held]
    assert validated.validation.metrics.estimate["rmse"] == pytest.approx((errors**2).mean() ** 0.5, rel=1e-5)


@pytest.mark.filterwarnings("ignore::regspec.RegspecWarning")
@few
@given(seeds, st.sampled_from([1, 3, 5]))
def test_only_the_past_trains(seed, tied):
    data, spec = study(seed), "y ~ . | penalty=ridge({})"
    time = np.random.default_rng(seed).permutation(ROWS) // tied
    tuned = regspec.fit(spec.format(f"c{LAMBDAS}, criterion=cv(3)") + " | order=time", data.assign(time=time))
    quarter = time * tied // (ROWS // 4)
    folds = [squared_errors(spec, data[quarter < fold], data[quarter == fold]) for fold in (1, 2, 3)]
    assert tuned.path["score"].tolist() == pytest.approx(np.mean(folds, axis=0), rel=1e-6)
