"""When the path kernel renews its Hessian, and in which form. It changes the time, and never the solution.

Work is counted in multiplications. A new factor is bought once as much has been spent for want of it, which
never costs more than twice the best plan (Karlin and others, 1988).
"""

from typing import Any

import numpy as np

from regspec.solvers.kernels.lean import subroutine
from regspec.solvers.kernels.working_set import WorkingSet

# Convergence is slow after this many iterations at one λ.
PATIENT_ROUNDS = 40
# A Hessian in single precision is given up after this many with no entrant. One in double costs more.
ROUGH_ROUNDS, PRECISE_PRICE = 20, 4.0
# Many events leave a risk set's mean near 0, so coupling is left out until a λ needs more than this many.
UNCOUPLED_ROUNDS = 5
# Beyond its systems, a step over the rows costs about as much as this many on the diagonal.
DUAL_PASSES = 12
# A diagonal is renewed after this many values of λ.
DIAGONAL_AGE = 8

COSTS = np.dtype(
    [
        ("fixed", np.float64),  # of a gradient
        ("each", np.float64),  # and for each coefficient in it
        ("cross", np.float64),  # of an element of the Hessian
        ("column", np.float64),  # and for each of its columns
        ("ageing", np.float64),  # the share of a further iteration that is put down to the factor's age
        ("screening", np.float64),  # at most
        ("most_factored", np.int64),  # a larger active set gives up its factor
        ("room_wanted", np.float64),  # for a factor that would beat the diagonal, or 0
        (
            "dual",
            np.float64,
        ),  # of the systems that a step over the rows solves; ∞ where there is no such step
        ("waste", np.float64),  # work that a newer factor might have saved
        ("spent", np.float64),  # since the kernel was called
        ("allowance", np.float64),  # after which it returns to Python
    ]
)


@subroutine
def renews_hessian(costs: Any, work: WorkingSet, within: float) -> bool:
    """Charge an iteration, and say whether its step should have a new Hessian."""
    tally, account, size = work.tally[0], costs[0], float(work.tally[0].size)
    cost = account.fixed + account.each * tally.count + size * size * tally.factored
    price = size * (account.column + size * (0.5 * account.cross + size / 24))
    # Python looks in on a λ that is slow.
    account.spent += cost if tally.rounds % (PATIENT_ROUNDS // 2) else account.allowance
    if tally.factored:
        stale = tally.rounds > 1 and within > 1 and (tally.secants > 1 or not work.concave)
        account.waste += cost * stale * account.ageing
        if stale and not tally.coupled and tally.rounds > UNCOUPLED_ROUNDS:
            tally.coupled = 1
            return True
        slow = tally.rounds - tally.admitted > ROUGH_ROUNDS or tally.rounds > 3 * PATIENT_ROUNDS
        if tally.rough and stale and slow:
            tally.rough, account.cross = 0, account.cross * PRECISE_PRICE
            return True
        return stale and account.waste > price
    tally.dual = (tally.rounds - DUAL_PASSES) * cost > account.dual
    slow = (tally.rounds - PATIENT_ROUNDS) * cost > price and not tally.dual
    account.room_wanted = min(1.2 * size, tally.count) * slow
    if 0 < account.room_wanted <= len(work.upper):
        tally.factored, account.most_factored = 1, 2 * tally.size + 50
        return True
    return tally.rounds == 1 and tally.done % DIAGONAL_AGE == 0


@subroutine
def charge_hessian(costs: Any, work: WorkingSet, size: int, anew: bool) -> int:
    """Charge for a Hessian of this size. Returns how many of its columns need not be worked out."""
    tally, account = work.tally[0], costs[0]
    if tally.factored and size > min(account.most_factored, len(work.upper)):
        tally.factored, anew = 0, True
    old = 0 if anew else tally.size
    account.waste *= not anew
    account.spent += (size - old) * size * (account.cross + size / 4) * tally.factored
    return old
