"""Non-gaussian random effects against lme4, ordinal and coxme, as stored by tests/references/integrated.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import regspec

STORED = json.loads((Path(__file__).parents[1] / "references" / "integrated.json").read_text())


@pytest.mark.parametrize("case", STORED["cases"] + STORED["coxme_cases"], ids=lambda case: case["spec"])
def test_a_fit_agrees_with_r(case):
    fit = regspec.fit(case["spec"], STORED["data"])
    table = fit.table()
    np.testing.assert_allclose(table["estimate"], case["coef"], atol=case["tol"] * max(case["se"]) * 3)
    np.testing.assert_allclose(table["se"], case["se"], rtol=case["tol"])
    np.testing.assert_allclose(np.sort(fit.random["sd"]), case["sd"], rtol=case["tol"])
    if case["aic"]:
        assert fit.chosen["AIC"] == pytest.approx(case["aic"], abs=2e-3)
