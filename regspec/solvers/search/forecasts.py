"""This forecasts roughly how far adding each term would lower a model's deviance.

It is Rao's score statistic, with any groups' effects and curves held as they are. It proves nothing, and
only sets the order in which a search makes its fits.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows

# A curve is tried at these variances, as multiples of the one at which its information is 1.
TRIED_VARIANCES = 4.0 ** np.arange(8)[:, None]
# A column of which the model leaves less than this share of the information is taken to add nothing.
LEAST_LEFT = 1e-8


def forecast_falls(design: Rows, model: Coefficients) -> Floats:
    """Return the forecast for each term's own columns."""
    at = design.loss.derivatives(design.link(model)[0], expected=True)
    by_predictor = (design.family.predictors, -1, len(design.y))
    residuals = at.residual.reshape(by_predictor).sum(axis=1)
    weights = np.maximum(at.curvature.reshape(by_predictor).sum(axis=1).mean(axis=0), 0)
    return falls_from_scores(design, model, residuals, weights)


def falls_from_scores(design: Rows, model: Coefficients, residuals: Floats, weights: Floats) -> Floats:
    """Return the same from the loss's residuals, as predictors by rows, and its curvature in each row."""
    layout = design.layout
    information = _information_left(design, model, weights)
    falls = np.square(residuals @ design.x).sum(axis=0) / information
    if layout.curves:
        dispersion = float(np.square(residuals).sum() / weights.sum())
        falls = _as_curves(design, falls, information, dispersion)
    return np.nan_to_num(np.add.reduceat(falls, layout.starts[:-1]), posinf=0.0)


def _information_left(design: Rows, model: Coefficients, weights: Floats) -> Floats:
    """Return each column's weighted sum of squares beyond the model's fixed columns, or ∞ if it has none."""
    x = design.x
    fixed = model.columns[design.layout.curve_of[model.columns] < 0]
    members = np.vstack([np.ones(len(weights)), design.dense(fixed).T])
    weighted = members * weights
    shared = weighted @ x
    own = weights @ x.power(2) if design.sparse else np.einsum("ij,ij,i->j", x, x, weights)
    regression = np.linalg.pinv(weighted @ members.T, hermitian=True) @ shared
    left = own - np.einsum("ij,ij->j", shared, regression)
    return np.where(left > LEAST_LEFT * own, left, np.inf)


def _as_curves(design: Rows, falls: Floats, information: Floats, dispersion: float) -> Floats:
    """Return the columns' falls with each curve's in its first column, at the best variance that is tried."""
    layout = design.layout
    columns = np.concatenate(layout.curves)
    widths = [len(own) for own in layout.curves]
    starts = np.cumsum(widths) - widths
    # A curve's columns are all but orthogonal, so each is shrunk by itself.
    sizes = np.nan_to_num(information[columns], posinf=0.0) * design.model.unit[columns] ** 2
    totals = np.maximum(np.add.reduceat(sizes, starts), np.finfo(float).tiny)
    ratios = TRIED_VARIANCES * (sizes / totals.repeat(widths))
    gains = falls[columns] * ratios / (1 + ratios) - dispersion * np.log1p(ratios)
    falls = falls.copy()
    falls[columns] = 0
    falls[columns[starts]] = np.add.reduceat(gains, starts, axis=1).max(axis=0, initial=0)
    return falls
