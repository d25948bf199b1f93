"""Imputation neither hides an alias, nor draws many observations as one, nor separates a fit."""

import numpy as np
import pandas as pd
import pytest

import regspec

RULES = ["impute", "impute(median)", "multiple(5)"]


def with_total(n=300):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abz")).eval("total = a + b")
    group = np.arange(n) % 4
    return data.assign(
        g=np.array(list("pqrs"))[group],
        size=np.array([1.0, 5, 2, 9])[group],
        y=data.a + 2 * data.b + random.normal(size=n),
        t=random.exponential(np.exp(-data.a)),
        e=1,
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("formula", "gap", "alias"),
    [
        ("y ~ a + b + total + z", "a", "total"),
        ("y ~ a + b + total + z", "total", "total"),
        ("y ~ 0 + a + b + total", "b", "total"),
        ("y ~ poly(a, 2) + b + scale(total)", "a", "scale(total)"),
        ("y ~ size + a + b + g", "size", "size"),
        ("y ~ size + a + b + g", "g", "size"),
        ("Surv(t, e) ~ a + size + strata(g)", "size", "size"),
    ],
)
def test_one_gap_does_not_hide_an_alias(rule, formula, gap, alias):
    data = with_total()
    without = regspec.fit(formula.replace(f" + {alias}", "").replace(f"{alias} + ", ""), data).coef
    fit = regspec.fit(f"{formula} | missing={rule}", data.assign(**{gap: data[gap].mask(data.index == 1)}))
    assert fit.coef[alias] == 0
    assert "constant" not in " ".join(fit.notes)
    assert fit.predict(data).notna().all()
    assert f"Left out {alias}" in " ".join(fit.notes)
    np.testing.assert_allclose(fit.coef[without.index], without, rtol=0.03, atol=0.1)


def test_an_alias_is_found_where_other_columns_leave_no_complete_row():
    data = with_total()
    data = data.assign(a=data.a.mask(data.index == 1), z=data.z[:150], w=np.cos(data.t[150:]))
    assert regspec.fit("y ~ z + w + a + b + total | missing=impute", data).coef["total"] == 0


def test_training_sets_leave_the_alias_out_too():
    data = with_total()
    data.loc[[1, 2], "a"] = np.nan
    found = [regspec.fit(f"y ~ a + b {t} | missing=impute | validate=cv(5)", data) for t in ("+ total", "")]
    with_alias, without = (fit.validation.metrics.loc["rmse", "estimate"] for fit in found)
    assert with_alias == pytest.approx(without, rel=0.03)


def test_what_holds_only_in_the_complete_rows_is_no_alias():
    data = with_total()
    data.loc[:40, "z"] = np.nan
    data.loc[:40, "total"] += np.cos(np.arange(41))
    data.loc[100, "a"] = np.nan
    assert (regspec.fit("y ~ a + b + total + z + is.na(z) | missing=impute", data).coef != 0).all()


def test_a_full_set_of_indicators_that_are_missing_together():
    random = np.random.default_rng(0)
    level = np.arange(120) % 3
    data = pd.DataFrame(np.eye(3)[level], columns=list("abc")).mask(np.tile(np.arange(120)[:, None] < 60, 3))
    data["y"] = 10 + 5 * level + 0.3 * random.normal(size=120)
    fit = regspec.fit("y ~ a + b + c | missing=multiple(20)", data)
    assert fit.coef.tolist() == pytest.approx([20, -10, -5, 0], abs=0.5)


@pytest.mark.parametrize("x", ["x", "factor(x)"])
def test_counted_rows_are_drawn_one_by_one(x):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": 1.0 * random.integers(3, size=3000)})
    rows = rows.assign(
        b=1 * (random.logistic(size=3000) < rows.x / 2 - 1), x=rows.x.mask(random.random(3000) < 0.25)
    )
    apart = regspec.fit(f"b ~ {x} | missing=multiple(30)", rows).table()
    table = rows.value_counts(dropna=False).reset_index()
    fit = regspec.fit(f"b ~ {x} | missing=multiple(30) | weights=counts(count)", table)
    assert fit.n == 3000
    np.testing.assert_allclose(fit.table()["se"], apart["se"], rtol=0.12)
    np.testing.assert_allclose(fit.table()["estimate"], apart["estimate"], atol=0.04)


@pytest.mark.parametrize(
    ("gaps", "event_rate", "has_level"), [(2, 0.5, False), (12, 0.5, True), (12, 0.1, False), (60, 0.1, True)]
)
def test_gaps_are_a_level_only_if_they_are_too_many_to_lack_an_outcome(gaps, event_rate, has_level):
    row = np.arange(600)
    data = pd.DataFrame(
        {"y": 1 * (row % round(1 / event_rate) == 0), "port": np.where(row % 7 < 4, "north", "south")}
    )
    fit = regspec.fit("y ~ port | missing=impute", data.assign(port=data.port.mask(row < gaps)))
    assert ("port[(missing)]" in fit.coef) == has_level
    if not has_level:
        filled = data.assign(port=data.port.mask(row < gaps, "north"))
        np.testing.assert_allclose(fit.coef, regspec.fit("y ~ port", filled).coef)
