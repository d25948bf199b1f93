"""A sandwich covariance is made from the rows' own scores, with no model of how the response varies."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.problem.rows import BLOCK_CELLS
from regspec.solvers.likelihood.regression import Piece
from regspec.solvers.linalg.r_factor import dense, gram

# A row or cluster whose leverage is this close to 1 is fitted exactly, whatever its outcome.
FULL_LEVERAGE = 1e-8
# Up to this many columns are summed by unit sooner than a sparse matrix of the units could be made.
MOST_BINNED_COLUMNS = 8


class Sandwich(NamedTuple):
    """Where one row or cluster alone determines a parameter, its residuals are 0 and say nothing of the
    error. `unsupported` is the part of the inverse information that such units give, and `matrix` omits it.
    """

    matrix: Floats
    unsupported: Floats | None = None


def hc3(fitted: Fitted) -> Sandwich:
    """Return HC3 of MacKinnon and White (1985) or, for a loss with no leverages, `hc1`.

    Where a sandwich is part of the model's own definition, it has no factor for a small sample.
    """
    family = fitted.regression.design.family
    if isinstance(family, GLM):
        return _with_leverages(fitted, inflated=True)
    return Sandwich(_without_leverages(fitted)) if family.sandwich_reason else hc1(fitted)


def hc1(fitted: Fitted) -> Sandwich:
    """Return White's sandwich for independent rows, with Stata's factor for a small sample."""
    regression = fitted.regression
    if isinstance(regression.design.family, GLM):
        matrix, unsupported = _with_leverages(fitted, inflated=False)
    else:
        matrix = _without_leverages(fitted)
        unsupported = None
    return Sandwich(matrix * _stata_factor(fitted, regression.design.n), unsupported)


def clustered_hc1(fitted: Fitted, clusters: Ints) -> Floats:
    """Return the sandwich of Liang and Zeger (1986), with Stata's factor for a small sample."""
    changes = dense(scores_by_unit(fitted, clusters)) @ fitted.inverse
    return gram(changes.T) * _stata_factor(fitted, len(changes))


def _stata_factor(fitted: Fitted, units: float) -> float:
    design = fitted.regression.design
    factor = units / (units - 1)
    if not design.family.quadratic:
        return factor
    spare = design.n - len(fitted.theta) - design.absorbed
    return factor * (design.n - 1) / spare if spare > 0 else np.nan


def score_products(theta: Floats, piece: Piece) -> Floats:
    """Return the sum over observations of each one's score times its transpose."""
    return gram(piece.loss.independent_scores(piece.row_scores(piece.at(theta))))


def scores_by_unit(fitted: Fitted, units: Ints) -> Matrix:
    """Return the sum of the scores of each unit's rows, as units by parameters."""
    blocks = fitted.regression.total(lambda piece: [piece.row_scores(piece.at(fitted.theta))])
    return sums_by_unit(joined(blocks).T, units)


def joined(blocks: list[Matrix]) -> Matrix:
    """Return the pieces' blocks side by side. A sparse design has one piece."""
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def sums_by_unit(values: Matrix, units: Ints) -> Matrix:
    """Return the sum of the rows of `values` in each unit. The units are numbered from 0."""
    from scipy import sparse

    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] <= MOST_BINNED_COLUMNS:
        return sums_of_blocks([values.T], units).T
    members = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
    return members @ values


def sums_of_blocks(blocks: Iterable[Floats], units: Ints) -> Floats:
    """Return each unit's sums, as columns by units, from successive blocks that are each columns by rows."""
    sums = None
    start = 0
    for block in blocks:
        if sums is None:
            sums = np.zeros((len(block), int(units.max()) + 1))
        own = units[start : start + block.shape[1]]
        for total, values in zip(sums, block, strict=True):
            np.add.at(total, own, values)
        start += len(own)
    assert sums is not None
    return sums


def leverages(piece: Piece, curvature: Floats, inverse: Floats) -> Floats:
    """Return the leverage of one observation of each row of a generalised linear model."""
    rows = piece.weighted(np.sqrt(curvature / piece.rows.counts)).T
    if not isinstance(rows, np.ndarray):
        rows = rows.tocsr()
    step = max(1, BLOCK_CELLS // (len(inverse) + 1))
    blocks = (rows[start : start + step] for start in range(0, rows.shape[0], step))
    own = np.concatenate([(block * (block @ inverse)).sum(axis=1) for block in blocks])
    return own + piece.rows.absorbed_leverages


def _without_leverages(fitted: Fitted) -> Floats:
    meat = fitted.regression.total(partial(score_products, fitted.theta), fitted.theta)
    return fitted.inverse @ meat @ fitted.inverse


def _with_leverages(fitted: Fitted, inflated: bool) -> Sandwich:
    bread = fitted.inverse
    meat, exact = fitted.regression.total(partial(_meat, fitted.theta, bread, inflated), fitted.theta)
    return Sandwich(bread @ meat @ bread, None if exact is None else bread @ exact @ bread)


def _meat(theta: Floats, bread: Floats, inflated: bool, piece: Piece) -> tuple[Floats, Floats | None]:
    """Return the products of the scores, and the information of any rows that are fitted exactly."""
    at = piece.at(theta, expected=True)
    slack = 1 - leverages(piece, at.curvature, bread)
    exact = slack <= FULL_LEVERAGE
    residuals = np.where(exact, 0.0, at.residual)
    if inflated:
        residuals /= np.maximum(slack, FULL_LEVERAGE)
    meat = gram(piece.weighted(residuals / np.sqrt(piece.rows.counts)))
    if not exact.any():
        return meat, None
    return meat, gram(piece.weighted(np.sqrt(np.where(exact, at.curvature, 0.0))))
