"""The best-subset tree for any loss but least squares, as far as it can go without a fit.

`next_fit` walks the tree of `subset_tree.py` until it needs a model fitted, and says which. Python fits it,
writes down what the fit shows, and calls again. Three proven bounds prune the tree:

- Nesting. No model of a node has a lower deviance than the fit of all its terms.
- Deletion. That fit also shows what any set of its terms must cost to delete (`search/deletion_bound.py`).
- One Newton step. The quadratic model at one good fit, the reference, is a weighted least-squares problem. So
  a Newton step from there to any set of columns needs only cross-products, and `dual_bound.py` makes a bound
  of it. Where that does not rule the model out, the step is the start of its fit.

Terms are taken in the order of their Wald statistics, as in Lawless and Singhal (1978).
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import couple
from regspec.families.curvature import UNKNOWN
from regspec.families.loss import EVERY_EQUATION
from regspec.runtime.compiling import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.dual_bound import remainder, set_rates
from regspec.solvers.kernels.refit_data import (
    CHANGE,
    CURVATURE,
    ETA,
    INTERCEPT,
    RESIDUAL,
    RefitData,
    linear_predictor,
)
from regspec.solvers.kernels.subset_algebra import back_substitute, dominating_diagonal, factorise
from regspec.solvers.kernels.subset_tree import (
    FREE,
    IN,
    Tree,
    apply_gains,
    branch,
    close_sizes,
    follow_hierarchy,
    is_needed,
)

# What `next_fit` asks for.
NO_FIT = 0  # the tree has ended, or the budget is spent
CANDIDATE_FIT = 1  # of the terms that are in, to be offered to the records
NODE_FIT = 2  # of all the node's terms, to bound the node

# With room for one more column, fitting more than this many together costs more than trying each.
FEW_COLUMNS = 30
# A row, or a node's bookkeeping, takes about as long as this many more columns would.
OVERHEAD = 30
# Cross-products leave an error of about this multiple of Σβ² in a bound, for columns of length 1.
CROSS_PRODUCT_ROUNDING = 1e-14


class Reference(NamedTuple):
    """The quadratic model of the deviance at the reference fit.

    With several equations there is no such least-squares problem, and `cross` only tells what is aliased.
    """

    cross: Floats  # of the working response, the tree's columns and, last, the intercept
    least_pivots: Floats  # for each of those, the pivot at which it is aliased
    intercepts: int  # 1 if there is an intercept, and otherwise 0
    state: Floats  # at the reference, as `refit_data.py` lays it out
    deviance: float
    coupled: Floats  # scratch, as long as the rank of the loss's coupling


class Exchange(NamedTuple):
    """What the tree and Python's fits tell each other."""

    # Python writes these three after a NODE_FIT.
    priority: Floats  # by term: the search branches on the highest
    deletion_costs: Floats  # levels by terms: a model's deviance is at least the costs of the terms it lacks
    deletion_bases: Floats  # by level: plus this
    # The tree writes these.
    columns: Ints  # of the fit that is wanted, with the free ones last
    start: Floats  # coefficients for them
    factor: Floats  # scratch

    @staticmethod
    def of(priority: Floats, side: int) -> "Exchange":
        """Return one for a tree whose `Reference.cross` has this side."""
        terms = len(priority)
        return Exchange(
            priority=priority,
            deletion_costs=np.zeros((terms + 1, terms)),
            deletion_bases=np.zeros(terms + 1),
            columns=np.empty(side, np.int64),
            start=np.empty(side),
            factor=np.empty((side + 1, side)),
        )


@bookkeeping
def _list_columns(starts: Ints, status: Ints, intercepts: int, columns: Ints) -> tuple[int, int]:
    """List the intercept and the columns that are in, and then the free ones. Return where each part ends."""
    columns[0] = INTERCEPT
    count = intercepts
    for term in range(len(status)):
        if status[term] == IN:
            for column in range(starts[term], starts[term + 1]):
                columns[count] = column
                count += 1
    inside = count
    for term in range(len(status)):
        if status[term] == FREE:
            for column in range(starts[term], starts[term + 1]):
                columns[count] = column
                count += 1
    return inside, count


@bookkeeping
def _write_start(exchange: Exchange, count: int) -> None:
    """Solve the quadratic model, from a `factorise` of the first `count` columns, and drop aliased ones."""
    back_substitute(exchange.factor, count, exchange.start)
    reciprocal_pivots = exchange.factor[count + 1]
    rank = 0
    for j in range(count):
        if reciprocal_pivots[j]:
            exchange.columns[rank] = exchange.columns[j]
            exchange.start[rank] = exchange.start[j]
            rank += 1


@subroutine
def _one_step_bound(data: RefitData, reference: Reference, columns: Ints, beta: Floats) -> float:
    """Return a lower bound on the deviance of these columns, whose quadratic model is least at `beta`."""
    if data.equations > 1 or data.decay.shape == UNKNOWN:
        return -np.inf
    state = reference.state
    change = state[CHANGE, : len(data.offset)]
    linear_predictor(data, columns, beta, change)
    slope = 0.0  # r′δ
    square = 0.0  # δ′Hδ
    for i in range(len(change)):
        change[i] += data.offset[i] - state[ETA, i]
        slope += state[RESIDUAL, i] * change[i]
        square += state[CURVATURE, i] * change[i] * change[i]
    if data.loss.rank:
        coupled = reference.coupled
        couple(data.loss, state[CURVATURE], EVERY_EQUATION, change, coupled)
        for i in range(len(coupled)):
            square -= coupled[i] * coupled[i]
    rounding = 0.0
    for j in range(len(columns)):
        rounding += CROSS_PRODUCT_ROUNDING * beta[j] * beta[j]
    predicted = reference.deviance - 2 * slope + square
    return predicted - remainder(data, state, change, square) - rounding


