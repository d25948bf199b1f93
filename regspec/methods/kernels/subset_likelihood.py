"""Exact best subsets for logistic and Poisson models, by branch and bound.

Most sets of columns are ruled out without a fit. One weighted least-squares problem, the quadratic model at
a good reference fit, gives a Newton step from there to any set, and the step gives the dual bound of
`refits`. A node that survives is fitted with all its terms, and `subset_losses` bounds its other models.
Terms are taken in the order of their Wald statistics, as in Lawless and Singhal (1978).
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.methods.kernels.compiling import kernel, subroutine
from regspec.methods.kernels.refits import (
    BEATEN,
    CHANGE,
    ETA,
    FITTED,
    RESIDUAL,
    SEPARATED,
    UNFINISHED,
    Data,
    _add_powers,
    _combine,
    _most_fall,
    refit,
)
from regspec.methods.kernels.subset_algebra import back_substitute, factorise
from regspec.methods.kernels.subset_losses import LOSS, WALD, losses
from regspec.methods.kernels.subset_tree import (
    FREE,
    IN,
    Records,
    Tree,
    branch,
    follow_hierarchy,
    is_needed,
    narrow,
    offer,
    set_bars,
    sieve,
)

# What `search` returns if a candidate's fit does not converge.
FAILED = -2
# With room for one more column, fitting more than this many together costs more than trying each.
FEW_COLUMNS = 30
# A row takes about as long in a refit as this many more columns would.
OVERHEAD = 30
# A fit's last step, squared and in standard errors, moves the bounds by less than this multiple of itself.
UNSETTLED = 1e4
# The rows of `Scratch.vectors` after those of `losses`.
BETA, SUMS = 3, 4


class Quadratic(NamedTuple):
    """The quadratic model at the reference fit. Its columns are the rows of the data's x."""

    cross: Floats  # its residual sums of squares are the deviances that it predicts
    least: Floats
    ones: int  # 1 if the last column is an intercept
    state: Floats  # as a refit's
    deviance: float
    weight: float
    level: float  # an intercept from which Newton's method is safe
    most_steps: int
    may_separate: bool


class Scratch(NamedTuple):
    separating: Bools  # the terms of some model that was left out because it separates all rows
    worth: Floats  # by term
    losses: Floats  # by level: each term's and, last, the deviance to which they add
    chosen: Ints  # the intercept, the columns that are in and the free ones; then the same less aliased ones
    squares: Floats
    vectors: Floats
    state: Floats


def scratch_for(model: Quadratic, tree: Tree) -> Scratch:
    side, terms = len(model.cross), len(tree.names)
    # Until a node is fitted, a term is worth what it gains alone.
    worth = np.diff(np.cumsum(np.append(0.0, model.cross[0, 1:] ** 2))[tree.starts - 1])
    by_term = np.zeros(terms, bool), worth, np.zeros((terms + 1, terms + 1))
    by_column = np.empty((2, side), np.int64), np.empty((3, side + 1, side)), np.empty((SUMS + 1, side + 2))
    return Scratch(*by_term, *by_column, np.empty_like(model.state))


@subroutine
def _list_columns(starts: Ints, status: Ints, fate: int, chosen: Ints, count: int) -> int:
    for term in range(len(status)):
        if status[term] == fate:
            for column in range(starts[term], starts[term + 1]):
                chosen[count] = column
                count += 1
    return count


@subroutine
def _fit(
    data: Data, model: Quadratic, scratch: Scratch, count: int, cutoff: float
) -> tuple[int, float, float]:
    """As `refit`, for the first `count` chosen columns, which have just been factorised."""
    factor, beta, sums, members = (
        scratch.squares[0],
        scratch.vectors[BETA],
        scratch.vectors[SUMS],
        scratch.chosen[1],
    )
    back_substitute(factor, count, beta)
    rank = 0
    for j in range(count):
        if factor[count + 1, j]:
            members[rank], beta[rank] = scratch.chosen[0, j], beta[j]
            rank += 1
    state, offset, slope = model.state, data[4], 0.0
    _combine(data[1], members[:rank], beta, state[CHANGE])
    for i in range(len(offset)):
        state[CHANGE, i] += offset[i] - state[ETA, i]
        slope += state[RESIDUAL, i] * state[CHANGE, i]
    sums[0] = sums[1] = sums[2] = sums[3] = 0.0
    _add_powers(data, state, 0, state[CHANGE], model.weight, sums)
    outcome, deviance, last_step = BEATEN, model.deviance + 2 * (sums[0] - slope) - _most_fall(sums), np.inf
    if deviance > cutoff:
        return outcome, deviance, last_step
    for _ in range(2):
        outcome, deviance, last_step = refit(
            data, members[:rank], beta, cutoff, model.most_steps, scratch.state, factor
        )
        if outcome == SEPARATED or last_step < np.inf:
            break
        # A start that was too far out can stall.
        for j in range(rank):
            beta[j] = model.level if j < model.ones else 0.0
    return outcome, deviance, last_step


