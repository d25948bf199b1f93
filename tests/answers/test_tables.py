"""The options of table(), the errors of an average, and the counts of levels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import regspec
from regspec import RegspecError, fit
from regspec.reports.levels import levels_table
from tests.design.test_multiple import completed


def drawn(n=240):
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": 7 * rng.normal(size=n), "b": rng.integers(0, 2, n), "site": np.arange(n) % 12})
    data["g"] = rng.choice(["p", "q", "r"], n)
    data["z"] = data.x / 7 + rng.normal(size=n)
    eta = 0.07 * data.x + 0.6 * data.b + 0.4 * (data.g == "q") + 0.5 * rng.normal(size=12)[data.site]
    data["y"] = eta + rng.normal(size=n)
    data["e"] = (eta + rng.logistic(size=n) > 0.5).astype(int)
    data["k"] = rng.poisson(np.exp(eta / 2))
    data["t"] = rng.exponential(np.exp(-eta))
    data["cause"] = rng.integers(0, 3, n)
    data["c"] = pd.cut(eta + rng.logistic(size=n), [-np.inf, 0, 1, np.inf], labels=["lo", "mid", "hi"])
    data["w"] = rng.integers(1, 4, n)
    data["stratum"] = np.arange(n) // 6
    return data


DATA = drawn()
MODELS = [
    "y ~ {}",
    "y ~ {} | cluster=site",
    "y ~ {} | weights=counts(w)",
    "y ~ {} + (1 | site)",
    "y ~ {} | absorb=site",
    "y ~ {} | family=huber",
    "y ~ {} | family=quantile",
    "e ~ {}",
    "e ~ {} | family=binomial(firth=true)",
    "e ~ {} | family=binomial(firth=true) | cluster=site",
    "e ~ {} + (1 | site)",
    "e ~ {} + strata(stratum)",
    "k ~ {} + offset(log(w)) | family=poisson | se=robust",
    "c ~ {}",
    "c ~ {} | family=multinomial",
    "Surv(t, e) ~ {}",
    "Surv(t, cause) ~ {} | family=finegray(event=1)",
]
each_model = pytest.mark.parametrize("model", MODELS)


def rows_named(table, name):
    return table[[own.startswith(name) for own in table.index.get_level_values(-1)]]


@each_model
def test_a_limit_is_0_at_the_level_of_its_p_value(model):
    found = fit(model.format("x + g"), DATA)
    usual = rows_named(found.table(), "g[r]").iloc[0]
    row = rows_named(found.table(level=1 - usual["p"]), "g[r]").iloc[0]
    assert min(abs(row["lower"]), abs(row["upper"])) < 1e-4 * row["se"]
    pd.testing.assert_frame_equal(found.table(level=0.95 + 1e-12), found.table(), rtol=1e-5)


@each_model
def test_standardised_coefficients_are_those_of_scaled_columns(model):
    table = fit(model.format("x + b + g + I(z > 0)"), DATA).table(standardized=True)
    scaled = fit(model.format("scale(x) + b + g + I(z > 0)"), DATA).table()
    scaled = scaled.rename(index={"scale(x)": "x"}).loc[table.index]
    assert_allclose(table[scaled.columns], scaled, rtol=2e-3, atol=1e-5)
    assert (rows_named(table, "b")["per"] == 1).all()


@each_model
def test_unadjusted_coefficients_are_those_of_each_term_alone_on_the_same_rows(model):
    data = DATA.assign(z=DATA.z.mask(DATA.index % 11 == 0))
    table = fit(model.format("x + g + z"), data).table(0.9, unadjusted=True)
    for term in "xg":
        alone = rows_named(fit(model.format(term), data.dropna()).table(0.9), term)
        found = table.loc[alone.index, ["unadjusted", "unadjusted_lower", "unadjusted_p"]]
        assert_allclose(found, alone[["estimate", "lower", "p"]], rtol=1e-3, atol=1e-8)


def test_an_unadjusted_interaction_keeps_its_margins():
    table = fit("y ~ x * g + z", DATA).table(unadjusted=True)
    alone = rows_named(fit("y ~ x * g", DATA).table(), "x:")
    assert_allclose(table.loc[alone.index, "unadjusted"], alone["estimate"])


def test_unadjusted_terms_beside_a_smooth():
    table = fit("y ~ s(x) + b", DATA).table(unadjusted=True, standardized=True)
    assert list(table.index) == ["b", "s(x)"]
    assert table.loc["b", "unadjusted"] == pytest.approx(DATA.groupby("b").y.mean().diff()[1])
    assert table.filter(like="unadjusted").loc["s(x)"].isna().all()


def test_unadjusted_terms_have_errors_only_where_the_table_has():
    lasso = fit("y ~ x + b + z | penalty=lasso", DATA).table(unadjusted=True)
    assert list(lasso.columns) == ["estimate", "unadjusted"]
    assert lasso.loc["x", "unadjusted"] == pytest.approx(np.polyfit(DATA.x, DATA.y, 1)[0])
    split = fit("y ~ x + z | select=forward(size(1)) | infer=split", DATA).table(unadjusted=True).loc["x"]
    assert_allclose(split[["unadjusted", "unadjusted_se"]], split[["estimate", "se"]])


def test_pooled_tables_take_every_option():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 5 == 0))
    spec = "y ~ x + b | missing=multiple(5)"
    found = fit(spec, data)
    row = found.table(0.8, unadjusted=True).loc["x"]
    assert row["upper"] - row["estimate"] == pytest.approx(stats.t.ppf(0.9, row["df"]) * row["se"])
    slopes = [np.polyfit(x[:, 0], DATA.y, 1)[0] for x in completed(spec, data)]
    assert row["unadjusted"] == pytest.approx(np.mean(slopes))
    assert found.table(standardized=True).loc["x", "per"] == pytest.approx(DATA.x.std(), rel=0.05)


def test_a_saved_model_has_other_levels_and_scales_but_no_other_fits():
    found = fit("e ~ x + b + g", DATA)
    saved = pickle.loads(pickle.dumps(found))
    pd.testing.assert_frame_equal(saved.table(0.9, standardized=True), found.table(0.9, standardized=True))
    with pytest.raises(RegspecError, match="training rows"):
        saved.table(unadjusted=True)
    with pytest.raises(RegspecError, match="between 0 and 1"):
        found.table(95)


@pytest.mark.parametrize("model", ["y ~ {}", "e ~ {}", "Surv(t, e) ~ {}", "y ~ {} + (1 | site)"])
def test_the_errors_of_an_average_include_the_spread_between_models(model):
    spec = model.format("x + z + b + g") + " | select=subset(criterion=AIC, top=4{})"
    found = fit(spec.format(", average=true"), DATA)
    table = found.table()
    tables = [fit(model.format(" + ".join(terms)), DATA).table() for terms in found.models["terms"]]
    estimates, errors = (
        np.array([own[name].reindex(table.index, fill_value=0) for own in tables])
        for name in ("estimate", "se")
    )
    weights = found.models["weight"].to_numpy()
    assert_allclose(
        table["se"] ** 2, weights @ (errors**2 + (estimates - weights @ estimates) ** 2), rtol=1e-4
    )
    assert_allclose(
        fit(spec.format(""), DATA).average,
        table[["estimate", "se", "lower", "upper"]].join(table.filter(like="ratio")),
        rtol=1e-4,
    )
    assert "spread between" in found.summary()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)).table(), table)


@pytest.mark.parametrize("model", ["e ~ x + g", "Surv(t, e) ~ x * g", "e ~ g + (1 | site)"])
def test_levels_are_counted_in_the_rows_used(model):
    data = DATA.assign(e=DATA.e.mask(DATA.index < 9))
    table = levels_table(fit(f"{model} | weights=counts(w)", data), 100)
    used = data.dropna()
    assert table.names == ["g[p]", "g[q]", "g[r]"]
    assert table.remarks[1] == ["baseline", "", ""]
    assert [*map(int, table.figures["rows"])] == used.groupby("g").w.sum().tolist()
    assert [*map(int, table.figures["events"])] == (used.e * used.w).groupby(used.g).sum().tolist()


@pytest.mark.parametrize("missing", ["impute", "multiple(2)"])
def test_imputed_levels_are_counted_apart(missing):
    data = DATA.assign(g=DATA.g.mask(DATA.index < 20))
    table = levels_table(fit(f"y ~ x + g | missing={missing}", data), 100)
    assert [*map(int, table.figures["rows"])] == [*data.g.value_counts().sort_index(), 20]


def test_a_column_of_0s_and_1s_keeps_its_step_when_it_is_imputed():
    found = fit("y ~ x + b | missing=impute", DATA.assign(b=DATA.b.mask(DATA.index < 20)))
    assert found.table(standardized=True).loc["b", "per"] == 1
    assert levels_table(found, 100).names == ["b = 0", "b = 1", "b = (imputed)"]


def test_a_factor_with_no_baseline_is_given_none():
    for formula in ("y ~ 0 + g", "y ~ C(g, contr.sum)"):
        assert not any(levels_table(regspec.fit(formula, DATA), 100).remarks[1])


def test_a_figure_has_the_ratios_of_its_table():
    found = fit("Surv(t, e) ~ x + b + g", DATA)
    written = [text.get_text() for text in found.plot("coef").axes[0].texts]
    assert sorted(text.split()[0] for text in written) == sorted(
        f"{r:#.3g}" for r in found.table()["hazard_ratio"]
    )


def test_the_arms_of_a_trial_are_counted_though_they_are_numbers():
    table = levels_table(fit("e ~ x + b", DATA), 100)
    assert table.names == ["b = 0", "b = 1"]
    assert [*map(int, table.figures["events"])] == DATA.groupby("b").e.sum().tolist()


def test_a_kept_term_is_not_listed_as_chosen():
    found = fit("y ~ x + b + z | keep=z | select=forward | validate=cv(3)", DATA)
    (line,) = (line for line in found.summary().splitlines() if "Chosen in" in line)
    assert "b 100%" in line and "z " not in line
    assert "z" not in [label.get_text() for label in found.plot("stability").axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    ("scheme", "words"),
    [("bootstrap(25)", "first 20 of 25"), ("bootstrap(8)", "by 8 boot"), ("cv(3, repeats=2)", "one round")],
)
def test_a_caption_counts_the_resamples_that_the_plot_rests_on(scheme, words):
    figure = fit(f"e ~ x | validate={scheme}", DATA).plot("roc")
    assert any(words in text.get_text() for text in figure.texts)


def test_the_scores_near_the_best_fill_their_plot():
    found = fit("I(y + 5 * x) ~ x + b + g + z + w | select=forward(criterion=cv(5))", DATA)
    low, high = found.plot("criterion").axes[0].get_ylim()
    assert low < found.chosen["score"] < high < found.path["score"].max() / 10


def test_plots_of_a_rare_event_show_the_end_of_the_scale_that_it_uses():
    found = fit("Surv(pmin(t, 0.03), t < 0.03) ~ x | family=cox(horizon=0.02)", DATA)
    low, high = found.plot("survival").axes[0].get_ylim()
    assert 0.6 < low < (DATA.t >= 0.03).mean() and 1 <= high < 1.01
