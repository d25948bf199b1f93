"""A trend says whether something, such as a residual's size or the rate of censoring, follows the
predictions.

A trend is a polynomial in the normal scores of the predictions, so it does not depend on their scale, and no
wild prediction can bend it.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from regspec.arrays import Floats
from regspec.families.loss import Derivatives, Loss
from regspec.families.parameters import information
from regspec.newton import information_factor
from regspec.responses.regression import regress

HIGHEST_DEGREE = 3
# Each degree needs this many observations, and must lower −2 log L by as much as a test at 5% asks.
OBSERVATIONS_PER_DEGREE = 15
PRICE_OF_A_DEGREE = 3.84
_SCORES = np.linspace(-3, 3, 31)


class NormalScores(NamedTuple):
    """This pairs some rising values with the normal quantile of the share of rows below each."""

    values: Floats
    scores: Floats

    @staticmethod
    def of(values: Floats, weights: Floats) -> "NormalScores":
        from scipy.special import ndtri

        distinct, which = np.unique(values, return_inverse=True)
        totals = np.bincount(which, weights)
        scores = ndtri((np.cumsum(totals) - totals / 2) / totals.sum())
        kept = np.unique(np.searchsorted(scores, _SCORES).clip(max=len(scores) - 1))
        return NormalScores(distinct[kept], scores[kept])

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.scores)


def fit_trend(loss: Loss, scores: Floats, observations: float, has_scale: bool) -> Polynomial | None:
    """Return the polynomial in `scores` that the loss supports as its η, or None if a constant will do.

    With `has_scale` the loss has an intercept, whose best value alone is 0, and an unknown dispersion.
    """
    highest = min(HIGHEST_DEGREE, int(observations // OBSERVATIONS_PER_DEGREE), len(np.unique(scores)) - 1)
    if highest < 1:
        return None
    first_power = 0 if has_scale else 1
    powers = np.polynomial.polynomial.polyvander(scores, highest).T[first_power:]
    prices = PRICE_OF_A_DEGREE * np.arange(highest + 1)

    def dispersion(at: Derivatives) -> float:
        if not has_scale:
            return 1.0
        return max((at.residual**2 / loss.observed.weights).sum() / observations, 1e-12)

    # Most often there is no trend, and score tests show that without a fit.
    at = loss.derivatives(np.zeros(len(scores)), expected=True)
    root = information_factor(information(loss, at, powers, intercepts=0, predictors=1))
    statistics = np.cumsum(np.linalg.solve(root.T, powers @ at.residual) ** 2)[-highest:]
    if not (statistics / dispersion(at) > prices[1:]).any():
        return None

    trends: list[Polynomial | None] = [None]
    deviances = [at.deviance]
    for degree in range(1, highest + 1):
        columns = powers[: degree + 1 - first_power]
        fit = regress(loss, columns, start=np.zeros(len(columns)))
        if fit is None:
            break
        at = fit.at
        trends.append(Polynomial(np.append(np.zeros(first_power), fit.coefficients)))
        deviances.append(at.deviance)
    criteria = np.array(deviances) / dispersion(at) + prices[: len(trends)]
    return trends[int(np.argmin(criteria))]
