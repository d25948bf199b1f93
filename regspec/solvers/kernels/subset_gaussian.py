"""Exact best subsets for least squares, by branch and bound on the tree of `subset_tree.py`.

At a node, the terms that are in have been projected out. G is then the cross-products of the free columns, c
their products with the response, H = G⁻¹ and b = Hc. `subset_slots.py` keeps these up to date. RSS is a
residual sum of squares. Three bounds prune the tree, and each is proven:

- Nesting. No model of a node has a lower RSS than the model of all its terms.
- Deletion. A model that lacks term t has an RSS at least b_t′ H_tt⁻¹ b_t above that one's, by nesting again.
- Perspective (Frangioni and Gentile, 2006). Split G = Q + D, with D diagonal and Q positive semidefinite. For
  any β, let u = c − Qβ. Coefficients γ on a set S of columns lower the RSS by 2c′γ − γ′Qγ − γ′Dγ. Since
  γ′Qγ ≥ 2β′Qγ − β′Qβ, that is at most β′Qβ + Σ u²/D, summed over S. So each column has a gain of its own.
  The choice β = b costs nothing. The solution of the reverse-Huber relaxation (Pilanci, Wainwright and
  El Ghaoui, 2015) is tighter.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.subset_algebra import INVERSE_ROUNDING, factorise
from regspec.solvers.kernels.subset_slots import (
    ALIASED_PRODUCT,
    BETA,
    CROSS,
    DIAGONAL,
    INVERSE,
    LEAST_PIVOT,
    SCRATCH,
    Slots,
    copy_slot,
    refresh_inverse,
    remove_settled_columns,
)
from regspec.solvers.kernels.subset_tree import (
    FREE,
    IN,
    OUT,
    Records,
    Tree,
    apply_gains,
    branch,
    close_sizes,
    follow_hierarchy,
    is_needed,
    offer,
)

# Any β gives a valid perspective bound, and more sweeps of coordinate descent rarely give a better one.
PERSPECTIVE_SWEEPS = 6
# A term's priority for branching is its Dβ², plus this share of its cost of deletion for where D is tiny.
COST_SHARE = 0.05
# A node's bookkeeping takes about as long as this many more columns would.
NODE_OVERHEAD = 60


class Scratch(NamedTuple):
    """Working memory for the search, since a kernel allocates nothing."""

    squares: Floats  # two matrices, each with a row more than the root's
    position: Ints  # by column: where it is in the node's matrices
    gains: Floats  # by term: its gain in the perspective bound
    priority: Floats  # by term: the search branches on the highest

    @staticmethod
    def of(side: int, terms: int) -> "Scratch":
        return Scratch(
            np.empty((2, side + 1, side)), np.empty(side, np.int64), np.empty(terms), np.empty(terms)
        )


@bookkeeping
def _rank_and_effect(
    matrix: Floats, positions: Ints, least_pivots: Floats, factor: Floats
) -> tuple[int, float]:
    """Return a term's rank, and its gain if the matrix is `cross`, or its cost of deletion if `inverse`."""
    if len(positions) != 1:
        return factorise(matrix, positions, least_pivots, factor)
    j = positions[0]
    if matrix[j, j] > least_pivots[j]:
        return 1, matrix[0, j] ** 2 / matrix[j, j]
    return 0, 0.0


@bookkeeping
def _settle_terms(tree: Tree, level: int, slots: Slots, slot: int, scratch: Scratch, headroom: float) -> bool:
    """Bring in the terms that cost more than `headroom` to delete, and put out those that cannot enter.

    Return whether there were any. This also sets each free term's priority. While some terms are aliased they
    come first, since the perspective bound cannot be used until they are settled.
    """
    node = tree.nodes[level]
    status = tree.status[level]
    cross = slots.matrices[slot, CROSS]
    inverse = slots.matrices[slot, INVERSE]
    least_pivots = slots.vectors[slot, LEAST_PIVOT]
    factor = scratch.squares[0]
    for j in range(1, node.columns + 1):
        scratch.position[slots.columns[slot, j]] = j

    changed = False
    for term in range(len(status)):
        if status[term] != FREE:
            continue
        positions = scratch.position[tree.starts[term] : tree.starts[term + 1]]
        may_be_aliased = node.inverted == 0 or len(positions) == 0
        if not node.independent:
            for j in positions:
                if inverse[j, j] * least_pivots[j] >= ALIASED_PRODUCT:
                    may_be_aliased = True

        if may_be_aliased:
            rank, gain = _rank_and_effect(cross, positions, least_pivots, factor)
            scratch.priority[term] = gain
            too_wide = rank > node.largest - node.size
            if too_wide or (rank == 0 and not is_needed(tree.rules, status, term)):
                status[term] = OUT
                changed = True
        else:
            cost = INVERSE_ROUNDING * _rank_and_effect(inverse, positions, least_pivots, factor)[1]
            scratch.priority[term] = COST_SHARE * cost if node.independent else -1.0
            if cost > headroom:
                status[term] = IN
                changed = True
    return changed


