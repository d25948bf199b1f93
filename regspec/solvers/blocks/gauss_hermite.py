"""Adaptive Gauss–Hermite quadrature (Liu and Pierce, 1994) takes ever more nodes until it has converged.

A group's effect is θu, for a standard normal u. The nodes in u are centred at the group's mode and scaled by
its curvature there. Weighted by their shares of the integral, they are the group's posterior.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from regspec.arrays import Floats
from regspec.newton import Minimum, Point, minimise
from regspec.solvers.blocks.approximation import Approximation
from regspec.solvers.blocks.variances import VarianceObjective

# The numbers of nodes, which are tried in turn.
NODE_COUNTS = (5, 7, 10, 15, 22, 33, 50, 75, 112, 170, 255, 340)
# The integral has converged once the next finer rule changes −2 log L by less than this.
RULES_AGREE = 2e-4
# A search ends once a step promises less than this. The step is taken, which squares the error.
QUADRATURE_TOLERANCE = 1e-4


class GaussHermite(Approximation):
    """Its points have the observed information.

    A search starts one rule coarser than the one that it is given.
    """

    def maximum(self, start: Floats) -> Minimum:
        objective = _OnCoarseRule(self.at, tolerance=QUADRATURE_TOLERANCE, most_steps=60)
        self.refinement = max(self.refinement - 1, 0)
        minimum = minimise(objective, start)
        while self.refinement < len(NODE_COUNTS) - 1 and np.isfinite(minimum.point.value):
            expected = minimum.point.value - minimum.point.score @ minimum.last_change
            self.refinement += 1
            finer = self.at(minimum.theta)
            if abs(finer.value - expected) < RULES_AGREE:
                return minimise(
                    VarianceObjective(self.at, tolerance=QUADRATURE_TOLERANCE, negligible=RULES_AGREE), finer
                )
            minimum = minimise(objective, finer)
        return minimum

    def observed(self, parameters: Floats) -> Point:
        return self.at(parameters)

    def nodes(self, centres: Floats, spreads: Floats) -> tuple[Floats, Floats]:
        """Return u, and the logs of the weights that include its density. Both are nodes by groups."""
        standard, log_weights = _rule(NODE_COUNTS[self.refinement])
        u = centres + spreads * standard
        return u, log_weights + np.log(spreads) - u**2 / 2


def integrals_and_posterior(log_terms: Floats) -> tuple[Floats, Floats]:
    """Return the log of each group's sum over the nodes, and each node's share of that sum."""
    top = log_terms.max(axis=0)
    terms = np.exp(log_terms - top)
    sums = terms.sum(axis=0)
    return top + np.log(sums), terms / sums


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """Return the nodes as a column, and the logs of their weights over the normal density's kernel."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


@dataclass(frozen=True, eq=False)
class _OnCoarseRule(VarianceObjective):
    def least_damping(self, failed: Floats, decrement: float) -> float:
        """A short step may fail because the nodes are too few, so the search ends and more are tried."""
        return 1.0 if decrement > 1 else 1e12
