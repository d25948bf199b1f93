"""Logistic and Poisson refits for searches, and lower bounds on their deviance.

A bound comes from convex duality (Boyd and Vandenberghe, 2004, chapter 5). Let δ be the change in the
linear predictor that a Newton step makes. The means μ′ = μ + Var(μ) δ satisfy the score equations of the
model stepped to, so if they are in range its loss is at least

    loss(μ) + Σ w (μ′ − y) δ − Σ w KL(μ′ ‖ μ).

KL is made of terms (1 + a) log(1 + a) − a, each at most a²/2 − a³/6 + a⁴/3, so no logarithm is needed.

A model is a list of `members`: rows of x, which holds the design's columns as its rows, or INTERCEPT.
"""

from typing import TypeAlias

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel, subroutine
from regspec.solvers.kernels.blas import PLAIN, TRANSPOSED, UPPER, dgemm, dpotrf, dsyrk, dtrsv
from regspec.solvers.kernels.likelihood import BINOMIAL_CODE, evaluate

# The family's code, x, y, weights, offset, and the constant in: deviance = 2 loss + constant.
Data: TypeAlias = tuple[int, Floats, Floats, Floats, Floats, float]

INTERCEPT = -1
# How a refit ends: at the (limiting) maximum, proven worse than the cutoff, all rows separated, or not yet.
FITTED, BEATEN, SEPARATED, UNFINISHED = range(4)
# The rows of a refit's `state`.
ETA, RESIDUAL, CURVATURE, CHANGE = range(4)

# Rows at a time, so that a piece of a model's columns stays in the cache.
TILE = 256
# The error allowed in a deviance, as a share of the total weight.
ACCURACY = 1e-13
# A row with less than this share of the total weight as its curvature is separated, and binds nothing.
WEIGHTLESS = 1e-12
# A linear predictor this large stands for an infinite one.
FAR = 35.0


@subroutine
def _gather(x: Floats, members: Ints, start: int, scale: Floats, tile: Floats) -> None:
    """The members' values in len(scale) rows from `start`, times `scale`."""
    for position in range(len(members)):
        target = tile[position]
        if members[position] == INTERCEPT:
            for i in range(len(scale)):
                target[i] = scale[i]
        else:
            source = x[members[position], start:]
            for i in range(len(scale)):
                target[i] = source[i] * scale[i]


