"""Products with chosen columns of a matrix, dense or sparse, without copying them.

A list of columns is padded to a multiple of four, so that dense ones can be read four at a time.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import dcopy
from regspec.solvers.kernels.lean import bookkeeping, kernel, spliced, subroutine

# In a list of columns, this stands for an intercept's column of ones.
ONES = -1
# Cross-products are summed over this many rows at a time, which stay in the processor's cache.
STRETCH = 2048


class Columns(NamedTuple):
    """Compressed sparse columns. One that has every row is read without `rows`, so dense ones need none."""

    values: Floats
    rows: Ints  # unsigned, which spares the test for a negative index
    starts: Ints
    ones: Floats
    single: Floats  # dense columns, and last the ones, as rows in single precision; or empty


@spliced
def stored(x: Columns, column: int) -> Floats:
    return x.ones if column == ONES else x.values[x.starts[column] : x.starts[column + 1]]


@subroutine
def combine(x: Columns, columns: Ints, factors: Floats, total: Floats) -> None:
    """Add factors[j] times columns[j] to `total`, for every j."""
    whole = len(columns) & ~3 if len(x.single) else 0  # in a dense design; a Gram matrix skips its many zeros
    for j in range(0, whole, 4):
        a, b = stored(x, columns[j]), stored(x, columns[j + 1])
        c, d = stored(x, columns[j + 2]), stored(x, columns[j + 3])
        fa, fb, fc, fd = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(len(total)):
            total[i] += fa * a[i] + fb * b[i] + fc * c[i] + fd * d[i]
    for j in range(whole, len(columns)):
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
    """Set products[j] to the inner product of `vector` and columns[j], for every j."""
    for j in range(len(columns)):
        values, total = stored(x, columns[j]), 0.0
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
    """Write one column out in full."""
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
    """Σ weights × the column's squares."""
    values, rows, total = stored(x, column), x.rows[x.starts[column] :], 0.0
    for i in range(len(values)):
        total += values[i] * values[i] * (weights[i] if len(values) == len(x.ones) else weights[rows[i]])
    return total


@subroutine
def combine_single(x: Floats, columns: Ints, factors: Floats, total: Floats) -> None:
    for j in range(0, len(columns), 4):
        a, b, c, d = x[columns[j]], x[columns[j + 1]], x[columns[j + 2]], x[columns[j + 3]]
        fa, fb = np.float32(factors[j]), np.float32(factors[j + 1])
        fc, fd = np.float32(factors[j + 2]), np.float32(factors[j + 3])
        for i in range(len(total)):
            total[i] += fa * a[i] + fb * b[i] + fc * c[i] + fd * d[i]


@subroutine
def project_single(x: Floats, columns: Ints, vector: Floats, products: Floats) -> None:
    for j in range(0, len(columns), 4):
        a, b, c, d = x[columns[j]], x[columns[j + 1]], x[columns[j + 2]], x[columns[j + 3]]
        first = second = third = fourth = np.float32(0)
        for i in range(len(vector)):
            first += a[i] * vector[i]
            second += b[i] * vector[i]
            third += c[i] * vector[i]
            fourth += d[i] * vector[i]
        products[j], products[j + 1], products[j + 2], products[j + 3] = first, second, third, fourth


@subroutine
def cross_single(x: Floats, columns: Ints, vectors: Floats, out: Floats) -> None:
    """Set out[k, j] to the inner product of vectors[k] and columns[j]. The vectors too come in fours."""
    for top in range(0, x.shape[1], STRETCH):
        # Twelve sums and their operands fill the sixteen registers of AVX2.
        for j in range(0, len(columns), 3):
            a, b, c = x[columns[j], top : top + STRETCH], x[columns[j + 1], top:], x[columns[j + 2], top:]
            for k in range(0, len(vectors), 4):
                s, t = vectors[k, top:], vectors[k + 1, top:]
                u, v = vectors[k + 2, top:], vectors[k + 3, top:]
                sa = ta = ua = va = sb = tb = ub = vb = sc = tc = uc = vc = np.float32(0)
                for i in range(len(a)):
                    ai, bi, ci, si, ti, ui, vi = a[i], b[i], c[i], s[i], t[i], u[i], v[i]
                    sa, ta, ua, va = sa + si * ai, ta + ti * ai, ua + ui * ai, va + vi * ai
                    sb, tb, ub, vb = sb + si * bi, tb + ti * bi, ub + ui * bi, vb + vi * bi
                    sc, tc, uc, vc = sc + si * ci, tc + ti * ci, uc + ui * ci, vc + vi * ci
                sums = (sa, ta, ua, va, sb, tb, ub, vb, sc, tc, uc, vc)
                for at in range(12):
                    row, place = k + (at & 3), j + (at >> 2)
                    out[row, place] = sums[at] + (out[row, place] if top else 0.0)


@kernel
def marginals(x: Floats, shares: Floats, anchor: int, means: Floats, variances: Floats) -> None:
    """The weighted mean and variance of each row of `x`. Shares sum to 1, and that of `anchor` is not 0."""
    for j in range(len(x)):
        # Measuring from one of its own values leaves a constant column with a variance of exactly 0.
        origin = x[j, anchor]
        first = second = 0.0
        for i in range(len(shares)):
            gap = x[j, i] - origin
            first += shares[i] * gap
            second += shares[i] * gap * gap
        means[j], variances[j] = origin + first, second - first * first
