"""lag() and ave() give the fit of the same columns made by pandas."""

import numpy as np
import pandas as pd
import pytest

import regspec


@pytest.fixture(scope="module")
def panel():
    """The rows are shuffled, and some years and values are absent."""
    random = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([[f"u{k}" for k in range(30)], range(2000, 2008)], names=["id", "year"])
    data = rows.to_frame(index=False).sample(frac=0.9, random_state=0).reset_index(drop=True)
    size = len(data)
    data["x"] = np.where(random.random(size) < 0.05, np.nan, random.uniform(1, 3, size))
    data["job"] = random.choice(["clerk", "cook", "nurse"], size)
    data["y"] = random.normal(size=size)
    for k in (1, 2):
        past = data[["id", "year", "x", "job", "y"]].assign(year=data["year"] + k)
        data = data.merge(past, "left", ["id", "year"], suffixes=("", str(k)))
    data["mean_x"] = data.groupby("id")["x"].transform("mean")
    data["cooking"] = data["job"].eq("cook").groupby(data["id"]).transform("mean")
    return data


def raw(panel):
    return panel[["id", "year", "x", "job", "y"]]


@pytest.mark.parametrize(
    ("ours", "by_hand"),
    [
        ("y ~ x + lag(x, year, id)", "y ~ x + x1"),
        ("y ~ lag(log(x), year, id, k=2)", "y ~ log(x2)"),
        ("y ~ ns(lag(X, unit=id, time=year), df=2)", "y ~ ns(x1, df=2)"),
        (
            "y ~ lag(x - lag(x, year, id), year, id) | rows=(!is.na(lag(y, year, id)))",
            "y ~ I(x1 - x2) | rows=(!is.na(y1))",
        ),
        ("y ~ x * lag(job, year, id)", "y ~ x * job1"),
        ('y ~ lag(job == "cook", year, id)', 'y ~ I(job1 == "cook")'),
        ("I(y - lag(y, year, id)) ~ I(x - lag(x, year, id))", "I(y - y1) ~ I(x - x1)"),
        ("y ~ lag(x, year, id) | rows=(year > 2003)", "y ~ x1 | rows=(year > 2003)"),
        ("y ~ . - id - year - job + lag(x, year, id)", "y ~ x + x1"),
        (
            "y ~ x + lag(x, year, id) | select=forward | keep=lag(x, year, id)",
            "y ~ x + x1 | select=forward | keep=x1",
        ),
        ("y ~ x + lag(y, year, id) | missing=impute", "y ~ x + y1 | missing=impute | rows=(!is.na(y1))"),
        ('y ~ x + ave(x, id) + ave(job == "cook", id)', "y ~ x + mean_x + cooking"),
    ],
)
def test_the_fit_is_that_of_columns_made_by_hand(panel, ours, by_hand):
    found = regspec.fit(ours, raw(panel))
    expected = regspec.fit(by_hand, panel)
    assert found.n == expected.n
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-10)
    np.testing.assert_allclose(found.predict(raw(panel)), expected.predict(panel), atol=1e-10)


def test_a_saved_model_forecasts_from_a_file_with_the_history(panel, tmp_path):
    fit = regspec.fit('y ~ lag(y, year, id) + lag(job == "cook", year, id)', raw(panel))
    fit.save(tmp_path / "model.json")
    assert "u17" not in (tmp_path / "model.json").read_text()
    (tmp_path / "new.csv").write_text("id,year,y,job\nz,2011,,\nz,2010,2,Cook\n")
    model = regspec.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict(tmp_path / "new.csv"), [fit.coef @ [1, 2, 1], np.nan])
    assert len(model.plot("effects").axes) == 2


def test_a_series_of_dates_needs_no_unit():
    weeks = pd.DataFrame(
        {"week": pd.date_range("2020-01-06", periods=9, freq="7D"), "y": 2.0 ** np.arange(9)}
    )
    np.testing.assert_allclose(regspec.fit("y ~ lag(y, week, k=7)", weeks).coef, [0, 2], atol=1e-9)
    with pytest.raises(regspec.DataError, match="for dates is in days"):
        regspec.fit("y ~ lag(y, week)", weeks)


def test_a_lagged_response_beside_unit_effects_has_a_note(panel):
    assert "bias" in " ".join(regspec.fit("y ~ lag(y, year, id) | absorb=id", panel).notes)
    assert "bias" not in " ".join(regspec.fit("y ~ lag(x, year, id) | absorb=id", panel).notes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("y ~ lag(x)", r"lag\(x, year, id\)"),
        ("y ~ lag(x, 1)", "k=2"),
        ("y ~ L.x", r"lag\(x, year, id\)"),
        ("y ~ lag(x, year)", "year repeats at row"),
        ("y ~ lag(x, year, job)", "One job has the same year twice"),
        ("y ~ lag(x, job, id)", "where numbers are needed"),
        ("y ~ lag(x, yaer, id)", "Did you mean year"),
        ("y ~ lag(scale(x), year, id)", "outside lag"),
        ("y ~ lag(log(x - 2), year, id)", "not finite at row"),
        ("y ~ ave(job, id)", "where numbers are needed"),
        ("log(y) ~ ave(y, id)", "own response"),
        ("y ~ ave(x, id) | order=year", "future"),
        ("y ~ ave(x, id) | weights=counts(year)", "each row once"),
        ("y ~ x | family=quantile | absorb=id", r"ave\(x, id\)"),
    ],
)
def test_what_has_no_meaning_is_refused(panel, spec, message):
    with pytest.raises(regspec.RegspecError, match=message):
        regspec.fit(spec, raw(panel))
