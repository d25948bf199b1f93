"""What absorb= does where factor() cannot follow: many levels, held-out clusters and empty levels."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec import DataError, RegspecError, RegspecWarning, SpecError, fit
from regspec.solvers.absorbed import projection


def panel(seed=0, persons=60, years=5):
    rng = np.random.default_rng(seed)
    rows = persons * years
    person = np.repeat(np.arange(persons), years)
    level = rng.standard_normal(persons)[person]
    data = pd.DataFrame({"person": person, "year": np.tile(np.arange(years), persons), "level": level})
    data["x"] = 2 * level + rng.standard_normal(rows)
    data["z"] = rng.standard_normal(rows)
    data["y"] = 0.5 * data.x + 3 * level + rng.standard_normal(rows)
    data["count"] = rng.poisson(np.exp(1.5 + 0.2 * data.x - 0.5 * level))
    return data


def within(values, groups):
    return values - values.groupby(groups).transform("mean")


def test_a_hundred_thousand_levels_give_the_jackknife_of_the_within_estimate():
    data = panel(persons=100_000, years=3)
    x = within(data.x, data.person)
    y = within(data.y, data.person)
    squares = (x * x).groupby(data.person).sum()
    products = (x * y).groupby(data.person).sum()
    slope = products.sum() / squares.sum()
    without_each = (products.sum() - products) / (squares.sum() - squares)
    error = np.sqrt(((without_each - slope) ** 2).sum() * (1 - 1e-5))
    row = fit("y ~ x | absorb=person | cluster=person", data).table().loc["x"]
    np.testing.assert_allclose([row.estimate, row.se], [slope, error], 1e-7)


@pytest.mark.parametrize("spec", ["y ~ x + z", "count ~ x + z | family=poisson"])
@pytest.mark.parametrize("factors", ["person + firm", "person + firm + year"])
def test_factors_too_large_to_write_out(spec, factors, monkeypatch):
    data = panel(persons=600)
    # Two sets of firms share no person, so one more level is redundant.
    data["firm"] = np.random.default_rng(1).integers(8, size=len(data)) + 8 * (data.person % 2)
    specs = [
        f"{spec} | absorb={factors} | {errors}" for errors in ("se=classical", "se=robust", "cluster=person")
    ]
    exact = [fit(each, data) for each in specs]
    for limit in ("DIRECT_WORK", "DIRECT_WORK_BY_ROW", "MOST_WRITTEN_CELLS", "MOST_COUNTED_LEVELS"):
        monkeypatch.setattr(projection, limit, 0)
    for each, expected, tolerance in zip(specs, exact, (1e-8, 2e-3, 2e-3), strict=True):
        found = fit(each, data)
        np.testing.assert_allclose(found.coef, expected.coef, 1e-8)
        np.testing.assert_allclose(found.chosen["AIC"], expected.chosen["AIC"], 1e-10)
        np.testing.assert_allclose(found.table().se, expected.table().se, tolerance)


def test_a_held_out_cluster_has_its_own_level_refitted():
    data = panel().assign(fold=lambda data: data.person % 3)
    residuals = []
    for fold in range(3):
        training = data[data.fold != fold]
        held = data[data.fold == fold]
        x = within(training.x, training.person)
        residuals.append(within(held.y - (x @ training.y) / (x @ x) * held.x, held.person))
    model = fit("y ~ x | absorb=person | cluster=person | validate=cv(fold)", data)
    assert model.validation.metrics.estimate["rmse"] == pytest.approx(
        np.sqrt(np.mean(pd.concat(residuals) ** 2))
    )


def test_outside_clusters_of_counts_are_scored_in_the_same_way():
    model = fit("count ~ x | family=poisson | absorb=person", panel())
    other = panel(1).assign(person=lambda data: data.person + 1000)
    rate = np.exp(model.coef["x"] * other.x)
    totals = other.assign(rate=rate).groupby("person").transform("sum")
    with pytest.warns(RegspecWarning, match="60 new levels of person"):
        scores = model.evaluate(other)
    assert scores["mae"] == pytest.approx(
        np.mean(np.abs(other["count"] - rate * totals["count"] / totals.rate))
    )


def test_double_selection_covers_an_effect_within_persons():
    covered = []
    for seed in range(40):
        data = panel(seed)
        noise = pd.DataFrame(np.random.default_rng([1, seed]).standard_normal((len(data), 10))).add_prefix(
            "n"
        )
        data = data[["person", "x", "y"]].join(noise)
        data["x"] += data.n0
        data["y"] += 0.8 * data.n0
        model = fit("y ~ . | absorb=person | cluster=person | keep=x | penalty=lasso | infer=double", data)
        row = model.table().loc["x"]
        covered.append(row.lower < 0.5 < row.upper)
    assert np.mean(covered) >= 0.85


def test_multiple_imputation_knows_the_levels():
    rows = []
    for seed in range(30):
        data = panel(seed, persons=150)
        data["x"] = data.x.mask(np.random.default_rng([2, seed]).random(len(data)) < 0.25)
        rows.append(fit("y ~ x | absorb=person | missing=multiple(5)", data).table().loc["x"])
    rows = pd.DataFrame(rows)
    assert rows.estimate.mean() == pytest.approx(0.5, abs=0.03)
    assert ((rows.lower < 0.5) & (rows.upper > 0.5)).mean() >= 0.85


@pytest.mark.parametrize("spec", ["y ~ x + z", "count ~ x + z | family=poisson"])
@pytest.mark.parametrize("method", ["select=forward", "penalty=lasso(0.02)"])
def test_methods_under_multiple_imputation_stay_within_levels(spec, method):
    data = panel()
    whole = fit(f"{spec} | absorb=person | {method}", data)
    data.loc[::30, "x"] = np.nan
    imputed = fit(f"{spec} | absorb=person | {method} | missing=multiple(3)", data)
    assert imputed.coef["x"] == pytest.approx(whole.coef["x"], abs=0.05)
    complete = data.x.notna()  # the others' fitted values rest on drawn values of x
    assert np.corrcoef(imputed.fitted[complete], whole.fitted[complete])[0, 1] > 0.99


def test_levels_with_no_counts_say_nothing():
    data = panel()
    data.loc[data.person < 6, "count"] = 0
    spec = "count ~ x | family=quasipoisson | absorb=person + year"
    model = fit(spec, data)
    pd.testing.assert_frame_equal(model.table(), fit(spec, data[data.person >= 6]).table(), rtol=1e-7)
    assert model.n == len(data)
    assert model.predict(data[data.person < 6]).max() < 1e-30
    assert "Every count is 0 in 6 levels of person" in " ".join(model.notes)


def test_separation_is_an_error_and_ends_a_concave_path():
    data = panel().assign(rare=lambda data: (data.index % 50 == 0).astype(float))
    data.loc[data.rare == 1, "count"] = 0
    with pytest.raises(DataError, match=r"separation.*rare"):
        fit("count ~ x + rare | family=poisson | absorb=person", data)
    assert (
        fit("count ~ x + rare | family=poisson | absorb=person | penalty=mcp(criterion=BIC)", data).coef.min()
        > -15
    )


def test_a_term_that_the_levels_determine_is_left_out():
    model = fit("y ~ . - count | absorb=person + year", panel())
    assert list(model.coef.index) == ["level", "x", "z"]
    assert model.coef["level"] == 0
    assert "level is aliased (determined by the absorbed factors)" in " ".join(model.notes)


def test_new_and_unlinked_levels():
    data = panel().assign(region=lambda data: data.person % 4)
    new = {"x": [1.0], "person": [-1]}
    with pytest.raises(DataError, match=r'person is "-1".*unseen=average'):
        fit("y ~ x | absorb=person", data).predict(new)
    model = fit("y ~ x | absorb=person | unseen=average", data)
    assert model.predict(new).iloc[0] == pytest.approx(data.y.mean() + model.coef["x"] * (1 - data.x.mean()))
    with pytest.warns(RegspecWarning, match="link those levels of person and region"):
        found = fit("y ~ x | absorb=person + region", data).predict(
            {"x": [0, 0], "person": [1, 1], "region": [1, 2]}
        )
    assert found.isna().tolist() == [False, True]


def test_a_saved_model_predicts_with_its_levels(tmp_path):
    data = panel().assign(region=lambda data: data.person % 4)
    model = fit("count ~ x | family=poisson | absorb=person + region:year", data)
    model.save(tmp_path / "model.json")
    loaded = regspec.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(*(each.predict(data, interval="confidence") for each in (loaded, model)))
    assert "person (60 levels) and region:year (20 levels)" in str(loaded.summary())
    effects = loaded.absorbed_effects.set_index(["factor", "level"]).effect
    eta = effects["person", "7"] + effects["region:year", "3:2"] + loaded.coef["x"] * data.x[37]
    assert np.exp(eta) == pytest.approx(model.fitted[37])


def test_beside_random_effects_the_factors_are_kept_terms():
    data = panel()
    written = fit("y ~ x + z + factor(year) + (1 | person) | keep=factor(year) | select=forward", data)
    absorbed = fit("y ~ x + z + (1 | person) | absorb=year | select=forward", data)
    pd.testing.assert_series_equal(absorbed.coef, written.coef)


@pytest.mark.parametrize(
    ("spec", "kind", "words"),
    [
        ("I(y > 0) ~ x | absorb=person", SpecError, r"strata\(person\).*\(1 \| person\)"),
        ("count ~ x | family=negbin | absorb=person", SpecError, "gaussian and Poisson"),
        ("y ~ x | absorb=person * year", SpecError, "takes factors"),
        ("y ~ x | absorb=persn", DataError, "Did you mean person"),
        ("y ~ x + factor(person) | cluster=person | penalty=lasso", DataError, "absorb="),
    ],
)
def test_refusals(spec, kind, words):
    with pytest.raises(kind, match=words):
        fit(spec, panel())


def test_data_in_parts_is_refused(tmp_path):
    for part in range(2):
        panel(part).to_parquet(tmp_path / f"{part}.parquet")
    with pytest.raises(RegspecError, match="absorb= needs the rows together"):
        fit("y ~ x | absorb=person", tmp_path)
