"""The searches' bounds and choices against fitting every model, on rows that mislead a Newton step."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from scipy import optimize, sparse, stats

from regspec.estimators.estimator import Estimator
from regspec.methods import stepwise
from regspec.methods.stepwise import Backward, Forward, Stepwise
from regspec.methods.subset import Subset
from regspec.problem.coefficients import Coefficients
from regspec.runtime import jobs
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.search import subset_search
from regspec.solvers.search.deletion_bound import deletion_bound
from regspec.solvers.search.likelihood_moves import LikelihoodMoves
from regspec.solvers.search.refitting import Refitter
from tests import responses
from tests.designs import design_of
from tests.methods.brute_force import best_by_size, criterion, fitted, problem
from tests.methods.test_shortlist import ranked

AIC = criterion(2.0)
FAMILIES = [kind for kind in responses.KINDS if kind != "gaussian" and not kind.startswith("quasi")]
TROUBLES = ["outliers", "strong", "rare level"]
TERMS = 5
MODELS = np.array(list(product([False, True], repeat=TERMS)))


@pytest.fixture(autouse=True)
def one_job():
    with jobs.job():
        yield


def troubled(family, trouble, seed):
    """Five correlated columns on few rows, with extreme values, large effects, or a level of one outcome."""
    random = np.random.default_rng([seed, TROUBLES.index(trouble)])
    n = 45
    x = random.normal(size=(n, TERMS)) + random.normal(size=(n, 1))
    signal = x @ random.normal(size=TERMS)
    signal *= (2.2 if trouble == "strong" else 0.8) / signal.std()
    y, follow_up = responses.drawn(family, signal, random)
    if trouble == "outliers":
        rows = random.integers(n, size=3)
        x[rows, [0, 2, 4]] = random.choice([-1, 1], 3) * 10 ** random.uniform(0.7, 2.5, 3)
    if trouble == "rare level":
        x[:, 1] = np.isin(np.arange(n), np.argsort(y, kind="stable")[:3])
    return design_of(x, y, responses.family_for(family, y, follow_up), follow_up=follow_up)


def every_deviance(design):
    """By a model's terms, its deviance from the general solver, which has no bound in it."""
    return {tuple(terms): fit_columns(design, np.flatnonzero(terms)).deviance for terms in MODELS}


def is_separated(design, deviance):
    return design.family.interpolates and deviance < design.loss.least_deviance + 1e-3


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_bound_exceeds_the_deviance_that_it_bounds(family, trouble):
    design = troubled(family, trouble, 0)
    deviances = every_deviance(design)
    refitter = Refitter(design)
    every_term = np.arange(TERMS)
    for terms in MODELS:
        deviance = deviances[tuple(terms)]
        moves = LikelihoodMoves(design, terms)
        proven = moves.forecast(every_term, moves.least_squares(every_term)[1])[1]
        after = np.array([deviances[tuple(terms ^ (every_term == term))] for term in every_term])
        assert (proven <= after + 1e-7).all()
        # A refit whose cutoff is just above its deviance must run to the end.
        assert not refitter.fit(moves.fit.members, None, deviance + 1e-6).beaten


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("family", FAMILIES)
def test_searches_choose_what_fitting_every_model_does(family, trouble, monkeypatch):
    monkeypatch.setattr(subset_search, "CHEAP_TERMS", 0)
    design = troubled(family, trouble, 1)
    ranking = AIC(design)
    scores = {
        terms: float(ranking(deviance, sum(terms)))
        for terms, deviance in every_deviance(design).items()
        if not is_separated(design, deviance)
    }
    path = Subset(ranker=AIC, top=6, in_fold=True).path(design)
    assert ranking(path.deviance, path.size).min() == pytest.approx(min(scores.values()), abs=1e-5)
    assert [scores[tuple(terms)] for terms in path.shortlist.terms] == pytest.approx(
        sorted(scores.values())[:6], abs=1e-5
    )

    def best_neighbour(terms, flippable):
        flips = np.eye(TERMS, dtype=bool)[flippable]
        return min(scores.get(tuple(terms ^ flip), np.inf) for flip in flips)

    forward = Forward(ranker=AIC, in_fold=True).path(design)
    expected = [best_neighbour(terms, ~terms) for terms in forward.terms[:-1]]
    assert ranking(forward.deviance, forward.size)[1:] == pytest.approx(expected, abs=1e-5)
    backward = Backward(ranker=AIC, in_fold=True).path(design)
    expected = [best_neighbour(terms, terms) for terms in backward.terms[1:]]
    assert ranking(backward.deviance, backward.size)[:-1] == pytest.approx(expected, abs=1e-5)
    last = Stepwise(ranker=AIC, in_fold=True).path(design).terms[-1]
    assert best_neighbour(last, np.ones(TERMS, bool)) > scores[tuple(last)] - 1e-5


