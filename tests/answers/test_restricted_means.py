"""A restricted mean time has limits, by the delta method with the baseline hazard's error."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regspec

TRIAL = pd.read_csv(Path(__file__).parents[2] / "examples/data/recurrence.csv")


def test_the_arms_own_curves_give_the_errors_of_r():
    """The figures are summary(survfit(..., stype=2, ctype=2), rmean=1500), whose variance is Greenwood's."""
    fit = regspec.fit("Surv(days, recurred) ~ strata(hormone_therapy)", TRIAL)
    means = fit.means("hormone_therapy", type="mean", horizon=1500)
    np.testing.assert_allclose(means["estimate"], [1108.7980, 1217.6392], rtol=1e-7)
    np.testing.assert_allclose(means["se"], [23.471008, 28.529246], rtol=5e-3)
    difference = fit.contrast("hormone_therapy", type="mean", horizon=1500).iloc[0]
    assert difference["se"] == pytest.approx(np.hypot(23.471008, 28.529246), rel=5e-3)


def test_the_errors_under_a_slope_are_those_of_the_jackknife():
    random = np.random.default_rng(0)
    size = 150
    x = random.normal(size=size)
    data = pd.DataFrame({"x": x, "time": random.exponential(size=size) / np.exp(x), "died": True})
    new = {"x": [1.0]}

    def fitted(rows):
        return regspec.fit("Surv(time, died) ~ x | family=cox(horizon=1) | se=robust", rows)

    without_each = [fitted(data.drop(row)).predict(new, "mean")[0] for row in data.index]
    jackknife = np.std(without_each) * np.sqrt(size - 1)
    fit = fitted(data)
    assert fit.means("x", [1.0], type="mean")["se"].iloc[0] == pytest.approx(jackknife, rel=0.1)
    _, lower, upper = fit.predict(new, "mean", interval="confidence").iloc[0]
    assert upper - lower == pytest.approx(2 * 1.96 * jackknife, rel=0.1)
