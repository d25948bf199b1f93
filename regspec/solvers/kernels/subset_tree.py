"""The bookkeeping of a best-subset search: a depth-first tree over terms, and the best models so far.

At a node each term is in, out or free. The node stands for the models that hold its "in" terms and any
of its free ones, and whose size lies in its range. A size leaves the range once a lower bound on the
deviance passes that size's bar (Furnival and Wilson, 1974).
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.solvers.kernels.lean import bookkeeping, subroutine

FREE, IN, OUT = 0, 1, 2
# Bars are raised by this share, so that rounding in a bound never hides a model that wins or ties.
SLACK = 1e-8
# The models of this many terms can all be listed in a moment.
FEW_TERMS = 12

NODE = np.dtype(
    [
        ("low", np.int64),  # the range of sizes still open
        ("high", np.int64),
        ("size", np.int64),  # the rank of the terms that are in
        ("bound", np.float64),  # no model of the node has a lower deviance
        ("columns", np.int64),  # how many columns its last update or fit covered
        ("factorised", np.int64),  # and its last fresh inverse; 0 if it has none
        ("independent", np.bool_),  # no free column is aliased, so sizes are sums of widths
    ],
    align=True,
)


class Tree(NamedTuple):
    """A stack of nodes. Columns are numbered from 1, since 0 is the response."""

    starts: Ints  # term t has the columns starts[t]:starts[t + 1], perhaps none
    needs: Ints  # a row (interaction, margin) for each rule of the hierarchy
    names: Ints  # each term's number in the records
    status: Ints  # levels by terms
    nodes: Any  # a NODE for each level
    table: Floats  # scratch, by size


class Records(NamedTuple):
    """Models that have been found: the best of each size or, in a listing, those since it was last read."""

    deviance: Floats
    terms: Bools
    size: Ints
    bar: Floats  # by size: the deviance that a model must not exceed to matter
    cap: Floats  # by size: the deviance at which a model ties with the best of any size
    news: Ints  # one count: of the models listed, or else of those that call for lower caps
    batch: int  # the rows of a listing; 0 if this is not one
    floor: float  # the deviance of a perfect fit
    tie: float  # deviances this close, relative to their size, are equal
    rounding: float  # and so are those this close outright


@bookkeeping
def set_bars(records: Records) -> None:
    simpler, many = np.inf, records.terms.shape[1] > FEW_TERMS
    for size in range(len(records.bar)):
        own = records.deviance[size]
        bar = min(own, records.cap[size]) * (1 + SLACK) + records.rounding
        # Models that gain nothing on a smaller one can be too many to list, so their ties are not sought.
        if many and simpler <= own * (1 + records.tie) + records.rounding < np.inf:
            bar = min(bar, own * (1 - records.tie) - records.rounding)
        records.bar[size] = bar if bar >= records.floor else -np.inf
        simpler = min(simpler, own)


@bookkeeping
def offer(tree: Tree, records: Records, level: int, size: int, deviance: float) -> None:
    """Record the terms that are in, if they matter."""
    if size >= len(records.bar) or deviance > records.bar[size]:
        return
    status, row = tree.status[level], records.news[0] if records.batch else size
    for rule in range(len(tree.needs)):
        if status[tree.needs[rule, 0]] == IN and status[tree.needs[rule, 1]] != IN:
            return
    deviance, held = max(deviance, records.floor), records.terms[row]
    if not records.batch:
        gain, tolerance = records.deviance[row] - deviance, records.tie * deviance + records.rounding
        if gain < -tolerance or (gain <= tolerance and not _is_simpler(tree, level, held)):
            return
    for name in range(len(held)):
        held[name] = False
    for term in range(len(status)):
        held[tree.names[term]] = status[term] == IN
    records.deviance[row], records.size[row] = deviance, size
    records.news[0] += records.batch > 0 or records.cap[size] < np.inf
    if not records.batch:
        set_bars(records)


@bookkeeping
def _is_simpler(tree: Tree, level: int, held: Bools) -> bool:
    """Whether the node has fewer terms in than are held or, with as many, earlier ones."""
    term, surplus, lead = 0, 0, 0
    for name in range(len(held)):
        present = False
        if term < len(tree.names) and tree.names[term] == name:
            present = tree.status[level, term] == IN
            term += 1
        difference = (1 if present else 0) - (1 if held[name] else 0)
        surplus += difference
        lead = lead if lead else difference
    return surplus < 0 or (surplus == 0 and lead > 0)


@bookkeeping
def follow_hierarchy(needs: Ints, status: Ints) -> bool:
    """Bring in what the node's terms need and put out what they forbid. False if that cannot be done."""
    for rule in range(len(needs)):
        interaction, margin = needs[rule, 0], needs[rule, 1]
        if status[margin] == OUT:
            if status[interaction] == IN:
                return False
            status[interaction] = OUT
        elif status[interaction] == IN:
            status[margin] = IN
    return True


