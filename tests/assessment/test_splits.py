"""Training sets that lack a class, strata that must stay whole, and what cannot be predicted."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.assessment.reruns import Failure, rerun
from regspec.data.sources import read
from regspec.design.preparing import prepare
from regspec.errors import TimeLimitError
from regspec.tuning.folds import TUNING, bootstrap_counts, bootstrap_resample, generator, held_out
from tests.partitioned.samples import in_parts


def with_rare_class(common, rare):
    """Only fold 0 has the rare class."""
    random = np.random.default_rng(0)
    x = random.normal(size=(90, 3))
    y = np.array(common)[np.argsort(np.argsort(x[:, 0] + random.logistic(size=90))) * len(common) // 90]
    y[[0, 3]] = rare
    return pd.DataFrame(x, columns=list("abc")).assign(y=y, fold=np.arange(90) % 3)


RARE = [([1, 2, 3], 0), ([1, 3, 4], 2), ([1, 2, 3], 4), ([1, 3], 2), ([1, 2], 0)]


def brier_by_hand(spec, family, data):
    scores = []
    for fold in range(3):
        training, held = data[data.fold != fold], data[data.fold == fold]
        classes = sorted(set(training.y))
        if family == "ordinal" and len(classes) == 2:
            high = regspec.fit(f"{spec} | family=binomial(event={classes[1]})", training).predict(held)
            known = np.column_stack([1 - high, high])
        else:
            known = regspec.fit(f"{spec} | family={family}", training).predict(held)
        every = pd.DataFrame(np.asarray(known), columns=classes).reindex(columns=sorted(set(data.y)))
        scores += list(
            ((every.fillna(0) - (held.y.to_numpy()[:, None] == every.columns.values)) ** 2).sum(axis=1)
        )
    return np.mean(scores)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize(("common", "rare"), RARE)
def test_a_fold_is_scored_by_the_model_of_the_classes_that_its_training_set_has(family, common, rare):
    data = with_rare_class(common, rare)
    spec = "y ~ a + b | penalty=ridge({})"
    expected = brier_by_hand(spec.format(0.1), family, data)
    validation = regspec.fit(f"{spec.format(0.1)} | family={family} | validate=cv(fold)", data).validation
    assert validation.resamples == 3
    assert validation.metrics.loc["brier", "estimate"] == pytest.approx(expected, rel=1e-5)
    tuning = spec.format("c(1, 0.1), criterion=cv(fold, metric=brier)")
    assert regspec.fit(f"{tuning} | family={family}", data).path["score"].iloc[-1] == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize("common", [[1, 3], [1, 3, 4]])
@pytest.mark.parametrize(
    "method",
    [
        "penalty=lasso(criterion=cv(fold))",
        "penalty=mcp(criterion=cv(fold))",
        "penalty=lasso(adaptive=true)",
        "select=forward(cv(fold))",
        "select=subset(cv(fold))",
        "reduce=pls(criterion=cv(fold))",
        "penalty=lasso(criterion=stability(pairs=5, false=2))",
    ],
)
def test_every_method_is_tuned_though_a_training_set_lacks_a_class(family, common, method):
    fit = regspec.fit(f"y ~ a + b + c | family={family} | {method}", with_rare_class(common, 2))
    assert "stability" in method or np.isfinite(fit.path["score"]).all()
    assert fit.n == 90


def test_an_error_names_a_class_by_its_label():
    data = with_rare_class(["fox", "vole", "wren"], "mink")
    with pytest.raises(regspec.DataError, match="never mink"):
        regspec.fit("y ~ a + b | select=forward | infer=split | cluster=id", data.assign(id=data.index // 4))


def test_data_in_parts_does_the_same_or_names_the_class():
    data = with_rare_class([1, 3, 4], 2)
    spec = "y ~ a + b | penalty=lasso(c(0.1, 0.01), criterion=cv(fold)) | family="
    apart, together = (
        regspec.fit(spec + "multinomial", rows).path for rows in (in_parts(data, (0, 40)), data)
    )
    np.testing.assert_allclose(apart["score"], together["score"], rtol=1e-5)
    with pytest.raises(regspec.DataError, match="never 2"):
        regspec.fit(spec + "ordinal", in_parts(data, (0, 40)))


def test_a_training_set_with_no_events_predicts_none():
    data = pd.DataFrame({"y": [1, 1, 0, 0] + [0] * 8, "fold": np.repeat([1, 2, 3], 4)})
    brier = regspec.fit("y ~ 1 | validate=cv(fold)", data).validation.metrics.loc["brier", "estimate"]
    # A fitted probability stays above 1e-5.
    assert brier == pytest.approx((2 + 8 * 0.25**2) / 12, abs=1e-5)


@pytest.mark.parametrize(
    "spec", ["y ~ x", "y ~ x | family=poisson", "Surv(t, y) ~ x | family=cox(horizon=5)"]
)
@pytest.mark.parametrize("method", ["penalty=ridge(1)", "penalty=lasso(criterion=cv(2))"])
def test_no_fold_is_dropped_for_holding_every_event(spec, method):
    data = {"y": [1, 0, 1, 0, 1] + [0] * 10, "x": np.cos(np.arange(15)), "t": np.arange(15) % 7 + 1}
    fit = regspec.fit(f"{spec} | {method} | validate=cv(fold)", data | {"fold": np.arange(15) // 5})
    assert fit.validation.resamples == 3


def test_a_resample_that_runs_out_of_time_is_an_error():
    sample = prepare(regspec.parse("a ~ b"), read(with_rare_class([1, 2], 0))).sample

    def raising(kind):
        def recipe(_):
            raise kind("The cause.")

        return recipe

    assert rerun(raising(regspec.DataError), sample.design.response, sample, sample.design) == Failure(
        "The cause."
    )
    with pytest.raises(regspec.DataError, match="ran out of time"):
        rerun(raising(TimeLimitError), sample.design.response, sample, sample.design)


def matched(sets=30, size=2):
    random = np.random.default_rng(0)
    row = np.arange(sets * size)
    ill = 1 * (row % size == 0)
    x = ill + 5 * random.normal(size=sets)[row // size] + random.normal(size=len(row))
    return pd.DataFrame({"set": row // size, "t": 1, "ill": ill, "x": x, "half": row // 3 % 2, "row": row})


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("clauses", ["cv(5)", "holdout", "cv(3) | cluster=family"])
def test_small_strata_stay_whole(size, clauses):
    data = matched(size=size)
    data["family"] = (data.row + 1) // (2 * size) * 1000 + data.row // (4 * size)
    spec = regspec.parse(f"Surv(t, ill) ~ x + strata(set) | validate={clauses}")
    for rows in held_out(prepare(spec, read(data)).sample, spec["validate"], 1, TUNING)[0]:
        for column in ("set", "family") if "cluster" in clauses else ("set",):
            assert not set(data[column][rows]) & set(data[column].drop(rows))


def test_the_concordance_of_pairs_is_the_share_that_are_ranked_rightly():
    data = matched()
    right = data.x[::2].to_numpy() > data.x[1::2].to_numpy()
    found = regspec.fit("Surv(t, ill) ~ x + strata(set) | validate=cv(5)", data).validation.metrics
    expected = right.mean(), np.linalg.norm(right - right.mean()) / 29
    assert tuple(found.loc["concordance", ["estimate", "se"]]) == pytest.approx(expected)


def test_a_pair_that_is_drawn_twice_is_two_pairs():
    sample = prepare(regspec.parse("Surv(t, ill) ~ x + strata(set)"), read(matched())).sample
    resample, rows = bootstrap_resample(sample, bootstrap_counts(sample, generator(1)))
    assert np.unique(resample.design.follow_up.stratum, return_counts=True)[1].tolist() == [2] * 30
    assert resample.units.count == len(set(rows // 2)) < 30
    spec = (
        "Surv(t, ill) ~ x + strata(set) | penalty=ridge(c(1, 0.1), criterion=cv(3)) | validate=bootstrap(5)"
    )
    assert regspec.fit(spec, matched()).validation.resamples == 5


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("validate=cv(half)", "half splits a stratum"),
        ("validate=cv(3) | order=row", "order= splits a stratum"),
        ("validate=cv(40)", "at least 40 matched sets"),
        ("validate=cv(5) | family=cox(horizon=1)", "no baseline hazard"),
    ],
)
def test_splits_of_matched_sets_that_cannot_be_made(clauses, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(f"Surv(t, ill) ~ x + strata(set) | {clauses}", matched())


def by_site():
    random = np.random.default_rng(0)
    site = np.arange(240) // 20
    ward = [f"w{row // 10}" for row in range(240)]
    columns = {
        "site": site,
        "ward": ward,
        "region": np.array(list("abc"))[site % 3],
        "week": np.arange(240) % 20,
    }
    return pd.DataFrame(random.normal(size=(240, 2)), columns=["x", "y"]).assign(**columns)


@pytest.mark.parametrize("term", ["factor(site)", "ward", "x:ward"])
@pytest.mark.parametrize(
    "clause", ["validate=cv(4)", "validate=holdout", "validate=bootstrap(5)", "penalty=lasso"]
)
def test_a_factor_nested_in_the_clusters_cannot_be_predicted(term, clause):
    with pytest.raises(regspec.DataError, match=r"own levels of (factor\(site\)|ward)"):
        regspec.fit(f"y ~ x + {term} | cluster=site | {clause}", by_site())


def test_selection_beside_a_nested_factor_does_not_default_to_cv():
    fit = regspec.fit("y ~ x + factor(site) | cluster=site | keep=factor(site) | select=backward", by_site())
    assert fit.spec.criterion.name == "pvalue"


@pytest.mark.parametrize("terms", ["region", "ward | order=week"])
def test_a_factor_whose_levels_the_training_sets_have_can_be(terms):
    assert (
        regspec.fit(f"y ~ x + {terms} | cluster=site | validate=cv(4)", by_site()).validation.resamples == 4
    )


@pytest.mark.filterwarnings("ignore::regspec.RegspecWarning")
@pytest.mark.parametrize("term", ["ns(x, df=4)", "bs(x, df=5)", "I(x > median(x))", "pmax(x - mean(x), 0)"])
def test_under_order_transforms_learn_from_the_past_alone(term):
    data = by_site().assign(week=np.arange(240), x=lambda frame: frame.x + np.arange(240) / 100)
    past, future = data[:180], data[180:]
    expected = ((future.y - regspec.fit(f"y ~ {term}", past).predict(future)) ** 2).mean()
    fit = regspec.fit(f"y ~ {term} | order=week | validate=holdout(0.25)", data)
    assert fit.validation.metrics.loc["rmse", "estimate"] ** 2 == pytest.approx(expected)
    assert "se" in fit.table()
    path = regspec.fit(
        f"y ~ {term} | order=week | penalty=ridge(c(1, 0), criterion=holdout(0.25))", data
    ).path
    assert path["score"].iloc[-1] == pytest.approx(expected)


def test_under_order_a_cut_takes_its_breaks_from_the_past():
    data = by_site().assign(week=np.arange(240))
    means = data.y[:180].groupby(pd.cut(data.week[:180], 3, labels=False)).mean()
    fit = regspec.fit("y ~ cut(week, 3) | order=week | validate=holdout(0.25)", data)
    np.testing.assert_allclose(fit.validation.held_out["predicted"], means[2])