def deviance_on_a_grid_of_theta(x, y):
    """The least negative binomial deviance, from the saturated Poisson model, over convex fits at fixed θ."""
    x = np.c_[np.ones(len(y)), x]
    beta = np.linalg.lstsq(x, np.log(y + 0.5))[0]
    least = np.inf
    for theta in np.geomspace(0.3, 1e6, 25):
        for _ in range(8):
            mean = np.exp(x @ beta)
            curvature = mean * theta * (theta + y) / (theta + mean) ** 2
            step = np.linalg.solve(x.T * curvature @ x, x.T @ ((y - mean) * theta / (theta + mean)))
            beta += step / max(1, np.abs(x @ step).max())
        log_likelihood = stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(x @ beta)))
        least = min(least, 2 * (stats.poisson.logpmf(y, y) - log_likelihood).sum())
    return least


@pytest.mark.parametrize("seed", [8, 34, 47, 52, 54, 95])
def test_a_likelihood_with_two_maxima_in_theta_is_searched_at_the_higher(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(20, 4)) + random.normal(size=(20, 1))
    y = random.poisson(np.exp(1 + 1.3 * x[:, 0] + 0.3 * x[:, 2]) * random.gamma(5, 0.2, 20))
    design = design_of(x, y, responses.KINDS["negbin"][0])
    path = Subset(ranker=AIC).path(design)
    for terms in np.array(list(product([False, True], repeat=4))):
        on_grid = deviance_on_a_grid_of_theta(x[:, terms], y)
        assert fit_columns(design, np.flatnonzero(terms)).deviance < on_grid + 1e-5
        assert path.deviance[terms.sum()] < on_grid + 1e-5


@pytest.mark.parametrize("kind", ["plain", "chained", "weighted", "no intercept", "perfect"])
@pytest.mark.parametrize("family", ["binomial", "probit", "cloglog", "poisson", "tweedie", "cox"])
def test_deleting_any_set_of_columns_costs_at_least_the_sum_of_their_costs(kind, family):
    design = problem(kind, family, 3, 6)
    refitter = Refitter(design)
    fit = refitter.fit_with_intercepts(np.arange(6))
    bound = deletion_bound(refitter.data, fit.members, fit.last_step, 6)
    models = np.array(list(product([False, True], repeat=6)))[:-1]
    rises = np.array([fitted(design, terms)[1] for terms in models]) - fit.deviance
    assert 0.05 < ((~models @ bound.costs - bound.allowance) / rises).max() <= 1


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial", "cox"])
def test_a_long_forward_walk_ends_once_the_full_model_could_not_win(family, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 20))
    y, follow_up = responses.drawn(family, x[:, 0] - x[:, 1], random)
    design = design_of(x, y, responses.KINDS[family][0], follow_up=follow_up)
    strict = criterion(10.0)
    whole = Forward(ranker=strict, stop_when_beaten=True).path(design)
    assert len(whole) == 21
    monkeypatch.setattr(stepwise, "LONG_WALK", 0)
    short = Forward(ranker=strict, stop_when_beaten=True).path(design)
    scores = whole.deviance + 10 * whole.size
    is_beaten = whole.deviance[-1] + 10 * whole.size > np.minimum.accumulate(scores)
    assert scores.argmin() < len(short) == is_beaten.argmax() + 1 < 15
    assert (short.terms == whole.terms[: len(short)]).all()


