"""When the path kernel renews its Hessian, and in which form. This changes the time, and never the solution.

Work is counted in multiplications. An old Cholesky factor costs extra iterations, and a new one has a price.
The kernel pays that price once it has wasted as much for want of a new factor, which never costs more than
twice the best plan (the ski-rental rule of Karlin and others, 1988). The same rule moves it from a diagonal
Hessian to a factor, or to dual steps.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.
"""

from typing import Any

import numpy as np

from regspec.runtime.compiling import subroutine
from regspec.solvers.kernels.path.constants import (
    DIAGONAL_LIFETIME,
    DOUBLE_PRICE,
    DUAL_OVERHEAD,
    FRESH_ITERATIONS,
    SINGLE_ITERATIONS,
    SLOW_ITERATIONS,
)
from regspec.solvers.kernels.path.working_set import WorkingSet

COSTS = np.dtype(
    [
        # Prices, which `solvers/descent/workspace.py` sets.
        ("per_gradient", np.float64),  # whatever its length
        ("per_slot", np.float64),  # for each of its elements
        ("per_hessian_column", np.float64),
        ("per_hessian_element", np.float64),
        ("screening", np.float64),  # at most
        ("dual_step", np.float64),  # ∞ where there is no such step
        ("saved_by_renewal", np.float64),  # the share of further iterations that a new factor would save
        ("allowance", np.float64),  # the work after which the kernel returns to Python
        # The running account.
        ("spent", np.float64),  # since the kernel was last called
        ("wasted", np.float64),  # that a newer factor might have saved
        ("widest_factor", np.int64),  # a larger active set gives up its factor for the diagonal
        ("factor_wanted", np.float64),  # the width of a factor that would now beat the diagonal, or 0
    ]
)


@subroutine
def should_renew_hessian(costs: Any, work: WorkingSet, worst_nonzero: float) -> bool:
    """Charge for an iteration, and return whether its step should have a new Hessian.

    This may also change the Hessian's form, in the working set's state. `worst_nonzero` is the largest
    violation of the KKT conditions among the non-zero blocks.
    """
    state = work.state[0]
    cost = costs[0]
    size = float(state.n_active)
    factor_price = size * (cost.per_hessian_column + size * (0.5 * cost.per_hessian_element + size / 24))
    iteration_price = cost.per_gradient + cost.per_slot * state.n_slots
    if state.has_factor:
        iteration_price += size * size
    cost.spent += iteration_price
    if state.iterations % (SLOW_ITERATIONS // 2) == 0:
        cost.spent += cost.allowance  # so that Python can see whether a slow fit is diverging

    if state.has_factor:
        # An exact factor would have solved the non-zero blocks in one step, unless they changed piece.
        changed_piece = work.concave and state.n_secants <= 1
        if state.iterations <= 1 or worst_nonzero <= 1 or changed_piece:
            return False
        # The longer the iterations go on with no entrant, the staler the factor, and the more it will waste.
        since_entry = state.iterations - state.last_entry
        cost.wasted += iteration_price * cost.saved_by_renewal * max(since_entry / FRESH_ITERATIONS, 1.0)
        slow = since_entry > SINGLE_ITERATIONS or state.iterations > 3 * SLOW_ITERATIONS
        if state.single_hessian and slow:
            state.single_hessian = 0
            cost.per_hessian_element *= DOUBLE_PRICE
            return True
        return cost.wasted > factor_price

    state.use_dual = (state.iterations - DUAL_OVERHEAD) * iteration_price > cost.dual_step
    cost.factor_wanted = 0.0
    if (state.iterations - SLOW_ITERATIONS) * iteration_price > factor_price and not state.use_dual:
        cost.factor_wanted = min(1.2 * size, state.n_slots)  # with a margin for entrants
    if 0 < cost.factor_wanted <= len(work.factor):
        state.has_factor = 1
        cost.widest_factor = 2 * state.n_active + 50  # well beyond, so that it does not switch straight back
        return True
    return state.iterations == 1 and state.n_solved % DIAGONAL_LIFETIME == 0


@subroutine
def plan_hessian(costs: Any, work: WorkingSet, size: int, renew: bool) -> int:
    """Charge for a Hessian of this size, and return how many of its columns are known already.

    If a factor would be too wide, the kernel changes to the diagonal.
    """
    state = work.state[0]
    cost = costs[0]
    if state.has_factor and size > min(cost.widest_factor, len(work.factor)):
        state.has_factor = 0
        renew = True
    known = state.n_active
    if renew:
        known = 0
        cost.wasted = 0.0
    if state.has_factor:
        cost.spent += (size - known) * size * (cost.per_hessian_element + size / 4)
    return known
