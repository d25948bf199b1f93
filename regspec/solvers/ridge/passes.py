"""Passes over the rows for many ridge fits at once, which turns products with vectors into matrix products.

A fit's parameters are its slopes and, last, its intercept. `shares` are the rows' weights, summing to 1:
a training set is the whole design with shares of 0 for the rows that it lacks.
"""

from collections.abc import Callable, Sequence

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.design import added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.kernels.ridge import to_residuals
from regspec.solvers.ridge.hessian import Hessian, lone_columns

# Bounds on the rows of a block: enough for a quick product, and few enough for its fits to stay in cache.
FEWEST_ROWS, MOST_ROWS = 512, 2048
# A sparse block needs more, since the product that it gives back is dense.
SPARSE_ROWS = 16_384
# Blocks are summed in at most this many pieces, each of which may take a p × p matrix.
PIECES = 4
# A pass with fewer multiplications than this is over before a second thread could start.
THREADED_WORK = 5_000_000
# Past this many overlapping sparse columns, a factorisation for each λ costs more than the steps it saves.
MOST_DENSE = 400
# Where the loss and the total curvature lie in a row of `Passes.scores`.
LOSS, CURVATURE = -2, -1


class Passes:
    def __init__(self, design: Rows, most_dense: int = MOST_DENSE) -> None:
        """Past `most_dense` sparse columns that overlap, a Hessian's diagonal stands in for it."""
        self.family, self.p, self.sparse, self.x = design.family, design.p, design.sparse, design.x
        self.y, self.offset = np.ascontiguousarray(design.y), np.ascontiguousarray(design.offset)
        lone, size = lone_columns(design), len(design.y)
        self.diagonal_only = self.sparse and self.p - len(lone) > most_dense
        self._lone = np.arange(self.p) if self.diagonal_only else lone
        rows = min(max(BLOCK_CELLS // 2 // (self.p + 1), FEWEST_ROWS), MOST_ROWS)
        count = -(-size // (SPARSE_ROWS if self.sparse else rows))
        pieces = min(count, PIECES)
        count += -count % pieces
        spans = [slice(size * block // count, size * (block + 1) // count) for block in range(count)]
        x = self.x.tocsr() if self.sparse else self.x
        self._pieces = [[(span, x[span]) for span in spans[piece::pieces]] for piece in range(pieces)]

    def _summed(self, summand: Callable[[slice, Matrix], Floats], width: int) -> Floats:
        def of_piece(blocks: Sequence[tuple[slice, Matrix]]) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is cut back
                total = summand(*blocks[0])
                for block in blocks[1:]:
                    checkpoint()
                    total += summand(*block)
            return total

        if len(self._pieces) == 1:
            return of_piece(self._pieces[0])
        parts = parallel_map(of_piece, self._pieces, threaded=self.x.size * width > THREADED_WORK)
        with np.errstate(over="ignore", invalid="ignore"):
            return added(parts)

    def scores(self, fits: Floats, shares: Floats) -> Floats:
        """A row for each fit: X′w(y − μ) by parameter, then the loss, then the total curvature."""
        slopes = fits[:, :-1]

        def of_block(span: slice, x: Matrix) -> Floats:
            residuals, sums = np.ascontiguousarray(slopes @ x.T), np.empty((len(fits), 3))
            to_residuals(
                self.family.code, self.y[span], shares[span], self.offset[span], fits, residuals, sums
            )
            return np.concatenate([residuals @ x, sums], axis=1)

        return self._summed(of_block, len(fits))

    def hessian(self, eta: Floats, shares: Floats) -> Hessian:
        """X′WX at a linear predictor."""
        curvature = shares * self.family.variance(self.family.mean(eta))
        sums = np.append(curvature @ self.x, curvature.sum())
        lone, rest = self._lone, np.delete(np.arange(self.p + 1), self._lone)
        columns = np.zeros((self.p + 1, len(rest)))
        if self.diagonal_only:
            columns[-1] = sums[-1]
        else:
            columns[:-1, :-1] = self._products(curvature, rest[:-1])
            columns[:, -1], columns[-1] = sums, sums[rest]
        if not len(lone):
            return Hessian.whole(columns)
        return Hessian(lone, (curvature @ self.x**2)[lone], columns[lone], rest, columns[rest])

    def _products(self, curvature: Floats, columns: Ints) -> Floats:
        """X′W times these columns of X, which for a dense design are all of them."""

        def of_block(span: slice, x: Matrix) -> Floats:
            if self.sparse:
                return (x.T @ (x[:, columns] * curvature[span, None])).toarray()
            rooted = x * np.sqrt(curvature[span, None])
            return rooted.T @ rooted

        return self._summed(of_block, len(columns))
