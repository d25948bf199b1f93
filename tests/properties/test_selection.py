"""Best subset and the walks, against models that are each refitted from scratch."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import regspec
from regspec.families.follow_up import FollowUp
from regspec.families.subdistribution import CompetingFollowUp
from tests import responses
from tests.designs import design_of
from tests.methods.brute_force import every_model
from tests.properties.cases import FAMILIES, cases, seeds
from tests.properties.oracles import assert_close
from tests.properties.recipes import SELECTIONS, cases_with_recipes, information_criteria

WHOLE_PATH = "size(1000)"
with_criteria = cases().flatmap(lambda case: st.tuples(st.just(case), information_criteria(case.family)))


def loss(model, criterion, fitted):
    return model.score(criterion, fitted.eta, fitted.size) * (-1 if criterion == "adjR2" else 1)


def assert_no_worse(value, others):
    least = min(others, default=np.inf)
    assert value <= least + 1e-8 * abs(least)


@pytest.mark.parametrize(
    "strategy",
    # The bounds are tried hardest by many correlated columns.
    [*(cases([family]) for family in FAMILIES), cases(["gaussian"], numbers=7, factors=(), correlation=0.95)],
    ids=[*FAMILIES, "correlated"],
)
@given(st.data())
def test_best_subset_equals_brute_force_at_every_size(strategy, data):
    case = data.draw(strategy)
    best = {}
    for fitted in case.model.every_model():
        best[fitted.size] = min(fitted.deviance, best.get(fitted.size, np.inf))
    path = case.fit(f"select=subset({WHOLE_PATH})").path
    assert path["size"].tolist() == sorted(best)
    assert_close(path["deviance"], [best[size] for size in sorted(best)])


@given(with_criteria, st.integers(3, 12))
def test_best_subset_finds_the_criterions_best_of_all_models(problem, most):
    case, criterion = problem
    model, fit = case.model, case.fit(f"select=subset({criterion}, max={most})")
    assert fit.chosen["size"] <= most
    others = [loss(model, criterion, fitted) for fitted in model.every_model() if fitted.size <= most]
    assert_no_worse(loss(model, criterion, model.fit(fit.terms)), others)


@given(cases(numbers=9), st.sampled_from(["forward", "backward", "hybrid"]))
def test_no_walk_beats_best_subset_at_any_size(case, walk):
    best = case.fit(f"select=subset({WHOLE_PATH})").path.set_index("size")["deviance"]
    path = case.fit(f"select={walk}({WHOLE_PATH})").path
    assert (path["deviance"].to_numpy() >= best[path["size"]].to_numpy() * (1 - 1e-9)).all()


@given(cases(numbers=14, aliases=()), st.sampled_from(["AIC", "BIC"]))
def test_skipping_sizes_does_not_change_best_subsets_pick(case, criterion):
    every_size = case.fit(f"select=subset({WHOLE_PATH})").path
    assert_close(case.fit(f"select=subset({criterion})").chosen["score"], every_size[criterion].min(), 1e-9)


@given(cases_with_recipes(cases(folds=True, factors=("g", "h")), SELECTIONS))
def test_every_candidate_keeps_the_hierarchy_and_is_the_plain_fit_of_its_terms(problem):
    case, recipe = problem
    fit, model = case.fit(recipe), case.model
    for row, eta in zip(fit.path.itertuples(), model.link(fit.path_coef), strict=True):
        plain = model.fit(row.terms)
        assert model.is_allowed(row.terms)
        assert row.size == plain.size
        assert_close(row.deviance, plain.deviance)
        assert_close(model.deviance(eta), plain.deviance)


@given(cases() | cases(["gaussian"], ["wide"]))
def test_forward_is_nested_and_starts_from_the_kept_terms(case):
    path = case.fit("select=forward(L0(0.02))").path
    assert path["terms"][0] == list(case.keep)
    for before, after in pairwise(map(set, path["terms"])):
        assert before < after
        assert len(after - before) == 1


@given(with_criteria, st.sampled_from(["forward", "backward"]))
def test_each_step_is_the_best_move_and_the_walk_goes_to_the_end(problem, walk):
    case, criterion = problem
    model, forward = case.model, walk == "forward"
    visited = case.fit(f"select={walk}({criterion})").path["terms"].tolist()
    assert visited[0] == list(case.keep)
    assert max(other.size for other in model.neighbours(visited[-1]).values()) <= model.fit(visited[-1]).size
    for here, then in pairwise(visited if forward else visited[::-1]):
        size = model.fit(here).size
        moves = [
            other
            for other in model.neighbours(here).values()
            if np.sign(other.size - size) == 2 * forward - 1
        ]
        assert_no_worse(
            loss(model, criterion, model.fit(then)), [loss(model, criterion, move) for move in moves]
        )


@given(with_criteria, st.sampled_from(["null", "full"]))
def test_stepwise_improves_at_each_step_and_ends_where_no_move_does(problem, start):
    case, criterion = problem
    model, fit = case.model, case.fit(f"select=stepwise({criterion}, start={start})")
    losses = [loss(model, criterion, model.fit(terms)) for terms in fit.path["terms"]]
    for before, after in pairwise(losses):
        assert_no_worse(after, [before])
    assert_no_worse(
        losses[-1], [loss(model, criterion, other) for other in model.neighbours(fit.terms).values()]
    )


@given(cases(numbers=8, correlation=0.95, aliases=(), factors=(), interactions=()))
def test_hybrid_is_forward_with_removals_that_beat_the_best_smaller_model(case):
    model, here = case.model, frozenset(case.keep)
    best = {len(here): model.fit(here).deviance}

    def best_move(terms):
        return min(
            ((model.fit(here ^ {term}).deviance, here ^ {term}) for term in terms), default=(np.inf, here)
        )

    while len(here) < len(case.terms):
        deviance, here = best_move({*case.terms} - here)
        best[len(here)] = min(deviance, best.get(len(here), np.inf))
        while (move := best_move(here - {*case.keep}))[0] < best[len(move[1])] * (1 - 1e-9):
            best[len(move[1])], here = move
    assert_close(case.fit(f"select=hybrid({WHOLE_PATH})").path["deviance"], list(best.values()))


@given(with_criteria)
def test_stop_first_ends_at_the_whole_paths_first_minimum(problem):
    case, criterion = problem
    path = case.fit(f"select=forward({criterion})").path
    losses = path["score"].to_numpy() * (-1 if criterion == "adjR2" else 1)
    first = np.argmax(np.append(np.diff(losses) > 0, True))
    assert case.fit(f"select=forward({criterion}, stop=first)").terms == path["terms"][first]


@given(
    cases(), st.sampled_from(["forward", "backward", "stepwise"]), st.floats(0.001, 0.5), st.floats(1, 1.9)
)
def test_p_value_steps_obey_their_thresholds_and_never_cycle(case, walk, enter, ratio):
    model, remove = case.model, enter * ratio
    levels = {"forward": f"enter={enter}", "backward": f"remove={remove}"}.get(
        walk, f"{enter}, remove={remove}"
    )
    fit = case.fit(f"select={walk}(pvalue({levels}))")
    visited = [frozenset(terms) for terms in fit.path["terms"]]
    assert len(set(visited)) == len(visited)
    for here, then in pairwise(visited):
        p = model.p_value(model.fit(here & then), model.fit(here | then))
        assert p <= enter if here < then else p > remove
    chosen = model.fit(fit.terms)
    for term, other in model.neighbours(fit.terms).items():
        if term in fit.terms and walk != "forward":
            assert model.p_value(other, chosen) <= remove
        elif term not in fit.terms and walk != "backward":
            assert model.p_value(chosen, other) > enter


@given(cases())
def test_a_term_enters_exactly_at_the_p_value_of_its_f_or_likelihood_ratio_test(case):
    model, empty = case.model, case.model.fit(case.keep)
    least = min(model.p_value(empty, other) for other in model.neighbours(case.keep).values())
    assume(least < 0.99)
    below, above = (case.fit(f"select=forward(pvalue({least * ratio}))") for ratio in (0.9999, 1.0001))
    assert below.terms == list(case.keep)
    assert len(above.terms) > len(case.keep)


@pytest.mark.parametrize("kind", responses.KINDS)
@pytest.mark.parametrize("criterion", ["AIC", "BIC"])
@settings(max_examples=max(2, settings().max_examples // 20))
@given(seeds)
def test_in_every_family_best_subset_is_the_best_of_all_plain_fits(kind, criterion, seed):
    random, terms = np.random.default_rng(seed), ["a", "b", "c", "g"]
    x = random.normal(size=(90, 3)) + random.normal(size=(90, 1))
    columns = responses.columns_of(kind, x @ random.normal(size=3) / 4, random)
    frame = pd.DataFrame(x, columns=terms[:3]).assign(g=np.resize([*"uvw"], 90), **columns)
    family, spec = responses.KINDS[kind]
    chosen = regspec.fit(f"{spec.format(' + '.join(terms))} | select=subset({criterion}, top=16)", frame)
    assume(not any("overdispersed" in note or "separate" in note for note in chosen.notes))
    y, times = columns["y"], {"start": -np.inf, "stop": 1.0, "stratum": 0} | columns
    follow_up = None
    if not family.has_intercept:
        parts = [np.broadcast_to(times[name], len(y)) for name in ("start", "stop", "stratum")]
        follow_up = FollowUp(*parts)
        if kind == "finegray":
            follow_up = CompetingFollowUp(*parts, times["competing"], np.zeros(len(y), int))
    x = np.c_[x, frame.g == "v", frame.g == "w"]
    design = design_of(x, y, family, widths=[1, 1, 1, 2], follow_up=follow_up)
    _, size, deviance = map(np.array, zip(*every_model(design), strict=True))
    n = 90 if family.has_intercept else y.sum()
    if family.dispersion == "pearson":
        mean = regspec.fit(spec.format(" + ".join(terms)), frame).predict(frame).to_numpy()
        deviance = deviance * 84 / ((y - mean) ** 2 / family.variance(mean)).sum()
    scores = (
        family.profiled(deviance, n)
        + size * max(family.predictors - 1, 1) * {"AIC": 2, "BIC": np.log(n)}[criterion]
    )
    assert chosen.models["delta"].tolist() == pytest.approx(np.sort(scores) - scores.min(), abs=1e-5)
    assert chosen.chosen["size"] == size[scores.argmin()]


@pytest.mark.parametrize("kind", ["probit", "negbin", "multinomial", "ordinal", "cox"])
def test_a_likelihood_ratio_test_counts_each_of_a_terms_parameters(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.resize([*"uvw"], 90), **responses.columns_of(kind, np.zeros(90), random)})
    spec = responses.KINDS[kind][1].format("g")
    empty, full = regspec.fit(f"{spec} | select=forward(AIC)", frame).path["AIC"]
    df = 6 if kind == "multinomial" else 2
    p = stats.chi2.sf(empty - full + 2 * df, df)
    fits = (regspec.fit(f"{spec} | select=forward(pvalue({p * ratio}))", frame) for ratio in (0.9999, 1.0001))
    assert [fit.terms for fit in fits] == [[], ["g"]]
