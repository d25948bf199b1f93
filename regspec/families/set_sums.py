"""This computes the exact conditional likelihood of matched sets. `matched_sets.py` packs the arrays.

A row's odds r are exp(±η). The likelihood of a set is the product of the chosen rows' odds, over the sum B of
that product for every way to choose as many. In a simple set B is the sum of the odds.

In a mixed set B comes from the recursion of Howard (1972) and Gail and others (1981), which is carried as
ratios so that it cannot overflow. Going through the members in turn, each is chosen with a chance that
depends only on how many are still to be chosen. That Markov chain gives each member's chance of being chosen,
and the covariances −W of those events. The Hessian is D − W, where the diagonal D has the sums of W's rows.
Solvers need it as diag(curvature) − UU′, so the curvature is 2D and U is the Cholesky factor of D + W.

D is also each member's variance, which the gradient's own pass gives. W costs many times as much, and a path
seldom needs it, so U is found only when it is first used. Sets of one shape are worked out side by side in a
*batch*, where each has a *lane*: every number becomes a run of numbers, one for each lane.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import BACK
from regspec.families.series import exp, log
from regspec.runtime.compiler.intrinsics import as_unsigned
from regspec.runtime.compiling import bookkeeping, inlined, subroutine

HEADER = 3
# Where m are chosen, a row this far from the set's m-th highest log odds is surely chosen, or surely not.
FARTHEST = 300.0
# A pivot that keeps less than this share of its diagonal is rounding error.
NO_PIVOT = 1e-14
# A batch of several sets has tables of at most this many numbers, which stay in the processor's cache.
BATCH_CELLS = 4096


@inlined
def _mixed_sets(floats: Floats, ints: Ints) -> tuple[Ints, Ints, Floats, Ints]:
    """Return each mixed set's size, its number chosen and its weight, and then all their members in turn."""
    rows = ints[0]
    mixed = ints[2]
    sizes = ints[HEADER + rows :]
    return sizes[:mixed], sizes[mixed:], floats[len(floats) - mixed :], sizes[2 * mixed :]


@inlined
def _mixed_state(ints: Ints, state: Floats, members: int) -> tuple[Floats, Floats, Floats]:
    """Return the parts of the state: whether U is known, the members' log odds, and each set's U′ in turn."""
    part = state[2 * ints[0] + 2 * (ints[1] + 1) :]
    return part[:1], part[1 : 1 + members], part[1 + members :]


@inlined
def _room(sizes: Ints, factors: Floats) -> Floats:
    """Return the end of the state, which is room to work in."""
    cells = 0
    for size in sizes:
        cells += size * size
    return factors[cells:]


@bookkeeping
def _centre(values: Floats, chosen: int, highest: Floats) -> float:
    """Bring a set's log odds within range, and return what that takes off log B. `highest` is room."""
    top = -np.inf
    bottom = np.inf
    for value in values:
        top = max(top, value)
        bottom = min(bottom, value)
    centre = top
    if top - bottom > FARTHEST:
        for k in range(chosen):
            highest[k] = -np.inf
        for value in values:
            for k in range(chosen):
                highest[k], value = max(highest[k], value), min(highest[k], value)
        centre = highest[chosen - 1]
    taken_off = chosen * centre
    for j in range(len(values)):
        taken_off += max(values[j] - centre - FARTHEST, 0.0)
        values[j] = min(max(values[j] - centre, -FARTHEST), FARTHEST)
    return taken_off


@subroutine
def _exponentiate(values: Floats) -> None:
    for at in range(len(values)):
        values[at] = exp(values[at])


