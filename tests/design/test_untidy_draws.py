"""Multiple imputation finds the whole data's estimates where columns are skewed or unevenly spread."""

import numpy as np
import pytest

import regspec
from tests.design.test_multiple_draws import masked, shift_from_whole

ROWS = 3000


def where_high(values, random):
    return random.logistic(size=len(values)) < 1.2 * (values - values.mean()) / values.std() - 0.7


@pytest.mark.parametrize("term", ["x", "log(x)"])
def test_a_skewed_column(term):
    random = np.random.default_rng(0)
    z, own, noise = random.normal(size=(3, ROWS))
    x = np.exp(0.7 * z + 0.7 * own)
    y = (0.5 * x if term == "x" else np.log(x)) + 0.5 * z + noise
    assert shift_from_whole(f"y ~ {term} + z", {"x": x, "y": y, "z": z}, "x", where_high(y, random)).max() < 2


def test_a_column_whose_spread_differs_between_groups():
    random = np.random.default_rng(1)
    z = np.arange(ROWS) % 2
    x = (1 + z) * random.normal(size=ROWS)
    y = 0.5 * (x + z + x * z) + random.normal(size=ROWS)
    assert shift_from_whole("y ~ x * z", {"x": x, "y": y, "z": z}, "x", where_high(y, random)).max() < 2


def test_an_outer_quantile_whose_spread_grows_with_the_column():
    random = np.random.default_rng(2)
    x = random.uniform(0, 2, ROWS)
    y = x + (0.5 + x) * random.normal(size=ROWS)
    gaps = random.random(ROWS) < 0.4
    assert shift_from_whole("y ~ x | family=quantile(0.9)", {"x": x, "y": y}, "x", gaps).max() < 2


def test_gaps_that_follow_a_competing_event():
    random = np.random.default_rng(3)
    x = random.normal(size=ROWS)
    times = random.exponential([np.full(ROWS, 1.5), 2 * np.exp(-0.5 * x), np.exp(-x)])
    columns = {"x": x, "t": times.min(axis=0), "cause": times.argmin(axis=0)}
    gaps = random.random(ROWS) < np.where(columns["cause"] == 2, 0.7, 0.25)
    assert shift_from_whole("Surv(t, cause) ~ x | family=finegray(event=1)", columns, "x", gaps).max() < 1.5


def test_a_random_slope_follows_the_draws():
    random = np.random.default_rng(4)
    group = np.arange(600) % 20
    x = random.normal(size=600)
    y = np.linspace(-2, 2, 20)[group] * x + 0.2 * random.normal(size=600)
    frame = masked({"x": x, "y": y, "g": group}, "x", random.random(600) < 0.3)
    fit = regspec.fit("y ~ x + (x | g) | missing=multiple(3)", frame)
    assert fit.residuals[frame["x"].isna()].std() < 0.3


def test_a_filled_value_is_not_taken_as_known_in_a_prediction_interval():
    x, noise = np.random.default_rng(5).normal(size=(2, 100))
    fit = regspec.fit(
        "y ~ x | missing=multiple(2)", masked({"x": x, "y": 2 * x + noise}, "x", np.arange(100) < 9)
    )
    with pytest.warns(regspec.RegspecWarning, match="1 row .* without a prediction interval"):
        limits = fit.predict({"x": [0.0, np.nan]}, interval="prediction")
    assert limits.isna().to_numpy().tolist() == [[False, False, False], [False, True, True]]
