"""The blocks that are free to move, with an approximation to their Hessian.

That is a Cholesky factor, which may date from an earlier λ and earlier row weights, or for a large set
only the diagonal. Steps use exact gradients, so its age costs iterations and never accuracy.
"""

from typing import Any

from regspec.solvers.kernels.cholesky import delete, extend
from regspec.solvers.kernels.lean import bookkeeping, inlined
from regspec.solvers.kernels.working_set import (
    ACTIVE,
    DEPENDENT,
    IS_ACTIVE,
    MEMBERS,
    OUTSIDE,
    OWNER,
    SPARE,
    UNIT,
    WorkingSet,
)

# Added to the diagonal, as a share of it. A dependent column then enters by a long step along the null
# space, which ends where another coefficient reaches 0.
JITTER, ROUGH_JITTER = 1e-12, 2e-6
# A column is dependent if the others leave less than this share of its square.
DEPENDENCE, ROUGH_DEPENDENCE = 1e-10, 2e-5
# A dependent column waits until the active ones are this much closer to optimal. An exact copy never enters.
PATIENCE = 10.0
# How many blocks may enter a factor at once, beyond a third of its size. Of too many, most leave again.
ENTRANTS = 12
# A short block's bend changes quickly. It enters again once the change is this multiple of its curvature.
DRIFT = 1.0
# Beside a larger bend, the loss's own curvature would be lost to rounding.
SHARPEST_BEND = 1e6
# Entrants that a concave penalty leaves no room for get up to about this multiple of their diagonal.
MOST_LIFT = 20.0


@inlined
def bend(block: Any) -> float:
    """The curvature of threshold × ‖b‖ across b. An entering block is given the length it should reach."""
    if block.stop == block.start + 1:
        return 0.0
    length = block.length if block.length > 0 else block.violation / block.diagonal
    return min(block.threshold / length, SHARPEST_BEND * block.diagonal)


@bookkeeping
def dismiss(work: WorkingSet, anew: bool) -> None:
    """Put outside the blocks that are at rest at 0, and those that should enter the factor afresh."""
    tally = work.tally[0]
    renewing = tally.factored and not anew and tally.blocks < tally.count
    for at in range(tally.blocks):
        block = work.blocks[at]
        if block.status == ACTIVE and block.kinked:
            leaves = block.length == 0 and block.excess == 0
            if renewing and not leaves:
                now = bend(block)
                leaves = abs(now - block.bend) > DRIFT * (min(now, block.bend) + block.diagonal)
            if leaves:
                block.status, tally.unpruned = OUTSIDE, 1


@bookkeeping
def prune(work: WorkingSet) -> None:
    """Take out the members whose blocks are no longer active."""
    tally, members, is_active = work.tally[0], work.indices[MEMBERS], work.vectors[IS_ACTIVE]
    if not tally.unpruned:
        return
    size = tally.size
    for at in range(tally.size - 1, -1, -1):
        is_active[members[at]] = work.blocks[work.indices[OWNER, members[at]]].status == ACTIVE
        if tally.factored and not is_active[members[at]]:
            delete(work.upper, size, at, work.vectors[SPARE])
            size -= 1
    size = 0
    for at in range(tally.size):
        members[size] = members[at]
        size += is_active[members[at]] != 0
    tally.size, tally.unpruned = size, 0


@bookkeeping
def enlist(work: WorkingSet, within: float, without: float) -> int:
    """List, after the members, the non-zero and violating blocks that are outside. Returns the new size."""
    tally, low, high, bar = work.tally[0], 1.0, without, 1.0
    # Bisect for the excess above which there are few enough.
    for _ in range(10 if tally.factored and without > 1 else 0):
        count = 0
        for at in range(tally.blocks):
            block = work.blocks[at]
            count += (block.status == OUTSIDE) & (block.length == 0) & (block.excess > bar)
        if count > ENTRANTS + tally.size // 3:
            low = bar
        elif bar == 1 or count >= ENTRANTS:
            break
        else:
            high = bar
        bar = 0.5 * (low + high)
    size = tally.size
    for at in range(tally.blocks):
        block = work.blocks[at]
        least = max(1.0, PATIENCE * within) if block.status == DEPENDENT else bar if block.kinked else -1.0
        if block.status != ACTIVE and (block.excess > least or block.length > 0):
            for slot in range(block.start, block.stop):
                work.indices[MEMBERS, size] = slot
                size += 1
    return size


@bookkeeping
def admit(work: WorkingSet, old: int, size: int) -> bool:
    """Make active the members old:size, given the loss's Hessian. False if that is not definite."""
    tally, upper, unit = work.tally[0], work.upper, work.vectors[UNIT]
    members, owner, at = work.indices[MEMBERS], work.indices[OWNER], old
    jitter = ROUGH_JITTER if tally.rough else tally.jitter
    while at < size:
        block = work.blocks[owner[members[at]]]
        start, width = block.start, block.stop - block.start
        block.diagonal = abs(upper[at, at] if tally.factored else work.vectors[SPARE, at]) + 1e-300
        block.bend, block.shift = bend(block), tally.lift * block.diagonal
        for i in range(width if tally.factored else 0):
            upper[at + i, at + i] += jitter * block.diagonal + block.stiffness + block.shift
            for j in range(i, width):
                upper[at + i, at + j] += block.bend * ((i == j) - unit[start + i] * unit[start + j])
        at += width
    if tally.factored and not extend(upper, old, size, work.info):
        return False
    for at in range(old, size):
        block = work.blocks[owner[members[at]]]
        single = tally.factored and block.stop == block.start + 1
        suspect = single and block.status == OUTSIDE and block.length == 0
        dependent = (
            suspect
            and upper[at, at] * upper[at, at]
            < (ROUGH_DEPENDENCE if tally.rough else DEPENDENCE) * block.diagonal
        )
        block.status, work.vectors[IS_ACTIVE, members[at]] = DEPENDENT if dependent else ACTIVE, 1.0
        tally.unpruned |= dependent
    tally.admitted = tally.rounds if size > tally.size else tally.admitted
    tally.size, tally.lift = size, 0.0
    return True


@inlined
def retreat(work: WorkingSet, old: int) -> int:
    """Make a Hessian that was not definite more so. Returns how many of the factor's columns stand."""
    tally = work.tally[0]
    if work.concave and old and tally.lift < MOST_LIFT:
        tally.lift = 4 * tally.lift + 0.5
        return old
    # A factor that has been through many changes is first tried afresh.
    tally.jitter *= 1 if old or tally.rough else 10
    tally.rough, tally.lift = tally.rough and old > 0, 0.0
    return 0
