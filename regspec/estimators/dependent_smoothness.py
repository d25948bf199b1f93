"""The smoothness of curves allows for rows that are clustered, ordered or weighted.

REML takes the rows as independent, so it would mistake a cluster's own level, or a drift, for a bend. Each
curve has a design effect, and its variance is estimated again as if the noise were so many times greater.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.covariance.rule import parameter_covariance
from regspec.estimators.curve_evidence import CurvePrior, curve_evidence
from regspec.estimators.fitted import Fitted
from regspec.newton import information_factor, solve
from regspec.problem.sampling import Sampling
from regspec.solvers.blocks.curves import CurveLikelihood
from regspec.solvers.blocks.likelihood import BlockSolution

# A smaller design effect may well be chance, and leaves the curve as REML has it.
NOTABLE_EFFECT = 1.5
# The first round's design effects are those of curves that bend too much, so there is a second.
ROUNDS = 2


def needs_design_effects(sampling: Sampling) -> bool:
    """Say whether the rows may have any, and enough clusters or times to show them."""
    if sampling.se == "classical" or (sampling.independent and not sampling.weighted):
        return False
    return all(units is None or units.any() for units in (sampling.clusters, sampling.spans))


def with_design_effects(
    likelihood: CurveLikelihood, solution: BlockSolution, fitted: Callable[[BlockSolution], Fitted]
) -> BlockSolution:
    """Return the fit whose smoothness allows for the sampling, from that of REML."""
    evidence = curve_evidence(likelihood, solution)
    if not evidence:
        return solution
    priors = [curve.prior for curve in evidence]
    latest = solution
    for _ in range(ROUNDS):
        effects = _design_effects(fitted(latest), priors)
        if not (effects > NOTABLE_EFFECT).any():
            return solution
        deviations = solution.theta.copy()
        by_variance = np.ones(len(deviations))
        for curve, effect in zip(evidence, effects.tolist(), strict=True):
            if effect > NOTABLE_EFFECT:
                place = curve.prior.place_in_theta
                deviations[place] = curve.likeliest_deviation(solution.dispersion * effect)
                by_variance[place] = effect
        latest = replace(likelihood.at_variances(solution, deviations), design_effects=by_variance)
    return latest


def _design_effects(fitted: Fitted, priors: list[CurvePrior]) -> Floats:
    """Return the ratio of robust to modelled variance in each curve and its line, bias aside."""
    smoothing = fitted.smoothing
    assert smoothing is not None
    errors = parameter_covariance(fitted)
    layout = fitted.regression.design.layout
    parameters = fitted.regression.parameters
    term_of = layout.term_of[parameters.columns]
    phi = errors.dispersion.phi
    robust = errors.matrix - phi * smoothing.sampled_bias
    modelled = phi * (smoothing.inverse - smoothing.bias)
    effects = []
    for prior in priors:
        term = int(layout.term_of[layout.curves[prior.number][0]])
        places = np.flatnonzero(parameters.by_column(np.isin(term_of, [term, *layout.margins[term]]), 0))
        own = np.ix_(places, places)
        precision = solve(information_factor(smoothing.inverse[own]), np.eye(len(places)))
        effects.append(np.vdot(precision, robust[own]) / np.vdot(precision, modelled[own]))
    return np.array(effects)
