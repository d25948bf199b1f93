"""A Cholesky factor U, of a matrix U′U that gains and loses columns (Golub and Van Loan, §6.5).

U is the upper triangle in the top left corner of a larger C-ordered array, `upper`, so that it can grow in
place. LAPACK reads such an array as its transpose, which is why the calls here say LOWER.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, subroutine
from regspec.solvers.kernels.blas import LOWER, PLAIN, TRANSPOSED, dcopy, ddot, dpotrf, dsyrk, dtrsv

# A diagonal element is lowered by at most this share of what would make the matrix singular.
MOST_LOWERED = 0.9
# The factor is read this many rows at a time, which `_subtract_strip` names one by one.
STRIP_ROWS = 8


@bookkeeping
def extend(upper: Floats, old: int, size: int, info: Ints) -> bool:
    """Extend a factor of `old` columns to `size`, and return whether the matrix is positive definite.

    The columns old:size of `upper` must hold the matrix's upper triangle. `info` is room for LAPACK's status.
    """
    # The new columns' first `old` rows are the border. It is solved as rows, in the unused lower triangle.
    for row in range(old):
        for column in range(old, size):
            upper[column, row] = upper[row, column]
    for top in range(0, old, STRIP_ROWS):
        stop = min(top + STRIP_ROWS, old)
        for column in range(old, size):
            border = upper[column, :old]
            for row in range(top, stop):
                border[row] /= upper[row, row]
                upper[row, column] = border[row]
                for later in range(row + 1, stop):
                    border[later] -= border[row] * upper[row, later]
            if stop < old:
                _subtract_strip(upper, top, border)

    # The corner is the factor of the Schur complement.
    stride = upper.shape[1]
    corner = upper[old, old:]
    dsyrk(LOWER, TRANSPOSED, size - old, old, -1.0, upper[old], stride, 1.0, corner, stride)
    dpotrf(LOWER, size - old, corner, stride, info)
    return info[0] == 0


@subroutine
def _subtract_strip(upper: Floats, top: int, vector: Floats) -> None:
    """Take from the vector's elements beyond a strip each of the strip's rows, times its own element.

    BLAS would first copy the strip, which takes several times as long as this does for a few vectors.
    """
    end = top + STRIP_ROWS
    a, b, c, d = upper[top, end:], upper[top + 1, end:], upper[top + 2, end:], upper[top + 3, end:]
    e, f, g, h = upper[top + 4, end:], upper[top + 5, end:], upper[top + 6, end:], upper[top + 7, end:]
    times_a, times_b, times_c, times_d = vector[top], vector[top + 1], vector[top + 2], vector[top + 3]
    times_e, times_f, times_g, times_h = vector[top + 4], vector[top + 5], vector[top + 6], vector[top + 7]
    rest = vector[end:]
    for i in range(len(rest)):
        first_four = times_a * a[i] + times_b * b[i] + times_c * c[i] + times_d * d[i]
        rest[i] -= first_four + times_e * e[i] + times_f * f[i] + times_g * g[i] + times_h * h[i]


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
