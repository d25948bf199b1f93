"""Solutions of one penalty on one set of rows, at any λ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Penalty
from regspec.runtime.caching import cached_property
from regspec.solvers.descent import grid
from regspec.solvers.descent.problem import Points, Problem, points_of, problem_of, symmetric
from regspec.solvers.descent.smooth import smooth_of
from regspec.solvers.descent.solver import ENDLESS, Goal, descent
from regspec.solvers.kernels.working_set import LASSO, RIDGE
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution

# A λ, and the solver's point there as its non-zero entries and their values.
Warm = tuple[float, Ints, Floats]
# The largest λ comes from the empty model's gradient, so that is solved nearly to rounding.
EMPTY_GOAL = Goal(1e-12, 1e-9)


class Empty(NamedTuple):
    """The fit of the unpenalised columns alone."""

    point: Floats
    value: float
    gradient: Floats  # right for the penalised entries


@dataclass(frozen=True, eq=False)
class Stretch:
    """Solutions along a path, by falling λ."""

    lambdas: Floats
    coefficients: Coefficients
    deviances: Floats
    points: Points  # in the solver's own columns, from which it can carry on

    @cached_property
    def sizes(self) -> Ints:
        return self.coefficients.used.sum(axis=1)

    def take(self, models: Ints) -> "Stretch":
        parts = self.lambdas[models], self.coefficients.take(models), self.deviances[models]
        return Stretch(*parts, self.points.take(models))

    def warm(self, index: int) -> Warm:
        return float(self.lambdas[index]), self.points.columns, self.points.slopes[index]

    @staticmethod
    def stacked(parts: "list[Stretch]") -> "Stretch":
        if len(parts) == 1:
            return parts[0]
        return Stretch(
            np.concatenate([part.lambdas for part in parts]),
            Coefficients.stacked([part.coefficients for part in parts]),
            np.concatenate([part.deviances for part in parts]),
            Coefficients.stacked([part.points for part in parts]),
        )

    @staticmethod
    def direct(lambdas: Floats, coefficients: Coefficients, deviances: Floats) -> "Stretch":
        """Solutions that did not come from the path kernel."""
        nothing = points_of(np.empty(0, np.int64), np.empty((len(lambdas), 0)))
        return Stretch(lambdas, coefficients, deviances, nothing)


def unpenalised(design: Design, columns: Ints) -> Solution:
    """The fit of these columns and the kept ones."""
    return fit_columns(design, np.union1d(columns, np.flatnonzero(design.layout.kept_columns)))


@dataclass(eq=False)
class PathSolver:
    """For a design that is in memory, or is least squares."""

    design: Design
    penalty: Penalty
    known_top: float | None = None  # `top`, or a value near it
    source: tuple[Design, Split] | None = None  # where the design is a training set

    @cached_property
    def problem(self) -> Problem:
        whole, held = (self.source[0], self.source[1].held_rows) if self.source else (self.design, None)
        return problem_of(
            self.design, self.penalty, smooth_of(whole, self.design, held, self.penalty.grouped)
        )

    @cached_property
    def is_ridge(self) -> bool:
        """Whether ridge's own solvers apply."""
        if self.penalty.alpha or self.design.layout.signs.any():
            return False
        from regspec.solvers.ridge.path import has_hessian

        return has_hessian(self.design)

    @property
    def wide(self) -> bool:
        """Whether there are fewer rows than columns, leaving aside those that a sparse pilot has dropped."""
        design, pilot = self.design, self.penalty.pilot
        if pilot is None:
            return design.n < design.p
        return bool(
            design.n < np.count_nonzero(pilot[design.layout.term_of] if self.penalty.grouped else pilot)
        )

    @property
    def rung(self) -> float:
        """The longest step in λ, as a ratio. A concave penalty has several minima, and the automatic grid's
        steps keep to the one on its path."""
        return grid.automatic_step(self.wide) if self.penalty.concavity else grid.RUNG

    @cached_property
    def top(self) -> float:
        """The λ from which all penalised coefficients are 0."""
        if not self.penalty.alpha:
            return np.inf
        return (
            grid.largest_lambda(self.problem, self.empty.gradient)
            if self.known_top is None
            else self.known_top
        )

    @cached_property
    def empty(self) -> Empty:
        problem, smooth, blocks = self.problem, self.problem.smooth, self.problem.blocks
        free = np.flatnonzero(blocks.table[LASSO] + blocks.table[RIDGE] == 0)
        points, values, residual = descent(problem, np.array([ENDLESS]), EMPTY_GOAL, problem.cold(), free)
        if residual is not None:
            # The sum comes last, where EVERY_EQUATION finds it.
            sums = [residual.sum(axis=0)] if len(residual) > 1 else []
            gradient = -(np.array([*residual, *sums]) @ smooth.x)
        else:
            gradient = (smooth.offset + smooth.x[:, blocks.columns[points.columns]] @ points.slopes[0])[None]
        # The column of ones may not be in x.
        gradient = np.column_stack([gradient, np.zeros(len(gradient))])[blocks.equations, blocks.columns]
        return Empty(points.dense(problem.count)[0], float(values[0]), gradient)

    @property
    def least_deviance(self) -> float:
        """That of a perfect fit."""
        return (
            0.0 if self.is_ridge or not self.problem.smooth.loss else self.problem.smooth.loss.least_deviance
        )

    def at_end(self, lambda_: float) -> Solution:
        """The fit at a λ of 0 or ∞."""
        columns, pilot = np.arange(self.design.p if lambda_ == 0 else 0), self.penalty.pilot
        if pilot is not None:
            columns = columns[
                pilot[self.design.layout.term_of[columns] if self.penalty.grouped else columns] > 0
            ]
        return unpenalised(self.design, columns)

    def solve(self, lambdas: Floats, goal: Goal, warm: Warm | None = None) -> Stretch:
        """At falling λ, which may start at ∞ and end at 0. Only `goal` can make the result shorter."""
        first, stop = int(lambdas[0] == np.inf), len(lambdas) - int(lambdas[-1] == 0)
        parts = [self._end(np.inf) for _ in lambdas[:first]]
        if stop > first:
            parts.append(self._between(lambdas[first:stop], goal, warm))
        return Stretch.stacked(parts + [self._end(0.0) for _ in lambdas[stop:]])

    def _end(self, lambda_: float) -> Stretch:
        solution = self.at_end(lambda_)
        models = symmetric(self.design.model, solution.coefficients)
        return Stretch.direct(np.array([lambda_]), models, np.array([solution.deviance]))

    def _between(self, lambdas: Floats, goal: Goal, warm: Warm | None) -> Stretch:
        if self.is_ridge:
            from regspec.solvers.ridge.path import ridge_path

            return Stretch.direct(lambdas, *ridge_path(self.design, self.penalty, lambdas, goal.tolerance))
        problem, start = self.problem, self.problem.cold()
        if warm and len(warm[1]):
            start[warm[1]] = warm[2]
        elif self.known_top is None or self.design.layout.kept.any():
            # Kept terms that separate a training set are then at their limit from the first λ on.
            start = self.empty.point
        rungs, wanted = grid.ladder(self.top, warm[0] if warm else np.inf, lambdas, self.rung)
        points, values = self._descend(rungs, goal, start)
        if len(rungs) > len(lambdas):
            wanted = wanted[wanted < len(values)]
            points, values = points.take(wanted), values[wanted]
        return Stretch(
            lambdas[: len(values)], problem.coefficients(points), problem.deviances(values), points
        )

    def _descend(self, lambdas: Floats, goal: Goal, start: Floats) -> tuple[Points, Floats]:
        """The solutions, and their losses."""
        return descent(self.problem, lambdas, goal, start)[:2]

    def penalty_of(self, stretch: Stretch) -> float:
        """α Σ|β| + (1 − α) Σβ² for the first of the solutions, under the form `sum`. Its λ is not 0 or ∞."""
        design, penalty = self.design, self.penalty
        if self.is_ridge:
            total = (stretch.coefficients.dense(design.p)[0] ** 2 @ penalty.weights(design).ridge).sum() / 2
        else:
            table = self.problem.blocks.table
            lengths = self.problem.lengths(stretch.points.dense(self.problem.count)[0])
            total = (table[LASSO] @ lengths + table[RIDGE] @ lengths**2 / 2) / design.weight
        return float(total) / penalty.per_row(design)
