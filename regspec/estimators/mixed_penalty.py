"""This puts penalty= on the fixed terms of a model with random effects or curves.

Two steps alternate. With the variances held, the marginal loss is replaced by its quadratic expansion, which
is exact for a gaussian response, and the path kernel minimises that plus the penalty. With the coefficients
held, the variances are estimated again. Where neither step moves, the coefficients are optimal for the
variances that are reported.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.estimators.penalised import PenalisedFits
from regspec.problem.blocks import mean_effects
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import Penalty
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import require_memory
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood
from regspec.solvers.blocks.signs import within_signs
from regspec.solvers.descent import grid
from regspec.solvers.descent.driver import Stopping, run_kernel
from regspec.solvers.descent.kernel_loss import KernelLoss
from regspec.solvers.descent.problem import PathProblem, path_problem
from regspec.solvers.descent.whitening import whitened_rows
from regspec.solvers.kernels.path.working_set import LASSO, RIDGE, Blocks
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Solution

# A step's length is the root mean square of its change to η, in standard deviations of a row. The chosen
# model is solved until steps are shorter than the first of these, and other candidates until the second.
CHOSEN_STEP = 1e-10
PATH_STEP = 1e-3
# A training set, whose models are only scored, keeps one expansion for as long as they stay this close to it.
ROUGH_STEP = 0.1
# No step is longer than this in η itself, unless the loss is quadratic.
LONGEST_STEP = 1.0
MOST_STEPS = 500
KERNEL_STOPPING = Stopping(1e-10, 1e-6)
# Up to this many columns are all in the expansion. Of more, a column needs a gradient of this share of λ.
FEW_COLUMNS = 100
ENTRY_SHARE = 0.7
# One expansion is solved at up to this many values of λ at once, or at this many if it lacks some columns.
RUN = 25
SCREENED_RUN = 4
# Ridge's grid runs from this many degrees of freedom to within about this share of all of them.
FEWEST_DF = 0.01
LOST_SHARE = 1e-4


class Proposal(NamedTuple):
    """This is the minimum of an expansion at one λ."""

    point: Floats  # all the coefficients, as the path kernel holds them
    model: Coefficients
    length: float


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
        curvatures = expansion.hessian.diagonal()[weights > 0] / weights[weights > 0]
        curvatures = curvatures[curvatures > 1e-10 * curvatures.max()]
        return np.geomspace(
            curvatures.sum() / FEWEST_DF, LOST_SHARE * curvatures.min(), grid.AUTOMATIC_POINTS
        )

    def largest_lambda(self) -> float:
        """Return the least λ that leaves only the kept terms, with room for the variances' last digits."""
        return grid.lambda_max(self.problem, self._gradient(self._empty)) * (1 + 1e-6)

    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        here = start if isinstance(start, BlockSolution) else self._empty
        return self._settled(np.array([lambda_]), here, CHOSEN_STEP)[0]

    def polished(self, lambda_: float, solution: Solution) -> Solution:
        return self.fit(lambda_, solution)

    def path(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        """Yield the fits at falling λ. They end early once the columns could fit what the groups leave."""
        design = self.likelihood.design
        tolerance = ROUGH_STEP / 4 if roughly else PATH_STEP
        run = 2
        if roughly:
            run = RUN if design.p <= FEW_COLUMNS else SCREENED_RUN
        here = self._empty
        between: list[Proposal] = []
        at = 0
        while at < len(lambdas):
            last = here
            first = between[-1] if between and between[-1].length <= LONGEST_STEP else None
            here, later = self._settled(lambdas[at : at + run], here, tolerance, first)
            yield from self._interpolated(between, last, here)
            yield here
            if self.penalty.alpha and design.wide and len(here.coefficients.columns) >= self._most_columns:
                return
            # The steps that stay close are taken as they are, and the last of them starts the next expansion.
            close = int(np.argmax([*(step.length > ROUGH_STEP for step in later), True]))
            between = later[: max(close, 1)]
            at += max(len(between), 1)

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
        return float(np.linalg.lstsq(hessian + np.diag(ridge), hessian)[0].trace() + curves)

    def _interpolated(
        self, between: list[Proposal], last: BlockSolution, here: BlockSolution
    ) -> Iterator[Solution]:
        """Yield the steps that lie between two solutions, with effects that lie as far between theirs."""
        ends = [*(last.coefficients.groups or ()), *(here.coefficients.groups or ())]
        for step in between[:-1]:
            share = min(step.length / between[-1].length, 1.0) if between[-1].length else 0.0
            groups = (mean_effects(ends, np.array([1 - share, share])),) if ends else None
            model = self._with_curves(step.model, last.coefficients, here.coefficients, share)
            yield Solution(
                replace(model, groups=groups), last.deviance + share * (here.deviance - last.deviance)
            )

    def _with_curves(
        self, model: Coefficients, last: Coefficients, here: Coefficients, share: float
    ) -> Coefficients:
        if not len(self._curve_columns):
            return model
        width = self.likelihood.design.p
        curves = ((1 - share) * last.dense(width) + share * here.dense(width))[..., self._curve_columns]
        slopes = np.concatenate([model.slopes, curves], axis=-1)
        return Coefficients(model.intercepts, np.append(model.columns, self._curve_columns), slopes)

    def _settled(
        self, lambdas: Floats, here: BlockSolution, tolerance: float, first: Proposal | None = None
    ) -> tuple[BlockSolution, list[Proposal]]:
        """Return the fit at the first λ, and the steps from it to the others. It begins by `first`."""
        if first is not None and first.length:
            here = self.likelihood.at_coefficients(first.model, here)
        last_length = np.inf
        for _ in range(MOST_STEPS):
            expansion = _Expansion(self, here, self._wanted(here, lambdas[-1]))
            step, *later = expansion.steps(lambdas)
            has_same_columns = np.array_equal(step.point != 0, expansion.point != 0)
            # A step that no longer shrinks is the error to which the variances are solved.
            has_stalled = last_length <= step.length <= PATH_STEP**2
            if (step.length <= tolerance and has_same_columns) or has_stalled:
                return here, later
            if step.length > LONGEST_STEP and not self.likelihood.design.family.quadratic:
                step = expansion.shortened(step, LONGEST_STEP / step.length)
            last_length = step.length
            here = self.likelihood.at_coefficients(step.model, here)
        if last_length <= ROUGH_STEP / 4:
            return here, later
        raise ConvergenceError(
            f"The fit and its variances did not converge at lambda = {lambdas[0]:.6g}. Try a larger one."
        )

    def _wanted(self, here: BlockSolution, lambda_: float) -> Bools:
        """Return the kernel's blocks that are in the model, or may enter it by this λ."""
        problem = self.problem
        table = problem.blocks.table
        if self.likelihood.design.p <= FEW_COLUMNS:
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


class _Expansion:
    """This expands the loss to second order in some of the kernel's blocks, with the intercepts profiled."""

    def __init__(self, fits: PenalisedBlocks, here: BlockSolution, wanted: Bools) -> None:
        self._design = design = fits.likelihood.design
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

        offset = -score - self.hessian @ self.point[self._places]
        starts = np.append(0, np.cumsum(widths[wanted]))
        table = np.ascontiguousarray(whole.blocks.table[:, wanted])
        blocks = Blocks(starts, np.arange(size), np.zeros(size, np.int64), table)
        loss = replace(whole.loss, x=self.hessian, offset=offset, whitening=None)
        self._problem = replace(whole, loss=loss, blocks=blocks)

    def steps(self, lambdas: Floats) -> list[Proposal]:
        """Return the minimum at each of some falling λ."""
        start = self.point[self._places]
        if not len(start):
            return self._steps_to(np.zeros((len(lambdas), 0)))
        return self._steps_to(
            run_kernel(self._problem, lambdas, KERNEL_STOPPING, start).points.dense(len(start))
        )

    def shortened(self, step: Proposal, share: float) -> Proposal:
        start = self.point[self._places]
        return self._steps_to((start + share * (step.point[self._places] - start))[None])[0]

    def _steps_to(self, points: Floats) -> list[Proposal]:
        design = self._design
        moves = points - self.point[self._places]
        squares = np.maximum(np.vecdot(moves @ self.hessian, moves) + self._own_squares, 0)
        lengths = np.sqrt(squares / (design.weight * self._here.dispersion))
        slopes = points
        if self._change is not None:
            slopes = points @ self._change.T
            moves = moves @ self._change.T
        intercepts = np.zeros((len(points), 0))
        if design.intercepts:
            intercepts = (
                self._here.coefficients.intercepts.ravel()
                + self._intercepts[0]
                - moves @ self._intercepts[1:]
            )
        models = design.model.coefficients(intercepts, self._columns, slopes)
        whole = np.zeros((len(points), len(self.point)))
        whole[:, self._places] = points
        return [Proposal(whole[at], models.take([at]), length) for at, length in enumerate(lengths.tolist())]
