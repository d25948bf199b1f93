"""A proximal Newton step of the elastic net, solved over the rows, for when active columns outnumber them.

Let h be the step's change in η, and B the loss's Hessian over η. The quadratic model's gradient is then
g + X′Bh, from which each coefficient follows by soft thresholding. So the step is the root of
h − X(β(h) − β), the gradient of a convex dual. Newton's method finds it, as in Li, Sun and Toh (2018) and
Boschi, Reimherr and Chiaromonte (2020), however nearly equal the columns are.
"""

from typing import NamedTuple

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.blas import TRANSPOSED, daxpy, dcopy, ddot, dger, dgetrf, dgetrs
from regspec.solvers.kernels.columns import combine, unpack
from regspec.solvers.kernels.lean import bookkeeping, inlined, kernel, subroutine
from regspec.solvers.kernels.row_oracle import (
    CHANGE,
    FROZEN,
    LATEST,
    PICKED,
    PICKED_COLUMNS,
    VECTOR,
    RowOracle,
    entered,
    fill_gradient,
    pick,
    times_frozen,
)
from regspec.solvers.kernels.working_set import (
    COLUMN,
    EQUATION,
    GRADIENT,
    MEMBERS,
    POINT,
    SIZE,
    SLOTS,
    WorkingSet,
)

MOST_ITERATIONS, MOST_HALVINGS = 50, 40
# A line search ends where the dual's slope is within this share of the first.
LEVEL = 0.1
# The threshold on the side that a sign forbids.
NO_BOUND = 1e300

# The rows of `Dual.by_slot`. A coefficient is PULL beyond the range LOW to HIGH, times its EASE.
PULL, LOW, HIGH, EASE, SIDE, TURN, TRIAL = range(7)
# The rows of `Dual.by_row`: h, Newton's change to it, and B times that.
SHIFT, DIRECTION, RESPONSE = range(3)


class Dual(NamedTuple):
    spans: Floats  # by equation: Σ xx′ / ridge over the members
    least_ridge: float  # for each unit of squared spread: a coefficient with less is drawn to where it is
    # The rest is room to work in.
    system: Floats
    pivots: Ints
    by_row: Floats
    by_slot: Floats


@inlined
def _beyond(pull: float, low: float, high: float) -> float:
    return max(pull - high, 0.0) + min(pull - low, 0.0)


@bookkeeping
def _pose(dual: Dual, work: WorkingSet, lambda_: float) -> None:
    """Describe the coefficients at h = 0. The first Newton step keeps the signs that they have."""
    by_slot, vectors = dual.by_slot, work.vectors
    for j in range(work.tally[0].count):
        block, value = work.blocks[j], vectors[POINT, j]
        ridge = max(block.ridge, dual.least_ridge * vectors[SIZE, j] ** 2)
        pull = lambda_ * (ridge - block.ridge) * value - vectors[GRADIENT, j]
        low = -NO_BOUND if block.sign > 0 else -block.threshold
        high = NO_BOUND if block.sign < 0 else block.threshold
        side = (value > 0) - (value < 0) if block.kinked else 1
        by_slot[PULL, j], by_slot[LOW, j], by_slot[HIGH, j] = pull, low, high
        by_slot[EASE, j], by_slot[SIDE, j] = 1 / (lambda_ * ridge), side
        by_slot[TRIAL, j] = (pull - (high if side > 0 else low)) * by_slot[EASE, j] if side else 0.0


@bookkeeping
def _factorise(dual: Dual, oracle: RowOracle, work: WorkingSet, lambda_: float) -> None:
    """Make members of the coefficients that have a side, and factorise I + B X diag(ease) X′ over them."""
    tally, height, system = work.tally[0], len(oracle.x.ones), dual.system
    column, product = oracle.by_row[VECTOR, :height], oracle.by_row[CHANGE]
    tally.size = 0
    for j in range(tally.count):
        block, member = work.blocks[j], dual.by_slot[SIDE, j] != 0
        if member != block.spanned:
            unpack(oracle.x, work.indices[COLUMN, j], column)
            weight = (member - block.spanned) * lambda_ * dual.by_slot[EASE, j]
            dger(height, height, weight, column, 1, column, 1, dual.spans[work.indices[EQUATION, j]], height)
        block.spanned, work.indices[MEMBERS, tally.size] = member, j
        tally.size += member
    for at in range(len(system)):
        for i in range(len(system)):
            system[at, i] = at == i
    for equation in range(oracle.first_equation, oracle.equations):
        first, stop = entered(oracle, equation)
        for i in range(height):
            times_frozen(oracle, dual.spans[equation, i], equation, product)
            for at in range(first, stop):
                daxpy(len(system), 1 / lambda_, product, 1, system[at * height + i], 1)
    dgetrf(len(system), len(system), system, len(system), dual.pivots, work.info)


