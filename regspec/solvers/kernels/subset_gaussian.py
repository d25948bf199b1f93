"""Exact best subsets for least squares, by branch and bound. The notation is that of `subset_slots`.

- Deletion: a model without term t has an RSS at least b_t′ H_tt⁻¹ b_t above that of all the node's terms.
- Perspective (Frangioni and Gentile, 2006): split G = Q + D, with D diagonal and Q positive semidefinite.
  For any β, with u = c − Qβ, adding the columns S lowers the RSS by at most β′Qβ + Σ over S of u²/D.
  β = b costs nothing; the reverse-Huber relaxation (Pilanci, Wainwright and El Ghaoui, 2015) does better.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.lean import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.subset_algebra import SAFE, factorise
from regspec.solvers.kernels.subset_slots import (
    ALIASED,
    BETA,
    CROSS,
    DIAGONAL,
    INVERSE,
    LEAST,
    SPARE,
    Slots,
    copy_slot,
    refresh,
    update,
)
from regspec.solvers.kernels.subset_tree import (
    FREE,
    IN,
    OUT,
    Records,
    Tree,
    branch,
    follow_hierarchy,
    is_needed,
    narrow,
    offer,
    sieve,
)

# Any β gives a valid bound, and more sweeps than this rarely give a better one.
SWEEPS = 6
# Terms are taken in order of their Dβ², plus this share of their cost of deletion for where D is tiny.
COST_SHARE = 0.05
# A node's bookkeeping takes about as long as this many more columns would.
OVERHEAD = 60
# The rows of `Scratch.by_term`.
GAINS, WORTH = range(2)


class Scratch(NamedTuple):
    squares: Floats  # two matrices, with a row more than `factorise` has columns
    position: Ints  # by column
    by_term: Floats


@bookkeeping
def _rank_and_fall(matrix: Floats, positions: Ints, least: Floats, factor: Floats) -> tuple[int, float]:
    """A term's rank, and its gain (from G) or its cost of deletion (from H)."""
    if len(positions) != 1:
        return factorise(matrix, positions, least, factor)
    j = positions[0]
    return (1, matrix[0, j] ** 2 / matrix[j, j]) if matrix[j, j] > least[j] else (0, 0.0)


@bookkeeping
def _settle_terms(
    tree: Tree, level: int, matrices: Floats, least: Floats, scratch: Scratch, headroom: float
) -> bool:
    """Bring in terms that cost more than `headroom` to lose, and put out those that cannot enter.

    True if there were any. Aliased terms get the most worth, since the perspective bound waits on them.
    """
    node, status, changed = tree.nodes[level], tree.status[level], False
    inverse, factor = matrices[INVERSE], scratch.squares[0]
    for term in range(len(status)):
        if status[term] != FREE:
            continue
        positions = scratch.position[tree.starts[term] : tree.starts[term + 1]]
        aliased, cost, worth = not node.factorised, 0.0, -1.0
        if not node.independent:
            for j in positions:
                aliased = aliased or inverse[j, j] * least[j] >= ALIASED
        if aliased or not len(positions):
            rank, worth = _rank_and_fall(matrices[CROSS], positions, least, factor)
            if rank > node.high - node.size or not (rank or is_needed(tree.needs, status, term)):
                status[term], changed = OUT, True
        else:
            cost = SAFE * _rank_and_fall(inverse, positions, least, factor)[1]
        if cost > headroom:
            status[term], changed = IN, True
        scratch.by_term[WORTH, term] = COST_SHARE * cost if node.independent else worth
    return changed


@bookkeeping
def _price(bar: Floats, size: int) -> float:
    """What a column must gain to pay its way near this size: the slope of the bars. 0 if they have none."""
    first = size - 1
    last = size + 1 if size + 1 < len(bar) and 0 < bar[size + 1] < bar[size] else size
    while first >= 0 and not bar[size] < bar[first] < np.inf:
        first -= 1
    return (bar[first] - bar[last]) / (last - first) if first >= 0 else 0.0


@subroutine
def _relax(cross: Floats, count: int, vectors: Floats, price: float) -> float:
    """Coordinate descent from β on the relaxation that charges `price` a column. Fill in u; return β′Qβ."""
    diagonal, beta, u = vectors[DIAGONAL], vectors[BETA], vectors[SPARE]
    for i in range(count + 1):
        u[i] = cross[0, i]
    for sweep in range(SWEEPS + 1):
        for j in range(1, count + 1):
            change = beta[j]
            if sweep:
                q = cross[j, j] - diagonal[j]
                score = u[j] + q * beta[j]
                excess = max(abs(score) - np.sqrt(price * diagonal[j]), 0.0)
                length = min(excess / q, abs(score) / cross[j, j]) if excess else 0.0
                change = (length if score > 0 else -length) - beta[j]
                beta[j] += change
            if change:
                for i in range(count + 1):
                    u[i] -= change * cross[j, i]
                u[j] += change * diagonal[j]
    quadratic = 0.0
    for j in range(1, count + 1):
        quadratic += beta[j] * (cross[0, j] - u[j])
    return quadratic


