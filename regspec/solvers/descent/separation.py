"""This checks that the chosen fit of a penalised path is finite.

MCP and SCAD leave large coefficients unpenalised. If the columns that have such coefficients separate the
rows, the fit is infinite, just as an unpenalised fit of them would be. That unpenalised fit is the judge.
"""

import numpy as np

from regspec.arrays import Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Concavity, null_curvature
from regspec.problem.rows import Rows
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.problem import PathProblem, points_of
from regspec.solvers.descent.segment import Segment
from regspec.solvers.kernels.path.working_set import CONCAVITY, LASSO
from regspec.solvers.likelihood.unpenalised import existing, fit_columns

# A separated fit predicts some row with certainty: with less than this share of the null model's curvature.
CERTAIN = 1e-3


def require_finite(solver: PathSolver, segment: Segment) -> None:
    """Raise a DataError, naming the terms if it can, if a segment's first fit stands for an infinite one."""
    design = solver.design
    concavity = solver.penalty.concavity
    given_up = np.isnan(segment.deviances[0])
    can_diverge = concavity is not None and solver.problem.may_diverge and design.family.can_separate
    if concavity and can_diverge and (given_up or _has_certain_rows(design, segment.coefficients.take([0]))):
        existing(design, fit_columns(design, _unpenalised_columns(solver.problem, segment, concavity)))
    if given_up:
        raise DataError("The fit is on the edge of separation. Use a larger lambda, or an alpha below 1.")


def _has_certain_rows(design: Design, model: Coefficients) -> bool:
    """Say whether a model predicts any row almost with certainty. If not, no refit is needed."""
    family = design.family if isinstance(design, Rows) else design.families(model)[0]
    least = CERTAIN * null_curvature(design)

    def count(rows: Rows) -> int:
        curvature = family.loss(rows.observed).derivatives(rows.link(model)[0], expected=True).curvature
        return int(np.count_nonzero(curvature < least * rows.weights))

    return design.total(count) > 0


def _unpenalised_columns(problem: PathProblem, segment: Segment, concavity: Concavity) -> Ints:
    """Return the columns of the first fit whose coefficients are past the point where the penalty is flat."""
    table = problem.blocks.table
    point = segment.points.dense(problem.size)[0]
    threshold_at_zero = segment.lambdas[0] * table[LASSO]
    is_flat = table[CONCAVITY] * problem.block_norms(point) >= threshold_at_zero * (1 + concavity.plateau)
    flat_part = np.where(np.repeat(is_flat, np.diff(problem.blocks.starts)), point, 0.0)
    model = problem.coefficients(points_of(np.arange(problem.size), flat_part[None]))
    return np.sort(model.take([0]).columns)