@subroutine
def _recurse(odds: Floats, chosen: int, lanes: int, taken: Floats, passed: Floats, ratios: Floats) -> None:
    """Fill in the chances that member j is `taken` or `passed` over when k are still wanted.

    They are at j × (chosen + 2) + k. ratios[k] is B for k of the later members, over B for k − 1 of them, so
    in the end their product is B.
    """
    for at in range((chosen + 1) * lanes):
        ratios[at] = 0.0
    for j in range(len(odds) // lanes - 1, -1, -1):
        own = odds[j * lanes :]
        first = j * (chosen + 2) * lanes
        for lane in range(lanes):
            taken[first + lane] = 0.0
            passed[first + lane] = 1.0
            taken[first + (chosen + 1) * lanes + lane] = 0.0
        for k in range(1, chosen + 1):
            takes = taken[first + k * lanes :]
            passes = passed[first + k * lanes :]
            passes_for_fewer = passed[first + (k - 1) * lanes :]
            ratio = ratios[k * lanes :]
            for lane in range(lanes):
                total = ratio[lane] + own[lane]
                share = 1 / total
                takes[lane] = own[lane] * share
                passes[lane] = ratio[lane] * share
                ratio[lane] = total * passes_for_fewer[lane]


@subroutine
def _chances(size: int, chosen: int, lanes: int, taken: Floats, passed: Floats, wanted: Floats) -> None:
    """Put each member's whole chance of being taken, or passed over, in its place for k = 0.

    `wanted` is room for the chances that each number is still wanted.
    """
    for at in range((chosen + 1) * lanes):
        wanted[at] = 1.0 if at >= chosen * lanes else 0.0
    for j in range(size):
        chance = taken[j * (chosen + 2) * lanes :]
        left_out = passed[j * (chosen + 2) * lanes :]
        for lane in range(lanes):
            left_out[lane] = wanted[lane]
        for k in range(1, chosen + 1):
            takes = chance[k * lanes :]
            passes = left_out[k * lanes :]
            as_many = wanted[k * lanes :]
            fewer = wanted[(k - 1) * lanes :]
            for lane in range(lanes):
                taking = as_many[lane] * takes[lane]
                passing = as_many[lane] * passes[lane]
                chance[lane] += taking
                left_out[lane] += passing
                fewer[lane] += taking
                as_many[lane] = passing


@inlined
def _advance(wanted: Floats, takes: Floats, passes: Floats, chosen: int, out: Floats) -> float:
    """Carry a measure on the number still wanted past one member, and return the part that takes it."""
    total = 0.0
    later_wanted = wanted[1:]
    later_takes = takes[1:]
    for k in range(chosen + 1):
        taking = later_wanted[k] * later_takes[k]
        total += taking
        out[k] = wanted[k] * passes[k] + taking
    return total


@bookkeeping
def _covariances(size: int, chosen: int, taken: Floats, passed: Floats, room: Floats, pairs: Floats) -> None:
    """Fill in one set's W, above the diagonal of the flat matrix `pairs`."""
    width = chosen + 2
    for k in range(4 * width):
        room[k] = 0.0
    wanted = room[:width]
    wanted_next = room[width : 2 * width]
    excess = room[2 * width : 3 * width]
    excess_next = room[3 * width : 4 * width]
    wanted[chosen] = 1.0
    for i in range(size):
        takes = taken[i * width :]
        passes = passed[i * width :]
        chance = _advance(wanted, takes, passes, chosen, wanted_next)
        left_out = 0.0
        for k in range(chosen + 1):
            left_out += wanted[k] * passes[k]
        # This is minus the covariance between choosing i and each number still wanted after it.
        for k in range(chosen + 1):
            excess[k] = chance * wanted[k] * passes[k] - left_out * wanted[k + 1] * takes[k + 1]
        for j in range(i + 1, size):
            covariance = _advance(excess, taken[j * width :], passed[j * width :], chosen, excess_next)
            pairs[i * size + j] = max(covariance, 0.0)
            excess, excess_next = excess_next, excess
        wanted, wanted_next = wanted_next, wanted


@subroutine
def _factorise(pairs: Floats, variances: Floats) -> None:
    """Fill in D, and replace W by the upper Cholesky factor of D + W, whose diagonal dominates it."""
    size = len(variances)
    for i in range(size):
        variances[i] = 0.0
    for i in range(size):
        for j in range(i + 1, size):
            variances[i] += pairs[i * size + j]
            variances[j] += pairs[i * size + j]
        pairs[i * size + i] = variances[i]
    for i in range(size):
        row = pairs[i * size + i : (i + 1) * size]
        for earlier in range(i):
            above = pairs[earlier * size + i :]
            multiple = above[0]
            for j in range(len(row)):
                row[j] -= multiple * above[j]
        scale = 1 / np.sqrt(row[0]) if row[0] > NO_PIVOT * variances[i] else 0.0
        for j in range(len(row)):
            row[j] *= scale


@bookkeeping
def _add_mixed_sets(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """Return the mixed sets' weighted sum of log B, and add their parts to any derivatives."""
    signs = floats
    sizes, numbers_chosen, weights, members = _mixed_sets(floats, ints)
    has_factors, log_odds, factors = _mixed_state(ints, state, len(members))
    room = _room(sizes, factors)
    quarter = len(room) // 4
    batch_odds = room
    taken = room[quarter:]
    passed = room[2 * quarter :]
    spare = room[3 * quarter :]
    has_factors[0] = 0.0
    total = 0.0
    first = 0
    while first < len(sizes):
        # 1. Gather the odds of a batch.
        size = sizes[first]
        chosen = numbers_chosen[first]
        lanes = _batch_length(sizes[first:], numbers_chosen[first:])
        batch_weights = weights[first:]
        for lane in range(lanes):
            own = log_odds[lane * size : (lane + 1) * size]
            for j in range(size):
                row = members[lane * size + j]
                own[j] = signs[row] * eta[row]
            total += batch_weights[lane] * _centre(own, chosen, spare)
            for j in range(size):
                batch_odds[j * lanes + lane] = own[j]
        _exponentiate(batch_odds[: size * lanes])

        # 2. Find each set's log B.
        _recurse(batch_odds[: size * lanes], chosen, lanes, taken, passed, spare)
        for k in range(1, chosen + 1):
            ratio = spare[k * lanes :]
            for lane in range(lanes):
                total += batch_weights[lane] * log(ratio[lane])

        # 3. Find each member's chance of being chosen, and the variance of that event.
        if len(residual):
            _chances(size, chosen, lanes, taken, passed, spare)
            for lane in range(lanes):
                for j in range(size):
                    row = members[lane * size + j]
                    place = j * (chosen + 2) * lanes + lane
                    expected = batch_weights[lane] * taken[place]
                    residual[row] -= signs[row] * expected
                    state[row] += 2 * expected * passed[place]
        first += lanes
        members = members[size * lanes :]
        log_odds = log_odds[size * lanes :]
    return total


@bookkeeping
def _batch_length(sizes: Ints, numbers_chosen: Ints) -> int:
    """Return how many of these sets have the shape of the first, and fit in a batch with it."""
    most = min(len(sizes), BATCH_CELLS // ((sizes[0] + 2) * (numbers_chosen[0] + 2)))
    lanes = 1
    while lanes < most and sizes[lanes] == sizes[0] and numbers_chosen[lanes] == numbers_chosen[0]:
        lanes += 1
    return lanes


@bookkeeping
def _find_factors(sizes: Ints, numbers_chosen: Ints, log_odds: Floats, factors: Floats) -> None:
    """Fill in each mixed set's U′."""
    room = _room(sizes, factors)
    quarter = len(room) // 4
    taken = room[quarter:]
    passed = room[2 * quarter :]
    spare = room[3 * quarter :]
    for at in range(len(sizes)):
        size = sizes[at]
        odds = room[:size]
        for j in range(size):
            odds[j] = log_odds[j]
        _exponentiate(odds)
        _recurse(odds, numbers_chosen[at], 1, taken, passed, spare)
        _covariances(size, numbers_chosen[at], taken, passed, spare, factors)
        _factorise(factors, spare[:size])
        log_odds = log_odds[size:]
        factors = factors[size * size :]


@subroutine
def conditional_likelihood(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """After the curvature, the state has each row's entry in U for its simple set."""
    rows = ints[0]
    simple = ints[1]
    set_of = as_unsigned(ints[HEADER:])
    signs = floats
    counts = floats[rows:]
    chosen_weights = floats[2 * rows :]
    set_weights = floats[3 * rows :]
    odds = state[rows:]
    tops = state[2 * rows :]
    sums = state[2 * rows + simple + 1 :]
    for at in range(simple + 1):
        tops[at] = -np.inf
        sums[at] = 0.0
    for i in range(rows):
        if counts[i]:
            tops[set_of[i]] = max(tops[set_of[i]], signs[i] * eta[i])
    tops[simple] = 0.0
    for i in range(rows):
        odds[i] = tops[set_of[i]]
    total = 0.0
    for i in range(rows):
        # A row that takes no part may have a wild η, and 0 × ∞ would spoil the sums.
        below_top = signs[i] * eta[i] - odds[i] if counts[i] + chosen_weights[i] > 0 else 0.0
        total -= chosen_weights[i] * below_top
        odds[i] = counts[i] * exp(max(below_top, -FARTHEST))
    for i in range(rows):
        if counts[i]:
            sums[set_of[i]] += odds[i]
    for at in range(simple):
        total += set_weights[at] * log(sums[at])
    if len(residual):
        roots = tops
        for at in range(simple):
            roots[at] = np.sqrt(set_weights[at])
            sums[at] = roots[at] / sums[at]
        for i in range(rows):
            odds[i] *= sums[set_of[i]]
            state[i] = odds[i] * roots[set_of[i]]
        for i in range(rows):
            residual[i] = signs[i] * (chosen_weights[i] - state[i])
    return total + _add_mixed_sets(floats, ints, eta, residual, state)


@bookkeeping
def couple_sets(floats: Floats, ints: Ints, x: Floats, out: Floats, state: Floats, equation: int) -> float:
    """U has a column for each simple set, one of zeros, and then one for each member of a mixed set."""
    rows = ints[0]
    simple = ints[1]
    set_of = as_unsigned(ints[HEADER:])
    entries = state[rows:]
    if equation == BACK:
        for i in range(rows):
            out[i] -= entries[i] * x[set_of[i]]
    else:
        for at in range(simple + 1):
            out[at] = 0.0
        for i in range(rows):
            if entries[i]:
                out[set_of[i]] += entries[i] * x[i]
    sizes, numbers_chosen, weights, members = _mixed_sets(floats, ints)
    has_factors, log_odds, factor = _mixed_state(ints, state, len(members))
    if not has_factors[0]:
        _find_factors(sizes, numbers_chosen, log_odds, factor)
        has_factors[0] = 1.0
    column = simple + 1
    for at in range(len(sizes)):
        size = sizes[at]
        root = np.sqrt(weights[at])
        for i in range(size):
            row = factor[i * size :]
            if equation == BACK:
                multiple = root * x[column + i]
                for j in range(i, size):
                    out[members[j]] -= row[j] * multiple
            else:
                product = 0.0
                for j in range(i, size):
                    product += row[j] * x[members[j]]
                out[column + i] = root * product
        column += size
        members = members[size:]
        factor = factor[size * size :]
    return 0.0
