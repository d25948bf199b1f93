"""Every sparse penalty with every family: stationarity, signs, and folds that equal refits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest
from scipy import sparse, stats

from regspec.methods.penalised import Penalised
from regspec.problem.penalty import Concavity, null_curvature
from regspec.runtime import jobs
from regspec.solvers.descent import driver, dual, workspace
from regspec.tuning.counterparts import resampled
from tests.designs import design_of
from tests.responses import KINDS, deviance, drawn

ON_THE_PATH, WHEN_CHOSEN = 1e-4, 1e-8
# One kind for each shape of loss.
DISTINCT = [
    "gaussian",
    "binomial",
    "cloglog",
    "tweedie",
    "negbin",
    "multinomial",
    "ordinal",
    "cox",
    "intervals",
]
MCP, SCAD = Concavity(3.0, 0.0), Concavity(3.7, 1.0)


@pytest.fixture(autouse=True)
def _job():
    with jobs.job(1):
        yield


@dataclass(frozen=True)
class Study:
    """Terms of `width` columns, of which the second is kept. Rows have weights."""

    kind: str
    rows: int = 90
    columns: int = 8
    width: int = 1
    signed: bool = False
    factored: bool = False
    stored: type = np.asarray
    correlation: float = 0.4
    seed: int = 0

    @cached_property
    def design(self):
        random, n, p = np.random.default_rng(self.seed), self.rows, self.columns
        x = random.normal(size=(n, p)) * (1 - self.correlation) ** 0.5
        x += random.normal(size=(n, 1)) * self.correlation**0.5
        if self.stored is not np.asarray:
            x *= random.random((n, p)) < 0.4
        y, follow_up = drawn(self.kind, x[:, :5] @ [0.8, 0.4, -0.8, 0.5, -0.3], random)
        terms, others = p // self.width, {"relative": random.uniform(0.5, 2, n), "follow_up": follow_up}
        x = self.stored(x * 10 ** random.uniform(-0.5, 0.5, p))
        design = design_of(x, y, KINDS[self.kind][0], widths=[self.width] * terms, kept=[1], **others)
        signs = np.resize([-1, int(self.kind != "multinomial"), -1, 0, 1], terms) if self.signed else None
        factors = np.resize([1, 1, 0.3, 2.5], terms) if self.factored else None
        layout = replace(design.layout, term_signs=signs, term_factors=factors)
        return replace(design, model=replace(design.model, layout=layout))


def violation(design, method, models, lambdas, factors=None):
    """The largest violation of stationarity, as a share of λ, for the objective `mean`."""
    layout, share, (alpha,) = design.layout, design.weights / design.weight, method.alphas
    x = design.x.toarray() if design.sparse else design.x
    x, count, classes = x - share @ x, len(lambdas), design.family.predictors
    residuals = np.array([design.loss.derivatives(eta).residual for eta in design.link(models)])
    residuals = residuals.reshape(count, -1, len(share)) / design.weight
    at_intercepts = np.abs(residuals.sum(axis=2)).max(axis=1) * bool(design.intercepts)
    residuals = residuals if classes > 1 else residuals.sum(axis=1, keepdims=True)
    # In an orthonormal basis of each penalised block of columns.
    width = layout.widths[0] if method.grouped else 1
    blocks = x.T.reshape(-1, width, len(share))
    roots = np.linalg.cholesky((blocks * share) @ blocks.transpose(0, 2, 1))
    kept = layout.kept_columns[::width]
    roots[kept] = np.linalg.norm(roots[kept], axis=2, keepdims=True) * np.eye(width)
    slopes = models.dense(design.p).reshape(count, classes, -1, width)
    beta = np.einsum("mktw,twv->mktv", slopes, roots)
    pull = np.einsum("mktw,tvw->mktv", (residuals @ x).reshape(slopes.shape), np.linalg.inv(roots))

    def norm(values):
        squares = (values**2).sum(axis=(1, 3) if method.grouped else 3, keepdims=True)
        return np.where(kept[:, None], np.abs(values), np.sqrt(squares))

    if factors is None:
        factors = 1.0 if layout.term_factors is None else layout.term_factors[layout.term_of]
    strength = lambdas[:, None, None, None] * (factors * ~layout.kept_columns)[::width, None]
    length, threshold = norm(beta), strength * alpha * width**0.5
    if method.concavity:
        gamma, knot = method.concavity
        threshold = np.clip(
            (gamma * threshold - null_curvature(design) * length) / (gamma - knot), 0, threshold
        )
    signs = layout.signs[::width, None]
    assert (beta * signs >= 0).all()
    pull = np.where((beta == 0) & (pull * signs < 0), 0, pull) - strength * (1 - alpha) * beta
    moving = norm(pull - threshold * beta / np.where(length > 0, length, 1))
    excess = np.where(length > 0, moving, norm(pull) - threshold).max(axis=(1, 2, 3))
    return (np.maximum(excess, at_intercepts) / lambdas).max()


def assert_stationary(design, alpha=1.0, **options):
    method = Penalised((alpha,), **options)
    path = method.path(design)
    lambdas, at = path.labels["lambda"], len(path) // 4
    assert violation(design, method, path.coefficients, lambdas) <= ON_THE_PATH
    chosen = method.solution(design, path, at).coefficients
    assert violation(design, method, chosen, lambdas[[at]]) <= WHEN_CHOSEN
    if alpha and not method.lambdas:
        free = path.coefficients.used[:, ~design.layout.kept_columns[path.coefficients.columns]]
        assert free[1].any() > free[0].any()
    return path


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("alpha", "shape"), [(1.0, (90, 8)), (0.5, (90, 8)), (1.0, (70, 500))])
def test_the_lasso_and_the_elastic_net_are_optimal(kind, alpha, shape):
    design = Study(kind, *shape).design
    path = assert_stationary(design, alpha)
    eta = design.link(path.coefficients.take([20]))[0]
    assert path.deviance[20] == pytest.approx(deviance(kind, design.observed, eta), rel=1e-6)


@pytest.mark.parametrize("kind", DISTINCT)
@pytest.mark.parametrize("shape", [(90, 8), (70, 500)])
@pytest.mark.parametrize(
    ("study", "options"),
    [
        ({}, {"concavity": MCP}),
        ({"factored": True}, {"concavity": SCAD, "alpha": 0.8}),
        ({"signed": True, "factored": True}, {}),
        ({"width": 2, "factored": True}, {"grouped": True, "alpha": 0.9}),
        ({"width": 2}, {"grouped": True, "concavity": MCP, "max_size": 12}),
        ({"stored": sparse.csc_array}, {"max_size": 40}),
    ],
    ids=["mcp", "scad", "signs", "grouped", "grouped mcp", "sparse"],
)
def test_every_penalty_is_stationary(kind, shape, study, options):
    assert_stationary(Study(kind, *shape, **study).design, **options)


@pytest.mark.parametrize("kind", ["gaussian", "multinomial"])
@pytest.mark.parametrize("width", [1, 2])
def test_a_crowded_working_set_loses_no_column(kind, width, monkeypatch):
    monkeypatch.setattr(driver, "GROWTH", 1.0)
    monkeypatch.setattr(driver, "SPARE_SLOTS", 2)
    assert_stationary(Study(kind, 70, 500, width).design, grouped=width > 1)


@pytest.mark.parametrize("kind", DISTINCT)
@pytest.mark.parametrize(
    ("study", "options"),
    [({}, {}), ({"signed": True, "factored": True}, {}), ({}, {"concavity": MCP})],
    ids=["plain", "signs", "mcp"],
)
def test_steps_over_the_rows_are_newton_steps(kind, study, options, monkeypatch):
    """With active columns far beyond the rows. Each λ then needs only a few."""
    steps, step = [], dual.dual_step
    monkeypatch.setattr(dual, "dual_step", lambda *given: (steps.append(given[-1]), step(*given)))
    monkeypatch.setattr(workspace, "dual_price", lambda problem: -np.inf)
    assert_stationary(Study(kind, 40, 900, correlation=0.95, **study).design, 0.02, **options)
    assert steps
    assert len(steps) <= 3 * len(set(steps)) or "concavity" in options  # reweighting is not Newton's method


@pytest.mark.parametrize("kind", ["binomial", "ordinal", "cox"])
def test_a_diagonal_does_not_crawl_among_nearly_equal_columns(kind, monkeypatch):
    def watched(work, *others, follow=driver.follow_path):
        assert work.state[0]["iterations"] < 1000
        return follow(work, *others)

    monkeypatch.setattr(driver, "follow_path", watched)
    monkeypatch.setattr(workspace, "dual_price", lambda problem: np.inf)
    monkeypatch.setattr(workspace, "WIDEST_FACTOR", 200)
    assert_stationary(Study(kind, 100, 2000, correlation=0.995).design, 0.05)


@pytest.mark.parametrize("kind", DISTINCT)
def test_ridge_keeps_its_signs(kind):
    path = assert_stationary(Study(kind, signed=True).design, 0.0, lambdas=(1.0, 0.1, 0.03, 0.01))
    assert 0 < path.size[-1] < 8 + (kind == "multinomial")


@pytest.mark.parametrize("kind", DISTINCT)
@pytest.mark.parametrize(
    "options", [{}, {"grouped": True}, {"relax": True}, {"concavity": Concavity(8.0, 0.0)}, {"bound": 0.5}]
)
def test_a_fold_is_a_refit(kind, options):
    design, held = Study(kind, width=2).design, np.arange(0, 90, 5)
    method = Penalised((0.9,), None if "bound" in options else (0.2, 0.08, 0.02), **options)
    (found,) = resampled(method, design, method.path(design), design.splits([held]), lambda _, models: models)
    alone = method.path(design.take(np.delete(np.arange(90), held))).coefficients
    np.testing.assert_allclose(design.link(found), design.link(alone), atol=1e-5)


@pytest.mark.parametrize("kind", DISTINCT)
def test_a_relaxed_candidate_is_its_unpenalised_fit(kind):
    design, method = Study(kind).design, Penalised((1.0,), (0.2, 0.06), relax=True)
    path = method.path(design)
    plain = method.solution(design, path, 1)
    np.testing.assert_allclose(path.coefficients.dense(8)[1], plain.coefficients.dense(8)[0], atol=1e-6)
    assert path.deviance[1] == pytest.approx(plain.deviance)


@pytest.mark.parametrize("kind", ["probit", "multinomial", "ordinal", "cox"])
def test_degrees_of_freedom_run_from_the_kept_column_to_all(kind):
    design = Study(kind).design
    for alpha in (1.0, 0.5):
        df = Penalised((alpha,), (50.0, 0.05, 1e-8), with_df=True).path(design).df
        assert df[0] == pytest.approx(1, abs=1e-2) and df[0] < df[1] < df[2] == pytest.approx(8, abs=1e-2)


@pytest.mark.parametrize(
    "kind", ["gaussian", "binomial", "probit", "poisson", "multinomial", "ordinal", "breslow"]
)
def test_gamma_is_scaled_by_the_information_of_the_null_model(kind):
    design = Study(kind).design
    mean = np.average(design.y, weights=design.weights)
    shares = np.bincount(np.abs(design.y).astype(int), design.weights) / design.weight
    expected = {
        "gaussian": lambda: 1,
        "binomial": lambda: mean * (1 - mean),
        "probit": lambda: stats.norm.pdf(stats.norm.ppf(mean)) ** 2 / (mean * (1 - mean)),
        "poisson": lambda: mean,
        "multinomial": lambda: (shares * (1 - shares)).mean(),
        "ordinal": lambda: (1 - (shares**3).sum()) / 3,  # Whitehead (1993)
        "breslow": lambda: mean,
    }
    assert null_curvature(design) == pytest.approx(expected[kind]())


@pytest.mark.parametrize("kind", DISTINCT)
@pytest.mark.parametrize("width", [1, 2])
def test_terms_enter_in_the_order_of_the_path(kind, width):
    design, method = Study(kind, 80, 60, width).design, Penalised((1.0,))
    # A term of several columns is ranked as one group.
    models, layout = Penalised((1.0,), grouped=width > 1).path(design).coefficients, design.layout
    entry = np.full(len(layout.terms), np.inf)
    np.minimum.at(
        entry, layout.term_of[models.columns], np.where(models.used.any(0), models.used.argmax(0), 999)
    )
    first = method.first_terms(design, 6)
    assert first.sum() == 6 and not first[1]
    # Its own grid is a little different, so neighbours may change places.
    assert entry[first].max() <= entry[~first & ~layout.kept].min() + 1
