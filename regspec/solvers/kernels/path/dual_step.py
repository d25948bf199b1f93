"""A proximal Newton step of the elastic net that is solved over the rows, for when columns outnumber them.

The step minimises the penalty plus a quadratic model of the loss. Let β be the present coefficients, g the
loss's gradient, B its Hessian over η, and h the step's change in η. The model's gradient after the step is
g + X′Bh, so given h each new coefficient follows by soft thresholding:

    b(h) = soft(z, threshold) / (λ ridge),   where z = −g − X′Bh.

The step is therefore the root of h − X(b(h) − β), which has one unknown for each row and is the gradient of
a convex dual problem. The semismooth Newton method finds it, however nearly equal the columns are (Li, Sun
and Toh, 2018; Boschi, Reimherr and Chiaromonte, 2020). Every block must be a single coefficient.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that asks for steps.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, inlined, kernel, subroutine
from regspec.solvers.kernels.blas import TRANSPOSED, daxpy, ddot, dger, dgetrf, dgetrs
from regspec.solvers.kernels.columns import combine, unpack
from regspec.solvers.kernels.path.constants import MOST_BISECTIONS, MOST_DUAL_ITERATIONS, WOLFE_SLOPE
from regspec.solvers.kernels.path.row_hessian import freeze_hessian, times_frozen
from regspec.solvers.kernels.path.row_loss import (
    COLUMN_SCRATCH,
    ETA_SCRATCH,
    PICKED,
    PICKED_COLUMNS,
    RowLoss,
    equations_entered,
    fill_gradient,
    pick_equation,
)
from regspec.solvers.kernels.path.working_set import (
    ACTIVE_LIST,
    COLUMN,
    EQUATION,
    EVERY_SLOT,
    GRADIENT,
    NORM_OF_COLUMN,
    POINT,
    WorkingSet,
)

# The threshold on the side that a coefficient's sign forbids.
UNREACHABLE = 1e300

# The rows of `Dual.by_slot`.
Z = 0
Z_CHANGE = 1  # what H_CHANGE adds to z
LOWER_THRESHOLD = 2  # b is 0 while z is between these two
UPPER_THRESHOLD = 3
INVERSE_RIDGE = 4  # 1 / (λ ridge)
NEW_COEFFICIENT = 5  # b
NEW_SIGN = 6  # that of b; always 1 for a coefficient with no kink at 0
BY_SLOT_ROWS = 7

# The rows of `Dual.by_row`.
H = 0
H_CHANGE = 1  # Newton's change to h
B_H_CHANGE = 2  # B times that


class Dual(NamedTuple):
    """It holds the Newton system for h, part of which is carried from one step to the next."""

    outer_products: Floats  # by equation: Σ xx′ / ridge over the blocks that are `in_dual_system`
    least_ridge: float  # for a column of norm 1. A coefficient with less is tied to its present value
    # The rest is room to work in.
    jacobian: Floats
    pivots: Ints
    by_row: Floats
    by_slot: Floats


@kernel
def dual_step(dual: Dual, rows: RowLoss, work: WorkingSet, lambda_: float) -> None:
    """Move POINT to the minimum of the model there, or part of the way if recent steps have failed."""
    state = work.state[0]
    by_slot = dual.by_slot
    freeze_hessian(rows)
    _start(dual, work, lambda_)
    for iteration in range(MOST_DUAL_ITERATIONS):
        _factorise_jacobian(dual, rows, work, lambda_)
        _newton_change(dual, rows, work)
        # The first change assumes the signs of β, not those of b(0), so the dual need not fall along it.
        length = _line_search(dual, work) if iteration else 1.0
        _slope(dual, work, length)
        daxpy(len(dual.jacobian), length, dual.by_row[H_CHANGE], 1, dual.by_row[H], 1)
        daxpy(state.n_slots, length, by_slot[Z_CHANGE], 1, by_slot[Z], 1)

        # The equation is linear while the signs stay the same, so it is then solved.
        settled = True
        for slot in range(state.n_slots):
            sign = np.sign(by_slot[NEW_COEFFICIENT, slot]) if work.blocks[slot].stops_at_zero else 1.0
            if sign != by_slot[NEW_SIGN, slot]:
                settled = False
            by_slot[NEW_SIGN, slot] = sign
        if settled:
            break

    point = work.vectors[POINT]
    held_back = 1 - 1.0 / (1 << (state.backtracks // 2))
    for slot in range(state.n_slots):
        new = by_slot[NEW_COEFFICIENT, slot]
        point[slot] = new + held_back * (point[slot] - new)


@bookkeeping
def _start(dual: Dual, work: WorkingSet, lambda_: float) -> None:
    """Set h to 0, and describe each coefficient there as if it kept its present sign."""
    by_slot = dual.by_slot
    vectors = work.vectors
    for i in range(len(dual.jacobian)):
        dual.by_row[H, i] = 0.0
    for slot in range(work.state[0].n_slots):
        block = work.blocks[slot]
        present = vectors[POINT, slot]
        ridge = max(block.ridge, dual.least_ridge * vectors[NORM_OF_COLUMN, slot] ** 2)
        z = lambda_ * (ridge - block.ridge) * present - vectors[GRADIENT, slot]
        lower = -UNREACHABLE if block.sign > 0 else -block.threshold
        upper = UNREACHABLE if block.sign < 0 else block.threshold
        sign = np.sign(present) if block.stops_at_zero else 1.0
        by_slot[Z, slot] = z
        by_slot[LOWER_THRESHOLD, slot] = lower
        by_slot[UPPER_THRESHOLD, slot] = upper
        by_slot[INVERSE_RIDGE, slot] = 1 / (lambda_ * ridge)
        by_slot[NEW_SIGN, slot] = sign
        by_slot[NEW_COEFFICIENT, slot] = 0.0
        if sign:
            threshold = upper if sign > 0 else lower
            by_slot[NEW_COEFFICIENT, slot] = (z - threshold) * by_slot[INVERSE_RIDGE, slot]


@bookkeeping
def _factorise_jacobian(dual: Dual, rows: RowLoss, work: WorkingSet, lambda_: float) -> None:
    """List the non-zero coefficients as active, and factorise I + X diag(1 / (λ ridge)) X′B for them."""
    state = work.state[0]
    height = len(rows.x.ones)
    column = rows.by_row[COLUMN_SCRATCH, :height]

    # The sums of outer products are kept from call to call, so only the columns that changed are read.
    state.n_active = 0
    for slot in range(state.n_slots):
        block = work.blocks[slot]
        nonzero = dual.by_slot[NEW_SIGN, slot] != 0
        if nonzero != block.in_dual_system:
            weight = lambda_ * dual.by_slot[INVERSE_RIDGE, slot]
            total = dual.outer_products[work.indices[EQUATION, slot]]
            unpack(rows.x, work.indices[COLUMN, slot], column)
            dger(height, height, weight if nonzero else -weight, column, 1, column, 1, total, height)
            block.in_dual_system = nonzero
        if nonzero:
            work.indices[ACTIVE_LIST, state.n_active] = slot
            state.n_active += 1

    jacobian = dual.jacobian
    size = len(jacobian)
    for row in range(size):
        for i in range(size):
            jacobian[row, i] = 0.0
        jacobian[row, row] = 1.0
    product = rows.by_row[ETA_SCRATCH]
    for equation in range(rows.first_equation, rows.equations):
        first, stop = equations_entered(rows, equation)
        for i in range(height):
            times_frozen(rows, dual.outer_products[equation, i], equation, product)
            for entered in range(first, stop):
                daxpy(size, 1 / lambda_, product, 1, jacobian[entered * height + i], 1)
    dgetrf(size, size, jacobian, size, dual.pivots, work.lapack_info)


@bookkeeping
def _newton_change(dual: Dual, rows: RowLoss, work: WorkingSet) -> None:
    """Fill in H_CHANGE, B_H_CHANGE and Z_CHANGE, from the factorised Jacobian."""
    lists = rows.lists
    height = len(rows.x.ones)
    size = len(dual.jacobian)
    change = dual.by_row[H_CHANGE]
    b_change = dual.by_row[B_H_CHANGE]
    slots = work.indices[EVERY_SLOT, : work.state[0].n_slots]
    columns = work.indices[COLUMN]
    equations = work.indices[EQUATION]

    # The right-hand side is X(b − β) − h.
    for i in range(size):
        change[i] = -dual.by_row[H, i]
        b_change[i] = 0.0
    factors = rows.products[0]
    for equation in range(rows.first_equation, rows.equations):
        count = pick_equation(lists, slots, columns, equations, equation)
        for at in range(count):
            slot = lists[PICKED, at]
            factors[at] = dual.by_slot[NEW_COEFFICIENT, slot] - work.vectors[POINT, slot]
        first, stop = equations_entered(rows, equation)
        for entered in range(first, stop):
            part = change[entered * height : (entered + 1) * height]
            combine(rows.x, lists[PICKED_COLUMNS, :count], factors, part)
    dgetrs(TRANSPOSED, size, 1, dual.jacobian, size, dual.pivots, change, size, work.lapack_info)

    product = rows.by_row[ETA_SCRATCH]
    for equation in range(rows.equations):
        times_frozen(rows, change[equation * height : (equation + 1) * height], equation, product)
        daxpy(size, 1.0, product, 1, b_change, 1)
    fill_gradient(rows, slots, columns, equations, b_change, 0.0, dual.by_slot[Z_CHANGE])


@bookkeeping
def _line_search(dual: Dual, work: WorkingSet) -> float:
    """Return the share of Newton's change at which the dual is nearly level, or 1 if it still falls there."""
    nearly_level = WOLFE_SLOPE * abs(_slope(dual, work, 0.0))
    low = 0.0
    high = 1.0
    length = high
    for _ in range(MOST_BISECTIONS):
        slope = _slope(dual, work, length)
        if slope <= nearly_level and (length == 1 or slope >= -nearly_level):
            break
        if slope > 0:
            high = length
        else:
            low = length
        length = 0.5 * (low + high)
    return length


