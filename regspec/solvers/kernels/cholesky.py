"""A Cholesky factor U, of a matrix U′U that gains and loses columns (Golub and Van Loan, §6.5).

U is the upper triangle in the top left corner of a larger C-ordered array, `upper`, so that it can grow in
place. LAPACK reads such an array as its transpose, which is why the calls here say LOWER.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import (
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    dcopy,
    ddot,
    dgemm,
    dpotrf,
    dsyrk,
    dtrsm,
    dtrsv,
)
from regspec.solvers.kernels.lean import bookkeeping, subroutine

# A diagonal element is lowered by at most this share of what would make the matrix singular.
MOST_LOWERED = 0.9
# The factor is read this many rows at a time. One call of dtrsm would copy it all, which is slower.
STRIP_ROWS = 16


@subroutine
def extend(upper: Floats, old: int, size: int, info: Ints) -> bool:
    """Extend a factor of `old` columns to `size`, and return whether the matrix is positive definite.

    The columns old:size of `upper` must hold the matrix's upper triangle. `info` is room for LAPACK's status.
    """
    stride = upper.shape[1]
    new = size - old
    # The new columns' first `old` rows, the border, are solved by forward substitution, strip by strip.
    for top in range(0, old, STRIP_ROWS):
        rows = min(STRIP_ROWS, old - top)
        strip = upper[top, old:]
        dtrsm(RIGHT, LOWER, TRANSPOSED, PLAIN, new, rows, 1.0, upper[top, top:], stride, strip, stride)
        rest = old - top - rows
        right = upper[top, top + rows :]
        below = upper[top + rows, old:]
        dgemm(PLAIN, TRANSPOSED, new, rest, rows, -1.0, strip, stride, right, stride, 1.0, below, stride)
    # The corner is the factor of the Schur complement.
    border = upper[0, old:]
    corner = upper[old, old:]
    dsyrk(LOWER, PLAIN, new, old, -1.0, border, stride, 1.0, corner, stride)
    dpotrf(LOWER, new, corner, stride, info)
    return info[0] == 0


@subroutine
def delete(upper: Floats, size: int, at: int, spare: Floats) -> None:
    """Take the row and column `at` out of the matrix. `spare` is room for `size` numbers."""
    dcopy(size - at, upper[at, at:], 1, spare[at:], 1)
    for row in range(at):
        tail = upper[row, at:size]
        for i in range(len(tail) - 1):
            tail[i] = tail[i + 1]
    _rank_one_update(upper, at + 1, size, spare, 1.0, 1.0)


@bookkeeping
def shift_diagonal(upper: Floats, size: int, at: int, change: float, spare: Floats) -> float:
    """Add to a diagonal element of the matrix as much of `change` as leaves it definite, and return that."""
    vector = spare[at:size]
    count = size - at
    if change < 0:
        # The matrix becomes singular at −1 over the same diagonal element of its inverse.
        for i in range(count):
            vector[i] = 0.0
        vector[0] = 1.0
        dtrsv(LOWER, PLAIN, PLAIN, count, upper[at, at:], upper.shape[1], vector, 1)
        change = max(change, -MOST_LOWERED / ddot(count, vector, 1, vector, 1))
    for i in range(count):
        vector[i] = 0.0
    vector[0] = np.sqrt(abs(change))
    _rank_one_update(upper, at, size, spare, 1.0 if change > 0 else -1.0, 0.0)
    return change


@subroutine
def solve(upper: Floats, size: int, vector: Floats) -> None:
    """Replace the vector v by (U′U)⁻¹ v."""
    dtrsv(LOWER, PLAIN, PLAIN, size, upper, upper.shape[1], vector, 1)
    dtrsv(LOWER, TRANSPOSED, PLAIN, size, upper, upper.shape[1], vector, 1)


@subroutine
def _rank_one_update(
    upper: Floats, first: int, size: int, vector: Floats, sign: float, move_up: float
) -> None:
    """Add sign × vv′ to the matrix of the factor's corner first:size, by rotations that overwrite v.

    If `move_up` is 1, which needs a sign of 1, the corner also moves one place up the diagonal. Both numbers
    are floats, since numba would compile the function again for each literal integer.
    """
    for row in range(first, size):
        source = upper[row, row:size]
        carried = vector[row:]
        pivot = np.sqrt(source[0] * source[0] + sign * carried[0] * carried[0])
        cosine = source[0] / pivot
        sine = carried[0] / pivot
        # One loop for both cases would not be vectorised, since its source and target might overlap.
        if move_up:
            target = upper[row - 1, row - 1 :]
            for i in range(len(source)):
                own = source[i]
                other = carried[i]
                target[i] = cosine * own + sine * other
                carried[i] = cosine * other - sine * own
        else:
            for i in range(len(source)):
                own = source[i]
                other = carried[i]
                source[i] = cosine * own + sign * sine * other
                carried[i] = cosine * other - sine * own
