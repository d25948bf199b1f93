"""Two of Fenwick's (1994) trees over the ranks of η count the concordant pairs in n log n steps."""

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel, subroutine


@subroutine
def _add(tree: Floats, rank: int, weight: float) -> None:
    """Add a weight at a rank, and to the total, which is tree[0]."""
    tree[0] += weight
    node = rank + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@subroutine
def _below(tree: Floats, rank: int) -> float:
    """Return the weight of lower ranks, and half that of this one."""
    total = 0.0
    for node in (rank, rank + 1):
        while node > 0:
            total += tree[node]
            node -= node & -node
    return total / 2


@kernel
def count_pairs(steps: Ints, rank: Ints, weights: Floats, trees: Floats, counts: Floats) -> None:
    """Return, for each row, the weight of its concordant partners and of all its partners.

    A step is a row's number when it leaves the risk set, plus n for its event, or plus 2n when it enters.
    """
    at_risk = trees[0]
    events = trees[1]
    for step in steps:
        kind, row = divmod(step, len(rank))
        if kind == 1:
            counts[0, row] += _below(at_risk, rank[row])
            counts[1, row] += at_risk[0]
            _add(events, rank[row], weights[row])
        else:
            # A row's partners are the events so far when it leaves, less those when it entered.
            sign = 1 - kind
            counts[0, row] += sign * (events[0] - _below(events, rank[row]))
            counts[1, row] += sign * events[0]
            _add(at_risk, rank[row], -sign * weights[row])
