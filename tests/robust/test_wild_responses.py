"""Simulations: what a few wild responses, another unit, or unequal spread may not change."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec

FAMILIES = ["huber", "quantile(0.5)"]
METHODS = [
    "select=subset",
    "select=stepwise(pvalue(enter=0.01, remove=0.02))",
    "select=forward(cv(5, rule=1se))",
    "select=subset(size(3), ridge=0.01)",
    "penalty=lasso",
    "penalty=lasso(criterion=cv(rule=1se))",
    "penalty=lasso(criterion=holdout(rule=1se))",
    "penalty=enet(criterion=BIC)",
    "penalty=lasso(adaptive=true, relax=true)",
    "penalty=mcp",
    "penalty=ridge",
    "reduce=pls",
]


def sample(n, p, seed=0, noise=1.0):
    """Return a frame and the true centre of its response."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, p))).add_prefix("x")
    truth = 50 + frame.x0 - frame.x1 + 0.5 * frame.x2
    return frame.assign(y=truth + noise * random.normal(size=n)), truth


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", METHODS)
def test_typing_errors_hide_no_term_and_their_size_changes_nothing(family, method):
    frame, truth = sample(400, 8)
    fits = []
    for factor in (100, 10_000):
        mistyped = frame.assign(y=frame.y * np.where(frame.index < 4, factor, 1))
        fits.append(regspec.fit(f"y ~ . | family={family} | {method}", mistyped))
        assert {"x0", "x1", "x2"} <= set(fits[-1].terms)
    assert np.mean((fits[0].fitted - truth) ** 2) < 0.25
    np.testing.assert_allclose(fits[0].coef, fits[1].coef, atol=1e-4)


