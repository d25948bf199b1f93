"""The smooth part of a penalised objective: its value, gradient and curvature.

It is half a family's deviance over rows or, where `family` is QUADRATIC, b′Gb/2 − b′y for a matrix G.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import dcopy
from regspec.solvers.kernels.columns import Columns, combine, cross_products, project, unpack, weighted_square
from regspec.solvers.kernels.lean import spliced
from regspec.solvers.kernels.likelihood import evaluate

QUADRATIC = -1
# For fewer new columns than this, a matrix product does not repay the copying of the old ones.
LEAST_BATCH = 5

# The rows of `Loss.scratch`. FROZEN is the curvature of each row when the factor was last begun.
LINK, RESIDUAL, CURVATURE, FROZEN = range(4)


class Loss(NamedTuple):
    family: int
    x: Columns  # the design, or G
    columns: Ints  # each coefficient's column of x
    y: Floats
    weights: Floats
    offset: Floats
    scratch: Floats
    block: Floats  # room for `cross_products`


@spliced
def value_and_pull(loss: Loss, point: Floats, pull: Floats) -> float:
    """The loss at a point. Its negative gradient is left in `pull`."""
    family, x, columns, y, weights, offset, scratch, _ = loss
    link, residual = scratch[LINK], scratch[RESIDUAL]
    dcopy(len(link), offset, 1, link, 1)
    combine(x, columns, point, link)
    value = 0.0
    if family == QUADRATIC:
        for j in range(len(columns)):
            pull[j] = y[columns[j]] - link[columns[j]]
            value -= 0.5 * point[j] * (y[columns[j]] + pull[j])
    else:
        value = evaluate(family, y, weights, link, residual, scratch[CURVATURE])
        project(x, columns, residual, pull)
    return value


@spliced
def own_curvature(loss: Loss, coefficient: int) -> float:
    """One diagonal element of the frozen Hessian."""
    column = loss.columns[coefficient]
    if loss.family == QUADRATIC:
        return loss.weights[column]
    return weighted_square(loss.x, column, loss.scratch[FROZEN])


@spliced
def fill_curvature(loss: Loss, columns: Ints, old: int, products: Floats, out: Floats) -> None:
    """Write the frozen Hessian of `columns` in the upper triangle of `out`, from column `old` on."""
    family, x, _, _, _, _, scratch, block = loss
    vector, frozen = scratch[LINK], scratch[FROZEN]
    if family != QUADRATIC and not len(x.rows) and len(columns) - old >= LEAST_BATCH:
        for i in range(len(vector)):
            vector[i] = np.sqrt(frozen[i])
        for row in range(len(columns)):
            for at in range(max(row, old), len(columns)):
                out[row, at] = 0.0
        cross_products(x, columns, old, vector, block, out)
        return
    for at in range(old, len(columns)):
        unpack(x, columns[at], vector)
        if family != QUADRATIC:
            for i in range(len(vector)):
                vector[i] *= frozen[i]
            project(x, columns[: at + 1], vector, products)
        for row in range(at + 1):
            out[row, at] = vector[columns[row]] if family == QUADRATIC else products[row]
