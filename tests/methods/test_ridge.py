import gc
import weakref
from contextvars import Context
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import regspec
from regspec.errors import ConvergenceError
from regspec.families.follow_up import FollowUp
from regspec.families.parameters import information
from regspec.methods.penalised import Penalised
from regspec.problem.penalty import Penalty
from regspec.problem.preprocessing import Preprocessing
from regspec.runtime import jobs
from regspec.solvers.descent import driver
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.likelihood.dispersion import full_dispersion
from regspec.solvers.ridge.grid import ridge_grid
from regspec.solvers.ridge.hat_matrix import ridge_covariance, ridge_df
from regspec.solvers.ridge.reduced import reduced
from regspec.solvers.ridge.solver import RidgeSolver, has_shortcut
from regspec.tuning.counterparts import resampled
from tests import responses
from tests.designs import design_of
from tests.methods.any_family import PAIRS, awkward
from tests.methods.awkward import FAMILIES, folds_of, response

MEAN = Penalty("mean", 0.0, True)


@pytest.fixture(autouse=True)
def job():
    with jobs.job():
        yield


def ridge_path(design, penalty, lambdas, tolerance):
    solver = (RidgeSolver if has_shortcut(design, penalty) else PathSolver)(design, penalty)
    # As the method does, this leaves room for the intercept's error and for single precision.
    segment = solver.solve(lambdas, Stopping(0.85 * tolerance))
    return segment.coefficients, segment.deviances


def ridge_resampled(design, penalty, lambdas, splits, score):
    method = Penalised((0.0,), tuple(lambdas), form=penalty.form, standardize=penalty.standardize)
    return resampled(method, design, method.path(design), splits, score)


def penalty_for(kind):
    return Penalty("sum" if kind == "weighted" else "mean", 0.0, not kind.endswith("scales"))


def dense(design):
    return design.dense(np.arange(design.p))


def violations(design, penalty, lambdas, coefficients):
    """The largest entry of the gradient over λ, for standardised columns."""
    x, weights, family = dense(design), penalty.weights(design), design.family
    if design.layout.intercept:
        x -= design.weights @ x / design.weight  # a sparse design's columns do not arrive centred
    slopes = coefficients.dense(design.p).reshape(len(lambdas), family.predictors, -1)
    residuals = np.array([design.loss.derivatives(eta).residual for eta in design.link(coefficients)])
    residuals = residuals.reshape(len(lambdas), family.predictors, -1, len(x)) / design.weight
    gradient = residuals.sum(axis=2) @ x - lambdas[:, None, None] * weights.ridge * slopes
    gradient = gradient[..., weights.usable] / design.spread[:-1][weights.usable]
    on_intercepts = np.abs(residuals.sum(axis=3)).max(axis=(1, 2)) * design.layout.intercept
    return np.maximum(np.abs(gradient).max(axis=(1, 2)), on_intercepts) / lambdas


def information_of(design, x, coefficients, expected=False):
    at = design.loss.derivatives(design.link(coefficients)[0], expected)
    return information(design.loss, at, x.T, design.intercepts, design.family.predictors)


def hat_trace(design, penalty, lambda_, coefficients):
    """Over every predictor's own parameters, and so without the solver's contrasts."""
    weights, predictors = penalty.weights(design), design.family.predictors
    hessian = information_of(design, dense(design)[:, weights.usable], coefficients) / design.weight
    ridge = np.append(np.zeros(design.intercepts), np.tile(weights.ridge[weights.usable], predictors))
    penalised = hessian + np.diag(lambda_ * ridge)
    unit = np.outer(*[penalised.diagonal() ** -0.5] * 2)
    trace = np.trace(np.linalg.pinv(penalised * unit, 1e-13, hermitian=True) @ (hessian * unit))
    return trace / max(predictors - 1, 1) - design.intercepts / predictors


@pytest.mark.parametrize(("kind", "family"), PAIRS)
def test_paths_are_optimal_and_report_their_deviance_and_df(kind, family):
    design, penalty = awkward(kind, family), penalty_for(kind)
    lambdas = np.geomspace(1e3, 1e-4, 60)
    coefficients, deviances = ridge_path(design, penalty, lambdas, 1e-4)
    assert violations(design, penalty, lambdas, coefficients).max() <= 1e-4
    assert deviances == pytest.approx(design.deviances(coefficients), rel=1e-6, abs=1e-8)
    df = ridge_df(design, penalty, lambdas, coefficients)
    for index in (0, 17, 40, 59):
        expected = hat_trace(design, penalty, lambdas[index], coefficients.take([index]))
        assert df[index] == pytest.approx(expected, rel=1e-4, abs=1e-6)
    for lambda_ in (30.0, 1e-3):
        chosen, _ = ridge_path(design, penalty, np.array([lambda_]), 1e-8)
        assert violations(design, penalty, np.array([lambda_]), chosen)[0] <= 1e-8


