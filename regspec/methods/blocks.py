"""Passes over some columns of a design, a block of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Summand, added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime import checkpoint, parallel_map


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


def block_of(rows: Rows, columns: Ints, span: slice = slice(None)) -> Block:
    y, ones = rows.y[span], int(rows.layout.intercept)
    x = np.empty((ones + len(columns), len(y)))
    x[:ones] = 1
    if len(y) == len(rows.y):
        x[ones:] = rows.dense(columns).T
    elif rows.sparse:
        x[ones:] = rows.x[:, columns][span].toarray().T
    else:
        x[ones:] = rows.x.T[columns, span]
    return Block(x, y, rows.offset[span], rows.weights[span], rows.counts[span], span)


def summed(design: Design, columns: Ints, summand: Callable[[Block], Summand]) -> Summand:
    """The sum of `summand` over blocks that together hold every row of these columns."""
    # Several times as many rows as columns keeps the blocks' square matrices smaller than the design.
    step = max(BLOCK_CELLS // 4 // (len(columns) + 1), 8 * len(columns))

    def of_rows(rows: Rows) -> Summand:
        if len(rows.y) <= step:
            checkpoint()
            return summand(block_of(rows, columns))
        spans = (slice(start, start + step) for start in range(0, len(rows.y), step))
        total: Summand = added(parallel_map(lambda span: summand(block_of(rows, columns, span)), spans))
        return total

    return design.total(of_rows)


def parameters_of(design: Design, coefficients: Coefficients) -> Floats:
    """One model's coefficients in the order of `Block.x`."""
    return np.concatenate([coefficients.intercepts[: design.layout.intercept], coefficients.slopes[0]])


def coefficients_of(design: Design, columns: Ints, beta: Floats) -> Coefficients:
    """The inverse of `parameters_of`."""
    ones = int(design.layout.intercept)
    return Coefficients(beta[:1] if ones else np.zeros(1), columns, beta[None, ones:])
