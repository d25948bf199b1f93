"""Best subset with a ridge penalty, against fitting every model."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.methods.ridge_subset import RidgeSubset
from regspec.runtime import jobs
from regspec.solvers.search import subset_ridge
from tests.methods.brute_force import criterion, every_model, problem

KINDS = ["chained", "weighted", "no intercept", "kept", "factors", "hierarchy", "aliased", "wide", "sparse"]


@pytest.mark.parametrize(
    ("kind", "family"),
    [*product(KINDS, ["gaussian", "binomial"]), *product(["plain"], ["poisson", "cloglog", "cox"])],
)
def test_it_equals_brute_force(kind, family, monkeypatch):
    monkeypatch.setattr(subset_ridge, "LEAST_JOINING", 1)
    design, ridge = problem(kind, family, len(kind) % 4, 7), 0.3 ** (len(kind) % 5)
    models = {tuple(terms): found for terms, *found in every_model(design, ridge * design.weight)}
    kept = int(design.layout.kept_columns.sum())
    for price, room in (0.003, 99), (0.03, 99), (0, 1), (0, 2), (0, 4), (0.002, 3):
        with jobs.job():
            method = RidgeSubset(ranker=criterion(0), ridge=ridge, price=price, max_size=kept + room)
            path = method.path(design)
        penalised = path.deviance + path.shrinkage
        assert penalised == pytest.approx([models[tuple(terms)][1] for terms in path.terms], rel=1e-8)
        assert design.deviances(path.coefficients) == pytest.approx(path.deviance)
        objective = penalised / design.n + price * path.size
        least = min(value / design.n + price * size for size, value in models.values() if size <= kept + room)
        best = objective.argmin() if price else -1
        assert objective[best] == pytest.approx(least, rel=1e-8)
        assert path.labels["proven"][best]


def wide(rows=100, columns=600):
    random = np.random.default_rng(2)
    x = pd.DataFrame(random.normal(size=(rows, columns)) + random.normal(size=(rows, 1)) / 3).add_prefix("x")
    return x.assign(y=x.x3 - x.x40 + x.x77 + random.normal(size=rows) / 2)


@pytest.mark.parametrize("chooser", ["size(3)", "L0(0.3)"])
def test_wide_data_is_proven_and_the_fit_is_ridge_on_its_terms(chooser):
    data = wide()
    fit = regspec.fit(f"y ~ . | select=subset({chooser}, ridge=0.2)", data)
    alone = regspec.fit("y ~ x3 + x40 + x77 | penalty=ridge(0.2)", data)
    assert fit.terms == alone.terms
    assert fit.chosen["proven"]
    assert fit.predict(data).to_numpy() == pytest.approx(alone.predict(data).to_numpy())


def test_the_score_has_the_penalty_in_it():
    data = wide(60, 80)
    fit = regspec.fit("y ~ . | select=subset(L0(0.3), ridge=0.2)", data)
    squares = ((fit.coef[fit.terms] * data[fit.terms].std(ddof=0)) ** 2).sum()
    residual = ((data.y - fit.predict(data)) ** 2).mean()
    assert fit.chosen["score"] == pytest.approx(residual + 0.2 * squares + 0.3 * len(fit.terms))


@pytest.mark.parametrize(("options", "advice"), [("ridge=0.0001, ", "larger ridge="), ("", "With ridge=")])
def test_a_search_out_of_time_gives_its_gap(options, advice):
    fit = regspec.fit(f"y ~ . | select=subset(size(15), {options}time_limit=0.01)", wide())
    assert not fit.chosen["proven"]
    assert "gap that remains is" in fit.notes[-1]
    assert advice in fit.notes[-1]


@pytest.mark.parametrize("family", ["negbin", "multinomial"])
def test_a_loss_that_the_bound_does_not_hold_for_is_refused(family):
    data = wide(30, 80).assign(y=np.arange(30) % 3)
    with pytest.raises(regspec.SpecError, match=f"convex loss with one equation, and {family}"):
        regspec.fit(f"y ~ . | family={family} | select=subset(size(2), ridge=1)", data)
