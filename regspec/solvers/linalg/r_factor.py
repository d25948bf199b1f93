"""The R factor of weighted columns A is the upper triangular R with R′R = A′A.

It holds all that least squares needs, and its diagonal shows which columns are aliased. R comes from the
cross-products where they keep enough digits, and otherwise from a QR factorisation that is merged over
blocks of rows (Demmel, Grigori, Hoemmen and Langou, 2012). Data is held as columns by rows, which is A′.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
from scipy.linalg import blas, lapack

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.families.glm import GLM
from regspec.newton import solve
from regspec.problem.design import Design, Summand, added
from regspec.problem.moments import CONSTANT_SPREAD
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.problem.span import ALIASED
from regspec.runtime.jobs import checkpoint, parallel_map

# Cross-products are trusted while no column's variance inflation exceeds this: 10 digits are then left.
MOST_INFLATION = 1e6
# LAPACK's blocked QR does best on panels of about this many columns.
PANEL = 32


def upper(matrix: Floats) -> Floats:
    """Return the R of a matrix, which this overwrites. R has fewer rows than columns if the matrix has."""
    height = min(matrix.shape)
    if not height:
        return matrix[:0]
    return np.triu(lapack.dgeqrt(min(PANEL, height), matrix, overwrite_a=True)[0][:height])


def inverse(r: Floats) -> Floats:
    """Return the inverse of an upper triangular matrix."""
    return lapack.dtrtri(r)[0] if len(r) else r


def dense(a: Matrix) -> Floats:
    """Return a sparse matrix as an array, and an array as it is."""
    return a if isinstance(a, np.ndarray) else a.toarray()


def gram(a: Matrix) -> Floats:
    """Return the cross-products of the rows of `a`."""
    return dense(a @ a.T)


def block_height(width: int) -> int:
    """Return how many rows of this many columns to work on at a time.

    A block fits in the processor's cache, unless that would leave it smaller than a few of the square
    matrices that are made from it.
    """
    return max(BLOCK_CELLS // 4 // (width + 1), 8 * width)


def with_ones(x: Matrix, ones: int, values: Floats) -> Matrix:
    """Return x with `ones` (0 or 1) rows of ones above it, and each column then times its value."""
    if not isinstance(x, np.ndarray):
        from scipy import sparse

        scaled = x.multiply(values).tocsr()
        return sparse.vstack([sparse.csr_array(values[None]), scaled], "csr") if ones else scaled
    whole = np.empty((ones + len(x), len(values)))
    whole[:ones] = values
    np.multiply(x, values, out=whole[ones:])
    return whole


@dataclass(frozen=True, eq=False)
class Stacked:
    """This is the R factor of some rows. Adding two gives that of both sets of rows together."""

    r: Floats

    @staticmethod
    def of(transposed: Matrix) -> "Stacked":
        """Return the R factor of a matrix given as columns by rows. A dense one is overwritten."""
        if isinstance(transposed, np.ndarray):
            return Stacked(upper(transposed.T))
        a = transposed.tocsc()
        height = max(4 * a.shape[0], 4096)
        blocks = (a[:, start : start + height].toarray("C") for start in range(0, a.shape[1], height))
        return reduce(add, map(Stacked.of, blocks))

    def __add__(self, other: "Stacked") -> "Stacked":
        return Stacked(upper(np.vstack([self.r, other.r])))


def inflation(r: Floats) -> float:
    """Return the largest variance inflation factor among the columns of an invertible R."""
    root = inverse(r)
    return float((np.einsum("ij,ij->i", root, root) * np.einsum("ij,ij->j", r, r)).max(initial=1))


def trusted_cholesky(cross: Floats) -> Floats | None:
    """Return the R factor from cross-products, or None if they have lost too many digits to give it.

    A column of zeros, such as that of a level which a fold lacks, does not count against the others.
    """
    empty = np.flatnonzero(cross.diagonal() == 0)
    padded = np.array(cross.T, order="F")
    padded[empty, empty] = 1
    r, failed = lapack.dpotrf(padded, overwrite_a=True)
    if failed or not inflation(r) <= MOST_INFLATION:
        return None
    r[empty, empty] = 0
    return r


def least_squares_factor(design: Design, columns: Ints) -> Floats:
    """Return the R factor of [intercept, columns, z], with each row times the root of its weight.

    z is the response less the offset. For a GLM it is a finite η near the response, less the offset.
    """
    narrow = not isinstance(design, Rows) or len(columns) < len(design.y)
    if narrow and isinstance(design, Rows) and design.sparse:
        from scipy import sparse

        both = sparse.vstack(
            [design.x[:, columns].T, sparse.csr_array(_working_response(design)[None])], "csr"
        )
        return _of_sparse(with_ones(both, int(design.layout.intercept), np.sqrt(design.weights)))
    r = None
    if design.family.quadratic and design.tall:
        r = _of_moments(design, columns)
    elif not isinstance(design, Rows):
        # A search fits many models, and one pass over data in parts serves them all.
        ones = int(design.layout.intercept)
        chosen = np.concatenate([np.arange(ones), ones + columns, [ones + design.p]])
        r = trusted_cholesky(design.once(_all_products)[np.ix_(chosen, chosen)])
    elif narrow:
        r = trusted_cholesky(design.total(partial(_over_blocks, columns, gram)))
    return design.total(partial(_over_blocks, columns, Stacked.of)).r if r is None else r


def _all_products(design: Design) -> Floats:
    """Return the cross-products of the weighted [intercept, every column, z]."""
    return design.total(partial(_over_blocks, np.arange(design.p), gram))


def _working_response(rows: Rows) -> Floats:
    """Return the z of `least_squares_factor` for these rows."""
    return rows.family.start(rows.y) - rows.offset if isinstance(rows.family, GLM) else rows.y


def _over_blocks(columns: Ints, summand: Callable[[Floats], Summand], rows: Rows) -> Summand:
    """Return the sum of `summand` over blocks of the weighted [intercept, columns, z]′."""
    step = block_height(len(columns))
    ones = int(rows.layout.intercept)
    response = _working_response(rows)
    roots = np.sqrt(rows.weights)

    def of_block(start: int) -> Summand:
        checkpoint()
        span = slice(start, start + step)
        values = rows.dense(columns).T if len(roots) <= step else dense(rows.x.T[columns, span])
        block = np.concatenate([np.ones((ones, values.shape[1])), values, response[None, span]])
        block *= roots[span]
        return summand(block)

    total: Summand = added(parallel_map(of_block, range(0, len(roots), step)))
    return total


def _of_moments(design: Design, columns: Ints) -> Floats | None:
    """Return the R factor from the design's cross-products, or None if they are not to be trusted."""
    moments = design.moments
    chosen = np.append(columns, design.p)
    r = trusted_cholesky(moments.products(design.layout.intercept)[chosen].take(chosen, axis=1))
    if r is None or not design.layout.intercept:
        return r
    whole = np.zeros((len(r) + 1, len(r) + 1))
    whole[0] = np.sqrt(moments.weight) * np.append(1, moments.mean[chosen])
    whole[1:, 1:] = r
    return whole


