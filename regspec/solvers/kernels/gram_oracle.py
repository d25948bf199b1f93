"""The loss b′Gb/2 + b′offset for a Gram matrix G, dense or sparse: its value, gradient and Hessian.

These are the covariance updates of Friedman, Hastie and Tibshirani (2010), which never touch the rows.
"""

from typing import NamedTuple

from regspec.arrays import Floats
from regspec.solvers.kernels.blas import LOWER, dcopy, dsymv
from regspec.solvers.kernels.columns import Columns, combine, unpack
from regspec.solvers.kernels.lean import bookkeeping
from regspec.solvers.kernels.working_set import COLUMN, GRADIENT, MEMBERS, POINT, SPARE, WorkingSet

# The rows of `GramOracle.by_column`. The last two are room to work in.
OFFSET, DIAGONAL, PRODUCT, SLOPES = range(4)
# A smaller matrix stays in the processor's cache, so nothing is gained by reading half of it.
LEAST_HALVED = 200


class GramOracle(NamedTuple):
    x: Columns
    by_column: Floats


@bookkeeping
def evaluate_gram(gram: GramOracle, work: WorkingSet) -> float:
    """The loss at the point, whose gradient is filled in."""
    tally, x, columns = work.tally[0], gram.x, work.indices[COLUMN]
    point, gradient, width = work.vectors[POINT], work.vectors[GRADIENT], gram.by_column.shape[1]
    offset, product, slopes = gram.by_column[OFFSET], gram.by_column[PRODUCT], gram.by_column[SLOPES]
    dcopy(width, offset, 1, product, 1)
    if len(x.rows) or width < LEAST_HALVED or 2 * tally.size < width:
        combine(x, columns[: tally.count], point, product)
    else:
        for j in range(tally.count):
            slopes[columns[j]] = point[j]
        dsymv(LOWER, width, 1.0, x.values, width, slopes, 1, 1.0, product, 1)
    value = 0.0
    for j in range(tally.count):
        gradient[j] = product[columns[j]]
        value += 0.5 * point[j] * (gradient[j] + offset[columns[j]])
    return value


@bookkeeping
def gram_hessian(gram: GramOracle, work: WorkingSet, old: int, size: int) -> None:
    """Write the members' Hessian in the upper triangle, from column `old` on, or its diagonal in SPARE."""
    members, columns, column = work.indices[MEMBERS], work.indices[COLUMN], gram.by_column[PRODUCT]
    for at in range(old, size):
        if not work.tally[0].factored:
            work.vectors[SPARE, at] = gram.by_column[DIAGONAL, columns[members[at]]]
            continue
        unpack(gram.x, columns[members[at]], column)
        for row in range(old):
            work.upper[row, at] = column[columns[members[row]]]
        for later in range(at, size):
            work.upper[at, later] = column[columns[members[later]]]
