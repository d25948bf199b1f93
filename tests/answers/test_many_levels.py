"""Answers about many levels or strata agree with their definitions, and form no matrix of rows by levels."""

import tracemalloc

import numpy as np
import pandas as pd

import regspec
from regspec.families.baseline import Baseline
from regspec.families.loss import Observed
from regspec.families.parameters import information
from regspec.responses.parallel_slopes import _expected_information


def test_contrasts_of_a_large_factor_keep_its_columns_sparse():
    rng = np.random.default_rng(1)
    rows = 6000
    levels = 120
    data = pd.DataFrame({"x": rng.normal(1e6, 1, rows), "g": [f"l{row % levels}" for row in range(rows)]})
    fit = regspec.fit("y ~ x + g", data.assign(y=data["x"] + rng.normal(size=rows)))
    fit.contrast("x")
    tracemalloc.start()
    found = fit.contrast("g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # In a linear model each contrast is a coefficient.
    table = fit.table().filter(like="g[", axis=0)
    np.testing.assert_allclose(found[["estimate", "se"]], table[["estimate", "se"]], atol=1e-7)
    assert peak < 8 * rows * levels


def test_each_stratum_has_its_own_steps():
    times = [np.array([1.0, 3.0]), np.zeros(0), np.array([2.0])]
    baseline = Baseline(times, [np.array([-2.0, -1.0]), np.zeros(0), np.array([0.5])], np.array([4.0, 9, 2]))
    found = baseline.log_hazard(np.array([0.5, 2, 3, np.inf]), np.array([2, 0, 1]), beyond=True)
    expected = [[-np.inf, 0.5, 0.5, 0.5], [-np.inf, -2, -1, -1], [-np.inf] * 4]
    np.testing.assert_array_equal(found, expected)


def test_expected_information_is_the_mean_of_the_observed_over_classes():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=40), "y": np.arange(40) % 5})
    family = regspec.fit("y ~ x | family=ordinal", data)._record.family
    x = rng.normal(size=(2, 40))
    weights = rng.uniform(0.5, 2, 40)
    eta = np.array([[2.0], [0.5], [0.4], [-3.0]]) + 4 * x[0]
    expected = 0
    for outcome, chances in enumerate(family.mean(eta)):
        loss = family.loss(Observed(np.full(40, float(outcome)), weights * chances, np.ones(40)))
        expected += information(loss, loss.derivatives(eta), x, 4, 4)
    np.testing.assert_allclose(_expected_information(eta, weights, x), expected, rtol=1e-9, atol=1e-12)
