"""Criteria, degrees of freedom and optimality under the estimators, each against its definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import regspec
from regspec.solvers.blocks.satterthwaite import Satterthwaite
from tests.design.test_imputation import GAPPY
from tests.design.test_multiple import completed


def grouped(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    group = np.arange(rows) % 15
    signal = x[:, :12] @ rng.normal(size=min(columns, 12)) / 3 + rng.normal(size=15)[group]
    frame = pd.DataFrame(x).add_prefix("x").assign(group=group, y=signal + rng.normal(size=rows))
    return frame, (x - x.mean(axis=0)) / x.std(axis=0)


def relative_covariance(fit, frame):
    between, within = fit.random["sd"] ** 2
    group = frame["group"].to_numpy()
    return np.eye(len(frame)) + between / within * (group[:, None] == group)


def test_hubers_criteria_divide_the_deviance_by_ronchettis_factor():
    frame, _ = grouped(90, 3)
    frame["y"] += np.random.default_rng(1).standard_t(2, 90)
    full = regspec.fit("y ~ . | family=huber(k=1.345)", frame)
    scale = full._record.estimates["scale"]
    clipped_square = stats.norm.expect(lambda z: min(z * z, 1.345**2))
    divisor = scale**2 * clipped_square / (full.residuals.abs() <= 1.345 * scale).mean()
    path = regspec.fit("y ~ . | family=huber(k=1.345) | select=forward(AIC)", frame).path
    assert_allclose(np.diff(path["score"]), np.diff(path["deviance"] / divisor + 2 * path["size"]), 1e-6)


def test_an_f_test_has_the_mean_of_its_t_tests_squares():
    # Two variances of 1 are estimated with 4 and 10 degrees of freedom, so their own variances are 2 / df.
    own_df = np.array([4.0, 10.0])
    slopes = np.array([np.diag([1.0, 0.0]), np.diag([0.0, 2.0])])
    degrees_of_freedom = Satterthwaite(np.diag([1.0, 2.0]), slopes, np.diag(own_df))
    assert_allclose([degrees_of_freedom(contrast[None]) for contrast in np.eye(2)], own_df)
    assert stats.f.mean(2, degrees_of_freedom(np.eye(2))) == pytest.approx(stats.t.var(own_df).mean())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("contrasts", [1, 2])
def test_a_covariance_that_no_variance_moves_has_infinite_degrees_of_freedom(contrasts):
    degrees_of_freedom = Satterthwaite(np.eye(2), np.zeros((1, 2, 2)), np.eye(1))
    assert degrees_of_freedom(np.eye(2)[:contrasts]) == np.inf


def test_a_mixed_ridge_has_the_degrees_of_freedom_of_its_hat_matrix():
    frame, x = grouped(90, 6)
    fit = regspec.fit("y ~ . + (1 | group) | penalty=ridge(lambda=0.5)", frame)
    x = np.column_stack([np.ones(90), x])
    information = x.T @ np.linalg.solve(relative_covariance(fit, frame), x) / 90
    hat = np.linalg.solve(information + np.diag([0] + [0.5] * 6), information)
    assert fit.chosen["df"] == pytest.approx(hat.trace() - 1, rel=1e-5)


@pytest.mark.parametrize("rows", [90, 300])
def test_a_mixed_lasso_is_optimal_for_the_columns_that_screening_left_out(rows):
    frame, x = grouped(rows, 150)
    fit = regspec.fit("y ~ . + (1 | group) | penalty=lasso(lambda=0.1)", frame)
    slopes = fit.coef.to_numpy()[1:]
    residuals = frame["y"] - fit.coef.iloc[0] - frame.filter(like="x") @ slopes
    gradient = np.linalg.solve(relative_covariance(fit, frame), residuals) @ x / rows / 0.1
    assert_allclose(gradient[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-5)
    assert np.abs(gradient).max() < 1 + 1e-5


def test_a_term_that_one_cluster_has_alone_keeps_the_error_that_the_model_gives_it():
    frame, _ = grouped(300, 1)
    frame = frame.assign(y=1 * (frame["y"] > 0), alone=frame["x0"] ** 2 * (frame["group"] == 3))
    spec = "y ~ x0 + alone + (1 | group) | family=binomial"
    modelled = regspec.fit(f"{spec} | se=classical", frame).table()["se"]
    clustered = regspec.fit(f"{spec} | cluster=group", frame).table()["se"]
    assert clustered["alone"] >= 0.95 * modelled["alone"]


def test_a_known_dispersion_is_a_unit_for_the_counts_of_a_smooth():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"t": rng.uniform(-2, 2, 150), "x": rng.normal(size=150)})
    frame["y"] = rng.poisson(np.exp(1 + np.sin(2 * frame["t"])))
    plain = regspec.fit("y ~ s(t) + x | family=poisson(dispersion=1) | select=forward(AIC)", frame)
    tripled = frame.assign(y=3 * frame["y"])
    scaled = regspec.fit("y ~ s(t) + x | family=poisson(dispersion=3) | select=forward(AIC)", tripled)
    assert_allclose(scaled.fitted, 3 * plain.fitted, 1e-4)
    assert_allclose(np.diff(scaled.path["score"]), np.diff(plain.path["score"]), atol=1e-3)


def test_a_pooled_test_of_a_factor_has_the_degrees_of_freedom_of_li_raghunathan_and_rubin():
    spec = "y ~ a + b + g | missing=multiple(7)"
    spare = 120 - 5
    estimates = []
    covariances = []
    for x in completed(spec, GAPPY):
        x = np.column_stack([np.ones(120), x])
        beta, (squares,), *_ = np.linalg.lstsq(x, GAPPY["y"])
        estimates.append(beta[3:])
        covariances.append(np.linalg.inv(x.T @ x)[3:, 3:] * squares / spare)
    between = (1 + 1 / 7) * np.cov(np.transpose(estimates))
    increase = np.linalg.solve(np.mean(covariances, axis=0), between).trace() / 2
    t = 2 * (7 - 1)
    large_sample = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
    observed = (spare + 1) / (spare + 3) * spare / (1 + increase)
    test = regspec.fit(spec, GAPPY).tests().loc["g"]
    expected = stats.f.logsf(test["statistic"], 2, 1 / (1 / large_sample + 1 / observed))
    assert np.log(test["p"]) == pytest.approx(expected, rel=1e-6)


def test_a_pooled_scale_is_the_mean_of_the_imputations_scales():
    spec = "y ~ a + b + g | family=huber | missing=multiple(4)"
    scales = []
    for x in completed(spec, GAPPY):
        frame = pd.DataFrame(x).add_prefix("x").assign(y=GAPPY["y"].to_numpy())
        scales.append(regspec.fit("y ~ . | family=huber", frame)._record.estimates["scale"])
    assert regspec.fit(spec, GAPPY)._record.estimates["scale"] == pytest.approx(np.mean(scales))
