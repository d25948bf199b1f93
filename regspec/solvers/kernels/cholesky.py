"""A Cholesky factor U′U that gains and loses columns (Golub and Van Loan, Matrix Computations, §6.5).

U is the upper triangle in the corner of a larger C-ordered array, so LAPACK sees it as lower.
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

# A downdate takes at most this share of what would make the matrix singular.
MOST_LOWERED = 0.9
# The factor is read this many rows at a time. dtrsm would copy all of it, which costs more than solving.
STRIP = 16


@subroutine
def extend(upper: Floats, old: int, size: int, info: Ints) -> bool:
    """Turn columns old:size, which hold the matrix, into the factor's. False if it is not definite."""
    stride, new = upper.shape[1], size - old
    border, corner = upper[0, old:], upper[old, old:]
    for top in range(0, old, STRIP):
        rows, strip = min(STRIP, old - top), upper[top, old:]
        dtrsm(RIGHT, LOWER, TRANSPOSED, PLAIN, new, rows, 1.0, upper[top, top:], stride, strip, stride)
        right, below = upper[top, top + rows :], upper[top + rows, old:]
        dgemm(
            PLAIN,
            TRANSPOSED,
            new,
            old - top - rows,
            rows,
            -1.0,
            strip,
            stride,
            right,
            stride,
            1.0,
            below,
            stride,
        )
    dsyrk(LOWER, PLAIN, new, old, -1.0, border, stride, 1.0, corner, stride)
    dpotrf(LOWER, new, corner, stride, info)
    return info[0] == 0


@subroutine
def _rotate(upper: Floats, first: int, size: int, vector: Floats, sign: float, moved: float) -> None:
    """Add sign × vv′ to the corner from `first` on, and move that `moved` places up the diagonal.

    Both numbers are floats, since numba would compile once for each literal integer.
    """
    lag = int(moved)
    for row in range(first, size):
        source, target, carried = upper[row, row:size], upper[row - lag, row - lag :], vector[row:]
        length = np.sqrt(source[0] * source[0] + sign * carried[0] * carried[0])
        cosine, sine = source[0] / length, carried[0] / length
        # One loop for both cases would not vectorise, since `source` and `target` might overlap.
        for i in range(len(source) if lag else 0):
            own, other = source[i], carried[i]
            target[i], carried[i] = cosine * own + sine * other, cosine * other - sine * own
        for i in range(0 if lag else len(source)):
            own, other = source[i], carried[i]
            source[i], carried[i] = cosine * own + sign * sine * other, cosine * other - sine * own


@subroutine
def delete(upper: Floats, size: int, at: int, spare: Floats) -> None:
    """Take out one column, and rotate its row into those below."""
    dcopy(size - at, upper[at, at:], 1, spare[at:], 1)
    for row in range(at):
        tail = upper[row, at:size]
        for i in range(len(tail) - 1):
            tail[i] = tail[i + 1]
    _rotate(upper, at + 1, size, spare, 1.0, 1.0)


@bookkeeping
def shift_diagonal(upper: Floats, size: int, at: int, change: float, spare: Floats) -> float:
    """Add to one diagonal element of U′U as much of `change` as leaves it definite. Returns how much."""
    vector, count = spare[at:size], size - at
    if change < 0:
        for i in range(count):
            vector[i] = i == 0
        dtrsv(LOWER, PLAIN, PLAIN, count, upper[at, at:], upper.shape[1], vector, 1)
        change = max(change, -MOST_LOWERED / ddot(count, vector, 1, vector, 1))
    for i in range(count):
        vector[i] = 0.0
    vector[0] = np.sqrt(abs(change))
    _rotate(upper, at, size, spare, 1.0 if change > 0 else -1.0, 0.0)
    return change


@subroutine
def solve(upper: Floats, size: int, vector: Floats) -> None:
    """Replace the vector v by (U′U)⁻¹ v."""
    dtrsv(LOWER, PLAIN, PLAIN, size, upper, upper.shape[1], vector, 1)
    dtrsv(LOWER, TRANSPOSED, PLAIN, size, upper, upper.shape[1], vector, 1)
