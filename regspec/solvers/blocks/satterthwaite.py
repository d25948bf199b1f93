"""Satterthwaite's degrees of freedom are for tests whose covariance rests on estimated variances."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.caching import cached_property

# The likelihood says nothing along a direction whose curvature is below this, as at a variance of 0.
UNINFORMATIVE_CURVATURE = 1e-8


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """It is called with contrasts as rows, and returns the degrees of freedom of their t or F test."""

    covariance: Floats  # of the coefficients, in any unit
    slopes: Floats  # its derivative in each variance parameter
    hessian: Floats  # of −2 log L in those parameters

    @cached_property
    def _deviations(self) -> Floats:
        """This is the change in the covariance for one standard error along each of some
        independent directions."""
        curvatures, axes = np.linalg.eigh(self.hessian)
        known = curvatures > UNINFORMATIVE_CURVATURE
        return np.tensordot((axes[:, known] * np.sqrt(2 / curvatures[known])).T, self.slopes, 1)

    def __call__(self, contrasts: Floats) -> float:
        if len(contrasts) > 1:
            # The test is split into independent t tests, and matched to their mean (Fai and Cornelius, 1996).
            contrasts = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)[1].T @ contrasts
        variances = np.vecdot(contrasts @ self.covariance, contrasts)
        if not (variances > 0).all():
            return np.inf  # a curve whose variance is 0 has coefficients that are exactly 0
        # Each t test's variance has this squared coefficient of variation, which is 2 / df.
        noise = np.square(np.vecdot(contrasts @ self._deviations, contrasts) / variances).sum(axis=0)
        most_noise = float(noise.max())
        if not most_noise:
            return np.inf
        if len(noise) == 1 or most_noise >= 1:
            return 2 / most_noise
        excess = float(np.mean(noise / (1 - noise)))  # of the mean of t² over 1
        return 2 + 2 / excess
