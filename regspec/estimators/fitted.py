"""Inference sees a fitted model as its parameters, their information, and each row's part in both."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.linalg.r_factor import MOST_INFLATION, least_squares_factor

if TYPE_CHECKING:
    from regspec.solvers.blocks.influence import InfluenceOf


class ProfileLimits(NamedTuple):
    """Each field has a value for each contrast."""

    lower: Floats  # the 95% limits
    upper: Floats
    statistic: Floats  # χ² on 1 degree of freedom, for the contrast being 0


class ProfileLikelihood(ABC):
    """An estimator may offer these limits and tests in place of Wald's. Robust errors rescale them.

    A contrast is a row of multipliers for the parameters, in the units of the design's columns.
    """

    @abstractmethod
    def limits(self, contrasts: Floats, rise: float | None = None) -> ProfileLimits:
        """Return the limits and test of each contrast by itself. `rise` is χ² at a limit, if not for 95%."""

    @abstractmethod
    def statistic(self, contrasts: Floats) -> float:
        """Return the χ² statistic for all these contrasts being 0."""


class Smoothing(NamedTuple):
    """This says how the penalty on curves bears on an estimate. Each matrix is in units of the dispersion."""

    inverse: Floats  # of the penalised information, which is the Bayesian covariance (Wahba, 1983)
    bias: Floats  # the part of that which allows for the bias of smoothing, and which a sandwich lacks
    sampled_bias: Floats  # the same, times the design effects with which the curves were smoothed
    edf: Floats  # by parameter: the diagonal of F, which takes the unpenalised estimate to the penalised one
    test_df: Floats  # the diagonal of 2F − F², which allows for the bias
    # Given the dispersion, this returns what the covariance gains from the smoothness being estimated.
    doubt: Callable[[float], Floats]


@dataclass(frozen=True, eq=False)
class Fitted:
    """This is an estimate, in parameters for which its information can be inverted accurately.

    Passes over `regression` give each row's score and curvature at `theta`, from which robust errors are
    made. An estimator that does not minimise its family's loss on the design's own rows gives the regression
    that it does solve: of the rows less their groups' means, for example.
    """

    regression: Regression
    theta: Floats
    inverse: Floats  # of the expected information
    # The classical covariance is `inverse` times a dispersion. None leaves that to the family's own rule.
    known_dispersion: float | None = None
    # The degrees of freedom of a test of some contrasts together, where the estimator has its own, such as
    # Satterthwaite's. It goes with a known dispersion. Terms then get Wald's F test.
    degrees_of_freedom: Callable[[Floats], float] | None = None
    profile: ProfileLikelihood | None = None
    smoothing: Smoothing | None = None  # if the design has curves
    # What robust errors are made from, where random effects leave no regression of independent rows.
    influence: "InfluenceOf | None" = None
    overdispersed: bool = False  # the rows vary more than its `known_dispersion` allows
    # How far the deviance rises if some contrasts are 0, where a refit of `regression` would not show it.
    deviance_rise: Callable[[Floats], float] | None = None
    bias: Floats | None = None  # an error of `theta` that its variance misses, and whose square is added
    residual_df: float = np.inf  # with which a known dispersion was estimated

    @staticmethod
    def of(design: Design, model: Coefficients, **own: Any) -> "Fitted":
        """Work out the information of the family's loss at one model. `own` sets the optional fields."""
        regression = Regression.of(design, model.columns)
        theta = regression.theta_of(model)
        inverse, inflation = _inverse_information(regression, theta)
        if not inflation <= MOST_INFLATION:
            regression = regression.whitened_at(theta)
            theta = regression.theta_of(model)
            inverse, _ = _inverse_information(regression, theta)
        return Fitted(regression, theta, inverse, **own)

    def natural(self, covariance: Floats) -> Floats:
        """Return a covariance of `theta` as one of the coefficients of the design's own columns."""
        natural = self.regression.parameters.natural
        return natural(natural(covariance).T)


def _inverse_information(regression: Regression, theta: Floats) -> tuple[Floats, float]:
    """Return the inverse of the expected information, and the largest variance inflation factor."""
    design = regression.design
    size = len(theta)
    if not size:
        return np.zeros((0, 0)), 1.0
    if design.family.quadratic and design.tall and regression.parameters.whitening is None:
        r = least_squares_factor(design, regression.parameters.columns)[:size, :size]
        diagonal = np.einsum("ij,ij->j", r, r)
    else:
        information = regression.total(lambda piece: piece.information(piece.at(theta, True)), theta)
        diagonal = information.diagonal().copy()
        r, failed = lapack.dpotrf(information.T, overwrite_a=True)
        if failed:
            return np.full(r.shape, np.nan), np.inf
    inverse = lapack.dpotri(r, overwrite_c=True)[0]
    inverse += np.triu(inverse, 1).T
    return inverse, float((inverse.diagonal() * diagonal).max())
