"""Minimise loss + penalty at each of a falling sequence of λ, by predicting and correcting.

The predictor extrapolates the last few solutions and their gradients. The corrector takes quasi-Newton
steps on the active set until the optimality conditions hold at an exactly computed gradient. The scheme
is that of Park and Hastie (2007), on a fixed grid.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.solvers.kernels.active_set import ActiveSet, admit, dismiss, enlist, prune
from regspec.solvers.kernels.blas import daxpy, dcopy
from regspec.solvers.kernels.lean import kernel, spliced, subroutine
from regspec.solvers.kernels.loss import CURVATURE, FROZEN, RESIDUAL, Loss, value_and_pull
from regspec.solvers.kernels.newton_step import Memory, take_step
from regspec.solvers.kernels.optimality import Bearing, Penalty, inner, penalty_change, take_bearing

FINISHED, PAUSED, STUCK = range(3)
# Multiplications between returns to Python: a few tenths of a second.
WORK_PER_CALL = 5e8
# Doubt rises by 2 at a failed step and falls by 1 at a good one. While it is low, a step is tried again
# with what its failure has taught. Then the Hessian is renewed, and each further unit halves the step.
FREE_DOUBT, MOST_DOUBT = 3, 60
# Iterations at one λ. Only a diagonal Hessian on a badly conditioned problem needs more than a few dozen.
MOST_ROUNDS = 50_000
# Convergence is slow after this many. The diagonal then gives way to a factor, if that is worth its price.
PATIENT_ROUNDS = 40
# A prediction whose excess seems to be below this is checked without a step.
SURE = 0.01


class Trail(NamedTuple):
    """The path, by λ."""

    lambdas: Floats
    points: Floats  # if `pulls` has no rows, these come filled with guesses that replace the predictor
    values: Floats  # the loss
    residuals: Floats  # no rows if they are not wanted
    pulls: Floats  # a ring of as many as the predictor uses


class Limits(NamedTuple):
    tolerance: float
    promised: float  # no smaller; it will do where convergence is slow
    least_value: float  # the path ends after a loss below this
    most_size: int  # or after an active set larger than this
    pass_cost: float  # multiplications in one gradient
    cross_cost: float  # the like cost of one element of the Hessian


@subroutine
def _predict(trail: Trail, done: int, penalty: Penalty, point: Floats, pull: Floats) -> bool:
    """Extrapolate the point, by Lagrange's formula. True if the extrapolated pull belongs to it."""
    lambdas, points, _, _, pulls = trail
    count = len(point)
    if not len(pulls):
        dcopy(count, points[done], 1, point, 1)
        return False
    first = max(done - len(pulls), 0)
    if done < 2 or lambdas[done - 1] - lambdas[done] > 2 * (lambdas[done - 2] - lambdas[done - 1]):
        return False
    for j in range(len(point)):
        point[j] = pull[j] = 0.0
    for known in range(first, done):
        weight = 1.0
        for other in range(first, done):
            if other != known:
                weight *= (lambdas[done] - lambdas[other]) / (lambdas[known] - lambdas[other])
        daxpy(count, weight, points[known], 1, point, 1)
        daxpy(count, weight, pulls[known % len(pulls)], 1, pull, 1)
    whole, last = True, points[done - 1]
    for block in range(len(penalty.lasso)):
        start, stop = penalty.starts[block], penalty.starts[block + 1]
        if penalty.lasso[block] > 0 and inner(point, last, start, stop) <= 0:
            for j in range(start, stop):
                whole &= point[j] == 0
                point[j] = 0.0
    return whole


@spliced
def _rose(
    penalty: Penalty, strength: float, vectors: Floats, before: float, after: float, noise: float
) -> bool:
    """Whether the objective is higher at the point than at the base, by more than rounding."""
    point, pull, base, base_pull = vectors[0], vectors[1], vectors[2], vectors[3]
    change, distance = penalty_change(penalty, base, point)
    rise = after - before
    if abs(rise) <= 1e-9 * abs(before):
        # The values have too few digits to tell, but over so short a step the trapezoid rule is exact.
        rise = 0.0
        for j in range(len(point)):
            rise -= 0.5 * (pull[j] + base_pull[j]) * (point[j] - base[j])
    return not rise + strength * change <= noise * distance


