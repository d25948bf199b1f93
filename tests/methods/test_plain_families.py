"""Unpenalised fits of every family, against each likelihood as its definition gives it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import regspec
from regspec.errors import DataError
from regspec.estimators.fitted import Fitted
from regspec.families.follow_up import FollowUp
from regspec.inference.wald import infer
from regspec.problem.sampling import Sampling
from regspec.solvers.likelihood.unpenalised import existing, fit_columns
from regspec.solvers.linalg import r_factor
from tests.designs import design_of
from tests.responses import KINDS, deviance, drawn

# Their information does not depend on the response, or R uses the observed one.
OBSERVED = ("binomial", "poisson", "multinomial", "ordinal", "cox", "breslow", "intervals")


def simulated(kind, seed, rows=70, storage=np.asarray, **options):
    random = np.random.default_rng(seed)
    x = np.c_[random.normal(3, 2, rows), random.normal(size=rows), random.random(rows) < 0.5]
    y, follow_up = drawn(kind, (x[:, 0] - 3) / 3 - x[:, 1] / 2, random)
    return x, design_of(storage(x), y, KINDS[kind][0], follow_up=follow_up, **options)


def fit(design):
    return fit_columns(design, np.arange(design.p))


def inference_of(design, robust=False, clusters=None):
    if clusters is not None:
        design = replace(design, sampling=Sampling(clusters, se="HC1"))
    return infer(Fitted.of(design, fit(design).coefficients), se="robust" if robust else None)


def link(design, x, estimate):
    """From a table's estimates: the intercepts, and then the slopes of each predictor but a baseline."""
    family = design.family
    baseline = int(family.predictors > 1)
    count = design.intercepts - baseline
    eta = estimate[count:].reshape(-1, x.shape[1]) @ x.T + (estimate[:count, None] if count else 0)
    eta = np.vstack([np.zeros((baseline, len(x))), eta]) + design.offset
    return eta if family.equations > 1 else eta[0]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("kind", KINDS)
def test_no_nearby_model_has_a_higher_likelihood(kind, storage, monkeypatch):
    monkeypatch.setattr(r_factor, "BLOCK_CELLS", 1)
    random = np.random.default_rng(0)
    x, design = simulated(
        kind, 1, 150, storage, relative=random.uniform(0.3, 2, 150), offset=random.random(150)
    )
    table = inference_of(design).table

    def at(change):
        return deviance(kind, design.observed, link(design, x, table["estimate"] + change))

    assert fit(design).deviance == pytest.approx(at(0), rel=1e-9)
    for step in 1e-4 * np.diag(table["se"]):
        assert abs(at(step) - at(-step)) < 1e-10


@pytest.mark.parametrize("kind", OBSERVED)
def test_the_covariance_is_the_inverse_of_the_likelihoods_curvature(kind):
    x, design = simulated(kind, 2)
    found = inference_of(design)
    steps = 1e-3 * np.linalg.cholesky(found.covariance).T

    def at(change):
        return deviance(kind, design.observed, link(design, x, found.table["estimate"] + change))

    curvature = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    np.testing.assert_allclose(np.array(curvature) / 8e-6, np.eye(len(steps)), atol=1e-5)
    np.testing.assert_allclose(found.table["se"] ** 2, found.covariance.diagonal(), rtol=1e-10)


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if KINDS[kind][0].equations == 1 and KINDS[kind][0].has_intercept]
)
def test_a_glms_covariance_is_from_the_expected_information_and_pearsons_dispersion(kind):
    x, design = simulated(kind, 3)
    found, family = inference_of(design), design.family
    eta, whole = link(design, x, found.table["estimate"]), np.c_[np.ones(len(x)), x]
    mean, slope = family.mean(eta), (family.mean(eta + 1e-5) - family.mean(eta - 1e-5)) / 2e-5
    power = {"gaussian": 0, "tweedie": 1.4, "gamma": 2}.get(kind, 1)
    variance = mean * (1 - mean) if "binomial" in family.name else mean**power
    variance = variance + mean**2 / design.loss.estimates(eta).get("theta", np.inf)
    estimated = kind in ("gaussian", "quasipoisson", "quasibinomial", "tweedie", "gamma")
    phi = ((design.y - mean) ** 2 / variance).sum() / 66 if estimated else 1
    np.testing.assert_allclose(
        found.covariance, phi * np.linalg.inv(whole.T * slope**2 / variance @ whole), 1e-7
    )
    assert found.errors.df == (66 if estimated else np.inf)


