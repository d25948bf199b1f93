"""The design effect is how many times more a useless column lowers the deviance than the likelihood expects.

Under unequal weights or overdispersion that factor is tr(H⁻¹V)/k, for the information H of k parameters and
the variance V of their score. Information criteria divide by it (Lumley and Scott, 2015).
"""

from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.errors import ConvergenceError
from regspec.estimators.covariance.sandwich import leverages, score_products
from regspec.estimators.estimator import Estimator
from regspec.families.glm import GLM
from regspec.problem.design import Design
from regspec.solvers.likelihood.dispersion import model_dispersion
from regspec.solvers.likelihood.regression import Piece


def design_effect(design: Design, estimator: Estimator) -> float:
    """Return the full model's design effect, beyond its dispersion. It is at least 1."""
    effect = _of_full_model(design, estimator)
    return max(_kish_effect(design) if np.isnan(effect) else effect, 1.0)


def _of_full_model(design: Design, estimator: Estimator) -> float:
    """Return NaN where the full model fits too closely for its residuals to show the variance."""
    if design.wide:
        return np.nan
    try:
        solution = estimator.fit_all(design)
    except ConvergenceError:
        return np.nan
    if solution.separated:
        return np.nan
    fitted = estimator.fitted(design, solution)
    theta = fitted.theta
    if isinstance(design.family, GLM):
        observed, expected = fitted.regression.total(partial(_weighted_squares, theta, fitted.inverse), theta)
    else:
        variance = fitted.regression.total(partial(score_products, theta), theta)
        observed = float(np.vdot(fitted.inverse, variance))
        expected = len(theta) * (1 - len(theta) / design.sample_size)
    expected *= fitted.known_dispersion or model_dispersion(design, solution.coefficients, is_full=True).phi
    return float(observed / expected) if expected > 0 else np.nan


def _weighted_squares(theta: Floats, inverse: Floats, piece: Piece) -> tuple[float, float]:
    """Return the sum of squared Pearson residuals, each weighted by its leverage h, and the value that it
    would have at a dispersion of 1, where a square is 1 − h on average. Equal leverages give Pearson's φ."""
    at = piece.at(theta, expected=True)
    leverage = leverages(piece, at.curvature, inverse)
    squares = at.residual**2 / np.maximum(at.curvature, np.finfo(float).tiny)
    return float(leverage @ squares), float(piece.rows.counts @ (leverage * (1 - leverage)))


def _kish_effect(design: Design) -> float:
    """Return the design effect of weights that are unrelated to the rows' variances (Kish, 1965)."""
    return design.total(lambda rows: float(rows.counts @ (rows.relative / rows.unit) ** 2)) / design.n
