"""The bookkeeping of a best-subset search by branch and bound: its tree, and the best models so far.

The tree is searched depth first, so it is a stack with one node at each level. At a node each term is IN, OUT
or FREE. The node stands for the models that have all its IN terms and any of its FREE ones, and whose size is
still open. A model's size is the rank of its columns.

Each size has a cutoff: the deviance that a model of that size must not exceed if it is to matter. A node
closes a size once a lower bound on its models' deviance is above that cutoff (Furnival and Wilson, 1974). The
bounds come from `subset_gaussian.py` and `subset_likelihood.py`, which drive the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.runtime.compiling import bookkeeping, kernel, subroutine

FREE = 0
IN = 1
OUT = 2
# Cutoffs are raised by this share, so that rounding in a bound never hides a model that wins or ties.
CUTOFF_SLACK = 1e-8
# The models of this many terms can all be listed in a moment.
FEW_TERMS = 12

NODE = np.dtype(
    [
        ("smallest", np.int64),  # the smallest size that is still open
        ("largest", np.int64),  # the largest; below `smallest` once the node is finished
        ("size", np.int64),  # the rank of the terms that are in
        ("bound", np.float64),  # no model of the node has a lower deviance
        ("columns", np.int64),  # how many columns its last update or fit covered
        ("inverted", np.int64),  # how many its last fresh inverse covered; 0 if it has none
        ("independent", np.bool_),  # no free column is aliased, so a model's size is the sum of its widths
    ],
    align=True,
)


class Tree(NamedTuple):
    """A stack of nodes over some of the design's terms. Columns count from 1, since 0 is the response."""

    starts: Ints  # term t has the columns starts[t]:starts[t + 1], perhaps none
    rules: Ints  # a row (interaction, margin) for each term that another needs
    design_terms: Ints  # each term's number in the design, in rising order
    status: Ints  # levels by terms: IN, OUT or FREE
    nodes: Any  # a NODE for each level
    knapsack: Floats  # scratch for `apply_gains`


class Records(NamedTuple):
    """The models that have been found, a row for each.

    Ordinarily row k has the best model of size k. In a listing, the rows have every model that has come
    within its cutoff since Python last read them.
    """

    deviance: Floats
    terms: Bools  # rows by the design's terms
    size: Ints
    cutoffs: Floats  # by size; −∞ where no model can matter
    winning_deviance: Floats  # by size: what a model needs to tie with the best of any size; ∞ if not in use
    unread: Ints  # one count: of the new records that Python has to look at
    listing_rows: int  # 0 unless this is a listing
    perfect_deviance: float  # all deviances below this one count as equal to it
    relative_tie: float  # deviances this close, as a share of their size, are equal
    rounding: float  # and so are those this close outright


@bookkeeping
def set_cutoffs(records: Records) -> None:
    """Work out each size's cutoff from the best deviances so far."""
    has_many_terms = records.terms.shape[1] > FEW_TERMS
    best_smaller = np.inf
    for size in range(len(records.cutoffs)):
        best = records.deviance[size]
        cutoff = min(best, records.winning_deviance[size]) * (1 + CUTOFF_SLACK) + records.rounding
        # Models that gain nothing on a smaller one can be too many to visit, so their ties are not sought.
        gains_nothing = best < np.inf and best_smaller <= best * (1 + records.relative_tie) + records.rounding
        if has_many_terms and gains_nothing:
            cutoff = min(cutoff, best * (1 - records.relative_tie) - records.rounding)
        records.cutoffs[size] = cutoff if cutoff >= records.perfect_deviance else -np.inf
        best_smaller = min(best_smaller, best)


@bookkeeping
def _wins_tie(tree: Tree, level: int, rival: Bools) -> bool:
    """Return whether the node has fewer terms in than a recorded model or, with as many, earlier ones."""
    extra_terms = 0
    first_difference = 0
    term = 0
    for design_term in range(len(rival)):
        is_in = False
        if term < len(tree.design_terms) and tree.design_terms[term] == design_term:
            is_in = tree.status[level, term] == IN
            term += 1
        if is_in != rival[design_term]:
            difference = 1 if is_in else -1
            extra_terms += difference
            if first_difference == 0:
                first_difference = difference
    return extra_terms < 0 or (extra_terms == 0 and first_difference > 0)


@bookkeeping
def offer(tree: Tree, records: Records, level: int, size: int, deviance: float) -> None:
    """Record the model of the terms that are in, if it keeps the hierarchy and is good enough to matter."""
    if size >= len(records.cutoffs) or deviance > records.cutoffs[size]:
        return
    status = tree.status[level]
    for rule in range(len(tree.rules)):
        if status[tree.rules[rule, 0]] == IN and status[tree.rules[rule, 1]] != IN:
            return
    deviance = max(deviance, records.perfect_deviance)

    is_listing = records.listing_rows > 0
    row = records.unread[0] if is_listing else size
    terms = records.terms[row]
    if not is_listing:
        gain = records.deviance[row] - deviance
        tolerance = records.relative_tie * deviance + records.rounding
        if gain < -tolerance or (gain <= tolerance and not _wins_tie(tree, level, terms)):
            return

    for design_term in range(len(terms)):
        terms[design_term] = False
    for term in range(len(status)):
        terms[tree.design_terms[term]] = status[term] == IN
    records.deviance[row] = deviance
    records.size[row] = size
    # Only Python can work the criterion out, and so tell what the new model means for the other sizes.
    if is_listing or records.winning_deviance[size] < np.inf:
        records.unread[0] += 1
    if not is_listing:
        set_cutoffs(records)


