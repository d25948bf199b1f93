"""A concave penalty leaves large coefficients alone, so where those separate the rows they are infinite."""

import numpy as np

from regspec.errors import DataError
from regspec.problem.penalty import Concavity, null_curvature
from regspec.problem.rows import Rows
from regspec.solvers.descent.path_solver import PathSolver, Stretch
from regspec.solvers.descent.problem import points_of
from regspec.solvers.kernels.working_set import CONCAVITY, LASSO
from regspec.solvers.likelihood.unpenalised import existing, fit_columns

# A fit is not separated unless some row has less than this share of the null model's curvature.
CERTAIN = 1e-3


def require_finite(solver: PathSolver, stretch: Stretch) -> None:
    """Raises the error of an unpenalised fit if the first of these solutions stands for an infinite one."""
    if (concavity := solver.penalty.concavity) and solver.problem.unbounded:
        _require_spared_finite(solver, stretch, concavity)
    if np.isnan(stretch.deviances[0]):
        raise DataError("The fit is on the edge of separation. Use a larger lambda, or an alpha below 1.")


def _require_spared_finite(solver: PathSolver, stretch: Stretch, concavity: Concavity) -> None:
    design, problem, model = solver.design, solver.problem, stretch.coefficients.take([0])
    family = design.family if isinstance(design, Rows) else design.families(model)[0]
    least = CERTAIN * null_curvature(design)

    def certain(rows: Rows) -> int:
        curvature = family.loss(rows.observed).derivatives(rows.link(model)[0], True).curvature
        return int(np.count_nonzero(curvature < least * rows.weights))

    if design.total(certain) or np.isnan(stretch.deviances[0]):
        point, (starts, _, _, table) = stretch.points.dense(problem.count)[0], problem.blocks
        ends = stretch.lambdas[0] * table[LASSO] * (1 + concavity.plateau)
        spared = np.repeat(table[CONCAVITY] * problem.lengths(point) >= ends, np.diff(starts))
        columns = (
            problem.coefficients(points_of(np.arange(len(point)), point[None] * spared)).take([0]).columns
        )
        existing(design, fit_columns(design, np.sort(columns)))
