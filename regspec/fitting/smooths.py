"""The smooths of a model that has no errors of its own, as after selection."""

from collections.abc import Mapping

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.fitted import Fitted
from regspec.estimators.mixed import marginal_likelihood
from regspec.estimators.pooled import by_imputation
from regspec.estimators.smoothing import smoothing_of
from regspec.inference.smooths import SmoothTable, effective_df
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Solution


def smooths_of(design: Design, solution: Solution, smooths: Mapping[int, int]) -> SmoothTable:
    """Return their effective degrees of freedom, as a mean over any imputations."""
    edf = np.mean([_edf(rows, own, smooths) for rows, own in by_imputation(design, solution)], axis=0)
    return SmoothTable(np.array(list(smooths)), edf)


def _edf(design: Design, solution: Solution, smooths: Mapping[int, int]) -> Floats:
    """An average of several models has no variances, and so no effective degrees of freedom."""
    assert isinstance(design, Rows)
    if not isinstance(solution, BlockSolution):
        return np.full(len(smooths), np.nan)
    smoothing = smoothing_of(design, solution, marginal_likelihood(design).uncertainty(solution).inverse)
    regression = Regression.of(design, solution.coefficients.columns)
    theta = regression.theta_of(solution.coefficients)
    return effective_df(Fitted(regression, theta, smoothing.inverse, smoothing=smoothing), smooths).edf
