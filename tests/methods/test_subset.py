"""Best subset against fitting every model, and on problems whose answer is known."""

from itertools import product

import numpy as np
import pytest
from scipy import linalg

from regspec.errors import DataError
from regspec.estimators.firth import Firth
from regspec.methods.stepwise import Forward, Stepwise
from regspec.methods.subset import Subset
from regspec.runtime import jobs
from regspec.solvers.search import subset_least_squares, subset_likelihood, subset_search, subset_space
from regspec.solvers.search.ranking import Scale
from regspec.tuning.counterparts import resampled
from tests import responses
from tests.designs import design_of
from tests.methods.brute_force import KINDS, best_by_size, criterion, fitted, problem

AIC, BIC = criterion(2.0), criterion(6.0)
USUAL = ["gaussian", "binomial", "poisson"]
OTHERS = [family for family in responses.KINDS if family not in USUAL and not family.startswith("quasi")]
COMMON_KINDS = ["weighted", "hierarchy", "aliased", "factors"]


@pytest.fixture(autouse=True)
def one_job():
    with jobs.job():
        yield


def winner(path, design, ranker):
    return ranker(design)(path.deviance, path.size).argmin()


def assert_exact(design, path, best, rows=slice(None)):
    """Every row has its own coefficients, a proven one is the best of its size, and `rows` win their ties."""
    assert design.deviances(path.coefficients) == pytest.approx(path.deviance, rel=1e-6, abs=1e-7)
    for row in np.flatnonzero(path.labels["proven"]):
        assert path.deviance[row] == pytest.approx(best[path.size[row]][0], rel=1e-6, abs=1e-7)
    assert path.terms[rows].tolist() == [best[size][1].tolist() for size in path.size[rows]]


@pytest.mark.parametrize(("kind", "family"), [*product(KINDS, USUAL), *product(COMMON_KINDS, OTHERS)])
def test_it_equals_brute_force(kind, family, monkeypatch):
    design = problem(kind, family, KINDS.index(kind), 8 if family == "gaussian" else 7)
    best = best_by_size(design)
    path = Subset(ranker=AIC, every_size=True, in_fold=True).path(design)
    assert path.size.tolist() == list(best)
    assert path.labels["proven"].all()
    assert_exact(design, path, best)

    # Skip sizes although there are few, stop after every node, and make the levels share two slots.
    monkeypatch.setattr(subset_least_squares, "CHEAP_COLUMNS", 0)
    monkeypatch.setattr(subset_search, "CHEAP_TERMS", 0)
    monkeypatch.setattr(subset_least_squares, "SLOT_CELLS", 0)
    monkeypatch.setattr(subset_least_squares, "OPERATIONS_PER_LAP", 1.0)
    monkeypatch.setattr(subset_likelihood, "OPERATIONS_PER_LAP", 1.0)
    for ranker in AIC, BIC:
        path = Subset(ranker=ranker, in_fold=True).path(design)
        scores = {size: ranker(design)(deviance, size) for size, (deviance, _) in best.items()}
        row = winner(path, design, ranker)
        assert path.size[row] == min(scores, key=scores.get)
        assert path.labels["proven"][row]
        assert_exact(design, path, best, [row])

    monkeypatch.setattr(subset_space, "MOST_TREE_COLUMNS", 6)
    monkeypatch.setattr(subset_space, "COLUMNS_PER_TREE", 6)
    path = Subset(ranker=AIC, every_size=True, max_size=3, in_fold=True).path(design)
    assert path.size.tolist() == [size for size in best if size <= 3 or size == min(best)]
    assert_exact(design, path, best)


def correlated(seed, n, p, true):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    return rng, x, x[:, :true] @ (-1.0) ** np.arange(true)


@pytest.mark.parametrize("seed", range(4))
def test_every_size_of_sixteen_columns(seed):
    rng, x, signal = correlated(seed, 20 + 40 * seed, 16, 5)
    x = np.cumsum(x, axis=1) if seed % 2 else x
    y = signal + 3 * rng.normal(size=len(x))
    # Gram-Schmidt on all 2^16 models at once: each column doubles the stack of cross-products.
    stack, sizes = np.cov(np.c_[x, y].T)[None] * (len(x) - 1), np.zeros(1, int)
    for _ in range(16):
        rest, edge = stack[:, 1:, 1:], stack[:, 1:, :1]
        stack = np.concatenate([rest, rest - edge * edge.mT / stack[:, :1, :1]])
        sizes = np.concatenate([sizes, sizes + 1])
    path = Subset(ranker=BIC).path(design_of(x, y))
    assert path.deviance == pytest.approx([stack[sizes == size].min() for size in range(17)], rel=1e-9)
    assert path.labels["proven"].all()


def test_a_pair_that_helps_only_together_is_found_among_many_columns():
    rng, x, signal = correlated(0, 600, 120, 4)
    x[:, 71] = x[:, 70] + 0.03 * rng.normal(size=600)
    levels = np.eye(6)[rng.integers(6, size=600)][:, 1:]
    y = signal + 12 * (x[:, 70] - x[:, 71]) + levels[:, 0] + 0.3 * rng.normal(size=600)
    design, strict = design_of(np.c_[x, levels], y, widths=[1] * 120 + [5]), criterion(16.0)
    path, walked = Subset(ranker=strict, time_limit=20).path(design), Forward(ranker=strict).path(design)
    row = winner(path, design, strict)
    assert np.flatnonzero(path.terms[row]).tolist() == [0, 1, 2, 3, 70, 71, 120]
    assert not (walked.terms == path.terms[row]).all(axis=1).any()
    assert path.size[path.labels["proven"]].tolist() == [0, 11, 125]


