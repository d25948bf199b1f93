"""The loss of these families grows only in proportion to a large residual."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.glm import IdentityLink


@dataclass(frozen=True)
class RobustFamily(IdentityLink):
    """Its loss depends on the residual alone, and is no claim about how the response is distributed."""

    has_likelihood = False
    can_separate = False
    sandwich_reason = "loss"
    nuisance = 1

    def null_intercepts(self, tally: Floats) -> Floats:
        """A wild response would move the mean, so solvers are given a response that is centred already."""
        return np.zeros(1)
