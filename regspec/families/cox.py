"""Times to an event, by proportional hazards. y is whether the event was seen."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.curvature import CONSTANT_RATES, CurvatureDecay
from regspec.families.elementary import exp
from regspec.families.family import Family
from regspec.families.loss import Observed
from regspec.families.risk_sets import PartialLikelihood


@dataclass(frozen=True)
class Cox(Family):
    name = "cox"
    title = "Cox regression"
    equation = "survival to time t = S₀(t)^exp(η)"
    ratio = "hazard_ratio"
    likelihood_name = "partial likelihood"
    likelihood_symbol = "PL"
    has_intercept = over_rows = False
    interpolates = True
    curvature_decay = CurvatureDecay(CONSTANT_RATES, rising=2.0, falling=2.0)
    certain_outcome = "who has the event first"

    ties: str = "efron"

    def loss(self, observed: Observed) -> PartialLikelihood:
        return PartialLikelihood(observed, self.ties == "efron")

    def mean(self, eta: Floats) -> Floats:
        """The prediction is the relative hazard."""
        return exp(eta)

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ (1 - y), weights @ y])

    def null_intercepts(self, tally: Floats) -> Floats:
        return np.zeros(1)


FAMILY = Cox