@bookkeeping
def is_needed(needs: Ints, status: Ints, term: int) -> bool:
    """Whether the term is a margin of one that is not out."""
    rule = 0
    while rule < len(needs) and (needs[rule, 1] != term or status[needs[rule, 0]] == OUT):
        rule += 1
    return rule < len(needs)


@bookkeeping
def narrow(node: Any, bar: Floats) -> float:
    """Cut the node's range to the sizes that its bound leaves open. Return their highest bar, −∞ if none."""
    low, high, highest = node.high + 1, node.high, -np.inf
    for size in range(node.low, node.high + 1):
        if node.bound <= bar[size]:
            low, high, highest = min(low, size), size, max(highest, bar[size])
    node.low, node.high = low, high
    return highest


@subroutine
def sieve(tree: Tree, level: int, bars: Floats, base: float, gains: Floats) -> bool:
    """Use a bound of the form `base` less the gains of the free terms chosen, at an independent node.

    A knapsack table of the largest gain at each width closes sizes, and settles each term that no open
    size can do with, or without. True if the node needs another look.
    """
    node, status, starts, table = tree.nodes[level], tree.status[level], tree.starts, tree.table
    widest = 0
    for term in range(len(status)):
        widest = max(widest, (starts[term + 1] - starts[term]) * (status[term] == FREE))
    reach, filled = node.high - node.size + widest, 0
    for width in range(reach + 1):
        table[width] = -np.inf
    table[0] = 0.0
    for term in range(len(status)):
        if status[term] == FREE:
            own, gain = starts[term + 1] - starts[term], gains[term]
            filled = min(filled + own, reach)
            for width in range(filled, own - 1, -1):
                table[width] = max(table[width], table[width - own] + gain)
    bar = bars[node.size :]
    low, high = node.low - node.size, node.high - node.size
    while low <= high and table[low] <= base - bar[low]:
        low += 1
    while low <= high and table[high] <= base - bar[high]:
        high -= 1
    node.low, node.high = node.size + low, node.size + high
    changed = low > high
    for term in range(len(status) * (low <= high)):
        if status[term] == FREE:
            own, gain = starts[term + 1] - starts[term], gains[term]
            usable = dispensable = False
            for width in range(low, high + 1):
                needed = base - bar[width]
                if table[width] > needed:
                    usable |= width >= own and table[width - own] + gain > needed
                    dispensable |= table[width + own] - gain > needed
                    if usable and dispensable:
                        break
            else:
                status[term] = IN if usable else OUT
                changed = True
    return changed


@bookkeeping
def branch(tree: Tree, level: int, worth: Floats) -> int:
    """Put the free term of most worth out at this level, and in at the next. Return the term."""
    status, child = tree.status[level], tree.status[level + 1]
    # To lose a margin is to lose its interactions, so it is worth at least what they are.
    for rule in range(len(tree.needs)):
        interaction, margin = tree.needs[rule, 0], tree.needs[rule, 1]
        if status[interaction] == FREE:
            worth[margin] = max(worth[margin], worth[interaction])
    chosen = -1
    for term in range(len(status)):
        child[term] = status[term]
        if status[term] == FREE and (chosen < 0 or worth[term] > worth[chosen]):
            chosen = term
    tree.nodes[level + 1] = tree.nodes[level]
    status[chosen], child[chosen] = OUT, IN
    return chosen
