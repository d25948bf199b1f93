import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, mean_poisson_deviance, r2_score, roc_auc_score

import regspec
from regspec.tuning.folds import VALIDATION, generator
from tests.frames import mixed

FRAME = mixed(150).assign(fold=np.arange(150) % 5)
EVENT = FRAME.sick == "yes"


def by_hand(spec):
    """Held-out predictions and each fold's terms, from ordinary fits."""
    fits = {fold: regspec.fit(spec, FRAME[FRAME.fold != fold]) for fold in range(5)}
    predicted = pd.concat([fit.predict(FRAME[FRAME.fold == fold]) for fold, fit in fits.items()]).sort_index()
    return predicted, fits.values()


@pytest.mark.parametrize("method", ["select=forward(AIC)", "penalty=lasso(criterion=cv(4))", "reduce=pls"])
def test_cross_validation_reruns_the_whole_spec(method):
    spec = f"y ~ a + b + c + g | {method}"
    validation, (predicted, fits) = (
        regspec.fit(f"{spec} | validate=cv(fold)", FRAME).validation,
        by_hand(spec),
    )
    errors = FRAME.y - predicted
    expected = [np.sqrt((errors**2).mean()), errors.abs().mean(), r2_score(FRAME.y, predicted)]
    np.testing.assert_allclose(validation.metrics["estimate"], expected, rtol=1e-6)
    assert validation.metrics.loc["mae", "se"] == pytest.approx(errors.abs().std(ddof=0) / np.sqrt(150))
    assert validation.stability.loc["c", "frequency"] == np.mean(["c" in fit.terms for fit in fits])
    assert validation.stability.loc["a", "sd"] == pytest.approx(
        np.std([fit.coef["a"] for fit in fits], ddof=1)
    )


def test_binomial_metrics_agree_with_scikit_learn():
    spec = "sick ~ a + b + h"
    found, (p, _) = (
        regspec.fit(f"{spec} | validate=cv(fold)", FRAME).validation.metrics["estimate"],
        by_hand(spec),
    )
    areas = [roc_auc_score(EVENT[FRAME.fold == fold], p[FRAME.fold == fold]) for fold in range(5)]
    log_odds = np.log(p / (1 - p)).to_numpy()
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(log_odds[:, None], EVENT).coef_[0, 0]
    expected = [np.mean(areas), brier_score_loss(EVENT, p), 2 * log_loss(EVENT, p), slope]
    np.testing.assert_allclose(found[:4], expected, rtol=1e-6)
    assert (1 / (1 + np.exp(-log_odds - found["calibration_intercept"]))).mean() == pytest.approx(
        EVENT.mean()
    )


def test_evaluate_scores_outside_data():
    old, new = FRAME[:100], FRAME[100:]
    fit = regspec.fit("sick ~ g + h", old)
    assert fit.evaluate(new)["auc"] == pytest.approx(roc_auc_score(EVENT[100:], fit.predict(new)))
    fit = regspec.fit("visits ~ a | family=poisson", old)
    assert fit.evaluate(new)["deviance"] == pytest.approx(mean_poisson_deviance(new.visits, fit.predict(new)))


def test_the_bootstrap_subtracts_the_mean_optimism():
    spec, optimism = "y ~ a + b + c | select=backward(AIC)", []
    for draw in range(6):
        resample = FRAME.loc[
            FRAME.index.repeat(generator(1, VALIDATION, draw).multinomial(150, [1 / 150] * 150))
        ]
        fit = regspec.fit(spec, resample)
        optimism.append(fit.evaluate(resample) - fit.evaluate(FRAME))
    fit = regspec.fit(f"{spec} | validate=bootstrap(6)", FRAME)
    np.testing.assert_allclose(fit.validation.metrics["apparent"], fit.evaluate(FRAME))
    np.testing.assert_allclose(
        fit.validation.metrics["estimate"], fit.evaluate(FRAME) - np.mean(optimism, axis=0)
    )


def test_a_resample_that_cannot_be_fitted_is_counted():
    frame = FRAME.assign(rare=(FRAME.fold == 0) & (FRAME.a > 0))
    fit = regspec.fit("y ~ c + rare | reduce=pcr(components=2) | validate=cv(fold)", frame)
    assert fit.validation.resamples == 4
    assert "1 of 5 resamples could not be fitted" in fit.notes[-1]


def test_a_comparison_pairs_the_models_on_the_rows_that_they_share():
    frame = FRAME.assign(c=FRAME.c.mask(FRAME.index < 10))
    fits = regspec.compare(
        {"small": "y ~ a | validate=cv(fold)", "large": "y ~ a + b + c", "other": "visits ~ a"}, frame
    )
    alone = [
        regspec.fit(f"{f} | validate=cv(fold)", frame[10:]).validation for f in ("y ~ a", "y ~ a + b + c")
    ]
    table, rmse = fits.table(), np.array([found.metrics.loc["rmse", "estimate"] for found in alone])
    assert (fits["small"].n, list(table.index), list(table["n"])) == (150, ["small", "large"], [140, 140])
    np.testing.assert_allclose(table[["rmse", "difference"]].T, [rmse, rmse - rmse[1]])
    # The delta method for a difference of two roots of mean squares.
    terms = [
        (v.held_out.observed - v.held_out.predicted) ** 2 / (2 * r) for v, r in zip(alone, rmse, strict=True)
    ]
    of_rows = (terms[0] - terms[1]).std(ddof=0) / np.sqrt(140)
    # The folds err together, by the share of the apparent difference that is noise.
    apparent = fits["small"].evaluate(frame[10:])["rmse"] - fits["large"].evaluate(frame[10:])["rmse"]
    noise = abs(apparent - (rmse[0] - rmse[1])) / 2 / apparent
    np.testing.assert_allclose(table["difference_se"], [of_rows * np.sqrt(1 + noise), 0])
    assert "other" in " ".join(fits._comparison.notes)


def test_errors_after_selection_appear_only_when_asked_for():
    assert list(regspec.fit("y ~ a + b + c | select=forward", FRAME).table()) == ["estimate"]
    for method in ("select=forward", "penalty=lasso(0.3)"):
        fit = regspec.fit(f"y ~ a + b + c | {method} | infer=naive", FRAME)
        pd.testing.assert_frame_equal(fit.table(), regspec.fit("y ~ a + b", FRAME).table())


def test_a_split_estimates_on_rows_that_took_no_part_in_selecting():
    spec = "y ~ a + b + c | select=forward | infer=split(0.4)"
    fit = regspec.fit(spec, FRAME)
    nudged = (FRAME.assign(y=FRAME.y + 0.01 * (FRAME.index == row)) for row in FRAME.index)
    moved = [
        not np.allclose(regspec.fit(spec, frame).table()["estimate"], fit.table()["estimate"], 0, 1e-10)
        for frame in nudged
    ]
    assert sum(moved) == 90
    pd.testing.assert_frame_equal(fit.table(), regspec.fit("y ~ a + b | se=robust", FRAME[moved]).table())


def test_a_resample_that_draws_every_row_has_no_out_of_bag_score():
    # The model is the mean, so one row always misses the other by 2.
    fit = regspec.fit(
        "y ~ a + b | family=gaussian | penalty=ridge(Inf) | validate=bootstrap(20)",
        {"y": [1, 3], "a": [0, 1], "b": [2, 5]},
    )
    assert fit.validation.metrics.loc["rmse", "estimate"] == pytest.approx(2)
