"""The exact conditional likelihood of matched sets, with its derivatives. `matched_sets.py` packs the arrays.

A row's odds r are exp(±η). The likelihood of a set is the product of the chosen rows' odds, over the sum B of
that product for every way to choose as many. In a simple set B is the sum of the odds.

In a mixed set B comes from the recursion of Howard (1972) and Gail and others (1981), which is carried as
ratios so that it cannot overflow. Going through the members in turn, each is chosen with a chance that
depends only on how many are still to be chosen. That Markov chain gives each member's chance of being chosen,
and the covariances −W of those events. The Hessian is D − W, where the diagonal D has the sums of W's rows.
Solvers need it as diag(curvature) − UU′, so the curvature is 2D and U is the Cholesky factor of D + W.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import BACK
from regspec.families.series import exp, log
from regspec.runtime.compiler.intrinsics import as_unsigned
from regspec.runtime.compiling import inlined, subroutine

HEADER = 3
# Where m are chosen, a row this far from the set's m-th highest log odds is surely chosen, or surely not.
FARTHEST = 300.0
# A pivot that keeps less than this share of its diagonal is rounding error.
NO_PIVOT = 1e-14


@inlined
def _mixed_sets(floats: Floats, ints: Ints) -> tuple[Ints, Ints, Floats, Ints]:
    """Return each mixed set's size, its number chosen and its weight, and then all their members in turn."""
    rows = ints[0]
    mixed = ints[2]
    sizes = ints[HEADER + rows :]
    return sizes[:mixed], sizes[mixed:], floats[len(floats) - mixed :], sizes[2 * mixed :]


@inlined
def _factors(ints: Ints, state: Floats) -> Floats:
    """Return the part of the state that has each mixed set's U′ in turn, and after them room to work."""
    return state[2 * ints[0] + 2 * (ints[1] + 1) :]


@subroutine
def _exponentiate(values: Floats, chosen: int, highest: Floats) -> float:
    """Turn log odds into odds within range, and return what that takes off log B. `highest` is room."""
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
        values[j] = exp(min(max(values[j] - centre, -FARTHEST), FARTHEST))
    return taken_off


@subroutine
def _log_sum_of_products(odds: Floats, chosen: int, taken: Floats, passed: Floats, ratios: Floats) -> float:
    """Return log B. Fill in the chances that member j is `taken` or `passed` over when k are still wanted.

    They are at j × (chosen + 2) + k. ratios[k] is B for k of the later members, over B for k − 1 of them.
    """
    for k in range(chosen + 1):
        ratios[k] = 0.0
    for j in range(len(odds) - 1, -1, -1):
        takes = taken[j * (chosen + 2) :]
        passes = passed[j * (chosen + 2) :]
        takes[0] = 0.0
        passes[0] = 1.0
        takes[chosen + 1] = 0.0
        for k in range(1, chosen + 1):
            share = 1 / (ratios[k] + odds[j])
            takes[k] = odds[j] * share
            passes[k] = ratios[k] * share
        for k in range(1, chosen + 1):
            ratios[k] = (ratios[k] + odds[j]) * passes[k - 1]
    total = 0.0
    for k in range(1, chosen + 1):
        total += log(ratios[k])
    return total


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


@subroutine
def _chances(
    chosen: int, taken: Floats, passed: Floats, room: Floats, chances: Floats, pairs: Floats
) -> None:
    """Fill in each member's chance of being chosen, and W above the diagonal of the flat matrix `pairs`."""
    size = len(chances)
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
        chances[i] = chance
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


@subroutine
def _add_mixed_sets(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """Return the mixed sets' weighted sum of log B, and add their parts to any derivatives."""
    signs = floats
    sizes, numbers_chosen, weights, members = _mixed_sets(floats, ints)
    pairs = _factors(ints, state)
    cells = 0
    for size in sizes:
        cells += size * size
    room = pairs[cells:]
    total = 0.0
    for at in range(len(sizes)):
        size = sizes[at]
        chosen = numbers_chosen[at]
        table = size * (chosen + 2)
        odds = room[:size]
        taken = room[size:]
        passed = room[size + table :]
        spare = room[size + 2 * table :]
        sign = signs[members[0]]
        for j in range(size):
            odds[j] = sign * eta[members[j]]
        taken_off = _exponentiate(odds, chosen, spare)
        total += weights[at] * (taken_off + _log_sum_of_products(odds, chosen, taken, passed, spare))
        if len(residual):
            chances = odds
            _chances(chosen, taken, passed, spare, chances, pairs)
            variances = spare[:size]
            _factorise(pairs, variances)
            for j in range(size):
                residual[members[j]] -= sign * weights[at] * chances[j]
                state[members[j]] += 2 * weights[at] * variances[j]
        members = members[size:]
        pairs = pairs[size * size :]
    return total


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


@subroutine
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
            out[set_of[i]] += entries[i] * x[i]
    sizes, _numbers_chosen, weights, members = _mixed_sets(floats, ints)
    factor = _factors(ints, state)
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
