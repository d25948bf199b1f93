"""The walks against ones that refit every move from scratch."""

import numpy as np
import pytest
from scipy import linalg, sparse, stats

import regspec
from regspec.errors import DataError
from regspec.estimators.firth import Firth
from regspec.methods.stepwise import Backward, Forward, Hybrid, Stepwise
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.search.likelihood_moves import LikelihoodMoves
from regspec.solvers.search.ranking import Ranking, Scale
from regspec.solvers.search.refitting import Refitter
from regspec.tuning.counterparts import resampled
from tests import responses
from tests.designs import design_of
from tests.methods.brute_force import problem

FAMILIES = ["gaussian", "binomial", "poisson"]


def aic(design):
    gaussian = design.family.name == "gaussian"
    floor = 1e-20 * design.weights @ design.y**2 if gaussian else 0.0
    scale = Scale.logarithmic(design.n) if gaussian else Scale.linear(1)
    return Ranking(scale, 2.0 * np.arange(design.p + 1) + 1000, floor)


def awkward(seed, family, n=120):
    """Correlated columns, factors (one nested, one with a rare level), an interaction and aliased columns."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    group = np.eye(4)[rng.choice(4, n, p=[0.4, 0.3, 0.26, 0.04])][:, 1:]
    nested = np.c_[group[:, 0] + group[:, 1], rng.random(n) < 0.4]
    extra = [x[:, 0] - x[:, 2], np.full(n, 3.0)] if seed % 2 else rng.normal(size=(2, n))
    columns = np.column_stack([x, group, nested, *extra, x[:, :1] * group])
    offset = rng.normal(size=n) / 4
    eta = x @ rng.normal(size=4) / 3 + group[:, 0] * x[:, 0] / 2 + offset - 0.5
    y = {
        "gaussian": eta + rng.normal(size=n),
        "binomial": rng.random(n) < 1 / (1 + np.exp(-eta)),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    return design_of(
        sparse.csc_array(columns) if seed % 4 == 2 else columns, y, family,
        widths=[1, 1, 1, 1, 3, 2, 1, 1, 3], margins={8: (0, 4)}, kept=[3] * (seed % 3 == 0),
        intercept=seed % 5 != 0, offset=offset, relative=rng.uniform(0.5, 2, n),
    )  # fmt: skip


def refitted(design, terms):
    solution = fit_columns(design, design.layout.columns_of(terms))
    return solution.deviance, len(solution.coefficients.columns)


def neighbours(design, terms, add, remove):
    """The deviance and size after each move that the hierarchy and the rank allow."""
    layout, size = design.layout, refitted(design, terms)[1]
    for term in np.flatnonzero(np.where(terms, remove, add) & ~layout.kept):
        after = terms ^ (np.arange(len(terms)) == term)
        if all(after[list(margins)].all() for upper, margins in layout.margins.items() if after[upper]):
            outcome = refitted(design, after)
            if terms[term] or outcome[1] > size:
                yield outcome


def best_score(design, terms, add, remove):
    return min((aic(design)(*outcome) for outcome in neighbours(design, terms, add, remove)), default=np.inf)


def checked_scores(design, path):
    deviance, size = zip(*(refitted(design, terms) for terms in path.terms), strict=True)
    assert path.size.tolist() == list(size)
    np.testing.assert_allclose(path.deviance, deviance, rtol=1e-9)
    np.testing.assert_allclose(design.deviances(path.coefficients), deviance, rtol=1e-9)
    assert path.terms[:, design.layout.kept].all()
    return aic(design)(path.deviance, path.size)


@pytest.fixture(params=[(seed, family) for seed in range(6) for family in FAMILIES], ids=str)
def design(request):
    return awkward(*request.param)


def test_forward_takes_the_best_addition_until_none_adds_rank(design):
    path = Forward(ranker=aic).path(design)
    expected = [best_score(design, terms, True, False) for terms in path.terms]
    np.testing.assert_allclose([*checked_scores(design, path)[1:], np.inf], expected, rtol=1e-10)


def test_backward_takes_the_best_removal_from_the_full_rank(design):
    path = Backward(ranker=aic).path(design)
    expected = [best_score(design, terms, False, True) for terms in path.terms]
    np.testing.assert_allclose([np.inf, *checked_scores(design, path)[:-1]], expected, rtol=1e-10)
    assert path.size[-1] == refitted(design, np.ones(9, bool))[1]


@pytest.mark.parametrize("start_full", [False, True])
def test_stepwise_takes_the_best_move_until_none_improves(design, start_full):
    path = Stepwise(ranker=aic, start_full=start_full).path(design)
    scores = checked_scores(design, path)
    expected = [best_score(design, terms, True, True) for terms in path.terms]
    np.testing.assert_allclose(scores[1:], expected[:-1], rtol=1e-10)
    assert expected[-1] > scores[-1]
    assert (np.diff(scores) < 1e-7).all()


@pytest.mark.parametrize("family", [kind for kind in responses.KINDS if kind not in FAMILIES])
@pytest.mark.parametrize("method", [Forward, Backward])
def test_each_step_is_the_best_move_in_every_family(method, family):
    design, adds = problem("weighted" if method is Forward else "factors", family, 1, 5), method is Forward
    path = method(ranker=aic).path(design)
    before, after = (slice(None, -1), slice(1, None))[:: 1 if adds else -1]
    expected = [best_score(design, terms, adds, not adds) for terms in path.terms[before]]
    assert len(expected) >= 4
    np.testing.assert_allclose(checked_scores(design, path)[after], expected, rtol=1e-10)


def test_hybrid_lists_one_model_of_each_size_that_it_saw(design):
    path = Hybrid(ranker=aic).path(design)
    checked_scores(design, path)
    assert (np.diff(path.size) > 0).all()


def test_hybrid_drops_a_proxy_that_forward_keeps():
    a, b, noise, error = np.random.default_rng(0).normal(size=(4, 200))
    design = design_of(np.c_[a + b + noise / 2, a, b], a + b + error / 10)
    assert Forward(ranker=aic).path(design).terms[2, 0]
    assert Hybrid(ranker=aic).path(design).terms[1:3].tolist() == [[True, False, False], [False, True, True]]


@pytest.mark.parametrize("method", [Forward, Backward])
def test_stopping_first_ends_before_the_first_step_that_does_not_improve(design, method):
    order = slice(None, None, 1 if method is Forward else -1)
    whole, short = (method(ranker=aic, stop_first=stop).path(design) for stop in (False, True))
    rises = np.diff(aic(design)(whole.deviance, whole.size)[order], append=np.inf) > 1e-7
    assert short.terms[order].tolist() == whole.terms[order][: rises.argmax() + 1].tolist()


def pvalue(design, one, other):
    (smaller, few), (larger, many) = sorted([one, other], key=lambda outcome: outcome[1])
    if few == many:
        return 1.0
    if design.family.name != "gaussian":
        return stats.chi2.sf(smaller - larger, many - few)
    spare = design.n - many - design.layout.intercept
    return stats.f.sf((smaller - larger) / (many - few) / (larger / spare), many - few, spare)


@pytest.mark.parametrize("method", [Forward, Backward, Stepwise])
def test_pvalue_walks_take_the_most_extreme_test_and_end_when_none_passes(design, method):
    path = method(ranker=aic, pvalues=(0.1, 0.15)).path(design)
    assert path.settled
    for step, terms in enumerate(path.terms):
        here = refitted(design, terms)
        entries = [
            pvalue(design, here, to) for to in neighbours(design, terms, method is not Backward, False)
        ]
        exits = [pvalue(design, here, to) for to in neighbours(design, terms, False, method is not Forward)]
        if step + 1 == len(path):
            assert min(entries, default=1) > 0.1
            assert max(exits, default=0) <= 0.15
        else:
            expected = max(exits) if max(exits, default=0) > 0.15 else min(entries)
            taken = pvalue(design, here, refitted(design, path.terms[step + 1]))
            assert taken == pytest.approx(expected, rel=1e-5)


def test_pvalues_that_would_cycle_end():
    path = Stepwise(ranker=aic, pvalues=(0.9, 0.01)).path(awkward(1, "gaussian"))
    assert len({terms.tobytes() for terms in path.terms}) == len(path) > 1


def test_pvalues_that_underflow_still_rank_the_terms():
    x = np.random.default_rng(0).normal(size=(20000, 3))
    path = Forward(ranker=aic, pvalues=(0.05, 0.1)).path(design_of(x[:, :2], x @ [2, 3, 1]))
    assert path.terms[1].tolist() == [False, True]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_forward_works_with_more_columns_than_rows(family, storage):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(40, 60))
    y = rng.poisson(np.exp(x[:, 9] / 2))
    design = design_of(
        storage(x), y > 0 if family == "binomial" else y, family, counts=rng.integers(1, 3, 40)
    )
    path = Forward(ranker=aic, max_size=3).path(design)
    expected = [best_score(design, terms, True, False) for terms in path.terms[:-1]]
    assert path.size.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(checked_scores(design, path)[1:], expected, rtol=1e-10)
    assert "moments" not in vars(design)


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid, Stepwise])
def test_a_raw_polynomial_loses_no_digits(method):
    rng = np.random.default_rng(8)
    t = rng.uniform(1, 2, 200)
    design = design_of(np.vander(t, 8)[:, :-1], np.sin(9 * t) + rng.normal(size=200) / 1e3)
    path = method(ranker=aic).path(design)
    np.testing.assert_allclose(path.deviance, [refitted(design, terms)[0] for terms in path.terms], rtol=1e-7)


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid, Stepwise])
def test_of_two_equal_terms_the_earlier_wins_and_a_perfect_fit_is_found(method):
    x = np.random.default_rng(9).normal(size=(30, 5))
    design = design_of(np.c_[x, -2 * x[:, 1]], x[:, 1] + x[:, 3])
    path = method(ranker=aic).path(design)
    best = aic(design)(path.deviance, path.size).argmin()
    assert np.flatnonzero(path.terms[best]).tolist() == [1, 3]


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid, Stepwise])
def test_no_candidate_is_larger_than_the_limit_or_the_criterion_allows(method):
    def at_most_four(design):
        ranking = aic(design)
        ranking.penalty[5:] = np.inf
        return ranking

    design = awkward(4, "gaussian")
    assert 0 < method(ranker=aic, max_size=2).path(design).size.max() <= 2
    assert 0 < method(ranker=at_most_four).path(design).size.max() <= 4


def test_backward_points_to_forward_when_rows_are_too_few():
    x = np.random.default_rng(10).normal(size=(10, 10))
    with pytest.raises(DataError, match="select=forward"):
        Backward(ranker=aic).path(design_of(x[:, 1:], x[:, 0]))


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid, Stepwise])
def test_a_term_that_separates_alone_is_an_error_but_for_firth(method):
    x = np.random.default_rng(11).normal(size=(60, 4))
    design = design_of(x, x[:, 2] > 0, "binomial")
    with pytest.raises(DataError, match=r"^t2 separates"):
        method(ranker=aic).path(design)
    firth = method(ranker=aic, estimator=Firth())
    path = firth.path(design)
    solution = firth.solution(design, path, aic(design)(path.deviance, path.size).argmin())
    assert solution.coefficients.columns.tolist() == [2]
    assert not solution.separated


def test_a_walk_ends_before_a_model_that_separates_all_rows():
    x = np.random.default_rng(12).normal(size=(80, 5))
    design = design_of(x, x[:, 1] + x[:, 3] > 0, "binomial")
    path = Forward(ranker=aic).path(design)
    assert path.size.tolist() == [0, 1]
    assert "t1 and t3" in path.notes[0]
    assert not Stepwise(ranker=aic).path(design).terms[:, [1, 3]].all(axis=1).any()
    with pytest.raises(DataError, match=r"separates.*select=forward"):
        Backward(ranker=aic).path(design)


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid])
def test_folds_that_lack_a_level_or_separate_still_contribute(method):
    rng = np.random.default_rng(13)
    x = np.c_[np.linspace(-1, 1, 40), rng.normal(size=40), np.isin(np.arange(40), [0, 5, 35])]
    design = design_of(x, (x[:, 0] > 0) ^ np.isin(np.arange(40), [5, 30]), "binomial")
    selection = method(ranker=aic)
    path = selection.path(design)
    splits = design.splits([np.arange(fold, 40, 5) for fold in range(5)])
    models = resampled(selection, design, path, splits, lambda split, coefficients: coefficients)
    assert all(((each.slopes != 0).sum(axis=1) <= path.size).all() for each in models)
    assert set(models[0].columns) <= {1}
    own = selection.path(splits[1].training()).coefficients
    np.testing.assert_array_equal(models[1].dense(3), own.dense(3))


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid])
def test_terms_that_tie_are_taken_in_formula_order(method):
    x = linalg.hadamard(16)[:, 1:7].astype(float)
    path = method(ranker=aic).path(design_of(x[:, :5], x.sum(axis=1) * 0.37))
    assert path.terms.tolist() == np.tri(6, 5, -1, dtype=bool).tolist()


@pytest.mark.parametrize("method", [Forward, Backward, Hybrid, Stepwise])
def test_a_limit_below_the_kept_terms_is_an_error(method):
    with pytest.raises(DataError, match="kept terms have 1 column, and max= allows 0"):
        method(ranker=aic, max_size=0).path(awkward(3, "gaussian"))


@pytest.mark.parametrize("family", ["binomial", "poisson", "probit", "ordinal", "multinomial"])
@pytest.mark.parametrize("method", [Forward, Backward])
def test_bounds_spare_most_refits_and_never_the_best(family, method, monkeypatch):
    rng = np.random.default_rng(15)
    x = rng.normal(size=(700, 10)) + rng.normal(size=(700, 1))
    eta = x[:, :4] @ [0.6, -0.5, 0.2, 0.1]
    design = design_of(x, responses.drawn(family, eta, rng)[0], responses.KINDS[family][0])
    refits, fitted = [], Refitter.fit
    monkeypatch.setattr(Refitter, "fit", lambda *arguments: refits.append(1) or fitted(*arguments))
    path, adds = method(ranker=aic).path(design), method is Forward
    before, after = (slice(None, -1), slice(1, None))[:: 1 if adds else -1]
    expected = [best_score(design, terms, adds, not adds) for terms in path.terms[before]]
    np.testing.assert_allclose(checked_scores(design, path)[after], expected, rtol=1e-10)
    assert len(refits) < 55 / 2


@pytest.mark.parametrize("seed", range(20))
def test_bounds_hold_with_nearly_aliased_columns_beside_a_level_with_no_counts(seed):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=(80, 4)), np.arange(80) % 4
    level = np.eye(4)[group][:, 1:]
    y = rng.poisson(np.exp(x[:, 0] / 2)) * (group > 0)
    near = level[:, :1] + 1e-4 * x[:, 1:3]
    design = design_of(np.c_[x[:, [0, 3]], near, level], y, "poisson", widths=[1, 1, 1, 1, 3], kept=[4])
    path = Forward(ranker=aic).path(design)
    expected = [best_score(design, terms, True, False) for terms in path.terms[:-1]]
    np.testing.assert_allclose(aic(design)(path.deviance, path.size)[1:], expected, rtol=1e-8)


@pytest.mark.parametrize("family", ["cox", "multinomial", "ordinal", "probit"])
def test_a_walk_through_wide_noise_ends_before_a_fit_that_does_not_exist(family):
    rng = np.random.default_rng(16)
    y, follow_up = responses.drawn(family, np.zeros(30), rng)
    if follow_up is not None:
        follow_up.stop[:] += rng.random(30)
    design = design_of(rng.normal(size=(30, 80)), y, responses.KINDS[family][0], follow_up=follow_up)
    path = Forward(ranker=aic).path(design)
    assert "separate the outcomes" in path.notes[0]
    assert path.deviance[-1] > 0.1
    assert path.deviance == pytest.approx(design.deviances(path.coefficients), rel=1e-6)


def test_signs_are_refused():
    with pytest.raises(regspec.SpecError, match="select= takes no positive="):
        regspec.parse("y ~ a + b | select=forward | positive=a")


@pytest.mark.parametrize("family", [kind for kind in responses.KINDS if kind not in ("gaussian", "negbin")])
def test_each_moves_bound_lies_just_below_its_deviance(family):
    rng = np.random.default_rng(17)
    x = rng.normal(size=(1500, 8)) + rng.normal(size=(1500, 1))
    y, follow_up = responses.drawn(family, x[:, 0] - x[:, 1] / 2, rng)
    # Columns that differ between strata make the coupling of rows count.
    x[:, 2:] += 0 if follow_up is None else follow_up.stratum[:, None]
    design = design_of(x, y, responses.family_for(family, y, follow_up), follow_up=follow_up)
    inside, terms = np.arange(8) % 2 == 0, np.arange(2, 8)
    moves = LikelihoodMoves(design, inside | (np.arange(8) == 1))
    guess, least = moves.forecast(terms, moves.least_squares(terms)[1])
    after = np.array([refitted(design, moves.qr.terms ^ (np.arange(8) == term))[0] for term in terms])
    assert guess - moves.fit.deviance == pytest.approx(after - moves.fit.deviance, rel=0.04, abs=1e-3)
    assert (least <= after).all()
    # One step would turn the residual of a row far in cloglog's upper tail, and then it proves nothing.
    # The rate that is proven for a set with m cases is m times Cox's, so its bound is that much wider.
    if family not in ("cloglog", "clogit"):
        assert (after - least < 0.25 * np.abs(after - moves.fit.deviance) + 0.01).all()


@pytest.mark.parametrize("family", ["probit", "cloglog", "negbin", "ordinal", "multinomial"])
def test_an_outlying_row_hides_no_gain_from_a_bound(family):
    """Such a row has nearly all its column's curvature, and loses it in the first step."""
    rng = np.random.default_rng(18)
    x = rng.normal(size=(120, 60)) + rng.normal(size=(120, 1))
    y, terms = responses.drawn(family, x[:, 0] + x.mean(axis=1), rng)[0], np.arange(1, 60)
    x[rng.integers(120, size=59), terms] = rng.choice([-1, 1], 59) * 10 ** rng.uniform(1, 4, 59)
    design = design_of(x, y, responses.KINDS[family][0])
    moves = LikelihoodMoves(design, np.arange(60) == 0)
    least = moves.forecast(terms, moves.least_squares(terms)[1])[1]
    assert (least <= [refitted(design, np.isin(range(60), [0, term]))[0] for term in terms]).all()


