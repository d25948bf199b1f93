"""absorb= gives the numbers of the same model with a kept factor() for each absorbed factor."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from regspec import fit

FORMULA = "x0 + x1 + x2 + x3 + g"
FAMILIES = {"gaussian": "y", "poisson": "count", "quasipoisson": "spread"}
# The last has a factor that is nested in another, so that many of its levels are redundant.
FACTORS = ["id", "id + year", "year + id + shift + region"]
ERRORS = [
    "se=classical",
    "se=robust",
    "se=HC1",
    "cluster=id",
    "cluster=region",
    "cluster=batch",
    "cluster=year",
    "cluster=batch | se=HC1",
    "weights=relative(w)",
    "weights=counts(k) | se=robust",
    "weights=relative(w) | cluster=id",
    "order=time",
    "negative=x0",
]
METHODS = [
    "select=forward",
    "penalty=lasso(lambda=0.05, relax=true) | negative=x0",
    "select=backward(criterion=AICc)",
    "select=subset(criterion=AIC) | infer=naive",
    "select=stepwise(criterion=pvalue)",
    "select=subset(criterion=AIC, within=4, average=true)",
    "select=stepwise | cluster=id",
    "select=forward(criterion=cv(fold))",
    "select=hybrid | weights=relative(w)",
    "penalty=lasso(lambda=c(0.3, 0.1, 0.03), criterion=cv(fold))",
    "penalty=lasso(lambda=0.05, grouped=true)",
    "penalty=lasso(lambda=0.05, relax=true)",
    "penalty=lasso(lambda=8, objective=sum)",
    "penalty=lasso(lambda=0.01, adaptive=plain)",
    "penalty=lasso(bound=0.3)",
    "penalty=ridge(lambda=c(0.5, 0.05), criterion=AIC) | se=classical",
    "penalty=enet(alpha=0.5, lambda=0.02)",
    "penalty=mcp(lambda=0.05)",
    "penalty=scad(lambda=0.05)",
]
OF_LEAST_SQUARES = [
    "select=subset(criterion=Cp)",
    "select=forward(criterion=adjR2)",
    "penalty=lasso(criterion=BIC)",
    "penalty=ridge(criterion=GCV)",
    "reduce=pcr(components=2)",
    "reduce=pls(criterion=cv(fold))",
]


def panel(seed, rows=300):
    """An unbalanced panel, whose columns differ in scale and in how much of them lies between levels."""
    rng = np.random.default_rng(seed)
    person = rng.integers(20, size=rows)
    year = rng.integers(5, size=rows)
    level = rng.standard_normal(20)[person]
    data = pd.DataFrame(
        {f"x{j}": (j + 1) * (rng.standard_normal(rows) + 0.3 * j * level) + j for j in range(4)}
    )
    data["g"] = rng.choice(list("abc"), rows)
    eta = 0.5 * level + 0.2 * year + 0.3 * data.x0 - 0.1 * data.x1 + 0.3 * (data.g == "b")
    return data.assign(
        id=person,
        year=year,
        region=person % 10,
        shift=rng.integers(3, size=rows),
        batch=rng.integers(12, size=rows),
        time=rng.integers(60, size=rows),
        fold=rng.integers(4, size=rows),
        w=rng.uniform(0.5, 3, rows),
        k=rng.integers(1, 4, rows),
        y=eta + rng.standard_normal(rows),
        count=rng.poisson(np.exp(eta + 1)),
        spread=rng.poisson(np.exp(eta + 1) * rng.gamma(3, 1 / 3, rows)),
    )


def both(data, family, factors, clauses, formula=FORMULA):
    terms = " + ".join(f"factor({name})" for name in factors.split(" + "))
    keep = f"| keep={terms}" if clauses.startswith(("select", "penalty", "reduce")) else ""
    start = f"{FAMILIES[family]} ~ {formula}"
    absorbed = fit(f"{start} | family={family} | absorb={factors} | {clauses}", data)
    return absorbed, fit(f"{start} + {terms} | family={family} {keep} | {clauses}", data)


def assert_close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), tolerance, tolerance / 10)


def assert_same_model(absorbed, written, data, tolerance=1e-6):
    assert_close(absorbed.coef, written.coef[absorbed.coef.index], tolerance)
    assert_close(absorbed.predict(data), written.predict(data), tolerance)
    assert_close(absorbed.fitted, written.fitted, tolerance)
    for name in ("score", "deviance", "AIC", "BIC", "QAIC", "R2", "adjR2", "Cp", "mallows_cp"):
        if name in written.chosen:
            assert_close(absorbed.chosen[name], written.chosen[name], tolerance)
    if written._record.errors:
        table = absorbed.table()
        assert_close(table, written.table().loc[table.index], tolerance)
        tests = absorbed.tests()
        assert_close(tests, written.tests().loc[tests.index], tolerance)


@pytest.mark.parametrize(
    ("family", "factors"), [*product(["gaussian", "poisson"], FACTORS), ("quasipoisson", FACTORS[1])]
)
def test_errors_of_every_kind(family, factors):
    for seed, clauses in enumerate(ERRORS):
        data = panel(seed)
        assert_same_model(*both(data, family, factors, clauses), data)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("clauses", METHODS)
def test_every_method(family, clauses):
    data = panel(METHODS.index(clauses))
    assert_same_model(*both(data, family, "id + year", clauses), data, 1e-4)


@pytest.mark.parametrize("clauses", OF_LEAST_SQUARES)
def test_methods_of_least_squares(clauses):
    data = panel(OF_LEAST_SQUARES.index(clauses))
    assert_same_model(*both(data, "gaussian", "id + year", clauses), data, 1e-5)


def test_a_penalty_with_more_columns_than_rows():
    data = panel(0, rows=80)
    noise = pd.DataFrame(np.random.default_rng(1).standard_normal((80, 120))).add_prefix("z")
    data = data.join(noise)
    for family in ("gaussian", "poisson"):
        for clauses in ("penalty=lasso(0.2)", "penalty=ridge(2)", "penalty=lasso(0.2, grouped=true)"):
            absorbed, written = both(data, family, "year + shift", clauses, f'{FORMULA} + cols("z*")')
            assert_close(absorbed.coef, written.coef[absorbed.coef.index], 1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("clauses", ["validate=cv(fold)", "validate=bootstrap(5)"])
def test_validation_by_rows(family, clauses):
    absorbed, written = both(panel(0), family, "id + year", clauses)
    assert_close(absorbed.validation.metrics, written.validation.metrics)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("clauses", ["se=classical", "se=robust", "cluster=batch | se=HC1", "cluster=id"])
def test_limits_of_predictions(family, clauses):
    data = panel(1)
    absorbed, written = both(data, family, "id + year", clauses)
    for interval in ["confidence", "prediction"] if family == "gaussian" else ["confidence"]:
        assert_close(absorbed.predict(data, interval=interval), written.predict(data, interval=interval))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_diagnostics_and_the_covariance_of_ridge(family):
    data = panel(2)
    absorbed, written = both(data, family, "id + year", "se=classical")
    assert_close(absorbed.influence(), written.influence())
    assert_close(absorbed.contrast("g")["estimate"], written.contrast("g")["estimate"])
    absorbed, written = both(data, family, "id + year", "penalty=ridge(0.5)")
    assert_close(absorbed.cov, written.cov.loc[absorbed.cov.index, absorbed.cov.index], 1e-5)
