"""Given its random effects, a generalised linear model's loss is a sum of one formula over the terms."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.conditional import ConditionalLoss
from regspec.families.glm import GLM
from regspec.families.loss import Derivatives
from regspec.runtime.caching import cached_property

# The curvature is differentiated by central differences with this step in η, which leave 8 digits.
ETA_STEP = 2e-4


@dataclass(frozen=True, eq=False)
class SumOfTerms(ConditionalLoss):
    """The terms are independent given the effects, so a group's likelihood can be integrated by itself."""

    family: GLM

    @cached_property
    def saturated(self) -> float:
        """This is taken from the sum of the terms' losses to give half the deviance."""
        return float(self.family.saturated(self.observed.y) @ self.observed.weights)

    def unit_losses(self, y: Floats, eta: Floats) -> Floats:
        """Return the loss of each term at weight 1."""
        return self.family.formulas.loss(y, eta, self.family.parameter)

    def unit_derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return the residual and the curvature of each term at weight 1."""
        return self.family.formulas.derivatives(y, eta, self.family.parameter)

    def derivatives(self, eta: Floats) -> Derivatives:
        y = self.observed.y
        weights = self.observed.weights
        residual, curvature = self.unit_derivatives(y, eta)
        curvature = weights * curvature
        deviance = 2 * (float(self.unit_losses(y, eta) @ weights) - self.saturated)
        return Derivatives(deviance, weights * residual, curvature, curvature)

    def times_hessian(self, at: Derivatives, changes: Floats) -> Floats:
        return at.curvature * changes

    def curvature_rates(self, eta: Floats, at: Derivatives) -> tuple[Floats, Floats]:
        if self.family.canonical:
            # The curvature is the variance, which is at most quadratic in the mean.
            mean = self.observed.y - at.residual / self.observed.weights
            below, middle, above = self.family.variance(np.array([-1.0, 0.0, 1.0]))
            second = above + below - 2 * middle
            first = (above - below) / 2 + second * mean
            return first, first**2 + second * self.family.variance(mean)
        above = self.unit_derivatives(self.observed.y, eta + ETA_STEP)[1]
        below = self.unit_derivatives(self.observed.y, eta - ETA_STEP)[1]
        middle = at.curvature / self.observed.weights
        divisor = np.maximum(middle, 1e-290)
        first = (above - below) / divisor / (2 * ETA_STEP)
        second = (above + below - 2 * middle) / divisor / ETA_STEP**2
        return first, second

    @property
    def single_outcomes(self) -> Bools:
        return self.family.edges(self.observed.y) != 0