@pytest.mark.parametrize(("kind", "family"), PAIRS)
def test_resamples_equal_refits(kind, family):
    design, penalty = awkward(kind, family), penalty_for(kind)
    lambdas, folds = np.geomspace(100, 1e-2, 30), folds_of(design)
    splits = design.splits(folds)
    found = ridge_resampled(design, penalty, lambdas, splits, lambda split, fits: split.held().link(fits))
    for held, links in zip(folds, found, strict=True):
        training = design.take(np.delete(np.arange(len(design.y)), held))
        refits, _ = ridge_path(training, penalty, lambdas[[0, 11, 29]], 1e-8)
        expected = design.take(held).link(refits)
        if not design.family.has_intercept:
            links, expected = links - links[:, :1], expected - expected[:, :1]
        assert links[[0, 11, 29]] == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("kind", "family"), PAIRS)
def test_the_grid_spans_the_degrees_of_freedom_and_is_solved(kind, family):
    design, penalty = awkward(kind, family), penalty_for(kind)
    lambdas = ridge_grid(design, penalty)
    coefficients, deviances = ridge_path(design, penalty, lambdas, 1e-4)
    df = ridge_df(design, penalty, lambdas, coefficients)
    x = dense(design)
    x = x - x[0] * design.layout.intercept
    rank = np.linalg.matrix_rank(x, rtol=1e-9)
    kept = np.linalg.matrix_rank(x[:, design.layout.kept_columns]) if design.layout.kept.any() else 0
    assert len(lambdas) == 100
    assert df[0] == pytest.approx(kept, abs=0.02)
    # A GLM that nears a perfect fit loses its curvature, and with it degrees of freedom.
    if family == "gaussian" or design.n > 3 * design.p:
        assert df[-1] > (0.97 if family == "gaussian" else 0.8) * rank
    assert (np.diff(deviances) <= 1e-6 * deviances[0]).all()


@pytest.mark.parametrize("rows", [560, 2000], ids=["too slow for Lanczos", "by Lanczos"])
def test_a_training_set_with_hundreds_of_columns(rows):
    rng = np.random.default_rng(6)
    design, lambdas = (
        design_of(rng.normal(size=(rows, 420)), rng.normal(size=rows)),
        np.geomspace(10, 1e-3, 8),
    )
    (split,) = design.splits(folds_of(design)[:1])
    (fits,) = ridge_resampled(design, MEAN, lambdas, [split], lambda _, fits: fits)
    assert violations(split.training(), MEAN, lambdas, fits).max() <= 1e-6


@pytest.mark.parametrize("shape", [(50, 6), (12, 40)])
def test_the_closed_form(shape):
    rng = np.random.default_rng(1)
    x, y = rng.normal(3, 2, shape), rng.normal(size=shape[0])
    design, lambdas = design_of(x, y), np.geomspace(50, 0.01, 9)
    coefficients, _ = ridge_path(design, Penalty("sum", 0.0, False), lambdas, 1e-4)
    centred = x - x.mean(axis=0)
    expected = [np.linalg.solve(centred.T @ centred + at * np.eye(shape[1]), centred.T @ y) for at in lambdas]
    assert design.model.in_original_units(coefficients).dense(shape[1]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("shape", [(50, 6), (12, 40)])
def test_the_grid_ignores_the_order_and_units_of_columns(shape):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=shape), rng.normal(size=shape[0])
    other = (x * 10 ** rng.uniform(-6, 6, shape[1]))[:, ::-1]
    assert ridge_grid(design_of(other, 1e6 * y), MEAN) == pytest.approx(ridge_grid(design_of(x, y), MEAN))


def test_duplicates_share_and_constants_and_aliased_kept_columns_get_nothing():
    for family in FAMILIES:
        design = awkward("degenerate", family)
        slopes = ridge_path(design, MEAN, np.array([0.1]), 1e-8)[0].dense(design.p)[0]
        assert slopes[0] != 0
        assert slopes[1] == slopes[2] == 0
        assert slopes[3] == pytest.approx(slopes[4])


def test_a_wide_design_that_is_nearly_of_low_rank_keeps_its_digits():
    rng = np.random.default_rng(7)
    x = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 60)) + 1e-8 * rng.normal(size=(20, 60))
    design, lambdas = design_of(x, rng.normal(size=20)), np.array([1e-3])
    assert violations(design, MEAN, lambdas, ridge_path(design, MEAN, lambdas, 1e-8)[0])[0] <= 1e-8