def test_wide_data_with_a_small_limit_is_searched_whole():
    rng, x, _ = correlated(1, 40, 300, 0)
    x[:, 200] = x[:, 17] - x[:, 250] + 0.01 * rng.normal(size=40)
    y = x[:, 200] - x[:, 17] + x[:, 250] + 1e-4 * rng.normal(size=40)
    path = Subset(ranker=BIC, max_size=3).path(design_of(x, y))
    assert np.flatnonzero(path.terms[3]).tolist() == [17, 200, 250]
    assert path.labels["proven"][3]


def test_the_smallest_perfect_model_wins_without_listing_its_supersets():
    _, x, signal = correlated(2, 200, 50, 3)
    design = design_of(x, signal)
    path = Subset(ranker=BIC, every_size=True, time_limit=20).path(design)
    assert np.flatnonzero(path.terms[winner(path, design, BIC)]).tolist() == [0, 1, 2]
    assert path.size.tolist() == list(range(51))
    assert path.deviance[3:] == pytest.approx(0, abs=1e-18)


def test_columns_that_all_tie_at_no_gain_are_not_listed():
    x = linalg.hadamard(64)[:, 1:].astype(float)
    path = Subset(ranker=BIC, every_size=True, time_limit=20).path(
        design_of(x[:, :40], 2 * x[:, 5] + x[:, 50])
    )
    assert path.deviance == pytest.approx([5 * 64] + [64] * 40)


def test_a_constant_response_keeps_no_term():
    _, x, _ = correlated(3, 60, 35, 0)
    design = design_of(x, np.full(60, 2.5))
    path = Subset(ranker=lambda design: BIC(design_of(x, x[:, 0])), time_limit=20).path(design)
    assert path.deviance == pytest.approx(0)
    assert path.coefficients.intercepts == pytest.approx(2.5)


def test_a_search_out_of_time_is_an_error_unless_that_was_accepted():
    rng, x, signal = correlated(4, 100, 400, 3)
    design, options = design_of(x, signal + 0.2 * rng.normal(size=100)), {"max_size": 20, "time_limit": 0.01}
    strict = criterion(20.0)
    with pytest.raises(DataError, match=r"time limit of 0.01 s.*3 columns: t0, t1 and t2\..*max=.*stepwise"):
        Subset(ranker=strict, **options).path(design)
    path = Subset(ranker=strict, accept_unproven=True, **options).path(design)
    assert np.flatnonzero(path.terms[winner(path, design, strict)]).tolist() == [0, 1, 2]
    assert not path.labels["proven"].any()
    assert "not proven" in path.notes[-1]


def test_a_search_out_of_time_does_no_worse_than_stepwise():
    rng, x, _ = correlated(8, 100, 400, 0)
    x[:, 9] = x[:, 0] + x[:, 1] + 0.8 * rng.normal(size=100)
    design, strict = design_of(x, x[:, 0] + x[:, 1] + 0.1 * rng.normal(size=100)), criterion(13.0)
    assert Forward(ranker=strict, max_size=20).path(design).terms[1:, 9].all()
    assert np.flatnonzero(Stepwise(ranker=strict, max_size=20).path(design).terms[-1]).tolist() == [0, 1]
    path = Subset(ranker=strict, max_size=20, time_limit=0.01, accept_unproven=True).path(design)
    assert np.flatnonzero(path.terms[winner(path, design, strict)]).tolist() == [0, 1]


def test_kept_terms_must_fit_within_the_limit():
    _, x, signal = correlated(5, 30, 5, 2)
    design = design_of(x, signal, kept=[2, 3])
    assert Subset(ranker=BIC, max_size=2).path(design).size.tolist() == [2]
    with pytest.raises(DataError, match="kept terms have 2 columns"):
        Subset(ranker=BIC, max_size=1).path(design)


def test_models_that_separate_all_rows_are_left_out():
    _, x, signal = correlated(6, 60, 6, 2)
    design = design_of(x, signal > 0, "binomial")
    path = Subset(ranker=AIC).path(design)
    assert not path.terms[:, :2].all(axis=1).any()
    assert path.deviance == pytest.approx([fitted(design, terms)[1] for terms in path.terms])
    assert "separate the outcomes" in path.notes[0]


def test_a_term_that_separates_alone_is_an_error_unless_the_fit_is_firths():
    _, x, _ = correlated(7, 60, 5, 0)
    design = design_of(x, x[:, 3] > 0, "binomial")
    with pytest.raises(DataError, match="t3 separates"):
        Subset(ranker=AIC).path(design)
    path = Subset(ranker=AIC, estimator=Firth()).path(design)
    assert np.flatnonzero(path.terms[winner(path, design, AIC)]).tolist() == [3]


def test_each_fold_is_searched_for_itself():
    design = problem("factors", "gaussian", 0, 7)
    method, splits = Subset(ranker=AIC, every_size=True), design.splits([np.arange(20), np.arange(20, 40)])
    path = method.path(design)
    found = resampled(method, design, path, splits, lambda split, models: split.training().deviances(models))
    for split, deviances in zip(splits, found, strict=True):
        best = best_by_size(split.training())
        assert deviances == pytest.approx([best[max(d for d in best if d <= size)][0] for size in path.size])


def test_a_scale_with_no_formula_for_its_inverse_is_inverted_from_above():
    deviances = np.geomspace(1e-9, 1e9, 19)
    found = Scale.increasing(np.cbrt).inverse(np.cbrt(deviances)) / deviances
    assert ((found >= 1) & (found < 1 + 1e-9)).all()
