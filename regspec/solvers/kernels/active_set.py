"""The blocks that are free to move, with an approximation to their Hessian.

That is a Cholesky factor, which may date from an earlier λ and earlier row weights, or for a large set
only the diagonal. Steps use exact gradients, so its age costs iterations and never accuracy.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.cholesky import delete, extend
from regspec.solvers.kernels.lean import spliced, subroutine
from regspec.solvers.kernels.loss import Loss, fill_curvature, own_curvature
from regspec.solvers.kernels.optimality import Bearing, Penalty, norm

# The states of a block. A dependent one is outside, and was last found to be in the span of those inside.
OUTSIDE, DEPENDENT, INSIDE = range(3)
# Added to the diagonal, as a share of it. A dependent column then enters by a long step along the null
# space, which ends where another coefficient reaches 0.
JITTER = 1e-12
# A column is dependent if the others leave less than this share of its square.
DEPENDENCE = 1e-10
# A dependent column waits until those inside are this much closer to optimal. An exact copy never enters.
PATIENCE = 100.0
# How many blocks may enter a factor at once, beyond a third of its size. Of too many, most leave again.
ENTRANTS = 12

# A short block's bend changes quickly. It enters again once the change is this multiple of its curvature.
DRIFT = 1.0
# Beside a larger bend, the loss's own curvature would be lost to rounding.
SHARPEST_BEND = 1e6

TALLY = np.dtype(
    [
        ("size", np.int64),  # coefficients in the active set
        ("factored", np.int64),  # 0 while only the diagonal is used
        ("most_factored", np.int64),  # a larger set gives up its factor
        ("secants", np.int64),  # steps remembered since the factor was begun
        ("done", np.int64),  # path points finished
        ("rounds", np.int64),  # iterations at the present λ
        ("waste", np.float64),  # work that a newer factor might have saved
        ("jitter", np.float64),
    ]
)


class ActiveSet(NamedTuple):
    tally: Any  # one TALLY record
    state: Ints  # by block
    members: Ints  # the coefficients in the factor's order, whole blocks together
    columns: Ints  # room for their columns
    owner: Ints  # by coefficient: its block
    upper: Floats
    damping: Floats  # by block: curvature that steps assume, beyond that of the objective
    diagonal: Floats  # by block: the loss's curvature, where it has been needed
    bent: Floats  # by block: its `bend` in the factor
    spare: Floats
    info: Ints


@subroutine
def bend(starts: Ints, block: int, threshold: float, bearing: Bearing, curvature: float) -> float:
    """The curvature of threshold × ‖b‖ across b. An entering block is given the length it should reach."""
    start, stop, length = starts[block], starts[block + 1], bearing.length[block]
    if stop == start + 1:
        return 0.0
    length = length if length > 0 else norm(bearing.force, start, stop) / curvature
    return min(threshold / length, SHARPEST_BEND * curvature)


@subroutine
def dismiss(active: ActiveSet, penalty: Penalty, strength: float, bearing: Bearing, anew: bool) -> None:
    """Put outside the blocks that are at rest at 0, and those that should enter the factor afresh."""
    state, lasso = active.state, penalty.lasso
    renewing = active.tally[0].factored and not anew and len(state) < len(active.owner)
    for block in range(len(state)):
        if state[block] == INSIDE and lasso[block] > 0:
            leaves = bearing.length[block] == 0 and bearing.excess[block] == 0
            if renewing and not leaves:
                own = active.diagonal[block]
                now = bend(penalty.starts, block, strength * lasso[block], bearing, own)
                then = active.bent[block]
                leaves = abs(now - then) > DRIFT * (min(now, then) + own)
            state[block] = OUTSIDE if leaves else INSIDE


@subroutine
def prune(active: ActiveSet) -> None:
    """Take out the members whose blocks are no longer inside."""
    tally, members = active.tally[0], active.members
    if tally.factored:
        size = tally.size
        for at in range(tally.size - 1, -1, -1):
            if active.state[active.owner[members[at]]] != INSIDE:
                delete(active.upper, size, at, active.spare)
                size -= 1
    size = 0
    for at in range(tally.size):
        members[size] = members[at]
        size += active.state[active.owner[members[at]]] == INSIDE
    tally.size = size


@subroutine
def enlist(active: ActiveSet, penalty: Penalty, bearing: Bearing, within: float, without: float) -> int:
    """List, after the members, the non-zero and violating blocks that are outside. Returns the new size."""
    tally, state, starts, lasso = active.tally[0], active.state, penalty.starts, penalty.lasso
    length, excess = bearing.length, bearing.excess
    # Bisect for the excess above which there are few enough.
    low, high, bar = 1.0, without, 1.0
    for _ in range(10 * tally.factored):
        count = 0
        for block in range(len(state)):
            count += (state[block] == OUTSIDE) & (length[block] == 0) & (excess[block] > bar)
        if count > ENTRANTS + tally.size // 3:
            low = bar
        elif bar == 1 or count >= ENTRANTS:
            break
        else:
            high = bar
        bar = 0.5 * (low + high)
    size = tally.size
    for block in range(len(state)):
        if state[block] == DEPENDENT:
            wanted = excess[block] > max(1.0, PATIENCE * within)
        else:
            wanted = excess[block] > bar or lasso[block] == 0
        if state[block] != INSIDE and (wanted or length[block] > 0):
            for j in range(starts[block], starts[block + 1]):
                active.members[size] = j
                size += 1
    return size


@spliced
def admit(
    active: ActiveSet, loss: Loss, penalty: Penalty, strength: float, bearing: Bearing, size: int, anew: bool
) -> bool:
    """Bring the listed members inside, and with `anew` begin the factor again. False if that fails."""
    tally, upper, members, starts = active.tally[0], active.upper, active.members, penalty.starts
    state, diagonal = active.state, active.diagonal
    unit, length = bearing.unit, bearing.length
    if size > tally.most_factored and tally.factored:
        tally.factored, anew = 0, True
    old = 0 if anew else tally.size
    tally.jitter = max(JITTER, tally.jitter / (3 if anew else 1))
    for at in range(size):
        active.columns[at] = loss.columns[members[at]]
    while tally.factored and size > old:
        fill_curvature(loss, active.columns[:size], old, active.spare, upper)
        at = old
        while at < size:
            block = active.owner[members[at]]
            start, width = starts[block], starts[block + 1] - starts[block]
            diagonal[block] = upper[at, at] + 1e-300
            upper[at, at] += active.damping[block]
            across = active.bent[block] = bend(
                starts, block, strength * penalty.lasso[block], bearing, diagonal[block]
            )
            for i in range(width):
                upper[at + i, at + i] += tally.jitter * diagonal[block] + strength * penalty.ridge[block]
                for j in range(i, width):
                    upper[at + i, at + j] += across * ((i == j) - unit[start + i] * unit[start + j])
            at += width
        if extend(upper, old, size, active.info):
            break
        # A factor that has been through many changes is first tried afresh.
        tally.jitter *= 1 if old else 10
        old = 0
        if tally.jitter > 1:
            return False
    for at in range(old, size):
        block = active.owner[members[at]]
        if not tally.factored and members[at] == starts[block]:
            diagonal[block] = own_curvature(loss, members[at]) + 1e-300
        single = tally.factored and starts[block + 1] - starts[block] == 1
        suspect = single and state[block] == OUTSIDE and length[block] == 0
        dependent = suspect and upper[at, at] * upper[at, at] < DEPENDENCE * diagonal[block]
        state[block] = DEPENDENT if dependent else INSIDE
    tally.size = size
    return True