@bookkeeping
def _perspective(tree: Tree, bar: Floats, slots: Slots, level: int, slot: int, by_term: Floats) -> bool:
    """Apply the bound at β = b and then at the relaxation's β. True if the node needs another look."""
    node, vectors, columns = tree.nodes[level], slots.vectors[slot], slots.columns[slot]
    cross, inverse = slots.matrices[slot, CROSS], slots.matrices[slot, INVERSE]
    for relaxed in range(2):
        base = node.bound
        if relaxed:
            base = cross[0, 0] - _relax(cross, node.columns, vectors, _price(bar, node.high))
        for term in range(len(tree.names)):
            by_term[GAINS, term] = 0.0
        for j in range(1, node.columns + 1):
            term, d = slots.term_of[columns[j]], vectors[DIAGONAL, j]
            if relaxed:
                by_term[GAINS, term] += vectors[SPARE, j] ** 2 / d
                by_term[WORTH, term] += d * vectors[BETA, j] ** 2
            else:
                by_term[GAINS, term] += d * inverse[0, j] ** 2
                base += d * inverse[0, j] ** 2
        if sieve(tree, level, bar, base, by_term[GAINS]):
            return True
    return False


@subroutine
def _list_last_two(tree: Tree, records: Records, slots: Slots, level: int, slot: int) -> bool:
    """Try every way to add one or two more columns. False if that does not cover the node's models."""
    node, status, columns = tree.nodes[level], tree.status[level], slots.columns[slot]
    cross, least, pivots = slots.matrices[slot, CROSS], slots.vectors[slot, LEAST], slots.vectors[slot, SPARE]
    starts, room, aliased, simple = tree.starts, node.high - node.size, 0, len(tree.needs) == 0
    for term in range(len(status)):
        width = starts[term + 1] - starts[term]
        if status[term] == FREE and width != 1:
            if width != 2 or room != 2 or len(tree.needs):
                return False
            simple = False
    for i in range(1, node.columns + 1):
        pivots[i] = cross[i, i]
        if pivots[i] <= least[i]:
            aliased += 1
            continue
        first, reciprocal = slots.term_of[columns[i]], 1 / pivots[i]
        slope = cross[0, i] * reciprocal
        rss = cross[0, 0] - cross[0, i] * slope
        status[first], alone = IN, starts[first + 1] - starts[first] == 1
        if alone:
            offer(tree, records, level, node.size + 1, rss)
        # A first pass with no division or branch vectorises, and nearly always finds nothing.
        needed, promising = rss - records.bar[node.high], 0
        row, products, squares, limits = cross[i, 1:], cross[0, 1:], pivots[1:], least[1:]
        for j in range(i - 1 if room == 2 else 0):
            pivot, product = squares[j] - row[j] * row[j] * reciprocal, products[j] - row[j] * slope
            aliased += pivot <= limits[j]
            promising += product * product >= needed * pivot
        for j in range(i - 1 if promising else 0):
            pivot, product = squares[j] - row[j] * row[j] * reciprocal, products[j] - row[j] * slope
            second = slots.term_of[columns[j + 1]]
            whole = second == first or (alone and starts[second + 1] - starts[second] == 1)
            if whole and pivot > limits[j]:
                status[second] = IN
                offer(tree, records, level, node.high, rss - product * product / pivot)
                status[second] = IN if second == first else FREE
        status[first] = FREE
    # An aliased margin, or an aliased half of a term, leaves room for a third column.
    return simple or not aliased


@kernel
def search(
    tree: Tree, records: Records, slots: Slots, scratch: Scratch, most_rank: int, level: int, budget: float
) -> int:
    """Go on from `level` for about `budget` operations, or until the records need reading.

    Return the level reached, or −1 at the end.
    """
    bar, root = records.bar, len(slots.owner)
    while level >= 0 and budget > 0 and records.news[0] < max(records.batch, 1):
        node, status, slot = tree.nodes[level], tree.status[level], level % root
        if not (follow_hierarchy(tree.needs, status) and narrow(node, bar) > -np.inf):
            level -= 1
            continue
        if slots.owner[slot] != level:
            slots.owner[slot] = level
            node.columns, node.size, node.independent = len(slots.term_of) - 1, 0, False
            copy_slot(slots, root, slot, node.columns + 1, 1 + node.independent)
        before = node.columns
        update(node, status, slots, slot)
        count, matrices, vectors = node.columns, slots.matrices[slot], slots.vectors[slot]
        budget -= (before + OVERHEAD) ** 2 * (1 + before - count) + len(tree.needs) * OVERHEAD
        offer(tree, records, level, node.size, matrices[CROSS, 0, 0])
        node.low, node.high = max(node.low, node.size + 1), min(node.high, node.size + count, most_rank)
        # The last two columns could bring more models at once than a listing has room for.
        if narrow(node, bar) == -np.inf or (
            node.high - node.size <= 2
            and not records.batch
            and _list_last_two(tree, records, slots, level, slot)
        ):
            level -= 1
            continue
        if not node.independent:
            node.factorised = 0
            if node.size + count <= most_rank:
                refresh(node, matrices, vectors, scratch.position, scratch.squares)
                budget -= count**3
        if node.factorised:
            node.bound = -matrices[INVERSE, 0, 0]
        for j in range(1, count + 1):
            scratch.position[slots.columns[slot, j]] = j
        headroom = narrow(node, bar) - node.bound
        if headroom < 0 or _settle_terms(tree, level, matrices, vectors[LEAST], scratch, headroom):
            continue
        if not (node.independent and _perspective(tree, bar, slots, level, slot, scratch.by_term)):
            branch(tree, level, scratch.by_term[WORTH])
            level += 1
            slots.owner[level % root] = level
            copy_slot(slots, slot, level % root, count + 1, 1 + node.independent)
    return level
