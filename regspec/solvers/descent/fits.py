"""Fits of one objective to one set of rows, at any λ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.penalty import Penalty
from regspec.runtime.caching import cached_property
from regspec.solvers.descent import grid
from regspec.solvers.descent.problem import Points, Problem, points_of, problem_of
from regspec.solvers.descent.screening import descent
from regspec.solvers.descent.solver import ENDLESS, Goal, run
from regspec.solvers.kernels.loss import QUADRATIC
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.ridge.path import ridge_path

# A λ, and the solver's point there as its non-zero entries and their values.
Warm = tuple[float, Ints, Floats]
# The largest λ comes from the empty model's gradient, so that is solved nearly to rounding.
EMPTY_GOAL = Goal(1e-12, 1e-9)


class _Empty(NamedTuple):
    """The fit of the unpenalised columns alone."""

    point: Floats
    value: float
    pull: Floats  # on the penalised columns


@dataclass(frozen=True, eq=False)
class Fits:
    """By falling λ."""

    lambdas: Floats
    coefficients: Coefficients
    deviances: Floats
    points: Points  # in the solver's own columns, from which it can carry on

    @cached_property
    def sizes(self) -> Ints:
        return np.count_nonzero(self.coefficients.slopes, axis=1)

    def take(self, models: Ints) -> "Fits":
        parts = self.lambdas[models], self.coefficients.take(models), self.deviances[models]
        return Fits(*parts, self.points.take(models))

    def warm(self, index: int) -> Warm:
        return float(self.lambdas[index]), self.points.columns, self.points.slopes[index]

    @staticmethod
    def stacked(parts: "list[Fits]") -> "Fits":
        if len(parts) == 1:
            return parts[0]
        return Fits(
            np.concatenate([part.lambdas for part in parts]),
            Coefficients.stacked([part.coefficients for part in parts]),
            np.concatenate([part.deviances for part in parts]),
            Coefficients.stacked([part.points for part in parts]),
        )

    @staticmethod
    def direct(lambdas: Floats, coefficients: Coefficients, deviances: Floats) -> "Fits":
        """Fits that did not come from the path kernel."""
        nothing = points_of(np.empty(0, np.int64), np.empty((len(lambdas), 0)))
        return Fits(lambdas, coefficients, deviances, nothing)


@dataclass(eq=False)
class Fitter:
    """For the whole design or, given a split, its training set."""

    whole: Design
    objective: Penalty
    grouped: bool
    split: Split | None = None
    known_top: float | None = None  # `top`, or a value near it

    @cached_property
    def design(self) -> Design:
        return self.split.training() if self.split else self.whole

    @cached_property
    def problem(self) -> Problem:
        held = self.split.held_rows if self.split else None
        return problem_of(self.whole, self.design, held, self.objective, self.grouped)

    @cached_property
    def top(self) -> float:
        """The λ from which all penalised coefficients are 0."""
        if not self.objective.alpha:
            return np.inf
        return (
            grid.largest_lambda(self.problem, self._empty.pull) if self.known_top is None else self.known_top
        )

    @cached_property
    def _empty(self) -> _Empty:
        problem, smooth, point = self.problem, self.problem.smooth, self.problem.cold()
        part, entries = problem.restricted(np.flatnonzero(problem.penalty.lasso == 0))
        trail = run(part, np.array([ENDLESS]), point[entries], EMPTY_GOAL, with_residuals=True)
        point[entries] = trail.points[0]
        if smooth.family == QUADRATIC:
            pull = smooth.y - smooth.x[:, part.columns] @ trail.points[0]
        else:
            pull = trail.residuals[0] @ smooth.x
        # The column of ones is not in x, and its pull is 0 at this fit.
        return _Empty(point, float(trail.values[0]), np.append(pull, 0.0)[problem.columns])

    @property
    def empty_deviance(self) -> float:
        return self.least_deviance + 2 * self._empty.value

    @cached_property
    def least_deviance(self) -> float:
        """What the kernel's loss leaves out: the deviance is this and twice the loss."""
        smooth, family = self.problem.smooth, self.design.family
        if smooth.family == QUADRATIC:
            return float(smooth.y[-1])
        if family is GAUSSIAN:
            return 0.0
        loss_at_zero = np.log(2) if family is BINOMIAL else 1.0
        return float(smooth.weights @ (family.unit_deviance(smooth.y, np.zeros(1)) - 2 * loss_at_zero))

    def unpenalised(self, strength: float) -> Solution:
        """The fit at a λ of 0 or ∞."""
        layout = self.design.layout
        return fit_columns(self.design, np.flatnonzero(layout.kept_columns | (strength == 0)))

    def fits(self, lambdas: Floats, goal: Goal, warm: Warm | None = None) -> Fits:
        """At falling λ, which may start at ∞ and end at 0. Only `goal` can make the result shorter."""
        first, stop = int(lambdas[0] == np.inf), len(lambdas) - int(lambdas[-1] == 0)
        parts = [self._end(np.inf) for _ in lambdas[:first]]
        if stop > first:
            parts.append(self._between(lambdas[first:stop], goal, warm))
        return Fits.stacked(parts + [self._end(0.0) for _ in lambdas[stop:]])

    def _end(self, strength: float) -> Fits:
        solution = self.unpenalised(strength)
        return Fits.direct(np.array([strength]), solution.coefficients, np.array([solution.deviance]))

    def _between(self, lambdas: Floats, goal: Goal, warm: Warm | None) -> Fits:
        if not self.objective.alpha:
            return Fits.direct(lambdas, *ridge_path(self.design, self.objective, lambdas, goal.tolerance))
        problem = self.problem
        start: tuple[float, Floats] | None = None
        if warm:
            start = warm[0], np.zeros(len(problem.columns))
            start[1][warm[1]] = warm[2]
        elif self.known_top is None or self.design.layout.kept.any():
            # Kept terms that separate a training set are then at their limit from the first λ on.
            start = ENDLESS, self._empty.point
        rungs, wanted = grid.ladder(min(warm[0], self.top) if warm else self.top, lambdas)
        points, values = descent(problem, rungs, goal, start)
        if len(rungs) > len(lambdas):
            wanted = wanted[wanted < len(values)]
            points, values = points.take(wanted), values[wanted]
        deviances = np.maximum(self.least_deviance + 2 * values, 0)
        return Fits(lambdas[: len(values)], problem.coefficients(points), deviances, points)

    def penalty_of(self, fits: Fits) -> float:
        """α Σ|β| + (1 − α) Σβ² for the first of the fits, under the form `sum`. Its λ is not 0 or ∞."""
        design, objective = self.design, self.objective
        if objective.alpha:
            point = np.zeros(len(self.problem.columns))
            point[fits.points.columns] = fits.points.slopes[0]
            penalty = self.problem.penalty
            lengths = self.problem.lengths(point)
            total = (penalty.lasso @ lengths + penalty.ridge @ lengths**2 / 2) / design.weight
        else:
            total = objective.weights(design).ridge @ fits.coefficients.dense(design.p)[0] ** 2 / 2
        return float(total) / objective.per_row(design)
