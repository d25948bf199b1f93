"""Non-gaussian random effects, against direct integration and against Laplace's formula in dense matrices.

Each oracle is a function from all the parameters to −2 log L, written with scipy's distributions. A fit must
have its value, be its minimum, and have the errors that its Hessian gives.
"""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.linalg import block_diag

import regspec

ROWS = 160
# Each has its spec, and the log probability of each row.
FAMILIES = {
    "logit": ("y ~ {} | family=binomial", lambda d, eta, _: stats.bernoulli.logpmf(d.y, special.expit(eta))),
    "probit": (
        "y ~ {} | family=binomial(link=probit)",
        lambda d, eta, _: special.log_ndtr((2 * d.y - 1) * eta),
    ),
    "cloglog": (
        "y ~ {} | family=binomial(link=cloglog)",
        lambda d, eta, _: np.where(d.y == 1, np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)),
    ),
    "trials": (
        "cbind(hits, 6 - hits) ~ {}",
        lambda d, eta, _: stats.binom.logpmf(d.hits, 6, special.expit(eta)),
    ),
    "poisson": (
        "count ~ {} + offset(log(days)) | family=poisson",
        lambda d, eta, _: stats.poisson.logpmf(d.count, d.days * np.exp(eta)),
    ),
    "negbin": (
        "spread ~ {} | family=negbin",
        lambda d, eta, own: stats.nbinom.logpmf(d.spread, np.exp(own[0]), special.expit(own[0] - eta)),
    ),
    "ordinal": ("grade ~ {} | family=ordinal", lambda d, eta, own: _log_share_between(d.grade, eta, own)),
}


def _log_share_between(grade, eta, gaps):
    cuts = np.concatenate([[-np.inf, 0], gaps, [np.inf]])
    return np.log(special.expit(cuts[grade + 1] - eta) - special.expit(cuts[grade] - eta) + 1e-300)


def sample(seed):
    rng = np.random.default_rng(seed)
    a = rng.integers(16, size=ROWS)
    b = rng.integers(7, size=ROWS)
    x = rng.standard_normal(ROWS)
    eta = 0.4 * x + rng.normal(0, 1, 16)[a] + rng.normal(0, 0.8, 7)[b] + rng.normal(0, 0.9, 16)[a] * x
    days = rng.uniform(0.5, 2, ROWS)
    columns = {
        "y": rng.binomial(1, special.expit(1.5 * eta)),
        "hits": rng.binomial(6, special.expit(eta)),
        "count": rng.poisson(days * np.exp(0.7 * eta)),
        "spread": rng.poisson(rng.gamma(2, np.exp(0.7 * eta))),
        "grade": np.digitize(eta + rng.logistic(size=ROWS), [-1, 0, 1.5]),
    }
    return pd.DataFrame({"a": a, "b": b, "x": x, "days": days, **columns})


class Columns:
    def __init__(self, frame):
        vars(self).update({name: column.to_numpy() for name, column in frame.items()})


def fixed_and_own(fit):
    """Return the intercept, the slope and the family's parameters. A threshold is a negative intercept."""
    coef = fit.coef.to_numpy()
    if len(coef) > 2:
        return np.array([-coef[0], coef[-1], *(coef[1:-1] - coef[0])])
    return np.append(coef, [np.log(fit._record.estimates["theta"])] if fit._record.estimates else [])


def require_maximum(fit, deviance, parameters):
    size = len(parameters)
    steps = 4e-3 * np.eye(size)
    gradient = np.array([deviance(parameters + h / 4) - deviance(parameters - h / 4) for h in steps]) / 2e-3
    hessian = np.empty((size, size))
    for j, k in combinations_with_replacement(range(size), 2):
        corners = [
            s * t * deviance(parameters + s * steps[j] + t * steps[k]) for s in (1, -1) for t in (1, -1)
        ]
        hessian[j, k] = hessian[k, j] = sum(corners) / (4 * 4e-3**2)
    assert fit.chosen["AIC"] == pytest.approx(deviance(parameters) + 2 * size, abs=1e-3)
    assert gradient @ np.linalg.solve(hessian, gradient) < 1e-5
    expected = np.sqrt(2 * np.linalg.inv(hessian).diagonal()[:2])
    np.testing.assert_allclose(fit.table()["se"].iloc[[0, -1]], expected, rtol=2e-3)


