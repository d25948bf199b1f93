"""Measures of predictions that several families share, each with its rows' influences.

To first order a metric's error is the sum of its rows' influences, so they give standard errors.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import Loss

# Pooling folds would rank one model's predictions against another's, which biases these downward.
BY_RANK = ("auc", "concordance")
# Newton's method takes about 5 steps. It needs more than this only where the slope is infinite.
MOST_STEPS = 30


class Measure(NamedTuple):
    value: float
    influence: Floats


def undefined(rows: int) -> Measure:
    return Measure(np.nan, np.zeros(rows))


def mean_of(values: Floats, weights: Floats) -> Measure:
    share = weights / weights.sum()
    average = float(share @ values)
    return Measure(average, share * (values - average))


def ranks(eta: Floats) -> Ints:
    """From 0, with ties. Equal rows can differ in their last digit, and must still tie."""
    return np.unique(eta.round(11), return_inverse=True)[1]


def auc(y: Floats, eta: Floats, weights: Floats) -> Measure:
    """The area under the ROC curve, with the influences of DeLong et al. (1988). It needs both outcomes."""
    events, others = weights * y, weights * (1 - y)
    if not (events.any() and others.any()):
        return undefined(len(y))
    events, others, rank = events / events.sum(), others / others.sum(), ranks(eta)
    events_at, others_at = np.bincount(rank, events), np.bincount(rank, others)
    beaten = (np.cumsum(others_at) - others_at / 2)[rank]
    beating = (1 - np.cumsum(events_at) + events_at / 2)[rank]
    area = float(events @ beaten)
    return Measure(area, events * (beaten - area) + others * (beating - area))


def calibration_slope(loss: Loss, eta: Floats, intercept: bool) -> Measure:
    """The coefficient of η when the response is regressed on it."""
    if np.ptp(eta) < 1e-9:
        return undefined(len(eta))
    centre = eta.mean()
    x = np.array([np.ones_like(eta)] * intercept + [eta - centre])
    # A slope of 1 is usually near, but has no curvature to steer by if the predictions are extreme.
    return _last_coefficient(loss, x, 0.0, np.array([centre] * intercept + [1.0]) / max(np.ptp(eta) / 12, 1))


def calibration_intercept(loss: Loss, eta: Floats) -> Measure:
    """The intercept when that slope is held at 1."""
    return _last_coefficient(loss, np.ones((1, len(eta))), eta, np.zeros(1))


def _last_coefficient(loss: Loss, x: Floats, offset: Floats | float, beta: Floats) -> Measure:
    """By Newton's method, with no step that changes η by more than 4 in root mean square."""
    from scipy.linalg import lapack

    last, step, squares = np.inf, np.zeros(len(x)), np.vecdot(x, x) / x.shape[1]
    for _ in range(MOST_STEPS):
        at = loss.derivatives(beta @ x + offset)
        if not at.deviance <= last * (1 + 1e-9) + 1e-9:
            step /= 2
            beta -= step
            continue
        coupled, last = loss.coupled(at, x), at.deviance
        _, inverse, failed = lapack.dposv((x * at.curvature) @ x.T - coupled @ coupled.T, np.eye(len(x)))
        if failed:
            break
        step = inverse @ (x @ at.residual)
        step /= max((squares @ step**2) ** 0.5 / 4, 1)
        beta += step
        if step @ step < 1e-12:
            return Measure(float(beta[-1]), inverse[-1] @ (x * at.residual - loss.borrowed_scores(at, x)))
    return undefined(x.shape[1])
