"""More columns than rows, re-expressed as no more columns than rows.

A ridge penalty, principal components and partial least squares are all unchanged by a rotation of the
scaled columns Z. So any F with F F′ = Z Z′ can stand in for Z, and a Cholesky factor is the cheapest.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.linalg import qr

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Model, Split, added
from regspec.problem.layout import Layout
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.linalg.factorisations import Cholesky

# A column with this many times the variance of the n-th largest would drown the rest in Z Z′.
DOMINANT = 1e5
# Up to this many rows, an n × n matrix is affordable even beside a sparse design.
SPARSE_ROWS = 1500
# Z Z′ is summed in at most this many pieces, each of which takes an n × n matrix.
PIECES = 4

# Turns rows of coefficients for F into those for the design's columns.
Expansion = Callable[[Rows, Floats], Floats]


def compressible(design: Design) -> bool:
    if design.tall or not isinstance(design, Rows):
        return False
    return not design.sparse or len(design.y) <= min(design.p, SPARSE_ROWS)


def with_columns(rows: Rows, x: Floats, kept: int) -> Rows:
    """The same rows with other columns, a term each, of which the first few are kept."""
    width = x.shape[1]
    names = ("",) * width
    layout = Layout(names, names, np.arange(width + 1), {}, np.arange(width) < kept, rows.layout.intercept)
    model = Model(rows.family, layout, np.zeros(width), np.ones(width))
    return replace(rows, model=model, source=np.asfortranarray(x), relearn=None, index=None, shortcut=None)


@dataclass(frozen=True, eq=False)
class Compression:
    """`rows` has the `explicit` columns as they were, kept ones first, and then F."""

    rows: Rows
    weights: PenaltyWeights
    explicit: Ints
    centre: Floats
    expansion: Expansion

    @staticmethod
    def of(
        design: Rows, weights: PenaltyWeights, held: Ints | None = None, precise: bool = False
    ) -> "Compression":
        """Of all rows, with F made from those that are not held out, for which `weights` should be.

        Z Z′ squares the condition number. A `precise` compression does not, but is slower and copies Z.
        """
        training = np.delete(np.arange(len(design.y)), [] if held is None else held)
        kept = design.layout.kept_columns
        free = weights.usable & ~kept
        # Z is (X − centre) × multiplier, which is 0 for a column that F does not stand for.
        multiplier = free / np.sqrt(np.where(free, weights.ridge, 1.0))
        dominant = _dominant((design.spread[:-1] * multiplier) ** 2, len(training))
        multiplier[dominant] = 0.0
        explicit = np.concatenate([np.flatnonzero(kept), dominant])
        # Measuring from a training row costs no pass, and takes away any large mean.
        first = design.x[training[:1]]
        centre = (first.toarray() if design.sparse else first)[0] * design.layout.intercept
        factor, expansion = (
            _by_rotation(design, centre, multiplier)
            if precise
            else _by_kernel(design, centre, multiplier, training)
        )
        ones = np.ones(factor.shape[1])
        ridge, scale = np.append(weights.ridge[explicit], ones), np.append(weights.scale[explicit], ones)
        compressed = PenaltyWeights(0 * ridge, ridge, scale, np.append(weights.usable[explicit], ones > 0))
        rows = with_columns(design, np.vstack([design.dense(explicit).T, factor.T]).T, int(kept.sum()))
        return Compression(rows, compressed, explicit, centre, expansion)

    def split(self, held_rows: Ints) -> tuple[Split, PenaltyWeights]:
        """All that a resample needs, which lets the expansion's matrix go."""
        rows = self.rows
        training = rows.take(np.delete(np.arange(len(rows.y)), held_rows))
        return Split(lambda: training, lambda: rows.take(held_rows, rows.unit), held_rows), self.weights

    def expanded(self, design: Rows, coefficients: Coefficients) -> Coefficients:
        """The same models, for the design's own columns."""
        compressed, count = coefficients.dense(self.rows.p), len(self.explicit)
        shape = compressed.shape[:-1]
        slopes = self.expansion(design, compressed.reshape(prod(shape), -1)[:, count:]).reshape(*shape, -1)
        intercepts = coefficients.intercepts - slopes @ self.centre * bool(design.intercepts)
        slopes[..., self.explicit] = compressed[..., :count]
        return Coefficients(intercepts, np.arange(design.p), slopes)


def _dominant(variances: Floats, rows: int) -> Ints:
    positive = variances[variances > 0]
    if not len(positive):
        return np.zeros(0, int)
    place = max(len(positive) - rows, 0)
    return np.flatnonzero(variances > DOMINANT * np.partition(positive, place)[place])


def _pieces(design: Rows) -> list[slice]:
    size = len(design.y)
    count = max(1, min(PIECES, size * design.p // BLOCK_CELLS, design.p // (4 * size)))
    return [slice(design.p * piece // count, design.p * (piece + 1) // count) for piece in range(count)]


def _blocks(design: Rows, centre: Floats, multiplier: Floats, piece: slice) -> Iterator[tuple[slice, Floats]]:
    """Z′, a few hundred columns of Z at a time: enough for a quick product, few enough for the cache."""
    step = max(512, BLOCK_CELLS // 4 // len(design.y))
    for start in range(piece.start, piece.stop, step):
        checkpoint()
        columns = slice(start, min(start + step, piece.stop))
        block = design.x[:, columns].T
        block = (block.toarray() if design.sparse else block) - centre[columns, None]
        block *= multiplier[columns, None]
        yield columns, block


def _by_kernel(design: Rows, centre: Floats, multiplier: Floats, training: Ints) -> tuple[Floats, Expansion]:
    def of_piece(piece: slice) -> Floats:
        kernel = np.zeros((len(design.y),) * 2)
        for _, block in _blocks(design, centre, multiplier, piece):
            kernel += block.T @ block
        return kernel

    kernel = added(parallel_map(of_piece, _pieces(design)))
    inner = kernel[np.ix_(training, training)]
    factor = Cholesky.pivoted(inner, 4 * len(inner) * np.finfo(float).eps * inner.diagonal().max())
    basis = training[factor.order]
    kernel = kernel[:, basis]

    def expansion(rows: Rows, compressed: Floats) -> Floats:
        duals, slopes = np.zeros((len(compressed), len(rows.y))), np.empty((len(compressed), rows.p))
        duals[:, basis] = factor.backward(compressed)

        def fill(piece: slice) -> None:
            for columns, block in _blocks(rows, centre, multiplier**2, piece):
                np.matmul(duals, block.T, out=slopes[:, columns])

        parallel_map(fill, _pieces(rows))
        return slopes

    return factor.forward(kernel), expansion


def _by_rotation(design: Rows, centre: Floats, multiplier: Floats) -> tuple[Floats, Expansion]:
    transposed = np.empty((design.p, len(design.y)), order="F")
    for columns, block in _blocks(design, centre, multiplier, slice(0, design.p)):
        transposed[columns] = block
    rotation, r = qr(transposed, overwrite_a=True, mode="economic")
    return r.T, lambda _, compressed: compressed @ rotation.T * multiplier
