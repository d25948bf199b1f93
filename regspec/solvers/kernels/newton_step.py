"""One quasi-Newton step on the active set, which stops blocks at 0 rather than let them change sign.

The factor is corrected by the latest steps as in L-BFGS (Nocedal, 1980). With a factor, the step is that
of the active-set method of Osborne, Presnell and Turlach (2000). With the diagonal alone it is projected,
as in Andrew and Gao (2007).
"""

from typing import NamedTuple

from regspec.arrays import Floats
from regspec.solvers.kernels.active_set import INSIDE, OUTSIDE, ActiveSet, bend, prune
from regspec.solvers.kernels.blas import daxpy, ddot
from regspec.solvers.kernels.cholesky import solve
from regspec.solvers.kernels.lean import spliced, subroutine
from regspec.solvers.kernels.optimality import Bearing, Penalty, inner

# A remembered step is ignored if more than this share of its square is in blocks that have since left.
MOST_LOST = 1e-3


class Memory(NamedTuple):
    """The latest steps, in rings, and room to work on them in the factor's order."""

    steps: Floats
    responses: Floats  # the change that each step made to the loss's gradient
    packed: Floats  # four more rows than those two have together
    factors: Floats  # by step: the two numbers of the L-BFGS recursion


@subroutine
def _direction(
    active: ActiveSet, penalty: Penalty, strength: float, bearing: Bearing, memory: Memory
) -> None:
    """Leave the inverse Hessian times the force in `active.spare`, by coefficient."""
    tally, members, owner, starts = active.tally[0], active.members, active.owner, penalty.starts
    steps, responses, packed, factors = memory
    size, depth, grouped = tally.size, len(steps), len(penalty.lasso) < len(owner)
    vector, along, across, radial = packed[-1], packed[-2], packed[-3], packed[-4]
    for at in range(size):
        block = owner[members[at]]
        vector[at], radial[at] = bearing.force[members[at]], bearing.unit[members[at]]
        along[at] = strength * penalty.ridge[block] + active.damping[block]
        across[at] = bend(starts, block, strength * penalty.lasso[block], bearing, active.diagonal[block])
    used = 0
    for age in range(min(tally.secants, depth)):
        ring = (tally.secants - 1 - age) % depth
        whole, step, response = steps[ring], packed[2 * used], packed[2 * used + 1]
        for at in range(size):
            step[at] = whole[members[at]]
            response[at] = responses[ring, members[at]] + (along[at] + across[at]) * step[at]
        at = 0
        while grouped and at < size:
            stop = at + starts[owner[members[at]] + 1] - members[at]
            outward = across[at] * inner(radial, step, at, stop)
            while at < stop:
                response[at] -= outward * radial[at]
                at += 1
        curvature = ddot(size, step, 1, response, 1)
        remains = ddot(size, step, 1, step, 1) / ddot(len(whole), whole, 1, whole, 1)
        if curvature > 0 and remains > 1 - MOST_LOST:
            factors[used, 0], factors[used, 1] = curvature, ddot(size, step, 1, vector, 1) / curvature
            daxpy(size, -factors[used, 1], response, 1, vector, 1)
            used += 1
    if tally.factored:
        solve(active.upper, size, vector)
    else:
        # The diagonal is scaled to agree with the latest step.
        square, at = 0.0, 0
        for i in range(size):
            square += (
                packed[1, i] * packed[1, i] / (active.diagonal[owner[members[i]]] + along[i] + across[i])
            )
        scale = factors[0, 0] / square if used else 1.0
        while at < size:
            block = owner[members[at]]
            stop, soft = at + starts[block + 1] - starts[block], active.diagonal[block] + along[at]
            outward = inner(radial, vector, at, stop) * across[at] / soft
            while at < stop:
                vector[at] = scale * (vector[at] + outward * radial[at]) / (soft + across[at])
                at += 1
    for pair in range(used - 1, -1, -1):
        excess = ddot(size, packed[2 * pair + 1], 1, vector, 1) / factors[pair, 0]
        daxpy(size, factors[pair, 1] - excess, packed[2 * pair], 1, vector, 1)
    for at in range(size):
        active.spare[members[at]] = vector[at]


@spliced
def take_step(
    active: ActiveSet,
    penalty: Penalty,
    strength: float,
    bearing: Bearing,
    memory: Memory,
    reach: float,
    point: Floats,
) -> None:
    """Move the point by the share `reach` of a full step."""
    starts, lasso, state, move = penalty.starts, penalty.lasso, active.state, active.spare
    unit, length = bearing.unit, bearing.length
    while reach > 0:
        _direction(active, penalty, strength, bearing, memory)
        share = reach
        for block in range(len(state)):
            if state[block] == INSIDE and lasso[block] > 0:
                start, stop = starts[block], starts[block + 1]
                outward = inner(unit, move, start, stop)
                if length[block] == 0:
                    # From 0, the penalty is smooth only along the gradient.
                    for j in range(start, stop):
                        move[j] = outward * unit[j]
                if outward < 0 and active.tally[0].factored:
                    share = min(share, max(inner(unit, point, start, stop), 0.0) / -outward)
        for block in range(len(state)):
            if state[block] == INSIDE:
                start, stop = starts[block], starts[block + 1]
                inward = -inner(unit, move, start, stop)
                stopped = lasso[block] > 0 and inward > 0
                stopped = stopped and inner(unit, point, start, stop) <= share * inward * (1 + 1e-12)
                state[block] = OUTSIDE if stopped else INSIDE
                for j in range(start, stop):
                    point[j] = 0.0 if stopped else point[j] + share * move[j]
        # What is left of the force is the same on every block that stays.
        reach -= share
        prune(active)