def integrated(log_probability, data, parameters):
    """Return −2 log L for a lone intercept, by the trapezoid rule."""
    intercept, slope, *own, sd = parameters
    u = np.linspace(-7, 7, 141)[:, None]
    by_row = np.maximum(log_probability(data, intercept + slope * data.x + sd * u, own), -1e100)
    return -2 * special.logsumexp(by_row @ np.eye(16)[data.a] + stats.norm.logpdf(u), b=0.1, axis=0).sum()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_lone_intercept_is_integrated_exactly(family):
    spec, log_probability = FAMILIES[family]
    frame = sample(1)
    fit = regspec.fit(spec.format("x + (1 | a)") + " | se=classical", frame)
    deviance = partial(integrated, log_probability, Columns(frame))
    require_maximum(fit, deviance, np.append(fixed_and_own(fit), fit.random["sd"]))


@pytest.mark.parametrize("family", ["logit", "poisson", "negbin", "ordinal"])
def test_a_lasso_is_optimal_for_the_marginal_likelihood(family):
    spec, log_probability = FAMILIES[family]
    frame = sample(1)
    fit = regspec.fit(spec.format("x + (1 | a)") + " | penalty=lasso(lambda=0.02)", frame)
    deviance = partial(integrated, log_probability, Columns(frame))
    found = np.append(fixed_and_own(fit), fit.random["sd"])
    gradient = np.array([deviance(found + h) - deviance(found - h) for h in 1e-4 * np.eye(len(found))]) / 2e-4
    gradient[1] += 2 * ROWS * 0.02 * frame.x.std(ddof=0) * np.sign(found[1])
    assert found[1] != 0
    np.testing.assert_allclose(gradient, 0, atol=2e-3)


def laplace(log_probability, z):
    """Return −2 log of the integral of the likelihood at η = z u, over a standard normal u."""
    u = np.zeros(z.shape[1])
    for _ in range(50):
        at = [log_probability(z @ u + 5e-3 * k) for k in range(-2, 3)]
        slope = np.dot([1, -8, 0, 8, -1], at) / (12 * 5e-3)
        curvature = np.dot([1, -16, 30, -16, 1], at) / (12 * 5e-3**2)
        hessian = np.eye(len(u)) + (z.T * curvature) @ z
        step = np.linalg.solve(hessian, z.T @ slope - u)
        if np.abs(step).max() < 1e-9:
            return -2 * at[2].sum() + u @ u + np.linalg.slogdet(hessian)[1]
        u += step / max(1, np.abs(step).max())
    raise AssertionError("The mode was not found.")


@pytest.mark.parametrize("family", FAMILIES)
def test_crossed_intercepts_and_slopes_follow_laplaces_formula(family):
    spec, log_probability = FAMILIES[family]
    frame = sample(2)
    data = Columns(frame)
    fit = regspec.fit(spec.format("x + (x | a) + (1 | b)"), frame)
    z = np.hstack([np.eye(16)[data.a], np.eye(16)[data.a] * data.x[:, None], np.eye(7)[data.b]])

    def deviance(parameters):
        intercept, slope, *own, first, lower, second, of_b = parameters
        root = block_diag(np.kron([[first, 0], [lower, second]], np.eye(16)), of_b * np.eye(7))
        return laplace(lambda shift: log_probability(data, intercept + slope * data.x + shift, own), z @ root)

    first, of_slope, of_b = fit.random["sd"]
    correlation = fit.random.iloc[1, -1]
    root = [first, of_slope * correlation, of_slope * np.sqrt(1 - correlation**2), of_b]
    require_maximum(fit, deviance, np.append(fixed_and_own(fit), root))