@bookkeeping
def _price_of_a_column(cutoffs: Floats, size: int) -> float:
    """Return what a column must gain to pay its way near this size: the slope of the cutoffs, or else 0."""
    larger = size
    if size + 1 < len(cutoffs) and 0 < cutoffs[size + 1] < cutoffs[size]:
        larger = size + 1
    for smaller in range(size - 1, -1, -1):
        if cutoffs[size] < cutoffs[smaller] < np.inf:
            return (cutoffs[smaller] - cutoffs[larger]) / (larger - smaller)
    return 0.0


@subroutine
def _subtract_q_column(
    cross: Floats, diagonal: Floats, count: int, j: int, multiple: float, u: Floats
) -> None:
    """Take a multiple of column j of Q = G − D from u."""
    for i in range(count + 1):
        u[i] -= multiple * cross[j, i]
    u[j] += multiple * diagonal[j]


@subroutine
def _relax(cross: Floats, count: int, vectors: Floats, price: float) -> float:
    """Improve the slot's β by coordinate descent, on the relaxation that charges `price` for each column.

    Leave u = c − Qβ in the slot's SCRATCH, and return β′Qβ.
    """
    diagonal = vectors[DIAGONAL]
    beta = vectors[BETA]
    u = vectors[SCRATCH]
    for i in range(count + 1):
        u[i] = cross[0, i]
    for j in range(1, count + 1):
        if beta[j]:
            _subtract_q_column(cross, diagonal, count, j, beta[j], u)

    for _ in range(PERSPECTIVE_SWEEPS):
        for j in range(1, count + 1):
            # The reverse-Huber penalty soft-thresholds a small coefficient, and shrinks a large one by D.
            q = cross[j, j] - diagonal[j]
            score = u[j] + q * beta[j]
            excess = abs(score) - np.sqrt(price * diagonal[j])
            length = min(excess / q, abs(score) / cross[j, j]) if excess > 0 else 0.0
            change = (length if score > 0 else -length) - beta[j]
            if change:
                beta[j] += change
                _subtract_q_column(cross, diagonal, count, j, change, u)

    quadratic_form = 0.0
    for j in range(1, count + 1):
        quadratic_form += beta[j] * (cross[0, j] - u[j])
    return quadratic_form


@bookkeeping
def _apply_perspective(
    tree: Tree, level: int, cutoffs: Floats, slots: Slots, slot: int, scratch: Scratch
) -> bool:
    """Prune an independent node by the perspective bound. Return True if it is finished or has changed."""
    node = tree.nodes[level]
    vectors = slots.vectors[slot]
    columns = slots.columns[slot]
    cross = slots.matrices[slot, CROSS]
    inverse = slots.matrices[slot, INVERSE]
    gains = scratch.gains

    # At β = b, u is Db. The gains are then Db², and all of them together lead to the RSS of all the terms.
    base = node.bound
    for term in range(len(gains)):
        gains[term] = 0.0
    for j in range(1, node.columns + 1):
        gain = vectors[DIAGONAL, j] * inverse[0, j] ** 2
        gains[slots.term_of[columns[j]]] += gain
        base += gain
    if apply_gains(tree, level, cutoffs, base, gains):
        return True

    base = cross[0, 0] - _relax(cross, node.columns, vectors, _price_of_a_column(cutoffs, node.largest))
    u = vectors[SCRATCH]
    for term in range(len(gains)):
        gains[term] = 0.0
    for j in range(1, node.columns + 1):
        term = slots.term_of[columns[j]]
        gains[term] += u[j] ** 2 / vectors[DIAGONAL, j]
        scratch.priority[term] += vectors[DIAGONAL, j] * vectors[BETA, j] ** 2
    return apply_gains(tree, level, cutoffs, base, gains)


@subroutine
def _offer_pairs(
    tree: Tree, records: Records, level: int, slots: Slots, slot: int, i: int, rss: float
) -> int:
    """Offer each model that adds position i and one earlier position. Return how many pairs are aliased.

    Position i's term has been put in, and `rss` is that with position i alone added. The slot's SCRATCH has
    the diagonal of G up to i.
    """
    status = tree.status[level]
    columns = slots.columns[slot, 1:]
    cross = slots.matrices[slot, CROSS]
    # These count from 0, which lets the first loop vectorise.
    with_first = cross[i, 1:]
    with_response = cross[0, 1:]
    squares = slots.vectors[slot, SCRATCH, 1:]
    least_pivots = slots.vectors[slot, LEAST_PIVOT, 1:]
    reciprocal = 1 / cross[i, i]
    slope = cross[0, i] * reciprocal
    size = tree.nodes[level].largest

    # A first pass, with no division, nearly always finds that no pair gains enough.
    needed = rss - records.cutoffs[size]
    aliased = 0
    promising = 0
    for j in range(i - 1):
        pivot = squares[j] - with_first[j] * with_first[j] * reciprocal
        product = with_response[j] - with_first[j] * slope
        aliased += 1 if pivot <= least_pivots[j] else 0
        promising += 1 if product * product >= needed * pivot else 0
    if promising == 0:
        return aliased

    first = slots.term_of[columns[i - 1]]
    first_width = tree.starts[first + 1] - tree.starts[first]
    for j in range(i - 1):
        pivot = squares[j] - with_first[j] * with_first[j] * reciprocal
        if pivot <= least_pivots[j]:
            continue
        product = with_response[j] - with_first[j] * slope
        second = slots.term_of[columns[j]]
        if second == first:
            offer(tree, records, level, size, rss - product * product / pivot)
        elif first_width == 1 and tree.starts[second + 1] - tree.starts[second] == 1:
            status[second] = IN
            offer(tree, records, level, size, rss - product * product / pivot)
            status[second] = FREE
    return aliased