@pytest.mark.parametrize("kind", OBSERVED)
def test_cluster_errors_are_the_jackknife_of_infinitesimal_weights(kind):
    design, clusters = simulated(kind, 4)[1], np.arange(70) % 5

    def estimate(cluster, change):
        return inference_of(replace(design, relative=1 + change * (clusters == cluster))).table["estimate"]

    influence = np.array(
        [(estimate(cluster, 1e-4) - estimate(cluster, -1e-4)) / 2e-4 for cluster in range(5)]
    )
    found = inference_of(design, clusters=clusters)
    np.testing.assert_allclose(found.covariance, influence.T @ influence * 5 / 4, rtol=1e-5, atol=1e-9)
    assert found.errors.df == 4


@pytest.mark.parametrize("kind", OBSERVED[2:])
def test_without_leverages_robust_errors_take_each_observation_as_a_cluster(kind):
    counts = np.arange(70) % 3 + 1
    design = simulated(kind, 5, counts=counts)[1]
    rows = np.repeat(np.arange(70), counts)
    single = replace(design.take(rows), counts=np.ones(len(rows)))
    expected = inference_of(single, clusters=np.arange(len(rows))).covariance
    np.testing.assert_allclose(inference_of(design, robust=True).covariance, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_nearly_collinear_columns_keep_their_digits(kind):
    x, design = simulated(kind, 6)
    mixed = np.c_[x[:, 0], x[:, 0] + 1e-6 * x[:, 1], x[:, 2]]
    close = design_of(mixed, design.y, design.family, follow_up=design.follow_up)
    found, expected = inference_of(close).table, inference_of(design).table
    np.testing.assert_allclose(found["statistic"][-2:], expected["statistic"][-2:], rtol=1e-6)


def orderings(kind, design, x):
    """Every difference of linear predictors that the likelihood would have as large as possible."""
    y, rows = design.y.astype(int), range(len(x))
    if kind == "multinomial":
        classes = np.eye(4)[:, 1:]
        return [np.kron(classes[y[i]] - other, np.append(1, x[i])) for i in rows for other in classes]
    if kind == "ordinal":
        sides = [(i, side, y[i] - (side > 0)) for i in rows for side in (1, -1)]
        return [side * np.append(np.eye(3)[cut], x[i]) for i, side, cut in sides if 0 <= cut < 3]
    if design.follow_up is None:
        sides = [(i, side) for i in rows for side in (1, -1) if side * design.family.edges(design.y)[i] >= 0]
        return [side * np.append(1, x[i]) for i, side in sides]
    start, stop, stratum = design.follow_up.start, design.follow_up.stop, design.follow_up.stratum
    pairs = [(i, j) for i, j in product(rows, rows) if y[i] and stratum[i] == stratum[j]]
    return [x[i] - x[j] for i, j in pairs if start[j] < stop[i] <= stop[j]]


@pytest.mark.parametrize("kind", ["probit", "cloglog", "negbin", "tweedie", *OBSERVED[2:]])
def test_a_coefficient_is_infinite_just_when_a_linear_programme_says_so(kind):
    random, verdicts = np.random.default_rng(7), []
    for _ in range(40):
        rows = random.integers(9, 30) * KINDS[kind][0].predictors
        x = np.c_[random.normal(size=rows).round(random.integers(3)), random.random((rows, 2)) < 0.15]
        y, follow_up = drawn(kind, random.choice([1, 3]) * (x[:, 0] - 2 * x[:, 1] - 1), random)
        design = design_of(x, y, KINDS[kind][0], follow_up=follow_up)
        wanted = np.array(orderings(kind, design, x))
        verdicts.append(
            linprog(-wanted.sum(axis=0), -wanted, np.zeros(len(wanted)), bounds=(-1, 1)).fun < -1e-7
        )
        assert fit(design).separated == verdicts[-1]
    assert 0 < sum(verdicts) < 40


@pytest.mark.parametrize("rows", [12, 400])
def test_a_column_that_orders_the_times_is_named(rows):
    random = np.random.default_rng(8)
    time = random.exponential(size=rows)
    follow_up = FollowUp.until(time)
    design = design_of(np.c_[random.normal(size=rows), time], np.ones(rows), "cox", follow_up=follow_up)
    with pytest.raises(DataError, match=f"separation: t1 predicts who .* in all {rows} rows"):
        existing(design, fit(design))


def test_a_column_that_is_constant_within_strata_gives_way():
    x, design = simulated("intervals", 9)
    level = design.follow_up.stratum
    wider = design_of(
        np.c_[x[:, :2], level - x[:, 0], x[:, 2]], design.y, design.family, follow_up=design.follow_up
    )
    solution = fit(wider)
    assert solution.coefficients.columns.tolist() == [0, 1, 3]
    assert solution.notes[0].startswith("x2 is aliased")
    np.testing.assert_allclose(solution.coefficients.slopes, fit(design).coefficients.slopes, rtol=1e-8)


@pytest.mark.parametrize("outlier", [1e4, 1e7, 999999999])
def test_a_far_row_on_the_right_side_changes_nothing(outlier):
    x, design = simulated("binomial", 10)
    farther = design_of(np.vstack([x, [outlier, 0, 0]]), np.append(design.y, 1), "binomial")
    assert not fit(farther).separated
    for name, expected in inference_of(design).table.items():
        np.testing.assert_allclose(inference_of(farther).table[name], expected, rtol=1e-5)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "multinomial"])
