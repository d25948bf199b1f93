"""This finds the variances of curves that maximise the marginal likelihood of a quadratic deviance.

The deviance is c − 2b′β + β′Hβ: a sum of squares, or another family's expansion about a fit. Each curve's
coefficients have a variance v, relative to the dispersion. With Λ the diagonal matrix of their standard
deviations, and 1 for a fixed coefficient, −2 log L is a constant plus

log |I + ΛHΛ| + rss / φ, or with φ profiled out, log |I + ΛHΛ| + ν log(rss),

where rss is the least penalised deviance (Wood, 2011). REML takes the determinant over all the coefficients,
and maximum likelihood over the curves' alone.

The search is over τ = log(1 + v), for columns scaled so that a curve's information has a trace of 1. That is
a logarithm where a curve is clear, and reaches a variance of 0 in one step where there is none.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.newton import Objective, Point, Step, information_factor, minimise
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.curve_derivatives import curve_derivatives, members_of

# A τ this small stands for a variance of 0. It moves −2 log L by about as much, and keeps eight digits.
NO_CURVE = 1e-8
# Past this τ, a curve is all but unpenalised, and the system would have no digits left.
LARGEST_TAU = 45.0
LONGEST_TAU_STEP = 3.0
# A curve of which nothing is known is first fitted at this τ, where it has about half of its freedom.
MIDDLING_TAU = 5.0
# The likelihood of one variance may have two maxima, so a new curve starts at the best of these.
TRIED_TAUS = np.array([NO_CURVE, 0.25, 0.5, *np.arange(1, 10, 0.5), *range(10, 31)])
# A reported fit stays with the maximum nearest to the middling τ, which is the one that mgcv finds, unless
# another lowers −2 log L by this much.
CLEARLY_BETTER = 2.0
# A step ignores curvatures below this.
LEAST_TAU_CURVATURE = 1e-6


@dataclass(frozen=True, eq=False)
class QuadraticDeviance:
    """Its coefficients are in order: each curve's in turn, and then the fixed ones."""

    information: Floats  # H
    score: Floats  # b
    deviance: float  # c
    variance_of: Ints  # for each coefficient of a curve, the number of its variance
    restricted: bool
    residual_df: float | None = None  # ν, if the dispersion is profiled out
    dispersion: float = 1.0  # φ, if it is not
    # Where H depends on β, the gradient of the log determinant in β. It makes the optimum that of Laplace.
    determinant_slopes: Floats | None = None

    @cached_property
    def members(self) -> Floats:
        """This has a row for each variance, with 1 for each of its coefficients."""
        return members_of(self.variance_of)


class Smoothed:
    """This is a quadratic deviance at one τ, with the coefficients at their best."""

    def __init__(self, quadratic: QuadraticDeviance, tau: Floats) -> None:
        self.quadratic = quadratic
        self.tau = tau
        self.variances = np.expm1(tau)
        size = len(quadratic.score)
        penalised = len(quadratic.variance_of)
        self.deviations = np.ones(size)
        self.deviations[:penalised] = np.sqrt(self.variances)[quadratic.variance_of]
        matrix = quadratic.information * self.deviations * self.deviations[:, None]
        matrix.ravel()[: penalised * size : size + 1] += 1
        r, failed = lapack.dpotrf(matrix)
        if failed:
            r = information_factor(matrix)
        self.integrated = size if quadratic.restricted else penalised
        self.log_determinant = 2 * float(np.log(r.diagonal()[: self.integrated]).sum())
        self.root = lapack.dtrtri(r, overwrite_c=True)[0] if size else r  # of the inverse of that matrix
        explained = (quadratic.score * self.deviations) @ self.root
        self.standardised = self.root @ explained  # each curve's coefficients over their standard deviation
        self.rss = quadratic.deviance - float(explained @ explained)
        if quadratic.residual_df:
            self.rss = max(self.rss, quadratic.deviance * np.finfo(float).eps)
            self.dispersion = self.rss / quadratic.residual_df
            self.value = self.log_determinant + quadratic.residual_df * float(np.log(self.rss))
        else:
            self.dispersion = quadratic.dispersion
            self.value = self.log_determinant + self.rss / self.dispersion
        if quadratic.determinant_slopes is not None:
            self.value += float(quadratic.determinant_slopes @ self.beta)

    @property
    def beta(self) -> Floats:
        return self.standardised * self.deviations

    @property
    def inverse_root(self) -> Floats:
        """This times its transpose is the inverse of the penalised information."""
        return self.root * self.deviations[:, None]

    def point(self) -> Point:
        """Return the value with its derivatives in τ."""
        quadratic = self.quadratic
        members = quadratic.members
        penalised = members.shape[1]

        # These derivatives are in each variance as a multiple of its present value. In those units the
        # curves' information is their hat matrix, and their scores are their standardised coefficients.
        root = self.root[:penalised]
        integrated = root[:, : self.integrated]
        hat = -(integrated @ integrated.T)
        hat.ravel()[:: penalised + 1] += 1
        scores = self.standardised[:penalised]
        found = curve_derivatives(members, hat, root[:, self.integrated :], scores)
        of_fit = found.of_rss / self.dispersion
        gradient = found.of_determinant + of_fit
        hessian = found.average_information * (2 / self.dispersion) - found.second_traces
        if quadratic.residual_df:
            hessian -= of_fit * of_fit[:, None] / quadratic.residual_df
        if quadratic.determinant_slopes is not None:
            change = root @ ((quadratic.determinant_slopes * self.deviations) @ self.root)
            gradient += members @ (scores * change)

        chain = 1 + 1 / self.variances
        hessian *= chain * chain[:, None]
        hessian.ravel()[:: len(chain) + 1] += chain * gradient
        return Point(self.tau, self.value, gradient * chain / -2, _Curvature(hessian / 2, self))

    def best_alone(self, variance: int) -> float:
        """Return the best of `TRIED_TAUS` for one variance by REML, with the others as they are."""
        quadratic = self.quadratic
        own = np.flatnonzero(quadratic.members[variance])
        root = self.root[own]
        remaining, axes, _ = lapack.dsyev(root @ root.T)
        rise = np.expm1(TRIED_TAUS)[:, None] / self.variances[variance] - 1
        factors = np.maximum(1 + rise * (1 - remaining).clip(0, 1), np.finfo(float).eps)
        fall = (rise / factors) @ np.square(self.standardised[own] @ axes)
        if quadratic.residual_df:
            fit = quadratic.residual_df * np.log(np.maximum(1 - fall / self.rss, np.finfo(float).eps))
        else:
            fit = -fall / self.dispersion
        values = np.log(factors).sum(axis=1) + fit
        best = int(np.argmin(values))
        if quadratic.restricted:
            nearest = _downhill(values, int(TRIED_TAUS.searchsorted(MIDDLING_TAU)))
            if values[nearest] < values[best] + CLEARLY_BETTER:
                best = nearest
        return float(TRIED_TAUS[best])


