"""A contrast's degrees of freedom depend on how evenly the clusters share the information on it.

The variance of an effect that 4 of 30 clusters carry is estimated from about 4 numbers, and not from 30. A
cluster's share is its partial leverage (MacKinnon, Nielsen and Webb, 2023). Matching the first two moments of
the estimated variance to χ², as Satterthwaite did, turns the shares into degrees of freedom.
"""

from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.estimators.covariance.sandwich import sums_by_unit, sums_of_blocks
from regspec.estimators.fitted import Fitted
from regspec.problem.rows import BLOCK_CELLS
from regspec.solvers.likelihood.regression import Piece

# However many rows there are, a pass over them serves at least this many contrasts.
LEAST_BATCH = 16


def partial_leverages(fitted: Fitted, units: Ints, contrasts: Floats) -> Floats:
    """Return each unit's share of the information on each contrast of θ, as units by contrasts."""
    step = max(LEAST_BATCH, BLOCK_CELLS // len(units))
    shares = []
    for first in range(0, len(contrasts), step):
        blocks = _row_weights(fitted, contrasts[first : first + step])
        shares.append(sums_of_blocks((np.einsum("cen,cen->cn", own, own) for own in blocks), units).T)
    totals = np.hstack(shares)
    return totals / totals.sum(axis=0)


def effective_units(fitted: Fitted, units: Ints, contrasts: Floats) -> Floats:
    """Return, for each contrast by itself, how many equal units would estimate its variance as well."""
    return 1 / np.square(partial_leverages(fitted, units, contrasts)).sum(axis=0)


def jointly_effective_units(fitted: Fitted, units: Ints, contrasts: Floats) -> float:
    """Return the same for several contrasts together, by matching the total variance of their estimated
    covariance to a Wishart distribution's (Pustejovsky and Tipton, 2018)."""
    count = len(contrasts)
    weights = np.concatenate(_row_weights(fitted, contrasts), axis=-1)
    weights = np.linalg.qr(weights.reshape(count, -1).T)[0].T.reshape(weights.shape)
    squares = 0.0
    traces = np.zeros(int(units.max()) + 1)
    for index, own in enumerate(weights):
        products = sums_by_unit((weights * own).sum(axis=1).T, units)
        squares += np.square(products).sum()
        traces += products[:, index]
    return float(count * (count + 1) / (squares + traces @ traces))


def _row_weights(fitted: Fitted, contrasts: Floats) -> list[Floats]:
    """Return the weight of each row's standardised residual in the estimate of each contrast.

    They come in blocks of contrasts by equations by rows. Where a loss couples rows or equations, its
    diagonal curvature stands for it.
    """
    contrasts = contrasts / np.abs(contrasts).max(axis=1, keepdims=True)
    return fitted.regression.total(partial(_of_piece, fitted.theta, contrasts @ fitted.inverse))


def _of_piece(theta: Floats, directions: Floats, piece: Piece) -> list[Floats]:
    curvature = np.atleast_2d(piece.at(theta, expected=True).curvature)
    shifts = (piece.link(directions) - piece.rows.offset).reshape(len(directions), -1, curvature.shape[1])
    if piece.rows.follow_up is not None and not piece.rows.family.has_intercept:
        # Such a loss ignores a shift that all the rows of a stratum share.
        stratum = piece.rows.follow_up.stratum
        totals = np.bincount(stratum, curvature[0])
        sums = sums_by_unit((shifts * curvature)[:, 0].T, stratum).T
        shifts = shifts - (sums / np.where(totals > 0, totals, 1))[:, None, stratum]
    return [shifts * np.sqrt(np.maximum(curvature, 0))]
