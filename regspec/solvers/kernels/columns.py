"""Compiled products with chosen columns of a dense or sparse matrix, which do not copy those columns.

The functions whose names end in `_single` work on a dense copy in single precision, and read several columns
at a time. Each takes a list of columns and a `count`. The list must go on for PADDING more valid columns,
and arrays with an element for each column must be that much longer too. The extra results mean nothing.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, inlined, kernel, subroutine
from regspec.solvers.kernels.blas import dcopy

# In a list of columns, this stands for an intercept's column of ones.
ONES = -1
# Columns are read up to four at a time, so up to this many are read past the last that is wanted.
PADDING = 3
# Cross-products are summed over this many rows at a time, which stay in the processor's cache.
CACHED_ROWS = 2048


class Columns(NamedTuple):
    """A matrix in compressed sparse column form. A column that has every row is read without `rows`."""

    values: Floats
    rows: Ints  # by value; empty for a dense matrix. Unsigned, which spares numba's test for a negative index
    starts: Ints  # column j has values[starts[j]:starts[j + 1]]
    ones: Floats  # as long as a full column
    single: Floats  # a row in single precision for each dense column, and last for the ones; or empty


@inlined
def stored(x: Columns, column: int) -> Floats:
    """Return a view of the values that are stored for a column."""
    return x.ones if column == ONES else x.values[x.starts[column] : x.starts[column + 1]]


@subroutine
def combine(x: Columns, columns: Ints, factors: Floats, total: Floats) -> None:
    """Add factors[j] times the column columns[j] to `total`, for every j."""
    # A dense design is read four columns at a time. A Gram matrix is not, as most of its factors are 0.
    in_fours = len(columns) // 4 * 4 if len(x.single) else 0
    for j in range(0, in_fours, 4):
        a, b = stored(x, columns[j]), stored(x, columns[j + 1])
        c, d = stored(x, columns[j + 2]), stored(x, columns[j + 3])
        times_a, times_b, times_c, times_d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(len(total)):
            total[i] += times_a * a[i] + times_b * b[i] + times_c * c[i] + times_d * d[i]
    for j in range(in_fours, len(columns)):
        factor = factors[j]
        if factor == 0:
            continue
        values = stored(x, columns[j])
        if len(values) == len(total):
            for i in range(len(values)):
                total[i] += factor * values[i]
        else:
            rows = x.rows[x.starts[columns[j]] :]
            for i in range(len(values)):
                total[rows[i]] += factor * values[i]


@subroutine
def project(x: Columns, columns: Ints, vector: Floats, products: Floats) -> None:
    """Set products[j] to the inner product of `vector` and the column columns[j], for every j."""
    for j in range(len(columns)):
        values = stored(x, columns[j])
        total = 0.0
        if len(values) == len(vector):
            for i in range(len(values)):
                total += values[i] * vector[i]
        else:
            rows = x.rows[x.starts[columns[j]] :]
            for i in range(len(values)):
                total += values[i] * vector[rows[i]]
        products[j] = total


@bookkeeping
def unpack(x: Columns, column: int, vector: Floats) -> None:
    """Write one column in `vector`, with its zeros."""
    values = stored(x, column)
    if len(values) == len(vector):
        dcopy(len(vector), values, 1, vector, 1)
        return
    for i in range(len(vector)):
        vector[i] = 0.0
    for i in range(len(values)):
        vector[x.rows[x.starts[column] + i]] = values[i]


@bookkeeping
def weighted_square(x: Columns, column: int, weights: Floats) -> float:
    """Return the weighted sum of a column's squares."""
    values = stored(x, column)
    rows = x.rows[x.starts[column] :]
    full = len(values) == len(x.ones)
    total = 0.0
    for i in range(len(values)):
        weight = weights[i] if full else weights[rows[i]]
        total += values[i] * values[i] * weight
    return total


