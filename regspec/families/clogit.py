"""Conditional logistic regression compares cases with controls in matched sets. y is 1 for a case."""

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
    # A row's variance p(1 − p) is at most |residual|, and its covariances are negative and sum to as much.
    curvature_per_residual = 2**0.5

    most_chosen: int | None = None  # no set has more than this of both cases and controls, if that is known

    @property
    def curvature_decay(self) -> CurvatureDecay:
        """The proof for Cox's loss carries over, with R = 2m for sets that choose m observations.

        A set's loss is a log-sum-exp over the ways to choose. The centred change in a way's log odds is at
        most 2m max |δ|, and its variance δ′Hδ is at most the sum of curvature × δ².
        """
        if self.most_chosen is None:
            return CurvatureDecay(UNKNOWN)
        rate = 2.0 * self.most_chosen
        return CurvatureDecay(CONSTANT_RATES, rising=rate, falling=rate)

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
