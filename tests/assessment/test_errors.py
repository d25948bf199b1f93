"""The standard error of a validated score is the spread that the score really has."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import regspec


def study(random, n, intercept=-1.0, slope=1.0):
    x = random.normal(size=n)
    lasted = random.exponential(np.exp(-intercept - slope * x))
    return pd.DataFrame(
        {
            "x": x,
            "y": slope * x + random.normal(size=n),
            "b": 1 * (random.logistic(size=n) < intercept + slope * x),
            "t": np.minimum(lasted, 1),
            "e": 1 * (lasted < 1),
            "site": np.arange(n) % 10,
            "week": np.arange(n),
        }
    )


def error_over_spread(spec, metric, make, times=200):
    random = np.random.default_rng(1)
    found = [regspec.fit(spec, make(random), jobs=1).validation.metrics.loc[metric] for _ in range(times)]
    found = pd.DataFrame(found)
    return (found["se"] ** 2).mean() ** 0.5 / found["estimate"].std()


@pytest.mark.parametrize(("response", "metric"), [("b", "auc"), ("Surv(t, e)", "concordance")])
@pytest.mark.parametrize(
    ("clauses", "intercept"),
    [("cv(10) | cluster=site", -1.0), ("cv(10)", -3.5), ("cv(10, repeats=2)", -3.5)],
    ids=["one cluster a fold", "one event a fold", "repeated"],
)
def test_folds_of_one_cluster_or_event(response, metric, clauses, intercept):
    spec = f"{response} ~ x | validate={clauses}"
    assert 0.8 < error_over_spread(spec, metric, lambda random: study(random, 260, intercept)) < 1.3


def test_the_error_of_one_cluster_a_fold_is_that_of_the_mean_of_their_areas():
    data = study(np.random.default_rng(0), 400)
    areas = np.array([roc_auc_score(site.b, site.x) for _, site in data.groupby("site")])
    auc = regspec.fit("b ~ x | cluster=site | validate=cv(10)", data).validation.metrics.loc["auc"]
    # HC3 for a mean of ten.
    assert (auc["estimate"], auc["se"]) == pytest.approx(
        (areas.mean(), np.linalg.norm(areas - areas.mean()) / 9)
    )


@pytest.mark.parametrize(("response", "metric"), [("b", "auc"), ("Surv(t, e)", "concordance"), ("y", "r2")])
def test_drift_between_folds(response, metric):
    def drifting(random):
        return study(random, 1200, slope=np.repeat(random.uniform(0.2, 2.2, 6), 200))

    assert (
        0.75 < error_over_spread(f"{response} ~ x | order=week | validate=cv(5)", metric, drifting, 50) < 1.4
    )


def test_an_error_that_rests_on_one_cluster_or_event_is_missing():
    data = study(np.random.default_rng(0), 300)
    metrics = regspec.fit(
        "b ~ x | cluster=site | validate=holdout(held)", data.assign(held=data.site == 0)
    ).validation.metrics
    assert metrics["estimate"].notna().all() and metrics["se"].isna().all()
    held = (data.index == data.b.idxmax()) | ((data.b == 0) & (data.site < 3))
    errors = regspec.fit("b ~ x | validate=holdout(held)", data.assign(held=held)).validation.metrics["se"]
    assert np.isnan(errors["auc"]) and errors["brier"] > 0


def test_the_error_of_a_tuning_holdout_allows_for_clusters():
    random = np.random.default_rng(0)
    data = study(random, 400)
    data = data.assign(y=data.y + 3 * random.normal(size=10)[data.site], held=data.site < 5)
    path = regspec.fit("y ~ x | cluster=site | penalty=ridge(c(1, 0), criterion=holdout(held))", data).path
    held = data[data.held]
    losses = ((held.y - regspec.fit("y ~ x", data[~data.held]).predict(held)) ** 2).groupby(held.site).mean()
    assert path["score_se"].iloc[-1] == pytest.approx(np.linalg.norm(losses - losses.mean()) / 4)


def tied_times():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 10))
    lasted = random.exponential(np.exp(-0.3 * x[:, 0] - 0.3 * x[:, 1]))
    followed = random.uniform(0, 2, 400)
    times = {"t": np.ceil(2 * np.minimum(lasted, followed)), "e": 1 * (lasted < followed)}
    return pd.DataFrame(x).add_prefix("x").assign(**times, fold=random.permutation(400) % 10)


def test_with_many_ties_the_error_of_a_score_is_that_of_glmnet():
    spec = "Surv(t, e) ~ . | family=cox(ties={}) | penalty=lasso(c(1, 0.08, 0.03, 0.005), criterion=cv(fold))"
    breslow, efron = (regspec.fit(spec.format(ties), tied_times()).path for ties in ("breslow", "efron"))
    # cvsd of cv.glmnet 5.0 with these folds. For the empty model it is the same under both rules.
    assert breslow["score_se"].tolist() == pytest.approx([0.0261, 0.031, 0.036, 0.0399], abs=1e-4)
    assert efron["score_se"].iloc[0] == pytest.approx(0.0261, abs=1e-4)
    assert (
        "x0"
        in regspec.fit("Surv(t, e) ~ . - fold | penalty=lasso(criterion=cv(rule=1se))", tied_times()).terms
    )
