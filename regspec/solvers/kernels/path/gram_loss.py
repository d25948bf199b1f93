"""A quadratic loss for the path kernel: b′Gb/2 + b′c, for a dense or sparse Gram matrix G.

For least squares G is X′X and c is −X′y. These are the covariance updates of Friedman, Hastie and Tibshirani
(2010), which never touch the rows.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.
"""

from typing import NamedTuple

from regspec.arrays import Floats
from regspec.runtime.compiling import bookkeeping
from regspec.solvers.kernels.blas import LOWER, dcopy, dsymv
from regspec.solvers.kernels.columns import Columns, combine, unpack
from regspec.solvers.kernels.path.constants import LEAST_SYMMETRIC_WIDTH
from regspec.solvers.kernels.path.working_set import ACTIVE_LIST, COLUMN, GRADIENT, POINT, SCRATCH, WorkingSet

# The rows of `GramLoss.by_column`.
LINEAR_TERM = 0  # c
DIAGONAL = 1  # of G
PRODUCT = 2  # room for Gb + c, or for a column of G
ALL_SLOPES = 3  # room for b, with its zeros
BY_COLUMN_ROWS = 4


class GramLoss(NamedTuple):
    matrix: Columns  # G
    by_column: Floats


@bookkeeping
def evaluate_gram(gram: GramLoss, work: WorkingSet) -> float:
    """Return the loss at the working set's POINT, and fill in its GRADIENT."""
    state = work.state[0]
    columns = work.indices[COLUMN]
    point = work.vectors[POINT]
    gradient = work.vectors[GRADIENT]
    linear_term = gram.by_column[LINEAR_TERM]
    product = gram.by_column[PRODUCT]
    width = len(product)

    dcopy(width, linear_term, 1, product, 1)
    sparse = len(gram.matrix.rows) > 0
    if sparse or width < LEAST_SYMMETRIC_WIDTH or 2 * state.n_active < width:
        combine(gram.matrix, columns[: state.n_slots], point, product)
    else:
        # Most columns are active, so it is quicker to read one triangle of G than those columns.
        slopes = gram.by_column[ALL_SLOPES]
        for slot in range(state.n_slots):
            slopes[columns[slot]] = point[slot]
        dsymv(LOWER, width, 1.0, gram.matrix.values, width, slopes, 1, 1.0, product, 1)

    loss = 0.0
    for slot in range(state.n_slots):
        gradient[slot] = product[columns[slot]]
        loss += 0.5 * point[slot] * (gradient[slot] + linear_term[columns[slot]])
    return loss


@bookkeeping
def gram_hessian(gram: GramLoss, work: WorkingSet, known: int, size: int) -> None:
    """Copy from G the Hessian's columns known:size, in the order of the active list.

    They go in the upper triangle of the factor's array or, if there is no factor, their diagonal in SCRATCH.
    """
    active = work.indices[ACTIVE_LIST]
    columns = work.indices[COLUMN]
    column = gram.by_column[PRODUCT]
    for at in range(known, size):
        if not work.state[0].has_factor:
            work.vectors[SCRATCH, at] = gram.by_column[DIAGONAL, columns[active[at]]]
            continue
        unpack(gram.matrix, columns[active[at]], column)
        for row in range(known):
            work.factor[row, at] = column[columns[active[row]]]
        # Among the new columns, symmetry lets a row be written instead, which is contiguous.
        for later in range(at, size):
            work.factor[at, later] = column[columns[active[later]]]
