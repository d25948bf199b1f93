"""The penalty on curves gives inference a Bayesian covariance and effective degrees of freedom."""

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.fitted import Smoothing
from regspec.problem.parameters import Parameters
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.blocks.variances import curve_scales

# A curve with no variance is given this much over the design's weight, so that the covariance has a root.
LEAST_CURVE_VARIANCE = 1e-14


def smoothing_of(design: Rows, solution: BlockSolution, inverse: Floats) -> Smoothing:
    """Return how the penalty bears on a solution.

    `inverse` is that of the penalised information, for the intercepts and the solution's columns.
    """
    layout = design.layout
    parameters = Parameters.of(design, solution.coefficients.columns)
    predictors = parameters.predictors - parameters.baseline
    # The curves' standard deviations come last in θ, for each predictor in turn.
    deviations = solution.theta[-predictors * len(layout.curves) :].reshape(predictors, -1)
    variances = np.full((predictors, design.p), np.inf)
    for columns, own in zip(layout.curves, deviations.T, strict=True):
        variances[:, columns] = np.outer(own, curve_scales(design, columns)) ** 2
    variances = parameters.joined(np.full(parameters.first_slope, np.inf), variances[:, parameters.columns])

    straight = np.flatnonzero(variances == 0)
    variances[straight] = LEAST_CURVE_VARIANCE / design.weight
    inverse = inverse.copy()
    inverse[straight] = inverse[:, straight] = 0
    inverse[straight, straight] = variances[straight]
    shrinkage = inverse / variances
    bias = shrinkage @ inverse
    return Smoothing(inverse, bias, 1 - shrinkage.diagonal(), 1 - bias.diagonal() / variances)
