"""The data of the path kernel: the coefficients that it is working on, and all that it knows of them.

Coefficients come in *blocks*, and the penalty is λ Σ (lasso ‖b‖ + ridge ‖b‖²/2) over blocks b. Blocks of
one coefficient give the elastic net (Zou and Hastie, 2005), and wider ones the group lasso (Yuan and Lin,
2006). A block's *threshold* is the slope of the lasso's part, λ × lasso. Under a concave penalty it falls as
‖b‖ grows: that is MCP (Zhang, 2010) or, after a plateau, SCAD (Fan and Li, 2001).

Three nested sets of blocks appear throughout:

- all those of the problem, in `Blocks`;
- the *working set*, whose gradients are found at every iteration. The other blocks are 0;
- the *active set*, which the next step may move.

Each coefficient of the working set has a *slot*, which is its position in the arrays here. Slots are filled
in order, so every loop runs over the start of an array. Vectors are rows of one matrix, with a constant to
name each row, because numba's compile time grows with the number of arrays that functions pass around.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import inlined, kernel
from regspec.solvers.kernels.path.constants import REMEMBERED_SOLUTIONS

# The rows of `Blocks.table`. `BLOCK`, below, explains those that have a field of the same name.
LASSO = 0
RIDGE = 1
CONCAVITY = 2
SIGN = 3
KKT_UNIT = 4
DAMPING = 5
COLUMN_NORM = 6  # the weighted norm of each of the block's columns, about its mean
TABLE_ROWS = 7


class Blocks(NamedTuple):
    """All the blocks of a problem. One that has a sign, or no lasso weight, has a single coefficient."""

    starts: Ints  # block k has the coefficients starts[k]:starts[k + 1]
    columns: Ints  # by coefficient: the column of X that it multiplies
    equations: Ints  # by coefficient: the equation of the linear predictor that it enters
    table: Floats  # TABLE_ROWS by blocks


# The status of a block in the working set.
INACTIVE = 0
DEPENDENT = 1  # inactive, because it was found to lie in the span of the active columns
ACTIVE = 2

BLOCK = np.dtype(
    [
        # These are fixed when the block joins the working set.
        ("start", np.int64),  # its first slot
        ("stop", np.int64),  # one past its last
        ("lasso", np.float64),  # the penalty's weights, for λ = 1
        ("ridge", np.float64),
        ("concavity", np.float64),  # how fast the threshold falls with ‖b‖
        ("sign", np.float64),  # the sign that the coefficient must have, or 0 for either
        ("kkt_unit", np.float64),  # the tolerance is a share of λ × kkt_unit
        ("damping", np.float64),  # curvature that steps may assume, beyond that of the objective
        ("stops_at_zero", np.int16),  # whether the objective has a kink or a bound at 0
        # These change as the kernel runs.
        ("status", np.int16),
        ("in_dual_system", np.int16),  # see `dual_step.py`
        ("on_concave_piece", np.int16),  # whether ‖b‖ is where the threshold falls
        ("norm", np.float64),  # ‖b‖
        ("threshold", np.float64),  # at that norm
        ("ridge_curvature", np.float64),  # λ × ridge, plus the damping that is now in force
        ("past_threshold", np.float64),  # for a block at 0: the gradient's norm less the threshold
        ("violation", np.float64),  # of the KKT conditions, as a multiple of what is allowed
        ("loss_curvature", np.float64),  # the Hessian's diagonal element, from when it last became active
        ("norm_curvature", np.float64),  # the curvature of threshold × ‖b‖ that the factor holds
        ("shift", np.float64),  # what has been added to its diagonal there, under a concave penalty
        ("to_zero", np.float64),  # the length of step that takes it to 0
        ("to_knot", np.float64),  # the length of step that takes it off the concave piece
    ]
)

STATE = np.dtype(
    [
        # The sizes of the sets.
        ("n_blocks", np.int64),  # in the working set
        ("n_slots", np.int64),  # their coefficients
        ("n_active", np.int64),  # coefficients in the active list
        ("slots_wanted", np.int64),  # coefficients that should join the working set, but have no room
        ("needs_pruning", np.int64),  # whether the active list holds blocks that have become inactive
        # Progress along the path.
        ("n_solved", np.int64),  # values of λ
        ("n_screenings", np.int64),
        ("iterations", np.int64),  # at the present λ
        ("last_entry", np.int64),  # the last of those iterations in which a block became active
        ("backtracks", np.int64),  # rises by 2 at a failed step, and falls by 1 at a good one
        ("accepted", np.int64),  # whether the last point that was evaluated was accepted
        ("loss", np.float64),  # at that point
        ("allowed_rise", np.float64),  # in the objective, at the next step
        # The approximation to the Hessian.
        ("has_factor", np.int64),  # 1 for a Cholesky factor, and 0 for the diagonal alone
        ("single_hessian", np.int64),  # whether the factor's matrix is summed in single precision
        ("use_dual", np.int64),  # whether dual steps replace it
        ("n_secants", np.int64),  # steps taken since it was renewed
        ("jitter", np.float64),  # the share of the diagonal that is added to it
        ("entry_shift", np.float64),  # a further share, for the next entrants only
        ("diagonal_scale", np.float64),  # the multiple of the diagonal's inverse that the secants favour
        ("frozen_curvature_norm", np.float64),  # `curvature_norm`, when the Hessian was renewed
        # The control of single precision: see `row_loss.py`.
        ("gradient_error", np.float64),  # built up so far, for a column of norm 1
        ("violation", np.float64),  # the last that was measured at this λ; until then ∞
        ("curvature_norm", np.float64),  # the weighted norm of the rows' curvatures
        ("residual_norm", np.float64),  # and that of their residuals
    ]
)

# The rows of `WorkingSet.indices`. The first five are by slot.
COEFFICIENT = 0  # its position among all the coefficients of `Blocks`
COLUMN = 1
EQUATION = 2
BLOCK_OF = 3  # its block's position in `WorkingSet.blocks`
EVERY_SLOT = 4  # 0, 1, 2, …, for functions that take a list of slots
ACTIVE_LIST = 5  # the active slots in the factor's order, with each block's together
INDEX_ROWS = 6

# The rows of `WorkingSet.vectors`.
POINT = 0  # the coefficients
GRADIENT = 1  # of the loss
PREVIOUS = 2  # the last point at which the loss was evaluated
PREVIOUS_GRADIENT = 3
UNIT = 4  # b/‖b‖ for each block or, if b is 0, the direction in which it would start
SUBGRADIENT = 5  # the objective's shortest
DIRECTION = 6  # of the next step
IS_ACTIVE = 7  # 1 or 0, so that multiplying by it masks a vector
NORM_OF_COLUMN = 8
SCRATCH = 9
# Two ring buffers of pairs of rows follow: see `solution_row` and `secant_row`.
FIRST_SOLUTION = 10
FIRST_SECANT = FIRST_SOLUTION + 2 * REMEMBERED_SOLUTIONS


class WorkingSet(NamedTuple):
    """Everything that the kernel carries from one iteration, λ or call to the next."""

    state: Any  # an array of one STATE record
    blocks: Any  # an array of BLOCK records
    indices: Ints
    vectors: Floats
    factor: Floats  # its top left corner holds the upper Cholesky factor of the active set's Hessian
    lapack_info: Ints
    secant_terms: Floats  # room for two numbers a secant, in the L-BFGS recursion
    residual_scale: float  # a gradient is at most about this times its column's norm
    curvature_scale: float  # how far a typical residual moves for a unit change in the linear predictor
    off_centre: float  # the largest mean of a column, in its standard deviations
    concave: bool
    plateau: float  # the threshold starts to fall where concavity × ‖b‖ is this share of it


@kernel
def add_blocks(work: WorkingSet, blocks: Blocks, numbers: Ints) -> None:
    """Add the blocks with these numbers to the working set, in order and at 0.

    From the first that does not fit, their coefficients are only counted, in `slots_wanted`.
    """
    state = work.state[0]
    indices = work.indices
    table = blocks.table
    for at in range(len(numbers)):
        number = numbers[at]
        first = blocks.starts[number]
        width = blocks.starts[number + 1] - first
        if state.slots_wanted or state.n_slots + width > indices.shape[1]:
            state.slots_wanted += width
            continue
        block = work.blocks[state.n_blocks]
        block.start = state.n_slots
        block.stop = state.n_slots + width
        block.lasso = table[LASSO, number]
        block.ridge = table[RIDGE, number]
        block.concavity = table[CONCAVITY, number]
        block.sign = table[SIGN, number]
        block.kkt_unit = table[KKT_UNIT, number]
        block.damping = table[DAMPING, number]
        block.stops_at_zero = block.lasso > 0 or block.sign != 0
        # A `for` loop would be vectorised, which only slows the usual block of one coefficient.
        while state.n_slots < block.stop:
            slot = state.n_slots
            coefficient = first + slot - block.start
            indices[COEFFICIENT, slot] = coefficient
            indices[COLUMN, slot] = blocks.columns[coefficient]
            indices[EQUATION, slot] = blocks.equations[coefficient]
            indices[BLOCK_OF, slot] = state.n_blocks
            indices[EVERY_SLOT, slot] = slot
            work.vectors[NORM_OF_COLUMN, slot] = table[COLUMN_NORM, number]
            state.n_slots += 1
        state.n_blocks += 1


@inlined
def solution_row(number: int) -> int:
    """Return the row of `vectors` for the solution at the λ with this number. Its gradient is in the next."""
    return FIRST_SOLUTION + 2 * (number % REMEMBERED_SOLUTIONS)


@inlined
def secant_row(vectors: Floats, number: int) -> int:
    """Return the row for the step with this number. The change that it made in the gradient is next."""
    return FIRST_SECANT + (2 * number) % (len(vectors) - FIRST_SECANT)


@inlined
def block_dot(first: Floats, second: Floats, start: int, stop: int) -> float:
    """Return the inner product of two vectors over start:stop, which must not be empty."""
    total = first[start] * second[start]
    # Most blocks have one coefficient, and a `for` loop would spend longer preparing to vectorise.
    while stop > start + 1:
        stop -= 1
        total += first[stop] * second[stop]
    return total


@inlined
def block_norm(vector: Floats, start: int, stop: int) -> float:
    """Return the Euclidean norm of a vector over start:stop."""
    if stop == start + 1:
        return abs(vector[start])
    return np.sqrt(block_dot(vector, vector, start, stop))
