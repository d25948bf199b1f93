"""The bootstrap scores the rows that it leaves out wherever the correction for optimism fails."""

import numpy as np
import pandas as pd
import pytest

import regspec


def noise(seed, columns, effect=0.0, n=200):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, columns))).add_prefix("x")
    eta = effect * data.x0
    return data.assign(
        b=1 * (random.logistic(size=n) < eta - 0.85),
        t=random.exponential(np.exp(-eta)),
        e=1 * (random.random(n) < 0.6),
        g=random.choice(list("abc"), n),
        y=eta + random.normal(size=n),
    )


def validated(response, data, clauses=""):
    return regspec.fit(f'{response} ~ cols("x*") | validate=bootstrap(25) {clauses}', data).validation


@pytest.mark.parametrize(
    ("response", "columns", "metric", "chance"),
    [("b", 30, "auc", 0.5), ("Surv(t, e)", 30, "concordance", 0.5), ("g", 15, "accuracy", 1 / 3)],
)
def test_it_finds_nothing_in_noise(response, columns, metric, chance):
    found = [validated(response, noise(seed, columns)).metrics.loc[metric, "estimate"] for seed in range(12)]
    assert np.mean(found) == pytest.approx(chance, abs=0.025)


@pytest.mark.parametrize(("response", "columns", "effect"), [("b", 3, 1), ("Surv(t, e)", 3, 1), ("y", 30, 0)])
def test_optimism_is_used_where_it_holds(response, columns, effect):
    assert validated(response, noise(0, columns, effect)).kind == "bootstrap"


def test_columns_that_can_memorise_the_clusters_make_the_data_wide():
    site = np.repeat(np.arange(24), 10)
    by_site = noise(0, 30, n=24).iloc[site].assign(site=site)
    by_row = noise(0, 30, n=240).assign(site=site)
    kinds = [validated("y", data, "| cluster=site | penalty=ridge(1)").kind for data in (by_site, by_row)]
    assert kinds == ["out-of-bag", "bootstrap"]


def test_a_comparison_scores_all_its_models_alike():
    data = noise(0, 30, 0.6)
    specs = {"small": "b ~ x0 | validate=bootstrap(25)", "large": 'b ~ cols("x*") | validate=bootstrap(25)'}
    fits = regspec.compare(specs, data)
    assert [fits[name].validation.kind for name in specs] == ["bootstrap", "out-of-bag"]
    assert fits.table().loc["large", "auc"] == fits["large"].validation.metrics.loc["auc", "estimate"]
    assert fits.table().loc["small", "auc"] != fits["small"].validation.metrics.loc["auc", "estimate"]
