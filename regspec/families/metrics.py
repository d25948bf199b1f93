"""Measures of predictions that several families share, each with its rows' influences.

To first order a metric's error is the sum of its rows' influences, so they give standard errors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import Loss
from regspec.families.parameters import information, row_scores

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
    x = np.array([np.ones_like(eta)] * intercept + [eta - eta.mean()])
    # From 0, Newton's method seldom overshoots.
    return _last_coefficient(loss, x, lambda beta: beta @ x)


def calibration_intercept(loss: Loss, eta: Floats) -> Measure:
    """The intercept when that slope is held at 1."""
    return _last_coefficient(loss, np.ones((1, len(eta))), lambda beta: beta + eta)


def _last_coefficient(loss: Loss, x: Floats, link: Callable[[Floats], Floats]) -> Measure:
    beta, last, step = np.zeros(len(x)), np.inf, np.zeros(len(x))
    for _ in range(MOST_STEPS):
        at = loss.derivatives(link(beta))
        if not at.deviance <= last * (1 + 1e-9) + 1e-9:
            step /= 2
            beta -= step
            continue
        matrix = information(loss, at, x, 0, 1)
        if not np.linalg.det(matrix) > 0:
            break
        inverse, last = np.linalg.inv(matrix), at.deviance
        step = inverse @ (x @ at.residual)
        step /= max(np.sqrt(np.mean((step @ x) ** 2)) / 4, 1)
        beta += step
        if np.abs(step).max() < 1e-6:
            return Measure(float(beta[-1]), inverse[-1] @ row_scores(loss, at, x, 0, 1))
    return undefined(x.shape[1])
