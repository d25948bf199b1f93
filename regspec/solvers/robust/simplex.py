"""This minimises the pinball loss exactly, by the simplex method of Barrodale and Roberts (1973).

Some minimum passes through as many rows as there are parameters. Those rows are the *basis*. A pivot lets one
of them go, and moves the fit in a straight line, past any number of rows, to where the loss is least.

With many rows, a smoothed fit comes first. The pivots then need only the rows near that fit, since the others
stay on their own side of it, which is checked at the end (Portnoy and Koenker, 1997).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.quantile import pinball
from regspec.newton import minimise
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.linalg.r_factor import dense, inverse
from regspec.solvers.path import Solution
from regspec.solvers.robust.clipped import ClippedSquares
from regspec.solvers.robust.linear_problem import LinearProblem, RobustFit, centred

# Each response is moved by up to this share of their spread, so that no pivot stalls among tied rows. That
# only chooses the basis: the coefficients come from the responses as they are.
RESPONSE_JITTER = 1e-10
# τ is lowered by about this share of one row, which picks one fit where several have the same loss.
TIE_BREAK = 1e-6
# A basis is optimal if no pivot lowers the loss faster than this, for a row of average weight.
OPTIMAL = 1e-10
# A row that a pivot moves by less than this, for each unit that it moves the leaving row, stays still.
LEAST_SPEED = 1e-10
# A basis whose triangular factor has a diagonal entry below this, for columns of unit size, is singular.
SINGULAR_PIVOT = 1e-7
# The basis is inverted afresh after this many pivots, before rounding errors build up.
PIVOTS_PER_INVERSE = 60
MOST_PIVOTS_PER_PARAMETER = 500
# The pivots start with this many of the nearest rows for each parameter, and so many more.
NEAR_ROWS_PER_PARAMETER = 16
NEAR_ROWS = 300
# Each smoothed fit has this share of the last one's rows between its corners, and at most so many steps.
NARROWING = 0.3
SMOOTHED_STEPS = 12


class _Perturbation(NamedTuple):
    """This is what the pivots add to each row's response, and the τ that they give the row."""

    jitter: Floats
    tau: Floats


def _perturbation(design: Rows, tau: float) -> _Perturbation:
    """A row's τ depends on its response alone, so the order and coding of the rows do not break a tie."""
    y = design.once(centred).y
    jitter = RESPONSE_JITTER * np.random.default_rng(0).uniform(-1, 1, len(y))
    irregular = 1 + np.sin(1 + y.clip(-5, 5)) / 2
    return _Perturbation(jitter, tau - TIE_BREAK * irregular / design.n)


