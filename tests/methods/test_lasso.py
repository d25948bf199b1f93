"""The lasso and elastic net, checked against their optimality conditions in plain numpy."""

import contextvars
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special

from regspec.errors import DataError
from regspec.methods.penalised import Penalised
from regspec.runtime import jobs
from regspec.solvers.descent import driver
from regspec.tuning.counterparts import resampled
from tests import responses
from tests.designs import design_of
from tests.methods.brute_force import fitted

FAMILIES = ["gaussian", "binomial", "poisson"]
MEANS = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}


@pytest.fixture(autouse=True)
def _job():
    with jobs.job():
        yield


def response(signal, family, random):
    eta = (signal - signal.mean()) / signal.std()
    if family == "gaussian":
        return 3 + eta + 0.5 * random.standard_normal(len(eta))
    if family == "binomial":
        return 1.0 * (random.random(len(eta)) < MEANS[family](1.5 * eta))
    return 1.0 * random.poisson(np.exp(0.5 + 0.5 * eta))


def sample(n, p, family="gaussian", seed=0, shared=0.7):
    random = np.random.default_rng(seed)
    x = random.standard_normal((n, p)) + shared * random.standard_normal((n, 1))
    y = response(x[:, :4] @ [2, -2, 1, -0.5], family, random)
    return x * 10 ** random.uniform(-2, 2, p) + random.standard_normal(p), y


def sparse_sample(n, levels, family, seed=0):
    random = np.random.default_rng(seed)
    level, numbers = random.integers(levels, size=n), random.standard_normal((n, 2))
    dummies = sparse.csc_array((np.ones(n), (np.arange(n), level)), shape=(n, levels))[:, 1:]
    y = response(random.standard_normal(levels)[level] + numbers[:, 0], family, random)
    return sparse.hstack([sparse.csc_array(numbers + np.array([50, 0])), dummies], format="csc"), y


def original(design, coefficients):
    models = design.model.in_original_units(coefficients)
    return models.intercepts, models.dense(design.p)


def violation(x, y, design, coefficients, lambdas, alpha, standardize=True):
    """The largest violation of the conditions for the objective `mean`, as a share of λ."""
    share, layout = design.weights / design.weights.sum(), design.layout
    spread = np.sqrt(share @ (x - layout.intercept * (share @ x)) ** 2)
    usable = spread > 1e-12 * np.abs(x).max(axis=0)
    scale = np.where(usable & standardize, spread, 1)
    intercepts, slopes = original(design, coefficients)
    assert not slopes[:, ~usable].any()
    residuals = share * (y - MEANS[design.family.name](intercepts[:, None] + slopes @ x.T + design.offset))
    strength, beta = np.outer(lambdas, ~layout.kept_columns), slopes * scale
    pull = residuals @ (x - layout.intercept * (share @ x)) / scale - strength * (1 - alpha) * beta
    gaps = np.where(
        beta != 0, np.abs(pull - strength * alpha * np.sign(beta)), np.abs(pull) - strength * alpha
    )
    worst = np.maximum(gaps[:, usable].max(axis=1), layout.intercept * np.abs(residuals.sum(axis=1)))
    return (worst / lambdas).max()


def assert_optimal(x, y, design, alpha, **options):
    method = Penalised((alpha,), **options)
    path = method.path(design)
    lambdas, at = path.labels["lambda"], len(path) // 2
    assert violation(x, y, design, path.coefficients, lambdas, alpha, method.standardize) <= 1e-4
    chosen = method.solution(design, path, at).coefficients
    assert violation(x, y, design, chosen, lambdas[[at]], alpha, method.standardize) <= 1e-8
    np.testing.assert_allclose(path.deviance, design.deviances(path.coefficients), rtol=1e-7)
    return path


def folds(design, count=4):
    return design.splits([np.arange(fold, len(design.y), count) for fold in range(count)])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1.0, 0.5, 0.02])
@pytest.mark.parametrize("shape", [(150, 8), (60, 55), (30, 100), (60, 4000), (900, 300)])
def test_the_whole_path_is_optimal(family, alpha, shape):
    x, y = sample(*shape, family)
    path = assert_optimal(x, y, design_of(x, y, family), alpha)
    assert path.size[0] == 0 < path.size[1]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(200, 10), (80, 3000)])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_an_offset_and_kept_terms(family, shape, intercept):
    x, y = sample(*shape, family)
    random = np.random.default_rng(1)
    extras = {"relative": random.uniform(0.2, 5, len(y)), "offset": random.normal(0, 0.3, len(y))}
    design = design_of(x, y, family, kept=[1, 5], intercept=intercept, **extras)
    assert assert_optimal(x, y, design, 0.7).size[0] == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_unstandardised_columns(family):
    x, y = sample(120, 9, family)
    assert_optimal(x, y, design_of(x, y, family), 0.6, standardize=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_copy_gives_way_under_the_lasso_and_shares_under_the_elastic_net(family):
    x, y = sample(100, 6, family)
    x = np.column_stack([x, x[:, 0], np.full(100, 0.1)])
    design = design_of(x, y, family)
    assert not assert_optimal(x, y, design, 1.0).coefficients.dense(8)[:, 6:].any()
    slopes = assert_optimal(x, y, design, 0.5).coefficients.dense(8)
    np.testing.assert_allclose(slopes[:, 0], slopes[:, 6], atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(25, 60), (50, 5000)])