def test_a_column_that_kept_ones_span_gets_nothing():
    rng = np.random.default_rng(8)
    x = rng.normal(size=(40, 4)) * [1e7, 1, 1, 1]
    x[:, 1] = 3 * x[:, 0]
    design = design_of(x, rng.normal(size=40), kept=[0])
    slopes = ridge_path(design, Penalty("mean", 0.0, False), np.geomspace(1, 1e-6, 9), 1e-4)[0].dense(4)
    assert (slopes[:, 1] == 0).all()
    assert slopes[-1, [0, 2, 3]] == pytest.approx(
        np.linalg.lstsq(design.x[:, [0, 2, 3]], design.y)[0], rel=1e-4
    )


def test_orthonormal_columns_shrink_the_variance():
    rng = np.random.default_rng(3)
    x = np.linalg.qr(np.column_stack([np.ones(30), rng.normal(size=(30, 4))]))[0][:, 1:] * np.sqrt(30)
    y = rng.normal(size=30)
    design = design_of(x, y)
    coefficients, _ = ridge_path(design, MEAN, np.array([2.0]), 1e-8)
    variance = np.linalg.lstsq(x, y - y.mean())[1][0] / 25
    expected = np.diag([1, 1 / 9, 1 / 9, 1 / 9, 1 / 9]) * variance / 30
    assert ridge_covariance(design, MEAN, 2.0, coefficients) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("family", "shape"), [("binomial", (80, 5)), ("gaussian", (10, 15))])
def test_the_sandwich(family, shape):
    rng = np.random.default_rng(4)
    x = rng.normal(size=shape)
    design = design_of(x, response(rng, x[:, 0], family), family)
    coefficients, deviances = ridge_path(design, MEAN, np.array([0.3]), 1e-8)
    a = np.column_stack([np.ones(shape[0]), design.x[:, coefficients.columns]])
    information = a.T * design.family.variance(design.family.mean(design.link(coefficients)[0])) @ a
    bread = np.linalg.inv(information + np.diag([0] + [0.3 * shape[0]] * shape[1]))
    residual_df = np.square(np.eye(shape[0]) - a @ bread @ a.T).sum()
    expected = bread @ information @ bread * (deviances[0] / residual_df if family == "gaussian" else 1)
    assert ridge_covariance(design, MEAN, 0.3, coefficients) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "cox", "tweedie"])
def test_the_sandwich_of_other_families(family):
    design = awkward("kept", family)
    model, _ = ridge_path(design, MEAN, np.array([0.3]), 1e-8)
    meat = information_of(design, design.x, model, expected=True)
    ridge = np.tile(MEAN.weights(design).ridge, design.family.predictors)
    bread = np.linalg.pinv(meat + np.diag(np.append(np.zeros(design.intercepts), 0.3 * 120 * ridge)), 1e-12)
    expected = bread @ meat @ bread * full_dispersion(design).phi
    assert ridge_covariance(design, MEAN, 0.3, model) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_thousands_of_overlapping_sparse_columns_go_to_the_path_kernel(family):
    rng = np.random.default_rng(5)
    x = sparse.csc_array(rng.random((2500, 1700)) * (rng.random((2500, 1700)) < 0.003))
    y, follow_up = responses.drawn(family, x @ rng.normal(size=1700), rng)
    design, lambdas = design_of(x, y, family, follow_up=follow_up), np.geomspace(10, 0.01, 12)
    assert not has_shortcut(design, MEAN)
    path = Penalised((0.0,), tuple(lambdas)).path(design)
    assert violations(design, MEAN, lambdas, path.coefficients).max() <= 1e-4


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_a_training_set_with_a_matrix_of_its_own_is_fitted_to_that(kind, family):
    class Capped(Preprocessing):
        def __init__(self, training):
            self.caps = training.x[:3].max(axis=0)

        def for_prediction(self, rows):
            return replace(rows, source=np.asfortranarray(np.minimum(plain.x, self.caps)))

    plain, lambdas = awkward(kind, family), np.geomspace(10, 0.1, 7)
    design = replace(plain, relearn=Capped)
    splits = design.splits(folds_of(design))
    found = ridge_resampled(design, MEAN, lambdas, splits, lambda _, fits: fits)
    for split, fits in zip(splits, found, strict=True):
        assert violations(split.training(), MEAN, lambdas, fits).max() <= 1e-4


def test_equal_penalties_share_one_compression():
    design = awkward("wide", "gaussian")
    assert reduced(design, MEAN) is reduced(design, Penalty("mean", 0.0, True))
    assert reduced(design, MEAN) is not reduced(design, Penalty("mean", 0.0, False))


def test_a_true_failure_is_a_convergence_error(monkeypatch):
    monkeypatch.setattr(driver, "follow_path", lambda *_: driver.STUCK)
    with pytest.raises(ConvergenceError, match="did not converge"):
        ridge_path(awkward("wide", "binomial"), MEAN, np.array([1e-9]), 1e-8)


