"""Very strong terms, and factors of many levels, must not crowd out the other terms of a penalised path."""

import numpy as np
import pandas as pd
import pytest

import regspec


def noise(random, rows, columns):
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def with_strong_terms(seed, rows, columns, strength):
    random = np.random.default_rng(seed)
    data = noise(random, rows, columns)
    signal = strength * (3 * data.x0 - 2 * data.x1) + 0.3 * (data.x2 + data.x3)
    return data.assign(y=signal + 0.3 * random.normal(size=rows))


@pytest.mark.parametrize(
    "penalty", ["mcp", "scad", "lasso", "lasso(relax=true)", "lasso(criterion=BIC, max=20)"]
)
@pytest.mark.parametrize(("columns", "strength"), [(150, 10), (150, 1000), (30, 1e4)])
def test_the_automatic_grid_goes_on_to_the_weak_terms(penalty, columns, strength):
    data = with_strong_terms(1, 1100, columns, strength)
    fit = regspec.fit(f"y ~ . | penalty={penalty}", data[:100])
    assert {"x0", "x1", "x2", "x3"} <= set(fit.terms)
    # The noise alone gives 0.3, and leaving out the weak terms gives 0.52.
    assert fit.evaluate(data[100:])["rmse"] < 0.42


def test_the_grid_goes_on_for_large_counts():
    random = np.random.default_rng(2)
    data = noise(random, 100, 150)
    data["y"] = random.poisson(np.exp(10 + data.x0 + 0.005 * data.x1))
    assert {"x0", "x1"} <= set(regspec.fit("y ~ . | family=poisson | penalty=mcp", data).terms)


def test_an_ordinary_grid_is_no_longer():
    fit = regspec.fit("y ~ . | penalty=lasso(criterion=BIC)", with_strong_terms(3, 300, 30, 0.2))
    assert len(fit.path) == 100


@pytest.mark.parametrize("strength", [10, 1e4])
def test_stability_selection_goes_on_to_the_weak_terms(strength):
    fit = regspec.fit("y ~ . | penalty=lasso(criterion=stability)", with_strong_terms(4, 200, 250, strength))
    assert {"x0", "x1", "x2", "x3"} <= set(fit.terms)


@pytest.mark.parametrize(
    "method",
    ["penalty=lasso(criterion=stability)", "penalty=enet(criterion=stability)", "select=forward(stability)"],
)
def test_stability_selection_gives_a_factor_one_chance(method):
    random = np.random.default_rng(5)
    data = noise(random, 300, 100)
    for name in ("f0", "f1", "f2", "f3"):
        data[name] = np.char.add("L", random.integers(60, size=300).astype(str))
    real = random.integers(4, size=300)
    data["real"] = np.char.add("L", real.astype(str))
    data["y"] = 0.5 * data.x0 + 0.5 * real + random.normal(size=300)
    terms = set(regspec.fit(f"y ~ . | {method}", data).terms)
    assert {"x0", "real"} <= terms
    assert not terms & {"f0", "f1", "f2", "f3"}