@bookkeeping
def _direct(dual: Dual, oracle: RowOracle, work: WorkingSet) -> None:
    """Find Newton's change to h, and in TURN what it adds to the pulls."""
    lists, factors, height, size = oracle.lists, oracle.products[0], len(oracle.x.ones), len(dual.system)
    direction, response, product = dual.by_row[DIRECTION], dual.by_row[RESPONSE], oracle.by_row[CHANGE]
    slots = work.indices[SLOTS, : work.tally[0].count]
    columns, equations = work.indices[COLUMN], work.indices[EQUATION]
    for i in range(size):
        direction[i], response[i] = -dual.by_row[SHIFT, i], 0.0
    for equation in range(oracle.first_equation, oracle.equations):
        count = pick(lists, slots, columns, equations, equation)
        for at in range(count):
            factors[at] = dual.by_slot[TRIAL, lists[PICKED, at]] - work.vectors[POINT, lists[PICKED, at]]
        first, stop = entered(oracle, equation)
        for at in range(first, stop):
            combine(
                oracle.x, lists[PICKED_COLUMNS, :count], factors, direction[at * height : (at + 1) * height]
            )
    dgetrs(TRANSPOSED, size, 1, dual.system, size, dual.pivots, direction, size, work.info)
    for equation in range(oracle.equations):
        times_frozen(oracle, direction[equation * height : (equation + 1) * height], equation, product)
        daxpy(size, 1.0, product, 1, response, 1)
    fill_gradient(oracle, slots, columns, equations, response, 0.0, dual.by_slot[TURN])


@subroutine
def _slope(dual: Dual, work: WorkingSet, share: float) -> float:
    """That of the dual, after this share of Newton's change. The coefficients there are left in TRIAL."""
    by_slot, by_row, size, point = dual.by_slot, dual.by_row, len(dual.system), work.vectors[POINT]
    pull, low, high, ease = by_slot[PULL], by_slot[LOW], by_slot[HIGH], by_slot[EASE]
    turn, trial = by_slot[TURN], by_slot[TRIAL]
    total = ddot(size, by_row[RESPONSE], 1, by_row[SHIFT], 1)
    total += share * ddot(size, by_row[RESPONSE], 1, by_row[DIRECTION], 1)
    for j in range(work.tally[0].count):
        trial[j] = _beyond(pull[j] + share * turn[j], low[j], high[j]) * ease[j]
        total += turn[j] * (trial[j] - point[j])
    return total


@bookkeeping
def _search(dual: Dual, work: WorkingSet) -> float:
    """The share of Newton's change at which the dual is nearly level, or all of it if that still falls."""
    level, low, high, share = LEVEL * abs(_slope(dual, work, 0.0)), 0.0, 1.0, 1.0
    for _ in range(MOST_HALVINGS):
        slope = _slope(dual, work, share)
        if slope <= level and (share == 1 or slope >= -level):
            break
        low, high = (low, share) if slope > 0 else (share, high)
        share = 0.5 * (low + high)
    return share


@kernel
def dual_step(dual: Dual, oracle: RowOracle, work: WorkingSet, lambda_: float) -> None:
    """Move the point to the minimum of the model, or part of the way after a step that failed."""
    tally, by_slot, by_row, point = work.tally[0], dual.by_slot, dual.by_row, work.vectors[POINT]
    dcopy(oracle.loss.width, oracle.states[LATEST], 1, oracle.states[FROZEN], 1)
    _pose(dual, work, lambda_)
    for i in range(len(dual.system)):
        by_row[SHIFT, i] = 0.0
    for iteration in range(MOST_ITERATIONS):
        _factorise(dual, oracle, work, lambda_)
        _direct(dual, oracle, work)
        share = _search(dual, work) if iteration else 1.0
        _slope(dual, work, share)
        daxpy(len(dual.system), share, by_row[DIRECTION], 1, by_row[SHIFT], 1)
        daxpy(tally.count, share, by_slot[TURN], 1, by_slot[PULL], 1)
        changes = 0
        for j in range(tally.count):
            side = (by_slot[TRIAL, j] > 0) - (by_slot[TRIAL, j] < 0) if work.blocks[j].kinked else 1
            changes, by_slot[SIDE, j] = changes + (side != by_slot[SIDE, j]), side
        if not changes:
            break
    left = 1 - 1.0 / (1 << tally.backtracks // 2)
    for j in range(tally.count):
        point[j] = by_slot[TRIAL, j] + left * (point[j] - by_slot[TRIAL, j])
