"""The best few subsets against fitting every model, and their average."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec import limits
from regspec.methods.subset import Subset
from regspec.runtime import jobs
from regspec.solvers.search import subset_goals, subset_space
from tests.designs import design_of
from tests.methods.brute_force import criterion, every_model, problem

AIC = criterion(2.0)
KINDS = ["plain", "chained", "weighted", "kept", "factors", "hierarchy", "empty cells", "nested", "wide"]


@pytest.fixture(autouse=True)
def one_job():
    with jobs.job():
        yield


def ranked(design, largest):
    """The scores of the models in which each term that could go adds rank, by their terms."""
    models = {tuple(terms): (size, deviance) for terms, size, deviance in every_model(design)}

    def redundant(terms, size):
        smaller = ((*terms[:at], False, *terms[at + 1 :]) for at in np.flatnonzero(terms))
        return any(other in models and models[other][0] == size for other in smaller)

    return {
        terms: float(AIC(design)(deviance, size))
        for terms, (size, deviance) in models.items()
        if size <= largest and not redundant(terms, size)
    }


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        *product(KINDS, ["gaussian", "poisson"]),
        *product(["hierarchy"], ["binomial", "probit", "negbin", "cox", "multinomial", "ordinal"]),
    ],
)
def test_the_listed_models_are_the_best_of_all(kind, family, monkeypatch):
    monkeypatch.setattr(subset_goals, "LEAST_LISTING_ROWS", 2)
    design, largest = problem(kind, family, KINDS.index(kind), 7), 3 if kind == "wide" else 99
    scores = ranked(design, largest)
    deltas = np.sort(list(scores.values())) - min(scores.values())
    for top, within in (1, None), (9, None), (500, None), (None, 4.0), (5, 3.0):
        found = Subset(ranker=AIC, top=top, within=within, max_size=largest).path(design).shortlist
        assert found.delta == pytest.approx(deltas[deltas <= (within or np.inf)][:top], abs=1e-6)
        own = np.array([scores[tuple(terms)] for terms in found.terms])
        assert own - own[0] == pytest.approx(found.delta, abs=1e-6)
        assert len(np.unique(found.terms, axis=0)) == len(own)


def test_a_search_in_pieces_lists_each_model_once(monkeypatch):
    design = problem("plain", "gaussian", 1, 9)
    whole = Subset(ranker=AIC, top=30, max_size=3).path(design).shortlist
    monkeypatch.setattr(subset_space, "MOST_TREE_COLUMNS", 6)
    monkeypatch.setattr(subset_space, "COLUMNS_PER_TREE", 6)
    assert (Subset(ranker=AIC, top=30, max_size=3).path(design).shortlist.terms == whole.terms).all()


def test_the_bounds_list_the_best_of_more_models_than_could_be_fitted():
    random = np.random.default_rng(0)
    x = np.linalg.qr(np.c_[np.ones(400), random.normal(size=(400, 45))])[0][:, 1:]
    y = x[:, :4].sum(axis=1) * 20 + random.normal(size=400)
    found = Subset(ranker=criterion(6.0), top=40, time_limit=20).path(design_of(x, y)).shortlist
    # Orthonormal columns each take their own square from the residuals, so the models near the best are
    # known.
    squares, near = (y @ x) ** 2, np.eye(46, 45, dtype=bool)
    models = np.unique((found.terms[0] ^ near[:, None, None] ^ near[:, None] ^ near).reshape(-1, 45), axis=0)
    scores = np.sort(400 * np.log(400 * y.var() - models @ squares) + 6 * models.sum(axis=1))[:40]
    assert found.delta == pytest.approx(scores - scores[0], abs=1e-8)


def frame(columns=4):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(80, columns))).add_prefix("x")
    return data.assign(y=data.x0 + data.x1 / 4 + random.normal(size=80))


def test_the_average_weighs_each_models_coefficients_with_0_for_an_absent_term():
    data = frame()
    x, fits = np.c_[np.ones(80), data.iloc[:, :4]], []
    for chosen in product([False, True], repeat=4):
        used, beta = np.array([True, *chosen]), np.zeros(5)
        beta[used], (squares,), *_ = np.linalg.lstsq(x[:, used], data.y)
        fits.append((80 * np.log(squares) + 2 * used.sum(), beta))
    scores, betas = map(np.array, zip(*sorted(fits, key=lambda fit: fit[0])[:3], strict=True))
    fit = regspec.fit("y ~ . | select=subset(AIC, top=3, average=true)", data)
    mean = np.average(betas, axis=0, weights=np.exp((scores[0] - scores) / 2))
    assert fit.coef.reindex(["(Intercept)", *data.columns[:4]], fill_value=0).tolist() == pytest.approx(mean)
    assert fit.terms == list(data.columns[:4][mean[1:] != 0])


def test_too_many_models_within_the_distance_is_an_error(monkeypatch):
    monkeypatch.setattr(limits, "LISTED_MODELS", 50)
    with pytest.raises(regspec.DataError, match=r"limit of 50 models.*within="):
        regspec.fit("y ~ . | select=subset(BIC, within=1000)", frame(30))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("average=true", "Add top= or within="),
        ("cv, top=3", "Use AIC"),
        ("Cp, within=3", "Use AIC"),
        ("AIC(sigma=full), top=3", "Use AIC"),
        ("top=10001", "10,?000"),
        ("BIC, ridge=1", "L0"),
        ("size(2), ridge=1, top=2", "Leave out top="),
    ],
)
def test_options_that_do_not_go_together(options, words):
    with pytest.raises(regspec.SpecError, match=words):
        regspec.parse(f"y ~ . | select=subset({options})")
