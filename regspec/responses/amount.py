"""An amount is a number with exact zeros, and its prediction intervals allow for them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.responses.held_out import LARGEST_SCORE, Residuals, normal_scores
from regspec.responses.number import Numeric


@dataclass(frozen=True)
class Amount(Numeric):
    """An amount is mostly 0 at a low mean and nearly symmetric at a high one, so no one shape fits both.

    Residuals are therefore normal scores under a distribution with Tweedie's mean, variance and chance of 0,
    whose positive part is a gamma.
    """

    def held_out_residuals(self, rows: pd.DataFrame, counted: bool) -> Residuals:
        from scipy.special import gammaincc

        pearson, counts = self.pearson_residuals(rows, counted)
        dispersion = max(float(np.average(pearson.clip(-1e50, 1e50) ** 2, weights=counts)), 1e-12)
        observed, predicted, weights = rows[["observed", "predicted", "weight"]].to_numpy().T
        positive, shape, scale = self._distribution(predicted, dispersion * counts / weights)
        more = positive * gammaincc(shape, observed / scale)
        scores, row, shares = normal_scores(more, np.where(observed > 0, more, 1.0), counts)
        return replace(Residuals.of(scores, predicted[row], shares), dispersion=dispersion)

    def prediction_limits(self, eta: Floats, weights: Floats, level: float, residuals: Residuals) -> Floats:
        if residuals.dispersion is None:
            return super().prediction_limits(eta, weights, level, residuals)
        from scipy.special import gammainccinv, ndtr

        mean = self.family.mean(eta)
        positive, shape, scale = self._distribution(mean, residuals.dispersion / weights)
        more = ndtr(-residuals.limits(mean, level).clip(-LARGEST_SCORE, LARGEST_SCORE))
        return scale * gammainccinv(shape, np.minimum(more / positive, 1))

    def _distribution(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the chance of an amount above 0, and the shape and scale of such amounts."""
        mean = mean.clip(1e-100, 1e100)
        variance = dispersion * self.glm.variance(mean)
        # Tweedie's amount is a sum of a Poisson number of gamma parts.
        parts = mean**2 / (variance * (2 - self.glm.parameter))
        positive = -np.expm1(-parts)
        shape = 1 / (positive * variance / mean**2 - np.exp(-parts))
        return positive, shape, mean / (positive * shape)
