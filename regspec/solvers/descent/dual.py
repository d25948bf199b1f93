"""This prepares the elastic net's dual steps, which are solved over the rows and not the coefficients.

They suit a wide design whose active columns far outnumber its rows and are strongly correlated. The step
itself is in `solvers/kernels/path/dual_step.py`, and the kernel decides when to ask for it, by its price.
"""

from collections.abc import Callable

import numpy as np

from regspec.solvers.descent.problem import PathProblem
from regspec.solvers.kernels.path.constants import MOST_DUAL_UNKNOWNS, PROXIMAL_SHARE
from regspec.solvers.kernels.path.dual_step import BY_SLOT_ROWS, Dual, dual_step
from regspec.solvers.kernels.path.row_loss import RowLoss
from regspec.solvers.kernels.path.working_set import COLUMN_NORM, LASSO, RIDGE, WorkingSet


def dual_price(problem: PathProblem) -> float:
    """Return about how many multiplications dual steps take for one λ, or ∞ if they do not apply.

    They need a loss over rows, blocks of one coefficient, and a ridge on every block that has a lasso.
    """
    table = problem.blocks.table
    unknowns = problem.loss.height * problem.model.family.equations
    if not problem.loss.over_rows or problem.grouped or unknowns > min(problem.size, MOST_DUAL_UNKNOWNS):
        return np.inf
    if not table[RIDGE].any() or ((table[LASSO] > 0) & (table[RIDGE] == 0)).any():
        return np.inf
    # The cubic term is for factorising the systems, and the square one for forming them.
    return unknowns**2 * (unknowns / 4 + 25)


def dual_stepper(problem: PathProblem, rows: RowLoss) -> Callable[[WorkingSet, float], None]:
    """Allocate the memory of dual steps, and return a function that takes one from a working set, at a λ."""
    table = problem.blocks.table
    height = problem.loss.height
    unknowns = height * rows.equations
    unit_ridges = table[RIDGE] / table[COLUMN_NORM] ** 2
    dual = Dual(
        outer_products=np.zeros((rows.equations - rows.first_equation, height, height)),
        least_ridge=PROXIMAL_SHARE * float(unit_ridges[unit_ridges > 0].min()),
        jacobian=np.empty((unknowns, unknowns)),
        pivots=np.empty(unknowns, np.int32),
        by_row=np.empty((3, unknowns)),
        by_slot=np.empty((BY_SLOT_ROWS, problem.size)),
    )
    return lambda work, lambda_: dual_step(dual, rows, work, lambda_)
