"""Passes over the rows for many ridge fits at once, which turns products with vectors into matrix products.

A fit is a row of parameters: the intercepts, and then each predictor's slopes.
"""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.loss import Loss, Observed
from regspec.families.parameters import information
from regspec.problem.design import added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.ridge.hessian import Hessian

# Bounds on the rows of a block: enough for a quick product, and few enough for its fits to stay in cache.
FEWEST_ROWS, MOST_ROWS = 512, 2048
# A sparse block needs more, since the product that it gives back is dense.
SPARSE_ROWS = 16_384
# Blocks are summed in at most this many pieces, each of which may take a p × p matrix.
PIECES = 4
# A pass with fewer multiplications than this is over before a second thread could start.
THREADED_WORK = 5_000_000


class Passes:
    """Every sum is divided by that of the weights. It holds the design's arrays, but not the design."""

    def __init__(self, design: Rows) -> None:
        self.model, self.family, self.p, self.sparse = design.model, design.family, design.p, design.sparse
        self.x, self.offset, self.ones, size = (
            design.x,
            np.array(design.offset),
            design.intercepts,
            len(design.y),
        )
        self.lone = lone_columns(design)
        rows = min(max(BLOCK_CELLS // 2 // (self.p + 1), FEWEST_ROWS), MOST_ROWS)
        count = -(-size // (SPARSE_ROWS if self.sparse else rows)) if self.family.over_rows else 1
        count += -count % min(count, PIECES)
        self._spans = [slice(size * block // count, size * (block + 1) // count) for block in range(count)]
        x = self.x.tocsr() if self.sparse else self.x
        self._blocks = [x[span] for span in self._spans]
        # Where all rows make one block, fewer fits at a time keep η well within the design's size.
        self._most_fits = max(
            4 * BLOCK_CELLS * count // size // self.family.predictors, x.size // size // 8, 1
        )
        self._bind(design.observed)

    def _bind(self, observed: Observed) -> "Passes":
        self.observed, self.weight = observed, float(observed.weights.sum())
        self._losses = [self.family.loss(observed.take(span)) for span in self._spans]
        return self

    def of(self, observed: Observed) -> "Passes":
        """With other weights. A training set is the whole design with 0 for the rows that it lacks."""
        return copy(self)._bind(observed)

    def _mean(self, summand: Callable[[slice, Matrix, Loss], Floats], width: int) -> Floats:
        def of_piece(blocks: Sequence[tuple[slice, Matrix, Loss]]) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is cut back
                total = summand(*blocks[0])
                for block in blocks[1:]:
                    checkpoint()
                    total += summand(*block)
                return total / self.weight

        blocks = list(zip(self._spans, self._blocks, self._losses, strict=True))
        if len(blocks) == 1:
            return of_piece(blocks)
        pieces = [blocks[piece::PIECES] for piece in range(min(len(blocks), PIECES))]
        return added(parallel_map(of_piece, pieces, threaded=self.x.size * width > THREADED_WORK))

    def gradients(self, fits: Floats) -> Floats:
        """A row for each fit: the loss's negative gradient, then the loss, Σ|residual| and Σ curvature."""
        from regspec.solvers.kernels.ridge import to_residuals

        count, step = len(fits), self._most_fits
        if count > step:
            return np.vstack(parallel_map(self.gradients, np.split(fits, range(step, count, step))))
        slopes = fits[:, self.ones :].reshape(count * self.family.predictors, self.p)
        intercepts = fits[:, : self.ones].copy() if self.ones else np.zeros((count, self.family.equations))

        def of_block(span: slice, x: Matrix, loss: Loss) -> Floats:
            residuals, sums = np.ascontiguousarray(slopes @ x.T), np.empty((count, intercepts.shape[1] + 3))
            products = residuals.reshape(count, -1, x.shape[0])
            to_residuals(loss.compiled, loss.observed.weights, self.offset[span], intercepts, products, sums)
            return np.concatenate([sums[:, : self.ones], (residuals @ x).reshape(count, -1), sums[:, -3:]], 1)

        return self._mean(of_block, len(slopes))

    def information(self, eta: Floats, columns: Ints | slice = slice(None), expected: bool = False) -> Floats:
        """The Hessian as one matrix, with the slopes of these columns only."""

        def of_block(span: slice, x: Matrix, loss: Loss) -> Floats:
            at, x = loss.derivatives(eta[..., span], expected), x[:, columns].T
            return information(loss, at, x.toarray() if self.sparse else x, self.ones, self.family.predictors)

        return self._mean(of_block, self.p)

    def arrowhead(self, eta: Floats) -> Hessian:
        """The Hessian of a design that has `lone` columns."""
        curvature, ones = self.family.loss(self.observed).derivatives(eta).curvature, self.ones
        lone, rest = self.lone + ones, np.delete(np.arange(ones + self.p), self.lone + ones)
        columns = np.empty((ones + self.p, len(rest)))
        columns[ones:, ones:] = self._mean(
            lambda span, x, _: (x.T @ (x[:, rest[ones:] - ones] * curvature[span, None])).toarray(), len(rest)
        )
        if ones:
            sums = np.append(curvature.sum(), curvature @ self.x) / self.weight
            columns[:, 0], columns[0] = sums, sums[rest]
        return Hessian(
            lone, (curvature @ self.x**2)[self.lone] / self.weight, columns[lone], rest, columns[rest]
        )


def lone_columns(design: Rows) -> Ints:
    """The columns of a sparse design's widest term, if the Hessian has nothing between any two of them."""
    if not design.sparse or design.loss.compiled.rank:
        return np.zeros(0, int)
    columns = np.flatnonzero(design.layout.term_of == design.layout.widths.argmax())
    return columns[:0] if np.bincount(design.x[:, columns].indices).max(initial=0) > 1 else columns
