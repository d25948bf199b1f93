"""Several responses share these measures of predictions. Each comes with its rows' influences.

To first order a metric's error is the sum of its rows' influences, so they give standard errors.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import Loss
from regspec.responses.regression import regress

# Pooling folds would rank one model's predictions against another's, which biases these downward.
BY_RANK = ("auc", "concordance")
WHY_UNDEFINED = {
    "auc": "no set of rows that was scored together has both outcomes",
    "concordance": "no set of rows that was scored together has a pair whose order is known",
    "calibration_slope": "the predictions are all equal, or they separate the outcomes",
    "calibration_intercept": "the scored rows all have the same outcome",
    "observed_to_expected": "no event was expected",
    "r2": "the scored rows all have the same response",
}


class Measure(NamedTuple):
    value: float
    influence: Floats


class Measures(NamedTuple):
    values: Floats  # in the order of the response's `metrics`
    influences: Floats  # metrics by rows


def undefined(rows: int) -> Measure:
    return Measure(np.nan, np.zeros(rows))


def mean_of(values: Floats, weights: Floats) -> Measure:
    share = weights / weights.sum()
    average = float(share @ values)
    return Measure(average, share * (values - average))


def ranks(eta: Floats) -> Ints:
    """Ranks count from 0, with ties. Equal rows can differ in their last digit, and must still tie."""
    return np.unique(eta.round(11), return_inverse=True)[1]


def auc(y: Floats, eta: Floats, weights: Floats) -> Measure:
    """Return the area under the ROC curve, with the influences of DeLong et al. (1988).

    It needs both outcomes.
    """
    events = weights * y
    others = weights * (1 - y)
    if not (events.any() and others.any()):
        return undefined(len(y))
    events = events / events.sum()
    others = others / others.sum()
    rank = ranks(eta)
    events_at = np.bincount(rank, events)
    others_at = np.bincount(rank, others)
    beaten = (np.cumsum(others_at) - others_at / 2)[rank]
    beating = (1 - np.cumsum(events_at) + events_at / 2)[rank]
    area = float(events @ beaten)
    return Measure(area, events * (beaten - area) + others * (beating - area))


def observed_to_expected(
    happened: Floats, risk: Floats, weights: Floats, known: Floats | float = 1.0
) -> Measure:
    """Return the share of rows with the event, over their mean predicted risk.

    Where outcomes are censored, `known` is how many rows each stands for, and averages 1.
    """
    share = weights / weights.sum()
    observed = float(share @ (known * happened))
    expected = float(share @ risk)
    if not expected > 0:
        return undefined(len(risk))
    ratio = observed / expected
    return Measure(ratio, share * (known * (happened - observed) - ratio * (risk - expected)) / expected)


def calibration_slope(loss: Loss, eta: Floats, intercept: bool) -> Measure:
    """Return the coefficient of η when the response is regressed on it."""
    if np.ptp(eta) < 1e-9:
        return undefined(len(eta))
    centre = eta.mean()
    # A slope of 1 is usually near, but has no curvature to steer by if the predictions are extreme.
    damping = max(float(np.ptp(eta)) / 12, 1.0)
    if not intercept:
        return _last_coefficient(loss, (eta - centre)[None], 0.0, np.ones(1) / damping)
    x = np.array([np.ones_like(eta), eta - centre])
    return _last_coefficient(loss, x, 0.0, np.array([centre, 1.0]) / damping)


def calibration_intercept(loss: Loss, eta: Floats) -> Measure:
    """Return the intercept when that slope is held at 1."""
    return _last_coefficient(loss, np.ones((1, len(eta))), eta, np.zeros(1))


def _last_coefficient(loss: Loss, x: Floats, offset: Floats | float, start: Floats) -> Measure:
    fit = regress(loss, x, start, offset)
    if fit is None:
        return undefined(x.shape[1])
    scores = x * fit.at.residual - loss.borrowed_scores(fit.at, x)
    return Measure(float(fit.coefficients[-1]), np.linalg.inv(fit.information)[-1] @ scores)
