"""The matrices of a least-squares subset tree, and their updates.

G and c are the cross-products of a node's free columns, with each other and with the response, once the
terms that are in have been projected out. H is the inverse of G, and b = Hc. The node holds

    cross = [RSS of the terms that are in, c′; c, G]    and    inverse = [−RSS of all its terms, b′; b, H].

A column that goes in is eliminated from the first and struck from the second. One that goes out is struck
from the first and eliminated from the second (Furnival and Wilson, 1974).
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.kernels.lean import bookkeeping, subroutine
from regspec.solvers.kernels.subset_algebra import (
    back_substitute,
    factorise,
    invert,
    split_diagonal,
)
from regspec.solvers.kernels.subset_tree import FREE, IN, OUT

# H and D are made afresh when this share of their columns is left, since fewer columns allow a larger D.
REFRESH_AT = 0.75
# With fewer columns than this, that costs more than it saves.
FEWEST_REFRESHED = 12
# They are also made afresh when updates have cancelled an entry of H to this share of itself.
CANCELLED = 1e-6
# A column is aliased with the rest when its entry of H, times its least pivot, is about 1 or more.
ALIASED = 0.5
# The matrices of a slot.
CROSS, INVERSE = range(2)
# Its vectors: the pivot at which a column is aliased, the perspective bound's D and β, and scratch.
LEAST, DIAGONAL, BETA, SPARE = range(4)


class Slots(NamedTuple):
    """Deep levels share slots. A node that has lost its own starts again from the last, the root's."""

    owner: Ints  # the level that each slot serves
    matrices: Floats  # slots by 2 by positions by positions
    vectors: Floats  # slots by 4 by positions
    columns: Ints  # slots by positions
    term_of: Ints  # by column


def slots_for(root: Floats, least: Floats, starts: Ints, count: int) -> Slots:
    side = len(root)
    matrices, vectors = np.empty((count + 1, 2, side, side)), np.zeros((count + 1, SPARE + 1, side))
    matrices[-1, CROSS], vectors[-1, LEAST] = root, least
    term_of = np.repeat(np.arange(-1, len(starts) - 1), np.diff(starts, prepend=0))
    return Slots(np.full(count, -1), matrices, vectors, np.tile(np.arange(side), (count + 1, 1)), term_of)


@subroutine
def copy_slot(slots: Slots, source: int, target: int, count: int, kinds: int) -> None:
    """The first `count` positions, of the vectors and of the first `kinds` matrices."""
    matrices, vectors = slots.matrices, slots.vectors
    for i in range(count):
        slots.columns[target, i] = slots.columns[source, i]
        for kind in range(SPARE):
            vectors[target, kind, i] = vectors[source, kind, i]
        for kind in range(kinds):
            for j in range(count):
                matrices[target, kind, i, j] = matrices[source, kind, i, j]


@subroutine
def _remove(matrix: Floats, last: int, position: int, eliminate: bool, row: Floats) -> None:
    """Take out a row and column, and move the last ones into their place."""
    for i in range(last + 1):
        row[i] = matrix[position, i]
        matrix[position, i] = matrix[last, i]
    for i in range(last):
        matrix[i, position] = matrix[i, last]
    if eliminate:
        reciprocal = 1 / row[position]
        row[position] = row[last]
        for i in range(last):
            share = row[i] * reciprocal
            for j in range(last):
                matrix[i, j] -= share * row[j]


@bookkeeping
def update(node: Any, status: Ints, slots: Slots, slot: int) -> None:
    """Take the columns that are no longer free out of the slot."""
    columns, vectors = slots.columns[slot], slots.vectors[slot]
    cross, inverse = slots.matrices[slot, CROSS], slots.matrices[slot, INVERSE]
    left = 0
    for j in range(1, node.columns + 1):
        left += status[slots.term_of[columns[j]]] == FREE
    if FEWEST_REFRESHED <= left <= REFRESH_AT * node.factorised:
        node.independent = False
    for j in range(node.columns, 0, -1):
        fate, last = status[slots.term_of[columns[j]]], node.columns
        if fate == FREE:
            continue
        adds = fate == IN and cross[j, j] > vectors[LEAST, j]
        _remove(cross, last, j, adds, vectors[SPARE])
        if node.independent:
            _remove(inverse, last, j, fate == OUT, vectors[SPARE])
        columns[j] = columns[last]
        for kind in range(SPARE):
            vectors[kind, j] = vectors[kind, last]
        node.size += adds
        node.columns -= 1
    for j in range(1, node.columns + 1):
        if node.independent and not inverse[j, j] * vectors[DIAGONAL, j] > CANCELLED:
            node.independent = False


@bookkeeping
def refresh(node: Any, matrices: Floats, vectors: Floats, order: Ints, squares: Floats) -> None:
    """Make H afresh, and D too if no column is aliased. `order` and `squares` are scratch."""
    cross, inverse, count = matrices[CROSS], matrices[INVERSE], node.columns
    for j in range(count):
        order[j] = j + 1
    inverse[0, 0] = factorise(cross, order[:count], vectors[LEAST], squares[0])[1] - cross[0, 0]
    back_substitute(squares[0], count, inverse[0, 1:])
    invert(squares[0], count, inverse, squares[1])
    node.factorised, node.independent = count, True
    for j in range(1, count + 1):
        inverse[j, 0] = inverse[0, j]
        if not inverse[j, j] * vectors[LEAST, j] < ALIASED:
            node.independent = False
    if node.independent:
        split_diagonal(inverse, count, vectors[DIAGONAL], squares[0], squares[1])
