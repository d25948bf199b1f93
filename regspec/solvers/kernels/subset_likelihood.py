"""The subset tree for any loss but least squares, as far as it can go without a fit.

One weighted least-squares problem, the quadratic model at a good reference fit, gives a Newton step from
there to any set of columns, and the step gives the dual bound of `refits`. Where the loss has that bound, it
rules out most sets. Terms are taken in the order of their Wald statistics, as in Lawless and Singhal (1978).
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import couple
from regspec.families.loss import EVERY_EQUATION
from regspec.solvers.kernels.lean import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.refits import (
    CHANGE,
    CURVATURE,
    ETA,
    INTERCEPT,
    RESIDUAL,
    Data,
    combine,
    most_fall,
    sum_powers,
)
from regspec.solvers.kernels.subset_algebra import back_substitute, factorise, split_diagonal
from regspec.solvers.kernels.subset_tree import (
    FREE,
    IN,
    Records,
    Tree,
    branch,
    follow_hierarchy,
    is_needed,
    narrow,
    offer,
    sieve,
)

# With room for one more column, fitting more than this many together costs more than trying each.
FEW_COLUMNS = 30
# A row takes about as long in a bound as this many more columns would.
OVERHEAD = 30


class Quadratic(NamedTuple):
    """The quadratic model at the reference fit, on the rows of the data's x and, last, the intercept.

    With several equations it only tells which columns are aliased.
    """

    cross: Floats  # its residual sums of squares are the deviances that it predicts
    least: Floats
    ones: int  # 1 if there is an intercept
    state: Floats  # as a refit's
    deviance: float
    coupled: Floats  # scratch, as long as the rank of the loss's coupling


class Notes(NamedTuple):
    """What the tree and the fits tell each other."""

    worth: Floats  # by term: the order in which to branch
    losses: Floats  # by level: what a model loses with each term and, last, the deviance that this adds to
    members: Ints  # the columns of the fit that is wanted, with the free ones last
    beta: Floats  # a start for it, and then room for the four sums of a bound
    factor: Floats  # scratch


@bookkeeping
def _list_columns(starts: Ints, status: Ints, ones: int, members: Ints) -> tuple[int, int]:
    """List the intercept and the columns that are in, then the free ones. Return where each part ends."""
    members[0] = INTERCEPT
    inside = count = ones
    for fate in range(IN, FREE - 1, -1):
        inside = count
        for term in range(len(status)):
            for column in range(starts[term], starts[term + 1] if status[term] == fate else 0):
                members[count] = column
                count += 1
    return inside, count


@subroutine
def _first_step(data: Data, model: Quadratic, members: Ints, factor: Floats, beta: Floats) -> float:
    """From a `factorise` of the members, the quadratic model's fit and the dual bound that it gives.

    The members that are not aliased, and their coefficients, move to the front.
    """
    count, rank, state, offset = len(members), 0, model.state, data.offset
    back_substitute(factor, count, beta)
    for j in range(count):
        if factor[count + 1, j]:
            members[rank], beta[rank] = members[j], beta[j]
            rank += 1
    if data.equations > 1 or data.rate == np.inf:
        return -np.inf
    slope, sums, change = 0.0, beta[-4:], state[CHANGE, : len(offset)]
    combine(data, members[:rank], beta, change)
    for i in range(len(offset)):
        change[i] += offset[i] - state[ETA, i]
        slope += state[RESIDUAL, i] * change[i]
    sum_powers(data, state, change, sums)
    if data.loss.rank:
        coupled = model.coupled
        couple(data.loss, state[CURVATURE], EVERY_EQUATION, change, coupled)
        for i in range(len(coupled)):
            sums[0] -= coupled[i] * coupled[i]
    return model.deviance + 2 * (sums[0] - slope) - most_fall(sums)


@bookkeeping
def _favour_aliased(starts: Ints, status: Ints, reciprocals: Floats, worth: Floats) -> None:
    """Terms with an aliased column come first, since the losses wait on them."""
    at = 0
    for term in range(len(status)):
        for _ in range(starts[term], starts[term + 1] if status[term] == FREE else 0):
            worth[term] = worth[term] if reciprocals[at] else np.inf
            at += 1


@kernel
def next_fit(
    tree: Tree, bar: Floats, data: Data, model: Quadratic, notes: Notes, level: int, budget: float
) -> tuple[int, int, bool, float]:
    """Go on from `level` until a fit is wanted, the tree ends (level −1) or `budget` operations are spent.

    Return the level; the fit's number of columns, or −1; whether it is of the terms that are in, or else of
    all the node's terms; and the deviance above which it is of no interest.
    """
    worth, losses, members, beta, factor = notes
    rows, entering = len(data.offset), -1
    while level >= 0 and budget > 0:
        node, status, own = tree.nodes[level], tree.status[level], losses[level]
        if not (follow_hierarchy(tree.needs, status) and narrow(node, bar) > -np.inf):
            level, entering = level - 1, -1
            continue
        inside, count = _list_columns(tree.starts, status, model.ones, members)
        rank, fall = factorise(model.cross, members[:inside], model.least, factor)
        size, budget = rank - model.ones, budget - (inside**2 + count + OVERHEAD) * OVERHEAD
        idle = entering >= 0 and size == node.size and not is_needed(tree.needs, status, entering)
        node.low, node.high = max(node.low, size), -1 if idle else min(node.high, size + count - inside)
        node.size, entering, cutoff, base = size, -1, narrow(node, bar), own[-1]
        for term in range(len(status)):
            base += own[term] * (status[term] != IN)
        if cutoff == -np.inf or (node.independent and sieve(tree, level, bar, base, own)):
            continue
        # A model that is not expected to win waits, since a later bound may rule it out for nothing.
        waits = node.independent and base > 0 and node.high > size and model.cross[0, 0] - fall > bar[size]
        is_candidate = node.low == size and not waits
        if is_candidate:
            node.low, cutoff, count = size + 1, bar[size], inside
        else:
            affordable = count <= rows and (node.high > size + 1 or count <= FEW_COLUMNS)
            if affordable and not (count == node.columns and node.independent):
                rank = factorise(model.cross, members[:count], model.least, factor)[0]
                node.independent, budget = rank - model.ones == size + count - inside, budget - count**3
                _favour_aliased(tree.starts, status, factor[count + 1, inside:], worth)
            if count == node.columns or not affordable:
                entering = branch(tree, level, worth)
                level += 1
                for term in range(len(own)):
                    losses[level, term] = own[term]
                continue
            node.columns = count
        budget -= rows * (rank + OVERHEAD)
        if not _first_step(data, model, members[:count], factor, beta) > cutoff:
            return level, rank, is_candidate, cutoff
        node.high = node.high if is_candidate else -1
    return level, -1, False, 0.0


@kernel
def record(tree: Tree, records: Records, level: int, size: int, deviance: float) -> None:
    offer(tree, records, level, size, deviance)


@kernel
def diagonal_below(matrix: Floats, diagonal: Floats, power: Floats, spare: Floats) -> None:
    split_diagonal(matrix, len(matrix) - 1, diagonal, power, spare)
