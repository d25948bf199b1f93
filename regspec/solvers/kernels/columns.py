"""Products with chosen columns of a matrix, dense or sparse, without copying them."""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import inlined
from regspec.solvers.kernels.blas import LOWER, PLAIN, TRANSPOSED, dcopy, dgemm, dsyrk
from regspec.solvers.kernels.lean import kernel, subroutine

# In a list of columns, this stands for the intercept's column of ones.
ONES = -1


class Columns(NamedTuple):
    """Compressed sparse columns. One that has every row is read without `rows`, so dense ones need none."""

    values: Floats
    rows: Ints  # unsigned, which spares the test for a negative index
    starts: Ints


@inlined
def _is_full(starts: Ints, column: int, height: int) -> bool:
    return column != ONES and starts[column + 1] - starts[column] == height


@subroutine
def combine(x: Columns, columns: Ints, factors: Floats, total: Floats) -> None:
    """Add factors[j] times columns[j] to `total`, for every j."""
    values, rows, starts = x
    height = len(total)
    # Full columns wait until there are four, so that `total` is read and written a quarter as often.
    waiting = 0
    a = b = c = values
    fa = fb = fc = 0.0
    for j in range(len(columns)):
        column, factor = columns[j], factors[j]
        if factor == 0:
            continue
        if column == ONES:
            for i in range(height):
                total[i] += factor
            continue
        d = values[starts[column] : starts[column + 1]]
        if len(d) < height:
            where = rows[starts[column] :]
            for i in range(len(d)):
                total[where[i]] += factor * d[i]
        elif waiting < 3:
            a, b, c, fa, fb, fc = d, a, b, factor, fa, fb
            waiting += 1
        else:
            for i in range(height):
                total[i] += fa * a[i] + fb * b[i] + fc * c[i] + factor * d[i]
            waiting = 0
    for _ in range(waiting):
        for i in range(height):
            total[i] += fa * a[i]
        a, b, fa, fb = b, c, fb, fc


@subroutine
def project(x: Columns, columns: Ints, vector: Floats, products: Floats) -> None:
    """Set products[j] to the inner product of columns[j] and `vector`, for every j."""
    values, rows, starts = x
    height = len(vector)
    j = 0
    while j < len(columns):
        full = 0
        while full < 4 and j + full < len(columns) and _is_full(starts, columns[j + full], height):
            full += 1
        first = second = third = fourth = 0.0
        a = values[starts[columns[j]] : starts[columns[j] + 1]]
        if full == 4:
            b = values[starts[columns[j + 1]] :]
            c = values[starts[columns[j + 2]] :]
            d = values[starts[columns[j + 3]] :]
            for i in range(height):
                first += a[i] * vector[i]
                second += b[i] * vector[i]
                third += c[i] * vector[i]
                fourth += d[i] * vector[i]
            products[j + 1], products[j + 2], products[j + 3] = second, third, fourth
        elif full:
            for i in range(height):
                first += a[i] * vector[i]
        elif columns[j] == ONES:
            for i in range(height):
                first += vector[i]
        else:
            where = rows[starts[columns[j]] :]
            for i in range(len(a)):
                first += a[i] * vector[where[i]]
        products[j] = first
        j += 4 if full == 4 else 1


@subroutine
def unpack(x: Columns, column: int, vector: Floats) -> None:
    """Write one column out in full."""
    values, rows, starts = x
    if _is_full(starts, column, len(vector)):
        dcopy(len(vector), values[starts[column] :], 1, vector, 1)
        return
    for i in range(len(vector)):
        vector[i] = column == ONES
    if column != ONES:
        for at in range(starts[column], starts[column + 1]):
            vector[rows[at]] = values[at]


@subroutine
def weighted_square(x: Columns, column: int, weights: Floats) -> float:
    """Σ weights × the column's squares."""
    values, rows, starts = x
    total = 0.0
    if column == ONES:
        for i in range(len(weights)):
            total += weights[i]
        return total
    stored, where = values[starts[column] : starts[column + 1]], rows[starts[column] :]
    for i in range(len(stored)):
        total += stored[i] * stored[i] * (weights[i] if len(stored) == len(weights) else weights[where[i]])
    return total


@subroutine
def cross_products(x: Columns, columns: Ints, old: int, roots: Floats, block: Floats, out: Floats) -> None:
    """Add X′ diag(roots²) X to the upper triangle of `out`, from column `old` on. `x` must be dense.

    `block` is room for as many rows of the columns as are to be multiplied at a time.
    """
    values, _, starts = x
    count, new, stride = len(columns), len(columns) - old, out.shape[1]
    step = len(block) // count
    for top in range(0, len(roots), step):
        root = roots[top : top + step]
        height = len(root)
        for j in range(count):
            copy = block[j * height :]
            if columns[j] == ONES:
                for i in range(height):
                    copy[i] = root[i]
            else:
                original = values[starts[columns[j]] + top :]
                for i in range(height):
                    copy[i] = root[i] * original[i]
        added = block[old * height :]
        dsyrk(LOWER, TRANSPOSED, new, height, 1.0, added, height, 1.0, out[old, old:], stride)
        dgemm(
            TRANSPOSED, PLAIN, new, old, height, 1.0, added, height, block, height, 1.0, out[0, old:], stride
        )


@kernel
def marginals(x: Floats, shares: Floats, means: Floats, variances: Floats) -> None:
    """The weighted mean and variance of each row of `x`. Shares sum to 1, and may be 0."""
    anchor = 0
    for i in range(len(shares)):
        if shares[i] > shares[anchor]:
            anchor = i
    for j in range(len(x)):
        # Measuring from one of its own values leaves a constant column with a variance of exactly 0.
        origin = x[j, anchor]
        first = second = 0.0
        for i in range(len(shares)):
            gap = x[j, i] - origin
            first += shares[i] * gap
            second += shares[i] * gap * gap
        means[j] = origin + first
        variances[j] = np.fmax(second - first * first, 0.0)
