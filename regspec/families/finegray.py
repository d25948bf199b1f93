"""Fine and Gray (1999) model one of several competing events, by proportional subdistribution hazards.

y is whether the event of interest was seen, and the follow-up says which rows had a competing one.
"""

from dataclasses import dataclass

from regspec.families.cox import Cox
from regspec.families.loss import Observed
from regspec.families.subdistribution import SubdistributionLikelihood


@dataclass(frozen=True)
class FineGray(Cox):
    name = "finegray"
    title = "Fine–Gray regression"
    equation = "cumulative incidence by time t = 1 − S₀(t)^exp(η)"
    likelihood_name = "weighted partial likelihood"
    sandwich_reason = "competing events"

    def loss(self, observed: Observed) -> SubdistributionLikelihood:
        return SubdistributionLikelihood(observed, self.ties == "efron")


FAMILY = FineGray
