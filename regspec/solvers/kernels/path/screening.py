"""Step 3 of the path kernel: check the blocks outside the working set, without reading most of them.

Such a block is 0, which is optimal while λ is above its *entry λ*, ‖gradient‖ / lasso weight. Each block
remembers its entry λ from the last time that its columns were read. Since then the residual has moved, to a
multiple of the old one plus a remainder, so by the Cauchy–Schwarz inequality

    entry λ now  ≤  multiple × entry λ then  +  sensitivity × ‖remainder‖,

where the sensitivity is the column's norm over the lasso weight (Fujiwara and others, 2016). Only blocks
whose bound is above a cutoff are read. Those whose entry λ really is above it join the working set. The
cutoff is a little below λ, so that they join early, as by the strong rule (Tibshirani and others, 2012).

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.

Beside an intercept the norm is taken about the column's mean. That is valid because screening runs only once
the working set is solved, and the intercept's score equation then makes the residuals sum to 0.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, subroutine
from regspec.solvers.kernels.blas import dcopy, ddot
from regspec.solvers.kernels.path.constants import REMEMBERED_SOLUTIONS, SCREENING_ERROR
from regspec.solvers.kernels.path.row_loss import (
    INVERSE_ROOT_WEIGHT,
    RESIDUAL,
    WANTED,
    RowLoss,
    fill_gradient,
)
from regspec.solvers.kernels.path.working_set import (
    COLUMN,
    EQUATION,
    EVERY_SLOT,
    GRADIENT,
    LASSO,
    PREVIOUS_GRADIENT,
    SIGN,
    Blocks,
    WorkingSet,
    add_blocks,
    block_norm,
    solution_row,
)

# The columns of `Screen.movement`.
MULTIPLE = 0
REMAINDER = 1


class Screen(NamedTuple):
    """What screening remembers. Its arrays are empty if every block is in the working set from the start."""

    blocks: Blocks
    entry_lambda: Floats  # by block, from when it was last read; 0 for one in the working set
    sensitivity: Floats  # by block; 0 for one in the working set, which is so never a suspect
    last_read: Ints  # by block: the number of the screening that read it
    residuals: Floats  # a ring buffer of the last screenings' residuals, over √weight
    # The rest is room to work in.
    movement: Floats  # by the age of a remembered residual, with a last row for those that are forgotten
    suspects: Ints
    gradient: Floats


@bookkeeping
def screen_blocks(screen: Screen, rows: RowLoss, work: WorkingSet, cutoff: float) -> bool:
    """Add to the working set the blocks whose entry λ is above `cutoff`, and return whether any was added.

    Their gradients are filled in. Any for which there is no room are counted in `slots_wanted`.
    """
    state = work.state[0]
    old_blocks = state.n_blocks
    old_slots = state.n_slots
    if old_blocks >= len(screen.entry_lambda):
        return False
    blocks = screen.blocks
    starts = blocks.starts
    suspects = screen.suspects
    residual = rows.by_row[RESIDUAL]

    # Find the gradients of the blocks that the bound does not clear, in single precision if X has that copy.
    n_suspects = _list_suspects(screen, rows, work, cutoff)
    wanted = rows.lists[WANTED]
    n_wanted = 0
    for at in range(n_suspects):
        for coefficient in range(starts[suspects[at]], starts[suspects[at] + 1]):
            wanted[n_wanted] = coefficient
            n_wanted += 1
    gradient = screen.gradient
    single_scale = work.residual_scale if len(rows.single_column) else 0.0
    fill_gradient(rows, wanted[:n_wanted], blocks.columns, blocks.equations, residual, single_scale, gradient)

    # Keep those that are above the cutoff, or within single precision's error of it.
    error = screen.movement[0, REMAINDER]
    n_joining = 0
    start = starts[0]  # which is 0. A literal would make numba compile `block_norm` again
    for at in range(n_suspects):
        number = suspects[at]
        stop = start + starts[number + 1] - starts[number]
        entry_lambda = block_norm(gradient, start, stop) / blocks.table[LASSO, number]
        screen.entry_lambda[number] = entry_lambda
        screen.last_read[number] = state.n_screenings
        if blocks.table[SIGN, number] * gradient[start] > 0:
            entry_lambda = 0.0  # the gradient only pushes the coefficient against its bound
        if entry_lambda + screen.sensitivity[number] * error > cutoff:
            suspects[n_joining] = number
            n_joining += 1
        start = stop
    add_blocks(work, blocks, suspects[:n_joining])
    for at in range(state.n_blocks - old_blocks):
        screen.entry_lambda[suspects[at]] = 0.0
        screen.sensitivity[suspects[at]] = 0.0
    if state.n_slots == old_slots:
        return False

    # Give them exact gradients. The predictor takes these to have been the same at earlier λ.
    vectors = work.vectors
    slots = work.indices[EVERY_SLOT, old_slots : state.n_slots]
    exact = vectors[GRADIENT, old_slots:]
    fill_gradient(rows, slots, work.indices[COLUMN], work.indices[EQUATION], residual, 0.0, exact)
    dcopy(len(slots), exact, 1, vectors[PREVIOUS_GRADIENT, old_slots:], 1)
    for solution in range(REMEMBERED_SOLUTIONS):
        dcopy(len(slots), exact, 1, vectors[solution_row(solution) + 1, old_slots:], 1)
    return True


@subroutine
def _list_suspects(screen: Screen, rows: RowLoss, work: WorkingSet, cutoff: float) -> int:
    """List in `suspects` the blocks whose bound is above `cutoff`, and return how many there are."""
    state = work.state[0]
    state.n_screenings += 1
    now = state.n_screenings
    remembered, height = screen.residuals.shape
    latest = screen.residuals[now % remembered]
    residual = rows.by_row[RESIDUAL]
    inverse_root = rows.by_row[INVERSE_ROOT_WEIGHT]
    for i in range(height):
        latest[i] = residual[i] * inverse_root[i] / work.residual_scale

    # Regress the residual on each remembered one.
    movement = screen.movement
    square = ddot(height, latest, 1, latest, 1)
    for age in range(remembered):
        older = screen.residuals[(now - age) % remembered]
        product = ddot(height, latest, 1, older, 1)
        older_square = ddot(height, older, 1, older, 1) + 1e-300
        remainder = np.sqrt(abs(square - product * product / older_square))
        movement[age, MULTIPLE] = abs(product / older_square)
        movement[age, REMAINDER] = (remainder + SCREENING_ERROR * np.sqrt(square)) * work.residual_scale
    movement[remembered, MULTIPLE] = 0.0
    movement[remembered, REMAINDER] = 1e300

    # This loop runs over every block. Unsigned indices spare numba's test for negative ones.
    entry_lambda = screen.entry_lambda
    sensitivity = screen.sensitivity
    count = np.uint64(0)
    for number in range(len(entry_lambda)):
        row = np.uint64(min(now - screen.last_read[number], remembered))
        bound = (
            entry_lambda[number] * movement[row, MULTIPLE] + sensitivity[number] * movement[row, REMAINDER]
        )
        # Writing first, and counting only a suspect, leaves no branch for the processor to mispredict.
        screen.suspects[count] = number
        if bound > cutoff:
            count += np.uint64(1)
    return int(np.int64(count))
