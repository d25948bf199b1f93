"""This fits Poisson regression with absorbed factors, by iteratively reweighted least squares.

Each step demeans the columns at the present weights, and solves for the slopes alone (Correia, Guimarães and
Zylkin, 2020). A level whose counts are all 0 has an effect of −∞, and its rows then have no weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import ConvergenceError
from regspec.families.gaussian import Gaussian
from regspec.families.loss import Derivatives
from regspec.newton import Objective, Point, Step, minimise
from regspec.problem.design import Model
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.absorbed.projection import Projection, stacked
from regspec.solvers.absorbed.within import WithinRows
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.path import Solution

# This effect stands for −∞.
NO_COUNTS = -100.0
# A fit is done when a step promises a fall in deviance of less than this for each count, up to so many.
POISSON_TOLERANCE = 1e-12
MOST_COUNTS = 1e4
# A fit that is only to be scored may end with a step that promises this much, and leaves about its square.
ROUGH_TOLERANCE = 1e-4
# No step changes a slope or an effect by more than this.
LONGEST_POISSON_STEP = 5.0
# A slope that would still move this far when nothing is left to gain is on its way to infinity.
DIVERGING = 0.01

# It fits one step's least-squares problem, perhaps under bounds or a penalty.
SolveStep = Callable[[WithinRows], Solution]


class Maximised(NamedTuple):
    """This is where a fit ended."""

    slopes: Floats
    effects: Floats
    deviance: float
    diverging: Bools  # by slope
    last: "WorkingProblem"


@dataclass(frozen=True, eq=False)
class Counts:
    """This is the Poisson likelihood of some rows, as a function of their levels' effects and
    of any slopes."""

    rows: Rows
    structure: Structure
    held: Bools | None = None  # the levels whose effects are given

    @cached_property
    def totals(self) -> Floats:
        """These are the levels' weighted counts."""
        return self.structure.transposed(self.rows.weights * self.rows.y)

    @cached_property
    def free(self) -> Bools:
        """These are the levels whose effects are estimated, and are finite."""
        counted = self.totals > 0
        return counted if self.held is None else counted & ~self.held

    @cached_property
    def empty(self) -> Bools:
        """These are the levels whose effects are −∞."""
        return self.totals == 0 if self.held is None else (self.totals == 0) & ~self.held

    @cached_property
    def informative(self) -> Bools:
        """These are the rows that are in no empty level."""
        return self.structure.times(self.empty.astype(float)) == 0

    def effects(self, eta: Floats, start: Floats) -> Floats:
        """Return the best effects, given the rest of η. `start` has those that are held."""
        if sum(self.free[span].any() for span in self.structure.spans) <= 1:
            return self._matched(eta, start)
        return self.maximised(eta, np.zeros((0, len(eta))), np.zeros(0), start).effects

    def maximised(
        self,
        offset: Floats,
        x: Floats,
        slopes: Floats,
        effects: Floats,
        model: Model | None = None,
        solve: SolveStep | None = None,
        roughly: bool = False,
    ) -> Maximised:
        """Fit the effects and the slopes of x, which is columns by rows, from a start for each.

        If there are slopes, `model` describes their columns and `solve` finds them at each step.
        """
        total = float(self.rows.weights @ self.rows.y)
        tolerance = ROUGH_TOLERANCE * total if roughly else POISSON_TOLERANCE * min(total, MOST_COUNTS)
        objective = _Deviance(self, offset, x, model, solve, tolerance=tolerance)
        found = minimise(objective, np.append(slopes, self._matched(offset + slopes @ x, effects)))
        if not found.converged:
            raise ConvergenceError(
                "The Poisson fit did not converge. Look for extreme values in the predictors, the offset or "
                "the weights, or use penalty=ridge."
            )
        count = len(slopes)
        diverging = np.abs(found.last_change[:count]) > DIVERGING
        deviance = max(found.point.value, 0.0)
        return Maximised(
            found.theta[:count], found.theta[count:], deviance, diverging, found.point.information
        )

    def expansion(self, offset: Floats, x: Floats, slopes: Floats, model: Model) -> "WorkingProblem":
        """Return the least-squares problem of a step from these slopes, with the effects that suit them."""
        effects = self.effects(offset + slopes @ x, np.zeros(self.structure.size))
        found: WorkingProblem = (
            _Deviance(self, offset, x, model, None).at(np.append(slopes, effects)).information
        )
        return found

    def _matched(self, eta: Floats, start: Floats) -> Floats:
        """Return the effects after each factor in turn has been made to match its levels' counts."""
        effects = np.where(self.empty, NO_COUNTS, np.where(self.free & (start == NO_COUNTS), 0, start))
        for block, span in zip(self.structure.blocks, self.structure.spans, strict=True):
            whole = eta + self.structure.times(effects)
            highest = whole.max()  # taken out so that nothing overflows
            expected = block.sums(self.rows.weights * np.exp(whole - highest))
            free = self.free[span] & (expected > 0)
            effects[span][free] += np.log(self.totals[span][free] / expected[free]) - highest
        return effects