@dataclass(frozen=True)
class OnlyFits(Estimator):
    def fit(self, design, columns, start=None):
        return fit_columns(design, columns)

    def fitted(self, design, solution):
        raise AssertionError("A search needs no standard errors.")


@pytest.mark.parametrize(
    "kind", ["plain", "kept", "factors", "hierarchy", "empty cells", "nested", "aliased"]
)
def test_an_estimator_that_only_fits_has_an_exact_search(kind, monkeypatch):
    design = problem(kind, "gaussian", 1, 7)
    best = best_by_size(design)
    path = Subset(ranker=AIC, estimator=OnlyFits()).path(design)
    assert path.size.tolist() == list(best)
    assert path.terms.tolist() == [terms.tolist() for _, terms in best.values()]
    assert design.deviances(path.coefficients) == pytest.approx([deviance for deviance, _ in best.values()])
    assert path.labels["proven"].all()

    monkeypatch.setattr(subset_search, "CHEAP_TERMS", 0)
    for top, within in (9, None), (None, 4.0):
        listed = Subset(ranker=AIC, estimator=OnlyFits(), top=top, within=within).path(design).shortlist
        assert listed.delta == pytest.approx(
            Subset(ranker=AIC, top=top, within=within).path(design).shortlist.delta
        )
        if kind != "aliased":  # the brute force also lists the models with a copy of an earlier column
            scores = np.sort(list(ranked(design, 99).values()))
            deltas = scores - scores[0]
            assert listed.delta == pytest.approx(deltas[deltas <= (within or np.inf)][:top], abs=1e-6)


@dataclass(frozen=True)
class Median(OnlyFits):
    """Least absolute deviations, by linear programming. It notes each set of columns that it fits."""

    fitted_sets: list

    def fit(self, design, columns, start=None):
        self.fitted_sets.append(tuple(columns))
        x = np.c_[np.ones(len(design.y)), design.dense(columns)]
        n, k = x.shape
        result = optimize.linprog(
            np.r_[np.zeros(k), np.ones(2 * n)],
            A_eq=sparse.hstack([x, sparse.eye(n), -sparse.eye(n)]),
            b_eq=design.y,
            bounds=[(None, None)] * k + [(0, None)] * (2 * n),
        )
        return Solution(Coefficients(result.x[:1], columns, result.x[None, 1:k]), result.fun)


def test_the_search_for_a_loss_with_no_derivatives_prunes_and_is_exact(monkeypatch):
    monkeypatch.setattr(subset_search, "CHEAP_TERMS", 0)
    random = np.random.default_rng(2)
    x = random.normal(size=(40, 7)) + random.normal(size=(40, 1))
    design = design_of(x, 2 * x[:, 1] - 2 * x[:, 4] + x[:, 6] + random.standard_t(3, 40) / 2)
    median = Median([])
    listed = Subset(ranker=AIC, estimator=median, top=3).path(design).shortlist
    assert len(set(median.fitted_sets)) < 2**7 / 2
    models = np.array(list(product([False, True], repeat=7)))
    scores = [AIC(design)(median.fit_terms(design, terms).deviance, terms.sum()) for terms in models]
    assert (listed.terms == models[np.argsort(scores)[:3]]).all()


@dataclass(frozen=True)
class Erratic(OnlyFits):
    """Its deviance is at its lowest for one model that neither a walk nor any bound would lead to."""

    deviance_never_rises = False

    def fit(self, design, columns, start=None):
        solution = fit_columns(design, columns)
        return Solution(solution.coefficients, 1e-3) if columns.tolist() == [3, 4] else solution


def test_an_estimator_whose_deviance_may_rise_has_every_model_fitted(monkeypatch):
    monkeypatch.setattr(subset_search, "CHEAP_TERMS", 0)
    random = np.random.default_rng(3)
    x = random.normal(size=(60, 5))
    design = design_of(x, 3 * x[:, 0] + 2 * x[:, 1] + random.normal(size=60))
    path = Subset(ranker=AIC, estimator=Erratic()).path(design)
    assert np.flatnonzero(path.terms[AIC(design)(path.deviance, path.size).argmin()]).tolist() == [3, 4]
