"""What a saved model, a pickle and a report give away about the training rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.reports.plots import for_report
from tests.results.samples import mixed

DATA = mixed(600).assign(
    time=lambda rows: np.exp(-rows.y),
    who=[f"Person{row}" for row in range(600)],
    comment=[None if row % 3 else f"Secret remark {row}" for row in range(600)],
    doctor=[f"Doctor{row % 4}" for row in range(600)],
)
COX = "Surv(time, w > 1) ~ a"


def reopened(fit):
    return pickle.loads(pickle.dumps(fit))


def share_recovered(risk_set_sums, hazards):
    """The share of those who had an event whose relative hazard is, within 1%, a step of these sums."""
    steps = -np.diff(risk_set_sums)
    return np.isclose(steps, hazards[: len(steps)], rtol=0.01).mean()


def test_neither_the_baseline_hazard_nor_its_variance_gives_away_who_left_a_risk_set():
    rows = DATA.sort_values("time").assign(w=2)
    fit = regspec.fit(COX, rows)
    hazards = fit.predict(rows).to_numpy()
    exact = np.exp(fit._record.baseline.log_hazards[0])
    assert share_recovered(1 / np.diff(exact, prepend=0), hazards) > 0.99

    content = json.loads(fit.to_json())
    stored = np.exp(content["baseline"]["log_hazards"][0])
    squares = np.diff(content["covariance"]["hazard_variances"][0] * stored**2, prepend=0)
    with np.errstate(all="ignore"):
        assert share_recovered(1 / np.diff(stored, prepend=0), hazards) < 0.1
        assert share_recovered(squares**-0.5, hazards) < 0.1
    assert len(set(content["covariance"]["hazard_variances"][0])) < 550
    asking = {"type": "survival", "times": [0.1, 1, 5]}
    np.testing.assert_allclose(reopened(fit).predict(rows, **asking), fit.predict(rows, **asking), atol=2e-5)


def numbers_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [number for item in value for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []


def test_no_stored_number_is_a_rows_value_or_residual():
    rows = DATA[:81].assign(held=np.arange(81) % 4 == 0)
    fit = regspec.fit("y ~ a + exp(b) | validate=holdout(held)", rows)
    held = fit.validation.held_out
    private = np.concatenate([rows.y, rows.a, rows.b, held.observed - held.predicted])
    stored = np.array(numbers_in(json.loads(fit.to_json())))
    assert np.abs(stored[:, None] - private).min() > 1e-9
    found, exact = (model.predict(rows, interval="prediction", level=0.8) for model in (reopened(fit), fit))
    assert ((found - exact).abs().max(axis=1) < 0.005 * (exact.upper - exact.lower)).all()


@pytest.mark.parametrize(
    ("spec", "absent"),
    [
        ("y ~ a + is.na(comment)", "Secret"),
        ("y ~ a + I(who %in% c('Person1', 'Person2'))", "Person3"),
        ("I(who != 'Person1' & a > 0) ~ b", "Person3"),
        ("y ~ a + doctor | rows=(fold < 3)", "Doctor3"),
        ("y ~ a + factor(doctor) | rows=(fold < 3)", "Doctor3"),
        (f"{COX} + strata(doctor) | rows=(fold < 3)", "Doctor3"),
        ("y ~ a | cluster=who | validate=cv(3)", "Person"),
        ("y ~ a + g | missing=impute", "Person"),
    ],
)
def test_a_label_that_the_model_does_not_need_is_not_stored(spec, absent):
    fit = regspec.fit(spec, DATA)
    assert absent not in fit.to_json()
    rows = DATA[DATA.fold < 3]
    pd.testing.assert_series_equal(reopened(fit).predict(rows), fit.predict(rows))


def test_labels_that_are_counted_all_stay():
    fit = regspec.fit("y ~ as.numeric(factor(doctor)) | rows=(fold != 1)", DATA)
    rows = DATA[DATA.fold == 3]
    pd.testing.assert_series_equal(reopened(fit).predict(rows), fit.predict(rows))


def test_saving_a_loaded_model_again_changes_nothing():
    fit = regspec.fit(f"{COX} + ns(b, df=2) + g", DATA)
    assert json.loads(reopened(fit).to_json()) == json.loads(fit.to_json())


def points_of(figure):
    return [line.get_xydata() for axes in figure.axes for line in axes.lines if line.get_marker() == "o"]


@pytest.mark.parametrize("spec", ["y ~ a + b", "visits ~ a | family=poisson", COX])
def test_the_points_of_a_report_show_neither_the_order_of_the_rows_nor_their_digits(spec):
    fits = [regspec.fit(spec, rows) for rows in (DATA, DATA.sample(frac=1, random_state=0))]
    for first, second in zip(*(points_of(for_report(fit, "residuals")) for fit in fits), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)
        assert len(set(first[:, 1])) <= 301


def test_a_report_draws_no_single_events_covariates():
    fit = regspec.fit(COX, DATA)
    events = (DATA.w > 1).sum()
    assert len(points_of(fit.plot("schoenfeld"))[0]) == events
    assert len(points_of(for_report(fit, "schoenfeld"))[0]) <= events / 5
