"""This solves ridge on a wide sparse design, for one number a row in place of one a column.

Let Z be the centred columns, scaled so that the penalty is λ u′u/2. At the solution λu = Z′ residual, so u is
Z′α for some α. Every vector of Newton's method and of conjugate gradients then has that form too, and is held
as α together with ZZ′α. An iteration takes two sparse products, and all its other work is over the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regspec.arrays import Floats, Matrix
from regspec.families.loss import Derivatives, Loss
from regspec.newton import Objective, Point, Step, minimise
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.problem import PathProblem, Points, points_of
from regspec.solvers.kernels.path.working_set import COLUMN_NORM, KKT_UNIT, RIDGE
from regspec.solvers.linalg.conjugate_gradients import conjugate_gradients
from regspec.solvers.ridge.compression import compressible
from regspec.solvers.ridge.interpolation import interpolation_weights

# A design with fewer rows is solved sooner once it is compressed.
FEWEST_ROWS_FOR_ROW_SPACE = 400
# Each λ starts from a curve through this many solutions. More would magnify their errors.
PREDICTOR_POINTS = 4
# A step aims at this share of the tolerance, which leaves less error for the next predictions to magnify.
TOLERANCE_SHARE = 0.2
# It is not worth cutting the gradient by more than this at once, as the Hessian will have changed.
MOST_REDUCTION = 1e-3
MOST_NEWTON_STEPS = 12
MOST_CONJUGATE_STEPS = 300


def suits_row_space(design: Design, penalty: Penalty) -> bool:
    """Say whether the penalty is plain ridge, on every column of a wide sparse design with no closed form."""
    if penalty.alpha or penalty.grouped or not isinstance(design, Rows) or not design.sparse:
        return False
    if design.layout.signs.any() or design.layout.kept.any() or design.blocks:
        return False
    has_closed_form = design.family.quadratic and compressible(design)
    return FEWEST_ROWS_FOR_ROW_SPACE <= len(design.y) < design.p and not has_closed_form


@dataclass(eq=False)
class RowSpaceSolver(PathSolver):
    """This is the `PathSolver` for a design and a penalty that pass `suits_row_space`."""

    def _minimise(self, lambdas: Floats, stopping: Stopping, start: Floats) -> tuple[Points, Floats]:
        """The kernel takes over for a warm start, which has no α, and wherever this way is slow."""
        problem = self.problem
        slopes = slice(len(problem.loss.intercepts), None)
        all_shrunk = problem.blocks.table[RIDGE, slopes].all()
        if start[slopes].any() or problem.loss.over_rows is None or not all_shrunk:
            return super()._minimise(lambdas, stopping, start)
        space = _RowSpace.of(problem)
        solutions = np.zeros((len(lambdas), space.size))
        space.parts(solutions[0]).intercepts[:] = problem.loss.intercepts
        theta = solutions[0]
        losses = []
        for at, lambda_ in enumerate(lambdas):
            if at:
                known = slice(max(at - PREDICTOR_POINTS, 0), at)
                theta = interpolation_weights(lambdas[known], lambdas[[at]])[0] @ solutions[known]
            objective = _Ridge(
                space=space, lambda_=lambda_, allowed=space.allowed(lambda_, stopping.tolerance)
            )
            minimum = minimise(objective, theta)
            if not minimum.converged:
                break
            solutions[at] = minimum.point.theta
            losses.append(minimum.point.information.derivatives.deviance / 2)
        if not losses:
            return super()._minimise(lambdas, stopping, start)
        points = space.points(solutions[: len(losses)])
        if len(losses) == len(lambdas):
            return points, np.array(losses)
        rest, rest_losses = super()._minimise(lambdas[len(losses) :], stopping, points.slopes[-1])
        return Points.stacked([points, rest]), np.append(losses, rest_losses)


class _Parts(NamedTuple):
    """These are views of one vector. The first two are predictors by rows."""

    alpha: Floats
    image: Floats  # ZZ′α, which is the slopes' part of η
    intercepts: Floats  # for the centred columns


@dataclass(frozen=True, eq=False)
class _RowSpace:
    """These are the columns of a problem, as they act on vectors of `_Parts`."""

    problem: PathProblem
    loss: Loss
    z: Matrix  # a csr_array of the scaled columns, which are not centred
    z_transposed: Matrix
    scales: Floats  # by column: the slope for a u of 1
    shares: Floats  # by row: the weights that centre a column, or 0 if there is no intercept
    row_squares: Floats  # about the diagonal of ZZ′
    predictors: int

    @staticmethod
    def of(problem: PathProblem) -> "_RowSpace":
        loss = problem.loss.over_rows
        assert loss is not None
        predictors = problem.model.family.predictors
        one_a_column = slice(len(problem.loss.intercepts), None, predictors)
        scales = problem.blocks.table[RIDGE, one_a_column] ** -0.5
        z = problem.loss.x[:, problem.blocks.columns[one_a_column]].tocsr()
        z.data *= scales[z.indices]
        z.indices, z.indptr = sparse.safely_cast_index_arrays(z)  # 32 bits are read sooner
        weights = loss.observed.weights
        shares = weights / weights.sum() if problem.loss.intercepts else np.zeros(len(weights))
        return _RowSpace(problem, loss, z, z.T, scales, shares, z.power(2).sum(axis=1), predictors)

    @property
    def size(self) -> int:
        return 2 * self.predictors * len(self.shares) + len(self.problem.loss.intercepts)

    def parts(self, vector: Floats) -> _Parts:
        end = 2 * self.predictors * len(self.shares)
        alpha, image = vector[:end].reshape(2, self.predictors, -1)
        return _Parts(alpha, image, vector[end:])

    def to_columns(self, alpha: Floats) -> Floats:
        """Return Z′α, with a column for each row of `alpha`."""
        centred = alpha - alpha.sum(axis=1, keepdims=True) * self.shares
        return self.z_transposed @ centred.T

    def vector(self, alpha: Floats, u: Floats, intercepts: Floats) -> Floats:
        """Return the vector of these parts, given u = Z′α."""
        image = (self.z @ u).T
        image -= (image @ self.shares)[:, None]
        return np.concatenate([alpha.ravel(), image.ravel(), intercepts])

    def eta(self, parts: _Parts) -> Floats:
        """Return η without its offset, as equations by rows."""
        return parts.image + parts.intercepts[:, None] if len(parts.intercepts) else parts.image

    def from_eta(self, by_equation: Floats) -> tuple[Floats, Floats]:
        """Return the α and the intercepts of the gradient that goes with one over η."""
        alpha = by_equation.reshape(self.predictors, -1, len(self.shares)).sum(axis=1)
        sums = by_equation.reshape(-1, len(self.shares)).sum(axis=1)
        return alpha, sums[: len(self.problem.loss.intercepts)]

    def allowed(self, lambda_: float, tolerance: float) -> tuple[Floats, Floats]:
        """Return the largest gradients in u and in the intercepts that the KKT conditions allow."""
        table = self.problem.blocks.table
        largest = self.problem.loss.residual_scale * table[COLUMN_NORM]
        allowed = tolerance * np.minimum(lambda_ * table[KKT_UNIT], largest)
        count = len(self.problem.loss.intercepts)
        return (allowed[count :: self.predictors] * self.scales)[:, None], allowed[:count]

    def points(self, vectors: Floats) -> Points:
        """Return the kernel's points for some vectors."""
        count = len(self.problem.loss.intercepts)
        height = len(self.shares)
        alpha = vectors[:, : self.predictors * height].reshape(len(vectors), self.predictors, height)
        centred = alpha - alpha.sum(axis=2, keepdims=True) * self.shares
        # One product gives every point, in the kernel's order. Its first rows are room for the intercepts.
        to_slopes = self.z_transposed.multiply(self.scales[:, None])
        room = sparse.csr_array((count // self.predictors, height))
        values = sparse.vstack([room, to_slopes], "csr") @ centred.T.reshape(height, -1)
        values = values.reshape(self.problem.size, len(vectors))
        if count:
            means = centred @ (self.z @ (self.z_transposed @ self.shares))
            values[:count] = (vectors[:, -count:] - means).T
        return points_of(np.arange(self.problem.size), values.T)


class _Slope(NamedTuple):
    """This is what a step needs to know of a point. The first three make minus the objective's gradient."""

    alpha: Floats
    u: Floats
    intercepts: Floats
    derivatives: Derivatives
    violation: float  # of the KKT conditions, where 1 is allowed


@dataclass(frozen=True, eq=False, kw_only=True)
class _Ridge(Objective):
    """This is the deviance plus λ u′u, as a function of a vector of `_Parts`."""

    space: _RowSpace
    lambda_: float
    allowed: tuple[Floats, Floats]
    most_steps: int = MOST_NEWTON_STEPS

    def at(self, theta: Floats) -> Point:
        checkpoint()
        space = self.space
        parts = space.parts(theta)
        eta = space.eta(parts) + space.problem.loss.offset
        derivatives = space.loss.derivatives(eta if len(eta) > 1 else eta[0])
        alpha, intercepts = space.from_eta(derivatives.residual)
        alpha -= self.lambda_ * parts.alpha
        u = space.to_columns(alpha)
        violation = np.max(np.abs(intercepts) / self.allowed[1], initial=np.max(np.abs(u) / self.allowed[0]))
        value = derivatives.deviance + self.lambda_ * float(np.vdot(parts.alpha, parts.image))
        score = np.concatenate([np.zeros(alpha.size), alpha.ravel(), intercepts])
        return Point(theta, value, score, _Slope(alpha, u, intercepts, derivatives, violation))

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        return bool(here.information.violation <= 1)

    def step(self, here: Point, damping: float) -> Step:
        slope: _Slope = here.information
        if slope.violation <= 1:
            return Step(np.zeros_like(here.theta))
        space = self.space
        curvature = slope.derivatives.curvature
        # This gives an intercept the curvature of a typical slope.
        typical = self.lambda_ + np.mean(curvature * space.row_squares)
        intercept_scale = typical * len(slope.intercepts) / curvature.sum()

        def times_hessian(vectors: Floats) -> Floats:
            parts = space.parts(vectors[0])
            product = space.loss.times_hessian(slope.derivatives, space.eta(parts))
            alpha, intercepts = space.from_eta(product)
            alpha += self.lambda_ * parts.alpha
            return space.vector(alpha, space.to_columns(alpha), intercepts)[None]

        def precondition(vectors: Floats) -> Floats:
            scaled = vectors.copy()
            space.parts(scaled[0]).intercepts[:] *= intercept_scale
            return scaled

        def metric(vectors: Floats) -> Floats:
            parts = space.parts(vectors[0])
            return np.concatenate([parts.image.ravel(), np.zeros(parts.image.size), parts.intercepts])[None]

        last = conjugate_gradients(
            times_hessian,
            space.vector(slope.alpha, slope.u, slope.intercepts)[None],
            most_steps=MOST_CONJUGATE_STEPS,
            tolerance=0.0,
            reduction=max(TOLERANCE_SHARE / slope.violation, MOST_REDUCTION) ** 2,
            precondition=precondition,
            metric=metric,
        )
        return Step(last.solution[0] / (1 + damping))
