"""Covariances and Firth's fit, against R's sandwich and logistf."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from regspec.errors import DataError
from regspec.inference.wald import infer
from regspec.solvers.likelihood import regression
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.profile import profile_limits
from regspec.solvers.likelihood.unpenalised import fit_columns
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
    return infer(
        design, coefficients, kind == "robust", clusters if kind == "cluster" else None, False
    ).covariance


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("kind", ["classical", "robust", "cluster"])
class TestCovariance:
    def test_it_equals_that_of_r(self, family, kind, monkeypatch):
        monkeypatch.setattr(regression, "BLOCK_CELLS", 1)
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
