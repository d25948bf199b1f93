"""One quasi-Newton step on the active set, which stops blocks at 0 rather than let them change sign.

The factor is corrected by the latest steps as in L-BFGS (Nocedal, 1980). With a factor, the step is that
of the active-set method of Osborne, Presnell and Turlach (2000). With the diagonal alone it is projected,
as in Andrew and Gao (2007).
"""

import numpy as np

from regspec.solvers.kernels.active_set import bend
from regspec.solvers.kernels.blas import daxpy, ddot
from regspec.solvers.kernels.cholesky import solve
from regspec.solvers.kernels.lean import bookkeeping, subroutine
from regspec.solvers.kernels.working_set import (
    ACTIVE,
    IS_ACTIVE,
    MEMBERS,
    MOVE,
    OUTSIDE,
    POINT,
    SECANTS,
    SPARE,
    SUBGRADIENT,
    UNIT,
    WorkingSet,
    inner,
)

# A remembered step is ignored if more than this share of its square is in blocks that have since left.
MOST_LOST = 1e-3


@subroutine
def find_direction(work: WorkingSet, depth: int) -> None:
    """Leave in MOVE the inverse Hessian times the negative subgradient, using `depth` secants."""
    tally, vectors, pairs = work.tally[0], work.vectors, work.pairs
    move, is_active, subgradient, spare = (
        vectors[MOVE],
        vectors[IS_ACTIVE],
        vectors[SUBGRADIENT],
        vectors[SPARE],
    )
    count, depth, ring = tally.count, min(tally.secants, depth), len(vectors) - SECANTS
    for j in range(count):
        move[j] = -subgradient[j] if is_active[j] else 0.0
    latest, newest_curvature = subgradient, 0.0
    for age in range(depth):
        place = SECANTS + 2 * (tally.secants - 1 - age) % ring
        step, response = vectors[place], vectors[place + 1]
        curvature = along = whole = remains = 0.0
        for j in range(count):
            own = step[j] * is_active[j]
            curvature, along = curvature + own * response[j], along + own * move[j]
            whole, remains = whole + step[j] * step[j], remains + own * own
        pairs[age, 0] = 0.0
        if curvature > 0 and remains > (1 - MOST_LOST) * whole:
            pairs[age, 0], pairs[age, 1] = curvature, along / curvature
            daxpy(count, -pairs[age, 1], response, 1, move, 1)
            if not newest_curvature:
                latest, newest_curvature = response, curvature
    scale = 1.0
    if tally.factored:
        members = work.indices[MEMBERS]
        for at in range(tally.size):
            spare[at] = move[members[at]]
        solve(work.upper, tally.size, spare)
        for at in range(tally.size):
            move[members[at]] = spare[at]
    else:
        unit, square = vectors[UNIT], 0.0
        for at in range(tally.blocks):
            block = work.blocks[at]
            if block.status == ACTIVE:
                soft, across = block.diagonal + block.stiffness, bend(block)
                outward = inner(unit, move, block.start, block.stop) * across / soft if across else 0.0
                inverse = 1 / (soft + across)
                for j in range(block.start, block.stop):
                    square += latest[j] * inverse * latest[j]
                    move[j] = (move[j] + outward * unit[j]) * inverse
        # The diagonal is scaled to agree with the latest step.
        scale = tally.scale = newest_curvature / square if newest_curvature else min(tally.scale, 1.0)
    for j in range(count):
        move[j] *= scale * is_active[j]
    for age in range(depth - 1, -1, -1):
        if pairs[age, 0]:
            place = SECANTS + 2 * (tally.secants - 1 - age) % ring
            step = vectors[place]
            gap = pairs[age, 1] - ddot(count, vectors[place + 1], 1, move, 1) / pairs[age, 0]
            for j in range(count):
                move[j] += gap * step[j] * is_active[j]


@bookkeeping
def advance(work: WorkingSet, lambda_: float, reach: float) -> float:
    """Move the point by the share `reach` of MOVE or, with a factor, until a block ends its smooth piece.

    Returns the share that is left. What remains of the subgradient is that share of it on every block.
    """
    tally, point, move, unit = work.tally[0], work.vectors[POINT], work.vectors[MOVE], work.vectors[UNIT]
    share = reach
    for at in range(tally.blocks):
        block = work.blocks[at]
        block.to_zero = block.to_edge = np.inf
        if block.status == ACTIVE and block.kinked:
            outward = inner(unit, move, block.start, block.stop)
            # From 0, the penalty is smooth only along the gradient.
            for j in range(block.start, block.stop if block.length == 0 else 0):
                move[j] = outward * unit[j]
            length = inner(unit, point, block.start, block.stop)
            # Several coefficients that are past a concave penalty can go round 0.
            if outward < 0 and (block.threshold > 0 or block.stop == block.start + 1):
                block.to_zero = max(length, 0.0) / -outward
            if block.shift < 0 and block.curved and outward:
                edge = lambda_ * block.lasso * (work.plateau + (outward > 0)) / block.concavity
                block.to_edge = max((edge - length) / outward, 0.0)
            if tally.factored:
                share = min(share, min(block.to_zero, block.to_edge))
    for at in range(tally.blocks):
        block = work.blocks[at]
        if block.status == ACTIVE:
            stopped = block.to_zero <= share * (1 + 1e-12)
            block.curved &= block.to_edge > share
            if stopped:
                block.status, tally.unpruned = OUTSIDE, 1
            for j in range(block.start, block.stop):
                point[j] = 0.0 if stopped else point[j] + share * move[j]
    return reach - share
