"""Checks the KKT conditions of the blocks outside the working set, without reading most of them.

Each block remembers the norm of its gradient when that was last found. The residual has since moved, to a
multiple of the old one plus a remainder, so Cauchy and Schwarz bound the gradient now (as Fujiwara and
others do, 2016). Blocks that the bound does not clear are read, and those that fail the strong rule
(Tibshirani and others, 2012) join the working set.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import dcopy, ddot
from regspec.solvers.kernels.lean import bookkeeping, subroutine
from regspec.solvers.kernels.row_oracle import GIVEN, RESIDUAL, ROOT, RowOracle, fill_gradient
from regspec.solvers.kernels.working_set import (
    BASE_GRADIENT,
    COLUMN,
    EQUATION,
    GRADIENT,
    LASSO,
    SECANTS,
    SIGN,
    SLOTS,
    SOLUTIONS,
    Blocks,
    WorkingSet,
    enrol,
    norm,
)

# A gradient in single precision is wrong by less than this share of the largest that it could be.
BLUR = 1e-5


class Screen(NamedTuple):
    """`ratio`, `sway` and `read_at` are by block, and the first two are 0 for one in the working set."""

    blocks: Blocks
    ratio: Floats  # the λ at which the block's last known gradient would just fail to move it from 0
    sway: Floats  # how far that can move for each unit of norm in the residual
    read_at: Ints  # the screening that found it
    residuals: Floats  # a ring of the last screenings', in units that make the weighted norm the plain one
    # The rest is room to work in.
    bounds: Floats  # by age: the multiple, and the remainder's norm
    suspects: Ints
    gradient: Floats


@subroutine
def _list_suspects(screen: Screen, oracle: RowOracle, work: WorkingSet, bar: float) -> int:
    """List the blocks whose ratio may be above `bar`. Returns how many."""
    _, ratio, sway, read_at, residuals, bounds, suspects, _ = screen
    tally, depth, height = work.tally[0], len(residuals), residuals.shape[1]
    now = tally.screens = tally.screens + 1
    latest, residual, root = residuals[now % depth], oracle.by_row[RESIDUAL], oracle.by_row[ROOT]
    for i in range(height):
        latest[i] = residual[i] * root[i] / work.level
    square = ddot(height, latest, 1, latest, 1)
    for age in range(depth):
        older = residuals[(now - age) % depth]
        shared, own = ddot(height, latest, 1, older, 1), ddot(height, older, 1, older, 1) + 1e-300
        remainder = np.sqrt(abs(square - shared * shared / own)) + BLUR * np.sqrt(square)
        bounds[age, 0], bounds[age, 1] = abs(shared / own), remainder * work.level
    bounds[depth, 0], bounds[depth, 1] = 0.0, 1e300
    count = np.uint64(0)  # unsigned, which spares the test for a negative index
    for number in range(len(ratio)):
        known = np.uint64(min(now - read_at[number], depth))
        suspects[count] = number
        count += np.uint64(ratio[number] * bounds[known, 0] + sway[number] * bounds[known, 1] > bar)
    return int(np.int64(count))


@bookkeeping
def screen_blocks(screen: Screen, oracle: RowOracle, work: WorkingSet, bar: float) -> bool:
    """Enrol the blocks whose ratio is above `bar`, with their gradients. False if there are none."""
    blocks, ratio, sway, read_at, _, bounds, suspects, gradient = screen
    tally, vectors, given, residual = (
        work.tally[0],
        work.vectors,
        oracle.lists[GIVEN],
        oracle.by_row[RESIDUAL],
    )
    first, old, starts = tally.blocks, tally.count, blocks.starts
    if first >= len(ratio):
        return False
    count, entries = _list_suspects(screen, oracle, work, bar), 0
    for at in range(count):
        for entry in range(starts[suspects[at]], starts[suspects[at] + 1]):
            given[entries], entries = entry, entries + 1
    unit = work.level if len(oracle.single) else 0.0
    fill_gradient(oracle, given[:entries], blocks.columns, blocks.equations, residual, unit, gradient)
    start, confirmed = starts[0], 0
    for at in range(count):
        number = suspects[at]
        stop = start + starts[number + 1] - starts[number]
        ratio[number] = norm(gradient, start, stop) / blocks.table[LASSO, number]
        # A gradient that pushes a coefficient against its bound is no reason to enrol it.
        pull = ratio[number] * (blocks.table[SIGN, number] * gradient[start] <= 0)
        read_at[number], suspects[confirmed], start = tally.screens, number, stop
        confirmed += pull + sway[number] * bounds[0, 1] > bar
    enrol(work, blocks, suspects[:confirmed])
    for at in range(tally.blocks - first):
        ratio[suspects[at]] = sway[suspects[at]] = 0.0
    if tally.count == old:
        return False
    slots, gradient = work.indices[SLOTS, old : tally.count], vectors[GRADIENT, old:]
    fill_gradient(oracle, slots, work.indices[COLUMN], work.indices[EQUATION], residual, 0.0, gradient)
    dcopy(len(slots), gradient, 1, vectors[BASE_GRADIENT, old:], 1)
    # The predictor takes these gradients to have been level.
    for row in range(SOLUTIONS + 1, SECANTS, 2):
        dcopy(len(slots), gradient, 1, vectors[row, old:], 1)
    return True
