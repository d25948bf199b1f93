"""A model with no errors of its own, as after selection, still has its smooths' degrees of freedom."""

from collections.abc import Mapping

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.estimators.fitted import Fitted
from regspec.estimators.mixed import marginal_likelihood
from regspec.estimators.pooled import by_imputation
from regspec.estimators.smoothing import smoothing_of
from regspec.fitting.estimation import Estimate
from regspec.inference.smooths import SmoothTable, effective_df
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Solution


def smooths_of(found: Estimate, smooths: Mapping[int, int]) -> SmoothTable:
    """Return their effective degrees of freedom, as a mean over any imputations or averaged models."""
    design = found.design
    listed = found.selected.pick.path.shortlist
    if listed and listed.averaged:
        edf = listed.weight @ [_edf_in_listed(found, terms, smooths) for terms in listed.terms]
    else:
        fits = by_imputation(design, found.selected.solution)
        edf = np.mean([_edf(rows, own, smooths) for rows, own in fits], axis=0)
    return SmoothTable(np.array(list(smooths)), edf)


def _edf_in_listed(found: Estimate, terms: Bools, smooths: Mapping[int, int]) -> Floats:
    """A smooth has 1 in a model with only its straight line, and 0 in a model without that."""
    edf = terms[list(smooths.values())].astype(float)
    if curved := {curve: line for curve, line in smooths.items() if terms[curve]}:
        solution = found.plan.estimator.fit_terms(found.design, terms)
        edf[terms[list(smooths)]] = _edf(found.design, solution, curved)
    return edf


def _edf(design: Design, solution: Solution, smooths: Mapping[int, int]) -> Floats:
    """A solution that has no variances has no effective degrees of freedom."""
    assert isinstance(design, Rows)
    if not isinstance(solution, BlockSolution):
        return np.full(len(smooths), np.nan)
    likelihood = marginal_likelihood(design)
    smoothing = smoothing_of(likelihood, solution, likelihood.uncertainty(solution).inverse)
    regression = Regression.of(design, solution.coefficients.columns)
    theta = regression.theta_of(solution.coefficients)
    return effective_df(Fitted(regression, theta, smoothing.inverse, smoothing=smoothing), smooths).edf
