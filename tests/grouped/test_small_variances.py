"""Near a variance of 0 the likelihood is flat, and has a saddle at which a search must not stop."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import regspec
from regspec.newton import Point, minimise
from regspec.solvers.blocks.variances import VarianceObjective


def double_well(theta):
    """(θ² − 0.04)² × 50, which is least at θ = ±0.2."""
    excess = theta @ theta - 0.04
    return Point(theta, 50 * excess**2, -100 * excess * theta, 100 * (excess + 2 * np.outer(theta, theta)))


@pytest.mark.parametrize("start", [*np.geomspace(1e-4, 0.1, 7), *np.linspace(0.1, 0.13, 31)])
def test_a_search_leaves_the_saddle_and_outlasts_the_steps_that_fail_at_the_inflection(start):
    found = minimise(VarianceObjective(double_well, tolerance=1e-4), np.array([start]))
    assert found.converged
    assert abs(found.theta[0]) == pytest.approx(0.2, abs=1e-3)


def test_a_logistic_fit_with_a_small_variance_is_the_maximum():
    rng = np.random.default_rng(110)
    group = rng.integers(12, size=100)
    x = rng.normal(size=100)
    frame = pd.DataFrame({"group": group, "unused": rng.integers(7, size=100), "x": x})
    frame["y"] = 1 * (x / 2 + 0.3 * rng.normal(size=12)[group] > rng.logistic(size=100))
    nodes = np.linspace(-7, 7, 141)[:, None]

    def deviance(parameters):
        intercept, slope, deviation = parameters
        by_row = stats.bernoulli.logpmf(frame["y"], special.expit(intercept + slope * x + deviation * nodes))
        by_group = by_row @ np.eye(12)[group] + stats.norm.logpdf(nodes)
        return -2 * special.logsumexp(by_group, b=0.1, axis=0).sum()

    best = optimize.minimize(deviance, [0, 0.5, 0.3])
    fit = regspec.fit("y ~ x + (1 | group) | family=binomial", frame)
    assert fit.chosen["deviance"] == pytest.approx(best.fun, abs=1e-4)
    assert fit.random["sd"][0] == pytest.approx(abs(best.x[2]), abs=0.01)
