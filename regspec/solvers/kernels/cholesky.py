"""A Cholesky factor U′U that gains and loses columns (Golub and Van Loan, Matrix Computations, §6.5).

U is the upper triangle in the corner of a larger C-ordered array, so LAPACK sees it as lower.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, dpotrf, dsyrk, dtrsm, dtrsv
from regspec.solvers.kernels.lean import subroutine


@subroutine
def extend(upper: Floats, old: int, size: int, info: Ints) -> bool:
    """Turn columns old:size, which hold the matrix, into the factor's. False if it is not definite."""
    stride, new = upper.shape[1], size - old
    border, corner = upper[0, old:], upper[old, old:]
    # dtrsm first copies the whole triangle, which costs about as much as two single solves.
    if new > 2:
        dtrsm(RIGHT, LOWER, TRANSPOSED, PLAIN, new, old, 1.0, upper, stride, border, stride)
    else:
        for at in range(new):
            dtrsv(LOWER, PLAIN, PLAIN, old, upper, stride, border[at:], stride)
    dsyrk(LOWER, PLAIN, new, old, -1.0, border, stride, 1.0, corner, stride)
    dpotrf(LOWER, new, corner, stride, info)
    return info[0] == 0


@subroutine
def delete(upper: Floats, size: int, at: int, spare: Floats) -> None:
    """Take out one column, and rotate its row into those below."""
    for column in range(at + 1, size):
        spare[column] = upper[at, column]
    for row in range(at):
        tail = upper[row, at:size]
        for i in range(len(tail) - 1):
            tail[i] = tail[i + 1]
    for row in range(at + 1, size):
        source, target, carried = upper[row, row:size], upper[row - 1, row - 1 :], spare[row:]
        length = np.sqrt(source[0] * source[0] + carried[0] * carried[0])
        cosine, sine = source[0] / length, carried[0] / length
        for i in range(len(source)):
            own, other = source[i], carried[i]
            target[i] = cosine * own + sine * other
            carried[i] = cosine * other - sine * own


@subroutine
def solve(upper: Floats, size: int, vector: Floats) -> None:
    """Replace the vector v by (U′U)⁻¹ v."""
    dtrsv(LOWER, PLAIN, PLAIN, size, upper, upper.shape[1], vector, 1)
    dtrsv(LOWER, TRANSPOSED, PLAIN, size, upper, upper.shape[1], vector, 1)
