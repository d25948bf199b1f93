"""How good predictions are. A binomial response is a proportion, and each of its trials is scored."""

import numpy as np

from regspec.arrays import Floats
from regspec.problem.families import BINOMIAL, POISSON, Family

# Scoring keeps probabilities within 1e-5 of 0 and 1, as cv.glmnet does.
MOST_LOG_ODDS = float(np.log(1e5 - 1))
# A level with no events in training expects 0. Its score would otherwise depend on where a solver stopped.
LEAST_LOG_COUNT = float(np.log(1e-5))


def bounded(family: Family, eta: Floats) -> Floats:
    if family is POISSON:
        return np.maximum(eta, LEAST_LOG_COUNT)
    return np.clip(eta, -MOST_LOG_ODDS, MOST_LOG_ODDS) if family is BINOMIAL else eta


def losses(metric: str, family: Family, y: Floats, eta: Floats) -> Floats:
    """Each row's loss, for one model or several."""
    if metric == "error":
        # At even odds, which rounding may tip either way, the class is the toss of a coin.
        return np.where(np.abs(eta) < 1e-9, 0.5, np.where(eta > 0, 1 - y, y))
    eta = bounded(family, eta)
    if metric == "deviance":
        return family.unit_deviance(y, eta)
    gap = y - family.mean(eta)
    if metric == "mae":
        return np.abs(gap)
    return gap**2 + y * (1 - y) if metric == "brier" else gap**2


def auc(y: Floats, eta: Floats, weights: Floats) -> tuple[float, Floats]:
    """The area under the ROC curve, and each row's influence on it (DeLong et al., 1988).

    It is NaN unless there are both events and non-events.
    """
    events, others = weights * y, weights * (1 - y)
    if not (events.any() and others.any()):
        return np.nan, np.zeros_like(y)
    events, others = events / events.sum(), others / others.sum()
    # Equal rows can differ in their last digit, and must still tie.
    rank = np.unique(eta.round(11), return_inverse=True)[1]
    events_at, others_at = np.bincount(rank, events), np.bincount(rank, others)
    beaten = (np.cumsum(others_at) - others_at / 2)[rank]
    beating = (1 - np.cumsum(events_at) + events_at / 2)[rank]
    area = float(events @ beaten)
    return area, events * (beaten - area) + others * (beating - area)
