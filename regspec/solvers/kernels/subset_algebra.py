"""The dense algebra of the best-subset searches, on the corners of larger C-ordered arrays.

A matrix of cross-products has the response at position 0.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import LEFT, PLAIN, UPPER, dsyrk, dtrsm, dtrsv
from regspec.solvers.kernels.lean import bookkeeping, kernel

# Whatever comes from an inverse is shrunk by this much, which covers its rounding down to the least pivot.
SAFE = 1 - 1e-3
# A pivot below this share of its column's sum of squares may be the rounding error of large multiples.
SUSPECT = 1e-6
# A column's own rounding error is within this share of its least pivot.
ROUNDING_SHARE = 1e-3
# The 16th power of a matrix gives its largest eigenvalue to within a few per cent.
SQUARINGS = 4


@bookkeeping
def _rounding(factor: Floats, row: int, chosen: Ints, least: Floats, multiples: Floats) -> float:
    """The pivot that rounding alone may leave in a row, given how much of each earlier column it has lost."""
    for j in range(row):
        multiples[j] = factor[row, j]
    dtrsv(UPPER, PLAIN, PLAIN, row, factor, factor.shape[1], multiples, 1)
    total = 0.0
    for j in range(row):
        total += multiples[j] * multiples[j] * least[chosen[j]]
    return ROUNDING_SHARE * total


@kernel
def factorise(cross: Floats, chosen: Ints, least: Floats, factor: Floats) -> tuple[int, float]:
    """The rank of the chosen columns, and the fall in the response's sum of squares that they bring.

    `factor` gets their Cholesky factor L, then a row of L⁻¹ times their products with the response, then a
    row of reciprocal pivots. A column whose pivot is at most `least` is aliased, and its reciprocal is 0.
    """
    count = len(chosen)
    rank, fall = 0, 0.0
    for i in range(count + 1):
        column = chosen[i] if i < count else 0
        fall, limit = 0.0, least[column]
        for j in range(i):
            value = cross[column, chosen[j]]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            value = factor[i, j] = value * factor[count + 1, j]
            fall += value * value
        pivot = cross[column, column] - fall
        if i < count and limit < pivot < SUSPECT * cross[column, column]:
            limit = _rounding(factor, i, chosen, least, factor[count])
        if pivot > limit:
            factor[i, i] = np.sqrt(pivot)
            factor[count + 1, i] = 1 / factor[i, i]
            rank += i < count
        else:
            factor[i, i], factor[count + 1, i] = least[column], 0.0
    return rank, fall


@bookkeeping
def back_substitute(factor: Floats, count: int, beta: Floats) -> None:
    """The coefficients, from a `factorise` of `count` columns. An aliased column's is 0."""
    for i in range(count):
        beta[i] = factor[count, i]
    dtrsv(UPPER, PLAIN, PLAIN, count, factor, factor.shape[1], beta, 1)


@bookkeeping
def _square(matrix: Floats, count: int, product: Floats, first: int) -> None:
    """M′M, written from position `first` on."""
    step, corner = product.shape[1], product[first, first:]
    dsyrk(UPPER, PLAIN, count, count, 1.0, matrix, matrix.shape[1], 0.0, corner, step)
    for i in range(first, first + count):
        for j in range(first, i):
            product[j, i] = product[i, j]


@bookkeeping
def invert(factor: Floats, count: int, inverse: Floats, spare: Floats) -> None:
    """(LL′)⁻¹, from position 1 on. Columns that take part in an aliasing get huge entries."""
    for i in range(count):
        for j in range(count):
            spare[i, j] = 0.0
        spare[i, i] = 1.0
    dtrsm(LEFT, UPPER, PLAIN, PLAIN, count, count, 1.0, factor, factor.shape[1], spare, spare.shape[1])
    _square(spare, count, inverse, 1)


@bookkeeping
def split_diagonal(matrix: Floats, count: int, diagonal: Floats, power: Floats, spare: Floats) -> None:
    """A large diagonal D for which D⁻¹ − H is positive semidefinite. Both run from position 1 to `count`.

    Let C be H scaled to a unit diagonal. A power of C lies below the diagonal matrix of its absolute row
    sums, and taking roots keeps that order (Löwner, 1934).
    """
    for i in range(1, count + 1):
        diagonal[i] = 1 / np.sqrt(matrix[i, i])
    for i in range(count):
        for j in range(count):
            power[i, j] = matrix[i + 1, j + 1] * diagonal[i + 1] * diagonal[j + 1]
    for _ in range(SQUARINGS):
        _square(power, count, spare, 0)
        power, spare = spare, power
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += abs(power[i, j])
        diagonal[i + 1] = SAFE / (matrix[i + 1, i + 1] * total ** (0.5**SQUARINGS))