@kernel
def descend(
    loss: Loss,
    penalty: Penalty,
    limits: Limits,
    trail: Trail,
    vectors: Floats,
    bearing: Bearing,
    active: ActiveSet,
    memory: Memory,
) -> int:
    """Carry the path on from the point in vectors[0]. After PAUSED, call again with the same arguments."""
    point, pull, base, base_pull = vectors[0], vectors[1], vectors[2], vectors[3]
    tally, scratch, count, height = active.tally[0], loss.scratch, len(point), len(loss.y)
    at_base, estimated, anew = True, False, tally.size == 0
    base_value = base_worst = value = work = 0.0
    doubt = 0
    while True:
        strength = trail.lambdas[tally.done]
        if not estimated:
            value = value_and_pull(loss, point, pull)
        tolerance = limits.tolerance if tally.rounds < PATIENT_ROUNDS else limits.promised
        within, without, noise = take_bearing(penalty, strength, tolerance, point, pull, bearing)
        worst, size = max(within, without), float(tally.size)
        cost = limits.pass_cost + 2 * size * size * tally.factored + 50 * len(point)
        work += cost
        if not estimated:
            converged = worst <= 1
            if not at_base and len(memory.steps) and abs(value) < np.inf:
                ring = tally.secants % len(memory.steps)
                for j in range(len(point)):
                    memory.steps[ring, j] = point[j] - base[j]
                    memory.responses[ring, j] = base_pull[j] - pull[j]
                tally.secants += 1
            if not (at_base or converged) and _rose(penalty, strength, vectors, base_value, value, noise):
                doubt += 2
                if doubt > MOST_DOUBT:
                    return STUCK
                dcopy(count, base, 1, point, 1)
                dcopy(count, base_pull, 1, pull, 1)
                # Only a new factor needs the rows' curvature at the base again.
                at_base, anew, estimated = True, doubt > FREE_DOUBT, doubt <= FREE_DOUBT
                continue
            # A step that changed nothing proves nothing.
            doubt -= doubt > 0 and worst != base_worst
            dcopy(count, point, 1, base, 1)
            dcopy(count, pull, 1, base_pull, 1)
            base_value, base_worst = value, worst
            if converged:
                dcopy(count, point, 1, trail.points[tally.done], 1)
                if len(trail.pulls):
                    dcopy(count, pull, 1, trail.pulls[tally.done % len(trail.pulls)], 1)
                if len(trail.residuals):
                    dcopy(height, scratch[RESIDUAL], 1, trail.residuals[tally.done], 1)
                trail.values[tally.done] = value
                tally.done += 1
                tally.rounds = 0
                ended = value < limits.least_value or tally.size > limits.most_size
                if ended or tally.done == len(trail.lambdas):
                    return FINISHED
                estimated = _predict(trail, tally.done, penalty, point, pull)
                at_base, doubt = False, 0
                if work > WORK_PER_CALL:
                    return PAUSED
                continue
            if work > WORK_PER_CALL and not at_base:
                return PAUSED
        elif worst < SURE:
            estimated = False
            continue
        estimated = at_base = False
        tally.rounds += 1
        if tally.rounds > MOST_ROUNDS:
            return STUCK
        # A new factor is bought once as much has been spent for want of it.
        price = size * size * (0.5 * limits.cross_cost + size / 24)
        if tally.factored:
            tally.waste += cost * (tally.rounds > 1 and within > 1)
            anew |= tally.waste > price and within > 1
        elif (tally.rounds - PATIENT_ROUNDS) * cost > price and min(1.2 * size, count) <= len(active.upper):
            tally.factored, tally.most_factored, anew = 1, min(2 * tally.size + 50, len(active.upper)), True
        else:
            anew |= tally.rounds == 1 and tally.done % 8 == 0
        if anew:
            dcopy(height, scratch[CURVATURE], 1, scratch[FROZEN], 1)
            tally.waste = 0.0
            tally.secants *= not (tally.factored or doubt > FREE_DOUBT)
            work += price * tally.factored
        dismiss(active, penalty, strength, bearing, anew)
        prune(active)
        listed = enlist(active, penalty, bearing, within, without)
        work += (listed - tally.size) * size * (limits.cross_cost + size / 4) * tally.factored
        if not admit(active, loss, penalty, strength, bearing, listed, anew):
            return STUCK
        prune(active)
        anew = False
        reach = 1.0 / (1 << max(doubt - FREE_DOUBT, 0))
        take_step(active, penalty, strength, bearing, memory, reach, point)
