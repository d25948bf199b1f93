"""Smooths against dense formulas, brute force and their own invariances."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, optimize, special
from threadpoolctl import threadpool_limits

import regspec
from regspec.design.cubic_splines import natural_splines, smooth_basis


def rows(seed, n=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "c"])
    eta = np.sin(2 * data.a) + 0.4 * data.b
    return data.assign(
        y=eta + 0.7 * rng.standard_normal(n),
        event=rng.binomial(1, special.expit(2 * eta)),
        grade=np.digitize(2 * eta + rng.logistic(size=n), [-1, 1]),
        time=rng.exponential(np.exp(-eta)),
        copies=rng.integers(1, 4, n),
        site=np.arange(n) // 8,
    )


def curve(x):
    x = np.asarray(x)
    return natural_splines(x, *smooth_basis(x, 10))


@pytest.mark.parametrize("knots", [3, 10, 25])
def test_the_columns_are_natural_splines_whose_roughness_is_a_ridge(knots):
    x = np.random.default_rng(knots).lognormal(size=300)
    basis = smooth_basis(x, knots)
    places = basis[0]
    np.testing.assert_allclose(places, np.quantile(x, np.linspace(0, 1, knots)))
    spline = interpolate.CubicSpline(places, natural_splines(places, *basis), bc_type="natural")
    np.testing.assert_allclose(natural_splines(x, *basis), spline(x), atol=1e-12)
    beyond = places[-1] + np.array([1.0, 9.0])
    tangent = spline(places[-1]) + np.outer(beyond - places[-1], spline(places[-1], 1))
    np.testing.assert_allclose(natural_splines(beyond, *basis), tangent, atol=1e-12)
    roughness, _ = integrate.quad_vec(
        lambda at: np.outer(spline(at, 2), spline(at, 2)), places[0], places[-1], points=places
    )
    np.testing.assert_allclose(roughness * np.ptp(x) ** 3, np.eye(knots - 2), atol=1e-7)


def dense_deviance(y, x, parts, logs, restricted):
    """−2 log L of y ~ N(xβ, σ²V), with β and σ² at their best, and the fitted values."""
    v = np.eye(len(y)) + sum(np.exp(log) * z @ z.T for log, z in zip(logs, parts, strict=True))
    inverse = np.linalg.inv(v)
    information = x.T @ inverse @ x
    residuals = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    df = len(y) - x.shape[1] if restricted else len(y)
    value = np.linalg.slogdet(v)[1] + df * (1 + np.log(2 * np.pi * residuals @ inverse @ residuals / df))
    if restricted:
        value += np.linalg.slogdet(information)[1]
    return value, y - inverse @ residuals


@pytest.mark.parametrize("grouped", [False, True])
@threadpool_limits.wrap(1)
def test_the_likelihood_is_the_dense_one(grouped):
    data = rows(1)
    data["y"] += 0.3 * data.b**2 + np.sin(data.site)
    y = data.y.to_numpy()
    x = np.column_stack([np.ones(len(y)), data.a, data.b])
    parts = [curve(data.a), curve(data.b)]
    formula = "y ~ s(a) + s(b)"
    if grouped:
        parts.append(np.eye(15)[data.site] / 100)
        formula += " + (1 | site)"

    def best(restricted):
        found = optimize.minimize(
            lambda logs: dense_deviance(y, x, parts, logs, restricted)[0], np.full(len(parts), 7.0), tol=1e-6
        )
        return dense_deviance(y, x, parts, found.x, restricted)

    fit = regspec.fit(formula, data)
    # Three fixed coefficients, a variance for each part, and the residual variance.
    assert fit.chosen["AIC"] == pytest.approx(best(False)[0] + 2 * (4 + len(parts)), abs=1e-4)
    np.testing.assert_allclose(fit.fitted, best(True)[1], atol=1e-4)


def test_a_logistic_candidate_has_the_likelihood_of_laplace():
    data = rows(2, 250)
    z = curve(data.a)
    x = np.column_stack([np.ones(len(z)), data.a, z * 100])
    y = data.event.to_numpy()

    def laplace(log_variance):
        ridge = np.append([0, 0], np.full(8, np.exp(-log_variance)))
        beta = np.zeros(10)
        for _ in range(30):
            mean = special.expit(x @ beta)
            information = (x.T * mean * (1 - mean)) @ x + np.diag(ridge)
            beta += np.linalg.solve(information, x.T @ (y - mean) - ridge * beta)
        deviance = 2 * np.sum(np.logaddexp(0, x @ beta) - y * (x @ beta))
        return deviance + ridge @ beta**2 + np.linalg.slogdet(information[2:, 2:] / ridge[-1])[1]

    path = regspec.fit("event ~ s(a) | select=backward", data).path
    assert path["size"].tolist() == [0, 1, 2]
    assert path.deviance[2] == pytest.approx(optimize.minimize_scalar(laplace, (-2, 2)).fun, abs=1e-3)


@pytest.mark.parametrize(("left", "right"), [("y", ""), ("y", " + (1 | site)"), ("event", "")])
def test_subset_lists_the_models_of_brute_force(left, right):
    data = rows(3, 160)
    scores = {}
    for choice in product(*(("", name, f"s({name})") for name in "abc")):
        terms = tuple(filter(None, choice))
        # keep= makes it a candidate of a search, so that it is scored by maximum likelihood.
        written = " + ".join(terms)
        clauses = f" | select=forward | keep={written}" if terms else ""
        scores[terms] = regspec.fit(f"{left} ~ {written or 1}{right}{clauses}", data).chosen["AIC"]
    spec = f"{left} ~ s(a) + s(b) + s(c){right} | select=subset(AIC, within=5)"
    models = regspec.fit(spec, data).models
    expected = {terms: score for terms, score in scores.items() if score <= min(scores.values()) + 5}
    assert dict(zip(map(tuple, models.terms), models.score, strict=True)) == pytest.approx(expected, abs=2e-3)


def test_a_walk_that_ends_early_chooses_what_the_whole_walk_would():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.standard_normal((400, 9))).add_prefix("x")
    data["y"] = data.x0**2 + 0.3 * data.x1 + rng.standard_normal(400)
    early = regspec.fit("y ~ s(.) | select=forward", data)
    whole = regspec.fit("y ~ s(.) | select=forward(size(18))", data).path
    assert len(early.path) < len(whole)
    assert early.terms == whole.terms[whole.BIC.idxmin()] == ["s(x0)", "x1"]


RESPONSES = [
    "y ~ {}",
    "event ~ {}",
    "grade ~ {} | family=ordinal",
    "grade ~ {} | family=multinomial",
    "Surv(time, event) ~ {}",
]


@pytest.mark.parametrize("spec", RESPONSES)
def test_counts_are_repeated_rows(spec):
    data = rows(5, 200)
    spec = spec.format("s(a) + s(b, k=5)")
    counted = regspec.fit(f"{spec} | weights=counts(copies)", data)
    repeated = regspec.fit(spec, data.loc[data.index.repeat(data.copies)])
    np.testing.assert_allclose(counted.predict(data), repeated.predict(data), rtol=1e-4, atol=1e-5)
    pd.testing.assert_frame_equal(counted.table(), repeated.table(), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("spec", RESPONSES)
def test_the_units_of_a_column_do_not_matter(spec):
    data = rows(6, 200)
    other = data.assign(a=1e7 - 1e3 * data.a)
    spec = spec.format("s(a) + b")
    expected = regspec.fit(spec, data).predict(data)
    np.testing.assert_allclose(regspec.fit(spec, other).predict(other), expected, rtol=1e-4, atol=1e-5)


def test_a_very_skewed_column_still_bends():
    rng = np.random.default_rng(7)
    truth = rng.standard_normal(300)
    data = {"x": np.exp(4 * truth), "y": truth + 0.3 * rng.standard_normal(300)}
    assert np.mean((regspec.fit("y ~ s(x)", data).fitted - truth) ** 2) < 0.03


@pytest.mark.parametrize("lambda_", [0.02, 0.15])
def test_a_lasso_is_optimal_beside_a_curve(lambda_):
    data = rows(8, 200)
    fit = regspec.fit(f"y ~ s(a) + b + c | penalty=lasso(lambda={lambda_})", data)
    assert "s(a)" in fit.terms
    x = data[["a", "b", "c"]]
    gradient = (x - x.mean()).T @ fit.residuals / len(x) / x.std(ddof=0)
    signs = np.sign(fit.coef[x.columns])
    assert signs.any()
    np.testing.assert_allclose(gradient[signs != 0], lambda_ * signs[signs != 0], rtol=1e-4)
    assert (gradient[signs == 0].abs() < lambda_).all()
