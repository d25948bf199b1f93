"""Maximum likelihood refits for searches, by Newton's method, and lower bounds on their deviance.

A bound comes from convex duality (Boyd and Vandenberghe, 2004, chapter 5). Let δ be the change in η that a
Newton step makes, and H the Hessian over η. The residual r − Hδ satisfies the score equations of the model
stepped to. If the loss's third derivative is at most R times its curvature c (Bach, 2010) and R|δ| ≤ 1, that
model's deviance is therefore at least

    deviance − 2r′δ + δ′Hδ − Σ c (R|δ|³ + 2R²δ⁴) / 3.

A canonical loss whose variance is μ − bμ² does better. A row's R is then bμ if its δ is positive and 1 − bμ
if not, and its part of the sum has that R as one more factor.

A model is a list of `members`. With E equations, the member E·j + k is the coefficient of column j in
equation k, and the column INTERCEPT holds ones.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import couple, evaluate
from regspec.families.loss import EVERY_EQUATION, CompiledLoss
from regspec.solvers.kernels.blas import PLAIN, TRANSPOSED, UPPER, dpotrf, dsyrk, dtrsv
from regspec.solvers.kernels.lean import bookkeeping, inlined, kernel, subroutine

INTERCEPT = -1
# How a refit ends: at the (limiting) maximum, worse than the cutoff, all rows separated, or not yet.
FITTED, BEATEN, SEPARATED, UNFINISHED = range(4)
# The rows of a refit's `state`. The last is the loss's own state, which opens with the curvature.
ETA, RESIDUAL, CHANGE, CURVATURE = range(4)

# Rows at a time, so that a piece of a model's columns stays in the cache.
TILE = 256
# The error allowed in a deviance, as a share of the total weight.
ACCURACY = 1e-13
# A row with less than this share of the total weight as its curvature is separated, and binds nothing.
WEIGHTLESS = 1e-12
# A linear predictor this large stands for an infinite one.
FAR = 35.0
# A step that changes no η by this much is safe to take unseen.
SHORT = 0.1
# A loss with no R has no bound. Its refit has converged as far as a comparison needs once it loses by this
# multiple of the fall that a step promises, and that step moves no η by more than this R would allow.
# A row far in a probit's tail, which can hide a gain, still takes a longer step than that.
MARGIN, ASSUMED_RATE = 10.0, 8.0


class Data(NamedTuple):
    loss: CompiledLoss
    x: Floats  # the design's columns, as its rows
    y: Floats
    weights: Floats
    offset: Floats
    equations: int
    shared: bool  # a slope enters every equation
    rate: float  # R, or infinity
    bend: float  # b, or negative if there is none
    weight: float  # the total
    margins: Ints  # the loss's, as two rows; none if no model can separate all rows


class Room(NamedTuple):
    """Scratch for a refit, with two rows more than it has members."""

    information: Floats  # square
    part: Floats  # square
    tile: Floats  # rows by TILE
    coupled: Floats  # rows by the rank of the loss's coupling
    positions: Ints
    columns: Ints
    step: Floats  # with 4 entries to spare
    failed: Ints  # one int32

    @staticmethod
    def of(data: Data, members: int) -> "Room":
        rows = members + 2
        squares, (positions, columns) = np.empty((2, rows, rows)), np.empty((2, rows), int)
        tile, coupled, step = np.empty((rows, TILE)), np.empty((rows, data.loss.rank)), np.empty(rows + 4)
        return Room(squares[0], squares[1], tile, coupled, positions, columns, step, np.empty(1, np.int32))


@inlined
def _equation(equations: int, shared: bool, member: int) -> int:
    return EVERY_EQUATION if shared and member >= 0 else member % equations


@inlined
def _enters(equations: int, shared: bool, member: int, equation: int) -> bool:
    return (shared and member >= 0) or member % equations == equation


@subroutine
def _gather(x: Floats, columns: Ints, start: int, scale: Floats, tile: Floats) -> None:
    """The columns' values in len(scale) rows from `start`, times `scale`."""
    for position in range(len(columns)):
        target = tile[position]
        if columns[position] == INTERCEPT:
            for i in range(len(scale)):
                target[i] = scale[i]
        else:
            source = x[columns[position], start:]
            for i in range(len(scale)):
                target[i] = source[i] * scale[i]


@subroutine
def combine(data: Data, members: Ints, beta: Floats, out: Floats) -> None:
    """The members' part of η."""
    n = len(data.offset)
    for i in range(n * data.equations):
        out[i] = 0.0
    for position in range(len(members)):
        factor, column = beta[position], members[position] // data.equations
        for equation in range(data.equations):
            if _enters(data.equations, data.shared, members[position], equation):
                target = out[equation * n :]
                if column == INTERCEPT:
                    for i in range(n):
                        target[i] += factor
                else:
                    source = data.x[column]
                    for i in range(n):
                        target[i] += factor * source[i]


