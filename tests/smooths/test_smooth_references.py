"""Smooths beside mgcv, and rcs() beside Hmisc. tests/references/smooths.R made the figures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec

ROOT = Path(__file__).parents[2]
REFERENCES = json.loads((ROOT / "tests/references/smooths.json").read_text())


def example(name):
    data = pd.read_csv(ROOT / f"examples/data/{name}.csv")
    number = np.arange(1, len(data) + 1)
    return data.assign(wt=0.5 + number % 3, site=number // 20).dropna()


@pytest.mark.parametrize("case", REFERENCES["fits"], ids=lambda case: case["spec"])
def test_fits_are_those_of_gam(case):
    data = example(case["data"])
    fit = regspec.fit(case["spec"], data)
    shown = data.iloc[:300:25]
    gaps = fit.predict(shown, "link").to_numpy() - case["link"]
    if fit.family == "cox":
        gaps -= gaps.mean()
    # mgcv estimates the negative binomial's θ by REML, and regspec by maximum likelihood.
    assert np.abs(gaps / case["se"]).max() < (0.05 if fit.family == "negbin" else 0.005)

    smooths = fit.table().dropna(subset="edf")
    edf = case["edf"]
    if "by=sex" in case["spec"]:
        edf = [sum(edf)]  # mgcv has a row for each level
    elif "by=" not in case["spec"]:
        ours, theirs = np.maximum([smooths.p, case["p"][: len(smooths)]], 1e-3)
        np.testing.assert_allclose(ours, theirs, rtol=0.15)
    else:
        edf = [edf[0] - 1]  # its smooth includes the multiplier's own effect
    np.testing.assert_allclose(smooths.edf, edf[: len(smooths)], atol=0.02)


@pytest.mark.parametrize("number", [0, 1, 3, 5])
def test_limits_are_those_of_gam(number):
    case = REFERENCES["fits"][number]
    data = example(case["data"])
    fit = regspec.fit(case["spec"].removesuffix(" | se=classical") + " | se=classical", data)
    limits = fit.predict(data.iloc[:300:25], "link", interval="confidence")
    table = fit.table()
    residual_df = fit.n - table.edf.fillna(1).sum() if fit.family == "gaussian" else np.inf
    se = (limits.upper - limits.lower) / 2 / stats.t.ppf(0.975, residual_df)
    np.testing.assert_allclose(se, case["se"], rtol=2e-3)


@pytest.mark.parametrize(
    "case", REFERENCES["restricted"], ids=lambda case: f"{case['column']}-{case['count']}"
)
def test_restricted_splines_have_the_coefficients_of_rms(case):
    x = np.array(REFERENCES["columns"][case["column"]], float)
    fit = regspec.fit(f"y ~ rcs(x, {case['count']})", {"x": x, "y": np.sin(np.arange(1, len(x) + 1))})
    np.testing.assert_allclose(fit.coef, case["coef"], rtol=1e-6, atol=1e-12)
