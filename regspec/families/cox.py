"""Times to an event, by proportional hazards. y is whether the event was seen."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import listing
from regspec.families import survival
from regspec.families.baseline import Baseline
from regspec.families.elementary import exp
from regspec.families.family import Family
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed
from regspec.families.metrics import Measure, auc, calibration_slope, mean_of, undefined
from regspec.families.risk_sets import PartialLikelihood

# The level at which the test of proportional hazards earns a note.
LEVEL = 0.05
# The log cumulative hazard where there has been no event yet. It stays finite, so that η keeps its ranks.
NO_HAZARD = -30.0


@dataclass(frozen=True)
class Cox(Family):
    name, title, response = "cox", "Cox regression", "time"
    equation = "survival to time t = S₀(t)^exp(η)"
    ratio = "hazard_ratio"
    has_intercept = over_rows = False
    interpolates = True
    curvature_rate = 2.0
    certain_outcome = "who has the event first"
    leading_metric = "concordance"

    ties: str = "efron"
    horizon: float | None = None
    intervals: bool = False  # a row is a span of someone's follow-up, so it has no outcome at a horizon

    def loss(self, observed: Observed) -> PartialLikelihood:
        return PartialLikelihood(observed, self.ties == "efron")

    def mean(self, eta: Floats) -> Floats:
        """The relative hazard or, of an absolute η, the risk by the horizon."""
        return exp(eta) if self.horizon is None else -np.expm1(-exp(eta))

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ (1 - y), weights @ y])

    def null_intercepts(self, tally: Floats) -> Floats:
        return np.zeros(1)

    def lacks_outcome(self, tally: Floats) -> bool:
        return not tally[1]

    def sample_size(self, n: float, tally: Floats) -> float:
        return float(tally[1])

    @property
    def metrics(self) -> tuple[str, ...]:
        at_horizon = self.horizon is not None and not self.intervals
        return ("concordance", "calibration_slope", *("auc", "brier") * at_horizon)

    def measure(self, metric: str, observed: Observed, eta: Floats) -> Measure:
        if metric == "concordance":
            return survival.concordance(observed, eta)
        if metric == "calibration_slope":
            return calibration_slope(self.loss(observed), eta, intercept=False)
        assert self.horizon is not None
        happened, weights = survival.known_at(observed, self.horizon)
        if not weights.any():
            return undefined(len(eta))
        if metric == "auc":
            return auc(happened, eta, observed.weights * weights)
        return mean_of(weights * (happened - self.mean(eta)) ** 2, observed.weights)

    @property
    def needs_baseline(self) -> bool:
        return self.horizon is not None

    def baseline(self, observed: Observed, eta: Floats) -> Baseline:
        return survival.baseline(self.loss(observed), eta)

    def absolute(self, eta: Floats, follow_up: FollowUp | None, baseline: Baseline | None) -> Floats:
        if self.horizon is None:
            return eta
        assert baseline is not None and follow_up is not None
        shift = baseline.log_hazard(np.array([self.horizon]), follow_up.stratum, beyond=True)[:, 0]
        return eta + np.where(np.isfinite(shift), shift, NO_HAZARD)

    def diagnosis(self, observed: Observed, eta: Floats, x: Floats, terms: list[str]) -> list[str]:
        overall, each = survival.proportionality(self.loss(observed), eta, x, terms)
        if not overall < LEVEL:
            return []
        least = min(each.values())
        named = listing(
            term for term in sorted(each, key=each.__getitem__) if each[term] <= max(LEVEL, least)
        )
        return [
            f"The test of proportional hazards rejects (p = {overall:.2g}), most for {named}, so a hazard "
            "ratio is an average over time. See the plot schoenfeld, and strata()."
        ]

    def tabulated(self, observed: Observed, eta: Floats) -> dict[str, Floats]:
        assert observed.follow_up is not None
        times = {
            "start": observed.follow_up.start,
            "time": observed.follow_up.stop,
            "stratum": observed.follow_up.stratum,
        }
        return super().tabulated(observed, eta) | {
            name: np.asarray(values, float) for name, values in times.items()
        }


FAMILY = Cox
