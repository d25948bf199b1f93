"""Steps that are solved over the rows: where they apply, what they cost, and the memory that they need."""

from collections.abc import Callable

import numpy as np

from regspec.solvers.descent.problem import Problem
from regspec.solvers.kernels.dual_step import TRIAL, Dual, dual_step
from regspec.solvers.kernels.row_oracle import RowOracle
from regspec.solvers.kernels.working_set import LASSO, RIDGE, SPREAD, WorkingSet

# An unpenalised coefficient is held near its place by this share of the least ridge.
PROXIMITY = 1e-6
# The largest system, which takes 32 MB.
MOST_UNKNOWNS = 2000


def dual_price(problem: Problem) -> float:
    """In multiplications, for one λ. They need a ridge on every penalised block, and no block of several."""
    table, size = problem.blocks.table, len(problem.smooth.offset) * problem.model.family.equations
    if not problem.smooth.loss or problem.grouped or size > min(problem.count, MOST_UNKNOWNS):
        return np.inf
    if not table[RIDGE].any() or ((table[LASSO] > 0) & (table[RIDGE] == 0)).any():
        return np.inf
    return size**2 * (size / 4 + 25)


def dual_stepper(problem: Problem, rows: RowOracle) -> Callable[[WorkingSet, float], None]:
    """A function that takes one step at a λ."""
    table, height, size = problem.blocks.table, len(rows.x.ones), rows.by_row.shape[1]
    ridges = table[RIDGE] / table[SPREAD] ** 2
    dual = Dual(
        np.zeros((rows.equations - rows.first_equation, height, height)),
        PROXIMITY * float(ridges[ridges > 0].min()),
        np.empty((size, size)),
        np.empty(size, np.int32),
        np.empty((3, size)),
        np.empty((TRIAL + 1, problem.count)),
    )
    return lambda work, lambda_: dual_step(dual, rows, work, lambda_)
