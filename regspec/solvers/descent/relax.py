"""The relaxed lasso refits each model of a path with no penalty (Meinshausen, 2007, with φ = 0).

These fits only serve to choose a λ. The model that is chosen is then fitted as any unpenalised one is.
"""

from dataclasses import replace

import numpy as np

from regspec.problem.penalty import Penalty
from regspec.solvers.descent.driver import HUGE_LAMBDA, Stopping, run_kernel
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.problem import points_of, summing_to_zero
from regspec.solvers.descent.segment import Segment

# With no penalty, a tolerance is a share of the largest that a gradient could be.
REFIT_STOPPING = Stopping(1e-10, 1e-7)
# A fit with a larger coefficient may be close to separation, and is then a poor start for the next.
LARGEST_START = 10.0


def relaxed(solver: PathSolver, segment: Segment) -> Segment:
    """Return the segment with each model's columns refitted. Its `points` stay the penalised ones.

    Each distinct set of columns is fitted once, by the path kernel, starting from the fit before.
    """
    if solver.penalty.grouped:
        solver = replace(solver, penalty=Penalty("mean", 1.0, True))  # to have a block for each coefficient
    problem = solver.problem.without_penalty()

    # The last place stands for the intercepts' column.
    uses_column = np.zeros((len(segment), solver.design.p + 1), bool)
    uses_column[:, segment.coefficients.columns] = segment.coefficients.used
    uses_coefficient = uses_column[:, problem.blocks.columns] | solver.problem.is_unpenalised
    ever_used = np.flatnonzero(uses_coefficient.any(axis=0))

    values = np.zeros((len(segment), len(ever_used)))
    losses = np.empty(len(segment))
    first_with: dict[bytes, int] = {}
    start = problem.null_point()
    for index, used in enumerate(uses_coefficient[:, ever_used]):
        earlier = first_with.setdefault(used.tobytes(), index)
        if earlier < index:
            values[index] = values[earlier]
            losses[index] = losses[earlier]
            continue
        fit = run_kernel(problem, np.array([HUGE_LAMBDA]), REFIT_STOPPING, start, only=ever_used[used])
        values[index, used] = fit.points.slopes[0]
        losses[index] = fit.losses[0]
        if np.abs(fit.points.slopes).max(initial=0) < LARGEST_START:
            start = fit.points.dense(problem.size)[0]
        else:
            start = problem.null_point()
    models = summing_to_zero(problem.model, problem.coefficients(points_of(ever_used, values)))
    return Segment(segment.lambdas, models, problem.deviances(losses), segment.points)
