"""A term that factors determine has no estimate, wherever it stands in the formula."""

import numpy as np
import pandas as pd
import pytest

import regspec


@pytest.fixture(scope="module")
def panel():
    """Twelve people in each of ten years. Schooling, region and the year of birth are a person's own."""
    random = np.random.default_rng(0)
    person, year = np.divmod(np.arange(120), 10)
    frame = pd.DataFrame({"person": [f"p{each:02}" for each in person], "year": year})
    frame["schooling"] = random.normal(size=12)[person]
    frame["region"] = np.array(["east", "north", "west"])[person % 3]
    frame["age"] = year + random.integers(20, 60, 12)[person]
    frame["x"] = random.normal(size=120)
    frame["y"] = (
        2 * frame["schooling"] + frame["x"] + random.normal(size=12)[person] + random.normal(size=120)
    )
    frame["count"] = random.poisson(np.exp(1.5 + frame["y"] / 6))
    frame["event"] = random.random(120) < 0.5
    frame["time"] = random.exponential(size=120)
    return frame


@pytest.mark.parametrize(
    ("response", "clauses"),
    [
        ("y", ""),
        ("count", "| family=poisson"),
        ("event", "| family=binomial(firth=true)"),
        ("Surv(time, event)", ""),
        *[("y", f"| select={name} | keep=schooling + person") for name in ("forward", "backward", "subset")],
        ("y", "| select=backward | keep=schooling"),
        ("y", "| select=forward"),
        ("y", "| select=stepwise"),
        ("y", "| penalty=lasso(lambda=0)"),
        ("y", "| penalty=lasso(lambda=0.1) | keep=schooling + person"),
        ("y", "| penalty=lasso(lambda=0.1, grouped=true) | keep=schooling + person"),
        ("count", "| family=poisson | penalty=mcp(lambda=0.1) | keep=schooling + person"),
        ("y", "| penalty=lasso(lambda=0.1, relax=true) | keep=schooling + person"),
        ("y", "| penalty=ridge(lambda=0.1) | keep=schooling + person"),
        ("count", "| family=poisson | penalty=ridge(lambda=0.1) | keep=schooling + person"),
        ("y", "| reduce=pcr(components=1) | keep=schooling + person"),
    ],
)
def test_the_fit_is_that_of_the_formula_without_the_column(panel, response, clauses):
    fit = regspec.fit(f"{response} ~ schooling + x + person {clauses}", panel)
    without = clauses.replace("schooling + ", "").replace("| keep=schooling", "")
    expected = regspec.fit(f"{response} ~ x + person {without}", panel).coef
    assert fit.coef["schooling"] == 0
    np.testing.assert_allclose(fit.coef[expected.index], expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "column", "factor"),
    [
        ("schooling + person", "schooling", "person"),
        ("poly(schooling, 2) + person", "poly(schooling, 2)", "person"),
        ("schooling * x + person", "schooling", "person"),
        ("region + person", "region", "person"),
        ("age + factor(year) + person", "age", "person"),
    ],
)
def test_a_note_names_the_column_and_the_factor_keeps_every_level(panel, formula, column, factor):
    fit = regspec.fit(f"y ~ {formula}", panel)
    given_way = [name for name in fit.coef.index if fit.coef[name] == 0]
    assert given_way and all(name.startswith(column) and ":" not in name for name in given_way)
    assert any(given_way[0] in note and f"determined by the levels of {factor}" in note for note in fit.notes)


@pytest.mark.parametrize("clauses", ["", "| penalty=lasso(lambda=0.1)", "| penalty=ridge(lambda=0.1)"])
def test_it_gives_way_in_a_design_that_is_large_enough_to_be_sparse(clauses):
    random = np.random.default_rng(1)
    person = np.arange(6000) % 200
    frame = pd.DataFrame(random.normal(size=(6000, 2)), columns=["x", "y"])
    frame["schooling"] = random.normal(size=200)[person]
    frame["person"] = pd.Categorical(person)
    if clauses:
        clauses += " | keep=schooling + person"
    assert regspec.fit(f"y ~ schooling + x + person {clauses}", frame).coef["schooling"] == 0


def test_factors_that_only_share_a_level_keep_the_order_of_the_formula():
    frame = pd.DataFrame({"a": list("uuvvvzzz"), "b": list("pqrpqzzz"), "y": [1, 4, 2, 8, 5, 7, 3, 9]})
    coef = regspec.fit("y ~ a + b", frame).coef
    assert coef.index[coef == 0].tolist() == ["b[z]"]