@kernel
def offer_fitted(tree: Tree, records: Records, level: int, size: int, deviance: float) -> None:
    """Call `offer` from Python, for a model that was fitted there."""
    offer(tree, records, level, size, deviance)


@bookkeeping
def follow_hierarchy(rules: Ints, status: Ints) -> bool:
    """Bring in the margins of terms that are in, and put out the interactions of terms that are out.

    Return False if the node has no model that keeps the hierarchy.
    """
    for rule in range(len(rules)):
        interaction = rules[rule, 0]
        margin = rules[rule, 1]
        if status[margin] == OUT:
            if status[interaction] == IN:
                return False
            status[interaction] = OUT
        elif status[interaction] == IN:
            status[margin] = IN
    return True


@bookkeeping
def is_needed(rules: Ints, status: Ints, term: int) -> bool:
    """Return whether the term is a margin of one that is not out."""
    for rule in range(len(rules)):  # noqa: SIM110 (numba compiles no generator here)
        if rules[rule, 1] == term and status[rules[rule, 0]] != OUT:
            return True
    return False


@bookkeeping
def close_sizes(node: Any, cutoffs: Floats) -> float:
    """Narrow the node's range to the sizes whose cutoffs its bound does not exceed.

    Return the highest of those cutoffs, which is −∞ if the node is finished.
    """
    smallest = node.largest + 1
    largest = node.largest
    highest_cutoff = -np.inf
    for size in range(node.smallest, node.largest + 1):
        if node.bound <= cutoffs[size]:
            smallest = min(smallest, size)
            largest = size
            highest_cutoff = max(highest_cutoff, cutoffs[size])
    node.smallest = smallest
    node.largest = largest
    return highest_cutoff


@subroutine
def _fill_knapsack(tree: Tree, level: int, gains: Floats) -> None:
    """Set `tree.knapsack[w]` to the largest total gain of free terms that have exactly w columns in all."""
    node = tree.nodes[level]
    status = tree.status[level]
    table = tree.knapsack
    widest = 0
    for term in range(len(status)):
        if status[term] == FREE:
            widest = max(widest, tree.starts[term + 1] - tree.starts[term])
    capacity = node.largest - node.size + widest
    table[0] = 0.0
    for columns in range(1, capacity + 1):
        table[columns] = -np.inf
    reachable = 0
    for term in range(len(status)):
        if status[term] == FREE:
            width = tree.starts[term + 1] - tree.starts[term]
            gain = gains[term]
            reachable = min(reachable + width, capacity)
            for columns in range(reachable, width - 1, -1):
                table[columns] = max(table[columns], table[columns - width] + gain)


@subroutine
def apply_gains(tree: Tree, level: int, cutoffs: Floats, base: float, gains: Floats) -> bool:
    """Prune an independent node by a bound that adds over terms.

    The caller has proven that no model of the node has a deviance below `base` less the `gains` of the free
    terms that it has. This closes the sizes at which no choice of terms gains enough, puts out each term that
    no open size can afford, and brings in each that no open size can do without. Return True if the node is
    finished or has changed.
    """
    node = tree.nodes[level]
    status = tree.status[level]
    _fill_knapsack(tree, level, gains)
    best_gain = tree.knapsack
    cutoff = cutoffs[node.size :]  # both of these are by the number of columns added

    fewest = node.smallest - node.size
    most = node.largest - node.size
    while fewest <= most and best_gain[fewest] <= base - cutoff[fewest]:
        fewest += 1
    while fewest <= most and best_gain[most] <= base - cutoff[most]:
        most -= 1
    node.smallest = node.size + fewest
    node.largest = node.size + most
    if fewest > most:
        return True

    changed = False
    for term in range(len(status)):
        if status[term] != FREE:
            continue
        width = tree.starts[term + 1] - tree.starts[term]
        gain = gains[term]
        may_be_in = False
        may_be_out = False
        for added in range(fewest, most + 1):
            needed = base - cutoff[added]
            if best_gain[added] <= needed:
                continue
            # A set with the term is a smaller set plus the term. One without it is a larger set less the
            # term.
            if added >= width and best_gain[added - width] + gain > needed:
                may_be_in = True
            if best_gain[added + width] - gain > needed:
                may_be_out = True
            if may_be_in and may_be_out:
                break
        if not (may_be_in and may_be_out):
            status[term] = IN if may_be_in else OUT
            changed = True
    return changed


@bookkeeping
def branch(tree: Tree, level: int, priority: Floats) -> int:
    """Put the free term of highest priority out at this level, and in at the next. Return the term."""
    status = tree.status[level]
    child = tree.status[level + 1]
    # To lose a margin is to lose its interactions, so it matters at least as much as they do.
    for rule in range(len(tree.rules)):
        interaction = tree.rules[rule, 0]
        margin = tree.rules[rule, 1]
        if status[interaction] == FREE:
            priority[margin] = max(priority[margin], priority[interaction])
    chosen = -1
    for term in range(len(status)):
        child[term] = status[term]
        if status[term] == FREE and (chosen < 0 or priority[term] > priority[chosen]):
            chosen = term
    tree.nodes[level + 1] = tree.nodes[level]
    status[chosen] = OUT
    child[chosen] = IN
    return chosen
