"""The automatic values of λ for ridge run from nearly no degrees of freedom to nearly all of them.

If the loss's Hessian has eigenvalues e, in the penalty's units, the degrees of freedom are Σ e / (e + λ).
That is about Σe / λ for a large λ, and falls short of the rank by about λ Σ 1/e for a small one.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty, null_curvature
from regspec.solvers.ridge.reduced import reduced

# The grid is as long as the lasso's.
RIDGE_GRID_POINTS = 100
# The grid starts at no more than this many degrees of freedom.
FEWEST_DF = 0.01
# It ends within this share of all of them.
LOST_SHARE = 0.005
# An eigenvalue this far below every column's variance is rounding error.
NULL_EIGENVALUE = 1e-9
# A loss that ranks rows, as Cox's does, spreads η further for each row that it ranks. Under a smaller λ than
# this, for each unit of variance, enough columns to rank them all would take η beyond the range of exp.
LEAST_RANKING_LAMBDA = 2e-4


def ridge_grid(design: Design, penalty: Penalty) -> Floats:
    """Return the automatic grid, in falling order. The loss's curvature is taken at the null model."""
    problem = reduced(design, penalty)
    weights = penalty.weights(design)
    free = weights.usable & ~design.layout.kept_columns
    variances: Floats = design.spread[:-1][free] ** 2 / weights.ridge[free]
    if problem.has_moments and free.any():
        eigenvalues = problem.system.tridiagonal.eigenvalues
        eigenvalues = eigenvalues[eigenvalues > NULL_EIGENVALUE * variances.min()]
    else:
        eigenvalues = variances  # for a large sparse design, the diagonal stands in for them
    if not len(eigenvalues):
        eigenvalues = np.ones(1)
    return grid_over(eigenvalues * null_curvature(design), variances, design)


def grid_over(eigenvalues: Floats, variances: Floats, design: Design) -> Floats:
    """Return a grid for the Hessian's positive eigenvalues and the free columns' variances, in λ's units."""
    largest = eigenvalues.sum() * max(design.family.predictors - 1, 1) / FEWEST_DF
    # The best λ falls as rows are added, so the grid reaches further when there are many.
    lost_share = min(LOST_SHARE, 0.01 * len(eigenvalues) / design.weight)
    smallest = lost_share / np.mean(1 / eigenvalues)
    if design.family.interpolates and not design.family.over_rows and len(variances):
        enough_to_rank = np.sort(variances)[-int(design.sample_size / 2 + 1) :]
        smallest = max(smallest, LEAST_RANKING_LAMBDA * min(enough_to_rank[0], eigenvalues.max()))
    return np.geomspace(largest, smallest, RIDGE_GRID_POINTS)