@subroutine
def _offer_last_two(tree: Tree, records: Records, level: int, slots: Slots, slot: int) -> bool:
    """Offer every way to add one or two columns to a node that has room for no more.

    Return whether that covers all the node's models.
    """
    node = tree.nodes[level]
    status = tree.status[level]
    room = node.largest - node.size
    has_rules = len(tree.rules) > 0
    has_pairs = False
    for term in range(len(status)):
        width = tree.starts[term + 1] - tree.starts[term]
        if status[term] == FREE and width != 1:
            if width != 2 or room != 2 or has_rules:
                return False
            has_pairs = True

    cross = slots.matrices[slot, CROSS]
    aliased = 0
    for i in range(1, node.columns + 1):
        slots.vectors[slot, SCRATCH, i] = cross[i, i]
        if cross[i, i] <= slots.vectors[slot, LEAST_PIVOT, i]:
            aliased += 1
            continue
        term = slots.term_of[slots.columns[slot, i]]
        rss = cross[0, 0] - cross[0, i] ** 2 / cross[i, i]
        status[term] = IN
        if tree.starts[term + 1] - tree.starts[term] == 1:
            offer(tree, records, level, node.size + 1, rss)
        if room == 2:
            aliased += _offer_pairs(tree, records, level, slots, slot, i, rss)
        status[term] = FREE
    # An aliased margin, or an aliased half of a term, leaves room for a third column.
    return aliased == 0 or not (has_rules or has_pairs)


@kernel
def search(
    tree: Tree, records: Records, slots: Slots, scratch: Scratch, most_rank: int, level: int, budget: float
) -> int:
    """Search on from `level`, and offer to `records` every model that the bounds do not rule out.

    It pauses after about `budget` operations, or when the records need reading, and returns the level to go
    on from. That is −1 once the whole tree has been searched. No model has a rank above `most_rank`.
    """
    cutoffs = records.cutoffs
    slot_count = len(slots.owner)
    root_slot = slot_count
    while level >= 0 and budget > 0 and records.unread[0] < max(records.listing_rows, 1):
        node = tree.nodes[level]
        status = tree.status[level]
        slot = level % slot_count

        # 1. Leave a node that has no model left.
        if not follow_hierarchy(tree.rules, status) or close_sizes(node, cutoffs) == -np.inf:
            level -= 1
            continue

        # 2. Bring its matrices up to date with the terms that have gone in or out.
        if slots.owner[slot] != level:
            slots.owner[slot] = level
            node.columns = len(slots.term_of) - 1
            node.size = 0
            node.independent = False
            copy_slot(slots, root_slot, slot, node)
        columns_before = node.columns
        remove_settled_columns(node, status, slots, slot)
        updates = 1 + columns_before - node.columns
        budget -= updates * (columns_before + NODE_OVERHEAD) ** 2 + len(tree.rules) * NODE_OVERHEAD
        matrices = slots.matrices[slot]

        # 3. Offer the model of the terms that are in. Only larger ones are then left.
        offer(tree, records, level, node.size, matrices[CROSS, 0, 0])
        node.smallest = max(node.smallest, node.size + 1)
        node.largest = min(node.largest, node.size + node.columns, most_rank)
        if close_sizes(node, cutoffs) == -np.inf:
            level -= 1
            continue

        # 4. With room for only two more columns, try them all. A listing could not hold so many at once.
        is_nearly_full = node.largest - node.size <= 2 and records.listing_rows == 0
        if is_nearly_full and _offer_last_two(tree, records, level, slots, slot):
            level -= 1
            continue

        # 5. Apply the three bounds. If one of them changes the node, start on it again.
        if not node.independent:
            node.inverted = 0
            if node.size + node.columns <= most_rank:
                refresh_inverse(node, matrices, slots.vectors[slot], scratch.position, scratch.squares)
                budget -= node.columns**3
        if node.inverted:
            node.bound = -matrices[INVERSE, 0, 0]
        headroom = close_sizes(node, cutoffs) - node.bound
        if headroom < 0 or _settle_terms(tree, level, slots, slot, scratch, headroom):
            continue
        if node.independent and _apply_perspective(tree, level, cutoffs, slots, slot, scratch):
            continue

        # 6. Branch, and go first where the chosen term is in.
        branch(tree, level, scratch.priority)
        level += 1
        slots.owner[level % slot_count] = level
        copy_slot(slots, slot, level % slot_count, node)
    return level
