"""Gaussian random effects, against lme4, the dense formulas and simulations with a known truth."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import regspec
from regspec import DataError, SpecError, fit
from regspec.solvers.blocks import structure

LME4 = json.loads((Path(__file__).parents[1] / "references" / "mixed.json").read_text())


def sites(seed, count=12, size=8, spread=1.0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(count), size)
    data = pd.DataFrame(rng.normal(size=(len(g), 3)), columns=["a", "b", "c"])
    data["u"] = rng.normal(size=count)[g]
    noise = spread * rng.normal(size=count)[g] + rng.normal(size=len(g))
    return data.assign(g=g, y=0.6 * data.a - 0.25 * data.b + noise)


def same_group(data):
    return (data.g.to_numpy()[:, None] == data.g.to_numpy()).astype(float)


def dense_deviance(data, columns):
    """−2 log L of a random intercept, maximised by a search over the dense covariance."""
    x = np.column_stack([np.ones(len(data)), data[columns]])
    spectrum, axes = np.linalg.eigh(same_group(data))

    def deviance(ratio):
        variances = 1 + ratio * spectrum
        rotation = (axes / np.sqrt(variances)).T
        rss = np.linalg.lstsq(rotation @ x, rotation @ data.y)[1][0]
        return np.log(variances).sum() + len(data) * (1 + np.log(2 * np.pi * rss / len(data)))

    inside = optimize.minimize_scalar(deviance, bounds=(0, 50), method="bounded", options={"xatol": 1e-9})
    return min(inside.fun, deviance(0))


@pytest.mark.parametrize("case", LME4["cases"], ids=lambda case: case["spec"])
def test_fits_equal_those_of_lme4(case):
    model = fit(case["spec"], LME4["data"])
    table = model.table()
    effects = fit(
        case["spec"].removesuffix(" | se=classical") + " | se=classical", LME4["data"]
    ).group_effects
    correlations = model.random.filter(like="corr_").to_numpy()
    found = {name: table[name] for name in ("estimate", "se", "df")} | {
        "F": model.tests()["statistic"],
        "p": model.tests()["p"],
        "sd": np.sort(model.random["sd"]),
        "correlations": correlations[np.isfinite(correlations)],
        "effects": np.sort(effects["estimate"]),
        "effect_errors": np.sort(effects["se"]),
        "fitted": model.predict(LME4["data"])[:10],
        "AIC": model.chosen["AIC"],
    }
    for name, values in found.items():
        assert_allclose(values, case[name], rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("spread", [0, 0.3, 3])
def test_subset_lists_what_brute_force_does(spread):
    data = sites(1, spread=spread).sample(80, random_state=0)
    subsets = [list(own) for size in range(5) for own in itertools.combinations("abcu", size)]
    scores = {tuple(own): dense_deviance(data, own) + 2 * (len(own) + 3) for own in subsets}
    expected = sorted((own for own in scores if scores[own] < min(scores.values()) + 6), key=scores.get)
    models = fit("y ~ . + (1 | g) | select=subset(AIC, within=6)", data).models
    assert list(map(tuple, models["terms"])) == expected
    assert_allclose(models["score"], [scores[own] for own in expected], rtol=1e-9)


@pytest.mark.parametrize("method", ["lasso(lambda=0.1)", "ridge(lambda=0.3)", "lasso(criterion=cv(3))"])
def test_a_penalised_fit_is_optimal_for_the_variances_that_it_reports(method):
    data = sites(2)
    model = fit(f"y ~ . + (1 | g) | penalty={method}", data)
    x = data[list("abcu")].to_numpy()
    residuals = data.y.to_numpy() - model.coef.iloc[0] - x @ model.coef.iloc[1:]
    between, within = model.random["sd"] ** 2
    covariance = np.eye(len(data)) + between / within * same_group(data)
    pull = np.linalg.solve(covariance, residuals) / len(data)
    slopes = model.coef.iloc[1:].to_numpy() * x.std(axis=0)
    gradient = pull @ x / x.std(axis=0) / model.chosen["lambda"]
    assert abs(pull.sum()) < 1e-8
    if "ridge" in method:
        assert_allclose(gradient, slopes, atol=1e-6)
    else:
        assert_allclose(gradient[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-6)
        assert (np.abs(gradient) < 1 + 1e-6).all()
    likelihood = stats.multivariate_normal(cov=within * covariance).logpdf(residuals)
    assert model.chosen["deviance"] == pytest.approx(-2 * likelihood)


def test_a_variance_of_zero_gives_least_squares_and_a_note():
    data = sites(3)
    data["y"] -= data.groupby("g").y.transform("mean")
    model = fit("y ~ c + (1 | g)", data)
    assert model.random["sd"][0] == 0 and "estimated at 0" in model.notes[0]
    assert_allclose(
        model.table()[["estimate", "se", "p"]], fit("y ~ c", data).table()[["estimate", "se", "p"]]
    )


def test_groups_that_are_also_a_fixed_factor_have_no_variance():
    model = fit("y ~ a + factor(g) + (1 | g)", sites(3))
    assert "held at 0" in model.notes[0]
    assert_allclose(model.table()["se"], fit("y ~ a + factor(g)", sites(3)).table()["se"])


def test_a_balanced_trial_of_sites_is_the_t_test_of_their_means():
    data = sites(4, count=8).assign(arm=lambda rows: rows.g % 2)
    means = data.groupby("g").y.mean()
    row = fit("y ~ arm + (1 | g)", data).table().loc["arm"]
    assert_allclose(row[["df", "p"]], [6, stats.ttest_ind(means[::2], means[1::2]).pvalue], rtol=1e-4)


@pytest.mark.parametrize("spread", [1, 1e3])
def test_units_and_origins_change_nothing(spread):
    data = sites(5, spread=spread)
    data["y"] += data.a * data.u
    plain = fit("y ~ a + (a | g)", data)
    moved = data.assign(a=1e6 * (data.a + 2000), y=1e-5 * data.y + 7)
    assert_allclose((fit("y ~ a + (a | g)", moved).fitted - 7) * 1e5, plain.fitted, atol=1e-4)


def test_counts_are_repeated_rows():
    data = sites(6).assign(k=lambda rows: 1 + rows.index % 3)
    counted = fit("y ~ a + (a | g) | weights=counts(k)", data)
    assert_allclose(
        counted.table(), fit("y ~ a + (a | g)", data.loc[data.index.repeat(data.k)]).table(), rtol=1e-4
    )


def test_limits_for_a_known_group_are_those_of_hendersons_equations(tmp_path):
    data = sites(7)
    model = fit("y ~ a + u + (1 | g)", data)
    model.save(tmp_path / "model.json")
    loaded = regspec.load(tmp_path / "model.json")
    assert "labels and effects" in loaded.notes[-1]
    between, within = model.random["sd"] ** 2
    both = np.column_stack([np.ones(len(data)), data[["a", "u"]], np.eye(12)[data.g]])
    covariance = within * np.linalg.inv(both.T @ both + np.diag([0] * 3 + [within / between] * 12))
    limits = loaded.predict(data, interval="confidence")
    multiples = (limits.upper - limits.prediction) / np.sqrt(np.vecdot(both @ covariance, both))
    assert multiples.between(1.96, 2.25).all()


@pytest.mark.parametrize("clauses", ["", "| select=forward | validate=cv(5)"])
def test_prediction_intervals_cover_known_and_new_groups(clauses):
    covered = []
    for seed in range(12):
        data = sites(seed, count=60, size=10, spread=2)
        is_training = (data.g < 30) & (data.index % 2 == 0)
        limits = fit(f"y ~ a + b + (1 | g) {clauses}", data[is_training]).predict(data, interval="prediction")
        inside = data.y.between(limits.lower, limits.upper)[~is_training]
        covered.append(inside.groupby(data.g < 30).mean())
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


def test_an_unnamed_group_is_a_new_one():
    data = sites(8)
    model = fit("y ~ a + (a | g)", data)
    fixed = model.coef.iloc[0] + model.coef["a"] * data.a
    for new in (data.drop(columns="g"), data.assign(g=np.nan), data.assign(g=99)):
        assert_allclose(model.predict(new), fixed)


@pytest.mark.parametrize("scheme", ["cv(4)", "holdout", "bootstrap(10)"])
def test_validation_predicts_new_groups(scheme):
    metrics = fit(f"y ~ c + (1 | g) | validate={scheme}", sites(9, count=40, spread=5)).validation.metrics
    assert metrics.estimate["r2"] < 0.1 < 0.9 < metrics.apparent["r2"]


def test_a_column_of_folds_may_split_groups():
    data = sites(9, spread=5).assign(fold=lambda rows: rows.index % 4)
    assert fit("y ~ a + (1 | g) | validate=cv(fold)", data).validation.metrics.estimate["r2"] > 0.9


def test_a_comparison_gives_a_plain_model_the_same_groups():
    data = sites(10, spread=3)
    table = regspec.compare(["y ~ u | validate=cv(4)", "y ~ u + (1 | g)"], data).table()
    by_cluster = fit("y ~ u | cluster=g | validate=cv(4)", data).validation.metrics.estimate["rmse"]
    assert table["rmse"].iloc[0] == pytest.approx(by_cluster)


def test_errors_by_cluster_are_the_jackknife_at_fixed_variances():
    data = sites(11)
    model = fit("y ~ a + u + (1 | g) | cluster=g", data)
    between, within = model.random["sd"] ** 2

    def estimate(rows):
        x = np.column_stack([np.ones(len(rows)), rows[["a", "u"]]])
        weighted = np.linalg.solve(within * np.eye(len(rows)) + between * same_group(rows), x)
        return np.linalg.solve(weighted.T @ x, weighted.T @ rows.y)

    changes = np.array([estimate(data[data.g != left]) - estimate(data) for left in range(12)])
    assert_allclose(model.table()["se"], np.sqrt(11 / 12 * np.square(changes).sum(axis=0)), rtol=1e-4)


def test_a_sign_holds_a_coefficient_at_zero():
    data = sites(12)
    assert_allclose(
        fit("y ~ a + b + (1 | g) | positive=.", data).coef, [*fit("y ~ a + (1 | g)", data).coef, 0], 1e-5
    )


def test_all_the_components_give_the_plain_fit():
    data = sites(13)
    assert_allclose(
        fit("y ~ . + (1 | g) | reduce=pls(components=4)", data).fitted,
        fit("y ~ . + (1 | g)", data).fitted,
        1e-5,
    )


@pytest.mark.parametrize(
    "missing", ["impute | validate=cv(3)", "multiple(3)", "multiple(3) | select=forward"]
)
def test_a_random_slope_is_imputed_with_its_term(missing):
    data = sites(14)
    data.loc[::7, "a"] = np.nan
    model = fit(f"y ~ a + b + (a | g) | missing={missing}", data)
    assert model.n == len(data) and np.isfinite(model.predict(data)).all()


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        ("y ~ a + (1 | g) | select=forward(Cp)", SpecError, "no meaning"),
        ("y ~ a + (1 | g + u)", SpecError, "The groups are"),
        ("y ~ a + (0 | g)", SpecError, "no effect"),
        ("y ~ a - (1 | g)", SpecError, "cannot be removed"),
        ("y ~ a + (1 | g) | keep=(1 | g)", SpecError, "takes terms"),
        ("y ~ (1 | g) + (a | g)", DataError, "repeats"),
        ("y ~ (1 | g) + (1 | u)", DataError, "same groups"),
        ("y ~ (1 | a)", DataError, "told from the residuals"),
        ("y ~ (1 | g) | rows=(g == 0)", DataError, "one group"),
        ("u ~ a + (1 | g)", DataError, "exactly"),
    ],
)
def test_what_has_no_meaning_is_an_error(spec, error, message):
    with pytest.raises(error, match=message):
        fit(spec, sites(15))


def test_a_crossed_design_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(structure, "available_bytes", lambda: 2**30)
    rng = np.random.default_rng(0)
    data = {
        "y": rng.normal(size=60_000),
        "g": rng.integers(9000, size=60_000),
        "h": rng.integers(8000, size=60_000),
    }
    with pytest.raises(DataError, match="crossed with those of g"):
        fit("y ~ (1 | g) + (1 | h)", data)


def test_the_report_has_the_variances_and_the_plot(tmp_path):
    fit("y ~ a + (a | g)", sites(16)).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(part in page for part in ("intraclass correlation", "Effects of the groups", "REML"))
