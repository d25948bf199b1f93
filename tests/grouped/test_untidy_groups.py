"""Errors beside groups and smooths hold after selection, and a note names what a model leaves out."""

import numpy as np
import pandas as pd
import pytest

import regspec

SITE = np.repeat(np.arange(20), 20)


def sites(slope_sd=0.0, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, len(SITE)))
    eta = random.normal(size=20)[SITE] + (0.5 + random.normal(0, slope_sd, 20)[SITE]) * x
    y = eta + random.normal(size=len(SITE))
    return pd.DataFrame({"site": SITE, "x": x, "z": z, "y": y, "count": random.poisson(np.exp(eta / 2 + 1))})


def test_double_selection_has_the_robust_errors_of_the_mixed_model():
    found = regspec.fit("y ~ x + z + (1 | site) | keep=x | select=forward | infer=double", sites()).table()
    assert found.attrs["terms"] == ["x"]
    expected = regspec.fit("y ~ x + (1 | site) | se=robust", sites()).table()
    np.testing.assert_allclose(found.loc["x"], expected.loc["x"], rtol=1e-5)


def test_a_smooth_confounder_leaves_a_kept_effect_no_bias():
    gaps = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.normal(size=300)
        dose = x**2 + random.normal(size=300)
        data = {"x": x, "dose": dose, "y": 0.3 * dose + 0.25 * x**2 + random.normal(size=300)}
        found = regspec.fit("y ~ dose + s(x) | keep=dose | select=forward | infer=double", data).table()
        gaps.append(found.loc["dose", "estimate"] - regspec.fit("y ~ dose + poly(x, 2)", data).coef["dose"])
    assert abs(np.mean(gaps)) < 0.012  # At REML's smoothness the bias is 0.03, which is half an error.


@pytest.mark.parametrize("spec", ["y ~ x + z + ({} | site)", "count ~ x + z + ({} | site) | family=poisson"])
def test_a_note_names_an_omitted_slope(spec):
    def is_noted(effects, data):
        notes = regspec.fit(spec.format(effects), data).notes
        return any("The effect of x differs between groups of site" in note for note in notes)

    assert is_noted("1", sites(0.5))
    assert not is_noted("x", sites(0.5))
    assert not is_noted("1", sites())


def test_a_nearly_exact_fit_has_the_variances_of_its_residuals():
    data = sites()
    expected = regspec.fit("y ~ x + (1 | site)", data).random["sd"]
    found = regspec.fit("y ~ x + (1 | site)", data.assign(y=3 * data["x"] + 1e-5 * data["y"])).random["sd"]
    np.testing.assert_allclose(found, 1e-5 * expected, rtol=0.01)
