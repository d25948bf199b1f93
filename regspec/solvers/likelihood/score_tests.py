"""Rao's score statistics for a run of nested models, all from one information matrix."""

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Floats
from regspec.newton import information_factor
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.likelihood.regression import Piece, Regression


def nested_score_statistics(design: Design, fit: Coefficients, width: int) -> Floats:
    """Return the statistics for adding the next 1, 2, … columns to the fit of the first `width` columns."""
    regression = Regression.of(design, np.arange(design.p))
    theta = regression.theta_of(fit)

    def derivatives(piece: Piece) -> tuple[Floats, Floats]:
        at = piece.at(theta)
        return piece.score(at), piece.information(at)

    score, information = regression.total(derivatives, theta)
    # With the parameters in their columns' order, each model's Cholesky factor is a corner of the whole one.
    column_of = regression.parameters.by_column(np.arange(design.p), -1).astype(int)
    order = np.argsort(column_of, kind="stable")
    r = information_factor(information[np.ix_(order, order)])
    gains = solve_triangular(r, score[order], trans="T") ** 2
    by_column = np.bincount(column_of[order] + 1, gains)[1:]
    return by_column[width:].cumsum()
