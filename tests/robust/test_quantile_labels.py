"""A quantile model's predictions are named as quantiles, so that nobody reads them as means."""

import numpy as np

import regspec


def test_a_contrast_names_its_quantile():
    data = {"y": np.random.default_rng(0).normal(size=80), "arm": ["a", "b"] * 40}
    fit = regspec.fit("y ~ arm | family=quantile(0.25) | contrast=arm", data)
    assert "Predicted 0.25 quantile of y by arm" in fit.summary()
