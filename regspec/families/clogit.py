"""Cases and controls in matched sets, by conditional logistic regression. y is whether a row is a case."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.curvature import CONSTANT_RATES, UNKNOWN, CurvatureDecay
from regspec.families.elementary import exp
from regspec.families.family import Family
from regspec.families.loss import Observed
from regspec.families.matched_sets import ConditionalLikelihood


@dataclass(frozen=True)
class ConditionalLogistic(Family):
    name = "clogit"
    title = "conditional logistic regression"
    equation = "odds of being a case, relative to others in the same set = exp(η)"
    ratio = "odds_ratio"
    likelihood_name = "conditional likelihood"
    likelihood_symbol = "CL"
    has_intercept = over_rows = False
    interpolates = True
    certain_outcome = "who is a case in a set"

    has_mixed_sets: bool = True  # whether any set has both several cases and several controls

    @property
    def curvature_decay(self) -> CurvatureDecay:
        """A set with one case, or one control, is a risk set of Cox's. No rate is proven for the others."""
        if self.has_mixed_sets:
            return CurvatureDecay(UNKNOWN)
        return CurvatureDecay(CONSTANT_RATES, rising=2.0, falling=2.0)

    def loss(self, observed: Observed) -> ConditionalLikelihood:
        return ConditionalLikelihood(observed)

    def mean(self, eta: Floats) -> Floats:
        """The prediction is the relative odds."""
        return exp(eta)

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ (1 - y), weights @ y])

    def null_intercepts(self, tally: Floats) -> Floats:
        return np.zeros(1)


FAMILY = ConditionalLogistic
