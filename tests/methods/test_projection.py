import numpy as np
import pytest
from scipy.linalg import lapack

import regspec
from regspec.errors import DataError
from regspec.methods.components import ComponentRegression
from regspec.runtime import jobs
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.tuning.counterparts import resampled
from tests.designs import design_of
from tests.methods.any_family import PAIRS, awkward
from tests.methods.awkward import FAMILIES, KINDS, folds_of, response

METHODS = ["pcr", "pls"]
TALL = [kind for kind in KINDS if "wide" not in kind and kind != "spectra"]


@pytest.fixture(autouse=True)
def job():
    with jobs.job():
        yield


def textbook_scores(design, method, count, standardize):
    """The intercept and kept columns, then components by a Jacobi SVD or by NIPALS."""
    x, root = design.dense(np.arange(design.p)), np.sqrt(design.weights)[:, None]
    kept, usable = design.layout.kept_columns, design.spread[:-1] > 0
    fixed = np.column_stack([np.ones((len(x), int(design.layout.intercept))), x[:, kept]]) * root
    z = (x * (1 / np.where(usable, design.spread[:-1], 1) if standardize else design.model.unit))[
        :, usable & ~kept
    ]
    z = z * root - fixed @ np.linalg.lstsq(fixed, z * root)[0]
    null = design.link(fit_columns(design, np.flatnonzero(kept)).coefficients)[0]
    residual = design.loss.derivatives(null).residual.reshape(design.family.predictors, -1, len(x))
    y = residual.sum(axis=1).T / root
    if method == "pcr":
        tall = len(z) >= z.shape[1]
        scores = lapack.dgejsv(z if tall else z.T, joba=2)[1 if tall else 2][:, :count]
    else:
        scores = np.zeros((len(z), count))
        for k in range(count):
            score = (
                z @ np.linalg.svd(z.T @ y, full_matrices=False)[0][:, 0]
                if y.shape[1] > 1
                else z @ (z.T @ y[:, 0])
            )
            scores[:, k] = score / np.linalg.norm(score)
            z = z - np.outer(scores[:, k], scores[:, k] @ z)
    return np.column_stack([x[:, kept], scores / root])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "family"), [pair for pair in PAIRS if pair[0] != "sparse" or pair[1] in FAMILIES]
)
def test_fits_are_those_on_the_textbook_components(kind, family, method):
    design, standardize = awkward(kind, family), not kind.endswith("scales")
    projection = ComponentRegression(method, (0, 1, 3), standardize)
    path = projection.path(design)
    assert len(path) >= 2 or (kind, family) == ("wide kept", "multinomial")  # one component separates it
    for index, count in enumerate(path.labels["components"]):
        x = textbook_scores(design, method, count, standardize)
        options = {
            name: getattr(design, name) for name in ("offset", "counts", "relative", "trials", "follow_up")
        }
        scores = design_of(x, design.y, design.family, intercept=design.layout.intercept, **options)
        expected = fit_columns(scores, np.arange(scores.p))
        solution = projection.solution(design, path, index)
        link = scores.link(scores.anchored(expected.coefficients))
        for found, error in ((solution.coefficients, 1e-7), (path.coefficients.take([index]), 1e-6)):
            assert design.link(design.anchored(found)) == pytest.approx(link, rel=error, abs=error)
        assert [solution.deviance, path.deviance[index]] == pytest.approx([expected.deviance] * 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", TALL)
def test_every_component_gives_the_plain_fit(kind, family, method):
    design = awkward(kind, family)
    plain = fit_columns(design, np.arange(design.p))
    rank = len(plain.coefficients.columns) - design.layout.kept_columns[plain.coefficients.columns].sum()
    projection = ComponentRegression(method, (int(rank),), standardize=not kind.endswith("scales"))
    path = projection.path(design)
    solution = projection.solution(design, path, 0)
    assert [solution.deviance, path.deviance[-1]] == pytest.approx([plain.deviance] * 2, rel=1e-9)
    assert solution.separated == plain.separated
    means = [design.family.mean(design.link(fit.coefficients)) for fit in (solution, plain)]
    assert means[0] == pytest.approx(means[1], abs=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", KINDS)
def test_resamples_equal_refits(kind, family, method):
    design = awkward(kind, family)
    projection, folds = ComponentRegression(method, (0, 1, 2), not kind.endswith("scales")), folds_of(design)
    splits = design.splits(folds)
    found = resampled(
        projection, design, projection.path(design), splits, lambda s, fits: s.held().link(fits)
    )
    for held, links in zip(folds, found, strict=True):
        refits = projection.path(design.take(np.delete(np.arange(len(design.y)), held))).coefficients
        shared = min(len(refits), len(links))
        assert links[:shared] == pytest.approx(design.take(held).link(refits)[:shared], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_the_variance_explained_is_that_of_the_columns_regressed_on_the_components(kind, method):
    design = awkward(kind, "gaussian")
    found = ComponentRegression(method, (0, 1, 4)).path(design).labels["variance_explained"]
    left = [
        np.linalg.lstsq(textbook_scores(design, method, count, True), design.x)[1].sum() for count in (1, 4)
    ]
    assert found == pytest.approx([0, *(1 - np.array(left) / design.x.size)])


@pytest.mark.parametrize("method", METHODS)
def test_wide_data_ends_at_the_shortest_perfect_fit(method):
    design = awkward("wide", "gaussian")
    path = ComponentRegression(method).path(design)
    assert list(path.labels["components"]) == list(range(30))
    assert list(path.size[:2]) == [0, 70]
    shortest = np.linalg.pinv(design.x, rtol=1e-10) @ design.y
    assert path.coefficients.dense(70)[-1] == pytest.approx(shortest, abs=1e-9)
    found = resampled(
        ComponentRegression(method), design, path, design.splits(folds_of(design)), lambda _, fits: fits
    )
    assert (found[0].slopes[23:] == found[0].slopes[23]).all()
    with pytest.raises(DataError, match="rank 29"):
        ComponentRegression(method, (30,)).path(design)


def test_pls_finishes_in_one_step_on_orthogonal_columns_and_a_glm_goes_on():
    x = np.tile([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], (10, 1))
    y = response(np.random.default_rng(0), x @ [1, 0.5, 0.2], "binomial")
    path = ComponentRegression("pls").path(design_of(x, y))
    assert path.deviance[1:] == pytest.approx([np.linalg.lstsq(x, y - y.mean())[1][0]] * 3)
    design = design_of(x, y, "binomial")
    assert ComponentRegression("pls").path(design).deviance[3] == pytest.approx(
        fit_columns(design, np.arange(3)).deviance
    )


def test_separation_ends_the_path_and_marks_a_written_count():
    design = awkward("wide", "binomial")
    path = ComponentRegression("pls").path(design)
    assert "separation" in path.notes[0]
    assert not ComponentRegression("pls").solution(design, path, len(path) - 1).separated
    written = ComponentRegression("pls", (len(path),))
    assert written.solution(design, written.path(design), 0).separated


def test_counts_of_zero_that_are_fitted_exactly_end_the_path():
    rng = np.random.default_rng(2)
    design = design_of(rng.normal(size=(12, 30)), [0, 0, 0, 0, 1, 2, 3, 1, 2, 5, 1, 1], "poisson")
    path = ComponentRegression("pcr").path(design)
    assert 8 <= len(path) < 12  # with the intercept, 7 components can do no more than fix the 8 other rows
    assert not ComponentRegression("pcr").solution(design, path, len(path) - 1).separated


def test_an_automatic_path_grows_while_the_best_is_at_its_end():
    rng = np.random.default_rng(1)
    design = design_of(rng.normal(size=(200, 70)), rng.normal(size=200))
    method = ComponentRegression("pls")
    path = method.path(design)
    assert method.extended(design, path, 5) is None
    longest = method.extended(design, method.extended(design, path, 30), 60)
    assert longest.labels["components"][-1] == 70
    assert method.extended(design, longest, 70) is None


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(20, 2), (3, 8)])
def test_constant_columns_leave_the_empty_model(method, shape):
    design = design_of(np.ones(shape), np.arange(shape[0]))
    path = ComponentRegression(method).path(design)
    assert list(path.size) == [0]
    assert (
        ComponentRegression(method).solution(design, path, 0).coefficients.intercepts[0] == (shape[0] - 1) / 2
    )


@pytest.mark.parametrize("method", METHODS)
def test_separation_is_named_when_there_are_more_columns_than_rank(method):
    x = np.arange(8.0)
    data = {"y": x > 3, "a": x, "b": 2 * x, "c": x + 1}
    with pytest.raises(DataError, match="separation: a predicts"):
        regspec.fit(f"y ~ . | reduce={method}(1)", data)