def test_a_bounded_fit_is_the_best_of_the_fits_that_keep_to_the_signs(kind):
    x, design = simulated(kind, 11)
    design = design_of(np.c_[x, x[:, 0] - x[:, 1]], design.y, design.family, follow_up=design.follow_up)
    subsets = [fit_columns(design, np.flatnonzero(mask)) for mask in product([0, 1], repeat=4)]
    for signs in ([1, 1, 1, 1], [-1, 1, 0, -1], [-1, -1, -1, 1], [0, 1, -1, -1]):
        layout = replace(design.layout, term_signs=np.array(signs))
        found = fit(replace(design, model=replace(design.model, layout=layout)))
        allowed = [each for each in subsets if (each.coefficients.dense(4) * signs >= 0).all()]
        assert (found.coefficients.dense(4) * signs >= 0).all()
        assert found.deviance == pytest.approx(min(each.deviance for each in allowed), rel=1e-10)


def test_a_coefficient_at_its_bound_has_no_row_and_leaves_predictions_whole():
    frame = {"a": [1, 2, 3, 4, 5], "b": [3, 1, 2, 1, 2], "y": [9, 7, 6, 2, 3]}
    bounded, without = regspec.fit("y ~ a + b | positive=.", frame), regspec.fit("y ~ b", frame)
    pd.testing.assert_frame_equal(bounded.table(), without.table())
    np.testing.assert_allclose(bounded.predict(frame), without.predict(frame))
    assert "a is at the bound of positive= or negative=, so its coefficient is 0." in bounded.notes


@pytest.mark.parametrize(("y", "family"), [("pqrpqr", "multinomial"), ("pqpqqp", "binomial(firth=true)")])
def test_a_bound_with_no_meaning_is_refused(y, family):
    with pytest.raises(regspec.SpecError, match=r"positive=|bounded"):
        regspec.fit(f"y ~ x | family={family} | negative=x", {"x": range(6), "y": list(y)})


@pytest.mark.parametrize("family", ["quasipoisson", "tweedie"])
@pytest.mark.parametrize(("unit", "shift", "ratio"), [(1e-14, 0, 3), (1, -30, 3), (1, 30, 3), (1, 0, 1e11)])
@pytest.mark.parametrize("intercept", [True, False])
def test_groups_get_their_own_means_on_any_scale(family, unit, shift, ratio, intercept):
    y = unit * np.array([0, 1, 3, 0, ratio, 2 * ratio])
    groups = np.eye(2)[[0, 0, 0, 0, 1, 1], int(intercept) :]
    design = design_of(groups, y, family, intercept=intercept, offset=np.full(6, shift))
    solution = fit(design)
    np.testing.assert_allclose(
        np.exp(design.link(solution.coefficients)[0, [0, 5]]) / unit, [1, 1.5 * ratio], 1e-8
    )
    assert not solution.separated
