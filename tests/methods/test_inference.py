"""Covariances and Firth's fit, against R's sandwich and logistf."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

import regspec
from regspec.errors import DataError
from regspec.estimators.firth import Firth
from regspec.estimators.fitted import Fitted
from regspec.inference.span import span_of
from regspec.inference.wald import infer
from regspec.problem.sampling import Sampling
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.profile import profile_limits
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.linalg import r_factor
from tests.designs import design_of

STORED = json.loads((Path(__file__).parents[1] / "references" / "inference.json").read_text())
DATA = {name: np.array(values) for name, values in STORED["data"].items()}
X = np.c_[DATA["a"], DATA["b"], DATA["rare"]]


def to_original_units(design):
    matrix = np.diag(np.append(1, 1 / design.model.unit))
    matrix[0, 1:] = -design.model.centre / design.model.unit
    return matrix


def original_covariance(design, kind, clusters):
    coefficients = fit_columns(design, np.arange(design.p)).coefficients
    sampling = Sampling(clusters, se="HC1") if kind == "cluster" else Sampling(se=kind)
    return infer(Fitted.of(replace(design, sampling=sampling), coefficients)).covariance


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("kind", ["classical", "robust", "cluster"])
class TestCovariance:
    def test_it_equals_that_of_r(self, family, kind, monkeypatch):
        monkeypatch.setattr(r_factor, "BLOCK_CELLS", 1)
        design = design_of(X[:, :2], DATA[family], family, relative=DATA["weight"])
        found = original_covariance(design, kind, DATA["cluster"])
        np.testing.assert_allclose(found, STORED["covariance"][family][kind], rtol=1e-9)

    def test_a_count_of_two_is_the_row_twice(self, family, kind):
        counts = np.arange(40) % 3 + 1
        rows = np.repeat(np.arange(40), counts)
        counted = design_of(X[:, :2], DATA[family], family, counts=counts)
        repeated = design_of(X[rows, :2], DATA[family][rows], family)
        expected = original_covariance(repeated, kind, DATA["cluster"][rows])
        np.testing.assert_allclose(original_covariance(counted, kind, DATA["cluster"]), expected, rtol=1e-9)


def test_a_row_with_its_own_level_changes_no_other_robust_error():
    alone = design_of(np.c_[X[:, :2], np.arange(40) == 0], DATA["gaussian"])
    found = original_covariance(alone, "robust", None)
    expected = original_covariance(design_of(X[1:, :2], DATA["gaussian"][1:]), "robust", None)
    np.testing.assert_allclose(found[:3, :3], expected, rtol=1e-9)
    assert np.isnan(found[3]).all()


def test_one_cluster_is_an_error():
    with pytest.raises(DataError, match="two clusters"):
        original_covariance(design_of(X, DATA["gaussian"]), "cluster", np.zeros(40, int))


@pytest.mark.parametrize(("response", "width"), [("binomial", 3), ("quasi", 3), ("complete", 1)])
def test_firths_fit_and_its_limits_equal_those_of_logistf(response, width):
    design, expected = design_of(X[:, :width], DATA[response], "binomial"), STORED["firth"][response]
    coefficients = fit_firth(design, np.arange(width)).coefficients
    contrasts = to_original_units(design)
    lower, upper, statistic = profile_limits(design, coefficients, contrasts)
    estimate = contrasts @ np.append(coefficients.intercepts, coefficients.slopes)
    np.testing.assert_allclose(estimate, expected["coef"], rtol=1e-7)
    np.testing.assert_allclose(lower, expected["lower"], rtol=1e-6)
    np.testing.assert_allclose(upper, expected["upper"], rtol=1e-6)
    np.testing.assert_allclose(stats.chi2.sf(statistic, 1), expected["p"], rtol=1e-6)


def test_firths_fit_of_a_table_adds_a_half_to_each_cell():
    design = design_of(np.array([[0.0], [1.0]]), [3 / 10, 1], "binomial", trials=[10, 4])
    fitted = design.family.mean(design.link(fit_firth(design, np.arange(1)).coefficients)[0])
    np.testing.assert_allclose(fitted, [3.5 / 11, 4.5 / 5], rtol=1e-8)


def penalised_deviance(beta, x, y):
    eta = x @ beta
    return (
        2 * (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(x.T * stats.logistic.pdf(eta) @ x)[1]
    )


@pytest.mark.parametrize("seed", [0, 10, 36, 42])
def test_firths_limits_are_the_outermost_crossings(seed):
    """With two slopes, a grid of all three coefficients shows every valley of the objective."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(12, 2)) ** [1, 3]
    y = x[:, 0] + random.logistic(size=12) / 4 > 0
    design = design_of(x, y, "binomial")
    model, x = fit_firth(design, np.arange(2)).coefficients, np.c_[np.ones(12), design.x]
    lower, upper, _ = profile_limits(design, model, np.eye(3))
    height = penalised_deviance(np.append(model.intercepts, model.slopes), x, y) + stats.chi2.ppf(0.95, 1)
    axes = np.linspace(lower - (upper - lower) / 2, upper + (upper - lower) / 2, 45).T
    grid = np.reshape(np.meshgrid(*axes), (3, -1)).T
    eta = grid @ x.T
    information = np.einsum("gi,ij,ik->gjk", stats.logistic.pdf(eta), x, x, optimize=True)
    inside = grid[
        2 * (np.logaddexp(0, eta) - y * eta).sum(axis=1) - np.linalg.slogdet(information)[1] < height
    ]
    gaps = np.array([inside.min(axis=0) - lower, upper - inside.max(axis=0)]) / (upper - lower)
    assert gaps.min() > -1e-6
    assert gaps.max() < 0.2


