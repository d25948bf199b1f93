"""The smooths of a model that has no errors of its own, as after selection."""

from collections.abc import Mapping

import numpy as np

from regspec.estimators.fitted import Fitted
from regspec.estimators.mixed import marginal_likelihood
from regspec.estimators.pooled import PooledSolution, by_imputation
from regspec.estimators.smoothing import smoothing_of
from regspec.inference.smooths import SmoothTable, effective_df
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Solution


def smooths_of(design: Design, solution: Solution, smooths: Mapping[int, int]) -> SmoothTable:
    """Return their effective degrees of freedom. A mean of several fits has no variances to give those."""
    assert isinstance(design, Rows)
    if isinstance(solution, PooledSolution):
        tables = [smooths_of(rows, own, smooths) for rows, own in by_imputation(design, solution)]
        return SmoothTable(tables[0].terms, np.mean([table.edf for table in tables], axis=0))
    if not isinstance(solution, BlockSolution):
        return SmoothTable(np.array(list(smooths)), np.full(len(smooths), np.nan))
    smoothing = smoothing_of(design, solution, marginal_likelihood(design).uncertainty(solution).inverse)
    regression = Regression.of(design, solution.coefficients.columns)
    theta = regression.theta_of(solution.coefficients)
    return effective_df(Fitted(regression, theta, smoothing.inverse, smoothing=smoothing), smooths)
