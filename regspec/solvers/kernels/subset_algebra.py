"""The dense algebra of the best-subset searches.

Matrices live in the top left corners of larger C-ordered arrays, so that nothing is allocated. BLAS sees such
a matrix transposed, which is why a lower triangle here is UPPER there. A matrix of cross-products has the
response at position 0, and its columns from position 1 on.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, kernel
from regspec.solvers.kernels.blas import LEFT, PLAIN, UPPER, dsyrk, dtrsm, dtrsv

# A bound that comes from an inverse is multiplied by this. Pivots are at least 1e-12 of their columns' sums
# of squares, so an inverse is good to about 1e-4.
INVERSE_ROUNDING = 1 - 1e-3
# A pivot below this share of its column's sum of squares may be the rounding error of large multiples.
SUSPECT_PIVOT = 1e-6
# A column's own rounding error is within this share of its least pivot.
ROUNDING_SHARE = 1e-3
# Four squarings give a matrix's 16th power. With k columns, the 16th root of that power's largest row sum
# exceeds the largest eigenvalue by a factor of at most k^(1/32), which is 1.15 for 100.
SQUARINGS = 4


@bookkeeping
def _rounding_pivot(factor: Floats, row: int, chosen: Ints, least_pivots: Floats, scratch: Floats) -> float:
    """Return the pivot that rounding alone may leave in a row, from its regression on earlier ones."""
    multiples = scratch
    for j in range(row):
        multiples[j] = factor[row, j]
    dtrsv(UPPER, PLAIN, PLAIN, row, factor, factor.shape[1], multiples, 1)
    total = 0.0
    for j in range(row):
        total += multiples[j] * multiples[j] * least_pivots[chosen[j]]
    return ROUNDING_SHARE * total


@kernel
def factorise(cross: Floats, chosen: Ints, least_pivots: Floats, factor: Floats) -> tuple[int, float]:
    """Return the rank of the chosen columns, and the fall in the response's sum of squares that they bring.

    With k columns, the first k rows of `factor` get their Cholesky factor L. Row k gets L⁻¹ times their
    products with the response, and row k + 1 the reciprocals of L's diagonal. A column whose pivot is at most
    its entry of `least_pivots` is aliased: it takes no part, and its reciprocal is 0.
    """
    count = len(chosen)
    reciprocals = factor[count + 1]
    rank = 0
    explained = 0.0
    for i in range(count + 1):
        # The response comes last, as one more row of the factor.
        column = chosen[i] if i < count else 0
        explained = 0.0
        for j in range(i):
            value = cross[column, chosen[j]]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            value *= reciprocals[j]
            factor[i, j] = value
            explained += value * value
        if i == count:
            break

        pivot = cross[column, column] - explained
        least_pivot = least_pivots[column]
        if least_pivot < pivot < SUSPECT_PIVOT * cross[column, column]:
            least_pivot = _rounding_pivot(factor, i, chosen, least_pivots, factor[count])
        if pivot > least_pivot:
            factor[i, i] = np.sqrt(pivot)
            reciprocals[i] = 1 / factor[i, i]
            rank += 1
        else:
            factor[i, i] = least_pivots[column]  # tiny but not 0, so that L can still be inverted
            reciprocals[i] = 0.0
    return rank, explained


@bookkeeping
def back_substitute(factor: Floats, count: int, beta: Floats) -> None:
    """Write the least-squares coefficients, from a `factorise` of `count` columns. An aliased one's is 0."""
    for i in range(count):
        beta[i] = factor[count, i]
    dtrsv(UPPER, PLAIN, PLAIN, count, factor, factor.shape[1], beta, 1)


@bookkeeping
def _times_transpose(matrix: Floats, count: int, product: Floats, first: int) -> None:
    """Write M′M to `product`, from row and column `first` on."""
    corner = product[first, first:]
    dsyrk(UPPER, PLAIN, count, count, 1.0, matrix, matrix.shape[1], 0.0, corner, product.shape[1])
    for i in range(first, first + count):
        for j in range(first, i):
            product[j, i] = product[i, j]


@bookkeeping
def invert(factor: Floats, count: int, inverse: Floats, scratch: Floats) -> None:
    """Write (LL′)⁻¹ from position 1 on. Columns that take part in an aliasing get huge entries."""
    for i in range(count):
        for j in range(count):
            scratch[i, j] = 0.0
        scratch[i, i] = 1.0
    dtrsm(LEFT, UPPER, PLAIN, PLAIN, count, count, 1.0, factor, factor.shape[1], scratch, scratch.shape[1])
    _times_transpose(scratch, count, inverse, 1)


@bookkeeping
def dominating_diagonal(matrix: Floats, count: int, diagonal: Floats, power: Floats, scratch: Floats) -> None:
    """Write a large diagonal D for which D⁻¹ − H is positive semidefinite, given a positive definite H.

    H and D run from position 1 to `count`. `power` and `scratch` are overwritten.

    Proof. Let C be H scaled to a unit diagonal. Any power of C lies below the diagonal matrix of its absolute
    row sums, since their difference is diagonally dominant. Taking roots keeps that order (Löwner, 1934).
    """
    for i in range(1, count + 1):
        diagonal[i] = 1 / np.sqrt(matrix[i, i])
    for i in range(count):
        for j in range(count):
            power[i, j] = matrix[i + 1, j + 1] * diagonal[i + 1] * diagonal[j + 1]
    for _ in range(SQUARINGS):
        _times_transpose(power, count, scratch, 0)
        power, scratch = scratch, power
    for i in range(count):
        row_sum = 0.0
        for j in range(count):
            row_sum += abs(power[i, j])
        diagonal[i + 1] = INVERSE_ROUNDING / (matrix[i + 1, i + 1] * row_sum ** (0.5**SQUARINGS))
