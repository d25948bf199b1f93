"""What the outputs of grouped, robust, imputed and other models give away, and that they load whole."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regspec

ROWS = 173
LONE_ROW = 5


@pytest.fixture
def data():
    random = np.random.default_rng(1)
    group = random.integers(0, 12, ROWS)
    group[LONE_ROW] = 12
    x = random.normal(size=ROWS)
    y = x + random.normal(size=13)[group] + random.normal(size=ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "ill": (y > 0).astype(int),
            "gappy": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS)),
            "site": [f"site\n{number:02}" for number in group],
            "arm": random.choice(["new\ndrug", "old", "none"], ROWS),
            "time": random.exponential(size=ROWS),
            "end": random.choice(["alive", "re\nlapse", "death"], ROWS),
            "weight": random.uniform(0.5, 2, ROWS),
            "matched": [f"private set {row // 4}" for row in range(ROWS)],
            "private_name": [f"private person {row}" for row in range(ROWS)],
        }
    )


def saved(model, folder):
    model.save(folder / "model.json")
    return json.loads((folder / "model.json").read_text())


def longest_list(value):
    if isinstance(value, dict):
        return max(map(longest_list, value.values()), default=0)
    if isinstance(value, list):
        return max([len(value), *map(longest_list, value)])
    return 0


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ x + arm + (x | site)",
        "ill ~ x + arm + (1 | site)",
        "y ~ x + arm | absorb=site | cluster=matched",
        "y ~ s(x) + arm | contrast=arm",
        'Surv(time, end) ~ x + arm | family=finegray(event="death", censored="alive")',
        "ill ~ x + arm + strata(matched) | family=clogit",
        "y ~ x + arm | family=huber",
        "y ~ x + arm | family=quantile(0.5)",
        "y ~ x + gappy + arm | missing=multiple(3)",
        "y ~ x + time + arm | reduce=pls(2)",
    ],
)
def test_a_model_holds_no_rows_and_predicts_the_same_once_loaded(spec, data, tmp_path):
    model = regspec.fit(spec, data)
    content = saved(model, tmp_path)
    pickled = pickle.dumps(model)
    assert b"private" not in pickled
    assert "private" not in json.dumps(content)
    del content["residuals"]  # a fixed number of quantiles
    assert longest_list(content) < ROWS / 2
    for loaded in regspec.load(tmp_path / "model.json"), pickle.loads(pickled):
        assert_allclose(loaded.predict(data), model.predict(data), rtol=1e-12)


def test_groups_are_not_stored_in_the_order_of_their_rows(data, tmp_path):
    mixed = saved(regspec.fit("y ~ x + (1 | site)", data), tmp_path)
    absorbed = saved(regspec.fit("y ~ x | absorb=site", data), tmp_path)
    assert mixed["design"]["random"][0]["labels"] == [sorted(set(data.site))]
    assert absorbed["absorbed"][0]["levels"] == sorted(set(data.site))


def test_the_means_of_the_other_groups_do_not_give_a_lone_row_exactly(data, tmp_path):
    content = saved(regspec.fit("y ~ x + (1 | site)", data), tmp_path)
    shrinkage, shrunken_means = np.array(content["group_errors"]["factors"][0]["sensitivities"])[:, 0, :12]
    sizes = data.groupby("site").size().to_numpy()[:12]
    # A standardised column adds up to 0 over all rows.
    left_over = -sizes @ (shrunken_means / shrinkage)
    recovered = content["covariance"]["centre"][0] + content["covariance"]["unit"][0] * left_over
    assert 1e-3 < abs(recovered - data.x[LONE_ROW]) < 1


@pytest.mark.parametrize("spec", ["y ~ x + arm + (x | site)", "ill ~ x + arm + (1 | site)"])
@pytest.mark.parametrize("spread", [0, 1000])
def test_rounding_the_means_of_groups_hardly_moves_a_limit(spec, spread, data):
    data["y"] += spread * data.groupby("site").ngroup()
    model = regspec.fit(spec, data)
    exact = model.predict(data, interval="confidence")
    rounded = pickle.loads(pickle.dumps(model)).predict(data, interval="confidence")
    assert ((rounded - exact).abs().max(axis=1) < 0.005 * (exact.upper - exact.lower)).all()


@pytest.mark.parametrize(
    ("response", "name"),
    [("y", "(HC3)"), ("ill", "(jackknife over groups)"), ("Surv(time, ill)", "(jackknife over groups)")],
)
def test_a_weighted_mixed_model_names_the_errors_that_it_has(response, name, data):
    """Only a gaussian model has rows that can be decorrelated, and so given leverages."""
    model = regspec.fit(f"{response} ~ x + (1 | site) | weights=relative(weight)", data)
    assert f"robust {name} standard errors" in " ".join(str(model.summary()).split())


def test_the_errors_of_absorbed_levels_are_saved_only_if_no_level_is_small(data):
    fit = regspec.fit("y ~ x | absorb=site", data)
    assert json.loads(fit.to_json())["covariance"].get("levels") is None
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(loaded.predict(data), fit.predict(data))
    with pytest.raises(regspec.RegspecError, match="under 5 rows"):
        loaded.predict(data, interval="confidence")

    others = data.drop(LONE_ROW)
    fit = regspec.fit("y ~ x | absorb=site", others)
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(loaded.predict(others, interval="confidence"), fit.predict(others, interval="confidence"))
