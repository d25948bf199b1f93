"""On pure noise the truth is known: nothing predicts, and every null hypothesis holds."""

import numpy as np
import pandas as pd
import pytest

import regspec


def noise(seed, rows, columns, binary):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % 2 if binary else rng.normal(size=rows)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x").assign(y=y)


def mean_metric(spec, metric, runs, *shape):
    fits = (regspec.fit(spec, noise(seed, *shape)) for seed in range(runs))
    return sum(fit.validation.metrics.loc[metric] for fit in fits) / runs


# One validated AUC of 80 rows has a standard deviation near 0.08, so a mean of 20 has one below 0.02.
@pytest.mark.parametrize("scheme", ["cv(5)", "bootstrap(8)"])
@pytest.mark.parametrize(
    ("recipe", "columns", "least_apparent"),
    [
        ("select=forward(size(8))", 60, 0.8),
        ("penalty=ridge(1)", 300, 0.99),
        ("penalty=lasso(0.06)", 300, 0.95),
        ("reduce=pls(1)", 45, 0.8),
    ],
)
def test_on_wide_noise_the_validated_auc_is_a_half_and_the_apparent_one_high(
    recipe, columns, least_apparent, scheme
):
    auc = mean_metric(f"y ~ . | {recipe} | validate={scheme}", "auc", 20, 80, columns, True)
    assert auc["apparent"] > least_apparent
    assert auc["estimate"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("scheme", ["cv(5)", "holdout(0.5)", "bootstrap(10)"])
def test_on_tall_noise_the_validated_auc_is_a_half_and_the_apparent_one_higher(scheme):
    auc = mean_metric(f"y ~ . | select=backward(AIC) | validate={scheme}", "auc", 20, 200, 20, True)
    assert auc["apparent"] > 0.6
    assert auc["estimate"] == pytest.approx(0.5, abs=0.05)


def test_tuning_is_redone_inside_each_resample():
    spec = "y ~ . | select=forward(cv(3, metric=auc), max=4) | validate=cv(4)"
    auc = mean_metric(spec, "auc", 20, 80, 60, True)
    assert auc["apparent"] > 0.65
    assert auc["estimate"] == pytest.approx(0.5, abs=0.06)


def rejection_rate(spec, runs, binary):
    tables = (regspec.fit(spec, noise(seed, 300, 20, binary)).table() for seed in range(runs))
    return np.mean(np.concatenate([table["p"].drop("(Intercept)") for table in tables]) < 0.05)


@pytest.mark.parametrize("binary", [False, True], ids=["gaussian", "binomial"])
@pytest.mark.parametrize(
    "recipe", ["select=forward(size(5))", "penalty=lasso(grid(0.01, 0.2, 20), criterion=size(6))"]
)
def test_infer_split_rejects_five_in_a_hundred_true_nulls_and_naive_far_more(recipe, binary):
    # About 1,000 tests, so the rate has a standard deviation of 0.007.
    assert rejection_rate(f"y ~ . | {recipe} | infer=split", 200, binary) == pytest.approx(0.05, abs=0.021)
    assert rejection_rate(f"y ~ . | {recipe} | infer=naive", 50, binary) > 0.12


def confounded(seed):
    """d has no effect, but goes with x0, which has too small a one to be chosen beside d."""
    frame, random = noise(seed, 400, 50, False), np.random.default_rng([1, seed])
    return frame.assign(d=frame["x0"] + 0.5 * random.normal(size=400), y=0.3 * frame["x0"] + frame["y"])


@pytest.mark.parametrize("recipe", ["select=forward", "penalty=lasso(criterion=cv(5))"])
@pytest.mark.parametrize(
    ("infer", "least", "most"), [("split", 0.9, 1), ("double", 0.9, 1), ("naive", 0, 0.7)]
)
def test_a_kept_terms_limits_cover_though_its_confounder_is_too_weak_to_be_chosen(recipe, infer, least, most):
    spec, runs = f"y ~ . | keep=d | {recipe} | infer={infer}", 20 if infer == "naive" else 80
    rows = pd.DataFrame(regspec.fit(spec, confounded(seed)).table().loc["d"] for seed in range(runs))
    assert least <= ((rows["lower"] < 0) & (rows["upper"] > 0)).mean() <= most


def overdispersed(seed):
    frame, random = noise(seed, 200, 19, False), np.random.default_rng([2, seed])
    return frame.assign(
        y=random.negative_binomial(1, 0.08, 200), trials=20, s=random.binomial(20, random.beta(2, 2, 200))
    )


@pytest.mark.parametrize(("left", "family"), [("y", "poisson"), ("cbind(s, trials - s)", "binomial")])
def test_overdispersed_counts_keep_the_level_of_the_tests(left, family):
    def rate(options, runs):
        spec = f'{left} ~ cols("x*") | family={family}{options}'
        return np.mean(
            [regspec.fit(spec, overdispersed(seed)).table()["p"][1:] < 0.05 for seed in range(runs)]
        )

    # About 1,000 tests, so the rate has a standard deviation of 0.007.
    assert rate("", 50) == pytest.approx(0.05, abs=0.021)
    assert rate("(dispersion=1)", 5) > 0.25


def test_selection_among_overdispersed_counts_drops_the_noise():
    spec = 'y ~ cols("x*") | family=poisson | select=backward'
    assert np.mean([len(regspec.fit(spec, overdispersed(seed)).terms) for seed in range(10)]) < 1.5