@pytest.mark.parametrize("intercept", [True, False])
def test_absorbing_a_factor_changes_nothing_in_firths_table(intercept):
    random = np.random.default_rng(1)
    levels = np.eye(12)[random.integers(12, size=150)][:, int(intercept) :]
    x, y = np.c_[random.normal(size=150), levels], (random.random(150) < 0.3) & (levels[:, 3] == 0)
    designs = [
        design_of(x, y, "binomial", widths=widths, intercept=intercept)
        for widths in ([1, levels.shape[1]], None)
    ]
    found, expected = (infer(Firth().fitted(each, Firth().fit_all(each))).table for each in designs)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("levels", "missing"), [("aaabbbc", ["g[c]"]), ("abbbccc", ["(Intercept)", "g[b]", "g[c]"])]
)
def test_an_error_that_rests_on_the_only_row_of_a_level_is_missing(levels, missing):
    fit = regspec.fit("y ~ g | se=robust", {"g": list(levels), "y": [1, 2, 3, 5, 7, 9, 20]})
    table = fit.table()
    assert table.index[table["se"].isna()].tolist() == missing
    assert table.loc[missing, ["p", "lower", "upper"]].isna().all(axis=None)
    assert any("g[c]" in note and "leverage 1" in note for note in fit.notes)
    assert np.isnan(fit.tests().loc["g", "p"])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_row_is_outside_the_span_just_when_it_would_raise_the_rank(storage, intercept):
    random = np.random.default_rng(2)
    a, b, c = random.normal(size=(3, 30)) * [[1e6], [1], [1e-6]]
    x = np.c_[a, np.zeros(30), b, a / 1e6 - 2 * b + 5 * intercept, c]
    scale = np.ones(5) if storage is np.asarray else np.array([1e6, 1, 1, 1, 1e-6])
    design = design_of(storage(x / scale), random.normal(size=30), intercept=intercept)
    span = span_of(design, np.arange(5), fit_columns(design, np.arange(5)).coefficients.columns)
    new = 1000 * x[0] - 999 * x[1] + np.vstack([np.zeros(5), np.diag([1e6, 1, 1, 1, 1e-6]) / 100])
    assert span.outside((new / scale)[:, span.columns]).tolist() == [False, True, True, True, True, False]
    assert not span.outside((x / scale)[:, span.columns]).any()


def test_with_large_counts_in_few_cells_firths_limits_hold_every_value_that_its_test_accepts():
    random = np.random.default_rng(3)
    for _ in range(15):
        rows = random.integers(6, 25)
        x = np.c_[random.normal(size=rows), np.eye(4)[np.arange(rows) % 4][:, 1:]]
        y, counts = random.logistic(size=rows) < 5 * x[:, 0], random.integers(1, 10**5, rows)
        design = design_of(x, y, "binomial", widths=[1, 3], counts=counts)
        table = infer(Firth().fitted(design, fit_firth(design, np.arange(4)))).table
        assert (table["p"][(table["lower"] > 0) | (table["upper"] < 0)] < 0.05).all()