@subroutine
def _information(data: Data, members: Ints, state: Floats, room: Room) -> None:
    """Put its lower triangle in `room.information`, with the score as one more row."""
    k, n = len(members), len(data.offset)
    total, part, tile, coupled, positions, columns = (
        room.information,
        room.part,
        room.tile,
        room.coupled,
        room.positions,
        room.columns,
    )
    roots = tile[k + 1]
    for a in range(k + 1):
        for b in range(k + 1):
            total[a, b] = 0.0
    for equation in range(data.equations):
        m = 0
        for a in range(k):
            columns[m], positions[m] = members[a] // data.equations, a
            m += _enters(data.equations, data.shared, members[a], equation)
        positions[m] = k
        for start in range(0, n if m else 0, TILE):
            count, at = min(TILE, n - start), equation * n + start
            residual, curvature, last = state[RESIDUAL, at:], state[CURVATURE, at:], tile[m]
            for i in range(count):
                roots[i] = np.sqrt(max(curvature[i], 1e-300))
                last[i] = residual[i] / roots[i]
            _gather(data.x, columns[:m], start, roots[:count], tile)
            dsyrk(
                UPPER, TRANSPOSED, m + 1, count, 1.0, tile, TILE, 1.0 if start else 0.0, part, part.shape[1]
            )
        for a in range(m + 1):
            for b in range(min(a + 1, m)):
                total[positions[a], positions[b]] += part[a, b]
    rank = data.loss.rank
    if rank:
        ones = state[CHANGE, :n]
        for i in range(n):
            ones[i] = 1.0
        for a in range(k):
            column = ones
            if members[a] >= 0:
                column = data.x[members[a] // data.equations]
            couple(
                data.loss,
                state[CURVATURE],
                _equation(data.equations, data.shared, members[a]),
                column,
                coupled[a],
            )
        dsyrk(UPPER, TRANSPOSED, k, rank, -1.0, coupled, rank, 1.0, total, total.shape[1])


@bookkeeping
def _newton_step(
    information: Floats, weight: float, factor: Floats, step: Floats, failed: Ints
) -> tuple[float, bool]:
    """Fill in the step and the information's Cholesky factor. Return the promised fall in deviance, and
    whether the step is exact: it is damped if the information is singular to working precision."""
    k, damping = len(step), 0.0
    while True:
        for a in range(k):
            step[a] = information[k, a]
            for b in range(a):
                factor[a, b] = information[a, b]
            factor[a, a] = information[a, a] + damping * (abs(information[a, a]) + weight) + 1e-200
        dpotrf(UPPER, k, factor, factor.shape[1], failed)
        if not failed[0] or damping > 1:
            break
        damping = max(100 * damping, 1e-14)
    dtrsv(UPPER, TRANSPOSED, PLAIN, k, factor, factor.shape[1], step, 1)
    promised = 0.0
    for a in range(k):
        promised += step[a] * step[a]
    dtrsv(UPPER, PLAIN, PLAIN, k, factor, factor.shape[1], step, 1)
    return promised, damping == 0


@subroutine
def sum_powers(data: Data, state: Floats, change: Floats, sums: Floats) -> None:
    """Set `sums` to Σ cδ², Σ cR|δ|³, Σ cR²δ⁴ and, last, a sum that is below 1 only if every
    R|δ| is. (A maximum would say the same, but does not vectorise.)"""
    rate, bend, least = data.rate if data.rate < np.inf else ASSUMED_RATE, data.bend, WEIGHTLESS * data.weight
    y, weights, residual, curvature = data.y, data.weights, state[RESIDUAL], state[CURVATURE]
    second = third = fourth = reach = 0.0
    for i in range(len(change)):
        delta, factor = change[i], 1.0
        if bend >= 0:
            mean = bend * (y[i] - residual[i] / weights[i])
            rate = factor = mean if delta > 0 else 1 - mean
        square, share = curvature[i] * delta * delta, rate * abs(delta)
        second += square
        square *= factor
        third += square * share
        share *= share
        fourth += square * share
        share = share * share if curvature[i] > least else 0.0
        share *= share
        reach += share * share
    sums[0], sums[1], sums[2], sums[3] = second, third, fourth, reach


@subroutine
def most_fall(sums: Floats) -> float:
    """How far the deviance can fall, in a model that contains the present point. sums[0] is δ′Hδ."""
    return sums[0] + (sums[1] + 2 * sums[2]) / 3 if sums[3] < 1 else np.inf


@bookkeeping
def _least_rise(sums: Floats) -> float:
    """How far the deviance must rise in a smaller model. There r is feasible too, and so is any part t
    of the way to r − Hδ."""
    t, rise = 1 / max(1.0, sums[3] ** (1 / 16)), 0.0
    for _ in range(4):
        rise = max(rise, t * (2 * sums[0] - t * (sums[0] + t * (sums[1] + 2 * t * sums[2]) / 3)))
        t *= 0.7
    return rise


@bookkeeping
def _least_margin(margins: Ints, eta: Floats, offset: Floats) -> float:
    """Positive only if the coefficients put every row on the side of its outcome."""
    least = 0.0
    for pair in range(margins.shape[1]):
        margin = 0.0
        for side in range(2):
            at = margins[side, pair]
            margin += (1 - 2 * side) * (eta[at] - offset[at % len(offset)]) if at >= 0 else 0.0
        if not margin > 1e-8:
            return 0.0
        least = margin if margin < least or not pair else least
    return least


@subroutine
def _advance(data: Data, members: Ints, beta: Floats, state: Floats, length: float, afresh: bool) -> float:
    """Move η along the last change, from where it is or else from β. Return the deviance there."""
    n = len(data.offset)
    size, eta, change = n * data.equations, state[ETA], state[CHANGE]
    if afresh:
        combine(data, members, beta, eta)
        for equation in range(data.equations):
            own = eta[equation * n :]
            for i in range(n):
                own[i] += data.offset[i]
    for i in range(size if length else 0):
        eta[i] += length * change[i]
    return 2 * evaluate(data.loss, eta[:size], state[RESIDUAL, :size], state[CURVATURE])


@kernel
def refit(
    data: Data,
    members: Ints,
    beta: Floats,
    cutoff: float,
    most_steps: int,
    state: Floats,
    factor: Floats,
    room: Room,
) -> tuple[int, float, float]:
    """Newton's method from beta, which it overwrites, for members of which none is aliased.

    Returns how it ended, the deviance (if BEATEN, a bound), and the size of the last step, squared and in
    standard errors. When FITTED, `state` (4 by the loss's width) and the lower triangle of `factor` (k by k;
    the information's Cholesky factor) are those from before that step.
    """
    k, bounded, curvature = len(members), data.rate < np.inf, state[CURVATURE]
    step, sums, change = room.step[:k], room.step[k:], state[CHANGE, : len(data.offset) * data.equations]
    deviance, length, afresh, rounding, longest = np.inf, 0.0, k >= 0, 0.0, 0.0
    while most_steps > 0:
        reached = _advance(data, members, beta, state, length, afresh)
        afresh = not reached < deviance + rounding
        if afresh:
            # The step went too far. If no part of it helps, rounding error is all that is left.
            length = min(length / 2, FAR / longest)
            if not length * longest > 1e-9:
                return FITTED, deviance, np.inf
            continue
        for a in range(k if length else 0):
            beta[a] += length * step[a]
        deviance, length, most_steps = reached, 1.0, most_steps - 1
        if not k:
            return FITTED, deviance, 0.0
        margin = _least_margin(data.margins, state[ETA], data.offset)
        if margin:
            for a in range(k):
                beta[a] *= FAR / margin
            return SEPARATED, deviance, np.inf
        _information(data, members, state, room)
        promised, exact = _newton_step(room.information, data.weight, factor, step, room.failed)
        combine(data, members, step, change)
        cubes = quartics = 0.0
        sum_powers(data, state, change, sums)
        for i in range(len(change)):
            square = change[i] * change[i]
            cubes += curvature[i] * square * abs(change[i])
            quartics += square * square
        longest = np.sqrt(np.sqrt(quartics))  # or a little more
        # Σ cδ² is δ′Hδ, but for the coupling of rows, unless rounding has spoilt the step.
        excess = sums[0] - promised
        if exact and abs(min(excess, 0.0) if data.loss.rank else excess) <= 1e-6 * promised:
            sums[0] = promised if bounded else MARGIN * promised
            least = deviance - most_fall(sums)
            if least > cutoff:
                return BEATEN, least, promised
        # The quadratic model's error is of the third order.
        error = min(promised, data.rate * cubes / 3) if bounded and longest < SHORT else promised
        if error < ACCURACY * data.weight:
            for a in range(k if longest < SHORT else 0):
                beta[a] += step[a]
            return FITTED, deviance - promised, promised if exact else np.inf
        # A fall this small is lost in the deviance's rounding.
        rounding = 1e-6 if promised < 1e-6 and longest < SHORT else 0.0
    return UNFINISHED, deviance, np.inf


@kernel
def move_bounds(
    data: Data, state: Floats, changes: Floats, squares: Floats, adding: bool, sums: Floats
) -> None:
    """From a fitted model of one equation, the least change in deviance for each Newton step, in sums[:, 0].

    A step has a row of `changes`, its δ, and its δ′Hδ in `squares`.
    """
    for move in range(len(changes)):
        own = sums[move]
        sum_powers(data, state, changes[move], own)
        own[0] = squares[move] if data.loss.rank else own[0]
        own[0] = -most_fall(own) if adding else _least_rise(own)