@bookkeeping
def _put_aliased_first(starts: Ints, status: Ints, reciprocal_pivots: Floats, priority: Floats) -> None:
    """Give the top priority to free terms with an aliased column, since the deletion bound waits on them."""
    position = 0
    for term in range(len(status)):
        if status[term] == FREE:
            for _ in range(starts[term], starts[term + 1]):
                if reciprocal_pivots[position] == 0:
                    priority[term] = np.inf
                position += 1


@bookkeeping
def _apply_deletion_bound(tree: Tree, level: int, cutoffs: Floats, exchange: Exchange) -> bool:
    """Prune an independent node by its deletion costs. Return True if it is finished or has changed."""
    costs = exchange.deletion_costs[level]
    # The model of the terms that are in lacks all the others, and each free term gains its cost back.
    base = exchange.deletion_bases[level]
    for term in range(len(costs)):
        if tree.status[level, term] != IN:
            base += costs[term]
    return apply_gains(tree, level, cutoffs, base, costs)


@kernel
def next_fit(
    tree: Tree,
    cutoffs: Floats,
    data: RefitData,
    reference: Reference,
    exchange: Exchange,
    level: int,
    budget: float,
) -> tuple[int, int, int, float]:
    """Search on from `level` until a fit is wanted, the tree ends, or about `budget` operations are spent.

    Return the level reached, which is −1 at the end; the kind of fit that is wanted; how many of
    `exchange.columns` it has; and the deviance above which it is of no interest.
    """
    rows = len(data.offset)
    columns = exchange.columns
    just_added = -1  # the term on which the search has just branched, if any
    while level >= 0 and budget > 0:
        node = tree.nodes[level]
        status = tree.status[level]
        newest_term = just_added
        just_added = -1

        # 1. Leave a node that has no model left.
        if not follow_hierarchy(tree.rules, status) or close_sizes(node, cutoffs) == -np.inf:
            level -= 1
            continue

        # 2. Find the size of the terms that are in. A term that adds no rank may enter only as a margin.
        inside, count = _list_columns(tree.starts, status, reference.intercepts, columns)
        rank = factorise(reference.cross, columns[:inside], reference.least_pivots, exchange.factor)[0]
        budget -= (inside**2 + count + OVERHEAD) * OVERHEAD
        size = rank - reference.intercepts
        if newest_term >= 0 and size == node.size and not is_needed(tree.rules, status, newest_term):
            level -= 1
            continue
        node.size = size
        node.smallest = max(node.smallest, size)
        node.largest = min(node.largest, size + count - inside)

        # 3. Apply the bounds of earlier fits. If they change the node, start on it again.
        cutoff = close_sizes(node, cutoffs)
        if cutoff == -np.inf or (node.independent and _apply_deletion_bound(tree, level, cutoffs, exchange)):
            continue

        # 4. If the model of the terms that are in may matter, it is next. Only larger ones are then left.
        if node.smallest == size:
            node.smallest = size + 1
            budget -= rows * (rank + OVERHEAD)
            _write_start(exchange, inside)
            if not _one_step_bound(data, reference, columns[:rank], exchange.start) > cutoffs[size]:
                return level, CANDIDATE_FIT, rank, cutoffs[size]
            continue

        # 5. Find out whether the free columns are independent, if their fit would be of any use.
        worth_fitting = count <= rows and (node.largest > size + 1 or count <= FEW_COLUMNS)
        has_been_fitted = count == node.columns
        if worth_fitting and not (has_been_fitted and node.independent):
            rank = factorise(reference.cross, columns[:count], reference.least_pivots, exchange.factor)[0]
            budget -= count**3
            node.independent = rank - reference.intercepts == size + count - inside
            _put_aliased_first(tree.starts, status, exchange.factor[count + 1, inside:], exchange.priority)

        # 6. Have all the node's terms fitted, unless one step shows that even they are not good enough.
        if worth_fitting and not has_been_fitted:
            node.columns = count
            budget -= rows * (rank + OVERHEAD)
            _write_start(exchange, count)
            if not _one_step_bound(data, reference, columns[:rank], exchange.start) > cutoff:
                return level, NODE_FIT, rank, cutoff
            level -= 1
            continue

        # 7. Branch, and go first where the chosen term is in. The node's bounds hold for its child too.
        just_added = branch(tree, level, exchange.priority)
        for term in range(len(status)):
            exchange.deletion_costs[level + 1, term] = exchange.deletion_costs[level, term]
        exchange.deletion_bases[level + 1] = exchange.deletion_bases[level]
        level += 1
    return level, NO_FIT, 0, 0.0


@kernel
def set_reference_rates(data: RefitData, state: Floats) -> None:
    """Call `set_rates` from Python."""
    set_rates(data, state)


@kernel
def find_dominating_diagonal(matrix: Floats, diagonal: Floats, power: Floats, scratch: Floats) -> None:
    """Call `dominating_diagonal` from Python, on the whole of a matrix."""
    dominating_diagonal(matrix, len(matrix) - 1, diagonal, power, scratch)
