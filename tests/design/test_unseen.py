"""Under unseen=average, a new level's linear predictor is the weighted mean of those of the known levels."""

import pickle

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.results.samples import mixed

DATA = mixed(400).assign(site=[f"s{row % 30}" for row in range(400)], h=["u", "v"] * 200)
NEW = DATA[:6]


def mean_over_levels(fit, factor, weights):
    shares = weights.groupby(DATA[factor]).sum() / weights.sum()
    return sum(share * fit.predict(NEW.assign(**{factor: level}), "link") for level, share in shares.items())


@pytest.mark.parametrize(
    ("spec", "factor"),
    [
        ("y ~ a + g", "g"),
        ("y ~ 0 + g + a", "g"),
        ("y ~ C(g, contr.sum) * a", "g"),
        ("y ~ g * h + ns(a, df=2):g", "g"),
        ("y ~ h + g:h", "g"),
        ("y ~ a + site | penalty=ridge(0.1)", "site"),
        ("y ~ a + factor(fold)", "fold"),
        ("ill ~ a + g | penalty=lasso(0.001)", "g"),
        ("factor(w) ~ a + g | family=multinomial", "g"),
    ],
)
def test_a_new_level_gets_the_mean_effect(spec, factor):
    fit = regspec.fit(f"{spec} | weights=counts(w) | unseen=average", DATA)
    expected = mean_over_levels(fit, factor, DATA.w)
    both = pd.concat([NEW.assign(**{factor: "new"}), NEW.astype({factor: str})])
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        found = model.predict(both, "link")
        np.testing.assert_allclose(found[:6], expected, atol=1e-12)
        np.testing.assert_allclose(found[6:], fit.predict(NEW, "link"), atol=1e-12)


def test_the_limits_of_a_new_level_are_those_of_the_overall_mean():
    fit = regspec.fit("y ~ g | unseen=average", DATA)
    found = fit.predict({"g": ["new"]}, interval="confidence").iloc[0]
    error = np.sqrt((fit.residuals**2).sum() / 397 / 400)
    assert found.prediction == pytest.approx(DATA.y.mean())
    assert found.upper - found.prediction == pytest.approx(1.965957 * error)  # qt(0.975, 397)


def test_data_in_parts_gives_the_same_shares(tmp_path):
    pytest.importorskip("dask")
    for number, part in DATA.groupby("g"):
        part.to_csv(tmp_path / f"{number}.csv", index=False)
    fit = regspec.fit("y ~ a + g | weights=counts(w) | unseen=average", tmp_path)
    np.testing.assert_allclose(fit.predict(NEW.assign(g="new")), mean_over_levels(fit, "g", DATA.w))
