"""The path kernel's main loop, which minimises loss + penalty at each of a falling sequence of λ.

It is the predictor–corrector scheme of Park and Hastie (2007), on a fixed grid. An iteration has 5 steps:

1. Find the loss's gradient. At a new λ, the point and the gradient are extrapolated from the last few
   solutions (the predictor). Otherwise the gradient is evaluated: `gram_loss.py` or `row_loss.py`.
2. Check the Karush–Kuhn–Tucker (KKT) conditions on the working set, and take back a step that raised the
   objective by too much (Grippo, Lampariello and Lucidi, 1986): `kkt.py`.
3. If they hold, check the blocks outside the working set (Tibshirani and others, 2012): `screening.py`.
   If they hold there too, record the solution and go to the next λ.
4. Let blocks leave and enter the active set, and update the Cholesky factor of its Hessian (Osborne,
   Presnell and Turlach, 2000): `active_set.py`, guided by `cost_model.py`.
5. Take a quasi-Newton step on the active set (the corrector): `newton_step.py`.

`working_set.py` explains blocks, slots and the two sets.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.compiling import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.blas import daxpy, dcopy
from regspec.solvers.kernels.path.active_set import (
    activate,
    deactivate,
    list_entrants,
    prune_active_list,
    regularise,
)
from regspec.solvers.kernels.path.concavity import match_concave_pieces
from regspec.solvers.kernels.path.constants import (
    FULL_STEP_BACKTRACKS,
    GOOD_PREDICTION,
    JITTER,
    MOST_BACKTRACKS,
    MOST_ITERATIONS,
    NONMONOTONE_SHARE,
    SECANT_BACKTRACKS,
    SINGLE_SHARE_OF_TOLERANCE,
    SLOW_ITERATIONS,
)
from regspec.solvers.kernels.path.cost_model import plan_hessian, should_renew_hessian
from regspec.solvers.kernels.path.gram_loss import GramLoss, evaluate_gram, gram_hessian
from regspec.solvers.kernels.path.kkt import check_kkt, measure_step
from regspec.solvers.kernels.path.newton_step import find_direction, take_step
from regspec.solvers.kernels.path.row_hessian import freeze_hessian, row_hessian, row_hessian_diagonal
from regspec.solvers.kernels.path.row_loss import RowLoss, evaluate_rows, update_eta
from regspec.solvers.kernels.path.screening import Screen, screen_blocks
from regspec.solvers.kernels.path.working_set import (
    GRADIENT,
    POINT,
    PREVIOUS,
    PREVIOUS_GRADIENT,
    WorkingSet,
    block_dot,
    solution_row,
)

# What `follow_path` returns.
FINISHED = 0
PAUSED = 1  # make room for any slots that are wanted, and call again
STUCK = 2  # it cannot converge at the present λ
DUAL_STEP_WANTED = 3  # take a `dual_step`, and call again. That is compiled apart, as few paths need it


class PathTask(NamedTuple):
    """What the kernel is asked to solve, with room for the answers."""

    lambdas: Floats
    cutoffs: Floats  # by λ: a block that would enter the model above this λ joins the working set
    solutions: Floats  # filled in, by λ and slot
    losses: Floats  # filled in, by λ
    tolerance: float  # the largest violation of the KKT conditions, as a share of λ
    loose_tolerance: float  # the same, where convergence is slow
    least_kkt_unit: float  # the least among the blocks, for a column of norm 1
    least_loss: float  # the path ends after a loss below this
    most_nonzero: int  # or after a solution with more non-zero coefficients than this
    predictor_points: int  # how many solutions the predictor extrapolates
    most_secants: int  # how many steps L-BFGS remembers


@kernel
def follow_path(
    work: WorkingSet, task: PathTask, costs: Any, gram: GramLoss | None, rows: RowLoss | None, screen: Screen
) -> int:
    """Carry the path on from where `work` stands, and return one of the four outcomes above.

    The loss is given either by `gram`, or by `rows` and `screen`. The others are None, and numba then leaves
    out the branches that need them. Every solution that is recorded meets the KKT conditions to the
    tolerance, or to rounding, at a gradient that was evaluated there.
    """
    state = work.state[0]
    cost = costs[0]
    cost.spent = 0.0
    while state.n_solved < len(task.lambdas):
        if state.slots_wanted or cost.spent > cost.allowance:
            return PAUSED
        if state.iterations > MOST_ITERATIONS or state.backtracks > MOST_BACKTRACKS:
            return STUCK
        lambda_ = task.lambdas[state.n_solved]
        tolerance = task.tolerance if state.iterations < SLOW_ITERATIONS else task.loose_tolerance

        # 1. Find the gradient.
        predicted = state.iterations == 0 and _predict(work, task)
        state.iterations += 1
        loss = state.loss
        imprecision = 0.0  # the gradient's error, as a multiple of what a solution's may be
        if gram is not None and not predicted:
            loss = evaluate_gram(gram, work)
        if rows is not None and not predicted:
            least_allowed = tolerance * min(lambda_ * task.least_kkt_unit, work.residual_scale)
            allowed_error = SINGLE_SHARE_OF_TOLERANCE * least_allowed
            # Far from the solution, a rougher gradient steers as well.
            in_single = update_eta(rows, work, allowed_error * max(state.violation, 1.0))
            loss = evaluate_rows(rows, work, in_single)
            if in_single:
                imprecision = state.gradient_error / allowed_error

        # 2. Check the KKT conditions on the working set. A violation of 1 is the most that is allowed.
        worst_nonzero, worst_zero, rounding = check_kkt(work, lambda_, tolerance)
        violation = max(worst_nonzero, worst_zero)
        if predicted:
            if violation <= GOOD_PREDICTION or not state.accepted:
                continue
        else:
            state.violation = violation
            violation = max(violation, imprecision)
            _accept_or_reject(work, lambda_, loss, rounding, violation <= 1)
            if not state.accepted:
                continue

        # 3. If they hold, check the other blocks. This λ is solved unless one of those violates them.
        if violation <= 1 and not predicted:
            if rows is not None and screen_blocks(screen, rows, work, task.cutoffs[state.n_solved]):
                worst_nonzero, worst_zero, rounding = check_kkt(work, lambda_, tolerance)
            cost.spent += cost.screening
            if state.slots_wanted:
                continue
            if max(worst_nonzero, worst_zero) <= 1:
                if _record_solution(work, task):
                    break
                continue

        if state.use_dual:
            return DUAL_STEP_WANTED

        # 4. Update the active set and its Hessian.
        renew = should_renew_hessian(costs, work, worst_nonzero)
        if state.backtracks > FULL_STEP_BACKTRACKS or state.n_active == 0:
            renew = True
        if rows is not None and renew:
            freeze_hessian(rows)
            state.frozen_curvature_norm = state.curvature_norm
        if renew and (state.has_factor or state.backtracks > SECANT_BACKTRACKS):
            state.n_secants = 0
            state.jitter = max(JITTER, state.jitter / 3)
        deactivate(work, renew)
        prune_active_list(work)
        size = list_entrants(work, worst_nonzero, worst_zero)
        known = plan_hessian(costs, work, size, renew)
        while known < size:
            if gram is not None:
                gram_hessian(gram, work, known, size)
            if rows is not None and state.has_factor:
                row_hessian(rows, work, known, size)
            if rows is not None and not state.has_factor:
                row_hessian_diagonal(rows, work, known, size)
            if activate(work, known, size):
                break
            known = regularise(work, known)
            if state.jitter > 1:
                return STUCK

        # 5. Take a step, in pieces that each end where a block reaches 0 or a knot of the penalty.
        halvings = max(state.backtracks - FULL_STEP_BACKTRACKS, 0)
        length_left = 1.0 / (1 << halvings)
        may_lower_curvature = halvings == 0
        while length_left > 0:
            prune_active_list(work)
            if work.concave and state.has_factor:
                match_concave_pieces(work, may_lower_curvature)
            find_direction(work, task.most_secants)
            length_left = take_step(work, lambda_, length_left)
            may_lower_curvature = False
    return FINISHED


@bookkeeping
def _predict(work: WorkingSet, task: PathTask) -> bool:
    """Extrapolate the point and its gradient to the next λ, by Lagrange's formula.

    Returns whether GRADIENT can be taken as the gradient at POINT, so that it need not be evaluated.
    """
    state = work.state[0]
    vectors = work.vectors
    point = vectors[POINT]
    gradient = vectors[GRADIENT]
    lambdas = task.lambdas
    new = state.n_solved
    # With too few solutions, or too long a stride in λ, the last solution is the better start.
    if new < 2 or lambdas[new - 1] - lambdas[new] > 2 * (lambdas[new - 2] - lambdas[new - 1]):
        return state.accepted != 0

    for slot in range(state.n_slots):
        point[slot] = 0.0
        gradient[slot] = 0.0
    first = max(new - task.predictor_points, 0)
    for known in range(first, new):
        weight = 1.0
        for other in range(first, new):
            if other != known:
                weight *= (lambdas[new] - lambdas[other]) / (lambdas[known] - lambdas[other])
        row = solution_row(known)
        daxpy(state.n_slots, weight, vectors[row], 1, point, 1)
        daxpy(state.n_slots, weight, vectors[row + 1], 1, gradient, 1)

    # A block that would pass through 0 stops there, which the extrapolated gradient does not allow for.
    gradient_holds = True
    for at in range(state.n_blocks):
        block = work.blocks[at]
        if block.stops_at_zero and block_dot(point, vectors[PREVIOUS], block.start, block.stop) <= 0:
            for slot in range(block.start, block.stop):
                if point[slot] != 0:
                    gradient_holds = False
                point[slot] = 0.0
    return gradient_holds


@bookkeeping
def _accept_or_reject(work: WorkingSet, lambda_: float, loss: float, rounding: float, optimal: bool) -> None:
    """Judge the step to the point that has just been evaluated, and set `accepted`.

    Either way that point becomes PREVIOUS, since the next gradient is found as an update of this one. If the
    objective rose by more than is allowed, POINT goes back to where the step began.
    """
    state = work.state[0]
    point = work.vectors[POINT]
    previous = work.vectors[PREVIOUS]
    rise = 0.0
    distance = 0.0
    if state.accepted:
        rise, distance = measure_step(work, lambda_, loss)
    if optimal:
        rise = min(rise, 0.0)
    else:
        rise -= rounding * distance
    if distance > 0 and abs(loss) < 1e308:
        state.n_secants += 1

    state.accepted = rise <= state.allowed_rise
    state.loss = loss
    dcopy(state.n_slots, work.vectors[GRADIENT], 1, work.vectors[PREVIOUS_GRADIENT], 1)
    if state.accepted:
        if distance > 0 and state.backtracks > 0:
            state.backtracks -= 1
        if state.iterations > 1:
            state.allowed_rise = NONMONOTONE_SHARE * (state.allowed_rise - rise)
        else:
            state.allowed_rise = 0.0
        dcopy(state.n_slots, point, 1, previous, 1)
    else:
        state.backtracks += 2
        for slot in range(state.n_slots):
            point[slot], previous[slot] = previous[slot], point[slot]


@subroutine
def _record_solution(work: WorkingSet, task: PathTask) -> bool:
    """Keep the point as the solution at this λ, and return whether the path ends early with it."""
    state = work.state[0]
    vectors = work.vectors
    point = vectors[POINT]
    row = solution_row(state.n_solved)
    dcopy(state.n_slots, point, 1, task.solutions[state.n_solved], 1)
    dcopy(state.n_slots, point, 1, vectors[row], 1)
    dcopy(state.n_slots, vectors[GRADIENT], 1, vectors[row + 1], 1)
    task.losses[state.n_solved] = state.loss

    state.n_solved += 1
    state.iterations = 0
    state.violation = np.inf
    state.last_entry = 0
    state.backtracks = 0
    state.allowed_rise = 0.0

    nonzero = 0
    for slot in range(state.n_slots):
        if point[slot] != 0:
            nonzero += 1
    return state.loss < task.least_loss or nonzero > task.most_nonzero
