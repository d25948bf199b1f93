"""Passes over the rows for many ridge fits at once: several λ, or several training sets, in one product.

A fit's parameters are its slopes and, last, its intercept.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.methods.kernels.ridge import to_residuals
from regspec.methods.penalties.ridge_hessian import Hessian, lone_columns
from regspec.problem.design import Summand, added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime import checkpoint, parallel_map

# Bounds on the rows of a block: enough for a quick product, and few enough for 100 fits to stay in cache.
FEWEST_ROWS, MOST_ROWS = 256, 4096
# Blocks are summed in at most this many pieces, each of which may take a p × p matrix.
PIECES = 4


class Passes:
    def __init__(self, design: Rows) -> None:
        self.family, self.p, self.sparse = design.family, design.p, design.sparse
        self.y, self.weights, self.offset = design.y, design.weights, design.offset
        self._x, size = design.x, len(design.y)
        self.lone = lone_columns(design)
        # A sparse product's result is as large as its block unless that has many more rows than columns.
        rows = (
            4 * MOST_ROWS
            if self.sparse
            else np.clip(BLOCK_CELLS // 2 // (self.p + 1), FEWEST_ROWS, MOST_ROWS)
        )
        count = -(-size // int(rows))
        self._pieces = min(count, PIECES)
        count += -count % self._pieces
        self._spans = [slice(size * block // count, size * (block + 1) // count) for block in range(count)]

    @cached_property
    def _blocks(self) -> list[tuple[slice, Matrix]]:
        x = self._x.tocsr() if self.sparse else self._x
        return [(span, x[span]) for span in self._spans]

    def _summed(self, summand: Callable[[slice, Matrix], Summand]) -> Summand:
        def of_piece(blocks: Sequence[tuple[slice, Matrix]]) -> Summand:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is cut back
                total = summand(*blocks[0])
                for block in blocks[1:]:
                    checkpoint()
                    total = added([total, summand(*block)])
            return total

        if self._pieces == 1:
            return of_piece(self._blocks)
        pieces = [self._blocks[piece :: self._pieces] for piece in range(self._pieces)]
        with np.errstate(over="ignore", invalid="ignore"):
            total: Summand = added(parallel_map(of_piece, pieces))
        return total

    def link(self, fit: Floats) -> Floats:
        return self._x @ fit[:-1] + fit[-1] + self.offset

    def scores(self, fits: Floats, included: Bools, subsets: Ints) -> tuple[Floats, Floats]:
        """Each fit's X′w(y − μ) and loss, over the rows in its own row of `included`."""
        slopes, intercepts = fits[:, :-1], fits[:, -1].copy()
        data = self.family.code, self.y, self.weights, self.offset, included

        def of_block(span: slice, x: Matrix) -> Floats:
            residuals, sums = np.ascontiguousarray(slopes @ x.T), np.zeros((len(fits), 2))
            to_residuals(*data, span.start, subsets, intercepts, residuals, sums)
            return np.concatenate([residuals @ x, sums], axis=1)

        total = self._summed(of_block)
        return total[:, :-1], total[:, -1]

    def hessian(self, eta: Floats, shares: Floats, most_dense: int) -> Hessian:
        """X′WX at a linear predictor, with the weights multiplied by `shares`.

        If its dense part would be over `most_dense` columns, the diagonal stands in for it.
        """
        diagonal_only = self.p - len(self.lone) > most_dense
        lone = np.arange(self.p) if diagonal_only else self.lone
        rest = np.delete(np.arange(self.p), lone)

        def of_block(span: slice, x: Matrix) -> tuple[Floats, ...]:
            mean = self.family.mean(eta[span] * (shares[span] > 0))
            curvature = self.weights[span] * shares[span] * self.family.variance(mean)
            sums = np.append(curvature @ x, curvature.sum())
            if self.sparse:
                weighted = x[:, rest] * curvature[:, None]
                return sums, curvature @ x**2, (x.T @ weighted).toarray()
            if diagonal_only:
                return sums, np.einsum("ij,ij,i->j", x, x, curvature), np.zeros((self.p, 0))
            rooted = x * np.sqrt(curvature)[:, None]
            return sums, np.zeros(self.p), rooted.T @ rooted

        sums, squares, products = self._summed(of_block)
        rest = np.append(rest, self.p)
        block = np.empty((len(rest), len(rest)))
        block[:-1, :-1] = products[rest[:-1]]
        block[-1] = block[:, -1] = sums[rest]
        coupling = np.column_stack([products[lone], sums[lone]]) * (not diagonal_only)
        return Hessian(lone, squares[lone], coupling, rest, block)
