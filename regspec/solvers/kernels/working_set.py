"""The blocks of coefficients that the path kernel works on, and all that it knows of them.

The penalty is λ Σ (lasso ‖b‖ + ridge ‖b‖²/2) over blocks. A block of one coefficient gives the elastic net
(Zou and Hastie, 2005), and a wider one the group lasso (Yuan and Lin, 2006). With a concavity, the lasso's
weight falls as ‖b‖ grows: that is MCP (Zhang, 2010) or, after a plateau, SCAD (Fan and Li, 2001).

A block that is enrolled takes the next free slots, so every loop runs over the start of an array.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.lean import inlined, kernel

# The rows of `Blocks.table`.
LASSO, RIDGE, CONCAVITY, SIGN, GAUGE, SPREAD, DAMPING = range(7)


class Blocks(NamedTuple):
    """All those of a problem. A block that has a sign, or no lasso weight, has one coefficient."""

    starts: Ints
    columns: Ints  # by coefficient
    equations: Ints  # by coefficient: the row of the linear predictor that it enters
    table: Floats


# A block's status. A dependent one is outside, and was last found to be in the span of the active ones.
OUTSIDE, DEPENDENT, ACTIVE = range(3)

BLOCK = np.dtype(
    [
        ("start", np.int64),
        ("stop", np.int64),
        ("number", np.int64),  # among all blocks
        ("status", np.int16),
        ("spanned", np.int16),  # whether a step over the rows has it as a member
        ("kinked", np.int16),  # whether a step must stop at 0
        ("curved", np.int16),  # whether it is where the threshold falls
        ("lasso", np.float64),
        ("ridge", np.float64),
        ("concavity", np.float64),  # how fast the threshold falls with ‖b‖
        ("sign", np.float64),  # that the coefficient must have, or 0
        ("gauge", np.float64),  # violations are measured in units of λ × gauge
        ("damping", np.float64),  # curvature that steps may assume, beyond that of the objective
        ("stiffness", np.float64),  # that and the ridge's, at this λ
        ("length", np.float64),  # ‖b‖
        ("threshold", np.float64),  # the slope of the lasso's part at that length
        ("violation", np.float64),  # at 0: by how much the gradient passes the threshold
        ("excess", np.float64),  # the violation of the KKT conditions, as a multiple of what is allowed
        ("diagonal", np.float64),  # the loss's curvature, once the block has been active
        ("bend", np.float64),  # the penalty's curvature across b, as it is in the factor
        ("shift", np.float64),  # what a concave penalty has added to its diagonal there
        ("to_zero", np.float64),  # the share of a step that takes it to 0
        ("to_edge", np.float64),  # and that which takes it off the curve
    ]
)

TALLY = np.dtype(
    [
        ("blocks", np.int64),  # enrolled
        ("count", np.int64),  # their coefficients
        ("wanted", np.int64),  # coefficients for which there was no room
        ("size", np.int64),  # active coefficients
        ("unpruned", np.int64),  # whether some of them have since left
        ("factored", np.int64),  # 0 while only the Hessian's diagonal is used
        ("dual", np.int64),  # whether steps are solved over the rows instead
        ("rough", np.int64),  # whether the Hessian is in single precision
        ("coupled", np.int64),  # whether it then allows for any coupling of rows, as by risk sets
        ("secants", np.int64),  # steps remembered since the Hessian was renewed
        ("done", np.int64),  # values of λ that are solved
        ("rounds", np.int64),  # iterations at the present one
        ("admitted", np.int64),  # the last of them in which a block entered
        ("backtracks", np.int64),  # rises by 2 at a failed step, and falls by 1 at a good one
        ("has_base", np.int64),  # whether the base has been evaluated
        ("screens", np.int64),  # how often the other blocks have been screened
        ("value", np.float64),  # the loss at the base
        ("blur", np.float64),  # the error that single precision has left in the gradient, per unit of spread
        ("curvature", np.float64),  # the root mean square over rows, at the base
        ("misfit", np.float64),  # the norm of the residuals there
        ("jitter", np.float64),  # added to the factored Hessian's diagonal, as a share of it
        ("lift", np.float64),  # the same for the next entrants only, under a concave penalty
        ("scale", np.float64),  # what the secants last made of the diagonal's inverse
        ("credit", np.float64),  # how far the objective may rise, for having lately fallen
    ]
)

# The rows of `WorkingSet.indices`. MEMBERS lists the active slots in the factor's order, whole blocks
# together. SLOTS counts from 0.
ENTRY, COLUMN, EQUATION, OWNER, MEMBERS, SLOTS = range(6)
# The rows of `WorkingSet.vectors`. The base is the last point that was accepted. UNIT is each block's
# direction: that of its coefficients or, if those are 0, the one in which they would start.
POINT, GRADIENT, BASE, BASE_GRADIENT, UNIT, SUBGRADIENT, MOVE, IS_ACTIVE, SIZE, SPARE = range(10)
# Then come two rings of pairs: the last solutions and their gradients, and the last steps and the changes
# that they made to the objective's gradient.
SOLUTIONS, REMEMBERED = 10, 3
SECANTS = SOLUTIONS + 2 * REMEMBERED


class WorkingSet(NamedTuple):
    tally: Any  # one TALLY record
    blocks: Any  # BLOCK records
    indices: Ints  # by slot
    vectors: Floats  # by slot; SIZE is the spread of its column
    upper: Floats  # the Cholesky factor
    info: Ints  # LAPACK's
    pairs: Floats  # by secant: the two numbers of the L-BFGS recursion
    level: float  # the size of the residuals, so that a gradient is at most level × spread
    gain: float  # how far residuals move for a unit change in the linear predictor
    tilt: float  # the largest mean of a column, as a multiple of its spread
    concave: bool
    plateau: float  # the threshold stays whole until concavity × ‖b‖ is this share of it


@kernel
def enrol(work: WorkingSet, blocks: Blocks, numbers: Ints) -> None:
    """Add these blocks at 0, and count in `wanted` what does not fit."""
    tally, indices, table = work.tally[0], work.indices, blocks.table
    for at in range(len(numbers)):
        number = numbers[at]
        first, width = blocks.starts[number], blocks.starts[number + 1] - blocks.starts[number]
        if tally.wanted or tally.count + width > indices.shape[1]:
            tally.wanted += width
            continue
        block = work.blocks[tally.blocks]
        block.start, block.stop, block.number = tally.count, tally.count + width, number
        block.lasso, block.ridge, block.sign = table[LASSO, number], table[RIDGE, number], table[SIGN, number]
        block.concavity, block.gauge = table[CONCAVITY, number], table[GAUGE, number]
        block.damping, block.kinked = table[DAMPING, number], block.lasso > 0 or block.sign != 0
        while tally.count < block.stop:
            slot, entry = tally.count, first + tally.count - block.start
            indices[ENTRY, slot], indices[OWNER, slot], indices[SLOTS, slot] = entry, tally.blocks, slot
            indices[COLUMN, slot], indices[EQUATION, slot] = blocks.columns[entry], blocks.equations[entry]
            work.vectors[SIZE, slot] = table[SPREAD, number]
            tally.count += 1
        tally.blocks += 1


@inlined
def inner(first: Floats, second: Floats, start: int, stop: int) -> float:
    total = first[start] * second[start]
    # Most blocks have one coefficient, and a `for` loop would spend longer preparing to vectorise.
    while stop > start + 1:
        stop -= 1
        total += first[stop] * second[stop]
    return total


@inlined
def norm(vector: Floats, start: int, stop: int) -> float:
    return abs(vector[start]) if stop == start + 1 else np.sqrt(inner(vector, vector, start, stop))
