"""The covariance of one unpenalised model's parameters."""

from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.errors import DataError
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.problem.rows import BLOCK_CELLS
from regspec.solvers.likelihood.regression import Piece
from regspec.solvers.linalg.r_factor import dense, gram

# A row whose leverage is this close to 1 is fitted exactly, whatever its outcome.
FULL_LEVERAGE = 1e-8


def robust(fitted: Fitted, dispersion: float) -> tuple[Floats, Floats | None]:
    """For a GLM, HC3 (MacKinnon and White, 1985); otherwise the sandwich with each observation a cluster.

    HC3 is 0/0 for a row that is fitted exactly, so the model's own variance stands in for it. The second
    matrix is the part of the inverse information that such rows give, if there are any.
    """
    regression, theta, bread = fitted.regression, fitted.theta, fitted.inverse
    if isinstance(regression.design.family, GLM):
        meat, exact = regression.total(partial(_hc3_meat, theta, bread, dispersion), theta)
        return bread @ meat @ bread, None if exact is None else bread @ exact @ bread
    n = regression.design.n
    meat = regression.total(lambda piece: gram(piece.row_scores(piece.at(theta)) * piece.rows.counts**-0.5))
    return bread @ meat @ bread * (n / (n - 1)), None


def _hc3_meat(theta: Floats, bread: Floats, dispersion: float, piece: Piece) -> tuple[Floats, Floats | None]:
    at, counts = piece.at(theta, expected=True), piece.rows.counts
    slack = 1 - _quadratic_forms(piece.weighted(np.sqrt(at.curvature / counts)).T, bread)
    exact = slack <= FULL_LEVERAGE
    squares = (at.residual / np.maximum(slack, FULL_LEVERAGE)) ** 2 / counts
    meat = gram(piece.weighted(np.sqrt(np.where(exact, dispersion * at.curvature, squares))))
    return meat, gram(piece.weighted(np.sqrt(at.curvature * exact))) if exact.any() else None


def _quadratic_forms(rows: Matrix, matrix: Floats) -> Floats:
    rows, step = (
        rows if isinstance(rows, np.ndarray) else rows.tocsr(),
        max(1, BLOCK_CELLS // (len(matrix) + 1)),
    )
    blocks = (rows[at : at + step] for at in range(0, rows.shape[0], step))
    return np.concatenate([(block * (block @ matrix)).sum(axis=1) for block in blocks])


def clustered(fitted: Fitted, clusters: Ints) -> Floats:
    """The sandwich of Liang and Zeger (1986) times G/(G − 1) for G clusters and, for least squares, times
    (n − 1)/(n − rank): the defaults of vcovCL in R's sandwich. `clusters` numbers the rows from 0."""
    from scipy import sparse

    if (count := np.count_nonzero(np.bincount(clusters))) < 2:
        raise DataError("Standard errors by cluster need at least two clusters, and cluster= gives one.")
    regression, theta, design = fitted.regression, fitted.theta, fitted.regression.design
    scores = regression.total(lambda piece: [piece.row_scores(piece.at(theta))])
    members = sparse.csr_array((np.ones(len(clusters)), (np.arange(len(clusters)), clusters)))
    totals = (scores[0] if len(scores) == 1 else np.hstack(scores)) @ members
    correction = count / (count - 1)
    if design.family.quadratic:
        correction *= (design.n - 1) / (design.n - len(theta)) if design.n > len(theta) else np.nan
    if totals.shape[1] <= len(theta):
        return gram(fitted.inverse @ dense(totals)) * correction
    return fitted.inverse @ gram(totals) @ fitted.inverse * correction