@subroutine
def _slope(dual: Dual, work: WorkingSet, length: float) -> float:
    """Return the dual's slope after this share of Newton's change, and set NEW_COEFFICIENT to b there."""
    by_row = dual.by_row
    size = len(dual.jacobian)
    point = work.vectors[POINT]
    z = dual.by_slot[Z]
    z_change = dual.by_slot[Z_CHANGE]
    lower = dual.by_slot[LOWER_THRESHOLD]
    upper = dual.by_slot[UPPER_THRESHOLD]
    inverse_ridge = dual.by_slot[INVERSE_RIDGE]
    new = dual.by_slot[NEW_COEFFICIENT]

    slope = ddot(size, by_row[B_H_CHANGE], 1, by_row[H], 1)
    slope += length * ddot(size, by_row[B_H_CHANGE], 1, by_row[H_CHANGE], 1)
    for slot in range(work.state[0].n_slots):
        moved = z[slot] + length * z_change[slot]
        new[slot] = _soft_threshold(moved, lower[slot], upper[slot]) * inverse_ridge[slot]
        slope += z_change[slot] * (new[slot] - point[slot])
    return slope


@inlined
def _soft_threshold(z: float, lower: float, upper: float) -> float:
    """Return how far z lies above `upper` or, as a negative number, below `lower`. Between them it is 0."""
    return max(z - upper, 0.0) + min(z - lower, 0.0)
