"""Step 4 of the path kernel: the blocks that are free to move, with an approximation to their Hessian.

The approximation is a Cholesky factor that gains and loses columns as blocks enter and leave or, for a large
set, only the diagonal. It may date from an earlier λ and earlier row weights. Steps use exact gradients, so
its age costs iterations and never accuracy.

The kernel calls `deactivate`, `prune_active_list`, `list_entrants` and `activate`, in that order.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.

A block's `violation` is its distance from the KKT conditions, where 1 is allowed (`kkt.py`). Names in
capitals are statuses and rows of arrays, which `working_set.py` lists.
"""

from typing import Any

from regspec.runtime.compiling import bookkeeping, inlined
from regspec.solvers.kernels.cholesky import delete, extend
from regspec.solvers.kernels.path.constants import (
    DEPENDENCE,
    DEPENDENT_DELAY,
    MOST_CURVATURE_DRIFT,
    MOST_ENTRANTS,
    MOST_ENTRY_SHIFT,
    MOST_NORM_CURVATURE,
    SINGLE_DEPENDENCE,
    SINGLE_JITTER,
)
from regspec.solvers.kernels.path.working_set import (
    ACTIVE,
    ACTIVE_LIST,
    BLOCK_OF,
    DEPENDENT,
    INACTIVE,
    IS_ACTIVE,
    SCRATCH,
    UNIT,
    WorkingSet,
)


@inlined
def norm_curvature(block: Any) -> float:
    """Return the curvature of threshold × ‖b‖ at right angles to b, which is threshold / ‖b‖.

    A single coefficient has no such direction. A block at 0 is given the norm that it is expected to reach.
    """
    if block.stop == block.start + 1:
        return 0.0
    norm = block.norm if block.norm > 0 else block.past_threshold / block.loss_curvature
    return min(block.threshold / norm, MOST_NORM_CURVATURE * block.loss_curvature)


@bookkeeping
def deactivate(work: WorkingSet, renewing: bool) -> None:
    """Mark as inactive the blocks that rest at 0.

    Unless the whole factor is about to be renewed, so are those whose norm's curvature has drifted far from
    what the factor holds. They are not 0, so they enter again at once, with the right curvature.
    """
    state = work.state[0]
    check_drift = state.has_factor and not renewing and state.n_blocks < state.n_slots
    for at in range(state.n_blocks):
        block = work.blocks[at]
        if block.status == ACTIVE and block.stops_at_zero:
            leaves = block.norm == 0 and block.violation == 0
            if check_drift and not leaves:
                now = norm_curvature(block)
                whole = min(now, block.norm_curvature) + block.loss_curvature
                leaves = abs(now - block.norm_curvature) > MOST_CURVATURE_DRIFT * whole
            if leaves:
                block.status = INACTIVE
                state.needs_pruning = 1


@bookkeeping
def prune_active_list(work: WorkingSet) -> None:
    """Take the slots of blocks that are no longer active out of the active list and the factor."""
    state = work.state[0]
    if not state.needs_pruning:
        return
    active = work.indices[ACTIVE_LIST]
    is_active = work.vectors[IS_ACTIVE]

    # Working from the end keeps the positions of those still to be deleted.
    factor_size = state.n_active
    for at in range(state.n_active - 1, -1, -1):
        if work.blocks[work.indices[BLOCK_OF, active[at]]].status != ACTIVE:
            is_active[active[at]] = 0.0
            if state.has_factor:
                delete(work.factor, factor_size, at, work.vectors[SCRATCH])
                factor_size -= 1

    n_left = 0
    for at in range(state.n_active):
        if is_active[active[at]]:
            active[n_left] = active[at]
            n_left += 1
    state.n_active = n_left
    state.needs_pruning = 0


