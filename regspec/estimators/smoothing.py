"""The penalty on curves gives inference a Bayesian covariance and effective degrees of freedom."""

from dataclasses import replace
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.curve_evidence import curve_evidence, curve_priors
from regspec.estimators.fitted import Smoothing
from regspec.problem.parameters import Parameters
from regspec.solvers.blocks.curves import CurveLikelihood
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood
from regspec.solvers.search.hierarchy import with_margins

# A curve with no variance is given this much over the design's weight, so that the covariance has a root.
LEAST_CURVE_VARIANCE = 1e-14


def smoothing_of(likelihood: MarginalLikelihood, solution: BlockSolution, inverse: Floats) -> Smoothing:
    """Return how the penalty bears on a solution.

    `inverse` is that of the penalised information, for the intercepts and the solution's columns.
    """
    design = likelihood.design
    variances = np.full(len(inverse), np.inf)
    effects = np.ones(len(inverse))
    for prior in curve_priors(design, solution):
        variances[prior.places] = (prior.deviation * prior.scales) ** 2
        effects[prior.places] = solution.design_effect(prior.place_in_theta)

    straight = np.flatnonzero(variances == 0)
    variances[straight] = LEAST_CURVE_VARIANCE / design.weight
    inverse = inverse.copy()
    inverse[straight] = inverse[:, straight] = 0
    inverse[straight, straight] = variances[straight]
    shrinkage = inverse / variances
    bias = shrinkage @ inverse
    return Smoothing(
        inverse,
        bias,
        bias if solution.design_effects is None else (shrinkage * effects) @ inverse,
        edf=1 - shrinkage.diagonal(),
        test_df=1 - bias.diagonal() / variances,
        doubt=partial(_doubt, likelihood, solution, len(inverse)),
    )


def undersmoothed(likelihood: CurveLikelihood, solution: BlockSolution) -> BlockSolution:
    """Return the fit in which each curve that is not kept has at least half of its freedom.

    What smoothing takes from a confounder's curve is left to the kept terms, and biases them (Rice, 1986).
    """
    layout = likelihood.design.layout
    deviations = solution.theta.copy()
    for curve in curve_evidence(likelihood, solution):
        prior = curve.prior
        middling = float(np.median(curve.information))
        if middling > 0 and not layout.kept_columns[layout.curves[prior.number][0]]:
            deviations[prior.place_in_theta] = max(prior.deviation, middling**-0.5)
    if np.array_equal(deviations, solution.theta, equal_nan=True):
        return solution
    return replace(likelihood.at_variances(solution, deviations), design_effects=solution.design_effects)


def _doubt(likelihood: MarginalLikelihood, solution: BlockSolution, size: int, dispersion: float) -> Floats:
    total = np.zeros((size, size))
    if dispersion > 0:
        for curve in curve_evidence(likelihood, solution):
            total += curve.doubt(dispersion * solution.design_effect(curve.prior.place_in_theta))
    # The other terms keep the errors of the table.
    layout = likelihood.design.layout
    parameters = Parameters.of(likelihood.design, solution.coefficients.columns)
    smooths = with_margins(layout, layout.curved)
    is_moved = parameters.by_column(smooths[layout.term_of[parameters.columns]], 1)
    return total * np.outer(is_moved, is_moved)
