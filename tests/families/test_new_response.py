"""A new model needs only a family, a response and their entries, as Weibull's and an expectile's show."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import expectile

import regspec
from regspec.families.cox import Cox
from regspec.families.family import Family
from regspec.families.loss import Derivatives, Loss
from regspec.language.values import Word
from regspec.language.words import families as words
from regspec.responses import catalogue
from regspec.responses.censored import Censored
from regspec.responses.measurement import Measurement

TRIAL = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "recurrence.csv")


class WeibullLoss(Loss):
    """The cumulative hazard is time^shape × exp(η), and the shape is profiled out."""

    compiled = None

    def estimates(self, eta):
        events, weights, log_time = (
            self.observed.y,
            self.observed.weights,
            np.log(self.observed.follow_up.stop),
        )

        def score(shape):
            return weights @ (events / shape + log_time * (events - np.exp(eta + shape * log_time)))

        return {"shape": brentq(score, 1e-6, 30, xtol=1e-14)}

    def derivatives(self, eta, expected=False):
        events, weights, log_time = (
            self.observed.y,
            self.observed.weights,
            np.log(self.observed.follow_up.stop),
        )
        shape = self.estimates(eta)["shape"]
        hazard = weights * np.exp(eta + shape * log_time)
        deviance = 2 * (hazard.sum() - weights @ (events * (np.log(shape) + eta + (shape - 1) * log_time)))
        coupling = hazard * log_time / np.sqrt(weights @ events / shape**2 + hazard @ log_time**2)
        return Derivatives(deviance, weights * events - hazard, hazard, np.append(hazard, coupling))

    def deviances(self, eta):
        return np.array([self.derivatives(each).deviance for each in eta])

    def coupled(self, at, x, equation=-1):
        return x @ at.state[len(at.curvature) :, None]

    def margins(self):
        events, rows = np.flatnonzero(self.observed.y), np.arange(len(self.observed.y))
        return np.append(events, np.full(len(rows), -1)), np.append(np.full(len(events), -1), rows)


@dataclass(frozen=True)
class WeibullFamily(Cox):
    name, title = "weibull", "Weibull regression"
    has_intercept = True
    interpolates = False

    def loss(self, observed):
        return WeibullLoss(observed)

    def null_intercepts(self, tally):
        return np.array([-8.0])


@dataclass(frozen=True)
class Weibull(Censored):
    def log_cumulative_hazard(self, eta, times, strata, learnt, beyond=False):
        return eta + learnt.estimates["shape"] * np.log(times)[:, None]


def enter(monkeypatch, word, family, response):
    monkeypatch.setattr(words.FAMILIES, "words", (*words.FAMILIES.words, word))
    monkeypatch.setitem(catalogue.RESPONSE_CLASSES, word.name, f"{word.name}.Kind")
    monkeypatch.setitem(sys.modules, f"regspec.families.{word.name}", SimpleNamespace(FAMILY=family))
    monkeypatch.setitem(sys.modules, f"regspec.responses.{word.name}", SimpleNamespace(Kind=response))


def test_weibulls_model_predicts_as_survreg_does_and_is_validated_saved_and_reported(monkeypatch, tmp_path):
    enter(monkeypatch, Word("weibull", words.FAMILIES["cox"].options[1:]), WeibullFamily, Weibull)
    monkeypatch.setattr(words, "_OF_TIMES", (*words._OF_TIMES, "weibull"))
    spec = "Surv(days, recurred) ~ age + log(nodes) | family=weibull(horizon=1826) | validate=cv(3)"
    fit = regspec.fit(spec, TRIAL)
    survival = np.array([[0.9249828621, 0.5058180585], [0.8751635429, 0.3117709694]])
    np.testing.assert_allclose(fit.coef, [-10.85453503, -0.003822881857, 0.5700031132], rtol=1e-6)
    assert fit.chosen["shape"] == pytest.approx(1.346569583)
    assert fit.validation.metrics.apparent["concordance"] == pytest.approx(0.6482205122)
    assert fit.validation.metrics.estimate.notna().all()
    fit.save(tmp_path / "model.json")
    for model in (fit, regspec.load(tmp_path / "model.json")):
        np.testing.assert_allclose(
            model.predict(TRIAL[:2], "survival", times=[365, 1826]), survival, rtol=1e-6
        )
        np.testing.assert_allclose(model.predict(TRIAL[:2]), 1 - survival[:, 1], rtol=1e-6)
        assert "Weibull regression" in model.summary()
    for kind in ("survival", "calibration", "effects", "residuals"):
        assert fit.plot(kind).axes


class ExpectileLoss(Loss):
    """Least squares in which a row above the fit weighs four times as much as one below."""

    compiled = None

    def derivatives(self, eta, expected=False):
        gap = self.observed.y - eta
        weights = self.observed.weights * np.where(gap > 0, 0.8, 0.2)
        return Derivatives(weights @ gap**2, weights * gap, weights, weights)

    def deviances(self, eta):
        return np.array([self.derivatives(each).deviance for each in eta])

    def margins(self):
        rows = np.arange(len(self.observed.y))
        return np.append(rows, np.full(len(rows), -1)), np.append(np.full(len(rows), -1), rows)


@dataclass(frozen=True)
class ExpectileFamily(Family):
    name, title, equation = "expectile", "expectile regression", "expectile = η"

    def loss(self, observed):
        return ExpectileLoss(observed)

    def mean(self, eta):
        return eta

    def null_intercepts(self, tally):
        return tally[1:] / tally[0]


class Expectile(Measurement):
    metrics = ("mae", "rmse")


def test_a_model_of_numbers_need_not_be_of_their_mean(monkeypatch, tmp_path):
    enter(monkeypatch, Word("expectile"), ExpectileFamily, Expectile)
    fit = regspec.fit("age ~ hormone_therapy | family=expectile | validate=cv(3)", TRIAL)
    expected = TRIAL.groupby("hormone_therapy").age.transform(expectile, 0.8)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(regspec.load(tmp_path / "model.json").predict(TRIAL), expected, rtol=1e-6)
    assert fit.validation.metrics.apparent["mae"] == pytest.approx((TRIAL.age - expected).abs().mean())
    assert "Expectile regression" in fit.summary()
    assert fit.plot("residuals").axes
    with pytest.raises(regspec.RegspecError, match="type=mean"):
        fit.predict(TRIAL, type="mean")
