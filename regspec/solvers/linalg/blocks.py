"""Passes over some columns of a design, a block of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Summand, added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map


@dataclass(frozen=True, eq=False)
class Block:
    """`x` is a fresh array of parameters by rows: the intercept's ones, if any, and then the columns."""

    x: Floats
    y: Floats
    offset: Floats
    weights: Floats
    counts: Floats
    span: slice  # where these rows lie in the `Rows` that they come from

    def link(self, beta: Floats) -> Floats:
        return beta @ self.x + self.offset


def _block(rows: Rows, span: slice, values: Floats) -> Block:
    x = np.concatenate([np.ones((int(rows.layout.intercept), values.shape[1])), values])
    return Block(x, rows.y[span], rows.offset[span], rows.weights[span], rows.counts[span], span)


def summed(design: Design, columns: Ints, summand: Callable[[Block], Summand]) -> Summand:
    """The sum of `summand` over blocks that together hold every row of these columns."""
    # Several times as many rows as columns keeps the blocks' square matrices smaller than the design.
    step = max(BLOCK_CELLS // 4 // (len(columns) + 1), 8 * len(columns))

    def of_rows(rows: Rows) -> Summand:
        if len(rows.y) <= step:
            checkpoint()
            return summand(_block(rows, slice(None), rows.dense(columns).T))
        source = rows.x[:, columns].tocsr() if rows.sparse else rows.x

        def of_span(start: int) -> Summand:
            span = slice(start, start + step)
            values = source[span].toarray(order="F").T if rows.sparse else source.T[columns, span]
            return summand(_block(rows, span, values))

        total: Summand = added(parallel_map(of_span, range(0, len(rows.y), step)))
        return total

    return design.total(of_rows)


def parameters_of(design: Design, coefficients: Coefficients) -> Floats:
    """One model's coefficients in the order of `Block.x`."""
    return np.concatenate([coefficients.intercepts[: design.layout.intercept], coefficients.slopes[0]])


def coefficients_of(design: Design, columns: Ints, beta: Floats) -> Coefficients:
    """The inverse of `parameters_of`."""
    ones = int(design.layout.intercept)
    return Coefficients(beta[:1] if ones else np.zeros(1), columns, beta[None, ones:])