@subroutine
def combine(x: Floats, members: Ints, beta: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for position in range(len(members)):
        factor = beta[position]
        if members[position] == INTERCEPT:
            for i in range(len(out)):
                out[i] += factor
        else:
            source = x[members[position]]
            for i in range(len(out)):
                out[i] += factor * source[i]


@subroutine
def _newton_step(x: Floats, members: Ints, state: Floats, factor: Floats, step: Floats) -> tuple[float, bool]:
    """Fill in the step and the information's Cholesky factor. Return the promised fall in deviance, and
    whether the step is exact: it is damped if the information is singular to working precision."""
    k, n = len(members), state.shape[1]
    tile, roots, scaled = np.empty((k + 1, TILE)), np.empty(TILE), np.empty((k + 1, k + 1))
    for start in range(0, n, TILE):
        count = min(TILE, n - start)
        residual, curvature, last = state[RESIDUAL, start:], state[CURVATURE, start:], tile[k]
        for i in range(count):
            roots[i] = np.sqrt(curvature[i] + 1e-300)
            last[i] = residual[i] / roots[i]
        _gather(x, members, start, roots[:count], tile)
        dsyrk(UPPER, TRANSPOSED, k + 1, count, 1.0, tile, TILE, 1.0 if start else 0.0, scaled, k + 1)
    failed, damping = np.empty(1, np.int32), 0.0
    while True:
        for a in range(k):
            step[a] = scaled[k, a]
            for b in range(a):
                factor[a, b] = scaled[a, b]
            factor[a, a] = scaled[a, a] * (1 + damping) + 1e-200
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
def add_powers(data: Data, state: Floats, start: int, change: Floats, total: float, sums: Floats) -> None:
    """Add some rows' share of the three sums in the bound and, last, of a sum that is below 1 only if
    every μ′ is in range. (A maximum would say the same, but does not vectorise.)"""
    binomial = 1.0 if data[0] == BINOMIAL_CODE else 0.0
    y, w = data[2][start:], data[3][start:]
    residual, curvature = state[RESIDUAL, start:], state[CURVATURE, start:]
    second = third = fourth = reach = 0.0
    for i in range(len(change)):
        delta, mean = change[i], binomial * (y[i] - residual[i] / w[i])
        square = curvature[i] * delta * delta
        second += square
        third += square * delta * (1 - 2 * mean)
        fourth += square * delta * delta * (1 - 3 * mean * (1 - mean))
        share = max(mean * delta, (mean - 1) * delta) if curvature[i] > WEIGHTLESS * total else 0.0
        share *= share
        share *= share
        share *= share
        reach += share * share
    sums[0] += second
    sums[1] += third
    sums[2] += fourth
    sums[3] += reach


@subroutine
def most_fall(sums: Floats) -> float:
    """How far the deviance can fall, in a model that contains the present point."""
    return sums[0] - sums[1] / 3 + 2 * sums[2] / 3 if sums[3] < 1 else np.inf


@subroutine
def _least_rise(sums: Floats) -> float:
    """How far the deviance must rise in a smaller model. There μ is feasible too, and so is any part t
    of the way to μ′."""
    t, rise = 1 / max(1.0, sums[3] ** (1 / 16)), 0.0
    for _ in range(4):
        rise = max(rise, t * (2 * sums[0] - t * (sums[0] - t * (sums[1] - 2 * t * sums[2]) / 3)))
        t *= 0.7
    return rise


@subroutine
def _total(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@subroutine
def _least_margin(data: Data, eta: Floats) -> float:
    """Positive only if the coefficients put every binary row on the side of its outcome."""
    y, offset = data[2], data[4]
    least = np.inf if data[0] == BINOMIAL_CODE else 0.0
    for i in range(len(y)):
        side = 1.0 if y[i] == 1 else -1.0 if y[i] == 0 else 0.0
        least = min(least, side * (eta[i] - offset[i]))
        if least <= 1e-8:
            return 0.0
    return least


@subroutine
def _advance(data: Data, state: Floats, length: float) -> float:
    """Move the linear predictor along the last change. Return the deviance there."""
    eta, change = state[ETA], state[CHANGE]
    for i in range(len(eta)):
        eta[i] += length * change[i]
    return 2 * evaluate(data[0], data[2], data[3], eta, state[RESIDUAL], state[CURVATURE]) + data[5]


@kernel
def refit(
    data: Data, members: Ints, beta: Floats, cutoff: float, most_steps: int, state: Floats, factor: Floats
) -> tuple[int, float, float]:
    """Newton's method from beta, which it overwrites, for at least one member and none aliased.

    Returns how it ended, the deviance (if BEATEN, a lower bound above the cutoff), and the size of the last
    step, squared and in standard errors. When FITTED, `state` (4 by n) and the lower triangle of `factor`
    (at least k by k; the information's Cholesky factor) are those from before that step.
    """
    k, total = len(members), _total(data[3])
    step, sums = np.empty(k), np.empty(4)
    for i in range(state.shape[1]):
        state[ETA, i] = data[4][i]
    combine(data[1], members, beta, state[CHANGE])
    deviance = _advance(data, state, 1.0)
    for _ in range(most_steps):
        margin = _least_margin(data, state[ETA])
        if margin:
            for a in range(k):
                beta[a] *= FAR / margin
            return SEPARATED, 0.0, np.inf
        promised, exact = _newton_step(data[1], members, state, factor, step)
        combine(data[1], members, step, state[CHANGE])
        sums[0] = sums[1] = sums[2] = sums[3] = 0.0
        add_powers(data, state, 0, state[CHANGE], total, sums)
        # The two agree unless rounding has spoilt the step.
        if exact and abs(sums[0] - promised) <= 1e-6 * promised and deviance - most_fall(sums) > cutoff:
            return BEATEN, deviance - most_fall(sums), promised
        # The quadratic model's error is of the third order, and this bounds it.
        if min(promised, np.sqrt(sums[0] * sums[2])) < ACCURACY * total:
            for a in range(k):
                beta[a] += step[a] if sums[3] < 1e-16 else 0.0
            return FITTED, max(deviance - promised, 0.0), promised if exact else np.inf
        length, reached = 1.0, _advance(data, state, 1.0)
        if not reached <= deviance + 1e-14 * abs(data[5]):
            length, reached = _backtrack(data, members, beta, state, deviance)
        if not length:  # rounding error is all that is left
            return FITTED, max(deviance, 0.0), np.inf
        for a in range(k):
            beta[a] += length * step[a]
        deviance = reached
    return UNFINISHED, deviance, np.inf


@subroutine
def _backtrack(
    data: Data, members: Ints, beta: Floats, state: Floats, deviance: float
) -> tuple[float, float]:
    """Shorten a step that went too far. Return its length, 0 if none helps, and the deviance reached."""
    eta, change = state[ETA], state[CHANGE]
    longest = 0.0
    for i in range(len(change)):
        longest = max(longest, abs(change[i]))
    length = min(0.5, FAR / longest)
    while length * longest > 1e-9:
        combine(data[1], members, beta, eta)
        for i in range(len(eta)):
            eta[i] += data[4][i]
        reached = _advance(data, state, length)
        if reached < deviance:
            return length, reached
        length /= 2
    return 0.0, deviance


@kernel
def entry_products(x: Floats, members: Ints, entering: Ints, state: Floats) -> tuple[Floats, ...]:
    """Each entering column's information with the members and with itself, its score, and theirs."""
    k, count, n = len(members), len(entering), state.shape[1]
    cross, own, score = np.empty((count, k)), np.empty(count), np.empty(count)
    inside, outside, ones = np.empty((k, TILE)), np.empty((count, TILE)), np.empty(TILE)
    member_scores = np.empty(k)
    for i in range(TILE):
        ones[i] = 1.0
    for start in range(0, n, TILE):
        rows, kept = min(TILE, n - start), 1.0 if start else 0.0
        residual, curvature = state[RESIDUAL, start:], state[CURVATURE, start : start + rows]
        _gather(x, members, start, residual[:rows], inside)
        for a in range(k):
            member_scores[a] = _total(inside[a, :rows]) + (member_scores[a] if start else 0.0)
        _gather(x, members, start, curvature, inside)
        _gather(x, entering, start, ones[:rows], outside)
        dgemm(TRANSPOSED, PLAIN, k, count, rows, 1.0, inside, TILE, outside, TILE, kept, cross, k)
        for move in range(count):
            values = outside[move]
            square, product = (own[move], score[move]) if start else (0.0, 0.0)
            for i in range(rows):
                square += curvature[i] * values[i] * values[i]
                product += residual[i] * values[i]
            own[move], score[move] = square, product
    return cross, own, score, member_scores


@kernel
def move_bounds(
    data: Data, members: Ints, state: Floats, steps: Floats, entering: Ints, slopes: Floats
) -> Floats:
    """From a fitted model, the least change in deviance for each row of Newton `steps` over the members.

    The moves are removals if `entering` is empty. Otherwise each also gives one new column its slope.
    """
    k, count, n, total = len(members), len(steps), state.shape[1], _total(data[3])
    inside, changes, ones = np.empty((k, TILE)), np.empty((count, TILE)), np.empty(TILE)
    sums, bounds = np.empty((count, 4)), np.empty(count)
    for i in range(TILE):
        ones[i] = 1.0
    for move in range(count):
        sums[move, 0] = sums[move, 1] = sums[move, 2] = sums[move, 3] = 0.0
    for start in range(0, n, TILE):
        rows = min(TILE, n - start)
        _gather(data[1], members, start, ones[:rows], inside)
        dgemm(PLAIN, PLAIN, rows, count, k, 1.0, inside, TILE, steps, k, 0.0, changes, TILE)
        for move in range(count):
            change = changes[move, :rows]
            if len(entering):
                source, slope = data[1][entering[move], start:], slopes[move]
                for i in range(rows):
                    change[i] += slope * source[i]
            add_powers(data, state, start, change, total, sums[move])
    for move in range(count):
        bounds[move] = -most_fall(sums[move]) if len(entering) else _least_rise(sums[move])
    return bounds
