"""The validation metrics of a set of predictions, each with its rows' influence on it."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.problem.families import BINOMIAL, GAUSSIAN, Family
from regspec.tuning.metrics import auc, bounded, losses

METRICS_OF = {
    "gaussian": ("rmse", "mae", "r2"),
    "binomial": ("auc", "brier", "deviance", "calibration_slope", "calibration_intercept"),
    "poisson": ("deviance", "rmse", "mae"),
}
# Newton's method takes about 5 steps. It needs more than this only where the slope is infinite.
MOST_STEPS = 30


@dataclass(frozen=True)
class Measures:
    """To first order, a metric's error is the sum of its rows' influences, so they give standard errors."""

    values: Floats
    influences: Floats  # metrics by rows


def measure(family: Family, y: Floats, eta: Floats, weights: Floats) -> Measures:
    share = weights / weights.sum()

    def mean(values: Floats) -> tuple[float, Floats]:
        average = float(share @ values)
        return average, share * (values - average)

    with np.errstate(all="ignore"):
        found = {name: mean(losses(name, family, y, eta)) for name in _LOSSES_OF[family.name]}
        if family is BINOMIAL:
            found["auc"] = auc(y, eta, weights)
            found["calibration_slope"] = _calibration(y, bounded(family, eta), share, slope=True)
            found["calibration_intercept"] = _calibration(y, bounded(family, eta), share, slope=False)
        else:
            mse, influence = np.float64(found["mse"][0]), found["mse"][1]
            found["rmse"] = float(np.sqrt(mse)), influence / (2 * np.sqrt(mse) or 1)
            if family is GAUSSIAN:
                total, on_total = mean((y - share @ y) ** 2)
                found["r2"] = float(1 - mse / total), (mse * on_total / total - influence) / total
    values, influences = zip(*(found[name] for name in METRICS_OF[family.name]), strict=True)
    return Measures(np.array(values), np.array(influences))


_LOSSES_OF = {
    "gaussian": ("mse", "mae"),
    "binomial": ("brier", "deviance"),
    "poisson": ("mse", "mae", "deviance"),
}


def _calibration(y: Floats, eta: Floats, share: Floats, slope: bool) -> tuple[float, Floats]:
    """The slope of a logistic regression on the log odds, or its intercept when the slope is held at 1."""
    undefined = np.nan, np.zeros_like(y)
    if slope and np.ptp(eta) < 1e-9:
        return undefined
    x = np.array([np.ones_like(eta), eta - share @ eta]) if slope else np.ones((1, len(eta)))
    # A slope starts at 0, from where Newton's method does not overshoot.
    beta, offset = np.zeros(len(x)), 0.0 if slope else eta
    for _ in range(MOST_STEPS):
        mean = BINOMIAL.mean(beta @ x + offset)
        information = (x * (share * BINOMIAL.variance(mean))) @ x.T
        if not np.linalg.det(information) > 0:
            break
        influence = np.linalg.inv(information) @ (x * (share * (y - mean)))
        step = influence.sum(axis=1)
        beta += step if slope else np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-6:
            return float(beta[-1]), influence[-1]
    return undefined
