"""Models of one quantity are compared across families and transforms, on that quantity's own scale."""

import numpy as np
import pandas as pd
import pytest

import regspec

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=300)
DATA = pd.DataFrame({"x": X, "y": RANDOM.gamma(8, np.exp(X)), "fold": np.arange(300) % 3})
DATA["count"] = RANDOM.poisson(DATA["y"])


def held_out(predict):
    """Return each row's prediction from the other folds."""
    parts = [predict(DATA[DATA.fold != fold], DATA[DATA.fold == fold]) for fold in range(3)]
    return pd.concat(parts).sort_index()


def test_a_model_of_the_logarithm_is_scored_by_its_smeared_mean():
    def smeared(training, held):
        line = np.polyfit(training.x, np.log(training.y), 1)
        smearing = np.mean(training.y / np.exp(np.polyval(line, training.x)))
        return pd.Series(np.exp(np.polyval(line, held.x)) * smearing, held.index)

    specs = {"line": "y ~ x | validate=cv(fold)", "logged": "log(y) ~ x", "gamma": "y ~ x | family=gamma"}
    table = regspec.compare(specs, DATA).table()
    errors = DATA.y - held_out(smeared)
    assert table.loc["logged", "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert table.loc["logged", "mae"] == pytest.approx(errors.abs().mean())
    assert set(table["response"]) == {"y"}
    assert table["difference"].idxmax() == "line"


def test_a_quantile_of_the_logarithm_is_taken_back_with_no_smearing():
    def quantile(training, held):
        return np.exp(regspec.fit("log(y) ~ x | family=quantile(0.8)", training).predict(held))

    specs = {
        "line": "y ~ x | family=quantile(0.8) | validate=cv(fold)",
        "logged": "log(y) ~ x | family=quantile(0.8)",
        "median": "y ~ x | family=quantile(0.5)",
    }
    table = regspec.compare(specs, DATA).table()
    errors = DATA.y - held_out(quantile)
    assert table.loc["logged", "pinball"] == pytest.approx(np.maximum(0.8 * errors, -0.2 * errors).mean())
    assert "median" not in table.index


@pytest.mark.parametrize("scheme", ["cv(3)", "holdout", "bootstrap(25)"])
def test_a_model_of_counts_keeps_its_own_errors_beside_another_family(scheme):
    specs = {name: f"count ~ x | family={name} | validate={scheme}" for name in ("poisson", "negbin")}
    fits = regspec.compare(specs, DATA)
    for name, fit in fits.items():
        own = fit.validation.metrics.loc["rmse", "estimate"]
        assert fits.table().loc[name, "rmse"] == pytest.approx(own)
    assert set(fits.table()["metric"]) == {"rmse"}


def test_models_of_one_transform_alone_are_still_compared_on_it():
    table = regspec.compare(["log(y) ~ x", "log(y) ~ 1"], DATA).table()
    assert set(table["response"]) == {"log(y)"}
