"""This works out what the rows say of one curve's variance, with the other variances at their estimates.

Once the other parameters are eliminated, the curve is a set of independent components. One with information λ
and score c has, at a variance v, the estimate cv / (1 + vλ), and adds log(1 + vλ) − c²v / (1 + vλ) / φ to
−2 log L. So any variance can be tried at no cost.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.newton import information_factor, solve
from regspec.problem.parameters import Parameters
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood, gram_of
from regspec.solvers.blocks.variances import curve_scales
from regspec.solvers.likelihood.regression import Regression

# The variances that are tried give log(1 + vΣλ) these values, from a straight line to almost no penalty.
TRIED_FREEDOMS = np.linspace(0, 25, 501)
# A curve with less information than this share of the design's weight is determined by the other terms.
NO_INFORMATION = 1e-12


class CurvePrior(NamedTuple):
    """One predictor's coefficients for one curve have standard deviations of `deviation` × `scales`."""

    number: int  # among the layout's curves
    place_in_theta: int  # of its deviation, in a solution's `theta`
    places: Ints  # among the parameters
    scales: Floats
    deviation: float


def curve_priors(design: Rows, solution: BlockSolution) -> list[CurvePrior]:
    """Return those of the curves that a solution has."""
    curves = design.layout.curves
    parameters = Parameters.of(design, solution.coefficients.columns)
    predictors = parameters.predictors - parameters.baseline
    # The curves' standard deviations come last in θ, for each predictor in turn.
    first = len(solution.theta) - predictors * len(curves)
    number_of = design.layout.curve_of[parameters.columns]
    scales = np.ones(design.p)
    priors = []
    for number in np.unique(number_of[number_of >= 0]).tolist():
        scales[curves[number]] = curve_scales(design, curves[number])
        own = np.flatnonzero(number_of == number)
        for predictor in range(predictors):
            at = first + predictor * len(curves) + number
            places = parameters.first_slope + predictor * len(number_of) + own
            deviation = abs(float(solution.theta[at]))
            priors.append(CurvePrior(number, at, places, scales[parameters.columns[own]], deviation))
    return priors


@dataclass(frozen=True, eq=False)
class CurveEvidence:
    """`noise` is the dispersion, times any design effect."""

    prior: CurvePrior
    information: Floats  # λ
    score: Floats  # c
    directions: Floats  # how each component moves the parameters, as components by parameters

    def likeliest_deviation(self, noise: float) -> float:
        return float(np.sqrt(self._variances[np.argmin(self._deviances(noise))]))

    def doubt(self, noise: float) -> Floats:
        """Return what the covariance of the parameters gains from the variance being unknown.

        It is the posterior mean of the squared error, less that at the estimated variance.
        """
        deviances = self._deviances(noise)
        posterior = np.exp((deviances.min() - deviances) / 2)
        posterior /= posterior.sum()
        fitted = self.prior.deviation**2 / (1 + self.prior.deviation**2 * self.information)
        excess = self._shrunk_variances - fitted
        moves = excess * self.score
        gain = (moves.T * posterior) @ moves + np.diag(noise * np.maximum(posterior @ excess, 0))
        return self.directions.T @ gain @ self.directions

    @property
    def _variances(self) -> Floats:
        return np.expm1(TRIED_FREEDOMS) / self.information.sum()

    @property
    def _shrunk_variances(self) -> Floats:
        """This is each component's posterior variance over the noise, as tried variances by components."""
        return self._variances[:, None] / (1 + np.outer(self._variances, self.information))

    def _deviances(self, noise: float) -> Floats:
        log_determinants = np.log1p(np.outer(self._variances, self.information)).sum(axis=1)
        return log_determinants - self._shrunk_variances @ self.score**2 / noise


def curve_evidence(likelihood: MarginalLikelihood, solution: BlockSolution) -> list[CurveEvidence]:
    """Return the evidence on each variance of a solution's curves, where there is any."""
    design = likelihood.design
    regression = Regression.of(design, solution.coefficients.columns)
    theta = regression.theta_of(solution.coefficients)
    score, information = _unpenalised(likelihood, solution, regression, theta)
    priors = curve_priors(design, solution)
    penalty = np.zeros(len(theta))
    with np.errstate(divide="ignore"):
        for prior in priors:
            penalty[prior.places] = 1 / (prior.deviation * prior.scales) ** 2
    is_free = np.isfinite(penalty) & (information.diagonal() > 0)

    found = []
    for prior in priors:
        others = np.setdiff1d(np.flatnonzero(is_free), prior.places)
        directions = np.zeros((len(prior.places), len(theta)))
        directions[:, prior.places] = np.diag(prior.scales)
        factor = information_factor(information[others][:, others] + np.diag(penalty[others]))
        directions[:, others] = -solve(factor, information[others] @ directions.T).T
        own = directions[:, prior.places] @ information[prior.places] @ directions.T
        values, axes = np.linalg.eigh(own)
        if values.sum() > NO_INFORMATION * design.weight:
            at_zero = score[prior.places] * prior.scales + own @ (theta[prior.places] / prior.scales)
            found.append(CurveEvidence(prior, np.maximum(values, 0), at_zero @ axes, axes.T @ directions))
    return found


def _unpenalised(
    likelihood: MarginalLikelihood, solution: BlockSolution, regression: Regression, theta: Floats
) -> tuple[Floats, Floats]:
    """Return the score and information without the curves' penalty, and with any groups integrated out."""
    design = likelihood.design
    if not design.blocks:
        _, score, information = regression.derivatives(theta, expected=True)
        return score, information
    assert solution.coefficients.groups is not None
    weights = likelihood.working_weights(solution)
    covariances = [fit.covariance / fit.dispersion for fit in solution.coefficients.groups[0]]
    factor = gram_of(likelihood.structure, weights).factorised(covariances)
    x = np.vstack([np.ones(len(weights)), design.dense(solution.coefficients.columns).T])
    sums = likelihood.structure.transposed(x * weights)
    working = (x * weights) @ x.T - factor.solve(sums) @ sums.T

    # One level stands for the intercepts, or a baseline hazard, and is eliminated.
    slopes = slice(regression.parameters.first_slope, None)
    information = np.zeros((len(theta), len(theta)))
    information[slopes, slopes] = working[1:, 1:] - np.outer(working[0, 1:], working[0, 1:]) / working[0, 0]
    score = np.zeros(len(theta))
    score[slopes] = x[1:] @ likelihood.residuals(solution)
    return score, information
