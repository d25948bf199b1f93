"""A stepwise search for a robust loss rules out most of its moves without a fit of their own."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.robust.linear_problem import typical_size
from regspec.solvers.search.bounded_refits import BoundedRefits
from regspec.solvers.search.forecasts import falls_from_scores
from regspec.solvers.search.moves import Moves
from regspec.solvers.search.refitted_moves import FitColumns, RefittedMoves

# A new column moves the fit by about this many typical residuals, over the root of the number of rows.
USUAL_MOVE = 3.0

# Given the residuals, it returns each row's slope and curvature of the loss, as a new column would meet them.
Slopes: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


def robust_moves(design: Rows, terms: Bools, fit: FitColumns, slopes: Slopes) -> Moves:
    """Return the moves from these terms. Under a bound on a sign, only a fit can tell a move's size."""
    if design.layout.signs.any():
        return RefittedMoves(design, terms, fit)
    return BoundedRefits(design, terms, fit, partial(_forecast, slopes))


def huber_slopes(corner: float, residuals: Floats) -> tuple[Floats, Floats]:
    """Return the `Slopes` of Huber's loss."""
    share_within = max(np.mean(np.abs(residuals) <= corner), 1 / len(residuals))
    return residuals.clip(-corner, corner), np.full(len(residuals), share_within)


def pinball_slopes(tau: float, residuals: Floats) -> tuple[Floats, Floats]:
    """Return the `Slopes` of the pinball loss, with its corner rounded over the distance of a usual move."""
    width = USUAL_MOVE * (typical_size(residuals, np.ones(len(residuals))) or 1.0) / np.sqrt(len(residuals))
    distances = np.hypot(residuals, width)
    density = np.mean((width / distances) ** 2 / distances) / 2
    return tau - 0.5 + residuals / distances / 2, np.full(len(residuals), density)


def _forecast(slopes: Slopes, design: Rows, model: Coefficients) -> Floats:
    scores, curvatures = slopes(design.y - design.link(model)[0])
    return falls_from_scores(design, model, (design.weights * scores)[None], design.weights * curvatures)