@dataclass(frozen=True, eq=False)
class WorkingProblem:
    """This weighted least-squares problem stands for the likelihood near one point."""

    objective: "_Deviance"
    slopes: Floats
    at: Derivatives

    @cached_property
    def projection(self) -> Projection:
        counts = self.objective.counts
        return Projection(counts.structure, np.where(counts.informative, self.at.curvature, 0), counts.held)

    @cached_property
    def demeaned(self) -> tuple[Floats, Floats]:
        """These are the residuals and the effects of the columns and, last, of the working response."""
        x = self.objective.x
        weights = self.projection.weights
        residuals = np.divide(self.at.residual, weights, out=np.zeros_like(weights), where=weights > 0)
        within = stacked(x, residuals + self.slopes @ x)
        return within, self.projection.demean(within, len(x))

    @cached_property
    def design(self) -> WithinRows:
        rows = self.objective.counts.rows
        assert self.objective.model is not None
        within = self.demeaned[0]
        return WithinRows.of(
            rows,
            self.projection,
            within[:-1],
            model=replace(self.objective.model, family=Gaussian(), response=None),
            y=within[-1],
            offset=np.zeros_like(rows.y),
            relative=self.projection.weights / (rows.counts * rows.trials),
            weight_unit=1.0,
        )

    @cached_property
    def solution(self) -> Solution:
        assert self.objective.solve is not None
        return self.objective.solve(self.design)

    @cached_property
    def step(self) -> Step:
        within, effects = self.demeaned
        if not len(self.slopes):
            return Step(effects[0])
        slopes = self.solution.coefficients.dense(len(self.slopes))[0]
        change = slopes - self.slopes
        # The score that is left at the solution is the slope of any penalty there, which bounds its rise.
        score = within[:-1] @ (self.projection.weights * (within[-1] - slopes @ within[:-1]))
        return Step(np.append(change, effects[-1] - slopes @ effects[:-1]), 2 * float(score @ change))


@dataclass(frozen=True, eq=False)
class _Deviance(Objective):
    """Its parameters are the slopes and then the effects."""

    counts: Counts
    offset: Floats
    x: Floats
    model: Model | None
    solve: SolveStep | None

    def at(self, theta: Floats) -> Point:
        checkpoint()
        structure = self.counts.structure
        slopes = theta[: len(self.x)]
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
            eta = self.offset + slopes @ self.x + structure.times(theta[len(self.x) :])
            at = self.counts.rows.loss.derivatives(eta)
            score = np.append(self.x @ at.residual, structure.transposed(at.residual))
        return Point(theta, at.deviance, score, WorkingProblem(self, slopes, at))

    def step(self, here: Point, damping: float) -> Step:
        change, penalty_rise = here.information.step
        return Step(change / (1 + damping), penalty_rise / (1 + damping))

    def share_to_take(self, here: Point, change: Floats) -> float:
        return LONGEST_POISSON_STEP / max(float(np.abs(change).max()), LONGEST_POISSON_STEP)