def _downhill(values: Floats, start: int) -> int:
    """Return the place of the local minimum that lies downhill of a place."""
    around = slice(max(start - 1, 0), start + 2)
    lowest = around.start + int(values[around].argmin())
    return _downhill(values, lowest) if values[lowest] < values[start] else start


class _Curvature(NamedTuple):
    """A `Point` of the search carries this as its information."""

    matrix: Floats
    smoothed: Smoothed


@dataclass(frozen=True, eq=False)
class _Smoothness(Objective):
    """Its steps are Newton's, projected onto the bounds of τ (Bertsekas, 1982)."""

    quadratic: QuadraticDeviance

    def at(self, theta: Floats) -> Point:
        return Smoothed(self.quadratic, theta.clip(NO_CURVE, LARGEST_TAU)).point()

    def step(self, here: Point, damping: float) -> Step:
        tau = here.theta
        score = here.score
        free = np.where(score < 0, tau > 2 * NO_CURVE, tau < LARGEST_TAU)
        change = np.zeros(len(tau))
        if not free.any():
            return Step(change)
        curvature = here.information.matrix
        change[free] = _descent(curvature[free][:, free], score[free])
        change /= max(np.abs(change).max() / LONGEST_TAU_STEP, 1) * (1 + damping)
        projected = np.minimum(np.maximum(change, NO_CURVE - tau), LARGEST_TAU - tau)
        if score @ projected >= score @ change / 10:
            return Step(projected)
        # The bounds have spoilt Newton's step. One that treats each variance alone always leads downhill.
        alone = score / np.maximum(np.abs(curvature.diagonal()), LEAST_TAU_CURVATURE)
        alone = alone.clip(-LONGEST_TAU_STEP, LONGEST_TAU_STEP) / (1 + damping)
        return Step(alone.clip(NO_CURVE - tau, LARGEST_TAU - tau))


def _descent(curvature: Floats, score: Floats) -> Floats:
    """Return Newton's step, with any negative curvature made positive so that it leads downhill."""
    _, change, failed = lapack.dposv(curvature, score)
    if not failed:
        return change
    values, axes = np.linalg.eigh(curvature)
    along = score @ axes / np.maximum(np.abs(values), LEAST_TAU_CURVATURE)
    return axes @ along.clip(-LONGEST_TAU_STEP, LONGEST_TAU_STEP)


def smoothest(quadratic: QuadraticDeviance, near: Floats, tolerance: float) -> Smoothed:
    """Return the fit at the best variances. `near` is a τ to start from, with NaN where none is known."""
    unknown = np.isnan(near)
    if not len(near):
        return Smoothed(quadratic, near)
    tau = np.where(unknown, MIDDLING_TAU, near)
    first = Smoothed(quadratic, tau.clip(NO_CURVE, LARGEST_TAU))
    if unknown.any():
        tau[unknown] = [first.best_alone(variance) for variance in np.flatnonzero(unknown).tolist()]
        first = Smoothed(quadratic, tau.clip(NO_CURVE, LARGEST_TAU))
    minimum = minimise(_Smoothness(quadratic, tolerance=tolerance, negligible=1e-9), first.point())
    smoothed: Smoothed = minimum.point.information.smoothed
    return smoothed