@bookkeeping
def list_entrants(work: WorkingSet, worst_nonzero: float, worst_zero: float) -> int:
    """Append to the active list the slots of the blocks that should enter, and return its new length.

    Those are the inactive blocks that are not 0, have no kink, or are among the worst violators of the KKT
    conditions. The two arguments are the largest violations, from `check_kkt`.
    """
    state = work.state[0]
    cutoff = 1.0
    if state.has_factor and worst_zero > 1:
        cutoff = _entry_cutoff(work, worst_zero)
        # A violation below the non-zero blocks' own is mostly their doing, and goes once they are solved.
        # Under a concave penalty it is not waited for, since the order of entry decides among the minima.
        if not work.concave:
            cutoff = max(cutoff, worst_nonzero)
    size = state.n_active
    for at in range(state.n_blocks):
        block = work.blocks[at]
        if block.status == ACTIVE:
            continue
        if block.norm > 0:
            enters = True
        elif block.status == DEPENDENT:
            enters = block.violation > max(1.0, DEPENDENT_DELAY * worst_nonzero)
        else:
            enters = block.violation > cutoff or not block.stops_at_zero
        if enters:
            for slot in range(block.start, block.stop):
                work.indices[ACTIVE_LIST, size] = slot
                size += 1
    return size


@bookkeeping
def _entry_cutoff(work: WorkingSet, worst: float) -> float:
    """Return a violation that not too many blocks at 0 exceed, by bisection between 1 and `worst`."""
    state = work.state[0]
    low = 1.0
    high = worst
    cutoff = low
    for _ in range(10):
        count = 0
        for at in range(state.n_blocks):
            block = work.blocks[at]
            if block.violation > cutoff and block.status == INACTIVE and block.norm == 0:
                count += 1
        if count > MOST_ENTRANTS + state.n_active // 3:
            low = cutoff
        elif cutoff == 1 or count >= MOST_ENTRANTS:
            break
        else:
            high = cutoff
        cutoff = 0.5 * (low + high)
    return cutoff


@bookkeeping
def activate(work: WorkingSet, known: int, size: int) -> bool:
    """Make active the slots known:size of the active list, and extend the factor to them.

    The loss's Hessian for them must be in the factor's array or, if there is no factor, its diagonal in
    SCRATCH. Returns False, with none made active, if the objective's Hessian is not positive definite.
    """
    state = work.state[0]
    factor = work.factor
    unit = work.vectors[UNIT]
    active = work.indices[ACTIVE_LIST]
    block_of = work.indices[BLOCK_OF]
    jitter = SINGLE_JITTER if state.single_hessian else state.jitter
    dependence = SINGLE_DEPENDENCE if state.single_hessian else DEPENDENCE

    # Add the penalty's Hessian, block by block: ridge × I + norm_curvature × (I − unit unit′).
    at = known
    while at < size:
        block = work.blocks[block_of[active[at]]]
        width = block.stop - block.start
        diagonal = factor[at, at] if state.has_factor else work.vectors[SCRATCH, at]
        block.loss_curvature = abs(diagonal) + 1e-300
        block.norm_curvature = norm_curvature(block)
        block.shift = state.entry_shift * block.loss_curvature
        if state.has_factor:
            added = jitter * block.loss_curvature + block.ridge_curvature + block.shift
            for i in range(width):
                factor[at + i, at + i] += added
                for j in range(i, width):
                    identity = 1.0 if i == j else 0.0
                    projection = identity - unit[block.start + i] * unit[block.start + j]
                    factor[at + i, at + j] += block.norm_curvature * projection
        at += width

    if state.has_factor and not extend(factor, known, size, work.lapack_info):
        return False

    # A pivot's square is what the earlier columns leave of a column's. With too little, it leaves again.
    for at in range(known, size):
        block = work.blocks[block_of[active[at]]]
        first_try = block.status == INACTIVE and block.norm == 0 and block.stop == block.start + 1
        if state.has_factor and first_try and factor[at, at] ** 2 < dependence * block.loss_curvature:
            block.status = DEPENDENT
            state.needs_pruning = 1
        else:
            block.status = ACTIVE
        work.vectors[IS_ACTIVE, active[at]] = 1.0
    if size > state.n_active:
        state.last_entry = state.iterations
    state.n_active = size
    state.entry_shift = 0.0
    return True


@inlined
def regularise(work: WorkingSet, known: int) -> int:
    """Choose the mildest remedy left after `activate` failed, and return how many columns still stand."""
    state = work.state[0]
    if work.concave and known and state.entry_shift < MOST_ENTRY_SHIFT:
        state.entry_shift = 4 * state.entry_shift + 0.5
        return known
    state.entry_shift = 0.0
    # A factor that has been through many updates is simply made afresh. Only a fresh one needs more.
    if known == 0:
        if state.single_hessian:
            state.single_hessian = 0
        else:
            state.jitter *= 10
    return 0
