"""Minimise loss + penalty at each of a falling sequence of λ, by predicting and correcting.

The predictor extrapolates the last few solutions and their gradients. The corrector takes quasi-Newton
steps on the active set until the optimality conditions hold at an exactly computed gradient. The scheme
is that of Park and Hastie (2007), on a fixed grid.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.methods.kernels.active_set import INSIDE, OUTSIDE, ActiveSet, admit, enlist, prune
from regspec.methods.kernels.compiling import kernel, subroutine
from regspec.methods.kernels.loss import CURVATURE, FROZEN, RESIDUAL, Loss, value_and_pull
from regspec.methods.kernels.newton_step import Memory, take_step
from regspec.methods.kernels.optimality import Bearing, Penalty, inner, penalty_change, take_bearing

FINISHED, PAUSED, STUCK = range(3)
# Multiplications between returns to Python: a few tenths of a second.
WORK_PER_CALL = 5e8
# A failed step is tried again with what it has taught, and then each time a quarter as long, so this many leave nothing to try.
MOST_FAILURES = 30
# Iterations at one λ. Only a diagonal Hessian on a badly conditioned problem needs more than a few dozen.
MOST_ROUNDS = 50_000
# The diagonal gives way to a factor once the iterations beyond these have cost as much as one.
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
    least_value: float  # the path ends after a loss below this
    most_size: int  # or after an active set larger than this
    pass_cost: float  # multiplications in one gradient
    cross_cost: float  # the like cost of one element of the Hessian


@subroutine
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@subroutine
def _predict(trail: Trail, done: int, penalty: Penalty, point: Floats, pull: Floats) -> bool:
    """Extrapolate the point, by Lagrange's formula. True if the extrapolated pull belongs to it."""
    lambdas, points, _, _, pulls = trail
    if not len(pulls):
        _copy(points[done], point)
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
        old_point, old_pull = points[known], pulls[known % len(pulls)]
        for j in range(len(point)):
            point[j] += weight * old_point[j]
            pull[j] += weight * old_pull[j]
    whole, last = True, points[done - 1]
    for block in range(len(penalty.lasso)):
        start, stop = penalty.starts[block], penalty.starts[block + 1]
        if penalty.lasso[block] > 0 and inner(point, last, start, stop) <= 0:
            for j in range(start, stop):
                whole &= point[j] == 0
                point[j] = 0.0
    return whole


@subroutine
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
    tally, scratch = active.tally[0], loss.scratch
    at_base, estimated, anew = True, False, tally.size == 0
    base_value = value = work = 0.0
    failures = 0
    while True:
        strength = trail.lambdas[tally.done]
        if not estimated:
            value = value_and_pull(loss, point, pull)
        within, without, noise = take_bearing(penalty, strength, limits.tolerance, point, pull, bearing)
        size = float(tally.size)
        cost = limits.pass_cost + 2 * size * size * tally.factored + 50 * len(point)
        work += cost
        if not estimated:
            converged = max(within, without) <= 1
            if not at_base and len(memory.steps) and abs(value) < np.inf:
                ring = tally.secants % len(memory.steps)
                for j in range(len(point)):
                    memory.steps[ring, j] = point[j] - base[j]
                    memory.responses[ring, j] = base_pull[j] - pull[j]
                tally.secants += 1
            if not (at_base or converged) and _rose(penalty, strength, vectors, base_value, value, noise):
                failures += 1
                if failures > MOST_FAILURES:
                    return STUCK
                _copy(base, point)
                _copy(base_pull, pull)
                # Only a new factor needs the rows' curvature at the base again.
                at_base, anew, estimated = True, failures > 1, failures == 1
                continue
            failures *= at_base
            _copy(point, base)
            _copy(pull, base_pull)
            base_value = value
            if converged:
                _copy(point, trail.points[tally.done])
                if len(trail.pulls):
                    _copy(pull, trail.pulls[tally.done % len(trail.pulls)])
                if len(trail.residuals):
                    _copy(scratch[RESIDUAL], trail.residuals[tally.done])
                trail.values[tally.done] = value
                tally.done += 1
                tally.rounds = 0
                ended = value < limits.least_value or tally.size > limits.most_size
                if ended or tally.done == len(trail.lambdas):
                    return FINISHED
                estimated = _predict(trail, tally.done, penalty, point, pull)
                at_base, failures = False, 0
                continue
            if work > WORK_PER_CALL and not at_base:
                return PAUSED
        elif max(within, without) < SURE:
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
        elif (tally.rounds - PATIENT_ROUNDS) * cost > price and 1.2 * size < len(active.upper):
            tally.factored, tally.most_factored, anew = 1, min(2 * tally.size + 50, len(active.upper)), True
        else:
            anew |= tally.rounds == 1 and tally.done % 8 == 0
        if anew:
            _copy(scratch[CURVATURE], scratch[FROZEN])
            tally.waste = 0.0
            tally.secants *= not (tally.factored or failures)
            work += price * tally.factored
        for block in range(len(active.state)):
            idle = bearing.length[block] == 0 and bearing.excess[block] == 0 and penalty.lasso[block] > 0
            if idle and active.state[block] == INSIDE:
                active.state[block] = OUTSIDE
        prune(active)
        listed = enlist(active, penalty, bearing, within, without)
        if not admit(active, loss, penalty, strength, bearing, listed, anew):
            return STUCK
        prune(active)
        anew = False
        reach = 1.0 / (1 << 2 * max(failures - 1, 0))
        take_step(active, penalty, strength, bearing, memory, reach, point)
