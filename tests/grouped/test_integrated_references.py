"""Non-gaussian random effects against lme4, ordinal, mgcv and coxme, from references/integrated.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import regspec

STORED = json.loads((Path(__file__).parents[1] / "references" / "integrated.json").read_text())


@pytest.mark.parametrize("case", STORED["cases"] + STORED["coxme_cases"], ids=lambda case: case["spec"])
def test_a_fit_agrees_with_r(case):
    # A model that omits one of the data's factors is overdispersed, which R's errors ignore.
    fit = regspec.fit(case["spec"] + " | se=classical", STORED["data"])
    table = fit.table()
    np.testing.assert_allclose(table["estimate"], case["coef"], atol=case["tol"] * max(case["se"]) * 3)
    np.testing.assert_allclose(table["se"], case["se"], rtol=case["tol"])
    np.testing.assert_allclose(np.sort(fit.random["sd"]), case["sd"], rtol=case["tol"])
    if case["aic"]:
        assert fit.chosen["AIC"] == pytest.approx(case["aic"], abs=2e-3)


def test_a_curve_beside_groups_agrees_with_mgcv():
    expected = STORED["smooth"]
    fit = regspec.fit("waving ~ x + s(wave) + (1 | a) | family=poisson | se=classical", STORED["data"])
    new = {"x": STORED["data"]["x"][:20], "wave": STORED["data"]["wave"][:20], "a": [-1] * 20}
    limits = fit.predict(new, type="link", interval="confidence").to_numpy()
    # mgcv's intercept is at the joint mode with the effects, and not at the marginal likelihood's maximum.
    assert np.ptp(limits[:, 0] - expected["link"]) < 0.02
    np.testing.assert_allclose((limits[:, 2] - limits[:, 1]) / 3.92, expected["se"], rtol=0.02)
    assert fit.random["sd"].iloc[0] == pytest.approx(expected["sd"], rel=0.01)
