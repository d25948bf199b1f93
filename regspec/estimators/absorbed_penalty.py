"""Penalised Poisson regression with absorbed factors is solved by steps of penalised least squares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import ConvergenceError, SpecError
from regspec.estimators.anchored_path import TRAINING_STRIDE, Anchor, Proposal, anchored_path
from regspec.estimators.penalised import PenalisedFits
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import Penalty
from regspec.runtime.caching import cached_property
from regspec.solvers.absorbed.poisson import Maximised
from regspec.solvers.absorbed.rows import AbsorbedCounts
from regspec.solvers.absorbed.within import WithinRows
from regspec.solvers.descent.degrees_of_freedom import elastic_net_df
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.path_solver import PathSolver, unpenalised
from regspec.solvers.descent.segment import Segment, WarmStart
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Solution

# Each step meets the KKT conditions to the first of these shares of λ or, failing that, to the second.
STEP_STOPPING = Stopping(1e-9, 1e-5)
# Ridge's grid starts where λ is this many times the curvature of a standardised column.
STRONGEST_RIDGE = 10.0
# A training set solves one step at up to this many λ at once.
RUN = 25
# A proposal that moves η further than this is no safe start.
LONGEST_START = 1.0


@dataclass(frozen=True, eq=False)
class PenalisedCounts(PenalisedFits):
    rows: AbsorbedCounts
    penalty: Penalty

    def largest_lambda(self) -> float:
        design = self._design_at(self._kept)
        if self.penalty.alpha:
            return PathSolver(design, self.penalty).lambda_max / self._conversion
        weights = self.penalty.weights(design)
        free = weights.usable & (weights.ridge > 0)
        curvatures = design.marginals()[1][:-1][free] / weights.ridge[free]
        return STRONGEST_RIDGE * float(curvatures.max(initial=1e-8)) / self._conversion

    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        return self._solution(self._maximised(lambda_, self._slopes(start or self._kept)))

    def path(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        if roughly and self.penalty.concavity is None:
            return anchored_path(lambdas, self._anchor, TRAINING_STRIDE)
        return self._each_in_turn(lambdas, roughly)

    def _anchor(self, lambdas: Floats, last: Solution | None, proposal: Proposal | None) -> Anchor:
        if proposal is None or proposal.length > LONGEST_START:
            start = (last or self._kept).coefficients
        else:
            start = proposal.model
        found = self._maximised(lambdas[0], start.dense(self.rows.p)[0], self.rows.effects(start)[0], True)
        return Anchor(self._solution(found), self._ahead(found, lambdas[:RUN]))

    def _ahead(self, found: Maximised, lambdas: Floats) -> Iterator[Proposal]:
        """Yield the minima of a fit's last least-squares problem, at each λ after its own."""
        design = found.last.design
        proposed = self._solved(design, lambdas, found.slopes).coefficients.dense(design.p)[1:]
        level_means = found.last.demeaned[1][:-1]
        for slopes in proposed:
            move = slopes - found.slopes
            model = self.rows.one_model(np.arange(design.p), slopes, found.effects - move @ level_means)
            yield Proposal(model, float(design.weights @ np.square(design.x @ move) / design.weight) ** 0.5)

    def _each_in_turn(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        slopes = self._slopes(self._kept)
        effects = None
        for lambda_ in lambdas.tolist():
            # MCP and SCAD are bounded, so separation can end their path.
            may_end = self.penalty.concavity is not None and effects is not None
            try:
                found = self._maximised(lambda_, slopes, effects, roughly)
            except ConvergenceError:
                if may_end:
                    return
                raise
            if may_end and not roughly and found.diverging.any():
                return
            slopes = found.slopes
            effects = found.effects
            yield self._solution(found)

    def size_of_penalty(self, solution: Solution) -> float:
        if self.penalty.grouped:
            raise SpecError("With absorb=, a grouped Poisson penalty takes no bound=. Give lambda= instead.")
        weights = self.penalty.weights(self.rows)
        slopes = self._slopes(solution)
        total = weights.lasso @ np.abs(slopes) + weights.ridge @ slopes**2 / 2
        return float(total) / self.penalty.per_row(self.rows)

    def degrees_of_freedom(self, lambda_: float, solution: Solution) -> float:
        if self.penalty.alpha == 1 or self.penalty.grouped:
            return super().degrees_of_freedom(lambda_, solution)
        lambdas = np.array([lambda_ * self._conversion])
        (df,) = elastic_net_df(self._design_at(solution), self.penalty, lambdas, solution.coefficients)
        return float(df)

    @cached_property
    def _kept(self) -> Solution:
        return existing(self.rows, unpenalised(self.rows, np.arange(0)))

    @cached_property
    def _conversion(self) -> float:
        """Return what λ is multiplied by for a step, whose loss is a mean over the counts and not over the
        rows."""
        mean_count = float(self.rows.weights @ self.rows.y) / self.rows.weight
        # As a sum, the loss is half the deviance for counts, and all of it for least squares.
        return 2.0 if self.penalty.form == "sum" else 1 / mean_count

    def _slopes(self, solution: Solution) -> Floats:
        return solution.coefficients.dense(self.rows.p)[0]

    def _design_at(self, solution: Solution) -> WithinRows:
        return self.rows.step_design(self._slopes(solution))

    def _solution(self, found: Maximised) -> Solution:
        model = self.rows.one_model(np.arange(self.rows.p), found.slopes, found.effects)
        return Solution(model.take([0]), found.deviance)

    def _maximised(
        self, lambda_: float, slopes: Floats, effects: Floats | None = None, roughly: bool = False
    ) -> Maximised:
        rows = self.rows

        def solve(design: WithinRows) -> Solution:
            segment = self._solved(design, np.array([lambda_]), slopes)
            return Solution(segment.coefficients, float(segment.deviances[0]))

        return rows.maximised(rows.x.T, slopes, rows.model, solve, effects, roughly)

    def _solved(self, design: WithinRows, lambdas: Floats, slopes: Floats) -> Segment:
        """Return one step's minima at some falling λ, starting from these slopes."""
        rows = self.rows
        own = lambdas * self._conversion
        if self.penalty.form != "sum":
            # A step's weights add up to the counts only at the solution, so λ follows them.
            own *= float(rows.weights @ rows.y) / design.weight
        solver = PathSolver(design, self.penalty, float(own[0]))
        point = solver.problem.point_of(Coefficients(np.zeros(1), np.arange(rows.p), slopes[None]))
        used = np.flatnonzero(point)
        return solver.solve(own, STEP_STOPPING, WarmStart(float(own[0]), used, point[used]))