@pytest.mark.parametrize("method", ["forward", "backward", "hybrid", "stepwise(AIC, start=full)"])
def test_floors_spare_refits_of_a_loss_with_no_bound_and_change_no_step(method, monkeypatch):
    rng = np.random.default_rng(19)
    x = rng.normal(size=(500, 30)) + 0.5 * rng.normal(size=(500, 1))
    x[:, 1] = x[:, 0] + 0.3 * x[:, 1]  # these two matter only together
    x[:, 5] = x[:, 3] + x[:, 4]
    data = {f"x{at}": column for at, column in enumerate(x.T)}
    data["y"] = rng.poisson(rng.gamma(2, np.exp(x[:, 0] - x[:, 1] + 0.3 * x[:, 2])))
    data["g"] = rng.choice(list("abcd"), 500)
    refits = []
    fitted = Refitter.fit
    monkeypatch.setattr(Refitter, "fit", lambda *arguments: refits.append(1) or fitted(*arguments))
    spec = f"y ~ . + g:x2 | family=negbin | select={method}"
    with_floors = regspec.fit(spec, data).path
    spared = len(refits)
    monkeypatch.setattr(Refitter, "has_several_minima", True)
    without = regspec.fit(spec, data).path
    assert list(with_floors["terms"]) == list(without["terms"])
    np.testing.assert_allclose(with_floors["score"], without["score"], rtol=1e-10)
    assert spared < 0.8 * (len(refits) - spared)