def test_one_small_lambda_on_wide_data(family, shape):
    x, y = sample(*shape, family)
    assert assert_optimal(x, y, design_of(x, y, family), 1.0, lambdas=(1e-4,)).size[0] < len(y)


def test_nearly_collinear_columns():
    random = np.random.default_rng(0)
    bands = np.exp(-(((np.linspace(0, 1, 400) - random.random((12, 1))) / 0.15) ** 2))
    x = random.standard_normal((60, 12)) @ bands + 1e-4 * random.standard_normal((60, 400))
    y = response(x[:, 50] - x[:, 300], "gaussian", random)
    assert_optimal(x, y, design_of(x, y), 1.0, lambdas=tuple(np.geomspace(1, 1e-5, 40)))


def test_orthonormal_columns_are_soft_thresholded():
    x = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    design = design_of(x, 7 + x @ [3, -2])
    path = Penalised((1.0,), (0, 2.5, np.inf, 1)).path(design)
    assert list(path.labels["lambda"]) == [np.inf, 2.5, 1, 0]
    np.testing.assert_allclose(path.coefficients.dense(2), [[0, 0], [0.5, 0], [2, -1], [3, -2]], atol=1e-9)
    np.testing.assert_allclose(path.coefficients.intercepts, 7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1.0, 0.3])
@pytest.mark.parametrize("size", [(600, 12), (2500, 400)])
def test_sparse_equals_dense(family, alpha, size):
    x, y = sparse_sample(*size, family)
    design, twin = design_of(x, y, family), design_of(x.toarray(), y, family)
    path = assert_optimal(x.toarray(), y, design, alpha, lambdas=tuple(np.geomspace(0.3, 0.002, 12)))
    method = Penalised((alpha,), tuple(path.labels["lambda"]))
    solutions = (original(d, method.solution(d, method.path(d), 8).coefficients) for d in (design, twin))
    for got, expected in zip(*solutions, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(120, 8), (40, 90)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"form": "sum"},
        {"form": "glmnet"},
        {"grouped": True},
        {"relax": True},
        {"bound": 0.4, "lambdas": None},
    ],
)
def test_resampling_equals_refitting(family, shape, options):
    x, y = sample(*shape, family)
    relative = np.random.default_rng(2).uniform(0.5, 2, len(y))
    x[np.arange(len(y)) % 4 != 1, 6] = 0  # constant in one training set
    widths = [2] * (shape[1] // 2)
    design = design_of(x, y, family, relative=relative, widths=widths)
    lambdas = (0.5, 0.3) if options.get("relax") else (np.inf, 5.0, 0.3, 0.1, 0.03)
    method = replace(Penalised((1.0, 0.8), lambdas), **options)
    splits = folds(design)
    results = resampled(
        method, design, method.path(design), splits, lambda _, models: original(design, models)
    )
    for split, got in zip(splits, results, strict=True):
        rows = np.delete(np.arange(len(y)), split.held_rows)
        alone = design_of(x[rows], y[rows], family, relative=relative[rows], widths=widths)
        intercepts, slopes = original(alone, method.path(alone).coefficients)
        np.testing.assert_allclose(
            got[0][:, None] + got[1] @ x.T, intercepts[:, None] + slopes @ x.T, atol=1e-6
        )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["wide", "sparse"])