@subroutine
def _bound_node(
    tree: Tree,
    level: int,
    cutoff: float,
    data: Data,
    model: Quadratic,
    scratch: Scratch,
    inside: int,
    count: int,
) -> None:
    """Fit all the node's terms, if they are not the last that it fitted, and renew its bounds."""
    node, status, starts = tree.nodes[level], tree.status[level], tree.starts
    rank = factorise(model.cross, scratch.chosen[0, :count], model.least, scratch.squares[0])[0]
    node.independent = rank - model.ones == node.size + count - inside
    # Aliased terms come first, since the losses wait on them.
    at = inside
    for term in range(len(status)):
        for _ in range(starts[term], starts[term + 1] if status[term] == FREE else 0):
            scratch.worth[term] += 0.0 if scratch.squares[0, count + 1, at] else model.deviance
            at += 1
    if count == node.columns and not node.independent:
        return
    outcome, deviance, last_step = _fit(data, model, scratch, count, cutoff)
    if outcome != UNFINISHED:
        node.bound = max(node.bound, deviance)
    if outcome != FITTED or last_step == np.inf or not node.independent:
        return
    vectors, own, at = scratch.vectors, scratch.losses[level], 1
    losses(
        data,
        model.weight,
        scratch.chosen[1, :rank],
        count - inside,
        vectors[BETA],
        scratch.state,
        scratch.squares,
        vectors,
    )
    own[-1] = deviance - UNSETTLED * last_step
    for term in range(len(status)):
        own[term] = scratch.worth[term] = 0.0
        for _ in range(starts[term], starts[term + 1] if status[term] == FREE else 0):
            own[term] += vectors[LOSS, at]
            scratch.worth[term] += vectors[WALD, at] ** 2
            at += 1


@kernel
def search(
    tree: Tree, records: Records, data: Data, model: Quadratic, scratch: Scratch, level: int, budget: float
) -> int:
    """Go on from `level` for about `budget` operations. Return the level reached, or −1 at the end."""
    set_bars(records)
    bar, chosen, rows, entering = records.bar, scratch.chosen[0], len(data[2]), -1
    chosen[0] = len(model.cross) - 1
    while level >= 0 and budget > 0:
        node, status, own = tree.nodes[level], tree.status[level], scratch.losses[level]
        if not (follow_hierarchy(tree.needs, status) and narrow(node, bar) > -np.inf):
            level, entering = level - 1, -1
            continue
        inside = _list_columns(tree.starts, status, IN, chosen, model.ones)
        count = _list_columns(tree.starts, status, FREE, chosen, inside)
        budget -= rows * (inside + OVERHEAD) + count * OVERHEAD
        rank, fall = factorise(model.cross, chosen[:inside], model.least, scratch.squares[0])
        idle = (
            entering >= 0 and rank - model.ones == node.size and not is_needed(tree.needs, status, entering)
        )
        node.size, entering = rank - model.ones, -1
        node.low, node.high = max(node.low, node.size), min(node.high, node.size + count - inside)
        if idle or narrow(node, bar) == -np.inf:
            level -= 1
            continue
        base = own[-1]
        for term in range(len(status)):
            base += own[term] * (status[term] != IN)
        if node.independent and sieve(tree, level, bar, base, own):
            continue
        # A model that is not expected to win waits, since a later bound may rule it out for nothing.
        waits = (
            node.independent
            and base > 0
            and node.high > node.size
            and model.cross[0, 0] - fall > bar[node.size]
        )
        if node.low == node.size and not waits:
            node.low += 1
            outcome, deviance, _ = _fit(data, model, scratch, inside, bar[node.size])
            if outcome == UNFINISHED:
                return FAILED
            if outcome == SEPARATED and not model.may_separate:
                # Whatever is added to a model that separates all rows, it still does.
                node.low = node.high + 1
                for term in range(len(status)):
                    scratch.separating[term] = status[term] == IN
            elif outcome != BEATEN:
                offer(tree, records, level, node.size, deviance)
        cutoff = narrow(node, bar)
        if cutoff == -np.inf:
            continue
        fitted, affordable = (
            count == node.columns,
            count <= rows and (node.high - node.size > 1 or count <= FEW_COLUMNS),
        )
        if affordable and not (fitted and node.independent):
            _bound_node(tree, level, cutoff, data, model, scratch, inside, count)
            budget -= (rows + count) * count**2
            node.columns = count
            if not fitted:
                continue
        entering = branch(tree, level, scratch.worth)
        level += 1
        for term in range(len(own)):
            scratch.losses[level, term] = own[term]
    return level