@subroutine
def combine_single(x: Floats, columns: Ints, count: int, factors: Floats, total: Floats) -> None:
    """Set `total` to the sum of factors[j] times x[columns[j]], for j < count. The padding is set to 0."""
    factors[count] = factors[count + 1] = factors[count + 2] = 0.0
    for i in range(len(total)):
        total[i] = 0.0
    for j in range(0, count, 4):
        a, b, c, d = x[columns[j]], x[columns[j + 1]], x[columns[j + 2]], x[columns[j + 3]]
        times_a, times_b = np.float32(factors[j]), np.float32(factors[j + 1])
        times_c, times_d = np.float32(factors[j + 2]), np.float32(factors[j + 3])
        for i in range(len(total)):
            total[i] += times_a * a[i] + times_b * b[i] + times_c * c[i] + times_d * d[i]


@subroutine
def project_single(x: Floats, columns: Ints, count: int, vector: Floats, products: Floats) -> None:
    """Set products[j] to the inner product of `vector` and x[columns[j]], for j < count."""
    for j in range(0, count, 4):
        a, b, c, d = x[columns[j]], x[columns[j + 1]], x[columns[j + 2]], x[columns[j + 3]]
        first = second = third = fourth = np.float32(0)
        for i in range(len(vector)):
            first += a[i] * vector[i]
            second += b[i] * vector[i]
            third += c[i] * vector[i]
            fourth += d[i] * vector[i]
        products[j], products[j + 1], products[j + 2], products[j + 3] = first, second, third, fourth


@subroutine
def cross_single(x: Floats, columns: Ints, count: int, vectors: Floats, n_vectors: int, out: Floats) -> None:
    """Set out[k, j] to the inner product of vectors[k] and x[columns[j]], for k < n_vectors and j < count.

    `vectors` and `out` must have a multiple of four rows.
    """
    for top in range(0, x.shape[1], CACHED_ROWS):
        # Three columns a, b, c meet four vectors s, t, u, v. The twelve sums, such as `sa` for s′a, and
        # their operands just fill the sixteen registers of AVX2.
        for j in range(0, count, 3):
            a = x[columns[j], top : top + CACHED_ROWS]
            b = x[columns[j + 1], top:]
            c = x[columns[j + 2], top:]
            for k in range(0, n_vectors, 4):
                s, t = vectors[k, top:], vectors[k + 1, top:]
                u, v = vectors[k + 2, top:], vectors[k + 3, top:]
                sa = ta = ua = va = sb = tb = ub = vb = sc = tc = uc = vc = np.float32(0)
                for i in range(len(a)):
                    ai, bi, ci = a[i], b[i], c[i]
                    si, ti, ui, vi = s[i], t[i], u[i], v[i]
                    sa, ta, ua, va = sa + si * ai, ta + ti * ai, ua + ui * ai, va + vi * ai
                    sb, tb, ub, vb = sb + si * bi, tb + ti * bi, ub + ui * bi, vb + vi * bi
                    sc, tc, uc, vc = sc + si * ci, tc + ti * ci, uc + ui * ci, vc + vi * ci
                sums = (sa, ta, ua, va, sb, tb, ub, vb, sc, tc, uc, vc)
                for at in range(12):
                    row = k + at % 4
                    column = j + at // 4
                    earlier_rows = out[row, column] if top else 0.0
                    out[row, column] = earlier_rows + sums[at]


@kernel
def marginals(x: Floats, shares: Floats, anchor: int, means: Floats, variances: Floats) -> None:
    """Fill in the weighted mean and variance of each row of `x`.

    `shares` are weights that sum to 1, and `anchor` is the position of one that is not 0.
    """
    for j in range(len(x)):
        # Measuring from one of its own values leaves a constant column with a variance of exactly 0.
        origin = x[j, anchor]
        mean_gap = 0.0
        mean_square = 0.0
        for i in range(len(shares)):
            gap = x[j, i] - origin
            mean_gap += shares[i] * gap
            mean_square += shares[i] * gap * gap
        means[j] = origin + mean_gap
        variances[j] = mean_square - mean_gap * mean_gap