def _of_sparse(a: Matrix) -> Floats:
    """Return the R factor of a′, with no dense copy of more than the columns that are nearly aliased."""
    cross = gram(a)
    if (r := trusted_cholesky(cross)) is not None:
        return r
    # 1. A slightly shifted Cholesky factor shows which columns are sound: far from the span of earlier ones.
    squares = cross.diagonal().copy()
    shifts = np.where(squares == 0, 1.0, 1e-12 * squares)
    pivots, failed = lapack.dpotrf((cross + np.diag(shifts)).T, overwrite_a=True)
    sound = (squares > 0) & (pivots.diagonal() ** 2 * MOST_INFLATION > 10 * squares)
    del pivots
    if failed or (top := trusted_cholesky(cross[np.ix_(sound, sound)])) is None:
        return Stacked.of(a).r
    # 2. The other columns are regressed on those, and their residuals are factorised from the rows.
    slopes = solve(top, cross[np.ix_(sound, ~sound)])
    below = Stacked.of(a[~sound].toarray() - slopes.T @ a[sound]).r
    # 3. The columns go back to their order, and R is made triangular again.
    r = np.zeros((len(top) + len(below), len(cross)), order="F")
    r[: len(top), sound] = top
    r[:, ~sound] = np.vstack([top @ slopes, below])
    first = int(np.argmin(sound))
    r[first:, first:] = upper(r[first:, first:].copy("F"))
    return r


def alias_limits(design: Design, columns: Ints, r: Floats) -> Floats:
    """Return a length for the intercept and each of these columns, whose R factor is given.

    A column is aliased if its residuals on other columns are no longer than that.
    """
    ones = int(design.layout.intercept)
    own = r[:, ones : ones + len(columns)]
    lengths = np.sqrt(np.einsum("ij,ij->j", own[ones:], own[ones:]))
    rounding = rounding_lengths(design, columns, own[:ones].sum(axis=0) / np.sqrt(design.weight))
    return np.concatenate([np.zeros(ones), np.maximum(ALIASED * lengths, rounding)])


def rounding_lengths(design: Design, columns: Ints, means: Floats) -> Floats:
    """Return the length of each column's rounding error, from its original units, where its mean counts."""
    centres = design.model.centre[columns] / design.model.unit[columns]
    return CONSTANT_SPREAD * np.sqrt(design.weight) * (np.abs(centres) + np.abs(means))


def reflector(vector: Floats, onto: int) -> Floats:
    """Return the v for which I − v v′ turns the vector onto one axis (Householder, 1958)."""
    v = vector / blas.dnrm2(vector)
    lead = float(v[onto])
    v[onto] += 1.0 if lead >= 0 else -1.0
    v *= (1 + abs(lead)) ** -0.5
    return v


def without_aliased(r: Floats, limits: Floats) -> tuple[Bools, Floats]:
    """Return which of R's first len(limits) columns add to the span of those before them.

    With that comes R, with its rows rotated so that those columns form a triangle at the top.
    """
    count = len(limits)
    if len(r) >= count and (np.abs(r.diagonal()[:count]) > limits).all():
        return np.ones(count, bool), r
    r = r.copy()
    independent = np.zeros(count, bool)
    rank = 0
    for column in range(count):
        if rank == len(r):
            break
        rest = r[rank : column + 1, column:]
        if blas.dnrm2(rest[:, 0]) > limits[column]:
            if len(rest) > 1:
                v = reflector(rest[:, 0], 0)
                rest -= np.outer(v, v @ rest)
                rest[1:, 0] = 0
            independent[column] = True
            rank += 1
    return independent, r