def test_a_quantiles_criterion_says_when_it_holds_the_scale_and_can_be_told_not_to():
    frame, _ = sample(400, 5)
    assert "QBIC" not in regspec.fit("y ~ . | family=quantile | select=forward", frame).path
    frame.loc[:2, "y"] *= 1000
    held = regspec.fit("y ~ . | family=quantile | select=forward", frame)
    assert "3 wild responses" in held.notes[0]
    assert held.chosen["score"] == held.chosen["QBIC"]
    own = regspec.fit("y ~ . | family=quantile(scale=own) | select=forward", frame)
    assert own.chosen["score"] == own.chosen["BIC"]
    assert own.terms == []


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tuning_score_is_still_the_plain_mean_loss(family):
    frame, _ = sample(90, 3)
    frame.loc[:2, "y"] *= 1000
    frame["fold"] = frame.index % 3
    start = f"y ~ x0 + x1 + x2 | family={family}"
    tuned = regspec.fit(f"{start} | select=forward(cv(folds=fold))", frame)
    errors = [
        (frame.y[frame.fold == fold] - regspec.fit(start, frame[frame.fold != fold]).predict(frame))
        .abs()
        .mean()
        for fold in range(3)
    ]
    expected = np.mean(errors) if family == "huber" else np.mean(errors) / 2
    assert tuned.path["score"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("family", ["huber", "quantile(0.8)"])
@pytest.mark.parametrize(
    "method", ["seed=1", "penalty=enet(lambda=0.05)", "penalty=lasso(bound=1)", *METHODS]
)
def test_the_responses_unit_and_origin_change_nothing_else(family, method):
    frame, _ = sample(120, 5)
    spec = f"y ~ . | family={family} | {method}"
    usual = regspec.fit(spec, frame)
    for unit, origin in (1e-8, 0), (1e7, 1e12):
        other = regspec.fit(spec, frame.assign(y=unit * frame.y + origin))
        assert other.terms == usual.terms
        np.testing.assert_allclose((other.fitted - origin) / unit, usual.fitted, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["select=subset", "penalty=lasso", "penalty=ridge", "penalty=scad"])
@pytest.mark.parametrize("noise", [1e-2, 1e-5])
def test_very_little_noise_is_no_obstacle(family, method, noise):
    frame, truth = sample(150, 6, noise=noise)
    fit = regspec.fit(f"y ~ . | family={family} | {method}", frame)
    assert np.std(fit.fitted - truth) < noise + 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_wide_data_with_typing_errors(family):
    frame, truth = sample(150, 400, noise=0.5)
    frame.loc[:2, "y"] *= 1000
    for method in ["select=forward(max=5)", "penalty=mcp"]:
        fit = regspec.fit(f"y ~ . | family={family} | {method}", frame)
        assert {"x0", "x1", "x2"} <= set(fit.terms)
        assert np.mean((fit.fitted - truth) ** 2) < 0.1


@pytest.mark.parametrize(("family", "tau"), [("huber", 0.5), ("quantile(0.85)", 0.85)])
@pytest.mark.parametrize("sampling", ["seed=1", "cluster=g", "weights=relative(w)"])
def test_limits_hold_under_unequal_spread(family, tau, sampling):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(150):
        g = np.arange(300) % 30 if "cluster" in sampling else np.arange(300)
        x = random.uniform(0, 2, 300)[g]
        noise = (random.normal(size=300)[g] + random.normal(size=300)) / np.sqrt(2)
        data = {"x": x, "y": x + (0.2 + x) * noise, "g": g, "w": random.lognormal(size=300)}
        row = regspec.fit(f"y ~ x | family={family} | {sampling}", data).table().loc["x"]
        covered.append(row.lower < 1 + stats.norm.ppf(tau) < row.upper)
    assert 0.9 <= np.mean(covered) < 1


def test_a_penalised_quantile_is_that_quantile_and_validation_says_so():
    frame, truth = sample(5000, 60)
    frame["y"] = truth + np.random.default_rng(1).exponential(size=5000)
    fit = regspec.fit("y ~ . | family=quantile(0.9) | penalty=lasso | validate=cv(3)", frame[:1000])
    residuals = (frame.y - fit.predict(frame))[1000:]
    scores = fit.evaluate(frame[1000:])
    assert scores["below"] == pytest.approx(np.mean(residuals < 0))
    assert scores["pinball"] == pytest.approx(np.maximum(0.9 * residuals, -0.1 * residuals).mean())
    assert scores["below"] == pytest.approx(0.9, abs=0.03)
    assert fit.validation.metrics.estimate["below"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_prediction_intervals_and_imputation_are_not_swamped(family):
    frame, _ = sample(3000, 3)
    training = frame[:600].copy()
    training.loc[:2, "y"] *= 1000
    fit = regspec.fit(f"y ~ . | family={family} | validate=cv(5)", training)
    limits = fit.predict(frame[600:], interval="prediction", level=0.9)
    assert frame.y[600:].between(limits.lower, limits.upper).mean() == pytest.approx(0.9, abs=0.04)

    training.loc[450:, "x0"] = np.nan
    pooled = regspec.fit(f"y ~ . | family={family} | missing=multiple(10)", training).table().loc["x0"]
    assert pooled.lower < 1 < pooled.upper < 1.3


@pytest.mark.parametrize("family", ["huber", "quantile(0.9)"])
def test_the_calibration_plot_of_a_right_model_is_on_the_diagonal(family):
    frame, _ = sample(4000, 3)
    frame.loc[:9, "y"] *= 1000
    (axes,) = regspec.fit(f"y ~ . | family={family} | validate=cv(2)", frame).plot("calibration").axes
    (groups,) = (line for line in axes.lines if line.get_label().startswith("Groups"))
    np.testing.assert_allclose(groups.get_ydata(), groups.get_xdata(), atol=0.3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_search_of_wide_data_stops_short_of_fitting_the_noise(family):
    frame, _ = sample(60, 70, noise=0.2)
    fit = regspec.fit(f"y ~ . | family={family} | select=forward", frame)
    assert {"x0", "x1", "x2"} <= set(fit.terms)
    assert fit.path["size"].max() <= 60 / np.log(70)
