"""This puts penalty= on the fixed terms of a model with random effects or curves.

Two steps alternate. With the variances held, the marginal loss is replaced by its quadratic expansion, which
is exact for a gaussian response, and the path kernel minimises that plus the penalty. With the coefficients
held, the variances are estimated again. Where neither step moves, the coefficients are optimal for the
variances that are reported.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.estimators.anchored_path import TRAINING_STRIDE, Anchor, Proposal, anchored_path
from regspec.estimators.penalised import PenalisedFits
from regspec.newton import information_factor, solve
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import Penalty
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import require_memory
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood
from regspec.solvers.blocks.signs import within_signs
from regspec.solvers.descent import grid
from regspec.solvers.descent.driver import WIDEST_ETA, Stopping, run_kernel
from regspec.solvers.descent.kernel_loss import KernelLoss
from regspec.solvers.descent.problem import PathProblem, path_problem
from regspec.solvers.descent.whitening import whitened_rows
from regspec.solvers.kernels.path.working_set import COLUMN_NORM, LASSO, RIDGE, SIGN, Blocks
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.linalg.factorisations import Cholesky
from regspec.solvers.path import Solution
from regspec.solvers.ridge.grid import NULL_EIGENVALUE, grid_over

# A step's length is the root mean square of its change to η, in standard deviations of a row. The chosen
# model is solved until steps are shorter than the first of these, or stop shrinking below the second.
CHOSEN_STEP = 1e-10
STALLED_STEP = 1e-6
# Criteria read the other candidates' deviances, so their steps are measured in standard errors. An anchor
# ends with a step this short, and the next is no further away than the second.
PATH_STEP = 0.02
PATH_STRIDE = 0.4
# A training set's models are only scored. Its anchors end with a step this short, which is taken.
TRAINING_STEP = 0.01
# If its columns can fit every row, a row's variance counts as at least this share of the empty model's.
LEAST_WIDE_DISPERSION = 0.1
# No step is longer than this in η itself, unless the loss is quadratic.
LONGEST_EXPANSION_STEP = 1.0
MOST_EXPANSIONS = 500
MOST_EXPANSIONS_FROM_NEARBY = 20  # where separation may leave nothing to converge to
# The share of a move that is taken grows by this factor after each that does not turn back.
RECOVERY = 1.5
KERNEL_STOPPING = Stopping(1e-10, 1e-6)
# Up to this many columns are all in the expansion. Of more, a column needs a gradient of this share of λ.
MOST_UNSCREENED_COLUMNS = 100
ENTRY_SHARE = 0.7
# One expansion is solved at up to this many values of λ at once, or at this many if it lacks some columns.
RUN = 25
SCREENED_RUN = 4


@dataclass(frozen=True, eq=False)
class PenalisedBlocks(PenalisedFits):
    """This minimises one design's marginal loss under one penalty, at any λ."""

    likelihood: MarginalLikelihood
    penalty: Penalty

    def automatic_grid(self, wide: bool) -> Floats:
        if self.penalty.alpha:
            return super().automatic_grid(wide)
        table = self.problem.blocks.table
        weights = np.repeat(table[RIDGE], np.diff(self.problem.blocks.starts))
        if not weights.any():
            return np.array([np.inf])
        expansion = _Expansion(self, self._empty, np.ones(table.shape[1], bool))
        roots = np.sqrt(weights[weights > 0])
        scaled = expansion.hessian[weights > 0][:, weights > 0] / roots / roots[:, None]
        eigenvalues = np.linalg.eigvalsh(scaled)
        variances = table[COLUMN_NORM, table[RIDGE] > 0] ** 2 / table[RIDGE, table[RIDGE] > 0]
        eigenvalues = eigenvalues[eigenvalues > NULL_EIGENVALUE * np.median(variances)]
        if not len(eigenvalues):
            return np.array([np.inf])
        return grid_over(eigenvalues, variances, self.likelihood.design)

    def largest_lambda(self) -> float:
        """Return the least λ that leaves only the kept terms, with room for the variances' last digits."""
        return grid.lambda_max(self.problem, self._gradient(self._empty)) * (1 + 1e-6)

    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        return self._anchor(np.array([lambda_]), start, None, tolerance=CHOSEN_STEP).solution

    def polished(self, lambda_: float, solution: Solution) -> Solution:
        return self.fit(lambda_, solution)

    def path(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        """Yield the fits at falling λ. They end early once the columns could fit what the groups leave."""
        design = self.likelihood.design
        if roughly:
            run = RUN if self._expands_every_column else SCREENED_RUN
            anchor_at = partial(self._anchor, tolerance=TRAINING_STEP, run=run, is_training=True)
            solutions = anchored_path(lambdas, anchor_at, TRAINING_STRIDE)
        else:
            standard_error = design.weight**-0.5
            anchor_at = partial(self._anchor, tolerance=PATH_STEP * standard_error, run=SCREENED_RUN)
            solutions = anchored_path(lambdas, anchor_at, PATH_STRIDE * standard_error)
        may_fit_every_row = self.penalty.alpha and design.wide
        yield from islice(solutions, 1)
        try:
            for solution in solutions:
                yield solution
                if may_fit_every_row and np.count_nonzero(solution.coefficients.used) >= self._most_columns:
                    return
        except ConvergenceError:
            # Once the columns all but separate the outcomes, the variances have no value to settle at.
            if not design.family.can_separate:
                raise

    def size_of_penalty(self, solution: Solution) -> float:
        design = self.likelihood.design
        table = self.problem.blocks.table
        norms = self.problem.block_norms(self.point_of(solution.coefficients))
        total = float(table[LASSO] @ norms + table[RIDGE] @ norms**2 / 2)
        return total / design.weight / self.penalty.per_row(design)

    def degrees_of_freedom(self, lambda_: float, solution: Solution) -> float:
        """Return the trace of the hat matrix on the columns that the fit uses."""
        blocks = self.problem.blocks
        used = self.problem.block_norms(self.point_of(solution.coefficients)) > 0
        curves = len(self.likelihood.design.layout.curves)
        if self.penalty.alpha == 1 or not used.any():
            return float(np.diff(blocks.starts) @ used + curves)
        assert isinstance(solution, BlockSolution)
        hessian = _Expansion(self, solution, used).hessian
        ridge = lambda_ * np.repeat(blocks.table[RIDGE, used], np.diff(blocks.starts)[used])
        return float(solve(information_factor(hessian + np.diag(ridge)), hessian).trace() + curves)

    def _anchor(
        self,
        lambdas: Floats,
        last: Solution | None,
        proposal: Proposal | None,
        *,
        tolerance: float,
        run: int = 1,
        is_training: bool = False,
    ) -> Anchor:
        """Return the fit at the first λ, with proposals for the rest of a `run` of them."""
        lambdas = lambdas[:run]
        here = last if isinstance(last, BlockSolution) else self._empty
        if proposal is not None and proposal.length <= LONGEST_EXPANSION_STEP:
            here = self.likelihood.at_coefficients(proposal.model, here)
        least_variance = 0.0
        if is_training and self.likelihood.design.wide:
            least_variance = LEAST_WIDE_DISPERSION * self._empty.dispersion
        most_expansions = MOST_EXPANSIONS
        if proposal and proposal.length <= 2 * TRAINING_STRIDE and self.likelihood.design.family.can_separate:
            most_expansions = MOST_EXPANSIONS_FROM_NEARBY
        last_length = np.inf
        last_move: Floats = np.zeros(self.problem.size)
        share = 1.0
        for _ in range(most_expansions):
            expansion = _Expansion(self, here, self._wanted(here, lambdas[-1]), least_variance)
            ahead = expansion.steps(lambdas)
            step = next(ahead)
            if is_training and step.length <= tolerance:
                return Anchor(replace(here, coefficients=step.model), ahead)
            target = self.point_of(step.model)
            has_same_columns = np.array_equal(target != 0, expansion.point != 0)
            # A step that no longer shrinks is the error to which the variances are solved.
            has_stalled = last_length <= step.length <= STALLED_STEP
            if (step.length <= tolerance and has_same_columns) or has_stalled:
                return Anchor(here, _up_to_a_kink(step, ahead))
            move = target - expansion.point
            if step.length > LONGEST_EXPANSION_STEP and not self.likelihood.design.family.quadratic:
                point = expansion.point + move * (LONGEST_EXPANSION_STEP / step.length)
            else:
                share = _relaxed(share, last_move, move)
                point = np.where(target == 0, 0.0, target - (1 - share) * move)
            last_move = move
            last_length = step.length
            here = self.likelihood.at_coefficients(expansion.model_at(point), here)
            if self._is_running_off(here):
                last_length = np.inf
                break
        if last_length <= TRAINING_STRIDE / 4:
            return Anchor(here, ahead)
        raise ConvergenceError(
            f"The fit and its variances did not converge at lambda = {lambdas[0]:.6g}. Try a larger one."
        )

    def _is_running_off(self, here: BlockSolution) -> bool:
        """Say whether a bounded penalty has let the coefficients go so far that they must be infinite."""
        design = self.likelihood.design
        if not (self.problem.may_diverge and design.family.can_separate):
            return False
        eta = design.link(here.coefficients)[0] - design.offset
        return bool(np.std(eta, axis=-1).max() > WIDEST_ETA)

    @property
    def _expands_every_column(self) -> bool:
        return not self.penalty.alpha or len(self.problem.blocks.columns) <= MOST_UNSCREENED_COLUMNS

    def _wanted(self, here: BlockSolution, lambda_: float) -> Bools:
        """Return the kernel's blocks that are in the model, or may enter it by this λ."""
        problem = self.problem
        table = problem.blocks.table
        if self._expands_every_column:
            return np.ones(table.shape[1], bool)
        may_enter = problem.block_norms(self._gradient(here)) >= ENTRY_SHARE * lambda_ * table[LASSO]
        return may_enter | (problem.block_norms(self.point_of(here.coefficients)) > 0)

    def _gradient(self, here: BlockSolution) -> Floats:
        """Return the loss's gradient in each of the kernel's coefficients."""
        by_column = -self.likelihood.residuals(here) @ self.likelihood.design.x
        return by_column[self.problem.blocks.columns] if self.change is None else by_column @ self.change

    def point_of(self, model: Coefficients) -> Floats:
        slopes = model.dense(self.likelihood.design.p).ravel()
        if self.change is None:
            return slopes[self.problem.blocks.columns]
        point = self._from_columns(self.change.T @ slopes)
        return np.where(np.abs(point) > 1e-12 * np.abs(point).max(initial=0), point, 0.0)

    @cached_property
    def _from_columns(self) -> Any:
        from scipy.sparse.linalg import factorized

        return factorized((self.change.T @ self.change).tocsc())

    @cached_property
    def change(self) -> Any:
        """Return the sparse map from the kernel's coefficients to the columns', if they differ."""
        whitening = self.problem.loss.whitening
        return None if whitening is None else whitening.change[:, self.problem.blocks.columns]

    @cached_property
    def _curve_columns(self) -> Ints:
        return np.concatenate([np.arange(0), *self.likelihood.design.layout.curves])

    @cached_property
    def _most_columns(self) -> float:
        """Return the number of columns beyond which they and the groups together could fit every row."""
        design = self.likelihood.design
        effects = max((np.count_nonzero(block.present) for block in design.blocks), default=0)
        return 0.8 * max(design.n - effects, design.n / 2) + len(self._curve_columns)

    @cached_property
    def _empty(self) -> BlockSolution:
        """Return the fit at λ = ∞."""
        design = self.likelihood.design
        columns = np.union1d(np.flatnonzero(design.layout.kept_columns), self._curve_columns)
        solution = within_signs(self.likelihood, self.likelihood.maximise, columns, None)
        existing(design, solution)
        return solution

    @cached_property
    def problem(self) -> PathProblem:
        """Return the penalty as the kernel takes it, on the design's own scale.

        Each expansion gives it a loss.
        """
        design = self.likelihood.design
        spread = design.spread
        whitening = None
        if self.penalty.grouped:
            shares = design.weights / design.weight
            whitening, _, spread = whitened_rows(design.layout, design.x, shares, shares @ design.x, spread)
        spread = spread.copy()
        spread[self._curve_columns] = 0  # a curve has its own penalty, and is no column of this problem
        residuals = self.likelihood.residuals(self._empty)
        scale = float(np.sqrt(np.sum(residuals**2 / design.weights))) or 1.0
        loss = KernelLoss(None, np.empty((0, 0)), np.empty(0), spread, scale, whitening=whitening)
        return path_problem(design, self.penalty, loss)


def _relaxed(share: float, last_move: Floats, move: Floats) -> float:
    """Return how much of a move to take, given the `share` of the last one that was taken.

    An expansion lacks the curvature that the variances add, so near separation its moves can overshoot and
    swing to and fro. This is Aitken's relaxation (Irons and Tuck, 1969), which finds the middle.
    """
    if last_move @ move >= 0:
        return min(RECOVERY * share, 1.0)
    change = last_move - move
    return share * float(last_move @ change / (change @ change))


def _up_to_a_kink(step: Proposal, ahead: Iterator[Proposal]) -> Iterator[Proposal]:
    """Yield proposals as far as the first with other columns than the step's, so that an anchor checks it."""
    for proposal in ahead:
        yield proposal
        if not np.array_equal(proposal.model.columns, step.model.columns):
            return


class _Expansion:
    """This expands the loss to second order in some of the kernel's blocks, with the intercepts profiled."""

    def __init__(
        self, fits: PenalisedBlocks, here: BlockSolution, wanted: Bools, least_variance: float = 0.0
    ) -> None:
        self._design = design = fits.likelihood.design
        self._fits = fits
        self._row_variance = max(here.dispersion, least_variance)
        self._here = here
        self.point = fits.point_of(here.coefficients)
        whole = fits.problem
        widths = np.diff(whole.blocks.starts)
        self._places = np.flatnonzero(np.repeat(wanted, widths))
        size = len(self._places)
        require_memory(size, size, size**2)
        if fits.change is None:
            self._columns = whole.blocks.columns[self._places]
            self._change = None
        else:
            change = fits.change[:, self._places]
            self._columns = np.unique(change.indices).astype(np.int64)
            self._change = change[self._columns].toarray()

        score, information = fits.likelihood.expansion(here, self._columns)
        ones = design.intercepts
        # The intercepts' best change is the first row of this, less the others times the slopes' change.
        self._intercepts = np.linalg.solve(
            information[:ones, :ones], np.column_stack([score[:ones], information[:ones, ones:]])
        ).T
        self._own_squares = float(score[:ones] @ self._intercepts[0])
        score = score[ones:] - self._intercepts[1:] @ score[:ones]
        hessian = information[ones:, ones:] - self._intercepts[1:] @ information[:ones, ones:]
        if self._change is not None:
            score = score @ self._change
            hessian = self._change.T @ hessian @ self._change
        self.hessian = np.asfortranarray((hessian + hessian.T) / 2)

        self._score = score
        self._start = self.point[self._places]
        self._wanted = wanted

    def steps(self, lambdas: Floats) -> Iterator[Proposal]:
        """Yield the minimum at each of some falling λ."""
        whole = self._fits.problem
        table = np.ascontiguousarray(whole.blocks.table[:, self._wanted])
        widths = np.diff(whole.blocks.starts)[self._wanted]
        size = len(self._start)
        if table[[LASSO, SIGN]].any():
            blocks = Blocks(np.append(0, widths.cumsum()), np.arange(size), np.zeros(size, np.int64), table)
            offset = -self._score - self.hessian @ self._start
            loss = replace(whole.loss, x=self.hessian, offset=offset, whitening=None)
            problem = replace(whole, loss=loss, blocks=blocks)
            points = run_kernel(problem, lambdas, KERNEL_STOPPING, self._start).points.dense(size)
            yield from map(self._step_to, points)
            return
        for lambda_ in lambdas.tolist():
            ridge = lambda_ * table[RIDGE].repeat(widths)
            move = self._ridge_solved(ridge, self._score - ridge * self._start)
            yield self._step_to(self._start + move)

    def _ridge_solved(self, ridge: Floats, vector: Floats) -> Floats:
        """Return the inverse of the Hessian with a ridge on its diagonal, times a vector."""
        penalised = self.hessian.copy(order="F")
        np.fill_diagonal(penalised, self.hessian.diagonal() + ridge)
        if factor := Cholesky.of(penalised):  # Unlike scipy's routine, this lets other folds' threads run.
            return factor.solve(vector)[0]
        return solve(information_factor(self.hessian + np.diag(ridge)), vector)

    def model_at(self, point: Floats) -> Coefficients:
        """Return the model that has these values for all the kernel's coefficients."""
        return self._step_to(point[self._places]).model

    def _step_to(self, point: Floats) -> Proposal:
        """Return the model at a point, with the curves and the groups' effects as they stand."""
        design = self._design
        model = self._here.coefficients
        move = point - self._start
        squares = max(float(move @ self.hessian @ move) + self._own_squares, 0)
        length = (squares / (design.weight * self._row_variance)) ** 0.5
        slopes = point
        if self._change is not None:
            slopes = self._change @ point
            move = self._change @ move
        intercepts = np.zeros(0)
        if design.intercepts:
            intercepts = model.intercepts.ravel() + self._intercepts[0] - move @ self._intercepts[1:]
        is_curved = design.layout.curve_of[model.columns] >= 0
        columns = np.append(self._columns[slopes != 0], model.columns[is_curved])
        slopes = np.append(slopes[slopes != 0], model.slopes.ravel()[is_curved])
        moved = design.model.coefficients(intercepts[None], columns, slopes[None])
        return Proposal(replace(moved, groups=model.groups), length)
