"""This exchanges a design with more columns than rows for one with no more columns than rows.

Let Z be the penalised columns, scaled so that the ridge penalty is λ u′u. Ridge, principal components and
partial least squares are all unchanged by a rotation of Z, so they depend on it only through the n × n matrix
ZZ′. Any F with FF′ = ZZ′ can therefore stand in for Z (Hastie and Tibshirani, 2004), and a Cholesky factor is
the cheapest. Fits on F are then *expanded*, to coefficients of the original columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.linalg import qr

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split, added
from regspec.problem.layout import Layout
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.linalg.factorisations import Cholesky

# A column with this many times the variance of the n-th largest would drown the rest in ZZ′.
DOMINANT = 1e5
# Up to this many rows, an n × n matrix is affordable even beside a sparse design.
SPARSE_ROWS = 1500
# ZZ′ is summed in at most this many pieces, each of which takes an n × n matrix.
MOST_PIECES = 4
# Z is formed at least this many columns at a time, which is enough for a quick product.
FEWEST_COLUMNS = 512

# Given the original design, this turns rows of slopes for F into rows of slopes for its columns.
ExpandSlopes = Callable[[Rows, Floats], Floats]


def compressible(design: Design) -> bool:
    """Say whether a design is wide and in memory, and an n × n matrix is affordable beside it."""
    if design.tall or not isinstance(design, Rows):
        return False
    return not design.sparse or len(design.y) <= min(design.p, SPARSE_ROWS)


def with_columns(rows: Rows, x: Floats, kept: int) -> Rows:
    """Return the same rows with the columns of `x`, a term each, of which the first `kept` are kept."""
    width = x.shape[1]
    layout = Layout.of_columns(("",) * width, rows.layout.intercept, kept)
    model = replace(rows.model, layout=layout, centre=np.zeros(width), unit=np.ones(width))
    return replace(rows, model=model, source=np.asfortranarray(x), relearn=None, index=None, shortcut=None)


@dataclass(frozen=True, eq=False)
class Compression:
    """It holds a compressed design, and what turns its fits into those of the original."""

    rows: Rows  # the new design: the uncompressed columns, and then F
    weights: PenaltyWeights  # for its columns
    uncompressed: Ints  # the original columns that stay as they are: kept ones, and then dominant ones
    origin: Floats  # Z is (X − origin) × a multiplier for each column
    expansion: ExpandSlopes

    @staticmethod
    def of(
        design: Rows, weights: PenaltyWeights, held: Ints | None = None, precise: bool = False
    ) -> "Compression":
        """Compress a design. If some rows are `held` out, F serves the others, whose weights these must be.

        Held-out rows still get rows of F, from which they are predicted correctly. Forming ZZ′ squares the
        condition number. A `precise` compression does not, but is slower and copies Z.
        """
        training = np.delete(np.arange(len(design.y)), [] if held is None else held)
        kept = design.layout.kept_columns
        free = weights.usable & ~kept
        multiplier = np.zeros(design.p)  # which stays 0 for a column that F does not stand for
        multiplier[free] = weights.ridge[free] ** -0.5
        dominant = _dominant_columns((design.spread[:-1] * multiplier) ** 2, len(training))
        multiplier[dominant] = 0.0
        uncompressed = np.concatenate([np.flatnonzero(kept), dominant])

        origin = np.zeros(design.p)
        if design.layout.intercept:
            # Measuring from a training row takes away any large mean, with no pass over the others.
            first = design.x[training[:1]]
            origin = (first.toarray() if design.sparse else first)[0]
        if precise:
            factor, expansion = _by_qr(design, origin, multiplier)
        else:
            factor, expansion = _by_cholesky(design, origin, multiplier, training)

        width = factor.shape[1]
        new_weights = PenaltyWeights(
            lasso=np.zeros(len(uncompressed) + width),
            ridge=np.append(weights.ridge[uncompressed], np.ones(width)),
            scale=np.append(weights.scale[uncompressed], np.ones(width)),
            usable=np.append(weights.usable[uncompressed], np.ones(width, bool)),
            kkt_unit=weights.kkt_unit,
        )
        rows = with_columns(design, np.vstack([design.dense(uncompressed).T, factor.T]).T, int(kept.sum()))
        return Compression(rows, new_weights, uncompressed, origin, expansion)

    def split(self, held_rows: Ints) -> Split:
        """Return the split of the compressed design that holds out these rows."""
        rows = self.rows
        training = rows.take(np.delete(np.arange(len(rows.y)), held_rows))
        return Split(lambda: training, lambda: rows.take(held_rows, rows.unit), held_rows)

    def expanded(self, design: Rows, coefficients: Coefficients) -> Coefficients:
        """Return models of the compressed design as the same models of the original one."""
        compressed = coefficients.dense(self.rows.p)
        shape = compressed.shape[:-1]
        count = len(self.uncompressed)
        of_factor = compressed.reshape(prod(shape), -1)[:, count:]
        slopes = self.expansion(design, of_factor).reshape(*shape, -1)
        intercepts = coefficients.intercepts
        if design.intercepts:
            intercepts = intercepts - slopes @ self.origin
        slopes[..., self.uncompressed] = compressed[..., :count]
        return Coefficients(intercepts, np.arange(design.p), slopes, coefficients.groups)


def _dominant_columns(variances: Floats, height: int) -> Ints:
    """Return the columns that are too large to compress, for a design of `height` rows."""
    positive = variances[variances > 0]
    if not len(positive):
        return np.zeros(0, int)
    place = max(len(positive) - height, 0)
    nth_largest = np.partition(positive, place)[place]
    return np.flatnonzero(variances > DOMINANT * nth_largest)


def _by_cholesky(
    design: Rows, origin: Floats, multiplier: Floats, training: Ints
) -> tuple[Floats, ExpandSlopes]:
    """Return F and its expansion, from a pivoted Cholesky factor L of the training rows' ZZ′.

    The pivots are rows B that span the others. Then F = Z Z_B′ L⁻ᵀ, and slopes v for F are Z_B′ L⁻ᵀ v for Z.
    """
    height = len(design.y)

    def products_of(piece: slice) -> Floats:
        total = np.zeros((height, height))
        for _, block in _scaled_blocks(design, origin, multiplier, piece):
            total += block.T @ block
        return total

    products = added(parallel_map(products_of, _pieces(design)))
    of_training = products[np.ix_(training, training)]
    rounding = 4 * len(training) * np.finfo(float).eps * of_training.diagonal().max()
    cholesky = Cholesky.pivoted(of_training, rounding)
    basis = training[cholesky.order]
    products = products[:, basis]

    def expansion(rows: Rows, of_factor: Floats) -> Floats:
        by_row = np.zeros((len(of_factor), height))
        by_row[:, basis] = cholesky.backward(of_factor)
        slopes = np.empty((len(of_factor), rows.p))

        def fill(piece: slice) -> None:
            # One multiplier makes Z, and the other turns Z's slopes into X's.
            for columns, block in _scaled_blocks(rows, origin, multiplier**2, piece):
                np.matmul(by_row, block.T, out=slopes[:, columns])

        parallel_map(fill, _pieces(rows))
        return slopes

    return cholesky.forward(products), expansion


def _by_qr(design: Rows, origin: Floats, multiplier: Floats) -> tuple[Floats, ExpandSlopes]:
    """Return F and its expansion, from Z′ = QR. Then F is R′, and slopes v for F are Qv for Z."""
    transposed = np.empty((design.p, len(design.y)), order="F")
    for columns, block in _scaled_blocks(design, origin, multiplier, slice(0, design.p)):
        transposed[columns] = block
    q, r = qr(transposed, overwrite_a=True, mode="economic")
    return r.T, lambda _, of_factor: of_factor @ q.T * multiplier


def _pieces(design: Rows) -> list[slice]:
    """Return runs of columns for threads to share. Their number depends on the design alone."""
    height = len(design.y)
    count = max(1, min(MOST_PIECES, height * design.p // BLOCK_CELLS, design.p // (4 * height)))
    return [slice(design.p * piece // count, design.p * (piece + 1) // count) for piece in range(count)]


def _scaled_blocks(
    design: Rows, origin: Floats, multiplier: Floats, piece: slice
) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of a piece's columns that fit in the cache, each with its rows of Z′."""
    width = max(FEWEST_COLUMNS, BLOCK_CELLS // 4 // len(design.y))
    for start in range(piece.start, piece.stop, width):
        checkpoint()
        columns = slice(start, min(start + width, piece.stop))
        block = design.x[:, columns].T
        if design.sparse:
            block = block.toarray()
        block = block - origin[columns, None]
        block *= multiplier[columns, None]
        yield columns, block
