"""This makes penalised fits of data in parts, for a loss that is not least squares.

Such rows can only be passed over, and a pass is slow. So this is the proximal Newton method (Lee, Sun and
Saunders, 2014) for many λ at once. One pass gives every fit's loss and gradient, and the Hessian at a few of
them, which their neighbours borrow. Each step minimises the penalty plus a quadratic model of the loss, which
is a job for the path kernel. A point that the kernel leaves alone meets the KKT conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.compiled import half_deviances
from regspec.families.family import Family
from regspec.families.loss import Loss
from regspec.families.parameters import information
from regspec.newton import Objective, Point, Step, minimise_together
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, added
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.driver import HUGE_LAMBDA, Stopping, run_kernel
from regspec.solvers.descent.kernel_loss import KernelLoss, squared_residual_scale
from regspec.solvers.descent.path_solver import EmptyFit, PathSolver
from regspec.solvers.descent.problem import PathProblem, Points, path_problem, points_of
from regspec.solvers.kernels.path.working_set import COLUMN_NORM
from regspec.solvers.linalg.r_factor import block_height

# Every fit gets its own Hessian while that takes no more multiplications than this in a pass.
CHEAP_HESSIANS = 1e9
# However costly they are, the top, the middle and the bottom of a grid each get one.
FEWEST_HESSIANS = 3
# These shares of the usual diagonal are added to a Hessian: always, and for each unit of damping.
DIAGONAL_JITTER = 1e-12
DIAGONAL_DAMPING = 1e-3
# A long grid is first solved at every so many λ, and this loosely, which gives the others close starts.
COARSE_STRIDE = 9
COARSE_TOLERANCE = 0.01
# The largest λ comes from the empty model's gradient, so that model is solved nearly to rounding.
EMPTY_TOLERANCE = 1e-11
# A deviance is a sum whose rounding error is about this share of its terms' size.
SUM_EPSILON = 1e-13
# A step is accepted if the loss curves by at most this share of what would undo the whole gain.
MOST_CURVATURE = 0.9


@dataclass(eq=False)
class PassSolver(PathSolver):
    """This `PathSolver` passes over the rows, and gives the kernel only quadratic models of the loss."""

    @cached_property
    def problem(self) -> PathProblem:
        """This problem has no matrix in its loss, since each step puts in its own."""
        design = self.design
        intercepts = tuple(design.null_intercepts.tolist())
        scale = design.total(lambda rows: squared_residual_scale(rows.loss, rows.offset, intercepts)) ** 0.5
        loss = KernelLoss(
            over_rows=None,
            x=np.empty(0),
            offset=np.empty(0),
            spread=design.spread,
            residual_scale=scale,
            curvature_scale=scale / design.weight**0.5,
            intercepts=intercepts,
        )
        return path_problem(design, self.penalty, loss)

    @cached_property
    def empty(self) -> EmptyFit:
        (fit,) = self._newton(np.array([HUGE_LAMBDA]), self.problem.null_point()[None], EMPTY_TOLERANCE)
        return EmptyFit(fit.theta, fit.value / 2, -fit.score)

    def _minimise(self, lambdas: Floats, stopping: Stopping, start: Floats) -> tuple[Points, Floats]:
        fits: list[Point] = []
        if self.penalty.concavity:
            # A concave penalty's solution is the one that is reached from the λ before, so they go in turn.
            for lambda_ in lambdas:
                previous = fits[-1].theta if fits else start
                fits += self._newton(np.array([lambda_]), previous[None], stopping.tolerance)
                if _ends_path(fits[-1], stopping):
                    break
        else:
            starts = self._starts(lambdas, start, stopping.tolerance)
            for fit in self._newton(lambdas, starts, stopping.tolerance):
                fits.append(fit)
                if _ends_path(fit, stopping):
                    break
        points = points_of(np.arange(len(start)), np.array([fit.theta for fit in fits]))
        return points, np.array([fit.value / 2 for fit in fits])

    def _starts(self, lambdas: Floats, start: Floats, tolerance: float) -> Floats:
        """Return a start for each λ. On a long grid they come from the loss at a few rough solutions."""
        starts: Floats = np.tile(start, (len(lambdas), 1))
        if len(lambdas) <= 2 * COARSE_STRIDE:
            return starts
        coarse = np.unique([*range(0, len(lambdas), COARSE_STRIDE), len(lambdas) - 1])
        rough = self._newton(lambdas[coarse], starts[coarse], COARSE_TOLERANCE)
        places = np.interp(-lambdas, -lambdas[coarse], np.arange(len(coarse)))
        for at, (lambda_, place) in enumerate(zip(lambdas, places, strict=True)):
            before = min(int(place), len(coarse) - 2)
            guess = _between(rough[before], rough[before + 1], place - before)
            objective = _ProximalNewton(self.design, self.problem, lambda_, tolerance=tolerance / 10)
            starts[at] = guess.theta + objective.step(guess, 0.0).change
        return starts

    def _newton(self, lambdas: Floats, starts: Floats, tolerance: float) -> list[Point]:
        """Return the solution at each λ, with its deviance and score. All of them share each pass."""
        loss = self.problem.loss
        rounding = 2 * SUM_EPSILON * loss.residual_scale**2 / loss.curvature_scale
        objectives = [
            _ProximalNewton(self.design, self.problem, lambda_, tolerance=tolerance, negligible=rounding)
            for lambda_ in lambdas
        ]
        minima = minimise_together(
            objectives, starts, lambda _, points: _pass(self.design, self.problem, points)
        )
        for lambda_, minimum in zip(lambdas, minima, strict=True):
            if not minimum.converged:
                raise ConvergenceError(
                    f"The penalised fit did not converge at lambda = {lambda_:.6g}. Try a larger lambda."
                )
        return [minimum.point for minimum in minima]


def _between(first: Point, second: Point, share: float) -> Point:
    """Return a guess at the derivatives this share of the way from one point to another, and no value.

    The information gives the slope of the score at both ends, so the score follows Hermite's cubic.
    """
    change = second.theta - first.theta
    rise = second.score - first.score
    bend_at_first = -first.information @ change - rise
    bend_at_second = second.information @ change + rise
    bend = (1 - share) * bend_at_first + share * bend_at_second
    return Point(
        first.theta + share * change,
        np.nan,
        first.score + share * rise + share * (1 - share) * bend,
        (1 - share) * first.information + share * second.information,
    )


def _ends_path(fit: Point, stopping: Stopping) -> bool:
    """Say whether a fit is so close, or so large, that no smaller λ is wanted."""
    return fit.value / 2 < stopping.least_loss or int(np.count_nonzero(fit.theta)) > stopping.most_nonzero


@dataclass(frozen=True, eq=False)
class _ProximalNewton(Objective):
    """This is the deviance plus twice the penalty at one λ. Its `tolerance` is that of the KKT conditions."""

    design: Design
    problem: PathProblem
    lambda_: float

    def at(self, theta: Floats) -> Point:
        return _pass(self.design, self.problem, theta[None])[0]

    def step(self, here: Point, damping: float) -> Step:
        problem = self.problem
        if not problem.size:
            return Step(np.zeros(0))
        # A borrowed Hessian may be that of a point that overflowed, so damping also adds to the diagonal.
        usual_diagonal = problem.loss.curvature_scale * problem.blocks.table[COLUMN_NORM] ** 2
        hessian = np.diag(usual_diagonal * (DIAGONAL_JITTER + DIAGONAL_DAMPING * damping))
        if np.isfinite(here.information).all():
            hessian += (1 + damping) * here.information

        model = replace(
            problem,
            loss=replace(problem.loss, x=hessian.T, offset=-here.score - hessian @ here.theta),
            blocks=problem.blocks._replace(
                columns=np.arange(problem.size), equations=np.zeros(problem.size, np.int64)
            ),
        )
        minimum = run_kernel(model, np.array([self.lambda_]), Stopping(self.tolerance), here.theta)
        change = minimum.points.slopes[0] - here.theta
        # At the model's minimum the penalty's slope is score − hessian · change, which bounds its rise.
        return Step(change, 2 * float(change @ (here.score - MOST_CURVATURE * hessian @ change)))

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        return not change.any()


def _pass(design: Design, problem: PathProblem, thetas: Floats) -> list[Point]:
    """Return the deviance and score at each row of `thetas`, with its own Hessian or a neighbour's."""
    count, size = thetas.shape
    if count > 1 and (thetas == thetas[0]).all():
        return _pass(design, problem, thetas[:1]) * count
    affordable = max(FEWEST_HESSIANS, int(CHEAP_HESSIANS / design.n / (size + 1) ** 2))
    n_hessians = min(count, affordable)
    # The fits are cut into equal runs, and each run uses the Hessian at its middle.
    with_hessians = ((np.arange(n_hessians) + 0.5) * count / n_hessians).astype(int)
    models = problem.coefficients(points_of(np.arange(size), thetas))
    sums = partial(_sums, design.families(models), models, design.intercepts, with_hessians)
    deviances, scores, hessians = design.total(sums)

    # A family's parameters run predictor by predictor, and the kernel's column by column.
    slopes = np.arange(design.intercepts, size).reshape(design.family.predictors, -1)
    order = np.concatenate([np.arange(design.intercepts), slopes.T.ravel()])
    hessians = hessians[:, order[:, None], order]
    return [
        Point(thetas[at], float(deviances[at]), scores[at, order], hessians[at * n_hessians // count])
        for at in range(count)
    ]


def _sums(
    families: Sequence[Family], models: Coefficients, intercepts: int, with_hessians: Ints, rows: Rows
) -> tuple[Floats, Floats, Floats]:
    """Return one part's share of each model's deviance and score, and of the Hessians of some models."""
    predictors = rows.family.predictors
    height = len(rows.y)
    step = block_height(len(models.columns))
    # A training set's rows are gathered once, and each block is then a view of them.
    gathered = rows.x

    def of_block(start: int) -> tuple[Floats, Floats, Floats]:
        span = slice(start, start + step)
        block = replace(rows.take(span, rows.unit), source=gathered[span], index=None)
        x = block.dense(models.columns).T
        losses = {family: family.loss(block.observed) for family in set(families)}
        deviances: list[float] = []
        scores = []
        hessians = []
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
            for etas in block.links(models):
                places = range(len(deviances), len(deviances) + len(etas))
                residuals = np.empty(etas.shape)
                for at, eta, residual in zip(places, etas, residuals, strict=True):
                    loss = losses[families[at]]
                    deviances.append(_deviance_and_residual(loss, eta, residual))
                    if at in with_hessians:
                        hessians.append(information(loss, loss.derivatives(eta), x, intercepts, predictors))
                scores.append(_scores(residuals, x, intercepts, predictors))
        return np.array(deviances), np.vstack(scores), np.array(hessians)

    return added([of_block(start) for start in range(0, height, step)])


def _deviance_and_residual(loss: Loss, eta: Floats, residual: Floats) -> float:
    """Return the deviance, and fill in `residual`. The compiled loss is several times quicker than arrays."""
    half = np.empty(1)
    state = np.empty(loss.compiled.width)
    half_deviances(loss.compiled, eta.reshape(1, -1), residual.reshape(1, -1), state, half)
    return 2 * float(half[0])


def _scores(residuals: Floats, x: Floats, intercepts: int, predictors: int) -> Floats:
    """Return a row for each model's score, from its residuals. One product with x serves them all."""
    by_equation = residuals.reshape(len(residuals), -1, x.shape[1])
    slopes = (by_equation.reshape(-1, x.shape[1]) @ x.T).reshape(*by_equation.shape[:2], len(x))
    if predictors == 1:
        slopes = slopes.sum(axis=1)  # the equations share their slopes
    return np.hstack([by_equation[:, :intercepts].sum(axis=2), slopes.reshape(len(residuals), -1)])
