"""This fits ridge regression by its shortcuts, where it has any.

A wide design is first compressed to one with no more columns than rows. Least squares is then solved from its
cross-products, and any other loss by the path kernel. A design that has neither shortcut goes straight to
that kernel, as it would for any other penalty.
"""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty, PenaltyWeights
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.segment import Segment, WarmStart
from regspec.solvers.path import Counterparts
from regspec.solvers.ridge.compression import compressible
from regspec.solvers.ridge.least_squares import least_squares_path, training_solutions
from regspec.solvers.ridge.reduced import Reduced, in_memory, reduced, reduced_counterparts

# Rotating a gradient back from a compression can make its largest element a few times larger.
ROTATION_MARGIN = 4
# Under a larger λ a gradient is judged as under this one: divided by a huge λ, any gradient would pass.
LARGEST_KKT_LAMBDA = 0.1
# Least squares with up to this many columns is over before a second thread could start.
THREADED_RIDGE_COLUMNS = 50


def has_shortcut(design: Design, penalty: Penalty) -> bool:
    """Say whether the penalty is plain ridge, on a design that is tall least squares or is compressible."""
    if penalty.alpha or design.layout.signs.any():
        return False
    return (design.family.quadratic and design.tall) or compressible(design)


@dataclass(eq=False)
class RidgeSolver(PathSolver):
    """This is the `PathSolver` for a design and a penalty that pass `has_shortcut`."""

    @property
    def least_deviance(self) -> float:
        return 0.0 if self.design.family.quadratic else in_memory(self.design).loss.least_deviance

    def penalty_of(self, segment: Segment) -> float:
        slopes = segment.coefficients.dense(self.design.p)[0]
        total = float((slopes**2 @ self.penalty.weights(self.design).ridge).sum()) / 2
        return total / self.penalty.per_row(self.design)

    def _solve_between(self, lambdas: Floats, stopping: Stopping, warm: WarmStart | None) -> Segment:
        problem = reduced(self.design, self.penalty)
        segment = _solve_reduced(problem, lambdas, stopping, warm)
        # A compression's rounding errors grow as λ falls, so the last fit vouches for the rest.
        if problem.compression and not self._last_is_optimal(segment, stopping):
            by_qr = reduced(self.design, self.penalty, precise=True)
            precise = _solve_reduced(by_qr, lambdas, stopping, None)
            # Its points are for other columns than the usual compression's, so they are no start for that.
            return Segment.without_points(precise.lambdas, precise.coefficients, precise.deviances)
        return segment

    def _last_is_optimal(self, segment: Segment, stopping: Stopping) -> bool:
        """Say whether the last fit meets the KKT conditions on the design's own columns, or was given up."""
        if np.isnan(segment.deviances[-1]):
            return True
        rows = in_memory(self.design)
        weights = self.penalty.weights(rows)
        model = segment.coefficients.take([-1])
        lambda_ = segment.lambdas[-1]
        residual = rows.loss.derivatives(rows.link(model)[0]).residual
        by_predictor = residual.reshape(rows.family.predictors, -1, len(rows.y)).sum(axis=1)
        gradient = lambda_ * weights.ridge * model.dense(rows.p)[0] - by_predictor @ rows.x / rows.weight

        tolerance = max(stopping.tolerance, stopping.loose_tolerance)
        unit = weights.kkt_unit * np.minimum(weights.scale, rows.spread[:-1])
        allowed = tolerance * min(lambda_, LARGEST_KKT_LAMBDA) * unit
        return bool((np.abs(gradient) <= allowed)[:, weights.usable].all())


def ridge_counterparts(
    design: Design, penalty: Penalty, lambdas: Floats, stopping: Stopping, split_count: int
) -> Counterparts:
    """Say how a training set fits ridge at each of some positive, finite λ. The design has a shortcut."""

    def fit(problem: Reduced) -> Coefficients:
        if problem.is_least_squares:
            return problem.system.coefficients(training_solutions(problem.system, lambdas))
        # Compressed columns can be so large that a looser tolerance would show in the held-out predictions.
        return _kernel_solver(problem).solve(lambdas, Stopping(stopping.tolerance)).coefficients

    threaded = design.p > THREADED_RIDGE_COLUMNS or not design.family.quadratic
    return reduced_counterparts(design, penalty, fit, split_count, threaded)


def _solve_reduced(problem: Reduced, lambdas: Floats, stopping: Stopping, warm: WarmStart | None) -> Segment:
    """Return the reduced problem's solutions, with coefficients for the design's own columns."""
    if problem.is_least_squares:
        models, deviances = least_squares_path(problem.design, problem.system, lambdas)
        segment = Segment.without_points(lambdas, models, deviances)
    else:
        closer = replace(
            stopping,
            tolerance=stopping.tolerance / ROTATION_MARGIN,
            loose_tolerance=stopping.loose_tolerance / ROTATION_MARGIN,
        )
        segment = _kernel_solver(problem).solve(lambdas, closer, warm)
    return replace(segment, coefficients=problem.expanded(segment.coefficients))


def _kernel_solver(problem: Reduced) -> PathSolver:
    """Return the path kernel's solver for a reduced problem, under that problem's own ridge weights."""
    return PathSolver(problem.design, _GivenWeights("mean", 0.0, False, given=problem.weights))


@dataclass(frozen=True, eq=False, kw_only=True)
class _GivenWeights(Penalty):
    """This ridge penalty has given weights, since compressed columns must not be standardised again."""

    given: PenaltyWeights

    def weights(
        self, design: Design, spread: Floats | None = None, term_of: Ints | None = None
    ) -> PenaltyWeights:
        if spread is None:
            return self.given
        return replace(self.given, usable=self.given.usable & (spread[:-1] > 0))