@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_a_design_is_not_kept_alive(kind):
    design = awkward(kind, "binomial")
    ridge_path(design, MEAN, ridge_grid(design, MEAN), 1e-4)
    alive = weakref.ref(design)
    del design
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("shape", [(6000, 60), (60, 20_000)])
def test_threads_change_nothing(shape):
    rng = np.random.default_rng(9)
    x = rng.normal(size=shape)
    y = response(rng, x[:, 0], "binomial")

    def links(threads):
        with jobs.job(threads):
            design, lambdas = design_of(x, y, "binomial"), np.geomspace(10, 0.01, 20)
            splits = design.splits(folds_of(design))
            path = design.link(ridge_path(design, MEAN, lambdas, 1e-4)[0])
            return np.hstack(
                [path, *ridge_resampled(design, MEAN, lambdas, splits, lambda s, fits: s.held().link(fits))]
            )

    # A fresh context leaves the fixture's job, whose number of threads would otherwise stand.
    assert np.array_equal(Context().run(links, 1), Context().run(links, 3))


def test_interpolated_degrees_of_freedom_are_the_trace():
    rng = np.random.default_rng(10)
    x = rng.normal(size=(1500, 50)) + rng.normal(size=(1500, 1))
    design = design_of(x, response(rng, x[:, 0], "binomial"), "binomial")
    lambdas = ridge_grid(design, MEAN)
    coefficients, _ = ridge_path(design, MEAN, lambdas, 1e-4)
    expected = [hat_trace(design, MEAN, lambdas[at], coefficients.take([at])) for at in range(0, 100, 7)]
    assert ridge_df(design, MEAN, lambdas, coefficients)[::7] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", [0, 21, 39, 66, 67])
def test_smooth_columns_of_low_rank_converge_down_to_the_least_lambda(seed):
    """Coefficients of 1e5 cancel there, and their rounding errors hide the last gains in the loss."""
    rng = np.random.default_rng(seed)
    bands = np.exp(-(((np.linspace(0, 1, 8) - rng.uniform(size=(4, 1))) / 0.3) ** 2))
    x = rng.uniform(size=(30, 4)) @ bands + 2e-5 * rng.normal(size=(30, 8))
    y = rng.integers(0, 2, 30)
    fit = regspec.fit("y ~ . | penalty=ridge", pd.DataFrame(x).add_prefix("x").assign(y=y))
    lambdas, coef = fit.path["lambda"].to_numpy(), fit.path_coef.to_numpy()
    residuals = y - expit(coef[:, :1] + coef[:, 1:] @ x.T)
    gradient = residuals @ (x - x.mean(0)) / x.std(0) / 30 - lambdas[:, None] * coef[:, 1:] * x.std(0)
    assert lambdas[-1] < 1e-10
    assert (np.abs(gradient).max(axis=1) <= 1e-4 * lambdas + 1e-8).all()


def test_the_grid_of_a_cox_model_ends_before_columns_that_rank_every_event_overflow():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 79))
    follow_up = FollowUp.until(rng.exponential(size=80))
    design = design_of(x, np.ones(80), "cox", follow_up=follow_up)
    lambdas = ridge_grid(design, MEAN)
    assert violations(design, MEAN, lambdas, ridge_path(design, MEAN, lambdas, 1e-4)[0]).max() <= 1e-4


def test_a_held_out_row_that_overflows_takes_no_part():
    rng = np.random.default_rng(12)
    x = rng.normal(size=(30, 2))
    y = 1e8 * rng.gamma(5, np.exp(x[:, 0]))
    x[0, 0] = -5000
    design, lambdas = design_of(x, y, "gamma"), np.array([0.1, 0.01])
    (split,) = design.splits([np.array([0])])
    (fits,) = ridge_resampled(design, MEAN, lambdas, [split], lambda _, fits: fits)
    assert violations(split.training(), MEAN, lambdas, fits).max() <= 1e-4


@pytest.mark.parametrize("method", ["penalty=ridge", "reduce=pcr"])
def test_compressed_folds_of_several_classes_are_scored(method):
    rng = np.random.default_rng(13)
    classes = np.arange(45) % 3
    x = rng.normal(size=(45, 60)) + 2 * rng.normal(size=(3, 60))[classes]
    labels = np.array(["a", "b", "c"])[classes]
    labels[:6] = ["b", "c", "a", "c", "a", "b"]  # wrong, so that a few components do not separate the classes
    data = pd.DataFrame(x).add_prefix("x").assign(y=labels)
    fit = regspec.fit(f"y ~ . | family=multinomial | {method}", data)
    assert list(fit.predict(data, type="class"))[6:] == list(labels[6:])
