"""This minimises Huber's loss by Newton's method, at a given scale or together with the scale.

The objective is Σ w σ ρ(r/σ) + aσ, where ρ′ clips its argument to ±k. It is convex in the coefficients and
σ together, and for the right constant a its minimum solves Huber's proposal 2 (Huber, 1981, chapter 7).

The loss is quadratic between its corners, so a step is exact once no row crosses a corner. Where too few rows
lie between the corners to steer a step, an exact search along it makes up for that.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.newton import Objective, Point, Step, information_factor, minimise, solve
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.linalg.r_factor import gram
from regspec.solvers.path import Solution
from regspec.solvers.robust.linear_problem import LinearProblem, RobustFit

# A scale below this share of the response's spread is that of an exact fit.
LEAST_SCALE = 1e-9
# The fit is done when the columns explain no more of the clipped residuals than this, in root mean square.
HUBER_ACCURACY = 1e-11
# A residual is uncertain by this share of the sizes of the coefficients.
RESIDUAL_ROUNDING = 2e-15
# A row beyond a corner has no curvature. A step gives it this much, so that the step is always finite.
CURVATURE_BEYOND_CORNER = 1e-8
# A row within this share of a corner counts as between them. Steps would otherwise zigzag across it.
AT_CORNER = 1e-6
# A search along a step lengthens it by this factor at a time, until the loss rises.
LENGTHENING = 8.0
MOST_HUBER_STEPS = 2000


def normal_mean_square(k: float) -> float:
    """Return the mean square of a standard normal variable that is clipped to ±k."""
    beyond = math.erfc(k / math.sqrt(2))
    return 1 - beyond + k * k * beyond - k * math.sqrt(2 / math.pi) * math.exp(-k * k / 2)


def huber_scale(residuals: Floats, weights: Floats, k: float, target: float) -> float:
    """Return the σ at which Σ w min(r²/σ², k²) equals the target, or 0 if it is always less.

    The sum is concave and piecewise linear in 1/σ², so Newton's method from 0 rises to the root and ends.
    """
    squares = residuals**2
    weighted = weights * squares
    variance = float(weighted.sum()) / target
    count = 0
    while True:
        beyond = squares > k * k * variance
        last_count = count
        count = int(np.count_nonzero(beyond))
        room = target - k * k * float(weights @ beyond)
        if count <= last_count or room <= 0:
            return math.sqrt(variance)
        variance = float(weighted @ ~beyond) / room


class _State(NamedTuple):
    """This is what a step needs to know of a point."""

    residuals: Floats
    scale: float
    converged: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class ClippedSquares(Objective):
    """Its value is twice the objective, for the problem's centred response."""

    problem: LinearProblem
    k: float
    scale: float | None = None  # None to find it for each θ
    target: float = 0.0  # what the clipped squares are then to sum to, which is 2a
    # This multiple of the residual is added to ρ, which turns a median into a quantile.
    asymmetry: float = 0.0
    accuracy: float = HUBER_ACCURACY
    most_steps: int = MOST_HUBER_STEPS

    def at(self, theta: Floats) -> Point:
        checkpoint()
        problem = self.problem
        weights = problem.weights
        residuals = problem.residuals(theta)
        scale = self._scale_of(residuals)
        clipped = self.clipped(residuals, scale)
        slopes = weights * (clipped + self.asymmetry)
        value = 2 * float(slopes @ residuals) + scale * (self.target - float(weights @ clipped**2))
        score = slopes @ problem.x
        rounding = RESIDUAL_ROUNDING * (1 + float(np.abs(theta).sum())) / scale
        explained = float(score @ solve(problem.r, score)) / problem.regression.design.weight
        converged = explained <= max(self.accuracy, rounding) ** 2
        return Point(theta, value, score, _State(residuals, scale, converged))

    def step(self, here: Point, damping: float) -> Step:
        state: _State = here.information
        if state.converged:
            return Step(np.zeros_like(here.theta))
        change = state.scale * solve(information_factor(self._curvature(state)), here.score)
        return Step(change * self._best_length(state, change) if damping else change)

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        return bool(here.information.converged)

    def clipped(self, residuals: Floats, scale: float) -> Floats:
        return np.minimum(np.maximum(residuals / scale, -self.k), self.k)

    def _scale_of(self, residuals: Floats) -> float:
        if self.scale is not None:
            return self.scale
        return max(huber_scale(residuals, self.problem.weights, self.k, self.target), LEAST_SCALE)

    @cached_property
    def _products(self) -> Floats:
        return self.problem.r.T @ self.problem.r

    def _curvature(self, state: _State) -> Floats:
        """Return σ times the information: the cross-products of the rows between the corners."""
        problem = self.problem
        within = np.abs(state.residuals) <= (1 + AT_CORNER) * self.k * state.scale
        if 2 * np.count_nonzero(within) > len(within):
            products: Floats = self._products - self._products_of(np.flatnonzero(~within))
        else:
            products = self._products_of(np.flatnonzero(within))
        if self.scale is None and state.scale > LEAST_SCALE:
            # The scale follows the coefficients, which flattens the loss along one direction.
            weighted = np.where(within, problem.weights * state.residuals, 0.0)
            if squares := float(weighted @ state.residuals):
                shared = weighted @ problem.x
                products -= np.outer(shared, shared / squares)
        return products + CURVATURE_BEYOND_CORNER * self._products

    def _products_of(self, rows: Ints) -> Floats:
        x = self.problem.x
        part = x.T.take(rows, axis=1) if isinstance(x, np.ndarray) else x[rows].T
        return gram(part * np.sqrt(self.problem.weights[rows]))

    def _best_length(self, state: _State, change: Floats) -> float:
        """Return the multiple of a change at which the objective is least."""
        from scipy.optimize import brentq

        shift = self.problem.x @ change
        weighted = self.problem.weights * shift

        def fall(length: float) -> float:
            residuals = state.residuals - length * shift
            return float(weighted @ (self.clipped(residuals, self._scale_of(residuals)) + self.asymmetry))

        if fall(0.0) <= 0:
            return 1.0  # the slope is lost in rounding
        longest = 1.0
        while fall(longest) > 0:
            longest *= LENGTHENING
        return float(brentq(fall, 0.0, longest, xtol=1e-300, rtol=1e-10, maxiter=300, disp=False))


def fit_huber(
    design: Rows, k: float, scale: float | None, columns: Ints, near: Coefficients | None
) -> RobustFit:
    """Return Huber's fit at this scale or, given None, with its own. The deviance is at the same scale."""
    problem = LinearProblem.of(design, columns)
    spread = problem.response.spread
    if scale is None:
        target = max(design.n - len(problem.r), 1) * normal_mean_square(k)
        objective = ClippedSquares(problem=problem, k=k, target=target)
    else:
        objective = ClippedSquares(problem=problem, k=k, scale=scale / spread)
    minimum = minimise(objective, problem.start(near))
    if not minimum.converged:
        raise ConvergenceError(
            "The huber fit did not converge. Look for extreme values in the predictors, or use a larger k."
        )
    residuals, found, _ = minimum.point.information
    clipped = objective.clipped(residuals, found)
    deviance = spread**2 * found * float((design.weights * clipped) @ (2 * residuals - found * clipped))
    nuisance = {"scale": found * spread if found > LEAST_SCALE else 0.0}
    return RobustFit(
        Solution(problem.coefficients(minimum.theta), deviance, problem.notes, nuisance=nuisance), clipped
    )
