"""The design effect is how many times more a useless column lowers the deviance than the likelihood expects.

Under unequal weights or overdispersion that factor is tr(H⁻¹V)/k, for the information H of k parameters and
the variance V of their score. Information criteria divide by it (Lumley and Scott, 2015).

Among clustered or ordered rows the factor differs greatly by column: it is large for one that varies by
cluster, and near 1 for one that varies within them. Noise gets in where it is large, so there the divisor is
Σλ²/Σλ for the slopes' design effects λ, which is their mean with each weighted by itself.
"""

from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.errors import ConvergenceError, DataError
from regspec.estimators.covariance.rao_scott import design_effects, effective_count
from regspec.estimators.covariance.rule import ParameterCovariance, parameter_covariance
from regspec.estimators.covariance.sandwich import leverages, score_products, sums_by_unit
from regspec.estimators.estimator import Estimator
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.problem.design import Design
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.solvers.likelihood.dispersion import model_dispersion
from regspec.solvers.likelihood.regression import Piece


def design_effect(design: Design, estimator: Estimator) -> float:
    """Return the full model's design effect, beyond its dispersion. It is at least 1."""
    full = _full_model(design, estimator)
    effect = _mean_effect(*full) if full else np.nan
    return max(_kish_effect(design) if np.isnan(effect) else effect, 1.0)


def dependence_effect(design: Design, estimator: Estimator) -> float:
    """Return the same for rows that are clustered, ordered, or overdispersed within groups."""
    assert isinstance(design, Rows)
    try:
        full = _full_model(design, estimator)
        effect = _self_weighted_effect(*full) if full else np.nan
    except DataError:
        return 1.0  # One cluster, or one time, shows nothing of how they vary.
    return max(_effect_of_columns_alone(design, estimator) if np.isnan(effect) else effect, 1.0)


def _full_model(design: Design, estimator: Estimator) -> tuple[Fitted, float] | None:
    """Return it with its dispersion, unless it fits too closely for its residuals to show the variance."""
    if design.wide:
        return None
    try:
        solution = estimator.fit_all(design)
    except ConvergenceError:
        return None
    if solution.separated:
        return None
    fitted = estimator.fitted(design, solution)
    dispersion = fitted.known_dispersion or model_dispersion(design, solution.coefficients, is_full=True).phi
    return fitted, dispersion


def _self_weighted_effect(fitted: Fitted, dispersion: float) -> float:
    effect = _effect_of(parameter_covariance(fitted), dispersion)
    if not fitted.regression.design.sampling.clustered or fitted.regression.design.sampling.ordered:
        return effect
    # Columns that vary by cluster make the jackknife too large, by as much as they make the sandwich small.
    return float(np.sqrt(effect * _effect_of(parameter_covariance(fitted, se="HC1"), dispersion)))


def _effect_of(errors: ParameterCovariance, dispersion: float) -> float:
    fitted = errors.fitted
    slopes = slice(fitted.regression.parameters.first_slope, None)
    modelled = fitted.inverse[slopes, slopes] * dispersion
    robust = errors.matrix[slopes, slopes]
    if not (dispersion > 0 and np.isfinite(robust).all() and robust.trace() > 0):
        return np.nan
    effects = design_effects(modelled, robust)
    return float(effects.trace()) / effective_count(effects, errors.df)


def _effect_of_columns_alone(design: Rows, estimator: Estimator) -> float:
    """Return the effect from each column's score in the model of the kept terms, which is how much more its
    sums over clusters or spans of time vary than its rows would make them."""
    sampling = design.sampling
    model = estimator.fit_terms(design, design.layout.kept).coefficients
    residuals = np.atleast_2d(design.loss.derivatives(design.link(model)[0]).residual)[-1]
    step = max(1, BLOCK_CELLS // len(residuals))
    effects = np.ones(design.p)
    for first in range(0, design.p, step):
        columns = np.arange(first, min(first + step, design.p))
        x = design.dense(columns)
        scores = (x - design.weights @ x / design.weight) * residuals[:, None]
        scores -= np.outer(design.weights / design.weight, scores.sum(axis=0))
        of_rows = np.maximum(1 / design.weights @ scores**2, np.finfo(float).tiny)
        for units in (sampling.clusters, sampling.spans):
            if units is not None:
                of_units = np.square(sums_by_unit(scores, units)).sum(axis=0)
                effects[columns] = np.maximum(effects[columns], of_units / of_rows)
    return float(effects @ effects / max(effects.sum(), 1))


def _mean_effect(fitted: Fitted, dispersion: float) -> float:
    design = fitted.regression.design
    theta = fitted.theta
    if isinstance(design.family, GLM):
        observed, expected = fitted.regression.total(partial(_weighted_squares, theta, fitted.inverse), theta)
    else:
        variance = fitted.regression.total(partial(score_products, theta), theta)
        observed = float(np.vdot(fitted.inverse, variance))
        expected = len(theta) * (1 - len(theta) / design.sample_size)
    expected *= dispersion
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
