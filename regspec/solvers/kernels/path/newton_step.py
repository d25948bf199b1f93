"""Step 5 of the path kernel: a quasi-Newton step on the active set, which stops blocks at 0.

The direction is that of L-BFGS (Nocedal, 1980), whose first guess at the Hessian is the active set's Cholesky
factor or diagonal. With a factor, the step ends where the first block reaches 0, as in the active-set method
of Osborne, Presnell and Turlach (2000). With the diagonal it is taken whole, and every block that would pass
through 0 is set to 0, as in Andrew and Gao (2007).

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.

A *block* is one coefficient, or a term's several under a grouped penalty. A *knot* is a norm at which MCP or
SCAD changes from one quadratic piece to the next. Names in capitals are rows of `working_set.py`.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.compiling import bookkeeping, subroutine
from regspec.solvers.kernels.blas import daxpy, ddot
from regspec.solvers.kernels.cholesky import solve
from regspec.solvers.kernels.path.active_set import norm_curvature
from regspec.solvers.kernels.path.constants import MOST_FLATTENING, MOST_INACTIVE_SHARE
from regspec.solvers.kernels.path.working_set import (
    ACTIVE,
    ACTIVE_LIST,
    DIRECTION,
    INACTIVE,
    IS_ACTIVE,
    POINT,
    SCRATCH,
    SUBGRADIENT,
    UNIT,
    WorkingSet,
    block_dot,
    secant_row,
)

# The columns of `WorkingSet.secant_terms`. A secant is a step s and its change y in the gradient.
SECANT_CURVATURE = 0  # s′y, or 0 for a secant that is ignored
MULTIPLIER = 1  # the multiple of y that the first loop subtracts


@subroutine
def find_direction(work: WorkingSet, most_secants: int) -> None:
    """Set DIRECTION to the inverse Hessian times minus SUBGRADIENT, by the two-loop recursion of L-BFGS."""
    state = work.state[0]
    vectors = work.vectors
    terms = work.secant_terms
    direction = vectors[DIRECTION]
    is_active = vectors[IS_ACTIVE]
    subgradient = vectors[SUBGRADIENT]
    n_slots = state.n_slots
    n_secants = min(state.n_secants, most_secants)
    for slot in range(n_slots):
        direction[slot] = -subgradient[slot] if is_active[slot] else 0.0

    # The first loop runs from the newest secant to the oldest.
    newest_change = subgradient  # a placeholder, which is not used while `newest_curvature` is 0
    newest_curvature = 0.0
    for age in range(n_secants):
        row = secant_row(vectors, state.n_secants - 1 - age)
        step = vectors[row]
        change = vectors[row + 1]
        curvature = 0.0
        along = 0.0
        square = 0.0
        active_square = 0.0
        for slot in range(n_slots):
            active_step = step[slot] * is_active[slot]
            curvature += active_step * change[slot]
            along += active_step * direction[slot]
            square += step[slot] * step[slot]
            active_square += active_step * active_step
        terms[age, SECANT_CURVATURE] = 0.0
        if curvature > 0 and active_square > (1 - MOST_INACTIVE_SHARE) * square:
            terms[age, SECANT_CURVATURE] = curvature
            terms[age, MULTIPLIER] = along / curvature
            daxpy(n_slots, -terms[age, MULTIPLIER], change, 1, direction, 1)
            if newest_curvature == 0:
                newest_change = change
                newest_curvature = curvature

    # The first guess at the inverse Hessian comes between the loops.
    if state.has_factor:
        _solve_by_factor(work)
        scale = 1.0
        # As rows become separated the whole Hessian shrinks, and steps by an older one would fall short.
        if 0 < state.curvature_norm < state.frozen_curvature_norm and not work.concave:
            scale = min(state.frozen_curvature_norm / state.curvature_norm, MOST_FLATTENING)
    else:
        scale = _solve_by_diagonal(work, newest_change, newest_curvature)
    for slot in range(n_slots):
        direction[slot] *= scale * is_active[slot]

    # The second loop runs from the oldest secant to the newest.
    for age in range(n_secants - 1, -1, -1):
        if terms[age, SECANT_CURVATURE]:
            row = secant_row(vectors, state.n_secants - 1 - age)
            step = vectors[row]
            along = ddot(n_slots, vectors[row + 1], 1, direction, 1)
            correction = terms[age, MULTIPLIER] - along / terms[age, SECANT_CURVATURE]
            for slot in range(n_slots):
                direction[slot] += correction * step[slot] * is_active[slot]


@bookkeeping
def _solve_by_factor(work: WorkingSet) -> None:
    """Multiply the active part of DIRECTION by the inverse of the factored Hessian."""
    n_active = work.state[0].n_active
    active = work.indices[ACTIVE_LIST]
    direction = work.vectors[DIRECTION]
    gathered = work.vectors[SCRATCH]
    for at in range(n_active):
        gathered[at] = direction[active[at]]
    solve(work.factor, n_active, gathered)
    for at in range(n_active):
        direction[active[at]] = gathered[at]


@bookkeeping
def _solve_by_diagonal(work: WorkingSet, change: Floats, curvature: float) -> float:
    """Multiply the active part of DIRECTION by the inverse of the Hessian's diagonal blocks, D.

    Returns the scale s′y / y′D⁻¹y that makes D⁻¹ agree with the newest secant, whose y is `change` and whose
    s′y is `curvature`. If that is 0 there is no secant, and the last scale is kept, up to 1.
    """
    state = work.state[0]
    direction = work.vectors[DIRECTION]
    unit = work.vectors[UNIT]
    change_square = 0.0
    for at in range(state.n_blocks):
        block = work.blocks[at]
        if block.status == ACTIVE:
            # The curvature is `radial` along the block's own direction, and `radial + extra` across it.
            radial = block.loss_curvature + block.ridge_curvature
            extra = norm_curvature(block)
            inverse = 1 / (radial + extra)
            outward = 0.0
            if extra:
                outward = block_dot(unit, direction, block.start, block.stop) * extra / radial
            for slot in range(block.start, block.stop):
                change_square += change[slot] * inverse * change[slot]
                direction[slot] = (direction[slot] + outward * unit[slot]) * inverse
    if curvature:
        state.diagonal_scale = curvature / change_square
    else:
        state.diagonal_scale = min(state.diagonal_scale, 1.0)
    return state.diagonal_scale


@bookkeeping
def take_step(work: WorkingSet, lambda_: float, length: float) -> float:
    """Move POINT by `length` times DIRECTION or, with a factor, until a block reaches 0 or a knot.

    Blocks that reach 0 become inactive. Returns the length that is left. In the quadratic model the
    subgradient has then shrunk by the same share on every block, so the step can go on without a new one.
    """
    state = work.state[0]
    point = work.vectors[POINT]
    direction = work.vectors[DIRECTION]
    unit = work.vectors[UNIT]

    # Find how far each block can go on its smooth piece of the penalty.
    taken = length
    for at in range(state.n_blocks):
        block = work.blocks[at]
        block.to_zero = np.inf
        block.to_knot = np.inf
        if block.status == ACTIVE and block.stops_at_zero:
            outward = block_dot(unit, direction, block.start, block.stop)
            if block.norm == 0:
                # From 0, the penalty is smooth only along the gradient.
                for slot in range(block.start, block.stop):
                    direction[slot] = outward * unit[slot]
            norm = block_dot(unit, point, block.start, block.stop)
            # Several coefficients that are past the end of a concave penalty can go round 0.
            if outward < 0 and (block.threshold > 0 or block.stop == block.start + 1):
                block.to_zero = max(norm, 0.0) / -outward
            if block.shift < 0 and block.on_concave_piece and outward != 0:
                # The concave piece runs from `plateau` to `plateau + 1`, in units of λ × lasso / concavity.
                end = work.plateau + 1 if outward > 0 else work.plateau
                knot = lambda_ * block.lasso * end / block.concavity
                block.to_knot = max((knot - norm) / outward, 0.0)
            if state.has_factor:
                taken = min(taken, min(block.to_zero, block.to_knot))

    for at in range(state.n_blocks):
        block = work.blocks[at]
        if block.status == ACTIVE:
            if block.to_knot <= taken:
                block.on_concave_piece = 0
            # Blocks that reach 0 together, but for rounding, all stop.
            stops = block.to_zero <= taken * (1 + 1e-12)
            if stops:
                block.status = INACTIVE
                state.needs_pruning = 1
            for slot in range(block.start, block.stop):
                point[slot] = 0.0 if stops else point[slot] + taken * direction[slot]
    return length - taken
