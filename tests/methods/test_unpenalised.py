from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from regspec.errors import DataError
from regspec.methods.plain import Plain
from regspec.solvers.likelihood.unpenalised import existing, fit_columns
from regspec.solvers.linalg import r_factor
from tests.designs import design_of

FAMILIES = ["gaussian", "binomial", "poisson"]

# Employment and six predictors, from Longley (1967); in the public domain.
LONGLEY = [
    [60323, 83, 234289, 2356, 1590, 107608, 1947],
    [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
    [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
    [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
    [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
    [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
    [64989, 99, 365385, 1870, 3547, 115094, 1953],
    [63761, 100, 363112, 3578, 3350, 116219, 1954],
    [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
    [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
    [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
    [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
    [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
    [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
    [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
    [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
]


def fitted(design):
    solution = fit_columns(design, np.arange(design.p))
    original = design.model.in_original_units(solution.coefficients)
    return solution, np.append(original.intercepts, original.dense(design.p))


def response(rng, family, eta):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(len(eta)) < 1 / (1 + np.exp(-eta))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [0, 4])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_the_score_is_zero_at_the_fit(family, intercept, width, storage, monkeypatch):
    monkeypatch.setattr(r_factor, "BLOCK_CELLS", 400)
    rng = np.random.default_rng(1)
    x, offset = rng.normal(size=(300, 6)), rng.normal(size=300) / 3
    y = response(rng, family, x[:, 0] / 2 + offset)
    options = {"intercept": intercept, "offset": offset, "relative": rng.uniform(0.2, 3, 300)}
    design = design_of(storage(x), y, family, **options).take(np.arange(10, 290))
    solution = fit_columns(design, np.arange(width))
    residuals = design.weights * (design.y - design.family.mean(design.link(solution.coefficients)[0]))
    assert np.abs(residuals @ x[10:290, :width]).max(initial=0) < 1e-10
    assert not intercept or abs(residuals.sum()) < 1e-10
    assert solution.deviance == pytest.approx(design.deviances(solution.coefficients)[0], rel=1e-11)
    assert not solution.separated


def test_longley_matches_exact_arithmetic_to_ten_digits():
    exact = np.array([[Fraction(str(value)) for value in [1, *row[1:], row[0]]] for row in LONGLEY])
    system = exact[:, :-1].T @ exact
    for pivot in range(7):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    data = np.array(LONGLEY)
    _, beta = fitted(design_of(data[:, 1:], data[:, 0]))
    np.testing.assert_allclose(beta, system[:, -1].astype(float), rtol=1e-10)


def test_a_raw_polynomial_is_recovered():
    x = np.vander(np.arange(21.0), 8, increasing=True)
    _, beta = fitted(design_of(x[:, 1:6], x[:, :6].sum(axis=1)))
    np.testing.assert_allclose(beta, 1, rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_later_aliased_columns_and_constant_ones_give_way(family):
    rng = np.random.default_rng(2)
    a, b, c = rng.normal(size=(3, 80))
    y = response(rng, family, a / 2)
    solution, beta = fitted(design_of(np.c_[a, np.full(80, 0.1), b, a - 3 * b, c * 1e-12], y, family))
    _, expected = fitted(design_of(np.c_[a, b, c * 1e-12], y, family))
    assert solution.coefficients.columns.tolist() == [0, 2, 4]
    np.testing.assert_allclose(beta[[0, 1, 3, 5]], expected, rtol=1e-9)
    assert solution.notes[0].startswith("x1 is constant")
    assert solution.notes[1].startswith("x3 is aliased")


def test_with_more_columns_than_rows_the_first_ones_interpolate():
    rng = np.random.default_rng(3)
    design = design_of(rng.normal(size=(10, 40)), rng.normal(size=10))
    path = Plain().path(design)
    assert path.coefficients.columns.tolist() == list(range(9))
    np.testing.assert_allclose(design.link(Plain().solution(design, path, 0).coefficients)[0], design.y)


def separable(x, y, family):
    """Whether some direction moves a row towards its outcome and none away, by one linear programme."""
    a = np.c_[np.ones(len(y)), x]
    edge = (y == 0) | (family == "binomial")
    moves = (a * np.where(y > 0, 1, -1)[:, None])[edge]
    still = {"A_eq": a[~edge], "b_eq": np.zeros((~edge).sum())}
    return linprog(-moves.sum(axis=0), -moves, np.zeros(len(moves)), **still, bounds=(-1, 1)).fun < -1e-7


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_agrees_with_linear_programming(family):
    rng = np.random.default_rng(4)
    verdicts = []
    for _ in range(150):
        n = rng.integers(8, 50)
        x = np.c_[rng.normal(size=(n, 2)).round(rng.integers(3)), rng.random((n, 2)) < 0.15]
        strength = rng.choice([1, 4, 15]) if family == "binomial" else 1.5
        y = response(rng, family, strength * x[:, 0] - 1).astype(float)
        verdicts.append(separable(x, y, family))
        assert fitted(design_of(x, y, family))[0].separated == verdicts[-1]
    assert 20 < sum(verdicts) < 130


def test_probabilities_near_0_and_1_are_not_separation():
    x = np.array([-60, -2, -1, 0, 0.5, 1, 2, 70, -50, 55])
    level = np.arange(10) >= 8  # both of its rows are predicted with certainty, one each way
    design = design_of(np.c_[x, level], [0, 0, 0, 1, 0, 1, 1, 1, 0, 1], "binomial")
    solution = fitted(design)[0]
    assert existing(design, solution) is solution


@pytest.mark.parametrize(("family", "offers_firth"), [("binomial", True), ("poisson", False)])
def test_the_error_names_only_the_terms_that_separate(family, offers_firth):
    rng = np.random.default_rng(5)
    x = np.c_[rng.normal(size=(200, 2)), np.arange(200) < 5, rng.normal(size=200), np.arange(200) > 196]
    y = response(rng, family, x[:, 0]) * (1 - x[:, 2] - x[:, 4])
    design = design_of(x, y, family)
    solution = fitted(design)[0]
    rest = design_of(x[5:197, [0, 1, 3]], y[5:197], family)
    assert solution.deviance == pytest.approx(fitted(rest)[0].deviance, rel=1e-10)
    with pytest.raises(DataError, match=r"separation: t2 and t4 together .* 8 rows.*penalty=") as error:
        existing(design, solution)
    assert ("firth=true" in str(error.value)) == offers_firth


def test_complete_separation_by_one_of_many_terms_names_it():
    x = np.random.default_rng(6).normal(size=(100, 12))
    design = design_of(x, x[:, 7] > 0.2, "binomial")
    with pytest.raises(DataError, match="separation: t7 predicts the outcome perfectly in all 100 rows"):
        existing(design, fitted(design)[0])


@pytest.mark.parametrize(("family", "gap"), [("gaussian", 0), ("gaussian", 1e-5), ("binomial", 1)])
def test_a_sparse_design_gives_the_fit_of_a_dense_one(family, gap):
    """With enough levels that inflations are estimated, and a column that is within `gap` of aliased."""
    rng = np.random.default_rng(7)
    levels, a = np.eye(300)[np.arange(1200) % 300], rng.normal(size=1200)
    x = np.c_[levels[:, 1:], levels @ rng.normal(size=300) + gap * rng.normal(size=1200), np.zeros(1200), a]
    y = np.append(np.repeat([0, 1], 300), response(rng, family, a[600:] / 2))
    (found, slopes), (dense, expected) = (
        fitted(design_of(kind(x), y, family)) for kind in (sparse.csc_array, np.asarray)
    )
    assert found.notes == dense.notes
    assert len(found.coefficients.columns) == 300 + (gap > 0)
    np.testing.assert_allclose(slopes, expected, rtol=1e-6, atol=1e-8)
    assert found.deviance == pytest.approx(dense.deviance, rel=1e-9)