def fit_quantile(design: Rows, tau: float, columns: Ints, near: Coefficients | None) -> RobustFit:
    """Return the exact fit of a quantile. Its deviance is twice the pinball loss."""
    problem = LinearProblem.of(design, columns)
    theta = problem.start(near)
    if len(theta):
        count = NEAR_ROWS + NEAR_ROWS_PER_PARAMETER * len(theta)
        if 3 * count < len(design.y):
            theta = _smoothed(problem, tau, theta, count // 2)
        else:
            count = len(design.y)
        theta, scores = _exact(problem, design.once(_perturbation, tau), theta, count)
    else:
        scores = np.where(problem.response.y < 0, tau - 1, tau)
    loss = float(design.weights @ pinball(problem.residuals(theta), 0.0, tau)) * problem.response.spread
    return RobustFit(Solution(problem.coefficients(theta), 2 * loss, problem.notes), scores)


def _smoothed(problem: LinearProblem, tau: float, theta: Floats, fewest: int) -> Floats:
    """Return a θ near the minimum, by rounding the loss's corner over ever fewer rows."""
    height = len(problem.weights)
    count = height
    while count > fewest:
        count = max(int(NARROWING * count), fewest)
        half_width = float(np.partition(np.abs(problem.residuals(theta)), count)[count])
        if half_width <= RESPONSE_JITTER:
            break
        objective = ClippedSquares(
            problem=problem,
            k=0.5,
            scale=2 * half_width,
            asymmetry=tau - 0.5,
            # This is about how far the smoothing itself moves the fit.
            accuracy=0.2 * np.sqrt(len(theta) * count) / height,
            most_steps=SMOOTHED_STEPS,
        )
        theta = minimise(objective, theta).theta
    return theta


def _exact(
    problem: LinearProblem, perturbation: _Perturbation, start: Floats, count: int
) -> tuple[Floats, Floats]:
    """Return the minimum and each row's score there, by pivots among the `count` nearest rows or more."""
    residuals = problem.residuals(start)
    jittered = residuals + perturbation.jitter
    height = len(residuals)
    weights = problem.weights / problem.weights.mean()
    # Uncorrelated columns make the length of a pivot's direction a fair measure of how far it moves the fit.
    whitening = inverse(problem.r) * np.sqrt(problem.weights.sum())
    is_near = np.zeros(height, bool)
    moved = jittered
    while True:
        if count >= height:
            is_near[:] = True
        else:
            is_near[np.argpartition(np.abs(jittered), count)[:count]] = True
        rows = np.flatnonzero(is_near)
        scores = np.where(jittered > 0, perturbation.tau, perturbation.tau - 1)
        far_score = np.where(is_near, 0.0, weights * scores) @ problem.x @ whitening
        x = np.asfortranarray(dense(problem.x if len(rows) == height else problem.x[rows]) @ whitening)
        pivots = _Pivots(x, jittered[rows], weights[rows], perturbation.tau[rows], far_score)
        found = pivots.minimum(moved[rows])
        if found is None:
            if count >= height:
                raise ConvergenceError(
                    "The quantile fit did not converge. Look for extreme values in the predictors."
                )
            count *= 2
            continue
        basis, scores[rows] = found
        change = whitening @ np.linalg.solve(x[basis], residuals[rows[basis]])
        moved = jittered - problem.x @ change
        crossed = ~is_near & ((moved > 0) != (jittered > 0))
        if not crossed.any():
            return start + change, scores
        if np.count_nonzero(crossed) > count:
            count *= 2
            moved = jittered
        else:
            is_near |= crossed


@dataclass(frozen=True, eq=False)
class _Pivots:
    """This is the pinball loss of some rows, less far_score′θ for the rows whose sides are taken as known."""

    x: Floats
    y: Floats
    weights: Floats
    tau: Floats
    far_score: Floats

    def minimum(self, distances: Floats) -> tuple[Ints, Floats] | None:
        """Return the best basis and each row's score, or None if these rows are too few to hold the fit.

        `distances` are the residuals of a nearby fit.
        """
        basis = self._first_basis(distances)
        if basis is None:
            return None
        x = self.x
        weights = self.weights
        above = weights * self.tau
        below = above - weights
        inverted, residuals = self._vertex(basis)
        # Sides are carried along, since rounding could misplace a row that lies almost on the fit.
        sides = np.where(residuals > 0, 1.0, -1.0)
        slopes = np.where(residuals > 0, above, below)
        sides[basis] = 0
        slopes[basis] = 0

        for pivot in range(1, MOST_PIVOTS_PER_PARAMETER * len(basis)):
            # 1. Find the slopes of the basis's rows that would balance all the others'.
            balancing = -(self.far_score + slopes @ x) @ inverted
            excess = np.maximum(balancing - above[basis], below[basis] - balancing)
            lengths = np.sqrt(np.vecdot(inverted.T, inverted.T))
            place = int(((excess - OPTIMAL) / lengths).argmax())
            if excess[place] <= OPTIMAL:
                slopes[basis] = balancing
                return basis, slopes / weights

            # 2. Let go the row that is most out of balance. The loss falls less steeply past each other row.
            leaving = basis[place]
            side = 1.0 if balancing[place] > above[leaving] else -1.0
            shifts = x @ (-side * inverted[:, place])
            speeds = sides * shifts
            (approached,) = (speeds > LEAST_SPEED).nonzero()
            approached = approached[(residuals[approached] / shifts[approached]).argsort()]
            passed = int((weights[approached] * speeds[approached]).cumsum().searchsorted(excess[place]))
            if passed == len(approached):
                return None

            # 3. Stop at the row where it starts to rise, which joins the basis.
            entering = approached[passed]
            residuals -= residuals[entering] / shifts[entering] * shifts
            flipped = approached[:passed]
            slopes[flipped] -= sides[flipped] * weights[flipped]
            sides[flipped] *= -1
            sides[leaving] = side
            slopes[leaving] = above[leaving] if side > 0 else below[leaving]
            sides[entering] = 0
            slopes[entering] = 0
            basis[place] = entering
            if pivot % PIVOTS_PER_INVERSE:
                inverted = _exchanged(inverted, place, x[entering])
            else:
                checkpoint()
                inverted, residuals = self._vertex(basis)
        return None

    def _first_basis(self, distances: Floats) -> Ints | None:
        """Return independent rows near a fit. Near ones are enlarged, for elimination to take them first."""
        sizes = np.abs(distances)
        nearness = 1 / (
            sizes + 1e-3 * np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] + RESPONSE_JITTER
        )
        # Without a limit, the rounding error of a near row could outweigh a far row that the basis needs.
        nearness = np.maximum(nearness / nearness.max(), 1e-4)
        factors, swaps, _ = lapack.dgetrf(self.x * nearness[:, None], overwrite_a=True)
        order = np.arange(len(sizes))
        for place, other in enumerate(swaps.tolist()):
            order[place], order[other] = order[other], order[place]
        basis = order[: len(swaps)]
        return basis if (np.abs(factors.diagonal()) > SINGULAR_PIVOT * nearness[basis]).all() else None

    def _vertex(self, basis: Ints) -> tuple[Floats, Floats]:
        """Return the inverse of the basis's rows, and the residuals of the fit through them."""
        inverted = np.asfortranarray(np.linalg.inv(self.x[basis]))
        return inverted, self.y - self.x @ (inverted @ self.y[basis])


def _exchanged(inverted: Floats, place: int, row: Floats) -> Floats:
    """Return the inverse of a matrix after one of its rows is replaced, in the memory of the old inverse."""
    products = row @ inverted
    column = inverted[:, place] / products[place]
    products[place] -= 1
    return blas.dger(-1.0, column, products, a=inverted, overwrite_a=True)