def test_each_fold_of_a_large_design_is_optimal(family, kind):
    x, y = sample(80, 3000, family) if kind == "wide" else sparse_sample(2000, 300, family)
    design, method = design_of(x, y, family), Penalised((1.0,))
    path, splits = method.path(design), folds(design, 3)
    for split, models in zip(splits, resampled(method, design, path, splits, lambda _, m: m), strict=True):
        rows = np.delete(np.arange(len(y)), split.held_rows)
        columns = x[rows] if kind == "wide" else x[rows].toarray()
        assert violation(columns, y[rows], split.training(), models, path.labels["lambda"], 1.0) <= 1e-4


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1.0, 0.5, 0.0])
def test_a_bound_is_met_at_its_lambda(family, alpha):
    x, y = sample(100, 6, family)
    design, method = design_of(x, y, family), Penalised((alpha,), bound=0.1)
    path = method.path(design)
    beta = method.solution(design, path, 0).coefficients.dense(6)[0]
    assert alpha * np.abs(beta).sum() + (1 - alpha) * beta @ beta == pytest.approx(0.1, rel=1e-8)
    again = Penalised((alpha,), tuple(path.labels["lambda"]), form="sum").path(design)
    np.testing.assert_allclose(again.coefficients.dense(6)[0], beta, atol=1e-8)
    assert Penalised((alpha,), bound=1e4).path(design).labels["lambda"][0] == 0
    assert Penalised((alpha,), bound=0.0).path(design).size[0] == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_relaxed_fits_have_the_same_columns_and_no_gradient_on_them(family):
    x, y = sample(200, 10, family)
    design = design_of(x, y, family, kept=[7])
    plain, relaxed = (Penalised((1.0,), relax=relax).path(design).coefficients for relax in (False, True))
    active = plain.dense(10) != 0
    np.testing.assert_array_equal(relaxed.dense(10) != 0, active)
    gradients = (y - MEANS[family](design.link(relaxed))) @ design.x / len(y)
    assert np.abs(gradients[active]).max() < 1e-9


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(80, 6), (20, 70)])
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(family, shape):
    x, y = sample(*shape, family)
    design = design_of(x, y, family, kept=[4])
    path = Penalised((0.05,), (0.4,), with_df=True).path(design)
    active = np.flatnonzero(path.coefficients.dense(design.p)[0])
    weights = design.family.variance(MEANS[family](design.link(path.coefficients)[0]))
    z = np.column_stack([np.ones(len(y)), design.x[:, active]]) * np.sqrt(weights)[:, None]
    ridge = np.diag([0, *(len(y) * 0.4 * 0.95 * (active != 4))])
    assert path.df[0] == pytest.approx(np.trace(z @ np.linalg.solve(z.T @ z + ridge, z.T)) - 1)


def test_an_automatic_grid_is_extended_only_past_an_edge_that_still_matters():
    x, _ = sample(60, 5)
    y = x @ (1 / x.std(axis=0)) + 1e-6 * np.random.default_rng(3).standard_normal(60)
    design, method = design_of(x, y), Penalised((1.0,))
    path = method.path(design)
    assert method.extended(design, path, 0) is None
    assert method.extended(design, path, 50) is None
    longer = method.extended(design, path, len(path) - 1)
    ratios = longer.labels["lambda"][1:] / longer.labels["lambda"][:-1]
    assert len(longer) > len(path) == 100
    np.testing.assert_allclose(ratios, 1e-4 ** (1 / 99))
    assert violation(x, y, design, longer.coefficients, longer.labels["lambda"], 1.0) <= 1e-4
    written = Penalised((1.0,), (1.0, 0.5))
    assert written.extended(design, written.path(design), 1) is None


@pytest.mark.parametrize("shape", [(100, 30), (60, 4000)])
def test_a_path_ends_at_its_largest_size(shape):
    design = design_of(*sample(*shape))
    whole, short = (Penalised((1.0,), max_size=most).path(design) for most in (None, 7))
    np.testing.assert_array_equal(short.size, whole.size[: np.argmax(whole.size > 7)])
    with pytest.raises(DataError, match="at most 7 columns"):
        Penalised((1.0,), (1e-3,), max_size=7).path(design)


def test_a_response_that_no_column_explains_has_one_candidate():
    x, _ = sample(20, 4)
    path = Penalised((1.0,)).path(design_of(x, np.full(20, 2.5)))
    assert (len(path), path.size[0], path.coefficients.intercepts[0]) == (1, 0, pytest.approx(2.5))


def test_kept_terms_that_separate_are_an_error():
    x, _ = sample(40, 4)
    with pytest.raises(DataError, match="separation"):
        Penalised((1.0,)).path(design_of(x, x[:, 0] > np.median(x[:, 0]), "binomial", kept=[0]))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(10))
