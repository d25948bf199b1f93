"""These diagnostics say how far each row lies from a fit, and how much the fit owes to it.

Each function returns the leverage, the residual and Cook's distance, for one observation of each row.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.covariance.sandwich import FULL_LEVERAGE, leverages
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.families.risk_sets import PartialLikelihood
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.regression import Piece
from regspec.solvers.linalg.r_factor import dense
from regspec.solvers.robust.linear_problem import typical_size

# Half of all normal residuals are within this many standard deviations.
NORMAL_MEDIAN_SIZE = 0.6745


def with_estimates(family: GLM, estimates: Mapping[str, Any]) -> GLM:
    """Return the family with those of the estimates that are its own parameters, such as θ, written in."""
    own = {field.name for field in fields(family)}
    return replace(family, **{name: value for name, value in estimates.items() if name in own})


def as_estimated(rows: Rows, eta: Floats) -> GLM:
    """Return the rows' family with any parameter that its loss estimates at this η written in."""
    assert isinstance(rows.family, GLM)
    return with_estimates(rows.family, rows.loss.estimates(eta))


def of_glm(fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
    """Return R's hatvalues, rstandard and cooks.distance."""
    eta = rows.link(model)[0]
    family = as_estimated(rows, eta)
    precision = rows.weights / rows.counts
    mean = family.mean(eta)
    pearson = (rows.y - mean) * np.sqrt(precision / np.maximum(family.variance(mean), np.finfo(float).tiny))
    deviance = np.sign(pearson) * np.sqrt(precision * np.maximum(family.unit_deviance(rows.y, eta), 0))
    leverage = _leverages(fitted)
    parameters = _effective_size(fitted) + rows.absorbed
    if family.dispersion == "auto":
        dispersion = 1.0
    elif isinstance(family.dispersion, str):
        dispersion = float(rows.counts @ pearson**2 / (rows.n - parameters))
    else:
        dispersion = family.dispersion
    # A row that is fitted exactly, whatever its response, has no residual to standardise.
    slack = np.where(leverage < 1 - FULL_LEVERAGE, 1 - leverage, np.nan)
    cooks_distance = (pearson / slack) ** 2 * leverage / (dispersion * parameters)
    return np.array([leverage, deviance / np.sqrt(dispersion * slack), cooks_distance])


def _leverages(fitted: Fitted) -> Floats:
    def of_piece(piece: Piece) -> list[Floats]:
        return [leverages(piece, piece.at(fitted.theta, expected=True).curvature, fitted.inverse)]

    return np.concatenate(fitted.regression.total(of_piece))


def of_m_estimate(fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
    """The residual is over a spread that wild rows cannot move. Cook's distance has the bounded score."""
    residuals = rows.y - rows.link(model)[0]
    squares = np.concatenate(fitted.regression.total(lambda piece: [_squared_scores(fitted, piece)]))
    assert fitted.known_dispersion is not None
    cooks_distance = squares / (fitted.known_dispersion * len(fitted.theta))
    spread = typical_size(residuals, rows.weights) / NORMAL_MEDIAN_SIZE
    return np.array([_leverages(fitted), residuals / spread, cooks_distance])


def of_classes(fitted: Fitted, ordered: bool) -> Floats:
    """The residual is the root of the row's deviance. With an order, its sign says which way the row errs."""
    return np.concatenate(fitted.regression.total(partial(_class_parts, fitted, ordered)), axis=1)


def _class_parts(fitted: Fitted, ordered: bool, piece: Piece) -> list[Floats]:
    rows = piece.rows
    eta = piece.link(fitted.theta)
    chances = rows.family.mean(eta)
    own = chances[rows.y.astype(int), np.arange(len(rows.y))]
    residual = np.sqrt(-2 * np.log(own) * rows.weights / rows.counts)
    if ordered:
        residual *= np.sign(piece.at(fitted.theta).residual.sum(axis=0))
    # A row's information is the mean square of its score, over the classes that it might have had.
    leverage = np.zeros(len(own))
    for outcome, chance in enumerate(chances):
        supposed = replace(piece, rows=replace(rows, y=np.full(len(own), float(outcome))))
        leverage += np.where(chance > 0, chance * _squared_scores(fitted, supposed), 0.0)
    leverage *= rows.counts / rows.weights
    return [np.array([leverage, residual, _squared_scores(fitted, piece) / _effective_size(fitted)])]


def of_risk_sets(fitted: Fitted) -> Floats:
    """The residual is R's deviance residual, and Cook's distance is the squared length of its dfbeta."""
    (found,) = fitted.regression.total(partial(_risk_set_parts, fitted))
    return found


def _risk_set_parts(fitted: Fitted, piece: Piece) -> list[Floats]:
    rows = piece.rows
    loss = piece.loss
    assert isinstance(loss, PartialLikelihood)
    at = piece.at(fitted.theta)
    martingale = at.residual / rows.weights
    log_expected = np.log(np.where(rows.y > 0, rows.y - martingale, 1.0))
    residual = np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + log_expected), 0))
    # A row informs by its distance from the mean of each risk set that it is in, times its expected events.
    x = piece.x
    means = loss.risk_set_means(at, x)
    scaled_means = fitted.inverse @ means
    squares = np.array([np.ones(means.shape[1]), _by_row(means, scaled_means)])
    events, mean_squares = loss.expected(at, squares)
    leverage = events * _by_row(x, fitted.inverse @ x) + mean_squares
    leverage -= 2 * _by_row(x, loss.expected(at, scaled_means))
    cooks_distance = _squared_scores(fitted, piece) / _effective_size(fitted)
    return [np.array([leverage / rows.counts, residual, cooks_distance])]


def _squared_scores(fitted: Fitted, piece: Piece) -> Floats:
    """Return the squared length of each observation's score, in the metric of the inverse information."""
    scores = dense(piece.row_scores(piece.at(fitted.theta))) / piece.rows.counts
    return _by_row(scores, fitted.inverse @ scores)


def _effective_size(fitted: Fitted) -> float:
    return float(fitted.smoothing.edf.sum()) if fitted.smoothing else len(fitted.theta)


def _by_row(left: Floats, right: Floats) -> Floats:
    """Return the inner product of each pair of columns."""
    return np.einsum("ij,ij->j", left, right)
