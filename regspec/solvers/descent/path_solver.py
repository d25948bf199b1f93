"""This finds the solutions of one penalty on one set of rows, at any λ, by the path kernel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Penalty, null_curvature
from regspec.runtime.caching import cached_property
from regspec.solvers.descent import grid
from regspec.solvers.descent.driver import HUGE_LAMBDA, Stopping, run_kernel
from regspec.solvers.descent.kernel_loss import kernel_loss
from regspec.solvers.descent.problem import PathProblem, Points, path_problem, summing_to_zero
from regspec.solvers.descent.segment import Segment, WarmStart
from regspec.solvers.kernels.path.working_set import COLUMN_NORM, LASSO, RIDGE
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution

# The largest λ comes from the empty model's gradient, so that model is solved nearly to rounding.
EMPTY_STOPPING = Stopping(1e-12, 1e-9)
# Columns are of about unit size, so only nearly equal ones have coefficients this large.
HUGE_COEFFICIENT = 1e3
# A path has reached the noise once a column with a z statistic this large can enter.
NOISE_Z = 1.0
# A robust loss is curved at only some of the rows, so it counts as wide with fewer than this for a column.
ROBUST_ROWS_PER_COLUMN = 10


class EmptyFit(NamedTuple):
    """The fit at λ = ∞ has only the intercepts and the unpenalised columns."""

    point: Floats
    loss: float
    gradient: Floats  # of the loss. Only the penalised coefficients' elements are filled in properly


def unpenalised(design: Design, columns: Ints) -> Solution:
    """Return the unpenalised fit of these columns and the kept ones."""
    return fit_columns(design, np.union1d(columns, np.flatnonzero(design.layout.kept_columns)))


@dataclass(eq=False)
class PathSolver:
    """This solver is for a design that is in memory, or whose loss is least squares."""

    design: Design
    penalty: Penalty
    known_lambda_max: float | None = None  # `lambda_max` or a value near it, which saves finding it
    source: tuple[Design, Split] | None = None  # for a training set: the whole sample, and the split

    def solve(self, lambdas: Floats, stopping: Stopping, warm: WarmStart | None = None) -> Segment:
        """Return the solutions at some falling λ, which may start at ∞ and end at 0.

        Each meets the KKT conditions to the tolerance of `stopping`, unless its deviance is NaN. There is one
        for every λ, unless `stopping` ends the path early. `warm` is a solution at a nearby λ.
        """
        between = lambdas[(lambdas > 0) & (lambdas < np.inf)]
        parts = []
        if lambdas[0] == np.inf:
            parts.append(self._limit_as_segment(np.inf))
        if len(between):
            parts.append(self._solve_between(between, stopping, warm))
        if lambdas[-1] == 0:
            parts.append(self._limit_as_segment(0.0))
        return Segment.stacked(parts)

    def warm_start(self, lambda_: float, model: Coefficients) -> WarmStart | None:
        """Return the solution at this λ as a start, or None if the kernel's columns are not the model's."""
        if self.problem.loss.whitening:
            return None
        point = self.problem.point_of(model)
        used = np.flatnonzero(point)
        return WarmStart(lambda_, used, point[used])

    def at_limit(self, lambda_: float) -> Solution:
        """Return the fit at a λ of 0 or ∞, neither of which has a penalty."""
        if lambda_ == np.inf:
            return unpenalised(self.design, np.arange(0))
        return unpenalised(self.design, self._candidate_columns)

    def penalty_of(self, segment: Segment) -> float:
        """Return α Σ|β| + (1 − α) Σβ² for a segment's first solution, under a penalty of the form `sum`.

        That solution's λ must not be 0 or ∞.
        """
        table = self.problem.blocks.table
        norms = self.problem.block_norms(segment.points.dense(self.problem.size)[0])
        total = float(table[LASSO] @ norms + table[RIDGE] @ norms**2 / 2)
        return total / self.design.weight / self.penalty.per_row(self.design)

    def ends_above_noise(self, segment: Segment) -> bool:
        """Say whether a segment's last λ still shuts out columns that stand clear of the residual noise.

        A grid is a fixed share of `lambda_max`, which the strongest term sets. So a very strong term can make
        it end, or explain nearly all the deviance, before the weaker real terms have had a chance to enter.
        """
        design = self.design
        lambda_ = segment.lambdas[-1]
        size = segment.sizes[-1]
        # Where the family can fit any rows exactly, a small deviance means separation and not little noise.
        if design.family.interpolates or not grid.SMALLEST_SHARE * self.lambda_max < lambda_ < np.inf:
            return False
        # Beyond about n / log p chosen columns, a fit can follow the noise, and its residuals understate it.
        candidates = len(self._candidate_columns)
        if size >= candidates or size * max(np.log(candidates), 2) >= design.n - design.absorbed:
            return False
        table = self.problem.blocks.table
        penalised = table[:, table[LASSO] > 0]
        dispersion = (segment.deviances[-1] - self.least_deviance) / (design.n - design.absorbed - size)
        if not dispersion > 0 or not penalised.size:
            return False
        # The gradient of a column that is unrelated to the response has this error for each unit of its norm.
        standard_error = np.sqrt(dispersion * null_curvature(design))
        threshold = lambda_ * np.median(penalised[LASSO] / penalised[COLUMN_NORM])
        return bool(threshold > NOISE_Z * standard_error)

    @cached_property
    def problem(self) -> PathProblem:
        """This is the loss and the penalty, as the kernel takes them."""
        whole = self.source[0] if self.source else self.design
        held = self.source[1].held_rows if self.source else None
        loss = kernel_loss(whole, self.design, held, self.penalty)
        return path_problem(self.design, self.penalty, loss)

    @property
    def has_short_grid(self) -> bool:
        """This says whether the automatic grid ends early, as the rows are too few for all the columns."""
        rows_per_column = 1 if self.design.family.has_likelihood else ROBUST_ROWS_PER_COLUMN
        return self.design.n - self.design.absorbed < rows_per_column * len(self._candidate_columns)

    @property
    def longest_stride(self) -> float:
        """This is the least ratio of one λ to the last that the kernel is asked to take in one go."""
        if self.penalty.concavity:
            # Such a penalty has several minima, and short strides keep to the one on the automatic path.
            return grid.automatic_ratio(self.has_short_grid)
        return grid.WARM_START_RATIO

    @cached_property
    def lambda_max(self) -> float:
        """This is the least λ at which all penalised coefficients are 0."""
        if not self.penalty.alpha:
            return np.inf
        if self.known_lambda_max is not None:
            return self.known_lambda_max
        return grid.lambda_max(self.problem, self.empty.gradient)

    @cached_property
    def empty(self) -> EmptyFit:
        """This is the fit at λ = ∞, with its gradient."""
        problem = self.problem
        loss = problem.loss
        blocks = problem.blocks
        only = np.flatnonzero(problem.is_unpenalised)
        fit = run_kernel(problem, np.array([HUGE_LAMBDA]), EMPTY_STOPPING, problem.null_point(), only)
        if not self.design.family.quadratic and np.abs(fit.points.slopes).max(initial=0) > HUGE_COEFFICIENT:
            # The kernel's steps are too damped for nearly equal kept columns. A plain fit whitens them.
            start = problem.point_of(self.at_limit(np.inf).coefficients)
            fit = run_kernel(problem, np.array([HUGE_LAMBDA]), EMPTY_STOPPING, start, only)
        if fit.residual is None:
            used = loss.x[:, blocks.columns[fit.points.columns]]
            by_equation = (loss.offset + used @ fit.points.slopes[0])[None]
        elif len(fit.residual) == 1:
            by_equation = -(fit.residual @ loss.x)
        else:
            # The sum over equations comes last, where the index EVERY_EQUATION finds it.
            by_equation = -(np.vstack([fit.residual, fit.residual.sum(axis=0)]) @ loss.x)
        # The intercepts' column of ones may not be in x, so it gets a last column of zeros.
        by_equation = np.column_stack([by_equation, np.zeros(len(by_equation))])
        gradient = by_equation[blocks.equations, blocks.columns]
        return EmptyFit(fit.points.dense(problem.size)[0], float(fit.losses[0]), gradient)

    @property
    def least_deviance(self) -> float:
        """This is the deviance of a perfect fit."""
        loss = self.problem.loss.over_rows
        return loss.least_deviance if loss else 0.0

    @cached_property
    def _candidate_columns(self) -> Ints:
        """These are all the columns, except those that an adaptive penalty's pilot fit has set to 0."""
        pilot = self.penalty.pilot
        if pilot is None:
            return np.arange(self.design.p)
        return np.flatnonzero(pilot[self.design.layout.term_of] if self.penalty.grouped else pilot)

    def _limit_as_segment(self, lambda_: float) -> Segment:
        solution = self.at_limit(lambda_)
        models = summing_to_zero(self.design.model, solution.coefficients)
        return Segment.without_points(np.array([lambda_]), models, np.array([solution.deviance]))

    def _solve_between(self, lambdas: Floats, stopping: Stopping, warm: WarmStart | None) -> Segment:
        """Do the work of `solve` for λ that are positive and finite."""
        problem = self.problem
        start = problem.null_point()
        if warm and len(warm.coefficients):
            start[warm.coefficients] = warm.values
        elif self.known_lambda_max is None or self.design.layout.kept.any():
            # Kept terms that separate a training set are then at their limit from the first λ on.
            start = self.empty.point
        start_lambda = warm.lambda_ if warm else np.inf
        largest = self.lambda_max if self.penalty.alpha else grid.ridge_start(problem)
        visited, wanted = grid.with_gaps_filled(lambdas, largest, start_lambda, self.longest_stride)
        points, losses = self._minimise(visited, stopping, start)
        if len(visited) > len(lambdas):
            wanted = wanted[wanted < len(losses)]
            points = points.take(wanted)
            losses = losses[wanted]
        return Segment(
            lambdas[: len(losses)], problem.coefficients(points), problem.deviances(losses), points
        )

    def _minimise(self, lambdas: Floats, stopping: Stopping, start: Floats) -> tuple[Points, Floats]:
        """Return the solutions at these λ, and their losses."""
        result = run_kernel(self.problem, lambdas, stopping, start)
        return result.points, result.losses