def test_a_fold_without_a_columns_huge_outlier_is_a_refit(family, seed):
    """The column was centred with the outlier, so what is left of it is nearly constant."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 1))
    y, method = response(x[:, 0], family, random), Penalised((1.0,), tuple(np.geomspace(0.1, 1e-7, 100)))
    design = design_of(np.vstack([x, [1e7]]), np.append(y, 1), family)
    design = replace(design, source=(design.x - design.x.mean()) / design.x.std())
    (split,), alone = design.splits([np.array([30])]), design_of(x, y, family)
    (models,) = resampled(method, design, method.path(design), [split], lambda _, models: models)
    expected = alone.link(method.path(alone).coefficients)
    np.testing.assert_allclose(split.training().link(models), expected, atol=1e-3)


def test_nearly_equal_kept_columns_that_separate_a_training_set_reach_their_limit():
    x, _ = sample(40, 6)
    y = x[:, 1] > 0
    x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    y[:4] = ~y[:4]
    design, method = design_of(x, y, "binomial", kept=[0, 1]), Penalised((1.0,))
    splits = design.splits([np.arange(4)])
    (models,) = resampled(method, design, method.path(design), splits, lambda _, models: models)
    assert splits[0].training().deviances(models).max() < 1e-3


@pytest.mark.parametrize("kind", ["binomial", "poisson", "multinomial", "ordinal", "cox"])
@pytest.mark.parametrize("widths", [[1] * 6, [1, 1, 2, 2]])
def test_a_path_starts_at_the_plain_fit_of_nearly_equal_kept_columns(kind, widths):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 6))
    y, follow_up = responses.drawn(kind, x[:, 1], random)
    options = {"kept": [0, 1], "follow_up": follow_up, "widths": widths}
    same_span = design_of(x, y, responses.KINDS[kind][0], **options)
    near = np.c_[x[:, 0], x[:, 0] + 1e-5 * x[:, 1], x[:, 2:]] + 3
    path = Penalised((1.0,)).path(design_of(near, y, responses.KINDS[kind][0], **options))
    assert path.deviance[0] == pytest.approx(fitted(same_span, same_span.layout.kept)[1], rel=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_a_kept_column_among_nearly_dependent_ones_takes_few_steps(family, alpha, monkeypatch):
    """The kernel returns to Python after every 20 steps at one λ, so its calls count the slow ones."""
    random, calls, descend = np.random.default_rng(0), [], driver.follow_path
    bands = np.exp(-(((np.linspace(0, 1, 60) - random.random((12, 1))) / 0.3) ** 2))
    x = random.random((150, 12)) @ bands + 2e-5 * random.standard_normal((150, 60))
    y = response(x[:, 10] - x[:, 40], family, random)
    design = design_of(x, y, family, kept=[0], relative=random.lognormal(0, 1.5, 150))
    monkeypatch.setattr(driver, "follow_path", lambda *given: calls.append(1) or descend(*given))
    lambdas = np.geomspace(1e-2, 1e-8, 60)
    path = Penalised((alpha,), tuple(lambdas)).path(design)
    # Further down, coefficients are so large that rounding is the bound.
    assert violation(x, y, design, path.coefficients.take(range(28)), lambdas[:28], alpha) <= 1e-4
    assert len(calls) < 20


def test_large_counts_with_no_intercept():
    x, y = sample(60, 30, "poisson")
    x = 1.0 * (x > np.median(x, axis=0))
    assert_optimal(x, 1e5 * y, design_of(x, 1e5 * y, "poisson", intercept=False), 1.0, lambdas=(2e4, 1e3))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_does_not_depend_on_the_number_of_threads(family):
    design, method = design_of(*sample(60, 2000, family), family), Penalised((1.0, 0.05))

    def fitted(threads):
        with jobs.job(threads):
            path = method.path(design)
            return resampled(method, design, path, folds(design, 3), lambda _, models: models.dense(2000))

    np.testing.assert_array_equal(*(contextvars.Context().run(fitted, threads) for threads in (1, 3)))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("shape", [(30, 3), (60, 400), (3000, 30)])
@pytest.mark.parametrize("seed", range(8))
def test_a_kept_level_with_no_events_in_a_training_set_spoils_no_other_coefficient(family, shape, seed):
    random = np.random.default_rng(seed)
    x, rare = random.standard_normal(shape), np.arange(shape[0]) < 5
    y = np.where(rare, np.arange(shape[0]) == 0, random.logistic(x[:, 0]) > 0).astype(float)
    x = np.column_stack([rare, x])
    design, method = design_of(x, y, family, kept=[0]), Penalised((1.0,))
    path = method.path(design)
    (found,) = resampled(method, design, path, design.splits([np.array([0, 9])]), lambda _, models: models)
    x, y, lambdas = np.delete(x, [0, 9], 0), np.delete(y, [0, 9]), path.labels["lambda"][:, None]
    intercepts, slopes = original(design, found)
    pull = (y - MEANS[family](intercepts[:, None] + slopes @ x.T)) @ ((x - x.mean(0)) / x.std(0)) / len(y)
    threshold = lambdas * (np.arange(design.p) > 0)
    excess = np.where(slopes == 0, np.abs(pull) - threshold, np.abs(pull - threshold * np.sign(slopes)))
    assert (excess / lambdas).max() <= 1e-4
