"""Cox's model takes times to an event to have proportional hazards. y is whether the event was seen."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.conditional import ConditionalLoss
from regspec.families.curvature import CONSTANT_RATES, CurvatureDecay
from regspec.families.elementary import exp
from regspec.families.family import Family
from regspec.families.loss import EVERY_EQUATION, Derivatives, Observed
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

    def given_effects(self, observed: Observed) -> ConditionalLoss:
        return _GivenFrailties(observed, self.loss(observed))

    def averaged(self, eta: Floats, variance: Floats | float) -> Floats:
        return eta + variance / 2

    def latent_variance(self, mean: float, estimates: Mapping[str, float]) -> float:
        """The log of a row's cumulative hazard at its event has the extreme-value distribution."""
        return np.pi**2 / 6

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ (1 - y), weights @ y])

    def null_intercepts(self, tally: Floats) -> Floats:
        return np.zeros(1)


@dataclass(frozen=True, eq=False)
class _GivenFrailties(ConditionalLoss):
    """The curvature is each row's expected events. Risk sets span groups, so the Hessian is not diagonal."""

    partial: PartialLikelihood

    def derivatives(self, eta: Floats) -> Derivatives:
        return self.partial.derivatives(eta)

    def times_hessian(self, at: Derivatives, changes: Floats) -> Floats:
        from regspec.families.compiled import times_hessian_each

        loss = self.partial.compiled
        several = np.require(np.atleast_2d(changes), float, ["C", "W"])
        products = np.empty(several.shape)
        times_hessian_each(loss, at.state.copy(), EVERY_EQUATION, several, products, np.empty(loss.rank))
        return products.reshape(changes.shape)

    def other_scores(self, intercepts: Floats, at: Derivatives, x: Floats) -> Floats:
        return -self.partial.borrowed_scores(at, x)

    def curvature_rates(self, eta: Floats, at: Derivatives) -> tuple[float, float]:
        return 1.0, 1.0


FAMILY = Cox
