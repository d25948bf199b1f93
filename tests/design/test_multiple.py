import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regspec
from regspec.data.sources import read
from regspec.design.preparing import prepare
from tests.design.test_imputation import GAPPY, WHOLE, with_gaps
from tests.responses import KINDS, columns_of


def completed(spec, frame):
    """Each imputation's design, in original units."""
    imputations = prepare(regspec.parse(spec), read(frame)).sample.design.imputations
    return [rows.x * rows.model.unit + rows.model.centre for rows in imputations]


def test_the_fits_are_pooled_by_rubins_rules():
    spec, m, spare = "y ~ a + b + g | missing=multiple(7)", 7, 120 - 5
    estimates, covariances = [], []
    for x in completed(spec, GAPPY):
        x = np.column_stack([np.ones(120), x])
        beta, (squares,), *_ = np.linalg.lstsq(x, GAPPY.y)
        estimates.append(beta)
        covariances.append(np.linalg.inv(x.T @ x) * squares / spare)
    mean, within = np.mean(estimates, axis=0), np.mean(covariances, axis=0)
    between = (1 + 1 / m) * np.cov(np.transpose(estimates))
    se, r = np.sqrt(np.diag(within + between)), np.diag(between) / np.diag(within)
    large, observed = (m - 1) * (1 + 1 / r) ** 2, (spare + 1) / (spare + 3) * spare / (1 + r)
    df = large * observed / (large + observed)
    fit = regspec.fit(spec, GAPPY)
    table, tests = fit.table(), fit.tests()
    expected = {"estimate": mean, "se": se, "df": df, "fmi": (r + 2 / (df + 3)) / (r + 1)}
    expected |= {"p": 2 * stats.t.sf(np.abs(mean / se), df), "upper": mean + stats.t.ppf(0.975, df) * se}
    np.testing.assert_allclose(table[list(expected)], pd.DataFrame(expected))
    np.testing.assert_allclose(fit.coef, mean)
    np.testing.assert_allclose(fit.cov, within + between)
    np.testing.assert_allclose(tests.p[["a", "b"]], table.p[["a", "b"]])
    inverse = np.linalg.inv(within[3:, 3:])
    increase = np.trace(between[3:, 3:] @ inverse) / 2
    np.testing.assert_allclose(tests.statistic["g"], mean[3:] @ inverse @ mean[3:] / (2 * (1 + increase)))


@pytest.mark.parametrize("kind", ["number", "label"])
def test_limits_cover_where_a_predictor_goes_missing_according_to_the_response(kind):
    random, n, covered, dropped = np.random.default_rng(0), 200, [], []
    for _ in range(100):
        z = random.normal(size=n)
        x = 0.5 * z + random.normal(size=n)
        x = x if kind == "number" else 1.0 * (x > 0)
        y = x + z + random.normal(size=n)
        seen = random.random(n) > special.expit(1.5 * (y - y.mean()) - 1)
        column = pd.Series(x if kind == "number" else np.where(x, "b", "a")).where(seen)
        frame = pd.DataFrame({"y": y, "x": column, "z": z})
        table = regspec.fit("y ~ x + z | missing=multiple(10)", frame).table()
        covered.append((table.lower[1:] < 1) & (table.upper[1:] > 1))
        dropped.append(np.linalg.lstsq(np.column_stack([x, z, np.ones(n)])[seen], y[seen])[0][1])
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.mean(dropped) < 0.9, "the complete rows alone should be biased"


@pytest.mark.parametrize("kind", ["poisson", "probit", "negbin", "multinomial", "ordinal", "intervals"])
def test_every_kind_of_response_helps_to_recover_the_complete_fit(kind):
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 1500))
    frame = pd.DataFrame({"x": x, "z": z, **columns_of(kind, x + z / 2, random)})
    spec = KINDS[kind][1].format("x + z")
    whole = regspec.fit(spec, frame).table()
    pooled = regspec.fit(f"{spec} | missing=multiple(5)", with_gaps(frame, "x", 0.4)).table()
    # Draws that ignored the response would take 40% off the slope of x, which is over 4 errors.
    assert ((pooled.estimate - whole.estimate).abs() < 2 * pooled.se).all()
    assert pooled.se.iloc[-2] > whole.se.iloc[-2]


def test_an_interaction_survives():
    random = np.random.default_rng(2)
    x, on = random.normal(size=2000), random.random(2000) < 0.5
    frame = pd.DataFrame({"x": x, "on": on, "y": x * (2 * on - 1) + random.normal(size=2000)})
    coef = regspec.fit("y ~ x * on | missing=multiple(5)", with_gaps(frame, "x", 0.4)).coef
    np.testing.assert_allclose(coef, [0, -1, 0, 2], atol=0.15)


def test_a_function_is_only_given_observed_values_and_observed_cells_stay():
    frame = with_gaps(WHOLE.assign(e=np.exp(2 * WHOLE.a)), ["e", "b"])
    for x in completed("y ~ log(1 / e) + b | missing=multiple(3)", frame):
        assert np.isin(x[:, 0].round(9), np.log(1 / frame.e).round(9)).all()
        np.testing.assert_allclose(x[frame.b.notna(), 1], frame.b.dropna())


def test_the_seed_fixes_the_draws_and_complete_data_gives_the_plain_fit():
    spec = "y ~ a + g | missing=multiple(3)"
    first, again, other = (regspec.fit(spec + seed, GAPPY).coef for seed in ("", "", " | seed=2"))
    assert first.equals(again) and not first.equals(other)
    table, plain = regspec.fit(spec, WHOLE).table(), regspec.fit("y ~ a + g", WHOLE).table()
    pd.testing.assert_frame_equal(table[plain.columns], plain)
    assert not table.fmi.any()


def test_one_imputation_gives_no_errors():
    fit = regspec.fit("y ~ a + b | missing=impute", GAPPY)
    assert list(fit.table()) == ["estimate"]
    assert "missing=multiple" in fit.summary()


def test_a_comparison_does_not_fill_a_held_out_row_from_its_response():
    random = np.random.default_rng(3)
    x = random.normal(size=400)
    frame = with_gaps(pd.DataFrame({"x": x, "y": x + 0.1 * random.normal(size=400)}), "x", 0.5)
    table = regspec.compare(
        ["y ~ x | missing=multiple(3)", "y ~ x | missing=impute"], frame
    )._comparison.table
    # Half the rows have nothing to be predicted from, and the others are all but exact.
    lacking = frame.x.isna()
    assert table["rmse"].tolist() == pytest.approx([np.sqrt((frame.y**2 * lacking).mean())] * 2, rel=0.03)


@pytest.mark.parametrize(
    ("formula", "words"),
    [("y ~ a + rare", "rare has 2 values"), ("y ~ c + many", "at most 50"), ("y ~ a + none", "no value")],
)
def test_what_cannot_be_imputed(formula, words):
    frame = GAPPY.assign(
        rare=[1, 2] + [np.nan] * 118, many=[None, *map("id{}".format, range(119))], none=np.nan
    )
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(f"{formula} | missing=multiple", frame)
