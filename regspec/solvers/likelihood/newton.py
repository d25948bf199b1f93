"""This maximises a likelihood by Newton's method (IRLS, for a canonical link), in passes over the rows.

The loop is that of `regspec.newton`. This file gives it a regression's deviance to minimise. After a step
that fails, the next are damped as by Levenberg (1944), in the size of their change to the linear predictor.
Halving a step instead can crawl, where a row is far on the wrong side and has no curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats
from regspec.newton import Objective, Point, Step, information_factor, minimise, solve
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.linalg.r_factor import gram, with_ones

# The fit is done when a step promises a fall in deviance below this share of the null model's curvature.
DECREMENT_TOLERANCE = 1e-14
# Where some direction has less than this share of the null model's curvature, the maximum may not exist.
FLAT_CURVATURE_SHARE = 1e-7
# After a step that changes no coefficient by more than this, the next would be near rounding error.
SETTLED_CHANGE = 1e-5
# A last step that is longer than this is mostly rounding error along a flat direction, and is not taken.
LONGEST_LAST_STEP = 0.01
# A damped step changes the linear predictor by no more than about this, in root mean square.
LONGEST_DAMPED_STEP = 5.0

# It returns a step from the R factor of the information, the score and θ, keeping to any constraints.
Stepper: TypeAlias = Callable[[Floats, Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Maximum:
    """This is the point at which the likelihood was found to be greatest."""

    theta: Floats
    deviance: float
    converged: bool
    flat: bool  # some direction has almost no curvature there, or the fit has not converged


class _NullModel(NamedTuple):
    """The model with no column sets the scale of every tolerance."""

    deviance: float
    curvature: float  # summed over the rows
    diagonal: Floats  # of the information that all the parameters would have at that curvature


@dataclass(frozen=True, eq=False)
class Newton:
    """It maximises the likelihood of a regression with no aliased column, as often as asked."""

    regression: Regression

    def maximum(self, guess: Floats | None, stepper: Stepper | None = None) -> Maximum:
        """Return the maximum, starting from the guess or the null model, whichever is better.

        `stepper` imposes constraints, which the start must meet. Under separation there is no maximum: the
        result is then flat, and its fitted values are those of the limit.
        """
        scale = self.null.curvature
        objective = _RegressionDeviance(
            self, stepper, tolerance=DECREMENT_TOLERANCE * scale, negligible=FLAT_CURVATURE_SHARE * scale
        )
        start = None if guess is None else objective.at(guess)
        if start is None or not start.value <= self.null.deviance:
            start = objective.at(self.regression.null)
        found = minimise(objective, start)
        end = found.point
        if not found.converged:
            return Maximum(end.theta, end.value, converged=False, flat=True)
        theta = found.theta if np.abs(found.last_change).max(initial=0) < LONGEST_LAST_STEP else end.theta
        flat = _least_curvature(end.information, self.null.diagonal) < FLAT_CURVATURE_SHARE
        return Maximum(theta, end.value, converged=True, flat=flat)

    @cached_property
    def null(self) -> _NullModel:
        """The null model's deviance and curvature set the scale of the tolerances."""
        regression = self.regression
        design = regression.design
        if isinstance(design, Rows):
            deviance, curvature, squares = _total_null_sums(regression)
        else:
            # Data in parts is dense, so all its models have the same sums, which saves each a pass.
            deviance, curvature, _ = design.once(_null_sums_of_design)
            squares = np.full(len(regression.parameters.columns), design.weight)
        mean_squares = regression.parameters.by_column(squares / design.weight, 1.0)
        return _NullModel(deviance, curvature, mean_squares * curvature)

    @cached_property
    def metric(self) -> Floats:
        """This is the matrix M for which step′ M step is the mean square of the step's change to η."""
        parameters = self.regression.parameters
        width = len(parameters.columns)
        ones = min(parameters.intercepts, 1)
        products = self.regression.total(
            lambda piece: gram(with_ones(piece.x, ones, piece.rows.weights**0.5))
        )
        # Each parameter multiplies one row of [ones, x], in one equation. Equations do not mix.
        row = parameters.by_column(ones + np.arange(width), 0).astype(int)
        slopes_equation = np.repeat(np.arange(parameters.predictors - parameters.baseline), width)
        equation = np.append(np.arange(parameters.first_slope), slopes_equation)
        same_equation = equation[:, None] == equation
        return np.where(same_equation, products[row[:, None], row], 0) / self.regression.design.weight


@dataclass(frozen=True, eq=False)
class _RegressionDeviance(Objective):
    """It shows a regression's deviance to the Newton loop, with Levenberg's damping in `Newton.metric`."""

    newton: Newton
    stepper: Stepper | None

    def at(self, theta: Floats) -> Point:
        return Point(theta, *self.newton.regression.derivatives(theta))

    def step(self, here: Point, damping: float) -> Step:
        information = here.information + damping * self.newton.metric if damping else here.information
        r = information_factor(information, self.newton.null.diagonal)
        if self.stepper is None:
            return Step(solve(r, here.score))
        return Step(self.stepper(r, here.score, here.theta))

    def least_damping(self, failed: Floats, decrement: float) -> float:
        """Return a damping that alone would shorten the failed step to at most LONGEST_DAMPED_STEP."""
        length = float(np.sqrt(abs(failed @ self.newton.metric @ failed)))
        return decrement / length / min(length, LONGEST_DAMPED_STEP)

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        if not decrement <= self.tolerance:
            return False
        # A small group beside huge counts promises little long before it is done. Its decrements then
        # still fall far faster than they would under separation.
        falling_fast = 0 < decrement < last_decrement / 5
        return not (falling_fast and np.abs(change).max() > SETTLED_CHANGE)


def _null_sums_of_design(design: Design) -> tuple[float, float, Floats]:
    return _total_null_sums(Regression.of(design, np.arange(0)))


def _total_null_sums(regression: Regression) -> tuple[float, float, Floats]:
    design = regression.design
    sums = partial(_null_sums, regression.null, design.family.null_intercepts(design.tally))
    return regression.total(sums, regression.null)


def _null_sums(theta: Floats, levels: Floats, piece: Piece) -> tuple[float, float, Floats]:
    """Return some rows' share of the null deviance, of the curvature, and of each column's squares.

    The curvature is taken with η at the response's own `levels`, which an offset or the lack of an
    intercept could make the null model miss by far.
    """
    eta = piece.link(theta)
    weights = piece.rows.weights
    with np.errstate(over="ignore", invalid="ignore"):
        at_null = at_level = piece.loss.derivatives(eta, expected=True)
    if piece.rows.offset.any() or not piece.parameters.intercepts:
        at_level = piece.loss.derivatives(np.repeat(levels, len(weights)).reshape(eta.shape), expected=True)
    # Dense columns have been standardised, so their squares need not be summed.
    squares = (piece.x * piece.x) @ weights if piece.rows.sparse else np.full(len(piece.x), weights.sum())
    return at_null.deviance, float(at_level.curvature.sum()), squares


def _least_curvature(information: Floats, usual: Floats) -> float:
    """Estimate the information's least eigenvalue, once it is scaled by its usual diagonal."""
    if not len(usual):
        return 1.0
    if not usual.all():
        return 0.0
    r = information_factor(information, usual)
    r /= np.sqrt(usual)
    return float(lapack.dpocon(r, 1.0)[0])
