"""A training set's ridge path on a large sparse design, which has none of the shortcuts of `solver.py`.

Its fits serve only to score held-out rows. So it is solved at a few λ, and interpolated between them.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.ridge.interpolation import interpolation_nodes, interpolation_weights

# The error of the interpolation, and the nodes' violation of the KKT conditions as a share of λ. It leaves
# a cross-validated score about four digits, which is far inside its standard error.
FOLD_ACCURACY = 1e-3
# A design that stores fewer cells has a path that is quick to solve in full.
LEAST_INTERPOLATED_CELLS = 50_000


def is_interpolated(design: Design, penalty: Penalty) -> bool:
    """Say whether the ridge path is costly, and smooth: no bound is met, and no kept term can run off."""
    if penalty.alpha or not isinstance(design, Rows) or not design.sparse:
        return False
    if design.layout.signs.any() or design.layout.kept.any() or not design.family.has_likelihood:
        return False
    return design.source.nnz >= LEAST_INTERPOLATED_CELLS


@dataclass(eq=False)
class InterpolatingSolver(PathSolver):
    """The `PathSolver` for a training set of a design that `is_interpolated`."""

    @property
    def longest_stride(self) -> float:
        """It goes straight from one node to the next."""
        return 0.2

    def coefficients_at(self, lambdas: Floats, stopping: Stopping) -> Coefficients:
        if not (lambdas[0] < np.inf and lambdas[-1] > 0):
            return super().coefficients_at(lambdas, stopping)
        nodes, others = interpolation_nodes(lambdas, FOLD_ACCURACY)
        if not len(others):
            return super().coefficients_at(lambdas, stopping)
        solved = self.solve(lambdas[nodes], Stopping(FOLD_ACCURACY))
        if np.isnan(solved.deviances).any():
            return super().coefficients_at(lambdas, stopping)
        weights = np.zeros((len(lambdas), len(nodes)))
        weights[nodes] = np.eye(len(nodes))
        weights[others] = interpolation_weights(lambdas[nodes], lambdas[others])
        models = solved.coefficients
        intercepts = np.tensordot(weights, models.intercepts, 1)
        return Coefficients(intercepts, models.columns, np.tensordot(weights, models.slopes, 1))
